"""The `frame` tag, by which the framer says where in the stream a snapshot was cut."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pmt

from ..stream.chunk import Break
from ..stream.clock import NO_TIME, NS_PER_S, Clock
from .messages import to_pmt

_INDEX, _WIDTH, _TIME_S, _TIME_NS, _CLOCK = map(
    pmt.intern, ("sample_index", "width_samples", "time_s", "time_ns", "clock_time_ns")
)


class Framing(NamedTuple):
    """What the snapshots of a stretch have in common."""

    hop: int
    clock: Clock
    stray_channels: tuple[int, ...] = ()
    breaks: Break = Break.NONE

    def to_pmt(self) -> Any:
        clock = self.clock
        return to_pmt(
            {
                "hop": self.hop,
                "samp_rate": clock.samp_rate,
                "freq_hz": clock.freq_hz,
                "clock_index": clock.sample_index,
                "clock_time_s": _seconds(clock.time_ns),
                "clock_time_ns": clock.time_ns,
                "stray_channels": np.array(self.stray_channels, np.int32),
                "breaks": int(self.breaks),
            }
        )

    @classmethod
    def from_pmt(cls, value: Any) -> Framing:
        """Reads them by their places, which is five times quicker than by their names."""
        items = []
        while not pmt.is_null(value):
            items.append(pmt.cdar(value))
            value = pmt.cdr(value)
        hop, rate, freq_hz, index, _, time_ns, strays, breaks = items
        clock = Clock(
            pmt.to_double(rate), pmt.to_double(freq_hz), pmt.to_long(index), pmt.to_long(time_ns)
        )
        channels = tuple(pmt.s32vector_elements(strays))
        return cls(pmt.to_long(hop), clock, channels, Break(pmt.to_long(breaks)))


def frame_to_pmt(framing: Any, sample_index: int, width_samples: int, time_ns: int) -> Any:
    """A snapshot's own entries, ahead of `framing`, which a stream of pulses shares uncopied."""
    frame = pmt.dict_add(framing, _TIME_NS, pmt.from_long(time_ns))
    frame = pmt.dict_add(frame, _TIME_S, pmt.from_double(_seconds(time_ns)))
    frame = pmt.dict_add(frame, _WIDTH, pmt.from_long(width_samples))
    return pmt.dict_add(frame, _INDEX, pmt.from_long(sample_index))


def frame_from_pmt(frame: Any) -> tuple[Any, int, int] | None:
    """(framing, sample_index, width_samples), or None for another block's tag of that name."""
    if not (pmt.is_dict(frame) and pmt.dict_has_key(frame, _CLOCK)):
        return None
    rest = pmt.cdr(frame)
    return pmt.cddr(pmt.cdr(rest)), pmt.to_long(pmt.cdar(frame)), pmt.to_long(pmt.cdar(rest))


def _seconds(time_ns: int) -> float:
    return math.nan if time_ns == NO_TIME else time_ns / NS_PER_S
