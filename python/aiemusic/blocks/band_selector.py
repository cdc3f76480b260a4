"""Band selection from stock filters, kept coherent across the channels."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from gnuradio import filter as filters
from gnuradio import gr

from ..dsp.geometry import Array
from ..stream.band import Band
from .base import Block, Buffers, SyncBlock
from .messages import to_pmt
from .tags import BAND, FREQ, RATE, TIME, TIMING, Clock, Tag, time_to_pmt, write_tag
from .timeline import Timeline

BATCH_SAMPLES = 1 << 15


class band_selector(gr.hier_block2):
    """A stream in and out for each element. The options are those of `Band`.

    The stock translating filter is no use here: each has an oscillator of its own, and a retune
    reaches them at different samples, which leaves the channels out of phase for good. So the
    filters only pass the band, and one oscillator after them moves it down.
    """

    def __init__(
        self, array: Array, samp_rate: float, offset_hz: float, bandwidth_hz: float, **options: Any
    ) -> None:
        if not isinstance(array, Array):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {array!r}")
        self.band = band = Band(samp_rate, offset_hz, bandwidth_hz, **options)
        count = array.num_elements
        ports = gr.io_signature(count, count, gr.sizeof_gr_complex)
        super().__init__("band_selector", ports, ports)
        self._shifter = _Shifter(count, band, array.freq_hz or math.nan)
        self._chains = [_stock_filters(band) for _ in range(count)]
        self._sanitiser = _Sanitiser(count) if band.kind == "iir" else None
        for port, chain in enumerate(self._chains):
            before = [] if self._sanitiser is None else [(self._sanitiser, port)]
            self.connect((self, port), *before, *chain, (self._shifter, count + port))
            # Tags are read before the filters, which would round their positions.
            self.connect((self, port), (self._shifter, port))
            self.connect((self._shifter, port), (self, port))
            for stage in chain:
                stage.set_tag_propagation_policy(gr.TPP_DONT)
                stage.set_min_output_buffer(0, BATCH_SAMPLES)

    @property
    def out_rate(self) -> float:
        return self.band.out_rate

    def set_offset_hz(self, offset_hz: float) -> None:
        self.set_band(offset_hz, self.band.bandwidth_hz)

    def set_bandwidth_hz(self, bandwidth_hz: float) -> None:
        self.set_band(self.band.offset_hz, bandwidth_hz)

    def set_band(self, offset_hz: float, bandwidth_hz: float) -> None:
        """The output rate and the width of the filter's skirts stay as they were."""
        band = replace(self.band, offset_hz=offset_hz, bandwidth_hz=bandwidth_hz)
        if band == self.band:
            return
        if band.bandwidth_hz < min(self.band.bandwidth_hz, band.out_rate / 4):
            self._shifter.warn("in under a quarter of the output band, noise can count as sources")
        self.band = band
        self._shifter.retune(band, self._set_taps)

    def _set_taps(self, band: Band) -> int:
        """Returns an output index of the filters from which on every one has the new taps."""
        for chain in self._chains:
            if band.kind == "fir":
                chain[0].set_taps(band.taps)
            else:
                for stage, section in zip(chain, band.sections, strict=True):
                    stage.set_taps(section[:3], section[3:])
        stages = [stage for chain in self._chains for stage in chain if stage.detail()]
        # A call in progress may still fill its share of the buffer with the old ones.
        return max((stage.nitems_written(0) + _most_per_call(band) for stage in stages), default=0)


def _most_per_call(band: Band) -> int:
    return max(64, 8192 // band.step) if band.kind == "fir" else 8192


def _stock_filters(band: Band) -> list[Any]:
    if band.kind == "fir":
        stages = [filters.fir_filter_ccc(band.step, band.taps)]
    else:
        stages = [filters.iir_filter_ccz(row[:3], row[3:], False) for row in band.sections]
    for stage in stages:
        stage.set_max_noutput_items(_most_per_call(band))
    return stages


class _Sanitiser(SyncBlock):
    """Zeroes samples that are not finite, which an IIR filter would keep for ever."""

    def __init__(self, count: int) -> None:
        super().__init__("band_selector", [np.complex64] * count, [np.complex64] * count)
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.arrange_buffers(BATCH_SAMPLES)

    def work(self, input_items: Buffers, output_items: Buffers) -> int:
        for x, y in zip(input_items, output_items, strict=True):
            y[:] = x
            if not np.isfinite(x.view(np.float32)).all():
                y[~np.isfinite(x)] = 0
                self.warn("samples that were NaN or infinite were replaced by zeros")
        return len(output_items[0])


class _Shifter(Block):
    """Raw streams, then filtered ones, in. Moves the band down, and drops what is unsettled.

    Positions count output samples of the filters after decimation, dropped or not.
    """

    def __init__(self, count: int, band: Band, carrier_hz: float) -> None:
        super().__init__("band_selector", [np.complex64] * 2 * count, [np.complex64] * count)
        self._count, self._band = count, band
        self._stride = 1 if band.kind == "fir" else band.step  # what is left to decimate
        self._carrier_hz = carrier_hz
        self._timeline = Timeline(Clock(band.samp_rate, carrier_hz))
        self._lock = threading.Lock()
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.set_relative_rate(1, band.step)
        self.arrange_buffers(BATCH_SAMPLES // band.step)
        self._position = self._settled = 0
        self._unsettle(0)

    def retune(self, band: Band, set_taps: Callable[[Band], int]) -> None:
        with self._lock:
            first_new = set_taps(band) * band.step // self._stride
            self._band = band
            self._unsettle(first_new)

    def on_start(self) -> None:
        with self._lock:
            if self.nitems_read(0) != (read := self._position * self._band.step):
                self._timeline = Timeline(self._timeline.latest.recounted_from(read))
                self._position = self._settled = 0
                self._unsettle(0)

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        return [self._band.step] * self._count + [self._stride] * self._count

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        raw, filtered = input_items[: self._count], input_items[self._count :]
        with self._lock:
            step, first = self._band.step, self._position
            count = min(min(map(len, raw)) // step, min(map(len, filtered)) // self._stride)
            count, made = self._process(filtered, count, output_items)
            self._position = first + count
        for port in range(self._count):
            self.gateway.consume(port, count * step)
            self.gateway.consume(self._count + port, count * self._stride)
        return made

    def _process(self, filtered: Buffers, count: int, outputs: Buffers) -> tuple[int, int]:
        """Returns how many positions it used up, and how many of them it passed on."""
        band, first, timeline = self._band, self._position, self._timeline
        timeline.scan(self, self._count, (first + count) * band.step)
        while (broken := timeline.next_break()) is not None and broken // band.step <= first:
            timeline.advance(broken + 1)
            self._unsettle(broken)
            if not math.isclose(timeline.clock.samp_rate, band.samp_rate, rel_tol=1e-4):
                raise ValueError(
                    f"samp_rate is {band.samp_rate:g}, but the stream's rx_rate tag "
                    f"says {timeline.clock.samp_rate:g}"
                )
        if broken is not None:
            count = min(count, broken // band.step - first)
        if first < self._settled:
            return min(count, self._settled - first), 0
        count = min(count, len(outputs[0]))
        shift = band.shift_down(first, count)
        for x, y in zip(filtered, outputs, strict=True):
            np.multiply(x[: count * self._stride : self._stride], shift, out=y[:count])
        self._tag(count)
        return count, count

    def _unsettle(self, input_index: int) -> None:
        settled = -(-(input_index + self._band.settling_samples) // self._band.step)
        self._settled, self._untold = max(self._settled, settled), True

    def _tag(self, count: int) -> None:
        """Other tags keep their place in the signal, which the filter has delayed."""
        band, timeline = self._band, self._timeline
        origin = self._position * band.step - band.delay_samples
        tags, clock = [], timeline.clock
        if self._untold:
            self._untold = False
            tags.append(Tag(0, RATE, to_pmt(band.out_rate)))
            tags.append(Tag(0, TIME, time_to_pmt(clock.time_of(0) + origin / band.samp_rate)))
            tags.append(Tag(0, BAND, to_pmt(float(band.offset_hz))))
            carrier_hz = clock.freq_hz if clock.freq_hz > 0 else self._carrier_hz
            if carrier_hz > 0:
                tags.append(Tag(0, FREQ, to_pmt(carrier_hz + band.offset_hz)))
        timeline.advance(math.floor(origin + (count - 1) * band.step) + 1)
        for tag in timeline.take_tags():
            if tag.key not in (*TIMING, BAND):
                tags.append(
                    tag._replace(offset=max(0, math.ceil((tag.offset - origin) / band.step)))
                )
        for port in range(self._count if tags else 0):
            for tag in tags:
                write_tag(self, tag, self.gateway.nitems_written(port) + tag.offset, port)
