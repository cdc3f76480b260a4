"""Cuts parallel sample streams into snapshots."""

from __future__ import annotations

import math
import time
from collections import deque

import numpy as np
import pmt
from gnuradio import gr
from numpy.typing import NDArray

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.checks import whole_number
from ..dsp.geometry import MAX_ELEMENTS
from ..stream.triggers import MAX_WIDTH_SAMPLES, MarkedTrigger, Pulse, PulseTrigger
from .base import Block, Buffers
from .messages import to_pmt
from .music_base import batch_items, snapshot_samples
from .tags import FRAME, TIME, TIMING, Clock, Tag, time_to_pmt, write_tag
from .timeline import Timeline

TRIGGERS = (None, "power", "tag")
TRIGGER_CHUNK_SAMPLES = 1 << 14
IDLE_S = 1.0  # Python cannot ask whether a stream has ended; this long a silence stands for it


class snapshot_framer(Block):
    """`num_elements` streams in, (num_elements, num_samples) snapshots out.

    A snapshot starts every `hop` samples or, with a `trigger`, at each pulse. None spans a gap
    or a retune. `samp_rate` is needed for times only if no rx_rate tag gives it.
    """

    def __init__(
        self,
        num_elements: int,
        num_samples: int = 128,
        hop: int | None = None,
        *,
        samp_rate: float | None = None,
        trigger: str | None = None,
        threshold_db: float = 6.0,
        burst_tag: str = "burst",
        max_width_samples: int = MAX_WIDTH_SAMPLES,
    ) -> None:
        self.num_elements = whole_number("num_elements", num_elements, 2, MAX_ELEMENTS)
        self.num_samples = snapshot_samples(self.num_elements, num_samples)
        self.hop = self.num_samples if hop is None else whole_number("hop", hop, 1, 1 << 48)
        if trigger not in TRIGGERS:
            raise ValueError(f'trigger must be None, "power" or "tag", got {trigger!r}')
        if trigger and self.hop != self.num_samples:
            raise ValueError("hop does not apply with a trigger: each pulse starts a snapshot")
        self.trigger: PulseTrigger | MarkedTrigger | None = None
        shape = self.num_elements, self.num_samples
        if trigger == "power":
            self.trigger = PulseTrigger(*shape, threshold_db, max_width_samples)
        elif trigger == "tag":
            self.trigger = MarkedTrigger(*shape, max_width_samples)
        self.burst_tag = burst_tag if trigger == "tag" else None
        size = math.prod(shape)
        super().__init__("snapshot_framer", [np.complex64] * shape[0], [(np.complex64, (size,))])
        self.set_tag_propagation_policy(gr.TPP_DONT)
        # Only buffer sizes follow from the rate: the inputs must hold whole snapshots.
        self.set_relative_rate(1, self.num_samples)
        self.arrange_buffers(batch_items(8 * size))
        self._pulses: deque[tuple[NDArray[np.complex64], list[Tag]]] = deque()
        self._read = self._next = 0  # the first sample not consumed; the next snapshot's first
        self._rewind(Clock.at_rate(samp_rate))

    def set_threshold_db(self, threshold_db: float) -> None:
        if isinstance(self.trigger, PulseTrigger):
            self.trigger.threshold_db = threshold_db

    def on_start(self) -> None:
        if self.nitems_read(0) != self._read:
            self._rewind(self._timeline.latest.recounted_from(self._read))

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        if self.trigger is not None:
            return [0 if self._pulses or self.trigger.is_waiting else 1] * ninputs
        return [self.num_samples if self._next <= self._read else 1] * ninputs

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        stop = self._read + min(map(len, input_items))
        out = output_items[0].reshape(-1, self.num_elements, self.num_samples)
        if self.trigger is None:
            made, used = self._frame(input_items, stop, out)
        else:
            used = self._read if self._pulses else self._feed(self.trigger, input_items, stop)
            made = min(len(out), len(self._pulses))
            for row in range(made):
                out[row], tags = self._pulses.popleft()
                self._write(tags, row)
        self.gateway.consume_each(used - self._read)
        self._read = used
        return made

    def _rewind(self, clock: Clock) -> None:
        self._timeline = Timeline(clock)
        self._read = self._next = 0
        # A MUSIC block assumes that snapshots lie end to end, at no known rate, until told.
        self._untold = self.hop != self.num_samples or clock.samp_rate > 0 or clock.freq_hz > 0
        self._fed_s = time.monotonic()
        if self.trigger is not None:
            self.trigger.restart(0)

    def _frame(self, streams: Buffers, stop: int, out: NDArray[np.complex64]) -> tuple[int, int]:
        """Returns the snapshots made, and the first sample that is still needed."""
        timeline, made = self._timeline, 0
        timeline.scan(self, self.num_elements, stop)
        while True:
            broken = timeline.next_break()
            limit = stop if broken is None else broken
            fitting = (limit - self._next - self.num_samples) // self.hop + 1
            if fitting > 0 and made < len(out):
                count = min(fitting, len(out) - made)
                _streams.frame(streams, self._next - self._read, self.hop, out[made : made + count])
                self._carry_tags(made, count)
                made += count
                self._next += count * self.hop
            elif fitting <= 0 and broken is not None:
                timeline.advance(broken + 1)
                self._next, self._untold = broken, True
            else:
                timeline.advance(min(self._next, limit))
                return made, min(self._next, limit)

    def _carry_tags(self, first_row: int, count: int) -> None:
        """Each tag goes to the first snapshot that holds its sample or comes after it."""
        row, events = 0, self._timeline.events
        while row < count:
            self._write(self._tags_for(self._next + row * self.hop), first_row + row)
            if not events:
                break
            row = (events[0].offset - self._next - self.num_samples) // self.hop + 1

    def _tags_for(self, start: int, width: int | None = None) -> list[Tag]:
        self._timeline.advance(start + (width or self.num_samples))
        tags, clock = self._timeline.take_tags(), self._timeline.clock
        time_s = clock.time_of(start)
        for i, tag in enumerate(tags):
            if tag.key == TIME and tag.offset != start and math.isfinite(time_s):
                tags[i] = tag._replace(value=time_to_pmt(time_s))
        if width or self._untold or any(tag.key in TIMING for tag in tags):
            self._untold = False
            frame = {
                "sample_index": start,
                "time_s": time_s,
                "hop": self.hop,
                "width_samples": width or 0,
                "samp_rate": clock.samp_rate,
                "freq_hz": clock.freq_hz,
                "clock_index": clock.sample_index,
                "clock_time_s": clock.time_s,
            }
            tags.append(Tag(start, FRAME, to_pmt(frame)))
        return tags

    def _write(self, tags: list[Tag], row: int) -> None:
        for tag in tags:
            write_tag(self, tag, self.gateway.nitems_written(0) + row)

    def _feed(self, trigger: PulseTrigger | MarkedTrigger, streams: Buffers, stop: int) -> int:
        """Gives the trigger the samples up to the next break. Returns where it got to."""
        if stop == self._read:
            if time.monotonic() - self._fed_s > IDLE_S:
                self._queue(trigger.flush())
            time.sleep(0.001)
            return stop
        timeline, stop = self._timeline, min(stop, self._read + TRIGGER_CHUNK_SAMPLES)
        timeline.scan(self, self.num_elements, stop)
        marks = [e for e in timeline.events if self.burst_tag and e.offset >= self._read]
        if timeline.next_break() == self._read:
            self._queue(trigger.flush())
            timeline.advance(self._read + 1)
            trigger.restart(self._read)
        stop = min(stop, timeline.next_break() or stop)
        if isinstance(trigger, MarkedTrigger):
            for tag in (tag for event in marks if event.offset < stop for tag in event.tags):
                if tag.key == self.burst_tag:
                    trigger.mark(tag.offset, self._burst_length(tag))
        self._queue(trigger.feed(np.stack([stream[: stop - self._read] for stream in streams])))
        timeline.advance(trigger.undecided_from)
        self._fed_s = time.monotonic()
        return stop

    def _burst_length(self, tag: Tag) -> int | None:
        if pmt.is_bool(tag.value):
            return None if pmt.to_bool(tag.value) else 0
        if pmt.is_integer(tag.value) or pmt.is_uint64(tag.value):
            return max(0, pmt.to_python(tag.value))
        return self.num_samples

    def _queue(self, pulses: list[Pulse]) -> None:
        for pulse in pulses:
            tags = self._tags_for(pulse.sample_index, pulse.width_samples)
            self._pulses.append((pulse.snapshot, tags))
