"""Keeps two emitters' identities while they pass, too close for the array to tell apart.

Near each other two emitters pull on each other's bearings, then show as one bearing between
them. That would bend whichever track took it onto their mean course. So both tracks coast, held
near the common bearing, and come out on the sides that their earlier courses call for.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...dsp.geometry import wrap_deg
from ..heading import turn_deg
from .centroids import Centroid, in_band, pairs_in_band
from .track import Candidate

REACH_GATES = 3.0  # a small array blends emitters that are several gates apart
SLOWEST_DEG_S = 0.2
LONGEST_S = 30.0  # from the blending to the meeting
PATIENCE = 4.0  # they must have parted within this many times as long

Matches = dict[Candidate, Centroid]


@dataclass
class Crossing:
    low: Candidate  # the one that began at the lower azimuth
    high: Candidate
    apart_deg: float  # when they began to blend
    meet_s: float
    give_up_s: float


class Crossings:
    def __init__(self, gate_deg: float, freq_gate_hz: float) -> None:
        self._gate_deg, self._freq_gate_hz = gate_deg, freq_gate_hz
        self._open: list[Crossing] = []

    def settle(
        self, tracks: list[Candidate], matched: Matches, spare: list[Centroid], now_s: float
    ) -> list[Candidate]:
        """Corrects `matched` and `spare`, and returns the tracks that must coast."""
        self._open = [
            c for c in self._open if now_s < c.give_up_s and c.low in tracks and c.high in tracks
        ]
        hidden = self._watch(tracks, matched, spare, now_s)
        for crossing in list(self._open):
            pair = crossing.low, crossing.high
            for centroid in self._between(*pair, spare):  # their common bearing is no new emitter
                spare.remove(centroid)
                if not set(pair) & set(matched):
                    matched[crossing.low] = centroid
            holders = sorted(set(pair) & set(matched), key=lambda t: matched[t].sigma_deg)
            centroids = [matched[track] for track in holders]
            if len(centroids) == 2 and _overlap(*centroids):
                del matched[holders[1]], centroids[1]  # only an outlier of the common bearing
            if len(centroids) == 2:
                self._part(crossing, matched, now_s)
            elif centroids:
                hidden |= _blend(crossing, matched, centroids[0])
        for track in hidden:
            track.hidden_s = now_s
            matched.pop(track, None)
        return [track for track in tracks if track in hidden]

    def _watch(
        self, tracks: list[Candidate], matched: Matches, spare: list[Centroid], now_s: float
    ) -> set[Candidate]:
        """Opens crossings. Returns the tracks that a closing neighbour has pulled aside."""
        pulled = set()
        for low, high, apart_deg in self._neighbours(tracks, now_s):
            closing_deg_s = low.trend_deg_s - high.trend_deg_s
            blur_deg = max(low.last.width_deg, high.last.width_deg) / 2
            if closing_deg_s < max(SLOWEST_DEG_S, apart_deg / LONGEST_S) or any(
                {low, high} == {c.low, c.high} for c in self._open
            ):
                continue
            seen = [track for track in (low, high) if track in matched]
            lost = [t for t in (low, high) if t not in matched and t.is_overdue(now_s)]
            if lost and (seen or self._between(low, high, spare)):
                since_s = lost[0].motion.time_s
                apart_deg += closing_deg_s * (now_s - since_s)
                wait_s = apart_deg / closing_deg_s
                self._open.append(
                    Crossing(low, high, apart_deg, since_s + wait_s, now_s + PATIENCE * wait_s)
                )
                continue
            for track in seen:
                inward_deg = track.miss(matched[track])[0] * (1 if track is low else -1)
                least_deg = 0 if apart_deg < self._gate_deg + blur_deg else apart_deg / 5
                if inward_deg > least_deg and _surprises(track, matched[track]):
                    pulled.add(track)
        return pulled

    def _neighbours(
        self, tracks: list[Candidate], now_s: float
    ) -> list[tuple[Candidate, Candidate, float]]:
        """The pairs close enough to blend: the lower, the higher and the angle between them."""
        freq_hz = np.array([track.last.freq_hz for track in tracks])
        low, high = pairs_in_band(freq_hz, freq_hz, self._freq_gate_hz)
        if len(low) == len(tracks):
            return []
        course_deg, width_deg = np.array(
            [(track.motion.predict(now_s)[0], track.last.width_deg) for track in tracks]
        ).T
        apart_deg = wrap_deg(course_deg[high] - course_deg[low])
        reach_deg = REACH_GATES * self._gate_deg + np.maximum(width_deg[low], width_deg[high]) / 2
        near = np.flatnonzero((low != high) & (apart_deg >= 0) & (apart_deg < reach_deg))
        return [(tracks[low[i]], tracks[high[i]], float(apart_deg[i])) for i in near]

    def _between(
        self, one: Candidate, other: Candidate, centroids: list[Centroid]
    ) -> list[Centroid]:
        return [
            centroid
            for centroid in centroids
            if in_band(centroid.freq_hz, one.last.freq_hz, self._freq_gate_hz)
            and abs(one.miss(centroid)[0]) < 90
            and one.miss(centroid)[0] * other.miss(centroid)[0] < 0
        ]

    def _part(self, crossing: Crossing, matched: Matches, now_s: float) -> None:
        lower, upper = matched[crossing.low], matched[crossing.high]
        apart_deg = turn_deg(upper.azimuth_deg, lower.azimuth_deg)
        if (apart_deg > 0) == (now_s > crossing.meet_s):
            matched[crossing.low], matched[crossing.high] = upper, lower
        if abs(apart_deg) > 1.3 * max(crossing.apart_deg, self._gate_deg):
            self._open.remove(crossing)


def _blend(crossing: Crossing, matched: Matches, centroid: Centroid) -> set[Candidate]:
    """Two tracks have one centroid. Both coast, unless it is plainly one's own."""
    taker, other = sorted((crossing.low, crossing.high), key=lambda track: track not in matched)
    miss_deg, apart_deg = (abs(track.miss(centroid)[0]) for track in (taker, other))
    own = apart_deg > max(5 * miss_deg, centroid.width_deg) and not _surprises(taker, centroid)
    hidden = {other} if own else {taker, other}
    for track in hidden:
        miss_deg = track.miss(centroid)[0]
        if (excess_deg := abs(miss_deg) - crossing.apart_deg) > 0:
            track.motion.shift(math.copysign(excess_deg, miss_deg), crossing.apart_deg / 3)
    return hidden


def _overlap(centroid: Centroid, other: Centroid) -> bool:
    apart_deg = abs(turn_deg(centroid.azimuth_deg, other.azimuth_deg))
    return apart_deg < (centroid.width_deg + other.width_deg) / 2


def _surprises(track: Candidate, centroid: Centroid) -> bool:
    miss_deg, sigma_deg = track.miss(centroid)
    return abs(miss_deg) > 3 * sigma_deg
