"""The first half of a survey: from samples to pulses and segments, which are not yet sorted."""

from __future__ import annotations

import math
import os
from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from ...dsp.calibration import Calibration
from ...dsp.geometry import Array
from ...stream.chunk import Chunk
from ..pulses import PulseWords
from ..pulses.finder import BATCH_S, BATCH_SAMPLES, THRESHOLD_DB, PulseFinder, Rest
from .segments import Look, SegmentFinder, look_shape

PULSE_FRAMES = 0.25  # what is longer, the spectrogram measures well enough
# A pulse may also last this long, within these numbers of samples. In a slow stream a longer one
# would more often be a swing of FM, passing through one of the finder's narrow bins.
PULSE_S, PULSE_SAMPLES = 1e-3, (64, 512)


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
        longest = partial(_longest_pulse, array)
        self._pulses = PulseFinder(
            array, samp_rate, calibration, THRESHOLD_DB, longest, sector_deg, cautious=True
        )
        self._segments = SegmentFinder(array, sector_deg)

    def reset(self) -> None:
        """Forgets the stream so far."""
        for stage in self._pulses, self._segments:
            stage.reset()

    def reach_samples(self, samp_rate: float) -> int:
        """What is found depends on no sample further off, and is given within as many."""
        shape = look_shape(samp_rate, self._pulses.array.num_elements)
        waited = min(round(BATCH_S * samp_rate), BATCH_SAMPLES)
        # A segment names the one that it continues, so two looks count. Frames overlap by half.
        return self._pulses.reach_samples(samp_rate) + waited + math.prod(shape)

    def feed(self, x: Chunk | ArrayLike) -> Detections:
        """Takes a chunk, or complex samples (num_elements, any); gives what is ready."""
        found = [self._find(*piece) for piece in self._pulses.feed(x)]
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


def _longest_pulse(array: Array, samp_rate: float) -> int:
    num_bins, _ = look_shape(samp_rate, array.num_elements)
    least, most = PULSE_SAMPLES
    return round(max(PULSE_FRAMES * num_bins, least, min(PULSE_S * samp_rate, most)))
