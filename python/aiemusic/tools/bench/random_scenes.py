"""Default settings on scenes that nobody chose: how often they are right, and how fast.

Each seed draws an array, a tuning, emitters with their echoes, a receiver and a snapshot length.
The peers are told the number of emitters; `Music` is told only the sample rate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.constants import speed_of_light

from ...dsp.geometry import Array, wrap_deg
from ...dsp.music import Music
from ...dsp.result import Status
from ...dsp.scene import Echo, Emitter, Scene
from .baseline import PEER_NAMES, peers
from .estimator import interleaved_s

if TYPE_CHECKING:  # tests draw these scenes on processors that have no Matplotlib
    from matplotlib.axes import Axes

NUM_SCENES, SCENE_SAMPLES = 150, 1 << 16
WITHIN_DEG, APART_DEG = 5.0, 25.0  # a bearing from its emitter, and emitters from each other
NAMES = {"music": "Music", **PEER_NAMES}
# The carrier and the sample rate of common radios.
TUNINGS_HZ = (162e6, 1e6), (434e6, 2.4e6), (868e6, 2.4e6), (1.6e9, 10e6), (2.45e9, 40e6)
WAVEFORMS = "noise", "tone", "bpsk", "chirp", "fm"


@dataclass(frozen=True)
class Score:
    """Shares of a scene's snapshots.

    Attributes:
        right: each emitter has one bearing within WITHIN_DEG, and no other passes for an emitter.
        wrong_unflagged: a bearing with no flag is further than that from every emitter, and
            further than three of its own sigmas.
    """

    right: float
    wrong_unflagged: float


def random_scene(seed: int) -> tuple[Scene, int]:
    """The scene, and the length of its snapshots."""
    rng = np.random.default_rng(seed)
    carrier_hz, samp_rate = rng.choice(TUNINGS_HZ).tolist()
    array = _array(rng, carrier_hz)
    reach_deg = 60 if array.is_line else 180
    count = rng.integers(1, min(3, array.num_elements // 2), endpoint=True)
    azimuths_deg: list[float] = []
    while len(azimuths_deg) < count:
        azimuth_deg = rng.uniform(-reach_deg, reach_deg)
        if all(abs(wrap_deg(azimuth_deg - other)) > APART_DEG for other in azimuths_deg):
            azimuths_deg.append(azimuth_deg)
    emitters = [_emitter(rng, azimuth_deg, reach_deg, samp_rate) for azimuth_deg in azimuths_deg]
    scene = Scene(array, emitters, samp_rate, seed, **_receiver(rng, emitters))
    return scene, int(rng.choice([128, 256, 1024, 4096]))


def _array(rng: Generator, carrier_hz: float) -> Array:
    """A line, a circle, or a circle whose antennas stand up to a tenth of a wave out of place."""
    size, spacing = int(rng.choice([4, 5, 8, 8, 16])), rng.uniform(0.3, 0.48)
    shape = rng.choice(["line", "circle", "irregular"], p=[0.4, 0.4, 0.2])
    if shape == "line":
        return Array.ula(size, spacing, freq_hz=carrier_hz)
    radius = spacing / (2 * np.sin(np.pi / size))
    circle = Array.uca(size, freq_hz=carrier_hz, radius_wavelengths=radius)
    if shape == "circle":
        return circle
    shifts_m = rng.uniform(-0.1, 0.1, (size, 3)) * [1, 1, 0] * circle.wavelength_m
    return Array(circle.positions_m + shifts_m, carrier_hz)


def _emitter(rng: Generator, azimuth_deg: float, reach_deg: float, samp_rate: float) -> Emitter:
    """It fills 1 to 50% of the band, and has up to two echoes from paths up to 100 m longer."""
    width = 10 ** rng.uniform(-2, np.log10(0.5))
    echoes = [
        Echo(
            rng.uniform(-reach_deg, reach_deg),
            gain_db=rng.uniform(-20, -6),
            phase_deg=rng.uniform(0, 360),
            delay_samples=rng.uniform(0, 100) / speed_of_light * samp_rate,
        )
        for _ in range(rng.integers(3))
    ]
    return Emitter(
        azimuth_deg,
        snr_db=rng.uniform(5, 35),
        freq_offset_hz=rng.uniform(-0.4, 0.4) * (1 - width / 0.8) * samp_rate,
        waveform=str(rng.choice(WAVEFORMS)),
        bandwidth_hz=width * samp_rate,
        echoes=echoes,
    )


def _receiver(rng: Generator, emitters: list[Emitter]) -> dict[str, Any]:
    """Calibration leaves errors in all. Half have zero-IF mixers, and one in ten is overdriven."""
    errors = {"gain_error_db": rng.uniform(0, 0.3), "phase_error_deg": rng.uniform(0, 2)}
    if rng.random() < 0.5:
        errors |= {
            "iq_gain_error_db": rng.uniform(0, 0.3),
            "iq_phase_error_deg": rng.uniform(0, 2),
            "dc_offset": rng.uniform(0, 1),
        }
    if rng.random() < 0.1:
        rms = np.sqrt(sum(10 ** (emitter.snr_db / 10) for emitter in emitters))
        errors["full_scale"] = rng.uniform(0.8, 1.5) * rms
    return errors


def score(
    truth_deg: NDArray[np.float64],
    azimuth_deg: NDArray[Any],
    flags: NDArray[np.uint32] | int = 0,
    sigma_deg: NDArray[np.float32] | float = 0.0,
) -> Score:
    """`azimuth_deg`, and any flags and sigmas, are (snapshots, bearings)."""
    claimed = np.isfinite(azimuth_deg) & (flags & int(Status.ECHO | Status.AT_DC) == 0)
    error_deg = np.abs(wrap_deg(azimuth_deg[..., None] - truth_deg))
    found = (claimed[..., None] & (error_deg < WITHIN_DEG)).any(axis=1)
    right = found.all(axis=1) & (claimed.sum(axis=1) == len(truth_deg))
    wrong = claimed & (flags == 0) & (error_deg.min(axis=2) >= np.fmax(WITHIN_DEG, 3 * sigma_deg))
    return Score(float(right.mean()), float(wrong.any(axis=1).mean()))


def measure(num_scenes: int = NUM_SCENES) -> dict[str, Any]:
    """Each scene counts alike. A speed is times NumPy's on the same scene."""
    scenes = [_measure_scene(seed) for seed in range(num_scenes)]
    methods = {}
    for key in NAMES:
        if not all(key in scene for scene in scenes):
            continue
        speeds = [scene["numpy"]["us"] / scene[key]["us"] for scene in scenes]
        methods[key] = {
            "right": float(np.mean([scene[key]["right"] for scene in scenes])),
            "wrong_unflagged": float(np.mean([scene[key]["wrong_unflagged"] for scene in scenes])),
            "median_times_numpy": float(np.median(speeds)),
            "slowest_tenth_times_numpy": float(np.percentile(speeds, 10)),
            "times_numpy": speeds,
        }
    return {"methods": methods, "scenes": scenes}


def _measure_scene(seed: int) -> dict[str, Any]:
    scene, num_samples = random_scene(seed)
    x, truth_deg = scene.snapshots(SCENE_SAMPLES // num_samples, num_samples), scene.azimuth_deg(0)
    music = Music(scene.array, samp_rate=scene.samp_rate)
    result = music.estimate(x)
    others = peers(scene.array, len(truth_deg))
    scores = {
        "music": score(truth_deg, result.azimuth_deg, result.source_status, result.sigma_deg),
        **{key: score(truth_deg, peer(x)) for key, peer in others.items()},
    }
    jobs = [partial(peer, x) for peer in others.values()]
    times_s = interleaved_s([partial(music.estimate, x), *jobs], 0)
    return {"seed": seed, "elements": x.shape[1], "samples": num_samples} | {
        key: vars(scores[key]) | {"us": 1e6 * taken_s / len(x)}
        for key, taken_s in zip(scores, times_s, strict=True)
    }


def table(figures: dict[str, Any]) -> Iterator[str]:
    title = f"{len(figures['scenes'])} random scenes"
    yield f"{title:<20}   right  wrong, no flag  x NumPy: median  slowest tenth"
    for key, m in figures["methods"].items():
        yield (
            f"{NAMES[key]:<20}{m['right']:>8.1%}{m['wrong_unflagged']:>16.1%}"
            f"{m['median_times_numpy']:>17.2f}{m['slowest_tenth_times_numpy']:>15.2f}"
        )
    yield "The peers are told the number of emitters, and have no flags."


def draw(axes: "Axes", figures: dict[str, Any]) -> None:
    colours = {"music": "C0", "numpy": "C7", "eigen": "C1"}
    for key, m in figures["methods"].items():
        label = f"{NAMES[key]}: {m['right']:.0%} right, {m['wrong_unflagged']:.0%} wrong unflagged"
        speeds = np.sort(m["times_numpy"])
        axes.semilogy(np.linspace(0, 100, len(speeds)), speeds, colours[key], label=label)
    axes.set(xlabel="Random scenes, from the slowest (%)", ylabel="Speed (times NumPy)")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
