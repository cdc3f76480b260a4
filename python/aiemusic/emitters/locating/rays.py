"""Lines of bearing on a flat map, their likelihood, and the fit of one place to them."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, expit, fdtri

from .earth import Points, Real, compass_deg, toward

CONFIDENCE = 0.95
ELLIPSE_SIGMAS = math.sqrt(chdtri(2, 1 - CONFIDENCE))
SOUND_ODDS = 9.0  # that a bearing is of an emitter, and not wild
WALKING_M_S, DRIVING_M_S = 1.5, 10.0  # the standard deviation of a velocity, on either axis
MOVING_LOG_ODDS = -2.5  # of each, against an emitter that stands
WANDER_M = 3.0  # a moving station's GPS error, which tells when it drives close by
LASTING = 0.1  # of a bearing's variance, at the least, is common to a stretch of road
MAX_STEPS = 30
PARALLEL = "the bearings are too nearly parallel to tell the range; take one from further aside"
DIVERGE = "the bearings diverge, so they cross nowhere ahead of their stations"

Indices = NDArray[np.intp]


class NoFix(ValueError):
    """The bearings point at no one place. The text says why."""


class ErrorPrior(NamedTuple):
    """What is believed of the errors before the bearings show their scatter."""

    scales: dict[float, float]  # factors on the error bars, and the log of each one's odds
    factor: float  # the likeliest of them
    freedom: float  # how many bearings' scatter that belief is worth
    is_least: bool  # whether a smaller scatter is put down to luck


class CrossFix(NamedTuple):
    """A position, and the ellipse that holds the truth 95 times in 100."""

    east_m: float
    north_m: float
    major_m: float  # half the long axis
    minor_m: float  # half the short axis
    major_bearing_deg: float  # of the long axis, clockwise from north, in [0, 180)
    covariance_m2: Real  # (2, 2), east then north
    used: NDArray[np.bool_]  # for each bearing; False for a wild one

    @classmethod
    def of(
        cls, point_m: complex, covariance_m2: Real, sigmas: float, used: NDArray[np.bool_]
    ) -> CrossFix:
        """With an ellipse of so many standard errors."""
        variances_m2, axes = np.linalg.eigh(covariance_m2)
        minor_m, major_m = (sigmas * np.sqrt(np.abs(variances_m2))).tolist()
        axis_deg = float(compass_deg(complex(*axes[:, 1])) % 180)
        east_m, north_m = float(point_m.real), float(point_m.imag)
        return cls(east_m, north_m, major_m, minor_m, axis_deg, covariance_m2, used)

    @property
    def point_m(self) -> complex:
        return complex(self.east_m, self.north_m)

    def widened(self, spread_m2: Real) -> CrossFix:
        """With a further covariance."""
        sigmas = math.sqrt((self.major_m**2 + self.minor_m**2) / self.covariance_m2.trace())
        return self.of(self.point_m, self.covariance_m2 + spread_m2, sigmas, self.used)

    def sigmas_to(self, point_m: ArrayLike) -> Real:
        """How far these points (east + j north) are; the ellipse is at 2.45."""
        step = (np.asarray(point_m) - self.point_m) / toward(self.major_bearing_deg)
        return ELLIPSE_SIGMAS * np.hypot(step.real / self.major_m, step.imag / self.minor_m)


@dataclass(frozen=True)
class Rays:
    """Lines of bearing, an item each. Those of one look lie next to each other."""

    origin_m: Points
    bearing_deg: Real
    mirror_deg: Real
    noise_deg: Real
    bias_deg: Real
    share: Real  # its strength, over that of its look's strongest
    worth: Real  # of its look, up to 1
    heading_deg: Real  # of the array, or 0
    age_s: Real  # how long before the latest it was taken
    moves: NDArray[np.bool_]  # whether its station does
    station: Indices  # those of one station share a bias
    stretch: Indices  # those of one site, or one stretch of road, share their echoes
    look: Indices  # those of one look were seen together, so an emitter has at most one

    def __len__(self) -> int:
        return len(self.look)

    def __getitem__(self, rows: Any) -> Rays:
        return Rays(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def sigma_deg(self) -> Real:
        return np.hypot(self.noise_deg, self.bias_deg)

    @cached_property
    def has_mirrors(self) -> bool:
        return not np.isnan(self.mirror_deg).all()

    @cached_property
    def firsts(self) -> Indices:
        """Where each look begins."""
        return np.flatnonzero(np.diff(self.look, prepend=-1))

    @cached_property
    def vote(self) -> Real:
        """Errors last, so all the looks of a stretch together count as one."""
        return np.asarray(self.worth / np.bincount(self.stretch[self.firsts])[self.stretch])

    def steps_m(self, point_m: ArrayLike, velocity_m_s: ArrayLike) -> Points:
        """From each origin to where each emitter then was: (..., rays)."""
        point_m, velocity_m_s = np.asarray(point_m)[..., None], np.asarray(velocity_m_s)[..., None]
        return np.asarray(point_m - velocity_m_s * self.age_s - self.origin_m)

    def slopes(self, steps_m: Points) -> Real:
        """Of each bearing, by the place east and north and by the velocity: (..., rays, 4)."""
        slope = np.degrees(1.0) * -1j * steps_m / (np.abs(steps_m) ** 2 + 1e-12)
        return np.stack([slope, -slope * self.age_s], axis=-1).view(float)

    def miss_deg(self, point_m: ArrayLike, velocity_m_s: ArrayLike = 0j) -> Real:
        """Each bearing, or its mirror if nearer, less the direction of each point: (..., rays)."""
        step_m = self.steps_m(point_m, velocity_m_s)
        miss_deg = np.angle(step_m * toward(self.bearing_deg).conj(), deg=True).astype(float)
        if not self.has_mirrors:
            return miss_deg
        other_deg = np.angle(step_m * toward(self.mirror_deg).conj(), deg=True)
        return np.where(np.abs(other_deg) < np.abs(miss_deg), other_deg, miss_deg)

    def log_ratio(self, miss_deg: Real, scale: float | Real = 1.0) -> Real:
        """The log-likelihood of each miss if the bearing is sound, against if it is wild."""
        sigma_deg = scale * self.sigma_deg
        peak = 360 / math.sqrt(2 * math.pi) * self.share / (1 + np.isfinite(self.mirror_deg))
        return np.asarray(np.log(peak / sigma_deg) - 0.5 * (miss_deg / sigma_deg) ** 2)

    def is_best(self, log_ratio: Real) -> NDArray[np.bool_]:
        """Which is the likeliest of its look."""
        most = np.maximum.reduceat(log_ratio, self.firsts, axis=-1)
        return log_ratio == np.repeat(most, np.diff(self.firsts, append=len(self)), axis=-1)

    def soundness(self, miss_deg: Real, scale: float) -> Real:
        """The probability that each bearing is of the place that it misses by so much."""
        log_ratio = self.log_ratio(miss_deg, scale)
        return expit(log_ratio + math.log(SOUND_ODDS)) * self.is_best(log_ratio)


class Fit(NamedTuple):
    """Where an emitter is at the time of the latest bearing, and how it moves."""

    fix: CrossFix
    support: float = 0.0  # the log-likelihood ratio of the bearings that it uses
    velocity_m_s: complex = 0j
    log_odds: float = 0.0  # of that motion, against its standing still
    speed_sigma_m_s: float = 0.0  # along the velocity's least known axis


def refine(
    rays: Rays,
    point_m: complex,
    scale: float,
    prior: ErrorPrior,
    velocity: complex = 0j,
    pace_m_s: float = 0.0,
) -> Fit:
    """Gauss-Newton steps from a point, by generalised least squares on the rays that agree.

    The velocity, in metres a second, is fitted too if the emitter is believed to have a pace.
    """
    size, belief = (4, belief_in(pace_m_s)) if pace_m_s else (2, np.zeros((2, 2)))
    stated = 1.0 if prior.is_least else scale
    for _ in range(MAX_STEPS):
        miss_deg = rays.miss_deg(point_m, velocity)
        sound = rays.soundness(miss_deg, scale)
        used = sound > 0.5
        step_m = rays.steps_m(point_m, velocity)
        if len(np.unique(rays.stretch[used])) < 2 or not step_m.all():
            raise NoFix(DIVERGE)
        columns = rays.slopes(step_m).T
        count = used * np.where(rays.moves, rays.vote * sound, 1.0)
        wander_deg = np.degrees(WANDER_M / np.abs(step_m))
        variance = (stated * rays.noise_deg) ** 2 + rays.moves * wander_deg**2
        # Echoes along a road give errors with long tails, so there the weights are Cauchy's.
        weight = count / (variance + rays.moves * miss_deg**2)
        normal = _normal_equations(rays, [*columns[:size], miss_deg], weight)
        if np.linalg.det(normal[:2, :2]) <= 1e-12 * np.trace(normal[:2, :2]) ** 2:
            raise NoFix(PARALLEL)
        covariance: Real = np.linalg.inv(normal[:size, :size] + belief).astype(float)
        pull = normal[:size, size] - belief @ [0, 0, velocity.real, velocity.imag][:size]
        steps = np.r_[covariance @ pull, 0, 0].view(complex)
        gain, range_m = pull @ covariance @ pull, np.average(np.abs(step_m), weights=count)
        steps *= min(1.0, 0.5 * range_m / (abs(steps[0]) or 1.0))
        point_m, velocity = point_m + steps[0], velocity + steps[1]
        if gain < 1e-4:
            break
    # Along a road, it is the stretches' mean misses whose scatter tells the error.
    weight = count / variance / np.where(rays.moves, LASTING + (1 - LASTING) * rays.vote, 1.0)
    sums, weights = (
        np.bincount(rays.stretch, v)[rays.stretch] for v in (weight * miss_deg, weight)
    )
    miss_deg = np.where(rays.moves, sums / np.maximum(weights, 1e-300), miss_deg)
    normal = _normal_equations(rays, [*columns[:size], miss_deg], weight)
    covariance, pull = (
        np.linalg.inv(normal[:size, :size] + belief).astype(float),
        normal[:size, size],
    )
    misfit = stated**2 * max(normal[size, size] - pull @ covariance @ pull, 0.0)
    factor, sigmas = _spread(misfit, count.sum() - size, prior)
    covariance_m2 = covariance[:2, :2] / stated**2
    # The ellipse must not reach back to the stations, even if the bearings are no worse than they
    # are said to be or, where nothing is said, than they seem.
    least = factor if prior.is_least else min(factor, scale**2)
    if ELLIPSE_SIGMAS**2 * least * np.linalg.eigvalsh(covariance_m2)[-1] > range_m**2:
        raise NoFix(PARALLEL)
    fix = CrossFix.of(point_m, factor * covariance_m2, sigmas, used)
    support = float((rays.vote * used) @ rays.log_ratio(rays.miss_deg(point_m, velocity), scale))
    if not pace_m_s:
        return Fit(fix, support)
    # The odds are the ratio of the velocity's densities at zero, before and after (Savage-Dickey).
    variances, axes = np.linalg.eigh(factor * covariance[2:, 2:] / stated**2)
    variances = np.minimum(variances, pace_m_s**2)
    squares = ([velocity.real, velocity.imag] @ axes) ** 2 / variances
    log_odds = MOVING_LOG_ODDS + (squares + np.log(variances / pace_m_s**2)).sum() / 2
    return Fit(fix, support, velocity, log_odds, math.sqrt(variances[-1]))


def belief_in(pace_m_s: float) -> Real:
    """The precision of a place and a velocity, before any bearing."""
    return np.diag([0, 0, pace_m_s**-2, pace_m_s**-2])


def _normal_equations(rays: Rays, columns: list[Real], weight: Real) -> Real:
    """X^T C^-1 X for these columns X. C is the noise's diagonal plus each station's bias.

    An array's bias varies smoothly with azimuth, so half of it is put in the first two harmonics.
    """
    turn = np.exp(1j * np.radians(rays.bearing_deg - rays.heading_deg) * [[1], [2]]) * rays.moves
    shapes = [np.where(rays.moves, 0.5**0.5, 1.0), *turn.real / 2, *turn.imag / 2]
    size, table = len(columns), np.array([*columns, *(rays.bias_deg * shapes)])
    own = rays.station == np.unique(rays.station)[:, None, None]
    gram = (own * (table * weight)) @ table.T
    shared, biases = gram[:, size:, :size], gram[:, size:, size:] + np.eye(len(shapes))
    absorbed = shared.swapaxes(1, 2) @ np.linalg.solve(biases, shared)
    return np.asarray((gram[:, :size, :size] - absorbed).sum(axis=0))


def _spread(misfit: float, freedom: float, prior: ErrorPrior) -> tuple[float, float]:
    """The scatter's factor on the covariance, and the ellipse's size in standard errors.

    An error that was itself estimated may be too small, which Fisher's F allows for.
    """
    if freedom < 0.5:
        return max(prior.factor, 1.0) ** 2, ELLIPSE_SIGMAS
    if prior.is_least and misfit < chdtri(freedom, 1 - CONFIDENCE):
        return 1.0, ELLIPSE_SIGMAS
    count = freedom + prior.freedom
    pooled = (misfit + prior.freedom * prior.factor**2) / count
    factor = misfit / freedom if prior.is_least else pooled
    return factor, math.sqrt(2 * fdtri(2, count, CONFIDENCE))
