"""The array's streams in, and a stream out for each direction."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _beams  # type: ignore[attr-defined]
from ..dsp.beams import BeamWeights
from ..dsp.calibration import Calibration, as_calibration
from ..dsp.checks import channel_samples, whole_number
from ..dsp.geometry import Array
from .aligner import Aligner
from .chunk import Break, Chunk, Chunker, Samples

MEMORY_SAMPLES = 32768
UPDATE_S = 0.004  # by default; an update costs as much as some thousands of samples do
DEFAULT_UPDATES = 1024, 16384  # in samples: the least, and the most or with no rate known
MIN_UPDATE_SAMPLES, MAX_UPDATE_SAMPLES = 64, 1 << 16
MAX_MEMORY_SAMPLES, MAX_MEMORY_UPDATES = 1 << 20, 256
MAX_BEAMS = 256
BATCH_BYTES = 1 << 24  # of samples or of matrices: each pass finds the last one's in the cache
CARRIERS_KEPT = 64

Rows = Sequence[NDArray[Any]]


def beam_angles(azimuth_deg: ArrayLike, least: int = 1) -> NDArray[np.float64]:
    """One azimuth or a list of them, checked. NaN stands for none."""
    angles = np.array(azimuth_deg, ndmin=1)
    numbers = angles.ndim == 1 and angles.dtype.kind in "fiu" and not np.isinf(angles).any()
    if not (numbers and least <= len(angles) <= MAX_BEAMS):
        raise ValueError(f"azimuth_deg must be {least} to {MAX_BEAMS} angles, got {azimuth_deg!r}")
    return angles.astype(float)


class Beamformer:
    """Each beam is the signal from one azimuth, at unit gain, with all else nulled.

    A beam that points within a third of a beamwidth of an emitter takes that emitter's bearing.
    The weights glide from one update to the next, and have seen the samples that they are used
    on, so a jammer is nulled from its first sample. Output follows input by up to two updates.

    Args:
        calibration: a `Calibration` or its file. Without one, any that comes with the stream.
        samp_rate: of bare arrays. With it, a wide signal is not taken for two.
        update_samples: from one set of weights to the next. By default about 4 ms of the
            stream, from 1,024 to 16,384 samples.
        memory_samples: how many the weights are worked out from. A beam's signal to noise
            ratio can reach about this number.
    """

    def __init__(
        self,
        array: Array,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        *,
        samp_rate: float | None = None,
        update_samples: int | None = None,
        memory_samples: int = MEMORY_SAMPLES,
    ) -> None:
        if not isinstance(array, Array):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {array!r}")
        self.array, self.calibration = array, as_calibration(calibration)
        if update_samples is not None:
            whole_number("update_samples", update_samples, MIN_UPDATE_SAMPLES, MAX_UPDATE_SAMPLES)
        self.update_samples, update = update_samples, update_samples or DEFAULT_UPDATES[0]
        most = min(MAX_MEMORY_SAMPLES, MAX_MEMORY_UPDATES * update)
        self.memory_samples = whole_number("memory_samples", memory_samples, 2 * update, most)
        self._weights_for = lru_cache(CARRIERS_KEPT)(BeamWeights)
        self._weights_for(array, self.calibration, None)  # refuses another array's calibration now
        self.samp_rate = samp_rate
        self._chunker = Chunker(array.num_elements, samp_rate)
        self._aligner = Aligner(self.calibration)
        self._azimuth_deg = np.empty(0)
        self._run: _Run | None = None

    def beams(self, x: ArrayLike, azimuth_deg: ArrayLike) -> Samples:
        """A whole capture, complex (num_elements, n), to (beams, n) in the order of the angles.

        It leaves a stream that is being fed alone. Samples at either end that a calibration's
        delays leave without partners give zeros; a sample that is not finite gives NaN.
        """
        samples = channel_samples(x, self.array.num_elements)
        stage = Beamformer(
            self.array,
            self.calibration,
            samp_rate=self.samp_rate,
            update_samples=self.update_samples,
            memory_samples=self.memory_samples,
        )
        stage.point(azimuth_deg)
        out = np.zeros((len(stage.azimuth_deg), samples.shape[1]), np.complex64)
        for chunk in stage.feed(samples) + stage.flush():
            out[:, chunk.sample_index : chunk.stop_index] = chunk.streams
        return out

    @property
    def azimuth_deg(self) -> NDArray[np.float64]:
        return self._azimuth_deg.copy()

    @property
    def held_samples(self) -> int:
        """How many have been fed, and wait for their weights."""
        return self._run.held_samples if self._run else 0

    def point(self, azimuth_deg: ArrayLike) -> None:
        """Sets the beams for `feed`. NaN is a silent beam. A stream keeps its number of them."""
        angles = beam_angles(azimuth_deg)
        if self._run and len(angles) != len(self._azimuth_deg):
            raise ValueError(f"expected {len(self._azimuth_deg)} azimuths, got {len(angles)}")
        self._azimuth_deg = angles

    def feed(self, x: Chunk | ArrayLike) -> list[Chunk]:
        """Takes a chunk, or complex (num_elements, any). Gives chunks with a stream a beam."""
        if not len(self._azimuth_deg):
            raise ValueError("call point(azimuth_deg) before feed")
        chunk, done = self._aligner.feed(self._chunker.chunk(x)), []
        array = chunk.array or self.array
        if chunk.freq_hz > 0:
            array = array.at_frequency(chunk.freq_hz)
        samp_rate = chunk.samp_rate if chunk.samp_rate > 0 else None
        weights = self._weights_for(array, self.calibration or chunk.calibration, samp_rate)
        if self._run is None or chunk.breaks or weights is not self._run.weights:
            done = self.flush()
            update = self.update_samples or self._default_update(chunk.samp_rate)
            self._run = _Run(weights, update, self.memory_samples // update, chunk)
        size, update = array.num_elements, self._run.length
        bytes_each = 8 * size * max(update, 2 * size * len(self._azimuth_deg))
        batch = update * max(1, BATCH_BYTES // bytes_each)
        for start in range(0, len(chunk), batch):
            done += self._run.feed(chunk.part(start, start + batch), self._azimuth_deg)
        return done

    def flush(self) -> list[Chunk]:
        """Gives the samples still held. If the stream goes on after all, so do the beams."""
        return self._run.flush(self._azimuth_deg) if self._run else []

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._chunker.reset()
        self._aligner.reset()
        self._run = None

    def _default_update(self, samp_rate: float) -> int:
        least, most = DEFAULT_UPDATES
        wanted = 2 ** round(math.log2(samp_rate * UPDATE_S)) if samp_rate > 0 else most
        return int(min(max(wanted, least), most, self.memory_samples // 2))


class _Run:
    """The beams of a stretch with no break, cut into segments of one update each.

    The weights at a segment's end come from a window of segments that ends with the next one.
    """

    def __init__(self, weights: BeamWeights, length: int, window: int, first: Chunk) -> None:
        self.weights, self.length, self._window = weights, length, window
        size = len(first.streams)
        self._latest, self._breaks = first.part(0, 0), first.breaks
        self._partial = np.empty((size, 0), np.complex64)
        self._waiting: list[Rows] = []  # whole segments
        # Of the segments that wait, and of a window before them.
        self._sums, self._counts = np.empty((0, size, size), complex), np.empty(0, int)
        self._last: Samples | None = None  # the weights where the output has got to
        self.held_samples = 0

    def feed(self, chunk: Chunk, azimuth_deg: NDArray[np.float64]) -> list[Chunk]:
        self._latest = replace(chunk.part(len(chunk)), bursts=())
        self.held_samples += len(chunk)
        start = min(len(chunk), -self._partial.shape[1] % self.length)
        stop = len(chunk) - (len(chunk) - start) % self.length
        if start:
            self._partial = np.hstack([self._partial, chunk.part(0, start).samples])
            if self._partial.shape[1] < self.length:
                return []
            self._add(list(self._partial))
        self._add([row[start:stop] for row in chunk.streams])
        self._partial = np.array(chunk.part(stop).samples)
        is_primed = len(self._sums) >= self._window
        done = self._give(self._num_waiting - 1 if is_primed else 0, azimuth_deg)
        if stop > start:  # the last piece still lies in the caller's buffer
            self._waiting[-1] = list(np.array(self._waiting[-1]))
        return done

    def flush(self, azimuth_deg: NDArray[np.float64]) -> list[Chunk]:
        self._add(list(self._partial))
        self._partial = self._partial[:, :0]
        return self._give(self._num_waiting, azimuth_deg)

    @property
    def _num_waiting(self) -> int:
        return sum(-(-len(rows[0]) // self.length) for rows in self._waiting)

    def _add(self, rows: Rows) -> None:
        if count := len(rows[0]):
            self._waiting.append(rows)
            lengths = np.minimum(count - np.arange(0, count, self.length), self.length)
            self._sums = np.concatenate([self._sums, _beams.sum_products(rows, self.length)])
            self._counts = np.concatenate([self._counts, lengths])

    def _give(self, num_segments: int, azimuth_deg: NDArray[np.float64]) -> list[Chunk]:
        if num_segments <= 0:
            return []
        knots = self._weights_after(num_segments, azimuth_deg)
        knots = np.concatenate([knots[:1] if self._last is None else self._last, knots])
        self._last = knots[-1:]
        self._sums, self._counts = self._sums[-self._window :], self._counts[-self._window :]

        count, at = min(self.held_samples, num_segments * self.length), 0
        out = np.empty((len(azimuth_deg), count), np.complex64)
        while at < count:
            rows = self._waiting.pop(0)
            if len(rows[0]) > count - at:
                self._waiting.insert(0, [row[count - at :] for row in rows])
                rows = [row[: count - at] for row in rows]
            _beams.combine(rows, self.length, knots[at // self.length :], out, at)
            at += len(rows[0])
        chunk = replace(
            self._latest,
            streams=out,
            sample_index=self._latest.sample_index - self.held_samples * self._latest.step,
            breaks=self._breaks,
            aligned=False,
            calibration=None,
            array=None,
            stray_channels=(),
        )
        self.held_samples -= count
        self._breaks = Break.NONE
        return [chunk]

    def _weights_after(self, num_segments: int, azimuth_deg: NDArray[np.float64]) -> Samples:
        """At the end of each of the first segments that wait: (segments, beams, elements)."""
        total = len(self._sums)
        window = min(self._window, total)
        stops = np.clip(total - self._num_waiting + 2 + np.arange(num_segments), window, total)
        inside = stops - 1 - np.arange(window)[:, None]
        sums, counts = self._sums[inside].sum(axis=0), self._counts[inside].sum(axis=0)
        weights = np.empty((num_segments, len(azimuth_deg), sums.shape[1]), np.complex64)
        for count in set(counts.tolist()):
            alike = counts == count
            weights[alike] = self.weights(sums[alike] / count, count, azimuth_deg)
        return weights
