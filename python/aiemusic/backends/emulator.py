"""The AI Engine design's own kernels and graph, run on this host. Its timing is modelled."""

from typing import Any

from .. import _aie  # type: ignore[attr-defined]
from .base import Timing
from .capabilities import Shape
from .graph import GraphBackend
from .ports import LANES, Floats, Outputs


class EmulatorBackend(GraphBackend):
    name = "emulator"

    def __init__(self) -> None:
        super().__init__(Shape(*shape) for shape in _aie.SHAPES)
        self._graphs: dict[Shape, tuple[Any, Timing]] = {}

    def run(self, shape: Shape, settings: Floats, lanes: Floats) -> tuple[Outputs, Timing]:
        if shape not in self._graphs:
            design = _aie.Design(*shape)
            interval_s = design.profile()["interval_cycles"] / _aie.CLOCK_HZ
            self._graphs[shape] = design, Timing(interval_s / LANES, modelled=True)
        design, timing = self._graphs[shape]
        return Outputs(*design.process(settings, lanes)), timing
