"""Pulses whose edges are known, as from burst tags or annotations."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..chunk import Chunk, Samples
from ..cutter import Cuts
from .trigger import Trigger

MAX_WAITING_BYTES = 1 << 26  # of bursts inside a longer one; past it, that is reported early


@dataclass
class _Burst:
    start: int
    stop: int
    has_length: bool
    quiet: Samples  # what came before it
    head: list[Samples] = field(default_factory=list)


class MarkedTrigger(Trigger):
    """Follows the chunks' `bursts`. Those with a length may overlap; a length of 0 ends all."""

    @property
    def is_waiting(self) -> bool:
        return bool(self._bursts)

    def _restart(self, index: int) -> None:
        self._position = self._busy_until = index
        self._quiet = np.empty((self.num_elements, 0), np.complex64)
        self._marks: deque[tuple[int, int | None]] = deque()
        self._bursts: deque[_Burst] = deque()

    def _feed(self, chunk: Chunk) -> Iterator[Cuts]:
        step, origin, x = chunk.step, self._position, chunk.samples
        for index, length in chunk.bursts:
            at = round((index - chunk.sample_index) / step) + origin
            self._marks.append((at, length and max(1, length // step)))
        while (end := origin + x.shape[1]) > self._position:
            while self._marks and self._marks[0][0] <= self._position:
                self._mark(self._marks.popleft()[1])
            stop = min(end, self._marks[0][0]) if self._marks else end
            is_quiet = self._position >= self._busy_until
            stop = stop if is_quiet else min(stop, self._busy_until)
            self._sort(x[:, self._position - origin : stop - origin], is_quiet)
            self._position = stop
            if len(self._bursts) >= self.batch:
                yield from self._ended()
        yield from self._ended()

    def _flush(self) -> Iterator[Cuts]:
        return self._ended(everything=True)

    def _mark(self, length: int | None) -> None:
        now = self._position
        for burst in self._bursts:
            if burst.start < now and (length == 0 or not burst.has_length):
                burst.stop = min(burst.stop, now)
        if length != 0:
            stop = now + (length or self.max_width_samples)
            self._bursts.append(_Burst(now, stop, length is not None, self._quiet))
        self._busy_until = max((burst.stop for burst in self._bursts), default=now)

    def _sort(self, x: Samples, is_quiet: bool) -> None:
        if is_quiet:
            # Bad samples are left out, and so are the zeros that stand for lost ones.
            x = x[:, np.isfinite(x).all(axis=0) & x.any(axis=0)]
            self._quiet = np.hstack([self._quiet, x[:, -self.num_samples :]])
            self._quiet = self._quiet[:, -self.num_samples :]
        for burst in () if is_quiet else self._bursts:
            if (wanted := min(burst.stop, burst.start + self.num_samples) - self._position) > 0:
                burst.head.append(x[:, :wanted].copy())

    def _ended(self, everything: bool = False) -> Iterator[Cuts]:
        most = max(self.batch, MAX_WAITING_BYTES // (8 * self.num_elements * self.num_samples))
        bursts, ended = self._bursts, []
        while bursts and (everything or bursts[0].stop <= self._position or len(bursts) > most):
            ended.append(bursts.popleft())
        for first in range(0, len(ended), self.batch):
            some = ended[first : first + self.batch]
            x = np.zeros((len(some), self.num_elements, self.num_samples), np.complex64)
            starts = np.array([burst.start for burst in some])
            widths = np.minimum([burst.stop for burst in some], self._position) - starts
            for snapshot, burst, width in zip(x, some, widths, strict=True):
                spare = max(0, burst.quiet.shape[1] + width - self.num_samples)
                known = np.hstack([*burst.head, burst.quiet[:, spare:]])
                snapshot[:, : known.shape[1]] = known
            yield x, starts, widths
