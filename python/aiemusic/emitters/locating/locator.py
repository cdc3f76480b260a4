"""Which bearings belong to which emitter, and where each emitter is."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ...dsp.calibration import Calibration, as_calibration
from ...dsp.checks import positive
from ..heading import turn_deg
from ..limits import checked_gate_hz
from ..observer import Heard as Unplaced
from ..observer import Observer
from ..pulses.words import PulseWords
from ..self_calibration import UNFIT, SelfCalibration
from ..station import Station
from .bearings import LineOfBearing, likelihood, rays_of, resolve
from .earth import FlatMap, Real, compass_deg, toward
from .plane import BIAS_DEG, HAND_HELD, SAME_SIGMAS, STATED, Found, checked_bias_deg, explain
from .rays import CrossFix, ErrorPrior, NoFix, refine
from .sightings import MAX_SLOTS, BandLines, Line, Memory, Sighting

MAX_RANGE_M = 5e6  # on a flat map, bearings that cross further off may be anywhere
FLAT_M = 5e3  # this near its centre, the map bends no bearing that matters
LEAST_SIGNATURES = 20  # fewer may be a stray part of a signal's spectrum, and blame no array
RECENT_S = 120.0  # a receiver may have been retuned since a signal was heard
MAX_FIXES = 32  # kept for one frequency
# The last solution stands until this share of the lines are new, or have moved by this many sigmas.
UNCHANGED_SHARE, UNCHANGED_SIGMAS = 0.03, 0.02
WINDOW_S, HISTORY_S, FREQ_GATE_HZ = 2.0, 3600.0, 1e3  # the defaults
# Work is reckoned from the data and never timed, so that a replay gives the same answers. These are
# the costs on one core of a slow computer: of a band's turn, and of each sighting that it averages;
TURN_S, SIGHTING_S = 5e-4, 1e-5
# and of a solution, by the root of its number of lines, and for each value in a signature.
LINES_S, VALUE_S = 2.5e-3, 6e-4
CORES, MAX_CREDIT_S = 0.035, 0.2  # the work that a second of the stream pays for, and can save up
FAVOURED_TURNS = 10

Heard = dict[Line, Sighting]


@dataclass(frozen=True)
class Fix:
    """Where one emitter was at one moment. The ellipse holds it 95 times in 100."""

    fix: int  # its identity, from 1, never used twice
    state: str  # "new", "updated", or "withdrawn" when later bearings show that it was wrong
    time_s: float
    freq_hz: float
    latitude_deg: float
    longitude_deg: float
    major_m: float  # half the long axis
    minor_m: float  # half the short axis
    major_bearing_deg: float  # of the long axis, clockwise from north, in [0, 180)
    num_bearings: int  # one for each place that it was seen from
    stations: str  # their names, joined by ", "
    confidence: float = math.nan  # the probability that an emitter is here, against other places
    evidence_db: float = math.nan  # how much likelier it makes its bearings than chance does
    speed_m_s: float = 0.0  # of an emitter that a moving station has seen to move
    course_deg: float = math.nan  # clockwise from north

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers and text, as the message ports take them."""
        return dict(vars(self))

    def sigmas_to(self, latitude_deg: float, longitude_deg: float) -> float:
        """How far a place is from it, in standard errors. The ellipse is at 2.45."""
        shape = CrossFix(
            0, 0, self.major_m, self.minor_m, self.major_bearing_deg, *np.empty((2, 0))
        )
        return float(shape.sigmas_to(self._flat.project(latitude_deg, longitude_deg)[0]))

    def outline(self) -> tuple[Real, Real]:
        """Latitudes and longitudes around the ellipse, anticlockwise and closed."""
        turn = np.radians(np.arange(0, 361, 5) % 360)
        shape_m = self.major_m * np.cos(turn) + 1j * self.minor_m * np.sin(turn)
        return self._flat.places(shape_m * toward(self.major_bearing_deg))

    @property
    def _flat(self) -> FlatMap:
        return FlatMap(self.latitude_deg, self.longitude_deg)


Placed = tuple[Fix, list[LineOfBearing]]


@dataclass
class _Progress:
    """How far one band has been solved."""

    time_s: float = math.nan  # of its last finished interval
    heard: Heard = field(default_factory=dict)  # what the last solution came from
    is_stale: bool = False  # whether anything has changed since, however little
    bearings: list[LineOfBearing] = field(default_factory=list)  # the directions that those allow
    arrays: dict[str, SelfCalibration] = field(default_factory=dict)
    found: list[Placed] = field(default_factory=list)  # the solution
    known: dict[int, Placed] = field(default_factory=dict)
    reason: str = ""


class Locator:
    """Finds emitters from the bearings of several stations, or of one that moves.

    Args:
        interval_s: each emitter's fix is updated this often, in the bearings' own time.
        window_s: bearings from different stations, this close in time, may be of one emitter.
        history_s: a moving station's bearings count for this long after it took them.
        freq_gate_hz: frequencies this close are the same. `math.inf` ignores frequency.
        bias_deg: the standard deviation of each station's steady error.
        station: places what comes with no position, such as words and listed emitters. With its
            `array`, words are located by their signatures.
        calibration: of that array.

    Attributes:
        cores: about how much of a core its solutions may take, in the bearings' own time. If that
            is too little, the frequencies take turns. `math.inf` solves each in every interval.
        favourite_hz: the frequency that then gets ten turns for each of another's, or NaN.
    """

    def __init__(
        self,
        interval_s: float = 1.0,
        window_s: float = WINDOW_S,
        history_s: float = HISTORY_S,
        freq_gate_hz: float = FREQ_GATE_HZ,
        bias_deg: float = BIAS_DEG,
        station: Station | None = None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
    ) -> None:
        self.interval_s = positive("interval_s", interval_s)
        self.window_s = positive("window_s", window_s)
        self.history_s = positive("history_s", history_s)
        self.bias_deg = checked_bias_deg(bias_deg)
        self.freq_gate_hz = checked_gate_hz(freq_gate_hz)
        if not isinstance(station, Station | None):
            raise ValueError(f"station must be a Station, got {station!r}")
        self.observer = Observer(station or Station(), as_calibration(calibration))
        self.unchanged_share = UNCHANGED_SHARE  # more saves time where only the last fixes matter
        self.cores, self.favourite_hz = CORES, math.nan
        self._identities = 0
        self.reset()

    def reset(self) -> None:
        """Forgets every bearing and fix. No identity is used twice."""
        self._memory = Memory(self.interval_s, self.history_s, self.freq_gate_hz, self.bias_deg)
        self.observer.reset()
        self._progress: WeakKeyDictionary[BandLines, _Progress] = WeakKeyDictionary()
        self._open: dict[BandLines, float] = {}  # the last time of each in the unfinished interval
        # Each of these waits for its turn, and has done for so many intervals.
        self._waiting: WeakKeyDictionary[BandLines, int] = WeakKeyDictionary()
        self._slot = self._latest_slot = -math.inf
        self._credit_s = 0.0

    @property
    def fixes(self) -> list[Fix]:
        """Each emitter's latest fix, the best supported first."""
        return ranked(fix for done in self._progress.values() for fix, _ in done.known.values())

    @property
    def sightings(self) -> list[Sighting]:
        """The bearings behind `fixes`, and the latest at each frequency: one for each line."""
        behind: dict[Line | None, Sighting] = {}
        for progress in self._progress.values():
            behind |= {b.line: b.sighting for _, used in progress.known.values() for b in used}
            behind |= {b.line: b.sighting for b in progress.bearings if b.share == 1}
        return sorted(behind.values(), key=lambda sighting: sighting[:4])

    def behind(self, fix: Fix) -> list[Sighting]:
        """The bearings that this emitter's latest fix rests on: one for each place."""
        known = (p.known[fix.fix] for p in self._progress.values() if fix.fix in p.known)
        return [bearing.sighting for _, used in known for bearing in used]

    def likelihood(
        self,
        latitude_deg: ArrayLike,
        longitude_deg: ArrayLike,
        blur_m: float = 0.0,
        near_hz: float | None = None,
    ) -> dict[float, Real]:
        """For each frequency, the log-likelihood ratio of an emitter at each of these places.

        The coordinates broadcast, so a column and a row give a grid. Make `blur_m` about the size
        of its cells, or a narrow peak may fall between them. With `near_hz`, only the frequency
        nearest to it is worked out.
        """
        flat = FlatMap.around(*np.broadcast_arrays(latitude_deg, longitude_deg))
        points_m = flat.project(latitude_deg, longitude_deg)[0]
        bands = {b.freq_hz: p.bearings for b, p in self._progress.items() if p.bearings}
        wanted = bands if near_hz is None else sorted(bands, key=lambda hz: abs(hz - near_hz))[:1]
        return {hz: likelihood(rays_of(flat, bands[hz]), points_m, blur_m) for hz in wanted}

    @property
    def self_calibrations(self) -> dict[str, SelfCalibration]:
        """For each station whose array has proved to be off, the surest of the latest cures."""
        latest_s = max((progress.time_s for progress in self._progress.values()), default=0.0)
        cures = [
            (progress.time_s > latest_s - RECENT_S, -cure.misfit, name, cure)
            for progress in self._progress.values()
            for name, cure in progress.arrays.items()
            if cure.fits and cure.response is not None
        ]
        return {name: cure for *_, name, cure in sorted(cures, key=lambda item: item[:2])}

    @property
    def reasons(self) -> dict[float, str]:
        """For each frequency, why it has no fix, or no further one, or what a fix assumes."""
        doubts = ((b, p) for b, p in self._progress.items() if p.found or not p.known)
        return {band.freq_hz: progress.reason for band, progress in doubts if progress.reason}

    def feed(self, bearings: Iterable[Sighting | Unplaced] | PulseWords) -> list[Fix]:
        """The fixes of the intervals that these complete.

        Each is a `Sighting`, a track's dictionary, a log's row, `PulseWords` or a `ListedEmitter`.
        Those with no position or true bearing are skipped. Those with no time count as together.
        """
        news = []
        for given in [bearings] if isinstance(bearings, PulseWords) else bearings:
            is_placed = isinstance(given, Mapping) and given.get("latitude_deg") is not None
            is_placed |= isinstance(given, Sighting)
            news += self._take([given] if is_placed else self.observer.feed([given]))  # type: ignore[list-item]
        return news

    update = feed  # the name in the manual of 0.2.0

    def _take(self, bearings: Iterable[Any]) -> list[Fix]:
        news = []
        for given in bearings:
            sighting = given if isinstance(given, Sighting) else Sighting.of(given)
            if sighting is None or not sighting.is_placed:
                continue
            if not math.isfinite(sighting.time_s):
                sighting = sighting._replace(time_s=0.0)
            if (slot := sighting.time_s // self.interval_s) != self._slot:
                self._slot, passed = slot, 0.0
                if not -MAX_SLOTS <= slot - self._latest_slot <= 0:  # a late station earns nothing
                    passed, self._latest_slot = abs(slot - self._latest_slot), slot
                news += self._work(min(passed, MAX_SLOTS) * self.interval_s)
            band = self._memory.band(sighting)
            self._memory.add(band, sighting)
            self._open[band] = sighting.time_s
        return news

    def flush(self, pause_s: float = math.inf) -> list[Fix]:
        """Uses every bearing so far, as at the end of a stream, or as far as a pause allows."""
        news = self._take(self.observer.flush())
        for band in (band for band, progress in self._progress.items() if progress.is_stale):
            self._waiting.setdefault(band, 0)
        news += self._work(pause_s, is_last=True)
        if pause_s == math.inf and self.self_calibrations:  # which are final only now
            for band, progress in self._progress.items():
                if not all(shown.fits for shown in progress.arrays.values()):
                    self._waiting[band] = 0
            news += self._work(pause_s, is_last=True)
        return news

    def _work(self, passed_s: float, is_last: bool = False) -> list[Fix]:
        """Ends the interval, and gives turns to as many bands as the time that passed pays for."""
        for band, time_s in self._open.items():
            self._progress.setdefault(band, _Progress()).time_s = time_s
            self._waiting.setdefault(band, 0)
        self._open, news, cures = {}, [], self.self_calibrations
        self._credit_s = min(self._credit_s, MAX_CREDIT_S) + (passed_s and passed_s * self.cores)
        waits = {
            b: (1 + n) * FAVOURED_TURNS ** b.holds(self.favourite_hz)
            for b, n in self._waiting.items()
        }
        for band in sorted(waits, key=waits.__getitem__, reverse=True):
            self._waiting[band] += 1
            if self._credit_s > 0:
                del self._waiting[band]
                news += self._solve(band, cures, is_last)
        return news

    def _solve(
        self, band: BandLines, cures: dict[str, SelfCalibration], is_last: bool
    ) -> list[Fix]:
        """The last answer depends on the bearings alone, not on when earlier ones were solved."""
        progress = self._progress[band]
        time_s, progress.is_stale = progress.time_s, True
        heard = band.heard(time_s, self.window_s, self.history_s)
        self._credit_s -= TURN_S + SIGHTING_S * sum(len(line.slots) - 1 for line in heard)
        if is_last or self._changes(heard, progress.heard) > self.unchanged_share * len(heard):
            progress.heard, progress.is_stale = heard, False
            progress.bearings, progress.arrays = resolve(heard, band.freq_hz, self.bias_deg, cures)
            progress.found, progress.reason = _find(progress.bearings)
            self._credit_s -= _cost_s(heard)
            used = {bearing.sighting.station for bearing in progress.bearings}
            for name in progress.arrays:
                if name not in used and band.count >= LEAST_SIGNATURES:
                    progress.reason = f"station {name!r} is not used: {UNFIT}"
            if len({line.place for line in heard}) < 2 <= len(band.places):
                progress.reason = (
                    f"no two stations heard it within {self.window_s:g} s of each other; "
                    "check their clocks, or widen the window"
                )
        found = [(replace(f, time_s=time_s, freq_hz=band.freq_hz), b) for f, b in progress.found]
        return self._identify(progress.known, found, heard, time_s)

    def _changes(self, heard: Heard, before: Heard) -> int:
        """How many lines have come, gone or moved. None do for most of a fixed site's day."""
        pairs = ((heard[line], before[line]) for line in heard.keys() & before.keys())
        return len(heard.keys() ^ before.keys()) + sum(
            math.hypot(turn_deg(now.bearing_deg, then.bearing_deg), now.sigma_deg - then.sigma_deg)
            > UNCHANGED_SIGMAS * math.hypot(now.sigma_deg, self.bias_deg)
            for now, then in pairs
            if now is not then
        )

    def _identify(
        self, known: dict[int, Placed], found: list[Placed], heard: Heard, time_s: float
    ) -> list[Fix]:
        """Gives each fix the identity of the earlier one that it follows, and updates `known`."""
        news, unmatched, late_s = [], dict(known), MAX_SLOTS * self.interval_s
        for fix, used in found:
            kin = {k: _kinship(fix, used, *old) for k, old in unmatched.items()}
            identity = max((k for k in kin if kin[k] > 0), key=kin.__getitem__, default=0)
            ahead_s = unmatched.pop(identity)[0].time_s - time_s if identity else 0.0
            if self.interval_s <= ahead_s <= late_s:
                continue  # from a late station, and known better since
            self._identities += not identity
            state = "updated" if identity else "new"
            news.append(replace(fix, fix=identity or self._identities, state=state))
            known.pop(identity, None)
            known[news[-1].fix] = news[-1], used
        places = {line.place for line in heard}
        taken = {bearing.line for _, used in found for bearing in used}
        for identity, (fix, used) in unmatched.items():
            # It was a ghost if its own lines, seen with more, lead elsewhere or nowhere.
            lines = {bearing.line for bearing in used}
            retried = 2 * len(lines & heard.keys()) > len(lines) and time_s >= fix.time_s
            if retried and (lines & taken or len(places) >= len(lines)):
                news.append(replace(known.pop(identity)[0], state="withdrawn", time_s=time_s))
        while len(known) > MAX_FIXES:
            del known[next(iter(known))]
        return news


def ranked(fixes: Iterable[Fix]) -> list[Fix]:
    """The best supported first."""
    return sorted(fixes, key=lambda fix: (-fix.evidence_db, fix.fix))


def _cost_s(heard: Heard) -> float:
    """Of solving for these."""
    size = max((line.source[1] for line in heard), default=0) * (len(heard) > 1)
    return LINES_S * math.sqrt(len(heard)) + VALUE_S * size**2


def _find(bearings: list[LineOfBearing]) -> tuple[list[Placed], str]:
    """The emitters that these show, with no identity yet, and why any other is no fix."""
    if not bearings:
        return [], ""
    flat = FlatMap.around(*zip(*(bearing.sighting.place for bearing in bearings), strict=True))
    prior = STATED if any(b.line and b.line.is_stated for b in bearings) else HAND_HELD
    found, reason = explain(rays_of(flat, bearings), prior)
    near = [one for one in found if abs(one.fit.fix.point_m) <= MAX_RANGE_M]
    if len(near) < len(found):
        reason = f"the bearings cross more than {MAX_RANGE_M / 1e3:,.0f} km away"
    return [_placed(one, flat, bearings, prior) for one in near], reason


def _placed(
    found: Found, flat: FlatMap, bearings: list[LineOfBearing], prior: ErrorPrior
) -> Placed:
    """On the Earth. Bearings are exactly straight only on a map that is centred on the emitter."""
    cross, velocity_m_s = found.fit.fix, found.fit.velocity_m_s
    place = flat.moved_to(cross.point_m)
    if abs(cross.point_m) > FLAT_M and math.isfinite(found.scale) and not velocity_m_s:
        with suppress(NoFix):
            exact = refine(rays_of(place, bearings), 0j, found.scale, prior)
            place = place.moved_to(exact.fix.point_m)
    axis_deg = float(cross.major_bearing_deg - flat.project(*place)[1]) % 180
    used = [bearing for bearing, is_used in zip(bearings, cross.used, strict=True) if is_used]
    fix = Fix(
        fix=0,
        state="",
        time_s=math.nan,
        freq_hz=math.nan,
        **place._asdict(),
        major_m=cross.major_m,
        minor_m=cross.minor_m,
        major_bearing_deg=axis_deg,
        num_bearings=len(used),
        stations=", ".join(sorted({bearing.sighting.station for bearing in used})),
        confidence=float(found.confidence),
        evidence_db=float(found.log_ratio * 10 / math.log(10)),
        speed_m_s=float(abs(velocity_m_s)),
        course_deg=float(compass_deg(velocity_m_s) % 360) if velocity_m_s else math.nan,
    )
    return fix, used


def _kinship(fix: Fix, used: list[LineOfBearing], old: Fix, old_used: list[LineOfBearing]) -> float:
    """Above 0 if they are one emitter: from mostly the same bearings, or at the same place."""
    if used is old_used:
        return 3.0
    ours, theirs = ({(b.line, b.share == 1) for b in some} for some in (used, old_used))
    shared = len(ours & theirs) / min(len(ours), len(theirs))
    if shared > 0.5:
        return 1 + shared
    sigmas = min(a.sigmas_to(b.latitude_deg, b.longitude_deg) for a, b in ((fix, old), (old, fix)))
    return 1 - sigmas / SAME_SIGMAS
