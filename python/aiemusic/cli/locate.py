"""Reads recordings or bearings, and writes a CSV row for each emitter's position."""

from __future__ import annotations

import argparse
import heapq
import logging
import math
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ..dsp.checks import check_folder_of
from ..emitters.locating import Fix, Locator, Sighting
from ..emitters.locating.locator import FREQ_GATE_HZ, HISTORY_S, WINDOW_S, ranked
from ..emitters.locating.plane import BIAS_DEG, TOO_FEW
from ..emitters.locating.rays import ELLIPSE_SIGMAS
from ..emitters.locating.sightings import repeats
from ..emitters.station import Station
from ..io.formats import find_sigmf, has_samples, open_recording
from ..io.maps import checked_map_path, write_map
from ..io.sheet import some_of
from ..io.sightings import is_list, is_typed, read_bearings
from ..stream.rows import csv_header, csv_lines
from .drive import Drive, add_gps_arguments, gps_station
from .options import add_stream_arguments
from .values import check_output, check_plot_path, positive_number, real_numbers

log = logging.getLogger(__name__)

TYPED_WINDOW_S = 3600.0  # people take their bearings one after another
UNWATCHED_SHARE = 0.5  # of a drive's bearings may be new before it is solved again, until its end
FILES_HELP = (
    "recordings; bearing logs (ours or a KrakenSDR's); the CSV of estimate, pulses or survey; or "
    "tables of latitude, longitude and bearing"
)
FORMATS = {
    "fix": "%d",
    "time_s": "%.3f",
    "freq_hz": "%.0f",
    "latitude_deg": "%.7f",
    "longitude_deg": "%.7f",
    "major_m": "%.1f",
    "minor_m": "%.1f",
    "major_bearing_deg": "%.1f",
    "num_bearings": "%d",
    "stations": "%s",
    "confidence": "%.3f",
    "evidence_db": "%.1f",
    "speed_m_s": "%.1f",
    "course_deg": "%.0f",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stream_arguments(parser, FILES_HELP)
    add_gps_arguments(parser)
    add = parser.add_argument_group("locating").add_argument
    add(
        "--station",
        action="append",
        default=[],
        type=_station,
        metavar="NAME=LAT,LON[,HEADING]",
        help="the place of a station, by its name, label or file's name, for rows that lack it",
    )
    add(
        "--window-s",
        type=positive_number,
        help="stations' bearings this close in time may be of one emitter "
        f"(default {WINDOW_S:g} for logs, {TYPED_WINDOW_S:g} with a typed table or a list)",
    )
    add(
        "--history-s",
        type=positive_number,
        default=HISTORY_S,
        help="how long a moving station's bearings count (default %(default)g)",
    )
    add(
        "--freq-gate-hz",
        type=float,
        default=FREQ_GATE_HZ,
        help="frequencies this close are the same (default %(default)g)",
    )
    add(
        "--bias-deg",
        type=float,
        help=f"each station's steady error (default {BIAS_DEG:g}, or less to fit a typed sigma)",
    )
    add(
        "--declination-deg",
        type=float,
        metavar="DEG",
        help="added to a table's magnetic bearings; east is positive",
    )
    add("--crs", metavar="CODE", help="the grid of a table's easting and northing, as EPSG:32631")
    add("--every", action="store_true", help="a row for each update, to follow moving emitters")
    add("--map", type=Path, metavar="FILE", help="also write a .geojson or .kml file")
    add("--plot", type=Path, metavar="FILE", help="also draw a map, such as fixes.png")
    add(
        "--save-calibration",
        type=Path,
        metavar="FILE",
        help="also write what a recording has shown of its array's gains, phases and coupling",
    )
    add("--overwrite", action="store_true", help="replace those files if they exist")


def run(args: argparse.Namespace) -> int:
    stations = _Stations(args)
    drives, texts = _drives(args, stations), [p for p in args.files if not _is_recording(args, p)]
    if args.save_calibration and len(drives) != 1:
        raise ValueError("--save-calibration needs one recording")
    inputs = [*args.files, *filter(None, [args.gps]), *(f for d in drives for f in d.source.files)]
    outputs = (args.map, checked_map_path), (args.plot, check_plot_path)
    for path, check in (*outputs, (args.save_calibration, check_folder_of)):
        if path:
            check(path)
            check_output(path, inputs, args.overwrite)
    read = partial(
        read_bearings, stations=stations, declination_deg=args.declination_deg, crs=args.crs
    )
    logs = [read(path) for path in texts if not is_typed(path)] + [d.sightings() for d in drives]
    tables = [list(read(path)) for path in texts if is_typed(path)]
    typed = [row for rows in tables for row in rows]
    if not tables and (args.crs or args.declination_deg is not None):
        raise ValueError("--crs and --declination-deg are for typed tables, and these are logs")
    window_s = args.window_s or (TYPED_WINDOW_S if tables or any(map(is_list, texts)) else WINDOW_S)
    bias_deg = args.bias_deg
    if bias_deg is None:
        bias_deg = BIAS_DEG if logs else _typed_bias_deg(typed)
    locator = Locator(
        window_s=window_s,
        history_s=max(args.history_s, window_s),
        freq_gate_hz=args.freq_gate_hz,
        bias_deg=bias_deg,
    )
    locator.cores = math.inf
    if drives and not args.every:
        locator.unchanged_share = UNWATCHED_SHARE
    merged, heard = heapq.merge(*logs, *tables, key=lambda sighting: sighting.time_s), set[str]()
    best: dict[int, tuple[Fix, list[Sighting]]] = {}
    formats = FORMATS | {"state": "%s"} if args.every else FORMATS
    sys.stdout.write(csv_header(formats))
    for fix in _updates(locator, merged, heard):
        _keep_best(best, fix, locator)
        if args.every:
            _write([fix], formats)
    fixes = ranked(fix for fix, _ in best.values())
    if not args.every:
        _write(fixes, formats)
    for freq_hz, reason in locator.reasons.items():
        if fixes and drives and reason == TOO_FEW:
            continue
        where = f" at {round(freq_hz / 1e6, 4):.10g} MHz" if math.isfinite(freq_hz) else ""
        log.warning("%s%s: %s", "in doubt" if fixes else "no fix", where, reason)
    for name, shown in locator.self_calibrations.items():
        log.info("%s has calibrated its own %s", name or "the array", shown.describe())
    for fix in (fix for fix in fixes if fix.speed_m_s):
        log.info("fix %d is moving, so its place is that of its time_s", fix.fix)
    if args.save_calibration:
        if found := locator.self_calibrations.get(drives[0].station.name):
            drives[0].calibration(found).save(args.save_calibration)
        else:
            log.warning("no calibration is written, as none better than the given one was found")
    behind = [sighting for _, used in best.values() for sighting in used]
    if fixes:
        _name_unused(typed, heard, behind, locator.bias_deg)
    sightings = _drawn(behind, locator.sightings)
    if args.map:
        write_map(args.map, fixes, sightings)
    if args.plot and (fixes or sightings):
        from .locate_plot import save_map

        save_map(args.plot, fixes, sightings)
    return 0 if fixes else 1


class _Stations(dict[str, Station]):
    """Those of --station. The GPS's log places any other."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__((station.name, station) for station in args.station)
        self._args = args

    def __missing__(self, name: str) -> Station:
        if not self._args.gps:
            raise KeyError(name)
        self[name] = gps_station(self._args, name)
        return self[name]


def _is_recording(args: argparse.Namespace, path: Path) -> bool:
    """A raw file may have any name, but it needs flags to describe its array."""
    flags = args.spacing_wavelengths, args.spacing_m, args.radius_wavelengths, args.radius_m
    return has_samples(path, is_described=any(flags) or bool(args.positions))


def _drives(args: argparse.Namespace, stations: _Stations) -> list[Drive]:
    """Each SigMF file of several channels is a station. Any other files are one recording."""
    files = [path for path in args.files if _is_recording(args, path)]
    are_whole = all(find_sigmf(p) and open_recording(p).num_channels > 1 for p in files)
    groups = [[path] for path in files] if are_whole else [files]
    names = [group[0].stem for group in groups]
    names = names if len(set(names)) == len(names) else [str(group[0]) for group in groups]
    drives = []
    for name, group in zip(names, groups, strict=True):
        station = stations[name] if args.gps or name in stations else None
        drives.append(Drive(argparse.Namespace(**vars(args) | {"files": group}), name, station))
    return drives


def _typed_bias_deg(rows: list[Sighting]) -> float:
    """The sigma typed beside a lone bearing is its whole error, so the bias is only part of it."""
    if len({(row.place, str(row.freq_hz)) for row in rows}) < len(rows):
        return BIAS_DEG
    return min([BIAS_DEG, *(row.sigma_deg / 2 for row in rows if row.sigma_deg > 0)])


def _updates(locator: Locator, sightings: Iterable[Sighting], heard: set[str]) -> Iterator[Fix]:
    """Adds each station's name to `heard`."""
    for sighting in sightings:
        heard.add(sighting.station)
        yield from locator.feed([sighting])
    yield from locator.flush()


def _keep_best(best: dict[int, tuple[Fix, list[Sighting]]], fix: Fix, locator: Locator) -> None:
    """The latest, unless it only agrees with a sharper one, as when a station's log ends early."""
    old = best[fix.fix][0] if fix.fix in best else fix
    if fix.state == "withdrawn":
        best.pop(fix.fix, None)
    elif (
        fix.num_bearings >= old.num_bearings
        or fix.sigmas_to(old.latitude_deg, old.longitude_deg) >= ELLIPSE_SIGMAS
    ):
        best[fix.fix] = fix, locator.behind(fix)


def _name_unused(
    typed: list[Sighting], heard: set[str], behind: list[Sighting], bias_deg: float
) -> None:
    """Each typed bearing, and each log's station, that no fix rests on."""
    unused = [
        f"{row.bearing_deg:.1f} from " + (row.station or "({:.6g} {:.6g})".format(*row.place))
        for row in typed
        if not any(repeats(row, used, bias_deg) for used in behind)
    ]
    unused += sorted(heard - {sighting.station for sighting in (*typed, *behind)})
    if unused:
        log.warning(
            "no fix uses these, which may disagree with the rest or lie outside --window-s: %s",
            some_of(unused, len(unused)),
        )


def _drawn(behind: list[Sighting], latest: list[Sighting]) -> list[Sighting]:
    """The latest bearings, and those of the stations that fell silent after a fix that is kept."""
    heard = {sighting.station for sighting in latest}
    return latest + [sighting for sighting in behind if sighting.station not in heard]


def _write(fixes: list[Fix], formats: dict[str, str]) -> None:
    columns = {name: [getattr(fix, name) for fix in fixes] for name in formats}
    sys.stdout.write(csv_lines(columns, formats))


def _station(text: str) -> Station:
    name, named, place = text.rpartition("=")
    if not named or len(numbers := real_numbers(place)) not in (2, 3):
        raise argparse.ArgumentTypeError(f"expected such as 'Mast B=51.5,-0.12,270', got {text!r}")
    try:
        return Station(name, *numbers)  # type: ignore[arg-type]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
