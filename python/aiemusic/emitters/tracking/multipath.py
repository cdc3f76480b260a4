"""Holds one track where moving echoes swing an emitter's bearing to and fro.

With more paths than a small array can fit, the bearing swings by up to ten degrees as their phases
turn. Its error bar tells only part of that, and its errors last for many snapshots. So each
candidate learns its own swing, gathers bearings from that far around, and trusts their mean no
more than the swing allows. The echoes' own directions, which are flagged only part of the time,
are kept from becoming tracks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...dsp.geometry import wrap_deg
from ..heading import turn_deg
from .centroids import CROWDED, MULTIPATH, Centroid, Measurements, Real, pairs_in_band
from .track import Candidate
from .wobble import SETTLE_S, WIDEST_DEG

MOST_UNDERSTATED = 8.0  # a swing larger than this many error bars is several emitters taking turns
REACH = 3.0  # a candidate's bearings lie within this many times its swing
# A direction is an echo's if this share of the bearings within that angle are flagged so.
ECHO_SHARE, ECHO_REACH_DEG = 0.15, 12.0
FLIP_SHARE = 0.2  # of the time, an echo may pass for the direct path,
BLEND_SHARE, BLEND_DEG = 0.1, 45.0  # or, if it is that near, blend with it into one bearing


def widen(
    found: Measurements, candidates: Sequence[Candidate], now_s: float, gate_hz: float
) -> Measurements:
    """The same bearings, with error bars as wide as the swing of the candidate near them."""
    bent = found.status >= MULTIPATH
    swinging = [(c, swing) for c in candidates if (swing := c.wobble.swing_deg)]
    if not len(bent) or not (swinging or bent.any()):
        return found
    swing_deg = np.zeros(len(bent))
    if swinging:
        own_hz, own_deg, own_swing_deg = np.array(
            [(c.last.freq_hz, c.motion.predict(now_s)[0], swing) for c, swing in swinging]
        ).T
        rows, columns = pairs_in_band(found.freq_hz, own_hz, gate_hz)
        apart_deg = np.abs(wrap_deg(found.azimuth_deg[rows] - own_deg[columns]))
        near = apart_deg < (REACH + 1) * own_swing_deg[columns] + REACH * found.sigma_deg[rows]
        np.maximum.at(swing_deg, rows[near], own_swing_deg[columns[near]])
    swing_deg[bent & (swing_deg == 0)] = WIDEST_DEG
    claimed_deg = math.sqrt(np.mean(found.sigma_deg[swing_deg > 0] ** 2)) if swing_deg.any() else 0
    swing_deg = np.minimum(swing_deg, MOST_UNDERSTATED * claimed_deg)
    room_deg = _room_deg(found)
    return found._replace(
        sigma_deg=np.maximum(found.sigma_deg, np.minimum(swing_deg, room_deg / (2 * REACH))),
        status=found.status | (room_deg < BLEND_DEG) * np.uint32(CROWDED),
    )


def is_swing_of(centroid: Centroid, candidate: Candidate) -> bool:
    """Whether it is more of that candidate's bearings, and so no new emitter."""
    if centroid.crowded or not candidate.wobble.is_bent:
        return False
    apart_deg = abs(candidate.miss(centroid)[0])
    return apart_deg < max(centroid.width_deg, candidate.last.width_deg) / 2


def _room_deg(found: Measurements) -> Real:
    """From each bearing to the next in its snapshot, which is another emitter's."""
    room_deg = np.full(len(found.time_s) + 1, np.inf)
    together = (np.diff(found.time_s) == 0) & ~(np.abs(np.diff(found.freq_hz)) > 0)
    room_deg[1:-1][together] = np.abs(wrap_deg(np.diff(found.azimuth_deg)))[together]
    return np.minimum(room_deg[1:], room_deg[:-1])


def note_echoes(echoes: Measurements, candidates: Sequence[Candidate], gate_hz: float) -> None:
    """Counts each echo against the candidates that lie in its direction."""
    own_hz, own_deg = np.reshape(
        [(c.last.freq_hz, c.motion.angle_deg) for c in candidates], (-1, 2)
    ).T
    step = 1 + len(echoes.time_s) * len(candidates) // (1 << 20)
    rows, columns = pairs_in_band(own_hz, echoes.freq_hz[::step], gate_hz)
    near = np.abs(wrap_deg(own_deg[rows] - echoes.azimuth_deg[::step][columns])) < ECHO_REACH_DEG
    for index, count in zip(*np.unique(rows[near], return_counts=True), strict=True):
        candidates[index].wobble.echoes += int(count) * step


def is_echo_of(candidate: Candidate, other: Candidate) -> bool:
    """Whether its bearings are only the other's echo, where that was not recognised."""
    own, theirs = candidate.wobble, other.wobble
    strength = own.bearings * 10 ** ((candidate.last.power_db - other.last.power_db) / 10)
    if not theirs.is_bent or not (other.identity or strength < theirs.bearings):
        return False
    apart_deg = abs(turn_deg(candidate.motion.angle_deg, other.motion.angle_deg))
    if candidate.bearings < BLEND_SHARE * other.bearings and apart_deg < BLEND_DEG:
        return not candidate.last.crowded
    if candidate.bearings < FLIP_SHARE * other.bearings and own.bent > own.bearings / 2:
        return theirs.sigma_deg > 0
    undecided = not theirs.is_settled and candidate.last.time_s - other.last.time_s < SETTLE_S
    return own.echoes > ECHO_SHARE * own.bearings or undecided
