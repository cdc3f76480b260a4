"""The design's modelled cost, from the operations that its kernels make under emulation."""

from dataclasses import dataclass
from typing import NamedTuple

from ... import _aie  # type: ignore[attr-defined]
from ...backends.ports import LANES

Tile = tuple[int, int]  # column, row

CAVEAT = "Emulated on a host, timing modelled; never compiled by Vitis or run on a board."

# From AMD's MUSIC tutorial (Vitis 2024.1), for 8 x 128 and 256 bins.
AMD_TILES = 157
AMD_BOARD_NS = (960, 993)  # a snapshot, measured on a VCK190
AMD_SIMULATED_LATENCY_US = 130  # to the first output, start-up included
# From AMD's GMIO tutorial: measured with four ports each way, both directions summed.
GMIO_BYTES_PER_S = 10.5e9


class Kernel(NamedTuple):
    """Counts are for one iteration, which is a group of LANES snapshots."""

    name: str
    source: str
    tile: Tile
    vector_ops: int
    loads: int
    stores: int
    floor_cycles: int
    estimate_cycles: int

    @property
    def kind(self) -> str:
        return self.name.partition("[")[0]


class Link(NamedTuple):
    source: Tile | None  # None is the outside
    sink: Tile | None
    num_bytes: int
    dma: bool


@dataclass(frozen=True)
class Profile:
    shape: tuple[int, int, int]  # elements, samples, bins
    kernels: list[Kernel]
    links: list[Link]
    memory_bytes: dict[Tile, int]  # for every tile whose core or memory is used
    interval_cycles: int
    latency_cycles: int
    retune_cycles: int  # added once by a change of spacing
    bottleneck: str
    violations: list[str]

    @classmethod
    def of(cls, num_elements: int = 8, num_samples: int = 128, num_bins: int = 256) -> "Profile":
        shape = num_elements, num_samples, num_bins
        if shape not in _aie.SHAPES:
            built = ", ".join(" x ".join(map(str, other)) for other in _aie.SHAPES)
            raise ValueError(f"elements x samples x bins must be one of {built}")
        design = _aie.Design(*shape)
        found = design.profile()
        found["kernels"] = [Kernel(**kernel) for kernel in found["kernels"]]
        found["links"] = [Link(**link) for link in found["links"]]
        retune_cycles = design.profile(retune=True)["latency_cycles"] - found["latency_cycles"]
        return cls(shape, retune_cycles=retune_cycles, **found)

    @property
    def tiles(self) -> int:
        return len(self.memory_bytes)

    @property
    def cores(self) -> int:
        return len({kernel.tile for kernel in self.kernels})

    @property
    def cycles_per_snapshot(self) -> float:
        return self.interval_cycles / LANES

    @property
    def latency_s(self) -> float:
        return self.latency_cycles / _aie.CLOCK_HZ

    @property
    def bytes_per_snapshot(self) -> float:
        """In and out together."""
        return sum(link.num_bytes for link in self.links if None in link[:2]) / LANES

    @property
    def plio_snapshots_per_s(self) -> float:
        return _aie.CLOCK_HZ / self.cycles_per_snapshot

    @property
    def gmio_snapshots_per_s(self) -> float:
        return min(self.plio_snapshots_per_s, GMIO_BYTES_PER_S / self.bytes_per_snapshot)

    @property
    def vector_use(self) -> float:
        """The share of cycles in which a core's vector unit works."""
        return sum(kernel.vector_ops for kernel in self.kernels) / self.cores / self.interval_cycles
