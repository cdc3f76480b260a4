"""Where bearings cross on a plane, and how surely.

Each bearing is either wild, and then says nothing, or the true one plus its own noise and its
station's steady bias. The crossings of pairs are scored under that mixture. From the best, the
bearings that agree are fitted by generalised least squares.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, fdtri, ndtri

from ...dsp.checks import finite
from ...dsp.geometry import wrap_deg
from ..limits import MIN_SIGMA_DEG
from .earth import Real, compass_deg, toward

CONFIDENCE = 0.95
ELLIPSE_SIGMAS = math.sqrt(chdtri(2, 1 - CONFIDENCE))
BIAS_DEG = 1.0  # what a well surveyed and calibrated station is still off by
TYPICAL_SIGMA_DEG = 3.0  # of a bearing that comes with no error bar
LEAST_REPEATS = 20  # that tell their own scatter
WILD_SHARE = 0.1
RIVAL_ODDS = 20.0  # a fix must be this much likelier than any other use of its bearings,
RIVAL_SIGMAS = 5.0  # unless that ends up within this many standard errors of it
SECOND_RAYS = 1.25  # how many bearings' worth of evidence a second emitter costs
SECOND_SHARE = 0.99  # of its evidence counts, so that the better of the two comes first
MAX_PAIRS, MAX_SCORED, MAX_STEPS = 300, 400, 30  # the search's cost is bounded; the fit takes all
# Factors on the error bars, and the log of each one's prior odds. Stated ones are mostly right;
# unstated ones lie between a theodolite's and a hand-held antenna's.
STATED_SCALES = {1.0: 0.0, 2.0: -3.0, 4.0: -5.0, 8.0: -7.0}
UNSTATED_SCALES = {2 ** (k / 2): -0.5 * (k / 3) ** 2 for k in range(-6, 7)}
# Unstated error bars come from the misfit. A few bearings can agree by luck, so this share of one
# more is counted, which misses by this much. Any more, and the ellipse is too large for good ones.
LUCKY_SHARE, LUCKY_MISS_DEG = 0.3, 0.6
STATED_FREEDOM = 2  # stated error bars that prove too small still tell as much as two bearings
MAX_RIVALS = 4  # that are fitted

TOO_FEW = "a fix needs bearings from two places or more"
DIVERGE = "the bearings diverge, so they cross nowhere ahead of their stations"
PARALLEL = "the bearings are too nearly parallel to tell the range; take one from further aside"
SEVERAL = "the bearings cross in several places that fit as well; take one from somewhere else"

Points = NDArray[np.complex128]


class NoFix(ValueError):
    """The bearings point at no one place. The text says why."""


class CrossFix(NamedTuple):
    """A position, and the ellipse that holds the truth 95 times in 100."""

    east_m: float
    north_m: float
    major_m: float  # half the long axis
    minor_m: float  # half the short axis
    major_bearing_deg: float  # of the long axis, clockwise from north, in [0, 180)
    covariance_m2: Real  # (2, 2), east then north
    used: NDArray[np.bool_]  # for each bearing; False for a wild one

    @property
    def point_m(self) -> complex:
        return complex(self.east_m, self.north_m)

    def sigmas_to(self, point_m: ArrayLike) -> Real:
        """How far these points (east + j north) are; the ellipse is at 2.45."""
        step = (np.asarray(point_m) - self.point_m) / toward(self.major_bearing_deg)
        return ELLIPSE_SIGMAS * np.hypot(step.real / self.major_m, step.imag / self.minor_m)


def cross_fix(
    east_m: ArrayLike,
    north_m: ArrayLike,
    bearing_deg: ArrayLike,
    sigma_deg: ArrayLike | None = None,
    *,
    station: ArrayLike | None = None,
    bias_deg: float | None = None,
    mirror_deg: ArrayLike | None = None,
) -> CrossFix:
    """The position of one emitter from bearings on a flat map. Wild bearings are left out.

    Args:
        east_m, north_m: where each bearing was taken, shape (bearings,).
        bearing_deg: clockwise from north. NaN is skipped.
        sigma_deg: each bearing's standard error, or one for all. If None, the scatter tells it.
        station: each bearing's station, by name or number. If None, each position is one.
        bias_deg: the standard deviation of a station's steady error, which comes on top, and which
            repeats do not average away. If None, it is 1 degree where a station has repeats.
        mirror_deg: the other direction that each bearing may have, as a line array's does; or NaN.

    Where it is not known which bearing is the wild one, the ellipse takes in each possible place.

    Raises:
        NoFix: if the bearings are parallel, diverge or fit places far apart.
    """
    given = east_m, north_m, bearing_deg, TYPICAL_SIGMA_DEG if sigma_deg is None else sigma_deg
    given_or_nan = (*given, math.nan if mirror_deg is None else mirror_deg)
    try:
        columns = [np.asarray(column, float) for column in given_or_nan]
    except (ValueError, TypeError):
        raise ValueError("the positions, bearings and their errors must be numbers") from None
    columns.append(np.asarray(0 if station is None else station))
    shapes = sorted({column.shape for column in columns if column.ndim})
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise ValueError(f"the lists must have the same length, one a bearing; got shapes {shapes}")
    east, north, bearing, sigma, mirror, names = np.broadcast_arrays(*np.atleast_1d(*columns))
    known = np.isfinite(east + north + bearing)
    if not ((sigma[known] > 0) & np.isfinite(sigma[known])).all():
        raise ValueError("sigma_deg must be positive and finite")
    origin_m = (east + 1j * north)[known]
    place = np.unique(origin_m, return_inverse=True)[1]
    owner = place if station is None else np.unique(names[known], return_inverse=True)[1]
    if bias_deg is None:
        bias_deg = BIAS_DEG if np.bincount(owner).max(initial=0) > 1 else 0.0
    bias_deg = checked_bias_deg(bias_deg)
    scatter_deg = _scatter_deg(bearing[known], place) if sigma_deg is None else None
    rays = Rays(
        origin_m,
        bearing[known],
        mirror[known],
        sigma[known] if scatter_deg is None else np.full(len(place), scatter_deg),
        np.full(len(place), bias_deg),
        owner,
        place,
    )
    places = best_places(rays, stated=sigma_deg is not None or scatter_deg is not None)
    fix = spanning(places, rays)
    known[known] = fix.used
    return fix._replace(used=known)


def checked_bias_deg(bias_deg: object) -> float:
    if (checked := finite("bias_deg", bias_deg, 90)) < 0:
        raise ValueError(f"bias_deg cannot be negative, got {bias_deg!r}")
    return checked


def _scatter_deg(bearing_deg: Real, place: NDArray[np.intp]) -> float | None:
    """The standard deviation of repeats from one place, wild ones aside; None if they are few."""
    order = np.argsort(place, kind="stable")
    steps_deg = wrap_deg(np.diff(bearing_deg[order]))[np.diff(place[order]) == 0]
    if len(steps_deg) < LEAST_REPEATS:
        return None
    return max(float(np.median(np.abs(steps_deg)) / (ndtri(0.75) * math.sqrt(2))), MIN_SIGMA_DEG)


@dataclass(frozen=True)
class Rays:
    """Bearings on a flat map, an item each."""

    origin_m: Points
    bearing_deg: Real
    mirror_deg: Real
    noise_deg: Real
    bias_deg: Real
    station: NDArray[np.intp]  # those of one station share a bias
    place: NDArray[np.intp]  # and those from one place cannot cross

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: Any) -> Rays:
        return Rays(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def sigma_deg(self) -> Real:
        return np.hypot(self.noise_deg, self.bias_deg)

    @property
    def has_mirrors(self) -> bool:
        return not np.isnan(self.mirror_deg).all()

    def miss_deg(self, point_m: ArrayLike) -> Real:
        """Each bearing, or its mirror if nearer, less the direction of each point: (..., rays)."""
        true_deg = compass_deg(np.asarray(point_m)[..., None] - self.origin_m)
        miss_deg = wrap_deg(self.bearing_deg - true_deg)
        if not self.has_mirrors:
            return miss_deg
        other_deg = wrap_deg(self.mirror_deg - true_deg)
        return np.where(np.abs(other_deg) < np.abs(miss_deg), other_deg, miss_deg)

    def nearest(self, miss_deg: Real) -> NDArray[np.bool_]:
        """Which rays miss by the least of those from their place."""
        order = np.argsort(self.place, kind="stable")
        first = np.diff(self.place[order], prepend=-1) != 0
        size_deg, group = np.abs(miss_deg), np.empty(len(self), np.intp)
        group[order] = np.cumsum(first) - 1
        least_deg = np.minimum.reduceat(size_deg[..., order], np.flatnonzero(first), axis=-1)
        return size_deg == least_deg[..., group]

    def odds(self, miss_deg: Real, scale: float = 1.0) -> Real:
        """That a bearing which misses by so much is sound, not wild."""
        sigma_deg = scale * self.sigma_deg
        density = np.exp(-0.5 * (miss_deg / sigma_deg) ** 2) / (math.sqrt(2 * math.pi) * sigma_deg)
        return density * 360 * (1 - WILD_SHARE) / WILD_SHARE


def best_places(rays: Rays, stated: bool = True, crowded: bool = False) -> list[CrossFix]:
    """The likeliest place, then any that fit about as well.

    With `crowded`, the rays from one place are of different emitters.
    """
    if len(np.unique(rays.place)) < 2:
        raise NoFix(TOO_FEW)
    rng = np.random.default_rng(0)
    sample = rays if len(rays) <= MAX_SCORED else rays[rng.choice(len(rays), MAX_SCORED, False)]
    points_m = _crossings(rays, rng)
    miss_deg = sample.miss_deg(points_m)
    counted = sample.nearest(miss_deg) if crowded else np.ones(miss_deg.shape, bool)
    # Repeats from one place share its echoes, so together they have one vote.
    votes = counted if crowded else 1 / np.bincount(sample.place)[sample.place]
    scales = STATED_SCALES if stated else UNSTATED_SCALES
    # Any two bearings cross, and the wider their error bars, the more places they allow.
    by_scale = {
        scale: (np.log1p(sample.odds(miss_deg, scale)) * votes).sum(axis=1) + 2 * math.log(scale)
        for scale in scales
    }
    scale = max(scales, key=lambda scale: by_scale[scale].max() + scales[scale])
    scores = by_scale[scale]
    agrees = (counted & (sample.odds(miss_deg, scale) > 1)).astype(np.float32)
    if crowded and (several := np.bincount(sample.place)[sample.place] > 1).any():
        # A ghost spoils two emitters, so a point is judged together with the best that it leaves.
        gains = agrees * np.log1p(sample.odds(miss_deg, scale)).astype(np.float32)
        free = (1 - agrees) * several
        left = np.where(free @ agrees.T >= 2, free @ gains.T, 0).max(axis=1)
        # A second emitter must earn its place, since any two bearings cross somewhere.
        price = SECOND_RAYS * np.log1p(sample.odds(np.zeros(1), scale)).mean()
        scores = scores + SECOND_SHARE * np.maximum(left - price, 0)
    best = scores.argmax()
    fix = refine(rays, points_m[best], stated, crowded, scale)

    shared, own = agrees @ agrees[best], agrees @ (1 - agrees[best])
    rivals = (scores > scores[best] - math.log(RIVAL_ODDS)) & (shared > 0)
    rivals &= fix.sigmas_to(points_m) > RIVAL_SIGMAS
    if not rays.has_mirrors:  # the same bearings can then lead nowhere else
        rivals &= own > 0
    if crowded:  # one station may well see two emitters in line
        rivals &= ((shared > 1) | (own < 2)) & (by_scale[scale] > by_scale[scale][best] / 2)
    places = [fix]
    for point_m in points_m[rivals][np.argsort(-scores[rivals])][:MAX_RIVALS]:
        with suppress(NoFix):
            rival = refine(rays, point_m, stated, crowded, scale)
            if all(place.sigmas_to(rival.point_m) > RIVAL_SIGMAS for place in places):
                places.append(rival)
    return places


def spanning(places: list[CrossFix], rays: Rays) -> CrossFix:
    """One ellipse for places that are as likely, as when one of three bearings is wild."""
    if len(places) == 1:
        return places[0]
    if rays.has_mirrors:  # no bearing need be wild, and another will settle it
        raise NoFix(SEVERAL)
    points_m = np.array([place[:2] for place in places])
    covariance_m2 = np.cov(points_m.T, bias=True)
    covariance_m2 += np.mean([place.covariance_m2 for place in places], axis=0)
    used = np.logical_or.reduce([place.used for place in places])
    fix = _with_ellipse(complex(*points_m.mean(axis=0)), covariance_m2, ELLIPSE_SIGMAS, used)
    if fix.major_m > ELLIPSE_SIGMAS * np.abs(fix.point_m - rays.origin_m).mean():
        raise NoFix(SEVERAL)
    return fix


def _with_ellipse(
    point_m: complex, covariance_m2: Real, sigmas: float, used: NDArray[np.bool_]
) -> CrossFix:
    variances_m2, axes = np.linalg.eigh(covariance_m2)
    minor_m, major_m = (sigmas * np.sqrt(variances_m2)).tolist()
    axis_deg = float(compass_deg(complex(*axes[:, 1])) % 180)
    east_m, north_m = float(point_m.real), float(point_m.imag)
    return CrossFix(east_m, north_m, major_m, minor_m, axis_deg, covariance_m2, used)


def refine(
    rays: Rays, point_m: complex, stated: bool = True, crowded: bool = False, scale: float = 1.0
) -> CrossFix:
    """Gauss-Newton steps from a point, on the rays that agree with it."""
    for _ in range(MAX_STEPS):
        miss_deg = rays.miss_deg(point_m)
        used = rays.odds(miss_deg, scale) > 1
        if crowded:
            used &= rays.nearest(miss_deg)
        own = rays[used]
        range_m = np.abs(point_m - own.origin_m)
        if not len(own) or np.ptp(own.place) == 0 or not range_m.all():
            raise NoFix(DIVERGE)
        if not stated:
            own = replace(own, noise_deg=own.noise_deg * scale)
        normal = _normal_equations(own, point_m, miss_deg[used])
        if np.linalg.det(normal[:2, :2]) <= 1e-12 * np.trace(normal[:2, :2]) ** 2:
            raise NoFix(PARALLEL)
        covariance_m2: Real = np.linalg.inv(normal[:2, :2]).astype(float)
        step_m = covariance_m2 @ normal[:2, 2]
        gain = step_m @ normal[:2, 2]
        point_m += complex(*step_m) * min(1.0, 0.5 * range_m.min() / (np.hypot(*step_m) or 1.0))
        if gain < 1e-6:
            break
    factor, sigmas = _spread(normal[2, 2] - gain, len(own) - 2, stated, scale)
    fix = _with_ellipse(point_m, factor * covariance_m2, sigmas, used)
    if fix.major_m * ELLIPSE_SIGMAS / sigmas > range_m.mean():
        raise NoFix(PARALLEL)
    return fix


def _normal_equations(rays: Rays, point_m: complex, miss_deg: Real) -> Real:
    """[J r]^T C^-1 [J r], (3, 3). C is the noise's diagonal plus each station's bias."""
    slope = np.degrees(1.0) * -1j / np.conj(point_m - rays.origin_m)
    columns, weight = np.array([slope.real, slope.imag, miss_deg]), rays.noise_deg**-2
    total = np.bincount(rays.station, weight)
    count = np.maximum(np.bincount(rays.station), 1)
    bias_deg2 = np.bincount(rays.station, rays.bias_deg**2) / count
    # Scatter about each station's mean, and then the means, which the bias blurs.
    means = np.array([np.bincount(rays.station, weight * c) for c in columns])
    means /= np.where(total > 0, total, 1)
    within = columns - means[:, rays.station]
    return (within * weight) @ within.T + (means * total / (1 + bias_deg2 * total)) @ means.T


def _spread(misfit: float, freedom: int, stated: bool, scale: float) -> tuple[float, float]:
    """The misfit's factor on the covariance, and the ellipse's size in standard errors."""
    if freedom < 1:
        return 1.0 if stated else scale**-2, ELLIPSE_SIGMAS
    if stated and misfit < chdtri(freedom, 1 - CONFIDENCE):
        return 1.0, ELLIPSE_SIGMAS
    if stated:
        return misfit / freedom, _sigmas(freedom + STATED_FREEDOM)
    misfit = max(misfit, 0.0) + LUCKY_SHARE * (LUCKY_MISS_DEG / (scale * TYPICAL_SIGMA_DEG)) ** 2
    count = freedom + LUCKY_SHARE
    return misfit / count, _sigmas(count)


def _sigmas(freedom: float) -> float:
    """The ellipse's size in standard errors that were themselves estimated, and so may be small."""
    return math.sqrt(2 * fdtri(2, freedom, CONFIDENCE))


def _crossings(rays: Rays, rng: np.random.Generator) -> Points:
    """Where pairs of rays, or their mirrors, meet ahead of both."""
    angle_deg = np.r_[rays.bearing_deg, rays.mirror_deg]
    known = np.flatnonzero(np.isfinite(angle_deg))
    heading, owner = toward(angle_deg[known]), known % len(rays)
    if len(known) ** 2 <= 8 * MAX_PAIRS:
        one, other = np.triu_indices(len(known), 1)
    else:
        # Each place is drawn as often, however many times it repeats itself.
        share = 1 / np.bincount(rays.place)[rays.place[owner]]
        one, other = rng.choice(len(known), (2, MAX_PAIRS), p=share / share.sum())
    apart = rays.place[owner[one]] != rays.place[owner[other]]
    one, other = one[apart], other[apart]
    base_m = rays.origin_m[owner[other]] - rays.origin_m[owner[one]]
    sine = (heading[one].conj() * heading[other]).imag
    crosses = np.abs(sine) > 1e-9
    if not crosses.any():
        raise NoFix(PARALLEL)
    with np.errstate(divide="ignore", invalid="ignore"):
        along_m = (base_m.conj() * heading[np.array([other, one])]).imag / sine
    ahead = crosses & (along_m > 0).all(axis=0)
    if not ahead.any():
        raise NoFix(DIVERGE)
    return rays.origin_m[owner[one[ahead]]] + along_m[0, ahead] * heading[one[ahead]]
