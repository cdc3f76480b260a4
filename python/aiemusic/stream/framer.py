"""Cuts a stream into snapshots."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.checks import whole_number
from .chunk import Chunk, Samples
from .cutter import Cuts, Cutter
from .snapshots import Snapshots
from .triggers import MAX_WIDTH_SAMPLES, MarkedTrigger, PulseTrigger, Trigger


class Framer(Cutter):
    """A snapshot every `hop` samples, by default end to end. None spans a break.

    Attributes:
        room: If set, (count, num_elements, num_samples) to cut the next snapshots into.
    """

    def __init__(self, num_elements: int, num_samples: int = 128, hop: int | None = None) -> None:
        super().__init__(num_elements, num_samples)
        self.hop = self.num_samples if hop is None else whole_number("hop", hop, 1, 1 << 48)
        self.room: Samples | None = None
        self._held = np.empty((self.num_elements, 2 * self.num_samples), np.complex64)

    def feed(self, x: Chunk | ArrayLike) -> list[Snapshots]:
        """Takes a chunk, or complex (num_elements, any); gives the snapshots now complete."""
        return list(self.cut(x))

    def flush(self) -> list[Snapshots]:
        """None: samples that do not fill a snapshot are dropped."""
        return list(self.cut_rest())

    def samples_for(self, count: int) -> int:
        """How many more samples complete this many snapshots, one or more."""
        return self._lead + (count - 1) * self.hop + self.num_samples

    def count_for(self, samples: int) -> int:
        """How many snapshots this many more samples complete."""
        return max(0, (samples - self._lead - self.num_samples) // self.hop + 1)

    def _restart(self, index: int) -> None:
        self._next = index  # the next snapshot's first sample
        self._lead = 0  # how far that lies ahead of the next sample; those behind are held

    def _feed(self, chunk: Chunk) -> Iterator[Cuts]:
        size, hop, held = self.num_samples, self.hop, max(0, -self._lead)
        count = self.count_for(len(chunk))
        if held:
            for line, row in zip(self._held, chunk.streams, strict=True):
                line[held : held + min(size, len(row))] = row[:size]
        for done in range(0, count, self.batch):
            x = self._space(min(self.batch, count - done))
            start = self._lead + done * hop
            early = min(len(x), max(0, -(start // hop)))  # these begin among the held samples
            if early:
                _streams.frame(self._held, held + start, hop, x[:early])
            if early < len(x):
                _streams.frame(chunk.streams, start + early * hop, hop, x[early:])
            starts = np.arange(done, done + len(x)) * hop + self._next
            yield x, starts, np.zeros(len(x), np.int64)
        start = self._lead + count * hop
        self._next, self._lead = self._next + count * hop, start - len(chunk)
        if start < 0 and count:
            self._held[:, : -self._lead] = self._held[:, held + start : held + len(chunk)]
        elif 0 <= start < len(chunk):
            for line, row in zip(self._held, chunk.streams, strict=True):
                line[: -self._lead] = row[start:]

    def _flush(self) -> tuple[()]:
        return ()

    def _space(self, count: int) -> Samples:
        if self.room is None:
            return np.empty((count, self.num_elements, self.num_samples), np.complex64)
        x, self.room = self.room[:count], self.room[count:]
        return x


def make_cutter(
    num_elements: int,
    num_samples: int,
    hop: int | None = None,
    trigger: str | None = None,
    threshold_db: float = 6.0,
    max_width_samples: int = MAX_WIDTH_SAMPLES,
) -> Framer | Trigger:
    """A framer or, for a `trigger` of "power" or "tag", that trigger."""
    if trigger is None:
        return Framer(num_elements, num_samples, hop)
    if trigger not in ("power", "tag"):
        raise ValueError(f'trigger must be None, "power" or "tag", got {trigger!r}')
    if hop not in (None, num_samples):
        raise ValueError("hop does not apply with a trigger: each pulse starts a snapshot")
    if trigger == "power":
        return PulseTrigger(num_elements, num_samples, threshold_db, max_width_samples)
    return MarkedTrigger(num_elements, num_samples, max_width_samples)
