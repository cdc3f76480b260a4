"""Sorts blocks of pulses to the emitters that are known, and finds new ones in the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ..subbands import MAX_SIGMA_DEG, bearing_gate_deg, mean_bearing_deg
from .intervals import Interval, interval_of, middle, timing_error
from .row import ListedEmitter
from .scan import Envelope
from .trains import LEAST_PULSES, PULSE, Pulses, frequency_tolerance_hz, split

HISTORY_PULSES = 512  # of each emitter
RECENT_PULSES, RECENT_NS = 64, 0.5e9  # its bearing is from at most these
MAX_UNSORTED, UNSORTED_NS = 1024, 30e9  # how many pulses wait for others like them, and how long
LEAST_IRREGULAR = 16  # pulses make an emitter if their times show no pattern
GATE = 4.0  # standard deviations, in bearing or in width
WIDTH_SPREAD = 0.08  # of its logarithm
BEARING_SPREAD_DEG = 0.15  # at the least
TURN_DEG_NS, MAX_TURN_DEG = 1e-9, 1.0  # what is added to that while an emitter is silent
HOPPING_SHARE = 0.1  # of the pulses, off the commonest frequency, make a hopper
# Costs, beside the squared distances in bearing and width. A hopper explains any frequency, so it
# yields to an emitter that stays on the pulse's.
HOPPER_COST, SWEEP_COST, OFF_BEAT_COST = 6.0, 9.0, 4.0
REVIEW_PULSES, REVIEW_NS = 4096, 2e9  # after which an emitter is tested again for being two

Labels = Callable[[Pulses, int], None]


class PulsedEmitter:
    def __init__(self, identity: int, pulses: Pulses) -> None:
        self.identity, self.count = identity, 0
        self.history, self.envelope = pulses[:0], Envelope()
        self.first = self.last = float(pulses["time"][0])
        self.low_hz, self.high_hz = math.inf, -math.inf
        self.add(pulses)
        self.review()

    def add(self, pulses: Pulses) -> None:
        history = np.concatenate([self.history, pulses])
        if len(self.history) and pulses["serial"][0] < self.history["serial"][-1]:
            history = history[np.argsort(history["serial"])]
        self.count += len(pulses)
        self.envelope.add(pulses["time"], pulses["power_db"])
        self.first = min(self.first, float(pulses["time"][0]))
        self.describe(history[-HISTORY_PULSES:])

    def describe(self, history: Pulses) -> None:
        self.history, self.last = history, float(history["time"][-1])
        recent = history[-RECENT_PULSES:]
        lately = recent[recent["time"] >= self.last - RECENT_NS]
        weights = 1 / (lately["sigma_deg"] ** 2 + 1e-6)
        self.azimuth_deg = mean_bearing_deg(lately["azimuth_deg"], weights)
        self.width, self.freq_hz = middle(recent["width"]), middle(recent["freq_hz"])
        self.sweep_hz = middle(recent["sweep_hz"])
        self.tolerance_hz = frequency_tolerance_hz(recent)
        away = np.abs(history["freq_hz"] - self.freq_hz) > self.tolerance_hz
        self.hops = np.count_nonzero(away) > HOPPING_SHARE * len(history)
        if self.hops:
            self.low_hz = min(self.low_hz, float(history["freq_hz"].min()))
            self.high_hz = max(self.high_hz, float(history["freq_hz"].max()))
        else:
            self.low_hz = self.high_hz = self.freq_hz

    def review(self) -> None:
        self.interval = self.measure_interval()
        self.reviewed = self.count, self.last

    @property
    def is_due(self) -> bool:
        count, time = self.reviewed
        return self.count >= count + min(count, REVIEW_PULSES) or self.last > time + REVIEW_NS

    def measure_interval(self) -> Interval:
        return interval_of(self.history["time"], self.width)

    def cost(self, pulses: Pulses) -> NDArray[np.float64]:
        """How unlike its own each of these is; infinite for one that cannot be."""
        silent = np.abs(pulses["time"] - self.last)
        spread = BEARING_SPREAD_DEG + np.minimum(TURN_DEG_NS * silent, MAX_TURN_DEG)
        variance = spread**2 + np.minimum(pulses["sigma_deg"], MAX_SIGMA_DEG) ** 2
        apart = np.abs(pulses["azimuth_deg"] - self.azimuth_deg)
        bearing = np.minimum(apart, 360 - apart) ** 2 / variance
        width = np.log(pulses["width"] / self.width) / WIDTH_SPREAD
        width = np.maximum(width, -width * (1 - pulses["cut"])) ** 2
        off_hz = np.abs(pulses["freq_hz"] - (self.low_hz + self.high_hz) / 2)
        # A pulse that was cut has the frequency of the part that is left.
        near_hz = self.tolerance_hz * (1 + 2 * pulses["cut"]) + 1.5 * (self.high_hz - self.low_hz)
        cost = bearing + width + (HOPPER_COST if self.hops else (off_hz / self.tolerance_hz) ** 2)
        cost += SWEEP_COST * (np.abs(pulses["sweep_hz"] - self.sweep_hz) > self.tolerance_hz)
        if self.interval.kind == "steady":
            beats = silent / self.interval.mean
            error = 4 * timing_error(self.interval.mean, self.width) / self.interval.mean
            cost += OFF_BEAT_COST * ((np.abs(beats - np.rint(beats)) > error) - 0.5)
        return np.where((np.maximum(bearing, width) < GATE**2) & (off_hz < near_hz), cost, np.inf)

    def could_send(self, pulses: Pulses) -> bool:
        """Whether these are its own on a new frequency, or after a turn."""
        weights = 1 / (pulses["sigma_deg"] ** 2 + 1e-6)
        apart_deg = wrap_deg(mean_bearing_deg(pulses["azimuth_deg"], weights) - self.azimuth_deg)
        if abs(apart_deg) > bearing_gate_deg(middle(pulses["sigma_deg"]), 0):
            return False
        if abs(math.log(middle(pulses["width"]) / self.width)) > GATE * WIDTH_SPREAD:
            return False
        pause = pulses["time"][0] - self.last
        moved = abs(middle(pulses["freq_hz"]) - self.freq_hz) > self.tolerance_hz
        if moved and not self.hops and pause > 32 * self.interval.mean:
            return False
        both = np.concatenate([self.history, pulses[:HISTORY_PULSES]])
        both = both[np.argsort(both["serial"])]
        return interval_of(both["time"], self.width).is_regular and len(split(both)) == 1

    def row(self, origin_ns: int) -> ListedEmitter:
        interval, recent = self.measure_interval(), self.history[-RECENT_PULSES:]
        scan_period, beam_db = self.envelope.scan(interval.mean)
        return ListedEmitter(
            emitter=self.identity,
            kind="pulsed",
            azimuth_deg=self.azimuth_deg,
            sigma_deg=middle(recent["sigma_deg"]),
            freq_hz=(self.low_hz + self.high_hz) / 2,
            freq_low_hz=self.low_hz,
            freq_high_hz=self.high_hz,
            bandwidth_hz=middle(recent["bandwidth_hz"]),
            power_db=beam_db if scan_period > 0 else middle(recent["power_db"]),
            first_ns=origin_ns + int(self.first),
            last_ns=origin_ns + int(self.last),
            num_pulses=self.count,
            width_s=self.width / 1e9,
            interval_s=interval.mean / 1e9,
            interval_kind=interval.kind,
            levels_s=tuple(level / 1e9 for level in interval.levels),
            jitter_s=interval.jitter / 1e9,
            scan_period_s=scan_period / 1e9,
        )


class PulseSorter:
    """`label(pulses, identity)` hears of each decision. A later one overrides an earlier one."""

    def __init__(self, identities: Iterator[int], label: Labels, max_emitters: int) -> None:
        self.emitters: list[PulsedEmitter] = []
        self._identities, self._label, self._max_emitters = identities, label, max_emitters
        self._unsorted = np.empty(0, PULSE)

    def sort(self, pulses: Pulses, least: int = LEAST_PULSES) -> None:
        """`least` like pulses make a new emitter."""
        left = self._assign(pulses, self.emitters)
        if len(left) or least < LEAST_PULSES:
            pool = np.concatenate([self._unsorted, left])[-MAX_UNSORTED - len(left) :]
            pool = pool[np.abs(pool["time"] - pool["time"][-1:]) < UNSORTED_NS]
            self._unsorted = self._discover(pool, least)[-MAX_UNSORTED:]
        for emitter in [emitter for emitter in self.emitters if emitter.is_due]:
            own, *others = split(emitter.history)
            if others:
                emitter.count -= sum(map(len, others))
                emitter.low_hz, emitter.high_hz = math.inf, -math.inf
                emitter.describe(own)
            emitter.review()
            for part in others:
                self._found(part, [other for other in self.emitters if other is not emitter])

    def _assign(self, pulses: Pulses, emitters: list[PulsedEmitter]) -> Pulses:
        """Gives back those that fit none."""
        if not (emitters and len(pulses)):
            return pulses
        costs = np.array([emitter.cost(pulses) for emitter in emitters])
        best = np.where(np.isfinite(costs.min(axis=0)), costs.argmin(axis=0), -1)
        for index in np.unique(best[best >= 0]).tolist():
            own = pulses[best == index]
            emitters[index].add(own)
            self._label(own, emitters[index].identity)
        return pulses[best < 0]

    def _discover(self, pool: Pulses, least: int) -> Pulses:
        """Takes the densest knot of bearing and width first. Gives back what makes no emitter."""
        refused = [pool[:0]]
        while len(pool) >= least:
            centres = pool[:: 1 + len(pool) // 32, None]
            apart_deg = np.abs(pool["azimuth_deg"] - centres["azimuth_deg"])
            gate_deg = bearing_gate_deg(pool["sigma_deg"], centres["sigma_deg"])
            near = np.minimum(apart_deg, 360 - apart_deg) < gate_deg
            near &= np.abs(np.log(pool["width"] / centres["width"])) < GATE * WIDTH_SPREAD
            knot = near[np.count_nonzero(near, axis=1).argmax()]
            if np.count_nonzero(knot) < least:
                break
            parts, pool, found = split(pool[knot]), pool[~knot], []
            for part in parts:
                regular = interval_of(part["time"], middle(part["width"])).is_regular
                if len(part) >= (least if regular else LEAST_IRREGULAR):
                    found.append(self._found(part, [e for e in self.emitters if e not in found]))
                else:
                    refused.append(part)
            pool = self._assign(pool, found)
        pool = np.concatenate([*refused, pool])
        return pool[np.argsort(pool["serial"])]

    def _found(self, pulses: Pulses, known: list[PulsedEmitter]) -> PulsedEmitter:
        emitter = next((emitter for emitter in known if emitter.could_send(pulses)), None)
        if emitter is not None:
            emitter.add(pulses)
        else:
            if len(self.emitters) == self._max_emitters:
                self.emitters.remove(min(self.emitters, key=lambda emitter: emitter.last))
            emitter = PulsedEmitter(next(self._identities), pulses)
            self.emitters.append(emitter)
        self._label(pulses, emitter.identity)
        return emitter
