"""What lies between the pulses, and power measured against it."""

import math

import numpy as np
from numpy.typing import NDArray

from ... import _streams  # type: ignore[attr-defined]
from ...dsp.native import native

CELL_SAMPLES = 16
CEILING = 1e9  # of whitened power, so that sums stay exact enough beside any pulse

Samples = NDArray[np.complex64]


def measured(x: Samples, keep_zeros: bool) -> Samples:
    """Leaves out bad samples, and the zeros that a receiver puts in place of lost ones."""
    if np.isfinite(x).all() and (keep_zeros or x[0].all()):
        return x
    return x[:, np.isfinite(x).all(axis=0) & (keep_zeros | x.any(axis=0))]


def whitening(quiet: Samples) -> tuple[Samples, float, bool]:
    """What turns them into white noise of unit total power, their level, and if they lack noise."""
    known = quiet if quiet.size else np.zeros((len(quiet), 1), np.complex64)
    values, vectors = np.linalg.eigh(native.covariance(np.ascontiguousarray(known)[None])[0])
    floor = max(1e-13 * values[-1], 1e-70)
    noise_free = bool(values[(len(values) - 1) // 2] <= floor)
    values = np.maximum(values, floor)
    whitener = vectors.conj().T / np.sqrt(len(values) * values)[:, None]
    return whitener.astype(np.complex64), 10 * math.log10(values.mean()), noise_free


def whitened_power(whitener: Samples, x: Samples) -> NDArray[np.float64]:
    power = _streams.whitened_power(whitener, x)
    if not np.isfinite(power).all():
        power[~np.isfinite(x).all(axis=0)] = 0
    return np.fmin(power, CEILING)


def quiet_part(x: Samples) -> Samples:
    """The background of samples that may hold pulses: the cells that fit their own whitening."""
    x = measured(x, keep_zeros=True)
    cells = x[:, : x.shape[1] // CELL_SAMPLES * CELL_SAMPLES].reshape(len(x), -1, CELL_SAMPLES)
    if not cells.size:
        return x
    flat = cells.reshape(len(x), -1)
    # Raw power finds long pulses; whitened power then finds those under a jammer.
    level = np.mean(np.abs(cells.astype(complex)) ** 2, axis=(0, 2))
    for _ in range(5):
        calm = cells[:, level <= np.quantile(level, 0.4)].reshape(len(x), -1)
        level = whitened_power(whitening(calm)[0], flat).reshape(-1, CELL_SAMPLES).mean(axis=1)
    return cells[:, level <= 2 * np.quantile(level, 0.2)].reshape(len(x), -1)
