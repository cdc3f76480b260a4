"""Heimdall's .iqf files: frames as it sends them, one or many to a file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import heimdall_wire as wire
from .recording import Recording, Segment
from .storage import Blob


@dataclass(frozen=True)
class _StoredFrame:
    path: Path
    offset: int  # of its samples
    header: wire.HeimdallHeader


class _Samples:
    """Files are opened for each read, since there may be more of them than descriptors."""

    def __init__(self, frames: Sequence[_StoredFrame]) -> None:
        self._frames, self.num_channels = frames, frames[0].header.num_channels
        self.starts = [0, *accumulate(frame.header.num_samples for frame in frames)]
        self.num_samples = self.starts[-1]

    def read(self, start: int, count: int) -> NDArray[Any]:
        x, done = np.empty((self.num_channels, count), np.complex64), 0
        while done < count:
            number = bisect_right(self.starts, start + done) - 1
            frame, at = self._frames[number], start + done - self.starts[number]
            blob, length = Blob.open(frame.path), min(count - done, frame.header.num_samples - at)
            for channel, row in enumerate(x):
                offset = frame.offset + 8 * (channel * frame.header.num_samples + at)
                row[done : done + length] = np.frombuffer(blob.read(offset, 8 * length), "<c8")
            done += length
        return x


def open_iqf(paths: Sequence[Path]) -> Recording:
    """Several files are joined in order of time. Frames unfit for bearings are left out."""
    name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    notes: list[str] = []
    files = [found for path in paths if (found := list(_frames(path, notes)))]
    files.sort(key=lambda frames: (frames[0].header.end_time_ms, frames[0].header.counter))
    frames = [frame for found in files for frame in found if frame.header.usable]
    if not frames:
        raise ValueError(f"{name} holds no whole frame of aligned antenna signals")
    if unfit := sum(map(len, files)) - len(frames):
        notes.append(f"{name}: {unfit} calibration or unaligned frames were left out")
    if len({(f.header.num_channels, f.header.sample_rate_hz) for f in frames}) > 1:
        raise ValueError(f"{name}: the frames differ in their channels or their sample rate")
    samples = _Samples(frames)
    segments = _segments([frame.header for frame in frames], samples.starts)
    return Recording(name, [samples], segments, float(frames[0].header.sample_rate_hz), notes=notes)


def _frames(path: Path, notes: list[str]) -> Iterator[_StoredFrame]:
    blob, at = Blob.open(path), 0
    while at + wire.HEADER_BYTES <= blob.size:
        try:
            header = wire.parse_header(bytes(blob.read(at, wire.HEADER_BYTES)))
        except ValueError as error:
            raise ValueError(f"{path} has no frame of Heimdall's at byte {at}: {error}") from error
        if at + wire.HEADER_BYTES + header.payload_bytes > blob.size:
            break
        yield _StoredFrame(path, at + wire.HEADER_BYTES, header)
        at += wire.HEADER_BYTES + header.payload_bytes
    if at < blob.size:
        notes.append(f"{path} ends within a frame; {blob.size - at} bytes were left")


def _segments(headers: Sequence[wire.HeimdallHeader], starts: Sequence[int]) -> list[Segment]:
    segments: list[Segment] = []
    for number, header in enumerate(headers):
        start, stop, skipped = starts[number], starts[number + 1], 0
        if number:
            before = headers[number - 1]
            if header.follows(before):
                segments[-1] = replace(segments[-1], stop=stop)
                continue
            lost_ns = header.time_ns - before.end_time_ms * 10**6
            skipped = segments[-1].skipped + max(1, lost_ns * header.sample_rate_hz // 10**9)
        segments.append(Segment(start, stop, skipped, header.freq_hz or None, header.time_ns))
    return segments
