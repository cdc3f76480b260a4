"""What an FM station plays."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .draws import uniform

SCALE_HZ = 440 * 2 ** (np.array([-9, -7, -5, -2, 0, 3, 5, 7, 10, 12]) / 12)  # C major pentatonic
NUM_NOTES, NOTE_S = 16, 0.25
ATTACK_S = 0.005  # a sharper start would click


def tune(key: int, rate_hz: float) -> NDArray[np.float64]:
    """Plucked notes, from -1 to 1."""
    pitch_hz = SCALE_HZ[(uniform(key, 0, NUM_NOTES) * len(SCALE_HZ)).astype(int)]
    time_s = np.arange(0, NOTE_S, 1 / rate_hz)
    loudness = np.minimum(time_s / ATTACK_S, 1) * (1 - time_s / NOTE_S)
    return (loudness * np.sin(2 * np.pi * np.outer(pitch_hz, time_s))).ravel()


class AudioLoop:
    """Audio without end, joined from sample to sample by straight lines."""

    def __init__(self, audio: ArrayLike) -> None:
        samples = np.asarray(audio, float)
        self._audio = np.append(samples, samples[0])
        self._sums = np.append(0, np.cumsum(self._audio[:-1] + self._audio[1:]) / 2)

    def integral(self, position: NDArray[np.float64]) -> NDArray[np.float64]:
        """From 0 to each position, which counts audio samples."""
        whole = np.floor(position)
        loops, at = np.divmod(whole.astype(np.int64), len(self._audio) - 1)
        part, level = position - whole, self._audio[at]
        rest = part * (level + part / 2 * (self._audio[at + 1] - level))
        return loops * self._sums[-1] + self._sums[at] + rest
