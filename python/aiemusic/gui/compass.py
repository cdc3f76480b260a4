"""The compass: the spectrum all round, with a line and an uncertainty wedge for each bearing."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PyQt5 import QtCore, QtGui, QtWidgets

from ..blocks.messages import Context
from ..dsp.geometry import Array, wrap_deg
from ..emitters.heading import true_bearing_deg
from ..stream.report import Report
from . import style
from .panel import Panel, echoes, thinned
from .style import pg

HUB = 0.2  # the radius of 0 dB; the rim is 1
HOLD_S = 0.5  # how long a bearing stays after its snapshot
MAX_LISTED = 12


class Needle(NamedTuple):
    identity: int  # 0 for a bearing without a track
    azimuth_deg: float
    sigma_deg: float
    coasting: bool = False
    echo: bool = False

    @property
    def colour(self) -> str:
        if self.echo:
            return style.ECHO
        return style.track_colour(self.identity) if self.identity else style.WARNING


def _shape() -> Any:
    return QtWidgets.QGraphicsPathItem()


class Compass(Panel):
    """Boresight is up and azimuth is shown; with a heading, north is up and bearings are true."""

    def __init__(self, array: Array, label: str) -> None:
        super().__init__(array, label)
        self.needles: list[Needle] = []
        self._found: list[Needle] = []
        self._found_s, self._top_db = -math.inf, 20.0
        self._recent: deque[tuple[float, NDArray[np.float32]]] = deque(maxlen=64)
        self._dial: object = None
        self.plot = style.add_plot(self.canvas)
        self.plot.setAspectLocked()
        self.canvas.setAntialiasing(True)
        self._face, self._lobes, self._marks, self._wedges, self.lines = (
            style.Pool(self.plot, _shape) for _ in range(5)
        )
        self._numbers = style.Pool(self.plot, style.caption)
        self._badges = style.Pool(self.plot, style.badge)
        self.readout = QtWidgets.QLabel()
        self.readout.setTextFormat(QtCore.Qt.RichText)  # numbers of our own, no user's text
        self.readout.setAlignment(QtCore.Qt.AlignTop)
        style.recolour(self.readout, style.TEXT, bold=False)
        self.readout.setFixedWidth(self.fontMetrics().horizontalAdvance("echo  -188.8°  ±8.88°  "))
        self.readout.setMinimumHeight(1)
        self.body.addWidget(self.readout)
        self._text = 0.1  # the height of a line of text, in radii
        self.plot.getViewBox().sigResized.connect(self._fit)
        self.draw()

    def take_results(self, report: Report, context: Context | None) -> None:
        super().take_results(report, context)
        result = report.result
        found = np.isfinite(result.azimuth_deg)
        if found.any():
            azimuth_deg = result.azimuth_deg[found]
            self._recent.append((self.now_s, azimuth_deg[:: 1 + len(azimuth_deg) // 16]))
            last = np.flatnonzero(found.any(axis=1))[-1]
            found &= (report.snapshot == report.snapshot[last])[:, None]
            columns = (
                v[found].tolist() for v in (result.azimuth_deg, result.sigma_deg, echoes(result))
            )
            self._found = [
                Needle(0, a, sigma, echo=e) for a, sigma, e in zip(*columns, strict=True)
            ]
            self._found_s = self.now_s

    def place(self, azimuth_deg: ArrayLike, radius: ArrayLike) -> NDArray[np.float64]:
        """Points on the dial, shape (2, ...): x to the right and y up."""
        clockwise = np.radians(true_bearing_deg(azimuth_deg, np.nan_to_num(self.heading_deg)))
        return np.array([np.sin(clockwise) * radius, np.cos(clockwise) * radius])

    def draw(self) -> None:
        found = self._found if abs(self.now_s - self._found_s) < HOLD_S else []
        tracked = [self._needle(track) for track in self.living_tracks()]
        self.needles = (tracked or [n for n in found if not n.echo]) + [n for n in found if n.echo]
        self._draw_spectrum()
        if (dial := (self.array, str(self.heading_deg), self._top_db)) != self._dial:
            self._dial = dial
            self._draw_dial()
        self._draw_needles()
        self._list_needles()
        if self.report is not None or self.tracks:
            view = f"north up, heading {self.heading_deg:.0f}°" if self.is_true else "boresight up"
            self.note.setText(view + " · dashed: front/back mirror" * self.array.is_line)

    def resizeEvent(self, event: Any) -> None:
        self.readout.setVisible(self.width() > 2.3 * self.readout.width())

    def _needle(self, track: dict[str, Any]) -> Needle:
        shown_deg = self.track_deg(track)
        azimuth_deg = self.heading_deg - shown_deg if self.is_true else shown_deg
        return Needle(track["track"], azimuth_deg, track["sigma_deg"], track["state"] == "coasting")

    def _fit(self) -> None:
        """Makes the dial as large as leaves room for its numbers."""
        view, text_px = self.plot.getViewBox(), self.text_px()
        radius_px = max(min(view.width() / 2 - 3 * text_px, view.height() / 2 - 1.6 * text_px), 20)
        x, y = view.width() / 2 / radius_px, view.height() / 2 / radius_px
        self.plot.setRange(xRange=(-x, x), yRange=(-y, y), padding=0)
        self._text, self._dial = text_px / radius_px, None
        self.draw()

    def _mirrored(self, azimuth_deg: ArrayLike) -> NDArray[np.float64]:
        return 2 * (self.array.broadside_deg or 0.0) + 180 - np.asarray(azimuth_deg, float)

    def _path(self, azimuth_deg: ArrayLike, radius: ArrayLike, connect: str = "all") -> Any:
        return pg.arrayToQPath(*self.place(azimuth_deg, radius), connect=connect)

    def _spokes(self, azimuth_deg: ArrayLike, inner: float, outer: float) -> Any:
        angles = np.repeat(azimuth_deg, 2)
        return self._path(angles, np.resize([inner, outer], len(angles)), "pairs")

    def _draw_dial(self) -> None:
        known = self.is_true
        up_deg = self.heading_deg if known else 0.0
        circle, tens = np.linspace(0, 360, 121), up_deg - np.arange(0, 360, 10)
        disc, grid, rim, antennas, arrow = self._face.take(5)
        _paint(disc, self._path(circle, 1.0), None, style.FIELD, -9)
        lines = self._spokes(tens[::3], HUB, 1.0)
        for radius in np.linspace(HUB, 1, 5)[:-1]:
            lines.addPath(self._path(circle, radius))
        _paint(grid, lines, pg.mkPen(style.GRID), None, -8)
        ticks = self._spokes(tens, 1.0, 1.025)
        ticks.addPath(self._path(circle, 1.0))
        _paint(rim, ticks, pg.mkPen(style.MUTED), None, -7)
        _paint(arrow, self._path([0, 2, -2, 0], [1.0, 0.93, 0.93, 1.0]), None, style.TEXT, 1)

        spots = (self.array.positions_m - self.array.positions_m.mean(axis=0))[:, :2] @ [1, 1j]
        spots *= 0.7 * HUB / (np.abs(spots).max() or 1.0)
        dots = QtGui.QPainterPath()
        dots.setFillRule(QtCore.Qt.WindingFill)
        for x, y in self.place(np.angle(spots, deg=True), np.abs(spots)).T:
            dots.addEllipse(QtCore.QPointF(x, y), 0.013, 0.013)
        _paint(antennas, dots, None, style.MUTED, 1)

        turns = range(0, 360, 30 if self._text < 0.19 else 90)
        *numbers, scale = self._numbers.take(len(turns) + 1)
        for turn, item in zip(turns, numbers, strict=True):
            name = f"{turn}°" if known else f"{-turn if turn < 180 else 360 - turn}°"
            if known and turn % 90 == 0:
                name = "NESW"[turn // 90]
            room = self._text * (0.65 + 0.2 * len(name) * abs(math.sin(math.radians(turn))))
            item.setText(name, style.MUTED if turn % 90 else style.TEXT)
            item.setAnchor((0.5, 0.5))
            item.setPos(*self.place(up_deg - turn, 1.03 + room))
        scale.setText(f"{self._top_db / 4:g} dB/ring", style.SPECTRUM)
        scale.setAnchor((0, 1))
        scale.setPos(*(limits[0] for limits in self.plot.viewRange()))

    def _draw_spectrum(self) -> None:
        if self.context is None or not len(self.context.spectrum_db):
            return
        grid_deg, level_db = thinned(self.context, 360)
        # The scale shrinks late, so that it does not flicker.
        if not self._top_db - 30 < level_db.max() <= self._top_db:
            self._top_db = max(20.0, style.round_up(level_db.max(), 20))
        radius = HUB + (1 - HUB) * level_db / self._top_db
        if not self.array.is_line:
            grid_deg, radius = np.r_[grid_deg, grid_deg[0] + 360], np.r_[radius, radius[0]]
        hub_deg = np.linspace(grid_deg[-1], grid_deg[0], 48)
        sides = [(grid_deg, hub_deg, 1.0)]
        sides += [(self._mirrored(grid_deg), self._mirrored(hub_deg), 0.35)] * self.array.is_line
        items = iter(self._lobes.take(2 * len(sides)))
        for edge_deg, back_deg, strength in sides:
            area = self._path(np.r_[edge_deg, back_deg], np.r_[radius, np.full(48, HUB)])
            _paint(next(items), area, None, style.tint(style.SPECTRUM, 0.3 * strength), -6)
            pen = pg.mkPen(style.tint(style.SPECTRUM, strength))
            _paint(next(items), self._path(edge_deg, radius), pen, None, -5)

    def _draw_needles(self) -> None:
        recent = [angles for time_s, angles in self._recent if abs(self.now_s - time_s) < HOLD_S]
        for item in self._marks.take(bool(recent)):
            marks = self._spokes(np.unique(np.concatenate(recent).round(1)), 0.95, 1.0)
            _paint(item, marks, pg.mkPen(style.tint(style.TEXT, 0.6)), None, -4)

        lines = iter(self.lines.take(len(self.needles) * (1 + self.array.is_line)))
        for needle, wedge in zip(self.needles, self._wedges.take(len(self.needles)), strict=True):
            angle_deg, colour = needle.azimuth_deg, needle.colour
            arc_deg = angle_deg + np.linspace(-2, 2, 13) * min(np.nan_to_num(needle.sigma_deg), 45)
            outline = self._path(np.r_[arc_deg, arc_deg[::-1]], np.repeat([1.0, HUB], 13))
            _paint(wedge, outline, None, style.tint(colour, 0.3), -3)
            pen = pg.mkPen(style.tint(colour, 0.45 if needle.coasting else 1.0), width=2)
            if needle.echo:
                pen.setStyle(QtCore.Qt.DotLine)
            _paint(next(lines), self._spokes(angle_deg, HUB, 1.0), pen, None, 0)
            if self.array.is_line:
                pen = pg.mkPen(style.tint(colour, 0.55), style=style.DASHED)
                _paint(next(lines), self._spokes(self._mirrored(angle_deg), HUB, 1.0), pen, None, 0)

        # Close neighbours step inward. A tag with no room is left out, and the list has it.
        named, size = [n for n in self.needles if n.identity], self._text * (1.9 + 1.15j)
        radii = np.arange(0.97 - self._text, HUB + self._text, -0.6 * self._text)
        taken: list[complex] = []
        for needle, tag in zip(named, self._badges.take(len(named)), strict=True):
            places = ([1, 1j] @ self.place(needle.azimuth_deg, radii)).tolist()
            style.show_badge(tag, needle.identity, style.free_place(places, taken, size))

    def _list_needles(self) -> None:
        known = self.is_true
        title = "True bearing" if known else "Azimuth"
        rows = [f'<tr><td colspan=3 style="color:{style.MUTED}">{title} ±2σ</td></tr>']  # noqa: RUF001
        for needle in self.needles[:MAX_LISTED]:
            angle = needle.azimuth_deg
            shown = true_bearing_deg(angle, self.heading_deg) if known else wrap_deg(angle)
            name = f"T{needle.identity}" if needle.identity else "echo" if needle.echo else "●"
            spread = max(2 * needle.sigma_deg, 0.01)
            error = "" if math.isnan(spread) else f"±{spread:.{2 if spread < 10 else 0}f}°"
            rows.append(
                f'<tr><td style="color:{needle.colour}"><b>{name}</b></td>'
                f"<td align=right>{round(float(shown), 1) + 0.0:.1f}°</td>"
                f'<td align=right style="color:{style.MUTED}">{error}</td></tr>'
            )
        more = len(self.needles) - MAX_LISTED
        if more > 0 or not self.needles:
            words = f"and {more} more" if more > 0 else "none"
            rows.append(f'<tr><td colspan=3 style="color:{style.MUTED}">{words}</td></tr>')
        self.readout.setText(f"<table width=100% cellspacing=2>{''.join(rows)}</table>")


def _paint(item: Any, path: Any, pen: Any, fill: Any, depth: int) -> None:
    item.setPath(path)
    item.setPen(pg.mkPen(None) if pen is None else pen)
    item.setBrush(pg.mkBrush(fill))
    item.setZValue(depth)
