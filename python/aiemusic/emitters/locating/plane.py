"""Which places explain a set of bearings, and how surely.

Crossings of pairs are the candidates. A hypothesis is a set of them, scored as in multiple
hypothesis tracking: each emitter is seen from some share of the stretches, and every other bearing
is clutter. Both rates are unknown, and are integrated out. A place's confidence is the probability
of all the hypotheses that hold it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaln, gammaln, ndtri, softmax

from ...dsp.checks import finite
from ...dsp.geometry import wrap_deg
from ..limits import MIN_SIGMA_DEG
from .earth import Points, Real, toward
from .rays import (
    DIVERGE,
    DRIVING_M_S,
    ELLIPSE_SIGMAS,
    MOVING_LOG_ODDS,
    PARALLEL,
    WALKING_M_S,
    CrossFix,
    ErrorPrior,
    Fit,
    NoFix,
    Rays,
    belief_in,
    refine,
)

BIAS_DEG = 1.0  # what a well surveyed and calibrated station is still off by
TYPICAL_SIGMA_DEG = 3.0  # of a bearing that comes with no error bar
HAND_HELD_SIGMA_DEG = 19.0
LEAST_REPEATS = 20  # that tell their own scatter
# Stated error bars are mostly right. Unstated ones lie between a theodolite's and a hand-held
# antenna's. A few bearings can agree by luck, so some scatter is always believed of them.
STATED = ErrorPrior({1.0: 0.0, 2.0: -3.0, 4.0: -5.0, 8.0: -7.0}, 1.0, 2.0, True)
UNSTATED = ErrorPrior({2 ** (k / 2): -0.5 * (k / 3) ** 2 for k in range(-6, 7)}, 0.2, 0.3, False)
HAND_HELD = UNSTATED._replace(factor=HAND_HELD_SIGMA_DEG / TYPICAL_SIGMA_DEG, freedom=2.0)
SEEN, MISSED = 2.0, 0.5  # the beta prior on the share of stretches that see an emitter
WILD, STRETCHES = 0.2, 3.0  # the gamma prior on clutter: so many bearings in so many stretches
UNSEEN_LOG_ODDS = -3.0  # of one emitter more than any look has bearings for
FIRST_LOG_ODDS = 3.5  # that there is any emitter, given that something was heard
LEAST_CONFIDENCE = 0.95
LEAST_PATH = 6  # stretches of a moving station's, before an emitter's motion is looked for
SAME_SIGMAS = 5.0  # places this close are one
MAX_PAIRS, MAX_LOOKS, MAX_CANDIDATES, BEAM = 256, 128, 60, 48  # these bound the search's cost
HOPELESS = 12.0  # a hypothesis this far below the best, in log ratio, is not extended
MAX_EMITTERS = 16  # on one frequency

TOO_FEW = "a fix needs bearings from two places or more"
SEVERAL = "the bearings cross in several places that fit as well; take one from somewhere else"
MAY_MOVE = "the emitter is taken to stand still, since this route would not show it to move"
MOVES = "the emitter may be moving, which fits as well as a place that stands; turn more often"
SCATTERED = "the bearings agree on no place better than chance would have them"


class Found(NamedTuple):
    """One emitter."""

    fit: Fit
    confidence: float  # the probability that there is an emitter here
    log_ratio: float  # of the bearings' likelihood with it, to that with none
    scale: float  # on the error bars; NaN for an ellipse that takes in several crossings


class _Candidate(NamedTuple):
    point_m: complex
    velocity_m_s: complex
    scale: float
    log_odds: float  # of that scale and velocity, before the bearings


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
    scatter_deg = _scatter_deg(bearing[known], place) if sigma_deg is None else None
    ones = np.ones(len(place))
    noise_deg = sigma[known] if scatter_deg is None else scatter_deg * ones
    rays = Rays(
        origin_m=origin_m,
        bearing_deg=bearing[known],
        mirror_deg=mirror[known],
        noise_deg=noise_deg,
        bias_deg=checked_bias_deg(bias_deg) * ones,
        share=ones,
        worth=ones,
        heading_deg=0 * ones,
        age_s=0 * ones,
        moves=np.zeros(len(place), bool),
        station=owner,
        stretch=place,
        look=np.arange(len(place)),
    )
    found, reason = explain(
        rays, UNSTATED if (sigma_deg, scatter_deg) == (None,) * 2 else STATED, 1
    )
    if not found:
        raise NoFix(reason)
    known[known] = found[0].fit.fix.used
    return found[0].fit.fix._replace(used=known)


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


def explain(rays: Rays, prior: ErrorPrior, most: int = MAX_EMITTERS) -> tuple[list[Found], str]:
    """The emitters that the bearings leave little doubt of, and why any other is no fix."""
    if len(np.unique(rays.stretch)) < 2:
        return [], TOO_FEW
    rng, looks = np.random.default_rng(0), rays.look[rays.firsts]
    few = rays[np.isin(rays.look, rng.permutation(looks)[:MAX_LOOKS])]
    try:
        candidates = _candidates(few, *_crossings(rays, rng), prior)
    except NoFix as refusal:
        return [], str(refusal)
    is_path = few.age_s.any() and few.vote[few.firsts] @ few.moves[few.firsts] >= LEAST_PATH
    if is_path:
        with suppress(NoFix):
            candidates += _candidates(few, *_crossings(few, rng, 4), prior)[:1]
    points_m = np.array([c.point_m for c in candidates])
    scales = np.array([[c.scale] for c in candidates])
    ratios = few.log_ratio(few.miss_deg(points_m, [c.velocity_m_s for c in candidates]), scales)
    gains, scores = _gains(few, ratios, scales)
    scores += [c.log_odds - candidates[0].log_odds for c in candidates]
    members, log_ratios = _hypotheses(few, ratios, scores, most)
    chances, alone = softmax(log_ratios), _log_ratios(few, gains, scores)
    shared = (gains * few.vote) @ (gains > 0).T

    def fitted(k: int, paces_m_s: Sequence[float] = ()) -> list[Fit]:
        """As the candidate moves, and at each other pace that can be fitted."""
        point_m, velocity_m_s, scale, _ = candidates[k]
        fits = [refine(rays, point_m, scale, prior, velocity_m_s, DRIVING_M_S * bool(velocity_m_s))]
        for pace_m_s in () if velocity_m_s else paces_m_s:
            with suppress(NoFix):
                fit = refine(rays, fits[0].fix.point_m, scale, prior, 0j, pace_m_s)
                # A fit may stray to where it is sure of a velocity and yet explains less.
                if fit.log_odds < 0 or fit.support > max(other.support for other in fits):
                    fits.append(fit)
        return fits

    found, reason = [], "" if log_ratios.argmax() else SCATTERED
    for k in np.flatnonzero(members[log_ratios.argmax()]):
        # In each hypothesis, the place that has the most of this one's bearings stands for it.
        overlap = members * shared[k]
        stands = np.bincount(overlap.argmax(axis=1), chances * overlap.any(axis=1), len(points_m))
        rivals = stands > stands.max() / 20
        try:
            fits = fitted(k, (WALKING_M_S, DRIVING_M_S) if is_path else ())
            near = stands * np.any([f.fix.sigmas_to(points_m) < SAME_SIGMAS for f in fits], axis=0)
            if near.sum() >= LEAST_CONFIDENCE:
                steps_m = (points_m - points_m[k])[:, None].view(float)
                fit = _likeliest(fits, (near * steps_m.T) @ steps_m)
                found.append(Found(fit, min(near.sum(), 1.0), alone[k], candidates[k].scale))
                is_blind = not 0 < fits[-1].speed_sigma_m_s < WALKING_M_S / 2
                if is_path and is_blind and not (reason or fit.velocity_m_s):
                    reason = MAY_MOVE
            elif rivals @ stands < LEAST_CONFIDENCE:
                reason = SCATTERED
            elif rivals[-1] and candidates[-1].velocity_m_s:
                reason = MOVES
            else:
                fix = _spanning([fitted(r)[0].fix for r in np.flatnonzero(rivals)], rays)
                found.append(Found(Fit(fix), rivals @ stands, alone[k], math.nan))
        except NoFix as refusal:
            reason = str(refusal)
    return found, reason


def _likeliest(fits: list[Fit], spread_m2: Real) -> Fit:
    """The fit of the likeliest pace, in an ellipse that reaches any other not ruled out."""
    chances = softmax([fit.log_odds for fit in fits])
    best = fits[chances.argmax()]
    for chance, fit in zip(chances, fits, strict=True):
        step_m = np.subtract(fit.fix[:2], best.fix[:2])
        if chance > 1 - LEAST_CONFIDENCE:
            spread_m2 += np.outer(step_m, step_m) / ELLIPSE_SIGMAS**2
    return best._replace(fix=best.fix.widened(spread_m2))


def _gains(rays: Rays, log_ratio: Real, scale: float | Real) -> tuple[Real, Real]:
    """The log ratio of each ray that each place explains, else 0; and each place's prior score."""
    gains = np.maximum(log_ratio, 0) * rays.is_best(log_ratio)
    stretches, weights = rays.vote[rays.firsts].sum(), (gains > 0) * rays.vote
    seen = np.minimum(weights.sum(axis=1), stretches)
    detection = betaln(SEEN + seen, MISSED + stretches - seen) - betaln(SEEN, MISSED)
    # Any two bearings cross, so a place is charged what two gain, and more as more narrow it.
    charge = 2 * (weights * rays.log_ratio(np.zeros(1), scale)).sum(axis=1) / np.maximum(seen, 1e-9)
    return gains, np.where(seen > 1, detection - charge - np.log(np.maximum(seen, 2) / 2), -1e9)


def _log_ratios(rays: Rays, gains: Real, scores: Real) -> Real:
    """Of hypotheses with these gains and prior scores, against all the rays' being clutter."""

    def clutter(count: Real) -> Real:
        return gammaln(WILD + count) - count * math.log(STRETCHES + rays.vote[rays.firsts].sum())

    weight = rays.vote * rays.share
    return scores + gains @ rays.vote + clutter((gains == 0) @ weight) - clutter(weight.sum())


def _candidates(
    rays: Rays, points_m: Points, velocities_m_s: Points, prior: ErrorPrior
) -> list[_Candidate]:
    """The distinct peaks that these emitters lead to, the best first."""
    size, belief = 4 if velocities_m_s.any() else 2, belief_in(DRIVING_M_S)
    states = np.stack([points_m, velocities_m_s], axis=1)

    def alone(miss_deg: Real, scale: float) -> Real:
        """The log ratio of the hypothesis that holds each of them and no other."""
        ratios = _log_ratios(rays, *_gains(rays, rays.log_ratio(miss_deg, scale), scale))
        return ratios + prior.scales[scale] - np.abs(states[:, 1] / DRIVING_M_S) ** 2 / 2

    miss_deg = rays.miss_deg(*states.T)
    log_ratios = {scale: alone(miss_deg, scale) for scale in prior.scales}
    scale = max(log_ratios, key=lambda scale: log_ratios[scale].max())
    states = states[_distinct(rays, states, log_ratios[scale], scale)]
    for _ in range(4):
        miss_deg, steps_m = rays.miss_deg(*states.T), rays.steps_m(*states.T)
        slopes = rays.slopes(steps_m)[..., :size]
        weight = rays.soundness(miss_deg, scale) * rays.vote / (scale * rays.sigma_deg) ** 2
        weighted = (slopes * weight[..., None]).swapaxes(1, 2)
        normal = weighted @ slopes + belief[:size, :size]
        # The damping keeps a step short beside the range, and sound for one that is right at hand.
        damping = np.abs(steps_m).max(axis=1) ** -2 + 1e-12 * normal.max(axis=(1, 2))
        covariance = np.linalg.inv(normal + damping[:, None, None] * np.eye(size))
        pull = weighted @ miss_deg[..., None] - (states.view(float) @ belief)[:, :size, None]
        states.view(float)[:, :size] += (covariance @ pull)[..., 0]
    # A velocity is charged for the share of all velocities that it rules out.
    log_odds = np.log(np.linalg.det(covariance[:, 2:, 2:] / DRIVING_M_S**2)) / 2
    log_odds += MOVING_LOG_ODDS * (size == 4)
    best = _distinct(rays, states, alone(rays.miss_deg(*states.T), scale) + log_odds, scale)
    log_odds += prior.scales[scale] - np.abs(states[:, 1] / DRIVING_M_S) ** 2 / 2
    return [_Candidate(states[k, 0], states[k, 1], scale, log_odds[k]) for k in best]


def _distinct(rays: Rays, states: Points, log_ratios: Real, scale: float) -> list[int]:
    """The likeliest first, less each that the rays cannot tell from a likelier one."""
    steps_m = rays.steps_m(*states.T)[:, rays.firsts]
    units = np.ascontiguousarray(steps_m / (np.abs(steps_m) + 1e-12)).view(float)
    apart_rad2 = 2 - 2 * units @ units.T / len(rays.firsts)
    is_apart = apart_rad2 * np.average(np.radians(scale * rays.sigma_deg) ** -2, 0, rays.vote) > 1
    left, is_free = list[int](), np.ones(len(states), bool)
    for k in np.argsort(-log_ratios, kind="stable").tolist():
        if is_free[k] and len(left) < MAX_CANDIDATES:
            left.append(k)
            is_free &= is_apart[k]
    return left


def _hypotheses(
    rays: Rays, ratios: Real, scores: Real, most: int
) -> tuple[NDArray[np.bool_], Real]:
    """A beam search: which candidates each likely hypothesis holds, and its log ratio."""
    bits = 1 << np.arange(len(scores), dtype=np.int64)
    sets, held, score = np.zeros(1, np.int64), np.zeros((1, len(rays))), np.full(1, FIRST_LOG_ODDS)
    found, together, top = [(sets, np.zeros(1))], np.bincount(rays.look).max(), 0.0
    for count in range(1, most + 1):
        old, new = np.nonzero(sets[:, None] & bits == 0)
        # From each look, a further place takes the ray that it explains most better than the rest.
        more = np.maximum(ratios[new] - held[old], 0)
        sets, held = sets[old] | bits[new], held[old] + more * rays.is_best(more)
        score = score[old] + scores[new] + UNSEEN_LOG_ODDS * (count > together)
        log_ratios = _log_ratios(rays, held, score)
        order = np.argsort(-log_ratios, kind="stable")
        best = order[np.sort(np.unique(sets[order], return_index=True)[1])[:BEAM]]
        top = log_ratios.max(initial=top)
        best = best[log_ratios[best] > top - HOPELESS]
        if not len(best):
            break
        sets, held, score = sets[best], held[best], score[best]
        found.append((sets, log_ratios[best]))
    sets, log_ratios = map(np.concatenate, zip(*found, strict=True))
    return sets[:, None] & bits != 0, log_ratios


def _spanning(places: list[CrossFix], rays: Rays) -> CrossFix:
    """One ellipse for places that are about as likely, as when one of three bearings is wild."""
    if rays.has_mirrors or len(rays.firsts) < len(rays):  # no bearing need be wild
        raise NoFix(SEVERAL)
    points_m = np.array([place[:2] for place in places])
    covariance_m2 = np.cov(points_m.T, bias=True)
    covariance_m2 += np.mean([place.covariance_m2 for place in places], axis=0)
    used = np.logical_or.reduce([place.used for place in places])
    fix = CrossFix.of(complex(*points_m.mean(axis=0)), covariance_m2, ELLIPSE_SIGMAS, used)
    if fix.major_m > ELLIPSE_SIGMAS * np.abs(fix.point_m - rays.origin_m).mean():
        raise NoFix(SEVERAL)
    return fix


def _crossings(rays: Rays, rng: np.random.Generator, size: int = 2) -> tuple[Points, Points]:
    """Where pairs of rays, or their mirrors, meet ahead of both. Four give a velocity too."""
    angle_deg = np.r_[rays.bearing_deg, rays.mirror_deg]
    known = np.flatnonzero(np.isfinite(angle_deg))
    if len(known) ** size <= 4 * MAX_PAIRS:
        sets = np.array([*combinations(known, size)], int).reshape(-1, size)
    else:
        share = (rays.vote * rays.share)[known % len(rays)]
        sets = rng.choice(known, (2 * MAX_PAIRS, size), p=share / share.sum())
    sets = sets[np.diff(np.sort(rays.stretch[sets % len(rays)])).all(axis=1)]
    heading, origin_m = toward(angle_deg[sets]), rays.origin_m[sets % len(rays)]
    age_s = rays.age_s[sets % len(rays)]
    # No step from a ray's origin to the emitter has a part across the ray.
    across = np.stack([1j * heading, -1j * heading * age_s], axis=-1).view(float)[..., :size]
    crosses = np.abs(np.linalg.det(across)) > 1e-9
    if not crosses.any():
        raise NoFix(PARALLEL)
    states = np.zeros((len(sets), 2), complex)
    offsets_m = (heading.conj() * origin_m).imag[crosses, :, None]
    states.view(float)[crosses, :size] = np.linalg.solve(across[crosses], offsets_m)[..., 0]
    along_m = (heading.conj() * (states[:, :1] - states[:, 1:] * age_s - origin_m)).real
    if not (ahead := crosses & (along_m > 0).all(axis=1)).any():
        raise NoFix(DIVERGE)
    return states[ahead, 0], states[ahead, 1]
