"""Splits pulses from about one direction, and of about one width, into the trains of emitters.

One emitter may hop, so a difference of frequency alone does not part two sets of pulses. Their
timing does: one emitter's pulses never crowd each other, and two emitters' do.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ...dsp.result import Status
from ..association import TrackScore
from ..pulses import PulseWords
from .intervals import LEVEL_GAP, Pri, middle, pri_of, steady_train

# A PDW. Times and widths are in nanoseconds, the former from the list's first word. `serial` counts
# words. `angle_deg` runs anticlockwise from north, or without a heading from boresight.
PULSE = np.dtype(
    [
        (name, float)
        for name in (
            *("serial", "time", "width", "freq_hz", "tolerance_hz", "bandwidth_hz", "sweep_hz"),
            *("power_db", "angle_deg", "sigma_deg", "heading_deg", "status", "cut"),
        )
    ]
)
LEAST_PULSES = 5  # make an emitter
SAME_FREQUENCY = 0.25  # of a pulse's bandwidth
DRIFT = 1e-5  # of its frequency, which a free-running transmitter may wander
LEAST_SPLIT_DEG = 0.5  # an antenna's errors move one emitter's bearing less between its frequencies
MOST_CROWDED = 0.1  # the share of one emitter's pulses that may come too soon after another
UNKNOWN_SIGMA_DEG, MAX_SIGMA_DEG = 1.0, 3.0
HOPPING_SHARE = 0.2  # of the pulses, off the middle frequency, make a hopper
MAX_PARTS_TRIED = 6
# The log-likelihood ratio, against stray pulses, that each PRI after the first gives.
EVIDENCE = {"": 0.0, "irregular": 0.5, "jittered": 1.2}
LEVEL_EVIDENCE = -math.log(2 * LEVEL_GAP)
HOPPER_EVIDENCE = 0.3  # of that without levels, since several emitters together look like a hopper
ECHO_DB, SPUR_DB = 3.0, 10.0  # each is at least this much weaker than its parent
ECHO_SHARE = 0.7  # of a train's pulses must have such a parent
ECHO_PULSES, PARENT_PULSES = 32, 32  # how many are tested, and how far back each one's may be

Pulses = NDArray[Any]  # of PULSE, in order of time
Mask = NDArray[np.bool_]


class Train:
    """Pulses that may be one emitter's."""

    def __init__(self, pulses: Pulses) -> None:
        self.pulses, self.width = pulses, middle(pulses["width"])
        freq_hz = pulses["freq_hz"]
        self._away = np.abs(freq_hz - middle(freq_hz)) > pulses["tolerance_hz"]
        self.hops = np.count_nonzero(self._away) > HOPPING_SHARE * len(pulses)

    @cached_property
    def pri(self) -> Pri:
        """Unless it hops, a pulse on another frequency may be a stray one, and is left out."""
        return pri_of(self.pulses["time"][self.hops | ~self._away], self.width)

    @property
    def confidence(self) -> float:
        pri, count = self.pri, len(self.pulses)
        if pri.kind in EVIDENCE:
            evidence = (count - 2) * EVIDENCE[pri.kind] * (HOPPER_EVIDENCE if self.hops else 1)
        else:
            evidence = ((count - 1) * pri.unbroken - 1 - self.hops) * LEVEL_EVIDENCE
        return float(TrackScore().confidence(evidence))

    def makes_emitter(self, least: int) -> bool:
        is_plain = self.pri.kind == "steady" and not self.hops
        return len(self.pulses) >= least and (is_plain or self.confidence > 0.5)

    def without_strays(self) -> tuple[Train, Pulses]:
        """Unless it hops, its pulses on other frequencies are given apart."""
        if self.hops or not self._away.any():
            return self, self.pulses[:0]
        return Train(self.pulses[~self._away]), self.pulses[self._away]


def as_pulses(words: PulseWords, first_serial: int, origin_ns: int) -> Pulses:
    """Those of the words that have a width, and are no echoes."""
    pulses = np.empty(len(words), PULSE)
    pulses["serial"] = first_serial + np.arange(len(words))
    pulses["time"], pulses["width"] = words.time_ns - origin_ns, words.width_s * 1e9
    pulses["freq_hz"] = np.nan_to_num(words.freq_hz)
    with np.errstate(divide="ignore"):
        pulses["bandwidth_hz"] = np.fmax(words.bandwidth_hz, 1 / words.width_s)
    pulses["tolerance_hz"] = SAME_FREQUENCY * pulses["bandwidth_hz"] + DRIFT * abs(
        pulses["freq_hz"]
    )
    pulses["sweep_hz"] = words.chirp_rate_hz_s * words.width_s
    pulses["angle_deg"] = wrap_deg(words.azimuth_deg - np.nan_to_num(words.heading_deg))
    pulses["sigma_deg"] = np.nan_to_num(words.sigma_deg, nan=UNKNOWN_SIGMA_DEG).clip(
        0, MAX_SIGMA_DEG
    )
    for name in ("power_db", "heading_deg", "status", "cut"):
        pulses[name] = getattr(words, name)
    return pulses[(words.width_s > 0) & (words.status & Status.ECHO == 0)]


def is_echo(pulses: Pulses, recent: Pulses) -> bool:
    """Whether most of these keep one delay after a stronger pulse, among the `recent` of all.

    An echo is on that pulse's frequency. A spur, such as an IQ image, begins while it lasts.
    """
    own = pulses[-ECHO_PULSES:, None]
    places = np.searchsorted(recent["serial"], own["serial"]) + np.arange(-PARENT_PULSES, 3)
    places = places.clip(0, len(recent) - 1)
    delays = own["time"] - recent["time"][places]
    weaker_db, widths = recent["power_db"][places] - own["power_db"], recent["width"][places]
    near = np.abs(recent["freq_hz"][places] - own["freq_hz"]) < recent["bandwidth_hz"][places]
    is_parent = near & (weaker_db > ECHO_DB) | (delays < widths) & (weaker_db > SPUR_DB)
    is_parent &= (delays > -0.1 * widths) & ~np.isin(recent["serial"][places], pulses["serial"])
    rows, columns = np.nonzero(is_parent)
    delays, widths = delays[rows, columns], widths[rows, columns]
    if len(rows) < ECHO_SHARE * len(own):
        return False
    likeliest = np.argmax((np.abs(delays - delays[:, None]) < widths[:, None] / 2).sum(axis=1))
    agree = np.abs(delays - delays[likeliest]) < widths[likeliest] / 2
    return len(set(rows[agree].tolist())) >= ECHO_SHARE * len(own)


def split(pulses: Pulses) -> list[Train]:
    """One train for each emitter, the largest first."""
    trains, waiting = [], [Train(pulses)]
    while waiting:
        train = waiting.pop()
        own = _one_emitter(train) if len(train.pulses) >= 2 * LEAST_PULSES else None
        if own is None:
            trains.append(train)
        else:
            waiting += [Train(train.pulses[own]), Train(train.pulses[~own])]
    return sorted(trains, key=lambda train: -len(train.pulses))


def _one_emitter(train: Train) -> Mask | None:
    """Some of the pulses that are surely not from the emitter of the others."""
    pulses, width, whole = train.pulses, train.width, train.pri
    times, tolerance_hz = pulses["time"], middle(pulses["tolerance_hz"])
    # Two emitters would not take turns on one beat, whatever echoes have done to the bearings.
    if whole.kind == "steady" and np.diff(times).min() > whole.mean / 2:
        return None
    frequencies = list(_runs(pulses["freq_hz"], tolerance_hz))
    side, clear = _bearing_halves(pulses)
    if clear and _interleaves(side) and (len(frequencies) <= 3 or crowds(times, side)):
        return _by_timing(side, times, width)
    tried = [*frequencies, *_runs(np.log(pulses["width"]), 0.04)]
    tried += _runs(np.nan_to_num(pulses["sweep_hz"]), tolerance_hz)
    for own in (side, other_side := ~side, *tried):
        if not _interleaves(own):
            continue
        is_crowded, is_side = crowds(times, own), own is side or own is other_side
        if not is_crowded and (whole.kind in ("steady", "dwell", "sliding") or is_side):
            continue
        pri = pri_of(times[own], width)
        if not (pri.is_regular and pri.unbroken > 0.6):
            continue
        if is_crowded:
            return _by_timing(own, times, width) if is_side else own
        # Two trains whose PRIs are in a simple ratio may keep clear of each other for ever.
        rest = pri_of(times[~own], width)
        if pri.kind == rest.kind == "steady" and abs(pri.mean / rest.mean - 1) > 2 * LEVEL_GAP:
            return own
    if whole.is_regular:
        return None
    steady = steady_train(times, width)
    return steady if steady is not None and _interleaves(steady) else None


def _by_timing(side: Mask, times: NDArray[np.float64], width: float) -> Mask:
    """Bearings that lie close put some pulses on the wrong side, which a steady PRI puts right."""
    steady = steady_train(times, width)
    agrees = steady is not None and abs(np.mean(steady == side) - 0.5) > 0.3
    return steady if steady is not None and agrees and _interleaves(steady) else side


def _runs(values: NDArray[np.float64], gap: float) -> Iterator[Mask]:
    """The largest of the sets into which gaps this wide cut the values; none if there is no gap."""
    ordered = np.sort(values)
    if not (gaps := np.diff(ordered) > gap).any():
        return
    starts = np.flatnonzero(np.append(True, gaps))
    counts = np.diff(starts, append=len(values))
    for i in np.argsort(-counts, kind="stable")[:MAX_PARTS_TRIED].tolist():
        yield (values >= ordered[starts[i]]) & (values <= ordered[starts[i] + counts[i] - 1])


def _bearing_halves(pulses: Pulses) -> tuple[Mask, bool]:
    """The cut that leaves the least scatter on its two sides, and whether they lie well apart."""
    offsets = np.nan_to_num(wrap_deg(pulses["angle_deg"] - pulses["angle_deg"][0]))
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


def crowds(times: NDArray[np.float64], own: Mask) -> bool:
    """Whether the two sets come too soon after each other to be one train."""
    steps = np.diff(times)
    soon = 0.5 * np.partition(steps, len(steps) // 4)[len(steps) // 4]
    crowded = np.count_nonzero((steps <= soon) & (own[1:] != own[:-1]))
    return bool(crowded >= max(2, MOST_CROWDED * min(own.sum(), (~own).sum())))
