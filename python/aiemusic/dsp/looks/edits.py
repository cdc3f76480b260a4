"""Changes to the rows of a `Result`."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..result import FIELDS, Result, Status, field_names
from .kernels import Rows, Samples

PART_BYTES = 1 << 21  # samples are rewritten this much at a time, so that they stay in cache
HEALTH = np.uint32(Status.DEAD_CHANNEL | Status.DUPLICATE_CHANNEL)
# A snapshot has these if one of its bearings does.
FROM_BEARINGS = np.uint32(Status.AMBIGUOUS | Status.AT_DC | Status.POOR_FIT)


class Run(Protocol):
    def __call__(self, x: Samples, floor: float = ...) -> Result:
        """A pass over snapshots of any length, blind below `floor` of their eigenvalues' sum."""


def in_parts(x: Samples, rows: Rows) -> Iterator[Rows]:
    count = max(1, PART_BYTES // (8 * x.shape[1] * x.shape[2]))
    return (rows[start : start + count] for start in range(0, len(rows), count))


def strongest_db(result: Result, rows: Rows) -> NDArray[np.float32]:
    """Shape (rows, 1); NaN where there is no bearing."""
    return np.asarray(np.fmax.reduce(result.power_db[rows], axis=1, keepdims=True))


def keep_health(result: Result, received: Result) -> Result:
    """`result` of mended samples, with what the samples as `received` said of each channel."""
    result.channel_power, result.channel_status = received.channel_power, received.channel_status
    result.status = result.status & ~HEALTH | received.status & HEALTH
    return result


def drop_bearings(result: Result, rows: Rows, unwanted: NDArray[np.bool_]) -> None:
    """Removes the bearings marked in (rows, max_sources), and the flags that only they gave."""
    touched = unwanted.any(axis=1)
    rows, unwanted = rows[touched], unwanted[touched]
    if not len(rows):
        return
    before = np.bitwise_or.reduce(result.source_status[rows], axis=1)
    order = np.argsort(unwanted, axis=1, kind="stable")
    for name in field_names("source"):
        values = getattr(result, name)
        kept = np.where(unwanted, FIELDS[name].blank, values[rows])
        values[rows] = np.take_along_axis(kept, order, axis=1)
    result.num_sources[rows] = np.isfinite(result.azimuth_deg[rows]).sum(axis=1)
    after = np.bitwise_or.reduce(result.source_status[rows], axis=1)
    result.status[rows] &= ~(before & ~after & FROM_BEARINGS)


def add_bearing(result: Result, source: Result, columns: Rows, wanted: NDArray[np.bool_]) -> None:
    """Copies one bearing of each `wanted` row of `source` into that row, if it has room."""
    rows = np.flatnonzero(wanted & (result.num_sources < result.widths.source))
    for name in field_names("source"):
        getattr(result, name)[rows, -1] = getattr(source, name)[rows, columns[rows]]
    order = np.argsort(result.azimuth_deg[rows], axis=1)
    for name in field_names("source"):
        values = getattr(result, name)
        values[rows] = np.take_along_axis(values[rows], order, axis=1)
    result.num_sources[rows] += 1
    result.status[rows] |= source.source_status[rows, columns[rows]] & FROM_BEARINGS


def flag_bearings(result: Result, rows: Rows, marked: NDArray[np.bool_], flag: Status) -> None:
    """Flags the bearings marked in (rows, max_sources), and their snapshots."""
    result.source_status[rows] |= marked * np.uint32(flag)
    result.status[rows] |= marked.any(axis=1) * np.uint32(flag)
