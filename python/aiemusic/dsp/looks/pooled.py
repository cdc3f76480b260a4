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
from .edits import FROM_BEARINGS, drop_bearings

EMITTER_EVIDENCE = 6.0  # times what is left in one dimension; an office's scatter gives 2 to 5
DIFFUSE_SPREAD = 6.0  # of the eigenvalues beyond the emitters'; focused white noise gives 3
ECHO_COHERENCE = 0.5  # with a stronger path, at some lag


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
        "source_status": (paths["coherence"] > ECHO_COHERENCE) * int(Status.ECHO),
    }
    order = np.argsort(np.where(wanted, azimuth_deg, np.inf), axis=1)[:, : model.max_sources]
    for name in field_names("source"):
        values, blank = getattr(result, name), FIELDS[name].blank
        values[:] = blank
        kept = np.where(wanted, fields.get(name, blank), blank)
        values[:, : order.shape[1]] = np.take_along_axis(kept, order, axis=1)
    result.num_sources[:] = wanted.sum(axis=1)
    result.status &= ~(FROM_BEARINGS | np.uint32(Status.UNRESOLVED | Status.WEAK))


def match_paths(model: Model, paths: NDArray[Any], result: Result) -> None:
    """Flags the bearings of delayed echoes, and drops the faint ones that no path stands for."""
    found = paths["evidence"] > 0
    u = direction(*angles_deg(model, paths["u"].astype(float)))
    bearings = direction(result.azimuth_deg, result.elevation_deg)
    gaps = np.linalg.norm(bearings[:, :, None] - u[:, None], axis=-1)
    nearest = np.argmin(np.where(found[:, None], np.nan_to_num(gaps), np.inf), axis=2)
    is_bearing = np.isfinite(result.azimuth_deg)
    echo = np.take_along_axis(paths["coherence"] > ECHO_COHERENCE, nearest, axis=1) & is_bearing
    weaker = result.power_db < np.fmax.reduce(result.power_db, axis=1, keepdims=True)
    result.source_status |= (echo & weaker) * np.uint32(Status.ECHO)
    if not isinstance(model.settings.num_sources, int):
        stray = ~((gaps < 0.5 / model.aperture) & found[:, None]).any(axis=2)
        drop_bearings(result, np.arange(len(result)), stray & weaker)
