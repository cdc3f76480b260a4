"""Undoes each mixer's IQ imbalance, which adds k conj(x) to its channel x."""

import numpy as np

from .kernels import Samples

ROUNDS = 4
# The usual size of k, and of its spread among mixers, settle what the samples leave open.
IMBALANCE, SPREAD = 0.1, 0.004
LOAD = 1e-10  # of the trace: keeps a noise-free covariance invertible


def balanced(y: Samples) -> Samples:
    """y - k conj(y), for snapshots (batch, channels, samples), with a k for each channel.

    Every image adds to the covariance's determinant, so the k are those that minimise it. Each
    round is a least-squares fit, weighted by the inverse of the covariance so far.
    """
    y = y.astype(complex)
    r, c = y @ y.conj().swapaxes(1, 2), y @ y.swapaxes(1, 2)
    load = LOAD * np.trace(r, axis1=1, axis2=2)[:, None, None] * np.eye(y.shape[1])
    prior = np.linalg.inv(y.shape[2] * (IMBALANCE**2 + SPREAD**2 * np.eye(y.shape[1])))
    k = np.zeros((*y.shape[:2], 1))
    for _ in range(ROUNDS):
        k_h = k.conj().swapaxes(1, 2)
        weight = np.linalg.inv(r - k * c.conj() - c * k_h + k * r.conj() * k_h + load)
        k = np.linalg.solve(weight * r + prior, np.sum(weight * c, axis=2, keepdims=True))
    return np.asarray(y - k * y.conj())
