"""Measures the receivers' noise, a jammer's included, and whitens it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _radar  # type: ignore[attr-defined]

WANTED_CELLS, WANTED_PER_RECEIVER = 2048, 128  # they give each eigenvalue to about a tenth
CELLS_PER_RECEIVER = 32  # with fewer, whitening would add more unevenness than it takes away
# Noise, even one jammer's, seldom makes a cell this many times the median.
QUIET = 8.0
JAMMED = 10.0  # noise this much stronger from one direction would pull the angles toward it
# Noise counts as white if its eigenvalues' spread is within this factor of what chance gives.
EVEN = 1.25


class Noise(NamedTuple):
    whitener: NDArray[np.complex64] | None  # (receivers, receivers); None if it is white enough
    spread: float  # its strongest direction over its weakest
    dead: tuple[int, ...]  # the elements that hold none
    num_channels: int  # of independent noise


def measure_noise(spectra: NDArray[np.complex64], power: NDArray[np.float32], num_tx: int) -> Noise:
    """From the quiet cells of `spectra`, (rounds, elements, samples), whose map is `power`."""
    num_elements = spectra.shape[1]
    size = num_elements // num_tx
    wanted = max(WANTED_CELLS, WANTED_PER_RECEIVER * size) / num_tx
    step = max(2, round((power.size / wanted) ** 0.5))
    rows = slice(min(step // 2 + 1, len(power) - 1), None, step)  # clear of still clutter
    levels = power[rows, ::step]
    is_quiet = levels <= QUIET * median(levels.ravel())
    # The transmitters' turns share the receivers, and so their noise.
    cells = spectra[rows, :, ::step].swapaxes(1, 2)[is_quiet].reshape(-1, size).astype(complex)
    white, count = Noise(None, 1.0, (), num_elements), len(cells)
    if count < CELLS_PER_RECEIVER * size:
        return white
    covariance = cells.T @ cells.conj() / count
    floor, chance = _radar.ROUNDING * float(power.max()), math.sqrt(size / count)
    even = EVEN * ((1 + chance) / (1 - chance)) ** 2
    # No eigenvalue is further from their mean than this, which is enough to know of most frames.
    mean = covariance.trace().real / size
    reach = math.sqrt(max(np.vdot(covariance, covariance).real - size * mean**2, 0))
    if mean - reach > max(floor, (mean + reach) / even):
        return white
    values, vectors = np.linalg.eigh(covariance)
    is_live = values > floor
    if not is_live.any():
        return white
    values = np.where(is_live, values, values[is_live][0])
    levels = covariance.diagonal().real
    dead = np.flatnonzero(np.tile(levels < _radar.ROUNDING * levels.max(), num_tx))
    spread, whitener = values[-1] / values[0], None
    if spread > even:
        level = values[0] if spread > JAMMED else values.mean()  # of the receivers' own noise
        whitener = (vectors * np.sqrt(level / values) @ vectors.conj().T).astype(np.complex64)
    return Noise(whitener, spread, tuple(dead.tolist()), num_tx * int(is_live.sum()))


def median(x: NDArray[np.float32]) -> Any:
    """Along the first axis, in a fraction of `np.median`'s time."""
    return np.partition(x, len(x) // 2, axis=0)[len(x) // 2]


def whitened(x: NDArray[Any], whitener: NDArray[np.complex64]) -> NDArray[Any]:
    """`x` has the shape (any, elements, any)."""
    return (whitener @ x.reshape(-1, len(whitener), x.shape[2])).reshape(x.shape)
