"""Whether a calibration's delays are still in samples whose file cannot say."""

import numpy as np

from ..geometry import Array, wrap_deg
from .calibration import Calibration
from .delays import MIN_SAMPLES, Samples, align
from .skews import Real, advance

CLEARLY = 2.0  # times as much misfit decides
FIT_FLOOR = 0.01  # of a response's power: a calibrated array misses a plane wave by less
SAME_DEG = 1.0


def is_aligned(x: Samples, calibration: Calibration, array: Array) -> bool | None:
    """Whether samples (num_elements, any) have had the delays removed, as behind a calibrator.

    A signal with some width is coherent only one way. A tone is coherent both ways, but mostly
    fits the array only one way. None if it fits both, at different bearings.
    """
    x = x[:, np.isfinite(x).all(axis=0)] / calibration.gains[:, None]
    if not calibration.has_delays or x.shape[1] < max(calibration.delays_samples) + MIN_SAMPLES:
        return False
    moved = advance(align(x, calibration.delays_samples), np.array(calibration.skews_samples))
    grid_deg = array.grid_deg(1024)
    steering = array.steering(grid_deg) * calibration.response(array, grid_deg)
    steering /= np.linalg.norm(steering, axis=1, keepdims=True)
    ways = moved, x[:, : moved.shape[1]]
    volumes, misfits, bearings_deg = zip(
        *(_judge(y, steering, grid_deg) for y in ways), strict=True
    )
    if abs(volumes[0] - volumes[1]) > np.log(CLEARLY):
        return bool(volumes[1] < volumes[0])
    if max(misfits) > CLEARLY * min(misfits):
        return bool(misfits[1] < misfits[0])
    return False if abs(wrap_deg(bearings_deg[0] - bearings_deg[1])) < SAME_DEG else None


def _judge(x: Samples, steering: Samples, grid_deg: Real) -> tuple[float, float, float]:
    """The channels' log incoherence; and the strongest signal's misfit and bearing."""
    values, vectors = np.linalg.eigh(x @ x.conj().T)
    if not values[-1] > CLEARLY * values[0]:
        return 0.0, 1.0, 0.0
    fits = np.abs(steering.conj() @ vectors[:, -1]) ** 2
    volume = np.log(np.maximum(values / values.mean(), 1e-9)).sum()
    return volume, max(1 - fits.max(), FIT_FLOOR), grid_deg[fits.argmax()]
