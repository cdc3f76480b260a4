"""The receiver's correction of one snapshot: its offset, and its mixers' images."""

import numpy as np

from ..receiver import LIMITS, Receiver
from ..result import Status
from .stages import Complex, covariance


def correct(receiver: Receiver, x: Complex) -> tuple[Complex, float, int]:
    """The live channels' corrected samples, the power of their distortion, and their flags."""
    native = receiver.correct(np.ascontiguousarray(x[None], np.complex64))
    status = int(native.status[0])
    if receiver.corrects and status & Status.CLIPPED:
        return native.samples[0, receiver.channels].astype(complex), native.distortion[0], status
    x = x[receiver.channels]
    y = x - x.mean(axis=1, keepdims=True) * receiver.remove_dc
    correctable = receiver.corrects and not status and x.shape[1] >= 2 * len(x) and y.any()
    if correctable and not _may_be_two_tones(y, x[0]):
        y = y - _imbalance(y, receiver.image_evidence / x.shape[1])[:, None] * y.conj()
    return y, 0.0, status


def _imbalance(x: Complex, least_gain: float) -> Complex:
    """The k for which x - k conj(x) has the least determinant, or zeros if no image shows."""
    size, x = len(x), x / np.sqrt(covariance(x).trace().real)
    rounding, prior = 1e-13 / size * np.eye(size), 1 / (LIMITS.image_prior * size)
    r, pseudo = covariance(x) + rounding, x @ x.T / x.shape[1]
    k, gain, balanced = np.zeros(size, complex), 0.0, r
    # The least pivot is about the noise, under which a weak signal's image lies. No signal has more
    # power than the Frobenius norm.
    few = r[:16, :16]
    noise = np.linalg.cholesky(few).diagonal().real.min() ** 2
    if np.linalg.norm(few) / len(few) <= LIMITS.image_range * noise:
        return k
    for _ in range(int(LIMITS.image_rounds)):
        weight = np.linalg.inv(balanced)
        k = np.linalg.solve(weight * r + prior * np.eye(size), np.sum(weight * pseudo, axis=1))
        balanced = covariance(x - k[:, None] * x.conj()) + rounding
        before, gain = gain, np.linalg.slogdet(r)[1] - np.linalg.slogdet(balanced)[1]
        if gain - before <= max(least_gain, 0.1):
            break
    power = np.abs(k) ** 2
    return k * (gain - 2 * prior * power.sum() > least_gain and power.max() < LIMITS.worst_image)


def _may_be_two_tones(x: Complex, received: Complex) -> bool:
    """Tones at opposite frequencies pass for an image whose k is a plane wave's."""
    k = np.sum(x**2, axis=1) / np.maximum(np.sum(np.abs(x) ** 2, axis=1), 1e-300)
    power = np.abs(k) ** 2
    unalike = abs(k.mean()) ** 2 < LIMITS.alike_mixers * power.mean()
    even = power.var() < LIMITS.plane_wave_spread * power.mean() ** 2
    lag = len(received) // 4
    early, late = received[:-lag], received[lag:]
    energy = (np.vdot(early, early) + np.vdot(late, late)).real / 2
    return bool(unalike and even and abs(np.vdot(early, late)) > LIMITS.tonal_coherence * energy)
