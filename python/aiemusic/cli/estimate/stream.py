"""One segment's samples on their way to the estimator: aligned, filtered and cut up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...io.recording import Recording, Segment
from ...stream.triggers import MarkedTrigger, Pulse, PulseTrigger

if TYPE_CHECKING:
    from ...stream.band import BandSelector

Batch = tuple[NDArray[np.int64], NDArray[Any]]


class Stream:
    """Its sample `k` stands for the segment's sample `origin + k * step`.

    `read_to` is how far into the file it has come; `left`, how many of the file's samples at
    the end made no snapshot.
    """

    def __init__(
        self,
        recording: Recording,
        segment: Segment,
        delays: tuple[int, ...],
        selector: BandSelector | None,
    ) -> None:
        self._recording, self.segment = recording, segment
        self._delays = () if segment.aligned else delays
        self._selector, self.origin, self.step = selector, 0.0, 1
        if selector:
            selector.reset()
            self.origin, self.step = selector.first_sample, selector.band.step
        self.read_to, self.left = segment.start, 0

    def chunks(self) -> Iterator[NDArray[Any]]:
        """One for each read, so some may be empty."""
        longest = max(self._delays, default=0)
        held = np.empty((self._recording.num_channels, 0), np.complex64)
        for start, x in self._recording.chunks(self.segment):
            self.read_to = start + x.shape[1]
            if longest:
                held = np.concatenate([held, x], axis=1)
                count = max(0, held.shape[1] - longest)
                x = np.stack(
                    [row[d : d + count] for row, d in zip(held, self._delays, strict=True)]
                )
                held = held[:, count:]
            yield self._selector.feed(x) if self._selector else x

    def frames(self, length: int, hop: int, limit: int) -> Iterator[Batch]:
        """(first samples, snapshots), at most `limit` at a time."""
        held: list[NDArray[Any]] = []
        seen = next_start = covered = 0
        for x in self.chunks():
            if (wanted := x[:, max(0, next_start - seen) :]).size:
                held.append(wanted)
            seen += x.shape[1]
            if seen < next_start + length:
                continue
            joined = held[0] if len(held) == 1 else np.concatenate(held, axis=1)
            frames = sliding_window_view(joined, length, axis=1)[:, ::hop].swapaxes(0, 1)
            for at in range(0, len(frames), limit):
                batch = frames[at : at + limit]
                yield next_start + hop * (at + np.arange(len(batch))), batch
            next_start += hop * len(frames)
            covered = max(next_start, next_start - hop + length)
            held = [rest] if (rest := joined[:, hop * len(frames) :]).size else []
        self.left = max(0, seen - covered) * self.step

    def pulses(self, trigger: PulseTrigger | MarkedTrigger) -> Iterator[list[Pulse]]:
        """Those that ended in each read. A MarkedTrigger follows the recording's annotations."""
        if isinstance(trigger, MarkedTrigger):
            for start, count in self._recording.bursts_in(self.segment):
                at = round((start - self.segment.start - self.origin) / self.step)
                trigger.mark(at, None if count is None else max(1, count // self.step))
        for x in self.chunks():
            yield trigger.feed(x)
        yield trigger.flush()
