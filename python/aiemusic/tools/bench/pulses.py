"""Pulse words and their sorting, beside the plain estimator on a clean scene of two sources."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.scene import Emitter, Scene
from ...emitters.listing import EmitterList
from ...emitters.pulses import PulseWords
from ...emitters.survey.analyser import PulseAnalyser

RATE, PERIOD, WIDTH = 40e6, 1000, 100  # the last two in samples
# The scene repeats after a chunk, which stays in the cache as a radio's buffer does.
CHUNK, CHUNKS, SNAPSHOT = 64_000, 128, 128
RADAR_DEG, JAMMER_DEG = -25.0, 10.0
JAMMERS = {"CW": {"waveform": "tone", "freq_offset_hz": 5e6}, "noise": {}}


def measure(rounds: int = 3) -> dict[str, Any]:
    """Samples a second of one thread's time, each the best of `rounds` interleaved runs."""
    return {name: _case(jammer, rounds) for name, jammer in JAMMERS.items()}


def _case(jammer: dict[str, Any], rounds: int) -> dict[str, float]:
    array = Array.ula(8, freq_hz=3e9)
    timing = {"pulse_width_s": WIDTH / RATE, "period_s": PERIOD / RATE, "start_s": 300 / RATE}
    radar = Emitter(RADAR_DEG, 15, -8e6, "pulse", **timing)  # type: ignore[arg-type]
    scene = Scene(array, [radar, Emitter(JAMMER_DEG, 40, **jammer)], RATE)
    x, music = scene.samples(CHUNK), Music(Array.ula(8), 2)
    snapshots = Scene(music.array, [-20, 35], RATE).snapshots(CHUNK // SNAPSHOT, SNAPSHOT)
    estimator_s, words_s = [], []
    for _ in range(rounds):
        analyser, emitters = PulseAnalyser(array, RATE), EmitterList()
        start_s = time.thread_time()
        parts = [emitters.feed(analyser.feed(x)) for _ in range(CHUNKS)]
        parts += [emitters.feed(analyser.flush()), emitters.flush()]
        middle_s = time.thread_time()
        for _ in range(CHUNKS):
            music.estimate(snapshots, spectrum=False)
        words_s.append(middle_s - start_s)
        estimator_s.append(time.thread_time() - middle_s)
        _check(PulseWords.concatenate(parts), emitters)
    return {
        "estimator_hz": CHUNK * CHUNKS / min(estimator_s),
        "words_hz": CHUNK * CHUNKS / min(words_s),
        "ratio": min(estimator_s) / min(words_s),
    }


def _check(words: PulseWords, emitters: EmitterList) -> None:
    sent = CHUNK * CHUNKS // PERIOD
    right = (np.abs(words.sample_index % PERIOD - 300) <= 3) & (words.emitter > 0)
    right &= np.abs(words.azimuth_deg - RADAR_DEG) < 1
    if not np.count_nonzero(right) == len(words) == sent:
        raise RuntimeError(f"{right.sum()} of {len(words)} pulse words are right; {sent} were sent")
    found = sorted(row.azimuth_deg for row in emitters.emitters)
    if len(found) != 2 or not np.allclose(found, [RADAR_DEG, JAMMER_DEG], atol=0.2):
        raise RuntimeError(f"the list has emitters at {found}")


def table(figures: dict[str, Any]) -> Iterator[str]:
    for name, f in figures.items():
        yield (
            f"Pulse words and sorting, beside a {name} jammer: {f['words_hz'] / 1e6:.1f} MS/s, "
            f"1/{1 / f['ratio']:.1f} of the estimator's rate"
        )
