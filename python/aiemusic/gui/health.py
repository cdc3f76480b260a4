"""The health panel: eigenvalues, channel levels, flags and the link."""

from __future__ import annotations

import math
import time
from collections import deque
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PyQt5 import QtWidgets

from ..blocks.messages import Context
from ..dsp.count import count_threshold
from ..dsp.geometry import Array
from ..dsp.result import Status
from ..stream.report import Report
from . import style
from .panel import Panel
from .style import pg

RECENT_S = 2.0  # by the clock: how long a flag stays up, and what the rate is taken over
FACTS = ("Back end", "Snapshots/s", "Link", "Round trip", "Fallbacks")
LINK_COLOURS = {"": style.TEXT, "up": style.GOOD, "failed": style.FAULT}
FAULTS = Status.NON_FINITE | Status.NO_SIGNAL | Status.DEAD_CHANNEL | Status.DUPLICATE_CHANNEL


class Bars:
    """Levels in dB, on an axis that moves only when it must."""

    def __init__(self, canvas: Any, bottom: str, left: str) -> None:
        self.plot = style.add_plot(canvas, bottom, left)
        self.plot.showGrid(y=True, alpha=0.6)
        self.level_db: NDArray[np.float64] = np.empty(0)
        self._range_db = (0.0, 20.0)
        self._bars = style.Pool(self.plot, QtWidgets.QGraphicsRectItem)

    def show(
        self, level_db: NDArray[np.float64], colours: list[str], first: int, also_db: float
    ) -> None:
        if len(level_db) != len(self.level_db):
            self.plot.setXRange(first - 0.6, first + len(level_db) - 0.4, padding=0)
            ticks = range(first, first + len(level_db), math.ceil(len(level_db) / 8))
            self.plot.getAxis("bottom").setTicks([[(tick, str(tick)) for tick in ticks]])
        self.level_db = level_db
        known = np.r_[level_db, also_db]
        known = known[np.isfinite(known)]
        if len(known):  # a dead channel's rounding noise must not squash the rest
            known = known[known > np.median(known) - 100]
        low_db, high_db = self._range_db
        if len(known) and not (
            low_db + 1 < known.min() < low_db + 20 and high_db - 20 < known.max() < high_db
        ):
            low_db, high_db = (
                -style.round_up(4 - known.min(), 10),
                style.round_up(known.max() + 2, 10),
            )
            self._range_db = low_db, high_db
        self.plot.setYRange(low_db, high_db, padding=0.06)
        style.show_levels(self.plot.getAxis("left"), low_db, high_db)
        # A channel of zeros keeps a stub, to carry its colour.
        heights = np.fmax(level_db - low_db, 0.03 * (high_db - low_db))
        for index, bar in enumerate(self._bars.take(len(level_db))):
            bar.setRect(first + index - 0.35, low_db, 0.7, heights[index])
            bar.setPen(pg.mkPen(None))
            bar.setBrush(pg.mkBrush(colours[index]))


class Health(Panel):
    def __init__(self, array: Array, label: str) -> None:
        super().__init__(array, label)
        self._link: dict[str, Any] = {}
        self._recent: deque[tuple[float, int, NDArray[np.intp]]] = deque(maxlen=1024)
        self.eigenvalues = Bars(self.canvas, "Eigenvalue, largest first", "Eigenvalue (dB)")
        self.channels = Bars(self.canvas, "Channel", "Level (dB)")
        self.threshold = pg.InfiniteLine(angle=0, pen=pg.mkPen(style.WARNING, style=style.DASHED))
        self.threshold.setZValue(5)
        self.threshold.hide()
        self.eigenvalues.plot.addItem(self.threshold, ignoreBounds=True)
        self.flags = style.Label(bold=True)
        self.rows.addWidget(self.flags)
        table = QtWidgets.QGridLayout()
        table.setVerticalSpacing(0)
        self.facts = {name: style.Label(style.TEXT, bold=True) for name in FACTS}
        for column, (name, value) in enumerate(self.facts.items()):
            caption = style.Label()
            caption.setText(name)
            table.addWidget(caption, 0, column)
            table.addWidget(value, 1, column)
            table.setColumnStretch(column, max(len(name), 8))
        self.rows.addLayout(table)
        self.cause = style.Label(style.WARNING)
        self.rows.addWidget(self.cause)
        for bars, first in ((self.eigenvalues, 1), (self.channels, 0)):
            count = array.num_elements
            bars.show(np.full(count, np.nan), [style.GRID] * count, first, math.nan)
        self.draw()

    def take_results(self, report: Report, context: Context | None) -> None:
        super().take_results(report, context)
        counts = [np.count_nonzero(report.result.status & int(flag)) for flag in Status]
        now_s = time.monotonic()
        self._recent.append((now_s, int(report.snapshot[-1]), np.array([len(report), *counts])))
        while len(self._recent) > 2 and self._recent[0][0] < now_s - RECENT_S:
            self._recent.popleft()

    def take_status(self, status: dict[str, Any]) -> None:
        self._link = status

    def draw(self) -> None:
        backend, rate_hz = "", math.nan
        if self.report is not None:
            self._draw_levels(self.report)
            self._draw_flags(self.report)
            backend = str(self.report.result.backend[-1])
            (first_s, first, _), (last_s, last, _) = self._recent[0], self._recent[-1]
            if last_s - first_s > RECENT_S / 4 and last >= first:
                rate_hz = (last - first) / (last_s - first_s)
        link = self._link
        rate_hz, rtt_s = link.get("rate_hz", rate_hz), link.get("rtt_s", math.nan)
        values = (
            link.get("backend") or backend,
            f"{rate_hz:,.0f}" if math.isfinite(rate_hz) else "",
            link.get("state", ""),
            f"{rtt_s * 1e3:,.1f} ms" if math.isfinite(rtt_s) else "",
            f"{link['fallbacks']:,}" if "fallbacks" in link else "",
        )
        for label, value in zip(self.facts.values(), values, strict=True):
            label.setText(str(value) or "—")
        state = link.get("state", "")
        style.recolour(self.facts["Link"], LINK_COLOURS.get(state, style.WARNING))
        self.cause.setText(str(link.get("cause", "")))
        self.cause.setVisible(bool(self.cause.text()))
        # Long lines are cut at the panel's edge.
        self.setToolTip(f"<p>{escape(self.flags.text())}</p><p>{escape(self.cause.text())}</p>")

    def _draw_levels(self, report: Report) -> None:
        # Of the latest snapshot's sub-bands, the strongest.
        latest = report.result[report.snapshot == report.snapshot[-1]]
        row = latest[int(np.argmax(np.nan_to_num(latest.eigenvalues[:, 0])))]
        values, count = row.eigenvalues[0], int(row.num_sources[0])
        limit = math.nan
        if self.context is not None:
            limit = count_threshold(values, count, self.context.num_samples)
        with np.errstate(divide="ignore", invalid="ignore"):
            value_db, limit_db = 10 * np.log10(values), float(10 * np.log10(limit))
            level_db = 10 * np.log10(latest.channel_power.sum(axis=0))
        colours = [style.SPECTRUM if i < count else "#4b5b72" for i in range(len(values))]
        self.eigenvalues.show(value_db, colours, 1, limit_db)
        self.threshold.setVisible(math.isfinite(limit_db))
        self.threshold.setValue(np.nan_to_num(limit_db))
        colours = [
            style.FAULT if flags & Status.DEAD_CHANNEL else style.WARNING if flags else style.GOOD
            for flags in np.bitwise_or.reduce(latest.channel_status).tolist()
        ]
        self.channels.show(level_db, colours, 0, math.nan)
        key = f" · threshold {limit_db:.1f} dB" * math.isfinite(limit_db)
        where = " in the strongest sub-band" * (len(latest) > 1)
        self.note.setText(f"{count} source{'s' * (count != 1)}{where}{key}")

    def _draw_flags(self, report: Report) -> None:
        rows, *counts = np.sum([counts for *_, counts in self._recent], axis=0)
        raised = {flag: count / rows for flag, count in zip(Status, counts, strict=True) if count}
        by_channel = np.bitwise_or.reduce(report.result.channel_status)
        words = []
        for flag, share in raised.items():
            named = ", ".join(map(str, np.flatnonzero(by_channel & (int(flag) & 0xFF))[:8]))
            name = f"{flag.describe().replace('_', ' ')} {named}".strip()
            words.append(f"{name} ({math.ceil(100 * share)}%)")
        self.flags.setText("● " + (" · ".join(words) or "no flags"))
        grave = any(flag & FAULTS for flag in raised)
        style.recolour(
            self.flags, style.FAULT if grave else style.WARNING if raised else style.GOOD
        )
