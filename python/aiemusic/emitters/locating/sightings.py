"""Bearings taken at known places, and a bounded memory of them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...dsp.signature import SpatialSignature
from ..association import Associator, Feature
from ..heading import turn_deg
from ..limits import MIN_SIGMA_DEG
from .earth import WGS84, Real
from .plane import TYPICAL_SIGMA_DEG

STEP_M = 25.0  # a station is somewhere else once it has gone further than a GPS wanders
STEP_DEG = 4.0  # or, for a signature, once it has turned by more than its course wanders
# On the move it is somewhere else after this far, since a shorter signature is sharper.
STRIDE_M, STRIDE_S = 5.0, 5.0
MAX_SLOTS = 64  # so a station may be this many intervals late
MAX_LINES = 512  # in one band
MAX_BANDS, MAX_SLOTS_IN_ALL = 2048, 1 << 17  # about 100 MB at the most
PACE_SLACK = 1.1  # a slow station's bearing stands until its next is this overdue
GATE_SIGMAS = 3.29  # the associator's gate, for one feature
CARRIER_TOLERANCE = 25e-6  # of a frequency that was measured, between two plain crystals
# An emitter is known by its frequency, and by the logarithms of its bandwidth, its pulses' width
# and their interval (PRI). Speech changes a bandwidth manyfold from one moment to the next.
ASSOCIATOR = Associator(*map(Feature, ("freq", "bandwidth", "width", "pri"), (1e12, 30, 30, 30)))
MAX_PULSE_S = 1e-3  # a longer transmission is as long as its message, and has no width of its own
LOG_SIGMAS = 1.0, 0.15, 0.02


class Sighting(NamedTuple):
    """A compass bearing from a known place. NaN is unknown."""

    station: str
    latitude_deg: float
    longitude_deg: float
    bearing_deg: float  # clockwise from true north
    sigma_deg: float = math.nan
    time_s: float = math.nan
    freq_hz: float = math.nan
    mirror_deg: float = math.nan  # the other direction that a line array allows
    track: int = 0  # its number at that station; 0 if it is no track's
    heading_deg: float = math.nan  # of the array, which a signature needs
    bandwidth_hz: float = math.nan
    width_s: float = math.nan  # of a radar's pulses
    interval_s: float = math.nan  # between them
    signature: SpatialSignature | None = None  # which outranks the bearing

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Sighting | None:
        """From a message or a log's row; None unless it has measured a direct path."""
        if row.get("state") in ("coasting", "ended"):
            return None
        if not is_direct(str(row.get("status"))):
            return None
        try:
            given: dict[str, Any] = {
                name: math.nan if row.get(name) in (None, "") else float(row[name])
                for name in cls._fields[1:-1]
            }
            if row.get("signature") is not None and math.isfinite(given["heading_deg"]):
                given["signature"] = SpatialSignature.unpacked(row["signature"])
        except (TypeError, ValueError):
            raise ValueError(f"a bearing's fields must be numbers: {str(row)[:200]}") from None
        given["track"] = int(given["track"]) if math.isfinite(given["track"]) else 0
        sighting = cls(str(row.get("station") or row.get("label") or ""), **given)
        return sighting if sighting.is_placed else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `of` and the message ports take it."""
        values = self._asdict() | {"signature": self.signature and self.signature.packed()}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def place(self) -> tuple[float, float]:
        """Its latitude and longitude."""
        return self.latitude_deg, self.longitude_deg

    @property
    def is_placed(self) -> bool:
        """Whether it has a position and a bearing."""
        return abs(self.latitude_deg) <= 90 and math.isfinite(self.longitude_deg + self.bearing_deg)


def is_direct(status: str) -> bool:
    """Whether a bearing with these flags, in words, points at an emitter."""
    return {"echo", "at_dc"}.isdisjoint(status.split("+"))


@dataclass(eq=False)
class Place:
    """Where a station stood for a while."""

    number: int
    latitude_deg: float
    longitude_deg: float
    heading_deg: float
    since_s: float = math.nan
    radius_m: float = STEP_M
    left: bool = False
    lines: list[Line] = field(default_factory=list)

    def holds(self, sighting: Sighting) -> bool:
        if sighting.signature and abs(turn_deg(sighting.heading_deg, self.heading_deg)) > STEP_DEG:
            return False
        here, there = (self.longitude_deg, self.latitude_deg), sighting.place[::-1]
        return here == there or WGS84.inv(*here, *there)[2] < self.radius_m


class Line:
    """What one station saw of one emitter from one place: a sighting for each interval."""

    def __init__(self, place: Place, first: Sighting, is_stated: bool) -> None:
        self.place, self.station, self.source = place, first.station, _source(first)
        self.track, self.is_stated = first.track, is_stated  # whether it came with an error bar
        self.slots, self.repeats = deque([first], MAX_SLOTS), 1
        self._intervals = 1  # that it was heard in, with those whose slots have gone

    @property
    def size(self) -> int:
        """Its memory, counted in plain sightings."""
        return (4 + len(self.slots)) * (1 + self.source[1] ** 2 // 32)

    def add(self, sighting: Sighting, interval_s: float) -> None:
        self.repeats += 1
        last = self.slots[-1]
        is_new = sighting.time_s // interval_s != last.time_s // interval_s
        self._intervals += is_new
        if sighting.time_s < last.time_s - interval_s:  # its station has started again
            self.slots = deque([sighting], MAX_SLOTS)
        elif is_new:
            self.slots.append(sighting)
        else:  # a track has averaged its bearings already
            self.slots[-1] = sighting if self.track else _mean(sighting, last)

    def at(self, time_s: float, window_s: float) -> Sighting | None:
        """Its bearing then, if it was heard within the window, or as lately as its pace allows."""
        slots = list(self.slots)
        index = min(range(len(slots)), key=lambda i: abs(slots[i].time_s - time_s))
        pace_s = 0.0
        if self.repeats <= 2 * self._intervals and len(slots) > 2:  # one at a time, not in bursts
            pace_s = min(b.time_s - a.time_s for a, b in pairwise(slots[-4:]))
        if abs(slots[index].time_s - time_s) > max(window_s, PACE_SLACK * pace_s):
            return None
        return slots[index] if self.track else _steady_mean(slots[index::-1])


@dataclass(eq=False)
class BandLines:
    """The lines of the signals that look alike."""

    freq_hz: float
    features: Real  # (4, 2): what `ASSOCIATOR` compares, and its standard error
    matches: int = 0  # of the sightings behind those
    count: int = 0  # of all its sightings
    lines: list[Line] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)  # where each station is now

    def holds(self, freq_hz: float) -> bool:
        """Whether a signal at this frequency may be one of its own."""
        return bool(abs(freq_hz - self.freq_hz) <= GATE_SIGMAS * self.features[0, 1])

    def heard(self, time_s: float, window_s: float, history_s: float) -> dict[Line, Sighting]:
        """The bearings of that moment, and those from places that their station has since left."""
        found = {}
        for line in self.lines:
            if not line.place.left:
                found[line] = line.at(time_s, window_s)
            elif abs(line.slots[-1].time_s - time_s) <= history_s:
                found[line] = line.slots[-1]
        return {line: sighting for line, sighting in found.items() if sighting is not None}


class Memory:
    """Sightings sorted into bands and lines. The oldest give way, and a long path is thinned."""

    def __init__(
        self, interval_s: float, history_s: float, freq_gate_hz: float, bias_deg: float
    ) -> None:
        self._interval_s, self._history_s = interval_s, history_s
        self._gate_hz, self._bias_deg = freq_gate_hz, bias_deg
        self.bands: dict[BandLines, None] = {}  # the most lately heard last
        self._cells: dict[tuple[int, ...], BandLines] = {}  # where the last signals went
        self._numbers, self._added = count(), 0

    def band(self, sighting: Sighting) -> BandLines:
        """That of the signals which are likeliest to be the same as this one, or a new one."""
        features = self._features(sighting)
        # Signals that differ by less than their errors are matched only once.
        cell = tuple(-1 if v != v else int(v / 2 ** math.floor(math.log2(s))) for v, s in features)
        if (band := self._cells.get(cell)) not in self.bands:
            if len(self._cells) >= MAX_BANDS:
                self._cells.clear()
            band = self._cells[cell] = self._match(sighting.freq_hz, np.array(features))
        assert band
        band.count += 1
        band.freq_hz += (sighting.freq_hz - band.freq_hz) / min(band.count, MAX_LINES)
        self.bands[band] = self.bands.pop(band, None)
        return band

    def _match(self, freq_hz: float, features: Real) -> BandLines:
        bands, names = list(self.bands), [feature.name for feature in ASSOCIATOR.features]
        known = np.reshape([band.features for band in bands], (-1, 4, 2)).transpose(1, 2, 0)
        sides = (dict(zip(names, side, strict=True)) for side in (known, features[..., None]))
        match = ASSOCIATOR.gate(*sides).many_to_one().track
        band = bands[match[0]] if len(match) else BandLines(freq_hz, features)
        band.matches += 1
        band.features = np.where(np.isnan(band.features), features, band.features)
        band.features += np.nan_to_num(features - band.features) / min(band.matches, MAX_SLOTS)
        return band

    def _features(self, sighting: Sighting) -> list[tuple[float, float]]:
        sizes = sighting.bandwidth_hz, sighting.width_s, sighting.interval_s
        limits = zip(sizes, (math.inf, MAX_PULSE_S, math.inf), strict=True)
        logs = [math.log(size) if 0 < size < most else math.nan for size, most in limits]
        is_known = math.isfinite(sighting.freq_hz + self._gate_hz)
        freq_hz = sighting.freq_hz if is_known else 0.0
        # A track has the frequency that was tuned to. Any other is somewhere in its own band.
        own_hz = 0.0 if sighting.track else CARRIER_TOLERANCE * abs(freq_hz)
        own_hz = sighting.bandwidth_hz / 2 if math.isfinite(logs[0]) else own_hz
        gate_hz = max(self._gate_hz if is_known else 0.0, own_hz, 1e-3)
        return [(freq_hz, gate_hz / GATE_SIGMAS / 2**0.5), *zip(logs, LOG_SIGMAS, strict=True)]

    def add(self, band: BandLines, sighting: Sighting) -> None:
        """`time_s` must be known."""
        is_stated = 0 <= sighting.sigma_deg < math.inf
        sigma_deg = max(sighting.sigma_deg, MIN_SIGMA_DEG) if is_stated else TYPICAL_SIGMA_DEG
        sighting = sighting._replace(sigma_deg=sigma_deg)
        place, source = self._place(band, sighting), _source(sighting)
        gate_deg = math.inf if any(source) else _gate_deg(sigma_deg, self._bias_deg)
        near = {
            line: apart_deg
            for line in place.lines
            if line.source == source and self._is_recent(line, sighting)
            if (apart_deg := abs(turn_deg(sighting.bearing_deg, line.slots[-1].bearing_deg)))
            < gate_deg
        }
        if near:
            max(near, key=lambda line: (line.repeats, -near[line])).add(sighting, self._interval_s)
        else:
            place.lines.append(Line(place, sighting, is_stated))
            band.lines.append(place.lines[-1])
            if len(band.lines) > MAX_LINES:
                _thin(band, [line for line in band.lines if self._is_recent(line, sighting)])
        self._added += 1
        if len(self.bands) > MAX_BANDS:
            del self.bands[next(iter(self.bands))]
        if self._added % (MAX_SLOTS_IN_ALL // 64) == 0:
            sizes = [sum(line.size for line in b.lines) for b in self.bands]
            while sum(sizes[:-1]) > MAX_SLOTS_IN_ALL:
                del sizes[0], self.bands[next(iter(self.bands))]
            self._cells = {cell: b for cell, b in self._cells.items() if b in self.bands}

    def _is_recent(self, line: Line, now: Sighting) -> bool:
        """By its own station's clock."""
        age_s = abs(now.time_s - line.slots[-1].time_s)
        return line.station != now.station or age_s <= self._history_s

    def _place(self, band: BandLines, sighting: Sighting) -> Place:
        old = band.places.get(sighting.station)
        if old is not None and old.holds(sighting):
            return old
        if old is not None:
            old.left = True
            for line in old.lines:
                line.slots = deque(filter(None, [line.at(line.slots[-1].time_s, 0.0)]), MAX_SLOTS)
        # Someone who goes round the same few sites comes back to each.
        same = (line for line in band.lines if line.place.latitude_deg == sighting.latitude_deg)
        own = (line.place for line in same if line.station == sighting.station)
        place = next((place for place in own if place.holds(sighting)), None)
        is_quick = sighting.signature and old and sighting.time_s - old.since_s < STRIDE_S
        pose = *sighting.place, sighting.heading_deg, sighting.time_s
        place = place or Place(next(self._numbers), *pose, STRIDE_M if is_quick else STEP_M)
        place.left, band.places[sighting.station] = False, place
        return place


def _source(sighting: Sighting) -> tuple[int, int]:
    """Its track, and the elements of its signature. Either makes a line whatever the bearings."""
    return sighting.track, len(sighting.signature.covariance) if sighting.signature else 0


def repeats(sighting: Sighting, kept: Sighting, bias_deg: float) -> bool:
    """Whether it lies on the line that a `Memory` gave `kept` for."""
    sigma_deg = sighting.sigma_deg if sighting.sigma_deg >= 0 else TYPICAL_SIGMA_DEG
    return (
        sighting.station == kept.station
        and abs(turn_deg(sighting.bearing_deg, kept.bearing_deg)) < _gate_deg(sigma_deg, bias_deg)
        and Place(0, *kept.place, kept.heading_deg).holds(sighting)
    )


def _gate_deg(sigma_deg: float, bias_deg: float) -> float:
    """Two bearings from one place that are closer than this are of one emitter."""
    return 3 * max(math.sqrt(2) * sigma_deg, bias_deg)


def _mean(newer: Sighting, older: Sighting) -> Sighting:
    share = newer.sigma_deg**2 / (newer.sigma_deg**2 + older.sigma_deg**2)  # the older one's
    shift_deg = share * turn_deg(older.bearing_deg, newer.bearing_deg)
    if (own := newer.signature) and older.signature:
        covariance = own.covariance + share * (older.signature.covariance - own.covariance)
        heading_deg = newer.heading_deg + share * turn_deg(older.heading_deg, newer.heading_deg)
        newer = newer._replace(
            heading_deg=heading_deg, signature=replace(own, covariance=covariance)
        )
    return newer._replace(
        latitude_deg=newer.latitude_deg + share * (older.latitude_deg - newer.latitude_deg),
        longitude_deg=newer.longitude_deg
        + share * turn_deg(older.longitude_deg, newer.longitude_deg),
        bearing_deg=newer.bearing_deg + shift_deg,
        mirror_deg=newer.mirror_deg - shift_deg,
        sigma_deg=newer.sigma_deg * math.sqrt(1 - share),
    )


def _steady_mean(newest_first: list[Sighting]) -> Sighting:
    """The mean of as many as show no motion: a longer mean must agree with each shorter one."""
    mean = kept = newest_first[0]
    low_deg, high_deg = -math.inf, math.inf
    for length, sighting in enumerate(newest_first, 1):
        if length > 1:
            mean = _mean(mean, sighting)
        if length & (length - 1) == 0 or length == len(newest_first):
            shift_deg = turn_deg(mean.bearing_deg, newest_first[0].bearing_deg)
            low_deg = max(low_deg, shift_deg - 2 * mean.sigma_deg)
            high_deg = min(high_deg, shift_deg + 2 * mean.sigma_deg)
            if low_deg > high_deg:
                break
            kept = mean
    return kept


def _thin(band: BandLines, lines: list[Line]) -> None:
    """Keeps most of these lines: not the poorer of a path's closest pairs, or else the stalest."""
    path = sorted((line for line in lines if line.place.left), key=lambda line: line.station)
    if len(path) > MAX_LINES // 2:
        pairs = list(zip(path[::2], path[1::2], strict=False))
        pairs.sort(key=lambda pair: abs(pair[1].slots[-1].time_s - pair[0].slots[-1].time_s))
        dropped = [max(pair, key=lambda line: line.slots[-1].sigma_deg) for pair in pairs]
    else:
        here = [line for line in lines if not line.place.left]
        dropped = sorted(here, key=lambda line: line.slots[-1].time_s)
    kept = set(lines) - set(dropped[: max(len(lines) - MAX_LINES * 3 // 4, 0)])
    for place in {line.place for line in band.lines}:
        place.lines = [line for line in place.lines if line in kept]
    band.lines = [line for line in lines if line in kept]
    stations = {line.station for line in band.lines}
    band.places = {name: place for name, place in band.places.items() if name in stations}
