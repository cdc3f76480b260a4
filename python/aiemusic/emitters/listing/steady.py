"""Sorts the bearings of what does not pulse into emitters."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ..pulses import PulseWords
from ..subbands import band_of, bearing_gate_deg, joined, mean_bearing_deg
from .intervals import middle
from .row import ListedEmitter

LEAST_BEARINGS = 3  # of a report make an emitter; noise makes one now and then
TURN_DEG_S, MAX_TURN_DEG = 20.0, 3.0  # how far an emitter may move between two blocks
HOP_PAUSE_NS = 0.5e9  # a hopper is silent no longer between two frequencies
MAX_SIGNALS = 256  # in one block of bearings, the strongest first


@dataclass
class SteadySignal:
    row: ListedEmitter
    times_ns: NDArray[np.int64]  # of the snapshots that it was heard in
    count: int  # as many bearings as it is worth
    reach_hz: float  # another in its direction, centred this near, is the same


def signals_in(bearings: PulseWords, are_emitters: bool) -> list[SteadySignal]:
    """Bearings from many snapshots and sub-bands, joined. Or each is an emitter's already."""
    freq_hz, width_hz = np.nan_to_num(bearings.freq_hz), np.nan_to_num(bearings.bandwidth_hz)
    power = 10 ** (np.nan_to_num(bearings.power_db) / 10)
    azimuth_deg, sigma_deg = bearings.azimuth_deg, bearings.sigma_deg
    ends_ns = bearings.time_ns + np.rint(np.nan_to_num(bearings.width_s) * 1e9).astype(np.int64)
    if are_emitters:
        groups = list(np.arange(len(bearings))[:, None])
    else:
        groups = joined(freq_hz, width_hz, azimuth_deg, sigma_deg, power, MAX_SIGNALS)
    signals = []
    for group in groups:
        for rows in _hops(group, bearings.time_ns, freq_hz, width_hz, power):
            times_ns = np.unique(bearings.time_ns[rows])
            centre_hz, variance = band_of(freq_hz[rows], power[rows])
            bandwidth_hz = math.sqrt(12 * variance + width_hz[rows[0]] ** 2)
            known_hz = centre_hz if np.isfinite(bearings.freq_hz[rows[0]]) else math.nan
            latest = rows[bearings.time_ns[rows] >= times_ns[len(times_ns) // 2]]
            row = ListedEmitter(
                emitter=0,
                kind="steady",
                azimuth_deg=mean_bearing_deg(azimuth_deg[latest], power[latest]),
                sigma_deg=middle(sigma_deg[rows]),
                freq_hz=known_hz,
                freq_low_hz=known_hz,
                freq_high_hz=known_hz,
                bandwidth_hz=bandwidth_hz
                if np.isfinite(bearings.bandwidth_hz[rows[0]])
                else math.nan,
                power_db=10 * math.log10(power[rows].sum() / len(times_ns)),
                first_ns=int(times_ns[0]),
                last_ns=int(ends_ns[rows].max()),
            )
            count = LEAST_BEARINGS if are_emitters else len(times_ns)
            signals.append(SteadySignal(row, times_ns, count, bandwidth_hz / 2))
    return signals


def _hops(
    rows: NDArray[np.intp],
    time_ns: NDArray[np.int64],
    freq_hz: NDArray[np.float64],
    width_hz: NDArray[np.float64],
    power: NDArray[np.float64],
) -> list[NDArray[np.intp]]:
    """Neighbouring sub-bands that are filled in turn, not together, are a hopper's: parts them."""
    if not np.ptp(freq_hz[rows]) > 0:
        return [rows]
    _, snapshot = np.unique(time_ns[rows], return_inverse=True)
    centres_hz = np.bincount(snapshot, power[rows] * freq_hz[rows]) / np.bincount(
        snapshot, power[rows]
    )
    wander = band_of(centres_hz, np.bincount(snapshot, power[rows]).astype(float))[1]
    if wander < 0.5 * band_of(freq_hz[rows], power[rows])[1] + 0.1 * width_hz[rows[0]] ** 2:
        return [rows]
    nearest = np.rint((centres_hz - freq_hz[rows[0]]) / width_hz[rows[0]])[snapshot]
    return [rows[nearest == step] for step in np.unique(nearest)]


class SteadySorter:
    def __init__(self, identities: Iterator[int], max_emitters: int) -> None:
        self._identities, self._max_emitters = identities, max_emitters
        self._known: list[SteadySignal] = []  # with identity 0 until heard often enough

    @property
    def rows(self) -> list[ListedEmitter]:
        return [known.row for known in self._known if known.row.emitter]

    def sort(self, signals: list[SteadySignal], resolution_hz: float = 0.0) -> None:
        """Frequencies `resolution_hz` apart, or less, are one."""
        for known in self._known:
            known.times_ns = known.times_ns[:0]
        new = []
        # First those on a known frequency, so that a hopper is told from two that send together.
        for signal in signals:
            same = [k for k in self._beside(signal) if _shares_band(k, signal, resolution_hz)]
            if same:
                _update(same[0], signal, resolution_hz)
            else:
                new.append(signal)
        for signal in new:
            same = [
                known
                for known in self._beside(signal)
                if _shares_band(known, signal, resolution_hz) or _takes_turns(known, signal)
            ]
            if same:
                _update(same[0], signal, resolution_hz)
            else:
                self._known.append(signal)
        now_ns = max((signal.row.last_ns for signal in signals), default=0)
        for known in self._known:
            if not known.row.emitter and known.count >= LEAST_BEARINGS:
                known.row = replace(known.row, emitter=next(self._identities))
        kept = [k for k in self._known if k.row.emitter or now_ns - k.row.last_ns < HOP_PAUSE_NS]
        kept.sort(key=lambda known: (known.row.emitter > 0, known.row.last_ns))
        self._known = kept[-self._max_emitters :]

    def _beside(self, signal: SteadySignal) -> list[SteadySignal]:
        """Those in its direction, the nearest first."""
        rows, new = [known.row for known in self._known], signal.row
        apart_deg = np.abs(wrap_deg([row.azimuth_deg - new.azimuth_deg for row in rows]))
        elapsed_s = np.array([abs(new.last_ns - row.last_ns) / 1e9 for row in rows])
        gate_deg = bearing_gate_deg([row.sigma_deg for row in rows], new.sigma_deg)
        gate_deg += np.minimum(TURN_DEG_S * elapsed_s, MAX_TURN_DEG)
        return [self._known[i] for i in np.argsort(apart_deg) if apart_deg[i] <= gate_deg[i]]


def _shares_band(known: SteadySignal, new: SteadySignal, resolution_hz: float) -> bool:
    reach_hz = known.reach_hz + new.reach_hz + resolution_hz
    old, freq_hz = known.row, new.row.freq_hz
    return not (freq_hz < old.freq_low_hz - reach_hz or freq_hz > old.freq_high_hz + reach_hz)


def _takes_turns(known: SteadySignal, new: SteadySignal) -> bool:
    """A hop falls within a snapshot, so the two may share a few."""
    shared = len(np.intersect1d(known.times_ns, new.times_ns, assume_unique=True))
    together = shared > 0.6 * min(len(known.times_ns), len(new.times_ns))
    return not together and new.row.first_ns - known.row.last_ns < HOP_PAUSE_NS


def _update(known: SteadySignal, new: SteadySignal, resolution_hz: float) -> None:
    old, row = known.row, new.row
    known.count += new.count
    if len(known.times_ns) and not _takes_turns(known, new):
        return  # a weaker part of what was just heard
    known.times_ns = np.union1d(known.times_ns, new.times_ns)
    moved = abs(row.freq_hz - old.freq_hz) > max(known.reach_hz, new.reach_hz) + resolution_hz
    if moved or old.freq_low_hz < old.freq_high_hz:
        low_hz, high_hz = min(old.freq_low_hz, row.freq_hz), max(old.freq_high_hz, row.freq_hz)
        row = replace(row, freq_hz=(low_hz + high_hz) / 2, freq_low_hz=low_hz, freq_high_hz=high_hz)
    known.reach_hz = new.reach_hz
    known.row = replace(
        row,
        emitter=old.emitter,
        first_ns=min(old.first_ns, row.first_ns),
        last_ns=max(old.last_ns, row.last_ns),
    )
