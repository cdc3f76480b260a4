"""A signal subspace, and its least-squares fit by the steering vectors of some paths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..criteria import CRITERIA
from ..model import Model
from ..plan import directions_at
from . import stages
from .stages import Complex, Real


@dataclass
class Signal:
    """The leading eigenvectors, as columns, and how far noise moves them."""

    model: Model
    vectors: Complex
    values: Real
    noise: float
    num_samples: int

    @property
    def rank(self) -> int:
        return len(self.values)

    @cached_property
    def excess(self) -> Real:
        return np.maximum(self.values - self.noise, CRITERIA.least_excess * self.noise)

    @cached_property
    def variance(self) -> Real:
        """Of each vector's straying into one noise dimension (Stoica and Nehorai, 1989)."""
        samples = self.model.independent_samples(self.num_samples)
        noise = self.noise * samples / max(samples - self.rank, 1)  # each source took one's share
        return noise * self.values / self.excess**2 / self.num_samples

    @property
    def known(self) -> float:
        """What the calibration and rounding add to that."""
        return (self.model.element_variance + CRITERIA.steering_floor) / self.model.size

    def freedom(self, columns: float, elements: int, paths: int) -> float:
        """Complex dimensions of misfit that `paths` directions leave in `columns` vectors."""
        return columns * (elements - paths) - paths * self.model.dims / 2


class PathSpan:
    """vectors = steering @ amplitudes + residuals, on the `live` elements, for paths at `places`.

    A place is a direction, or for a flat array its part within the plane.
    """

    def __init__(self, signal: Signal, places: Real, live: Real | None = None) -> None:
        model = signal.model
        self.signal, self.places = signal, np.reshape(places, (-1, 3))
        self.live = np.ones(model.size) if live is None else live
        self.elements = int(self.live.sum())
        self.directions = directions_at(model, self.places)
        self.steering = model.steering(self.directions).T
        self.basis = np.linalg.qr(self.steering * self.live[:, None])[0]
        self._inverse = np.linalg.pinv(self.steering * self.live[:, None])
        self.amplitudes, self.residuals = self.express(signal.vectors)
        self.misfit: Real = np.sum(np.abs(self.residuals) ** 2, axis=0)

    def __len__(self) -> int:
        return len(self.places)

    def at(self, places: Real) -> "PathSpan":
        return PathSpan(self.signal, places, self.live)

    def express(self, columns: Complex) -> tuple[Complex, Complex]:
        """Their amplitudes on the paths, and what is left of them."""
        columns = columns * self.live[:, None]
        return self._inverse @ columns, columns - self.basis @ (self.basis.conj().T @ columns)

    def moments(self, weights: Real) -> Complex:
        """With the eigenvalues' excess for weights, the paths' covariance."""
        return np.asarray((self.amplitudes.conj() * weights) @ self.amplitudes.T)

    def drop_leaks(self, variance: float) -> None:
        """Clears amplitudes that array errors of this variance could leak from other signals."""
        size = np.abs(self.amplitudes) ** 2
        share = min(CRITERIA.leak_variances * variance, CRITERIA.leak_share)
        self.amplitudes *= size >= share * size.max(axis=1, keepdims=True, initial=0)

    def are_apart(self) -> bool:
        gaps = np.linalg.norm(self.places[:, None] - self.places, axis=-1)
        near = CRITERIA.close_pair * self.signal.model.beamwidth
        return not np.tril(gaps <= near, -1).any()

    def lacks_ripple(self) -> bool:
        """Real echoes make standing waves. Paths that make none mimic a fault of phase."""
        excess = self.signal.excess
        alike = np.abs(self.steering.conj().T @ self.steering / len(self.live)) ** 2
        fringes = np.sum(np.abs(self.moments(excess)) ** 2 * (1 - alike))
        ripple = np.var(np.abs(self.signal.vectors) ** 2 @ excess)
        return bool(ripple < CRITERIA.least_ripple * fringes)

    def is_explained(self) -> bool:
        """Whether the misfit is no more than noise leaves."""
        s = self.signal
        freedom = s.freedom(s.rank, self.elements, len(self))
        measured = (s.model.size - s.rank) * (s.num_samples - s.rank)
        limit = stages.chance_limit(freedom, CRITERIA.misfit_sigmas, measured)
        return bool(np.sum(self.misfit / (s.variance + s.known)) < limit)

    @property
    def cancellation(self) -> float:
        """The sum of the paths' powers over the signal's."""
        excess = self.signal.excess
        return float(self.moments(excess).trace().real * len(self.live) / excess.sum())

    def cancels(self, times: float) -> bool:
        return not self.cancellation < times

    def normal_equations(self, weights: Real) -> tuple[Real, Real]:
        """Gauss-Newton's matrix and gradient for `weights @ misfit`, along each path's tangents."""
        model = self.signal.model
        slopes = self.express(np.vstack([stages.slopes(model, p) for p in self.places]).T)[1]
        amplitudes = np.repeat(self.amplitudes, model.dims, axis=0).conj() * weights
        moments = amplitudes @ np.repeat(self.amplitudes, model.dims, axis=0).T
        matrix = ((slopes.conj().T @ slopes) * moments).real
        gradient = np.sum(amplitudes * (slopes.conj().T @ self.residuals), axis=1).real
        return matrix + np.diag(1e-12 * matrix.diagonal() + 1e-30), gradient


@dataclass
class Solution:
    """What either MUSIC or the joint fit has found."""

    span: PathSpan
    spreads: list[Real]  # the covariance of each path's error, along its tangents
    poor: list[bool]
    weights: Real  # the inverse of each vector's whole variance
    array_variance: float  # the part of that variance that is not noise
    nulls: Real  # places whose steering lies near the span: any that is not a path is a rival
