"""The `frame` tag, by which the framer says where in the stream a snapshot was cut."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

import pmt

from ..stream.chunk import Break
from ..stream.clock import NO_TIME, NS_PER_S, Clock
from .messages import to_pmt

_INDEX, _WIDTH, _TIME_S, _TIME_NS, _PACKED = map(
    pmt.intern, ("sample_index", "width_samples", "time_s", "time_ns", "framing")
)
_ABSENT = pmt.PMT_NIL
_FIELDS = struct.Struct("<qBddqq")  # hop, breaks and the clock; a byte for each stray follows


class Framing(NamedTuple):
    """What the snapshots of a stretch have in common."""

    hop: int
    clock: Clock
    stray_channels: tuple[int, ...] = ()
    breaks: Break = Break.NONE

    def to_pmt(self) -> Any:
        """Entries for other programs, and all of it packed in one, which is far quicker to read."""
        clock = self.clock
        rate, freq_hz, index = clock.samp_rate, clock.freq_hz, clock.sample_index
        packed = _FIELDS.pack(self.hop, self.breaks, rate, freq_hz, index, clock.time_ns)
        return to_pmt(
            {
                "framing": packed + bytes(self.stray_channels),
                "hop": self.hop,
                "samp_rate": rate,
                "freq_hz": freq_hz,
                "clock_index": index,
                "clock_time_s": _seconds(clock.time_ns),
            }
        )

    @classmethod
    def from_pmt(cls, packed: Any) -> Framing:
        """From the entry that `frame_from_pmt` gives."""
        data = bytes(pmt.u8vector_elements(packed))
        hop, breaks, *clock = _FIELDS.unpack_from(data)
        return cls(hop, Clock(*clock), tuple(data[_FIELDS.size :]), Break(breaks))


def frame_to_pmt(framing: Any, sample_index: int, width_samples: int, time_ns: int) -> Any:
    """A snapshot's own entries, ahead of `framing`, which a stream of pulses shares uncopied."""
    frame = pmt.acons(_TIME_NS, pmt.from_long(time_ns), framing)
    frame = pmt.acons(_TIME_S, pmt.from_double(_seconds(time_ns)), frame)
    frame = pmt.acons(_WIDTH, pmt.from_long(width_samples), frame)
    return pmt.acons(_INDEX, pmt.from_long(sample_index), frame)


def frame_from_pmt(frame: Any) -> tuple[Any, int, int] | None:
    """(packed framing, sample_index, width_samples); None for another block's tag of that name."""
    if not pmt.is_dict(frame) or (packed := pmt.dict_ref(frame, _PACKED, _ABSENT)) is _ABSENT:
        return None
    return packed, pmt.to_long(pmt.cdar(frame)), pmt.to_long(pmt.cdar(pmt.cdr(frame)))


def _seconds(time_ns: int) -> float:
    return math.nan if time_ns == NO_TIME else time_ns / NS_PER_S
