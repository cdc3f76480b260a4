"""The search grid and steering tables that the native core needs for a `Model`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .count import WEAK_CHANNEL
from .geometry import direction
from .model import Model
from .native import native
from .result import Status
from .settings import COUNT_RULES, METHODS

MAX_TABLE_TERMS = 1 << 24  # directions x elements: 400 MB
MAX_SEARCH_POINTS = 1 << 20
MAX_ROOTS = 1024
MAX_PAIRED_ELEMENTS = 12  # beyond it, a term a pair costs more than a term an element
_UNMIRRORED, _REVERSED, _SHIFTED = range(3)

Real = NDArray[np.float64]


def make_plan(model: Model) -> Any:
    settings = model.settings
    lags, pairs = _lags(model)
    _check_table(settings.num_bins, model, f"{settings.num_bins} bins")
    horizon = direction(model.array.grid_deg(settings.num_bins))
    points, step = _line_of_points(model) if model.dims == 1 else _sheet_of_points(model)
    searched = points if model.normal is None else model.lift(points @ model.axes.T)
    return native.Plan(
        num_elements=model.array.num_elements,
        max_sources=model.max_sources,
        channels=model.channels,
        mirror=() if model.mirror is None else model.mirror,
        inverse_gains=() if model.gains is None else 1 / model.gains,
        decoupling=() if model.decoupling is None else model.decoupling,
        rule=0
        if isinstance(settings.num_sources, int)
        else 1 + COUNT_RULES.index(settings.num_sources),
        method=METHODS.index(settings.method),
        threshold=settings.threshold,
        weak_channel=WEAK_CHANNEL,
        smoothing_gain=model.smoothing_gain,
        standing_status=int(Status.OFF_CALIBRATION) * model.off_calibration,
        positions=model.positions,
        axes=model.axes,
        normal=model.normal,
        spacing=model.spacing,
        reach=model.reach,
        num_lags=len(lags),
        pairs=pairs,
        search_points=points,
        search=_table(model, searched, lags, turn=len(points)),
        ends_meet=_ends_meet(model),
        neighbours=_neighbours(points) if model.dims == 2 else (),
        search_step=step,
        spare_minima=3 if model.dims == 2 else int(not model.spacing or model.has_response),
        spectrum=_table(model, horizon, lags, turn=len(horizon))
        if model.dims == 1
        else (len(horizon), 0, 0, _UNMIRRORED, ()),
        horizon=horizon if model.dims == 2 else (),
        response=_response(model, 8 * len(points)) if model.has_response else (),
    )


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
            pairs = np.where(lag[:, None] < 0, np.c_[start, to, -lag], np.c_[to, start, lag])
            return np.outer(np.arange(1, span + 1), stride), pairs
    if model.has_response or model.dims == 2 or model.size > MAX_PAIRED_ELEMENTS:
        return np.zeros((0, 3)), np.zeros((0, 3), int)
    return model.positions[to] - model.positions[start], np.c_[to, start, 1 + np.arange(len(to))]


def _check_table(points: float, model: Model, what: str) -> None:
    if points > MAX_SEARCH_POINTS or points * model.size > MAX_TABLE_TERMS:
        raise ValueError(
            f"{what} on {model.size} elements needs {points:.0f} directions; "
            f"the limit is {min(MAX_SEARCH_POINTS, MAX_TABLE_TERMS // model.size)}"
        )


def _ends_meet(model: Model) -> bool:
    return model.normal is None or 2 * model.reach * model.spacing > 1 - 1e-9


def _line_of_points(model: Model) -> tuple[Real, float]:
    """Eight or more points a beamwidth; unless the ends meet, one of them lies beyond each.

    The grid is not the spectrum's: that one may be too coarse to find a null, and near endfire
    its bins are so close that rounding would make minima of its own.
    """
    span = 2 * (np.pi if model.normal is None else model.reach)
    count = max(min(max(model.settings.num_bins, 256), 1024), 8 * span * model.aperture)
    _check_table(count, model, f"an aperture of {model.aperture:.0f} wavelengths")
    count = 2 * math.ceil(count / 2)
    step = span / (count if _ends_meet(model) else count - 2)
    ticks = (np.arange(count) - (count - 1) / 2) * step
    points = direction(np.degrees(ticks)) if model.normal is None else ticks[:, None] * model.axes
    return points, step


def _sheet_of_points(model: Model) -> tuple[Real, float]:
    """A sunflower spiral over the disc or the sphere: even, with no pole and no seam."""
    step = min(0.04, 0.2 / model.aperture)
    area = np.pi * (4 if model.normal is None else model.reach**2)
    _check_table(area / step**2, model, f"elevation over {model.aperture:.0f} wavelengths")
    count = math.ceil(area / step**2)
    share = (np.arange(count) + 0.5) / count
    turn_deg = np.arange(count) * 180 * (3 - math.sqrt(5))
    if model.normal is None:
        return direction(turn_deg, np.degrees(np.arcsin(2 * share - 1))), step
    return model.reach * np.sqrt(share)[:, None] * direction(turn_deg)[:, :2] @ model.axes, step


def _neighbours(points: Real) -> NDArray[np.int64]:
    from scipy.spatial import cKDTree  # slow to import, and only elevation needs it

    return np.asarray(cKDTree(points).query(points, 9)[1][:, 1:])


def _table(
    model: Model, directions: Real, lags: Real, turn: int
) -> tuple[int, int, int, int, Real]:
    """The core's `Table` for these directions, of which `turn` make a full circle."""
    points = held = len(directions)
    mirror, shift = _UNMIRRORED, 0
    if len(lags) and model.normal is None and turn % 2 == 0:
        mirror, shift, held = _SHIFTED, turn // 2, points - turn // 2
    elif len(lags) and model.normal is not None and np.abs(lags @ model.normal).max() < 1e-6:
        mirror, held = _REVERSED, (points + 1) // 2
    rows = directions[np.minimum(np.arange(held + -held % native.BLOCK), points - 1)]
    if mirror == _SHIFTED:  # whole blocks are stored, so the padding must go on round the circle
        rows = directions[np.arange(len(rows)) % turn]
    terms = 2 * np.exp(-2j * np.pi * rows @ lags.T) if len(lags) else model.steering(rows)
    blocks = terms.reshape(-1, native.BLOCK, terms.shape[1]).swapaxes(1, 2)
    return points, held, shift, mirror, np.stack([blocks.real, blocks.imag], axis=2)


def _response(model: Model, nodes: int) -> Real:
    ticks = np.linspace(-1, 1, nodes)
    if model.array.broadside_deg is None:
        factor = model.response(180 * ticks)
    else:
        factor = model.response(model.array.broadside_deg + np.degrees(np.arcsin(ticks)))
    return np.stack([np.abs(factor), np.unwrap(np.angle(factor), axis=0) / (2 * np.pi)], axis=-1)
