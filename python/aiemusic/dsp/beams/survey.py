"""The emitters that a beam must pass or null, from a covariance."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calibration import Calibration
from ..count import EIGENVALUE_FLOOR
from ..geometry import Array
from ..music import Music
from ..response import Response

LEVELLED = 100.0  # of the noise: no eigenvalue counts for more in finding the bearings
FIRM = 10.0  # of the noise: an eigenvalue that no uneven receivers make
USUAL_ERROR = 1e-3  # the mean square of channel errors of 2 degrees
MOST_ERROR = 6e-3  # from here to twice this, a misfit turns from channel errors to an echo
# The next emitter bends the top eigenvector by up to this many times their eigenvalues' ratio,
# with a margin; and the loudest signal's response by this many, once that emitter is nulled.
LEAN, UNMIXED_LEAN = 2.0, 0.25
TRUSTED = 0.1  # a smaller share of the errors is not worth taking out
FAINT_ELEMENT = 0.01  # of the mean power: one in a null of its pattern says little of its error
OVERLOOKED = 0.5  # of the noise: a misfit that is worth a second look
BETTER = 0.5  # of the misfit: what other bearings must bring it under
# Likeness is |a^H b|^2 of unit vectors. A bearing is off a look, or on it.
OFF_LOOK, ON_LOOK = 0.93, 0.97

Complex = NDArray[np.complex128]


class Survey(NamedTuple):
    values: NDArray[np.float64]  # ascending eigenvalues, calibrated
    vectors: Complex  # in columns
    errors: Complex  # what each channel adds to the calibration; 0 for one that is left out
    emitters: Complex  # steering vectors in rows, with those errors

    @property
    def num_live(self) -> int:
        """The other channels' eigenvalues come last."""
        return int(np.count_nonzero(self.errors))

    def trust(self, lean: float, num_samples: int) -> float:
        """The share of the loudest emitter's misfit that is the channels', not the next one's."""
        size = self.num_live
        second = self.values[max(size - 2, 0)] / self.values[size - 1]
        return USUAL_ERROR / (USUAL_ERROR + (lean * second) ** 2 + second * size / num_samples)

    def loudest(self) -> Complex:
        """As a unit vector, how the loudest signal shows, taken with the other bearings nulled."""
        live = slice(self.num_live)
        beams = np.linalg.pinv(self.emitters.conj() @ self.vectors[:, live])
        responses = (self.values[live] - self.values[0])[:, None] * beams
        response = responses[:, np.sum(beams.conj() * responses, axis=0).real.argmax()]
        return self.vectors[:, live] @ response / np.linalg.norm(response)

    def misfit(self, emitters: Complex) -> float:
        """The levelled power that lies outside these steering vectors, in units of the noise."""
        live = slice(self.num_live)
        inside = np.linalg.qr(self.vectors[:, live].conj().T @ emitters.T)[0]
        return float(_levelled(self.values[live]) @ (1 - np.sum(np.abs(inside) ** 2, axis=1)))


class Surveyor:
    """For one array at one carrier. The calibration's delays must be out of the samples."""

    def __init__(self, array: Array, calibration: Calibration | None) -> None:
        self.response = Response(array, calibration)
        self._music = Music(array, calibration=self.response.calibration)
        self._counted = {0: self._music}

    def __call__(self, r: Complex, num_samples: int, looks: Complex) -> Survey:
        """`r` is a mean over `num_samples`, and `looks` has the beams' steering vectors in rows."""
        live = self._music.estimate_covariance(r[None], num_samples, False).channel_status[0] == 0
        live |= ~live.any()
        values, vectors = self._modes(r, live, num_samples)
        survey = Survey(values, vectors, live.astype(complex), vectors[:0])
        top = vectors[:, survey.num_live - 1]
        survey, levelled = self._found(survey, top, LEAN, num_samples)
        gain = survey.trust(UNMIXED_LEAN, num_samples) - survey.trust(LEAN, num_samples)
        if len(survey.emitters) > 1 and gain > TRUSTED:
            survey, levelled = self._found(survey, survey.loudest(), UNMIXED_LEAN, num_samples)
        survey = self._with_spread(survey, top, num_samples)
        return self._with_looks(survey, looks * survey.errors, levelled, num_samples)

    def _with_spread(self, survey: Survey, top: Complex, num_samples: int) -> Survey:
        """A loud emitter that is wide or moves may get bearings to its sides, and none on it."""
        firm = np.sum(survey.values[: survey.num_live] > FIRM * survey.values[0])
        is_loud = survey.trust(LEAN, num_samples) > TRUSTED
        if not (is_loud and len(survey.emitters) < firm < survey.num_live):
            return survey
        middle = self._wave(top, survey.errors != 0, num_samples)[None] * survey.errors
        if _nearest(middle, top[None]) > ON_LOOK > _nearest(middle, survey.emitters):
            return survey._replace(emitters=np.vstack([survey.emitters, middle]))
        return survey

    def _with_looks(
        self, survey: Survey, looks: Complex, levelled: Complex, num_samples: int
    ) -> Survey:
        """The estimator may miss or misplace a faint emitter, not knowing where the beams point."""
        emitters = survey.emitters
        looks = looks[(_nearest(looks, emitters) < OFF_LOOK) & looks.any(axis=1)]
        if not len(looks) or (misfit := survey.misfit(emitters)) < OVERLOOKED:
            return survey
        if len(emitters) < min(self._music.max_sources, survey.num_live - 1):
            more = self._bearings(levelled, num_samples, len(emitters) + 1) * survey.errors
            if (_nearest(looks, more) > ON_LOOK).any() and survey.misfit(more) < misfit * BETTER:
                return survey._replace(emitters=more)
        if len(emitters) > 1:
            least_use = np.argmin(
                [survey.misfit(np.delete(emitters, k, 0)) for k in range(len(emitters))]
            )
            kept = np.delete(emitters, least_use, 0)
            swapped = min((np.vstack([kept, look]) for look in looks), key=survey.misfit)
            if survey.misfit(swapped) < misfit * BETTER:
                return survey._replace(emitters=swapped)
        return survey

    def _modes(
        self, r: Complex, live: NDArray[np.bool_], num_samples: int
    ) -> tuple[NDArray[np.float64], Complex]:
        """The eigenvalues and eigenvectors of `r`, calibrated."""
        scale = live / self.response.gains
        r = r * np.outer(scale, scale.conj())
        power = r.trace().real or 1.0
        # Neither a dead channel nor too few samples may pass for a direction free of noise.
        r.flat[:: len(r) + 1] += power * (2 * ~live + (num_samples < 2 * len(r)))
        values, vectors = np.linalg.eigh(r)
        return np.maximum(values, EIGENVALUE_FLOOR * power), vectors

    def _found(
        self, survey: Survey, loudest: Complex, lean: float, num_samples: int
    ) -> tuple[Survey, Complex]:
        """With the errors that `loudest` shows, and the emitters; and where those were found."""
        live, gains = survey.errors != 0, self.response.gains
        errors = self._errors(loudest, live, survey.trust(lean, num_samples), num_samples)
        # Levelled, or what is left of a jammer's misfit would drag the bearings beside it.
        modes = survey.vectors * (live * gains / errors)[:, None]
        levelled = ((modes * _levelled(survey.values)) @ modes.conj().T)[None]
        levelled.flat[:: len(live) + 1] += live * np.abs(gains) ** 2
        emitters = self._bearings(levelled, num_samples) * (errors * live)
        return survey._replace(errors=errors * live, emitters=emitters), levelled

    def _errors(
        self, top: Complex, live: NDArray[np.bool_], trust: float, num_samples: int
    ) -> Complex:
        """An emitter far above the rest calibrates the channels: it ought to be a plane wave."""
        none = np.ones(len(top), complex)
        if trust < TRUSTED:
            return none
        wave = self._wave(top, live, num_samples)
        wave *= np.vdot(wave, top) / (np.vdot(wave, wave) or math.inf)
        misfit = top - wave
        trust *= min(2 - float(np.vdot(misfit, misfit).real) / MOST_ERROR, 1)
        if trust < TRUSTED:
            return none
        return 1 + trust * misfit * wave.conj() / (np.abs(wave) ** 2 + FAINT_ELEMENT / len(top))

    def _wave(self, top: Complex, live: NDArray[np.bool_], num_samples: int) -> Complex:
        """The steering vector most like this unit vector."""
        seen = top * self.response.gains
        alone = np.outer(seen, seen.conj() * LEVELLED)
        alone.flat[:: len(top) + 1] += live * np.abs(self.response.gains) ** 2
        return self._bearings(alone[None], num_samples, 1).sum(axis=0) * live

    def _bearings(self, r: NDArray[Any], num_samples: int, count: int = 0) -> Complex:
        """The steering vectors of so many emitters. With 0, the estimator counts."""
        if count not in self._counted:
            self._counted[count] = self._music.replace(num_sources=count)
        azimuth_deg = self._counted[count].estimate_covariance(r, num_samples, False).azimuth_deg
        return self.response(azimuth_deg[np.isfinite(azimuth_deg)])


def _levelled(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each eigenvalue has above the least, in units of it."""
    return np.minimum(values / values[0], LEVELLED) - 1


def _nearest(looks: Complex, emitters: Complex) -> NDArray[np.float64]:
    """The likeness of each look to the emitter most like it."""
    norms = np.outer(*(np.linalg.norm(rows, axis=1) for rows in (looks, emitters)))
    return (np.abs(looks.conj() @ emitters.T) / (norms + (norms == 0))).max(axis=1, initial=0) ** 2
