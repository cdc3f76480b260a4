"""From a snapshot to its row of a `Result`: the order of the stages, and the snapshot's flags.

MUSIC's nulls settle how many faint sources there are. They are the answer where the joint fit is
off, and where they leave it nothing to do. Otherwise the signals are separated, and each is fitted.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calibration import Calibration
from ..count import BRIEF_SAMPLES
from ..criteria import CRITERIA
from ..geometry import Array, direction
from ..model import Model
from ..result import SPECTRUM_FLOOR, Result, Status
from ..settings import Settings
from . import stages
from .bearings import Bearing, list_bearings, without_leaks, write_bearings
from .count import Counted
from .fit import PathFit
from .receiver import correct
from .scan import Scanner
from .separate import MOST_WAVEFORMS, Separator
from .signature import Signature
from .span import PathSpan, Solution
from .stages import Complex, Real
from .validate import Validator


def estimate(array: Array, x: ArrayLike, **options: Any) -> Result:
    """As `Music(array, **options).estimate(x)`, for x of shape (batch, elements, samples)."""
    snapshots = np.asarray(x, complex)
    model, result, scanner = _prepare(array, len(snapshots), **options)
    length, receiver = snapshots.shape[2], model.receiver()
    if model.num_subbands and length >= CRITERIA.least_samples:
        raise NotImplementedError("the oracle does not fit a band so wide that it needs sub-bands")
    for i, snapshot in enumerate(snapshots):
        row, live = result[i : i + 1], snapshot[model.channels]
        row.channel_power[0] = np.mean(np.abs(snapshot) ** 2, axis=1)
        if _is_usable(live, row):
            live, distortion, status = correct(receiver, snapshot)
            if _is_usable(r := stages.covariance(live) + distortion * np.eye(len(live)), row):
                row.status[0] |= status
                live = live if model.gains is None else live / model.gains[:, None]
                _Snapshot(Counted(model, r, length), live[: model.size], scanner).write(row)
    return result


def estimate_covariance(array: Array, r: ArrayLike, num_samples: int, **options: Any) -> Result:
    """As `Music(array, **options).estimate_covariance(r, num_samples)`."""
    matrices = np.asarray(r, complex)
    model, result, scanner = _prepare(array, len(matrices), **options)
    for i, matrix in enumerate(matrices):
        row, live = result[i : i + 1], matrix[np.ix_(model.channels, model.channels)]
        row.channel_power[0] = matrix.diagonal().real
        if _is_usable(live, row):
            _Snapshot(Counted(model, live, num_samples), None, scanner).write(row)
    return result


def _prepare(
    array: Array, batch: int, calibration: Calibration | None = None, **options: Any
) -> tuple[Model, Result, Callable[[], Scanner]]:
    model = Model(array, Settings(**options), calibration)
    shape = array.num_elements, model.max_sources, model.settings.num_bins
    result = Result.blank(batch, *shape, "oracle")
    result.status |= np.uint32(Status.OFF_CALIBRATION * model.off_calibration)
    return model, result, cache(partial(Scanner, model))


def _is_usable(values: Complex, row: Result) -> bool:
    if not np.isfinite(values).all():
        row.status[0] |= Status.NON_FINITE
        return False
    if not values.any():
        row.status[0] |= Status.NO_SIGNAL
        row.eigenvalues[0] = 0
    return bool(values.any())


class _Snapshot:
    """`x` is its corrected and calibrated samples, if they are at hand."""

    def __init__(self, counted: Counted, x: Complex | None, scanner: Callable[[], Scanner]) -> None:
        self._counted, self._x, self._scanner = counted, x, scanner
        self._model = model = counted.model
        self._automatic = model.settings.num_sources == "auto"
        length = 0 if x is None else x.shape[1]
        self._timed = bool(model.settings.samp_rate) and length > 1
        self._can_part = length >= CRITERIA.least_samples
        self._bearings: list[Bearing] = []
        self._channel_flags, self._status, self._found = counted.flags.copy(), 0, 0
        self._run()

    def write(self, row: Result) -> None:
        model, counted, found = self._model, self._counted, self._found
        row.eigenvalues[0] = np.pad(counted.eigenvalues, (0, model.array.num_elements - model.size))
        row.channel_status[0, model.channels] = self._channel_flags
        row.status[0] |= int(np.bitwise_or.reduce(self._channel_flags)) | self._status
        row.status[0] |= Status.POOR_FIT * bool(counted.sure and not found)
        most = model.max_sources if self._automatic else counted.count
        write_bearings(without_leaks(self._bearings, model), most, self._automatic, row)
        # The spectrum is the lowest of the cuts through the bearings' elevations.
        spectrum = _spectrum(counted, counted.count if counted.sure or found else 0)
        grid_deg = model.array.grid_deg(model.settings.num_bins)
        cuts_deg = set(row.elevation_deg[0, : row.num_sources[0]].tolist()) or {0.0}
        lowest = np.min([spectrum(model.steering(direction(grid_deg, e))) for e in cuts_deg], 0)
        beam = np.maximum(1 - lowest, SPECTRUM_FLOOR)
        row.spectrum[0] = beam.min() / beam if model.settings.method == "bartlett" else lowest

    def _run(self) -> None:
        model, counted, x = self._model, self._counted, self._x
        count, firm, room = counted.count, counted.firm, min(model.size, MOST_WAVEFORMS)
        fittable = (self._automatic or count > 0) and 0 < model.max_paths >= max(count, firm)
        # With a sample rate, a fit is steered at the signal's own frequency, and the nulls are not.
        validator, nulls, rank = None, None, firm
        if count and not (fittable and count <= firm and self._timed):
            powers = counted.values[:count] - counted.noise(count)
            signal = Signature(counted, counted.vectors[:, :count], powers, count)
            validator = Validator(signal, _find_nulls(counted))
            nulls, rank = validator.solution(), validator.rank
        # A count that was given vouches for vectors whose nulls a stronger source has swallowed.
        if isinstance(model.settings.num_sources, int) and fittable and firm:
            rank = max(rank, min(count, counted.faint))

        # A few samples, diffuse scatter, or a faint source in a brief snapshot show no noise floor.
        few = fittable and model.has_few(counted.num_samples) and firm < 2
        unseen = fittable and not rank and room == model.size
        diffuse = unseen and counted.exceeds_noise
        faint = unseen and counted.num_samples <= BRIEF_SAMPLES and not (few or diffuse)
        if few := few or diffuse or faint:
            rank = min(room, counted.num_samples)
        settled = validator and nulls and self._are_settled(validator, nulls)
        fitted = fittable and (few or (rank > 0 and not settled))
        # Waveforms can tell a faint signal from uneven noise, so all that may be one is separated.
        most = max(count, firm, min(counted.faint, model.max_paths))
        parted = fitted and not few and most > 1 and self._can_part
        if not (dimensions := most if parted else rank if fitted else min(count, room)):
            return
        heard = parted or (diffuse and self._can_part) or (self._timed and count <= room)
        separator = Separator(counted, rank, dimensions, x, heard, parted)
        if fitted:
            live = self._live_elements()
            for members in separator.groups:
                self._fit(separator.describe(members, few, diffuse), live, few, diffuse)
            self._status |= Status.WEAK * bool(faint and self._found)
        # A count that was given is owed its bearings, and the nulls may have more of them.
        short = not (self._automatic or few) and self._found < count
        if validator and nulls and (short or not fitted):
            separator.add_waveforms(nulls.span.signature, np.ones(dimensions, bool))
            self._bearings, self._found = list_bearings(nulls, several=True), len(nulls.places)
            self._status = Status.UNRESOLVED * (self._found < validator.expected)
            self._status |= Status.WEAK * counted.weak
        self._status |= Status.OVERLOADED * (fittable and counted.hides_overload(self._found))

    def _are_settled(self, validator: Validator, nulls: Solution) -> bool:
        """Whether each vector has a trusted null, well apart from the others, that explains it."""
        counted, places, power = self._counted, nulls.places, nulls.span.powers
        if self._timed or counted.flags.any() or not nulls.span.is_explained:
            return False
        # An offset may hide in a signal's paths, and a clearly weaker path may be a late echo.
        offset = 0 if self._x is None else np.sum(np.abs(self._x.mean(axis=1)) ** 2)
        steady = counted.count > 1 and offset >= CRITERIA.least_coherence * counted.power.sum()
        shares = power[:, None] / power
        may_echo = (shares <= CRITERIA.echo_share) & (shares > CRITERIA.faintest_echo)
        uneven = self._can_part and may_echo.any()
        near = CRITERIA.close_pair * self._model.beamwidth
        close = any(stages.is_near(places[:i], place, near) for i, place in enumerate(places))
        whole = validator.rank == validator.trusted.sum() == counted.count
        return bool(whole and not (steady or uneven or close))

    def _live_elements(self) -> Real:
        """Three cannot show an echo, so a silent fourth stays in where they have standing waves."""
        counted, sound = self._counted, self._counted.flags == 0
        if sound.sum() <= max(counted.count, counted.firm, 1):
            return np.ones(len(sound))
        ripples = np.var(counted.power[sound] / counted.power[sound].mean()) > CRITERIA.fade_ripple
        return np.asarray(sound | (ripples and sound.sum() == 3 and counted.firm == 1), float)

    def _fit(self, s: Signature, live: Real, few: bool, diffuse: bool) -> None:
        count, size, given = self._counted.count, self._model.size, not self._automatic
        vectors, fit = s.rank, PathFit(s, self._scanner(), live, count * (given and few))
        unproven = isinstance(self._model.settings.num_sources, int) and fit.evident < count
        self._status |= Status.WEAK * (few and unproven)
        self._status |= Status.UNRESOLVED * (fit.reported < vectors and not (s.few or s.on_trial))
        solution = fit.solution() if fit.reported else None
        # With more signals than the antennas can part, what passes for noise is more of them.
        errors = solution.array_variance - s.known if solution else np.inf
        fits = fit.reported == vectors and errors < CRITERIA.ridge_errors
        full = s.rank > 2 and s.rank + 2 >= size and not (s.few or fits)
        near_noise = s.excess[-1] < CRITERIA.overload_range * s.noise
        overloaded = fit.overloaded or (diffuse and s.is_owed) or (full and near_noise)
        self._status |= Status.OVERLOADED * bool(overloaded)
        if solution is None:
            return
        span = solution.span
        # Paths that leave one dimension fit nearly anything, so if they are more than were given,
        # the strongest must fit on its own.
        alone = abs(np.vdot(span.steering[:, 0] * live, s.vectors[:, 0])) ** 2 / size
        loose = given and min(len(span), vectors) > count and len(span) + 1 >= span.elements
        if loose and alone < 1 - CRITERIA.poor_depth:
            solution.poor = [True] * len(span)
        self._clear_fades(span)
        self._bearings += list_bearings(solution)
        self._found += len(span)

    def _clear_fades(self, span: PathSpan) -> None:
        """A channel is not dead if the paths cancel there, as nearly as they are known."""
        s, counted = span.signature, self._counted
        field = np.abs(span.steering @ span.amplitudes) ** 2 @ s.excess
        doubt = span.residual @ s.excess / max(s.freedom(1, span.elements, len(span)), 0.5)
        trough = CRITERIA.fade * s.excess.sum() / len(field)
        faded = field < trough + (1 - span.live) * doubt * CRITERIA.chance_sigmas**2
        hisses = counted.power > CRITERIA.least_noise * counted.noise(counted.count)
        self._channel_flags[faded & hisses & (self._channel_flags == Status.DEAD_CHANNEL)] = 0


def _find_nulls(counted: Counted) -> Real:
    if counted.model.settings.method == "root":
        return stages.find_roots(counted.vectors[:, counted.count :], counted.model, counted.count)
    return stages.find_minima(_spectrum(counted, counted.count), counted.model, counted.count)


def _spectrum(counted: Counted, count: int) -> Callable[[Complex], Real]:
    """What the method minimises, for steering vectors; 1 where there is none."""
    values, weighted = counted.values, counted.vectors[:, count:]
    if counted.model.settings.method == "capon":
        loaded = values + CRITERIA.capon_loading * values[0]
        weighted = counted.vectors * np.sqrt(loaded[-1] / loaded)
    elif counted.model.settings.method == "bartlett":
        weighted = counted.vectors * np.sqrt(1 - values / values[0])
    return lambda steering: stages.null_spectrum(weighted, steering) + ~steering.any(axis=-1)
