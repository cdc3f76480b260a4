"""Two beams beside the plain estimator, in samples a second."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...dsp.music import Music
from ...dsp.scene import Scene
from ...stream.beams import Beamformer
from .estimator import LINE, interleaved_s

ANGLES_DEG, SAMP_RATE = (-35.0, 30.0), 56e6
CHUNK_SAMPLES, SNAPSHOT_SAMPLES = 1 << 18, 128  # a chunk lasts 5 ms
LEAST_SINR_DB = 18.0  # 10 dB at each of 8 elements makes 19


def measure(seconds: float = 1.5) -> dict[str, Any]:
    """Both take the same samples of two 10 dB emitters, a chunk at a time."""
    scene = Scene(LINE, ANGLES_DEG, SAMP_RATE)
    x = scene.samples(CHUNK_SAMPLES)
    snapshots = scene.snapshots(CHUNK_SAMPLES // SNAPSHOT_SAMPLES, SNAPSHOT_SAMPLES)
    music, beamformer = Music(LINE, len(ANGLES_DEG)), Beamformer(LINE)
    beamformer.point(ANGLES_DEG)
    first = Scene(LINE, ANGLES_DEG[0], SAMP_RATE, noise=False).samples(CHUNK_SAMPLES)[0]
    error = beamformer.beams(x, ANGLES_DEG)[0] - first
    if (sinr_db := 10 * np.log10(np.var(first) / np.mean(np.abs(error) ** 2))) < LEAST_SINR_DB:
        raise RuntimeError(f"the beam has {sinr_db:.1f} dB, expected {LEAST_SINR_DB:g} or more")
    jobs = [lambda: beamformer.feed(x), lambda: music.estimate(snapshots)]
    beams_s, estimator_s = interleaved_s(jobs, seconds)
    return {
        "beams_hz": CHUNK_SAMPLES / beams_s,
        "estimator_hz": CHUNK_SAMPLES / estimator_s,
        "ratio": estimator_s / beams_s,
    }


def table(f: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Two beams: {f['beams_hz'] / 1e6:.0f} MS/s on each of 8 antennas, "
        f"{f['ratio']:.2f} x the plain estimator's rate"
    )
