"""The pulse analyser as a block."""

from __future__ import annotations

import os

import numpy as np

from ..dsp.calibration import Calibration
from ..dsp.geometry import Array
from ..emitters.listing.emitter_list import BLOCK_NS
from ..emitters.pulses.finder import MAX_WIDTH_SAMPLES, THRESHOLD_DB
from ..emitters.pulses.words import PulseWords
from ..emitters.survey.analyser import PulseAnalyser
from ..stream.clock import NO_TIME
from .base import Block, Buffers
from .inlet import Inlet
from .pulse_messages import words_to_pmt

BATCH_SAMPLES = 1 << 16


class pulse_analyser(Block):
    """A stream in for each element. Messages out: `words`, which `words_from_pmt` reads.

    The first six settings are those of `PulseAnalyser`. The `command` input is a survey's.

    Args:
        samp_rate: outranks the rx_rate tag.
        converter_hz: behind a frequency converter, what to add to the rx_freq tag.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float | None = None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        threshold_db: float = THRESHOLD_DB,
        max_width_samples: int = MAX_WIDTH_SAMPLES,
        sector_deg: tuple[float, float] | None = None,
        converter_hz: float | None = None,
    ) -> None:
        self._stage = PulseAnalyser(
            array, samp_rate, calibration, threshold_db, max_width_samples, sector_deg
        )
        super().__init__("pulse_analyser", [np.complex64] * array.num_elements, None)
        self._inlet = Inlet(self, array.num_elements, samp_rate, array, converter_hz)
        self._told_tick: int | None = None
        self.arrange_buffers(BATCH_SAMPLES)
        self.message_input("command", self._inlet.take_self_calibration)
        self.message_output("words")

    def set_threshold_db(self, threshold_db: float) -> None:
        self._stage.threshold_db = threshold_db

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        for chunk in self._inlet.chunks(input_items):
            self._send(self._stage.feed(chunk))
        return 0

    def on_end(self) -> None:
        self._send(self._stage.flush())

    def _send(self, words: PulseWords) -> None:
        """In a silence too, now and then, so that an emitter list knows that time has passed."""
        tick = words.until_ns // BLOCK_NS
        is_news = words.until_ns != NO_TIME and tick != self._told_tick
        if self.is_connected("words") and (words or words.steady or is_news):
            self._told_tick = tick
            self.publish("words", words_to_pmt(words))
