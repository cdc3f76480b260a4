"""One emitter's angle and rate: interacting Kalman filters, from steady to sharply turning."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

AGILITY_DEG2_S3 = np.array([1e-3, 1e-1, 1e1, 1e3, 1e5])  # each filter's white acceleration
PRIOR = np.array([0.6, 0.3, 0.09, 0.009, 0.001])
PRIOR_AGILITY = float(AGILITY_DEG2_S3 @ PRIOR)
SWITCH_S = 5.0  # how long an emitter tends to keep one kind of motion


class Motion:
    """The angle runs on past 180 degrees; callers wrap differences."""

    def __init__(
        self, time_s: float, angle_deg: float, sigma_deg: float, rate_sigma_deg_s: float
    ) -> None:
        self.time_s = time_s
        start = [angle_deg, 0.0, sigma_deg**2, 0.0, rate_sigma_deg_s**2]
        # A column a filter: angle, rate, their covariance as aa, ar and rr, and the filter's odds.
        self._filters = np.vstack([np.outer(start, np.ones(len(PRIOR))), PRIOR])
        self._consensus = [*start, PRIOR_AGILITY]  # the same of their mixture, then its agility

    @property
    def angle_deg(self) -> float:
        return self._consensus[0]

    @property
    def rate_deg_s(self) -> float:
        return self._consensus[1]

    def predict(self, time_s: float) -> tuple[float, float]:
        """The angle then, and its standard error."""
        dt = time_s - self.time_s
        angle_deg, rate_deg_s, aa, ar, rr, agility = self._consensus
        variance = aa + dt * (2 * ar + dt * rr) + agility * abs(dt) ** 3 / 3
        return angle_deg + rate_deg_s * dt, math.sqrt(max(variance, 0.0))

    def shift(self, by_deg: float, sigma_deg: float) -> None:
        """Moves the course sideways, and leaves it at least this uncertain."""
        self._filters[0] += by_deg
        self._filters[2] = np.maximum(self._filters[2], sigma_deg**2)
        _store([self], self._filters[:, None])


def update(motions: Sequence[Motion], measured: Sequence[tuple[float, float, float]]) -> None:
    """Gives each motion its (time, angle, standard error), all in one pass."""
    if not motions:
        return
    filters = np.array([motion._filters for motion in motions]).swapaxes(0, 1)
    known = np.array([[*m._consensus[:5], m.time_s] for m in motions]).T[:, :, None]
    consensus, (time_s, angle_deg, sigma_deg) = known[:5], np.array(measured).T[:, :, None]
    dt = np.maximum(time_s - known[5], 0.0)
    switch = np.clip(dt / SWITCH_S, 1e-6, 0.1)
    stay = (1 - switch) * filters[5]
    odds = stay + switch * PRIOR
    # Each filter restarts from a blend of itself and the consensus.
    own = stay / odds
    da, dr = filters[:2] - consensus[:2]
    a, r, aa, ar, rr = own * filters[:5] + (1 - own) * consensus
    apart = own * (1 - own)
    aa, ar, rr = aa + apart * da * da, ar + apart * da * dr, rr + apart * dr * dr

    q = AGILITY_DEG2_S3 * dt
    a = a + r * dt
    aa, ar, rr = aa + dt * (2 * ar + dt * (rr + q / 3)), ar + dt * (rr + q / 2), rr + q
    noise = sigma_deg**2
    total = aa + noise
    miss = (angle_deg - consensus[0] + 180.0) % 360.0 - 180.0 + consensus[0] - a
    step, kept = miss / total, noise / total
    score = np.log(odds) - 0.5 * (miss * step + np.log(total))
    odds = np.exp(score - score.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    states = a + aa * step, r + ar * step, aa * kept, ar * kept, np.abs(rr - ar * ar / total)
    _store(motions, np.array([*states, odds]))
    for motion, since_s in zip(motions, dt.ravel().tolist(), strict=True):
        motion.time_s += since_s


def _store(motions: Sequence[Motion], filters: np.ndarray) -> None:
    """`filters` is (6, motions, filters)."""
    odds = filters[5]
    mean = (filters[:5] * odds).sum(axis=2)
    da, dr = filters[:2] - mean[:2, :, None]
    mean[2:] += (np.array([da * da, da * dr, dr * dr]) * odds).sum(axis=2)
    consensus = np.vstack([mean, odds @ AGILITY_DEG2_S3]).T.tolist()
    for motion, own, mixed in zip(motions, filters.swapaxes(0, 1), consensus, strict=True):
        motion._filters, motion._consensus = own.copy(), mixed
