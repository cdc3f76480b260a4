"""One emitter may be heard both as pulses and as a steady signal. It still gets one row."""

from __future__ import annotations

import math

import numpy as np

from ..association import Associator, Gaussians
from .row import ListedEmitter
from .steady import BEARING_DEG, DIRECTION, MAX_SIGMA_DEG

TRANSIENT_DB = 6.0  # a signal that reverses its phase steps by twice its amplitude
MISSED_DB = 3.0  # for the error in the mean power of pulses, when some were missed
ALIKE_BANDS = 4.0  # what is left of pulses has their bandwidth, to within this factor
DIRECTIONS = Associator(DIRECTION)


def without_doubles(
    pulsed: list[ListedEmitter], steady: list[ListedEmitter]
) -> list[ListedEmitter]:
    """Of two rows with one direction, band and time, one may be a part of the other.

    Pulses that are no stronger than a steady signal are its bursts, sweeps or key clicks. A steady
    signal that has no more power than pulses have on average is those that were not taken out.
    """
    parts = set()
    pairs = DIRECTIONS.gate(_directions(pulsed), _directions(steady)) if pulsed and steady else ()
    for k, m in zip(*pairs[:2], strict=True):
        pulses, signal = pulsed[k], steady[m]
        if not _overlap(pulses, signal):
            continue
        narrow_hz, wide_hz = sorted((signal.bandwidth_hz, pulses.bandwidth_hz))
        if pulses.power_db < signal.power_db + TRANSIENT_DB:
            parts.add(pulses.emitter)
        elif wide_hz < ALIKE_BANDS * narrow_hz and _mean_db(signal) < _mean_db(pulses) + MISSED_DB:
            parts.add(signal.emitter)
    return [row for row in (*pulsed, *steady) if row.emitter not in parts]


def _directions(rows: list[ListedEmitter]) -> Gaussians:
    deg = [row.azimuth_deg if math.isnan(row.bearing_deg) else -row.bearing_deg for row in rows]
    sigma_deg = np.fmin([row.sigma_deg for row in rows], MAX_SIGMA_DEG)
    return {DIRECTION.name: (deg, np.hypot(sigma_deg, BEARING_DEG))}


def _overlap(pulses: ListedEmitter, signal: ListedEmitter) -> bool:
    apart_hz = max(
        pulses.freq_low_hz - signal.freq_high_hz, signal.freq_low_hz - pulses.freq_high_hz
    )
    is_together = pulses.first_ns <= signal.last_ns and signal.first_ns <= pulses.last_ns
    is_in_band = apart_hz < max(pulses.bandwidth_hz, signal.bandwidth_hz) / 2
    # A click's measured frequency may lie anywhere in its main lobe.
    return is_together and (is_in_band or apart_hz * pulses.width_s < 1)


def _mean_db(row: ListedEmitter) -> float:
    duty = row.width_s / row.interval_s
    return row.power_db + (10 * math.log10(duty) if 0 < duty < 1 else 0)
