"""How a switched channel changes from bin to bin of the pattern's cycle.

Each function gives (2, cycles, bins): the changes in level, and those in phase. None stands for a
channel with no signal to follow.
"""

import numpy as np

from .switch import Indices, Samples, Values

# Bins in the shortest dwell, in the order of trial: fewer gather a weak signal, and more follow a
# wide one.
BINS = 32, 16, 64, 8, 128, 4, 256, 512
BINS_BESIDE = 64  # with a fixed channel, where nothing has to be followed
COHERENT = 0.95  # the correlation of neighbouring bins at which no other size is tried
LEAST_REPEATS = 2.0  # noise has one, and so has a burst whose own ends would pass for edges
FADED = 0.25  # of the mean power, under which a bin counts for less
MOST_CYCLES = 256


def changes_alone(z: Samples, cycle: float, dwell: float) -> Values | None:
    """Of the logarithm of one channel, in which the signal and the switch add up."""
    best, found = 0.0, None
    for span in dict.fromkeys(_span(cycle, dwell, bins) for bins in BINS):
        means, bounds = _binned(z, cycle, span)
        turning = means * np.roll(means, 1).conj()
        power = np.abs(turning) + 1e-30
        usual = turning.sum(axis=0) / power.sum(axis=0)
        drift = np.median(usual.real) + 1j * np.median(usual.imag)
        if abs(drift) > best and _repeats(turning):
            # The phase is unwrapped about its usual course, so that edges slip alike in all cycles.
            turns = np.angle(turning * usual.conj()) + np.angle(usual * drift.conj())
            # Bins of whole samples lie unevenly, so the drift would give them changes of their own.
            gaps = np.diff(bounds[1:] + bounds[:-1], prepend=0).reshape(turns.shape) / 2
            levels = np.log(np.abs(means) + 1e-30)
            rises = np.diff(levels.ravel(), prepend=levels[0, 0]).reshape(turns.shape)
            changes = np.array([rises, turns - np.angle(drift) * (gaps * span / cycle - 1)])
            # Between bursts, and in the signal's nulls, the phase is only noise.
            weights = np.minimum(power / (FADED * power.mean(axis=0)), 1)
            weights /= weights.mean(axis=0)
            mean = np.mean(weights * changes, axis=1, keepdims=True)
            best, found = abs(drift), mean + weights * (changes - mean)
        if best > COHERENT:
            break
    return found


def changes_beside(x: Samples, cycle: float, dwell: float) -> Values | None:
    """Of the gain from a fixed channel to the switched one, as a share of its mean."""
    span = _span(cycle, dwell, BINS_BESIDE)
    power, cross = (_binned(y * x[0].conj(), cycle, span)[0] for y in x)
    if not _repeats(cross):
        return None
    usual = cross.sum(axis=0) / (power.real.sum(axis=0) + 1e-30)
    # The signal's own envelope is left out of the gain's scatter.
    gains = usual + (cross - usual * power) / power.real.mean()
    gains *= np.exp(-1j * np.angle(usual.sum())) / np.abs(usual).mean()
    changes = gains - np.roll(gains, 1)
    return np.array([changes.real, changes.imag], float)


def _repeats(x: Samples) -> bool:
    """Whether (cycles, bins) add up over the cycles as something does that several of them hold."""
    x = x / (np.abs(x).max() or 1)
    return bool(np.sum(np.abs(x.sum(axis=0)) ** 2) > LEAST_REPEATS * np.sum(np.abs(x) ** 2))


def _span(cycle: float, dwell: float, bins: int) -> int:
    return int(min(round(bins * cycle / dwell), cycle))


def _binned(x: Samples, cycle: float, span: int) -> tuple[Samples, Indices]:
    """The means of `span` parts of each cycle, (cycles, span), and the parts' bounds."""
    count = min(int(len(x) / cycle), MOST_CYCLES)
    bounds = (np.arange(count * span + 1) * (cycle / span)).round().astype(int)
    means = np.add.reduceat(x[: bounds[-1]], bounds[:-1]) / np.diff(bounds)
    return np.asarray(means, np.complex64).reshape(count, span), bounds
