"""An antenna pattern, measured at some azimuths and interpolated between them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import positive

MIN_AZIMUTHS, MAX_AZIMUTHS = 3, 3600
HOLE = 2.5  # times the steps on either side: a gap this wide was left out, not sampled coarsely
MAX_BRIDGED_DEG = 45.0  # a spline across a wider hole is a guess
SAME_DEG = 1e-6


def measured_sector_deg(azimuth_deg: NDArray[np.float64]) -> tuple[float, float] | None:
    """(first, last) of azimuths that ascend within one turn; None if they go all round.

    The sector runs anticlockwise, so `last` may be over 180.
    """
    steps, holes = _holes(azimuth_deg)
    if not holes.any():
        return None
    widest = int(np.argmax(steps * holes))
    first = float(azimuth_deg[(widest + 1) % len(steps)])
    return first, first + 360 - float(steps[widest])


class Pattern:
    """Each element's complex response toward each azimuth. Immutable; call it with any azimuths.

    `real` and `imag` have shape (num_elements, directions), and were measured at `freq_hz`.
    """

    def __init__(
        self, azimuth_deg: ArrayLike, real: ArrayLike, imag: ArrayLike, freq_hz: float | None
    ) -> None:
        angles = np.array(azimuth_deg, float)
        response = np.array(real, float) + 1j * np.array(imag, float)
        if angles.ndim != 1 or response.ndim != 2 or response.shape[1] != len(angles):
            raise ValueError(
                f"response must have shape (num_elements, {angles.size}), a column for each "
                f"azimuth, got {response.shape}"
            )
        if not (np.isfinite(angles).all() and np.isfinite(response).all()):
            raise ValueError("a measured pattern must be finite")
        # A full turn often lists its first direction again as its last.
        turned = (angles + 180) % 360 - 180
        first = np.unique(np.round(turned / SAME_DEG), return_index=True)[1]
        if not MIN_AZIMUTHS <= len(first) <= MAX_AZIMUTHS:
            raise ValueError(
                f"a measured pattern needs {MIN_AZIMUTHS} to {MAX_AZIMUTHS} distinct azimuths, "
                f"got {len(first)}"
            )
        self.azimuth_deg = np.where((angles >= -180) & (angles < 180), angles, turned)[first]
        self.response: NDArray[np.complex128] = response[:, first]
        self.freq_hz = None if freq_hz is None else positive("freq_hz", freq_hz)
        self.azimuth_deg.flags.writeable = self.response.flags.writeable = False
        self.sector_deg = measured_sector_deg(self.azimuth_deg)
        self._check()

    def __call__(self, azimuth_deg: ArrayLike) -> NDArray[np.complex128]:
        """Shape (..., num_elements), of mean power 1 over the table, up to a common phase.

        Outside the sector it holds the value at the nearer edge.
        """
        angles = np.asarray(azimuth_deg, float)
        if self.sector_deg is not None:
            middle = sum(self.sector_deg) / 2
            angles = np.clip((angles - middle + 180) % 360 - 180 + middle, *self.sector_deg)
        return self._spline(angles)

    @cached_property
    def aperture_wavelengths(self) -> float:
        """The length of a line whose steering turns as fast as this pattern does at most."""
        angles, rows = self._knots()
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        slopes = np.linalg.norm(np.diff(unit, axis=0), axis=1) / np.radians(np.diff(angles))
        return float(slopes.max() * np.sqrt(12) / (2 * np.pi))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON; `Pattern(**d)` reads them back."""
        return {
            "azimuth_deg": self.azimuth_deg.tolist(),
            "real": self.response.real.tolist(),
            "imag": self.response.imag.tolist(),
            "freq_hz": self.freq_hz,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[type[Pattern], tuple[Any, ...]]:
        return Pattern, (self.azimuth_deg, self.response.real, self.response.imag, self.freq_hz)

    @cached_property
    def _key(self) -> tuple[bytes, bytes, float | None]:
        # Adding zero makes -0.0 into 0.0.
        return (self.azimuth_deg + 0.0).tobytes(), (self.response + 0j).tobytes(), self.freq_hz

    def _check(self) -> None:
        for angle in self.azimuth_deg[~self.response.any(axis=0)]:
            raise ValueError(f"the measured pattern is zero on every element at {angle:g} degrees")
        steps, holes = _holes(self.azimuth_deg)
        for step in np.sort(steps[holes])[:-1]:
            if step > MAX_BRIDGED_DEG:
                raise ValueError(
                    f"a measured pattern covers one sector, but this one has a second hole of "
                    f"{step:g} degrees; make an array of each sector"
                )
        if self.aperture_wavelengths < 1e-3:
            raise ValueError("the measured pattern is the same in every direction")

    def _knots(self) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
        """Ascending azimuths and their rows, each turned in phase to follow the one before.

        A source that is not locked to the receiver gives each direction a phase of its own.
        """
        start = self.sector_deg[0] if self.sector_deg else self.azimuth_deg[0]
        angles = start + (self.azimuth_deg - start) % 360
        order = np.argsort(angles)
        angles, rows = angles[order], self.response.T[order]
        rows = rows / np.abs(rows).max()
        if self.sector_deg is None:
            angles, rows = np.r_[angles, start + 360], np.r_[rows, rows[:1]]
        turn = np.r_[0, np.cumsum(np.angle(np.sum(rows[1:] * rows[:-1].conj(), axis=1)))]
        if self.sector_deg is None:  # so that the ends meet
            turn -= np.angle(np.exp(1j * turn[-1])) * (angles - start) / 360
        return angles, rows * np.exp(-1j * turn)[:, None] / np.sqrt(np.mean(np.abs(rows) ** 2))

    @cached_property
    def _spline(self) -> Callable[[NDArray[np.float64]], NDArray[np.complex128]]:
        from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

        angles, rows = self._knots()
        if self.sector_deg is not None:
            return CubicSpline(angles, rows)
        return CubicSpline(angles, np.r_[rows[:-1], rows[:1]], bc_type="periodic")


def _holes(azimuth_deg: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The step after each azimuth, and whether nothing was measured there."""
    steps = np.diff(azimuth_deg, append=azimuth_deg[0] + 360)
    beside = np.maximum(np.roll(steps, 1), np.roll(steps, -1))
    return steps, (steps > HOLE * beside) | (steps > 180 - SAME_DEG)
