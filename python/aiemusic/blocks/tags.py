"""The stream tags that say when, and at what frequency, samples were taken."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import pmt

from ..stream.clock import MAX_TIME_NS, NO_TIME, NS_PER_S
from .messages import from_pmt

TIME, FREQ, RATE = "rx_time", "rx_freq", "rx_rate"
TIMING = (TIME, FREQ, RATE)
GAP = "gap"  # samples are missing before this one, and nobody knows how many
HEADING = "heading_deg"  # of boresight, clockwise from true north
STRAYS = "stray_channels"  # from a block that tags all alike: those whose own tags disagreed
BAND = "band_offset_hz"  # from the band selector: the stream was moved down by this much
FRAME = "frame"  # from the framer, where a snapshot does not simply follow the one before

# The bindings give one Python object for a symbol while it is held, and convert it slowly.
_name_of, _symbol_of = lru_cache(1024)(str), lru_cache(1024)(pmt.intern)


class Tag(NamedTuple):
    offset: int
    key: str
    value: Any  # a PMT
    srcid: Any = pmt.PMT_F


def as_tag(tag: Any) -> Tag:
    """From GNU Radio's own."""
    return Tag(tag.offset, _name_of(tag.key), tag.value, tag.srcid)


def read_tags(block: Any, start: int, stop: int) -> list[Tag]:
    """The tags on the first input's items from `start` up to `stop`, in order."""
    return sorted(map(as_tag, block.get_tags_in_range(0, start, stop)), key=lambda tag: tag.offset)


class UnreadTags:
    """Those that wait in a block's inputs when it stops. A restart drops them."""

    def __init__(self, block: Any, num_ports: int) -> None:
        self._block, self.has_restarted = block, False
        self._latest: list[dict[str, Any]] = [{} for _ in range(num_ports)]
        block.stoppers.append(self._note)

    def take(self, offset: int) -> list[list[Any]]:
        """For each input, the latest of each key, moved to `offset`."""
        ports = [[tag for _, tag in sorted(latest.items())] for latest in self._latest]
        self._latest, self.has_restarted = [{} for _ in ports], False
        for tag in chain(*ports):
            tag.offset = offset
        return ports

    def _note(self) -> None:
        self.has_restarted = True
        for port, latest in enumerate(self._latest):
            for tag in self._block.get_tags_in_range(port, self._block.nitems_read(port), 1 << 62):
                if (key := _name_of(tag.key)) not in (TIME, FRAME):  # their samples are gone
                    latest[key] = tag


def write_tag(block: Any, tag: Tag, offset: int, port: int = 0) -> None:
    block.add_item_tag(port, offset, _symbol_of(tag.key), tag.value, tag.srcid)


def time_ns_to_pmt(time_ns: int) -> Any:
    """An `rx_time` value: whole seconds and their fraction, which is NaN for NO_TIME."""
    whole_s = max(0, time_ns // NS_PER_S)
    rest_s = math.nan if time_ns == NO_TIME else (time_ns - whole_s * NS_PER_S) / NS_PER_S
    return pmt.make_tuple(pmt.from_uint64(whole_s), pmt.from_double(rest_s))


def time_ns_from_pmt(value: Any) -> tuple[int, float]:
    """The time in an `rx_time` value, NO_TIME if it is useless, and its precision in ns."""
    if pmt.is_tuple(value):
        items = [pmt.tuple_ref(value, i) for i in range(pmt.length(value))]
    else:
        items = [pmt.car(value), pmt.cdr(value)] if pmt.is_pair(value) else [value]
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
