"""The tracker's cost beside that of the estimator that feeds it."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.scene import Scene
from ...emitters.tracking import Tracker
from ...stream.report import Report

ANGLES_DEG = (-20.0, 35.0)
BATCH, BATCHES, SNAPSHOT_S = 256, 1024, 1e-6


def measure(rounds: int = 5) -> dict[str, Any]:
    """Snapshots a second of one thread's time, each the best of `rounds` interleaved runs."""
    array = Array.ula(8)
    music, x = Music(array, len(ANGLES_DEG)), Scene(array, ANGLES_DEG, 128e6).snapshots(BATCH)
    unknown = np.full(BATCH, np.nan)
    estimator_s, tracker_s = [], []
    for _ in range(rounds):
        tracker, spent_s = Tracker(), np.zeros(2)
        for rows in np.arange(BATCHES * BATCH).reshape(BATCHES, BATCH):
            start_s = time.thread_time()
            result = music.estimate(x, spectrum=False)
            middle_s = time.thread_time()
            time_s = rows.astype(float) * SNAPSHOT_S
            tracker.update(Report(result, rows, rows * 128, time_s, unknown, unknown))
            spent_s += middle_s - start_s, time.thread_time() - middle_s
        found = sorted(track.azimuth_deg for track in tracker.tracks)
        if len(found) != len(ANGLES_DEG) or not np.allclose(found, ANGLES_DEG, atol=0.05):
            raise RuntimeError(f"the tracker found {found}, expected {ANGLES_DEG}")
        estimator_s.append(spent_s[0])
        tracker_s.append(spent_s[1])
    return {
        "estimator_hz": BATCHES * BATCH / min(estimator_s),
        "tracker_hz": BATCHES * BATCH / min(tracker_s),
        "ratio": min(estimator_s) / min(tracker_s),
    }


def table(f: dict[str, Any]) -> Iterator[str]:
    yield "Tracker: {tracker_hz:,.0f} snapshots/s, {ratio:.1f} x the estimator's rate".format(**f)
