"""A `Model` as the graph's run-time parameters, and the graph's outputs as the core's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _aie  # type: ignore[attr-defined]
from ..dsp.count import DUPLICATE_FLOORS, limits
from ..dsp.model import Model
from ..dsp.music import SINGLE_COVARIANCE_FLOOR
from .capabilities import Refusal
from .ports import Floats, GraphShape, parameter
from .sweeps import Indices, Sweep, sweeps

GRAPH_FLOOR = 1e-13  # of the eigenvalues' sum: the rounding of a QR in float32
BLOCKS_A_FLOOR = 32  # stacking this many rounds as much again
EXACT_LINE_WAVELENGTHS = 1e-5  # an element further from its place needs a steering table


class GraphPlan:
    """Picks the smallest of `shapes` that serves the model, or raises `Refusal`.

    The model's live channels stand in `rows` of the graph's matrix; its other rows are zero.
    """

    def __init__(self, model: Model, shapes: Sequence[GraphShape], spectrum: bool = True) -> None:
        self.model = model
        self.shape, self.rows = _choose(model, shapes)
        self.sweeps: list[Sweep] = sweeps(model, self.rows, self.shape, spectrum)
        live, size = len(model.channels), self.shape.num_elements

        weights = np.eye(live, dtype=complex) if model.decoupling is None else model.decoupling
        if model.gains is not None:
            weights = weights / model.gains
        largest = np.abs(weights).max()
        self.weights = np.zeros((size, size), complex)
        self.weights[np.ix_(self.rows, self.rows)] = weights / largest
        self.subarrays, self.mirrored = live - model.size + 1, model.mirror is not None
        # From the graph's eigenvalues, which are sums of such terms, to the model's.
        self.eigenvalue_scale = float(largest**2) / (self.subarrays << self.mirrored)

    @property
    def effort(self) -> tuple[int, bool, bool]:
        """The settings on which the kernels' cycles depend, apart from the snapshot's length."""
        return self.subarrays, self.mirrored, self.model.decoupling is not None

    def floor(self, blocks: int) -> float:
        """The share of the eigenvalues' sum below which they are the graph's own rounding."""
        if self.shape.is_integer:
            return SINGLE_COVARIANCE_FLOOR
        return GRAPH_FLOOR * ((self.subarrays << self.mirrored) + blocks // BLOCKS_A_FLOOR)

    def settings(self, num_samples: int, blocks: int, floor: float = 0) -> Floats:
        """The Settings parameter, unnumbered, for `blocks` that stand for `num_samples`."""
        model, size = self.model, self.shape.num_elements
        rule, rows = model.settings.num_sources, self.rows[: model.size]
        floor = max(floor, self.floor(blocks))
        independent = model.independent_samples(num_samples)
        ratios = limits(model.size, independent)
        mirror = np.arange(size)
        if model.mirror is not None:
            mirror[rows] = rows[model.mirror]
        return parameter(
            _aie.settings_places(size),
            blocks=blocks,
            coupled=model.decoupling is not None,
            subarrays=self.subarrays,
            extent=rows.max() + 1,
            mirrored=self.mirrored,
            rule=_aie.RULES["given" if isinstance(rule, int) else rule],
            count=rule if isinstance(rule, int) else 0,
            fraction=model.settings.threshold,
            median_place=size - model.size + model.size // 2,
            vector_scale=model.size**-0.5,
            independent_samples=independent,
            weak_channel=model.weak_channel,
            eigenvalue_floor=floor,
            duplicate_limit=DUPLICATE_FLOORS * floor,
            firm=_usable(ratios.firm, independent),
            faint=_usable(ratios.faint, independent),
            mirror=mirror,
            weights=self.weights.view(float),
        )

    def parameters(self, settings: Floats, sweep: Sweep, serial: int = 0) -> list[Floats]:
        """All the graph's parameters, in the order of interface.h."""
        numbered = settings.copy()
        numbered[_aie.settings_places(self.shape.num_elements)["serial"]] = serial
        return [numbered, numbered, numbered, *sweep.parameters]


def _usable(ratios: NDArray[Any], num_samples: int) -> NDArray[Any]:
    """Zeros for the entries that no count uses, which are so large that they would overflow."""
    below = np.arange(len(ratios))
    return np.where((below > 0) & (below < num_samples), ratios, 0)


def _line_rows(model: Model) -> Indices | None:
    """Each live channel's step along an exactly uniform line; gaps stay empty."""
    if model.steps is None or model.has_response or len(set(model.steps)) < model.size:
        return None
    ideal = np.outer(model.steps - model.steps.mean(), model.spacing * model.axes[0])
    if np.abs(model.positions - ideal)[:, :2].max() > EXACT_LINE_WAVELENGTHS:
        return None
    smoothed = model.size < len(model.channels)
    return np.arange(len(model.channels)) if smoothed else model.steps


def _choose(model: Model, shapes: Sequence[GraphShape]) -> tuple[GraphShape, Indices]:
    rows = {"line": _line_rows(model), "table": np.arange(len(model.channels))}
    shapes = [shape for shape in shapes if not shape.is_integer] or shapes  # it has less range
    for shape in sorted(shapes, key=lambda shape: (shape.num_elements, shape.search)):
        if (used := rows[shape.search]) is not None and used.max() < shape.num_elements:
            return shape, used
    largest = {shape.search: shape for shape in sorted(shapes)}
    kind = "an array that needs a steering table" if rows["line"] is None else "this line"
    raise Refusal(
        f"the graph cannot serve {kind}, with {len(model.channels)} elements in use. "
        f"It serves {', or '.join(map(str, largest.values())) or 'no snapshots'}"
    )
