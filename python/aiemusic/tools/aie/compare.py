"""Holds a simulator's output to the golden data.

Factors and eigenvectors are not unique, so they are compared through what is: the covariance that
they make, and the projector on the signal subspace.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends.ports import matrices, record_fields
from . import plio_text
from .golden import BENCHES, Golden
from .reference import LEVEL_FLOATS, Real

# What was compared, each scene's errors, and the most that they may be.
Errors = Iterator[tuple[str, NDArray[Any], Any]]

SPECTRUM_TOLERANCE = 2e-4  # of 0 to 1
POSITION_TOLERANCE_TURNS = 2e-5  # 0.002 degrees at broadside, half a wave apart


def mismatches(golden: Golden, bench: str, output_folder: Path) -> list[str]:
    """A line for each thing that is wrong in the files NAME.txt of a bench's output ports."""
    found = []
    for port in BENCHES[bench].outputs:
        stream = plio_text.read(output_folder / f"{port.name}.txt").values
        due = golden.wires[port.wire].size
        if stream.size != due:
            found.append(f"{port.name}: {stream.size} values, where {due} are due")
            continue
        if not np.isfinite(stream).all():
            found.append(f"{port.name}: some values are not finite")
            continue
        for what, errors, allowed in _errors(golden, port.wire, golden.by_scene(port, stream)):
            wrong = np.abs(errors) > allowed
            found += [
                f"{port.name}, {scene}: {what} is off by {np.abs(error[bad]).max():.3g}"
                for scene, error, bad in zip(golden.scenes, errors, wrong, strict=True)
                if bad.any()
            ]
    return found


def _errors(golden: Golden, wire: str, got: Real) -> Errors:
    due, size = golden.wires[wire], golden.model.size
    if wire.startswith("record"):
        yield from _record_errors(record_fields(got, size), record_fields(due, size))
    elif wire == "spectrum":
        yield wire, got - due, SPECTRUM_TOLERANCE
    elif wire == "vectors":
        count = record_fields(golden.wires["record count"], size)["count"]
        signal = np.arange(size) < count[:, None, None]
        projectors = [_gram(matrices(rows, size) * signal) for rows in (got, due)]
        yield "the signal projector", projectors[0] - projectors[1], SPECTRUM_TOLERANCE
    elif wire in ("factor", "matrix", "columns"):
        floats = 2 * size**2
        if wire == "factor":
            yield "level", (got - due)[:, floats:], 1e-8 * due[:, -LEVEL_FLOATS:]
        factor = matrices(got[:, :floats], size)
        yield from _factor_errors(factor, matrices(due[:, :floats], size), wire == "columns")
    else:
        yield wire, got - due, 1e-8 * np.abs(due)  # exact, but for the printing


def _gram(matrix: NDArray[Any]) -> NDArray[Any]:
    return matrix @ matrix.conj().swapaxes(1, 2)


def _factor_errors(got: NDArray[Any], due: NDArray[Any], orthogonal: bool) -> Errors:
    vectors, singular, _ = np.linalg.svd(due)
    total = np.sum(singular**2, axis=1)[:, None, None] + 1e-30
    difference = (_gram(got) - _gram(due)) / total
    yield "the covariance", difference, 2e-5
    # Whitened, an error shows even in what lies 80 dB below a jammer.
    white = vectors / np.sqrt(singular[:, None] ** 2 / total + 1e-8)
    yield "the weak part of the covariance", white.conj().swapaxes(1, 2) @ difference @ white, 1e-2
    if orthogonal:
        overlap = _gram(got.swapaxes(1, 2))
        power = np.maximum(np.diagonal(overlap, axis1=1, axis2=2).real, 1e-8)
        yield (
            "orthogonality",
            np.triu(overlap, 1) / np.maximum(power[:, None], power[..., None]),
            1e-3,
        )
    else:
        yield "the upper triangle", np.triu(got, 1), 0


def _record_errors(got: dict[str, Real], due: dict[str, Real]) -> Errors:
    total = due["power"].sum(axis=1, keepdims=True)
    for fields in (got, due):
        # Only the minima that are kept matter, in any order.
        order = np.argsort(np.where(fields["kept"] > 0, fields["position"], np.inf), axis=1)
        for name in ("position", "depth", "kept"):
            fields[name] = np.take_along_axis(fields[name] * fields["kept"], order, axis=1)
    for name, value in due.items():
        value = value.reshape(len(total), -1)
        # The QR's rounding is relative to the largest singular value.
        of_power = (
            1e-4 * np.abs(value) + 1e-6 * np.sqrt(np.abs(value) * total) + 1e-12 * total + 1e-19
        )
        allowed = {
            "power": 1e-5 * value,
            "eigenvalue": of_power,
            "noise_power": of_power,
            "residual": 1e-6,
            "null_lags": SPECTRUM_TOLERANCE,
            "jitter_lags": 1e-3 * np.abs(value).max(axis=1, keepdims=True) + 1e-9,
            "depth": SPECTRUM_TOLERANCE,
            "position": POSITION_TOLERANCE_TURNS,
        }.get(name, 1e-7 * np.abs(value))
        yield name, got[name].reshape(value.shape) - value, allowed
