"""Each segment's signals and their bearings, from the estimator's fit to its tiles."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ...dsp.result import Status
from ..pulses.bearings import OffsetBearings

# A tile counts as the most of these numbers of samples that it has. More would only show how the
# channels' noise levels differ.
SAMPLE_COUNTS = np.array([4, 16, 64, 256])
SECOND_SIGNAL_DB = 17.0  # the weakest that makes a segment mixed; see lib/survey/look-inl.h
# A tile's bearing is an outlier beyond this from the median, plus so many standard errors.
TILE_DEG, TILE_SIGMAS, MAX_SIGMA_DEG = 2.0, 6, 5.0

Columns = dict[str, NDArray[Any]]


def segment_bearings(
    bearings: OffsetBearings,
    segments: NDArray[Any],
    tiles: NDArray[Any],
    covariances: NDArray[Any],
    samp_rate: float,
    bin_hz: float,
) -> Columns:
    """A row for each signal: its `segment`, its `share` of the power there, and its bearing.

    An echo pulls a bearing to a side that changes with frequency. So a wide signal takes the median
    of its tiles' strongest paths. A mixed segment also takes the other signals of that tile.
    """
    found = _fit(bearings, tiles, covariances, samp_rate)
    tile = found["row"]
    segment = np.repeat(np.arange(len(segments)), segments["num_tiles"])[tile]
    order = np.lexsort((-found["power_db"], tile))
    strongest = order[np.diff(tile[order], prepend=-1) > 0]
    central, mean_deg = _medians(segment[strongest], *(found[n][strongest] for n in _BEARING))
    central = strongest[central]
    found["azimuth_deg"][central] = mean_deg

    least_db = np.full(len(tiles), np.inf)
    least_db[tile[central]] = found["power_db"][central] - SECOND_SIGNAL_DB
    is_kept = segments["mixed"][segment] & (found["power_db"] > least_db[tile])
    is_kept[central] = True
    # What is left of the receivers' offsets fits no direction, and a carrier at 0 Hz does.
    bin_width = bin_hz / samp_rate
    is_constant = (segments["bandwidth"] < bin_width) & (np.abs(segments["freq"]) < bin_width / 4)
    is_kept &= ~(is_constant[segment] & (found["status"] & Status.POOR_FIT > 0))
    found["status"][is_constant[segment]] |= np.uint32(Status.AT_DC)
    rows = order[is_kept[order]]
    paths = {name: found[name][rows] for name in (*_BEARING, "status")}
    power = 10 ** (found["power_db"][rows].astype(float) / 10)
    paths["segment"] = segment = segment[rows]
    paths["share"] = power / np.bincount(segment, power)[segment]
    paths["shared"] = np.bincount(segment)[segment] > 1
    # One signal's echoes fill a wide tile's dimensions, and are no overload.
    paths["status"][~segments["mixed"][segment]] &= ~np.uint32(Status.OVERLOADED)
    amplitude = np.sqrt(segments["power"][segment])
    signature = amplitude[:, None] * _principal(covariances[tile[rows]])
    paths["signature"] = np.where(paths["shared"][:, None], np.nan, signature).astype(np.complex64)
    return paths


_BEARING = "azimuth_deg", "sigma_deg"


def _fit(
    bearings: OffsetBearings, tiles: NDArray[Any], covariances: NDArray[Any], samp_rate: float
) -> Columns:
    """Every path but the echoes, with its tile as `row`."""
    kinds = np.searchsorted(SAMPLE_COUNTS[1:], tiles["num_samples"], "right")
    parts = []
    for kind in set(kinds.tolist()):
        rows = np.flatnonzero(kinds == kind)
        offset_hz = tiles["freq"][rows] * samp_rate
        part = bearings.of_bins(covariances[rows], int(SAMPLE_COUNTS[kind]), offset_hz)
        parts.append(part | {"row": rows[part["row"]]})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _medians(
    group: NDArray[np.intp], azimuth_deg: NDArray[Any], sigma_deg: NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Of each run of one group: its most central bearing, and the mean of those that agree."""
    _, first, counts = np.unique(group, return_index=True, return_counts=True)
    place = np.arange(counts.max(initial=1))
    is_there = place < counts[:, None]
    rows = np.where(is_there, first[:, None] + place, 0)
    apart_deg = wrap_deg(azimuth_deg[rows][:, None, :] - azimuth_deg[rows][:, :, None])
    distance = np.sum(np.abs(apart_deg), axis=2, where=is_there[:, None, :])
    central = np.where(is_there, distance, np.inf).argmin(axis=1)
    apart_deg, central = apart_deg[np.arange(len(rows)), central], first + central
    known_deg = np.nan_to_num(sigma_deg).clip(max=MAX_SIGMA_DEG)
    gate_deg = TILE_DEG + TILE_SIGMAS * np.hypot(known_deg[rows], known_deg[central, None])
    agrees = is_there & (np.abs(apart_deg) <= gate_deg)
    return central, azimuth_deg[central] + np.mean(apart_deg, axis=1, where=agrees)


def _principal(covariances: NDArray[Any]) -> NDArray[Any]:
    """Each one's first eigenvector, with a mean square of 1, by the power method."""
    loudest = np.einsum("nii->ni", covariances).real.argmax(axis=1)
    vectors = covariances[np.arange(len(loudest)), :, loudest]
    for _ in range(3):
        vectors = np.einsum("nij,nj->ni", covariances, vectors)
        vectors /= np.sqrt(np.mean(np.abs(vectors) ** 2, axis=1, keepdims=True))
    return np.asarray(vectors)
