"""From paths to the bearings that are reported: angles, powers, error bars and flags."""

import numpy as np
from numpy.typing import NDArray

from ..count import echo_coherence
from ..criteria import CRITERIA
from ..geometry import wrap_deg
from ..model import Model, azimuth_of, beyond_deg
from ..plan import search_points
from ..result import Result, Status
from . import stages
from .paths import Solution
from .stages import Real


def write_bearings(solution: Solution, most: int, row: Result) -> None:
    """Fills in a row's per-source fields with the `most` strongest paths in the sector."""
    span, signal = solution.span, solution.span.signal
    if not len(span):
        return
    model, u = signal.model, span.directions
    span.drop_leaks(solution.array_variance)
    covariance = span.moments(signal.excess)
    power = covariance.diagonal().real
    coherent = np.abs(covariance) ** 2 > echo_coherence(signal.num_samples) * np.outer(power, power)
    status = (
        int(Status.POOR_FIT) * np.array(solution.poor)
        | int(Status.ECHO) * (coherent & (power[:, None] < power)).any(axis=1)
        | int(Status.AMBIGUOUS) * (_have_rivals(solution) | _have_repeats(solution))
    )
    sigma_deg = np.array(
        [_sigma_deg(model, *path) for path in zip(span.places, u, solution.spreads, strict=True)]
    )
    azimuth_deg = azimuth_of(model.toward_sector(u))
    outside_deg = beyond_deg(azimuth_deg, model.sector_deg)
    kept = np.flatnonzero(
        outside_deg <= np.minimum(CRITERIA.edge_sigmas * sigma_deg, CRITERIA.edge_deg)
    )
    if model.sector_deg:
        middle = sum(model.sector_deg) / 2
        azimuth_deg = np.clip(wrap_deg(azimuth_deg - middle) + middle, *model.sector_deg)
    if model.sector_deg or model.normal is None or model.dims == 2:
        azimuth_deg = wrap_deg(azimuth_deg)
    kept = kept[np.argsort(-power[kept])][:most]
    kept = kept[np.argsort(azimuth_deg[kept])]
    n = row.num_sources[0] = len(kept)
    row.azimuth_deg[0, :n] = azimuth_deg[kept]
    row.elevation_deg[0, :n] = np.degrees(np.arctan2(u[:, 2], np.hypot(u[:, 0], u[:, 1])))[kept]
    row.power_db[0, :n] = 10 * np.log10(power[kept])
    row.sigma_deg[0, :n] = sigma_deg[kept]
    row.source_status[0, :n] = status[kept]
    row.status[0] |= np.bitwise_or.reduce(status[kept]) & ~int(Status.ECHO)


def _sigma_deg(model: Model, place: Real, u: Real, spread: Real) -> float:
    moves = stages.tangents(model, place)
    if model.normal is not None:
        moves = moves - np.outer(moves @ u, model.normal) / max(float(u @ model.normal), 1e-3)
    turn = moves @ [-u[1], u[0], 0] / max(float(u[:2] @ u[:2]), 1e-12)
    sigma_deg = np.degrees(np.sqrt(abs(turn @ spread @ turn)))
    return float(np.clip(sigma_deg, model.bearing_error_deg, 180))


def _have_repeats(solution: Solution) -> NDArray[np.bool_]:
    """A uniform line repeats itself every 1 / spacing in direction cosine."""
    model, places = solution.span.signal.model, solution.span.places
    if not model.spacing:
        return np.zeros(len(places), bool)
    shift = 1 / model.spacing - CRITERIA.rival_sigmas * np.sqrt(np.ravel(solution.spreads))
    cosines, (low, high) = places @ model.axes[0], model.sector_cosines
    return np.asarray((cosines - shift > low) | (cosines + shift < high))


def _have_rivals(solution: Solution) -> NDArray[np.bool_]:
    """`a = A c + rest` could stand in for the paths with a large c, if errors make the rest."""
    span, model = solution.span, solution.span.signal.model
    flagged = np.zeros(len(span), bool)
    if not model.spare_minima:
        return flagged
    others, near = span.at(solution.nulls), CRITERIA.rival_steps * search_points(model)[1]
    apart = np.linalg.norm(others.places[:, None] - span.places, axis=-1).min(axis=1) > near
    visible = (np.sum(others.places**2, axis=1) < CRITERIA.rival_reach) & ~model.is_outside(
        others.directions
    )
    parts, rest = span.express(others.steering[:, apart & visible])
    jitter = np.abs(parts.T) ** 2 / span.moments(solution.weights).diagonal().real
    limit = stages.chance_limit(model.size - len(span) - model.dims / 2, CRITERIA.rival_sigmas)
    for own in jitter[np.sum(np.abs(rest) ** 2, axis=0) < limit * jitter.sum(axis=1)]:
        flagged |= own > CRITERIA.rival_share * own.sum()
    return flagged
