"""A recording from a station, which may drive or turn, as sightings with their signatures."""

from __future__ import annotations

import argparse
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..dsp.calibration import Calibration
from ..dsp.checks import finite
from ..dsp.music import Music
from ..dsp.signature import uncalibrated
from ..emitters.locating import Sighting
from ..emitters.locating.bearings import calibration_of
from ..emitters.locating.locator import FREQ_GATE_HZ
from ..emitters.locating.plane import BIAS_DEG
from ..emitters.locating.sightings import Memory
from ..emitters.observer import Observer, Row
from ..emitters.self_calibration import SelfCalibration
from ..emitters.station import Station, checked_place
from ..io.positions import read_gps_log
from ..stream.framer import Framer
from ..stream.signatures import SignatureFinder, frame_samples
from .options import Input
from .values import real_numbers

log = logging.getLogger(__name__)


def add_gps_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a station that moves").add_argument
    add("--gps", type=Path, metavar="NMEA", help="its GPS's log: NMEA sentences or gpsd's reports")
    add(
        "--boresight-deg",
        type=float,
        default=0.0,
        metavar="DEG",
        help="where the array faces, clockwise from the vehicle's nose (default: 0)",
    )


def gps_station(args: argparse.Namespace, name: str) -> Station:
    """One that follows the log of --gps."""
    station, (time_s, *place, course_deg) = Station(name), read_gps_log(args.gps).T
    heading_deg = (course_deg + finite("--boresight-deg", args.boresight_deg)) % 360
    names = "time_s", "latitude_deg", "longitude_deg", "heading_deg"
    station.take(dict(zip(names, (time_s, *place, heading_deg), strict=True)))
    return station


class Drive:
    """Its positions come from `station` if there is one, and else from the recording."""

    def __init__(self, args: argparse.Namespace, name: str, station: Station | None) -> None:
        self.source, self.station = Input(args), station or Station(name)
        masked = getattr(args, "masked_channels", ())
        self.music = Music(
            self.source.array, calibration=self.source.calibration, masked_channels=masked
        )
        self._frame = frame_samples(self.source.require_rate(), self.source.array.num_elements)
        self._given = Calibration.load(args.calibration) if args.calibration else None
        recording = self.source.recording
        for segment in () if station else self.source.segments:
            ends = segment.start, segment.stop
            time_s, until_s = (recording.clock(segment).time_ns_of(end) / 1e9 for end in ends)
            place = {"latitude_deg": segment.latitude_deg, "longitude_deg": segment.longitude_deg}
            if segment.latitude_deg is not None:
                pose = place | {"heading_deg": segment.level_heading_deg}
                self.station.take(pose | {"time_s": time_s, "until_s": until_s})
        self._has_gps = station is not None and args.gps is not None

    def sightings(self) -> Iterator[Sighting]:
        """In order of time. It is an error if none of the signals has a position and a heading."""
        heard, placed, first = 0, 0, dict[str, Any]()
        for row in self._rows():
            heard, first = heard + 1, first or row
            if sighting := Sighting.of(row):
                placed += 1
                yield sighting
        name = self.source.recording.name
        if not heard:
            log.warning("no signal stands out of the noise in %s", name)
        elif not placed:
            raise ValueError(f"{name} {self._lack(first)}")
        elif placed < heard:
            share = 1 - placed / heard
            log.warning(
                "%s: %.0f%% of it has no position or heading, and is left out", name, 100 * share
            )

    def calibration(self, shown: SelfCalibration) -> Calibration:
        """The one that was given, or none, with what the signatures showed."""
        given = self._given or uncalibrated(self.source.array)
        return shown.applied_to(given, self.music.channels)

    def _rows(self) -> Iterator[Row]:
        finder, observer = SignatureFinder(self.music), Observer(self.station)
        framer, total = (
            Framer(self.source.array.num_elements, self._frame),
            self.source.recording.num_samples,
        )
        with tqdm(total=total, unit="S", unit_scale=True, leave=False, disable=None) as bar:
            for chunk in self.source.chunks():
                for snapshots in framer.cut(chunk):
                    yield from observer.feed(finder.feed(snapshots))
                bar.update(len(chunk))
        yield from observer.feed(finder.flush()) + observer.flush()

    def _lack(self, row: Row) -> str:
        if math.isfinite(row["latitude_deg"]):
            return f'has no heading; give --gps, or --station "{self.station.name}=LAT,LON,HEADING"'
        if self._has_gps:
            return (
                f"begins at {row['time_s']:.0f} s of Unix time, and the GPS has no position from "
                "then on; the recording needs its date and time, in UTC"
            )
        return f'has no position; give --gps, or --station "{self.station.name}=LAT,LON,HEADING"'


def add_calibrate_arguments(
    parser: argparse.ArgumentParser, source: argparse._ActionsContainer
) -> None:
    source.add_argument(
        "--turning",
        action="store_true",
        help="one transmitter, heard as the array drives or turns; implied by --gps",
    )
    parser.add_argument(
        "--transmitter", type=real_numbers, metavar="LAT,LON", help="its place, if that is known"
    )
    add_gps_arguments(parser)


def calibrate_turning(args: argparse.Namespace) -> tuple[Calibration, str]:
    """From the signal that is heard the most; and what it showed, in words."""
    if not args.files:
        raise ValueError("give the recording")
    if args.splitter or args.azimuth_deg or args.angles or args.table or args.carriers_hz:
        raise ValueError("a drive or a turntable takes no --splitter, angles, carriers or --table")
    if args.transmitter and len(args.transmitter) != 2:
        raise ValueError("--transmitter is a latitude and a longitude, such as 52.2,0.1")
    known = checked_place(*args.transmitter) if args.transmitter else None
    plain = dict.fromkeys(("calibration", "aligned", "converter_hz"), None)
    args = argparse.Namespace(**vars(args), **plain, include_calibration=True)
    drive = Drive(args, "", gps_station(args, "") if args.gps else None)
    if not (args.gps or known or any(s.latitude_deg for s in drive.source.segments)):
        drive.station.set_position(1.0, 1.0)  # a turntable may stand anywhere
    memory = Memory(1.0, math.inf, FREQ_GATE_HZ, BIAS_DEG)
    for sighting in drive.sightings():
        memory.add(memory.band(sighting), sighting)
    band = max(memory.bands, key=lambda band: len(band.lines), default=None)
    heard = [line.slots[-1] for line in band.lines if line.slots[-1].signature] if band else []
    shown = calibration_of(heard, known, insist=True) if heard else None
    if not (shown and shown.fits and shown.response is not None):
        raise ValueError(
            "the recording does not determine a calibration; one transmitter must be in sight "
            "while the array turns through most of a circle, or give its place with --transmitter"
        )
    return drive.calibration(shown), shown.describe()
