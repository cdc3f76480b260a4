"""The first half of a survey: from samples to pulses and segments, which are not yet sorted."""

from __future__ import annotations

import math
import os
from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from ...dsp.calibration import Calibration, as_calibration
from ...dsp.geometry import Array
from ...stream.chunk import Chunk, Chunker
from ..pulses import PulseWords
from ..pulses.finder import BATCH_S, BATCH_SAMPLES, PulseFinder, Rest
from .segments import Look, SegmentFinder, look_shape

PULSE_FRAMES = 0.25  # what is longer, the spectrogram measures well enough
# A pulse may also last this long, within these numbers of samples. In a slow stream a longer one
# would more often be a swing of FM, passing through one of the finder's narrow bins.
PULSE_S, PULSE_SAMPLES = 1e-3, (64, 512)
PIECE_SAMPLES = 1 << 16  # of a long input at a time, so that each stage finds it in the cache


class Detections(NamedTuple):
    pulses: PulseWords
    looks: list[Look]


class Detector:
    """Takes the pulses out at a coarse resolution, and cuts up the rest at a fine one.

    What it finds depends only on the samples nearby, so parts of a recording can be done apart.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float | None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        sector_deg: tuple[float, float] | None = None,
    ) -> None:
        self._make_finder = partial(
            PulseFinder,
            array,
            calibration=as_calibration(calibration),
            sector_deg=sector_deg,
            cautious=True,
        )
        self._pulses = self._make_finder(samp_rate, max_width_samples=max(PULSE_SAMPLES))
        self._chunker = Chunker(array.num_elements, samp_rate, array.freq_hz)
        self._segments = SegmentFinder(array, sector_deg)

    def reset(self) -> None:
        """Forgets the stream so far."""
        for stage in self._chunker, self._pulses, self._segments:
            stage.reset()

    def reach_samples(self, samp_rate: float) -> int:
        """What is found depends on no sample further off, and is given within as many."""
        size = self._pulses.array.num_elements
        finder = self._make_finder(samp_rate, max_width_samples=_longest_pulse(samp_rate, size))
        waited = min(round(BATCH_S * samp_rate), BATCH_SAMPLES)
        # A segment names the one that it continues, so two looks count. Frames overlap by half.
        return finder.reach_samples + waited + math.prod(look_shape(samp_rate, size))

    def feed(self, x: Chunk | ArrayLike) -> Detections:
        """Takes a chunk, or complex samples (num_elements, any); gives what is ready."""
        chunk, found = self._chunker.chunk(x), []
        if not chunk.samp_rate > 0:
            raise ValueError("a survey needs the sample rate; give samp_rate, or an rx_rate tag")
        longest = _longest_pulse(chunk.samp_rate, len(chunk.streams))
        if longest != self._pulses.max_width_samples:
            found.append(self.flush())
            self._pulses = self._make_finder(None, max_width_samples=longest)
        for start in range(0, len(chunk) or 1, PIECE_SAMPLES):
            found.append(self._find(*self._pulses.feed(chunk.part(start, start + PIECE_SAMPLES))))
        pulses = PulseWords.concatenate([some.pulses for some in found])
        return Detections(pulses, [look for some in found for look in some.looks])

    def flush(self) -> Detections:
        """Gives what is still held, at the end of a stream."""
        pulses, looks = self._find(*self._pulses.flush())
        return Detections(pulses, [*looks, *self._segments.flush()])

    def _find(self, pulses: PulseWords, rest: list[Rest]) -> Detections:
        pulses.steady = None
        return Detections(
            pulses, [look for chunk, _ in rest for look in self._segments.feed(chunk)]
        )


def _longest_pulse(samp_rate: float, num_elements: int) -> int:
    num_bins, _ = look_shape(samp_rate, num_elements)
    least, most = PULSE_SAMPLES
    return round(max(PULSE_FRAMES * num_bins, least, min(PULSE_S * samp_rate, most)))
