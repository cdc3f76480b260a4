"""Data association: which measurement belongs to which track, and which tracks are real.

A track is anything that predicts measurements, such as a listed emitter or a radar's object.

    associator = Associator(Feature("azimuth_deg", 360, circular=True), Feature("freq_hz", 1e6))
    pairs = associator.gate(predicted, measured)  # each maps a name to (values, sigmas)
    tracks, measurements, log_ratio = pairs.one_to_one()
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import chdtri, expit

from ..dsp.geometry import wrap_deg

FEW_PAIRS = 2048  # Testing this many pairs is quicker than sorting them.

Real = NDArray[np.float64]
Indices = NDArray[np.intp]
# A feature's name gives its values and their standard errors, which may be one number for all.
Gaussians = Mapping[str, tuple[ArrayLike, ArrayLike]]


def mean_bearing_deg(azimuth_deg: Real, weights: Real) -> float:
    """Of bearings that lie close together, on either side of 180 degrees too."""
    centre = azimuth_deg[weights.argmax()]
    return float(wrap_deg(centre + wrap_deg(azimuth_deg - centre) @ weights / weights.sum()))


class Feature(NamedTuple):
    """One coordinate of a measurement. Clutter is taken to lie evenly over its `span`."""

    name: str
    span: float
    circular: bool = False  # an angle in degrees


class Pairs(NamedTuple):
    """Tracks and measurements that may belong together, as indices.

    `log_ratio` is the log-likelihood ratio of the measurement coming from that track, against its
    being clutter. Add the log of any prior odds with `weighted` before assigning.
    """

    track: Indices
    measurement: Indices
    log_ratio: Real

    def only(self, which: NDArray[np.bool_] | Indices) -> Pairs:
        return Pairs(self.track[which], self.measurement[which], self.log_ratio[which])

    def weighted(self, log_odds: ArrayLike) -> Pairs:
        """The same pairs, with a number for each, or one for all, added to their ratios."""
        return self._replace(log_ratio=self.log_ratio + np.asarray(log_odds))

    def many_to_one(self) -> Pairs:
        """Each measurement's likeliest track, if that is likelier than clutter, by measurement."""
        likely = self.only(self.log_ratio > 0)
        ranked = likely.only(np.lexsort((-likely.log_ratio, likely.measurement)))
        return ranked.only(np.diff(ranked.measurement, prepend=-1) > 0)

    def one_to_one(self) -> Pairs:
        """Global nearest neighbour: the pairs with the greatest sum that share nothing.

        A pair that is less likely than clutter is never taken. Those taken keep their order.
        """
        return self.only(self.global_nearest())

    def global_nearest(self) -> Indices:
        """Where the pairs of `one_to_one` lie among these."""
        likely = np.flatnonzero(self.log_ratio > 0)
        track, measurement, log_ratio = self.only(likely)
        taken = np.bincount(track)[track] + np.bincount(measurement)[measurement] == 2
        if (contested := np.flatnonzero(~taken)).size:
            row, column = track[contested], measurement[contested]
            # Each track may go without a measurement, in a column of its own. Every gain is one
            # more than its ratio, because a sparse matrix holds no zeros.
            own = np.arange(row.max() + 1)
            gains = np.concatenate([1 + log_ratio[contested], np.ones(len(own))])
            places = np.concatenate([[row, column], [own, own + column.max() + 1]], axis=1)
            matrix = csr_matrix((gains, tuple(places)))
            taken[contested] = min_weight_full_bipartite_matching(matrix, True)[1][row] == column
        return likely[taken]


class Associator:
    """Compares measurements with tracks' predictions, over features with independent errors.

    A feature is left out of a pair where either side's value or standard error is NaN. The gate
    lets a track's own measurement through with `gate_probability`, however many features are known.
    """

    def __init__(self, *features: Feature, gate_probability: float = 0.999) -> None:
        if not 0 < gate_probability < 1:
            raise ValueError(f"gate_probability must lie between 0 and 1, got {gate_probability!r}")
        self.features = features
        # The greatest squared Mahalanobis distance, by the number of features that are known.
        self._gates = np.r_[0, chdtri(1 + np.arange(len(features)), 1 - gate_probability)]

    def gate(self, predicted: Gaussians, measured: Gaussians) -> Pairs:
        """The pairs inside the gate. A pair's two standard errors must not both be zero.

        The time grows with the number of pairs that the most selective feature alone lets through.
        """
        tracks, measurements = self._table(predicted), self._table(measured)
        track, measurement = self._coarse_gate(tracks, measurements)
        distance, log_ratio = np.zeros((2, len(track)))
        known = np.zeros(len(track), np.intp)
        for feature, ours, theirs in zip(self.features, tracks, measurements, strict=True):
            residual = theirs[0][measurement] - ours[0][track]
            if feature.circular:
                residual = wrap_deg(residual)
            variance = theirs[1][measurement] ** 2 + ours[1][track] ** 2
            square = residual**2 / variance
            is_known = ~np.isnan(square)
            known += is_known
            distance += np.where(is_known, square, 0)
            log_ratio += np.where(is_known, np.log(feature.span**2 / (2 * np.pi * variance)), 0)
        pairs = Pairs(track, measurement, (log_ratio - distance) / 2)
        return pairs.only(distance <= self._gates[known])

    def _table(self, gaussians: Gaussians) -> Real:
        """The values and standard errors, as (features, 2, count)."""
        table = np.empty((len(self.features), 2, np.size(gaussians[self.features[0].name][0])))
        for rows, feature in zip(table, self.features, strict=True):
            rows[0], rows[1] = gaussians[feature.name]
        return table

    def _coarse_gate(self, tracks: Real, measurements: Real) -> tuple[Indices, Indices]:
        """The pairs that overlap in one feature, which include all that pass the gate."""
        shape = tracks.shape[2], measurements.shape[2]
        if math.prod(shape) <= FEW_PAIRS:
            return np.divmod(np.arange(math.prod(shape)), shape[1])
        searches = []
        for feature, *sides in zip(self.features, tracks, measurements, strict=True):
            ours, theirs = (self._extents(feature, *side) for side in sides)
            # Two extents overlap if either begins inside the other. A tie counts only once.
            searches.append((_Starts(theirs[0], *ours, True), _Starts(ours[0], *theirs, False)))
        best = min(searches, key=lambda both: sum(search.counts.sum() for search in both))
        (track, measurement), (more_measurement, more_track) = (search.pairs() for search in best)
        return np.concatenate([track, more_track]), np.concatenate([measurement, more_measurement])

    def _extents(self, feature: Feature, value: Real, sigma: Real) -> tuple[Real, Real]:
        """Where each one's gate begins and ends. It has no ends if it is unknown, or wraps."""
        reach = math.sqrt(self._gates[-1]) * sigma
        if feature.circular:
            value = wrap_deg(value)
            reach = np.where(np.abs(value) + reach < 180, reach, np.nan)
        return np.fmax(value - reach, -np.inf), np.fmin(value + reach, np.inf)


class _Starts:
    """Finds the `starts` that lie in each extent from `low` to `high`."""

    def __init__(self, starts: Real, low: Real, high: Real, with_low: bool) -> None:
        self._order = np.argsort(starts)
        ordered = starts[self._order]
        self._first = np.searchsorted(ordered, low, "left" if with_low else "right")
        self.counts = np.searchsorted(ordered, high, "right") - self._first

    def pairs(self) -> tuple[Indices, Indices]:
        """The index of the extent, and of the start."""
        extent = np.repeat(np.arange(len(self.counts)), self.counts)
        skipped = self._first - (np.cumsum(self.counts) - self.counts)
        return extent, self._order[np.arange(len(extent)) + skipped[extent]]


class TrackScore:
    """Wald's sequential test of whether a track is real, applied to arrays of scores.

    A score is the log-likelihood ratio of a track's measurements coming from one emitter, against
    their all being clutter. It starts at 0, with the track tentative. It goes no higher than the
    confirmation threshold, so that a long life does not delay a track's end.

    Args:
        false_confirmation: the probability that a track of clutter is confirmed.
        false_deletion: the probability that a run of bad luck deletes a real track.
    """

    def __init__(self, false_confirmation: float = 1e-6, false_deletion: float = 1e-3) -> None:
        if not (0 < false_confirmation < 0.5 and 0 < false_deletion < 0.5):
            raise ValueError(
                "the error rates must lie between 0 and 0.5, got "
                f"{false_confirmation!r} and {false_deletion!r}"
            )
        self.confirmation = math.log((1 - false_deletion) / false_confirmation)
        self.deletion = math.log(false_deletion / (1 - false_confirmation))

    @staticmethod
    def hit(log_ratio: ArrayLike, detection_probability: ArrayLike, clutter: ArrayLike) -> Real:
        """The evidence of a measurement, where a scan has on average `clutter` false ones."""
        return np.asarray(log_ratio) + np.log(np.divide(detection_probability, clutter))

    @staticmethod
    def miss(detection_probability: ArrayLike) -> Real:
        """The evidence of a scan that gave the track no measurement."""
        return np.log1p(np.negative(detection_probability))

    def add(self, score: ArrayLike, evidence: ArrayLike) -> Real:
        """The scores after that evidence, which is any log-likelihood ratio."""
        return np.minimum(np.add(score, evidence), self.confirmation)

    def confirms(self, score: ArrayLike) -> NDArray[np.bool_]:
        return np.greater_equal(score, self.confirmation)

    def deletes(self, score: ArrayLike, is_confirmed: ArrayLike) -> NDArray[np.bool_]:
        """A tentative track's fall counts from 0, and a confirmed one's from confirmation."""
        return np.less_equal(score, self.deletion + np.multiply(is_confirmed, self.confirmation))

    def confidence(self, score: ArrayLike) -> Real:
        """The probability that a track is real, from the prior that the error rates imply.

        It is about 1 - `false_deletion` at confirmation, and a half when such a track is deleted.
        """
        return expit(np.subtract(score, self.confirmation + self.deletion))
