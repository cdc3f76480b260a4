"""The locator as a block."""

from __future__ import annotations

import math
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..dsp.calibration import Calibration
from ..dsp.checks import check_folder_of
from ..dsp.geometry import Array
from ..emitters.locating import Fix, Locator, Sighting
from ..emitters.locating.locator import FREQ_GATE_HZ, HISTORY_S, WINDOW_S
from ..emitters.locating.plane import BIAS_DEG, TOO_FEW
from ..emitters.locating.sightings import MAX_SLOTS
from ..emitters.observer import Heard, Row
from ..emitters.self_calibration import SelfCalibration
from ..emitters.station import Station
from ..io.maps import checked_map_path, write_map
from .base import log
from .calibration_tag import calibration_from_pmt, calibration_to_pmt
from .idle import when_idle
from .messages import from_pmt, to_pmt
from .pulse_messages import emitter_from_values, words_from_pmt
from .station import StationBlock
from .station_queue import StationQueue
from .tuning import CalibrationSource

SAVE_S, SAVE_CORES = 1.0, 0.01  # the map is written at most this often, and with this much work
EXPLAIN_S = 10.0  # a first fix may well take this long
OFFER_S = 10.0  # of the stream, between two calibrations
PORTS = ("tracks", "signatures", "words", "emitters")


class locator(StationBlock):
    """Messages in: `tracks`, from any number of stations. Out: `fixes`, a dictionary each.

    It may be a station itself. It then places the `signatures` of a MUSIC block, or `words` and
    `emitters`, by its `position` and `heading`. They leave on `sightings`, for a map, a log or
    another locator's `tracks`. What they show of the array leaves on `calibration`, for the
    `command` of the blocks upstream. The first five settings are those of `Locator`.

    Args:
        path: a .geojson or .kml file to keep up to date.
        station: a `Station`, or its name.
        array, calibration: with either, words are located by their signatures.
        calibration_path: a file to keep the self-calibration in.
    """

    def __init__(
        self,
        interval_s: float = 1.0,
        window_s: float = WINDOW_S,
        history_s: float = HISTORY_S,
        freq_gate_hz: float = FREQ_GATE_HZ,
        bias_deg: float = BIAS_DEG,
        path: str | os.PathLike[str] | None = None,
        station: Station | str = "",
        array: Array | None = None,
        calibration: CalibrationSource = None,
        calibration_path: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__("locator", station)
        if not isinstance(array, Array | None):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {array!r}")
        self.station.array = array
        settings = interval_s, window_s, history_s, freq_gate_hz, bias_deg
        self.locator = Locator(*settings, self.station, calibration)
        self._path = checked_map_path(path) if path else None
        self._calibration_path = Path(calibration_path).expanduser() if calibration_path else None
        if self._calibration_path:
            check_folder_of(self._calibration_path)
            if self._calibration_path.exists():
                Calibration.load(self._calibration_path)  # nothing else is ever replaced
        when_idle(self, self.locator.interval_s, self._on_idle, *PORTS)
        self._queue = StationQueue(MAX_SLOTS * self.locator.interval_s)
        self._unsaved, self._save_s = False, -math.inf
        self._explained: tuple[float, set[str]] = 0.0, set()
        self._origin: Row = {}  # the calibration and the channels behind its own signatures
        self._shown: SelfCalibration | None = None
        self.self_calibration: SelfCalibration | None = None  # the last that it has sent upstream
        self._offered_s = self._now_s = -math.inf
        self.message_input("tracks", self._on_track)
        self.bearings_input("signatures", self._on_signature)
        self.bearings_input("words", lambda message: self._observe(words_from_pmt(message)))
        self.bearings_input("emitters", self._on_emitter)
        for port in ("fixes", "sightings", "calibration"):
            self.message_output(port)

    @property
    def fixes(self) -> list[Fix]:
        """Each emitter's latest fix, the best first. They stay readable after the end."""
        with self.lock:
            return self.locator.fixes

    def on_start(self) -> None:
        self._explained = time.monotonic(), set()

    def on_end(self) -> None:
        self._on_idle(math.inf)

    def _on_idle(self, silent_s: float) -> None:
        self._share(self.locator.observer.flush())
        pause_s = silent_s if silent_s == math.inf else self.locator.interval_s / 2
        self._send(self.locator.feed(self._queue.drain()) + self.locator.flush(pause_s))
        self._offer(at_once=True)
        self._save()

    def _on_signature(self, message: Any) -> None:
        row = from_pmt(message)
        if not isinstance(row, dict) or not {"calibration", "channels"} <= row.keys():
            raise ValueError(
                "the signatures input must come from a MUSIC block's signatures output"
            )
        self._origin = {name: row.pop(name) for name in ("calibration", "channels")}
        self._observe(row)

    def _on_emitter(self, message: Any) -> None:
        self._observe(emitter_from_values(from_pmt(message)))

    def _observe(self, heard: Heard) -> None:
        self._share(self.locator.observer.feed([heard]))

    def _share(self, rows: list[Row]) -> None:
        for row in rows:
            if sighting := Sighting.of(row):
                if self.is_connected("sightings"):
                    more = {"azimuth_deg": row["azimuth_deg"], "state": "updated"}
                    self.publish("sightings", to_pmt(sighting.to_dict() | more))
                self._take(sighting)
            elif math.isnan(row["latitude_deg"] + row["bearing_deg"]):
                self.warn("it has no position or no heading, so what it hears itself is not used")

    def _on_track(self, message: Any) -> None:
        """What a far station sends may be anything, and must not stop the others' fixes."""
        try:
            row = from_pmt(message)
            if not isinstance(row, dict) or not {"azimuth_deg", "bearing_deg"} & row.keys():
                raise ValueError(f"it is not from a tracks port: {str(message)[:80]}")
            sighting = Sighting.of(row)
        except ValueError as error:
            return self.warn(f"a message was ignored: {error}", "message")
        if sighting is None:
            if not {"latitude_deg", "bearing_deg"} <= row.keys() and row.get("state") == "new":
                name = str(row.get("station", ""))[:80]
                self.warn(f"station {name!r} has no position or no heading, so it is not used")
            return
        self._take(sighting)

    def _take(self, sighting: Sighting) -> None:
        self._send(self.locator.feed(self._queue.put(sighting)))
        self._now_s = sighting.time_s
        self._offer()
        if time.monotonic() >= self._save_s:
            self._save()

    def _offer(self, at_once: bool = False) -> None:
        """Says, sends and saves what its own signatures have shown of the array."""
        if not at_once and abs(self._now_s - self._offered_s) < OFFER_S:
            return
        shown, self._offered_s = self.locator.self_calibrations.get(self.station.name), self._now_s
        given = self.locator.observer.calibration
        if shown is None or shown is self._shown or not (self._origin or given):
            return
        if self._shown is None:
            log.warning("locator: the array has calibrated its own %s", shown.describe())
        if self._origin:
            given = calibration_from_pmt(to_pmt(self._origin["calibration"]))
        assert given
        self._shown = shown
        channels = self._origin.get("channels", np.arange(len(given.gains)))
        try:
            found = shown.applied_to(given, channels)
        except ValueError as error:  # A dead channel has no gain, and yet the fixes are sound.
            return self.warn(f"its self-calibration is not passed on: {error}", "calibration")
        # A new calibration breaks the stream upstream, so a slight change is not worth sending.
        if not (self.self_calibration and shown.repeats(self.self_calibration)):
            self.self_calibration = shown
            self.publish("calibration", to_pmt({"self_calibration": calibration_to_pmt(found)}))
        if self._calibration_path:
            found.save(self._calibration_path)

    def _send(self, news: list[Fix]) -> None:
        self._unsaved |= bool(news)
        for fix in news:
            self.publish("fixes", to_pmt(fix.to_dict()))
        if time.monotonic() - self._explained[0] >= EXPLAIN_S:
            reasons = set(self.locator.reasons.values())
            for reason in reasons - self._explained[1] - {TOO_FEW}:
                log.warning("locator: %s: %s", "in doubt" if self.fixes else "no fix yet", reason)
            self._explained = time.monotonic(), reasons

    def _save(self) -> None:
        if self._path and self._unsaved:
            began_s = time.thread_time()
            write_map(self._path, self.locator.fixes, self.locator.sightings)
            rest_s = max(SAVE_S, (time.thread_time() - began_s) / SAVE_CORES)
            self._unsaved, self._save_s = False, time.monotonic() + rest_s
