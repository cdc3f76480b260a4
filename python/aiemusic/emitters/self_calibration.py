"""An array's gains and coupling, from the signatures of one transmitter as the platform turns.

Take a place's steering phases out of each signature, and sum them. At the true place the sum is
nearly of rank one whatever the channels' phases, so its largest eigenvalue scores the place. The
response is then fitted to the azimuths of the best place. Where that place is in doubt, the phases
are trusted as given only if random ones would hardly ever have fitted as well.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dsp.calibration import Calibration
from ..dsp.signature import Complex, Real, SpatialSignature, unit

FLOOR = 0.005  # of a signature's power: no array is known better than this
SECTOR_DEG = 30.0  # of heading: within it, and one stretch of road, signatures share their errors
LEAST_GROUPS = 4  # of such signatures, below which no response is sought
MAX_SEARCHED = 64  # signatures, which bounds the search's cost
MAX_COUPLED = 8  # elements; the fit's cost grows as their sixth power
MAX_DOUBT_DEG = 4.0  # of the azimuths, if a response is to be fitted to them
LEAST_COVER = 0.05  # of the mean: how well azimuths must excite each mode to show coupling
WORST_MISFIT = 0.2  # the share of a signature that a strong coherent echo leaves unexplained
LEAST_GAIN = 0.03  # a channel that is 30 dB under the rest has nothing to calibrate
REACH = 0.01  # of a frequency: a metre more of one cable turns a VHF phase by 3 degrees in this
LUCK, DRAWS = 0.005, 512  # how often wholly unknown phases may pass for right ones, and of how many
UNFIT = (
    "its signatures do not show its phases to be right, and it has not turned enough to calibrate "
    "itself; drive round a block, or give a calibration"
)
# The places that are tried, in the route's half lengths from its middle; then those round the best.
COARSE = np.outer(np.geomspace(0.1, 30, 14), np.exp(2j * np.pi * np.arange(48) / 48)).ravel()
AROUND = np.exp(2.4j * np.arange(16)) * np.linspace(1, 0.1, 16) ** 0.5
SHARES = np.geomspace(0.3, 0.01, 7)


class SelfCalibration(NamedTuple):
    """What one station's signatures show of its array."""

    response: Complex | None  # the matrix that multiplies the steering vector; None if as given
    is_coupled: bool  # whether it is more than a gain for each channel
    doubt_deg: float  # the standard error that the response leaves in every bearing
    misfit: float  # with it, of the better signatures: 0 is a plane wave
    fits: bool  # whether bearings can be trusted
    freq_hz: float = math.nan  # of the signal that showed it

    def applied_to(self, given: Calibration, channels: ArrayLike) -> Calibration:
        """The calibration that the signatures of these channels had, with the response added."""
        size, live = len(given.gains), np.asarray(channels, int)
        whole = np.eye(size, dtype=complex)
        whole[np.ix_(live, live)] = self.response
        whole = given.gains[:, None] * (whole if given.coupling is None else given.coupling @ whole)
        gains, is_coupled = np.diag(whole), self.is_coupled or given.coupling is not None
        for channel in np.flatnonzero(np.abs(gains / given.gains) < LEAST_GAIN):
            raise ValueError(f"channel {channel} is dead; mask it, or check its cable")
        coupling = whole / gains[:, None] if is_coupled else None
        if self.freq_hz > 0 and given.array.freq_hz and (given.gains == 1).all():
            span_hz = (1 - REACH) * self.freq_hz, (1 + REACH) * self.freq_hz
            array = given.array.at_frequency(self.freq_hz)
            given = replace(given, array=array, measured_hz=(span_hz,))
        return replace(given, gains=gains / gains[live[0]], coupling=coupling, quality=None)

    def serves(self, freq_hz: float, size: int) -> bool:
        """Whether it holds for so many channels at that frequency."""
        is_retuned = abs(self.freq_hz - freq_hz) > REACH * freq_hz > 0
        return self.response is not None and len(self.response) == size and not is_retuned

    def repeats(self, other: SelfCalibration) -> bool:
        """Whether it tells of the array what that did, about as well as either can."""
        ours, theirs = (unit(np.asarray(one.response).ravel()) for one in (self, other))
        is_alike = self.serves(other.freq_hz, math.isqrt(len(theirs)))
        return is_alike and bool(abs(np.vdot(ours, theirs)) ** 2 > 1 - FLOOR / 4)

    def describe(self) -> str:
        """Such as "gains and phases; the phases were 41 degrees RMS off"."""
        assert self.response is not None
        gains = np.diag(self.response)
        turns_deg = np.angle(gains * gains.sum().conj(), deg=True)
        off_deg = math.sqrt(np.average(turns_deg**2, weights=np.abs(gains) ** 2))
        what = "gains, phases and coupling" if self.is_coupled else "gains and phases"
        return f"{what}; the phases were {off_deg:.0f} degrees RMS off"


def self_calibrate(
    signatures: Sequence[SpatialSignature],
    origin_m: Complex,
    heading_deg: Real,
    time_s: Real,
    stretch: NDArray[np.intp],
    point_m: complex | None = None,
    insist: bool = False,
) -> SelfCalibration:
    """The simplest response that the signatures call for and determine.

    Args:
        origin_m, heading_deg, time_s: the place (east + j north), heading and time of each.
        stretch: the site, or the stretch of road, of each.
        point_m: the transmitter's place, if it is known.
        insist: whether to fit gains even where they seem to be right.
    """
    powers, vectors = np.linalg.eigh([signature.covariance for signature in signatures])
    size, steering = powers.shape[1], signatures[-1].steering
    vectors, blur = vectors[..., -1], 1 - powers[:, -1] + FLOOR
    groups = 360 * stretch + heading_deg % 360 // SECTOR_DEG
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    vote, freedom = 1 / counts[group], len(counts) * (size - 1)
    weight = vote * np.minimum(1, np.quantile(blur, 0.25) / blur) ** 2  # echoes blur a signature
    seen = _Seen(vectors, weight, origin_m, heading_deg, time_s - time_s.mean(), steering)

    def likelihood(misfit: Real) -> float:
        return float(-(size - 1) * vote @ np.log(misfit + FLOOR))

    least = seen.least_misfits(np.eye(size, dtype=complex))
    misfit = float(np.quantile(least, 0.25))
    best = SelfCalibration(None, False, 0.0, misfit, misfit < WORST_MISFIT)
    if len(counts) < LEAST_GROUPS and not stretch.any():
        return best

    few = seen.sample()
    if point_m is None:
        starts_m = np.asarray(few.centre_m + few.reach_m * COARSE, np.complex128)
        points_m, doubt_deg = _search(few, _Seen.gains, starts_m, freedom)
    else:
        points_m, doubt_deg = np.array([point_m]), 0.0
    # Which places were tried does not depend on the phases, so random ones are judged fairly.
    sums = few.sums(points_m)
    place_m, given_m = points_m[0], points_m[sums.sum((1, 2)).real.argmax()]
    is_calibrated = all(signature.is_calibrated for signature in signatures)
    is_trusted = not insist and (is_calibrated or _luck(sums) < LUCK)
    best = best._replace(fits=best.fits and is_trusted)
    if len(counts) < LEAST_GROUPS or doubt_deg > MAX_DOUBT_DEG:
        return best

    response, misfits = _fit(seen, place_m, _Seen.gains)
    given = [seen.misfits(given_m, np.eye(size))]
    if point_m is None:
        route, mover_m = _follow(seen, misfits, place_m, freedom)
        response, misfits = _fit(route, mover_m, _Seen.gains)
        given.append(route.misfits(mover_m, np.eye(size)))
    # Schwarz's criterion charges for each unknown.
    gain = likelihood(misfits) - max(map(likelihood, given))
    if is_trusted and gain < (size - 1) * math.log(freedom):
        return best
    before, least = least, seen.least_misfits(response)
    # A response that only bends the bearings toward one place, as for two emitters, leaves the
    # signatures less like plane waves.
    if likelihood(least) < likelihood(before) - math.sqrt(freedom):
        return best
    misfit = float(np.quantile(least, 0.25))
    best = SelfCalibration(response, False, doubt_deg, misfit, misfit < WORST_MISFIT)
    if size > MAX_COUPLED or seen.cover(place_m) < LEAST_COVER:
        return best

    if point_m is None:
        (place_m, *_), doubt_deg = _search(few, _Seen.coupling, np.array([place_m]), freedom)
    response = _fit(seen, place_m, _Seen.coupling)[0]
    before, least = least, seen.least_misfits(response)
    gain = likelihood(least) - likelihood(before)
    if doubt_deg > MAX_DOUBT_DEG or gain < size * (size - 1) * math.log(freedom):
        return best
    misfit = float(np.quantile(least, 0.25))
    return SelfCalibration(response, True, doubt_deg, misfit, misfit < WORST_MISFIT)


class _Seen(NamedTuple):
    vectors: Complex  # the principal one of each signature
    weight: Real
    origin_m: Complex
    heading_deg: Real
    time_s: Real  # from their mean
    steering: Complex

    @property
    def centre_m(self) -> complex:
        return complex(self.origin_m.mean())

    @property
    def reach_m(self) -> float:
        return max(float(np.abs(self.origin_m - self.centre_m).max()), 10.0)

    def sample(self) -> _Seen:
        """A few that stand for all, drawn evenly by their weights."""
        shares = np.cumsum(self.weight) / self.weight.sum()
        drawn = np.searchsorted(shares, (np.arange(MAX_SEARCHED) + 0.5) / MAX_SEARCHED)
        some, counts = np.unique(drawn, return_counts=True)
        pose = self.origin_m[some], self.heading_deg[some], self.time_s[some]
        return _Seen(self.vectors[some], counts.astype(float), *pose, self.steering)

    def azimuth_deg(self, point_m: ArrayLike) -> Real:
        """Of each point from each signature's array: (..., signatures)."""
        step_m = np.asarray(point_m)[..., None] - self.origin_m
        return np.angle(step_m, deg=True) - 90 + self.heading_deg

    def expected(self, point_m: ArrayLike) -> Complex:
        """The steering vectors of those azimuths."""
        return self.steering[self.azimuth_deg(point_m).round().astype(int) % 360]

    def cover(self, point_m: ArrayLike) -> float:
        """How much those vectors have of their weakest mode, over the mean."""
        powers = np.linalg.svd(self.expected(point_m) * self.weight[:, None] ** 0.5, False)[1] ** 2
        return float(powers.min() / powers.mean())

    def least_misfits(self, response: Complex) -> Real:
        """What the best plane wave, from any azimuth, leaves of each signature."""
        coherence = np.abs(self.vectors.conj() @ unit(self.steering @ response.T).T) ** 2
        return np.asarray(1 - coherence.max(axis=1))

    def misfits(self, point_m: complex, response: Complex | Real) -> Real:
        """What the wave from that place leaves of each."""
        fitted = unit(self.expected(point_m) @ response.T)
        return np.asarray(1 - np.abs((fitted * self.vectors.conj()).sum(axis=1)) ** 2)

    def sums(self, points_m: Complex) -> Complex:
        """For each point, the mean of the signatures with its steering phases taken out."""
        root = np.sqrt(self.vectors.shape[1] * self.weight / self.weight.sum())[:, None]
        terms = self.expected(points_m) * (root * self.vectors.conj())
        return terms.conj().swapaxes(1, 2) @ terms

    def gains(self, points_m: Complex) -> tuple[Real, Complex]:
        """For each point, the mean misfit that the best diagonal response leaves; and that."""
        values, bases = np.linalg.eigh(self.sums(points_m))
        return 1 - values[:, -1], np.asarray(bases[..., -1:] * np.eye(bases.shape[1]), complex)

    def coupling(self, points_m: Complex) -> tuple[Real, Complex]:
        """The same for any response. With whitened steering vectors, its norm fixes its power."""
        expected = np.sqrt(self.weight / self.weight.sum())[:, None] * self.expected(points_m)
        size = self.vectors.shape[1]
        spread = expected.swapaxes(1, 2) @ expected.conj() + 1e-9 * np.eye(size)
        whiten = np.linalg.inv(np.linalg.cholesky(spread))
        white = expected @ whiten.swapaxes(1, 2)
        terms = self.vectors.conj()[..., None] * white[:, :, None]
        terms = terms.reshape(len(white), -1, size**2)
        values, bases = np.linalg.eigh(terms.conj().swapaxes(1, 2) @ terms)
        return 1 - values[:, -1], np.asarray(
            bases[..., -1].reshape(-1, size, size) @ whiten, complex
        )


Model = Callable[[_Seen, Complex], tuple[Real, Complex]]


def _search(seen: _Seen, model: Model, points_m: Complex, freedom: float) -> tuple[Complex, float]:
    """The places tried, coarse to fine, with the best first; and its azimuths' standard error."""
    misfits = model(seen, points_m)[0]
    for share in SHARES:
        best_m = points_m[misfits.argmin()]
        new_m = best_m + share * max(abs(best_m - seen.centre_m), seen.reach_m / 2) * AROUND
        points_m, misfits = np.append(points_m, new_m), np.append(misfits, model(seen, new_m)[0])
    points_m, misfits = points_m[misfits.argsort()], np.sort(misfits)
    # These are within three standard errors. What is unknown of the array does not average away.
    rivals_m = points_m[misfits < (misfits[0] + FLOOR) * math.exp(3**2 / 2 / freedom)]
    turn = np.radians(seen.azimuth_deg(rivals_m) - seen.azimuth_deg(points_m[0]))
    apart_rad2 = np.average(2 - 2 * np.cos(turn), 1, seen.weight)
    return points_m, math.degrees(math.sqrt(apart_rad2.max())) / 3


def _follow(seen: _Seen, misfits: Real, point_m: complex, freedom: float) -> tuple[_Seen, complex]:
    """The route as an emitter that may move sees it, and that emitter's place.

    A response that was fitted to a place that stands would bend the bearings to hide the motion.
    """
    few = seen._replace(weight=seen.weight / (misfits + FLOOR)).sample()
    rng, best = np.random.default_rng(0), np.array([point_m, 0])
    for share in np.geomspace(0.2, 0.01, 12):
        steps = rng.normal(0, 0.6, (24, 4)).view(complex) / [1, max(few.time_s.std(), 1.0)]
        steps[0] = steps[:8, 1] = 0  # the best so far is tried again, and a third keep its velocity
        states = best + share * max(abs(best[0] - few.centre_m), few.reach_m / 2) * steps
        moved = few._replace(origin_m=few.origin_m - states[:, 1:] * few.time_s)
        misfit = 1 - np.linalg.eigvalsh(moved.sums(states[:, 0]))[:, -1]
        charge = 1.5 * np.log1p(np.abs(states[:, 1]) ** 2)  # Cauchy's prior, of 1 m/s, in a plane
        best = states[(freedom * np.log(misfit + FLOOR) + charge).argmin()]
    return seen._replace(origin_m=seen.origin_m - best[1] * seen.time_s), best[0]


def _luck(sums: Complex) -> float:
    """The share of random phases that fit some place as well as those given do."""
    size = sums.shape[1]
    gains = np.exp(2j * np.pi * np.random.default_rng(0).random((DRAWS, size)))
    products = (gains[:, :, None] * gains[:, None].conj()).reshape(DRAWS, -1)
    fits = products.view(float) @ sums.reshape(len(sums), -1).view(float).T
    # A slight lead comes of the array's own errors, or of which places happened to be tried.
    return float(np.mean(fits.max(axis=1) > sums.sum((1, 2)).real.max() - size * FLOOR / 5))


def _fit(seen: _Seen, point_m: complex, model: Model) -> tuple[Complex, Real]:
    """The response that turns the place's steering vectors into the signatures, and their misfits.

    Each round weighs a signature by how well it fitted in the last, so that echoes count little.
    """
    misfits = np.ones(len(seen.weight))
    for _ in range(4):
        weighed = seen._replace(weight=seen.weight / (misfits + FLOOR))
        response = model(weighed, np.array([point_m]))[1][0]
        misfits = seen.misfits(point_m, response)
    return response * math.sqrt(len(response)) / np.linalg.norm(response), misfits
