"""The stage from samples to pulse words, and to the steady emitters that were nulled for them."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterator

from numpy.typing import ArrayLike

from ...dsp.calibration import Calibration
from ...dsp.geometry import Array
from ...stream.chunk import Chunk, Chunker
from ..pulses import PulseWords
from ..pulses.finder import MAX_WIDTH_SAMPLES, NUM_BINS, THRESHOLD_DB, PulseFinder, Rest
from ..transmission import Transmission, as_words
from .detector import PIECE_SAMPLES
from .residue import LONGEST_FRAMES
from .segments import Look, SegmentFinder, look_shape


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
        self._chunker = Chunker(array.num_elements, samp_rate, array.freq_hz)
        self._segments = SegmentFinder(array, sector_deg, batch_s=0)
        self._nulled: deque[tuple[int, int, int]] = deque()  # (start, stop, bins nulled)
        self._held = PulseWords.of()

    @property
    def threshold_db(self) -> float:
        return self._pulses.threshold_db

    @threshold_db.setter
    def threshold_db(self, value: float) -> None:
        self._pulses.threshold_db = value

    @property
    def reach_samples(self) -> int:
        """A word depends on no sample further than this from its own `sample_index`."""
        # Without a rate, the longest look is that of the highest.
        shape = look_shape(self._pulses.samp_rate or math.inf, self.array.num_elements)
        return self._pulses.reach_samples + math.prod(shape) // 2

    def reset(self) -> None:
        """Forgets the stream so far."""
        for stage in self._chunker, self._pulses, self._segments:
            stage.reset()
        self._nulled.clear()
        self._held = PulseWords.of()

    def feed(self, x: Chunk | ArrayLike) -> PulseWords:
        """Takes a chunk, or complex samples (num_elements, any); gives the words that are ready."""
        chunk = self._chunker.chunk(x)
        pieces = (
            chunk.part(at, at + PIECE_SAMPLES) for at in range(0, len(chunk) or 1, PIECE_SAMPLES)
        )
        return PulseWords.concatenate([self._listen(*self._pulses.feed(piece)) for piece in pieces])

    def flush(self) -> PulseWords:
        """Gives the words still held, at the end of a stream. More may follow, as after a gap."""
        return self._listen(*self._pulses.flush(), is_last=True)

    def _listen(self, words: PulseWords, rest: list[Rest], is_last: bool = False) -> PulseWords:
        """Surveys the rest only while something is nulled, since that doubles the work."""
        looks = []
        for chunk, nulled in rest:
            looks += self._segments.feed(chunk) if nulled else self._segments.flush()
            if nulled:
                self._nulled.append((chunk.sample_index, chunk.stop_index, nulled))
        if is_last:
            looks += self._segments.flush()
        if parts := [part for look in looks for part in self._steady(look)]:
            words.steady = PulseWords.concatenate([words.steady or words[:0], as_words(parts)])
        return self._in_step(words, any(look.is_last for look in looks))

    def _steady(self, look: Look) -> Iterator[Transmission]:
        """Brief parts, and those in other bins, are what subtracted pulses left."""
        nulled = 0
        while self._nulled and self._nulled[0][0] < look.stop_index:
            _, stop_index, bins = self._nulled.popleft()
            nulled |= bins
            if stop_index > look.stop_index:
                self._nulled.appendleft((look.stop_index, stop_index, bins))
        rate = look.bin_hz * len(look.power)
        for part, *_ in look.segments:
            least_s = (
                self.max_width_samples / rate if part.is_whole else LONGEST_FRAMES / look.bin_hz
            )
            is_long = part.width_s > least_s or (part.open_start and part.open_end)
            own_bin = round((part.freq_hz - look.freq_hz) / rate * NUM_BINS) % NUM_BINS
            if is_long and nulled >> own_bin & 1:
                yield part

    def _in_step(self, words: PulseWords, has_ended: bool) -> PulseWords:
        """A pulse waits for its look, so that a list always meets emitters in one order."""
        held = PulseWords.concatenate([self._held, words])
        until = (None if has_ended else self._segments.unseen) or (math.inf, words.until_ns)
        is_due = held.sample_index < until[0]
        due, self._held = held[is_due], held[~is_due]
        due.steady, due.until_ns = words.steady, min(words.until_ns, until[1])
        return due
