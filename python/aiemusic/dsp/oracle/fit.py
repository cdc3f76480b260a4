"""The paths of one signature, by weighted subspace fitting (Viberg, Ottersten and Kailath, 1991).

While the residual is more than noise, a path is added where it takes most of what is left, and all
are moved together. Channel errors leave a residual that points nowhere in particular, of which a
path takes a beta-distributed share. So a path is reported only if it takes more than chance allows.
Those that take less stay latent: they only keep a likely echo from pulling the others aside.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..count import path_evidence
from ..criteria import CRITERIA
from ..plan import directions_at
from . import stages
from .newton import FINE, ONE_STEP, ROUGH, Errors, Trial, converge, independent_vectors
from .scan import Scanner
from .signature import Signature
from .span import PathSpan, Solution
from .stages import Real

STARTS, NO_PLACES = int(CRITERIA.starts), np.zeros((0, 3))


class PathFit:
    """Finds `least` paths in any case, on the `live` elements, and more as the evidence asks."""

    def __init__(self, s: Signature, scanner: Scanner, live: Real, least: int) -> None:
        self._s, self._model, self._scanner, self._live = s, s.model, scanner, live
        self._strong_echoes = self._thorough = False
        self._seeds = s.rank  # how many of the nulls may start paths
        self.overloaded = s.is_alone and not s.few and self._is_crowd()
        if self.overloaded:  # The vectors are then fitted by their power, as a beam would.
            s.few, s.samples = True, s.rank
        self._owed = s.rank
        self._signals = 1 if s.few else s.rank
        # With two noise dimensions or fewer, a sidelobe's null is as deep as a source's.
        tight = self._signals > 2 and bool(self._signals + 2 >= live.sum())
        self._seeds -= tight
        # Only a signature that is all there is gets the longer searches, which bounds their cost.
        self._thorough = s.is_alone and (self._signals < 3 or tight)
        self._kept = self._grown = self._begin(NO_PLACES)  # The second has the latent paths too.
        self.reported = self.evident = 0  # The second is how many there is evidence for.
        self._belief = self._near_belief = 0.0  # that a latent path is an echo, and a near one
        self._first_left = self._last_left = 0.0  # with a path for each vector, and with all
        solved = self._grow(least)
        # Strong echoes can put the highest peaks where their sidelobes add.
        stuck = (
            self._first_left > CRITERIA.strong_echoes and self._last_left > CRITERIA.exact_residual
        )
        if stuck and self._thorough and not tight and (self.reported or s.few) and not solved:
            self._restart()

    def solution(self) -> Solution:
        """The reported paths, strongest first, with their errors and flags."""
        s, model, kept, count = self._s, self._model, self._kept, self.reported
        order = np.argsort(-kept.span.powers * _are_distinct(kept.span))[:count]
        # A vector that no path explains is no plane wave, and says nothing of the array's errors.
        stray = kept.span.residual > CRITERIA.shallow_depth
        if not s.few and stray.sum() < s.rank:
            s.variance, s.rank = s.variance + stray, s.rank - int(stray.sum())
        latent = len(self._grown.places) > count and not s.few
        latent = latent and self._left(kept) > CRITERIA.good_residual
        errors = Errors.measure(kept.span, count)
        trial = self._converge(kept.places[order], errors, ONE_STEP if latent else FINE)
        span, places = trial.span, trial.places.copy()
        final = trial._replace(errors=Errors.measure(span, count))
        spreads, rivals = self._spreads(final, trial.weights), _rivals(trial)
        # Latent paths may be echoes, or scatter. So they move a bearing only as far as they are
        # believed, and it is in doubt by as much.
        for i, moved in enumerate(self._grown.places[order] if latent else ()):
            if (gap := np.linalg.norm(moved - places[i])) < model.beamwidth / 2:
                places[i] += self._belief * (moved - places[i])
                spreads[i] += self._belief * gap**2 * np.eye(model.dims)
        array_variance = 0 if s.few else final.errors.measured + s.known
        return Solution(span, places, spreads, _poor(span), final.weights, array_variance, rivals)

    def _converge(self, places: Real, errors: Errors, patience: tuple[float, int]) -> Trial:
        owed = len(places) if self._s.few or self._strong_echoes else self._s.rank
        return converge(self._s, places, errors, owed, self._live, patience)

    def _begin(self, places: Real) -> Trial:
        return self._converge(places, Errors.guess(self._s), ONE_STEP)._replace(places=places)

    def _left(self, trial: Trial) -> float:
        """In vectors; among few samples, as a share of the strongest one's power."""
        return float(np.sum(trial.span.residual * (self._s.shares if self._s.few else 1)))

    def _is_crowd(self) -> bool:
        """With nearly as many vectors as elements, some paths will fit any field.

        They stand if each vector has a null as deep as a good array's, or is far above the noise.
        Where the spectrum is low everywhere, both must hold.
        """
        s, elements = self._s, self._live.sum()
        if s.rank <= 2 or s.rank < CRITERIA.crowded_share * elements:
            return False
        empty = self._begin(NO_PLACES)
        trial = self._add(empty) or empty
        usual = (elements - s.rank) / len(self._live)
        flat = self._scanner.depths(empty).max() < CRITERIA.flat_spectrum * usual
        fits = len(trial.places) == s.rank and trial.errors.measured < CRITERIA.ridge_errors
        clear = s.excess[-1] > CRITERIA.overload_range * s.noise
        return not ((fits and clear) if flat else (fits or clear or trial.span.is_explained))

    def _add(self, old: Trial, skip: int = 0, tries: int = 1, least: int = 0) -> Trial | None:
        """Adds a path at the best minimum but `skip`, or at one of the next if that ends better."""
        starts = self._scanner.starts(old)[skip:]
        if not starts:
            return None
        (start, depth), model, s = starts[0], self._model, self._s
        # Moving the other paths seldom doubles what an echo takes.
        is_echo = len(old.places) >= max(s.rank, least) and not s.few
        if is_echo and 1 - depth <= (1 - CRITERIA.latent_share) / 2:
            return None
        seeds = not (len(old.places) or s.few or self._strong_echoes)
        places = np.vstack([old.places, start])
        # Every other deep null of MUSIC's is a path too, unless it is an alias of one.
        for place, own in starts[1 : self._seeds] if seeds else ():
            a = model.steering(directions_at(model, np.vstack([places, place])))
            alike = np.abs(a[:-1] @ a[-1].conj() / model.size).max() ** 2 > CRITERIA.alias_coherence
            alias = alike and model.spare_minima > 1 and not model.has_response
            if own < CRITERIA.seed_depth and not alias:
                places = np.vstack([places, place])
        best = self._converge(places, old.errors, ROUGH)
        # A residual too small to hold a bright path has no wrong minimum to escape from.
        thorough = self._thorough and self._left(old) > CRITERIA.faint_path
        for place, own in starts[1:tries] if thorough else ():
            promising = 1 - own > CRITERIA.start_share * (1 - depth)
            if promising and not best.span.is_explained:
                tried = self._converge(np.vstack([old.places, place]), old.errors, ROUGH)
                if self._left(tried) < CRITERIA.latent_share * self._left(best):
                    best = tried
        return best._replace(errors=Errors.measure(best.span, len(best.places)))

    def _grow(self, least: int) -> bool:
        """Returns whether the last paths are all bright and leave only noise."""
        s, model, old, solved = self._s, self._model, self._grown, False
        while new := self._add(old, tries=STARTS if len(old.places) else 1, least=least):
            self._grown, count, left = new, len(new.places), self._left(new)
            bright, explained = self._count_bright(new), new.span.is_explained
            # Beside a path, a bright pair that nearly cancels can take up any slight distortion.
            near = stages.is_near(self._kept.places, new.span.places[-1], model.beamwidth)
            splits = near and not s.few and self._left(old) < CRITERIA.good_residual
            # A fit is kept if its last path is owed, or if it has as many bright paths as the kept
            # one and leaves less than chance would. Then only those are reported.
            needed = max(self.reported + s.few, 1)
            proven = bright >= needed and not splits and self._is_significant(old, new)
            if len(old.places):
                takes = self._left(old) - left > CRITERIA.shallow_depth
                owed = count <= least or (takes and count <= s.rank and not s.few)
            else:
                owed = count <= least or self._is_source(old, new, proven)
            if keep := owed or (proven and len(old.places) > 0):
                self._kept, self.reported = new, count if owed else bright
                self._belief = self._near_belief = 0.0
            else:
                vectors = independent_vectors(old.span, len(old.places))
                evidence = self._evidence(new, _cost_ratio(old, new), vectors)
                belief = min(2 * evidence / path_evidence(model.beams, few=False), 1)
                self._belief = max(self._belief, belief)
                self._near_belief = max(self._near_belief, belief * near)
            solved = explained and bright == count
            self._first_left = left if count <= self._signals else self._first_left
            self._last_left = left if count <= 2 or proven or not s.few else self._last_left
            self.evident = bright if proven else self.evident
            room = count + 1 < self._live.sum() and count < model.max_paths
            if not (room and (count < least or self._may_hold_more(old, new, keep))):
                break
            old = new
        return solved

    def _may_hold_more(self, old: Trial, new: Trial, kept: bool) -> bool:
        """Whether the residual is worth another path."""
        s, span, count, held = self._s, new.span, len(new.places), len(self._kept.places)
        large = self._left(new) > CRITERIA.good_residual
        # Equal paths each fail the test alone, so the fit looks past a failure that took much.
        # Three vectors that each have a path test the next one well enough.
        patient = count - held <= CRITERIA.look_ahead * (self._signals < 3 or count < s.rank)
        took_much = _cost_ratio(old, new) < CRITERIA.latent_share
        hopeful = large and took_much and patient and (s.few or held > 0)
        # What cannot hold a bright path is not searched, but for a lone path's one faint echo.
        worth = large or s.few or (self._thorough and count == 1)
        if s.few:
            fits_in = self._is_testable(span, count + 1, independent_vectors(span, count))
        else:
            fits_in = count < s.rank or s.freedom(s.rank, span.elements, count + 1) > 0.9
        return ((kept and worth) or hopeful) and fits_in and not (s.on_trial or span.is_explained)

    def _restart(self) -> None:
        """Starts the last vector's first two paths at other peaks, until a fit is far better."""
        signals, self._strong_echoes = self._signals, True
        for start in range(1, STARTS**2 if signals == 1 else STARTS):
            old = self._begin(self._grown.places[: signals - 1])
            for level, skip in enumerate((start % STARTS, start // STARTS, 0)):
                # Only a third path can make up for a second that is not the best.
                third = level == 2 or start >= STARTS
                most = signals + 2 if third else len(old.places) + 1
                if (third and self._s.few) or not self._is_testable(old.span, most, signals):
                    break
                if not (new := self._add(old, skip=skip, tries=STARTS if level == 2 else 1)):
                    break
                better = level and self._left(new) < CRITERIA.latent_share * self._last_left
                count = len(new.places)
                better = better and self._count_bright(new) == count
                # One more path must beat the best fit without it, and not only this start's.
                adds = count > self.reported and not self._s.few
                of_kept = self._left(new) / (self._left(self._kept) + 1e-300) if adds else 0.0
                if better and self._is_significant(old, new, of_kept):
                    self._kept = self._grown = new
                    self.reported, self.evident, self._last_left = count, count, self._left(new)
                    if new.span.is_explained or self._last_left < CRITERIA.exact_residual:
                        self._strong_echoes = False
                        return
                old = new
        self._strong_echoes = False

    def _is_testable(self, span: PathSpan, count: int, vectors: float) -> bool:
        """Whether so many paths leave a residual to test, and no other set would fit as well."""
        unique = 2 * count < span.elements + vectors - 0.1
        return unique and self._s.freedom(vectors, span.elements, count) >= 0.9

    def _is_source(self, old: Trial, new: Trial, significant: bool) -> bool:
        """Whether the first paths are sources."""
        s, size, needed = self._s, self._model.size, CRITERIA.shallow_depth
        if s.on_trial:
            sources = min(math.ceil(size + 0.5 - new.span.elements), size - 1)
            needed = s.counted.limits.faint_depth[sources]
        fits = bool(np.any(new.span.residual < needed * old.span.residual))
        return s.is_owed or (significant if s.few else fits)

    def _is_significant(self, old: Trial, new: Trial, least_left: float = 0.0) -> bool:
        """Whether the last path has left less than chance would."""
        s, beams = self._s, self._model.beams
        # Two paths can mimic the noise of one loud channel, but real ones reach the others too.
        if s.few and not self.reported and len(new.places) > 1 and s.peak > CRITERIA.shallow_depth:
            return False
        # Until there is a source, there are no channel errors to tell a path from: only noise.
        vectors = independent_vectors(old.span, len(old.places) if self.reported else 0)
        # Channel errors seldom leave as much as a strong echo, so a path that turns that into noise
        # needs only half the evidence.
        solves = new.span.is_explained and self._left(old) > self._signals * CRITERIA.strong_echoes
        needed = path_evidence(beams, s.few) / (2 if solves else 1)
        # A sure signal's echo lies in its own vector, clear of the other samples' noise.
        own = self._evidence(new, new.span.residual[0] / (old.span.residual[0] + 1e-300), 1)
        echo = s.few and s.is_owed and own > path_evidence(beams, few=False)
        return echo or self._evidence(new, max(_cost_ratio(old, new), least_left), vectors) > needed

    def _evidence(self, new: Trial, left: float, vectors: float) -> float:
        """The -log of the chance that a path leaves so little."""
        if not self._is_testable(new.span, len(new.places), vectors):
            return 0
        rest = self._s.freedom(vectors, new.span.elements, len(new.places))
        return stages.beta_evidence(left, rest, vectors + self._model.dims / 2)

    def _count_bright(self, trial: Trial) -> int:
        """A faint path is a lobe of the array's errors, and two in one place are one."""
        s, span, size, least = self._s, trial.span, self._model.size, CRITERIA.faint_path
        if s.few or span.is_explained:  # It may be real, if it stands clear of the residual.
            least = min(least, max(self._left(trial), 1e-28) * CRITERIA.lone_signal)
        shares = np.max(np.abs(span.amplitudes) ** 2 * (s.shares if s.few else 1), axis=1)
        # A real waveform's IQ image is coherent with it, and comes from the conjugate direction.
        mirrored = np.abs((span.steering[:, 0] * span.live) @ span.steering[:, 1:] / size) ** 2
        image = np.r_[False, mirrored > CRITERIA.same_signature]
        # Distortion that counts as noise makes paths not far above it.
        doubtful = image | (shares * s.excess[0] < CRITERIA.lone_signal * s.noise)
        limits = np.where(doubtful & (not s.few), CRITERIA.faint_path, least)
        return int(np.sum((shares * size > limits) & _are_distinct(span)))

    def _spreads(self, final: Trial, used: Real) -> list[Real]:
        """Half the inverse of the curvature that the weights `used` gave, and what widens it."""
        s, model, span, count = self._s, self._model, final.span, len(final.places)
        limited = final.errors.measured * final.weights[0]  # the variance's share that is no noise
        # Several paths on a small array leave little residual, which may be small by chance.
        freedom = s.freedom(independent_vectors(span, count), span.elements, count)
        unsure = max(CRITERIA.sure_freedom / max(freedom, 1) - 1, 0) * (count > 1)
        covariance = np.linalg.inv(span.normal_equations(used)[0]) / 2
        covariance *= (1 + unsure * limited) * used[0] / final.weights[0]
        # An echo near its source turns the wavefront more than it bends it. So a residual that may
        # be an echo's hides a larger error than channel errors do, as does a pair the ridge holds.
        limited *= not s.few
        hidden = self._near_belief * limited * span.residual[0] * CRITERIA.hidden_echo_error
        alike = span.overlaps.max(axis=1) * (count > self._owed)
        blocks = np.einsum("iaib->iab", covariance.reshape(count, model.dims, count, model.dims))
        widened = blocks * (1 + CRITERIA.pair_widening * alike * limited)[:, None, None]
        return list(widened + hidden * model.beamwidth**2 * np.eye(model.dims))


def _cost_ratio(old: Trial, new: Trial) -> float:
    return float(new.weights @ new.span.residual / (new.weights @ old.span.residual + 1e-300))


def _are_distinct(span: PathSpan) -> NDArray[np.bool_]:
    """Whether each path lies apart from all before it."""
    near, places = np.sqrt(CRITERIA.scan_notch) * span.signature.model.beamwidth, span.places
    return np.array([not stages.is_near(places[:i], p, near) for i, p in enumerate(places)])


def _rivals(trial: Trial) -> Real:
    """Other places whose steering vectors lie near the span of the paths'."""
    span, ratio, model = trial.span, trial.span.signature.ratio, trial.span.signature.model
    if not model.spare_minima:
        return NO_PLACES
    nulls = stages.find_minima(span.outside, model, len(span), ratio)
    deep = span.outside(model.steering(directions_at(model, nulls), ratio)) < CRITERIA.seed_depth
    own = [stages.is_near(trial.places, p, CRITERIA.rival_gap * model.beamwidth) for p in nulls]
    return np.asarray(nulls[deep & np.logical_not(own)])


def _poor(span: PathSpan) -> list[bool]:
    s = span.signature
    parts = np.abs(span.amplitudes) ** 2 * s.excess / (span.powers[:, None] + 1e-300)
    variance = s.variance * (s.variance < 1)  # A vector that was set aside excuses nothing.
    expected = 1 if s.few else parts @ variance * (span.elements - len(span))
    poor = (parts @ span.residual > stages.poor_depth(expected)) & (s.is_owed or not s.few)
    # Real echoes make standing waves. Paths that make none only mimic a fault of phase.
    fringes = 2 * np.tril(np.abs(span.moments(s.excess)) ** 2 * (1 - span.overlaps**2), -1).sum()
    still = np.var(np.abs(s.vectors) ** 2 @ s.excess) < CRITERIA.least_ripple * fringes
    return list(poor | (still and not s.few and len(span) > s.rank + 1))
