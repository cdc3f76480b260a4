"""What the reference and offload blocks share: all but where the estimate is computed."""

from __future__ import annotations

import math
import mmap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pmt
from gnuradio import gr
from numpy.typing import NDArray

from ..dsp.checks import whole_number
from ..dsp.geometry import MAX_ELEMENTS, Array
from ..dsp.music import Music
from ..dsp.result import Result
from ..stream.report import Report
from .base import Buffers
from .calibration_tag import CALIBRATION, calibration_from_pmt
from .messages import from_pmt, to_pmt
from .reporting import ReportingBlock
from .tags import BAND, FRAME, GAP, TIMING, Clock, Tag, read_tags, write_tag
from .tuning import CalibrationSource, Tuning

BATCH_BYTES = 1 << 21
MAX_BATCH = 1024
MAX_SNAPSHOT_BYTES = 1 << 27
MAX_BUFFER_BYTES = 1 << 30


def batch_items(item_bytes: int) -> int:
    """Enough items that a call's overhead is small, and few enough to stay in the cache."""
    return min(MAX_BATCH, max(1, BATCH_BYTES // item_bytes))


def snapshot_samples(num_elements: int, num_samples: int) -> int:
    count = whole_number("num_samples", num_samples, 1, MAX_SNAPSHOT_BYTES // (8 * num_elements))
    # GNU Radio's buffers hold a whole number of items and also of pages.
    if (least_bytes := math.lcm(8 * num_elements * count, mmap.PAGESIZE)) > MAX_BUFFER_BYTES:
        raise ValueError(
            f"GNU Radio would need a buffer of {least_bytes / 1e9:.1f} GB for snapshots of "
            f"{count} samples; make num_samples a multiple of {mmap.PAGESIZE // 8}"
        )
    return count


@dataclass
class Batch:
    """Consecutive snapshots that one estimator serves."""

    x: NDArray[np.complex64]  # (count, elements, samples); from `take`, a view of the input buffer
    music: Music  # the same object for as long as nothing changes
    spectrum: bool  # whether the result must have spectra
    restart: bool  # the first snapshot follows a gap or a retune
    first: int  # the first snapshot's number
    sample_index: NDArray[np.int64]
    time_s: NDArray[np.float64]
    width_s: NDArray[np.float64]
    freq_hz: float
    samp_rate: float
    tags: list[Tag]

    def __len__(self) -> int:
        return len(self.sample_index)

    def __getitem__(self, rows: slice) -> Batch:
        start, stop, _ = rows.indices(len(self))
        return replace(
            self,
            x=self.x[rows],
            restart=self.restart and not start,
            first=self.first + start,
            sample_index=self.sample_index[rows],
            time_s=self.time_s[rows],
            width_s=self.width_s[rows],
            tags=[tag for tag in self.tags if start <= tag.offset - self.first < stop],
        )


class MusicBlock(ReportingBlock):
    """A subclass's `general_work` calls `take`, estimates, calls `consume_each`, then `emit`."""

    rows_per_item = 1  # of max_sources azimuths, on output 0

    def __init__(
        self,
        name: str,
        array: Array,
        num_samples: int = 128,
        num_sources: int | str = "auto",
        *,
        max_sources: int | None = None,
        calibration: CalibrationSource = None,
        average: int = 1,
        covariance_input: bool = False,
        samp_rate: float | None = None,
        detection_rate_hz: float = 20.0,
        **options: Any,
    ) -> None:
        """`options` are those of `Music`, such as num_bins, method and masked_channels."""
        self._tuning = Tuning(
            array, calibration, self.warn, self._accept, num_sources=num_sources, **options
        )
        elements = array.num_elements
        self.num_samples = (
            whole_number("num_samples", num_samples, 1, 1 << 31)
            if covariance_input
            else snapshot_samples(elements, num_samples)
        )
        self.average = whole_number("average", average, 1, 1 << 20)
        self.covariance_input = bool(covariance_input)
        self.max_sources = (
            self.music.max_sources
            if max_sources is None
            else whole_number("max_sources", max_sources, 1, MAX_ELEMENTS)
        )
        self._check_room(self.music)
        self._shape = (elements, elements if covariance_input else self.num_samples)
        self._clock = Clock.at_rate(samp_rate)
        self._next = self._sample_index = 0  # the next snapshot's number and first sample
        self._hop, self._width_s = self.num_samples, math.nan
        bins = self.music.settings.num_bins
        out_types = [(np.float32, (self.max_sources * self.rows_per_item,)), (np.float32, (bins,))]
        super().__init__(
            name,
            [(np.complex64, (math.prod(self._shape),))],
            gr.py_io_signature(0, 2, out_types),
            detection_rate_hz,
        )
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.arrange_buffers(batch_items(max(8 * math.prod(self._shape), 4 * bins)))
        self.message_input("command", self._on_command)

    @property
    def music(self) -> Music:
        """The estimator as set, at the array's own frequency."""
        return self._tuning.music

    @property
    def grid_deg(self) -> NDArray[np.float64]:
        """The azimuth of each bin of output 1."""
        return self.music.grid_deg

    def check(self, music: Music) -> None:
        """For a subclass to refuse, with ValueError, a change that it cannot serve."""

    def set_num_sources(self, num_sources: int | str) -> None:
        self._tuning.change(num_sources=num_sources)

    def set_calibration(self, calibration: CalibrationSource) -> None:
        """A `Calibration`, None, or the path of a file, which is then watched."""
        self._tuning.set_calibration(calibration)

    def set_masked_channels(self, masked_channels: tuple[int, ...] | list[int]) -> None:
        self._tuning.change(masked_channels=masked_channels)

    def set_threshold(self, threshold: float) -> None:
        self._tuning.change(threshold=threshold)

    def set_array(self, array: Array) -> None:
        """The same antennas at another frequency, or as many in other places."""
        self._tuning.change(array=array)

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        return [1] * ninputs

    def take(self, items: NDArray[np.complex64], output_items: Buffers) -> Batch:
        """The first of these input items and those after it, up to any gap or retune.

        Call it once in a `general_work`, and consume exactly `len(batch)`.
        """
        first, count = self.gateway.nitems_read(0), len(items)
        if first < self._next:
            self._clock, self._sample_index = self._clock.recounted_from(self._sample_index), 0
        tags = read_tags(self, first, first + count)
        sample_index, time_s, width_s = np.empty(count, np.int64), np.empty(count), np.empty(count)
        restart, done = False, 0

        def stamp_until(row: int) -> None:
            steps = self._hop * np.arange(row - done)
            sample_index[done:row] = self._sample_index + steps
            time_s[done:row] = self._clock.time_of(self._sample_index)
            time_s[done + 1 : row] += steps[1:] / self._clock.samp_rate
            width_s[done:row] = self._width_s
            self._sample_index += self._hop * (row - done)

        for row, group in _timing_by_row(tags, first).items():
            if row > done:
                stamp_until(row)
                done = row
            frame = next((from_pmt(tag.value) for tag in group if tag.key == FRAME), None)
            clock, breaks = self._follow(group, frame)
            breaks = breaks or any(tag.key in (GAP, CALIBRATION) for tag in group)
            if breaks and row:
                count = row
                break
            for tag in group:
                if tag.key == CALIBRATION:
                    self._tuning.follow_tag(tag.value)
            if any(tag.key == BAND for tag in group):
                self._tuning.note_band_selector()
            restart, self._clock = restart or breaks, clock
            if frame is not None:
                self._sample_index, self._hop = frame["sample_index"], frame["hop"]
                self._width_s = (frame["width_samples"] or math.nan) / clock.samp_rate
        else:
            stamp_until(count)
        self._next = first + count
        music = self._tuning.at(self._clock.freq_hz, self._clock.samp_rate)
        known = not math.isnan(self._clock.freq_hz)
        return Batch(
            items[:count].reshape(count, *self._shape),
            music,
            self.wants_spectrum() or len(output_items) > 1,
            restart,
            first,
            sample_index[:count],
            time_s[:count],
            width_s[:count],
            self._clock.freq_hz if known else music.array.freq_hz or math.nan,
            self._clock.samp_rate,
            [tag for tag in tags if tag.offset < first + count],
        )

    def emit(self, batch: Batch, result: Result, output_items: Buffers, at: int = 0) -> int:
        """Writes a batch's result from output item `at` on, and reports it. Returns its length."""
        count = len(batch)
        result = result.with_width(self.max_sources)
        if output_items:
            output_items[0][at : at + count] = result.azimuth_deg
        if len(output_items) > 1:
            output_items[1][at : at + count] = result.spectrum_db
        self.pass_tags(batch, len(output_items), at)
        self.log_faults(result, batch.music)
        if self.has_audience:
            snapshot = np.arange(batch.first, batch.first + count)
            freq_hz = np.full(count, batch.freq_hz)
            self.report(
                Report(result, snapshot, batch.sample_index, batch.time_s, freq_hz, batch.width_s),
                batch.music,
                self.num_samples * self.average,
            )
        return count

    def pass_tags(self, batch: Batch, num_ports: int, at: int = 0) -> None:
        for port in range(num_ports if batch.tags else 0):
            shift = self.gateway.nitems_written(port) + at - batch.first
            for tag in batch.tags:
                write_tag(self, tag, tag.offset + shift, port)

    def _follow(self, tags: list[Tag], frame: dict[str, Any] | None) -> tuple[Clock, bool]:
        """The clock after one snapshot's tags, and whether they mark a gap or a retune."""
        clock, index = self._clock, self._sample_index
        if frame is None:
            for tag in tags:
                clock = clock.after(tag, index)
        else:
            index = frame["sample_index"]
            rate = clock.samp_rate if math.isnan(frame["samp_rate"]) else frame["samp_rate"]
            clock = Clock(rate, frame["freq_hz"], frame["clock_index"], frame["clock_time_s"])
        return clock, clock.breaks_with(self._clock, index)

    def _check_room(self, music: Music) -> None:
        count = music.settings.num_sources
        if isinstance(count, int) and count > self.max_sources:
            raise ValueError(
                f"num_sources is {count}, but the output has room for {self.max_sources}; "
                f"create the block with max_sources={count} or more"
            )

    def _accept(self, music: Music) -> None:
        if music.array.num_elements != self._shape[0]:
            raise ValueError(
                f"the array must keep its {self._shape[0]} elements, got {music.array.num_elements}"
            )
        self._check_room(music)
        if music.calibration is not self.music.calibration:
            # Refuses delays that this block could not crop, while the old calibration can stay.
            nothing = np.empty((0, *self._shape), np.complex64)
            if self.covariance_input:
                music.estimate_covariance(nothing, self.num_samples)
            else:
                music.snapshots(nothing)
        self.check(music)

    def _on_command(self, message: Any) -> None:
        """A mistaken command is logged, and does not end a running direction finder."""
        allowed = ("num_sources", "calibration", "masked_channels", "threshold")
        try:
            command = from_pmt(message)
            if pmt.is_pair(message) and isinstance(command, tuple):
                command = dict([command])
            if not isinstance(command, dict) or not set(command) <= set(allowed):
                raise ValueError(f"expected a dictionary with any of {', '.join(allowed)}")
            if "calibration" in command:
                source = command.pop("calibration")
                is_json = isinstance(source, np.ndarray)
                self.set_calibration(calibration_from_pmt(to_pmt(source)) if is_json else source)
            self._tuning.change(**command)
        except (ValueError, OSError) as error:
            self.warn(f"command ignored: {error}")


def _timing_by_row(tags: list[Tag], first: int) -> dict[int, list[Tag]]:
    rows: dict[int, list[Tag]] = {}
    for tag in tags:
        if tag.key in (*TIMING, GAP, BAND, CALIBRATION) or (tag.key == FRAME and _is_ours(tag)):
            rows.setdefault(tag.offset - first, []).append(tag)
    return rows


def _is_ours(tag: Tag) -> bool:
    return pmt.is_dict(tag.value) and pmt.dict_has_key(tag.value, pmt.intern("clock_index"))
