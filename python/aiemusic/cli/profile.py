"""`aiemusic profile`: what the AI Engine design costs, from counted operations."""

import argparse
import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from .. import _aie  # type: ignore[attr-defined]
from ..backends.ports import LANES
from ..tools.aie import placement
from ..tools.aie.profile import (
    AMD_BOARD_NS,
    AMD_SIMULATED_LATENCY_US,
    AMD_TILES,
    CAVEAT,
    GMIO_BYTES_PER_S,
    Profile,
)
from .values import check_plot_path

ASSUMPTIONS = (
    "The floor is the largest of vector operations, loads / 2 and stores.",
    "The estimate runs every unit at half its peak, which is all that it allows for bank conflicts "
    "and spilled registers.",
    "It adds 6 cycles for each dependent float operation and 8 for a load; only loops marked for "
    "pipelining hide them, and those still pay to fill, to drain and for carried values.",
    "It adds 6 cycles a lane for inv and invsqrt, 8 to enter a pipelined loop, and 100 a kernel "
    "call, which also stand for locks and for the address arithmetic that is not counted.",
    "A stream moves 4 bytes a cycle at 1.25 GHz, beside the cores' work. Memory keeps the PLIO "
    f"movers fed. GMIO shares the {GMIO_BYTES_PER_S / 1e9:g} GB/s that AMD measured.",
    "Rates are for a full pipeline inside the board, with no network. Latency is through an empty "
    "one. The model could not be calibrated against hardware.",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--elements", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--samples", type=int, default=128, help="default: %(default)s")
    parser.add_argument("--bins", type=int, default=256, help="default: %(default)s")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save the placement as a picture")


def _table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[f"{x:,.0f}" if isinstance(x, int | float) else str(x) for x in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
    )


def _kernels(profile: Profile) -> str:
    rows: list[Sequence[object]] = [
        ("kernel", "copies", "vector ops", "loads", "stores", "floor", "estimate")
    ]
    kinds = [kernel.kind for kernel in profile.kernels]
    in_order = sorted(profile.kernels, key=lambda kernel: kinds.index(kernel.kind))
    for kind, copies in groupby(in_order, lambda kernel: kernel.kind):
        k = max(copies, key=lambda kernel: kernel.estimate_cycles)
        counts = k.vector_ops, k.loads, k.stores, k.floor_cycles, k.estimate_cycles
        rows.append((kind, kinds.count(kind), *counts))
    return _table(rows)


def _summary(profile: Profile) -> str:
    fast_ns, slow_ns = AMD_BOARD_NS
    interval_ns = 1e9 / profile.plio_snapshots_per_s
    cycles = "{:,.0f} to {:,.0f}".format(*(ns * 1e-9 * _aie.CLOCK_HZ for ns in AMD_BOARD_NS))
    amd_rate = f"{1e9 / slow_ns:,.0f} to {1e9 / fast_ns:,.0f}"
    return _table(
        [
            ("", "ours, modelled", "AMD's 8 x 128 x 256, published"),
            ("tiles", profile.tiles, AMD_TILES),
            ("cycles a snapshot", profile.cycles_per_snapshot, f"{cycles} on a board"),
            ("ns a snapshot", interval_ns, f"{fast_ns} to {slow_ns} on a board"),
            ("snapshots/s, PLIO", profile.plio_snapshots_per_s, amd_rate),
            ("snapshots/s, GMIO", profile.gmio_snapshots_per_s, "none"),
            ("latency, us", profile.latency_s * 1e6, f"{AMD_SIMULATED_LATENCY_US} in simulation"),
            ("vector units busy", f"{profile.vector_use:.0%}", "none"),
            ("cycles to change spacing", profile.retune_cycles, "a rebuild"),
        ]
    )


def _scaling(profiles: Sequence[Profile]) -> str:
    head = "elements x samples x bins", "cores", "tiles", "cycles", "PLIO /s", "GMIO /s"
    rows = [
        (
            " x ".join(map(str, p.shape)),
            *(p.cores, p.tiles, p.cycles_per_snapshot),
            *(p.plio_snapshots_per_s, p.gmio_snapshots_per_s, p.latency_s * 1e6, p.bottleneck),
        )
        for p in profiles
    ]
    return _table([(*head, "latency, us", "bottleneck"), *rows])


def run(args: argparse.Namespace) -> int:
    if args.plot:
        check_plot_path(args.plot)
    profile = Profile.of(args.elements, args.samples, args.bins)
    profiles = [Profile.of(*shape) for shape in _aie.SHAPES]
    violations = [f"{p.shape}: {line}" for p in profiles for line in p.violations]
    notes = (
        textwrap.fill(line, 100, initial_indent="- ", subsequent_indent="  ")
        for line in ASSUMPTIONS
    )
    print(
        f"MUSIC on {args.elements} x {args.samples} with {args.bins} bins. {CAVEAT}",
        f"Cycles for one iteration, which is {LANES} snapshots:\n{_kernels(profile)}",
        f"Bottleneck: {profile.bottleneck}, {profile.interval_cycles:,} cycles an iteration",
        _summary(profile),
        placement.as_text(profile),
        f"Scaling; tiles include those that only lend their memory:\n{_scaling(profiles)}",
        "Budgets: " + ("\n".join(violations) or "all met"),
        "Assumptions:\n" + "\n".join(notes),
        sep="\n\n",
    )
    if args.plot:
        placement.save_picture(profile, args.plot)
    return int(bool(violations))
