"""Corrects a stream's receivers: bad samples, clipping, DC offsets and IQ images."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.receiver import LIMITS, Receiver
from ..dsp.result import Status
from .chunk import Chunk, Chunker, Flaw, Samples

SEGMENT_SAMPLES = 256  # each is tested for clipping, and may be transformed to measure the images
# A block lasts up to this long, within these numbers of samples.
BLOCK_S, BLOCK_SAMPLES = 0.02, (1 << 12, 1 << 17)
# Offsets and images are measured in one block of so many, and in any with a peak this much higher.
LEARNING_BLOCKS, LOUDER = 4, 1.5
IMAGE_SEGMENTS = 8  # the loudest of a block, and as many more spread evenly over it
IMAGE_CELLS = 256  # of their spectra: those that stand furthest over their mirror images
LEAST_IMAGE_CELLS = 8  # a wide signal gives a few such by chance
PULSE_SPREAD = 4  # times the median; noise moves one segment's mean in 2^16 so far
NEAR_RAIL = 0.98  # of a channel's peak; the two rails of 8 bits differ by less
LARGEST = 1e12  # a larger sample could overflow a later stage, and is a bad one
WINDOW = np.hanning(SEGMENT_SAMPLES + 1)[:-1].astype(np.complex64)


class Corrector:
    """Gives every sample once and in order, a block later, in memory that the caller may keep.

    Blocks lie on a fixed grid of sample indices, and so does what is learnt from them. A bad
    sample becomes 0 on every channel, and a channel that is mostly bad becomes 0 throughout. The
    chunks' `flaws` say where that was, and where clipped values were restored.
    """

    def __init__(self, num_elements: int) -> None:
        self._chunker = Chunker(num_elements)
        self._receiver = Receiver(num_elements, images="none")
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._chunker.reset()
        self._waiting: list[Chunk] = []  # their samples are parts of the block
        self._block = np.empty((0, 0), np.complex64)
        self._start = self._stop = 0  # what the block holds so far
        self._mixers: tuple[Samples, ...] = ()  # each channel's offset and imbalance
        self._learnt_peak = 0.0  # of the block in which they were measured; 0 if they are due

    def feed(self, x: Chunk | ArrayLike) -> list[Chunk]:
        """Takes a chunk, or complex (num_elements, any); gives the blocks that it completes."""
        chunk = self._chunker.chunk(x)
        given = self.flush() if chunk.breaks else []
        if chunk.breaks:
            self._mixers, self._learnt_peak = (), 0.0
        size, taken = block_samples(chunk.samp_rate), 0
        while True:
            if not self._waiting:
                self._block = np.empty((len(chunk.streams), size), np.complex64)
                self._start = self._stop = (chunk.sample_index // chunk.step + taken) % size
            count = min(len(chunk) - taken, self._block.shape[1] - self._stop)
            self._hold(chunk.part(taken, taken + count))
            taken += count
            if self._stop == self._block.shape[1]:
                given += self.flush()
            if taken == len(chunk):
                return given

    def flush(self) -> list[Chunk]:
        """Gives the samples still held, corrected on what evidence they have."""
        chunks, self._waiting = self._waiting, []
        if not chunks or self._start == self._stop:
            return chunks
        block, step = self._block, chunks[0].step
        block[:, : self._start] = block[:, self._stop :] = 0
        origin = chunks[0].sample_index - self._start * step
        if origin // step // block.shape[1] % LEARNING_BLOCKS == 0:
            self._learnt_peak = 0.0
        flaws = [
            Flaw(origin + start * step, origin + stop * step, status, channel)
            for start, stop, status, channel in self._correct(block)
        ]
        return [
            replace(
                c, flaws=[f for f in flaws if f.start < c.stop_index and f.stop > c.sample_index]
            )
            for c in chunks
        ]

    def _hold(self, chunk: Chunk) -> None:
        start, self._stop = self._stop, self._stop + len(chunk)
        with np.errstate(over="ignore"):  # what overflows is a bad sample
            for row, stream in zip(self._block, chunk.streams, strict=True):
                row[start : self._stop] = stream
        if self._waiting and _goes_on(self._waiting[-1], chunk):
            last = self._waiting.pop()
            start, chunk = start - len(last), replace(last, bursts=[*last.bursts, *chunk.bursts])
        self._waiting.append(replace(chunk, streams=self._block[:, start : self._stop]))

    def _correct(self, block: Samples) -> list[Flaw]:
        """In place. The flaws count the block's samples."""
        peaks, sums = _streams.levels(block, SEGMENT_SAMPLES)
        flaws = []
        if not (np.isfinite(sums).all() and peaks.max() < LARGEST):
            flaws = _zero_bad_samples(block, self._start, self._stop)
            peaks, sums = _streams.levels(block, SEGMENT_SAMPLES)
        segments = block.reshape(len(block), -1, SEGMENT_SAMPLES).swapaxes(0, 1)
        flaws += self._restore_clipped(segments, peaks)
        whole = slice(-(-self._start // SEGMENT_SAMPLES), self._stop // SEGMENT_SAMPLES)
        if whole.start < whole.stop and peaks.max() > LOUDER * self._learnt_peak:
            offsets = _offsets(sums[:, whole] / SEGMENT_SAMPLES)
            self._mixers = (
                offsets,
                _imbalance(segments[whole], peaks[:, whole].max(axis=0), offsets),
            )
            # What a part of a block tells is measured again in the next.
            self._learnt_peak = peaks.max() * (self._stop - self._start == block.shape[1])
        if np.any(self._mixers):
            _streams.balance(block, *self._mixers)
        return flaws

    def _restore_clipped(self, segments: Samples, peaks: NDArray[np.float32]) -> list[Flaw]:
        """Only a segment that reaches its channel's peak can lie on a rail."""
        rows = np.flatnonzero((peaks > NEAR_RAIL * peaks.max(axis=1, keepdims=True)).any(axis=0))
        corrected = self._receiver.correct(segments[rows])
        clipped = corrected.status & Status.CLIPPED > 0
        segments[rows[clipped]] = corrected.samples[clipped]
        starts = (rows[clipped] * SEGMENT_SAMPLES).tolist()
        return [Flaw(start, start + SEGMENT_SAMPLES, Status.CLIPPED) for start in starts]


def block_samples(samp_rate: float) -> int:
    """The length of a block, which is a power of two; the longest if the rate is NaN."""
    least, most = BLOCK_SAMPLES
    return 1 << int(math.log2(max(least, min(most, BLOCK_S * samp_rate))))


def _goes_on(last: Chunk, chunk: Chunk) -> bool:
    """Whether one chunk can stand for both."""
    same_heading = np.array_equal(last.heading_deg, chunk.heading_deg, equal_nan=True)
    names = "clock", "aligned", "calibration", "array", "stray_channels"
    return same_heading and all(getattr(last, name) == getattr(chunk, name) for name in names)


def _zero_bad_samples(block: Samples, start: int, stop: int) -> list[Flaw]:
    bad = ~((np.abs(block.real) < LARGEST) & (np.abs(block.imag) < LARGEST))
    # A channel is given up if it alone would spoil most of the block.
    alone = bad & ~bad.all(axis=0)
    dead = 2 * np.count_nonzero(alone, axis=1) > stop - start
    holes = bad[~dead].any(axis=0)
    block[dead] = block[:, holes] = 0
    edges = np.flatnonzero(np.diff(holes, prepend=False, append=False)).reshape(-1, 2).tolist()
    flaws = [Flaw(start, stop, Status.DEAD_CHANNEL, m) for m in np.flatnonzero(dead).tolist()]
    return flaws + [Flaw(first, end, Status.NON_FINITE) for first, end in edges]


def _offsets(means: Samples) -> Samples:
    """Each channel's, from the means of its segments; 0 if they could be a carrier at 0 Hz.

    The taper keeps strong signals near 0 Hz out of the mean. A segment with a pulse counts as the
    usual one.
    """
    usual = np.median(means.real, axis=1) + 1j * np.median(means.imag, axis=1)
    away = np.abs(means - usual[:, None]).sum(axis=0)
    means = np.where(away > PULSE_SPREAD * np.median(away), usual[:, None], means)
    taper = np.hanning(means.shape[1] + 2)[1:-1]
    offsets = np.average(means, axis=1, weights=taper)
    power = np.abs(offsets) ** 2
    is_plane_wave = power.var() <= LIMITS.plane_wave_spread * power.mean() ** 2
    # A signal that reaches 0 Hz moves the mean of a few segments far more than that of them all.
    scatter = np.abs(np.diff(means[0])).mean() ** 2 / len(taper) if len(taper) > 1 else math.inf
    stands_out = power.mean() > LIMITS.image_range * scatter
    return np.asarray(offsets * (stands_out and not is_plane_wave), np.complex64)


def _imbalance(segments: Samples, loudness: NDArray[np.float32], offsets: Samples) -> Samples:
    """Each mixer's k, such that x - k conj(x) has no image; 0 if none shows.

    The image of X(f) is k conj(X(f)) at -f. So k is a weighted least-squares fit, over the cells of
    time and frequency that stand far above their mirrors. Unlike a fit to the whole band's
    covariance, this holds with more signals than antennas.
    """
    spread = np.arange(0, len(segments), -(-len(segments) // IMAGE_SEGMENTS))
    rows = np.union1d(np.argsort(loudness, kind="stable")[-IMAGE_SEGMENTS:], spread)
    samples = np.ascontiguousarray(segments[rows]) - offsets[:, None]
    spectra = fft.fft(samples * WINDOW, overwrite_x=True)
    squares = np.einsum("smk,smk->sk", *[spectra.view(np.float32)] * 2)
    power = np.add(squares[:, ::2], squares[:, 1::2], dtype=float)
    mirrors = -np.arange(SEGMENT_SAMPLES)
    # Cells are ranked against their mirrors' mean, or noise that hides an image would favour one.
    ratios = power / (power.mean(axis=0)[mirrors] + 1e-12 * power.max() + 1e-300)
    ratios[LIMITS.worst_image * power <= power[:, mirrors]] = 0
    cells = np.argpartition(ratios.ravel(), -IMAGE_CELLS)[-IMAGE_CELLS:]
    row, freq = np.divmod(cells[ratios.ravel()[cells] > 1 / LIMITS.worst_image], SEGMENT_SAMPLES)
    if len(row) < LEAST_IMAGE_CELLS:
        return np.zeros_like(offsets)
    signals, images = (spectra[row, :, f].astype(complex) for f in (freq, -freq))
    energy, products = (signals * signals.conj()).real, signals * images
    mirrored, imbalance = power[row, -freq], np.zeros(len(offsets), complex)
    for _ in range(3):  # a cell counts by what else its mirror holds, which the fit lays bare
        rest = (
            mirrored
            - 2 * (products * imbalance.conj()).real.sum(axis=1)
            + (energy * np.abs(imbalance) ** 2).sum(axis=1)
        )
        weights = len(offsets) / np.maximum(rest, 1e-6 * mirrored + 1e-12 * power[row, freq])
        information = np.einsum("c,cm", weights, energy) + 1 / LIMITS.image_prior
        imbalance = np.einsum("c,cm", weights, products) / information
    # Where there are no images, each channel adds about 1 to this, or 2 since the cells overlap.
    evidence = information @ np.abs(imbalance) ** 2
    return np.asarray(imbalance * (evidence > LIMITS.image_range + 4 * len(offsets)), np.complex64)
