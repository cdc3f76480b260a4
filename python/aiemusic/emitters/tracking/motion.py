"""One emitter's angle and rate: interacting Kalman filters, from steady to sharply turning."""

import math

import numpy as np

AGILITY_DEG2_S3 = np.array([1e-3, 1e-1, 1e1, 1e3, 1e5])  # each filter's white acceleration
PRIOR = np.array([0.6, 0.3, 0.09, 0.009, 0.001])
SWITCH_S = 5.0  # how long an emitter tends to keep one kind of motion


class Motion:
    """The angle runs on past 180 degrees; callers wrap differences."""

    def __init__(
        self, time_s: float, angle_deg: float, sigma_deg: float, rate_sigma: float
    ) -> None:
        self.time_s = time_s
        self._odds = PRIOR
        # A column a filter: angle, rate, then their covariance as aa, ar, rr.
        self._states = np.outer([angle_deg, 0, sigma_deg**2, 0, rate_sigma**2], np.ones(len(PRIOR)))
        self._summarise()

    def predict(self, time_s: float) -> tuple[float, float]:
        """The angle then, and its standard error."""
        dt = time_s - self.time_s
        aa, ar, rr = self._covariance
        variance = aa + dt * (2 * ar + dt * rr) + self._agility * abs(dt) ** 3 / 3
        return self.angle_deg + self.rate_deg_s * dt, math.sqrt(max(variance, 0.0))

    def update(self, time_s: float, angle_deg: float, sigma_deg: float) -> None:
        dt = max(time_s - self.time_s, 0.0)
        switch = min(max(dt / SWITCH_S, 1e-6), 0.1)
        stay, come = (1 - switch) * self._odds, switch * PRIOR
        odds = stay + come
        # Each filter restarts from a blend of itself and the consensus.
        own = stay / odds
        consensus = np.array([[self.angle_deg], [self.rate_deg_s], *np.c_[self._covariance]])
        da, dr = self._states[:2] - consensus[:2]
        a, r, aa, ar, rr = own * self._states + (1 - own) * consensus
        apart = own * (1 - own)
        aa, ar, rr = aa + apart * da * da, ar + apart * da * dr, rr + apart * dr * dr

        q = AGILITY_DEG2_S3 * dt
        a = a + r * dt
        aa, ar, rr = aa + dt * (2 * ar + dt * (rr + q / 3)), ar + dt * (rr + q / 2), rr + q
        noise = sigma_deg**2
        total = aa + noise
        miss = (angle_deg - self.angle_deg + 180.0) % 360.0 - 180.0 + self.angle_deg - a
        step, kept = miss / total, noise / total
        self._states = np.array(
            [a + aa * step, r + ar * step, aa * kept, ar * kept, np.abs(rr - ar * ar / total)]
        )
        score = np.log(odds) - 0.5 * (miss * step + np.log(total))
        odds = np.exp(score - score.max())
        self._odds = odds / odds.sum()
        self.time_s += dt
        self._summarise()

    def shift(self, by_deg: float, sigma_deg: float) -> None:
        """Moves the course sideways, and leaves it at least this uncertain."""
        self._states[0] += by_deg
        self._states[2] = np.maximum(self._states[2], sigma_deg**2)
        self._summarise()

    def _summarise(self) -> None:
        self.angle_deg, self.rate_deg_s, aa, ar, rr = (self._states @ self._odds).tolist()
        da, dr = self._states[0] - self.angle_deg, self._states[1] - self.rate_deg_s
        spread = (np.array([da * da, da * dr, dr * dr]) @ self._odds).tolist()
        self._covariance = [aa + spread[0], ar + spread[1], rr + spread[2]]
        self.rate_sigma_deg_s = math.sqrt(self._covariance[2])
        self._agility = float(AGILITY_DEG2_S3 @ self._odds)
