"""From each group's paths to the bearings that are reported: angles, powers, errors and flags."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..criteria import CRITERIA
from ..geometry import wrap_deg
from ..model import Model, azimuth_of, beyond_deg
from ..plan import directions_at
from ..result import Result, Status, field_names
from . import stages
from .echoes import EchoTest
from .signature import Signature
from .span import Solution
from .stages import Real


class Bearing(NamedTuple):
    azimuth_deg: float
    elevation_deg: float
    power_db: float
    sigma_deg: float
    source_status: int
    signal_freq_hz: float
    signal: float  # the power in dB of its signal's strongest path, until signals are numbered
    has_vector: bool  # whether its group has a vector for each path
    centre: float  # its signal's frequency in cycles a sample
    is_constant: bool  # as an offset is, which no delay can change
    group: Signature

    @property
    def is_echo(self) -> bool:
        return bool(self.source_status & Status.ECHO)


def list_bearings(solution: Solution, several: bool = False) -> list[Bearing]:
    """Those in the sector, or so near it that noise could have put them outside."""
    s, model = solution.span.signature, solution.span.signature.model
    if not len(solution.span):
        return []
    echoes = EchoTest(solution, several)
    power_db, rivalled = 10 * np.log10(echoes.power), _have_rivals(solution)
    samp_rate = (model.settings.samp_rate if s.spectra is not None else None) or np.nan
    bearings, has_vector = [], len(solution.span) <= s.rank and not s.few
    for i, (place, spread) in enumerate(zip(solution.places, solution.spreads, strict=True)):
        ratio = 1 + echoes.centre[i] * model.band
        if model.normal is not None:  # It sees only a direction cosine times the frequency.
            place = place * s.ratio / ratio
            spread[0, 0] += place @ place * s.centre_variance * model.band**2
        u = directions_at(model, place)
        sigma_deg = _sigma_deg(model, place, u, spread)
        azimuth_deg = azimuth_of(model.toward_sector(u))
        slack_deg = min(CRITERIA.chance_sigmas * sigma_deg, CRITERIA.edge_deg)
        if beyond_deg(azimuth_deg, model.sector_deg) > slack_deg:
            continue
        if model.sector_deg:
            middle = sum(model.sector_deg) / 2
            azimuth_deg = np.clip(wrap_deg(azimuth_deg - middle) + middle, *model.sector_deg)
        if model.sector_deg or model.normal is None or model.dims == 2:
            azimuth_deg = wrap_deg(azimuth_deg)
        strongest_db = power_db[echoes.signal == echoes.signal[i]].max()
        repeats = _repeats(model, place, spread, ratio - np.sqrt(3 * s.width) * model.band)
        status = (
            Status.POOR_FIT * bool(solution.poor[i])
            | Status.ECHO * bool(power_db[i] < strongest_db)
            | Status.AT_DC * _may_be_offset(solution, echoes, i)
            | Status.AMBIGUOUS * bool(rivalled[i] or repeats)
        )
        angles_deg = float(azimuth_deg), np.degrees(np.arctan2(u[2], np.hypot(u[0], u[1])))
        freq_hz = (model.array.freq_hz or 0) + samp_rate * echoes.centre[i]
        fields = *angles_deg, power_db[i], sigma_deg, status, freq_hz, strongest_db
        is_constant = bool(echoes.constant[i] > CRITERIA.constant_share)
        bearings.append(Bearing(*fields, has_vector, echoes.centre[i], is_constant, s))
    return bearings


def without_leaks(bearings: list[Bearing], model: Model) -> list[Bearing]:
    """Separation leaves a little of each signal in the others, where it looks like their echo.

    It may also split off what a delay has changed in an echo. That looks like a weaker signal, but
    lies on a path of the stronger one, and within its band.
    """
    near_deg = np.degrees(CRITERIA.rival_gap * model.beamwidth)
    kept = dict(enumerate(bearings))
    for i, j in product(kept, repeat=2):
        if i not in kept or j not in kept:
            continue
        b, path = kept[i], kept[j]
        gaps_deg = wrap_deg(np.subtract(b[:2], path[:2]))  # in azimuth and in elevation
        if b.power_db >= path.power_db or np.abs(gaps_deg).max() >= near_deg:
            continue
        faint = b.power_db - path.power_db < 10 * np.log10(CRITERIA.echo_share)
        is_leak = b.is_echo and faint and not (b.has_vector or path.is_echo)
        # A flat spectrum reaches as far from its centre as the root of three times its variance.
        in_band = abs(b.centre - path.centre) < np.sqrt(3 * (b.group.width + path.group.width))
        is_part = b.group is not path.group and b.signal < path.signal
        is_split = in_band and is_part and not path.is_constant
        if is_leak or is_split:
            del kept[i]
        if is_split:
            parent = {name: getattr(path, name) for name in ("signal", "signal_freq_hz", "centre")}
            kept |= {k: e._replace(**parent) for k, e in kept.items() if e.signal == b.power_db}
    return list(kept.values())


def write_bearings(bearings: list[Bearing], most: int, automatic: bool, row: Result) -> None:
    """Fills in a row with the `most` strongest. Under "auto", an echo gives way to any signal."""
    ranked = sorted(bearings, key=lambda b: (automatic and b.power_db < b.signal, -b.power_db))
    kept = sorted(ranked[:most])
    row.num_sources[0] = len(kept)
    for i, b in enumerate(kept):
        number = sum(other.power_db == other.signal > b.signal for other in kept)
        for name in field_names("source"):
            getattr(row, name)[0, i] = getattr(b._replace(signal=number), name)
        row.status[0] |= b.source_status & ~int(Status.ECHO)


def _sigma_deg(model: Model, place: Real, u: Real, spread: Real) -> float:
    moves = stages.tangents(model, place)
    if model.normal is not None:
        moves = moves - np.outer(moves @ u, model.normal) / max(float(u @ model.normal), 1e-3)
    turn = moves @ [-u[1], u[0], 0] / max(float(u[:2] @ u[:2]), 1e-12)
    sigma_deg = np.degrees(np.sqrt(abs(turn @ spread @ turn)))
    return float(np.clip(sigma_deg, model.bearing_error_deg, 180))


def _repeats(model: Model, place: Real, spread: Real, ratio: float) -> bool:
    """A uniform line repeats itself every 1 / spacing in direction cosine, at the carrier."""
    if not model.spacing:
        return False
    shift = 1 / (ratio * model.spacing) - CRITERIA.chance_sigmas * np.sqrt(spread[0, 0])
    cosine, (low, high) = place @ model.axes[0], model.sector_cosines
    return bool(cosine - shift > low or cosine + shift < high)


def _may_be_offset(solution: Solution, echoes: EchoTest, i: int) -> bool:
    """A constant is a signal only if it is one clean plane wave, and not in phase everywhere."""
    span, counted = solution.span, solution.span.signature.counted
    model, constant = counted.model, echoes.constant > CRITERIA.constant_share
    if not constant[i] or model.has_few(counted.num_samples):
        return False
    received = span.steering[:, i] * span.live
    received = received if model.gains is None else received * model.gains[: model.size]
    in_phase = abs(received.mean()) ** 2 / np.mean(np.abs(received) ** 2)
    # In a few samples any narrow signal looks constant, so only a weaker path in phase is suspect.
    if counted.num_samples < CRITERIA.least_samples:
        return bool(in_phase > CRITERIA.constant_share and echoes.power[i] < echoes.power.max())
    fits_anything = span.elements < 3.5 or model.array.pattern
    return bool(in_phase > 0.5 or solution.poor[i] or constant.sum() > 1 or fits_anything)


def _have_rivals(solution: Solution) -> NDArray[np.bool_]:
    """`a = A c + rest` could stand in for the paths with a large c, if errors make the rest."""
    span, model = solution.span, solution.span.signature.model
    flagged = np.zeros(len(span), bool)
    limit = stages.chance_limit(model.size - len(span) - model.dims / 2, CRITERIA.chance_sigmas)
    for place, u in zip(solution.rivals, directions_at(model, solution.rivals), strict=True):
        itself = stages.is_near(solution.places, place, CRITERIA.rival_gap * model.beamwidth)
        if place @ place < 1.001 and not (itself or model.is_outside(u)):
            parts, rest = span.express(model.steering(u, span.signature.ratio))
            jitter = np.abs(parts) ** 2 / (span.moments(solution.weights).diagonal().real + 1e-30)
            if rest < limit * jitter.sum():
                flagged |= jitter > CRITERIA.rival_share * jitter.sum()
    return flagged
