"""The block that calibrates a running receiver, and takes the delays out of its streams."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, replace
from numbers import Real
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from ..dsp.calibration import Calibration, describe
from ..dsp.calibration.capture import CalibrationError
from ..dsp.calibration.delays import Aligner
from ..dsp.calibration.session import Session
from ..dsp.checks import whole_number
from ..dsp.geometry import Array
from ..dsp.music import Music
from ..io.calibration_watch import CalibrationWatcher
from .base import Block, Buffers
from .calibration_tag import CALIBRATION, calibration_from_pmt, calibration_to_pmt
from .messages import to_pmt
from .tags import FREQ, RATE, TIME, Clock, Tag, read_tags, write_tag

CALIBRATE = "calibrate"
BATCH_SAMPLES = 1 << 15


class calibrator(Block):
    """`num_elements` streams in, and the same streams out, aligned.

    Gains and phases are left alone: a tag on the outputs hands the calibration to the MUSIC
    blocks downstream, from the very sample at which it applies.
    """

    def __init__(
        self,
        array: Array,
        path: str | os.PathLike[str] | None = None,
        num_samples: int = 16384,
        azimuth_deg: float | None = None,
        *,
        coupling: bool = False,
        table: bool = False,
        masked_channels: Sequence[int] = (),
        at_start: bool = False,
        repeat_samples: int = 0,
        settle_samples: int = 0,
        samp_rate: float | None = None,
    ) -> None:
        """`azimuth_deg` is where the source stands, or None for a splitter."""
        Music(array, 1, masked_channels=list(masked_channels))  # refuses now what a fit would
        self._array, self._azimuth_deg = array, _azimuth(azimuth_deg)
        if (coupling or table) and azimuth_deg is None:
            raise ValueError("coupling and table need a source at known angles; give azimuth_deg")
        self._session = Session(array.num_elements, num_samples, coupling, table, masked_channels)
        self._at_start = bool(at_start)
        self._repeat_samples = whole_number("repeat_samples", repeat_samples, 0, 1 << 62)
        self._settle_samples = whole_number("settle_samples", settle_samples, 0, 1 << 62)
        self._initial_clock = Clock.at_rate(samp_rate)
        self._file = CalibrationWatcher(path) if path else None
        self.calibration = self._file.poll() if self._file else None
        if self.calibration is not None:
            self.calibration.check(array)
        elif self._file and not self._file.path.parent.is_dir():
            raise ValueError(f"there is no folder {self._file.path.parent} for the calibration")
        self._requests: deque[float | None] = deque(maxlen=1)
        streams = [np.complex64] * array.num_elements
        super().__init__("calibrator", streams, streams)
        self.set_tag_propagation_policy(gr.TPP_ONE_TO_ONE)
        self.arrange_buffers(BATCH_SAMPLES)
        self.message_input(CALIBRATE, self._on_calibrate)
        self.message_input("reset", lambda _: self.reset())
        self.message_output(CALIBRATION)
        self.message_output("status")

    def calibrate(self) -> None:
        """Captures the samples that come next, and fits."""
        self._requests.append(self._azimuth_deg)

    def reset(self) -> None:
        """Forgets the captures at known angles. The calibration in use stays."""
        self._session.forget()

    def set_azimuth_deg(self, azimuth_deg: float | None) -> None:
        self._azimuth_deg = _azimuth(azimuth_deg)

    def set_array(self, array: Array) -> None:
        if array.num_elements != self._array.num_elements:
            raise ValueError(f"the array must keep its {self._array.num_elements} elements")
        if array != self._array:
            self._array = array
            self.reset()

    def on_start(self) -> None:
        self._aligner, self._clock = Aligner(self._array.num_elements), self._initial_clock
        self._aligned_upstream, self._announced = False, False
        self._due = 0 if self._at_start else math.inf

    def on_stop(self) -> None:
        if self._session.wanted:
            self.warn(f"not calibrated: the stream ended {self._session.wanted} samples too soon")

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        return [int(self._aligner.backlog <= 0)] * ninputs

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        first, count = self.gateway.nitems_read(0), 0
        if self._aligner.backlog <= 0 and (available := min(map(len, input_items))):
            count = self._prepare(first, min(available, len(output_items[0])))
        taken = [stream[:count] for stream in input_items]
        made = self._aligner.run(taken, output_items)
        if made and not self._announced and self.calibration is not None:
            self._announce(len(output_items))
        if self._session.add(taken):
            self._fit()
            self._due = first + count + (self._repeat_samples or math.inf)
        self.consume_each(count)
        return made

    def _prepare(self, first: int, count: int) -> int:
        """Acts on what is due at this sample. Returns how many pass before anything else is."""
        self._follow_file()
        for tag in read_tags(self, first, first + count):
            if tag.key in (TIME, FREQ, RATE, CALIBRATE, CALIBRATION):
                if tag.offset > first:
                    count = tag.offset - first
                    break
                self._on_tag(tag)
        if first >= self._due:
            self.calibrate()
        if self._requests:
            self._session.begin(self._requests.popleft(), self._settle_samples)
            self._due = math.inf
        if self.calibration is not None and not self._aligned_upstream:
            self._aligner.delays_samples = self._usable_delays(self.calibration)
        return int(min(count, self._session.wanted or count, self._due - first))

    def _usable_delays(self, calibration: Calibration) -> Sequence[int]:
        try:
            calibration.check_rate(self._samp_rate)
        except ValueError as error:
            self.warn(f"the channels are not being aligned: {error}")
            return calibration.without_delays().delays_samples
        return calibration.delays_samples

    @property
    def _samp_rate(self) -> float | None:
        return None if math.isnan(self._clock.samp_rate) else self._clock.samp_rate

    def _on_tag(self, tag: Tag) -> None:
        if tag.key == CALIBRATE:
            self._on_calibrate(tag.value)
        elif tag.key == CALIBRATION:
            self._aligned_upstream = True
            self._aligner.delays_samples = (0,) * self._array.num_elements
            self.calibration = calibration_from_pmt(tag.value) or self.calibration
        else:
            before, self._clock = self._clock, self._clock.after(tag, tag.offset)
            if self._clock.breaks_with(before, tag.offset):
                self._session.interrupt(self._settle_samples)
            if tag.key == FREQ and abs(self._clock.freq_hz - before.freq_hz) > 0:
                self.reset()

    def _on_calibrate(self, message: Any) -> None:
        """Any message will do, such as a button's; one named azimuth_deg brings its own angle."""
        key = pmt.intern("azimuth_deg")
        if pmt.is_pair(message) and pmt.eqv(pmt.car(message), key):
            value = pmt.cdr(message)
        elif pmt.is_dict(message) and pmt.dict_has_key(message, key):
            value = pmt.dict_ref(message, key, pmt.PMT_NIL)
        else:
            return self.calibrate()
        try:
            self._requests.append(_azimuth(pmt.to_python(value)))
        except ValueError as error:
            self._refuse(error)

    def _follow_file(self) -> None:
        try:
            if self._file and (calibration := self._file.poll()):
                calibration.check(self._array)
                self._adopt(calibration)
        except (ValueError, OSError) as error:
            self.warn(f"keeping the calibration in use, as its file cannot be used: {error}")

    def _fit(self) -> None:
        freq_hz, old = self._clock.freq_hz, self.calibration
        array = self._array if math.isnan(freq_hz) else self._array.at_frequency(freq_hz)
        try:
            new = self._session.fit(array, self._samp_rate)
            if self._aligned_upstream:
                new = _with_delays_of(old, new)
        except CalibrationError as error:
            return self._refuse(error)
        notes = (describe.changes(old, new) if old else []) + describe.cautions(new)
        try:
            if self._file:
                self._file.save(new)
        except (ValueError, OSError) as error:
            notes.append(f"the calibration is in use, but could not be saved: {error}")
        self._adopt(new)
        if old is None or not self._repeat_samples:
            gr.logger(self.name()).info(f"calibrated\n{describe.summary(new)}")
        for note in notes:
            self.warn(note)
        figures = asdict(new.quality) if new.quality else {}
        status = {"ok": True, "text": "; ".join(notes) or "calibrated"}
        self.publish("status", to_pmt(status | {k: v for k, v in figures.items() if v is not None}))

    def _refuse(self, error: ValueError) -> None:
        self.warn(f"not calibrated: {error}")
        status: dict[str, Any] = {"ok": False, "text": str(error)}
        if isinstance(error, CalibrationError) and error.channel is not None:
            status["channel"] = error.channel
        self.publish("status", to_pmt(status))

    def _adopt(self, calibration: Calibration) -> None:
        self.calibration, self._announced = calibration, False
        if not self._aligned_upstream:
            self._aligner.delays_samples = self._usable_delays(calibration)
        self.publish(CALIBRATION, to_pmt({CALIBRATION: calibration_to_pmt(calibration)}))

    def _announce(self, num_ports: int) -> None:
        tag = Tag(self.gateway.nitems_written(0), CALIBRATION, calibration_to_pmt(self.calibration))
        for port in range(num_ports):
            write_tag(self, tag, tag.offset, port)
        self._announced = True


def _azimuth(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"azimuth_deg must be a number, or None for a splitter, got {value!r}")
    return float(value)


def _with_delays_of(old: Calibration | None, new: Calibration) -> Calibration:
    """A fit to aligned streams sees no delays, but the file must keep those of the receiver."""
    if new.has_delays:
        raise CalibrationError(
            f"the streams were aligned upstream, yet have delays of {list(new.delays_samples)} "
            "samples; calibrate where they are aligned"
        )
    return replace(new, delays_samples=old.delays_samples, samp_rate=old.samp_rate) if old else new
