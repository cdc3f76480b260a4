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
from .geometry import Array, direction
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

    def __init__(
        self, array: Array, calibration: Calibration | None, samp_rate: float | None
    ) -> None:
        self._band = samp_rate / array.freq_hz if samp_rate and array.freq_hz else 0.0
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
        spread = self._spread(azimuth_deg) if self._band else np.zeros(1)
        same = np.clip(1 - 4 * spread, POINTS_AT**2, SAME_EMITTER)
        level, nulled = _powers(scaled, noise, found, own, same)
        if not has_own.all():
            # Nor is what the estimator left unexplained cancelled, as far as it lies in the beam.
            unexplained = np.arange(r.shape[1]) < (live.sum(axis=1) - result.num_sources)[:, None]
            excess = ((values - values[:, :1]) * unexplained)[..., None]
            level = np.where(has_own, level, _likeness(look, vectors.swapaxes(1, 2)) @ excess)
        # Turned to the phase of the look direction, so that finding the emitter makes no jump.
        turn = np.exp(-1j * np.angle(np.sum(look.conj() * found[own], axis=2, keepdims=True)))
        steering = np.where(has_own, found[own] * turn, look)

        values = values[:, None]
        far_below = np.clip(spread, FAR_BELOW, 1 - POINTS_AT) * level
        is_signal = values > np.maximum(ABOVE_NOISE * noise, far_below)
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

    def _spread(self, azimuth_deg: NDArray[np.float64]) -> NDArray[np.float64]:
        """The second eigenvalue over the first, of an emitter that fills the band: (beams, 1)."""
        leads = direction(np.nan_to_num(azimuth_deg)) @ self._array.positions_wavelengths.T
        return (2 * np.pi * self._band) ** 2 / 12 * leads.var(axis=1, keepdims=True)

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


def _unmixed(r: Complex, found: Complex) -> tuple[Complex, NDArray[np.float64]]:
    """The covariance of the signals from these bearings, and the gain in noise of each.

    `found` is (batch, beams or 1, emitters, elements).
    """
    gram = found.conj() @ found.swapaxes(2, 3)
    inverse = np.linalg.inv(gram + GRAM_LOADING * np.eye(found.shape[2]))
    unmixing = inverse @ found.conj()
    return unmixing @ r[:, None] @ unmixing.conj().swapaxes(2, 3), _diagonal(inverse)


def _diagonal(matrices: NDArray[Any]) -> NDArray[np.float64]:
    return matrices.diagonal(axis1=-2, axis2=-1).real


def _powers(
    r: Complex,
    noise: NDArray[np.float64],
    found: Complex,
    own: tuple[NDArray[Any], NDArray[Any]],
    same: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each beam, the eigenvalue of its own emitter, and the powers to null by bearing.

    The shapes are (batch, beams, 1) and (batch, beams, emitters). A bearing whose likeness to
    the own is over `same` counts as part of it, unless it is loud.
    """
    identity = np.eye(found.shape[1])
    of_own = own[0], np.arange(own[1].shape[1]), own[1]
    sources, noise_gain = _unmixed(r, found[:, None])
    total = _diagonal(sources)
    is_loud = total > LOUDEST_ECHO * total[:, 0][own][..., None]
    is_part = (_likeness(found, found)[own] > same) & ~is_loud
    is_part[of_own] = False
    if is_part.any():
        sources, noise_gain = _unmixed(r, found[:, None] * ~is_part[..., None])
    noise_gain = np.broadcast_to(noise_gain, is_loud.shape)

    # Channel errors leak some of the loud ones to every bearing. Take out what they explain.
    loud = sources * is_loud[..., None]
    among = np.where(is_loud[..., None] & is_loud[:, :, None], sources, identity)
    explained = np.linalg.solve(among + EIGENVALUE_FLOOR * identity, loud)
    sources = sources - loud.conj().swapaxes(2, 3) @ explained

    power = np.maximum(_diagonal(sources) - noise * noise_gain, 0)
    own_power = power[of_own][..., None]
    measured = is_loud | ((power > own_power) & (np.abs(sources[of_own]) < SHARED * power))
    nulled = power * ~measured
    nulled[of_own] = 0
    return own_power / noise_gain[of_own][..., None], nulled
