"""Joins the bearings of neighbouring sub-bands into one for each emitter."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.geometry import wrap_deg

# Two bearings of one emitter differ by under this, plus three standard errors. Real antennas'
# errors change with frequency.
SAME_BEARING_DEG = 1.0
MAX_SIGMA_DEG = 5.0  # a vaguer bearing would join any two emitters

Real = NDArray[np.float64]


def bearing_gate_deg(sigma_deg: Any, other_deg: Any) -> Any:
    """How far apart two bearings of one emitter may be. An unknown error counts as none."""
    known = [np.minimum(np.fmax(s, 0), MAX_SIGMA_DEG) for s in (sigma_deg, other_deg)]
    return SAME_BEARING_DEG + 3 * np.hypot(*known)


def mean_bearing_deg(azimuth_deg: Real, weights: Real) -> float:
    """Of bearings that lie close together, on either side of 180 degrees too."""
    centre = azimuth_deg[weights.argmax()]
    return float(wrap_deg(centre + wrap_deg(azimuth_deg - centre) @ weights / weights.sum()))


def joined(
    freq_hz: Real, width_hz: Real, azimuth_deg: Real, sigma_deg: Real, power: Real, most: int
) -> list[NDArray[np.intp]]:
    """Sorts bearings, each from a sub-band of this centre and width, into emitters.

    The strongest takes those with its bearing, outward from its own sub-band for as long as they
    adjoin, and then the strongest of the rest does. Gives the rows of each of at most so many,
    its strongest first.
    """
    order = np.argsort(freq_hz, kind="stable")
    free = np.ones(len(order), bool)
    groups: list[NDArray[np.intp]] = []
    while free.any() and len(groups) < most:
        top = int(np.where(free, power, -1).argmax())
        apart_deg = np.abs(wrap_deg(azimuth_deg - azimuth_deg[top]))
        rows = order[(free & (apart_deg <= bearing_gate_deg(sigma_deg, sigma_deg[top])))[order]]
        # One sub-band may be missing between two, as where a stronger emitter lies.
        run = np.r_[0, np.cumsum(np.diff(freq_hz[rows]) > 2.5 * width_hz[top])]
        rows = rows[run == run[rows == top]]
        free[rows] = False
        groups.append(rows[np.argsort(-power[rows], kind="stable")])
    return groups


def band_of(freq_hz: Real, power: Real) -> tuple[float, float]:
    """The mean frequency of these sub-bands' power, and its variance about that."""
    mean_hz = float(freq_hz @ power / power.sum())
    return mean_hz, float((freq_hz - mean_hz) ** 2 @ power / power.sum())
