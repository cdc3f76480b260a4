"""Weights that pass one emitter and null all others, on an array that is not quite as drawn.

Minimum-variance weights, R^-1 a / (a^H R^-1 a), put their nulls where the emitters really are.
But they take whatever differs from `a` for interference, so they cancel their own signal once it
is strong, or has an echo. Here the estimator first finds the emitters, and R is mended:

- The beam takes the bearing of the emitter that it points at.
- Eigenvalues far below that emitter's are raised to it, so that an error in `a` gains nothing.
- Stronger emitters are nulled by R as it was measured. Weaker ones, and those that carry the
  same signal, get a null at their bearings.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration
from .count import EIGENVALUE_FLOOR
from .geometry import Array
from .music import Music
from .result import Result

# Likeness is |a^H b|^2 of unit steering vectors: 1 for one direction, 0.5 half a beamwidth away.
POINTS_AT = 0.7  # a third of a beamwidth: the beam's own emitter
SAME_EMITTER = 0.95  # an eighth: one that is wide or moves can give two bearings this close
FAR_BELOW = 0.03  # of the own eigenvalue: channel errors of 2 degrees begin to tell here
ABOVE_NOISE = 4.0  # of the least eigenvalue: more than uneven noise makes
LEVELLED = 100.0  # of the noise: no eigenvalue counts for more in finding the bearings
SHARED = 0.15  # more of an emitter's amplitude than channel errors leak to another bearing
LOUDEST_ECHO = 30.0  # over the power of the path that the beam points at
GRAM_LOADING = 1e-6  # keeps two bearings that are aliases from making a singular matrix

Complex = NDArray[np.complex128]


class BeamWeights:
    """For one array at one carrier. The calibration's delays must be out of the samples."""

    def __init__(self, array: Array, calibration: Calibration | None = None) -> None:
        self._array, self._calibration = array, calibration and calibration.without_delays()
        self._music = Music(array, calibration=self._calibration)
        self._gains = calibration.gains if calibration else np.ones(array.num_elements)

    def __call__(self, r: Complex, num_samples: int, azimuth_deg: NDArray[np.float64]) -> Complex:
        """Weights w, (batch, beams, num_elements), such that a beam is the sum of w[m] x[m].

        Args:
            r: covariances, (batch, num_elements, num_elements), each over `num_samples`.
            azimuth_deg: (beams,). NaN gives weights of zero.
        """
        live = np.ones(r.shape[:2], bool)
        scaled, values, vectors, result = self._analysed(r, live, num_samples)
        if result.channel_status.any():
            live = self._music.estimate_covariance(r, num_samples, False).channel_status == 0
            live |= ~live.any(axis=1, keepdims=True)
            scaled, values, vectors, result = self._analysed(r, live, num_samples)
        noise = values[:, :1, None]
        found_deg = result.azimuth_deg[:, : max(1, result.num_sources.max())]
        both = self._steering(np.concatenate([azimuth_deg, found_deg.ravel()]))
        look = both[: len(azimuth_deg)] * live[:, None]
        found = both[len(azimuth_deg) :].reshape(*found_deg.shape, -1) * live[:, None]

        likeness = _likeness(look, found)
        own = np.arange(len(r))[:, None], likeness.argmax(axis=2)
        has_own = (likeness.max(axis=2) > POINTS_AT)[..., None]
        level, nulled = _powers(scaled, noise, found, own)
        if not has_own.all():
            # Nor is what the estimator left unexplained cancelled, as far as it lies in the beam.
            unexplained = np.arange(r.shape[1]) < (live.sum(axis=1) - result.num_sources)[:, None]
            excess = ((values - values[:, :1]) * unexplained)[..., None]
            level = np.where(has_own, level, _likeness(look, vectors.swapaxes(1, 2)) @ excess)
        # Turned to the phase of the look direction, so that finding the emitter makes no jump.
        turn = np.exp(-1j * np.angle(np.sum(look.conj() * found[own], axis=2, keepdims=True)))
        steering = np.where(has_own, found[own] * turn, look)

        values = values[:, None]
        is_signal = values > np.maximum(ABOVE_NOISE * noise, FAR_BELOW * level)
        raised = np.where(is_signal, values, np.maximum(values, level))
        # In the eigenvectors' basis, the mended R is a diagonal and the nulls.
        nulls, steering = (found @ vectors.conj())[:, None], steering @ vectors.conj()
        mended = (
            nulls.swapaxes(2, 3) * (nulled * has_own * level / noise)[:, :, None]
        ) @ nulls.conj()
        np.einsum("...ii->...i", mended)[...] += raised
        weights = np.linalg.solve(mended, steering[..., None])[..., 0]
        gain = np.sum(weights.conj() * steering, axis=2, keepdims=True).real
        weights = (weights / np.where(gain > 0, gain, 1)) @ vectors.swapaxes(1, 2)
        return weights.conj() / self._gains

    def _analysed(
        self, r: Complex, live: NDArray[np.bool_], num_samples: int
    ) -> tuple[Complex, NDArray[np.float64], Complex, Result]:
        """Calibrated and of trace 1; its eigenvalues, ascending, and vectors; its emitters."""
        scale = live / self._gains
        r = r * scale[:, :, None] * scale[:, None].conj()
        diagonal = np.einsum("...ii->...i", r)
        trace = diagonal.real.sum(axis=1)
        r /= np.where(trace > 0, trace, 1)[:, None, None]
        # Neither a dead channel nor too few samples may pass for a direction free of noise.
        diagonal += ~live | (num_samples < 2 * r.shape[1])
        values, vectors = np.linalg.eigh(r)
        values = np.maximum(values, EIGENVALUE_FLOOR)
        # Levelled, or the misfit of a jammer would drag the bearings of those beside it.
        modes = vectors * (live * self._gains)[..., None]
        levels = np.minimum(values, LEVELLED * values[:, :1])[:, None]
        levelled = (modes * levels) @ modes.conj().swapaxes(1, 2)
        return r, values, vectors, self._music.estimate_covariance(levelled, num_samples, False)

    def _steering(self, azimuth_deg: NDArray[Any]) -> Complex:
        known = np.isfinite(azimuth_deg)
        azimuth_deg = np.where(known, azimuth_deg, 0.0).astype(float)
        steering = self._array.steering(azimuth_deg) * known[..., None]
        if self._calibration is None:
            return steering
        return steering * self._calibration.response(self._array, azimuth_deg)


def _likeness(a: Complex, b: Complex) -> NDArray[np.float64]:
    """Of each row of `a` with each of `b`; 0 for a row of zeros."""
    norm_a, norm_b = ((v * v.conj()).real.sum(axis=2) for v in (a, b))
    norms = norm_a[:, :, None] * norm_b[:, None]
    return np.abs(a.conj() @ b.swapaxes(1, 2)) ** 2 / np.where(norms > 0, norms, 1)


def _powers(
    r: Complex, noise: NDArray[np.float64], found: Complex, own: tuple[NDArray[Any], NDArray[Any]]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each beam, the eigenvalue of its own emitter, and the powers to null by bearing.

    The shapes are (batch, beams, 1) and (batch, beams, emitters).
    """
    identity = np.eye(found.shape[1])
    inverse = np.linalg.inv(found.conj() @ found.swapaxes(1, 2) + GRAM_LOADING * identity)
    unmixing = inverse @ found.conj()
    sources = unmixing @ r @ unmixing.conj().swapaxes(1, 2)
    total = np.einsum("...ii->...i", sources).real
    is_loud = total[:, None] > LOUDEST_ECHO * total[own][..., None]

    # Channel errors leak some of the loud ones to every bearing. Take out what they explain.
    sources, pairs = sources[:, None], is_loud[..., None] & is_loud[:, :, None]
    loud = sources * is_loud[..., None]
    among = np.where(pairs, sources, identity) + EIGENVALUE_FLOOR * identity
    sources = sources - loud.conj().swapaxes(2, 3) @ np.linalg.solve(among, loud)

    noise_gain = np.einsum("...ii->...i", inverse).real
    power = np.maximum(np.einsum("...ii->...i", sources).real - noise * noise_gain[:, None], 0)
    of_own = own[0], np.arange(power.shape[1]), own[1]
    own_power = power[of_own][..., None]
    measured = is_loud | ((power > own_power) & (np.abs(sources[of_own]) < SHARED * power))
    nulled = ~measured & (_likeness(found, found)[own] < SAME_EMITTER)
    return own_power / noise_gain[own][..., None], power * nulled
