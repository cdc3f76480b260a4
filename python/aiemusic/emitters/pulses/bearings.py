"""Bearings from covariances that each belong to a frequency of their own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dsp.calibration import Calibration
from ...dsp.geometry import Array, wrap_deg
from ...dsp.model import AmbiguityWarning
from ...dsp.music import Music
from ...dsp.result import Result, Status

# Estimators are made for frequencies this share of the carrier apart. Half of it is under a degree
# of phase on a small array, and its effect on the bearing is taken out afterwards.
FREQUENCY_STEP = 0.015
MAX_ESTIMATORS = 256
POORLY_HEARD = 0.3  # of the beam's best, in amplitude

Real = NDArray[np.float64]


class OffsetBearings:
    """Estimates on one array, tuned to one carrier, at any offset from that carrier."""

    def __init__(
        self, array: Array, calibration: Calibration | None, sector_deg: tuple[float, float] | None
    ) -> None:
        self.array, self._calibration, self._sector_deg = array, calibration, sector_deg
        _music(array, calibration, sector_deg, 0, 1)
        off = calibration is not None and not calibration.check(array)
        self._standing = np.uint32(Status.OFF_CALIBRATION * off)
        flat = array.positions_wavelengths[:, :2]
        self._moments = (flat - flat.mean(axis=0)).T @ (flat - flat.mean(axis=0))

    def of_pulses(
        self,
        covariances: NDArray[Any],
        num_samples: int,
        beams: NDArray[Any],
        interferers: NDArray[Any],
        offset_hz: Real,
    ) -> dict[str, NDArray[Any]]:
        """Each pulse's azimuth_deg, sigma_deg, power_db and status.

        A covariance holds the pulse and its `interferers`. The pulse's is the bearing that its
        beam hears best.
        """
        found, heard = self._best_heard(covariances, num_samples, beams, 1 + interferers, offset_hz)
        # An interferer that has moved since it was learnt leaks in, and may crowd the pulse out.
        rows = np.flatnonzero(heard < POORLY_HEARD)
        if len(rows):
            counts = np.minimum(interferers[rows] + 3, self.array.num_elements - 1)
            again, better = self._best_heard(
                covariances[rows], num_samples, beams[rows], counts, offset_hz[rows]
            )
            taken = better > np.maximum(2 * heard[rows], POORLY_HEARD)
            for name, values in again.items():
                found[name][rows[taken]] = values[taken]
        return found

    def of_bins(
        self, covariances: NDArray[Any], num_samples: int, offset_hz: Real
    ) -> dict[str, NDArray[Any]]:
        """The same for every source in each covariance but echoes, with its `row` and `snr_db`."""
        parts = []
        for rows, music, excess in self._groups(offset_hz, np.zeros(len(offset_hz), int)):
            result = music.estimate_covariance(covariances[rows], num_samples, spectrum=False)
            direct = np.isfinite(result.azimuth_deg) & (result.source_status & Status.ECHO == 0)
            row = np.nonzero(direct)[0]
            noise = result.eigenvalues[row, result.num_sources[row]] / self.array.num_elements
            parts.append(
                {
                    "row": np.arange(len(offset_hz))[rows][row],
                    "azimuth_deg": self._steered(result.azimuth_deg[direct], excess[row]),
                    "sigma_deg": result.sigma_deg[direct],
                    "power_db": result.power_db[direct],
                    "snr_db": result.power_db[direct] - 10 * np.log10(np.maximum(noise, 1e-300)),
                    "status": self._status(result)[direct],
                }
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _best_heard(
        self,
        covariances: NDArray[Any],
        num_samples: int,
        beams: NDArray[Any],
        counts: NDArray[Any],
        offset_hz: Real,
    ) -> tuple[dict[str, NDArray[Any]], Real]:
        """Of so many bearings, the one that the beam hears best, and how well, from 0 to 1."""
        found: dict[str, NDArray[Any]] = {"status": np.empty(len(beams), np.uint32)}
        found |= {name: np.empty(len(beams)) for name in ("azimuth_deg", "sigma_deg", "power_db")}
        heard = np.ones(len(beams))
        for rows, music, excess in self._groups(offset_hz, counts):
            result = music.estimate_covariance(covariances[rows], num_samples, spectrum=False)
            picked = np.arange(len(result)), np.zeros(len(result), int)
            if music.max_sources > 1:
                beam = beams[rows] / np.linalg.norm(beams[rows], axis=1, keepdims=True)
                gains = np.abs(np.einsum("nm,nkm->nk", beam.conj(), _steering(music, result)))
                gains = np.where(np.isfinite(result.azimuth_deg), gains, 0)
                picked, heard[rows] = (picked[0], gains.argmax(axis=1)), gains.max(axis=1)
            found["azimuth_deg"][rows] = self._steered(result.azimuth_deg[picked], excess)
            found["sigma_deg"][rows] = result.sigma_deg[picked]
            found["power_db"][rows] = result.power_db[picked] + 10 * np.log10(num_samples)
            found["status"][rows] = self._status(result)[picked]
        return found, heard

    def _groups(self, offset_hz: Real, counts: NDArray[Any]) -> Iterator[tuple[Any, Music, Real]]:
        """Rows that share an estimator, and by what share their frequencies exceed its own.

        A count of 0 is left to the estimator.
        """
        carrier_hz, size = self.array.freq_hz, self.array.num_elements
        # A stream may be wider than twice its carrier; nothing real lies below zero.
        ratio = np.maximum(1 + offset_hz / (carrier_hz or np.inf), FREQUENCY_STEP)
        steps = np.rint(np.log(ratio) / FREQUENCY_STEP).astype(int)
        excess = ratio * np.exp(-FREQUENCY_STEP * steps) - 1
        keys = steps * size + counts
        kinds = np.unique(keys).tolist()
        for key in kinds:
            rows = slice(None) if len(kinds) == 1 else np.flatnonzero(keys == key)
            music = _music(self.array, self._calibration, self._sector_deg, *divmod(key, size))
            yield rows, music, excess[rows]

    def _steered(self, azimuth_deg: NDArray[Any], excess: Real) -> Real:
        """The bearings whose phases, 1 + `excess` times as large, look most like these."""
        found_deg, broadside_deg = azimuth_deg.astype(float), self.array.broadside_deg
        if broadside_deg is not None:
            sine = np.sin(np.radians(found_deg - broadside_deg)) / (1 + excess)
            return broadside_deg + np.degrees(np.arcsin(np.clip(sine, -1, 1)))
        (xx, xy), (_, yy) = self._moments
        if not xx + yy:
            return found_deg
        twice = 2 * np.radians(found_deg)
        across = (xx + yy) / 2 + (yy - xx) / 2 * np.cos(twice) - xy * np.sin(twice)
        mixed = (yy - xx) / 2 * np.sin(twice) + xy * np.cos(twice)
        return wrap_deg(found_deg - np.degrees(excess * mixed / across))

    def _status(self, result: Result) -> NDArray[np.uint32]:
        """Of each bearing. Whether the calibration is off is a matter of the carrier alone."""
        dropped = np.bitwise_or.reduce(result.source_status, axis=1)
        shared = result.status & ~(dropped | np.uint32(Status.OFF_CALIBRATION | Status.UNRESOLVED))
        return np.asarray((shared | self._standing)[:, None] | result.source_status)


@lru_cache(maxsize=MAX_ESTIMATORS)
def _music(
    array: Array,
    calibration: Calibration | None,
    sector_deg: tuple[float, float] | None,
    step: int,
    count: int,
) -> Music:
    if step and array.freq_hz:
        array = array.at_frequency(array.freq_hz * float(np.exp(FREQUENCY_STEP * step)))
    with warnings.catch_warnings():
        if (step, count) != (0, 1):  # that one has said it
            warnings.simplefilter("ignore", AmbiguityWarning)
        return Music(array, count or "auto", calibration=calibration, sector_deg=sector_deg)


def _steering(music: Music, result: Result) -> NDArray[Any]:
    """What the receivers make of each bearing, of unit norm: (batch, max_sources, num_elements)."""
    azimuth_deg = np.nan_to_num(result.azimuth_deg)
    steering, calibration = music.array.steering(azimuth_deg), music.calibration
    if calibration is not None:
        steering = steering * calibration.gains * calibration.response(music.array, azimuth_deg)
    return np.asarray(steering / np.linalg.norm(steering, axis=-1, keepdims=True))
