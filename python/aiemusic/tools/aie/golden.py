"""Golden data for the test benches of aie_design/, as PLIO text files."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _aie  # type: ignore[attr-defined]
from ...backends.ports import LANES, settings_vector, unpack
from ...dsp.geometry import Array
from ...dsp.model import Model
from ...dsp.settings import Settings
from .reference import Real, wires
from .scenes import golden_scenes

# These wires carry one snapshot an iteration; all others carry rows of LANES snapshots.
SINGLE_WIRES = ("snapshot", "scaled", "level", "factor")


class Port(NamedTuple):
    name: str
    wire: str  # a key of `reference.wires`
    lane: int | None = None  # it carries only this lane's snapshots


class Bench(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]


def _stage(inputs: list[str], outputs: list[str]) -> Bench:
    return Bench(
        [Port(f"in_{i}", wire) for i, wire in enumerate(inputs)],
        [Port(f"out_{i}", wire) for i, wire in enumerate(outputs)],
    )


BENCHES = {
    "adapter": _stage(["snapshot"], ["scaled", "level"]),
    "qr": _stage(["scaled", "level"], ["factor"]),
    "gather": Bench(
        [Port(f"in_{lane}", "factor", lane) for lane in range(LANES)],
        [Port("out_0", "matrix"), Port("out_1", "record gather")],
    ),
    "svd": _stage(["matrix", "record gather"], ["columns", "record svd"]),
    "count": _stage(["columns", "record svd"], ["vectors", "record count"]),
    "lags": _stage(["vectors", "record count"], ["vectors", "record lags"]),
    "search": _stage(["record lags"], ["record search"]),
    "spectrum": _stage(["record search"], ["record search", "spectrum"]),
    "graph": Bench(
        [Port(name, "snapshot", lane) for lane, name in enumerate(_aie.INPUT_PORTS)],
        list(map(Port, _aie.OUTPUT_PORTS, ["record search", "vectors", "spectrum"])),
    ),
}


class Golden:
    """The golden scenes for one shape of the design, and what every wire should carry for them."""

    def __init__(
        self,
        num_elements: int = 8,
        num_samples: int = 128,
        num_bins: int = 256,
        num_sources: int | str = "auto",
        spacing_wavelengths: float = 0.5,
    ) -> None:
        array = Array.ula(num_elements, spacing_wavelengths)
        self.model = Model(array, Settings(num_sources, num_bins))
        self.num_samples = num_samples
        self.scenes = golden_scenes(array, num_samples)

    @cached_property
    def wires(self) -> dict[str, Real]:
        """Each of shape (scenes, floats)."""
        each = [wires(self.model, snapshot) for snapshot in self.scenes.values()]
        return {name: np.array([one[name] for one in each]) for name in each[0]}

    def stream(self, port: Port) -> Real:
        """All that passes a port, in order."""
        values = self.wires[port.wire]
        by_lane = values.reshape(LANES, -1, values.shape[1])
        if port.lane is not None:
            return by_lane[port.lane].ravel()
        return values.ravel() if port.wire in SINGLE_WIRES else by_lane.transpose(1, 2, 0).ravel()

    def by_scene(self, port: Port, stream: NDArray[Any]) -> Real:
        """An output port's stream in the shape that `wires` has."""
        floats = self.wires[port.wire].shape[1]
        if port.wire in SINGLE_WIRES:
            return stream.reshape(-1, floats)
        return unpack(stream.reshape(-1, floats, LANES))

    def write(self, bench: str, folder: Path) -> None:
        """Writes what a simulator started in `folder` reads to data/, and its due to expected/."""
        inputs, outputs = BENCHES[bench]
        for subfolder, ports in (("data", inputs), ("expected", outputs)):
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
            for port in ports:
                # A 64-bit PLIO takes two floats a line.
                pairs = self.stream(port).astype(np.float32).reshape(-1, 2)
                np.savetxt(folder / subfolder / f"{port.name}.txt", pairs, "%.9e")
        iterations = len(self.scenes) // (1 if outputs[0].wire in SINGLE_WIRES else LANES)
        settings = settings_vector(self.model, self.num_samples)
        np.savetxt(
            folder / "data" / "run.txt", settings, "%.9e", header=str(iterations), comments=""
        )
