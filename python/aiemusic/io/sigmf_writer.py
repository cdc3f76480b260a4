"""Writes SigMF so that what is on disk can be opened at any moment, a kill included."""

from __future__ import annotations

import json
import logging
import os
import shutil
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import sigmf
from numpy.typing import NDArray

from .. import __version__
from ..dsp.checks import check_folder_of, positive, whole_number
from ..dsp.geometry import MAX_ELEMENTS, SPEED_OF_LIGHT_M_S, Array
from .atomic import replacing
from .formats import PathLike
from .sigmf_meta import ALIGNED, DATES_NS, OWN, SPATIAL, format_time
from .sigmf_reader import ARCHIVES, COLLECTION, DATA, META, unfinished_archive
from .storage import component_type

log = logging.getLogger(__name__)

_TAIL = b"\n]}\n"


class _Stream:
    """One metadata file and its samples.

    The captures come last in the JSON, so that each new one is a single write over the tail.
    """

    def __init__(self, base: Path, channels: slice) -> None:
        self.meta, self.data = (base.with_name(base.name + end) for end in (META, DATA))
        self.channels = channels
        self._separator = b""

    def create(self, fields: dict[str, Any]) -> None:
        file = sigmf.SigMFFile(global_info=fields)
        file.validate()
        top = json.dumps(file.get_global_info(), indent=2)
        self.data.write_bytes(b"")
        self.meta.write_bytes(
            f'{{"global": {top},\n"annotations": [],\n"captures": ['.encode() + _TAIL
        )

    def add_capture(self, capture: dict[str, Any]) -> None:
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
        self._array = array if isinstance(array, Array) else None
        count = self._array.num_elements if self._array else array
        self.num_channels = whole_number("the number of channels", count, 1, MAX_ELEMENTS)
        self.sample_rate_hz = positive("the sample rate", sample_rate_hz)
        freq_hz = freq_hz or (self._array.freq_hz if self._array else None)
        self._freq_hz = None if freq_hz is None else positive("freq_hz", freq_hz)
        self._datatype, self._type = datatype, component_type(datatype)
        self._description, self._overwrite = description, overwrite
        self.num_samples = self.num_clipped = self._skipped = 0
        self._points: list[dict[str, Any]] | None = None
        self._pending: dict[str, Any] | None = {}
        self._clock: tuple[int, int] | None = None  # a sample's global index, and its time
        self._created = self._packed = self._aligned = False
        self._lay_out()
        self._check_free()

    def mark(
        self,
        freq_hz: float | None = None,
        time_ns: int | None = None,
        gap: bool = False,
        aligned: bool = False,
    ) -> None:
        """What holds from the next sample on. A jump in time, or `gap`, records lost samples.

        `aligned` says that a calibration's delays are out of the samples from here on.
        """
        self._aligned |= aligned
        changed = gap or aligned or bool(freq_hz and freq_hz != self._freq_hz)
        self._freq_hz = freq_hz or self._freq_hz
        lost = 0
        if time_ns is not None and self._clock:
            elapsed = (time_ns - self._clock[1]) * 1e-9 * self.sample_rate_hz
            lost = round(elapsed) - (self.num_samples + self._skipped - self._clock[0])
        changed |= bool(lost) or (time_ns is not None and not self._clock)
        # SigMF cannot say "some were lost", nor run backward: either counts as one sample.
        self._skipped += lost if lost > 0 else int(gap or lost < 0)
        if changed and self._pending is None:
            self._pending = {}
        if time_ns is not None and self._pending is not None:
            self._clock = (self.num_samples + self._skipped, time_ns)
            if time_ns in DATES_NS:
                self._pending["core:datetime"] = format_time(time_ns)

    def write(self, x: NDArray[np.complex64]) -> None:
        """x: (num_channels, samples). Integer types take -1..1 as full scale."""
        if x.ndim != 2 or len(x) != self.num_channels:
            raise ValueError(f"expected shape ({self.num_channels}, samples), got {x.shape}")
        if not x.size:
            return
        self._resume()
        if self._pending is not None:
            self._add_capture(self._pending)
            self._pending = None
        for stream in self._streams:
            with stream.data.open("ab") as file:
                file.write(self._encode(x[stream.channels].T).data)
        self.num_samples += x.shape[1]

    def finish(self) -> None:
        """Seals a collection or an archive. A later `write` carries on where this left off."""
        if not self._created or self._packed:
            return
        if self.num_clipped:
            log.warning("%s: %d values were clipped to full scale", self.path, self.num_clipped)
        if self.path.suffix == COLLECTION:
            self._write_collection()
        elif self._folder:
            packing = self._folder / "archive"
            with tarfile.open(packing, "w", format=tarfile.PAX_FORMAT) as tar:
                for file in (self._streams[0].meta, self._streams[0].data):
                    tar.add(file, f"{self.path.stem}/{file.name}")
            packing.replace(self.path)
            shutil.rmtree(self._folder)
            self._packed = True

    def _lay_out(self) -> None:
        known = self.path.suffix in (META, DATA, COLLECTION, ".sigmf")
        base = self.path.with_suffix("") if known else self.path
        self._folder = None
        if self.path.suffix == ".sigmf":
            self._folder = unfinished_archive(self.path).parent
            base = self._folder / base.name
        self._streams = [_Stream(base, slice(0, self.num_channels))]
        if self.path.suffix == COLLECTION:
            self._streams = [
                _Stream(base.with_name(f"{base.name}-ch{c}"), slice(c, c + 1))
                for c in range(self.num_channels)
            ]

    def _check_free(self) -> None:
        check_folder_of(self.path)
        files = [file for stream in self._streams for file in (stream.meta, stream.data)]
        for file in [self.path, *files] if self.path.suffix in (COLLECTION, ".sigmf") else files:
            if file.exists() and not self._overwrite:
                raise FileExistsError(f"{file} exists; choose another name, or allow overwriting")

    def _resume(self) -> None:
        if self._packed and self._folder:
            self._folder.mkdir()
            with tarfile.open(self.path) as tar:
                for member in tar:
                    with (self._folder / Path(member.name).name).open("wb") as file:
                        shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[misc, arg-type]
            self._packed = False
        if not self._created:
            self._create()
            self._created = True

    def _create(self) -> None:
        self._check_free()
        if self._folder:
            self._folder.mkdir(exist_ok=True)
        if self._array and self._freq_hz:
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

    def _geometry(self) -> list[dict[str, Any]]:
        return self._points or [{"unknown": True}] * self.num_channels

    def _add_capture(self, fields: dict[str, Any]) -> None:
        capture = {
            "core:sample_start": self.num_samples,
            "core:global_index": self.num_samples + self._skipped,
            **({"core:frequency": self._freq_hz} if self._freq_hz else {}),
            **({ALIGNED: True} if self._aligned else {}),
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
