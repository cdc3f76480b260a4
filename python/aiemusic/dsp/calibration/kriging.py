"""Smooth curves through a sweep's bins, by Gaussian-process regression.

A bin's log response is a sum of two curves: one over its frequency, from cables and amplifiers,
and one over its offset from the carrier, from the receiver's own filters. Each is a straight line
plus ripple. The ripples' sizes and length are those that make the bins most likely.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .capture import Complex
from .passband import MAX_BINS
from .skews import Real

SIZES = (0.0, 0.01, 0.04, 0.15, 0.6)  # of a ripple: RMS nepers and radians
SCATTERS = (0.0, 0.003, 0.01, 0.04, 0.15)  # of the bins, beyond their noise
BASEBAND_LENGTH_TURNS = 0.08
SLOW = 8.0  # ripple rides on a drift that is this many times as long
NUM_LENGTHS = 8
SEARCHED_BINS = 80  # at each end of a long sweep, and in its middle, choose the prior for all
LOG_ODDS = 8.0  # against each term, so that noise does not pass for one


class Prior(NamedTuple):
    length: float  # of the ripple over frequency, in the frequencies' unit
    size: float
    baseband_size: float = 0.0
    slope: float = 0.0  # of the line over offset
    scatter: float = 0.0


class Kriging:
    """Frequencies and offsets are (bins,), in units of the sample rate; `logs` is (bins, channels).

    One carrier cannot tell the two curves apart, so then the first takes all.
    """

    def __init__(
        self, frequencies: Real, turns: Real, logs: Complex, variance: Real, is_swept: bool
    ) -> None:
        self._frequencies, self._turns, self._variance = frequencies, turns, variance
        self._values, self._is_swept = np.hstack([logs.real, logs.imag]), is_swept
        self._middle, self._span = frequencies.mean(), max(np.ptp(frequencies), 1 / MAX_BINS)
        if len(turns) > 3 * SEARCHED_BINS:
            thirds = np.linspace(0, len(turns) - SEARCHED_BINS, 3, dtype=int)
            rows = np.argsort(frequencies)[np.add.outer(thirds, np.arange(SEARCHED_BINS)).ravel()]
            some = Kriging(frequencies[rows], turns[rows], logs[rows], variance[rows], is_swept)
            self.prior: Prior = some.prior
        else:
            self._search()
        _, self._factor, weights = self._solve(self.prior)
        self._weights = weights[:, : logs.shape[1]] + 1j * weights[:, logs.shape[1] :]
        self.residual = self._weights * (variance + self.prior.scatter**2)[:, None]

    def over_frequency(self, frequencies: Real) -> Complex:
        return np.asarray(self._kernel(self.prior, frequencies) @ self._weights, complex)

    def over_offset(self, turns: Real) -> Complex:
        """The ripple alone."""
        return np.asarray(self._baseband_kernel(self.prior, turns) @ self._weights, complex)

    @property
    def late_samples(self) -> Real:
        """The straight line over offset, as each channel's delay."""
        return np.asarray(-self._turns @ self._weights.imag / (2 * np.pi) * self.prior.slope)

    def error(self, frequencies: Real) -> Real:
        """The standard error of the response there, at the offset that the bins mostly have."""
        from scipy.linalg import solve_triangular

        turns = np.median(self._turns, keepdims=True) * self._is_swept
        kernel = self._kernel(self.prior, frequencies) + self._baseband_kernel(self.prior, turns)
        kernel += self.prior.slope * turns * self._turns
        known = np.sum(solve_triangular(self._factor, kernel.T, lower=True) ** 2, axis=0)
        whole = 2 * self.prior.size**2 + 1 + ((frequencies - self._middle) / self._span) ** 2
        whole += self.prior.slope * turns**2 + 2 * self.prior.baseband_size**2 * (
            1 - _bell(turns / BASEBAND_LENGTH_TURNS)
        )
        return np.sqrt(np.maximum(whole - known, 0))

    def _search(self) -> None:
        """Sets the prior, one value at a time."""
        # Shorter ripple than the bins are apart cannot be told from scatter.
        apart = np.median(np.diff(np.sort(self._frequencies), prepend=-np.inf))
        longest = self._span / 4
        lengths = np.geomspace(np.clip(apart, longest / 500, longest), longest, NUM_LENGTHS)
        self.prior = Prior(lengths[0], SIZES[3], SIZES[2] * self._is_swept, float(self._is_swept))
        self._tried: dict[Prior, float] = {}
        self._choose("length", lengths)
        self._choose("size", SIZES)
        if apart < 0.25:  # with fewer bins to a capture, ripple would pass for scatter
            self._choose("scatter", SCATTERS)
        if self._is_swept:
            self._choose("baseband_size", SIZES)
            self._choose("slope", (0.0, 1.0))
        finer = self.prior.length * np.geomspace(0.6, 1 / 0.6, 7)
        self._choose("length", np.maximum(finer, lengths[0]))
        self._choose("size", self.prior.size * np.array([0, 0.5, 1, 2]))

    def _choose(self, name: str, values: Iterable[float]) -> None:
        priors = [self.prior._replace(**{name: float(value)}) for value in values]
        self._tried |= {p: self._solve(p)[0] for p in priors if p not in self._tried}
        self.prior = min(priors, key=self._tried.__getitem__)

    def _kernel(self, prior: Prior, frequencies: Real) -> Real:
        apart = np.subtract.outer(frequencies, self._frequencies) / prior.length
        line = np.outer(frequencies - self._middle, self._frequencies - self._middle)
        line *= self._is_swept / self._span**2  # one capture has had its delays taken out
        return prior.size**2 * (_bell(apart) + _bell(apart / SLOW)) + 1 + line

    def _baseband_kernel(self, prior: Prior, turns: Real) -> Real:
        """The ripple is zero at the carrier."""
        here, there = turns / BASEBAND_LENGTH_TURNS, self._turns / BASEBAND_LENGTH_TURNS
        free = _bell(np.subtract.outer(here, there))
        return prior.baseband_size**2 * (free - _bell(here)[:, None] - _bell(there) + 1)

    def _solve(self, prior: Prior) -> tuple[float, Real, Real]:
        """Twice the negative log probability, the Cholesky factor, and each bin's weight."""
        from scipy.linalg import cho_solve, cholesky  # slow to import

        covariance = self._kernel(prior, self._frequencies)
        covariance += np.diag(self._variance + prior.scatter**2)
        if self._is_swept:
            covariance += self._baseband_kernel(prior, self._turns)
            covariance += prior.slope * np.outer(self._turns, self._turns)
        factor = cholesky(covariance, lower=True, check_finite=False)
        weights = cho_solve((factor, True), self._values, check_finite=False)
        volume = 2 * np.log(factor.diagonal()).sum() * self._values.shape[1]
        odds = 2 * LOG_ODDS * np.count_nonzero([prior.size, prior.baseband_size, prior.slope])
        return float(np.sum(weights * self._values) + volume + odds), factor, weights


def _bell(x: Real) -> Real:
    """The floor keeps the factorisation clear of denormal numbers, which are slow."""
    return np.exp(-np.minimum(x * x / 2, 60))
