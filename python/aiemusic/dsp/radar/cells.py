"""The targets within a frame's detections."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _radar  # type: ignore[attr-defined]
from .angles import Angles, Paths
from .cfar import Cfar, Detections

# Shares of a cell's energy that one plane wave leaves over.
CHANNEL_ERRORS = 0.008  # those of 5 degrees, or of 0.8 dB, leave this
ONE_WAVE = 0.07  # two targets never look so like one that is fast
CLEARLY = 4.0  # times less must be left over by a bolder account than by the plainest
# In units of the noise: the energy that a wrap, or a second path, must explain.
WRAP_EVIDENCE, PATH_EVIDENCE = 4.0, 8.0
PATH_FREEDOM = 1.5  # what a path's three parameters explain of noise alone
CHANCE_SIGMAS = 3.0  # of the noise's energy in a cell
MAX_SIGMA_DEG = 90.0  # says that nothing is known
PAIR_BALANCE = 3.0  # in amplitude: channel errors pass for a weak path, but seldom for an equal
PAIR_LIKENESS = 0.7  # |a^H b|^2 of unit steering vectors a third of a beamwidth apart


class Echoes(NamedTuple):
    """An entry for each target, placed in bins."""

    row: NDArray[np.float64]  # signed, and unfolded
    column: NDArray[np.float64]
    azimuth_deg: NDArray[np.float64]
    sigma_deg: NDArray[np.float64]
    snr_db: NDArray[np.float64]
    status: NDArray[np.uint32]


class Cells:
    """Each detection's samples, with those of its neighbours; see lib/radar/cells.h."""

    def __init__(
        self, spectra: NDArray[np.complex64], found: Detections, cfar: Cfar, angles: Angles
    ) -> None:
        self._found, self._cfar, self._angles = found, cfar, angles
        self._cells = angles.whitened(_radar.gather(spectra, found))
        self._centres, self._noise = self._cells[:, 0], found["noise"]
        self._energy = np.sum(np.abs(self._centres) ** 2, axis=1)
        # The most energy that noise leaves over, beside a fitted wave.
        dimensions = spectra.shape[1] - 1
        self._by_chance = self._noise * (dimensions + CHANCE_SIGMAS * math.sqrt(dimensions))

    def echoes(self, num_tx: int) -> Echoes:
        """Call it once: it takes the transmitters' delay out of the cells."""
        row = self._rows(num_tx)
        bearings = self._angles.bearings(self._centres)
        fits, left = self._fit(slice(None), self._angles.steering(bearings.azimuth_deg))
        if self._angles.max_paths > 1:
            self._split_pairs(bearings, fits, left)

        # A cell's further paths must each pass as a detection, and not as another cell's sidelobe.
        chance = np.sqrt(-math.log(self._cfar.false_alarm_rate) * self._noise)
        limit = chance + math.sqrt(self._cells.shape[2]) * self._found["sidelobes"]
        evidence = fits["evidence"]
        kept = (evidence > limit[:, None]) | (evidence == evidence.max(axis=1, keepdims=True))
        cell, path = np.nonzero(kept & np.isfinite(bearings.azimuth_deg))
        fits = fits[cell, path]
        azimuth_deg, sigma_deg, status = bearings.at(cell, path)
        sigma_deg = np.minimum(sigma_deg * self._widening(bearings, left)[cell], MAX_SIGMA_DEG)
        snr_db = 10 * np.log10(fits["amplitude"] ** 2 / self._noise[cell])
        column = self._found["column"][cell] + fits["across"]
        return Echoes(row[cell] + fits["along"], column, azimuth_deg, sigma_deg, snr_db, status)

    def _rows(self, num_tx: int) -> NDArray[np.float64]:
        """Signed and unfolded. Takes out how far targets moved before each transmitter's turn."""
        doppler = self._cfar.doppler
        offset = _radar.doppler_offsets(self._cells, doppler.native)
        turns = (self._found["row"] + offset) / doppler.size
        turns -= np.round(turns)
        if num_tx > 1:
            _radar.advance(self._cells, num_tx, turns)
            if (wraps := self._wraps(num_tx)).any():
                _radar.advance(self._cells, num_tx, wraps)
                turns += wraps - num_tx * np.round((turns + wraps) / num_tx)
        return turns * doppler.size - offset

    def _wraps(self, num_tx: int) -> NDArray[np.intp]:
        """How often each cell's Doppler wrapped: 0, unless one faster target explains it best."""
        left = self._energy[:, None] - self._angles.explained(self._centres, num_tx)
        wraps = left.argmin(axis=1)
        if not wraps.any():
            return wraps
        least, noise, by_chance = left.min(axis=1), self._noise, self._by_chance
        wraps *= least < ONE_WAVE * self._energy + by_chance
        wraps *= left[:, 0] - least > np.maximum(
            WRAP_EVIDENCE * noise, (CLEARLY - 1) * (least - by_chance)
        )
        # Where noise could hide the difference, two slow targets may explain it better still.
        unsure = (wraps > 0) & (least > ONE_WAVE * self._energy)
        if unsure.any() and self._angles.max_paths > 1:
            pairs = self._angles.bearings(self._centres[unsure], 2)
            _, as_pair = self._fit(unsure, self._angles.steering(pairs.azimuth_deg))
            wraps[unsure] *= least[unsure] < as_pair + PATH_FREEDOM * noise[unsure]
        return wraps

    def _split_pairs(self, bearings: Paths, fits: NDArray[Any], left: NDArray[np.float64]) -> None:
        """On few elements, the estimator cannot tell a pair from noise. The detector can."""
        least = np.maximum(CHANNEL_ERRORS * self._energy, PATH_EVIDENCE * self._noise)
        is_poor = left > np.maximum(least, self._by_chance)
        cells = np.flatnonzero(is_poor & np.isnan(bearings.azimuth_deg[:, 1]))
        if not len(cells):
            return
        pairs = self._angles.bearings(self._centres[cells], 2)
        steering = self._angles.steering(pairs.azimuth_deg)
        two, rest = self._fit(cells, steering)
        gram = np.abs(steering.conj() @ steering.swapaxes(1, 2))
        weaker, stronger = np.sort(two["amplitude"]).T
        is_pair = (
            (left[cells] - rest > least[cells])
            & (CLEARLY * (rest - self._by_chance[cells]) < left[cells])
            & (PAIR_BALANCE * weaker > stronger)
            & (gram[:, 0, 1] ** 2 < PAIR_LIKENESS * gram[:, 0, 0] * gram[:, 1, 1])
        )
        bearings.put(cells[is_pair], pairs.at(is_pair))
        fits[cells[is_pair], :2] = two[is_pair]
        left[cells[is_pair]] = rest[is_pair]

    def _widening(self, bearings: Paths, left: NDArray[np.float64]) -> NDArray[np.float64]:
        """The estimator takes the noise from what is left over, which by chance may be little."""
        num_paths = np.isfinite(bearings.azimuth_deg).sum(axis=1)
        usual = self._noise * (self._angles.num_live - PATH_FREEDOM * num_paths)
        return np.sqrt(np.maximum(usual / left, 1))

    def _fit(self, cells: Any, steering: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
        axes = self._cfar.doppler.native, self._cfar.ranges.native
        return _radar.fit(self._cells[cells], steering, *axes)
