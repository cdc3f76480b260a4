"""The sub-bands of a pulse that is too short for the channeliser's filter bank.

The pulse's own samples are tapered and transformed. Its sub-bands are those with a peak of the
spectrum, after whitening by the quiet samples, so no skirt or seam makes one.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainccinv

from ..dsp.music import Music
from .chunk import Samples

KAISER_BETA = 9.0
SIDELOBES = 1e-6  # of a peak's power: the taper's are 66 dB down
MAIN_LOBE = 1.5  # in cells of 1 / width to each side, which hold 97% of a tone's energy
FALSE_PEAK = 1e-6  # the chance that noise passes for a peak, in one bin
MARGIN = 1.5  # for the error in a background made from few samples


def pulse_bands(
    music: Music, x: Samples, width: int, num_subbands: int, min_snr_db: float
) -> list[tuple[int, NDArray[np.complex128], bool]]:
    """(sub-band, covariance, whether it is occupied), the strongest first; at least one.

    `x` is (num_elements, num_samples): the pulse, then quiet samples. A covariance is what the
    sub-band would have over the whole snapshot, were the rest of that only white noise.
    """
    gains = music.calibration.gains if music.calibration else np.ones(len(x))
    level, used = np.asarray(x / gains[:, None], complex), music.channels
    each = math.ceil(width / num_subbands)  # bins in a sub-band
    size = each * num_subbands
    taper = np.kaiser(width + 2, KAISER_BETA)[1:-1]
    bins = np.fft.fft(level[:, :width] * (taper / np.linalg.norm(taper)), size)
    whitener, noise = _background(level[used], width)
    power = np.mean(np.abs(whitener @ bins[used]) ** 2, axis=0)
    least = max(MARGIN * gammainccinv(len(used), FALSE_PEAK) / len(used), SIDELOBES * power.max())
    is_peak = (power > least) & (power >= np.roll(power, 1)) & (power > np.roll(power, -1))
    peaks = np.flatnonzero(is_peak) if is_peak.any() else np.array([power.argmax()])
    reach = min(max(each // 2, round(MAIN_LOBE * size / width)), (size - 1) // 2)
    found: dict[int, tuple[int, NDArray[np.complex128], bool]] = {}
    for peak in peaks[np.argsort(-power[peaks])].tolist():
        band = (round(peak / each) + num_subbands // 2) % num_subbands
        near = np.arange(peak - reach, peak + reach + 1) % size
        r = bins[:, near] @ bins[:, near].conj().T * (width / x.shape[1] / size)
        r = (r + np.eye(len(x)) * (noise / num_subbands)) * np.outer(gains, gains.conj())
        is_strong = power[near].sum() / each >= 10 ** (min_snr_db / 10)
        found.setdefault(band, (band, r, bool(is_peak[peak] and is_strong)))
    return list(found.values())


def _background(x: NDArray[np.complex128], width: int) -> tuple[NDArray[np.complex128], float]:
    """What whitens the quiet samples, and the noise in one channel of the whole band."""
    quiet = x[:, width:][:, x[:, width:].any(axis=0)]
    is_enough = quiet.shape[1] >= 4 * len(x)
    known = quiet if is_enough else np.hstack([x[:, :width], quiet])
    values, vectors = np.linalg.eigh(known @ known.conj().T / known.shape[1])
    rank = min(known.shape)
    floor = 1e-12 * float(np.mean(np.abs(x) ** 2)) + 1e-100  # a simulation may have no noise
    noise = max(float(values[-rank:][: (rank + 1) // 2].mean()), floor)
    levels = np.maximum(values, noise) if is_enough else np.full(len(x), noise)
    return vectors.conj().T / np.sqrt(levels)[:, None], noise
