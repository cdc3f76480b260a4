"""What the page and the API show of a flowgraph: its health, and its map."""

import math
import time
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from ..dsp.result import Status
from ..emitters.locating import Fix
from ..emitters.locating.earth import WGS84, FlatMap
from .flowgraph import Flowgraph
from .history import Row
from .monitor import plain

SILENT_S = 2.0  # with no samples
RADIO_FLAGS = Status.CLIPPED, Status.DEAD_CHANNEL, Status.DUPLICATE_CHANNEL, Status.CHANNEL_MISMATCH
CALIBRATION_FLAGS = Status.OFF_CALIBRATION, Status.POOR_FIT
TRACK_STEP_M, TRACK_POINTS = 20.0, 2000
MAX_FIXES = 64
GRID_CELLS, GRID_S = 64, 3.0  # along each side; and how long one is kept
LEAST_REACH_M = 1000.0  # of the grid, beyond all that it must hold


def verdict(name: str, level: str, text: str) -> Row:
    """`level` is ok, warn or bad."""
    return {"name": name, "level": level, "text": text}


def health(graph: Flowgraph, has_ended: bool) -> list[Row]:
    """Of the radio, the position and the calibration."""
    monitor, pose = graph.monitor, graph.monitor.pose
    flags = [row.status for row in monitor.on_air()]

    def usual(suspects: tuple[Status, ...]) -> str:
        """One emitter may be odd by itself, so a fault is what most of them show."""
        shown = (f for f in suspects if 2 * sum(bool(f & one) for one in flags) > len(flags))
        return next((flag.meaning for flag in shown), "")

    rate = monitor.tuning.get("bin_hz", 0) * len(monitor.tuning.get("power_db", ()))
    if monitor.silent_s > SILENT_S or has_ended:
        cause = getattr(graph.radio.block, "status", "waiting")
        radio = "bad", "The recording has ended" if has_ended else f"No samples: {cause}"
    elif fault := usual(RADIO_FLAGS):
        radio = "warn", fault
    elif not math.isclose(rate, graph.radio.samp_rate, rel_tol=1e-3):
        radio = "warn", f"There is no sound until source.samp_rate is the radio's {rate:.0f}"
    else:
        radio = "ok", f"{graph.radio.array.num_elements} antennas at {rate / 1e6:g} MS/s"

    has_gps = graph.config.position.gps
    if pose["latitude_deg"] is None:
        place = ("bad", "The GPS has no fix") if has_gps else ("warn", "No position is set")
    elif pose["heading_deg"] is None:
        place = "warn", "No heading until it moves" if has_gps else "No heading is set"
    else:
        place = "ok", "{:.5f}, {:.5f}, facing {:.0f}°".format(*pose.values())

    if monitor.calibrated.get("ok") is False:
        fit = "bad", monitor.calibrated["text"]
    elif fault := usual(CALIBRATION_FLAGS):
        fit = "warn", fault
    elif shown := graph.locator.self_calibration:
        fit = "ok", f"It has calibrated its own {shown.describe()}"
    elif graph.calibration or (graph.calibrator and graph.calibrator.calibration):
        fit = "ok", "Calibrated"
    elif graph.config.source.kind in ("uhd", "soapy") or graph.calibrator:
        fit = "bad", "None yet, and this radio's phases differ at each start"
    else:
        fit = "ok", "None is loaded, and no signal shows a need for one"
    return [verdict("Radio", *radio), verdict("GPS", *place), verdict("Calibration", *fit)]


class Places:
    """The station's track and the locator's results. `update` may wait for the locator."""

    def __init__(self, graph: Flowgraph) -> None:
        self.graph = graph
        self.track: deque[tuple[float, float]] = deque(maxlen=TRACK_POINTS)
        self.found: list[Fix] = []  # in Unix time
        self.fixes: list[Row] = []  # the same, with the way to each
        self.doubts: list[Row] = []  # why a frequency has no fix, or what its fix assumes
        self.likelihood: Row | None = None
        self._grid_made = -math.inf, 0  # when, and for which followed emitter
        self.wanted_s = -math.inf  # when a client last asked for the likelihood

    def update(self) -> None:
        graph, monitor = self.graph, self.graph.monitor
        pose, followed = monitor.pose, monitor.rows.get(graph.followed)
        here = pose["latitude_deg"], pose["longitude_deg"]
        is_placed = here[0] is not None
        if is_placed and (not self.track or _way(self.track[-1], here)[1] > TRACK_STEP_M):
            self.track.append(here)
        with graph.locator.lock:
            fixes, reasons = graph.locator.fixes[:MAX_FIXES], graph.locator.locator.reasons
        self.doubts = [
            plain({"freq_hz": hz, "text": reasons[hz]}) for hz in [*reasons][-MAX_FIXES:]
        ]
        self.found = [replace(fix, time_s=fix.time_s + monitor.epoch_s) for fix in fixes]
        self.fixes = [_described(fix, here if is_placed else None) for fix in self.found]
        now_s, (made_s, made_for) = time.monotonic(), self._grid_made
        is_due = now_s - made_s > GRID_S or made_for != graph.followed
        if is_due and now_s - self.wanted_s < 2 * GRID_S:
            subject = followed or next(iter(fixes), None)
            self.likelihood = self._grid(subject.freq_hz) if subject and self.track else None
            self._grid_made = now_s, graph.followed

    def _grid(self, freq_hz: float) -> Row | None:
        """Over the track and the fixes, from 0 to 100. Its rows run from the north."""
        places = [*self.track, *((f["latitude_deg"], f["longitude_deg"]) for f in self.fixes)]
        flat = FlatMap(*self.track[-1])
        points_m = flat.project(*np.transpose(places))[0]
        low, high = (complex(f(points_m.real), f(points_m.imag)) for f in (np.min, np.max))
        reach_m = max(high.real - low.real, high.imag - low.imag) / 2 + LEAST_REACH_M
        corners_m = (low + high) / 2 + reach_m * np.array([-1 - 1j, 1 + 1j])
        (south, north), (west, east) = flat.places(corners_m)
        east = west + (east - west) % 360
        shares = (np.arange(GRID_CELLS) + 0.5) / GRID_CELLS
        cells = north + (south - north) * shares[:, None], west + (east - west) * shares
        with self.graph.locator.lock:
            grids = self.graph.locator.locator.likelihood(*cells, reach_m / GRID_CELLS, freq_hz)
        if not grids or (log_ratio := next(iter(grids.values()))).max() <= 0:
            return None
        values = np.rint(100 * log_ratio.clip(0) / log_ratio.max()).astype(int).tolist()
        return {"freq_hz": freq_hz, "bounds": [[south, west], [north, east]], "values": values}


def _described(fix: Fix, here: Any) -> Row:
    there = fix.latitude_deg, fix.longitude_deg
    bearing_deg, distance_m = _way(here, there) if here else (math.nan, math.nan)
    return plain(fix.to_dict() | {"bearing_deg": bearing_deg, "distance_m": distance_m})


def _way(here: tuple[float, float], there: tuple[float, float]) -> tuple[float, float]:
    """The bearing in degrees, and the distance in metres."""
    bearing_deg, _, distance_m = WGS84.inv(*here[::-1], *there[::-1])
    return bearing_deg % 360, distance_m
