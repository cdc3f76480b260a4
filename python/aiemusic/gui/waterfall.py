"""The waterfall: the spectrum over angle and time, under the tracks and the true angles."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PyQt5 import QtCore

from ..blocks.messages import Context
from ..dsp.geometry import Array, wrap_deg
from ..stream.report import Report
from . import style
from .panel import MAX_TRACKS, Panel, covered_deg, echoes, thinned, true_angles
from .style import pg

COLUMNS = 400
COMPASS_DEG: NDArray[np.float64] = np.arange(0.5, 360, dtype=float)
MARGIN = 0.07  # of the span, to the right of now, for the tracks' tags
SHADES = (style.FIELD, "#12294a", "#1d5591", "#3f8fd2", "#b5dcff")


class Trace:
    """Angles over time, no denser than the picture's columns."""

    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self.points: deque[tuple[float, float]] = deque(maxlen=2 * COLUMNS)

    def add(self, time_s: float, angle_deg: float) -> None:
        if len(self.points) > 1 and 0 <= self.points[-1][0] - self.points[-2][0] < self._step_s:
            self.points.pop()
        self.points.append((time_s, angle_deg))


class Waterfall(Panel):
    def __init__(self, array: Array, label: str, span_s: float) -> None:
        super().__init__(array, label)
        self._span_s, self._step_s = span_s, span_s / COLUMNS
        self.history_db = np.zeros((COLUMNS, 0), np.float32)
        self._grid_deg: NDArray[np.float64] = np.empty(0)
        self._column, self._top_db = 0, 20.0
        # Each column's direct bearings, and its echoes.
        self._found: deque[tuple[int, NDArray[np.float64]]] = deque(maxlen=COLUMNS)
        self._echoed: deque[tuple[int, NDArray[np.float64]]] = deque(maxlen=COLUMNS)
        self._kept_heading_deg = math.nan  # NaN while the history is in azimuths
        self.traces: dict[int, Trace] = {}
        self.truths: list[Trace] = []
        self.plot = style.add_plot(self.canvas, "Time before now (s)", "Azimuth (°)")
        self.plot.setXRange(-span_s, MARGIN * span_s, padding=0)
        ticks = [(tick, f"{tick:g}") for tick in np.linspace(-span_s, 0, 5).tolist()]
        self.plot.getAxis("bottom").setTicks([ticks])
        colours = pg.ColorMap(np.linspace(0, 1, len(SHADES)), [pg.mkColor(c) for c in SHADES])
        self.image = pg.ImageItem(axisOrder="col-major")
        self.image.setLookupTable(colours.getLookupTable(nPts=256))
        self._dots = pg.ScatterPlotItem(size=3, pen=None, brush=style.WARNING)
        self.plot.addItem(self.image)
        self.echo_dots = pg.ScatterPlotItem(size=3, pen=None, brush=style.ECHO)
        self.plot.addItem(self.echo_dots)
        self.plot.addItem(self._dots)
        self._bar = style.add_colour_bar(self.plot, colours, "Spectrum (dB)")
        self._curves = style.Pool(self.plot, pg.PlotCurveItem)
        self._true_curves = style.Pool(self.plot, pg.PlotCurveItem)
        self._badges = style.Pool(self.plot, style.badge)
        self._framed: object = None
        self.plot.getViewBox().sigResized.connect(self._draw_badges)
        self.draw()

    def take_results(self, report: Report, context: Context | None) -> None:
        first = self.report is None
        super().take_results(report, context)
        column = math.floor(self.now_s / self._step_s)
        if column < self._column - 1 and not first:  # the clock was set back
            self._forget()
        self._keep_frame()
        moved, self._column = min(max(column - self._column, 0), COLUMNS), column
        azimuth_deg, is_echo = report.result.azimuth_deg, echoes(report.result)
        for kept, which in ((self._found, ~is_echo), (self._echoed, is_echo)):
            found = self.shown_deg(azimuth_deg[which & np.isfinite(azimuth_deg)])
            if kept and kept[-1][0] == column:
                found = np.r_[kept.pop()[1], found]
            found = np.unique(np.round(found * 2) / 2)
            kept.append((column, found[:: 1 + len(found) // 32]))
        if context is None or not len(context.spectrum_db):
            return
        grid_deg, level_db = thinned(context, 360)
        if self.is_true:
            grid_deg, level_db = COMPASS_DEG, self._on_compass(grid_deg, level_db)
        if not np.array_equal(grid_deg, self._grid_deg):
            self._grid_deg, moved = grid_deg, 0
            self.history_db = np.zeros((COLUMNS, len(grid_deg)), np.float32)
        if moved:
            self.history_db = np.roll(self.history_db, -moved, axis=0)
            # A steady stream goes on through the frames that were dropped; pulses do not.
            self.history_db[-moved:] = level_db if math.isnan(report.width_s[-1]) else 0
        self.history_db[-1] = np.maximum(self.history_db[-1], level_db)

    def take_tracks(self, track: dict[str, Any]) -> None:
        super().take_tracks(track)
        self._keep_frame()
        if track["state"] != "ended":
            trace = self.traces.pop(track["track"], None) or Trace(self._step_s)
            trace.add(track["time_s"], self.track_deg(track))
            self.traces[track["track"]] = trace
            if len(self.traces) > MAX_TRACKS:
                del self.traces[next(iter(self.traces))]

    def take_truth(self, truth: dict[str, Any]) -> None:
        angles_deg = self.shown_deg(covered_deg(self.array, true_angles(truth)))
        if len(self.truths) != angles_deg.shape[1]:
            self.truths = [Trace(self._step_s) for _ in range(angles_deg.shape[1])]
        for row in range(len(angles_deg) - 1, -1, -1 - len(angles_deg) // COLUMNS)[::-1]:
            for trace, angle_deg in zip(self.truths, angles_deg[row].tolist(), strict=True):
                trace.add(float(truth["time_s"][row]), angle_deg)

    def draw(self) -> None:
        self._keep_frame()
        if self._framed != (self.array, self.is_true):
            self._framed = self.array, self.is_true
            style.show_azimuths(self.plot, self.array, self.is_true)
        self.image.setVisible(bool(self.history_db.size))
        if self.history_db.size:
            self._top_db = max(20.0, style.round_up(self.history_db.max(), 10))
            self.image.setImage(self.history_db, levels=(0, self._top_db))
            low, high = self._grid_deg[[0, -1]]
            bin_deg = (high - low) / max(len(self._grid_deg) - 1, 1) or 1.0
            area = -self._span_s, low - bin_deg / 2, self._span_s, high - low + bin_deg
            self.image.setRect(QtCore.QRectF(*area))
        style.set_colour_range(self._bar, 0, self._top_db)

        since_s = self.now_s - self._span_s
        shown = {k: trace for k, trace in self.traces.items() if trace.points[-1][0] > since_s}
        for (identity, trace), curve in zip(
            shown.items(), self._curves.take(len(shown)), strict=True
        ):
            self._draw_trace(curve, trace, pg.mkPen(style.track_colour(identity), width=2))
        for trace, curve in zip(self.truths, self._true_curves.take(len(self.truths)), strict=True):
            self._draw_trace(curve, trace, pg.mkPen("white", dash=[4, 8]))
            curve.setZValue(2)
        self._draw_badges()
        self._draw_dots(self._dots, [] if shown else list(self._found))
        has_echoes = self._draw_dots(self.echo_dots, list(self._echoed))
        if self.report is not None or shown:
            key = (
                "lines: tracks" if shown else "dots: bearings"
            ) + " · violet: echoes" * has_echoes
            self.note.setText(key + " · dashed: true angles" * bool(self.truths))

    def _forget(self) -> None:
        self.traces, self.truths, self._grid_deg = {}, [], np.empty(0)
        self.history_db = np.zeros((COLUMNS, 0), np.float32)
        self._found.clear()
        self._echoed.clear()

    def _keep_frame(self) -> None:
        """When a heading is gained or lost, what has been drawn changes axis."""
        was_deg, self._kept_heading_deg = self._kept_heading_deg, self.heading_deg
        if math.isnan(was_deg) != self.is_true:
            return
        traces, truths, grid_deg, old_db = self.traces, self.truths, self._grid_deg, self.history_db
        self._forget()
        self.traces, self.truths = traces, truths
        if self.is_true and old_db.size:
            self._grid_deg = COMPASS_DEG
            self.history_db = np.array([self._on_compass(grid_deg, row) for row in old_db])
        for trace in (*traces.values(), *truths):
            time_s, old_deg = np.array(trace.points).reshape(-1, 2).T
            new_deg = self.shown_deg(old_deg) if self.is_true else wrap_deg(was_deg - old_deg)
            trace.points.clear()
            trace.points.extend(zip(time_s.tolist(), new_deg.tolist(), strict=True))

    def _on_compass(
        self, grid_deg: NDArray[np.float64], level_db: ArrayLike
    ) -> NDArray[np.float32]:
        """A spectrum over azimuth as one over true bearing. Behind a line array it is empty."""
        azimuth_deg = wrap_deg(self.heading_deg - COMPASS_DEG - grid_deg.mean()) + grid_deg.mean()
        edge_db = 0.0 if self.array.is_line else None
        return np.interp(azimuth_deg, grid_deg, np.asarray(level_db), edge_db, edge_db).astype("f4")

    def _draw_dots(self, dots: Any, kept: list[tuple[int, NDArray[np.float64]]]) -> bool:
        kept = [(c, angles) for c, angles in kept if len(angles) and c > self._column - COLUMNS]
        if not kept:
            dots.clear()
            return False
        columns, angles = zip(*kept, strict=True)
        ago_s = (np.repeat(columns, list(map(len, angles))) - self._column) * self._step_s
        dots.setData(ago_s, np.concatenate(angles))
        return True

    def _draw_trace(self, curve: Any, trace: Trace, pen: Any) -> None:
        time_s, angle_deg = np.array(trace.points).reshape(-1, 2).T
        ago_s = time_s - self.now_s
        shown = (ago_s >= -self._span_s) & (ago_s <= self._step_s)
        joined = _unwrapped(angle_deg[shown])
        curve.setData(ago_s[shown], angle_deg[shown], pen=pen, connect=joined)
        curve.setVisible(bool(joined.any()))  # pyqtgraph 0.13.1 cannot paint no segments

    def _draw_badges(self) -> None:
        living, view = self.living_tracks(), self.plot.getViewBox()
        gap_deg = view.viewRect().height() / max(view.height(), 1) * (self.text_px() + 3)
        taken: list[complex] = []
        for track, tag in zip(living, self._badges.take(len(living)), strict=True):
            beside = complex(MARGIN * self._span_s / 2, self.track_deg(track))
            places = (beside + 1j * gap_deg * step for step in (0, 0.5, -0.5, 1.01, -1.01))
            style.show_badge(tag, track["track"], style.free_place(places, taken, 1 + 1j * gap_deg))


def _unwrapped(angle_deg: ArrayLike) -> NDArray[np.bool_]:
    """Which points join the next: all but those where the axis wraps."""
    return np.abs(np.diff(angle_deg, append=np.nan)) < 180
