"""Writes SigMF so that what is on disk can be opened at any moment, a kill included."""

from __future__ import annotations

import json
import logging
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import sigmf
from numpy.typing import NDArray

from .. import __version__
from ..dsp.checks import check_folder_of, positive, whole_number
from ..dsp.geometry import MAX_ELEMENTS, SPEED_OF_LIGHT_M_S, Array
from ..stream.chunk import Break, Chunk
from ..stream.clock import NO_TIME, NS_PER_S
from .atomic import replacing
from .formats import PathLike
from .sigmf_meta import ALIGNED, DATES_NS, OWN, SAMPLE_RATE, SPATIAL, STRAYS, TIME_LOST, format_time
from .sigmf_packing import UnsealedArchive
from .sigmf_reader import ARCHIVES, COLLECTION, DATA, HEAD_BYTES, META
from .storage import component_type

log = logging.getLogger(__name__)

MAX_LOST = 1 << 53  # more would not be exact in JSON, and is no real gap
_TAIL = b"\n]}\n"


class _Stream:
    """One metadata file and its samples.

    The captures come last in the JSON, so that each new one is a single write over the tail.
    """

    def __init__(self, meta: Path, data: Path, channels: slice, header_bytes: int = 0) -> None:
        self.meta, self.data, self.channels = meta, data, channels
        self._header_bytes = header_bytes
        self._separator = b""

    def create(self, fields: dict[str, Any]) -> None:
        file = sigmf.SigMFFile(global_info=fields)
        file.validate()
        dataset = {"core:dataset": self.data.name} if self._header_bytes else {}
        top = json.dumps(file.get_global_info() | dataset, indent=2)
        # New files, so that any program that is reading the old ones can finish them.
        for old in filter(Path.is_file, (self.data, self.meta)):
            old.resolve().unlink()
        self.data.write_bytes(bytes(self._header_bytes))
        self.meta.write_bytes(
            f'{{"global": {top},\n"annotations": [],\n"captures": ['.encode() + _TAIL
        )

    def add_capture(self, capture: dict[str, Any]) -> None:
        if self._header_bytes and not self._separator:
            capture = capture | {"core:header_bytes": self._header_bytes}
        entry = self._separator + b"\n" + json.dumps(capture).encode() + _TAIL
        with self.meta.open("r+b", buffering=0) as file:
            end = file.seek(-len(_TAIL), os.SEEK_END)
            if file.write(entry) < len(entry):
                file.seek(end)
                file.truncate(end + file.write(_TAIL))
                raise OSError(f"no space left for {self.meta}")
        self._separator = b","


class SigmfWriter:
    """`path` ends in .sigmf-collection for a file a channel, or .sigmf for an archive.

    Any other name gives one interleaved recording. Nothing is touched before the first `write`.
    """

    def __init__(
        self,
        path: PathLike,
        array: Array | int,
        sample_rate_hz: float,
        freq_hz: float | None = None,
        datatype: str = "cf32_le",
        description: str = "",
        overwrite: bool = False,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        if not str(path).strip() or self.path.is_dir() or self.path.name.endswith(ARCHIVES[1:]):
            raise ValueError(
                f"path must be NAME, NAME{COLLECTION} or NAME.sigmf, got {str(path)!r}"
            )
        count = array.num_elements if isinstance(array, Array) else array
        self._array = array if isinstance(array, Array) else None
        self.num_channels = whole_number("the number of channels", count, 1, MAX_ELEMENTS)
        self.sample_rate_hz = positive("the sample rate", sample_rate_hz)
        freq_hz = freq_hz or (self._array.freq_hz if self._array else None)
        self._freq_hz = None if freq_hz is None else positive("freq_hz", freq_hz)
        self._datatype, self._type = datatype, component_type(datatype)
        self._description, self._overwrite = description, overwrite
        self.num_samples = self.num_clipped = self._skipped = 0
        self._points: list[dict[str, Any]] | None = None
        self._state: dict[str, Any] | None = None  # what the last capture said
        self._end_ns, self._was_dated = 0, False  # of the chunk before
        self._created = False
        self.inputs: list[Path] = []  # which are never replaced, even with `overwrite`
        self._archive = UnsealedArchive(self.path) if self.path.suffix == ".sigmf" else None
        self._streams = self._lay_out()
        self._check_free()
        self._check_writable()

    def write(
        self, chunk: Chunk, latitude_deg: float = math.nan, longitude_deg: float = math.nan
    ) -> None:
        """A gap, or any change, starts a new capture. Integer types take -1..1 as full scale."""
        if len(chunk.streams) != self.num_channels:
            raise ValueError(f"expected {self.num_channels} channels, got {len(chunk.streams)}")
        if not len(chunk):
            return
        self._freq_hz = chunk.freq_hz if chunk.freq_hz > 0 else self._freq_hz
        if not self._created and chunk.samp_rate > 0:
            self.sample_rate_hz = chunk.samp_rate
        if not self._created:
            self._create()
        elif self._archive:
            self._archive.unseal()
        state = self._describe(chunk, latitude_deg, longitude_deg)
        timing = self._timing(chunk)
        if timing is not None or state != self._state:
            self._add_capture(state | (timing or {}))
        self._state, self._was_dated = state, chunk.time_ns in DATES_NS
        self._end_ns = chunk.clock.time_ns_of(chunk.stop_index)
        for stream in self._streams:
            rows = chunk.streams[stream.channels]
            with stream.data.open("ab") as file:
                file.write(self._encode(np.stack(list(rows), axis=1)).data)
        self.num_samples += len(chunk)

    def _describe(self, chunk: Chunk, latitude_deg: float, longitude_deg: float) -> dict[str, Any]:
        """The fields that hold for one capture alone, and so go into each."""
        fields: dict[str, Any] = {"core:frequency": self._freq_hz} if self._freq_hz else {}
        if chunk.aligned:
            fields[ALIGNED] = True
        if chunk.stray_channels:
            fields[STRAYS] = list(chunk.stray_channels)
        if chunk.samp_rate > 0 and chunk.samp_rate != self.sample_rate_hz:
            fields[SAMPLE_RATE] = chunk.samp_rate
        if math.isfinite(chunk.heading_deg):
            fields["spatial:aperture_azimuth"] = chunk.heading_deg
        if math.isfinite(latitude_deg + longitude_deg):
            point = [longitude_deg, latitude_deg]
            fields["core:geolocation"] = {"type": "Point", "coordinates": point}
        return fields

    def _timing(self, chunk: Chunk) -> dict[str, Any] | None:
        """Counts what was lost before the chunk. Gives its time, unless that simply runs on."""
        time_ns, before = chunk.time_ns, self._state
        dated = {"core:datetime": format_time(time_ns)} if time_ns in DATES_NS else {}
        if before is None:
            return {TIME_LOST: True} if time_ns == NO_TIME else dated
        if not chunk.breaks & Break.GAP:
            # Other programs know only the one rate, so they need the date.
            return (
                dated if chunk.samp_rate != before.get(SAMPLE_RATE, self.sample_rate_hz) else None
            )
        lost = 0
        if NO_TIME not in (time_ns, self._end_ns) and bool(dated) == self._was_dated:
            lost = round((time_ns - self._end_ns) * chunk.samp_rate / NS_PER_S)
        # SigMF cannot say "some were lost", nor run backward: either counts as one sample.
        self._skipped += lost if 0 < lost < MAX_LOST else 1
        # A clock that runs straight on over a gap has not been told how long it was.
        if time_ns == NO_TIME or (self._was_dated and (time_ns == self._end_ns or not dated)):
            return {TIME_LOST: True}
        return dated

    def finish(self) -> None:
        """Seals a collection or an archive. A later `write` carries on where this left off."""
        if not self._created:
            return
        if self.num_clipped:
            log.warning("%s: %d values were clipped to full scale", self.path, self.num_clipped)
        if self.path.suffix == COLLECTION:
            self._write_collection()
        elif self._archive:
            self._archive.seal()

    def _lay_out(self) -> list[_Stream]:
        every = slice(0, self.num_channels)
        if self._archive:
            return [_Stream(self._archive.meta, self._archive.data, every, HEAD_BYTES)]
        base = (
            self.path.with_suffix("") if self.path.suffix in (META, DATA, COLLECTION) else self.path
        )
        names = {str(base): every}
        if self.path.suffix == COLLECTION:
            names = {f"{base}-ch{c}": slice(c, c + 1) for c in range(self.num_channels)}
        return [_Stream(Path(name + META), Path(name + DATA), part) for name, part in names.items()]

    def _check_free(self) -> None:
        check_folder_of(self.path)
        files = [file for stream in self._streams for file in (stream.meta, stream.data)]
        for file in [self.path, *files] if self.path.suffix in (COLLECTION, ".sigmf") else files:
            if file.exists() and any(own.exists() and file.samefile(own) for own in self.inputs):
                raise FileExistsError(f"{file} is being played; choose another name")
            if file.exists() and not self._overwrite:
                raise FileExistsError(f"{file} exists; choose another name, or allow overwriting")
            if file.exists() and not os.access(file, os.W_OK):
                raise PermissionError(f"{file} is read-only, so it cannot be overwritten")

    def _check_writable(self) -> None:
        try:
            tempfile.TemporaryFile(dir=self.path.parent).close()
        except OSError as error:
            raise PermissionError(
                f"cannot record in {self.path.parent}: {error.strerror}"
            ) from None

    def _create(self) -> None:
        self._check_free()
        if self._archive:
            self._archive.meta.parent.mkdir(exist_ok=True)
        if self._array and self._array.pattern is not None:
            pass  # known by its measured pattern alone
        elif self._array and self._freq_hz:
            # An array given in wavelengths takes its size from the first frequency.
            scale = 1.0 if self._array.freq_hz else SPEED_OF_LIGHT_M_S / self._freq_hz
            self._points = [{"point": p} for p in (self._array.positions_m * scale).tolist()]
        elif self._array:
            log.warning("%s gets no geometry: wavelengths need a frequency to be metres", self.path)
        for stream in self._streams:
            fields = {
                "core:datatype": self._datatype,
                "core:sample_rate": self.sample_rate_hz,
                "core:num_channels": stream.channels.stop - stream.channels.start,
                "core:description": self._description,
                "core:recorder": f"gr-aiemusic {__version__}",
                "core:extensions": [SPATIAL, OWN],
                "spatial:num_elements": self.num_channels,
                "spatial:channel_index": stream.channels.start,
            }
            if self.path.suffix == COLLECTION:
                fields["core:collection"] = self.path.stem
            stream.create(fields)
        if self.path.suffix == COLLECTION:
            self._write_collection()
        self._created = True

    def _geometry(self) -> list[dict[str, Any]]:
        return self._points or [{"unknown": True}] * self.num_channels

    def _add_capture(self, fields: dict[str, Any]) -> None:
        capture = {
            "core:sample_start": self.num_samples,
            "core:global_index": self.num_samples + self._skipped,
            **fields,
        }
        for stream in self._streams:
            stream.add_capture(
                capture | {"spatial:element_geometry": self._geometry()[stream.channels]}
            )

    def _write_collection(self) -> None:
        names = [stream.meta.name for stream in self._streams]
        collection = sigmf.SigMFCollection(names, base_path=self.path.parent)
        collection.set_collection_field("core:extensions", [SPATIAL])
        collection.set_collection_field("spatial:element_geometry", self._geometry())
        with replacing(self.path) as file:
            collection.dump(file)

    def _encode(self, x: NDArray[np.complex64]) -> NDArray[Any]:
        values: NDArray[Any] = np.ascontiguousarray(x, np.complex64).view(np.float32)
        if self._type.kind != "f":
            limits = np.iinfo(self._type)
            full_scale = 2.0 ** (limits.bits - 1)
            centre = full_scale - 0.5 if self._type.kind == "u" else 0
            values = np.rint(np.nan_to_num(values).astype(float) * full_scale + centre)
            self.num_clipped += int(np.count_nonzero((values < limits.min) | (values > limits.max)))
            values = values.clip(limits.min, limits.max)
        return values.astype(self._type, copy=False)
