"""A SigMF archive that is recorded in place, so that no sample is ever copied.

Until it is sealed, `NAME.sigmf.partial/` holds a recording that opens as it is: metadata, and a
dataset whose first `HEAD_BYTES` are left free. Sealing writes tar's headers around the samples.
"""

from __future__ import annotations

import json
import os
import shutil
import tarfile
import time
from pathlib import Path

from .sigmf_reader import DATA, HEAD_BYTES, UNSEALED, unfinished_archive

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)


class UnsealedArchive:
    """`meta` and `data` are the files to record into, with `HEAD_BYTES` before the samples."""

    def __init__(self, path: Path) -> None:
        self._path, self.meta = path, unfinished_archive(path)
        self.data = self.meta.with_suffix(UNSEALED)
        self._sealed: tuple[bytes, int] | None = None  # `meta` as it was, and the size of `data`

    def seal(self) -> None:
        """Makes it the archive, in place of any older one."""
        if self._sealed:
            return
        text, size = self.meta.read_bytes(), self.data.stat().st_size
        document = json.loads(text)
        del document["global"]["core:dataset"]
        for capture in document["captures"]:
            capture.pop("core:header_bytes", None)
        plain = json.dumps(document).encode()
        member = self._header(self.meta.name, len(plain)) + plain + _padding(len(plain))
        # Where there is room the metadata comes first, so that a cut-off copy still opens.
        fits = len(member) < HEAD_BYTES - tarfile.RECORDSIZE
        before, after = (member, b"") if fits else (b"", member)
        with self.data.open("r+b") as file:
            file.write(before + self._data_header(size - HEAD_BYTES, HEAD_BYTES - len(before)))
            file.seek(size)
            try:
                file.write(_padding(size) + after + END_OF_TAR)
                file.flush()
            except OSError:
                os.truncate(self.data, size)  # or they would be read as samples
                raise
        self.data.replace(self._path)
        self._sealed = text, size
        shutil.rmtree(self.meta.parent)

    def unseal(self) -> None:
        """Undoes `seal`, if it was done, so that the recording can go on."""
        if self._sealed:
            text, size = self._sealed
            self.meta.parent.mkdir(exist_ok=True)
            self.meta.write_bytes(text)
            self._path.replace(self.data)
            os.truncate(self.data, size)
            self._sealed = None

    def _header(self, name: str, size: int, comment: str = "") -> bytes:
        info = tarfile.TarInfo(f"{self._path.stem}/{name}")
        info.size, info.mtime = size, int(time.time())
        info.pax_headers = {"comment": comment} if comment else {}
        return info.tobuf(tarfile.PAX_FORMAT)

    def _data_header(self, size: int, room: int) -> bytes:
        """Of exactly `room` bytes, which a comment fills."""
        lengths = range(room, 0, -tarfile.BLOCKSIZE // 2)
        headers = (self._header(self._path.stem + DATA, size, " " * length) for length in lengths)
        return next(header for header in headers if len(header) == room)


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
