"""What goes into the graph and comes out of it, as aie_design/interface.h lays it out."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _aie  # type: ignore[attr-defined]

Floats = NDArray[np.float32]
LANES: int = _aie.LANES
POINTS: int = _aie.POINTS
ANTENNAS: int = _aie.ANTENNAS  # of the front ends
FULL_SCALE = 1 << 15  # of cint16
RUN_BYTES = 1 << 26  # of input in one run of the graph; the pipeline then drains 2% of the time


class GraphShape(NamedTuple):
    """What an estimator's graph is built for."""

    kind: str  # "line" for a uniform line, "table" for any array, "cint16" for a line in integers
    num_elements: int  # at most
    block_samples: int  # a longer snapshot takes several blocks

    @classmethod
    def named(cls, name: str) -> "GraphShape | None":
        """The shape of a design such as "line_8x128"; None if that is no estimator's name."""
        found = re.fullmatch(r"(line|table|cint16)_(\d{1,4})x(\d{1,4})", name, re.A)
        return cls(found[1], int(found[2]), int(found[3])) if found else None

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.num_elements}x{self.block_samples}"

    @property
    def search(self) -> str:
        return "line" if self.is_integer else self.kind

    @property
    def is_integer(self) -> bool:
        return self.kind == "cint16"

    @property
    def layout(self) -> Any:
        """The inputs and the outputs, each a list of (name, bytes), and the parameters' sizes."""
        if self.is_integer:
            return _aie.Design(self.name).layout
        return _aie.estimator_layout(self.search == "line", *self[1:])

    def blocks(self, num_samples: int) -> int:
        return -(-num_samples // self.block_samples)

    def __str__(self) -> str:
        kind = "a uniform line" if self.search == "line" else "any array"
        return f"{kind} of up to {self.num_elements} elements"


INTEGER_SHAPE = GraphShape("cint16", ANTENNAS, 128)


class Outputs(NamedTuple):
    """What the three output ports gave, each of shape (iterations, floats)."""

    record: Floats
    vectors: Floats
    spectrum: Floats

    def by_snapshot(self, batch: int) -> "Outputs":
        """The same with a row for each of the first `batch` lanes."""
        vectors, spectrum = (port.reshape(LANES * len(port), -1)[:batch] for port in self[1:])
        return Outputs(by_snapshot(self.record)[:batch], vectors, spectrum)


def quantise(x: NDArray[Any]) -> tuple[NDArray[np.complex64], NDArray[np.float64]]:
    """Snapshots rounded to 16 bits, and the power of two that brought each one's peak there.

    A converter's samples lose nothing. A snapshot that is not finite becomes zeros, with a NaN.
    """
    with np.errstate(over="ignore"):  # what overflows is not finite
        parts = np.ascontiguousarray(x, np.complex64).view(np.float32)
    peak = np.maximum(
        parts.max(axis=(1, 2)).astype(float) * (1 + 1 / FULL_SCALE),
        -parts.min(axis=(1, 2)).astype(float),
    )
    finite = np.isfinite(peak)
    # Full scale itself fits on the negative side only.
    shift = 15 - np.frexp(np.nextafter(np.where(finite & (peak > 0), peak, 1), 0))[1]
    integers = np.minimum(np.rint(np.ldexp(parts, (shift * finite)[:, None, None])), FULL_SCALE - 1)
    integers[~finite] = 0
    return integers.view(np.complex64), np.where(finite, 2.0**shift, np.nan)


def pack(
    x: NDArray[np.complex64],
    channels: NDArray[np.int64],
    rows: NDArray[np.int64],
    shape: GraphShape,
) -> NDArray[Any]:
    """Snapshots as (iterations, LANES, rows, samples), zero but for `channels` in `rows`.

    Each group of LANES snapshots takes an iteration for each block of its samples. An integer
    design gets (iterations, LANES, samples, rows, 2) of int16.
    """
    batch, num_channels, num_samples = x.shape
    _, size, block = shape
    groups, blocks = -(-batch // LANES), shape.blocks(num_samples)
    as_they_are = num_channels == len(channels) and np.array_equal(channels, rows)
    if not as_they_are or x.shape != (groups * LANES, size, blocks * block):
        padded = np.zeros((groups * LANES, size, blocks * block), np.complex64)
        for channel, row in zip(channels, rows, strict=True):
            padded[:batch, row, :num_samples] = x[:, channel]
        x = padded
    by_block = x.reshape(groups, LANES, size, blocks, block).transpose(0, 3, 1, 2, 4)
    if shape.is_integer:
        parts = np.ascontiguousarray(by_block.swapaxes(3, 4)).view(np.float32)
        return parts.astype(np.int16).reshape(-1, LANES, block, size, 2)
    return np.ascontiguousarray(by_block).reshape(-1, LANES, size, block)


def runs(x: NDArray[Any], shape: GraphShape) -> Iterator[tuple[NDArray[Any], bool]]:
    """`x` in pieces that pack into RUN_BYTES, and whether each has the end of its snapshots."""
    most = RUN_BYTES // (LANES * shape.num_elements * shape.block_samples * 8)
    batch, _, num_samples = x.shape
    step, length = LANES * max(1, most // shape.blocks(num_samples)), most * shape.block_samples
    for first in range(0, batch, step):
        for start in range(0, num_samples, length):
            yield x[first : first + step, :, start : start + length], start + length >= num_samples


def by_snapshot(port: NDArray[Any]) -> NDArray[Any]:
    """Iterations of [row][lane] as (snapshots, rows)."""
    by_lane = port.reshape(len(port), -1, LANES).swapaxes(1, 2)
    return by_lane.reshape(-1, by_lane.shape[2])


@cache
def _record_slices(num_elements: int) -> dict[str, int | slice]:
    return {
        name: start if end == start + 1 else slice(start, end)
        for (name, start), (_, end) in pairwise(_aie.record_rows(num_elements).items())
    }


def record_fields(rows: NDArray[Any], num_elements: int) -> dict[str, NDArray[Any]]:
    """Views of (batch, rows) records by field name; a field of one row has shape (batch,)."""
    return {name: rows[:, at] for name, at in _record_slices(num_elements).items()}


def parameter(places: dict[str, int], **values: Any) -> Floats:
    """A run-time parameter with each value, a number or an array, from its place on."""
    floats = np.zeros(places["size"], np.float32)
    for name, value in values.items():
        floats[places[name] : places[name] + np.size(value)] = np.ravel(value)
    return floats
