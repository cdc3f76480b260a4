"""Signals 30% wide, each steered at its own frequency, beside the plain estimator's rate."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.scene import Emitter, Scene
from .estimator import interleaved_s

ARRAY, SAMP_RATE = Array.ula(8, freq_hz=1e9), 300e6
BATCH, NUM_SAMPLES, SNR_DB = 1024, 128, 20.0
CASES = {"one signal": [40.0], "two signals": [-20.0, 33.0]}
WITHIN_DEG, LEAST_RIGHT = 0.5, 0.98


def measure(seconds: float = 1.0) -> dict[str, Any]:
    figures = {}
    for name, truth_deg in CASES.items():
        emitters, jobs = [Emitter(angle, snr_db=SNR_DB) for angle in truth_deg], []
        # Without a carrier, the simulator gives the same scene no delays across the array.
        for array, samp_rate in ((ARRAY, SAMP_RATE), (Array.ula(8), None)):
            x = Scene(array, emitters, SAMP_RATE).snapshots(BATCH, NUM_SAMPLES)
            jobs.append(partial(Music(array, samp_rate=samp_rate).estimate, x))
            result = jobs[-1]()
            close = np.abs(result.azimuth_deg[:, : len(truth_deg)] - truth_deg) < WITHIN_DEG
            right = np.mean(close.all(axis=1) & (result.num_sources == len(truth_deg)))
            if right < LEAST_RIGHT:
                raise RuntimeError(f"{name}: only {right:.0%} of the snapshots are right")
        wide_s, plain_s = interleaved_s(jobs, seconds)
        figures[name] = {"samples_per_s": BATCH * NUM_SAMPLES / wide_s, "ratio": plain_s / wide_s}
    return figures


def table(figures: dict[str, Any]) -> Iterator[str]:
    for name, f in figures.items():
        yield (
            f"30% wide, {name}: {f['samples_per_s'] / 1e6:.1f} MS/s a channel, "
            f"1/{1 / f['ratio']:.1f} of the plain estimator's rate"
        )
