"""A radar frame to targets, beside NumPy's FFTs, a SciPy CFAR and a NumPy beamformer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...dsp.geometry import Array
from ...dsp.radar import FmcwRadar
from ...dsp.scene.radar import RadarScene
from ...emitters.objects import MEASURED
from .estimator import interleaved_s

# Three transmitters, the second of them raised, and four receivers half a wave apart.
POSITIONS_M = [
    (0, 1.9e-3 * (2 * tx + rx), 1.9e-3 * (tx == 1)) for tx in range(3) for rx in range(4)
]
RADAR = FmcwRadar(Array(POSITIONS_M, 77e9), 10e6, 20e12, 40e-6, num_tx=3)
ROUNDS, NUM_SAMPLES = 128, 256
REFLECTORS = [(6.3 + 8 * i, 2.1 * i - 7, 11 * i - 40, -10, 0, 5 * i - 20) for i in range(8)]
TRAINING, GUARD, THRESHOLD = 17, 5, 4.5  # of the peer's CFAR: cells across, and times the mean
GRID_DEG = np.mgrid[-90:91:2, -60:61:4].reshape(2, -1)  # its azimuths and elevations
WITHIN_DEG = {"we": 2.0, "NumPy": 4.0}  # the peer's answers lie on its grid


class NumpyRadar:
    """One target a peak, left on its bins, with all that can be made ahead made ahead."""

    def __init__(self) -> None:
        window = np.hanning(ROUNDS)[:, None, None] * np.hanning(NUM_SAMPLES)
        self._window = window.astype(np.float32)
        self._beams = RADAR.array.steering(*GRID_DEG).T.astype(np.complex64)
        self._turn = np.arange(len(POSITIONS_M)) // RADAR.num_receivers / RADAR.num_tx

    def __call__(self, cube: NDArray[np.complex64]) -> tuple[NDArray[Any], ...]:
        spectra = np.fft.fft2(cube * self._window, axes=(0, 2))
        power = (spectra.real**2 + spectra.imag**2).sum(axis=1)
        outer, inner = (
            size**2 * ndimage.uniform_filter(power, size, mode="wrap") for size in (TRAINING, GUARD)
        )
        passes = power > THRESHOLD * (outer - inner) / (TRAINING**2 - GUARD**2)
        rows, columns = np.nonzero(
            passes & (power == ndimage.maximum_filter(power, 3, mode="wrap"))
        )
        doppler = np.fft.fftfreq(ROUNDS)[rows]
        cells = spectra[rows, :, columns] * np.exp(-2j * np.pi * np.outer(doppler, self._turn))
        scales = RADAR.scales(ROUNDS, NUM_SAMPLES)
        angles_deg = GRID_DEG[:, np.abs(cells.astype(np.complex64) @ self._beams).argmax(axis=1)]
        return columns * scales.range_m, doppler * ROUNDS * scales.velocity_m_s, *angles_deg


def measure(seconds: float = 1.5) -> dict[str, Any]:
    scene, peer = RadarScene(RADAR, REFLECTORS, ROUNDS, NUM_SAMPLES), NumpyRadar()
    cube, truth = scene.frame(), np.array([scene.truth()[name] for name in MEASURED]).T
    ours, scales = RADAR.detect(cube), RADAR.scales(ROUNDS, NUM_SAMPLES)
    answers = {"we": [getattr(ours, name) for name in MEASURED], "NumPy": peer(cube)}
    for name, answer in answers.items():
        limits = scales.range_m, scales.velocity_m_s, WITHIN_DEG[name], WITHIN_DEG[name]
        worst = (np.abs(np.transpose(answer) - truth[:, None]) / limits).max(axis=2)
        if worst.min(axis=1).max() > 1 or worst.shape[1] > len(truth) + 1:
            raise RuntimeError(f"{name} found {np.transpose(answer)}, expected {truth}")
    ours_s, numpy_s = interleaved_s([partial(RADAR.detect, cube), partial(peer, cube)], seconds)
    return {"frame_s": ours_s, "numpy_s": numpy_s, "ratio": numpy_s / ours_s}


def table(f: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Radar frame, {ROUNDS} x 12 x {NUM_SAMPLES} with {len(REFLECTORS)} targets: "
        f"{f['frame_s'] * 1e3:.2f} ms, {f['ratio']:.1f} x NumPy and SciPy"
    )
