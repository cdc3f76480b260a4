"""What the tracker says about an emitter, and what it remembers of one."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from ...dsp.result import Status
from .motion import Motion
from .plots import Plot


@dataclass(frozen=True)
class Track:
    """One emitter at one moment."""

    track: int  # its identity, from 1, never used twice
    state: str  # "new", "updated", "coasting" (hidden by another emitter) or "ended"
    time_s: float
    freq_hz: float
    azimuth_deg: float
    elevation_deg: float
    rate_deg_s: float  # of the azimuth
    sigma_deg: float  # standard error of the azimuth, from noise alone
    power_db: float
    count: int  # the bearings behind this update
    status: Status

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers and text, as the log and the message ports take them."""
        return vars(self) | {"status": self.status.describe()}


def turn_deg(to_deg: float, from_deg: float = 0.0) -> float:
    """The short way round, in [-180, 180). `wrap_deg` for one number, at a tenth of the cost."""
    return (to_deg - from_deg + 180.0) % 360.0 - 180.0


class Candidate:
    """A possible emitter. It gets an identity once noise cannot explain it."""

    def __init__(self, plot: Plot, rate_sigma_deg_s: float) -> None:
        self.identity = 0
        self.motion = Motion(plot.time_s, plot.azimuth_deg, plot.sigma_deg, rate_sigma_deg_s)
        self.plot, self.intervals = plot, 1
        self.hidden_s = -math.inf  # when another track last stood in front of it
        self.bearings, self._swept_deg = 0, 0.0
        self._recent: deque[tuple[float, float, int, float]] = deque()
        self._remember(plot, plot.width_deg)

    @property
    def width_deg(self) -> float:
        """The mean width of the sector that its recent bearings were drawn from."""
        return self._swept_deg / self.bearings if self.bearings else self.plot.width_deg

    @property
    def trend_deg_s(self) -> float:
        """The mean rate over its recent bearings, which one bent measurement does not upset."""
        if not self._recent or (span_s := self._recent[-1][0] - self._recent[0][0]) <= 0:
            return self.motion.rate_deg_s
        return (self._recent[-1][1] - self._recent[0][1]) / span_s

    def is_overdue(self, now_s: float) -> bool:
        """Whether it has been silent for much longer than is usual between its bearings."""
        span_s = self._recent[-1][0] - self._recent[0][0] if self._recent else 0.0
        return (now_s - self.motion.time_s) * self.bearings >= 4 * span_s

    def miss(self, plot: Plot) -> tuple[float, float]:
        """How far the plot lies from the predicted course, and the standard error of that."""
        angle_deg, sigma_deg = self.motion.predict(plot.time_s)
        return turn_deg(plot.azimuth_deg, angle_deg), math.hypot(sigma_deg, plot.sigma_deg)

    def take(self, plot: Plot) -> None:
        width_deg = max(plot.width_deg, 4 * abs(self.miss(plot)[0]))
        self.motion.update(plot.time_s, plot.azimuth_deg, plot.sigma_deg)
        self._remember(plot, width_deg)
        self.plot = plot
        self.intervals += 1

    def forget(self, before_s: float) -> None:
        while self._recent and self._recent[0][0] < before_s:
            _, _, bearings, swept_deg = self._recent.popleft()
            self.bearings -= bearings
            self._swept_deg -= swept_deg

    def latest(self) -> Track:
        if self.hidden_s > self.motion.time_s:
            return self.describe("coasting", self.hidden_s)
        return self.describe("updated", self.motion.time_s)

    def describe(self, state: str, time_s: float) -> Track:
        plot = self.plot
        # An ended track is reported where it was last seen, not where it would have drifted.
        azimuth_deg, sigma_deg = (
            (plot.azimuth_deg, plot.sigma_deg) if state == "ended" else self.motion.predict(time_s)
        )
        return Track(
            self.identity,
            state,
            time_s,
            plot.freq_hz,
            turn_deg(azimuth_deg),
            plot.elevation_deg,
            self.motion.rate_deg_s,
            sigma_deg,
            plot.power_db,
            plot.bearings if state in ("new", "updated") else 0,
            plot.status,
        )

    def _remember(self, plot: Plot, width_deg: float) -> None:
        self._recent.append(
            (plot.time_s, self.motion.angle_deg, plot.bearings, plot.bearings * width_deg)
        )
        self.bearings += plot.bearings
        self._swept_deg += plot.bearings * width_deg
