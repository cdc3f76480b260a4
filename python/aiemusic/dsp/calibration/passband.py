"""How each channel's response changes across the band of one capture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .capture import Complex
from .delays import Samples
from .skews import Real

MAX_BINS, MIN_BIN_SAMPLES = 64, 64
TAPERED = 0.25  # the share of a capture that the window fades
MIN_BIN_SNR = 3.0  # of the first eigenvalue to the second; noise alone stays under it
LEAKAGE = 1e-3  # a bin with less of the strongest one's power may hold only the window's skirts
# A bin whose second eigenvalue is this many times the usual holds a station, or a DC offset.
INTRUDER = 3.0
LEAST_VARIANCE = 1e-6  # 0.06 degrees, since a bin's mean is not quite the value at its middle


class Passband(NamedTuple):
    """The bins that hold the source, each against the whole capture's response."""

    turns: Real  # (bins,): where each one's power lies, in cycles a sample
    logs: Complex  # (bins, channels): nepers and radians, with no mean over the channels
    variance: Real  # (bins,): of either

    def merged(self, num_bins: int) -> Passband:
        """With wider bins, of which so many would fill the band."""
        place = np.floor((self.turns + 0.5) * num_bins)
        weights = (np.unique(place)[:, None] == place) / self.variance
        total = weights.sum(axis=1)
        weights /= total[:, None]
        return Passband(weights @ self.turns, weights @ self.logs, 1 / total)


def measure_passband(x: Samples) -> Passband:
    """x: aligned, (channels, samples)."""
    count = int(np.clip(x.shape[1] // MIN_BIN_SAMPLES, 1, MAX_BINS))
    level = np.sqrt(np.mean(np.abs(x.astype(complex)) ** 2, axis=1, keepdims=True))
    from_end = 1 - np.abs(np.linspace(-1, 1, x.shape[1]))
    window = np.sin(np.pi / 2 * np.minimum(from_end / TAPERED, 1)) ** 2
    spectra = np.fft.fftshift(np.fft.fft(x / level * window), axes=1)
    parts = np.array_split(spectra, count, axis=1)
    covariances = np.array([part @ part.conj().T for part in parts])
    values, vectors = np.linalg.eigh(covariances)
    first, second = values[:, -1], values[:, -2]
    heard = (first > MIN_BIN_SNR * second) & (first > LEAKAGE * first.max())
    if not heard.any():
        return Passband(np.zeros(1), np.zeros((1, len(x)), complex), np.ones(1))
    heard &= second < np.maximum(INTRUDER * np.median(second[heard]), LEAKAGE * first)
    whole = np.linalg.eigh(covariances.sum(axis=0))[1][:, -1]
    ratios = vectors[heard, :, -1] / whole
    logs = np.log(ratios / ratios.mean(axis=1, keepdims=True))
    power = np.abs(whole.conj() @ spectra) ** 2
    starts = np.cumsum([0] + [part.shape[1] for part in parts[:-1]])
    moments = np.add.reduceat(power * np.fft.fftshift(np.fft.fftfreq(len(power))), starts)
    turns = moments[heard] / np.add.reduceat(power, starts)[heard]
    independent = np.sum(window**2) ** 2 / np.sum(window**4) / count
    noise = values[heard, :-1].mean(axis=1)
    variance = noise * first[heard] / (first[heard] - noise) ** 2 * len(x) / (2 * independent)
    return Passband(turns, logs - logs.mean(axis=1, keepdims=True), variance + LEAST_VARIANCE)


def agreed(passbands: Sequence[Passband]) -> Passband:
    """The mean of captures from several angles. Echoes make them differ, which counts as noise."""
    every = Passband(*map(np.concatenate, zip(*passbands, strict=True)))
    mean = every.merged(MAX_BINS)
    squares = every._replace(logs=np.abs(every.logs) ** 2 + 0j).merged(MAX_BINS).logs.real
    scatter = np.mean(squares - np.abs(mean.logs) ** 2, axis=1) / len(passbands)
    return mean._replace(variance=np.maximum(mean.variance, scatter))
