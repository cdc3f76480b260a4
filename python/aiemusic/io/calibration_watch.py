"""Notices that a calibration file has been replaced."""

import os
import time
from pathlib import Path

from ..dsp.calibration import Calibration


class CalibrationWatcher:
    """Cheap enough to poll once a batch: it looks at the file every `interval_s` at most."""

    def __init__(self, path: str | os.PathLike[str], interval_s: float = 0.25) -> None:
        self.path, self._interval_s = Path(path).expanduser().absolute(), interval_s
        self._due = 0.0
        self._seen: tuple[int, ...] | None = None

    def poll(self) -> Calibration | None:
        """The file's calibration if it is there and new to this watcher, else None.

        A bad file raises ValueError or OSError, once; the caller keeps what it had.
        """
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + self._interval_s
        before, self._seen = self._seen, self._stamp()
        return None if self._seen in (None, before) else Calibration.load(self.path)

    def save(self, calibration: Calibration) -> None:
        """Replaces the file, without `poll` taking that for news."""
        calibration.save(self.path)
        self._seen = self._stamp()

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
