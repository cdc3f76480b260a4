"""NumPy files: one array in a .npy, or several in a .npz."""

from __future__ import annotations

import io
import math
import mmap
import tokenize
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from .archive import open_archive
from .arrays import Index, Variable, Wanted, open_arrays
from .recording import Recording
from .storage import Blob

HEADER_BYTES = 1 << 14  # NumPy refuses a longer one too


class _Stored(Variable):
    """`np.load` would refuse a cut-off file, and read an archive's member whole."""

    def __init__(self, name: str, head: bytes, open_blob: Callable[[], Blob]) -> None:
        self._name, self._open, header = name, open_blob, io.BytesIO(head)
        try:
            old = npy_format.read_magic(header) == (1, 0)
            read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            shape, fortran, self.dtype = read(header)
            if min(shape, default=0) < 0:
                raise ValueError(f"its shape is {shape}")
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
            reason = str(error).partition("\n")[0][:100]
            raise ValueError(f"{name} is not a NumPy file, or is damaged: {reason}") from error
        self.shape, self._offset = shape, header.tell()
        self._strides = [
            self.dtype.itemsize * math.prod(shape[:axis] if fortran else shape[axis + 1 :])
            for axis in range(len(shape))
        ]

    @cached_property
    def _blob(self) -> Blob:
        return self._open()

    def cut(self, axis: int) -> int:
        lost = max(0, -(-self._missing_bytes() // max(1, self._strides[axis])))
        if lost < self.shape[axis]:
            self.shape = (*self.shape[:axis], self.shape[axis] - lost, *self.shape[axis + 1 :])
        self._check_whole()
        return lost

    def read(self, index: Index = ()) -> NDArray[Any]:
        self._check_whole()
        # A fresh mapping, so that pages already read are let go along with it.
        pages = mmap.mmap(self._blob.descriptor, 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self.dtype, pages, self._offset, self._strides)[index]

    def _missing_bytes(self) -> int:
        last = sum((n - 1) * step for n, step in zip(self.shape, self._strides, strict=True))
        return self._offset + last + self.dtype.itemsize - self._blob.size

    def _check_whole(self) -> None:
        if (missing := self._missing_bytes()) > 0:
            raise ValueError(
                f"{self._name} is cut off, {missing} bytes short: nothing in it is whole"
            )


def open_npy(path: Path, wanted: Wanted) -> Recording:
    blob = Blob.open(path)
    stored = _Stored(blob.name, blob.head(HEADER_BYTES), lambda: blob)
    return open_arrays(path, {path.stem: stored}, wanted)


def open_npz(path: Path, wanted: Wanted) -> Recording:
    with open_archive(path) as archive:
        variables = {
            name.removesuffix(".npy"): _Stored(
                f"{path}:{name}", archive.head(name, HEADER_BYTES), partial(archive.blob, name)
            )
            for name in archive.sizes
            if name.endswith(".npy")
        }
        return open_arrays(path, variables, wanted)
