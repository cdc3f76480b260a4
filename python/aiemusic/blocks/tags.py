"""The stream tags that say when, and at what frequency, samples were taken."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import pmt

from ..dsp.checks import positive
from ..stream.clock import MAX_TIME_NS, NO_TIME, NS_PER_S
from .messages import from_pmt

TIME, FREQ, RATE = "rx_time", "rx_freq", "rx_rate"
TIMING = (TIME, FREQ, RATE)
GAP = "gap"  # samples are missing before this one, and nobody knows how many
HEADING = "heading_deg"  # of boresight, clockwise from true north
BAND = "band_offset_hz"  # from the band selector: the stream was moved down by this much
FRAME = "frame"  # from the framer, where a snapshot does not simply follow the one before


class Tag(NamedTuple):
    offset: int
    key: str
    value: Any  # a PMT
    srcid: Any = pmt.PMT_F


def read_tags(block: Any, start: int, stop: int, port: int = 0) -> list[Tag]:
    """The tags on an input's items from `start` up to `stop`, in order."""
    found = block.get_tags_in_range(port, start, stop)
    tags = [Tag(t.offset, str(t.key), t.value, t.srcid) for t in found]
    return sorted(tags, key=lambda tag: tag.offset)


def write_tag(block: Any, tag: Tag, offset: int, port: int = 0) -> None:
    block.add_item_tag(port, offset, pmt.intern(tag.key), tag.value, tag.srcid)


def time_to_pmt(time_s: float) -> Any:
    """An `rx_time` value: whole seconds and their fraction."""
    whole_s = max(0, math.floor(time_s))
    return pmt.make_tuple(pmt.from_uint64(whole_s), pmt.from_double(time_s - whole_s))


def time_ns_to_pmt(time_ns: int) -> Any:
    """An `rx_time` value: whole seconds and their fraction, which is NaN for NO_TIME."""
    whole_s = max(0, time_ns // NS_PER_S)
    rest_s = math.nan if time_ns == NO_TIME else (time_ns - whole_s * NS_PER_S) / NS_PER_S
    return pmt.make_tuple(pmt.from_uint64(whole_s), pmt.from_double(rest_s))


def time_ns_from_pmt(value: Any) -> tuple[int, float]:
    """The time in an `rx_time` value, NO_TIME if it is useless, and its precision in ns."""
    is_tuple = pmt.is_tuple(value)
    items = [pmt.tuple_ref(value, i) for i in range(pmt.length(value))] if is_tuple else [value]
    if not is_tuple and pmt.is_pair(value):
        items = [pmt.car(value), pmt.cdr(value)]
    time_ns, precision_ns = 0, 0.0
    for item in items:
        part = pmt.to_uint64(item) if pmt.is_uint64(item) else from_pmt(item)
        if not isinstance(part, int | float):
            raise ValueError(f"the {TIME} tag must be (whole seconds, fraction), got {value}")
        if not abs(part) < MAX_TIME_NS / NS_PER_S:
            return NO_TIME, 0.0
        time_ns += int(part) * NS_PER_S + round((part - int(part)) * NS_PER_S)
        precision_ns += math.ulp(part) * NS_PER_S if isinstance(part, float) else 0
    return (time_ns, precision_ns) if abs(time_ns) < MAX_TIME_NS else (NO_TIME, 0.0)


def number_in(key: str, value: Any) -> float:
    """The number that a tag's value must be."""
    if not isinstance(number := from_pmt(value), int | float):
        raise ValueError(f"the {key} tag must be a number, got {value}")
    return float(number)


@dataclass(frozen=True)
class Clock:
    """The time of one sample, the rate and the carrier. NaN is unknown."""

    samp_rate: float = math.nan
    freq_hz: float = math.nan
    sample_index: int = 0
    time_s: float = 0.0

    @classmethod
    def at_rate(cls, samp_rate: float | None) -> Clock:
        return cls() if samp_rate is None else cls(positive("samp_rate", samp_rate))

    def time_of(self, sample_index: int) -> float:
        elapsed = sample_index - self.sample_index
        return self.time_s + elapsed / self.samp_rate if elapsed else self.time_s

    def recounted_from(self, sample_index: int) -> Clock:
        """The same clock with that sample as number 0: GNU Radio counts anew after `unlock`."""
        return replace(self, sample_index=self.sample_index - sample_index)

    def breaks_with(self, earlier: Clock, sample_index: int) -> bool:
        """Whether samples before and after this one are parted by a gap or a retune."""
        for old, new in ((earlier.freq_hz, self.freq_hz), (earlier.samp_rate, self.samp_rate)):
            if old != new and not (math.isnan(old) and math.isnan(new)):
                return True
        if (self.sample_index, self.time_s) == (earlier.sample_index, earlier.time_s):
            return False
        # Some sources repeat the time on every packet. Without a rate, any new time is a gap.
        now_s = self.time_of(sample_index)
        slack_s = max(0.5 / self.samp_rate, 2 * math.ulp(now_s))
        return not abs(now_s - earlier.time_of(sample_index)) <= slack_s

    def after(self, tag: Tag, sample_index: int) -> Clock:
        """The clock once this tag, on that sample, is taken into account."""
        if tag.key == TIME:
            return replace(self, sample_index=sample_index, time_s=_seconds(tag))
        if tag.key == FREQ:
            # Receivers and files that know no carrier say 0.
            return replace(self, freq_hz=_number(tag) if _number(tag) > 0 else math.nan)
        if tag.key == RATE and (rate := positive(RATE, _number(tag))) != self.samp_rate:
            if math.isnan(self.samp_rate):
                return replace(self, samp_rate=rate)
            return Clock(rate, self.freq_hz, sample_index, self.time_of(sample_index))
        return self


def _number(tag: Tag) -> float:
    value = from_pmt(tag.value)
    if not isinstance(value, Real):
        raise ValueError(f"the {tag.key} tag must be a number, got {tag.value}")
    return float(value)


def _seconds(tag: Tag) -> float:
    value = from_pmt(tag.value)
    parts = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(part, Real) for part in parts):
        raise ValueError(f"the {TIME} tag must be (whole seconds, fraction), got {tag.value}")
    return float(sum(parts))
