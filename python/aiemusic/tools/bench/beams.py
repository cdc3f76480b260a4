"""Two beams beside the plain estimator, in samples a second."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...dsp.music import Music
from ...dsp.scene import Scene
from ...stream.beams import Beamformer
from .estimator import LINE, interleaved_s

ANGLES_DEG, SAMP_RATE = (-35.0, 30.0), 56e6
NUM_SAMPLES, SNAPSHOT_SAMPLES = 1 << 18, 128
CHUNK_SAMPLES = NUM_SAMPLES, 1 << 13  # as from a file, and as in a flowgraph
LEAST_SINR_DB = 18.0  # 10 dB at each of 8 elements makes 19


def measure(seconds: float = 1.5) -> dict[str, Any]:
    """Both take the same samples of two 10 dB emitters, a chunk at a time."""
    scene = Scene(LINE, ANGLES_DEG, SAMP_RATE)
    x = scene.samples(NUM_SAMPLES)
    snapshots = scene.snapshots(NUM_SAMPLES // SNAPSHOT_SAMPLES, SNAPSHOT_SAMPLES)
    music, beamformer = Music(LINE, len(ANGLES_DEG)), Beamformer(LINE, samp_rate=SAMP_RATE)
    beamformer.point(ANGLES_DEG)
    first = Scene(LINE, ANGLES_DEG[0], SAMP_RATE, noise=False).samples(NUM_SAMPLES)[0]
    error = beamformer.beams(x, ANGLES_DEG)[0] - first
    if (sinr_db := 10 * np.log10(np.var(first) / np.mean(np.abs(error) ** 2))) < LEAST_SINR_DB:
        raise RuntimeError(f"the beam has {sinr_db:.1f} dB, expected {LEAST_SINR_DB:g} or more")
    cases = []
    for size in CHUNK_SAMPLES:
        count = NUM_SAMPLES // size
        jobs = [
            partial(_each, beamformer.feed, np.split(x, count, axis=1)),
            partial(_each, music.estimate, np.split(snapshots, count)),
        ]
        beams_s, estimator_s = interleaved_s(jobs, seconds / len(CHUNK_SAMPLES))
        ratio = estimator_s / beams_s
        cases.append({"chunk_samples": size, "beams_hz": NUM_SAMPLES / beams_s, "ratio": ratio})
    return {"cases": cases}


def table(f: dict[str, Any]) -> Iterator[str]:
    for case in f["cases"]:
        yield (
            f"Two beams, chunks of {case['chunk_samples']:,}: {case['beams_hz'] / 1e6:.0f} MS/s "
            f"on each of 8 antennas, {case['ratio']:.2f} x the plain estimator's rate"
        )


def _each(job: Callable[[Any], object], chunks: list[Any]) -> None:
    for chunk in chunks:
        job(chunk)
