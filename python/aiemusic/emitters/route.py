"""A simulated station's way over the ground, and how emitters at known places look from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..dsp.checks import finite, positive
from ..dsp.geometry import wrap_deg
from ..dsp.scene import Emitter
from .locating.earth import WGS84, FlatMap, compass_deg
from .station import Pose

TURN_S = 4.0  # a corner is rounded over this long


class Route:
    """Drives through the waypoints and round again or, given only one, stands there.

    Args:
        waypoints_deg: (latitude, longitude) of each.
        speed_m_s: along the legs.
        heading_deg: the boresight's while it stands; on the move, clockwise from the course.
    """

    def __init__(self, waypoints_deg: ArrayLike, speed_m_s: float, heading_deg: float) -> None:
        latitude_deg, longitude_deg = checked_places("route_deg", waypoints_deg).T
        self._speed_m_s = positive("speed_m_s", speed_m_s)
        self._heading_deg = finite("heading_deg", heading_deg)
        self._flat = FlatMap(latitude_deg[0], longitude_deg[0])
        self._points_m = np.r_[self._flat.project(latitude_deg, longitude_deg)[0], 0]
        self._along_m = np.r_[0, np.cumsum(np.abs(np.diff(self._points_m)))]

    def at(self, time_s: ArrayLike) -> Pose:
        """Where the station is, and which way it faces."""
        along_m = self._speed_m_s * np.add.outer(time_s, TURN_S * np.linspace(-0.5, 0.5, 9))
        point_m = np.interp(along_m % (self._along_m[-1] or 1.0), self._along_m, self._points_m)
        latitude_deg, longitude_deg = self._flat.places(point_m.mean(axis=-1))
        course_deg = compass_deg(point_m[..., -1] - point_m[..., 0])
        course_deg -= self._flat.project(latitude_deg, longitude_deg)[1]
        return Pose(latitude_deg, longitude_deg, (course_deg + self._heading_deg) % 360)

    def seen(
        self, emitters: Sequence[Emitter], places_deg: np.ndarray, time_s: float, step_s: float
    ) -> list[Emitter]:
        """The emitters as the array sees them for a step from that time.

        An echo's `azimuth_deg` is taken from its direct path, so that it keeps its side.
        """
        pose = self.at([time_s, time_s + step_s])
        moved = []
        for emitter, (latitude_deg, longitude_deg) in zip(emitters, places_deg, strict=True):
            there = [longitude_deg] * 2, [latitude_deg] * 2
            bearing_deg = WGS84.inv(pose.longitude_deg, pose.latitude_deg, *there)[0]
            now_deg, next_deg = wrap_deg(pose.heading_deg - bearing_deg).tolist()
            turn_deg = float(wrap_deg(next_deg - now_deg))
            echoes = [
                replace(echo, azimuth_deg=now_deg + turn_deg / 2 + echo.azimuth_deg)
                for echo in emitter.echoes
            ]
            course = {"azimuth_deg": now_deg, "rate_deg_s": turn_deg / step_s, "limits_deg": None}
            moved.append(replace(emitter, echoes=echoes, **course))  # type: ignore[arg-type]
        return moved


def checked_places(name: str, places_deg: ArrayLike) -> np.ndarray:
    """Shape (places, 2)."""
    try:
        places = np.atleast_2d(np.asarray(places_deg, float))
    except (TypeError, ValueError):
        places = np.empty(0)
    if places.shape[1:] != (2,) or not (np.abs(places) <= [90, 360]).all():
        raise ValueError(f"{name} must be a list of (latitude, longitude), got {places_deg!r}")
    return places
