"""Which cells of a range-Doppler map hold a target, at a constant rate of false alarms.

A cell is compared with the greater of two medians: of the cells at its range, and of the nearest
at its Doppler. Medians are not raised by other targets. The first follows a floor that varies with
range, and the second, clutter. Only cells whose noise is independent are used, so the threshold
follows exactly from the gamma distribution of a sum over the elements.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from .axis import Axis

RANGE_CELLS = 16
LEAST_CELLS = 8  # a median of fewer would be taken over by two targets
FIRST_MOVING_ROW = 2  # the rows before it hold still clutter, or the notch that took it out
ROUNDING = 1e-12  # of the strongest cell's power: what lies below is float32's, and not noise
SIDELOBE_MARGIN = 1.5  # in amplitude, for a target that is no steady point
MAX_DETECTIONS = 4096  # the strongest are kept
MAX_SIDELOBE_SOURCES = 256


class Detections(NamedTuple):
    """An entry for each, from the strongest down."""

    row: NDArray[np.intp]
    column: NDArray[np.intp]
    noise: NDArray[np.float64]  # the mean power there
    sidelobes: NDArray[np.float64]  # the amplitude that other peaks may have put there


class Cfar:
    """For maps of one shape."""

    def __init__(self, doppler: Axis, ranges: Axis, false_alarm_rate: float) -> None:
        self._doppler, self._ranges, self._rate = doppler, ranges, false_alarm_rate
        rows = np.arange(FIRST_MOVING_ROW, doppler.size - 1, doppler.stride)
        reach = min(RANGE_CELLS // 2, (ranges.size // ranges.stride - 1) // 2)
        steps = ranges.stride * np.arange(1, reach + 1)
        self._rows = rows if len(rows) > LEAST_CELLS else rows[:0]
        self._steps = np.concatenate([-steps, steps]) if 2 * reach >= LEAST_CELLS else steps[:0]
        if not (len(self._rows) or len(self._steps)):
            raise ValueError(
                f"a frame of {doppler.size} rounds and {ranges.size} samples is too small to "
                f"measure the noise in; it needs {(LEAST_CELLS + 1) * ranges.stride} samples"
            )

    def __call__(self, power: NDArray[np.float32], num_channels: int) -> Detections:
        """`power` is a mean over this many channels of independent noise."""
        # A cell that passes stands in its own range's median, or beside one that does.
        ranks = (
            (len(self._rows) // 2, len(self._rows) - 1),
            (len(self._steps) // 2, len(self._steps)),
        )
        factor = _threshold(num_channels, tuple(r for r in ranks if r[0]), self._rate)
        floor = np.full(power.shape[1], ROUNDING * power.max(), np.float32)
        if len(self._rows):
            floor = np.maximum(floor, _ranked(power[self._rows].T, ranks[0][0]))
        row, column = _peaks(power, factor * floor)
        median = floor[column]
        if len(self._steps):
            near = power[row[:, None], (column[:, None] + self._steps) % power.shape[1]]
            median = np.maximum(median, _ranked(near, ranks[1][0]))
        height = power[row, column].astype(float)
        kept = np.flatnonzero(height > factor * median)
        kept = kept[np.argsort(-height[kept], kind="stable")[:MAX_DETECTIONS]]
        row, column, median = row[kept], column[kept], median[kept].astype(float)

        amplitude, sources = np.sqrt(height[kept]), slice(MAX_SIDELOBE_SOURCES)
        spill = SIDELOBE_MARGIN * amplitude[sources]
        spill = spill * self._doppler.spill(row[sources], row)
        spill *= self._ranges.spill(column[sources], column)
        own = amplitude - np.tril(spill, -1).max(axis=1, initial=0) > np.sqrt(factor * median)
        np.fill_diagonal(spill, 0)
        sidelobes = spill @ own[sources]
        # Noise is measured along Doppler where it can be, since clutter is no noise.
        noise = (floor[column] if len(self._rows) else median) * num_channels
        noise = noise.astype(float) / special.gammaincinv(num_channels, 0.5)
        return Detections(row[own], column[own], noise[own], sidelobes[own])


def _ranked(values: NDArray[np.float32], rank: int) -> NDArray[np.float32]:
    """The `rank`th least of each row."""
    return np.partition(values, rank - 1, axis=1)[:, rank - 1]


def _peaks(
    power: NDArray[np.float32], limit: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The cells over their range's limit that none of their eight neighbours exceeds."""
    rounds, samples = power.shape
    row, column = np.divmod(np.flatnonzero(power > limit), samples)
    steps = np.array([[-1], [0], [1]])
    around = power[(row + steps[:, None]) % rounds, (column + steps) % samples]
    is_peak = power[row, column] >= around.max(axis=(0, 1))
    return row[is_peak], column[is_peak]


@lru_cache(maxsize=64)
def _threshold(shape: int, ranks: tuple[tuple[int, int], ...], rate: float) -> float:
    """The factor on the greater median that noise exceeds at this rate.

    Each median is the kth least of n gamma variates of this shape, given as (k, n).
    """
    least, most = special.gammaincinv(shape, 1e-9), special.gammainccinv(shape, 1e-6 * rate)
    cell = np.geomspace(least, most, 2000)
    chance = np.exp(shape * np.log(cell) - cell - special.gammaln(shape))
    chance /= chance.sum()

    def excess(log_factor: float) -> float:
        below = special.gammainc(shape, cell / np.exp(log_factor))
        passes = np.prod([special.betainc(k, n - k + 1, below) for k, n in ranks], axis=0)
        return float(chance @ passes / rate - 1)

    return float(np.exp(optimize.brentq(excess, 0, 20)))
