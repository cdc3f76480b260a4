"""Positions and headings from a GPS: NMEA sentences or gpsd's reports, live or from a file."""

from __future__ import annotations

import json
import math
import os
import re
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import pynmea2
from numpy.typing import NDArray

from ..emitters.station import MAX_READINGS, STALE_S, checked_place

GPSD_PORT = 2947
WATCH = b'?WATCH={"enable":true,"json":true};\n'
MIN_SPEED_M_S = 1.0  # below this, a GPS's course is noise
KNOT_M_S = 1852 / 3600
MAX_LINE_BYTES = 1 << 16
POLL_S, CONNECT_S = 0.1, 1.0


class Reading(NamedTuple):
    """NaN is unknown."""

    time_s: float  # Unix
    latitude_deg: float
    longitude_deg: float
    heading_deg: float  # a compass's or else, while it moves, the course over ground


LOST = Reading(math.nan, math.nan, math.nan, math.nan)


class GpsParser:
    """Turns lines into readings: NMEA's RMC, GGA and HDT, and gpsd's TPV and ATT."""

    def __init__(self) -> None:
        self._last = LOST
        self._compass_s, self._compass_deg = math.nan, math.nan
        self._has_rmc = False

    def parse(self, line: str) -> Reading | None:
        """None for a line that is damaged or tells no position."""
        try:
            if line.lstrip().startswith("{"):
                return self._gpsd(json.loads(line))
            # Loggers put a time of their own in front.
            text = line[line.index("$") :].strip()
            # A cut sentence has lost its checksum, and its last number may have lost digits.
            is_whole = re.search(r"\*\w\w$", text) or ("*" not in text and text.count(",") >= 11)
            return self._nmea(pynmea2.parse(text)) if is_whole else None
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return None

    def _gpsd(self, report: dict[str, Any]) -> Reading | None:
        if report["class"] == "ATT":
            return self._compass(report["heading"])
        if report["class"] != "TPV":
            return None
        time_s = (
            datetime.fromisoformat(report["time"]).timestamp() if "time" in report else math.nan
        )
        place = (report["lat"], report["lon"]) if report.get("mode", 0) >= 2 else (None, None)
        return self._fix(time_s, place, report.get("speed"), report.get("track"))

    def _nmea(self, sentence: Any) -> Reading | None:
        kind = sentence.sentence_type
        if kind == "HDT":
            return self._compass(sentence.heading)
        # RMC also has the date and the course, so GGA serves only where there is none.
        if kind != "RMC" and (kind != "GGA" or self._has_rmc):
            return None
        self._has_rmc = kind == "RMC"
        if self._has_rmc:
            valid = sentence.status == "A" and "N" not in sentence.data[11:12]
            day, speed_m_s = sentence.datestamp, (sentence.spd_over_grnd or 0) * KNOT_M_S
            course_deg = sentence.true_course
        else:
            valid, day, speed_m_s, course_deg = bool(sentence.gps_qual), None, None, None
        time_s = math.nan
        if sentence.timestamp is not None and isinstance(day, date):
            time_s = datetime.combine(day, sentence.timestamp, UTC).timestamp()
        has_place = valid and sentence.lat and sentence.lon
        place = (sentence.latitude, sentence.longitude) if has_place else (None, None)
        return self._fix(time_s, place, speed_m_s, course_deg)

    def _fix(
        self, time_s: float, place: tuple[Any, Any], speed_m_s: Any, course_deg: Any
    ) -> Reading:
        latitude_deg, longitude_deg = checked_place(*place)
        moving = math.isfinite(latitude_deg) and (speed_m_s or 0) >= MIN_SPEED_M_S
        heading_deg = float(course_deg) if moving and course_deg is not None else math.nan
        if time_s - self._compass_s < STALE_S:
            heading_deg = self._compass_deg
        self._last = Reading(time_s, latitude_deg, longitude_deg, _finite(heading_deg))
        return self._last

    def _compass(self, heading_deg: Any) -> Reading | None:
        """It has no time of its own, so the first after a fix amends that fix."""
        is_first = self._compass_s != self._last.time_s
        self._compass_s, self._compass_deg = self._last.time_s, _finite(float(heading_deg))
        if not is_first or self._last is LOST:
            return None
        return self._last._replace(heading_deg=self._compass_deg)


def read_gps_log(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """A file's readings in order of time, shape (readings, 4), with the columns of `Reading`."""
    parser, readings = GpsParser(), dict[float, Reading]()
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(MAX_LINE_BYTES):
            if (reading := parser.parse(line)) and math.isfinite(reading.time_s):
                readings[reading.time_s] = reading
            if len(readings) >= MAX_READINGS:
                raise ValueError(f"{path} has over {MAX_READINGS:,} positions; split it")
    table = np.array([readings[time_s] for time_s in sorted(readings)]).reshape(-1, 4)
    if np.isnan(table[:, 1]).all():
        raise ValueError(
            f"{path} has no dated position: no NMEA RMC sentence or gpsd TPV with a fix"
        )
    return table


def gps_address(source: str) -> tuple[str, int] | None:
    """The host and port of "gpsd://host[:port]" or "tcp://host:port"; None for a path."""
    if "://" not in source:
        return None
    url = urlsplit(source)
    port = url.port or (GPSD_PORT if url.scheme == "gpsd" else None)
    if url.scheme not in ("gpsd", "tcp") or not url.hostname or not port:
        raise ValueError(
            f"a GPS is gpsd://host, tcp://host:port, a serial device or a file, got {source!r}"
        )
    return url.hostname, port


def live_readings(source: str, stop: threading.Event) -> Iterator[Reading | None]:
    """Readings as they come, and None in each pause, until `stop`. A lost link raises OSError."""
    parser, rest = GpsParser(), b""
    with _opened(source) as descriptor:
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while not stop.is_set():
            if poller.poll(1000 * POLL_S):
                if not (data := os.read(descriptor, MAX_LINE_BYTES)):
                    raise ConnectionError("it closed the connection")
                *lines, rest = (rest[-MAX_LINE_BYTES:] + data).split(b"\n")
                yield from (parser.parse(line.decode(errors="replace")) for line in lines)
            yield None


@contextmanager
def _opened(source: str) -> Iterator[int]:
    if address := gps_address(source):
        with socket.create_connection(address, CONNECT_S) as connection:
            if source.startswith("gpsd"):
                connection.sendall(WATCH)
            yield connection.fileno()
    else:
        descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _finite(value: float) -> float:
    return value if math.isfinite(value) else math.nan
