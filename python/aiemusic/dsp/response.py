"""What a calibrated array makes of a plane wave."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration
from .geometry import Array


class Response:
    """For samples that the calibration's delays are out of. A channel reads `gains` times this."""

    def __init__(self, array: Array, calibration: Calibration | None) -> None:
        self._array, self.calibration = array, calibration and calibration.without_delays()
        self.gains = calibration.gains if calibration else np.ones(array.num_elements)

    def __call__(self, azimuth_deg: NDArray[Any]) -> NDArray[np.complex128]:
        """Steering vectors, (..., num_elements), with zeros for an azimuth of NaN."""
        known = np.isfinite(azimuth_deg)
        azimuth_deg = np.where(known, azimuth_deg, 0.0).astype(float)
        steering = self._array.steering(azimuth_deg) * known[..., None]
        if self.calibration is None:
            return steering
        return steering * self.calibration.response(self._array, azimuth_deg)
