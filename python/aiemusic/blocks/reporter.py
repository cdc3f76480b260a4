"""The ways in which a block hands on its bearings: callbacks, `results` and `detections`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..dsp.checks import positive
from ..dsp.music import Music
from ..dsp.result import Result, Status
from ..stream.report import Report
from .base import Block
from .messages import Context, detection_to_pmt, report_to_pmt

SPECTRUM_INTERVAL_S = 0.02  # no display draws faster


class Reporter:
    """Gives any block the `results` and `detections` ports, and subscribers."""

    def __init__(self, block: Block, detection_rate_hz: float = 20.0) -> None:
        self._block = block
        self._detection_rate_hz = positive("detection_rate_hz", detection_rate_hz)
        self._subscribers: list[tuple[Callable[[Report], object], bool]] = []
        self._spectrum_db: NDArray[np.float32] = np.empty(0, np.float32)
        self._spectrum_due_s = -math.inf
        self._detection_due_s = -math.inf
        self._block.message_output("results")
        self._block.message_output("detections")

    def subscribe(self, callback: Callable[[Report], object], spectrum: bool = True) -> None:
        """Calls back with each report, on the block's thread."""
        self._subscribers = [*self._subscribers, (callback, spectrum)]

    @property
    def has_audience(self) -> bool:
        """Whether a report is worth making."""
        return bool(self._subscribers) or any(
            map(self._block.is_connected, ("results", "detections"))
        )

    def wants_spectrum(self) -> bool:
        """Whether the next batch's report needs spectra. Ask once a batch."""
        if (
            self._block.is_connected("results")
            and (now_s := time.monotonic()) >= self._spectrum_due_s
        ):
            self._spectrum_due_s = now_s + SPECTRUM_INTERVAL_S
            return True
        return any(spectrum for _, spectrum in self._subscribers)

    def report(
        self, report: Report, music: Music, num_samples: int, bandwidth_hz: float = math.nan
    ) -> None:
        """`num_samples` lie behind each row. `bandwidth_hz` is that of all the sub-bands."""
        for callback, spectrum in self._subscribers:
            callback(report if spectrum else _without_spectra(report))
        if self._block.is_connected("results"):
            if len(report) and report.result.spectrum.shape[1]:
                latest = report.snapshot == report.snapshot[-1]
                self._spectrum_db = report.result[latest].spectrum_db.max(axis=0)
            context = Context(
                music.array, num_samples, music.grid_deg, self._spectrum_db, bandwidth_hz
            )
            self._block.publish("results", report_to_pmt(report, context))
        if self._block.is_connected("detections") and time.monotonic() >= self._detection_due_s:
            found = np.flatnonzero(report.result.num_sources)
            if len(found):
                self._detection_due_s = time.monotonic() + 1 / self._detection_rate_hz
                for row in found[report.snapshot[found] == report.snapshot[found[-1]]]:
                    self._block.publish("detections", detection_to_pmt(report, row, num_samples))

    def log_faults(self, result: Result, music: Music) -> None:
        """Names what is wrong with the input, at a limited rate."""
        flags = int(np.bitwise_or.reduce(result.status))
        if not flags:
            return
        for flag, fault in (
            (Status.DEAD_CHANNEL, "dead"),
            (Status.DUPLICATE_CHANNEL, "a copy of another"),
        ):
            if flags & flag:
                faulty = np.flatnonzero((result.channel_status & int(flag)).any(axis=0))
                names = ", ".join(map(str, faulty))
                subject = f"channel {names} is" if len(faulty) == 1 else f"channels {names} are"
                self._block.warn(
                    f"{subject} {fault} (counting from 0); check the cabling, "
                    "or leave it out with masked_channels",
                    flag,
                )
        if flags & Status.NON_FINITE:
            self._block.warn("some snapshots hold NaN or infinity, and give no bearings")
        if flags & Status.OFF_CALIBRATION:
            text = f"the calibration was made at another frequency than that of {music.array}"
            self._block.warn(text, Status.OFF_CALIBRATION)
        for flag in Status.CLIPPED, Status.NO_Q:
            if flags & flag:
                self._block.warn(f"{flag.describe()}: {flag.meaning}", flag)


def _without_spectra(report: Report) -> Report:
    none = np.empty((len(report), 0), np.float32)
    return replace(report, result=replace(report.result, spectrum=none))
