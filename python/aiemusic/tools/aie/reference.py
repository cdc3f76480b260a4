"""What each stage of the graph should give for one snapshot, from the float64 oracle."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _aie  # type: ignore[attr-defined]
from ...backends.ports import record_fields, settings_vector
from ...dsp import oracle
from ...dsp.count import EIGENVALUE_FLOOR, WEAK_CHANNEL, limits
from ...dsp.model import Model
from ...dsp.oracle import stages
from ...dsp.result import Status

Real = NDArray[np.float64]
LEVEL_FLOATS = 8


def _floats(z: NDArray[Any]) -> Real:
    return np.ascontiguousarray(z, complex).view(float).ravel()


def _lags(matrix: NDArray[Any]) -> Real:
    """The record's form of a^H matrix a, as a polynomial in the phase step."""
    sums = np.array([np.trace(matrix, m) * (2 if m else 1) for m in range(len(matrix))])
    return np.concatenate([sums.real, sums.imag])


def wires(model: Model, snapshot: NDArray[np.complex64]) -> dict[str, Real]:
    """The floats on every wire between stages. A record is named after the stage that wrote it."""
    size, num_samples = snapshot.shape
    peak = np.abs(_floats(snapshot)).max()
    scale = 2.0 ** (2 - np.frexp(peak)[1]) if peak else 0.0
    x = snapshot.astype(complex) * scale
    upper = np.linalg.qr(x.conj().T)[1]
    factor = upper.conj().T * np.where(upper.diagonal().real < 0, -1, 1)
    vectors, singular, _ = np.linalg.svd(factor)
    result = oracle.estimate(model.array, x[None], **asdict(model.settings))
    level = np.full(LEVEL_FLOATS, scale)
    found = {
        "snapshot": _floats(snapshot),
        "scaled": _floats(x),
        "level": level,
        "factor": np.concatenate([_floats(factor.T), level]),
        "matrix": _floats(factor.T),
        "columns": _floats((vectors * singular).T),
        "vectors": _floats(vectors.T),
        "spectrum": result.spectrum[0].astype(float),
    }
    rows = np.zeros((1, _aie.record_rows(size)["rows"]))

    def record(stage: str, **values: Any) -> None:
        fields = record_fields(rows, size)
        for name, value in values.items():
            fields[name][0] = value
        found[f"record {stage}"] = rows[0].copy()

    gram = x @ x.conj().T
    power = gram.diagonal().real
    locked = np.abs(gram) ** 2 > (1 - 10 * EIGENVALUE_FLOOR) * np.outer(power, power)
    record("gather", scale=scale, power=power, duplicate=np.tril(locked, -1).any(axis=1))
    record("svd")

    dead = result.channel_status[0] & Status.DEAD_CHANNEL != 0
    duplicate = result.channel_status[0] & Status.DUPLICATE_CHANNEL != 0
    weak = power <= WEAK_CHANNEL * np.sort(power)[size // 2]
    rank = max(1, size - weak.sum() - duplicate.sum())
    values = np.maximum(singular**2, max(EIGENVALUE_FLOOR * power.sum(), 1e-20))
    rule = model.settings.num_sources
    if isinstance(rule, int):
        count = firm = rule * bool(peak)
    else:
        count, firm = stages.count_sources(
            values[:rank], rule, size, num_samples, model.settings.threshold
        )
    noise = values[min(count, rank - 1) : rank].mean()
    settings = settings_vector(model, num_samples)
    record(
        "count",
        **{name: settings[_aie.SETTINGS[name]] for name in ("spacing", "span")},
        automatic=rule == "auto",
        eigenvalue=singular**2,
        count=count,
        firm=firm,
        faint_depth=limits(size, num_samples).faint_depth[count],
        joint_depth=limits(size, num_samples).joint_depth[count],
        noise_power=noise,
        duplicate=duplicate,
        dead=dead,
        slack=dead.mean(),
    )

    signal = vectors[:, :count]
    projector = np.eye(size) - signal @ signal.conj().T
    jitter = noise * values[:count] / np.maximum(values[:count] - noise, 1e-3 * noise) ** 2
    record(
        "lags",
        null_lags=_lags(projector / size),
        jitter_lags=_lags(signal * jitter @ signal.conj().T / num_samples),
    )

    kept = np.arange(size - 1) < result.num_sources[0]
    position = np.zeros(size - 1)
    position[kept] = model.spacing * np.sin(
        np.radians(result.azimuth_deg[0, : kept.sum()], dtype=float)
    )
    steering = np.exp(2j * np.pi * np.outer(position, np.arange(size)))
    if not firm and not kept.any():
        record("search", count=0, null_lags=_lags(np.eye(size) / size))
    record(
        "search",
        position=position,
        depth=stages.null_spectrum(vectors[:, count:], steering) * kept,
        kept=kept,
        poor_fit=bool(result.status[0] & Status.POOR_FIT),
        unresolved=bool(result.status[0] & Status.UNRESOLVED),
    )
    return found
