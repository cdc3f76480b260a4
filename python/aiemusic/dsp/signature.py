"""A signal's signature, and the directions that it may have come from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration
from .geometry import MAX_ELEMENTS, Array, direction
from .response import Response

AZIMUTHS_DEG = np.arange(360.0)  # of a steering table's rows
LOAD = 0.02  # of the trace: about what coupling and a fair calibration leave unexplained
MAX_ARRIVALS = 4
FAINTEST = 0.15  # of the highest peak of a spectrum; lower ones are mostly its side lobes
ALIKE = 1 - LOAD / FAINTEST  # with this coherence, one wave raises a peak at both steering vectors
MAX_SENT_ELEMENTS = 48  # a larger array's signature would not fit a spreadsheet's cell
EVERY = slice(None)

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class SpatialSignature:
    """How one signal reached the antennas, with any known gains and coupling taken out."""

    positions_wavelengths: Real  # (num_elements, 3)
    covariance: Complex  # (num_elements, num_elements), with a trace of 1
    is_calibrated: bool = False  # whether any were known

    def packed(self) -> NDArray[np.float32]:
        """The positions; the covariance, imaginary below the diagonal; and 1 if calibrated."""
        square = np.triu(self.covariance.real) + np.tril(self.covariance.imag, -1)
        parts = self.positions_wavelengths.ravel(), square.ravel(), [self.is_calibrated]
        return np.concatenate(parts, dtype=np.float32)

    @classmethod
    def unpacked(cls, numbers: Any) -> SpatialSignature:
        """From `packed`, or from the same numbers as text with spaces between them."""
        values = np.array(numbers.split() if isinstance(numbers, str) else numbers, float).ravel()
        size = (math.isqrt(4 * len(values) + 5) - 3) // 2
        if size * (size + 3) + 1 != len(values) or not 2 <= size <= MAX_ELEMENTS:
            raise ValueError(f"no array has a signature of {len(values)} numbers")
        square = values[3 * size : -1].reshape(size, size)
        if not (np.isfinite(values).all() and square.diagonal().min() >= 0 < square.trace()):
            raise ValueError("a signature must be a covariance, of finite numbers")
        below = np.tri(size, k=-1)
        lower = below * (square.T + 1j * square)
        covariance = lower + lower.conj().T + np.diag(square.diagonal())
        return cls(values[: 3 * size].reshape(size, 3), covariance / square.trace(), values[-1] > 0)

    @property
    def steering(self) -> Complex:
        """A unit vector for each of `AZIMUTHS_DEG`."""
        return _steering(self.positions_wavelengths.round(3).tobytes())


@lru_cache(maxsize=32)
def _steering(positions_wavelengths: bytes) -> Complex:
    turns = direction(AZIMUTHS_DEG) @ np.frombuffer(positions_wavelengths).reshape(-1, 3).T
    return unit(np.exp(2j * np.pi * turns))


def unit(vectors: Complex) -> Complex:
    """Each scaled to a length of 1, along the last axis."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


class Arrivals(NamedTuple):
    """The peaks of signatures' spectra, each (signatures, MAX_ARRIVALS), the highest first."""

    azimuth_deg: Real  # NaN after the last
    mirror_deg: Real  # of a peak that the array cannot tell from this one, or NaN
    sigma_deg: Real
    share: Real  # its height, over the highest


def arrivals(covariances: Complex, steering: Complex) -> Arrivals:
    """The peaks of Capon's (MVDR) spectrum, whose widths tell how much scatter blurs each path.

    Args:
        covariances: (signatures, num_elements, num_elements), each with a trace of 1.
        steering: a unit vector for each of `AZIMUTHS_DEG`.
    """
    size = steering.shape[1]
    powers, vectors = np.linalg.eigh(covariances)
    powers = np.maximum(powers, 0) + LOAD
    projections = (steering.conj() @ vectors).view(float) ** 2
    nulls = (projections @ np.repeat(1 / powers, 2, axis=1)[..., None])[..., 0]
    before, after = np.roll(nulls, 1, axis=1), np.roll(nulls, -1, axis=1)
    depth = np.where((nulls < before) & (nulls <= after), nulls, np.inf)
    rows, index = np.arange(len(nulls))[:, None], np.argsort(depth)[:, : 2 * MAX_ARRIVALS]
    depth, before, after = (values[rows, index] for values in (depth, before, after))
    with np.errstate(divide="ignore", invalid="ignore"):
        # Near a peak, the spectrum's reciprocal is a parabola.
        bend = (before + after) / 2 - depth
        azimuth_deg = AZIMUTHS_DEG[index] + (before - after) / (4 * bend)
        # Its half width is the turn that would change the signature by all that is unexplained.
        # That lies in 2 * size - 3 dimensions, and the error of azimuth is one more of them.
        sigma_deg = np.sqrt(depth / bend / (2 * size - 3))
        share = np.nan_to_num(depth[:, :1] / depth)
    at_peaks = steering[index]
    alike = np.abs(at_peaks @ at_peaks.conj().swapaxes(1, 2)) ** 2 > ALIKE
    alike &= (share > 0)[:, None] & ~np.eye(index.shape[1], dtype=bool)
    mirror_deg = np.where(alike.any(axis=2), azimuth_deg[rows, alike.argmax(axis=2)], np.nan)
    kept = (share >= FAINTEST) & ~np.tril(alike).any(axis=2)
    order = np.argsort(~kept, kind="stable")[:, :MAX_ARRIVALS]
    columns = azimuth_deg, mirror_deg, sigma_deg, share
    return Arrivals(*(np.where(kept, column, np.nan)[rows, order] for column in columns))


def uncalibrated(array: Array) -> Calibration:
    """The calibration that changes nothing."""
    return Calibration(array, np.ones(array.num_elements, complex))


def described(
    covariance: Complex, given: Calibration, freq_hz: float, channels: Any = EVERY
) -> dict[str, Any]:
    """One signal's likeliest azimuth, its mirror and its error, and its packed `signature`.

    The signature is left out where positions alone do not give the array's response.

    Args:
        covariance: of these channels, as received but aligned.
    """
    array, gains = given.array, given.gains[channels]
    if array.freq_hz and freq_hz > 0 and not array.pattern:
        array = array.at_frequency(freq_hz)
    steering = unit(Response(array, given)(AZIMUTHS_DEG)[:, channels])
    found = arrivals(_without(gains, covariance)[None], steering)
    names = "azimuth_deg", "mirror_azimuth_deg", "sigma_deg"
    row = {name: float(column[0, 0]) for name, column in zip(names, found, strict=False)}
    return row | signed(covariance, given, freq_hz, channels)


def signed(
    covariance: Complex, given: Calibration, freq_hz: float, channels: Any = EVERY
) -> dict[str, Any]:
    """The `signature` of `described` alone, or nothing."""
    array, gains = given.array, given.gains[channels]
    if array.pattern or given.has_table or len(gains) > MAX_SENT_ELEMENTS:
        return {}
    covariance = _without(gains, covariance)
    if given.coupling is not None:
        undo = np.linalg.inv(given.coupling[channels][:, channels])
        covariance = undo @ covariance @ undo.conj().T
    retune = freq_hz / array.freq_hz if array.freq_hz and freq_hz > 0 else 1.0
    positions = retune * array.positions_wavelengths[channels]
    return {"signature": SpatialSignature(positions, covariance, any(gains != 1)).packed()}


def _without(gains: Complex, covariance: Complex) -> Complex:
    """With a trace of 1."""
    covariance = covariance / np.outer(gains, gains.conj())
    return np.asarray(covariance / (covariance.trace().real or 1.0))
