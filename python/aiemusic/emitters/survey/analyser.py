"""The stage from samples to pulse words, and to the steady emitters that were nulled for them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import reduce
from operator import or_

from numpy.typing import ArrayLike

from ...dsp.calibration import Calibration
from ...dsp.geometry import Array
from ...stream.chunk import Chunk
from ..pulses import PulseWords
from ..pulses.finder import MAX_WIDTH_SAMPLES, NUM_BINS, THRESHOLD_DB, PulseFinder, Rest
from ..transmission import Transmission, as_words
from .residue import LONGEST_FRAMES
from .segments import SegmentFinder, look_shape

STEADY_S = 0.05  # at most, between two looks at steady emitters that do not change


class PulseAnalyser:
    """Finds every pulse in frequency, time and space, and describes it.

    Pulses that overlap are separate words. Steady emitters are nulled, in their own frequencies
    only, and are reported apart, in `PulseWords.steady`. The first words after a start, a gap or
    a retune wait for twice `max_width_samples`, from which the background is learnt.

    Args:
        array: The antennas, 64 at most. With a carrier, each pulse is steered at its own frequency.
        samp_rate: In samples a second. It may be None if chunks bring their own.
        calibration: A `Calibration` or its file. One that comes with a chunk goes before it.
        threshold_db: How far a pulse must stand out of the noise, with the elements combined, over
            its width or 43 samples if that is less. It may be changed while running.
        max_width_samples: What lasts longer is a steady emitter.
        sector_deg: Bearings are looked for only (from, anticlockwise to).
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float | None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        threshold_db: float = THRESHOLD_DB,
        max_width_samples: int = MAX_WIDTH_SAMPLES,
        sector_deg: tuple[float, float] | None = None,
    ) -> None:
        self._pulses = PulseFinder(
            array, samp_rate, calibration, threshold_db, max_width_samples, sector_deg
        )
        self.array, self.max_width_samples = array, max_width_samples
        self._segments = SegmentFinder(array, sector_deg)
        self.reset()

    @property
    def threshold_db(self) -> float:
        return self._pulses.threshold_db

    @threshold_db.setter
    def threshold_db(self, value: float) -> None:
        self._pulses.threshold_db = value

    @property
    def reach_samples(self) -> int:
        """A word depends on no sample further than this from its own `sample_index`."""
        # A look is compared with the one before. Without a rate, they may be the longest.
        rate = self._pulses.samp_rate or math.inf
        shape = look_shape(rate, self.array.num_elements)
        return self._pulses.reach_samples(rate) + math.prod(shape)

    def reset(self) -> None:
        """Forgets the stream so far."""
        for stage in self._pulses, self._segments:
            stage.reset()
        self._look: list[Rest] = []  # what there is so far of a look in which something is nulled
        self._nulled = 0  # the bins that were nulled in the look before
        self._held = PulseWords.of()  # the pulses of that look so far

    def feed(self, x: Chunk | ArrayLike) -> PulseWords:
        """Takes a chunk, or complex samples (num_elements, any); gives the words that are ready."""
        return PulseWords.concatenate([self._listen(*piece) for piece in self._pulses.feed(x)])

    def flush(self) -> PulseWords:
        """Gives the words still held, at the end of a stream. More may follow, as after a gap."""
        return self._listen(*self._pulses.flush(), is_last=True)

    def _listen(self, words: PulseWords, rest: list[Rest], is_last: bool = False) -> PulseWords:
        """A pulse waits for its look, so that a list always meets emitters in one order."""
        parts = [part for chunk, nulled in rest for part in self._gather(chunk, nulled)]
        if is_last:
            parts += self._survey()
        if parts:
            words.steady = PulseWords.concatenate([words.steady or words[:0], as_words(parts)])
        held = PulseWords.concatenate([self._held, words])
        if not self._look:
            self._held = PulseWords.of()
            return held
        first = self._look[0].chunk
        waits = (held.sample_index >= first.sample_index) & (held.time_ns >= first.time_ns)
        due, self._held = held[~waits], held[waits]
        due.steady, due.until_ns = words.steady, min(words.until_ns, first.time_ns)
        return due

    def _gather(self, chunk: Chunk, nulled: int) -> Iterator[Transmission]:
        """Looks lie on the survey's grid, and end early at a break or when nothing is nulled."""
        follows = self._look and chunk.sample_index == self._look[-1].chunk.stop_index
        if chunk.breaks or not nulled or (self._look and not follows):
            yield from self._survey()
            self._nulled = 0
        length = math.prod(look_shape(chunk.samp_rate, self.array.num_elements)) // 2
        period = max(1, int(STEADY_S * chunk.samp_rate / length))
        while nulled and len(chunk):
            number, before = divmod(chunk.sample_index // chunk.step, length)
            if self._look and not before:
                yield from self._survey(is_due=(number - 1) % period == 0)
            count = min(length - before, len(chunk))
            self._look.append(Rest(chunk.part(0, count), nulled))
            chunk = chunk.part(count)

    def _survey(self, is_due: bool = True) -> Iterator[Transmission]:
        """Ends the look. It costs more than the pulses did, so it is skipped if nothing is new."""
        gathered, self._look = self._look, []
        before, self._nulled = self._nulled, reduce(or_, (rest.nulled for rest in gathered), 0)
        if not is_due and self._nulled == before:
            return
        looks = [look for chunk, _ in gathered for look in self._segments.feed(chunk)]
        for look in [*looks, *self._segments.flush()]:
            rate = look.bin_hz * len(look.power)
            for part, *_ in look.segments:
                # Brief parts, and those in other bins, are what subtracting the pulses has left.
                least = (
                    self.max_width_samples if part.is_whole else LONGEST_FRAMES * len(look.power)
                )
                is_long = part.width_s * rate > least or (part.open_start and part.open_end)
                own_bin = round((part.freq_hz - look.freq_hz) / rate * NUM_BINS) % NUM_BINS
                if is_long and self._nulled >> own_bin & 1:
                    yield part
