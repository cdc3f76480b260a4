"""What the array's geometry says of switched snapshots, whose phases have a known error."""

import math

import numpy as np

from ..music import Music
from ..response import Response
from ..signature import unit
from .switch import Samples, Values

# A bearing is given if this error is so many sigmas, a chance of about 1% at the very most.
LIMIT_DEG, SIGMAS = 2.0, 2.5
# The most error in each antenna's phase, over the root of their number: for any bearing; and for
# an unknown array, which is taken for a circle half a wavelength across.
MAX_ERROR = math.radians(1.5)
MAX_ERROR_ANY_ARRAY = math.radians(LIMIT_DEG) * math.pi / math.sqrt(8) / SIGMAS


class PlaneWaves:
    def __init__(self, music: Music) -> None:
        response = Response(music.array, music.calibration)
        self._music, self._grid_deg = music, music.array.grid_deg(2048)
        self._waves = unit(response(self._grid_deg) * response.gains)

    def misfit(self, snapshots: Samples | None, error: float) -> float:
        """The share of the strongest signal that no plane wave explains; NaN is unknown."""
        return math.nan if snapshots is None else 1 - self._shares(snapshots).max() + error**2

    def most_error(self, snapshots: Samples) -> float:
        """As `MAX_ERROR`, but at which the strongest bearing reaches its limit."""
        best = self._shares(snapshots).argmax()
        apart_deg = np.abs((self._grid_deg - self._grid_deg[best] + 180) % 360 - 180)
        beside = self._waves[(apart_deg >= LIMIT_DEG) & (apart_deg < 2 * LIMIT_DEG)]
        unlike = max(1 - np.abs(beside @ self._waves[best].conj()).max() ** 2, 0)
        return min(math.sqrt(unlike) / SIGMAS, MAX_ERROR)

    def _shares(self, snapshots: Samples) -> Values:
        """Of the strongest signal, that a wave from each azimuth explains."""
        strongest = np.linalg.eigh(self._music.covariance(snapshots).sum(axis=0))[1][:, -1]
        return np.asarray(np.abs(self._waves @ strongest.conj()) ** 2)
