"""The joint fit: weighted subspace fitting (Viberg, Ottersten and Kailath, 1991).

The cost of some paths is what they leave of the signal eigenvectors, each weighted by its inverse
variance. While that is more than noise, a path is added and all are moved together. Channel errors
leave a misfit that points nowhere in particular, so a path is kept only if it takes more of the
cost than chance allows.

A few samples give no noise eigenvalues to go by. Then the samples themselves are fitted, through
all their eigenvectors weighted by eigenvalue, and the same test tells paths from noise.
"""

from collections.abc import Iterator

import numpy as np

from ..count import path_evidence
from ..criteria import CRITERIA
from ..plan import directions_at, neighbours, search_grid, search_points
from . import stages
from .paths import PathSpan, Signal, Solution
from .stages import Real

ROUGH, FINE = 1e-4, 1e-10  # a step that promises less of the cost is not taken
TINY = 1e-300
ROUNDS_A_PATH = 2  # one to add it, and one to swap it
MAX_ROUNDS = 60
LONGEST_MOVE = 0.2  # in beamwidths


class JointFit:
    """Grows `span` from the seeds to `least` paths, and then as the evidence asks.

    `firm` is whether the eigenvalues alone show a source.
    """

    def __init__(
        self, signal: Signal, seeds: Real, live: Real, least: int, few: bool, firm: bool
    ) -> None:
        self._signal, self._model, self._few, self._firm = signal, signal.model, few, firm
        if few:
            signal.excess = signal.values
        self._parted = False
        self._doubts: dict[int, float] = {}  # variance, by path, from a path that nearly passed
        self.evident = len(seeds)  # paths that there is evidence for, without a given count
        self.span = self._resettle(PathSpan(signal, seeds, live))
        self._grow(least)

    def solution(self) -> Solution:
        signal, model = self._signal, self._model
        span = self.span = self.span if self._parted else self._resettle(self.span, FINE)
        if not len(span):
            return Solution(span, [], [], signal.excess, 0, span.places)
        weights, columns = self._weigh(span)
        errors = 0.0 if self._few else float(1 / weights[0] - signal.variance[0])
        freedom = signal.freedom(columns, span.elements, len(span))
        if self._few:
            weights = weights * max(freedom, 0.5) / (weights @ span.misfit + TINY)
        covariance = np.linalg.inv(span.normal_equations(weights)[0]) / 2
        if len(span) > 1:
            # Several paths on a small array leave little misfit, which may be small by chance.
            unsure = max(CRITERIA.sure_freedom / max(freedom, 1) - 1, 0)
            covariance *= 1 + unsure * (1 if self._few else errors * weights[0])
        own = [slice(i * model.dims, (i + 1) * model.dims) for i in range(len(span))]
        parts = np.abs(span.amplitudes) ** 2 * signal.excess
        parts /= parts.sum(axis=1, keepdims=True)
        expected = 1 if self._few else parts @ signal.variance * (span.elements - len(span))
        judged = self._firm or not self._few  # or else the misfit may all be noise
        poor = judged & (parts @ span.misfit > stages.poor_depth(expected))
        poor |= not self._few and len(span) > signal.rank + 1 and span.lacks_ripple()
        nulls = span.places
        if model.spare_minima:
            nulls = stages.find_minima(lambda a: stages.depth(span.basis, a), model, len(span))
        spreads = [
            covariance[s, s] + self._doubts.get(i, 0) * np.eye(model.dims)
            for i, s in enumerate(own)
        ]
        return Solution(span, spreads, list(poor), weights, errors, nulls)

    def faded(self) -> Real:
        """1 for each element at which the paths cancel, so that a fade explains its silence."""
        span, excess = self.span, self._signal.excess
        there = np.abs(span.steering @ span.amplitudes) ** 2 @ excess
        return np.asarray((len(span) > 1) * (there < CRITERIA.fade * excess.sum() / len(there)))

    def _grow(self, least: int) -> None:
        # The parent has one path fewer, and `grown` is tested against it.
        grown = parent = self.span
        one_signal = self._few or self._signal.rank == 1
        for _ in range(ROUNDS_A_PATH * self._model.max_paths):
            weights, columns = self._weigh(grown)
            count = len(grown) + 1
            owed = self._is_owed(count)
            asked = self._is_testable(count, columns) and self._is_hopeful(grown)
            room = count < grown.elements and count <= self._model.max_paths
            if not (room and (count <= least or (owed and self._is_patient(grown)) or asked)):
                return
            if (added := self._add_path(grown, weights, owed)) is None:
                return
            # The paths kept leave more than channel errors would.
            echoing = self._unexplained(self.span) > CRITERIA.echo_misfit * self._signal.rank
            if one_signal:
                added = self._reconsider(grown, added, weights, echoing)
            swapped = self._swap(grown, added, weights)
            parent, grown = (parent, swapped) if swapped else (grown, added)

            owed = self._is_owed(len(grown))
            evidence = self._evidence(parent, grown, weights) if len(grown) > len(parent) else 0
            solved = echoing and self._is_explained(grown)
            significant = evidence > (CRITERIA.echo_evidence if solved else 1)
            taken = self._unexplained(parent) - self._unexplained(grown)
            keep = len(grown) <= max(least, len(self.span)) or significant
            keep |= owed and taken > CRITERIA.source_share
            if keep and not one_signal:
                grown = self._resettle(grown, FINE)  # the misfit had evened out the weights
            if grown.cancels(CRITERIA.max_cancellation):
                return self._part(grown) if keep and owed else None
            self.evident = len(grown) if significant else self.evident
            if keep:
                self.span, self._doubts = grown, {}
            elif len(grown) == len(self.span) + 1 and not self._few:
                self._doubt(grown, weights, evidence)

    def _doubt(self, grown: PathSpan, weights: Real, evidence: float) -> None:
        """A path that nearly passed may be an echo after all.

        Then each bearing is off by as much as it moves, to the strongest of the grown paths that
        are nearest to it.
        """
        belief = min(evidence / CRITERIA.doubt_evidence, 1)
        if belief <= 0 or not len(self.span):
            return
        for place in grown.places[grown.moments(weights).diagonal().real.argsort()]:
            gaps = np.linalg.norm(self.span.places - place, axis=1)
            if gaps.min() < self._model.beamwidth:
                self._doubts[int(gaps.argmin())] = belief * gaps.min() ** 2

    def _is_owed(self, count: int) -> bool:
        """Whether the eigenvalues alone ask for so many paths."""
        return count <= self._signal.rank and not self._few

    def _weigh(self, span: PathSpan) -> tuple[Real, float]:
        """The vectors' weights, and how many independent vectors the misfit has."""
        s, count = self._signal, len(span)
        if not self._few:
            freedom = s.freedom(s.rank, span.elements, count)
            extra = stages.unexplained_variance(span.misfit, s.variance + s.known, freedom)
            return 1 / (s.variance + s.known + extra), s.rank
        # Noise spreads over all the samples; channel errors stay in the signals' own vectors.
        cost = s.values * span.misfit
        spread = max(count * cost.sum() / (cost[:count].sum() + TINY), count) if count else np.inf
        return s.values, min(spread, s.num_samples)

    def _unexplained(self, span: PathSpan) -> float:
        """In vectors; with few samples, as a share of their power."""
        values = self._signal.values
        return float(span.misfit @ values / values.sum() if self._few else span.misfit.sum())

    def _is_explained(self, span: PathSpan) -> bool:
        return not self._few and span.is_explained()

    def _is_patient(self, grown: PathSpan) -> bool:
        """Two equal paths each fail the test alone, so the fit looks past a failure."""
        return len(grown) - len(self.span) <= CRITERIA.look_ahead

    def _is_much_left(self, span: PathSpan) -> bool:
        vectors = 1 if self._few else self._signal.rank
        return self._unexplained(span) > CRITERIA.look_ahead_misfit * vectors

    def _is_hopeful(self, grown: PathSpan) -> bool:
        patient = self._is_patient(grown) and self._is_much_left(grown)
        hopeful = len(grown) == len(self.span) or patient
        return hopeful and not self._is_explained(grown)

    def _is_testable(self, count: int, columns: float) -> bool:
        """Whether so many paths leave a misfit to test, and no other set would fit as well."""
        elements = self.span.elements
        return (
            self._signal.freedom(columns, elements, count) >= 1 and 2 * count < elements + columns
        )

    def _evidence(self, parent: PathSpan, grown: PathSpan, weights: Real) -> float:
        """For the last path added, as a share of what chance allows."""
        beams, columns = self._model.beams, self._weigh(parent)[1]
        if self._few and not len(self.span):
            # Until there is a source, there are no channel errors to tell a path from: only noise.
            columns = self._signal.num_samples
        left = float(weights @ grown.misfit / (weights @ parent.misfit + TINY))
        evidence = self._surprise(grown, left, columns) / path_evidence(beams, self._few)
        if self._few and self._firm:
            # A firm signal's echo lies in its own vector, clear of the other samples' noise.
            own = self._surprise(grown, grown.misfit[0] / (parent.misfit[0] + TINY), 1)
            evidence = max(evidence, own / path_evidence(beams, few=False))
        return evidence

    def _surprise(self, grown: PathSpan, left: float, columns: float) -> float:
        """The -log of the chance that a path leaves so little; 0 for a lobe of the errors."""
        signal = self._signal
        shares = np.abs(grown.amplitudes) ** 2 * (
            signal.values / signal.values[0] if self._few else 1
        )
        bright = shares.max(axis=1).min() * self._model.size > CRITERIA.faint_path
        if not (
            self._is_testable(len(grown), columns) and (bright or left < CRITERIA.faint_path_ratio)
        ):
            return 0
        rest = signal.freedom(columns, grown.elements, len(grown))
        return stages.beta_evidence(left, rest, columns + self._model.dims / 2)

    def _swap(self, before: PathSpan, added: PathSpan, weights: Real) -> PathSpan | None:
        """Paths placed one by one can sit on the lobes of others, and fade when those are found."""
        weakest = int(added.moments(weights).diagonal().real.argmin())
        if weakest == len(before):
            return None
        fewer = _settle(added.at(np.delete(added.places, weakest, axis=0)), weights, ROUGH)
        better = weights @ fewer.misfit < CRITERIA.swap_share * weights @ before.misfit
        return fewer if better else None

    def _part(self, span: PathSpan) -> None:
        """Noise can make two close sources fit best in one place.

        Powers c times too large mean a gap sqrt(2 c - 1) times too small.
        """
        model, places = self._model, span.places.copy()
        pair = span.moments(self._signal.excess).diagonal().real.argsort()[-2:]
        middle, stretch = places[pair].mean(axis=0), np.sqrt(2 * span.cancellation - 1)
        places[pair] = [
            stages.confine(model, middle + (p - middle) * stretch) for p in places[pair]
        ]
        if np.linalg.norm(places[pair] - middle, axis=1).max() < model.beamwidth / 2:
            self.span, self._parted, self._doubts = span.at(places), True, {}

    def _add_path(self, span: PathSpan, weights: Real, owed: bool) -> PathSpan | None:
        """The best of a few starts, if any serves.

        A path that is `owed` to an eigenvalue may cancel until the weights are right.
        """
        best, least = None, np.inf
        starts = self._starts(span, weights)
        # What little two paths leave is nearly always channel errors, and not worth a long search.
        thorough = len(span) < 2 or self._is_much_left(span)
        for place, takes in starts:
            if best and not (thorough and takes >= CRITERIA.start_share * starts[0][1]):
                break
            tried = _settle(span.at(np.vstack([span.places, place])), weights, ROUGH)
            # Of two aliases, the one in the sector wins.
            cost = weights @ tried.misfit * 2 ** self._model.is_outside(tried.directions).sum()
            if cost < least and (owed or not tried.cancels(CRITERIA.max_cancellation)):
                best, least = tried, cost
                if self._is_explained(tried):
                    break
        return best

    def _reconsider(
        self, before: PathSpan, best: PathSpan, weights: Real, echoing: bool
    ) -> PathSpan:
        """Two or three paths of one signal may sit where the true ones' sidelobes add."""
        unexplained = not (self._few or best.is_explained())
        if len(best) == 2:
            # With elevation, a false pair can fit nearly as well as the true one.
            suspect = self._is_much_left(best) or (
                unexplained and echoing and self._model.dims == 2
            )
        else:
            suspect = len(best) == 3 and unexplained and (len(before) == len(self.span) or echoing)
            suspect = suspect and self._unexplained(before) > CRITERIA.false_pair_misfit
        for others in self._other_beginnings(best, weights) if suspect else ():
            tried = self._add_path(others, weights, owed=False)
            if tried and weights @ tried.misfit < CRITERIA.swap_share * weights @ best.misfit:
                best = tried
                if self._is_explained(best):
                    break
        return best

    def _other_beginnings(self, span: PathSpan, weights: Real) -> Iterator[PathSpan]:
        """Sets of one path fewer than `span`, from the highest few peaks."""
        firsts = [span.at(place) for place, _ in self._starts(span.at(span.places[:0]), weights)]
        if len(span) == 2:
            yield from firsts[1:]
            return
        for first in firsts[:2]:
            for place, _ in self._starts(first, weights):
                yield _settle(span.at(np.vstack([first.places, place])), weights, ROUGH)

    def _starts(self, span: PathSpan, weights: Real) -> list[tuple[Real, float]]:
        """Where a path would take most of the cost, with the others held still, and how much."""
        model = self._model
        points = search_points(model)[0]
        directions = directions_at(model, points)
        steering = model.steering(directions)
        room = stages.depth(span.basis, steering) - 1 + span.elements / model.size
        takes = np.abs(steering @ span.residuals.conj()) ** 2 @ weights
        takes /= model.size * (np.maximum(room, 0) + CRITERIA.scan_notch)
        takes /= weights @ span.misfit + TINY
        if model.dims == 2:
            peaks = takes >= takes[neighbours(points)].max(axis=1)
        else:
            peaks = (takes > np.roll(takes, 1)) & (takes >= np.roll(takes, -1))
            peaks[[0, -1]] &= search_grid(model).ends_meet
        takes -= CRITERIA.outside_penalty * model.is_outside(directions)
        order = np.flatnonzero(peaks)[np.argsort(-takes[peaks])][: int(CRITERIA.starts)]
        return [(stages.confine(model, points[i]), takes[i]) for i in order]

    def _resettle(self, span: PathSpan, tolerance: float = ROUGH) -> PathSpan:
        return _settle(span, self._weigh(span)[0], tolerance) if len(span) else span


def _settle(span: PathSpan, weights: Real, tolerance: float) -> PathSpan:
    """Gauss-Newton steps of all paths together, shortened until they lower the cost."""
    model, shorten = span.signal.model, 1.0
    for _ in range(MAX_ROUNDS):
        matrix, gradient = span.normal_equations(weights)
        step = np.linalg.solve(matrix, gradient)
        step *= shorten / max(1, np.abs(step).max() / (LONGEST_MOVE * model.beamwidth))
        cost = weights @ span.misfit
        if step @ gradient <= tolerance * cost:
            break
        moves = zip(span.places, step.reshape(len(span), -1), strict=True)
        tried = span.at(
            np.array([stages.confine(model, p + s @ stages.tangents(model, p)) for p, s in moves])
        )
        better = weights @ tried.misfit < cost and not tried.cancels(2 * CRITERIA.max_cancellation)
        span, shorten = (tried, 1.0) if better else (span, 0.3 * shorten)
    return span
