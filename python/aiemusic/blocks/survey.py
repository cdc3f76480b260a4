"""The survey as a block."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from dataclasses import replace

import numpy as np

from ..dsp.calibration import Calibration
from ..dsp.geometry import Array
from ..emitters.listing import ListedEmitter
from ..emitters.pulses import PulseWords
from ..emitters.station import Station
from ..emitters.survey import Survey
from ..emitters.survey.segments import Look
from ..emitters.survey.spectrum import rf_spectrum
from ..stream.clock import NS_PER_S
from .base import Buffers
from .inlet import Inlet
from .list_ports import UPDATE_S, ListPorts
from .messages import to_pmt
from .station import StationBlock

BATCH_SAMPLES = 1 << 17
SPECTRUM_INTERVAL_S = 0.1
SPECTRUM_LOOKS = 8  # at most, so that a spectrum costs no more when the stream is fast


class survey(StationBlock):
    """A stream in for each element. The first four settings are those of `Survey`.

    A locator's `calibration` may go to `command`, and corrects the bearings from then on.
    Messages out: `words` and `emitters`, as from an emitter list; and ten times a second
    `spectrum`, a dictionary with the fields of `RfSpectrum`.

    Args:
        samp_rate: outranks the rx_rate tag.
        converter_hz: behind a frequency converter, what to add to the rx_freq tag.
        update_s: the shortest time between two messages about one emitter.
        station: its heading, or that of the `heading` and `position` ports, outranks the stream's.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float | None = None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        sector_deg: tuple[float, float] | None = None,
        converter_hz: float | None = None,
        update_s: float = UPDATE_S,
        station: Station | str = "",
    ) -> None:
        self._stage = Survey(array, samp_rate, calibration, sector_deg)
        super().__init__("survey", station, in_sig=[np.complex64] * array.num_elements)
        self._inlet = Inlet(self, array.num_elements, samp_rate, array, converter_hz)
        self._ports = ListPorts(self, self._stage, update_s)
        self._looks: deque[Look] = deque(maxlen=SPECTRUM_LOOKS)
        self._shown_s = -math.inf
        self.arrange_buffers(BATCH_SAMPLES)
        self.message_input("command", self._inlet.take_self_calibration)
        self.message_output("spectrum")

    @property
    def emitters(self) -> list[ListedEmitter]:
        """The list so far. It stays readable after the flowgraph has ended."""
        with self.lock:
            return self._stage.emitters

    @property
    def ongoing(self) -> PulseWords:
        """The transmissions that have not ended yet."""
        with self.lock:
            return self._stage.ongoing

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        for chunk in self._inlet.chunks(input_items):
            with self.lock:
                self.station.advance(chunk.time_ns / NS_PER_S)
                if not math.isnan(heading_deg := self.station.heading_now_deg):
                    chunk = replace(chunk, heading_deg=heading_deg)
                self._send(self._stage.feed(chunk))
        return 0

    def on_end(self) -> None:
        self._send(self._stage.flush(), at_once=True)

    def _send(self, words: PulseWords, at_once: bool = False) -> None:
        self._ports.send(words, at_once)
        self._looks += (look for look in self._stage.looks if len(look.power))
        is_due = at_once or time.monotonic() - self._shown_s >= SPECTRUM_INTERVAL_S
        if is_due and self._looks and self.is_connected("spectrum"):
            self.publish("spectrum", to_pmt(rf_spectrum(self._looks)._asdict()))
            self._looks.clear()
            self._shown_s = time.monotonic()
