"""How fast the emulated graph serves on this host, beside the cpu back end."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ...backends.job import Job
from ...dsp.geometry import Array
from ...dsp.scene import Scene
from ...dsp.settings import Settings
from ...link.pipeline import Pipeline
from .link import ANGLES_DEG, served_hz


def measure(seconds: float = 0.5, rounds: int = 5) -> dict[str, Any]:
    """Snapshots of 8 x 128 a second, spectra included, the best of `rounds` interleaved runs."""
    job = Job(Array.ula(8), 128, Settings(len(ANGLES_DEG)))
    x = Scene(job.array, ANGLES_DEG, 1e6).snapshots(128)
    with (
        closing(Pipeline("emulator", job, "stop", 30)) as emulator,
        closing(Pipeline("cpu", job, "stop", 30)) as cpu,
    ):
        runs = [[served_hz(end, job, x, seconds) for end in (emulator, cpu)] for _ in range(rounds)]
    emulator_hz, cpu_hz = np.max(runs, axis=0).tolist()
    return {"emulator_hz": emulator_hz, "cpu_hz": cpu_hz, "of_cpu": emulator_hz / cpu_hz}


def table(f: dict[str, Any]) -> Iterator[str]:
    yield "AI Engine graph emulated on this host: {emulator_hz:,.0f} snapshots/s".format(**f)
