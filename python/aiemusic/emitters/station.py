"""Where an array stands and which way it faces, at each moment of its stream."""

from __future__ import annotations

import math
from array import array as packed
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dsp.checks import finite
from ..dsp.geometry import Array, wrap_deg
from ..stream.report import Report
from .heading import checked_heading_deg, true_bearing_deg

STALE_S = 3.0  # a GPS reports each second, so this long a silence means that the fix is lost
CLOCKS_AGREE_S = 10.0  # a live reading further than this from the stream is on another clock
TURN_DOUBT = 0.1  # of the turn from one reading to the next; at the worst it is off by a quarter
MAX_READINGS = 1 << 20  # a day at 10 Hz, in 32 MB
MAX_NAME = 1000

Real = NDArray[np.float64]


class Pose(NamedTuple):
    """A station at some times. NaN is unknown."""

    latitude_deg: Real
    longitude_deg: Real
    heading_deg: Real


class Station:
    """A named array, fixed or moving.

    Args:
        name: tells its bearings from other stations'.
        latitude_deg, longitude_deg: WGS 84, north and east positive; None if unknown.
        heading_deg: of the boresight, clockwise from true north; None if unknown.
        array: if it is a line, each bearing also gets its mirror image.
    """

    def __init__(
        self,
        name: str = "",
        latitude_deg: float | None = None,
        longitude_deg: float | None = None,
        heading_deg: float | None = None,
        array: Array | None = None,
    ) -> None:
        if not isinstance(name, str) or len(name) > MAX_NAME:
            raise ValueError(f"a station's name must be text of at most {MAX_NAME} characters")
        self.name, self.array = name, array
        self._now_s = -math.inf
        self._place = _Readings(2)
        # Where a heading may come from, the most trusted first.
        self._headings = self._heading, self._course, self._recorded = [
            _Readings(1) for _ in range(3)
        ]
        self._last_row, self._lags_s = (0, np.iinfo(np.int64).max), deque([0.0], maxlen=3)
        self.set_position(latitude_deg, longitude_deg)
        self.set_heading_deg(heading_deg)

    def __repr__(self) -> str:
        return f"Station({self.name!r})"

    def set_position(
        self, latitude_deg: float | None, longitude_deg: float | None, time_s: float | None = None
    ) -> None:
        """From now on or, with `time_s`, a reading at that time of the stream. None is unknown."""
        self._add(self._place, checked_place(latitude_deg, longitude_deg), time_s)

    def set_heading_deg(self, heading_deg: float | None, time_s: float | None = None) -> None:
        """From now on or, with `time_s`, a reading at that time of the stream. None is unknown."""
        self._add(self._heading, (checked_heading_deg(heading_deg),), time_s)

    def take(self, message: Mapping[str, Any]) -> None:
        """A position message: `latitude_deg` and `longitude_deg`, or `heading_deg`, or all three.

        NaN is unknown. With `time_s` it is a reading, good for 3 s or up to `until_s`. With `live`
        true as well, it applies from now on if the stream is on another clock. The values may be
        vectors, an item a reading. A heading that comes with a position counts only while the
        station has no other.
        """
        has_place = "latitude_deg" in message or "longitude_deg" in message
        if not has_place and "heading_deg" not in message:
            raise ValueError("expected latitude_deg and longitude_deg, or heading_deg")
        names = "latitude_deg", "longitude_deg", "heading_deg", "time_s", "until_s"
        columns = np.broadcast_arrays(*(np.ravel(message.get(n, math.nan)) for n in names))
        for row in zip(*(column.tolist() for column in columns), strict=True):
            latitude, longitude, heading, time_s, until_s = (None if v != v else v for v in row)
            place, course = checked_place(latitude, longitude), (checked_heading_deg(heading),)
            if time_s is not None and message.get("live"):
                on_clock = abs(finite("time_s", time_s) - self._now_s) < CLOCKS_AGREE_S
                time_s = time_s if on_clock else None
            if has_place:
                self._add(self._place, place, time_s, until_s)
            if "heading_deg" in message:
                self._add(self._course if has_place else self._heading, course, time_s, until_s)

    def follow(self, report: Report) -> None:
        """Learns the stream's time, its snapshots' length and any heading that it carries."""
        if not len(report) or math.isnan(report.time_s[-1]):
            return
        index = np.concatenate([self._last_row[:1], report.sample_index])
        time_ns = np.concatenate([self._last_row[1:], report.time_ns])  # floats would jitter
        # Each estimate is from one step between rows, so none depends on how reports are cut.
        for i in np.flatnonzero((index[1:] > index[:-1]) & (time_ns[1:] > time_ns[:-1]))[-3:]:
            if self._lags_s[0] == 0:
                self._lags_s.clear()
            sample_s = (time_ns[i + 1] - time_ns[i]) / 1e9 / (index[i + 1] - index[i])
            self._lags_s.append(float(report.span_samples[i] / 2 * sample_s))
        self._last_row = int(index[-1]), int(time_ns[-1])
        self.advance(float(report.time_s[-1]) + self._lag_s)
        if self._recorded.is_blank and np.isnan(report.heading_deg).all():
            return
        heading_deg = np.nan_to_num(report.heading_deg, nan=np.inf)
        before_deg = np.nan_to_num(self._recorded.latest[0], nan=np.inf)
        for i in np.flatnonzero(heading_deg != np.r_[before_deg, heading_deg[:-1]]):
            self._recorded.add(report.time_s[i], math.inf, (report.heading_deg[i],))

    def advance(self, now_s: float) -> None:
        """Notes the stream's time, which is when a value that has none begins to apply."""
        if now_s < self._now_s - STALE_S:
            for readings in (self._place, *self._headings):
                readings.rewind()
        self._now_s = now_s

    def at(self, time_s: ArrayLike) -> Pose:
        """Its position and heading at these times, interpolated between readings."""
        when_s = np.nan_to_num(np.asarray(time_s, float), nan=np.finfo(float).max)
        latitude_deg, east_deg = self._place.at(when_s)
        longitude_deg = np.where(np.abs(east_deg) > 180, wrap_deg(east_deg), east_deg)
        return Pose(latitude_deg, longitude_deg, self._heading_at(when_s))

    @property
    def heading_now_deg(self) -> float:
        """At the latest time that the stream has reached, or as set since."""
        return float(self._heading_at(np.nextafter(np.array(self._now_s), np.inf)))

    def heading_during_deg(self, time_s: Real) -> Real:
        """In the middle of the snapshots that begin at these times."""
        return self._heading_at(time_s + self._lag_s)

    def heading_sigma_deg(self, time_s: Real) -> Real:
        """What is unknown of those headings, since a turn may begin between two readings."""
        if not self._reading_s:
            return np.zeros(len(time_s))
        before, after = (self.heading_during_deg(time_s + k * self._reading_s) for k in (-0.5, 0.5))
        return TURN_DOUBT * np.abs(np.nan_to_num(wrap_deg(after - before)))

    def awaits_heading(self, time_s: float) -> bool:
        """Whether a reading that is due any moment will tell that snapshot's heading better."""
        return any(readings.awaits(time_s + self._lag_s) for readings in self._headings)

    def is_off_clock(self, time_s: float) -> bool:
        """Whether it has readings of its position, but all from long before or after that time."""
        return self._place.all_miss(time_s)

    def columns(self, time_s: ArrayLike, azimuth_deg: ArrayLike) -> dict[str, Real]:
        """For snapshots' azimuths: its pose, `bearing_deg` and a line array's `mirror_deg`."""
        pose, azimuth_deg = self.at(np.add(time_s, self._lag_s)), np.asarray(azimuth_deg, float)
        return pose._asdict() | {
            "bearing_deg": true_bearing_deg(azimuth_deg, pose.heading_deg),
            "mirror_deg": true_bearing_deg(self.mirrored_deg(azimuth_deg), pose.heading_deg),
        }

    def mirrored_deg(self, azimuth_deg: Real) -> Real:
        """The azimuths that its array cannot tell from these: NaN, unless that is a line."""
        broadside_deg = None if self.array is None else self.array.broadside_deg
        return 2 * (math.nan if broadside_deg is None else broadside_deg) + 180 - azimuth_deg

    @property
    def _reading_s(self) -> float:
        return max(readings.pace_s for readings in self._headings)

    @property
    def _lag_s(self) -> float:
        """Half a snapshot. A gap in the stream makes one estimate of it too long."""
        return min(self._lags_s)

    def _heading_at(self, time_s: Real) -> Real:
        heading_deg = np.full(np.shape(time_s), np.nan)
        for readings in self._headings:
            if not readings.is_blank:
                heading_deg = np.where(np.isnan(heading_deg), readings.at(time_s)[0], heading_deg)
        return heading_deg % 360.0 % 360.0

    def _add(
        self,
        readings: _Readings,
        values: tuple[float, ...],
        time_s: float | None,
        until_s: float | None = None,
    ) -> None:
        if time_s is None:
            since_s = self._now_s if self._now_s == -math.inf else np.nextafter(self._now_s, np.inf)
            readings.add(since_s, math.inf, values)
        else:
            time_s = finite("time_s", time_s)
            until_s = time_s + STALE_S if until_s is None else finite("until_s", until_s)
            readings.add(time_s, until_s, values)


def checked_place(latitude_deg: object, longitude_deg: object) -> tuple[float, float]:
    """Both in range, or both NaN for None. Exactly 0, 0 is what a GPS says when it has no fix."""
    if (latitude_deg, longitude_deg) in ((None, None), (0, 0)):
        return math.nan, math.nan
    return finite("latitude_deg", latitude_deg, 90), finite("longitude_deg", longitude_deg, 360)


class _Readings:
    """Angles over time. Each holds until it expires, or leads smoothly to a reading soon after."""

    def __init__(self, width: int) -> None:
        self._columns = [packed("d", [v]) for v in (-math.inf, math.inf, *[math.nan] * width)]
        self._time_s, self._until_s, *self._values = self._columns

    @property
    def latest(self) -> tuple[float, ...]:
        return tuple(column[-1] for column in self._values)

    @property
    def pace_s(self) -> float:
        """The time between its last two readings; 0 for values that only hold."""
        if len(self._time_s) < 3 or math.inf in self._until_s[-2:]:
            return 0.0
        return min(self._time_s[-1] - self._time_s[-2], STALE_S)

    @property
    def is_blank(self) -> bool:
        return len(self._time_s) == 1 and math.isnan(self._values[0][0])

    def add(self, time_s: float, until_s: float, values: tuple[float, ...]) -> None:
        """It replaces any from that time on."""
        later, full = bisect_left(self._time_s, time_s), len(self._time_s) >= MAX_READINGS
        for column, value in zip(self._columns, (time_s, until_s, *values), strict=True):
            del column[later:]
            del column[1 : full * MAX_READINGS // 8]
            column.append(value)

    def rewind(self) -> None:
        """The stream's clock was set back: a value that came with no time still applies."""
        if self._until_s[-1] == math.inf:
            self.add(-math.inf, math.inf, self.latest)

    def all_miss(self, time_s: float) -> bool:
        if len(self._time_s) < 2 or math.inf in (self._until_s[1], self._until_s[-1]):
            return False
        return not self._time_s[1] - CLOCKS_AGREE_S < time_s < self._until_s[-1] + CLOCKS_AGREE_S

    def awaits(self, time_s: float) -> bool:
        last_s, known = self._time_s[-1], not math.isnan(self._values[0][-1])
        return known and last_s < time_s < self._until_s[-1] <= last_s + STALE_S

    def at(self, time_s: Real) -> list[Real]:
        first = bisect_right(self._time_s, time_s.min(initial=math.inf)) - 1
        last = bisect_right(self._time_s, time_s.max(initial=-math.inf)) + 1
        since_s, until_s, *values = (np.array(column[first:last]) for column in self._columns)
        if not time_s.size or len(self._time_s) == 1:
            return [np.full(time_s.shape, value) for value in self.latest]
        before = np.searchsorted(since_s, time_s, "right") - 1
        after = np.minimum(before + 1, len(since_s) - 1)
        with np.errstate(all="ignore"):
            gap_s = since_s[after] - since_s[before]
            share = (time_s - since_s[before]) / gap_s
        leads_on = (gap_s > 0) & (gap_s <= STALE_S) & np.isfinite(until_s[before] + until_s[after])
        share = np.where(leads_on, share, 0.0)
        share = np.where(leads_on | (time_s <= until_s[before]), share, np.nan)
        return [v[before] + share * np.nan_to_num(wrap_deg(v[after] - v[before])) for v in values]
