"""Where the antennas are, and what they see of a plane wave.

Boresight is +x, +y is to the left and +z is up. Azimuth runs from +x toward +y.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import positive, whole_number
from .pattern import Pattern

SPEED_OF_LIGHT_M_S = 299_792_458.0
MAX_ELEMENTS = 256
FREQUENCY_TOLERANCE = 0.005  # of the carrier: how far from it a measurement still holds


def wrap_deg(angle_deg: ArrayLike) -> NDArray[np.float64]:
    """The same angles in [-180, 180)."""
    return (np.asarray(angle_deg, float) + 180.0) % 360.0 - 180.0


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> NDArray[np.float64]:
    """Unit vectors toward the sources, shape (..., 3)."""
    az, el = np.radians(azimuth_deg), np.radians(elevation_deg)
    level = np.cos(el)
    x = level * np.cos(az)
    u = np.empty((*np.shape(x), 3))
    u[..., 0], u[..., 1], u[..., 2] = x, level * np.sin(az), np.sin(el)
    return u


def flat_normal(points_wavelengths: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The normal of the line (2-D points) or plane (3-D) that they lie in, if there is one.

    Surveyed positions are never exact, and a few hundredths of a wave cannot tell front from
    back, so that much still counts as flat. The normal points up, else forward, else left.
    """
    centred = points_wavelengths - points_wavelengths.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T
    thickness, width = np.ptp(centred @ axes[:2].T, axis=0)
    if thickness > 0.05 * min(1.0, width):
        return None
    normal = axes[0]
    preference = [2, 0, 1] if len(normal) == 3 else [0, 1]
    return normal * next(np.sign(normal[i]) for i in preference if abs(normal[i]) > 0.05)


class Array:
    """Antenna positions, shape (num_elements, 3), and the carrier frequency. Immutable.

    `freq_hz` is None for an array given in wavelengths alone; its positions then count one
    metre to the wavelength, and it does not follow a retune. `pattern` is for `measured`.
    """

    def __init__(
        self,
        positions_m: ArrayLike,
        freq_hz: float | None,
        pattern: Pattern | dict[str, Any] | None = None,
    ) -> None:
        positions = np.array(positions_m, float)
        if positions.ndim != 2 or positions.shape[1] != 3:
            raise ValueError(
                f"positions_m must have shape (num_elements, 3), got {positions.shape}"
            )
        whole_number("num_elements", len(positions), 2, MAX_ELEMENTS)
        if not np.isfinite(positions).all():
            raise ValueError("positions_m must be finite")
        self._pattern = Pattern(**pattern) if isinstance(pattern, dict) else pattern
        if self._pattern is not None:
            if positions.any() or len(self._pattern.response) != len(positions):
                raise ValueError("a measured pattern takes no positions; use Array.measured")
        elif not np.ptp(positions, axis=0).any():
            raise ValueError("positions_m puts every element in the same place")
        positions.flags.writeable = False
        self._positions_m = positions
        self._freq_hz = None if freq_hz is None else positive("freq_hz", freq_hz)

    @classmethod
    def ula(
        cls,
        num_elements: int,
        spacing_wavelengths: float | None = None,
        *,
        spacing_m: float | None = None,
        freq_hz: float | None = None,
    ) -> Array:
        """A uniform line along y, element 0 lowest. Half a wave apart unless told otherwise."""
        count = whole_number("num_elements", num_elements, 2, MAX_ELEMENTS)
        if spacing_wavelengths is None and spacing_m is None:
            spacing_wavelengths = 0.5
        step_m = _length_m("spacing", spacing_wavelengths, spacing_m, freq_hz)
        return cls(np.outer(np.arange(count), [0.0, step_m, 0.0]), freq_hz)

    @classmethod
    def uca(
        cls,
        num_elements: int,
        radius_m: float | None = None,
        freq_hz: float | None = None,
        *,
        radius_wavelengths: float | None = None,
        clockwise: bool = False,
    ) -> Array:
        """A uniform circle in the xy plane, element 0 on +x.

        Seen from above, the elements count anticlockwise, or `clockwise` as a KrakenSDR's do.
        """
        count = whole_number("num_elements", num_elements, 3, MAX_ELEMENTS)
        size_m = _length_m("radius", radius_wavelengths, radius_m, freq_hz)
        if clockwise not in (True, False):
            raise ValueError(f"clockwise must be True or False, got {clockwise!r}")
        turn_deg = -360.0 if clockwise else 360.0
        return cls(size_m * direction(np.arange(count) * turn_deg / count) + 0.0, freq_hz)

    @classmethod
    def measured(
        cls, azimuth_deg: ArrayLike, response: ArrayLike, freq_hz: float | None = None
    ) -> Array:
        """Antennas known by their pattern alone, such as crossed loops at one point.

        `response` is complex, (num_elements, directions): what each channel received at
        `freq_hz` from a source at each of `azimuth_deg`, in any order. Each direction may have
        a phase of its own. Bearings are searched only where the pattern was measured.
        """
        values = np.asarray(response, complex)
        pattern = Pattern(azimuth_deg, values.real, values.imag, freq_hz)
        return cls(np.zeros((len(values), 3)), freq_hz, pattern)

    @property
    def pattern(self) -> Pattern | None:
        """What a `measured` array has in place of positions, which are then all zero."""
        return self._pattern

    @property
    def sector_deg(self) -> tuple[float, float] | None:
        """From where to where, anticlockwise, a pattern was measured; None for no limit."""
        return self._pattern.sector_deg if self._pattern else None

    @property
    def is_off_pattern(self) -> bool:
        """Whether it has been retuned away from the frequency of its measured pattern."""
        if not (self._pattern and self._pattern.freq_hz and self._freq_hz):
            return False
        return abs(self._freq_hz / self._pattern.freq_hz - 1) > FREQUENCY_TOLERANCE

    @property
    def positions_m(self) -> NDArray[np.float64]:
        return self._positions_m

    @property
    def freq_hz(self) -> float | None:
        return self._freq_hz

    @property
    def num_elements(self) -> int:
        return len(self._positions_m)

    @property
    def wavelength_m(self) -> float:
        return _wavelength_m(self._freq_hz)

    @property
    def positions_wavelengths(self) -> NDArray[np.float64]:
        return self._positions_m / self.wavelength_m

    @cached_property
    def broadside_deg(self) -> float | None:
        """The azimuth that a line faces (0 along y); None for an array that sees all round."""
        normal = None if self._pattern else flat_normal(self.positions_wavelengths[:, :2])
        if normal is None:
            return None
        return round(float(np.degrees(np.arctan2(normal[1], normal[0]))), 9) + 0.0

    @property
    def is_line(self) -> bool:
        """Whether it is a line as seen from above, and so cannot tell front from back."""
        return self.broadside_deg is not None

    @cached_property
    def spacing_wavelengths(self) -> float | None:
        """The spacing of a uniform line laid out as `ula` does it; None for any other array."""
        offsets = self.positions_wavelengths - self.positions_wavelengths[0]
        spacing = float(offsets[-1, 1]) / (self.num_elements - 1)
        ideal = np.outer(np.arange(self.num_elements), [0.0, spacing, 0.0])
        return spacing if spacing > 0 and np.abs(offsets - ideal).max() < 1e-3 * spacing else None

    def at_frequency(self, freq_hz: float) -> Array:
        """The same antennas at another carrier. An array given in wavelengths stays as it is."""
        return self if self._freq_hz is None else Array(self._positions_m, freq_hz, self._pattern)

    def grid_deg(self, num_bins: int) -> NDArray[np.float64]:
        """The azimuth of each spectrum bin."""
        if self.broadside_deg is None:
            return np.linspace(-180.0, 180.0, num_bins, endpoint=False)
        return self.broadside_deg + np.linspace(-90.0, 90.0, num_bins)

    def steering(
        self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0
    ) -> NDArray[np.complex128]:
        """exp(+j 2 pi p.u / wavelength) for each direction u, shape (..., num_elements).

        A measured array gives its pattern, whatever the elevation.
        """
        if self._pattern:
            return self._pattern(np.add(azimuth_deg, np.zeros(np.shape(elevation_deg))))
        turns = direction(azimuth_deg, elevation_deg) @ self.positions_wavelengths.T
        return np.exp(2j * np.pi * turns)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON; `Array(**d)` reads them back."""
        values = {"positions_m": self._positions_m.tolist(), "freq_hz": self._freq_hz}
        return values | ({"pattern": self._pattern.to_dict()} if self._pattern else {})

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return tuple(self._positions_m.ravel().tolist()), self._freq_hz, self._pattern

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        carrier = "" if self._freq_hz is None else f" at {self._freq_hz / 1e6:g} MHz"
        if self._pattern:
            return f"<Array of {self.num_elements} elements with a measured pattern{carrier}>"
        if self.spacing_wavelengths is None:
            return f"<Array of {self.num_elements} elements{carrier}>"
        spacing = f"{self.spacing_wavelengths:.4g} wavelengths apart"
        return f"<Array of {self.num_elements} elements in a line, {spacing}{carrier}>"


def _wavelength_m(freq_hz: float | None) -> float:
    return 1.0 if freq_hz is None else SPEED_OF_LIGHT_M_S / positive("freq_hz", freq_hz)


def _length_m(
    name: str, wavelengths: float | None, metres: float | None, freq_hz: float | None
) -> float:
    if (wavelengths is None) == (metres is None):
        raise ValueError(f"give either {name}_wavelengths, or {name}_m with freq_hz")
    if metres is None:
        return positive(f"{name}_wavelengths", wavelengths) * _wavelength_m(freq_hz)
    if freq_hz is None:
        raise ValueError(f"{name}_m needs freq_hz, to know the wavelength")
    return positive(f"{name}_m", metres)
