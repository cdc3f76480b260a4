"""Bearings of signals an octave and more wide, from all their sub-bands together.

Over such a band, diffuse scatter, such as a room's, looks to a covariance like a crowd of weak
sources, and pulls the strong ones aside. The wideband fit tells them apart: an emitter explains
far more than is left after it, and scatter does not.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry import direction
from ..model import Model
from ..result import FIELDS, Result, Status, field_names
from .antennas import angles_deg, is_in_sector
from .edits import FROM_BEARINGS, drop_bearings, strongest_db

EMITTER_EVIDENCE = 6.0  # times what is left in one dimension; an office's scatter gives 2 to 5
DIFFUSE_SPREAD = 6.0  # of the eigenvalues beyond the emitters'; focused white noise gives 3
ECHO_COHERENCE = 0.3  # with a stronger path, at some lag; half a sample between lags leaves 0.4
ECHO_BINS = 10  # RMS: narrower signals match at some lag by chance


def emitters_in_scatter(model: Model, paths: NDArray[Any], result: Result) -> NDArray[np.int64]:
    """How many of each row's paths are emitters, where the rest are scatter; elsewhere 0."""
    evidence = paths["evidence"]
    count = np.max((evidence > EMITTER_EVIDENCE) * np.arange(1, evidence.shape[1] + 1), axis=1)
    count = np.maximum(count, evidence[:, 0] > 0)
    if isinstance(model.settings.num_sources, int):
        count = np.maximum(count, min(model.settings.num_sources, evidence.shape[1]))
    values = result.eigenvalues[:, : model.size]
    # The next eigenvalue may be a weak emitter's, so the one after it decides.
    beyond = values[np.arange(len(values)), np.minimum(count + 1, model.size - 1)]
    return np.asarray(count * (beyond > DIFFUSE_SPREAD * values[:, -1]))


def report_paths(model: Model, paths: NDArray[Any], num_samples: int, result: Result) -> None:
    """Puts the paths, (rows, any), in place of the result's bearings."""
    u = paths["u"].astype(float)
    azimuth_deg, elevation_deg = angles_deg(model, u)
    wanted = (paths["evidence"] > 0) & is_in_sector(model, u)
    loudness = np.where(wanted, paths["power_db"], -np.inf)
    wanted &= np.argsort(np.argsort(-loudness, axis=1), axis=1) < model.max_sources
    # Scatter stays as it is from one sample to the next, so more samples do not average it out.
    sigma = np.sqrt(paths["variance"] * num_samples)
    if model.normal is not None and model.dims == 1:
        sigma = sigma / np.maximum(direction(azimuth_deg) @ model.normal, 1e-3)
    else:
        sigma = sigma / np.maximum(np.cos(np.radians(elevation_deg)), 1e-3)
    fields = {
        "azimuth_deg": azimuth_deg,
        "elevation_deg": elevation_deg,
        "power_db": paths["power_db"],
        "sigma_deg": np.minimum(np.degrees(sigma), 180),
        "source_status": _is_echo(paths, num_samples) * int(Status.ECHO),
    }
    order = np.argsort(np.where(wanted, azimuth_deg, np.inf), axis=1)[:, : model.max_sources]
    for name in field_names("source"):
        values, blank = getattr(result, name), FIELDS[name].blank
        values[:] = blank
        kept = np.where(wanted, fields.get(name, blank), blank)
        values[:, : order.shape[1]] = np.take_along_axis(kept, order, axis=1)
    result.num_sources[:] = wanted.sum(axis=1)
    result.status &= ~(FROM_BEARINGS | np.uint32(Status.UNRESOLVED | Status.WEAK))


def flag_echoes(model: Model, paths: NDArray[Any], num_samples: int, result: Result) -> None:
    """A wide signal's echo is no longer coherent with it, except at its own delay."""
    echo = _is_echo(paths, num_samples)
    rows = np.flatnonzero(echo.any(axis=1))
    if len(rows):
        marked = (_near(model, paths[rows], result[rows]) & echo[rows, None]).any(axis=2)
        marked &= result.power_db[rows] < strongest_db(result, rows)
        result.source_status[rows] |= marked * np.uint32(Status.ECHO)


def drop_strays(model: Model, paths: NDArray[Any], result: Result) -> None:
    """Drops the weaker bearings that no path stands for."""
    if not isinstance(model.settings.num_sources, int):
        rows = np.arange(len(result))
        stray = ~_near(model, paths, result).any(axis=2)
        drop_bearings(result, rows, stray & (result.power_db < strongest_db(result, rows)))


def _is_echo(paths: NDArray[Any], num_samples: int) -> NDArray[np.bool_]:
    return np.asarray(
        (paths["coherence"] > ECHO_COHERENCE) & (paths["width"] > ECHO_BINS / num_samples)
    )


def _near(model: Model, paths: NDArray[Any], result: Result) -> NDArray[np.bool_]:
    """Shape (rows, bearings, paths): which paths each bearing is the nearest to, within a beam."""
    u = direction(*angles_deg(model, paths["u"].astype(float)))
    bearings = direction(result.azimuth_deg, result.elevation_deg)
    gaps = np.nan_to_num(np.linalg.norm(bearings[:, :, None] - u[:, None], axis=-1), nan=np.inf)
    nearest = gaps == gaps.min(axis=1, keepdims=True)
    return np.asarray(nearest & (gaps < 1 / model.aperture) & (paths["evidence"] > 0)[:, None])
