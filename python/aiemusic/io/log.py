"""The bearing log: CSV or JSON Lines, appended a whole line at a time."""

from __future__ import annotations

import csv
import fcntl
import json
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..dsp.result import FIELDS
from ..stream.clock import NO_TIME, seconds_text
from ..stream.rows import as_text, csv_header, csv_text
from .atomic import replacing
from .log_layout import (
    ADDED_COLUMNS,
    COLUMNS,
    MARKS,
    MAX_LINE_BYTES,
    VERSION,
    Layout,
    open_text,
    text_of,
)
from .sheet import LeftOut

log = logging.getLogger(__name__)

FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
MAX_LABEL = 1000
SECTOR_BYTES = 512
_LATER_COLUMNS = [name for added in ADDED_COLUMNS.values() for name in added]
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_JSON_START = '{"logged_utc": "'


class BearingLog:
    """Appends to a log of this version or an earlier one, even as a spreadsheet has saved it.

    Args:
        path: made if it is missing. A file that is no bearing log is refused and left alone.
        file_format: "csv", "jsonl", or "auto" to follow the extension.
        label: text for every row.
    """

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
        self._layout, self._size = Layout(), -1
        self._file = open(self.path, "ab", buffering=0)  # noqa: SIM115
        self._is_regular = self.path.is_file()
        try:
            with self._locked():
                if not self._is_regular:
                    self._prepare(0)
        except BaseException:
            self._file.close()
            raise

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        """Rows by column name; what is missing or NaN stays empty. Nothing is held back."""
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        own = {"logged_utc": stamp, "label": self.label, "version": VERSION}
        table = [_cells({**row, **own}) for row in rows]
        while True:
            with self._locked():
                if self.file_format == "jsonl":
                    return self._append("".join(map(_json_line, table)))
                missing = [name for name in _LATER_COLUMNS if name not in self._layout.names]
                if not any(row[name] not in (None, "") for name in missing for row in table):
                    return self._append(self._csv_lines(table))
                self._add_columns()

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
        """Several logs may share a file, and a spreadsheet may save over it at any time."""
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            while self._is_regular and (not self._is_at_path() or self._set_aside_if_zeroed()):
                self._file.close()
                self._file, self._size = open(self.path, "ab", buffering=0), -1  # noqa: SIM115
                fcntl.flock(self._file, fcntl.LOCK_EX)
            if self._is_regular and (size := os.fstat(self._file.fileno()).st_size) != self._size:
                self._prepare(size)
            yield
            self._size = os.fstat(self._file.fileno()).st_size
        finally:
            if not self.closed:
                fcntl.flock(self._file, fcntl.LOCK_UN)

    def _is_at_path(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._file.fileno()))
        except FileNotFoundError:
            return False

    def _set_aside_if_zeroed(self) -> bool:
        """A power cut can leave a file's size on the disk without its contents."""
        if self._size >= 0:
            return False
        with open(self.path, "rb") as file:
            if set(file.read(SECTOR_BYTES)) != {0}:
                return False
        target = self.path.resolve()
        names = (Path(f"{target}.damaged-{number}") for number in count(1))
        aside = target.rename(next(name for name in names if not name.exists()))
        log.warning("%s began with zeros, as after a power cut; it is now %s", self.path, aside)
        return True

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

    def _prepare(self, size: int) -> None:
        """Readies the file for a row. Refuses a foreign one, and drops a torn line of our own."""
        if not size:
            self._layout = Layout()
            return self._append(csv_header(COLUMNS) if self.file_format == "csv" else "")
        with open(self.path, "rb") as file:
            first = file.readline(MAX_LINE_BYTES).decode("utf-8-sig", "replace").strip()
            end, last = size, b""
            while end and not last:  # back over any zeros that a power cut left
                end = file.seek(max(0, end - MAX_LINE_BYTES))
                last = file.read(MAX_LINE_BYTES).rstrip(b"\0")
            end += len(last)
            start = file.seek(max(0, end - MAX_LINE_BYTES))
            tail = re.split(rb"[\r\n]", file.read(end - start))[-1]
        layout = (
            Layout.of(self.path) if self.file_format == "csv" else _json_row(first) and Layout()
        )
        if not layout:
            raise ValueError(
                f"{self.path} is not a {self.file_format} bearing log of version 1 to {VERSION} "
                f"(it begins {first[:40]!r}), so nothing is added to it; choose another path"
            )
        self._layout = layout
        is_torn = bool(tail) and self._is_torn(tail.decode(errors="replace"))
        if is_torn or end < size:
            self._file.truncate(end - len(tail) * is_torn)
        if tail and not is_torn:
            self._append(layout.newline)

    def _is_torn(self, line: str) -> bool:
        """Whether it is certainly the start of one of our rows, and nothing that a user typed."""
        if self.file_format == "jsonl":
            return line[: len(_JSON_START)] == _JSON_START[: len(line)] and not line.endswith("}")
        names, cells = self._layout.names, next(csv.reader([line]))
        if self._layout != Layout(names) or names[-1] != "version" or any(cells[len(names) - 1 :]):
            return False
        numbers = "".join(c for name, c in zip(names, cells, strict=False) if COLUMNS.get(name))
        return bool(_STAMP.fullmatch(cells[0]) and re.fullmatch(r"[-+e\d.]*", numbers))

    def _csv_lines(self, table: list[dict[str, Any]]) -> str:
        layout = self._layout
        if (version := layout.version) != VERSION:
            table = [row | {"version": version} for row in table]

        def cell(name: str, value: Any) -> Any:
            if value is not None and COLUMNS[name] is None:
                return as_text(value)
            return str(value).replace(".", ",") if layout.decimal_comma and value else value

        rows = ([cell(name, row.get(name)) for name in layout.names] for row in table)
        return csv_text(rows, layout.separator, layout.newline)

    def _add_columns(self) -> None:
        """Replaces the file by one with later versions' columns too, and every cell that it had."""
        layout = self._layout
        added = [
            n for n in COLUMNS if n not in layout.names and n in (*_LATER_COLUMNS, "heading_deg")
        ]
        place = layout.names.index("version")
        with open_text(self.path) as old, replacing(self.path) as new:
            new.reconfigure(errors="surrogateescape", newline="")  # type: ignore[attr-defined]
            new.writelines(islice(old, layout.header_line))
            header = next(old)
            new.write("\ufeff" * header.startswith("\ufeff"))
            for lines, gap in (([header.lstrip("\ufeff")], added), (old, [""] * len(added))):
                for row in csv.reader(lines, delimiter=layout.separator):
                    cells = row[:place] + gap + row[place:] if len(row) > place else row
                    new.write(csv_text([cells], layout.separator, layout.newline))


def is_log(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a bearing log, in either format."""
    with open_text(Path(path)) as file:
        first = file.readline(MAX_LINE_BYTES)
    return bool(_json_row(first) or Layout.of(Path(path)))


def numbered_rows(
    path: str | os.PathLike[str], left_out: LeftOut
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of a log of any version, by column name; None is unknown."""
    layout = Layout.of(Path(path))
    with open_text(Path(path)) as file:
        if layout is None:
            for line, text in enumerate(file, 1):
                if row := _json_row(text):
                    yield line, dict.fromkeys(COLUMNS) | row
                else:
                    left_out.add(line, "not a whole row", text)
            return
        for line, cells in layout.rows(file):
            given = {n: cell.strip() for n, cell in zip(layout.names, cells, strict=False)}
            if _STAMP.fullmatch(given.get("logged_utc", "")) and not given.get("version"):
                left_out.add(line, "not a whole row")
            elif not re.search(r"\d", given.get("azimuth_deg", "") + given.get("bearing_deg", "")):
                left_out.add(line, "no bearing", "".join(cells))
            else:
                try:
                    yield line, {name: _value(name, given.get(name, "")) for name in COLUMNS}
                except ValueError as error:
                    raise ValueError(f"{path}, line {line}: {error}") from None


def _value(name: str, cell: str) -> Any:
    if not cell or COLUMNS[name] is None:
        text = cell if cell.isascii() else text_of(cell)
        return re.sub(r"(^|;)'(?=[\s\"]*[-=+@\d.(])", r"\1", text) or None
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"in column {name}, {cell[:40]!r} is not a number") from None
    if name == "time_s" and 1e11 < number < math.inf:  # which is past the year 5000
        raise ValueError(f"in column time_s, {cell[:40]} is too large for seconds")
    return round(number) if COLUMNS[name] == 0 and math.isfinite(number) else number


def _json_row(line: str) -> dict[str, Any] | None:
    try:
        row = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    is_ours = isinstance(row, dict) and set(row) >= MARKS
    return row if is_ours and row["version"] in range(1, VERSION + 1) else None


def _json_line(row: dict[str, Any]) -> str:
    """An exact time is text up to here, since it has more digits than a float."""
    return re.sub(r'(?<=, "time_s": )"([-\d.]+)"', r"\1", json.dumps(row)) + "\n"


def _cells(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, decimals in COLUMNS.items():
        value = row.get(name)
        if isinstance(value, np.ndarray) and name == "signature":
            value = " ".join(f"{number:.5g}" for number in value.tolist())
        if value is None or decimals is None:
            cells[name] = None if value is None else str(value)
            continue
        try:
            cells[name] = round(float(value), decimals or None) if math.isfinite(value) else None
        except TypeError:
            raise ValueError(f"{name} must be a number, got {value!r}") from None
    for name in ("bearing_deg", "heading_deg", "mirror_deg"):
        if cells[name] == 360:
            cells[name] = 0.0
    if cells["signal"] == FIELDS["signal"].blank:
        cells["signal"] = None
    if row.get("time_ns", NO_TIME) != NO_TIME:
        cells["time_s"] = seconds_text(int(row["time_ns"]))
    return cells
