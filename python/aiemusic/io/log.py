"""The bearing log: CSV or JSON Lines, appended a whole line at a time."""

from __future__ import annotations

import csv
import fcntl
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..dsp.result import Status
from ..stream.report import Report

VERSION = 1
FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
MAX_LABEL = 1000
MAX_LINE_BYTES = 1 << 16
# Each column, and for a number its decimals. The version is last, so it also marks a whole row.
COLUMNS = {
    "logged_utc": None,
    "label": None,
    "snapshot": 0,
    "time_s": 7,
    "freq_hz": 1,
    "azimuth_deg": 4,
    "elevation_deg": 4,
    "bearing_deg": 4,
    "sigma_deg": 5,
    "power_db": 2,
    "width_s": 9,
    "track": 0,
    "state": None,
    "rate_deg_s": 3,
    "status": None,
    "version": 0,
}
HEADER = ",".join(COLUMNS)
# Where a spreadsheet would see a formula (some split at semicolons), a number or a date.
_NOT_TEXT = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@])|^(?=[\d.(][\d\s.,:/%eE()+-]*$)")
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


def bearing_rows(report: Report) -> list[dict[str, Any]]:
    """A log row for each bearing in a report."""
    result = report.result
    row, source = np.nonzero(np.isfinite(result.azimuth_deg))
    columns = {
        name: getattr(report, name)[row].tolist()
        for name in ("snapshot", "time_s", "freq_hz", "width_s")
    }
    for name in ("azimuth_deg", "elevation_deg", "sigma_deg", "power_db"):
        columns[name] = getattr(result, name)[row, source].tolist()
    words = {flags: Status(flags).describe() for flags in set(result.status.tolist())}
    columns["status"] = [words[flags] for flags in result.status[row].tolist()]
    return [dict(zip(columns, v, strict=True)) for v in zip(*columns.values(), strict=True)]


class BearingLog:
    """Appends to `path`. `file_format` is "csv", "jsonl", or "auto" to follow the extension."""

    def __init__(
        self, path: str | os.PathLike[str], file_format: str = "auto", label: str = ""
    ) -> None:
        if not os.fspath(path):
            raise ValueError("the log needs a path, such as bearings.csv")
        if file_format not in ("auto", "csv", "jsonl"):
            raise ValueError(f"file_format must be auto, csv or jsonl, got {file_format!r}")
        if not isinstance(label, str) or len(label) > MAX_LABEL:
            raise ValueError(f"label must be text of at most {MAX_LABEL} characters")
        self.path, self.label = Path(path).expanduser(), label
        by_name = FORMATS.get(self.path.suffix.lower(), "csv")
        self.file_format = by_name if file_format == "auto" else file_format
        self._file = open(self.path, "ab", buffering=0)  # noqa: SIM115
        self._is_regular = self.path.is_file()
        try:
            with self._locked():
                self._append(self._opening())
        except BaseException:
            self._file.close()
            raise

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Rows by column name; what is missing or NaN stays empty. Nothing is held back."""
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        own = {"logged_utc": stamp, "label": self.label, "version": VERSION}
        table = [_cells({**row, **own}) for row in rows]
        if self.file_format == "jsonl":
            text = "".join(json.dumps(dict(zip(COLUMNS, c, strict=True))) + "\n" for c in table)
        else:
            buffer = io.StringIO()
            csv.writer(buffer, lineterminator="\n").writerows(
                [_as_text(cell) if isinstance(cell, str) else cell for cell in c] for c in table
            )
            text = buffer.getvalue()
        with self._locked():
            self._append(text)

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        if not self.closed:
            with self._file:
                if self._is_regular:
                    os.fsync(self._file.fileno())

    def __enter__(self) -> BearingLog:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Several logs may share a file, and none may cut off another's lines."""
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _append(self, text: str) -> None:
        data, done = text.encode(errors="backslashreplace"), 0
        try:
            while done < len(data):
                done += os.write(self._file.fileno(), data[done:])
        except OSError as error:
            if self._is_regular:
                torn = done - (data.rfind(b"\n", 0, done) + 1)
                self._file.truncate(os.fstat(self._file.fileno()).st_size - torn)
            raise OSError(
                error.errno,
                f"cannot write the log {self.path}: {error.strerror}; its earlier lines are whole",
            ) from error

    def _opening(self) -> str:
        """What must precede our first row. Refuses a foreign file, and drops a torn last line."""
        size = os.fstat(self._file.fileno()).st_size
        if not (self._is_regular and size):
            return HEADER + "\n" if self.file_format == "csv" else ""
        with open(self.path, "rb") as file:
            first = file.readline(MAX_LINE_BYTES).decode("utf-8-sig", "replace").strip()
            file.seek(max(0, size - MAX_LINE_BYTES))
            tail = file.read().rpartition(b"\n")[2]
        if not (first == HEADER if self.file_format == "csv" else self._is_row(first)):
            raise ValueError(
                f"{self.path} is not a version {VERSION} {self.file_format} bearing log (it begins "
                f"{first[:40]!r}), so nothing is added to it; choose another path"
            )
        if not tail:
            return ""
        if len(tail) == size or self._is_row(tail.decode(errors="replace")):
            return "\n"
        self._file.truncate(size - len(tail))
        return ""

    def _is_row(self, line: str) -> bool:
        try:
            if self.file_format == "csv":
                return next(csv.reader([line]))[len(COLUMNS) - 1 :] == [str(VERSION)]
            row = json.loads(line)
        except (ValueError, csv.Error):
            return False
        return isinstance(row, dict) and set(row) == set(COLUMNS) and row["version"] == VERSION


def _cells(row: Mapping[str, Any]) -> list[Any]:
    cells: list[Any] = []
    for name, decimals in COLUMNS.items():
        value = row.get(name)
        if value is None or decimals is None:
            cells.append(None if value is None else str(value))
            continue
        try:
            number = round(float(value), decimals or None) if math.isfinite(value) else None
        except TypeError:
            raise ValueError(f"{name} must be a number, got {value!r}") from None
        cells.append(0.0 if name == "bearing_deg" and number == 360 else number)
    return cells


@lru_cache(maxsize=256)
def _as_text(text: str) -> str:
    """On one line, with an apostrophe wherever a spreadsheet would otherwise evaluate it."""
    return _NOT_TEXT.sub("'", _BREAKS.sub(" ", text))
