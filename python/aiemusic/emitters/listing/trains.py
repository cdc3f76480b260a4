"""Splits pulses from about one direction, and of about one width, into the trains of emitters.

One emitter may hop, so a difference of frequency alone does not part two sets of pulses. Their
timing does: one emitter's pulses never crowd each other, and two emitters' do.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ...dsp.result import Status
from ..pulses import PulseWords
from .intervals import LEVEL_GAP, interval_of, middle, steady_train

# Times and widths are in nanoseconds, the former from the list's first word. `serial` counts words.
PULSE = np.dtype(
    [
        (name, float)
        for name in (
            *("serial", "time", "width", "freq_hz", "bandwidth_hz", "sweep_hz", "power_db"),
            *("azimuth_deg", "sigma_deg", "cut"),
        )
    ]
)
LEAST_PULSES = 5  # make an emitter
SAME_FREQUENCY = 0.25  # of a pulse's bandwidth
DRIFT = 1e-5  # of its frequency, which a free-running transmitter may wander
LEAST_SPLIT_DEG = 0.5  # an antenna's errors move one emitter's bearing less between its frequencies
MOST_CROWDED = 0.1  # the share of one emitter's pulses that may come too soon after another
UNKNOWN_SIGMA_DEG = 1.0
MAX_PARTS_TRIED = 6

Pulses = NDArray[Any]  # of PULSE, in order of time
Mask = NDArray[np.bool_]


def as_pulses(words: PulseWords, first_serial: int, origin_ns: int) -> Pulses:
    """Those of the words that have a bearing, and are no echoes."""
    pulses = np.empty(len(words), PULSE)
    pulses["serial"] = first_serial + np.arange(len(words))
    pulses["time"], pulses["width"] = words.time_ns - origin_ns, words.width_s * 1e9
    pulses["freq_hz"] = np.nan_to_num(words.freq_hz)
    pulses["bandwidth_hz"] = np.fmax(words.bandwidth_hz, 1 / words.width_s)
    pulses["sweep_hz"] = words.chirp_rate_hz_s * words.width_s
    pulses["sigma_deg"] = np.nan_to_num(words.sigma_deg, nan=UNKNOWN_SIGMA_DEG)
    for name in ("power_db", "azimuth_deg", "cut"):
        pulses[name] = getattr(words, name)
    direct = words.status & Status.ECHO == 0
    return pulses[np.isfinite(words.azimuth_deg) & (words.width_s > 0) & direct]


def frequency_tolerance_hz(pulses: Pulses) -> float:
    return SAME_FREQUENCY * middle(pulses["bandwidth_hz"]) + DRIFT * abs(pulses["freq_hz"][0])


def split(pulses: Pulses) -> list[Pulses]:
    """One part for each emitter, the largest first."""
    parts, waiting = [], [pulses]
    while waiting:
        pulses = waiting.pop()
        own = _one_emitter(pulses) if len(pulses) >= 2 * LEAST_PULSES else None
        if own is None:
            parts.append(pulses)
        else:
            waiting += [pulses[own], pulses[~own]]
    return sorted(parts, key=len, reverse=True)


def _one_emitter(pulses: Pulses) -> Mask | None:
    """Some of the pulses that are surely not from the emitter of the others."""
    times, width = pulses["time"], middle(pulses["width"])
    frequencies = list(_runs(pulses["freq_hz"], frequency_tolerance_hz(pulses)))
    side, clear = _bearing_halves(pulses)
    if clear and len(frequencies) <= 3 and _interleaves(side):
        return side
    whole = interval_of(times, width)
    tried = [*frequencies, *_runs(np.log(pulses["width"]), 0.04)]
    tried += _runs(np.nan_to_num(pulses["sweep_hz"]), frequency_tolerance_hz(pulses))
    for own in (*tried, side, ~side):
        if not _interleaves(own):
            continue
        interval = interval_of(times[own], width)
        if not (interval.is_regular and interval.unbroken > 0.6):
            continue
        if _crowds(times, own):
            return own
        # Two trains whose intervals are in a simple ratio may keep clear of each other for ever.
        rest = interval_of(times[~own], width)
        ratio = interval.mean / rest.mean
        unlike = interval.kind == rest.kind == "steady" and abs(ratio - 1) > 2 * LEVEL_GAP
        if unlike and whole.kind != "steady":
            return own
    if whole.is_regular:
        return None
    train = steady_train(times, width)
    return train if train is not None and _interleaves(train) else None


def _runs(values: NDArray[np.float64], gap: float) -> Iterator[Mask]:
    """The largest of the sets into which gaps this wide cut the values; none if there is no gap."""
    ordered = np.sort(values)
    starts = np.flatnonzero(np.r_[True, np.diff(ordered) > gap])
    counts = np.diff(starts, append=len(values))
    for i in np.argsort(-counts, kind="stable")[: MAX_PARTS_TRIED * (len(starts) > 1)].tolist():
        yield (values >= ordered[starts[i]]) & (values <= ordered[starts[i] + counts[i] - 1])


def _bearing_halves(pulses: Pulses) -> tuple[Mask, bool]:
    """The cut that leaves the least scatter on its two sides, and whether they lie well apart."""
    offsets = wrap_deg(pulses["azimuth_deg"] - pulses["azimuth_deg"][0])
    ordered, count = np.sort(offsets - offsets.mean()), len(offsets)
    below = np.arange(1, count)
    apart = -np.cumsum(ordered)[:-1] * count / (below * (count - below))
    explained = apart**2 * below * (count - below) / count
    cut = int(explained.argmax())
    scatter = np.sqrt(max(0, ordered @ ordered - explained[cut]) / count)
    return offsets - offsets.mean() <= ordered[cut], apart[cut] > max(LEAST_SPLIT_DEG, 6 * scatter)


def _interleaves(own: Mask) -> bool:
    """Whether both sets are large enough, and go on side by side rather than in turn."""
    smaller = min(np.count_nonzero(own), np.count_nonzero(~own))
    return bool(smaller >= LEAST_PULSES and np.count_nonzero(own[1:] != own[:-1]) >= smaller / 2)


def _crowds(times: NDArray[np.float64], own: Mask) -> bool:
    steps = np.diff(times)
    soon = 0.5 * np.partition(steps, len(steps) // 4)[len(steps) // 4]
    crowded = np.count_nonzero((steps <= soon) & (own[1:] != own[:-1]))
    return bool(crowded >= max(2, MOST_CROWDED * min(own.sum(), (~own).sum())))
