"""The phase, in radians, by which a receiver may still be settling in the samples that are kept.

Each function takes where the dwells' kept samples start, (cycles, visits), and how many there are.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .switch import Indices, Samples

PARTS = 4  # of a dwell, which are compared
CHANCE = 4.0  # times the power that chance gives it, beyond which a change counts as real


def unsettled_alone(z: Samples, starts: Indices, kept: int, step: float) -> float:
    """Of one channel, whose largest step in phase is `step`.

    Settling looks like FM in time with the switch. But a receiver passes from one antenna to the
    next along a chord, so the envelope dips too, which FM's does not. AM turns no phase.
    """
    power, sums = _parts(np.abs(z) ** 2, starts, kept), _parts(z, starts, kept)
    dip = _repeated(power - power.mean(axis=2, keepdims=True)) / (2 * power.mean())
    turning = np.sum(sums[..., 1:] * sums[..., :-1].conj(), axis=0)
    turned = sums.shape[2] * np.std(np.angle(turning * turning.sum().conj()))
    # A chord across an angle a dips by a^2 / 27, RMS. The step that was seen is a part of a.
    return float(min(turned, np.sqrt(step**2 + 27 * dip) - step))


def unsettled_beside(fixed: Samples, z: Samples, starts: Indices, kept: int) -> float:
    """Of `z`, a switched channel times the fixed one's conjugate, which should hold still."""
    power, sums = _parts(np.abs(fixed) ** 2, starts, kept), _parts(z, starts, kept)
    gains = sums.sum(axis=2, keepdims=True) / (power.sum(axis=2, keepdims=True) + 1e-30)
    # A glide is off by about twice its RMS change.
    return float(2 * _repeated(sums - gains * power) / (np.mean(np.abs(z)) + 1e-30))


def _parts(x: NDArray[Any], starts: Indices, kept: int) -> NDArray[Any]:
    """The mean of each part of each dwell: (cycles, visits, parts)."""
    count = min(PARTS, kept)
    dwells = sliding_window_view(x, kept // count * count)[starts]
    return dwells.reshape(*starts.shape, count, -1).mean(axis=3, dtype=np.result_type(x, float))


def _repeated(changes: NDArray[Any]) -> float:
    """The RMS of what is the same in every cycle."""
    chance = CHANCE * changes.var(axis=0).mean() / max(len(changes) - 1, 1)
    return float(np.sqrt(max(np.mean(np.abs(changes.mean(axis=0)) ** 2) - chance, 0)))
