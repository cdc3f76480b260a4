"""Joins the bearings that a MUSIC block reports, snapshot by snapshot, into transmissions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..association import Associator, Feature, Real, mean_bearing_deg
from ..pulses.words import NO_EMITTER, PulseWords
from ..transmission import Transmission
from .steady import MAX_SIGMA_DEG

MAX_SIGNALS = 256  # in one block of bearings, the strongest first
LEAST_BEARINGS = 3  # leave no doubt; noise makes one now and then
MOST_MISSED = 1  # snapshots running, within one transmission
# What real antennas add to a bearing's error, from one sub-band to the next.
SUBBAND_DEG = 0.22
DIRECTIONS = Associator(Feature("azimuth_deg", 360, circular=True))


def reported(bearings: PulseWords) -> list[Transmission]:
    """Of one block of time. Those that reach its first or last snapshot are open there."""
    freq_hz, width_hz = np.nan_to_num(bearings.freq_hz), np.nan_to_num(bearings.bandwidth_hz)
    power = 10 ** (np.nan_to_num(bearings.power_db) / 10)
    times_ns, snapshot = np.unique(bearings.time_ns, return_inverse=True)
    period_ns = int(np.diff(times_ns).min()) if len(times_ns) > 1 else 1
    found = []
    for group in islice(_signals(bearings, freq_hz, width_hz, power), MAX_SIGNALS):
        for rows in _bursts(group, snapshot, freq_hz, width_hz[group[0]], power, period_ns / 1e9):
            heard = np.unique(snapshot[rows])
            latest = rows[snapshot[rows] >= heard[len(heard) // 2]]
            centre_hz = float(np.average(freq_hz[rows], weights=power[rows]))
            variance = np.average((freq_hz[rows] - centre_hz) ** 2, weights=power[rows])
            top = rows[power[rows].argmax()]
            transmission = Transmission(
                sample_index=int(bearings.sample_index[rows].min()),
                time_ns=int(times_ns[heard[0]]),
                freq_hz=centre_hz if np.isfinite(bearings.freq_hz[top]) else math.nan,
                bandwidth_hz=math.sqrt(12 * variance + bearings.bandwidth_hz[top] ** 2),
                chirp_rate_hz_s=math.nan,
                power_db=10 * math.log10(power[rows].sum() / len(heard)),
                snr_db=math.nan,
                azimuth_deg=mean_bearing_deg(bearings.azimuth_deg[latest], power[latest]),
                sigma_deg=float(bearings.sigma_deg[top]),
                heading_deg=float(bearings.heading_deg[latest[len(latest) // 2]]),
                status=int(bearings.status[top]),
                emitter=NO_EMITTER,
                end_ns=int(times_ns[heard[-1]]) + period_ns,
                open_start=heard[0] == 0,
                open_end=heard[-1] == len(times_ns) - 1,
                is_doubtful=len(heard) < LEAST_BEARINGS,
            )
            found.append(transmission)
    return found


def _signals(
    bearings: PulseWords, freq_hz: Real, width_hz: Real, power: Real
) -> Iterator[NDArray[np.intp]]:
    """The rows of each signal.

    The strongest takes those in its gate, outward from its own sub-band for as long as they adjoin.
    """
    sigma_deg = SUBBAND_DEG + np.nan_to_num(bearings.sigma_deg).clip(max=MAX_SIGMA_DEG)
    free = np.argsort(freq_hz, kind="stable")
    while len(free):
        top = free[power[free].argmax()]
        sides = ({"azimuth_deg": (bearings.azimuth_deg[r], sigma_deg[r])} for r in (top, free))
        near = np.sort(DIRECTIONS.gate(*sides).measurement)
        # One sub-band may be missing between two, as where a stronger emitter lies.
        run = np.r_[0, np.cumsum(np.diff(freq_hz[free[near]]) > 2.5 * width_hz[top])]
        near = near[run == run[free[near] == top]]
        yield free[near]
        free = np.delete(free, near)


def _bursts(
    rows: NDArray[np.intp],
    snapshot: NDArray[np.intp],
    freq_hz: Real,
    width_hz: float,
    power: Real,
    period_s: float,
) -> list[NDArray[np.intp]]:
    """Parts one direction's rows at its pauses, and where it hops to a neighbouring sub-band."""
    rows = rows[np.argsort(snapshot[rows], kind="stable")]
    heard, first = np.unique(snapshot[rows], return_index=True)
    totals, moments, squares = (
        np.add.reduceat(power[rows] * (freq_hz[rows] - freq_hz[rows[0]]) ** k, first)
        for k in range(3)
    )
    centres_hz = moments / totals
    spread_hz = np.sqrt(max(np.median(squares / totals - centres_hz**2), 0))
    # A snapshot far weaker than its neighbour holds only a brief end, which has no sharp frequency.
    brief_s = period_s * np.exp(-np.abs(np.diff(np.log(totals))))
    hops = np.abs(np.diff(centres_hz)) > width_hz / 3 + 2 * spread_hz + 1 / brief_s
    return np.split(rows, first[1:][hops | (np.diff(heard) > 1 + MOST_MISSED)])
