"""Frequency against bearing: a dot for each emitter in each sub-band."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..blocks.messages import Context
from ..dsp.geometry import Array
from ..stream.report import Report
from . import style
from .panel import Panel, covered_deg, echoes, true_angles
from .style import pg

MAX_DOTS = 2000
POWER_SHADES, FADES = 16, 4


class FrequencyPlot(Panel):
    def __init__(self, array: Array, label: str, hold_s: float) -> None:
        super().__init__(array, label)
        self._hold_s = hold_s
        self.found = np.empty((0, 5))  # time, frequency, azimuth, power, and 1 for an echo
        self._truth = np.empty((2, 0))
        self._seen_hz, self._levels_db = (math.inf, -math.inf), (0.0, 20.0)
        self._framed: object = None
        self.plot = style.add_plot(self.canvas, "Frequency (MHz)", "Azimuth (°)")
        self.plot.showGrid(x=True, y=True, alpha=0.6)
        shades = ("#3b6fc4", "#35b0c9", "#6fdc8c", "#f4ee6a")
        colours = pg.ColorMap(np.linspace(0, 1, len(shades)), [pg.mkColor(c) for c in shades])
        self._brushes = [
            pg.mkBrush(style.tint(colours.mapToQColor(level), 1 - fade / FADES))
            for level in np.linspace(0, 1, POWER_SHADES)
            for fade in range(FADES)
        ]
        self.dots = pg.ScatterPlotItem(size=9, pen=None)
        self._rings = pg.ScatterPlotItem(size=16, pen=style.tint(style.TEXT, 0.7), brush=None)
        self.plot.addItem(self._rings)
        self.plot.addItem(self.dots)
        self._bar = style.add_colour_bar(self.plot, colours, "Power (dB)")
        self._badges = style.Pool(self.plot, style.caption)
        self.draw()

    def take_results(self, report: Report, context: Context | None) -> None:
        super().take_results(report, context)
        result = report.result
        row, source = np.nonzero(np.isfinite(result.azimuth_deg))
        freq_hz = np.nan_to_num(report.freq_hz[row])
        measured = result.azimuth_deg[row, source], result.power_db[row, source]
        fresh = np.c_[report.time_s[row], freq_hz, *measured, echoes(result)[row, source]]
        # The newest in each place stands for the rest.
        newest = np.r_[self.found, fresh][::-1][: 4 * MAX_DOTS]
        newest = newest[np.abs(self.now_s - newest[:, 0]) <= self._hold_s]
        kept = np.unique(newest[:, 1] + 1j * np.round(newest[:, 2] / 2), return_index=True)[1]
        self.found = newest[np.sort(kept)[:MAX_DOTS]][::-1]
        if len(row):
            low_hz, high_hz = self._seen_hz
            self._seen_hz = min(low_hz, freq_hz.min()), max(high_hz, freq_hz.max())

    def take_truth(self, truth: dict[str, Any]) -> None:
        self._truth = np.array([truth["freq_hz"], covered_deg(self.array, true_angles(truth)[-1])])

    def draw(self) -> None:
        if self._framed != (self.array, self.is_true):
            self._framed = self.array, self.is_true
            style.show_azimuths(self.plot, self.array, self.is_true)
        self.plot.setXRange(*(hz / 1e6 for hz in self._band_hz()), padding=0.02)
        time_s, freq_hz, azimuth_deg, power_db, echo = self.found.T
        low_db, high_db = self._levels_db
        if np.isfinite(power_db).any():
            least, most = np.nanmin(power_db), np.nanmax(power_db)
            if not (low_db <= least < low_db + 20 and high_db - 30 < most <= high_db):
                low_db = -style.round_up(-least, 10)
                high_db = max(style.round_up(most, 10), low_db + 20)
                self._levels_db = low_db, high_db
        style.set_colour_range(self._bar, *self._levels_db)
        share = np.nan_to_num((power_db - low_db) / (high_db - low_db))
        shade = np.rint(share.clip(0, 1) * (POWER_SHADES - 1))
        fade = np.floor((self.now_s - time_s) / self._hold_s * FADES).clip(0, FADES - 1)
        brushes = [self._brushes[int(index)] for index in shade * FADES + fade]
        symbols = ["x" if is_echo else "o" for is_echo in echo]
        self.dots.setData(freq_hz / 1e6, self.shown_deg(azimuth_deg), brush=brushes, symbol=symbols)
        self._rings.setData(self._truth[0] / 1e6, self.shown_deg(self._truth[1]))

        living = self.living_tracks()
        upper_deg = np.interp(0.88, (0, 1), self.plot.viewRange()[1])
        for track, tag in zip(living, self._badges.take(len(living)), strict=True):
            tag.setAnchor((0.5, -0.45 if self.track_deg(track) > upper_deg else 1.45))
            tag.setText(f"T{track['track']}", style.TEXT)
            tag.setPos(np.nan_to_num(track["freq_hz"]) / 1e6, self.track_deg(track))
        if self.report is not None:
            count = len(np.unique(freq_hz))
            occupied = f"{count} occupied sub-band{'s' * (count != 1)}"
            occupied += " · crosses: echoes" * bool(echo.any())
            self.note.setText(occupied + " · rings: true emitters" * bool(self._truth.size))

    def _band_hz(self) -> tuple[float, float]:
        """The stream's band where that is known, else all that has been seen."""
        centre_hz = self.array.freq_hz or 0.0
        low_hz, high_hz = self._seen_hz if len(self.found) else (centre_hz, centre_hz)
        half_hz = math.nan if self.context is None else self.context.bandwidth_hz / 2
        if half_hz > 0 and (np.abs(self.found[:, 1] - centre_hz) <= 1.01 * half_hz).all():
            return centre_hz - half_hz, centre_hz + half_hz
        margin_hz = 0.05 * (high_hz - low_hz) or 0.5e6
        return low_hz - margin_hz, high_hz + margin_hz
