"""`aiemusic bench`: runs the benchmarks, prints their tables, and saves JSON and a plot."""

import argparse
import json
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from ..dsp.checks import check_folder_of
from ..dsp.native import simd_target
from ..tools.bench import charts, part, part_names
from .values import check_plot_path

MACHINE = "{cpu}, {cores} cores; SIMD target {simd_target}; NumPy {numpy} on {blas}"
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parts = part_names()
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    parser.add_argument("--json", type=Path, default=Path("aiemusic-bench.json"), metavar="FILE")
    parser.add_argument("--plot", type=Path, default=Path("aiemusic-bench.png"), metavar="FILE")


def run(args: argparse.Namespace) -> int:
    if any(name in os.environ for name in BLAS_OVERRIDES):
        # The baseline gets OpenBLAS's own choice of kernel, which it makes when it is loaded.
        env = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
        again = ["bench", f"--json={args.json}", f"--plot={args.plot}", "--only", *args.only]
        os.execve(sys.executable, [sys.executable, "-m", "gnuradio.aiemusic", *again], env)
    check_plot_path(args.plot)
    check_folder_of(args.json)
    with threadpool_limits(1):
        figures: dict[str, Any] = {"version": 1, "machine": _machine()}
        print(MACHINE.format(**figures["machine"]), end="\n\n")
        for name in args.only:
            figures[name] = part(name).measure()
            print(*part(name).table(figures[name]), sep="\n", end="\n\n", flush=True)
    args.json.write_text(json.dumps(figures, indent=1) + "\n")
    print(f"Saved {args.json}" + (f" and {args.plot}" if charts.save(figures, args.plot) else ""))
    return 0


def _machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = [
        f"{lib['internal_api']} {lib['version']} ({lib.get('architecture', 'any')})"
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    ]
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "simd_target": simd_target(),
        "numpy": np.__version__,
        "blas": blas[0] if blas else "the reference BLAS, which flatters every ratio",
    }
