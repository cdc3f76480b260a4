"""A radar's targets, clustered into objects and tracked from frame to frame."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..dsp.checks import finite, positive
from ..dsp.geometry import direction, wrap_deg
from ..dsp.radar import Targets
from ..dsp.result import Status
from .association import Associator, Feature, Real, TrackScore

MEASURED = "range_m", "velocity_m_s", "azimuth_deg", "elevation_deg"
LINK_SIGMAS = 5.7  # two points of one standard error pass the associator's gate this far apart
LINK_M_S, LINK_BINS = 1.0, 1.5  # points of one object may differ by this much, or by so many bins
ELEVATION_SIGMAS = 3.0  # times the azimuth's, since radars are far wider than they are high
DETECTION_PROBABILITY = 0.8
LEAST_CROSSING_M_S = 10.0  # the prior on a new object's speed across the line of sight
TRACK = np.dtype(
    [
        ("state", float, 6),
        ("covariance", float, (6, 6)),
        ("score", float),
        ("id", int),
        ("points", int),
    ]
)  # The state is a position and a velocity, in the array's axes. A tentative track's id is 0.


class Objects(NamedTuple):
    """An entry for each confirmed object, as the filter estimates it at the frame's time."""

    id: NDArray[np.int64]  # from 1; never used twice
    range_m: Real
    velocity_m_s: Real  # positive away
    azimuth_deg: Real
    elevation_deg: Real  # NaN where the array has no height
    speed_m_s: Real
    course_deg: Real  # the azimuth toward which it moves
    num_points: NDArray[np.int64]  # its targets in this frame; 0 while it coasts


class ObjectTracker:
    """DBSCAN with no least size, then an extended Kalman filter of constant velocity for each.

    Args:
        size_m: targets this close, at a like velocity, are one object.
        acceleration_m_s2: the standard deviation of an object's manoeuvres.
    """

    def __init__(self, size_m: float = 1.0, acceleration_m_s2: float = 5.0) -> None:
        self._size_m = positive("size_m", size_m)
        self._acceleration = positive("acceleration_m_s2", acceleration_m_s2)
        self._scores, self._last_id = TrackScore(), 0
        self.reset()

    def reset(self) -> None:
        """Forgets every object."""
        self._tracks, self._time_s, self._has_height = np.zeros(0, TRACK), math.inf, False

    def feed(self, targets: Targets, time_s: float) -> tuple[Objects, NDArray[np.int64]]:
        """The objects after this frame, and the `id` of each target's object, or 0."""
        if finite("time_s", time_s) < self._time_s:
            self.reset()
        self._predict(max(0, time_s - self._time_s))
        self._time_s = time_s
        self._has_height |= bool(np.isfinite(targets.elevation_deg).any())
        rounds, ranges = (picture := targets.range_doppler).power.shape
        bins = np.abs([picture.range_step_m, picture.velocity_step_m_s])
        spans = *(bins * [ranges, rounds]), 360, 180
        associator = Associator(*map(Feature, MEASURED, spans, [False, False, True, False]))
        used = np.flatnonzero(targets.status & int(Status.CLIPPED | Status.ECHO) == 0)
        cluster, values, sigmas = self._clusters(targets, used, bins, associator)

        tracks, scores = self._tracks, self._scores
        expected, jacobian = _observed(tracks["state"])
        variances = np.einsum("tij,tjk,tik->ti", jacobian, tracks["covariance"], jacobian)
        pairs = associator.gate(_named(expected, np.sqrt(variances)), _named(values, sigmas))
        hit, taken, log_ratio = pairs.one_to_one()
        self._correct(hit, values[taken] - expected[hit], jacobian[hit], sigmas[taken])
        new = np.setdiff1d(np.arange(len(values)), taken)
        evidence = np.full(len(tracks), scores.miss(DETECTION_PROBABILITY))
        evidence[hit] = scores.hit(log_ratio, DETECTION_PROBABILITY, 1 + len(new))
        tracks["score"], tracks["points"] = scores.add(tracks["score"], evidence), 0
        tracks["points"][hit] = np.bincount(cluster)[taken]
        for track in np.flatnonzero(scores.confirms(tracks["score"]) & (tracks["id"] == 0)):
            tracks["id"][track] = self._last_id = self._last_id + 1
        cluster_ids, target_ids = np.zeros(len(values), np.int64), np.zeros(len(targets), np.int64)
        cluster_ids[taken] = tracks["id"][hit]
        target_ids[used] = cluster_ids[cluster]
        kept = tracks[~scores.deletes(tracks["score"], tracks["id"] > 0)]
        self._tracks = np.concatenate([kept, _started(values[new], sigmas[new], spans[1])])
        return self._objects(), target_ids

    def flush(self) -> None:
        """Nothing is held back: `feed` gives each frame's objects at once."""

    def _clusters(
        self, targets: Targets, used: NDArray[np.intp], bins: Real, associator: Associator
    ) -> tuple[NDArray[np.intp], Real, Real]:
        """Each used target's cluster, and the clusters' centroids with their standard errors."""
        values = np.nan_to_num(np.transpose([getattr(targets, name)[used] for name in MEASURED]))
        link_m, link_m_s = np.maximum([self._size_m, LINK_M_S], LINK_BINS * bins)
        size_deg = np.degrees(np.arctan2(self._size_m, values[:, 0]))[:, None] / LINK_SIGMAS
        sigmas = np.empty_like(values)
        sigmas[:, :2] = link_m / LINK_SIGMAS, link_m_s / LINK_SIGMAS
        sigmas[:, 2:] = np.hypot(size_deg, np.outer(targets.sigma_deg[used], [1, ELEVATION_SIGMAS]))
        one, other, _ = associator.gate(_named(values, sigmas), _named(values, sigmas))
        # Still clutter would chain together everything that moves past it.
        is_still = np.abs(values[:, 1]) < bins[1] / 2
        alike = is_still[one] == is_still[other]
        links = coo_matrix((alike[alike], (one[alike], other[alike])), (len(used), len(used)))
        count, cluster = connected_components(links, directed=False)
        weights = (cluster == np.arange(count)[:, None]) * 10 ** (targets.snr_db[used] / 20)
        weights /= weights.sum(axis=1, keepdims=True)
        centres = weights @ values
        centres[:, 2] = np.angle(weights @ np.exp(1j * np.radians(values[:, 2])), deg=True)
        offsets = values - centres[cluster]
        offsets[:, 2] = wrap_deg(offsets[:, 2])
        return cluster, centres, np.sqrt(weights @ (sigmas**2 + offsets**2))

    def _predict(self, step_s: float) -> None:
        motion = np.kron([[1, step_s], [0, 1]], np.eye(3))
        push = self._acceleration * np.array([step_s**2 / 2, step_s])
        self._tracks["state"] = self._tracks["state"] @ motion.T
        moved = motion @ self._tracks["covariance"] @ motion.T
        self._tracks["covariance"] = moved + np.kron(np.outer(push, push), np.eye(3))

    def _correct(self, hit: NDArray[np.intp], residual: Real, jacobian: Real, sigmas: Real) -> None:
        residual[:, 2] = wrap_deg(residual[:, 2])
        shared = jacobian @ self._tracks["covariance"][hit]
        innovation = shared @ jacobian.swapaxes(1, 2) + sigmas[:, None] ** 2 * np.eye(4)
        gain = np.linalg.solve(innovation, shared).swapaxes(1, 2)
        self._tracks["state"][hit] += (gain @ residual[..., None])[..., 0]
        after = self._tracks["covariance"][hit] - gain @ shared
        self._tracks["covariance"][hit] = (after + after.swapaxes(1, 2)) / 2

    def _objects(self) -> Objects:
        tracks = np.sort(self._tracks[self._tracks["id"] > 0], order="id")
        range_m, velocity_m_s, azimuth_deg, elevation_deg = _observed(tracks["state"])[0].T
        motion = tracks["state"][:, 3:]
        return Objects(
            tracks["id"],
            range_m,
            velocity_m_s,
            azimuth_deg,
            elevation_deg * (1 if self._has_height else np.nan),
            np.linalg.norm(motion, axis=1),
            np.degrees(np.arctan2(motion[:, 1], motion[:, 0])),
            tracks["points"],
        )


def _named(values: Real, sigmas: Real) -> dict[str, Any]:
    return {name: (values[:, i], sigmas[:, i]) for i, name in enumerate(MEASURED)}


def _axes(azimuth_deg: Real, elevation_deg: Real) -> Real:
    """Unit vectors along the line of sight, to its left and above it: (objects, 3, 3)."""
    toward, above = (direction(azimuth_deg, elevation_deg + up) for up in (0, 90))
    return np.stack([toward, direction(azimuth_deg + 90), above], axis=1)


def _observed(state: Real) -> tuple[Real, Real]:
    """What a radar would measure of these states, (objects, 4), and its Jacobian."""
    x, y, z = state[:, :3].T
    level_m, range_m = np.hypot(x, y), np.linalg.norm(state[:, :3], axis=1)
    angles_deg = np.degrees([np.arctan2(y, x), np.arctan2(z, level_m)])
    toward, left, above = _axes(*angles_deg).swapaxes(0, 1)
    velocity_m_s = np.sum(toward * state[:, 3:], axis=1)
    jacobian = np.zeros((len(state), 4, 6))
    jacobian[:, 0, :3] = jacobian[:, 1, 3:] = toward
    jacobian[:, 1, :3] = (state[:, 3:] - velocity_m_s[:, None] * toward) / range_m[:, None]
    jacobian[:, 2, :3] = np.degrees(left / level_m[:, None])
    jacobian[:, 3, :3] = np.degrees(above / range_m[:, None])
    return np.transpose([range_m, velocity_m_s, *angles_deg]), jacobian


def _started(values: Real, sigmas: Real, span_m_s: float) -> NDArray[Any]:
    """A tentative track for each cluster. A radar that sees high speeds is made for them."""
    tracks, axes = np.zeros(len(values), TRACK), _axes(values[:, 2], values[:, 3])
    tracks["state"] = (values[:, :2, None] * axes[:, :1]).reshape(-1, 6)
    crossing = np.full((len(values), 2), max(LEAST_CROSSING_M_S, span_m_s / 2))
    across_m = values[:, :1] * np.radians(sigmas[:, 2:])
    for part, widths in enumerate([np.c_[sigmas[:, 0], across_m], np.c_[sigmas[:, 1], crossing]]):
        own = slice(3 * part, 3 * part + 3)
        tracks["covariance"][:, own, own] = axes.swapaxes(1, 2) @ (widths[..., None] ** 2 * axes)
    return tracks
