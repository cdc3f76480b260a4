"""A report as a table with a row for each bearing, for every command, log and file."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.result import Status, field_names
from .clock import seconds_text
from .report import STAMPS, Report

Columns = dict[str, NDArray[Any]]


def bearing_columns(report: Report) -> Columns:
    """A report's stamps and its result's per-source fields, with an entry for each bearing.

    `status` is in words: the snapshot's flags and the bearing's own, less those that are about
    other bearings. `row` is the report's row.
    """
    result = report.result
    rows, sources = np.nonzero(np.isfinite(result.azimuth_deg))
    columns = {"row": rows} | {name: getattr(report, name)[rows] for name in STAMPS}
    columns |= {name: getattr(result, name)[rows, sources] for name in field_names("source")}
    shared = result.status & ~np.bitwise_or.reduce(result.source_status, axis=1)
    columns["status"] = status_words(shared[rows] | columns.pop("source_status"))
    return columns


def status_words(status: NDArray[Any]) -> NDArray[np.object_]:
    """Such as "ok" or "echo+poor_fit", for each of these `Status` values."""
    flags, which = np.unique(status, return_inverse=True)
    return np.array([_describe(flag) for flag in flags.tolist()], object)[which]


def csv_lines(columns: Mapping[str, NDArray[Any]], formats: Mapping[str, str]) -> str:
    """The columns that `formats` names, such as {"power_db": "%.2f"}, as lines of CSV.

    NaN is left empty. `time_s` is written exactly, from `time_ns`. Text is not quoted.
    """
    cells = {name: columns[name].tolist() for name in formats if name != "time_s"}
    if "time_s" in formats:
        cells["time_s"] = list(map(seconds_text, columns["time_ns"].tolist()))
    line = "".join(",%s" if name == "time_s" else "," + f for name, f in formats.items())
    rows = zip(*(cells[name] for name in formats), strict=True)
    text = "".join([f"\n{line % row}" for row in rows])
    return (text.replace(",nan", ",").replace("\n,", "\n") + "\n")[1:]


@lru_cache(maxsize=256)
def _describe(flags: int) -> str:
    return Status(flags).describe()
