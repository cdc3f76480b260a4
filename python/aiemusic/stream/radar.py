"""The receivers' streams, cut into a radar's frames."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dsp.radar import Radar
from .chunk import Break, Chunk, Chunker
from .clock import NO_TIME, NS_PER_S


class RadarFrame(NamedTuple):
    number: int  # those that were dropped count too
    time_ns: int  # of its first sample, or NO_TIME
    cube: NDArray[np.complex64]  # (rounds, virtual elements, samples)


class RadarFramer:
    """Each receiver's stream holds `num_samples` of every chirp or pulse, from a frame's start.

    A frame with a gap or a retune in it is dropped. After a gap, the stream's time says which
    sample of which chirp comes next. A stream that holds less than the whole period is taken to
    begin a frame at any time stamp that falls outside the frame under way.

    Attributes:
        dropped: how many frames were cut short.
        unplaced_gaps: how many gaps came with no time, and were taken to have lost nothing.
    """

    def __init__(self, radar: Radar, rounds: int, num_samples: int) -> None:
        radar.check_frame(rounds, num_samples)
        self._shape = radar.num_receivers, rounds, radar.num_tx, num_samples
        self._size = rounds * radar.num_tx * num_samples
        self._sample_ns = NS_PER_S / radar.samp_rate
        self._chirp_ns = NS_PER_S * radar.round_s / radar.num_tx
        self._is_gated = self._chirp_ns > (num_samples + 0.5) * self._sample_ns
        self._chunker = Chunker(radar.num_receivers, radar.samp_rate)
        self._rows = np.empty((radar.num_receivers, self._size), np.complex64)
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._chunker.reset()
        self.dropped = self.unplaced_gaps = self._number = 0
        self._start_ns: int | None = None  # of the frame under way
        self._next_ns, self._is_dated = NO_TIME, False
        self._filled = self._skip = 0  # samples

    @property
    def held_samples(self) -> int:
        """Of the frame under way."""
        return self._filled

    def feed(self, x: Chunk | ArrayLike) -> list[RadarFrame]:
        """Takes a chunk, or complex (receivers, any); gives the frames that it completes."""
        return list(self._frames(self._chunker.chunk(x)))

    def flush(self) -> list[RadarFrame]:
        """Nothing: part of a frame is no use."""
        return []

    def _frames(self, chunk: Chunk) -> Iterator[RadarFrame]:
        if self._start_ns is None:
            self._start_ns, self._is_dated = chunk.time_ns, chunk.clock.is_dated
        elif chunk.breaks:
            self._resume(chunk)
        self._next_ns = chunk.clock.time_ns_of(chunk.stop_index)
        at = min(self._skip, len(chunk))
        self._skip -= at
        while count := min(len(chunk) - at, self._size - self._filled):
            for row, stream in zip(self._rows, chunk.streams, strict=True):
                row[self._filled : self._filled + count] = stream[at : at + count]
            at, self._filled = at + count, self._filled + count
            if self._filled == self._size:
                _, rounds, _, num_samples = self._shape
                cube = np.array(self._rows.reshape(self._shape).transpose(1, 2, 0, 3), order="C")
                yield RadarFrame(
                    self._number, self._start_ns, cube.reshape(rounds, -1, num_samples)
                )
                self._begin(self._time_ns(self._size))

    def _resume(self, chunk: Chunk) -> None:
        """Finds where in the radar's cycle the chunk after a break begins."""
        clock, place = chunk.clock, self._filled - self._skip
        if not (clock.is_dated and clock.sample_index == chunk.sample_index):
            # With no date, the clock still counts any samples that are known to be lost.
            is_counted = not clock.is_dated and NO_TIME not in (chunk.time_ns, self._next_ns)
            lost = round((chunk.time_ns - self._next_ns) / self._sample_ns) if is_counted else 0
            self.unplaced_gaps += Break.GAP in chunk.breaks and not lost
            skip = -(place + lost) % self._size
            self._drop(skip, self._time_ns(place + lost + skip))
            return
        was_dated, self._is_dated = self._is_dated, True
        _, _, num_tx, num_samples = self._shape
        since_ns = chunk.time_ns - (self._start_ns or 0) + self._sample_ns / 2
        chirp, rest_ns = divmod(since_ns, self._chirp_ns)
        now = int(chirp) * num_samples + int(rest_ns / self._sample_ns)
        if now == place and (Break.RETUNE not in chunk.breaks or not self._filled):
            return  # the pause between two chirps
        if not was_dated and not self._is_gated:
            now = max(place, 0)  # the first stamp tells only the date
            self._start_ns = chunk.time_ns - round(now * self._sample_ns)
        if self._is_gated and not 0 < place <= now < self._size:
            self._drop(0, chunk.time_ns)
        elif self._is_gated:
            self._drop(self._size - now, self._time_ns(self._size))
        else:
            skip = -now % (num_tx * num_samples)
            self._drop(skip, self._time_ns(now + skip))

    def _drop(self, skip: int, start_ns: int) -> None:
        if self._filled:
            self.dropped += 1
            self._begin(start_ns)
        self._skip, self._start_ns = skip, start_ns

    def _begin(self, start_ns: int) -> None:
        self._number, self._filled, self._start_ns = self._number + 1, 0, start_ns

    def _time_ns(self, place: int) -> int:
        """Of a chirp's first sample, counted from the start of the frame under way."""
        if self._start_ns in (None, NO_TIME):
            return NO_TIME
        return (self._start_ns or 0) + round(place // self._shape[3] * self._chirp_ns)
