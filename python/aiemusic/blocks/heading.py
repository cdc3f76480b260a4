"""What the blocks that read bearings share: a heading, and a time for every row."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pmt

from ..emitters.heading import checked_heading_deg, true_bearing_deg
from ..stream.report import Report
from .base import Block
from .messages import from_pmt

_PORT = pmt.intern("heading")


class HeadingBlock(Block):
    """Knows where the boresight points: fixed, or from the message port `heading`."""

    def __init__(self, name: str, heading_deg: float | None) -> None:
        checked = checked_heading_deg(heading_deg)
        super().__init__(name)
        self.heading_deg = checked
        self.message_input("heading", self._on_heading)

    def set_heading_deg(self, heading_deg: float | None) -> None:
        """Clockwise from north; None for unknown."""
        self.heading_deg = checked_heading_deg(heading_deg)

    def bearings_input(self, port: str, handler: Callable[[Any], None]) -> None:
        """GNU Radio empties one port before the next, so a busy one would hold the heading up."""

        def after_headings(message: Any) -> None:
            while self.nmsgs(_PORT):
                self._on_heading(self.delete_head_nowait(_PORT))
            handler(message)

        self.message_input(port, after_headings)

    def with_bearing(self, row: dict[str, Any]) -> dict[str, Any]:
        """Adds the heading and the true bearing, if the heading is known."""
        heading_deg = self.heading_deg
        if math.isnan(heading_deg):
            return row
        bearing_deg = float(true_bearing_deg(row["azimuth_deg"], heading_deg))
        return row | {"heading_deg": heading_deg, "bearing_deg": bearing_deg}

    def _on_heading(self, message: Any) -> None:
        """Takes a number, a (name . number) pair or a dictionary. NaN says that it is unknown."""
        try:
            value = from_pmt(message)
            if isinstance(value, dict):
                value = value.get("heading_deg", value)
            elif isinstance(value, tuple) and len(value) == 2:
                value = value[1]
            self.set_heading_deg(None if isinstance(value, float) and math.isnan(value) else value)
        except ValueError as error:
            self.warn(f"heading message ignored: {error}", "heading")


def timed(report: Report) -> Report:
    """The report itself or, if the stream has no sample rate, one timed by this computer."""
    if np.isfinite(report.time_s).all():
        return report
    return replace(report, time_s=np.full(len(report), time.time()))
