"""Echoes, close pairs and single samples: the share of right bearings, and the fit's speed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ...dsp.geometry import Array, wrap_deg
from ...dsp.music import Music
from .baseline import BATCH, NumpyMusic
from .estimator import LINE, interleaved_s

TRIALS = 1024
CIRCLE = Array.uca(5, radius_wavelengths=0.4)
DEFAULT = "Default settings"
# The others are told that there are two paths, which the default has to find out.
METHODS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "Textbook MUSIC": {"num_sources": 2, "joint_fit": False},
    "Root-MUSIC": {"num_sources": 2, "method": "root"},
    "Smoothing": {"num_sources": 2, "subarray_size": 6, "forward_backward": True},
}


@dataclass(frozen=True)
class HardScene:
    """Two paths. A snapshot is right if it has two bearings, each within `within_deg` of one."""

    name: str
    array: Array
    apart_deg: tuple[float, float]
    within_deg: float
    least_right: float  # by default; with fewer, the run fails
    snr_db: float = 20.0
    echo: bool = False  # the second is a copy of the first, 3 to 10 dB down
    errors_deg: float = 0.0  # of each channel's phase, and as many nepers of gain
    num_samples: int = 128

    def make(self) -> tuple[NDArray[np.complex64], NDArray[np.float64]]:
        rng, elements = np.random.default_rng(0), self.array.num_elements

        def noise(*shape: int) -> NDArray[np.complex128]:
            return rng.standard_normal((TRIALS, *shape, 2)).view(complex)[..., 0] / np.sqrt(2)

        first = rng.uniform(*((-40, 10) if self.array.is_line else (-180, 180)), TRIALS)
        truth = np.c_[first, first + rng.uniform(*self.apart_deg, TRIALS)]
        signals = np.exp(1j * np.angle(noise(2, self.num_samples))) * 10 ** (self.snr_db / 20)
        if self.echo:
            gain = 10 ** (rng.uniform(-10, -3, (TRIALS, 1)) / 20) * np.exp(1j * np.angle(noise(1)))
            signals[:, 1] = gain * signals[:, 0]
        errors = np.exp(np.radians(self.errors_deg) * np.sqrt(2) * noise(elements, 1))
        x = errors * self.array.steering(truth).swapaxes(1, 2) @ signals
        return (x + noise(elements, self.num_samples)).astype(np.complex64), truth


SCENES = (
    HardScene("Echo, line of 8", LINE, (8, 40), 1, 0.97, echo=True),
    HardScene("The same, 2° errors", LINE, (8, 40), 2, 0.93, echo=True, errors_deg=2),
    HardScene("Echo, circle of 5", CIRCLE, (25, 180), 2, 0.95, echo=True),
    HardScene("Two sources, 5° errors", LINE, (25, 50), 2, 0.95, errors_deg=5),
    HardScene("3° apart at 10 dB", LINE, (3, 3), 1.5, 0.96, snr_db=10),
    HardScene("1° apart at 20 dB", LINE, (1, 1), 0.5, 0.6),
    HardScene("One sample", LINE, (15, 40), 2, 0.95, num_samples=1),
)


def measure(seconds: float = 0.5) -> list[dict[str, Any]]:
    """Every snapshot of these scenes goes through the joint fit, but a few of the close pairs."""
    rows = []
    for scene in SCENES:
        x, truth = scene.make()
        right = {
            name: _share_right(Music(scene.array, **options), x, truth, scene.within_deg)
            for name, options in METHODS.items()
            if scene.array.is_line or name in (DEFAULT, "Textbook MUSIC")
        }
        if right[DEFAULT] < scene.least_right:
            raise RuntimeError(f"{scene.name}: only {right[DEFAULT]:.0%} of snapshots were right")
        baseline, music, batch = NumpyMusic(scene.array, 2), Music(scene.array), x[:BATCH]
        jobs = partial(baseline, batch), partial(music.estimate, batch)
        numpy_s, ours_s = interleaved_s(jobs, seconds)
        speed = {"us_per_snapshot": 1e6 * ours_s / BATCH, "times_numpy": numpy_s / ours_s}
        rows.append({"name": scene.name, "within_deg": scene.within_deg, "right": right, **speed})
    return rows


def table(rows: list[dict[str, Any]]) -> Iterator[str]:
    yield f"{'Both paths right':<24}{''.join(f'{name:>18}' for name in METHODS)}    µs  x NumPy"
    for row in rows:
        shares = (f"{row['right'][m]:.0%}" if m in row["right"] else "-" for m in METHODS)
        yield (
            f"{row['name']:<24}{''.join(f'{share:>18}' for share in shares)}"
            f"{row['us_per_snapshot']:>6.2f}{row['times_numpy']:>9.1f}"
        )


def draw(axes: Axes, rows: list[dict[str, Any]]) -> None:
    height = 0.85 / len(METHODS)
    for i, method in enumerate(METHODS):
        shares = [100 * row["right"].get(method, 0) for row in rows]
        places = np.arange(len(rows)) + (i - (len(METHODS) - 1) / 2) * height
        labels = [
            f"{row['right'][method]:.0%}" if method in row["right"] else "lines only"
            for row in rows
        ]
        bars = axes.barh(places, shares, height, label=method)
        axes.bar_label(bars, labels, padding=2, fontsize="x-small")
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.set(xlabel="Snapshots with both paths right (%)", xlim=(0, 110))
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _share_right(
    music: Music, x: NDArray[np.complex64], truth_deg: NDArray[np.float64], within_deg: float
) -> float:
    result = music.estimate(x, spectrum=False)
    near = np.abs(wrap_deg(result.azimuth_deg[:, :, None] - truth_deg[:, None])) < within_deg
    return float(np.mean(np.all(near.any(axis=1), axis=1) & (result.num_sources == 2)))
