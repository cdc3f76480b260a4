"""What a finder must remember of a stretch of samples, to describe what it finds there later."""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...dsp.calibration import Calibration
from ...dsp.geometry import Array
from ...dsp.result import Status
from ...stream.chunk import Chunk, Flaw
from ...stream.clock import Clock
from .bearings import OffsetBearings

Indices = NDArray[np.int64]

_without_delays = lru_cache(4)(Calibration.without_delays)  # estimators are cached by its identity


class Stretch:
    """The tuning, clocks, headings and flaws of aligned chunks with no break among them.

    A kernel counts the samples that it is fed. Every other index here is the source's.
    """

    def __init__(self, first: Chunk, array: Array, sector_deg: tuple[float, float] | None) -> None:
        array = first.array or array
        if first.freq_hz > 0:
            array = array.at_frequency(first.freq_hz)
        calibration = first.calibration and _without_delays(first.calibration)
        self.bearings = OffsetBearings(array, calibration, sector_deg)
        self.carrier_hz = first.freq_hz if first.freq_hz > 0 else array.freq_hz or 0.0
        self.samp_rate, self.step = first.samp_rate, first.step
        self.first_index = self.stop_index = first.sample_index
        self._mismatch = Status.CHANNEL_MISMATCH if first.stray_channels else 0
        self._stamps: list[tuple[int, Clock, float]] = []  # from this sample on: clock, heading
        self._flaws: list[Flaw] = []

    def leads_to(self, chunk: Chunk) -> bool:
        return not chunk.breaks and chunk.sample_index == self.stop_index

    def add(self, chunk: Chunk) -> None:
        stamp = chunk.clock, chunk.heading_deg
        if not self._stamps or stamp != self._stamps[-1][1:]:
            self._stamps.append((chunk.sample_index, *stamp))
        self._flaws += chunk.flaws
        self.stop_index = chunk.stop_index

    def forget(self, before: int) -> None:
        """Nothing that is still to be described starts before this sample."""
        del self._stamps[: max(0, bisect_right(self._stamps, before, key=lambda s: s[0]) - 1)]
        self._flaws = [flaw for flaw in self._flaws if flaw.stop >= before]

    def indices(self, counted: NDArray[np.int64] | int) -> Indices:
        """Of the samples that a kernel has counted so."""
        return np.asarray(counted) * self.step + self.first_index % self.step

    def times_ns(self, index: Indices) -> NDArray[np.int64]:
        times_ns, stamp = np.empty_like(index), self._stamp_of(index)
        for number in set(stamp.tolist()):
            rows = stamp == number
            times_ns[rows] = self._stamps[number][1].times_ns_of(index[rows])
        return times_ns

    def time_ns(self, index: int) -> int:
        return int(self.times_ns(np.array([index]))[0])

    def headings_deg(self, index: Indices) -> NDArray[np.float64]:
        return np.array([heading for *_, heading in self._stamps])[self._stamp_of(index)]

    def flags(self, starts: Indices, stops: Indices) -> NDArray[np.uint32]:
        """Of the flaws that each span touches."""
        flags = np.full(len(starts), self._mismatch, np.uint32)
        for status in {flaw.status for flaw in self._flaws}:
            spans = [flaw[:2] for flaw in self._flaws if flaw.status == status]
            first, stop = np.sort(spans, axis=0).T
            begun = np.searchsorted(first, stops, "right")
            flags[begun > np.searchsorted(stop, starts)] |= np.uint32(status)
        return flags

    def _stamp_of(self, index: Indices) -> NDArray[np.intp]:
        return np.searchsorted([first for first, *_ in self._stamps[1:]], index, "right")
