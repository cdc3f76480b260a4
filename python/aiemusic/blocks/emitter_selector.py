"""One emitter's own samples, as a block."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from gnuradio import gr

from ..dsp.calibration import Calibration
from ..dsp.checks import whole_number
from ..dsp.geometry import Array
from ..emitters.listing import ListedEmitter
from ..emitters.selector import EmitterSelector
from .base import Block, Buffers
from .inlet import Inlet
from .messages import from_pmt
from .outlet import Outlet
from .pulse_messages import emitter_from_values

BATCH_SAMPLES = 1 << 16


class emitter_selector(Block):
    """A stream in for each element. Out: one emitter's IQ, for a demodulator; else zeros.

    Messages in: `emitters`, from a survey; and `select`, an identity, a (name . identity) pair or
    a dictionary with `emitter`; and `command`, as for a survey. The other settings are those of
    `EmitterSelector`.

    Args:
        emitter: its identity in the list; 0 is none.
        converter_hz: behind a frequency converter, what to add to the rx_freq tag.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float,
        out_rate: float = 48e3,
        emitter: int = 0,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        bandwidth_hz: float | None = None,
        converter_hz: float | None = None,
    ) -> None:
        self._stage = EmitterSelector(array, samp_rate, out_rate, calibration, bandwidth_hz)
        super().__init__("emitter_selector", [np.complex64] * array.num_elements, [np.complex64])
        self.set_tag_propagation_policy(gr.TPP_DONT)
        self.set_relative_rate(1, self._stage.step)
        self.arrange_buffers(BATCH_SAMPLES // self._stage.step)
        self._inlet = Inlet(self, array.num_elements, samp_rate, array, converter_hz)
        self._outlet = Outlet(self)
        self._rows: dict[int, ListedEmitter] = {}
        self.set_emitter(emitter)
        self.message_input("emitters", self._on_emitter)
        self.message_input("command", self._inlet.take_self_calibration)
        self.message_input("select", self._on_select)

    @property
    def out_rate(self) -> float:
        return self._stage.out_rate

    def set_emitter(self, emitter: int) -> None:
        """One that is not listed yet is waited for."""
        with self.lock:
            self._identity = whole_number("emitter", emitter, 0, 1 << 62)
            self._stage.emitter = self._rows.get(self._identity)

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        return [0 if len(self._outlet) else 1] * ninputs

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        if not len(self._outlet):
            for chunk in self._inlet.chunks(input_items):
                for beam in self._stage.feed(chunk):
                    # A demodulator's filters would never recover from a NaN.
                    np.nan_to_num(beam.samples, copy=False, posinf=0, neginf=0)
                    self._outlet.put(beam)
        return self._outlet.write(output_items)

    def _on_emitter(self, message: Any) -> None:
        row = emitter_from_values(from_pmt(message))
        self._rows[row.emitter] = row
        if row.emitter == self._identity:
            self._stage.emitter = row
        if not row.confidence:  # it has left the list, but a listener stays on its channel
            del self._rows[row.emitter]

    def _on_select(self, message: Any) -> None:
        value = from_pmt(message)
        if isinstance(value, dict | tuple):
            value = value.get("emitter") if isinstance(value, dict) else value[-1]
        try:
            self.set_emitter(value)
        except ValueError as error:
            self.warn(f"select message ignored: {error}", "select")
