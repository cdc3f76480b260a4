"""One pulsed emitter: its latest PDWs, and what they say of it. Times are in nanoseconds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dsp.geometry import wrap_deg
from ...dsp.result import Status
from ..association import mean_bearing_deg
from .intervals import middle, timing_error
from .row import ListedEmitter
from .scan import Envelope
from .trains import Pulses, Train, crowds, split

HISTORY_PULSES = 512
RECENT_PULSES, RECENT_NS = 64, 0.5e9  # its bearing is from at most these
LEAST_SPREAD_DEG = 0.15
REVIEW_PULSES, REVIEW_NS = 4096, 2e9  # after which an emitter is tested again for being two
LONGEST_PAUSE = 32  # PRIs; after more, a new frequency is a new emitter
# What an emitter's next PDWs should be like. `pri` is NaN unless it is steady.
GATE = np.dtype(
    [
        (name, float)
        for name in (
            *("angle_deg", "spread_deg", "sigma_deg", "log_width", "freq_hz", "spread_hz"),
            *("sweep_hz", "pri", "beat_error", "last", "count", "due_count", "due_time"),
        )
    ]
)


class PulsedEmitter:
    def __init__(self, train: Train) -> None:
        self.identity = 0  # until it is known to be no echo
        self.count, self.first = len(train.pulses), float(train.pulses["time"][0])
        self._train, self._added = train, list[bytes]()
        self._low_hz, self._high_hz = math.inf, -math.inf
        self._envelope = Envelope()
        self._envelope.add(train.pulses["time"], train.pulses["power_db"])

    def add(self, pulses: Pulses) -> None:
        """This is quick: they are looked at only when something is asked."""
        self._added.append(pulses.tobytes())  # a view would keep the whole block
        self.count += len(pulses)

    @property
    def train(self) -> Train:
        if self._added:
            added, self._added = np.frombuffer(b"".join(self._added), self._train.pulses.dtype), []
            self._envelope.add(added["time"], added["power_db"])
            self.first = min(self.first, float(added["time"].min()))
            self._train = Train(_merged(self._train.pulses, added)[-HISTORY_PULSES:].copy())
        return self._train

    @property
    def history(self) -> Pulses:
        return self.train.pulses

    def keep(self, own: Train) -> None:
        """The rest of its history was another emitter's."""
        if lost := len(self.history) - len(own.pulses):
            self.count -= lost
            self._low_hz, self._high_hz = math.inf, -math.inf
        self._train = own

    def absorb(self, new: PulsedEmitter) -> bool:
        """Takes the new one's pulses, if they fit into its own train."""
        own, (low_hz, high_hz) = self.history, self._range_hz()
        pause = new.history["time"][0] - own["time"][-1]
        moved = abs(middle(new.history["freq_hz"]) - low_hz) > middle(own["tolerance_hz"])
        if moved and low_hz == high_hz and pause > LONGEST_PAUSE * self.train.pri.mean:
            return False
        both = _merged(own[-HISTORY_PULSES:], new.history[:HISTORY_PULSES])
        if crowds(both["time"], np.isin(both["serial"], own["serial"])):
            return False
        whole, *others = split(both)
        if others or not whole.pri.is_regular:
            return False
        self.add(new.history)
        return True

    def gate(self) -> NDArray[Any]:
        train, (low_hz, high_hz) = self.train, self._range_hz()
        recent, last = train.pulses[-RECENT_PULSES:], train.pulses["time"][-1]
        angle_deg, pri = self._angle_deg(), train.pri.mean
        gate = {
            "angle_deg": angle_deg,
            "spread_deg": np.fmax(
                LEAST_SPREAD_DEG, middle(np.abs(wrap_deg(np.diff(recent["angle_deg"]))))
            ),
            "sigma_deg": middle(recent["sigma_deg"]),
            "log_width": math.log(train.width),
            "freq_hz": (low_hz + high_hz) / 2,
            "spread_hz": (middle(recent["tolerance_hz"]) + 1.5 * (high_hz - low_hz)) / 4,
            "sweep_hz": middle(recent["sweep_hz"]),
            "pri": pri if train.pri.kind == "steady" else math.nan,
            "beat_error": 4 * timing_error(pri, train.width) / pri,
            "last": last,
            "count": self.count,
            "due_count": self.count + min(3 * self.count, REVIEW_PULSES),
            "due_time": last + REVIEW_NS,
        }
        return np.array(tuple(gate.values()), GATE)

    def row(self, origin_ns: int) -> ListedEmitter:
        train, (low_hz, high_hz) = self.train, self._range_hz()
        pri, recent, angle_deg = train.pri, train.pulses[-RECENT_PULSES:], self._angle_deg()
        scan, burst, beam_db = self._envelope.periods(
            train.pulses["time"], train.pulses["power_db"]
        )
        heading_deg, flags = float(recent["heading_deg"][-1]), recent["status"].astype(np.uint32)
        is_usual = (flags[:, None] >> np.arange(32) & 1).mean(axis=0) > 0.5
        status = int(is_usual @ 2 ** np.arange(32)) | Status.WEAK * (train.confidence < 0.5)
        return ListedEmitter(
            emitter=self.identity,
            kind="pulsed",
            azimuth_deg=float(wrap_deg(angle_deg + np.nan_to_num(heading_deg))),
            sigma_deg=middle(recent["sigma_deg"]) if math.isfinite(angle_deg) else math.nan,
            freq_hz=(low_hz + high_hz) / 2,
            freq_low_hz=low_hz,
            freq_high_hz=high_hz,
            bandwidth_hz=middle(recent["bandwidth_hz"]),
            power_db=beam_db if scan > 0 else middle(recent["power_db"]),
            first_ns=origin_ns + int(self.first),
            last_ns=origin_ns + int(recent["time"][-1]),
            num_pulses=self.count,
            width_s=train.width / 1e9,
            interval_s=pri.mean / 1e9,
            interval_kind=pri.kind,
            levels_s=tuple(level / 1e9 for level in pri.levels),
            jitter_s=pri.jitter / 1e9,
            scan_period_s=scan / 1e9,
            burst_period_s=burst / 1e9,
            bearing_deg=-angle_deg % 360 if math.isfinite(heading_deg) else math.nan,
            status=int(status),
            confidence=train.confidence,
        )

    def _angle_deg(self) -> float:
        recent = self.history[-RECENT_PULSES:]
        recent = recent[np.isfinite(recent["angle_deg"])]
        if not len(recent):
            return math.nan
        lately = recent[recent["time"] >= recent["time"][-1] - RECENT_NS]
        return mean_bearing_deg(lately["angle_deg"], 1 / (lately["sigma_deg"] ** 2 + 1e-6))

    def _range_hz(self) -> tuple[float, float]:
        """A hopper's lowest and highest frequency so far, or else its one frequency twice."""
        freq_hz = self.history["freq_hz"]
        if self.train.hops:
            self._low_hz = min(self._low_hz, float(freq_hz.min()))
            self._high_hz = max(self._high_hz, float(freq_hz.max()))
        else:
            self._low_hz = self._high_hz = middle(freq_hz[-RECENT_PULSES:])
        return self._low_hz, self._high_hz


def _merged(some: Pulses, more: Pulses) -> Pulses:
    both = np.concatenate([some, more])
    return both[np.argsort(both["serial"], kind="stable")]
