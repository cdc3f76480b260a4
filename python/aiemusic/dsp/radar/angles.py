"""The directions within a detection, from its one sample of each element."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calibration import Calibration
from ..geometry import Array
from ..music import Music
from ..pattern import MAX_AZIMUTHS
from ..result import Status
from .noise import whitened

ONE_WAVE = 0.07  # of the power may be left over: two targets never look so like one that is fast
CLEARLY = 4.0  # times less must be left over than at the slowest speed
POINTS_PER_ELEMENT = 32  # of the grid on which a plane wave is tried
GRAM_LOADING = 1e-6  # keeps two bearings that are aliases from making a singular matrix
# Of a cell: every target is an echo, the detector has judged its strength, and it is no waveform.
MEANINGLESS = Status.ECHO | Status.WEAK | Status.AT_DC | Status.NO_Q | Status.CLIPPED


class Paths(NamedTuple):
    """Each has the shape (cells, paths, ...), with NaN azimuths after a cell's last path."""

    azimuth_deg: NDArray[np.float64]
    sigma_deg: NDArray[np.float64]
    status: NDArray[np.uint32]
    amplitudes: NDArray[np.complex128]  # in the cell and its neighbours, at one element
    gain: NDArray[np.float64]  # of the array, with the cell's other paths nulled


class Angles:
    """The estimator, set up for single samples.

    Args:
        calibration: its delays must be out of the samples.
        dead: the elements to leave out.
        whitener: what the receivers' samples have been multiplied by, to null a jammer.
    """

    def __init__(
        self,
        array: Array,
        calibration: Calibration | None,
        dead: tuple[int, ...] = (),
        whitener: NDArray[np.complex64] | None = None,
    ) -> None:
        self._array, self._calibration = array, calibration and calibration.without_delays()
        self._live, self.whitener = ~np.isin(np.arange(array.num_elements), dead), whitener
        if whitener is None:
            self._music = Music(array, calibration=self._calibration, masked_channels=dead)
        else:
            # To the estimator, the whitened array is one more antenna pattern.
            response = self._steering(self._grid_deg).T
            pattern = Array.measured(self._grid_deg, response + ~self._live[:, None], array.freq_hz)
            self._music = Music(pattern, masked_channels=dead)

    def folds(self, x: NDArray[Any], num_tx: int) -> NDArray[np.intp]:
        """How often the Doppler of each cell, (cells, elements), wrapped: 0 to `num_tx` - 1.

        Each wrap leaves a step of phase between transmitters, which no plane wave has.
        """
        turn = np.arange(x.shape[1]) // (x.shape[1] // num_tx) / num_tx
        tried = x[:, None] * np.exp(-2j * np.pi * np.arange(num_tx)[:, None] * turn)
        best = np.abs(tried.reshape(-1, x.shape[1]).astype(np.complex64) @ self._scan).max(axis=1)
        left = 1 - best.reshape(-1, num_tx) ** 2 / np.sum(np.abs(x) ** 2, axis=1, keepdims=True)
        least = left.min(axis=1)
        return left.argmin(axis=1) * ((least < ONE_WAVE) & (CLEARLY * least < left[:, 0]))

    def paths(self, x: NDArray[Any]) -> Paths:
        """`x` is (cells, elements, bins): first the cell, then its neighbours."""
        cell = np.ascontiguousarray(x[:, :, :1], np.complex64)
        result = self._music.estimate(cell, spectrum=False)
        azimuth_deg, sigma_deg = result.azimuth_deg.astype(float), result.sigma_deg.astype(float)
        status = result.source_status | result.status[:, None] & ~np.uint32(Status.AMBIGUOUS)
        # The detector has seen the noise, which one sample cannot show: something is there.
        if (missed := result.num_sources == 0).any():
            one = self._one.estimate(cell[missed], spectrum=False)
            azimuth_deg[missed, 0], sigma_deg[missed, 0] = one.azimuth_deg.T[0], one.sigma_deg.T[0]
            status[missed, 0] = one.status
        width = max(1, result.num_sources.max())
        azimuth_deg, sigma_deg, status = (a[:, :width] for a in (azimuth_deg, sigma_deg, status))
        status = status & ~np.uint32(MEANINGLESS)

        steering = self._steering(np.nan_to_num(azimuth_deg)) * np.isfinite(azimuth_deg)[..., None]
        gram = steering.conj() @ steering.swapaxes(1, 2)
        inverse = np.linalg.inv(gram + GRAM_LOADING * np.eye(width))
        gain = 1 / np.einsum("...ii->...i", inverse).real
        return Paths(azimuth_deg, sigma_deg, status, inverse @ steering.conj() @ x, gain)

    @cached_property
    def _one(self) -> Music:
        return self._music.replace(num_sources=1)

    @property
    def _grid_deg(self) -> NDArray[np.float64]:
        count = min(POINTS_PER_ELEMENT * self._array.num_elements, MAX_AZIMUTHS)
        sector_deg = self._array.sector_deg or (self._calibration and self._calibration.sector_deg)
        return np.linspace(*sector_deg, count) if sector_deg else self._array.grid_deg(count)

    @cached_property
    def _scan(self) -> NDArray[np.complex64]:
        steering = self._steering(self._grid_deg)
        return (steering.conj().T / np.linalg.norm(steering, axis=1)).astype(np.complex64)

    def _steering(self, azimuth_deg: NDArray[np.float64]) -> NDArray[np.complex128]:
        steering = self._array.steering(azimuth_deg) * self._live
        if self._calibration is not None:
            steering *= (
                self._calibration.response(self._array, azimuth_deg) * self._calibration.gains
            )
        if self.whitener is None:
            return steering
        return whitened(steering.reshape(-1, len(self._live), 1), self.whitener).reshape(
            steering.shape
        )
