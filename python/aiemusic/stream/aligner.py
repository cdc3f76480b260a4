"""Takes a calibration's delays out of a stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.calibration import Calibration
from .chunk import Chunk, Chunker, Samples

# A fraction of a sample is interpolated from this many samples to each side. Up to 0.45 of the
# sample rate from the carrier, that is right to -70 dB.
REACH = 24
KAISER_BETA = 7.5
LEAST_FRACTION = 1e-3  # of a sample: under 0.2 degrees of phase at the edge of the band


class Aligner:
    """Output sample `t` of channel `m` is the input at `t + delays_samples[m]`.

    Fractions of a sample are interpolated, at the cost of the first `REACH` samples after each
    break. A chunk that is `aligned` already passes as it is.

    Args:
        calibration: Its delays are taken out, at the sample rate that it counted them at.
            None has none. It may be replaced between chunks, which starts the stream anew.
    """

    def __init__(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        self._chunker = Chunker(calibration.array.num_elements if calibration else None)
        self._delays: Sequence[float] = ()
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._chunker.reset()
        self._held: Samples | None = None
        self._last = Chunk(np.empty((1, 0), np.complex64))

    def feed(self, x: Chunk | ArrayLike) -> Chunk:
        """Takes a chunk, or complex (num_elements, any); gives the samples now complete."""
        chunk, calibration = self._chunker.chunk(x), self.calibration
        if chunk.aligned or calibration is None or not calibration.has_delays:
            self._held = None
            return chunk
        if chunk.breaks or self._held is None or calibration.delays_samples != self._delays:
            calibration.check_rate(chunk.samp_rate if chunk.samp_rate > 0 else None)
            self._plan(calibration.delays_samples)
            self._held = np.empty((len(chunk.streams), 0), np.complex64)
        first = chunk.sample_index + (self._lead - self._held.shape[1]) * chunk.step
        joined = np.concatenate([self._held, chunk.samples], axis=1)
        count = max(0, joined.shape[1] - self._span)
        out = np.empty((len(joined), count), np.complex64)
        for row, line, (start, taps) in zip(out, joined, self._filters, strict=True):
            part = line[start : start + count + len(taps) - 1]
            row[:] = part if len(taps) == 1 else _streams.correlate(taps, part, 1)
        self._held = joined[:, count:].copy()
        self._last = replace(chunk, streams=out[:, :0], sample_index=first + count * chunk.step)
        return replace(chunk, streams=out, sample_index=first, aligned=True)

    def flush(self) -> Chunk:
        """An empty chunk: the samples still held lack their partners on some channel."""
        return replace(self._last.part(1), sample_index=self._last.sample_index, aligned=True)

    def _plan(self, delays: Sequence[float]) -> None:
        filters = [_filter(delay) for delay in delays]
        self._delays = delays
        self._lead = max(0, -min(start for start, _ in filters))
        self._filters = [(start + self._lead, taps) for start, taps in filters]
        self._span = max(start + len(taps) - 1 for start, taps in self._filters)


def _filter(delay: float) -> tuple[int, Samples]:
    """The first input sample that output 0 needs, and the weights of those from it on."""
    if abs(delay - round(delay)) < LEAST_FRACTION:
        return round(delay), np.ones(1, np.complex64)
    start = math.floor(delay) - REACH + 1
    lag = start + np.arange(2 * REACH) - delay
    taps = np.sinc(lag) * np.i0(KAISER_BETA * np.sqrt(1 - (lag / REACH) ** 2)) / np.i0(KAISER_BETA)
    return start, taps.astype(np.complex64)
