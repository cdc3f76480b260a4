"""Learns where bearings scatter more than their `sigma_deg` says.

That figure assumes white noise. Fading and narrowband noise add to it on real receivers, and a
tracker that believed it would split one emitter into several.
"""

from typing import Any

import numpy as np

from ...dsp.geometry import wrap_deg
from .centroids import Measurements, Real

SECTOR_DEG, SECTORS = 5.0, 72
RECENT = 96  # bearings looked at in each interval
MEMORY = 0.8  # what remains, after an interval, of the evidence before it
LEAST_EVIDENCE = 2.0  # bearings


class Scatter:
    def __init__(self, gate_deg: float) -> None:
        self._gate_deg = gate_deg
        self._recent = np.empty((4, 0))
        self._sums = np.zeros((3, SECTORS))  # bearings, variance seen, variance claimed

    def widen(self, found: Measurements) -> Measurements:
        """The same bearings, with the excess scatter of their sector in their `sigma_deg`."""
        fields = found.time_s, found.freq_hz, found.azimuth_deg, found.sigma_deg
        self._recent = np.hstack([self._recent, [field[-RECENT:] for field in fields]])[:, -RECENT:]
        self._sums = MEMORY * self._sums + self._evidence(*self._recent)
        count, seen, claimed = np.sum([np.roll(self._sums, step, 1) for step in (-1, 0, 1)], 0)
        understated = (count > LEAST_EVIDENCE) & (seen > 2 * claimed)
        if not understated.any():
            return found
        excess = np.where(understated, seen - claimed, 0) / np.maximum(count, 1)
        return found._replace(
            sigma_deg=np.sqrt(found.sigma_deg**2 + excess[_sector(found.azimuth_deg)])
        )

    def _evidence(self, time_s: Real, freq_hz: Real, azimuth_deg: Real, sigma_deg: Real) -> Real:
        """From three evenly spaced snapshots in a row: their second difference has no motion."""
        times_s, snapshot = np.unique(time_s, return_inverse=True)
        if len(times_s) < 3:
            return np.zeros_like(self._sums)
        apart_deg = wrap_deg(azimuth_deg - azimuth_deg[:, None])
        near = (np.abs(apart_deg) < self._gate_deg) & ~(np.abs(freq_hz - freq_hz[:, None]) > 0)
        gaps_s = np.diff(times_s)
        usable = np.r_[False, np.isclose(gaps_s[1:], gaps_s[:-1], 0.01, 1e-6), False][snapshot]
        bend_deg = np.zeros(len(time_s))
        for step in (-1, 1):
            # With two to choose from, or none, it is not known which is the same emitter.
            beside = near & (snapshot == snapshot[:, None] + step)
            usable &= beside.sum(axis=1) == 1
            bend_deg += (beside * apart_deg).sum(axis=1)
        usable &= (near & (snapshot == snapshot[:, None])).sum(axis=1) == 1
        sector = _sector(azimuth_deg[usable])
        terms = None, bend_deg[usable] ** 2 / 6, sigma_deg[usable] ** 2
        return np.array([np.bincount(sector, term, SECTORS) for term in terms], float)


def _sector(azimuth_deg: Any) -> Any:
    return np.floor(azimuth_deg / SECTOR_DEG).astype(np.intp) % SECTORS
