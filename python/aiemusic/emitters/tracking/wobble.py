"""Learns how far fading echoes swing one emitter's bearing."""

from __future__ import annotations

import math
from collections import deque

from ..heading import turn_deg
from .centroids import Centroid

WIDEST_DEG = 10.0  # the swing's RMS beside three echoes 9 dB down, on five elements
UNFLAGGED_DEG = 3.0  # a wider swing would show as a poor fit, so this is only stray bearings
BENDS, LEAST_BENDS = 25, 4  # centroids remembered, and needed, to tell the swing
SETTLE_S = 0.6  # three cycles of a slow fading
MEDIAN_SQUARE = 0.455  # of a standard normal variable
STROBE_FACTOR = 2.0  # snapshots far apart may catch the echoes in the same phase, time after time
STEADY_SHARE = 0.15  # of the swing, which does not average away
BENT_SHARE = 0.02  # of its snapshots show echoes or fit poorly
MEMORY = 0.97  # what remains, after a centroid, of the counts before it
SMOOTHING = 0.2  # the newest centroid's share in a running mean
UNDERSTATED_VARIANCE = 4.0  # times what the centroids claim; less may be chance


class Wobble:
    """How far one candidate's centroids, and the bearings in them, scatter about its course."""

    def __init__(self, first: Centroid) -> None:
        self.sigma_deg = 0.0  # of a centroid; 0 unless that is far more than they claim
        self.echoes = 0.0  # recent bearings in its direction that were flagged as echoes,
        self.bearings, self.bent = float(first.bearings), float(first.bent)  # and that were not
        self._first_s, self._last = first.time_s, (first, first)
        self._bends: deque[float] = deque(maxlen=BENDS)
        self._inner = first.scatter_deg**2
        self._claimed = first.sigma_deg**2

    @property
    def is_bent(self) -> bool:
        return self.bent > BENT_SHARE * self.bearings

    @property
    def is_settled(self) -> bool:
        """Whether it has been watched for long enough to know its swing, if it may have one."""
        return not self.is_bent or self._last[1].time_s - self._first_s >= SETTLE_S

    @property
    def swing_deg(self) -> float:
        """Of a single bearing."""
        if self.is_bent and len(self._bends) < LEAST_BENDS:
            return WIDEST_DEG
        return math.sqrt(self._inner + self.sigma_deg**2) if self.is_bent or self.sigma_deg else 0.0

    @property
    def steady_deg(self) -> float:
        """The error that the echoes leave in a long mean."""
        return STEADY_SHARE * self.swing_deg if self.is_bent else 0.0

    def doubt_deg(self, new: Centroid) -> float:
        """The standard error to give that centroid."""
        sigma_deg = max(new.sigma_deg, self.sigma_deg)
        return sigma_deg * (STROBE_FACTOR if new.bearings == 1 and self.is_bent else 1.0)

    def take(self, new: Centroid) -> None:
        before, middle = self._last
        self._last = middle, new
        self.echoes *= MEMORY
        self.bearings = MEMORY * self.bearings + new.bearings
        self.bent = MEMORY * self.bent + new.bent
        self._inner += SMOOTHING * (new.scatter_deg**2 - self._inner)
        self._claimed += SMOOTHING * (new.sigma_deg**2 - self._claimed)
        if before.time_s < middle.time_s < new.time_s:
            # How far the middle one lies off the line through the others, which no motion explains.
            share = (middle.time_s - before.time_s) / (new.time_s - before.time_s)
            bend_deg = turn_deg(middle.azimuth_deg, before.azimuth_deg)
            bend_deg -= share * turn_deg(new.azimuth_deg, before.azimuth_deg)
            self._bends.append(bend_deg**2 / (1 + share**2 + (1 - share) ** 2))
        if len(self._bends) < LEAST_BENDS:
            self.sigma_deg = new.width_deg / 6 if self.is_bent else 0.0
        elif self.is_bent:
            self.sigma_deg = math.sqrt(sum(self._bends) / len(self._bends))
        else:  # the median, so that a step or a turn is no swing
            seen = sorted(self._bends)[(len(self._bends) - 1) // 2] / MEDIAN_SQUARE
            swings = (
                UNDERSTATED_VARIANCE * self._claimed < seen < UNFLAGGED_DEG**2 and new.bearings > 1
            )
            self.sigma_deg = math.sqrt(seen) if swings else 0.0
