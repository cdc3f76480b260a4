"""MUSIC's nulls: which are sources, and how far each may be off."""

import numpy as np
from numpy.typing import NDArray

from ..count import limits
from ..criteria import CRITERIA
from . import stages
from .paths import PathSpan, Signal, Solution
from .stages import Real


class Judge:
    """`places` are the nulls chosen, of `firm` sure sources and the rest of the rank on trial."""

    def __init__(self, signal: Signal, places: Real, firm: int, dead: int) -> None:
        model, count = signal.model, signal.rank
        self._signal, self._places, self._firm = signal, places, firm
        steering = PathSpan(signal, places).steering.T
        self._inside = np.abs(steering @ signal.vectors.conj()) ** 2
        self._depth = stages.depth(signal.vectors, steering) - dead / model.size
        self._jitter = self._inside @ signal.variance
        self._poor = self._depth > stages.poor_depth(self._jitter * (1 - count / model.size))
        self._limits = limits(model.size, model.independent_samples(signal.num_samples))
        self.trusted = self._trust()
        # Two sources that share one null leave it flat, and the second of them on trial.
        flat = self._limits.flat_depth[count]
        self.shared = any(self._steepness(place) < flat for place in places[self.trusted])
        self.rank = max(firm, min(count, int(self.trusted.sum()) + self.shared))
        # A source far above the noise gets a path, however badly it fits.
        strong = min(firm, count) > 0 and self._reaches_several_elements()
        self.least = max(int(self.trusted.sum()), int(strong))

    def solution(self, kept: NDArray[np.bool_], nulls: Real) -> Solution:
        """Nulls shallower than their jitter explains show the array's errors, which add to it."""
        signal, model = self._signal, self._signal.model
        witnesses = self.trusted | ~self.trusted.any()
        extra = stages.unexplained_variance(
            np.maximum(self._depth, 0)[witnesses] * model.size,
            self._jitter[witnesses] + signal.known * model.size,
            witnesses.sum() * (model.size - signal.rank - model.dims / 2),
        )
        variance = self._jitter / model.smoothing_gain + extra + model.element_variance
        spreads = [
            v / 2 * np.linalg.inv(self._curvatures(place)[0] + 1e-12 * np.eye(model.dims))
            for place, v in zip(self._places[kept], variance[kept], strict=True)
        ]
        errors = signal.known + extra / model.size
        span = PathSpan(signal, self._places[kept])
        return Solution(
            span, spreads, list(self._poor[kept]), 1 / (signal.variance + errors), errors, nulls
        )

    def seeds(self) -> Real:
        """The trusted nulls, less those that rest on vectors which the fit will not use."""
        share = self._inside[:, : self.rank].sum(axis=1) / self._signal.model.size
        holds = (share > CRITERIA.seed_share) | (self.rank == self._signal.rank)
        return np.asarray(self._places[self.trusted & holds])

    def _trust(self) -> NDArray[np.bool_]:
        depth, count = self._depth, self._signal.rank
        on_trial = self._jitter.argsort().argsort() >= self._firm  # the weakest jitter most
        joint = self._limits.joint_depth[count]
        together = self._firm == 0 and np.sum(depth < joint) == count
        shallow = CRITERIA.shallow_depth
        if len(depth) and self._reaches_several_elements():
            shallow = max(shallow, CRITERIA.peer_ratio * depth.min())
        needed = joint if together else self._limits.faint_depth[count]
        trusted = depth < np.where(on_trial, needed, shallow)
        # The second null of an unresolved pair lands anywhere, and is far shallower than the first.
        stray = self._poor & (depth > CRITERIA.stray_ratio * depth[trusted].min(initial=1))
        return np.asarray(trusted & ~(stray & ~on_trial))

    def _reaches_several_elements(self) -> bool:
        """Whether the strongest signal is more than the noise of one loud channel."""
        s = self._signal
        elsewhere = s.excess[0] * (1 - np.max(np.abs(s.vectors[:, 0]) ** 2))
        return bool(
            elsewhere > s.noise * (1 + CRITERIA.poor_jitters * s.model.size / s.num_samples)
        )

    def _curvatures(self, place: Real) -> tuple[Real, Real]:
        """Of the null, and of the null that a source on its own would make there."""
        slopes = stages.slopes(self._signal.model, place)
        inside = slopes @ self._signal.vectors.conj()
        alone = (slopes.conj() @ slopes.T).real
        return alone - (inside.conj() @ inside.T).real, alone

    def _steepness(self, place: Real) -> float:
        own, alone = map(np.linalg.det, self._curvatures(place))
        return float(own / alone)
