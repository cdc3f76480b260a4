"""The array's response from one switched channel, by the steps in phase at the edges.

This is pseudo-Doppler direction finding. The signal's own phase is carried across each edge from
the samples on both sides, so it must be narrow: a tone, AM, or narrow FM.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .steps import MOST_VALUES, steps_across
from .switch import Complex, Indices, Samples, Switch

MOST_TURN = 2.0  # radians, from one sum of samples to the next
FOLLOWED = 0.7  # of the power beside the edges, whose phase must turn by less than that
LEAST_CYCLES = 2.5  # that the signal must last, for their scatter to mean anything
DISTINCT = 5.0  # standard errors, beyond which the antennas' phases differ
CLEAR_OF_DC = 4.0  # cycles a dwell, beyond which a signal leaks under -45 dB to 0 Hz
NEGLIGIBLE = 0.005  # a DC offset under this share of the signal turns it by under 0.3 degrees
NO_CARRIER = 2.405  # the index at which FM has no constant part
LEAST_NOISE = 1e-5  # of the signal's power, so that rounding passes for no second signal


class Measured(NamedTuple):
    response: Complex  # of each antenna, with a mean power of the signal's
    error: float  # the standard error of its phases, in radians
    turns: float  # the signal's frequency, in cycles a sample

    def snapshot(self, num_samples: int) -> Samples:
        """A carrier with this response, in as much noise as gives it this error."""
        level = np.sqrt(max(2 * num_samples * self.error**2, LEAST_NOISE))
        noise = level * np.abs(self.response).mean() * _noise(len(self.response), num_samples)
        phase = 2 * np.pi * self.turns * np.arange(num_samples)
        if np.std(np.angle(self.response / self.response[0])) > DISTINCT * self.error:
            # A DC offset takes no steps, so this signal must not look like one.
            phase += NO_CARRIER * np.cos(2 * np.pi * (np.arange(num_samples) + 0.5) / num_samples)
        return np.asarray((self.response[:, None] + noise) * np.exp(1j * phase), np.complex64)


def strongest_turns(x: Samples, length: int) -> float:
    """The frequency, in cycles a sample, of the peak in the spectrum of pieces this long."""
    from scipy import fft  # slow to import

    pieces = x[: len(x) // length * length].reshape(-1, length)
    spectrum = np.sum(np.abs(fft.fft(pieces, fft.next_fast_len(2 * length))) ** 2, axis=0)
    return float(np.fft.fftfreq(len(spectrum))[spectrum.argmax()])


def moved_down(x: Samples, turns: float) -> Samples:
    angles = (turns * np.arange(len(x)) % 1 * (2 * np.pi)).astype(np.float32)
    return np.asarray(x * (np.cos(angles) - 1j * np.sin(angles)), np.complex64)


def measure(
    switch: Switch,
    x: Samples,
    z: Samples,
    turns: float,
    dwells: tuple[Indices, Indices],
    doubt: float,
) -> Measured | None:
    """None if the phase cannot be followed. `z` is the channel `x`, moved down by `turns`.

    `dwells` are as `Switch.settled` gives them, and `doubt` is that of their `Edges`.
    """
    starts, stops = dwells
    if (kept := int((stops - starts).min())) < 2 or len(starts) < 1 + LEAST_CYCLES:
        return None
    amplitude = np.sqrt(np.mean(np.abs(z) ** 2))
    if abs(turns) * kept >= CLEAR_OF_DC:
        window = np.hanning(kept)
        offset = sliding_window_view(x, kept)[starts.ravel()].mean(axis=0) @ window / window.sum()
        if abs(offset) > NEGLIGIBLE * amplitude:
            z = moved_down(x - np.complex64(offset), turns)
    if (found := _steps(z, starts, stops, kept)) is None:
        return None
    steps, step_variance, drift = found
    # The steps of a cycle add up to nothing. What is left shows that each is that far off.
    closure = np.log(np.exp(steps.sum())) / len(steps)
    steps -= closure
    visits = np.eye(switch.num_elements)[switch.pattern]
    joins = np.roll(visits, -1, axis=0) - visits
    # Where an antenna is visited more than once, the steps are reconciled by least squares.
    logs = (np.cumsum(steps) - steps)[visits.argmax(axis=0)]
    misses = np.log(np.exp(steps - joins @ logs))
    mends, _, _, strengths = np.linalg.lstsq(joins, misses, rcond=1e-9)
    response = np.exp(logs + mends)
    step_variance = max(step_variance, abs(closure) ** 2)
    step_variance += np.mean(np.abs(misses - joins @ mends) ** 2)
    # The steps' errors add up most in the weakest mode of the joins, which is mostly the bearing's.
    variance = step_variance / strengths[-2] ** 2 + doubt
    response *= amplitude / np.sqrt(np.mean(np.abs(response) ** 2))
    return Measured(response, float(np.sqrt(variance)), turns + drift / (2 * np.pi))


def _steps(
    z: Samples, starts: Indices, stops: Indices, kept: int
) -> tuple[Complex, float, float] | None:
    """The log of the step after each visit, its variance, and the drift in radians a sample."""
    sums = np.r_[0, np.cumsum(z, dtype=complex)]
    # Each edge lies between one dwell's stop and the next one's start.
    before, after = stops[:-1, :, None], np.roll(starts, -1)[:-1, :, None]
    # As few samples are summed as let the phase be followed through the noise.
    for width in 1 << np.arange((kept // 2).bit_length()):
        bounds = width * np.arange(min(kept // width, MOST_VALUES) + 1)
        sides = np.diff(sums[np.array([before - bounds[::-1], after + bounds])])
        turning = sides[..., 1:] * sides[..., :-1].conj()
        drift = float(np.angle(turning.sum()))
        turns = np.angle(turning * np.exp(-1j * drift))
        power = np.abs(turning).mean(axis=3).min(axis=0)
        # A sudden turn may be a slip of a whole circle, as in noise or in a null of the signal.
        weights = power * (np.abs(turns).max(axis=(0, 3)) < MOST_TURN)
        if weights.sum() > FOLLOWED * power.sum() and weights.any(axis=0).all():
            break
    else:
        return None
    weights /= weights.sum(axis=0)
    if (cycles := 1 / np.sum(weights**2, axis=0).max()) < LEAST_CYCLES:
        return None
    gaps = (after - before) / width + 1
    across = np.angle(sides[1, ..., :1] * sides[0, ..., -1:].conj()) - drift * gaps
    phases = np.cumsum(np.concatenate([0 * across, turns[0], across, turns[1]], axis=2), axis=2)
    levels = np.log(np.abs(np.concatenate(sides, axis=2)) + 1e-30)
    gap = round(gaps.mean() * width) / width
    rises, rise_variance = steps_across(levels, weights, gap)
    angles, angle_variance = steps_across(phases, weights, gap)
    resultants = np.sum(weights * np.exp(1j * angles), axis=0)
    steps = np.sum(weights * rises, axis=0) + 1j * np.angle(resultants)
    # A mean direction is the less sure, the more evenly the angles lie round the circle.
    misses = np.array([rises - steps.real, np.sin(angles - steps.imag) / np.abs(resultants)])
    of_rises, of_angles = np.sum((weights * misses) ** 2, 1).mean(axis=1) * cycles / (cycles - 1)
    # The kriging counts the scatter twice: as it is, and as the part of it that is in the mean.
    # AM turns no bearing, but a level that moves alike in every cycle is a receiver still settling.
    variance = max(of_angles, angle_variance - of_angles, rise_variance - 2 * of_rises)
    return steps, variance, drift / width


@lru_cache(maxsize=8)
def _noise(num_elements: int, num_samples: int) -> Complex:
    """Always the same, of unit power, and with no mean, so that it moves no bearing."""
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, (num_elements, num_samples, 2)) @ [1, 1j]
    return np.asarray(noise - noise.mean(axis=1, keepdims=True))
