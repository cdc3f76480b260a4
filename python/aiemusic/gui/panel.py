"""What the widgets share: a heading line, a canvas, and the latest of every input."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PyQt5 import QtCore, QtWidgets

from ..blocks.messages import Context
from ..dsp.geometry import Array, wrap_deg
from ..dsp.result import Result, Status
from ..emitters.heading import true_bearing_deg
from ..stream.report import Report
from . import style
from .style import pg

MAX_TRACKS = 256


class Panel(QtWidgets.QWidget):
    """The `take_` methods note what has arrived; `draw` shows it. All run on Qt's thread."""

    def __init__(self, array: Array, label: str) -> None:
        super().__init__()
        self.array = array
        self.now_s = math.nan  # the stream's time
        self.report: Report | None = None
        self.context: Context | None = None
        self.tracks: dict[int, dict[str, Any]] = {}
        self.own_heading_deg = self._tracker_heading_deg = math.nan
        self.setFont(style.font())
        self.setAttribute(QtCore.Qt.WA_StyledBackground)
        self.setStyleSheet(f"background: {style.BACKGROUND}")
        self.title, self.note = style.Label(style.TEXT, bold=True), style.Label()
        self.title.setText(label)
        self.note.setText("waiting for results")
        self.note.setAlignment(QtCore.Qt.AlignRight | QtCore.Qt.AlignVCenter)
        self.note.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Preferred)
        self.canvas = pg.GraphicsLayoutWidget()
        self.canvas.setBackground(style.BACKGROUND)
        self.canvas.ci.setContentsMargins(0, 4, 0, 0)
        self.canvas.setMinimumSize(220, 170)
        head, self.body = QtWidgets.QHBoxLayout(), QtWidgets.QHBoxLayout()
        head.addWidget(self.title)
        head.addWidget(self.note, 1)
        self.body.addWidget(self.canvas, 1)
        self.rows = QtWidgets.QVBoxLayout(self)
        self.rows.setContentsMargins(10, 8, 10, 8)
        self.rows.addLayout(head)
        self.rows.addLayout(self.body, 1)
        self.setSizePolicy(QtWidgets.QSizePolicy.Expanding, QtWidgets.QSizePolicy.Expanding)
        self._shown = False

    @property
    def heading_deg(self) -> float:
        """Its own, or else the tracker's. NaN is unknown."""
        own_deg = self.own_heading_deg
        return self._tracker_heading_deg if math.isnan(own_deg) else own_deg

    @property
    def is_true(self) -> bool:
        """Whether it shows true bearings, and not azimuths."""
        return not math.isnan(self.heading_deg)

    def shown_deg(self, azimuth_deg: ArrayLike) -> NDArray[np.float64]:
        """These as the display gives angles."""
        if self.is_true:
            return true_bearing_deg(azimuth_deg, self.heading_deg)
        return np.asarray(azimuth_deg, float)

    def track_deg(self, track: dict[str, Any]) -> float:
        """A track's own true bearing is of its own moment, and so outranks the latest heading."""
        if self.is_true and "bearing_deg" in track:
            return float(track["bearing_deg"])
        return float(self.shown_deg(track["azimuth_deg"]))

    def text_px(self) -> int:
        """The height of a line of text."""
        return int(self.fontMetrics().height())

    def sizeHint(self) -> Any:
        return QtCore.QSize(560, 360)

    def showEvent(self, event: Any) -> None:
        if not self._shown:
            self._shown = True
            QtCore.QTimer.singleShot(0, self._make_room)

    def _make_room(self) -> None:
        """A generated window opens small, whatever it holds, until the user has sized it."""
        window = self.window()
        scroll, settings = getattr(window, "top_scroll", None), getattr(window, "settings", None)
        if scroll is not None and not (settings and settings.contains("geometry")):
            wanted = scroll.widget().sizeHint() + window.size() - scroll.size()
            room = window.screen().availableSize() * 0.92
            window.resize(wanted.boundedTo(room).expandedTo(window.size()))

    def take_results(self, report: Report, context: Context | None) -> None:
        self.report, self.context = report, context
        self.now_s = float(report.time_s[-1])
        if context is not None and context.array is not None:
            self.array = context.array

    def take_tracks(self, track: dict[str, Any]) -> None:
        self._tracker_heading_deg = track.get("heading_deg", math.nan)
        self.tracks.pop(track["track"], None)
        if track["state"] != "ended":
            self.tracks[track["track"]] = track
        if len(self.tracks) > MAX_TRACKS:
            del self.tracks[next(iter(self.tracks))]
        if self.report is None:
            self.now_s = track["time_s"]

    def living_tracks(self) -> list[dict[str, Any]]:
        return [self.tracks[identity] for identity in sorted(self.tracks)]

    def draw(self) -> None:
        raise NotImplementedError


def thinned(context: Context, most: int) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """The grid and the spectrum in at most so many bins, losing no peak."""
    starts = np.arange(0, len(context.grid_deg), math.ceil(len(context.grid_deg) / most))
    sizes = np.diff(starts, append=len(context.grid_deg))
    level_db = np.maximum.reduceat(np.nan_to_num(context.spectrum_db), starts)
    return np.add.reduceat(context.grid_deg, starts) / sizes, np.maximum(level_db, 0)


def echoes(result: Result) -> NDArray[np.bool_]:
    """Which bearings are a weaker path of another's signal, shape (batch, max_sources)."""
    return result.source_status & int(Status.ECHO) != 0


def true_angles(truth: dict[str, Any]) -> NDArray[np.float64]:
    """The azimuths of a `truth` message, shape (times, emitters)."""
    return np.reshape(truth["azimuth_deg"], (len(truth["time_s"]), truth["num_emitters"]))


def covered_deg(array: Array, azimuth_deg: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where the array sees these: a line sees what is behind it in front."""
    if array.broadside_deg is None:
        return wrap_deg(azimuth_deg)
    sine = np.sin(np.radians(azimuth_deg - array.broadside_deg))
    return array.broadside_deg + np.degrees(np.arcsin(sine))
