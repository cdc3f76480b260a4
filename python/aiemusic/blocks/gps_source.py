"""A GPS receiver, or its log, as a source of position messages."""

from __future__ import annotations

import os
import time
from typing import Any

from ..dsp.checks import finite
from ..emitters.station import STALE_S
from ..io.gps_parser import LOST, Reading
from ..io.positions import gps_address, gps_device, live_readings, read_gps_log
from .base import Block
from .idle import in_thread
from .messages import to_pmt

RETRY_S = 1.0


class gps_source(Block):
    """Message out: `position`, with `time_s`, `latitude_deg`, `longitude_deg` and `heading_deg`.

    Args:
        source: "gpsd://host[:port]", NMEA at "tcp://host:port", a serial device such as
            "/dev/ttyUSB0?baud=4800", or a file of NMEA sentences or gpsd reports. A file is sent
            whole at the start, as vectors.
        boresight_deg: where the array faces, clockwise from the vehicle's nose.
    """

    def __init__(self, source: str | os.PathLike[str], boresight_deg: float = 0.0) -> None:
        self._source, self._boresight_deg = (
            os.fspath(source),
            finite("boresight_deg", boresight_deg),
        )
        if not self._source:
            raise ValueError("the GPS needs a source, such as gpsd://localhost or drive.nmea")
        self._logged = None
        if not gps_address(self._source):
            path, _ = gps_device(self._source)
            path.stat()  # a mistyped path is refused before the start
            self._logged = read_gps_log(path) if path.is_file() else None
        super().__init__("gps_source")
        self.message_output("position")
        if self._logged is None:
            self._stopped = in_thread(self, self._listen)

    def on_start(self) -> None:
        if self._logged is not None:
            self._send(Reading(*self._logged.T.copy()))
            self.finish()

    def _listen(self) -> None:
        self._send(LOST, live=True)  # what came before a restart may be stale by now
        while not self._stopped.is_set():
            heard_s = time.monotonic()
            try:
                for reading in live_readings(self._source, self._stopped):
                    if reading is not None:
                        self._send(reading, live=True)
                        heard_s = time.monotonic()
                    elif time.monotonic() - heard_s > STALE_S:
                        raise TimeoutError(f"no position or heading for {STALE_S:g} s")
            except OSError as error:
                self._send(LOST, live=True)
                self.warn(f"the GPS at {self._source} is lost ({error}); trying again", "lost")
                self._stopped.wait(RETRY_S)

    def _send(self, reading: Reading, **more: Any) -> None:
        reading = reading._replace(heading_deg=(reading.heading_deg + self._boresight_deg) % 360)
        self.publish("position", to_pmt(reading._asdict() | more))
