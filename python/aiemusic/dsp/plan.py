"""The search grid and steering tables that the native core needs for a `Model`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .count import ASYMMETRY, DUPLICATE_FLOORS
from .criteria import CRITERIA
from .geometry import direction
from .model import Model
from .native import native
from .result import Status

MAX_TABLE_TERMS = 1 << 24  # directions x elements: 400 MB
MAX_SEARCH_POINTS = 1 << 20
MAX_IN_STEP = 32  # elements; further powers of one phasor would gather too much rounding
MAX_ROOTS = 1024
MAX_PAIRED_ELEMENTS = 12  # beyond it, a term a pair costs more than a term an element

Real = NDArray[np.float64]


class SearchGrid(NamedTuple):
    """The points of a search in one dimension."""

    coordinates: (
        Real  # direction cosines along `axes[0]` for a flat array, else azimuths in radians
    )
    step: float
    ends_meet: bool  # if not, the first and last points are only neighbours
    penalty: Real  # added to a minimum's depth when minima are ranked: outside the sector


def make_plan(model: Model) -> Any:
    """The native core's `Plan`; lib/music/plan.h describes its fields."""
    settings = model.settings
    lags, pairs = _lags(model)
    _check_table(settings.num_bins, model, f"{settings.num_bins} bins")
    horizon = direction(model.array.grid_deg(settings.num_bins))
    points, step = search_points(model)
    searched = directions_at(model, points)
    return native.Plan(
        num_elements=model.array.num_elements,
        max_sources=model.max_sources,
        max_paths=model.max_paths,
        channels=model.channels,
        receiver=model.receiver().native,
        samp_rate=settings.samp_rate or 0,
        carrier_hz=model.array.freq_hz or 0,
        band=model.band,
        dispersion=model.dispersion,
        has_pattern=bool(model.array.pattern),
        mirror=() if model.mirror is None else model.mirror,
        inverse_gains=() if model.gains is None else 1 / model.gains,
        decoupling=() if model.decoupling is None else model.decoupling,
        rule="given" if isinstance(settings.num_sources, int) else settings.num_sources,
        method=settings.method,
        threshold=settings.threshold,
        weak_channel=model.weak_channel,
        duplicate_floors=DUPLICATE_FLOORS,
        asymmetry=ASYMMETRY,
        smoothing_gain=model.smoothing_gain,
        element_variance=model.element_variance,
        bearing_error_deg=model.bearing_error_deg,
        standing_status=int(Status.OFF_CALIBRATION) * model.off_calibration,
        status={name.lower(): int(flag) for name, flag in Status.__members__.items()},
        criteria=CRITERIA._asdict(),
        positions=model.positions,
        axes=model.axes,
        normal=model.normal,
        in_step=_in_step(model),
        spacing=model.spacing,
        reach=model.reach,
        centre=model.centre,
        beamwidth=model.beamwidth,
        sector=_sector(model.sector_deg),
        bounds=_sector(model.array.sector_deg),
        sector_cosines=model.sector_cosines,
        num_lags=len(lags),
        pairs=pairs,
        search_points=points,
        search=_table(model, searched, lags, symmetric=not model.centre),
        subband_search=[
            _table(model, searched, lags, not model.centre, ratio)
            for ratio in subband_ratios(model)
        ],
        ends_meet=_ends_meet(model),
        neighbours=neighbours(points) if model.dims == 2 else (),
        penalty=_penalty(model, searched) if model.sector_deg else (),
        search_step=step,
        spare_minima=model.spare_minima,
        spectrum=_table(model, horizon, lags, symmetric=True)
        if model.dims == 1
        else {"points": len(horizon), "held": 0, "shift": 0, "mirror": "none", "doubles": ()},
        horizon=horizon if model.dims == 2 else (),
        response=_response(model, 8 * max(len(points), 256)) if model.has_response else (),
    )


def search_grid(model: Model) -> SearchGrid:
    """Eight or more points a beamwidth; unless the ends meet, one of them lies beyond each.

    The grid is not the spectrum's: that one may be too coarse to find a null, and near endfire
    its bins are so close that rounding would make minima of its own. A sector does not cut it,
    since a source outside still needs its null.
    """
    centre, reach = model.centre, model.reach
    if model.normal is None:
        bounds = _sector(model.array.sector_deg)
        centre, reach = bounds["centre_rad"], bounds["half_rad"]
    # The joint fit parts sources that share a step; without it, only a finer grid does.
    least = 32 if model.max_paths else min(max(model.settings.num_bins, 256), 1024)
    count = max(least, 16 * reach * model.aperture)
    _check_table(count, model, f"an aperture of {model.aperture:.0f} wavelengths")
    count = 2 * math.ceil(count / 2)
    step = 2 * reach / (count if _ends_meet(model) else count - 2)
    ticks = np.asarray(centre + (np.arange(count) - (count - 1) / 2) * step, float)
    penalty = _penalty(model, directions_at(model, _along(model, ticks)))
    return SearchGrid(ticks, step, _ends_meet(model), penalty)


def subband_ratios(model: Model) -> Real:
    """The centre of each sub-band of a wide band, over the carrier."""
    count = model.num_subbands
    return 1 + model.band * ((np.arange(count) + 0.5) / max(count, 1) - 0.5)


def search_points(model: Model) -> tuple[Real, float]:
    """The search's points (count, 3) and step. A flat array's lie within its line or plane."""
    if model.dims == 2:
        return _sheet_of_points(model)
    grid = search_grid(model)
    return _along(model, grid.coordinates), grid.step


def directions_at(model: Model, points: Real) -> Real:
    """The directions (..., 3) that points of the search stand for."""
    if model.normal is None:
        return np.asarray(points / np.linalg.norm(points, axis=-1, keepdims=True))
    return model.lift(points @ model.axes.T)


def _along(model: Model, ticks: Real) -> Real:
    return direction(np.degrees(ticks)) if model.normal is None else ticks[:, None] * model.axes


def _penalty(model: Model, directions: Real) -> Real:
    return np.where(model.is_outside(directions), CRITERIA.poor_depth, 0.0)


def _sector(sector_deg: tuple[float, float] | None) -> dict[str, Any]:
    first, last = np.radians(sector_deg or (-180, 180))
    return {
        "limited": bool(sector_deg),
        "centre_rad": (first + last) / 2,
        "half_rad": (last - first) / 2,
    }


def _in_step(model: Model) -> bool:
    bends = np.diff(model.positions, 2, axis=0)
    return bool(model.spacing and model.size <= MAX_IN_STEP and np.all(np.abs(bends) < 1e-12))


def _lags(model: Model) -> tuple[Real, NDArray[np.int64]]:
    """The offsets between elements, and (to, from, lag) for each pair, counting lags from 1.

    None at all where the spectrum is cheaper, or only right, from the steering vectors.
    """
    to, start = np.tril_indices(model.size, -1)
    if model.steps is not None and not model.has_response:
        span, rooting = model.steps.max(), model.settings.method == "root"
        if rooting and span > MAX_ROOTS:
            raise ValueError(f"root-MUSIC needs a line of at most {MAX_ROOTS} spacings")
        stride = model.spacing * model.axes[0]
        error = np.abs(model.positions - np.outer(model.steps - model.steps.mean(), stride))
        if rooting or (error[:, :2].max() < 1e-6 and span < 4 * model.size):
            lag = model.steps[to] - model.steps[start]
            pairs = np.where(lag < 0, [start, to, -lag], [to, start, lag]).T
            return np.outer(np.arange(1, span + 1), stride), pairs
    if model.has_response or model.dims == 2 or model.size > MAX_PAIRED_ELEMENTS:
        return np.zeros((0, 3)), np.zeros((0, 3), int)
    # In a symmetric array several pairs have one offset, or its opposite.
    offsets = model.positions[to] - model.positions[start]
    signed = np.round(np.r_[offsets, -offsets], 12) + 0.0
    forward, backward = np.unique(signed, axis=0, return_inverse=True)[1].reshape(2, -1)
    _, first, lag = np.unique(np.maximum(forward, backward), True, True)
    to, start = np.where(forward < backward, [start, to], [to, start])
    return (model.positions[to] - model.positions[start])[first], np.c_[to, start, 1 + lag]


def _check_table(points: float, model: Model, what: str) -> None:
    if points > MAX_SEARCH_POINTS or points * model.size > MAX_TABLE_TERMS:
        raise ValueError(
            f"{what} on {model.size} elements needs {points:.0f} directions; "
            f"the limit is {min(MAX_SEARCH_POINTS, MAX_TABLE_TERMS // model.size)}"
        )


def _ends_meet(model: Model) -> bool:
    if model.normal is None:
        return model.array.sector_deg is None
    return 2 * model.reach * model.spacing > 1 - 1e-9


def _sheet_of_points(model: Model) -> tuple[Real, float]:
    """A sunflower spiral over the disc or the sphere: even, with no pole and no seam."""
    step = min(0.15 if model.max_paths else 0.04, 0.2 / model.aperture)
    area = np.pi * (4 if model.normal is None else model.reach**2)
    _check_table(area / step**2, model, f"elevation over {model.aperture:.0f} wavelengths")
    count = math.ceil(area / step**2)
    share = (np.arange(count) + 0.5) / count
    turn_deg = np.arange(count) * 180 * (3 - math.sqrt(5))
    if model.normal is None:
        return direction(turn_deg, np.degrees(np.arcsin(2 * share - 1))), step
    return model.reach * np.sqrt(share)[:, None] * direction(turn_deg)[:, :2] @ model.axes, step


def neighbours(points: Real) -> NDArray[np.int64]:
    """The eight nearest to each point of a search in two dimensions."""
    from scipy.spatial import cKDTree  # slow to import, and only elevation needs it

    return np.asarray(cKDTree(points).query(points, 9)[1][:, 1:])


def _table(
    model: Model, directions: Real, lags: Real, symmetric: bool, ratio: float = 1.0
) -> dict[str, Any]:
    """The core's `Table` for directions all round, or `symmetric` about broadside, or neither."""
    points = held = len(directions)
    mirror, shift = "none", 0
    if len(lags) and model.normal is None and points % 2 == 0:
        mirror, shift, held = "shifted", points // 2, points // 2
    elif len(lags) and symmetric and model.normal is not None:
        in_line = np.abs(lags @ model.normal).max() < 1e-6
        mirror, held = ("reversed", (points + 1) // 2) if in_line else (mirror, held)
    rows = directions[np.minimum(np.arange(held + -held % native.BLOCK), points - 1)]
    if mirror == "shifted":  # whole blocks are stored, so the padding must go on round the circle
        rows = directions[np.arange(len(rows)) % points]
    terms = (
        2 * np.exp(-2j * np.pi * ratio * rows @ lags.T)
        if len(lags)
        else model.steering(rows, ratio)
    )
    blocks = terms.reshape(-1, native.BLOCK, terms.shape[1]).swapaxes(1, 2)
    doubles = np.stack([blocks.real, blocks.imag], axis=2)
    return {"points": points, "held": held, "shift": shift, "mirror": mirror, "doubles": doubles}


def _response(model: Model, nodes: int) -> Real:
    if model.array.broadside_deg is None:
        first, last = model.array.sector_deg or (-180, 180)
        factor = model.response(np.linspace(first, last, nodes))
    else:
        cosines = np.linspace(-1, 1, nodes)
        factor = model.response(model.array.broadside_deg + np.degrees(np.arcsin(cosines)))
    return np.stack([factor.real, factor.imag], axis=-1)
