"""Reports as ordinary PMT dictionaries, which stock blocks and other programs can read."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pmt
from numpy.typing import NDArray

from ..dsp.count import count_threshold
from ..dsp.geometry import Array
from ..dsp.result import Result, Status, field_names
from ..stream.clock import NS_PER_S
from ..stream.report import STAMPS, Report

VERSION = 1
# PMT's serial form: a marker, then big-endian items. Going through it is up to twenty times
# faster than the bindings, which convert item by item.
_HEADER = struct.Struct(">BBIH")  # of a uniform vector: marker, type, length, padding
_DOUBLE, _LONG = struct.Struct(">Bd"), struct.Struct(">Bq")
_ENTRY, _NIL = b"\x09\x07", b"\x06"  # a dictionary's next pair, and its end
_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_PER_SOURCE, _PER_ELEMENT, _PER_ROW = map(field_names, ("source", "element", "snapshot"))
_COUNTS = ("snapshot", "sample_index", "span_samples")
# A report's `bandwidth_hz` goes under another name, since the context has one too.
_STAMP_KEYS = {name: name for name in STAMPS if name != "time_ns"} | {"bandwidth_hz": "band_hz"}


@dataclass(frozen=True, eq=False)
class Context:
    """What a display needs besides the report."""

    array: Array | None  # None when read back, for one that has a pattern in place of positions
    num_samples: int  # behind each row's eigenvalues
    grid_deg: NDArray[np.float64]
    spectrum_db: NDArray[np.float32]  # a recent pseudo-spectrum on that grid; empty if none yet
    bandwidth_hz: float = math.nan  # of the whole stream, when the rows are its sub-bands


def to_pmt(value: Any) -> Any:
    """As `pmt.to_pmt`, with NumPy's scalars, and with real arrays as flat uniform vectors."""
    return value if isinstance(value, pmt.pmt_base) else pmt.deserialize_str(_serial(value))


def _serial(value: Any) -> bytes:
    if isinstance(value, float):
        return _DOUBLE.pack(0x04, value)
    if type(value) is int:
        return _LONG.pack(0x0D, value)
    if isinstance(value, str):
        return _symbol(value)
    if isinstance(value, bytes):
        return _HEADER.pack(0x0A, _TYPES.index("u1"), len(value), 0x0100) + value
    if isinstance(value, np.ndarray) and value.dtype.str[1:] in _TYPES:
        header = _HEADER.pack(0x0A, _TYPES.index(value.dtype.str[1:]), value.size, 0x0100)
        return header + value.astype(value.dtype.newbyteorder(">")).tobytes()
    if isinstance(value, Mapping):
        return b"".join([_ENTRY + _symbol(k) + _serial(v) for k, v in value.items()]) + _NIL
    if isinstance(value, np.generic):
        return _serial(value.item())
    return bytes(pmt.serialize_str(value if isinstance(value, pmt.pmt_base) else pmt.to_pmt(value)))


@lru_cache(maxsize=1024)
def _symbol(text: str) -> bytes:
    encoded = text.encode()[: (1 << 16) - 1]
    return struct.pack(">BH", 0x02, len(encoded)) + encoded


def from_pmt(message: Any) -> Any:
    """The reverse of `to_pmt`."""
    if pmt.is_real(message):
        return pmt.to_double(message)
    if pmt.is_integer(message):
        return pmt.to_long(message)
    if pmt.is_uniform_vector(message):
        serial = pmt.serialize_str(message)
        if serial[1] < len(_TYPES):
            kind = _TYPES[serial[1]]
            return np.frombuffer(serial, ">" + kind, offset=_HEADER.size).astype(kind)
    elif pmt.is_pair(message) and pmt.is_pair(pmt.car(message)):
        return {key: from_pmt(value) for key, value in _items(message).items()}
    return pmt.to_python(message)


def split_times(time_ns: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """Exact times as a message holds them: `pmt.to_python` knows no vector of 64-bit integers."""
    whole_s, rest_ns = np.divmod(time_ns, NS_PER_S)
    return {"time_whole_s": whole_s.astype(float), "time_rest_ns": rest_ns.astype(float)}


def join_times(whole_s: NDArray[np.float64], rest_ns: NDArray[np.float64]) -> NDArray[np.int64]:
    """The reverse of `split_times`."""
    return whole_s.astype(np.int64) * NS_PER_S + rest_ns.astype(np.int64)


def report_to_pmt(report: Report, context: Context | None = None) -> Any:
    """Every field but the spectra, flattened row after row. `context` brings a recent spectrum."""
    result = report.result
    names, backend = _backends(result.backend)
    values = {"version": VERSION, "backend_names": ",".join(names), "backend": backend}
    values |= {"max_sources": result.azimuth_deg.shape[1]}
    values |= {"num_elements": result.eigenvalues.shape[1]}
    # Counts too go as doubles, which hold them exactly.
    values |= {key: getattr(report, name).astype(float) for name, key in _STAMP_KEYS.items()}
    values |= split_times(report.time_ns)
    values |= {name: getattr(result, name) for name in (*_PER_SOURCE, *_PER_ELEMENT, *_PER_ROW)}
    if context is not None and context.array is not None:
        values |= {
            "positions_m": context.array.positions_m,
            "array_freq_hz": context.array.freq_hz or math.nan,
            "num_samples": context.num_samples,
            "grid_deg": context.grid_deg,
            "spectrum_db": context.spectrum_db,
            "bandwidth_hz": context.bandwidth_hz,
        }
        if len(report):
            values |= _levels(result, -1, context.num_samples)
    return to_pmt(values)


def report_from_pmt(message: Any) -> Report:
    """The report in a `results` message. Its `spectrum` has no columns."""
    read = _Reader(message)
    rows = {name: read(name) for name in _PER_ROW}
    rows |= {name: read(name).reshape(-1, read("max_sources")) for name in _PER_SOURCE}
    rows |= {name: read(name).reshape(-1, read("num_elements")) for name in _PER_ELEMENT}
    backend = np.array(read("backend_names").split(","), "U8")[read("backend")]
    result = Result(**rows, backend=backend, spectrum=np.empty((len(backend), 0), np.float32))
    stamps = {name: read(key) for name, key in _STAMP_KEYS.items()}
    stamps |= {name: stamps[name].astype(np.int64) for name in _COUNTS}
    return Report(result, **stamps, time_ns=join_times(read("time_whole_s"), read("time_rest_ns")))


def context_from_pmt(message: Any) -> Context | None:
    """The context in a `results` message, if it has one."""
    read = _Reader(message)
    if "grid_deg" not in read.items:
        return None
    freq_hz = read("array_freq_hz")
    positions_m = read("positions_m").reshape(-1, 3)
    array = Array(positions_m, freq_hz if freq_hz > 0 else None) if positions_m.any() else None
    return Context(array, *map(read, ("num_samples", "grid_deg", "spectrum_db", "bandwidth_hz")))


def detection_to_pmt(report: Report, row: int, num_samples: int) -> Any:
    """One row of a report, with a vector item for each bearing found."""
    result = report.result
    count = int(result.num_sources[row])
    values = {name: getattr(report, name)[row] for name in STAMPS}
    values |= {"num_sources": count}
    values |= {name: getattr(result, name)[row, :count] for name in _PER_SOURCE}
    values |= {"status": Status(int(result.status[row])).describe(), "backend": result.backend[row]}
    return to_pmt(values | _levels(result, row, num_samples))


def _levels(result: Result, row: int, num_samples: int) -> dict[str, float]:
    """The largest eigenvalue, and the level at which one more would count as a source."""
    eigenvalues = result.eigenvalues[row]
    threshold = count_threshold(eigenvalues, int(result.num_sources[row]), num_samples)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"level_db": 10 * np.log10(eigenvalues[0]), "threshold_db": 10 * np.log10(threshold)}


class _Reader:
    def __init__(self, message: Any) -> None:
        self.items = _items(message)
        if "backend_names" not in self.items:
            raise ValueError("expected a message from the results port of a MUSIC block")
        if (version := self("version")) != VERSION:
            raise ValueError(f"the results message has version {version}, expected {VERSION}")

    def __call__(self, name: str) -> Any:
        if name not in self.items:
            raise ValueError(f"the results message lacks {name!r}")
        return from_pmt(self.items[name])


def _items(message: Any) -> dict[str, Any]:
    items = {}
    while pmt.is_pair(message) and pmt.is_pair(item := pmt.car(message)):
        items[str(pmt.car(item))] = pmt.cdr(item)
        message = pmt.cdr(message)
    return items


def _backends(backend: NDArray[np.str_]) -> tuple[list[str], NDArray[np.uint8]]:
    if len(backend) and (backend == backend[0]).all():
        return [str(backend[0])], np.zeros(len(backend), np.uint8)
    names, index = np.unique(backend, return_inverse=True)
    return names.tolist(), index.astype(np.uint8)
