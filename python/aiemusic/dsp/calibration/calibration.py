"""A calibration as the estimator uses it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import positive, whole_number
from ..geometry import FREQUENCY_TOLERANCE, Array
from ..pattern import measured_sector_deg
from .table import SteeringTable

POSITION_TOLERANCE_WAVELENGTHS = 0.02
MAX_DELAY_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Quality:
    """How well a fit went, in RMS degrees. None is a figure that the captures cannot give."""

    residual_deg: float  # of phase, between the captures and the fitted model
    uncalibrated_deg: float | None = None  # of bearing, on the captures as they were
    fitted_deg: float | None = None  # the same with the calibration
    cross_validated_deg: float | None = None  # the same, each angle left out of its own fit
    gains_only_deg: float | None = None  # cross-validated, without the coupling and the table


@dataclass(frozen=True, eq=False)
class Calibration:
    """The array receives `gains * response(azimuth) * array.steering(azimuth)`. Immutable.

    That holds once the first `delays_samples[m]` samples of each channel `m` are dropped.
    """

    array: Array
    gains: NDArray[np.complex128]  # (num_elements,)
    coupling: NDArray[np.complex128] | None = None  # (num_elements, num_elements)
    table: SteeringTable | None = None
    delays_samples: tuple[int, ...] = ()  # one a channel; () stands for all zero
    samp_rate: float | None = None  # at which the delays were counted
    quality: Quality | None = None

    def __post_init__(self) -> None:
        def keep(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        if not isinstance(self.array, Array):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {self.array!r}")
        count = self.array.num_elements
        keep("gains", _frozen("gains", self.gains, (count,)))
        for channel in np.flatnonzero((np.abs(self.gains) < 1e-6) | (np.abs(self.gains) > 1e6)):
            raise ValueError(f"the gain of channel {channel} must be within 120 dB of 1")
        if self.array.pattern and (self.coupling is not None or self.table):
            raise ValueError(
                "a measured pattern holds its own coupling and table; give gains alone"
            )
        if self.coupling is not None:
            keep("coupling", _frozen("coupling", self.coupling, (count, count)))
            strengths = np.linalg.svd(self.coupling, compute_uv=False)
            if not 1e-3 < strengths[-1] <= strengths[0] < 1e3:
                raise ValueError("coupling must be an invertible matrix near the identity")
        if self.table is not None and self.table.factors.shape[1] != count:
            raise ValueError(f"the steering table must have {count} channels")
        delays = list(self.delays_samples) or [0] * count
        if len(delays) != count:
            raise ValueError(f"delays_samples must have {count} values, got {len(delays)}")
        delays = [whole_number("a delay in samples", d, 0, MAX_DELAY_SAMPLES) for d in delays]
        keep("delays_samples", tuple(delays))
        if self.samp_rate is not None:
            keep("samp_rate", positive("samp_rate", self.samp_rate))

    @property
    def has_table(self) -> bool:
        """Whether `response` holds measured errors that no matrix can undo."""
        return self.table is not None

    @property
    def has_delays(self) -> bool:
        return any(self.delays_samples)

    @property
    def sector_deg(self) -> tuple[float, float] | None:
        """From where to where, anticlockwise, its table holds: up to half a step past its ends."""
        sector = self.table and measured_sector_deg(self.table.azimuth_deg)
        if not (self.table and sector):
            return None
        margin = (sector[1] - sector[0]) / (len(self.table.azimuth_deg) - 1) / 2
        return sector[0] - margin, sector[1] + margin

    @property
    def phase_error_deg(self) -> float:
        """The RMS error that the fit left in each channel's phase; 0 if it was not measured."""
        return self.quality.residual_deg if self.quality else 0.0

    @property
    def bearing_error_deg(self) -> float:
        """The RMS error of bearings at angles left out of the fit; 0 if it was not measured."""
        return (self.quality and self.quality.cross_validated_deg) or 0.0

    def without_delays(self) -> Calibration:
        """For samples whose channels have been aligned already."""
        return replace(self, delays_samples=()) if self.has_delays else self

    def response(self, array: Array, azimuth_deg: ArrayLike) -> NDArray[np.complex128]:
        """The factor that depends on direction, shape (..., num_elements)."""
        ideal = array.steering(azimuth_deg)
        factor = np.ones_like(ideal) if self.coupling is None else ideal @ self.coupling.T / ideal
        return factor if self.table is None else factor * self.table(azimuth_deg)

    def check(self, array: Array) -> bool:
        """Refuses another array; says whether its frequency is the one calibrated at."""
        own = self.array
        if array.num_elements != own.num_elements:
            raise ValueError(
                f"the calibration is for {own.num_elements} elements, "
                f"but the array has {array.num_elements}"
            )
        if own.pattern or array.pattern:
            if own.pattern != array.pattern:
                raise ValueError(f"the calibration is for another array, {own!r}")
            return abs((array.freq_hz or 1) / (own.freq_hz or 1) - 1) <= FREQUENCY_TOLERANCE
        then, now = (a.positions_wavelengths - a.positions_wavelengths[0] for a in (own, array))
        if own.freq_hz and array.freq_hz:
            retune = array.freq_hz / own.freq_hz
        elif own.freq_hz or array.freq_hz:
            retune = float(np.linalg.norm(now) / np.linalg.norm(then))
        else:
            retune = 1.0
        # The same in metres, or, for a design given in wavelengths, the same in those.
        moved = min((np.linalg.norm(now / s - then, axis=1) for s in (retune, 1.0)), key=np.max)
        if moved.max() > POSITION_TOLERANCE_WAVELENGTHS:
            raise ValueError(
                f"the calibration is for another array, {own!r}: element {moved.argmax()} is "
                f"{moved.max():.2g} wavelengths from where it was"
            )
        return abs(retune - 1) <= FREQUENCY_TOLERANCE

    def check_rate(self, samp_rate: float | None) -> None:
        """Refuses to have its delays counted off at another sample rate."""
        known = self.has_delays and samp_rate and self.samp_rate
        if known and not np.isclose(samp_rate or 0, self.samp_rate or 0, rtol=1e-4):
            raise ValueError(
                f"the calibration's delays were counted at {self.samp_rate:g} samples/s, not "
                f"{samp_rate:g}; align the channels before resampling, or calibrate at this rate"
            )

    # The file's module builds Calibrations, so it can only be imported once this one has been.

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, as the file holds them."""
        from .file import encode

        return encode(self)

    @staticmethod
    def from_dict(values: object) -> Calibration:
        """Reads `to_dict` back. Anything else raises ValueError."""
        from .file import decode

        return decode(values)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file in one step: a reader sees the old one or the new one, whole."""
        from .file import save

        save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Calibration:
        from .file import load

        return load(path)


def as_calibration(value: Calibration | str | os.PathLike[str] | None) -> Calibration | None:
    """A calibration from itself or its file. None and "", an empty GRC field, give None."""
    if value is None or isinstance(value, Calibration):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"calibration must be a Calibration, a path or None, got {value!r}")
    return Calibration.load(value) if value else None


def _frozen(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.complex128]:
    copy = np.array(values, complex)
    if copy.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {copy.shape}")
    if not np.isfinite(copy).all():
        raise ValueError(f"{name} must be finite")
    copy.flags.writeable = False
    return copy
