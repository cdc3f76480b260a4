"""MATLAB files up to version 7, which SciPy reads whole."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from .arrays import FACTS, Variable, Wanted, open_arrays
from .recording import Recording

MAX_VALUES = 1 << 27  # 2 GiB of complex doubles, where MATLAB itself asks for version 7.3
SKIPPED_CLASSES = ("char", "cell", "logical", "sparse", "object", "function", "opaque")
_DAMAGE = (
    scipy.io.matlab.MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error,
    NotImplementedError,
)  # fmt: skip


def open_matlab(path: Path, wanted: Wanted) -> Recording:
    """A struct's fields are named as in HDF5, `capture/iq`."""
    top = wanted.variable and wanted.variable.lstrip("/").partition("/")[0]
    with path.open("rb") as file:
        try:
            sizes = {
                name: math.prod(shape)
                for name, shape, kind in scipy.io.whosmat(file)
                if kind not in SKIPPED_CLASSES
            }
            if top in sizes:
                sizes = {name: size for name, size in sizes.items() if name in (top, *FACTS)}
            fits = sum(sizes.values()) <= MAX_VALUES
            loaded = scipy.io.loadmat(file, variable_names=list(sizes)) if fits else {}
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a MATLAB file: {error}") from error
        except MemoryError:
            fits = False
    if not fits:
        raise ValueError(
            f"{path} is too large to read whole (the limit is {MAX_VALUES} values); pick one "
            "array with --variable, or save it with -v7.3, which is read a piece at a time"
        )
    variables = dict(pair for name in sizes for pair in _flatten(name, loaded.get(name)))
    return open_arrays(path, variables, wanted, matlab=True)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten(f"{name}/{field}", value[field].item())
    elif value.dtype.kind in "iufc":
        yield name, Variable(value)
