"""Births, deaths, and which centroid belongs to which emitter."""

from __future__ import annotations

import math
from operator import itemgetter

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import gammainc

from ...dsp.geometry import wrap_deg
from ...dsp.result import Status
from ..heading import turn_deg
from .centroids import (
    MAX_CENTROIDS,
    Centroid,
    Indices,
    Measurements,
    Real,
    centroids_of,
    in_band,
    pairs_in_band,
)
from .crossing import Crossings
from .multipath import is_echo_of, is_swing_of, note_echoes, widen
from .scatter import Scatter
from .track import TIME, Candidate, Update, take

BIRTH_CHANCE = 1e-6  # a track starts when noise is this unlikely to have made its bearings,
BIRTH_INTERVALS = 3  # and it has been seen in this many intervals
BEND_S, MOST_BENDS = 2.0, 4  # a course can bend this often, to fit one more stray each time
KEEP_CHANCE = 1e-2  # a track ends when noise is this likely to have made its bearings
NEWCOMERS = 3  # so many groups of loose bearings beside a track may be emitters, and no strays
STEP_BEARINGS, STEP_SPREADS = 8, 1.5  # enough bearings, far enough apart in time, to tell a step
OUTLIER_SHARE = 0.05  # of a track's bearings may lie far out
NEIGHBOURHOOD_DEG = 45.0  # stray bearings are counted this far beyond a candidate's own,
CONTRAST = 2.0  # and may be this much denser in one place than on average
UNPAIRED_COST = 20.0  # so that a poor pair is not forced on a good one


class Association:
    """The candidates and tracks of one `Tracker`, whose settings it has."""

    def __init__(
        self, interval_s: float, timeout_s: float, gate_deg: float, freq_gate_hz: float
    ) -> None:
        self._interval_s, self._timeout_s = interval_s, timeout_s
        self._gate_deg, self._freq_gate_hz = gate_deg, freq_gate_hz
        self.candidates: list[Candidate] = []
        self._crossings = Crossings(gate_deg, freq_gate_hz)
        self._scatter = Scatter(gate_deg)
        self._now_s = self._began_s = math.inf
        self._identities = 0

    def step(self, found: Measurements, now_s: float) -> list[Update]:
        """What one interval's bearings, or the lack of them, do to the tracks."""
        self._now_s, self._began_s = now_s, min(self._began_s, now_s - self._interval_s)
        news = self._bury()
        is_echo = found.status & int(Status.ECHO) != 0
        direct = self._scatter.widen(found.only(~is_echo))
        direct = widen(direct, self.candidates, now_s, self._freq_gate_hz)
        if is_echo.any():
            note_echoes(found.only(is_echo), self.candidates, self._freq_gate_hz)
        return news + self._follow(centroids_of(direct, self._freq_gate_hz, self._gate_deg))

    def end(self) -> list[Update]:
        """Ends every track."""
        news = [c.describe("ended", self._now_s) for c in self.candidates if c.identity]
        self.candidates, self._began_s = [], math.inf
        return news

    def _bury(self) -> list[Update]:
        """Drops what has had no bearings for too long, or no more than noise would give it."""
        for candidate in self.candidates:
            candidate.forget(self._now_s)
        tracks = [c for c in self.candidates if c.identity]
        bearings, width_deg = np.array([(c.bearings, c.width_deg) for c in tracks]).reshape(-1, 2).T
        expected = self._strays(tracks, NEWCOMERS) * self._counted_s(tracks) * width_deg
        ended = [
            track
            for track, chance in zip(tracks, _chance(bearings, expected).tolist(), strict=True)
            if chance >= KEEP_CHANCE and track.hidden_s <= self._now_s - track.patience_s
        ]
        gone = set(ended)
        self.candidates = [
            c for c in self.candidates if (c not in gone if c.identity else c.bearings)
        ]
        return [track.describe("ended", self._now_s) for track in ended]

    def _follow(self, centroids: list[Centroid]) -> list[Update]:
        if not centroids:
            return []
        tracks = [c for c in self.candidates if c.identity]
        matched, left = self._assign(tracks, centroids)
        left = self._without_steps(left, list(matched.values()))
        hidden = self._crossings.settle(tracks, matched, left, self._now_s)
        news = [track.describe("coasting", self._now_s) for track in hidden]
        take(matched)
        news += [track.describe("updated", track.motion.time_s) for track in matched]

        left = self._without_swings(left, tracks)
        loose = [c for c in self.candidates if not c.identity]
        matched, left = self._assign(loose, left)
        take(matched)
        left = self._without_swings(left, loose)
        doubles = self._merge(loose)
        room = max(0, MAX_CENTROIDS - len(self.candidates))
        rate_sigma_deg_s = self._gate_deg / self._interval_s / 3
        self.candidates += [Candidate(m, rate_sigma_deg_s, self._timeout_s) for m in left[:room]]
        news += self._confirm(
            [c for c in matched if c.intervals >= BIRTH_INTERVALS and c not in doubles]
        )
        return sorted(news, key=itemgetter(TIME))

    def _assign(
        self, candidates: list[Candidate], centroids: list[Centroid]
    ) -> tuple[dict[Candidate, Centroid], list[Centroid]]:
        """The likeliest pairing inside the candidates' gates, and the centroids left over."""
        if not candidates or not centroids:
            return {}, centroids
        now_s, gate_deg = self._now_s, self._gate_deg
        measured = np.array(centroids).T
        known = np.array(
            [
                (
                    c.last.freq_hz,
                    *c.motion.predict(now_s),
                    c.motion.rate_deg_s,
                    c.last.bearings,
                    c.wobble.sigma_deg,
                    c.wobble.is_bent,
                )
                for c in candidates
            ]
        ).T
        rows, columns = pairs_in_band(known[0], measured[1], self._freq_gate_hz)
        _, angle_deg, spread_deg, rate_deg_s, own_bearings, wobble_deg, is_bent = known[:, rows]
        time_s, _, azimuth_deg, _, sigma_deg, width_deg, _, bearings, *_ = measured[:, columns]
        miss_deg = np.abs(wrap_deg(azimuth_deg - angle_deg - rate_deg_s * (time_s - now_s)))
        total_deg = np.hypot(np.minimum(spread_deg, gate_deg), np.maximum(sigma_deg, wobble_deg))
        allowed = miss_deg < 3 * total_deg + gate_deg
        if candidates[0].identity:
            # A track jumps only to what stands out, or stray bearings would drag it about.
            strays = self._strays(candidates, NEWCOMERS)[rows]
            expected = strays * (2 * gate_deg + width_deg) * self._interval_s
            allowed &= (miss_deg < 4 * total_deg) | (_chance(bearings, expected) < KEEP_CHANCE / 10)
        allowed |= (is_bent > 0) & (miss_deg < width_deg / 2)
        # Heavy tails allow for a turn; like goes with like, so a stray does not displace a crowd.
        scale_deg = np.hypot(total_deg, gate_deg / 5)
        cost = 2 * np.log1p((miss_deg / scale_deg) ** 2) + np.log(scale_deg)
        cost += np.maximum(np.log(own_bearings / bearings), 0) - UNPAIRED_COST
        pairs = _cheapest(rows[allowed], columns[allowed], cost[allowed])
        taken = set(pairs.values())
        left = [m for column, m in enumerate(centroids) if column not in taken]
        return {candidates[row]: centroids[column] for row, column in pairs.items()}, left

    def _without_steps(self, left: list[Centroid], taken: list[Centroid]) -> list[Centroid]:
        """Less those that end as a taken one begins: one emitter that jumped in mid-interval."""
        steps = {
            id(one)
            for one, other in self._together(left, taken)
            if abs(turn_deg(one.azimuth_deg, other.azimuth_deg)) < self._gate_deg
            and one.bearings + other.bearings >= STEP_BEARINGS
            and abs(one.time_s - other.time_s) > STEP_SPREADS * (one.spread_s + other.spread_s)
        }
        return [centroid for centroid in left if id(centroid) not in steps]

    def _without_swings(self, left: list[Centroid], owners: list[Candidate]) -> list[Centroid]:
        bent = {id(c.last): c for c in owners if c.wobble.is_bent} if left else {}
        pairs = self._together(left, [c.last for c in bent.values()])
        swings = {id(one) for one, last in pairs if is_swing_of(one, bent[id(last)])}
        return [centroid for centroid in left if id(centroid) not in swings]

    def _merge(self, loose: list[Candidate]) -> set[Candidate]:
        """Drops those that follow only one side of a larger candidate's swing."""
        bent = {id(c.last): c for c in self.candidates if c.wobble.is_bent}
        lasts = [c.last for c in bent.values()]
        doubles = {
            bent[id(one)]
            for one, other in self._together([c.last for c in loose if c.wobble.is_bent], lasts)
            if bent[id(one)].bearings < bent[id(other)].bearings
            and is_swing_of(one, bent[id(other)])
        }
        self.candidates = [c for c in self.candidates if c not in doubles]
        return doubles

    def _together(
        self, some: list[Centroid], others: list[Centroid]
    ) -> list[tuple[Centroid, Centroid]]:
        """The pairs, one from each, that are at one frequency."""
        if not some or not others:
            return []
        own_hz, other_hz = (np.array([m.freq_hz for m in group]) for group in (some, others))
        rows, columns = pairs_in_band(own_hz, other_hz, self._freq_gate_hz)
        return [(some[r], others[c]) for r, c in zip(rows.tolist(), columns.tolist(), strict=True)]

    def _confirm(self, updated: list[Candidate]) -> list[Update]:
        if not updated:
            return []
        bearings, width_deg = np.array([(c.bearings, c.width_deg) for c in updated]).T
        # Any two bearings fit some course, and more do if it has had the time to bend. Strays keep
        # no steady pace, so one that does is spared that.
        free = 2 + np.array(
            [0 if c.is_regular else min(c.span_s // BEND_S, MOST_BENDS) for c in updated]
        )
        # One stray is assumed where none was seen.
        strays = self._strays(updated) * self._counted_s(updated)
        expected = (strays + CONTRAST / (2 * NEIGHBOURHOOD_DEG)) * width_deg
        clear = [
            updated[i] for i in np.flatnonzero(_chance(bearings - free, expected) < BIRTH_CHANCE)
        ]
        freq_hz = np.array([c.last.freq_hz for c in self.candidates] if clear else [])
        news = []
        for candidate in clear:
            beside = np.flatnonzero(in_band(freq_hz, candidate.last.freq_hz, self._freq_gate_hz))
            others = [self.candidates[i] for i in beside if self.candidates[i] is not candidate]
            if candidate.wobble.is_settled and not any(
                self._is_fringe(candidate, other) or is_echo_of(candidate, other)
                for other in others
            ):
                self._identities += 1
                candidate.confirm(self._identities)
                news.append(candidate.describe("new", candidate.motion.time_s))
        return news

    def _is_fringe(self, candidate: Candidate, track: Candidate) -> bool:
        """Whether it is only the outliers of a track's own bearings."""
        if not track.identity:
            return False
        reach_deg = (track.last.width_deg + candidate.last.width_deg) / 2
        reach_deg += 2 * track.wobble.sigma_deg + abs(track.motion.rate_deg_s) * self._interval_s
        if candidate.bearings < OUTLIER_SHARE * track.bearings and track.last.bearings > 1:
            reach_deg += track.last.width_deg / 2
        return abs(track.miss(candidate.last)[0]) < reach_deg

    def _counted_s(self, candidates: list[Candidate]) -> Real:
        """The time over which each one's bearings were gathered."""
        return np.minimum([c.memory_s for c in candidates], self._now_s - self._began_s)

    def _strays(self, near: list[Candidate], ignore: int = 0) -> Real:
        """Bearings a degree and a second that belong to no track, around each of these.

        The `ignore` largest groups count as a few: they may be emitters about to be confirmed.
        """
        loose = [c for c in self.candidates if not c.identity]
        if not loose or not near:
            return np.zeros(len(near))
        (freq_hz, angle_deg, width_deg, own_id), (loose_hz, loose_deg, _, loose_id) = (
            np.array([(c.last.freq_hz, c.last.azimuth_deg, c.last.width_deg, id(c)) for c in cs]).T
            for cs in (near, loose)
        )
        rows, columns = pairs_in_band(freq_hz, loose_hz, self._freq_gate_hz)
        apart_deg = np.abs(wrap_deg(angle_deg[rows] - loose_deg[columns]))
        beside = apart_deg < NEIGHBOURHOOD_DEG + width_deg[rows]
        beside &= own_id[rows] != loose_id[columns]
        rows, columns = rows[beside], columns[beside]
        counts = np.array([c.bearings for c in loose])
        columns = columns[np.lexsort((-counts[columns], rows))]
        rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
        most = np.where(rank < ignore, BIRTH_INTERVALS, np.inf)
        rate_hz = np.minimum(counts[columns], most) / self._counted_s(loose)[columns]
        beside_hz = np.bincount(rows, rate_hz, len(near)).astype(float)
        return beside_hz * CONTRAST / (2 * NEIGHBOURHOOD_DEG)


def _cheapest(rows: Indices, columns: Indices, cost: Real) -> dict[int, int]:
    """Of these pairs, each row and column at most once, for the least cost. Most have no rival."""
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    pairs = dict(zip(rows[alone].tolist(), columns[alone].tolist(), strict=True))
    if not alone.all():
        (row, i), (column, j) = (np.unique(v[~alone], return_inverse=True) for v in (rows, columns))
        table = np.zeros((len(row), len(column)))
        table[i, j] = cost[~alone]
        for r, c in zip(*linear_sum_assignment(table), strict=True):
            if table[r, c]:
                pairs[int(row[r])] = int(column[c])
    return dict(sorted(pairs.items()))


def _chance(count: Real, expected: Real) -> Real:
    """That a Poisson process with this mean gives at least `count`."""
    return np.where(count > 0, gammainc(np.maximum(count, 1), expected), 1.0)
