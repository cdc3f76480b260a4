"""Deinterleaving: sorts blocks of PDWs to the emitters that are known, and finds new ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...dsp.geometry import wrap_deg
from ..association import Associator, Feature, Gaussians
from .radar import GATE, PulsedEmitter
from .trains import LEAST_PULSES, PULSE, Pulses, Train, is_echo, split

# So many PDWs wait for others like them: `POOL_BLOCKS` times a block's, within these limits.
POOL_BLOCKS, POOL_PULSES, POOL_NS = 16, (1024, 16384), 30e9
RECENT_PULSES = 16384  # of all emitters, among which an echo's parent is looked for
MAX_SEEDS = 256  # of new emitters, tried at once
MAX_ALIKE = 4  # known emitters, tried as the sender of a new train
WIDTH_SPREAD = 0.08  # of its logarithm
TURN_DEG_NS, MAX_TURN_DEG = 3e-9, 1.0  # what is added to a bearing's error while it is not heard
BEARING_PULSES = 8  # an emitter's bearing so far counts as this many new ones
SWEEP_ODDS, BEAT_ODDS = 4.5, 1.0  # logarithms: against another sweep, and for being on the beat

FEATURES = Feature("angle_deg", 360, circular=True), Feature("log_width", 10)
ASSOCIATOR = Associator(*FEATURES, Feature("freq_hz", 1e10), gate_probability=0.9999)
CLUSTERER = Associator(*FEATURES, gate_probability=0.999)  # a new emitter may hop

# Hears which emitter these serial numbers belong to. 0 is an echo of some other pulse.
Labels = Callable[[np.ndarray, np.ndarray], None]


class Deinterleaver:
    """`label` hears of each decision. A later one overrides an earlier one."""

    def __init__(self, identities: Iterator[int], label: Labels, max_emitters: int) -> None:
        self.radars: list[PulsedEmitter] = []  # echoes too
        self._identities, self._label, self._max_emitters = identities, label, max_emitters
        self._gates = np.empty(0, GATE)  # a row for each radar
        self._unsorted = self._recent = np.empty(0, PULSE)

    def sort(self, pulses: Pulses, least: int = LEAST_PULSES) -> None:
        """`least` like pulses can make a new emitter."""
        self._recent = np.concatenate([self._recent[-RECENT_PULSES:], pulses])
        left, due = self._assign(pulses)
        for radar in due:
            self._review(radar)
        if len(left) or least < LEAST_PULSES:
            room = np.clip(POOL_BLOCKS * len(left), *POOL_PULSES)
            pool = np.concatenate([self._unsorted[-room:], left])
            pool = pool[np.abs(pool["time"] - pool["time"][-1:]) < POOL_NS]
            self._unsorted = self._discover(pool, len(left) if least == LEAST_PULSES else 0, least)

    def _assign(self, pulses: Pulses) -> tuple[Pulses, list[PulsedEmitter]]:
        """Gives back those that fit no emitter, and the emitters that are now due for review."""
        gates = self._gates
        if not (len(gates) and len(pulses)):
            return pulses, []
        turn_deg = np.minimum(
            TURN_DEG_NS * np.abs(pulses["time"][-1] - gates["last"]), MAX_TURN_DEG
        )
        predicted = {
            "angle_deg": (gates["angle_deg"], gates["spread_deg"] + turn_deg),
            "log_width": (gates["log_width"], WIDTH_SPREAD),
            "freq_hz": (gates["freq_hz"], gates["spread_hz"]),
        }
        pairs = ASSOCIATOR.gate(predicted, _measured(pulses, 0))
        gate, pulse = gates[pairs.track], pulses[pairs.measurement]
        beats = (pulse["time"] - gate["last"]) / gate["pri"]
        on_beat = np.nan_to_num(np.sign(gate["beat_error"] - np.abs(beats - np.rint(beats))))
        other_sweep = np.abs(pulse["sweep_hz"] - gate["sweep_hz"]) > pulse["tolerance_hz"]
        track, taken, _ = pairs.weighted(
            BEAT_ODDS * on_beat - SWEEP_ODDS * other_sweep
        ).many_to_one()
        self._follow(track, pulses[taken])
        order = np.argsort(track, kind="stable")
        slots, starts, counts = np.unique(track[order], return_index=True, return_counts=True)
        ordered, radars = pulses[taken[order]], [self.radars[slot] for slot in slots.tolist()]
        for radar, start, count in zip(radars, starts.tolist(), counts.tolist(), strict=True):
            radar.add(ordered[start : start + count])
        self._label(ordered["serial"], np.repeat([radar.identity for radar in radars], counts))
        due = (gates["count"] >= gates["due_count"]) | (gates["last"] > gates["due_time"])
        return np.delete(pulses, taken), [self.radars[slot] for slot in np.flatnonzero(due)]

    def _follow(self, track: np.ndarray, pulses: Pulses) -> None:
        """Moves the gates with these pulses, all at once, so that no emitter costs a call."""
        gates, size = self._gates, len(self._gates)
        offsets = np.nan_to_num(wrap_deg(pulses["angle_deg"] - gates["angle_deg"][track]))
        counts = np.bincount(track, minlength=size)
        gates["angle_deg"] += np.bincount(track, offsets, size) / (counts + BEARING_PULSES)
        gates["count"] += counts
        gates["last"][track] = pulses["time"]

    def _review(self, radar: PulsedEmitter) -> None:
        """Tests an emitter again for being two, or an echo."""
        if radar not in self.radars:
            return
        own, *others = split(radar.history)
        radar.keep(own)
        self._settle(radar, own.pulses[:0])
        for train in others:
            self._settle(self._found(train), train.pulses)

    def _discover(self, pool: Pulses, fresh: int, least: int) -> Pulses:
        """Takes the densest knots of bearing and width first. Gives back what makes no emitter.

        Only a knot about one of the last `fresh` pulses can have grown. With 0, all are tried.
        """
        is_seed, is_free = np.zeros(len(pool), bool), np.ones(len(pool), bool)
        is_seed[-fresh:] = True
        left = [pool[:0]]
        while is_seed.any():
            seeds, free = np.flatnonzero(is_seed), np.flatnonzero(is_free)
            seeds = seeds[:: 1 + len(seeds) // min(MAX_SEEDS, 8 + len(pool) // 32)]
            is_seed[seeds] = False
            pairs = CLUSTERER.gate(*(_measured(pool[rows], 0.7) for rows in (seeds, free)))
            counts = np.bincount(pairs.track, minlength=len(seeds))
            members = free[pairs.measurement[np.argsort(pairs.track, kind="stable")]]
            ends, found = np.cumsum(counts), False
            for i in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= least)]:
                knot = members[ends[i] - counts[i] : ends[i]]
                knot = np.sort(knot[is_free[knot]])
                if not is_free[seeds[i]] or len(knot) < least:
                    continue
                is_free[knot] = is_seed[knot] = False
                for train, strays in map(Train.without_strays, split(pool[knot])):
                    left.append(strays)
                    if train.makes_emitter(least):
                        self._settle(self._found(train), train.pulses)
                        found = True
                    else:
                        left.append(train.pulses)
            if found:  # the edges of a knot may lie outside its seed's gate
                rest = pool[is_free]
                is_free[is_free] = np.isin(rest["serial"], self._assign(rest)[0]["serial"])
                is_seed &= is_free
        pool = np.concatenate([*left, pool[is_free]])
        return pool[np.argsort(pool["serial"])]

    def _found(self, train: Train) -> PulsedEmitter:
        """A new train's emitter: one that has hopped, turned or been misread, or a new one."""
        radar = PulsedEmitter(train)
        gate = radar.gate()
        for slot in self._alike(gate):
            known = self.radars[slot]
            if known.absorb(radar):
                return known
        if len(self.radars) == self._max_emitters:
            slot = int(self._gates["last"].argmin())
            self._gates = np.delete(self._gates, slot)
            del self.radars[slot]
        self.radars.append(radar)
        self._gates = np.append(self._gates, gate)
        return radar

    def _alike(self, new: np.ndarray) -> list[int]:
        """Those in a new one's direction with its width or its frequency, the likeliest first."""
        gates = self._gates
        predicted = {
            "angle_deg": (gates["angle_deg"], gates["spread_deg"] + new["spread_deg"]),
            "log_width": (gates["log_width"], WIDTH_SPREAD),
            "freq_hz": (gates["freq_hz"], np.fmin(gates["spread_hz"], new["spread_hz"])),
        }
        either: Gaussians = {
            "angle_deg": ([new["angle_deg"]] * 2, new["sigma_deg"]),
            "log_width": (np.r_[new["log_width"], math.nan], 0),
            "freq_hz": (np.r_[math.nan, new["freq_hz"]], 0),
        }
        pairs = ASSOCIATOR.gate(predicted, either)
        return list(dict.fromkeys(pairs.track[np.argsort(-pairs.log_ratio)].tolist()))[:MAX_ALIKE]

    def _settle(self, radar: PulsedEmitter, pulses: Pulses) -> None:
        """Renews the emitter's gate and identity, and gives it these pulses."""
        self._gates[self.radars.index(radar)] = radar.gate()
        if is_echo(radar.history, self._recent):
            radar.identity = 0
        elif not radar.identity:
            radar.identity = next(self._identities)
        self._label(pulses["serial"], np.full(len(pulses), radar.identity))


def _measured(pulses: Pulses, width_share: float) -> Gaussians:
    """A pulse that was cut has an unknown width, and the frequency of the part that is left.

    Where pulses are compared with each other, each brings a share of the widths' spread.
    """
    is_cut = pulses["cut"] > 0
    log_width = np.where(is_cut & (not width_share), math.nan, np.log(pulses["width"]))
    return {
        "angle_deg": (pulses["angle_deg"], pulses["sigma_deg"] + 0.1 * width_share),
        "log_width": (log_width, WIDTH_SPREAD * width_share),
        "freq_hz": (pulses["freq_hz"], pulses["tolerance_hz"] * is_cut),
    }
