"""Boils an interval's bearings, however many, down to one measurement for each emitter."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dsp.result import Result, Status
from ...stream.report import Report

CELL_DEG = 0.25
CELLS = round(360 / CELL_DEG)
MIN_SIGMA_DEG = 1e-3  # noise-free input claims 0
MAX_SIGMA_DEG = 10.0  # a vaguer bearing says nothing of which emitter it came from
UNKNOWN_SIGMA_DEG = 1.0  # for a back end that gives none
SIDELOBE_DB = 12.0
MAX_PLOTS = 1024

Real = NDArray[np.float64]


class Bearings(NamedTuple):
    """A report's usable bearings, one after another."""

    time_s: Real
    freq_hz: Real
    azimuth_deg: NDArray[np.float32]
    elevation_deg: NDArray[np.float32]
    sigma_deg: NDArray[np.float32]
    power_db: NDArray[np.float32]
    status: NDArray[np.uint32]

    @classmethod
    def of(cls, report: Report, rows: slice) -> Bearings:
        result = report.result
        azimuth, sigma = result.azimuth_deg[rows], result.sigma_deg[rows]
        usable = np.isfinite(azimuth) & ~(sigma > MAX_SIGMA_DEG)
        if (poor := np.flatnonzero(result.status[rows] & int(Status.POOR_FIT | Status.WEAK))).size:
            usable[poor] &= ~_sidelobes(result, rows.start + poor)
        found = np.flatnonzero(usable)
        row = found // azimuth.shape[1]
        return cls(
            report.time_s[rows][row],
            report.freq_hz[rows][row],
            azimuth.take(found),
            result.elevation_deg[rows].take(found),
            sigma.take(found),
            result.power_db[rows].take(found),
            result.status[rows][row],
        )

    @classmethod
    def join(cls, parts: list[Bearings]) -> Bearings:
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        whole.sigma_deg[np.isnan(whole.sigma_deg)] = UNKNOWN_SIGMA_DEG
        return whole


def _sidelobes(result: Result, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Asked for more sources than it can resolve, MUSIC makes up the number from sidelobes.

    They are flagged, and are far weaker than the strongest source and hardly above the noise.
    """
    power_db, values = result.power_db[rows], result.eigenvalues[rows]
    noise_db = 10 * np.log10(np.where(values > 0, values, np.inf).min(axis=1))
    strongest_db = np.fmax.reduce(power_db, axis=1)
    return power_db < np.minimum(noise_db + 3, strongest_db - SIDELOBE_DB)[:, None]


class Plot(NamedTuple):
    """The weighted mean of the bearings that lie together."""

    time_s: float
    freq_hz: float
    azimuth_deg: float
    elevation_deg: float
    sigma_deg: float  # of the mean
    width_deg: float  # of the sector that it was gathered from
    power_db: float
    bearings: int
    status: Status  # the flags that most of them carry
    spread_s: float  # the standard deviation of their times


def make_plots(found: Bearings, freq_gate_hz: float, reach_deg: float) -> list[Plot]:
    """Bearings are summed into narrow cells, and only the cells are clustered."""
    if not len(found.time_s):
        return []
    place = (found.azimuth_deg.astype(float) + 180.0) / CELL_DEG
    cell = np.floor(place).astype(np.intp)
    offset_deg = (place - cell) * CELL_DEG
    keys, index = _distinct(_bands(found.freq_hz, freq_gate_hz) * CELLS + cell % CELLS)

    w = np.maximum(found.sigma_deg, MIN_SIGMA_DEG).astype(float) ** -2
    start_s, base_hz = found.time_s[0], found.freq_hz[0]
    t = found.time_s - start_s
    wz, wt = w * offset_deg, w * t
    present = np.bitwise_or.reduce(found.status)
    flags = [flag for flag in Status if flag & int(present)]
    terms = [None, w, wz, wt, wz * offset_deg, wz * t, wt * t]
    terms += [w * (found.freq_hz - base_hz), w * found.elevation_deg, found.power_db]
    terms += [found.status & int(flag) != 0 for flag in flags]
    sums = np.array([np.bincount(index, term, len(keys)) for term in terms], float)

    plots = []
    edges = np.flatnonzero(np.diff(keys // CELLS, prepend=-1, append=-1))
    for band in map(slice, edges[:-1], edges[1:]):
        left_deg, cells = (keys[band] % CELLS).astype(float) * CELL_DEG - 180.0, sums[:, band]
        for members, seed_deg, shift, width_deg in _clusters(left_deg, cells, reach_deg):
            part = cells[:, members]
            n, weight, z, t1, zz, zt, tt, hz, elevation, power, *votes = part.sum(axis=1).tolist()
            # Move each cell's moments from its own left edge to the seed's.
            zz += float(shift @ (2 * part[2] + shift * part[1]))
            z += float(shift @ part[1])
            zt += float(shift @ part[3])
            # Real bearings scatter more than their sigma says; steady motion is no scatter.
            zz, zt, tt = zz - z * z / weight, zt - z * t1 / weight, tt - t1 * t1 / weight
            misfit = zz - (zt * zt / tt if tt > 1e-18 * weight else 0.0)
            plots.append(
                Plot(
                    float(start_s + t1 / weight),
                    float(base_hz + hz / weight),
                    seed_deg + z / weight,
                    elevation / weight,
                    math.sqrt(max(1.0, misfit / n) / weight),
                    width_deg,
                    power / n,
                    round(n),
                    Status(sum(f for f, v in zip(flags, votes, strict=True) if 2 * v > n)),
                    math.sqrt(max(tt, 0.0) / weight),
                )
            )
    return sorted(plots, key=lambda plot: plot.sigma_deg)[:MAX_PLOTS]


def in_band(a_hz: Real | float, b_hz: Real | float, gate_hz: float) -> Any:
    """An unknown frequency matches any; a millihertz allows for rounding."""
    return np.logical_not(np.abs(a_hz - b_hz) > gate_hz + 1e-3)


def _bands(freq_hz: Real, gate_hz: float) -> NDArray[np.intp]:
    """Numbers the runs of frequencies that lie within the gate of their neighbours."""
    if (freq_hz == freq_hz[0]).all() or np.isnan(freq_hz).all():
        return np.zeros(len(freq_hz), np.intp)
    distinct = np.unique(freq_hz)
    return np.searchsorted(distinct[1:][np.diff(distinct) > gate_hz], freq_hz, "right")


def _distinct(key: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """As `np.unique` with its inverse, but without the sort where the keys are dense."""
    if key.max() > 8 * len(key):
        return np.unique(key, return_inverse=True)
    used = np.bincount(key) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[key]


def _clusters(
    left_deg: Real, cells: Real, reach_deg: float
) -> Iterator[tuple[NDArray[np.intp], float, Real, float]]:
    """Members, seed angle, members' angles from the seed, and width; the weightiest first."""
    count, weight = cells[0], cells[1]
    free = np.ones(len(count), bool)
    well_filled = dict(zip(np.rint(left_deg / CELL_DEG).tolist(), count.tolist(), strict=True))

    def smear_deg(seed: int, step: int) -> float:
        """How far well-filled cells run on, as they do when the emitter moves."""
        here, run = round(left_deg[seed] / CELL_DEG), 0
        while run * CELL_DEG < reach_deg:
            beyond = (here + (run + 1) * step + CELLS // 2) % CELLS - CELLS // 2
            if well_filled.get(beyond, 0) < 0.3 * count[seed]:
                break
            run += 1
        return run * CELL_DEG

    for seed in np.argsort(-weight).tolist():
        if not free[seed]:
            continue
        margin_deg = 3 * math.sqrt(count[seed] / weight[seed]) + CELL_DEG
        low, high = -smear_deg(seed, -1) - margin_deg, smear_deg(seed, 1) + margin_deg
        shift = (left_deg - left_deg[seed] + 180.0) % 360.0 - 180.0
        members = np.flatnonzero(free & (shift >= low) & (shift <= high))
        free[members] = False
        yield members, float(left_deg[seed]), shift[members], high - low + CELL_DEG
