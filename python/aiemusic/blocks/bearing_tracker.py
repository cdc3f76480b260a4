"""The tracker as a block."""

from __future__ import annotations

import threading
from typing import Any

from ..emitters.tracking import Track, Tracker
from .heading import HeadingBlock, timed
from .messages import report_from_pmt, to_pmt

IDLE_S = 0.25


class bearing_tracker(HeadingBlock):
    """Messages in: `results` and `heading`. Out: `tracks`, a dictionary for each track update.

    See `Tracker` for the settings. `heading_deg` is the boresight's, clockwise from north.
    """

    def __init__(
        self,
        interval_s: float = 0.05,
        timeout_s: float = 2.0,
        gate_deg: float = 5.0,
        freq_gate_hz: float = 0.0,
        heading_deg: float | None = None,
    ) -> None:
        tracker = Tracker(interval_s, timeout_s, gate_deg, freq_gate_hz)
        super().__init__("bearing_tracker", heading_deg)
        self._tracker = tracker
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._busy = self._told_of_clock = False
        self.bearings_input("results", self._on_results)
        self.message_output("tracks")

    @property
    def tracks(self) -> list[Track]:
        """The living tracks. They stay readable after the flowgraph has ended."""
        with self._lock:
            return self._tracker.tracks

    def on_start(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._flush_when_idle, args=(self._stopped,), daemon=True).start()

    def on_end(self) -> None:
        with self._lock:
            self._send(self._tracker.flush())

    def on_stop(self) -> None:
        self._stopped.set()

    def _on_results(self, message: Any) -> None:
        report = report_from_pmt(message)
        usable = timed(report)
        if usable is not report and not self._told_of_clock:
            self._told_of_clock = True
            self.warn(
                "the stream has no sample rate, so tracks are timed by this computer's clock; "
                "give the MUSIC block samp_rate"
            )
        with self._lock:
            self._busy = True
            self._send(self._tracker.update(usable))

    def _flush_when_idle(self, stopped: threading.Event) -> None:
        """Only a later row closes an interval, and after a burst of pulses none may come."""
        while not stopped.wait(max(IDLE_S, self._tracker.interval_s)):
            if not self._busy:
                self._guarded(self.on_end)
            self._busy = False

    def _send(self, news: list[Track]) -> None:
        if self.is_connected("tracks"):
            for track in news:
                self.publish("tracks", to_pmt(self.with_bearing(track.to_dict())))
