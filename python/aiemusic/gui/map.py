"""The map: stations, their bearings, the likelihood and the fixes, on a grid in metres."""

from __future__ import annotations

import math
import time
from itertools import islice
from typing import Any

import numpy as np
from PyQt5 import QtCore

from ..emitters.locating import Fix, Sighting
from ..emitters.locating.bearings import resolve
from ..emitters.locating.chart import Chart, caption
from ..emitters.locating.earth import FlatMap
from ..emitters.locating.locator import FREQ_GATE_HZ
from ..emitters.locating.plane import BIAS_DEG
from ..emitters.locating.sightings import Memory
from . import style
from .panel import Panel
from .style import pg

HEAT_CELLS = 120  # across the longer side
GRID_CELLS = 14  # at the most
HEAT_S = 1.0  # by the clock, between two heat maps
RESOLVE_S = 3.0
HOLD_S = 10.0  # a station's bearing stays this long after it was last heard
MAX_FIXES, MAX_LINES = 64, 1024
SHADES = (style.FIELD, "#101f38", "#173f70", "#3f8fd2", "#d5ecff")


class Map(Panel):
    """It follows what there is to show until the user drags or zooms; a double click resumes."""

    def __init__(self, _: None, label: str, history_s: float) -> None:
        super().__init__(None, label)  # type: ignore[arg-type]
        self.note.setText("waiting for tracks with a position")
        self._history_s, self._memory = history_s, Memory(1.0, history_s, FREQ_GATE_HZ, BIAS_DEG)
        self._heard_s: dict[str, float] = {}
        self._peaks: list[Sighting] = []
        self._resolved_s = -math.inf
        self.fixes: dict[int, Fix] = {}
        self.chart: Chart | None = None
        self._flat: FlatMap | None = None
        self._follows, self._heated_s = True, -math.inf
        self._framed_m: tuple[complex, complex] = 0j, 0j
        self.plot = style.add_plot(self.canvas, "East (m)", "North (m)")
        self.plot.setAspectLocked()
        self.plot.setMouseEnabled(True, True)
        self.plot.showGrid(x=True, y=True, alpha=0.7)
        self.canvas.setAntialiasing(True)
        colours = pg.ColorMap(np.linspace(0, 1, len(SHADES)), [pg.mkColor(c) for c in SHADES])
        self.image = pg.ImageItem(axisOrder="row-major")
        self.image.setLookupTable(colours.getLookupTable(nPts=256))
        self.image.setZValue(-10)
        self.canvas.setRenderHint(pg.QtGui.QPainter.SmoothPixmapTransform)
        self._stations = pg.ScatterPlotItem(size=12, symbol="t1", pen=None, brush=style.TEXT)
        self._crosses = pg.ScatterPlotItem(size=9, symbol="+", pen=None, brush=style.FAULT)
        self.plot.addItem(self.image)
        for item in (self._stations, self._crosses):
            item.setZValue(5)
            self.plot.addItem(item)
        self._curves = style.Pool(self.plot, pg.PlotCurveItem)
        self._tags = style.Pool(self.plot, style.caption)
        self._heat_timer = QtCore.QTimer(self, singleShot=True, timeout=self._draw_heat)
        view = self.plot.getViewBox()
        view.sigRangeChangedManually.connect(lambda: setattr(self, "_follows", False))
        view.sigRangeChanged.connect(self._heat_soon)
        view.sigRangeChanged.connect(self._draw_grid)
        self.canvas.scene().sigMouseClicked.connect(self._on_click)

    def sizeHint(self) -> Any:
        return QtCore.QSize(720, 560)

    def take_tracks(self, track: dict[str, Any]) -> None:
        if (sighting := Sighting.of(track)) and math.isfinite(sighting.time_s):
            self._memory.add(self._memory.band(sighting), sighting)
            self._heard_s.pop(sighting.station, None)
            self._heard_s[sighting.station] = sighting.time_s
            if len(self._heard_s) > MAX_LINES:
                del self._heard_s[next(iter(self._heard_s))]

    def take_fixes(self, message: dict[str, Any]) -> None:
        fix = Fix(**{name: message[name] for name in message.keys() & Fix.__dataclass_fields__})
        self.fixes.pop(fix.fix, None)
        if fix.state != "withdrawn":
            self.fixes[fix.fix] = fix
        if len(self.fixes) > MAX_FIXES:
            del self.fixes[next(iter(self.fixes))]

    def draw(self) -> None:
        sightings, fixes = self._sightings(), list(self.fixes.values())
        if not sightings and not fixes:
            return
        self.chart = chart = Chart.of(sightings, fixes, self._flat)
        self._flat = chart.flat
        self._frame(chart)
        opacity = float(np.clip(8 / max(len(chart.rays), 1), 0.08, 0.9))
        pen = style.tint(style.WARNING, opacity)
        strokes = [
            (chart.lines_m(3 * chart.reach_m).ravel(), pg.mkPen(pen), "pairs"),
            (
                chart.lines_m(3 * chart.reach_m, True).ravel(),
                pg.mkPen(pen, style=style.DASHED),
                "pairs",
            ),
            *((path, pg.mkPen(style.TEXT, width=2), "all") for path in chart.paths_m.values()),
            *((outline, pg.mkPen(style.FAULT, width=2), "all") for outline in chart.outlines_m),
        ]
        strokes = [stroke for stroke in strokes if len(stroke[0]) > 1]
        for curve, (points_m, pen, connect) in zip(
            self._curves.take(len(strokes)), strokes, strict=True
        ):
            curve.setData(points_m.real, points_m.imag, pen=pen, connect=connect, antialias=True)
        here_m = np.array([path[-1] for path in chart.paths_m.values()], complex)
        self._stations.setData(here_m.real, here_m.imag)
        self._crosses.setData(chart.fixes_m.real, chart.fixes_m.imag)
        texts = [*(name[:40] for name in chart.paths_m), *map(caption, fixes)]
        tops_m = [
            p.real + 1j * o.imag.max() for p, o in zip(chart.fixes_m, chart.outlines_m, strict=True)
        ]
        for i, (tag, point_m) in enumerate(
            zip(self._tags.take(len(texts)), [*here_m, *tops_m], strict=True)
        ):
            tag.fill = pg.mkBrush(style.tint(style.FIELD, 0.75))
            tag.setText(texts[i], style.TEXT)
            tag.setAnchor((0.5, -0.55) if i < len(here_m) else (0.5, 1.15))
            tag.setZValue(10)
            tag.setPos(point_m.real, point_m.imag)
        self.note.setText(f"95% ellipses · {chart.origin}")
        self._heat_soon()

    def _sightings(self) -> list[Sighting]:
        """Each station's are judged by its own clock."""
        heard = [
            {
                line: line.slots[-1]._replace(freq_hz=band.freq_hz)
                for line in band.lines
                if abs(self._heard_s.get(line.station, math.inf) - line.slots[-1].time_s)
                <= (self._history_s if line.place.left else HOLD_S)
            }
            for band in self._memory.bands
        ]
        # Signatures are slow to turn into bearings, since their array may need calibrating.
        if time.monotonic() - self._resolved_s >= RESOLVE_S:
            signed = [{line: s for line, s in band.items() if s.signature} for band in heard]
            peaks = (p for band in signed[::-1] for p in resolve(band, math.nan, BIAS_DEG, {})[0])
            self._peaks = [*islice((p.sighting for p in peaks if p.share == 1), MAX_LINES)]
            self._resolved_s = time.monotonic() if any(signed) else -math.inf
        plain = [s for band in heard for s in band.values() if not s.signature]
        return (plain + self._peaks)[-MAX_LINES:]

    def _frame(self, chart: Chart) -> None:
        """The view moves only when it must, so that it does not tremble."""
        (low, high), (old_low, old_high) = chart.corners_m, self._framed_m
        if self._follows and max(abs(low - old_low), abs(high - old_high)) > 0.05 * chart.reach_m:
            self._framed_m = low, high
            self.plot.setRange(
                xRange=(low.real, high.real), yRange=(low.imag, high.imag), padding=0
            )

    def _draw_grid(self) -> None:
        """Square cells of a round size, over the heat map."""
        limits_m = self.plot.viewRange()
        span_m = max(high - low for low, high in limits_m)
        decade_m = 10 ** math.floor(math.log10(span_m / GRID_CELLS))
        step_m = next(k * decade_m for k in (1, 2, 5, 10) if k * decade_m * GRID_CELLS >= span_m)
        unit_m, unit = (1e3, "km") if step_m >= 500 else (1.0, "m")
        for side, name, (low, high) in zip(
            ("bottom", "left"), ("East", "North"), limits_m, strict=True
        ):
            axis, ticks = (
                self.plot.getAxis(side),
                range(math.ceil(low / step_m), math.ceil(high / step_m)),
            )
            axis.setTicks([[(k * step_m, f"{k * step_m / unit_m:.8g}") for k in ticks]])
            if axis.labelText != f"{name} ({unit})":
                style.style_axis(axis, f"{name} ({unit})")
            axis.setZValue(0.5)

    def _on_click(self, event: Any) -> None:
        if event.double():
            self._follows, self._framed_m = True, (0j, 0j)
            self.draw()

    def _heat_soon(self) -> None:
        if (wait_s := self._heated_s + HEAT_S - time.monotonic()) <= 0:
            self._draw_heat()
        elif not self._heat_timer.isActive():
            self._heat_timer.start(round(1000 * wait_s))

    def _draw_heat(self) -> None:
        if self.chart is None:
            return
        self._heated_s = time.monotonic()
        (left, right), (bottom, top) = self.plot.viewRange()
        cell_m = max(right - left, top - bottom) / HEAT_CELLS
        shape = math.ceil((top - bottom) / cell_m), math.ceil((right - left) / cell_m)
        heat = self.chart.heat(complex(left, bottom), complex(right, top), shape)
        self.image.setImage(heat, levels=(0, 1))
        self.image.setRect(QtCore.QRectF(left, bottom, right - left, top - bottom))
