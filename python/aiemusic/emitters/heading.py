"""Azimuth is anticlockwise from the array's boresight; a bearing is clockwise from north."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray


def true_bearing_deg(azimuth_deg: ArrayLike, heading_deg: ArrayLike) -> NDArray[np.float64]:
    """Compass bearings in [0, 360), where `heading_deg` is that of the boresight."""
    # The second remainder turns the 360.0 that a tiny negative angle rounds to into 0.
    return (np.asarray(heading_deg, float) - np.asarray(azimuth_deg, float)) % 360.0 % 360.0


def checked_heading_deg(heading_deg: object) -> float:
    """The heading in [0, 360), or NaN for None, which is unknown."""
    if heading_deg is None:
        return math.nan
    if (
        isinstance(heading_deg, bool)
        or not isinstance(heading_deg, Real)
        or not math.isfinite(heading_deg)
    ):
        raise ValueError(
            f"heading_deg must be a finite number, clockwise from north, got {heading_deg!r}"
        )
    return float(heading_deg) % 360.0


def turn_deg(to_deg: float, from_deg: float = 0.0) -> float:
    """The short way round, in [-180, 180). `wrap_deg` for one number, at a tenth of the cost."""
    return (to_deg - from_deg + 180.0) % 360.0 - 180.0
