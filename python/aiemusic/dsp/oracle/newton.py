"""Moves all paths together to the least of the weighted residual, by Gauss-Newton steps.

A vector's weight is the inverse of its variance: the noise's share, and the array's errors, which
the residual itself measures. So the weights and the ridge are estimated again at each step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..criteria import CRITERIA
from . import stages
from .signature import Signature
from .span import PathSpan
from .stages import Real

# A step that promises less than this share of the cost is the last, and so is this round's.
ROUGH, FINE, ONE_STEP = (0.1, 8), (0.003, 12), (0.0, 1)
LONGEST_MOVE = 0.2  # beamwidths
RETREAT = 0.7  # of a step, each time that one has overshot


class Errors(NamedTuple):
    """The variance that the array's errors add to a vector; among few samples, the first's all."""

    measured: float
    for_ridge: float  # It is capped, since a large residual is more likely an echo's.

    @classmethod
    def guess(cls, s: Signature) -> Errors:
        guess = CRITERIA.first_errors / s.model.size
        return cls(1.0 if s.few else guess, guess)

    @classmethod
    def measure(cls, span: PathSpan, paths: int) -> Errors:
        s, most = span.signature, CRITERIA.ridge_errors
        freedom = s.freedom(independent_vectors(span, paths), span.elements, paths)
        if s.few:
            measured = max(float(s.shares @ span.residual), 1e-30) / max(freedom, 0.5)
        else:
            measured = stages.unexplained_variance(span.residual, s.variance + s.known, freedom)
        return cls(measured, min(measured, most) if freedom > 0.9 else most)


def variances(s: Signature, errors: float) -> Real:
    return errors / s.shares if s.few else s.variance + s.known + errors


def independent_vectors(span: PathSpan, paths: int) -> float:
    """Among few samples noise spreads over all, while channel errors stay in the signals' own."""
    s = span.signature
    if not (s.few and paths):
        return s.samples if s.few else s.rank
    cost = s.excess * span.residual + 1e-300
    return min(max(float(paths * cost.sum() / cost[:paths].sum()), paths), s.samples)


class Trial(NamedTuple):
    """Some paths, one step on from where `span` was solved."""

    places: Real
    span: PathSpan
    errors: Errors

    @property
    def weights(self) -> Real:
        return 1 / variances(self.span.signature, self.errors.measured)


def converge(
    s: Signature, places: Real, errors: Errors, owed: int, live: Real, patience: tuple[float, int]
) -> Trial:
    model, (tolerance, rounds) = s.model, patience
    trust, last = 1.0, np.zeros(len(places) * model.dims)
    noise = 0 if s.few else s.variance[0] + s.known
    for number in range(1, rounds + 1):
        span = PathSpan(s, places, variances(s, errors.for_ridge), owed, live)
        if not len(places):
            break
        weights = 1 / variances(s, errors.measured)
        curvature, gradient = span.normal_equations(weights, patience == ROUGH)
        step = np.linalg.solve(curvature, gradient)
        trust *= RETREAT if step @ last < 0 else 1
        last = trust * step / max(1, np.abs(step).max() / (LONGEST_MOVE * model.beamwidth))
        moves = zip(places, last.reshape(len(places), -1), strict=True)
        places = np.array(
            [stages.confine(model, p + m @ stages.tangents(model, p), s.ratio) for p, m in moves]
        )
        # While the residual falls fast, the ridge still holds the paths back.
        measured = Errors.measure(span, len(places))
        falling = 2 * (measured.measured + noise) < errors.measured + noise
        promising = last @ gradient > tolerance * weights @ span.residual
        if number == rounds or not (promising or falling):
            break
        errors = measured
    return Trial(places, span, errors)
