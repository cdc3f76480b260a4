"""Ridge regression of a signature's vectors on some paths' steering vectors: v = A b + r.

The ridge is a vector's error variance over each amplitude's prior variance. It keeps two paths from
cancelling each other to fit a poor vector. Signals that may have leaked in are columns of A too.
"""

from dataclasses import dataclass

import numpy as np

from ..criteria import CRITERIA
from ..plan import directions_at
from . import stages
from .signature import Signature
from .stages import Complex, Real


class PathSpan:
    """`variance` is each vector's. Paths beyond the first `owed` are expected to be weak echoes.

    A place is a direction, or for a flat array its part within the plane. `live` is 0 for each
    element to leave out, and else 1.
    """

    def __init__(self, s: Signature, places: Real, variance: Real, owed: int, live: Real) -> None:
        self.signature, self.places, self.live = s, places, live
        self.steering = s.model.steering(directions_at(s.model, places), s.ratio).T
        units = variance * s.shares
        leaks = s.leaks[s.leaks > units.min()]
        self._first = first = len(leaks)
        self._columns = a = np.c_[s.others[:, :first], self.steering] * live[:, None]
        priors = np.where(np.arange(len(places)) < owed, 1, CRITERIA.echo_power) / len(live)
        ridges = units[:, None] / np.r_[leaks, priors]
        gram = a.conj().T @ a
        loads = ridges + 1e-14 * len(live)  # Two paths may coincide in a noise-free snapshot.
        self._solvers = [np.linalg.solve(gram + np.diag(load), a.conj().T) for load in loads]
        b = np.array([solver @ v for solver, v in zip(self._solvers, s.vectors.T, strict=True)]).T
        self.amplitudes, self.residuals = b[first:], s.vectors * live[:, None] - a @ b
        # A leak that is larger than expected counts against the fit, and takes up a dimension.
        leaked = np.sum(np.abs(b[:first]) ** 2 * ridges.T[:first], axis=0)
        self.residual: Real = np.sum(np.abs(self.residuals) ** 2, axis=0) + leaked
        taken = gram.diagonal().real[:first] / (1 + ridges[0, :first])
        self.elements = float(live.sum() - taken.sum())
        self.is_explained = s.explains(self.residual, self.elements, len(places))

    def __len__(self) -> int:
        return len(self.places)

    def moments(self, weights: Real) -> Complex:
        """With the vectors' powers for weights, this is the paths' covariance."""
        return np.asarray((self.amplitudes.conj() * weights) @ self.amplitudes.T)

    @property
    def powers(self) -> Real:
        return np.asarray(np.abs(self.amplitudes) ** 2 @ self.signature.excess)

    @property
    def overlaps(self) -> Real:
        """The cosine between the steering vectors of each two different paths."""
        a = self._columns[:, self._first :]
        return np.asarray(np.abs(a.conj().T @ a) * (1 - np.eye(len(self))) / len(a))

    def outside(self, steering: Complex) -> Real:
        """The share of steering vectors (..., elements) that the columns do not hold."""
        inside = steering @ self._solvers[0].T * (steering.conj() @ self._columns)
        return np.asarray(1 - inside.sum(axis=-1).real / len(self.live))

    def express(self, v: Complex) -> tuple[Complex, float]:
        """The paths' amplitudes in any vector, and the squared norm of what is left."""
        b = self._solvers[0] @ v
        return b[self._first :], float(np.sum(np.abs(v * self.live - self._columns @ b) ** 2))

    def normal_equations(self, weights: Real, is_rough: bool = False) -> tuple[Real, Real]:
        """Gauss-Newton's, along each path's tangents, with the amplitudes projected out."""
        s, model = self.signature, self.signature.model
        d = np.vstack([stages.slopes(model, p, s.ratio) for p in self.places]).T
        d, b = d * self.live[:, None], np.repeat(self.amplitudes, model.dims, axis=0)
        # A path is known to half a beamwidth from its start, which holds still one that has faded.
        curvature = 2 / model.beamwidth**2 * np.eye(len(b))
        # The ridge hardly bends a step, so for a rough one all vectors take the strongest one's.
        solvers = [self._solvers[0]] * len(weights) if is_rough else self._solvers
        for weight, solver, own in zip(weights, solvers, b.T, strict=True):
            outside = d.conj().T @ (d - self._columns @ (solver @ d))
            curvature += weight * (outside * np.outer(own.conj(), own)).real
        return curvature, (b.conj() * (d.conj().T @ self.residuals)).real @ weights


@dataclass
class Solution:
    """The paths of one signature, as either MUSIC's nulls or the fit has found them."""

    span: PathSpan
    places: Real
    spreads: list[Real]  # the covariance of each path's error, along its tangents
    poor: list[bool]
    weights: Real  # the inverse of each vector's whole variance
    array_variance: float  # the part of that variance that is not noise
    rivals: Real  # places whose steering lies near the span
