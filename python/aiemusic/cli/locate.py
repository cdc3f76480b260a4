"""Reads bearings, and writes a CSV row for each emitter's position."""

from __future__ import annotations

import argparse
import csv
import heapq
import logging
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..emitters.locating import Fix, Locator, Sighting
from ..emitters.locating.plane import BIAS_DEG, ELLIPSE_SIGMAS
from ..emitters.station import Station
from ..io.log import as_text, is_log
from ..io.maps import checked_map_path, write_map
from ..io.sightings import read_bearings
from .values import check_plot_path, positive_number, real_numbers

log = logging.getLogger(__name__)

LOGGED_WINDOW_S, TYPED_WINDOW_S = 2.0, 3600.0  # people take their bearings one after another
FORMATS = {
    "fix": "d",
    "time_s": ".3f",
    "freq_hz": ".0f",
    "latitude_deg": ".7f",
    "longitude_deg": ".7f",
    "major_m": ".1f",
    "minor_m": ".1f",
    "major_bearing_deg": ".1f",
    "num_bearings": "d",
    "stations": "s",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="LOG",
        help="bearing logs, or tables with the columns latitude, longitude and bearing",
    )
    add(
        "--station",
        action="append",
        default=[],
        type=_station,
        metavar="NAME=LAT,LON[,HEADING]",
        help="the place of a station, by its name or label, for rows that lack it",
    )
    add(
        "--window-s",
        type=positive_number,
        help="stations' bearings this close in time may be of one emitter "
        f"(default {LOGGED_WINDOW_S:g} for logs, {TYPED_WINDOW_S:g} with a typed table)",
    )
    add(
        "--history-s",
        type=positive_number,
        default=3600.0,
        help="how long a moving station's bearings count (default %(default)g)",
    )
    add(
        "--freq-gate-hz",
        type=float,
        default=1e3,
        help="frequencies this close are the same (default %(default)g)",
    )
    add(
        "--bias-deg",
        type=float,
        default=BIAS_DEG,
        help="each station's steady error (default %(default)g)",
    )
    add("--every", action="store_true", help="a row for each update, to follow moving emitters")
    add("--map", type=Path, metavar="FILE", help="also write a .geojson or .kml file")
    add("--plot", type=Path, metavar="FILE", help="also draw a map, such as fixes.png")
    add("--overwrite", action="store_true", help="replace those files if they exist")


def run(args: argparse.Namespace) -> int:
    for path, check in ((args.map, checked_map_path), (args.plot, check_plot_path)):
        if path:
            check(path)
            if path.exists() and not args.overwrite:
                raise FileExistsError(f"{path} exists; choose another name, or give --overwrite")
    window_s = args.window_s or (
        LOGGED_WINDOW_S if all(map(is_log, args.files)) else TYPED_WINDOW_S
    )
    locator = Locator(
        1.0, window_s, max(args.history_s, window_s), args.freq_gate_hz, args.bias_deg
    )
    stations = {station.name: station for station in args.station}
    streams = [read_bearings(path, stations) for path in args.files]
    updates = _updates(locator, heapq.merge(*streams, key=lambda sighting: sighting.time_s))
    best: dict[int, Fix] = {}
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*FORMATS, "state"] if args.every else FORMATS)
    for fix in updates:
        _keep_best(best, fix)
        if args.every:
            writer.writerow([*_cells(fix), fix.state])
    fixes = [best[identity] for identity in sorted(best)]
    if not args.every:
        writer.writerows(map(_cells, fixes))
    for freq_hz, reason in locator.reasons.items():
        where = f" at {freq_hz / 1e6:.10g} MHz" if math.isfinite(freq_hz) else ""
        log.warning("no fix%s: %s", where, reason)
    if args.map:
        write_map(args.map, fixes, locator.sightings)
    if args.plot:
        from .locate_plot import save_map

        save_map(args.plot, fixes, locator.sightings)
    return 0 if fixes else 1


def _updates(locator: Locator, sightings: Iterable[Sighting]) -> Iterator[Fix]:
    for sighting in sightings:
        yield from locator.update([sighting])
    yield from locator.flush()


def _keep_best(best: dict[int, Fix], fix: Fix) -> None:
    """The latest, unless it only agrees with a sharper one, as when a station's log ends early."""
    old = best.pop(fix.fix, None)
    if fix.state == "withdrawn":
        return
    fewer = old is not None and fix.num_bearings < old.num_bearings
    if old and fewer and fix.sigmas_to(old.latitude_deg, old.longitude_deg) < ELLIPSE_SIGMAS:
        fix = old
    best[fix.fix] = fix


def _cells(fix: Fix) -> list[str]:
    values = fix.to_dict() | {"stations": as_text(fix.stations)}
    return ["" if values[k] != values[k] else format(values[k], f) for k, f in FORMATS.items()]


def _station(text: str) -> Station:
    name, named, place = text.rpartition("=")
    if not named or len(numbers := real_numbers(place)) not in (2, 3):
        raise argparse.ArgumentTypeError(f"expected such as 'Mast B=51.5,-0.12,270', got {text!r}")
    try:
        return Station(name, *numbers)  # type: ignore[arg-type]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
