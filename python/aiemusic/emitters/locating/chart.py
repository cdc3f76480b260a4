"""What a map shows, laid out in metres, for the window, the picture and the files alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .bearings import LineOfBearing, likelihood, rays_of
from .earth import FlatMap, Points, Real, toward
from .locator import Fix
from .plane import BIAS_DEG
from .rays import Rays
from .sightings import Sighting

LEAST_SPAN_M = 1000.0  # around a lone station
MARGIN = 0.15
MAX_HEAT_BANDS = 8  # which keeps the heat map quick enough for a window


@dataclass(frozen=True)
class Chart:
    """Points are east + j north."""

    flat: FlatMap
    rays: Rays
    freq_hz: Real  # of each ray
    paths_m: dict[str, Points]  # each station's places, the latest last
    fixes_m: Points
    outlines_m: list[Points]
    corners_m: tuple[complex, complex]  # south-west and north-east, with all of it between

    @classmethod
    def of(
        cls, sightings: Sequence[Sighting], fixes: Sequence[Fix], flat: FlatMap | None = None
    ) -> Chart:
        """There must be a sighting or a fix. Without `flat`, the first is the map's centre."""
        sightings = sorted(sightings, key=lambda sighting: sighting.time_s)
        first = (sightings or fixes)[0]
        flat = flat or FlatMap(first.latitude_deg, first.longitude_deg)
        rays = rays_of(flat, [LineOfBearing(s, k, BIAS_DEG) for k, s in enumerate(sightings)])
        names = np.array([sighting.station for sighting in sightings], object)
        paths_m = {}
        for name in dict.fromkeys(names):
            path_m = rays.origin_m[names == name]
            paths_m[name] = path_m[np.r_[True, np.diff(path_m) != 0]]
        fixes_m = flat.project([f.latitude_deg for f in fixes], [f.longitude_deg for f in fixes])[0]
        outlines_m = [flat.project(*fix.outline())[0] for fix in fixes]
        points_m = np.concatenate([rays.origin_m, *outlines_m])
        low, high = (complex(f(points_m.real), f(points_m.imag)) for f in (np.min, np.max))
        room_m = MARGIN * abs(high - low) if fixes else max(abs(high - low) / 2, LEAST_SPAN_M / 2)
        corners_m = low - room_m * (1 + 1j), high + room_m * (1 + 1j)
        freq_hz = np.array([sighting.freq_hz for sighting in sightings])
        return cls(flat, rays, freq_hz, paths_m, fixes_m, outlines_m, corners_m)

    @property
    def reach_m(self) -> float:
        """A line this long crosses the whole chart."""
        return abs(self.corners_m[1] - self.corners_m[0])

    @property
    def unit(self) -> tuple[float, str]:
        """The grid's, in metres and by name."""
        return (1e3, "km") if self.reach_m > 3e3 else (1.0, "m")

    @property
    def origin(self) -> str:
        return f"0, 0 is {self.flat.latitude_deg:.5f}°, {self.flat.longitude_deg:.5f}°"

    def lines_m(self, length_m: float, mirrors: bool = False) -> Points:
        """Both ends of each bearing, or of each mirror that there is: shape (lines, 2)."""
        angle_deg = self.rays.mirror_deg if mirrors else self.rays.bearing_deg
        known = np.isfinite(angle_deg)
        return self.rays.origin_m[known, None] + np.outer(toward(angle_deg[known]), [0, length_m])

    def geodesic(self, sighting: Sighting, count: int) -> tuple[Real, Real]:
        """Latitudes and longitudes along a bearing."""
        along_m = np.linspace(0, self.reach_m, count) * toward(sighting.bearing_deg)
        return FlatMap(sighting.latitude_deg, sighting.longitude_deg).places(along_m)

    def heat(self, low_m: complex, high_m: complex, shape: tuple[int, int]) -> Real:
        """The log-likelihood of an emitter in each cell, from 0 to 1. Rows run north.

        Each frequency has its own scale, and a cell shows the highest.
        """
        north_m, east_m = (
            low + (np.arange(count) + 0.5) * (high - low) / count
            for count, low, high in zip(
                shape, (low_m.imag, low_m.real), (high_m.imag, high_m.real), strict=True
            )
        )
        heat, cell_m = np.zeros(shape), (high_m - low_m).real / shape[1]
        grid_m = east_m + 1j * north_m[:, None]
        band = np.unique(np.nan_to_num(self.freq_hz), return_inverse=True)[1]
        for number in np.argsort(-np.bincount(band))[:MAX_HEAT_BANDS]:
            score = likelihood(self.rays[band == number], grid_m, cell_m)
            heat = np.maximum(heat, (score - score.min()) / (np.ptp(score) or 1.0))
        return heat


def caption(fix: Fix) -> str:
    """Its number, frequency, position and error, on two lines."""
    tuned = f" · {round(fix.freq_hz / 1e6, 4):.10g} MHz" if np.isfinite(fix.freq_hz) else ""
    place = f"{fix.latitude_deg:.5f}°, {fix.longitude_deg:.5f}°"
    moving = f" · moving at {fix.speed_m_s:.1f} m/s" if fix.speed_m_s else ""
    return f"F{fix.fix}{tuned}{moving}\n{place} ±{fix.major_m:,.0f} m"
