"""Births, deaths, crossings, and which measurement belongs to which emitter."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import gammainc

from ...dsp.checks import positive
from ...dsp.geometry import wrap_deg
from ...stream.report import Report
from .crossing import Crossings
from .plots import MAX_PLOTS, Bearings, Plot, Real, in_band, make_plots
from .scatter import Scatter
from .track import Candidate, Track, turn_deg

BIRTH_CHANCE = 1e-6  # a track starts when noise is this unlikely to have made its bearings,
BIRTH_INTERVALS = 3  # and it has been seen in this many intervals
KEEP_CHANCE = 1e-2
NEIGHBOURHOOD_DEG = 45.0  # stray bearings are counted this far beyond a candidate's own,
CONTRAST = 2.0  # and may be this much denser in one place than on average
MAX_PENDING = 1 << 20  # bearings; an interval with more is closed early


class Tracker:
    """Follows emitters through a stream of reports.

    The bearings of each `interval_s` are averaged into one measurement for each emitter. A track
    takes a measurement within `gate_deg` (plus its own uncertainty) and `freq_gate_hz` of itself,
    and ends after `timeout_s` without one. Times are the stream's, not the clock's.
    """

    def __init__(
        self,
        interval_s: float = 0.05,
        timeout_s: float = 2.0,
        gate_deg: float = 5.0,
        freq_gate_hz: float = 0.0,
    ) -> None:
        self.interval_s = positive("interval_s", interval_s)
        self.timeout_s = positive("timeout_s", timeout_s)
        self.gate_deg = positive("gate_deg", gate_deg)
        if freq_gate_hz not in (0, math.inf):
            positive("freq_gate_hz, unless it is 0 or infinite,", freq_gate_hz)
        self.freq_gate_hz = float(freq_gate_hz)
        if self.timeout_s < BIRTH_INTERVALS * self.interval_s:
            raise ValueError(
                f"timeout_s must be at least {BIRTH_INTERVALS} times interval_s, or no track can "
                f"start; got {timeout_s!r} and {interval_s!r}"
            )
        self._candidates: list[Candidate] = []
        self._crossings = Crossings(self.gate_deg, self.freq_gate_hz)
        self._scatter = Scatter(self.gate_deg)
        self._pending: list[Bearings] = []
        self._pending_count = 0
        self._interval = self._now_s = -math.inf
        self._identities = 0

    @property
    def tracks(self) -> list[Track]:
        """The living tracks, each as of its last update, by identity."""
        living = [c.latest() for c in self._candidates if c.identity]
        return sorted(living, key=lambda track: track.track)

    def update(self, report: Report) -> list[Track]:
        """What happened to the tracks in the intervals that these rows complete."""
        time_s = report.time_s
        if not np.isfinite(time_s).all():
            raise ValueError("the tracker needs a finite time_s for every snapshot")
        if not len(time_s):
            return []
        interval = np.floor(time_s / self.interval_s)
        changes = np.flatnonzero(interval[1:] != interval[:-1]) + 1
        news: list[Track] = []
        for first, last in pairwise([0, *changes.tolist(), len(time_s)]):
            if time_s[first] < self._now_s - BIRTH_INTERVALS * self.interval_s:
                news += self.reset()  # the clock was set back, or a recording began again
            elif interval[first] > self._interval or self._pending_count > MAX_PENDING:
                news += self.flush()
            self._interval = max(self._interval, interval[first])
            self._now_s = max(self._now_s, float(time_s[last - 1]))
            self._pending.append(Bearings.of(report, slice(first, last)))
            self._pending_count += len(self._pending[-1].time_s) + 1
        return news

    def flush(self) -> list[Track]:
        """Uses the bearings of the unfinished interval, as at the end of a stream."""
        if not self._pending:
            return []
        found = self._scatter.widen(Bearings.join(self._pending))
        plots = make_plots(found, self.freq_gate_hz, self.gate_deg)
        self._pending, self._pending_count = [], 0
        return self._bury() + self._follow(plots)

    def reset(self) -> list[Track]:
        """Flushes, then ends every track."""
        news = self.flush()
        news += [c.describe("ended", self._now_s) for c in self._candidates if c.identity]
        self._candidates = []
        self._interval = self._now_s = -math.inf
        return news

    def _bury(self) -> list[Track]:
        """Drops what has had no bearings for the timeout, or no more than noise would give it."""
        since_s = self._now_s - self.timeout_s
        for candidate in self._candidates:
            candidate.forget(since_s)
        news, living = [], []
        for c, strays in zip(self._candidates, self._strays(ignore=3), strict=True):
            stands_out = _chance(c.bearings, strays * c.width_deg) < KEEP_CHANCE
            if (stands_out or c.hidden_s > since_s) if c.identity else c.bearings:
                living.append(c)
            elif c.identity:
                news.append(c.describe("ended", self._now_s))
        self._candidates = living
        return news

    def _follow(self, plots: list[Plot]) -> list[Track]:
        if not plots:
            return []
        tracks = [c for c in self._candidates if c.identity]
        pairs = self._assign(tracks, plots)
        matched = {track: plots[i] for track, i in pairs.items()}
        left = [plot for i, plot in enumerate(plots) if i not in pairs.values()]
        left = [p for p in left if not any(self._is_step(p, q) for q in matched.values())]
        hidden = self._crossings.settle(tracks, matched, left, self._now_s)
        news = [track.describe("coasting", self._now_s) for track in hidden]
        for track, plot in matched.items():
            track.take(plot)
            news.append(track.describe("updated", track.motion.time_s))

        pairs = self._assign([c for c in self._candidates if not c.identity], left)
        for candidate, i in pairs.items():
            candidate.take(left[i])
        fresh = [plot for i, plot in enumerate(left) if i not in pairs.values()]
        room = max(0, MAX_PLOTS - len(self._candidates))
        self._candidates += [
            Candidate(p, self.gate_deg / self.interval_s / 3) for p in fresh[:room]
        ]
        if pairs:
            news += self._confirm(set(pairs))
        return sorted(news, key=lambda track: track.time_s)

    def _assign(self, candidates: list[Candidate], plots: list[Plot]) -> dict[Candidate, int]:
        """The likeliest pairing of candidates with plots (by index) inside their gates."""
        if not candidates or not plots:
            return {}
        time_s, freq_hz, azimuth_deg, _, sigma_deg, width_deg, _, bearings, *_ = np.array(plots).T
        angle_deg, spread_deg, rate_deg_s, own_hz = np.array(
            [
                (*c.motion.predict(self._now_s), c.motion.rate_deg_s, c.plot.freq_hz)
                for c in candidates
            ]
        ).T[:, :, None]
        miss_deg = np.abs(wrap_deg(azimuth_deg - angle_deg - rate_deg_s * (time_s - self._now_s)))
        total_deg = np.hypot(np.minimum(spread_deg, self.gate_deg), sigma_deg)
        allowed = miss_deg < 3 * total_deg + self.gate_deg
        if candidates[0].identity:
            # A track jumps only to what stands out, or stray bearings would drag it about.
            strays = self._strays(ignore=3, near=candidates)[:, None]
            expected = strays * (2 * self.gate_deg + width_deg) * self.interval_s / self.timeout_s
            allowed &= (miss_deg < 4 * total_deg) | (_chance(bearings, expected) < KEEP_CHANCE / 10)
        allowed &= self._in_band(own_hz, freq_hz)
        # Heavy tails allow for a turn; like goes with like, so a stray does not displace a crowd.
        scale_deg = np.hypot(total_deg, self.gate_deg / 5)
        own_bearings = np.array([[c.plot.bearings] for c in candidates])
        cost = 2 * np.log1p((miss_deg / scale_deg) ** 2) + np.log(scale_deg)
        cost += np.maximum(np.log(own_bearings / bearings), 0)
        # Leaving a candidate out has a price, so that a poor pair is not forced on a good one.
        cost = np.where(allowed, cost - 20, 0)
        rows, columns = linear_sum_assignment(cost)
        return {candidates[r]: int(c) for r, c in zip(rows, columns, strict=True) if allowed[r, c]}

    def _is_step(self, plot: Plot, taken: Plot) -> bool:
        """Whether one ends as the other begins: a single emitter that jumped in mid-interval."""
        return bool(
            abs(turn_deg(plot.azimuth_deg, taken.azimuth_deg)) < self.gate_deg
            and plot.bearings + taken.bearings >= 8
            and abs(plot.time_s - taken.time_s) > 1.5 * (plot.spread_s + taken.spread_s)
            and self._in_band(plot.freq_hz, taken.freq_hz)
        )

    def _confirm(self, updated: set[Candidate]) -> list[Track]:
        news = []
        for c, strays in zip(self._candidates, self._strays(), strict=True):
            if c not in updated or c.intervals < BIRTH_INTERVALS:
                continue
            # Any two bearings fit some course, and one stray is assumed where none was seen.
            expected = (strays + CONTRAST / (2 * NEIGHBOURHOOD_DEG)) * c.width_deg
            if _chance(c.bearings - 2, expected) < BIRTH_CHANCE and not self._is_fringe(c):
                self._identities += 1
                c.identity = self._identities
                news.append(c.describe("new", c.motion.time_s))
        return news

    def _is_fringe(self, candidate: Candidate) -> bool:
        """Whether it is only the outliers of a track's own bearings."""
        plot = candidate.plot
        for track in self._candidates:
            if track.identity and self._in_band(track.plot.freq_hz, plot.freq_hz):
                reach_deg = (track.plot.width_deg + plot.width_deg) / 2
                reach_deg += abs(track.motion.rate_deg_s) * self.interval_s
                if 20 * candidate.bearings < track.bearings and track.plot.bearings > 1:
                    reach_deg += track.plot.width_deg / 2
                if abs(track.miss(plot)[0]) < reach_deg:
                    return True
        return False

    def _strays(self, ignore: int = 0, near: list[Candidate] | None = None) -> Real:
        """Recent bearings a degree that belong to no track, around each candidate.

        The `ignore` largest groups are left out: they may be emitters about to be confirmed.
        """
        near = self._candidates if near is None else near
        loose = [c for c in self._candidates if not c.identity]
        if len(loose) <= ignore:
            return np.zeros(len(near))
        (angle_deg, freq_hz, own_id), (loose_deg, loose_hz, loose_id) = (
            np.array([(c.plot.azimuth_deg, c.plot.freq_hz, id(c)) for c in group]).T
            for group in (near, loose)
        )
        reach_deg = NEIGHBOURHOOD_DEG + np.array([[c.plot.width_deg] for c in near])
        beside = np.abs(wrap_deg(angle_deg[:, None] - loose_deg)) < reach_deg
        beside &= self._in_band(freq_hz[:, None], loose_hz) & (own_id[:, None] != loose_id)
        counts = np.sort(beside * np.array([c.bearings for c in loose]), axis=1)
        return counts[:, : len(loose) - ignore].sum(axis=1) * CONTRAST / (2 * NEIGHBOURHOOD_DEG)

    def _in_band(self, a_hz: Real | float, b_hz: Real | float) -> Any:
        return in_band(a_hz, b_hz, self.freq_gate_hz)


def _chance(count: Real | int, expected: Real | float) -> Real:
    """That a Poisson process with this mean gives at least `count`."""
    return np.where(np.greater(count, 0), gammainc(np.maximum(count, 1), expected), 1.0)
