"""The stage from samples to pulse words, and to the stream without its pulses."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _pulses  # type: ignore[attr-defined]
from ...dsp.calibration import Calibration, as_calibration
from ...dsp.checks import finite, positive, whole_number
from ...dsp.geometry import Array
from ...dsp.result import Status
from ...dsp.settings import Settings
from ...stream.aligner import Aligner
from ...stream.chunk import Break, Chunk, Chunker
from ...stream.corrector import LEARNING_BLOCKS, Corrector, block_samples
from .bearings import OffsetBearings
from .stretch import Stretch
from .words import PulseWords

NUM_BINS: int = _pulses.BINS  # of the finder's spectra
THRESHOLD_DB = 16.0  # noise alone then starts a pulse about once in 10^8 samples
THRESHOLD_RANGE_DB = 13, 100  # below it, noise would fill the list
MAX_WIDTH_SAMPLES = 1 << 15
MAX_PULSE_ELEMENTS = 64  # the background's cost grows with the cube of their number
MAX_HELD_BYTES = 1 << 30
HELD_BYTES = 80  # for each element and each sample of max_width_samples: a long event's spectra
LEAKAGE = Status.WEAK | Status.POOR_FIT
PIECE_SAMPLES = 1 << 16  # of a long input at a time, so that each stage finds it in the cache
BATCH_S = 0.02  # words wait this long for each other, and share the estimator's calls
BATCH_SAMPLES = 1 << 19  # or for this many samples, which bounds what is held for the estimator


class Rest(NamedTuple):
    """A part of the stream without its pulses, aligned and corrected, in memory of its own."""

    chunk: Chunk
    nulled: int  # a bit for each of the finder's bins in which it has nulled a steady emitter


class PulseFinder:
    """Finds every pulse in frequency, time and space, describes it, and subtracts it.

    It takes the arguments of `PulseAnalyser`, and subtracts only while it nulls a steady emitter.
    One that is `cautious` always does, but takes nothing that may be such an emitter's modulation.
    `max_width_samples` may be a function of the sample rate.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float | None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        threshold_db: float = THRESHOLD_DB,
        max_width_samples: int | Callable[[float], int] = MAX_WIDTH_SAMPLES,
        sector_deg: tuple[float, float] | None = None,
        cautious: bool = False,
    ) -> None:
        if not isinstance(array, Array):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {array!r}")
        size = whole_number("the number of elements", array.num_elements, 2, MAX_PULSE_ELEMENTS)
        self.array, self.calibration = array, as_calibration(calibration)
        self.samp_rate = None if samp_rate is None else positive("samp_rate", samp_rate)
        if not callable(max_width_samples):
            most = MAX_HELD_BYTES // (HELD_BYTES * size)
            max_width_samples = whole_number("max_width_samples", max_width_samples, 1, most)
        self._max_width, self._cautious = max_width_samples, cautious
        self._sector_deg = Settings(sector_deg=sector_deg).sector_deg
        self.threshold_db = threshold_db
        self._chunker = Chunker(size, samp_rate, array.freq_hz)
        self._aligner = Aligner(self.calibration, array)
        self._corrector = Corrector(size)
        OffsetBearings(array, self.calibration, self._sector_deg)  # refuses what does not fit
        self.reset()

    @property
    def threshold_db(self) -> float:
        return self._threshold_db

    @threshold_db.setter
    def threshold_db(self, value: float) -> None:
        least, most = THRESHOLD_RANGE_DB
        if not least <= finite("threshold_db", value) <= most:
            raise ValueError(f"threshold_db must be from {least} to {most}, got {value!r}")
        self._threshold_db = float(value)

    def reach_samples(self, samp_rate: float) -> int:
        """A word depends on no sample further than this from its own `sample_index`."""
        return int(self._native(samp_rate).reach) + LEARNING_BLOCKS * block_samples(samp_rate)

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._chunker.reset()
        self._aligner.reset()
        self._corrector.reset()
        self._stretch: Stretch | None = None
        self._untaken = 0  # samples fed since words were last given
        self._tuning: tuple[float, float] = 0, 0
        self._held: deque[Chunk] = deque()  # their pulses are not all known yet

    def feed(self, x: Chunk | ArrayLike) -> Iterator[tuple[PulseWords, list[Rest]]]:
        """Gives, a piece at a time, the words that are ready and the stream without its pulses."""
        chunk = self._chunker.chunk(x)
        if not chunk.samp_rate > 0:
            raise ValueError("this needs the sample rate; give samp_rate, or an rx_rate tag")
        self._aligner.calibration = chunk.calibration or self.calibration
        for piece in _parts(chunk, PIECE_SAMPLES):
            words: list[PulseWords] = []
            rest: list[Rest] = []
            # A block is used while it is still in the cache.
            for part in _parts(self._aligner.feed(piece), block_samples(chunk.samp_rate)):
                for corrected in self._corrector.feed(part):
                    words += self._find(corrected, rest)
            yield PulseWords.concatenate(words), rest

    def flush(self) -> tuple[PulseWords, list[Rest]]:
        """Gives all that is still held. More may follow, as after a gap."""
        rest: list[Rest] = []
        parts = [words for chunk in self._corrector.flush() for words in self._find(chunk, rest)]
        return PulseWords.concatenate([*parts, *self._end(rest)]), rest

    def _native(self, samp_rate: float) -> Any:
        # A background is learnt from a block at least, so that learning costs little at high rates.
        window = block_samples(samp_rate)
        longest = self._max_width(samp_rate) if callable(self._max_width) else self._max_width
        return _pulses.Finder(self.array.num_elements, window, longest, self._cautious)

    def _find(self, chunk: Chunk, rest: list[Rest]) -> list[PulseWords]:
        chunk = replace(chunk, aligned=True, calibration=chunk.calibration or self.calibration)
        parts, stretch = [], self._stretch
        if not (stretch and stretch.leads_to(chunk)):
            parts += self._end(rest)
            self._stretch = stretch = Stretch(chunk, self.array, self._sector_deg)
            tuning = stretch.carrier_hz, stretch.samp_rate
            if stretch.samp_rate != self._tuning[1]:
                self._finder = self._native(stretch.samp_rate)
            same_tuning = tuning == self._tuning and not chunk.breaks & Break.RETUNE
            self._finder.restart(chunk.sample_index // chunk.step, same_tuning)
            self._tuning = tuning
        stretch.add(chunk)
        for flaw in chunk.flaws:
            if flaw.status == Status.NON_FINITE:
                start, stop = max(flaw.start, chunk.sample_index), min(flaw.stop, chunk.stop_index)
                self._finder.add_hole(start // chunk.step, stop // chunk.step)
        self._finder.set_threshold(10 ** (self._threshold_db / 10))
        self._finder.feed(list(chunk.streams))
        self._held.append(chunk)
        self._release(rest)
        self._untaken += len(chunk)
        if self._untaken >= min(BATCH_S * stretch.samp_rate, BATCH_SAMPLES):
            parts.append(self._take(stretch))
        return parts

    def _end(self, rest: list[Rest]) -> list[PulseWords]:
        """Ends the stretch of samples, if one has begun."""
        stretch, self._stretch = self._stretch, None
        if stretch is None:
            return []
        self._finder.flush()
        self._release(rest)
        return [self._take(stretch)]

    def _release(self, rest: list[Rest]) -> None:
        """Takes the pulses out of the samples held, as far as they are known, and gives those."""
        nulled, nulled_from = self._finder.take_nulled()
        if nulled:
            rest += (Rest(chunk, 0) for chunk in self._settled(nulled_from))
        rest += (Rest(chunk, nulled) for chunk in self._settled(self._finder.settled))

    def _settled(self, stop: int) -> Iterator[Chunk]:
        while self._held:
            chunk = self._held[0]
            index = chunk.sample_index // chunk.step
            if (count := stop - index) >= len(chunk):
                self._held.popleft()
            elif count > 0:
                chunk, self._held[0] = chunk.part(0, count), chunk.part(count)
            else:
                return
            if len(chunk):
                self._finder.remove(chunk.streams, index)
            yield chunk

    def _take(self, stretch: Stretch) -> PulseWords:
        found, self._untaken = self._finder.take(), 0
        words = PulseWords.of() if found is None else _words(stretch, *found)
        undecided = int(stretch.indices(self._finder.undecided))
        stretch.forget(undecided)
        words.until_ns = stretch.time_ns(undecided)
        return words


def _parts(chunk: Chunk, size: int) -> Iterator[Chunk]:
    """An empty chunk has one, since it may bring a break."""
    return (chunk.part(start, start + size) for start in range(0, len(chunk) or 1, size))


def _words(
    stretch: Stretch,
    pulses: NDArray[Any],
    covariances: NDArray[Any],
    beams: NDArray[Any],
    signatures: NDArray[Any],
) -> PulseWords:
    rate, num_samples = stretch.samp_rate, _pulses.pulse_samples(beams.shape[1])
    starts = stretch.indices(pulses["start"])
    bearings = stretch.bearings.of_pulses(
        covariances, num_samples, beams, pulses["interferers"], pulses["steering_freq"] * rate
    )
    bearings["status"] |= stretch.flags(starts, starts + pulses["width"] * stretch.step)
    bearings["status"][pulses["echo"]] |= np.uint32(Status.ECHO)
    words = PulseWords.of(
        len(pulses),
        **bearings,
        sample_index=starts,
        time_ns=stretch.times_ns(starts),
        heading_deg=stretch.headings_deg(starts),
        width_s=pulses["width"] / rate,
        freq_hz=stretch.carrier_hz + pulses["freq"] * rate,
        bandwidth_hz=pulses["bandwidth"] * rate,
        chirp_rate_hz_s=np.where(pulses["coded"], np.nan, pulses["chirp_rate"] * rate**2),
        snr_db=10 * np.log10(pulses["snr"]),
        cut=pulses["cut"],
        signature=signatures,
    )
    # What is neither a clear source nor a plane wave has leaked from a steady emitter's null.
    real, endless = words.status & LEAKAGE != LEAKAGE, pulses["endless"]
    if real.all() and not endless.any():
        return words
    words, steady = words[real & ~endless], words[real & endless]
    steady.cut[:] = True
    words.steady = steady or None
    return words
