"""Tar and zip archives, of which only the members that are asked for are unpacked."""

from __future__ import annotations

import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from .storage import Blob

# A compressed member cannot be read out of order, so it goes to a temporary file. Nobody
# compresses a recording this long, while a few megabytes of zeros can unpack to any size.
MAX_UNPACKED_BYTES = 32 << 30
MAX_MEMBERS = 10_000  # a collection of 256 channels has 769, with its folders

_DAMAGE = (
    tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError,
    NotImplementedError,
)  # fmt: skip


class Archive:
    """`sizes` gives each file's bytes by its name. Nothing is written under those names."""

    def __init__(self, path: Path, file: IO[bytes], closing: ExitStack) -> None:
        self.path, self._file, self._unpacked = path, file, 0
        self._blobs: dict[str, Blob] = {}
        self._members: dict[str, tarfile.TarInfo] = {}
        self._reader: zipfile.ZipFile | tarfile.TarFile
        if file.read(4) in (b"PK\3\4", b"PK\5\6"):
            self._reader = closing.enter_context(zipfile.ZipFile(file))
            self._check_count(len(self._reader.infolist()))
            self.sizes = {m.filename: m.file_size for m in self._reader.infolist()}
        else:
            file.seek(0)
            self._reader = closing.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115
            self._list(self._reader)
            self.sizes = {name: member.size for name, member in self._members.items()}

    def head(self, name: str, count: int) -> bytes:
        with self._open(name) as member:
            return member.read(count)

    def blob(self, name: str) -> Blob:
        if name not in self._blobs:
            label, member = f"{self.path}:{name}", self._members.get(name)
            if member and self._is_plain_tar() and not member.issparse():
                blob = Blob(label, self._file.fileno(), member.offset_data, member.size)
            else:
                blob = self._unpack(name, label)
            self._blobs[name] = blob
        return self._blobs[name]

    def _is_plain_tar(self) -> bool:
        return isinstance(self._reader, tarfile.TarFile) and self._reader.fileobj is self._file

    def _list(self, tar: tarfile.TarFile) -> None:
        for count, member in enumerate(tar, 1):
            self._check_count(count)
            if member.isfile():
                self._members[member.name] = member
            end = member.offset_data + member.size
            if not self._is_plain_tar():
                self._check_size(end)  # to pass a member is to decompress it
            elif end > self.path.stat().st_size and not member.issparse():
                break  # cut off: what came before still serves

    def _open(self, name: str) -> IO[bytes]:
        if isinstance(self._reader, zipfile.ZipFile):
            if self._reader.getinfo(name).flag_bits & 1:
                raise ValueError(f"{self.path} is encrypted; unpack it first")
            return self._reader.open(name)
        member = self._reader.extractfile(self._members[name])
        assert member
        return member

    def _unpack(self, name: str, label: str) -> Blob:
        self._unpacked += self.sizes[name]
        self._check_size(self._unpacked)
        if self.sizes[name] > shutil.disk_usage(folder := tempfile.gettempdir()).free:
            raise OSError(
                f"{label} needs {self.sizes[name] >> 20} MiB, more than {folder} has free; "
                "set TMPDIR to another folder"
            )
        with self._open(name) as member, tempfile.TemporaryFile() as file:
            shutil.copyfileobj(member, file)
            file.flush()
            return Blob(label, file.fileno())

    def _check_count(self, count: int) -> None:
        if count > MAX_MEMBERS:
            raise ValueError(f"{self.path} has over {MAX_MEMBERS} members; unpack it first")

    def _check_size(self, size: int) -> None:
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{self.path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; unpack it first"
            )


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """The blobs taken from it outlast it."""
    try:
        with path.open("rb") as file, ExitStack() as closing:
            yield Archive(path, file, closing)
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise ValueError(f"{path} is damaged, or is not an archive: {reason}") from error
