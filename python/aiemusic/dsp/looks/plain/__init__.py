"""The looks' kernels in float64 NumPy, one snapshot at a time: the oracle's, and the yardstick."""

import numpy as np
from numpy.typing import NDArray

from ...result import Result
from ..antennas import FINDING, PATH, Antennas
from ..kernels import Focused, Focusing, Reasons, Rows, Samples
from .examine import examine, reasons_for
from .focus import focus

__all__ = ["PlainKernels"]


class PlainKernels:
    """`Kernels` for any complex samples."""

    def __init__(self, antennas: Antennas) -> None:
        self._antennas, self._live = antennas, antennas.channels

    def focus(self, x: Samples, rows: Rows, how: Focusing) -> Focused:
        x = x[rows].astype(complex)
        with np.errstate(invalid="ignore"):
            power = np.mean(np.abs(x) ** 2, axis=2)
        y = x[:, :, how.guard : -how.guard].copy()
        y[~np.isfinite(power)] = np.nan
        paths, at_edge = np.zeros((len(x), how.max_paths), PATH), np.zeros(len(x), bool)
        for i in np.flatnonzero(self._is_usable(x)):
            y[i, self._live], at_edge[i] = focus(self._antennas, x[i, self._live], how, paths[i])
        return Focused(y, paths, power, at_edge)

    def glance(self, x: Samples, result: Result) -> Reasons:
        rows = (reasons_for(self._antennas, x[i], result[i]) for i in range(len(x)))
        return np.fromiter(rows, np.uint8)

    def examine(self, x: Samples, rows: Rows, reasons: Reasons) -> tuple[NDArray[np.void], Samples]:
        y, findings = x[rows].astype(complex), np.zeros(len(rows), FINDING)
        findings["step"] = 1
        for i in np.flatnonzero(self._is_usable(y)):
            y[i, self._live] = examine(self._antennas, y[i, self._live], reasons[i], findings[i])
        return findings, y

    def any_over_noise(self, result: Result, size: int, share: float) -> bool:
        return bool((result.eigenvalues[:, 0] * share > result.eigenvalues[:, size - 1]).any())

    def without_means(self, x: Samples) -> Samples:
        return np.asarray(x - x.mean(axis=2, keepdims=True, dtype=complex))

    def _is_usable(self, x: Samples) -> NDArray[np.bool_]:
        live = x[:, self._live]
        return np.asarray(np.isfinite(live).all(axis=(1, 2)) & live.any(axis=(1, 2)))
