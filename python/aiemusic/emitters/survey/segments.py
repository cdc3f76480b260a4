"""The stage from samples to segments: what each look holds of the longer transmissions."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _survey  # type: ignore[attr-defined]
from ...dsp.geometry import Array, wrap_deg
from ...stream.chunk import Chunk
from ..pulses.stretch import Stretch
from ..pulses.words import NO_EMITTER
from ..transmission import Transmission
from .paths import segment_bearings

BIN_HZ = 2500.0  # at most; it parts voice channels 12.5 kHz apart, and not the lines within one
NUM_BINS = 256, 1 << 15
MAX_PRODUCTS = 1 << 23  # of elements in a look's bins, which bounds a large array's memory
LOOK_CELLS, LOOK_FRAMES = 1 << 22, (32, 128)  # a look stays in the outer cache
BATCH_S, BATCH_SAMPLES = 0.1, 1 << 19  # looks wait this long to share the estimator's calls


class SegmentSignal(NamedTuple):
    """A part of a transmission. One that continues another has its `serial` as `follows`."""

    part: Transmission
    serial: int
    follows: int
    is_shared: bool  # with another signal, which has the same serial


class Look(NamedTuple):
    """A stretch of the stream that was analysed in one piece."""

    time_ns: int
    end_ns: int
    stop_index: int  # of the sample after its last
    freq_hz: float  # the carrier, or 0 if it is unknown
    bin_hz: float
    power: NDArray[np.float32]  # each bin's share of the power at one element, lowest bin first
    segments: list[SegmentSignal]
    is_last: bool = False  # a break or the stream's end follows


def look_shape(samp_rate: float, num_elements: int) -> tuple[int, int]:
    """The numbers of bins and of frames, which are powers of two. Frames overlap by half."""
    wanted = min(2 * samp_rate / BIN_HZ, MAX_PRODUCTS / num_elements**2)
    num_bins = int(np.clip(1 << int(math.log2(max(wanted, 1))), *NUM_BINS))
    num_frames = 1 << int(math.log2(LOOK_CELLS / (num_bins * num_elements)))
    return num_bins, int(np.clip(num_frames, *LOOK_FRAMES))


class SegmentFinder:
    """Takes chunks that are aligned and corrected, as `PulseFinder` gives them."""

    def __init__(self, array: Array, sector_deg: tuple[float, float] | None) -> None:
        self._array, self._sector_deg = array, sector_deg
        self._shape = 0, 0, 0.0
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._stretch: Stretch | None = None
        self._shape = 0, 0, 0.0

    def feed(self, chunk: Chunk) -> list[Look]:
        """Gives the looks that are ready."""
        looks, stretch = [], self._stretch
        if not (stretch and stretch.leads_to(chunk)):
            looks = self.flush()
            self._stretch = stretch = Stretch(chunk, self._array, self._sector_deg)
            self._start(chunk)
        stretch.add(chunk)
        self._segmenter.feed(list(chunk.streams))
        self._untaken += len(chunk)
        if self._untaken >= min(BATCH_S * stretch.samp_rate, BATCH_SAMPLES):
            looks += self._take(stretch)
        return looks

    def flush(self) -> list[Look]:
        """Ends the stretch of samples. The last look is marked so, and may be empty."""
        stretch, self._stretch = self._stretch, None
        if stretch is None:
            return []
        stop, end_ns = stretch.stop_index, stretch.time_ns(stretch.stop_index)
        self._segmenter.flush()
        nothing = np.empty(0, np.float32)
        return [
            *self._take(stretch),
            Look(end_ns, end_ns, stop, stretch.carrier_hz, self._bin_hz, nothing, [], True),
        ]

    def _start(self, chunk: Chunk) -> None:
        size = self._array.num_elements
        num_bins, num_frames = look_shape(chunk.samp_rate, size)
        self._bin_hz = chunk.samp_rate / num_bins
        if (shape := (num_bins, num_frames, BIN_HZ / self._bin_hz)) != self._shape:
            self._shape, self._segmenter = shape, _survey.Segmenter(size, *shape)
        self._segmenter.restart(chunk.sample_index // chunk.step)
        self._untaken = 0

    def _take(self, stretch: Stretch) -> list[Look]:
        taken, self._untaken = self._segmenter.take(), 0
        if taken is None:
            return []
        found, tiles, covariances, spans, spectra = taken
        by_look: list[list[SegmentSignal]] = [[] for _ in spans]
        if len(found):
            paths = segment_bearings(
                stretch.bearings, found, tiles, covariances, stretch.samp_rate, self._bin_hz
            )
            look = np.repeat(np.arange(len(spans)), spans[:, 2])[paths["segment"]].tolist()
            for number, segment in zip(look, self._segments(stretch, found, paths), strict=True):
                by_look[number].append(segment)
        edges = stretch.indices(spans[:, :2])
        stamps = np.c_[stretch.times_ns(edges.ravel()).reshape(-1, 2), edges[:, 1]].tolist()
        stretch.forget(int(edges[-1, 1]))
        return [
            Look(start_ns, end_ns, stop, stretch.carrier_hz, self._bin_hz, power, segments)
            for (start_ns, end_ns, stop), power, segments in zip(
                stamps, spectra, by_look, strict=True
            )
        ]

    def _segments(
        self, stretch: Stretch, found: NDArray[Any], paths: dict[str, NDArray[Any]]
    ) -> list[SegmentSignal]:
        """One for each signal's bearing."""
        found = found[paths["segment"]]
        starts, ends = (
            stretch.indices(np.rint(found[name]).astype(np.int64)) for name in ("start", "end")
        )
        # No frame is centred on the first samples, so what is on in the first began with them.
        is_first = starts - stretch.first_index <= self._shape[0] * stretch.step
        starts[found["open_start"] & is_first] = stretch.first_index
        columns = (
            starts,
            stretch.times_ns(starts),
            stretch.carrier_hz + found["freq"] * stretch.samp_rate,
            found["bandwidth"] * stretch.samp_rate,
            found["chirp_rate"] * stretch.samp_rate**2,
            10 * np.log10(found["power"] * paths["share"]),
            10 * np.log10(found["snr"] * paths["share"]),
            wrap_deg(paths["azimuth_deg"]),
            paths["sigma_deg"],
            stretch.headings_deg((starts + ends) // 2),
            paths["status"] | stretch.flags(starts, ends),
            np.full(len(found), NO_EMITTER),
            stretch.times_ns(ends),
            found["open_start"],
            found["open_end"],
        )
        doubts = (found["hemmed"] | paths["shared"]).tolist()
        rows = zip(
            *(column.tolist() for column in columns), paths["signature"], doubts, strict=True
        )
        links = (column.tolist() for column in (found["serial"], found["follows"], paths["shared"]))
        return list(map(SegmentSignal, (Transmission(*row) for row in rows), *links))
