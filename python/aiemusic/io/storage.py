"""Runs of bytes in files, and the interleaved samples in them."""

from __future__ import annotations

import hashlib
import os
import re
import weakref
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

READ_BYTES = 1 << 22


class Blob:
    """Part of an open file. Reads keep no position, so threads can share it."""

    def __init__(
        self, name: str, descriptor: int, offset: int = 0, size: int | None = None
    ) -> None:
        self.name, self.offset = name, offset
        self.descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self.descriptor)
        present = os.fstat(descriptor).st_size - offset
        self.size = present if size is None else min(size, present)

    @classmethod
    def open(cls, path: Path) -> Blob:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a folder, pipe or device; a recording must be a file")
        with path.open("rb") as file:
            return cls(str(path), file.fileno())

    def part(self, start: int, size: int) -> Blob:
        return Blob(self.name, self.descriptor, self.offset + start, size)

    def head(self, count: int) -> bytes:
        """The first bytes, or as many as there are."""
        return bytes(self.read(0, min(self.size, count)))

    def read(self, start: int = 0, count: int | None = None) -> bytearray:
        data = bytearray(self.size - start if count is None else count)
        view = memoryview(data)
        while view:
            got = os.preadv(self.descriptor, [view], self.offset + start + len(data) - len(view))
            if not got:
                raise OSError(f"{self.name} shrank while it was being read")
            view = view[got:]
        return data


class Checksum:
    """A file's SHA-512, made from the reads that are done anyway, as far as they run in order."""

    def __init__(self, blob: Blob, expected: str) -> None:
        self._blob, self._expected = blob, expected.strip().lower()
        self._hash, self._hashed = hashlib.sha512(), 0

    def add(self, start: int, data: bytearray) -> None:
        if start <= self._hashed < start + len(data):
            self._hash.update(memoryview(data)[self._hashed - start :])
            self._hashed = start + len(data)

    def verify(self) -> None:
        """Reads only what no `add` has covered."""
        while left := self._blob.size - self._hashed:
            self.add(self._hashed, self._blob.read(self._hashed, min(left, READ_BYTES)))
        if self._hash.hexdigest() != self._expected:
            raise ValueError(
                f"{self._blob.name} does not match its core:sha512, so it is damaged or was "
                "changed; to read it all the same, delete that field from its metadata"
            )


def component_type(datatype: str) -> np.dtype[Any]:
    """The type of I, and of Q, in a SigMF datatype such as ci16_le."""
    match = re.fullmatch(r"([cr])(f(?=32|64)|[iu](?!64))(8|16|32|64)(?:_([lb])e)?", datatype)
    if not match:
        raise ValueError(
            f"the datatype must be such as cf32_le, cf64_le, ci16_le, ci8 or cu8, got {datatype!r}"
        )
    if match[1] == "r":
        raise ValueError(
            f"the samples are real ({datatype}), and so cannot tell a bearing from its mirror "
            "image; record complex (IQ) samples"
        )
    return np.dtype(f"{'>' if match[4] == 'b' else '<'}{match[2]}{int(match[3]) // 8}")


def complex_from_pairs(pairs: NDArray[Any]) -> NDArray[Any]:
    """(..., 2) of I and Q to complex (...). Integers are scaled to -1..1."""
    wide = not np.can_cast(pairs.dtype, np.float32)
    values: NDArray[Any] = np.ascontiguousarray(pairs, np.float64 if wide else np.float32)
    if pairs.dtype.kind != "f":
        full_scale = 2.0 ** (8 * pairs.itemsize - 1)
        if pairs.dtype.kind == "u":
            # Half a step off centre would be the same 0 Hz tone on every channel: a false
            # source at boresight.
            values -= full_scale - 0.5
        values /= full_scale
    return values.view(np.complex128 if wide else np.complex64)[..., 0]


class Interleaved:
    """Every channel's sample 0, then every channel's sample 1, and so on.

    `headers` lists (sample, bytes): bytes to skip just before that sample.
    """

    def __init__(
        self,
        blob: Blob,
        component: np.dtype[Any],
        num_channels: int,
        headers: Sequence[tuple[int, int]] = (),
        trailing_bytes: int = 0,
    ) -> None:
        self._blob, self._type = blob, component
        self.checksum: Checksum | None = None  # takes in what is read
        self.name, self.num_channels = blob.name, num_channels
        self._stride = 2 * self._type.itemsize * num_channels
        size = max(0, blob.size - trailing_bytes)
        self._starts, self._skips = [0], [0]
        for sample, skip in headers:
            if sample * self._stride + self._skips[-1] + skip > size:
                size = min(size, sample * self._stride + self._skips[-1])
                break
            self._starts.append(sample)
            self._skips.append(self._skips[-1] + skip)
        self.num_samples, spare = divmod(size - self._skips[-1], self._stride)
        self.notes = [f"{blob.name} ends within a sample; {spare} bytes were left"] if spare else []
        self._starts.append(self.num_samples)

    def read(self, start: int, count: int) -> NDArray[Any]:
        return complex_from_pairs(self.pairs(start, count)).T

    def pairs(self, start: int, count: int) -> NDArray[Any]:
        """I and Q as they are stored: (count, num_channels, 2)."""
        runs, stop = [], start + count
        while start < stop:
            run = bisect_right(self._starts, start) - 1
            length = min(stop, self._starts[run + 1]) - start
            at = start * self._stride + self._skips[run]
            runs.append(self._blob.read(at, length * self._stride))
            if self.checksum:
                if run and start == self._starts[run]:
                    self._hash_header(at - self._skips[run] + self._skips[run - 1], at)
                self.checksum.add(at, runs[-1])
            start += length
        stored = np.frombuffer(runs[0] if len(runs) == 1 else bytearray().join(runs), self._type)
        return stored.reshape(count, self.num_channels, 2)

    def _hash_header(self, start: int, stop: int) -> None:
        assert self.checksum
        for at in range(start, stop, READ_BYTES):
            self.checksum.add(at, self._blob.read(at, min(READ_BYTES, stop - at)))
