"""A site's flowgraph, and its controls."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any

import pmt
from gnuradio import gr

from ..blocks.base import Buffers
from ..blocks.calibrator import calibrator
from ..blocks.emitter_selector import emitter_selector
from ..blocks.gps_source import gps_source
from ..blocks.locator import locator
from ..blocks.messages import to_pmt
from ..blocks.survey import survey
from ..dsp.calibration import Calibration
from ..dsp.checks import finite, whole_number
from ..emitters.locating import Sighting
from ..emitters.station import Station
from .audio import CHANNEL_RATE, MODES, Speaker
from .config import Config, flag, hertz, naming, one_of, table
from .monitor import Monitor
from .radio import open_radio

BATCH_S, BUFFER_S = 0.1, 0.4  # of samples; the buffer also rides out a stall
GIVE_UP_S = 30.0  # on a frequency of the scan that the radio does not reach
SAME_HZ = 1e3  # as near as a radio tunes to what it was asked

_COMMAND = table(
    freq_hz=(hertz, None),
    gain_db=(finite, None),
    scan=(flag, None),
    follow=(lambda key, value: whole_number(key, value, 0, 1 << 53), None),
    mode=(one_of(*MODES), None),
    calibrate=(flag, None),
)


def _batching(kind: Any) -> Any:
    """A block that lets samples gather, since a radio's few at a time would cost twice as much."""

    class Batching(kind):
        due_s = 0.0

        def general_work(self, input_items: Buffers, output_items: Buffers) -> Any:
            if (wait_s := self.due_s - time.monotonic()) > 0:
                time.sleep(wait_s)
                return 0
            self.due_s = time.monotonic() + BATCH_S
            return super().general_work(input_items, output_items)

    return Batching


class Flowgraph:
    """source -> survey -> monitor and locator, and source -> selector -> speaker."""

    def __init__(self, config: Config) -> None:
        self.config, self.top = config, gr.top_block("station")
        self.radio = radio = open_radio(config)
        self.freq_hz, self.gain_db = radio.array.freq_hz, getattr(config.source, "gain_db", None)
        with naming("scan.freqs_hz"):  # the radio refuses now what it would refuse later
            for freq_hz in reversed(config.scan.freqs_hz):
                assert radio.tune
                radio.tune(freq_hz)
                self.freq_hz = freq_hz
        self.followed, self.is_scanning = 0, bool(config.scan.freqs_hz)
        self._visits, self._leave_s = 0, 0.0
        self._steering = threading.Lock()
        array, given = radio.array, config.position
        station = Station(
            config.name, given.latitude_deg, given.longitude_deg, given.heading_deg, array
        )
        if config.source.kind == "simulator":  # it says where it is, and which way it faces
            station.set_heading_deg(None)
        self.monitor = Monitor(station)
        head, self.calibration = self._calibrate()
        self.survey = _batching(survey)(
            array, None, self.calibration, converter_hz=0, station=station
        )
        self.selector = _batching(emitter_selector)(
            array, radio.samp_rate, CHANNEL_RATE, calibration=self.calibration, converter_hz=0
        )
        self.selector.arrange_buffers(round(BUFFER_S / 2 * CHANNEL_RATE))  # the survey shares them
        self.speaker = Speaker(self.top, self.selector, self.selector.out_rate)
        # Signatures mean nothing under a calibration that the button may replace at any time.
        self.locator = locator(
            station=station, array=None if self.calibrator else array, calibration=self.calibration
        )
        self._stream(head, self.survey)
        self._stream(head, self.selector)
        self.top.msg_connect(self.survey, "emitters", self.selector, "emitters")
        for port in ("emitters", "words", "spectrum"):
            self.top.msg_connect(self.survey, port, self.monitor, port)
        self.top.msg_connect(self.monitor, "tracks", self.locator, "tracks")
        for block in (self.survey, self.selector):
            self.top.msg_connect(self.locator, "calibration", block, "command")
        with naming("position.gps"):
            gps = given.gps and gps_source(given.gps, given.boresight_deg)
        if positions := gps or (radio.gives_position and radio.block):
            for block in (self.survey, self.monitor, self.locator):
                self.top.msg_connect(positions, "position", block, "position")
        if positions or given.latitude_deg is not None:
            self.top.msg_connect(self.survey, "words", self.locator, "words")

    def command(self, values: Any) -> None:
        """Takes the body of POST /api/control."""
        asked, radio = _COMMAND("", values), self.radio
        if (asked.freq_hz or asked.gain_db is not None) and not radio.tune:
            raise ValueError("a recording cannot be tuned, and has no gain")
        if asked.scan and not self.config.scan.freqs_hz:
            raise ValueError("scan needs scan.freqs_hz in the config")
        if asked.calibrate and not self.calibrator:
            raise ValueError("calibrate needs array.splitter in the config")
        if asked.follow and asked.follow not in self.monitor.rows:
            raise ValueError(f"follow names emitter {asked.follow}, which is not listed")
        with self._steering, naming("the radio refuses"):
            if asked.freq_hz and radio.tune:
                radio.tune(asked.freq_hz)
                self.freq_hz, self.is_scanning = asked.freq_hz, False
            if asked.gain_db is not None and radio.set_gain_db:
                radio.set_gain_db(asked.gain_db)
                self.gain_db = asked.gain_db
            if asked.follow is not None:
                self.selector.set_emitter(asked.follow)
                self.followed = asked.follow
            self.is_scanning = self.is_scanning if asked.scan is None else asked.scan
            self.speaker.mode = asked.mode or self.speaker.mode
            if asked.calibrate and self.calibrator:
                self.calibrator.calibrate()

    def scan(self) -> None:
        """Call it often. A dwell counts from the first samples at its frequency."""
        plan, now_s = self.config.scan, time.monotonic()
        with self._steering:
            if not (self.is_scanning and self.radio.tune):
                return
            if row := self.monitor.rows.get(self.followed):  # the scan stays where that is heard
                wanted_hz = min(plan.freqs_hz, key=lambda freq_hz: abs(freq_hz - row.freq_hz))
            elif now_s >= self._leave_s:
                wanted_hz = plan.freqs_hz[self._visits % len(plan.freqs_hz)]
                self._visits, self._leave_s = self._visits + 1, now_s + GIVE_UP_S + plan.dwell_s
            else:
                wanted_hz = self.freq_hz
            if wanted_hz != self.freq_hz:
                self.freq_hz = wanted_hz
                self.radio.tune(wanted_hz)
            elif abs(self.monitor.tuning.get("freq_hz", 0) - wanted_hz) < SAME_HZ:
                self._leave_s = min(self._leave_s, now_s + plan.dwell_s)

    def follow(self) -> None:
        """Call it often. It sets the sound's level, and what the locator puts first."""
        row = self.monitor.rows.get(self.followed)
        self.locator.locator.favourite_hz = row.freq_hz if row else math.nan
        if row:
            self.speaker.set_carrier_db(row.power_db)

    def cross(self, sightings: Sequence[Sighting]) -> None:
        """Gives the locator another station's bearings, whose times count from now."""
        if self.monitor.tuning and self.locator.nmsgs(pmt.intern("tracks")) <= len(sightings):
            now_s = self.monitor.now_s + self.monitor.silent_s
            for sighting in sightings:
                row = sighting._replace(time_s=now_s + sighting.time_s).to_dict()
                self.monitor.publish("tracks", to_pmt(row))

    def _calibrate(self) -> tuple[Any, Calibration | None]:
        """The block that gives the streams, and the calibration if they do not bring their own."""
        given, radio, self.calibrator = self.config.array, self.radio, None
        path = given.calibration and self.config.file(given.calibration)
        with naming("array.calibration"):
            if given.splitter:
                self.calibrator = calibrator(radio.array, path, converter_hz=0)
                self._stream(radio.block, self.calibrator)
                self.top.msg_connect(self.calibrator, "status", self.monitor, "status")
                return self.calibrator, None
            if calibration := path and Calibration.load(path):
                calibration.check(radio.array)
        return radio.block, calibration

    def _stream(self, source: Any, sink: Any) -> None:
        for port in range(self.radio.array.num_elements):
            self.top.connect((source, port), (sink, port))
