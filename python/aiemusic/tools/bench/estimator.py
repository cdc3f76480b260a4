"""`Music.estimate` beside batched NumPy and Eigen: the cases, their stages, limits and scaling."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.native import native
from .baseline import BATCH, PEER_NAMES, NumpyMusic, peers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINE = Array.ula(8)
LARGE_BATCH = 1 << 16  # 512 MB of 8 x 128
WITHIN_DEG = 1.5  # of the truth; a peer, which stays on its grid, gets half a step more
ELEVATIONS_DEG = 20.0, 40.0  # of the two sources, in a case with elevation


@dataclass(frozen=True)
class Case:
    name: str
    array: Array = LINE
    num_sources: int | str = 2
    batch: int = BATCH
    jammer_db: float = 0.0
    threads: int = 1
    elevation: bool = False  # the peers still search in azimuth alone


# A group takes turns together, so that its rows can be compared with each other too.
GROUPS = (
    (
        Case("8 x 128, 2 sources"),
        Case('"auto"', num_sources="auto"),
        Case("512 MB batch", batch=LARGE_BATCH),
        Case("512 MB batch, 2 threads", batch=LARGE_BATCH, threads=2),
    ),
    (Case("100 dB jammer", jammer_db=100),),
    *((Case(f"line of {n}", Array.ula(n)),) for n in (4, 5)),
    *((Case(f"circle of {n}", Array.uca(n, radius_wavelengths=0.08 * n)),) for n in (4, 5)),
    (Case("circle of 8, elevation", Array.uca(8, radius_wavelengths=0.64), elevation=True),),
    *((Case(f"line of {n}", Array.ula(n)),) for n in (16, 32, 64, 128)),
)


def measure(seconds: float = 1.0) -> dict[str, Any]:
    return {
        "cases": [row for group in GROUPS for row in compare(group, seconds * len(group))],
        "stages_us": stages_us(),
        "limits": limits_us(seconds),
        "scaling": scaling(seconds),
    }


def scene(
    array: Array,
    batch: int,
    num_samples: int = 128,
    snr_db: float = 10.0,
    jammer_db: float = 0.0,
    elevation_deg: ArrayLike = 0.0,
) -> tuple[NDArray[np.complex64], NDArray[np.float64]]:
    """Two sources, elsewhere in each snapshot, and their angles. Large batches repeat."""
    rng, distinct = np.random.default_rng(0), min(batch, 8 * BATCH)
    truth = rng.uniform(-12, 12, (distinct, 2)) + ([-35, 30] if array.is_line else [-60, 50])
    draws = rng.standard_normal((distinct, 2 + array.num_elements, 2 * num_samples)).view(complex)
    signals = draws[:, :2] * 10 ** (np.c_[[snr_db + jammer_db, snr_db]] / 20)
    steering = array.steering(truth, elevation_deg)
    x = (steering.swapaxes(1, 2) @ signals + draws[:, 2:]).astype(np.complex64)
    rows = np.arange(batch) % distinct
    return x[rows], truth[rows]


def interleaved_s(jobs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """Each job's median time, taking turns so that all of them meet the same machine.

    A turn lasts 20 ms or one call, so that each job runs on caches that it warmed itself.
    """
    times: list[list[float]] = [[] for _ in jobs]
    deadline, turns = time.perf_counter() + seconds, 0
    while turns < 3 or time.perf_counter() < deadline:
        turns += 1
        for job, taken in zip(jobs, times, strict=True):
            began = now = time.perf_counter()
            while now - began < 0.02:
                job()
                before, now = now, time.perf_counter()
                taken.append(now - before)
    return [float(np.median(taken)) for taken in times]


def compare(group: Sequence[Case], seconds: float) -> list[dict[str, Any]]:
    """The cases of a group differ only in settings and batch; the peers run the first."""
    first, batch = group[0], max(case.batch for case in group)
    elevation_deg = ELEVATIONS_DEG if first.elevation else (0.0, 0.0)
    x, truth = scene(first.array, batch, jammer_db=first.jammer_db, elevation_deg=elevation_deg)
    jobs, rights = [], []
    for case in group:
        music = Music(case.array, case.num_sources, elevation=case.elevation, threads=case.threads)
        jobs.append(partial(music.estimate, x[: case.batch]))
        result = jobs[-1]()
        found = np.c_[result.azimuth_deg[:, :2], result.elevation_deg[:, :2]]
        rights.append(_share_right(found, np.c_[truth, np.tile(elevation_deg, (batch, 1))]))
    if min(rights) < 0.99:
        raise RuntimeError(f"{first.name}: bearings were right in {min(rights):.0%} of snapshots")

    others = {key: partial(peer, x[: first.batch]) for key, peer in peers(first.array, 2).items()}
    half_step_deg = np.diff(first.array.grid_deg(256))[0] / 2
    others_right = {key: _share_right(job(), truth, half_step_deg) for key, job in others.items()}
    for key, right in others_right.items():
        # A jammer is too much for complex64, and sources high above the horizon for a flat search.
        if right < 0.99 and not (first.jammer_db or first.elevation):
            raise RuntimeError(f"{first.name}: {PEER_NAMES[key]} was right in only {right:.0%}")

    times_s = interleaved_s([*jobs, *others.values()], seconds)
    rows = []
    for case, taken_s, right in zip(group, times_s[: len(jobs)], rights, strict=True):
        ours_us = 1e6 * taken_s / case.batch
        row = {"name": case.name, "us_per_snapshot": ours_us, "right": right}
        for key, peer_s in zip(others, times_s[len(jobs) :], strict=True):
            row[f"{key}_us_per_snapshot"] = peer_us = 1e6 * peer_s / first.batch
            row[f"times_{key}"], row[f"{key}_right"] = peer_us / ours_us, others_right[key]
        rows.append(row)
    return rows


def numpy_us(seconds: float = 0.3) -> float:
    """The baseline's time for a snapshot of the first case."""
    job = partial(NumpyMusic(LINE, 2), scene(LINE, BATCH)[0])
    return 1e6 * interleaved_s([job], seconds)[0] / BATCH


def stages_us() -> dict[str, float]:
    """Where the first case's time goes, by a clock inside the core."""
    music, x = Music(LINE, 2), scene(LINE, BATCH)[0]
    runs = [music.stage_times_s(x) for _ in range(1000)]
    return {name: 1e6 * float(np.median([run[name] for run in runs])) / BATCH for name in runs[0]}


def limits_us(seconds: float) -> dict[str, float]:
    """The least time for an 8 x 128 snapshot that this core's measured peaks allow."""
    memory = np.ones(LARGE_BATCH * 2048, np.float32)
    multiply_adds = max(native.multiply_add_rate() for _ in range(50))
    bytes_read = max(native.read_rate(memory) for _ in range(5))
    return {
        "two_cores_multiply_add": _two_core_gain(
            lambda _: [native.multiply_add_rate() for _ in range(50)], range(2), seconds
        ),
        "two_cores_read": _two_core_gain(native.read_rate, memory.reshape(2, -1), seconds),
        "multiply_adds_per_s": multiply_adds,
        "bytes_per_s": bytes_read,
        "covariance_us": 1e6 * 2 * 8 * 8 * 128 / multiply_adds,
        "memory_us": 1e6 * 8 * 8 * 128 / bytes_read,
    }


def scaling(seconds: float) -> dict[str, float]:
    """How many times longer ten times the samples, bins or batch takes."""

    def job(samples: int = 128, bins: int = 256, batch: int = BATCH) -> Callable[[], object]:
        return partial(Music(LINE, 2, bins).estimate, scene(LINE, batch, samples)[0])

    base_s, *others_s = interleaved_s(
        [job(), job(samples=1280), job(bins=2560), job(batch=10 * BATCH)], 2 * seconds
    )
    return {k: t / base_s for k, t in zip(("samples", "bins", "batch"), others_s, strict=True)}


def _two_core_gain(job: Callable[[Any], object], halves: Iterable[Any], seconds: float) -> float:
    with ThreadPoolExecutor(2) as pool:
        one_s, two_s = interleaved_s(
            [lambda: list(map(job, halves)), lambda: list(pool.map(job, halves))], seconds
        )
    return one_s / two_s


def _share_right(
    azimuth_deg: NDArray[Any], truth_deg: NDArray[np.float64], slack_deg: float = 0
) -> float:
    error_deg = np.abs(azimuth_deg - truth_deg[: len(azimuth_deg)])
    return float((error_deg < WITHIN_DEG + slack_deg).all(axis=1).mean())


def table(f: dict[str, Any]) -> Iterator[str]:
    names = {key: name for key, name in PEER_NAMES.items() if f"times_{key}" in f["cases"][0]}
    yield f"{'us a snapshot':<26}{'Music':>8}" + "".join(f"{n:>9}    ratio" for n in names.values())
    for case in f["cases"]:
        row, notes = "{name:<26}{us_per_snapshot:>8.3f}".format(**case), ""
        for key, name in names.items():
            if f"times_{key}" in case:
                row += f"{case[f'{key}_us_per_snapshot']:>9.1f}{case[f'times_{key}']:>7.1f} x"
                if (right := case[f"{key}_right"]) < 0.99:
                    notes += f"  {name} right in {right:.0%}"
        yield row + notes
    first, auto, large, threaded = (case["us_per_snapshot"] for case in f["cases"][:4])
    yield (
        f"Of the first row's speed: auto {first / auto:.0%}, the large batch {first / large:.0%}. "
        f"Two threads: {large / threaded:.2f} x one; "
        f"bare multiply-adds gain {f['limits']['two_cores_multiply_add']:.2f} x, "
        f"bare reads {f['limits']['two_cores_read']:.2f} x."
    )
    yield "Stages, us: " + ", ".join(f"{name} {us:.3f}" for name, us in f["stages_us"].items())
    limits = f["limits"]
    yield (
        f"Multiply-add limit {limits['multiply_adds_per_s'] / 1e9:.0f} G/s: the covariance alone "
        f"needs {limits['covariance_us']:.3f} us; the first row takes "
        f"{first / limits['covariance_us']:.1f} x that."
    )
    yield (
        f"Memory limit {limits['bytes_per_s'] / 1e9:.0f} GB/s: reading a snapshot needs "
        f"{limits['memory_us']:.3f} us; the large batch takes "
        f"{large / limits['memory_us']:.1f} x that."
    )
    yield "Time for ten times the " + ", ".join(f"{k}: {v:.1f} x" for k, v in f["scaling"].items())


def draw(axes: "Axes", values: dict[str, Any]) -> None:
    cases = values["cases"][::-1]
    bars = axes.barh([c["name"] for c in cases], [c["times_numpy"] for c in cases], label="Music")
    labels = [f"{c['times_numpy']:.0f} x, {c['us_per_snapshot']:.3g} µs" for c in cases]
    axes.bar_label(bars, labels, padding=3, fontsize="small")
    if eigen := {
        c["name"]: c["times_numpy"] / c["times_eigen"] for c in cases if "times_eigen" in c
    }:
        axes.barh(list(eigen), list(eigen.values()), 0.3, label="Eigen")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    axes.margins(x=0.25)
    axes.set_xlabel("Speed (times batched NumPy on one thread), and time a snapshot")
