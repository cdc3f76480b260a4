"""A block's parallel sample inputs and their tags, as chunks."""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

import pmt

from ..dsp.calibration import Calibration
from ..dsp.geometry import Array
from ..stream.chunk import Break, Chunk
from .base import Block, Buffers
from .calibration_tag import calibration_from_pmt
from .messages import from_pmt, to_pmt
from .tag_follower import FOLLOWED, Carrier, TagFollower
from .tags import GAP, HEADING, STRAYS, TIME, TIMING, Tag, UnreadTags, as_tag

# Past both of these, as in a long wait for a pulse, only the latest tag of each key is kept.
MAX_WAITING_TAGS = 4096
STALE_SAMPLES = 1 << 24

_OFFSET = attrgetter("offset")


class Inlet:
    """In `general_work`, write `for chunk in inlet.chunks(input_items)`.

    Samples are counted as GNU Radio counts them: from 0 again, after a gap, at each restart.

    Args:
        block: Its first `num_ports` inputs are the channels.
        samp_rate: Outranks the rx_rate tag.
        array: A first carrier over an octave from this one's is refused, unless there is a
            `converter_hz`, which is added to rx_freq.
        keep_tags: Whether tags wait for `tags_before`, to be passed on.
        burst_tag: The key of the tags that become the chunks' `bursts`.
        burst_samples: The length of a burst whose tag gives none.
    """

    def __init__(
        self,
        block: Block,
        num_ports: int,
        samp_rate: float | None = None,
        array: Array | None = None,
        converter_hz: float | None = None,
        *,
        keep_tags: bool = False,
        burst_tag: str | None = None,
        burst_samples: int = 1,
    ) -> None:
        self._block, self._num_ports = block, num_ports
        self.follower = TagFollower(block.warn, samp_rate, Carrier(array, converter_hz))
        self._keep_tags, self._burst_tag, self._burst_samples = keep_tags, burst_tag, burst_samples
        self._unread = UnreadTags(block, num_ports)
        self._waiting: list[Tag] = []
        self._next = 0
        self._are_alike = True  # all inputs have had the same tags, so the first stands for all
        self._breaks = Break.NONE
        self._array = array
        self._self_calibration: Calibration | None = None  # for chunks that bring none

    def take_self_calibration(self, message: Any) -> None:
        """The handler of a `command` port, for what a locator sends upstream."""
        try:
            command = from_pmt(message)
            if not isinstance(command, dict) or set(command) != {"self_calibration"}:
                raise ValueError("it must come from a Locator's calibration output")
            if (found := calibration_from_pmt(to_pmt(command["self_calibration"]))) and self._array:
                found.check(self._array)
            self._self_calibration, self._breaks = found, self._breaks | Break.RETUNE
        except ValueError as error:
            self._block.warn(f"command ignored: {error}", "command")

    def chunks(self, input_items: Buffers, most: int | None = None) -> Iterator[Chunk]:
        """The samples that all inputs hold, `most` at most. Read to the end, which consumes them.

        A chunk's samples are views of GNU Radio's buffers, good until the next is asked for.
        """
        streams, first = input_items[: self._num_ports], self._block.nitems_read(0)
        count = min(*map(len, streams), sys.maxsize if most is None else most)
        if self._unread.has_restarted:
            self._restart(first)
        start, state = 0, self.follower.state()
        bursts: list[tuple[int, int | None]] = []
        read = self._block.get_tags_in_range
        ports = [read(port, first, first + count) for port in range(self._num_ports)]
        for offset, found in self._by_sample(ports):
            breaks = self._follow(offset, found)
            # A time that only goes on with the clock, or a tag of no meaning here, cuts nothing.
            if breaks or self.follower.state() != state:
                if offset - first > start:
                    yield self._chunk(streams, first, start, offset - first, state, bursts)
                    start, bursts = offset - first, []
                state, self._breaks = self.follower.state(), self._breaks | breaks
            tags = _without_copies(found) if self._keep_tags or self._burst_tag else []
            bursts += [(offset, self._length(t.value)) for t in tags if t.key == self._burst_tag]
            if self._keep_tags:
                self._waiting += tags
        if count > start:
            yield self._chunk(streams, first, start, count, state, bursts)
        self._next = first + count
        if count:
            self.follower.warn_of_doubt()
        for port in range(self._num_ports):
            self._block.consume(port, count)
        if (
            len(self._waiting) > MAX_WAITING_TAGS
            and self._waiting[0].offset < first - STALE_SAMPLES
        ):
            self._waiting = sorted({t.key: t for t in self._waiting}.values(), key=_OFFSET)

    def tags_before(self, sample_index: int) -> list[Tag]:
        """Takes the kept tags before that sample. Of those on the clock, it gives the latest."""
        count = bisect_left(self._waiting, sample_index, key=_OFFSET)
        tags = self._waiting[:count]
        del self._waiting[:count]
        latest = {tag.key: tag for tag in tags if tag.key in (*TIMING, GAP, HEADING)}
        return [tag for tag in tags if latest.get(tag.key, tag) is tag]

    @property
    def next_tag_index(self) -> int | None:
        """The sample of the first tag that is kept."""
        return self._waiting[0].offset if self._waiting else None

    def _restart(self, first: int) -> None:
        for offset, found in self._by_sample(self._unread.take(self._next)):
            self._follow(offset, found)
            self._waiting += [tag for tag in _without_copies(found) if tag.key in FOLLOWED]
        self.follower.restart(self._next, first, self._num_ports)
        # What describes the stream still holds, except its time and its stray channels.
        lasting = {tag.key: tag for tag in self._waiting if tag.key in FOLLOWED - {TIME, STRAYS}}
        self._waiting = [tag._replace(offset=first) for tag in lasting.values() if self._keep_tags]
        self._next, self._breaks = first, Break.GAP

    def _by_sample(self, ports: list[list[Any]]) -> list[tuple[int, list[tuple[int, Tag]]]]:
        """For each sample that has any, its tags with their ports."""
        if not any(ports):
            return []
        if self._are_alike and not _are_copies(ports):
            self._are_alike = False
            self.follower.spread(self._num_ports)
        ports = ports[:1] if self._are_alike else ports
        found = [(port, as_tag(tag)) for port, tags in enumerate(ports) for tag in tags]
        found.sort(key=lambda item: item[1].offset)
        return [(at, list(group)) for at, group in groupby(found, lambda item: item[1].offset)]

    def _follow(self, offset: int, found: list[tuple[int, Tag]]) -> Break:
        said: dict[str, dict[int, Any]] = {}
        for port, tag in found:
            if tag.key in FOLLOWED:
                said.setdefault(tag.key, {})[port] = tag.value
        return self.follower.follow(offset, said) if said else Break.NONE

    def _chunk(
        self,
        streams: Buffers,
        first: int,
        start: int,
        stop: int,
        state: dict[str, Any],
        bursts: list[tuple[int, int | None]],
    ) -> Chunk:
        breaks, self._breaks = self._breaks, Break.NONE
        rows = [stream[start:stop] for stream in streams]
        state = state | {"calibration": state["calibration"] or self._self_calibration}
        return Chunk(rows, first + start, breaks=breaks, bursts=bursts, **state)

    def _length(self, value: Any) -> int | None:
        if pmt.is_bool(value):
            return None if pmt.to_bool(value) else 0
        if pmt.is_integer(value) or pmt.is_uint64(value):
            return max(0, int(pmt.to_python(value)))
        return self._burst_samples


def _are_copies(ports: list[list[Any]]) -> bool:
    """Whether all inputs have the same tags. Often their values are the very same objects."""
    first, *others = ([(tag.offset, tag.key, tag.value) for tag in tags] for tags in ports)
    return all(
        len(tags) == len(first)
        and all(
            a == b or (a[:2] == b[:2] and pmt.equal(a[2], b[2]))
            for a, b in zip(first, tags, strict=True)
        )
        for tags in others
        if tags != first
    )


def _without_copies(found: list[tuple[int, Tag]]) -> list[Tag]:
    """A tag that several inputs have on one sample counts once."""
    if found[0][0] == found[-1][0]:
        return [tag for _, tag in found]
    kept: list[tuple[int, Tag]] = []
    for port, tag in found:
        if not any(
            port != other
            and tag.key == seen.key
            and (tag.key in TIMING or pmt.equal(tag.value, seen.value))
            for other, seen in kept
        ):
            kept.append((port, tag))
    return [tag for _, tag in kept]
