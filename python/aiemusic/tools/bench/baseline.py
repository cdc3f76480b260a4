"""The yardstick: batched NumPy MUSIC, as fast as plain NumPy does it."""

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import Array

BATCH = 128


class NumpyMusic:
    """Complex64 throughout, a given source count, and bearings left on the grid."""

    def __init__(self, array: Array, num_sources: int, num_bins: int = 256) -> None:
        self._count, self._grid_deg = num_sources, array.grid_deg(num_bins)
        self._steering = array.steering(self._grid_deg).conj().T.astype(np.complex64)

    def __call__(self, x: NDArray[np.complex64]) -> NDArray[np.float64]:
        signal = np.linalg.eigh(x @ x.conj().swapaxes(1, 2))[1][:, :, -self._count :]
        along = signal.swapaxes(1, 2).reshape(-1, x.shape[1]) @ self._steering
        height = (along.real**2 + along.imag**2).reshape(len(x), self._count, -1).sum(axis=1)
        inner = height[:, 1:-1]
        peaks = inner * ((inner > height[:, :-2]) & (inner >= height[:, 2:]))
        bins = np.argpartition(peaks, -self._count, axis=1)[:, -self._count :] + 1
        return np.sort(self._grid_deg[bins], axis=1)
