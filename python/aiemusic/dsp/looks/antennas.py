"""What the looks' kernels know of the array, and the records that they give back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from ..geometry import Array, direction
from ..model import Model

Real = NDArray[np.float64]
MAX_GRID_TERMS = 1 << 22  # directions x elements: 100 MB of steering
OUTSIDE_SECTOR = 0.6  # a path there is still focused, but loses to its alias within the sector
FITS_ANYTHING = 3  # so few elements give almost any response a direction

# As lib/looks/looks.h lays them out, and says what they are.
PATH = np.dtype(
    [("u", "f4", 3)]
    + [(n, "f4") for n in ("power_db", "evidence", "variance", "centre", "width", "coherence")]
)
FINDING = np.dtype(
    [("clipped", "f4"), ("step", "i4")]
    + [(n, "?") for n in ("no_q", "mended", "constant", "real", "tonal")],
    align=True,
)


class Reason(IntFlag):
    """Why a snapshot's samples are examined."""

    RAILS = 1  # clipping, or no Q
    IMAGE = 2
    CONSTANT = 4
    NARROW = 8
    MISFIT = 16  # with NARROW: the bearings fit badly


def fractional_band(array: Array, samp_rate: float | None) -> float:
    """The sample rate over the carrier; 0 where delays across the array cannot be known."""
    return samp_rate / array.freq_hz if samp_rate and array.freq_hz and not array.pattern else 0.0


@dataclass(frozen=True)
class Antennas:
    """The live channels of a `Model`; see lib/looks/looks.h."""

    num_elements: int
    channels: NDArray[np.int64]
    positions: Real
    gains: NDArray[np.complex128]
    skews: Real
    axes: Real
    dims: int
    aperture: float
    band: float
    grid: Real
    preference: Real
    fits_anything: bool

    @classmethod
    def of(cls, model: Model) -> Antennas:
        array, calibration, channels = model.array, model.calibration, model.channels
        positions = array.positions_wavelengths[channels]
        positions = positions - positions.mean(axis=0)
        # Smoothing leaves the model a subarray's aperture.
        aperture = max(model.aperture, float(np.ptp(positions[:, : model.dims + 1], axis=0).max()))
        band = fractional_band(array, model.settings.samp_rate)
        grid = _grid(model, aperture * (1 + band / 2)) if band else np.zeros((0, 3))
        return cls(
            num_elements=array.num_elements,
            channels=channels,
            positions=positions,
            gains=calibration.gains[channels] if calibration else np.ones(len(channels), complex),
            skews=np.array(
                calibration.skews_samples if calibration else [0.0] * array.num_elements
            )[channels],
            axes=np.zeros((0, 3)) if model.normal is None else model.axes,
            dims=model.dims,
            aperture=aperture,
            band=band,
            grid=grid,
            preference=np.where(is_in_sector(model, grid), 1.0, OUTSIDE_SECTOR),
            fits_anything=len(channels) <= FITS_ANYTHING or array.pattern is not None,
        )

    def seen(self, u: Real) -> Real:
        """The part of vectors (..., 3) that the array can see."""
        return u @ self.axes.T @ self.axes if len(self.axes) else u


def angles_deg(model: Model, u: Real) -> tuple[Real, Real]:
    """Azimuth and elevation of the paths' directions, which on a flat array lie in its plane."""
    if model.normal is not None:
        u = model.lift(u @ model.axes.T)
    x, y, z = np.moveaxis(u, -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def is_in_sector(model: Model, u: Real) -> NDArray[np.bool_]:
    sector = model.settings.sector_deg
    if sector is None:
        return np.ones(u.shape[:-1], bool)
    return (angles_deg(model, u)[0] - sector[0]) % 360 <= ((sector[1] - sector[0]) % 360 or 360)


def _grid(model: Model, aperture: float) -> Real:
    """Three or four directions a beamwidth, at the top of the band: a half, then its opposites."""
    beams, flat = max(aperture, 1.0), model.normal is not None
    wanted = 4 * math.ceil(beams * (0.9 if flat else np.pi))
    if model.dims == 2:
        wanted = math.ceil(4.5 * np.pi * beams**2 * (1 if flat else 4))
    count = min(wanted, MAX_GRID_TERMS // len(model.channels) // 2)
    share = (np.arange(count) + 0.5) / count
    turn_deg = np.arange(count) * 90 * (3 - math.sqrt(5)) % 180  # half a sunflower
    if model.dims == 1:
        half = share[:, None] * model.axes if flat else direction(180 * share)
    elif flat:
        half = np.sqrt(share)[:, None] * direction(turn_deg)[:, :2] @ model.axes
    else:
        half = direction(turn_deg, np.degrees(np.arcsin(2 * share - 1)))
    return np.concatenate([half, -half])
