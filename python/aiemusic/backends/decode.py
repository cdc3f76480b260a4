"""From the graph's outputs to a `Result`.

The tiles decide everything: the count, the nulls, which are reported, and the fit. The host
changes units, and works out each source's power and standard error, and the flags that follow
from them, from the graph's own eigenvalues and vectors. It never looks at the samples.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.count import WEAK_CHANNEL, is_weak, limits
from ..dsp.result import Result, Status
from .ports import Outputs, matrices, record_fields, unpack

Fields = dict[str, NDArray[Any]]


def decode(
    outputs: Outputs, num_samples: int, serial: int, result: Result, num_sources: int | str = "auto"
) -> None:
    """Fills in a blank `result`, which says how many snapshots and which fields are wanted."""
    batch, num_elements = result.eigenvalues.shape
    record = record_fields(unpack(outputs.record, batch).astype(float), num_elements)
    if (record["serial"] != serial).any():
        raise RuntimeError("the graph answered under other settings than those just sent")
    scale = record["scale"]
    to_power = np.where(scale > 0, scale, 1) ** -2 / num_samples
    to_power[scale < 0] = np.nan
    result.eigenvalues[:] = record["eigenvalue"] * to_power[:, None]
    result.channel_power[:] = record["power"] * to_power[:, None]
    result.channel_status[:] = _bits(
        {Status.DEAD_CHANNEL: record["dead"], Status.DUPLICATE_CHANNEL: record["duplicate"]}
    )
    result.status[:] = np.bitwise_or.reduce(result.channel_status, axis=1) | _bits(
        {
            Status.NON_FINITE: scale < 0,
            Status.NO_SIGNAL: scale == 0,
            Status.POOR_FIT: record["poor_fit"],
            Status.UNRESOLVED: record["unresolved"],
        }
    )
    if isinstance(num_sources, int):
        result.status |= _bits({Status.WEAK: _weak(record, num_sources, num_samples)})
    if result.spectrum.shape[1]:
        result.spectrum[:] = unpack(outputs.spectrum, batch)

    result.num_sources[:] = record["kept"].sum(axis=1)
    positions = np.sort(np.where(record["kept"] > 0, record["position"], np.nan), axis=1)
    vectors = unpack(outputs.vectors, batch)
    for found in np.unique(result.num_sources[result.num_sources > 0]):
        rows = np.flatnonzero(result.num_sources == found)
        part = {name: field[rows] for name, field in record.items()}
        turns, spacing = positions[rows, :found], part["spacing"][:, None]
        power, sigma_turns, steepness = _measure(part, turns, matrices(vectors[rows], num_elements))
        sine = np.clip(turns / spacing, -1, 1)
        sigma_sine = sigma_turns / spacing / np.sqrt(num_samples)
        sigma_rad = sigma_sine / np.maximum(np.sqrt(1 - sine**2), 1e-3)
        result.azimuth_deg[rows, :found] = np.degrees(np.arcsin(sine))
        result.elevation_deg[rows, :found] = 0
        result.power_db[rows, :found] = 10 * np.log10(power * to_power[rows, None])
        result.sigma_deg[rows, :found] = np.minimum(180, np.degrees(sigma_rad))
        aliased = (np.abs(turns / spacing) + 3 * sigma_sine > 1 / spacing - 1).any(axis=1)
        counted = part["count"].astype(int)
        flat = steepness.min(axis=1) < limits(num_elements, num_samples).faint_depth[counted]
        shared = flat & (found < counted)
        result.status[rows] |= _bits({Status.AMBIGUOUS: aliased, Status.UNRESOLVED: shared})


def _bits(flags: dict[Status, NDArray[Any]]) -> NDArray[np.uint32]:
    return np.asarray(sum(int(bit) * (on != 0) for bit, on in flags.items()), np.uint32)


def _weak(record: Fields, count: int, num_samples: int) -> NDArray[np.bool_]:
    values, power = record["eigenvalue"], record["power"]
    size = values.shape[1]
    strong = power > WEAK_CHANNEL * np.sort(power)[:, size // 2, None]
    ranks = strong.sum(axis=1) - (record["duplicate"] != 0).sum(axis=1)
    weak = np.zeros(len(values), bool)
    for rank in np.unique(ranks[ranks > count]):
        weak[ranks == rank] = is_weak(values[ranks == rank, :rank], count, size, num_samples)
    return weak & (record["scale"] > 0)


def _measure(
    record: Fields, turns: NDArray[np.float64], vectors: NDArray[np.complex128]
) -> tuple[NDArray[np.float64], ...]:
    """Each source's power, standard error from one sample, and steepness, as in the oracle."""
    size, widest = vectors.shape[1], int(record["count"].max())
    signal = vectors[:, :, :widest] * (np.arange(widest) < record["count"][:, None, None])
    values, noise = record["eigenvalue"][:, :widest, None], record["noise_power"][:, None, None]
    excess = np.maximum(values - noise, 1e-3 * noise)

    slopes = 2 * np.pi * (np.arange(size) - (size - 1) / 2)
    unsteering = np.exp(-1j * turns[:, :, None] * slopes)
    overlap = unsteering @ signal
    gram = unsteering @ unsteering.conj().swapaxes(1, 2) + 1e-14 * size * np.eye(turns.shape[1])
    power = np.abs(np.linalg.solve(gram, overlap)) ** 2 @ excess

    jitter = np.abs(overlap) ** 2 @ (noise * values / excess**2)
    turning = unsteering * slopes
    leaving = turning - turning @ signal @ signal.conj().swapaxes(1, 2)
    curvature = np.sum(np.abs(leaving) ** 2, axis=2) + 1e-12
    sigma = np.sqrt(jitter[..., 0] / 2 / curvature)
    return np.maximum(power[..., 0], 1e-300), sigma, curvature / (slopes @ slopes)
