"""Finds and fills the stretches of an FMCW frame that another radar or a lost packet has spoilt.

Targets fill few cells of the map, and bursts few samples of the frame. So the strong cells are a
model of the frame, samples far from that model are replaced by it, and the two steps take turns.
Zeros in their place would spread a strong target over the weak ones.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ... import _radar  # type: ignore[attr-defined]
from .axis import hann, transform
from .noise import median

# Noise passes these multiples of its median power once in 3e7 samples, and once in 2e4 blocks.
BURST_SAMPLE, BURST_BLOCK = 25.0, 4.0
BLOCK = np.full(5, 1 / 5, np.float32)
STRONG, MEDIAN_ROWS = 8.0, 16  # a cell this far over the median at its range is no noise
# Bursts that come at a steady beat make many strong cells too, each weaker than the targets that
# hide them. So the model takes only the peaks with this share of what it leaves, and their skirts.
MODELLED, SKIRT_BINS = 0.01, 5
FALL = 0.15  # of that threshold in a round: no faster than the gaps' own sidebands fade
FAINTEST = 1e-5  # of the frame's power, at the window's peak: the model is no better than this
CROWDED = 0.07  # of the cells are strong: such bursts may be among them
# Where the window's power is less than this share of its peak, the model's errors outweigh noise.
WINDOW_EDGE = 0.02
MOST_ROUNDS, MEDIAN_VALUES = 12, 512
SETTLED = 0.02  # of the noise: a round that changes the frame by less is the last


def has_bursts(
    probe: NDArray[np.complex64], power: NDArray[np.float32], blend: NDArray[np.complex64]
) -> bool:
    """Whether samples stand out of a few rounds, or out of one channel without its strong cells.

    `power` and `blend` are as `_radar.mean_power` gives them.
    """
    is_strong = _strong(power)
    if np.count_nonzero(is_strong) > CROWDED * power.size:
        return True
    whole = _level(raw := _power(probe))
    rest = _power(_samples(blend * ~is_strong[:, None]))  # under the windows
    evenness = _evenness(*power.shape)
    level = _level(rest * evenness)
    rest -= BURST_SAMPLE * FAINTEST * whole * probe.shape[1] / evenness.min()
    return bool(raw.max() > BURST_SAMPLE * whole or (rest * evenness).max() > BURST_SAMPLE * level)


def mended(
    frame: NDArray[np.complex64], num_tx: int
) -> tuple[NDArray[np.complex64], NDArray[np.bool_]]:
    """The frame with its bursts filled in, and where they were.

    All receivers are filled alike, so that a jammer's noise stays in its own direction.
    """
    rounds, size, count = frame.shape
    along, across = hann(rounds), hann(count)
    window = along[:, None, None] * across
    inverse = np.divide(1, window, out=np.zeros_like(window), where=window > 0)
    evenness = _evenness(rounds, count)
    weight = window**2 * evenness

    def outliers(error: NDArray[np.complex64], least: float) -> tuple[NDArray[np.bool_], float]:
        """Where a block of a chirp has far more power than is usual, and what is usual."""
        power = _power(error).reshape(rounds, num_tx, -1, count).mean(axis=2) * weight
        # The window hides where one chirp meets the next.
        blocks = np.convolve(power.ravel(), BLOCK, "same").reshape(power.shape)
        level = _level(blocks)
        is_over = blocks > BURST_BLOCK * (level + least / evenness.min() * evenness)
        return np.repeat(is_over, size // num_tx, axis=1), level + least

    is_burst, whole = outliers(frame, 0)
    modelled = FALL * whole
    filled = np.where(is_burst, 0, frame)
    for _ in range(MOST_ROUNDS):
        spectra = transform(filled, along, across)
        power = _radar.mean_power(spectra)[0]
        nearby = ndimage.maximum_filter(power, 1 + 2 * SKIRT_BINS, mode="wrap")
        spectra *= (_strong(power) & (nearby > modelled))[:, None]
        model = _samples(spectra).conj() * inverse
        is_burst, level = outliers(frame - model, FAINTEST * whole)
        before, filled = filled, np.where(is_burst, model, frame)
        change = (filled - before) * window
        noise = level * size * np.vdot(window, window)
        is_settled = np.vdot(change, change).real <= SETTLED * noise
        if is_settled and modelled < 2 * MODELLED * level:
            break
        modelled = max(MODELLED * level, modelled * FALL)
    return filled, is_burst


def _power(x: NDArray[np.complex64]) -> NDArray[np.float32]:
    return x.real**2 + x.imag**2


def _level(power: NDArray[np.float32]) -> float:
    """The median of some samples from a frame's middle, which the windows leave strong."""
    rounds, _, count = power.shape
    middle = power[rounds // 4 : rounds - rounds // 4, :, count // 4 : count - count // 4].ravel()
    return float(median(middle[:: middle.size // MEDIAN_VALUES | 1]))


def _strong(power: NDArray[np.float32]) -> NDArray[np.bool_]:
    floor = median(power[:: max(1, len(power) // MEDIAN_ROWS)])
    return power > STRONG * (floor if len(power) >= MEDIAN_ROWS else median(floor))


def _samples(spectra: NDArray[np.complex64]) -> NDArray[np.complex64]:
    """The conjugate of the windowed frame that has these spectra."""
    rounds, _, count = spectra.shape
    along, across = (np.full(size, 1 / size, np.float32) for size in (rounds, count))
    return transform(spectra.conj(), along, across)


@lru_cache(maxsize=8)
def _evenness(rounds: int, count: int) -> NDArray[np.float32]:
    """What gives windowed noise the same power everywhere, but at the edges."""
    shape = (hann(rounds)[:, None, None] * hann(count)) ** 2
    return 1 / (shape + WINDOW_EDGE * shape.max())
