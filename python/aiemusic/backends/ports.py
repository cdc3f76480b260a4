"""What goes into the graph and comes out of it, as aie_design/interface.h lays it out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _aie  # type: ignore[attr-defined]
from ..dsp.count import limits
from ..dsp.model import Model

Floats = NDArray[np.float32]
LANES: int = _aie.LANES


class Outputs(NamedTuple):
    """What the three output ports gave, each of shape (groups, rows, LANES)."""

    record: Floats
    vectors: Floats
    spectrum: Floats


def settings_vector(model: Model, num_samples: int, serial: int = 0) -> Floats:
    """The graph's run-time parameter, for a uniform line."""
    rule = model.settings.num_sources
    tables = np.array(limits(model.size, num_samples))
    tables[:2, 0] = 0  # a ratio with no eigenvalue below is never used, and would overflow
    values = {
        "serial": serial,
        "rule": _aie.RULES["given" if isinstance(rule, int) else rule],
        "count": rule if isinstance(rule, int) else 0,
        "fraction": model.settings.threshold,
        "spacing": model.spacing,
        "span": model.spacing * model.reach,
    }
    head = np.zeros(_aie.SETTINGS["limits"])
    for name, value in values.items():
        head[_aie.SETTINGS[name]] = value
    return np.concatenate([head, tables.ravel()]).astype(np.float32)


def pack(x: NDArray[np.complex64]) -> Floats:
    """Snapshots as (LANES, groups, floats): what each input port is sent.

    A lane takes a run of consecutive snapshots, so whole groups need no copy. Zeros pad the rest.
    """
    if spare := -len(x) % LANES:
        x = np.concatenate([x, np.zeros((spare, *x.shape[1:]), x.dtype)])
    return np.ascontiguousarray(x).view(np.float32).reshape(LANES, len(x) // LANES, -1)


def unpack(port: NDArray[Any], batch: int | None = None) -> NDArray[Any]:
    """An output port's (groups, rows, LANES) as (batch, rows), in the order that `pack` took."""
    return np.ascontiguousarray(port.transpose(2, 0, 1)).reshape(-1, port.shape[1])[:batch]


def record_fields(rows: NDArray[Any], num_elements: int) -> dict[str, NDArray[Any]]:
    """Views of (batch, rows) records by field name; a field of one row has shape (batch,)."""
    starts = _aie.record_rows(num_elements)
    ends = list(starts.values())[1:]
    return {
        name: rows[:, start] if end == start + 1 else rows[:, start:end]
        for (name, start), end in zip(starts.items(), ends, strict=False)
    }


def matrices(rows: NDArray[Any], num_elements: int) -> NDArray[np.complex128]:
    """(batch, rows) of a matrix port as (batch, element, column)."""
    columns = np.ascontiguousarray(rows, float).view(complex)
    return columns.reshape(-1, num_elements, num_elements).swapaxes(1, 2)
