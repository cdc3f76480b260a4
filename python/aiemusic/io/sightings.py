"""Bearings with their places, from a bearing log or from a table typed by hand."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, timedelta

from dateutil import parser as dates  # type: ignore[import-untyped]

from ..emitters.locating import Sighting
from ..emitters.locating.sightings import is_direct
from ..emitters.station import Station, checked_place
from .log import is_log, read_log
from .sheet import Column, Row, Sheet
from .tables import DEGREES

HERTZ = {"": 1.0, "hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
LEAST_BARE_HZ = 1e5  # a smaller number with no unit could be in kHz, MHz or GHz
SPREADSHEET_EPOCH = date(1899, 12, 30)  # an unformatted date counts days from it
DAY_NUMBER = r"[3-7]\d{4}"  # from 1982 to 2119
ANGLES = DEGREES | dict.fromkeys(["t", "°t", "true"], 1.0)
COLUMNS = {
    "station": Column("(?:station|site|observer|receiver)(?: (?:name|id))?|name|location|place"),
    "latitude": Column("(?:(?:station|site|observer) )?(?:latitude|lat)", DEGREES),
    "longitude": Column("(?:(?:station|site|observer) )?(?:longitude|long?|lng)", DEGREES),
    "sigma": Column("(?:bearing )?(?:sigma|error|uncertainty|accuracy|std|sd)|±", DEGREES),
    "bearing": Column("(?:(?:true|compass) )?(?:bearing|lob|brg)(?: (?:deg )?true)?", ANGLES),
    "frequency": Column("frequency|freq", HERTZ),
    "time": Column("(?:date ?)?time(?: ?stamp)?(?: (?:utc|local))?|utc"),
    "seconds": Column("time(?: ?stamp)? s|seconds"),
    "status": Column("status"),
    "date": Column("date|day"),
}
# Degrees, minutes and perhaps seconds, as a GPS shows them.
MARK, PART = "[-°od:'\"\u2019\u201d\u2032\ufffd ]", r"\d+(?:[.,]\d+)?"
SEXAGESIMAL = re.compile(rf"([-+]?)(\d+){MARK}+({PART})(?:{MARK}+({PART}))?{MARK}*")


def read_bearings(
    path: str | os.PathLike[str], stations: Mapping[str, Station] | None = None
) -> Iterator[Sighting]:
    """The bearings in a log, or in a table with columns latitude, longitude and bearing.

    Args:
        path: a table may also have station, sigma, frequency, date and time.
        stations: positions and headings, by name or label, for rows that lack their own.
    """
    return (_logged if is_log(path) else _typed)(path, stations or {})


def _logged(path: str | os.PathLike[str], stations: Mapping[str, Station]) -> Iterator[Sighting]:
    found, lacking = False, "no bearings"
    for row in read_log(path):
        name = row["station"] or row["label"] or ""
        if name in stations and row["azimuth_deg"] is not None:
            given = stations[name].columns(0.0, row["azimuth_deg"])
            row |= {key: float(value) for key, value in given.items() if row[key] is None}
        if sighting := Sighting.of(row):
            found = True
            yield sighting._replace(station=name or os.fspath(path))
        elif not found:
            what = "position" if row["latitude_deg"] is None else "heading"
            needs = "LAT,LON" + ",HEADING" * (row["bearing_deg"] is None)
            lacking = f'no bearing with a {what}; give it as --station "{name}={needs}"'
    if not found:
        raise ValueError(f"{path} has {lacking}")


def _typed(path: str | os.PathLike[str], stations: Mapping[str, Station]) -> Iterator[Sighting]:
    sheet = Sheet(path, COLUMNS, wanted={"bearing", "latitude"})
    if "bearing" not in sheet.places:
        raise sheet.error(
            "found no column named bearing, in degrees clockwise from true north; "
            "the table also needs latitude and longitude"
        )
    sheet.rows = [row for row in sheet.rows if row[sheet.places["bearing"]].strip("-? ")]
    if "status" in sheet.places:  # as in the rows of `estimate`
        sheet.rows = [row for row in sheet.rows if is_direct(row[sheet.places["status"]])]
    if not sheet.rows:
        raise sheet.error("there are no bearings under the header")
    names = sheet.texts("station") if "station" in sheet.places else [""] * len(sheet.rows)
    latitudes, longitudes = (
        _coordinates(sheet, "latitude", "ns"),
        _coordinates(sheet, "longitude", "ew"),
    )
    sigmas, freqs, times = _numbers(sheet, "sigma"), _numbers(sheet, "frequency"), _times(sheet)
    known = {name: tuple(map(float, site.at(0.0)[:2])) for name, site in stations.items()}
    found = []
    for i, (row, bearing_deg) in enumerate(zip(sheet.rows, sheet.numbers("bearing"), strict=True)):
        place: tuple[float, ...] = latitudes[i], longitudes[i]
        if math.isnan(place[0]) != math.isnan(place[1]):
            raise sheet.error("the row has only one of latitude and longitude", row)
        if math.isnan(place[0]) and math.isnan(place[1]):  # as on that station's earlier row
            if not names[i] or names[i] not in known:
                raise sheet.error("the row has no latitude and longitude", row)
            place = known[names[i]]
        try:
            if math.isnan(checked_place(*place)[0]):
                raise ValueError("0, 0 is what a GPS shows when it has no fix")
        except ValueError as error:
            raise sheet.error(str(error), row) from None
        if abs(bearing_deg) > 360 or sigmas[i] <= 0:
            raise sheet.error("a bearing is at most 360 degrees, and its sigma is positive", row)
        if freqs[i] < LEAST_BARE_HZ and not _has_unit(sheet, "frequency", row):
            raise sheet.error("the frequency has no unit; head its column 'frequency (MHz)'", row)
        known[names[i]] = place
        found.append(
            Sighting(names[i], place[0], place[1], bearing_deg, sigmas[i], times[i], freqs[i])
        )
    if len({freq_hz for freq_hz in freqs if not math.isnan(freq_hz)}) == 1:
        found = [s._replace(freq_hz=max(freqs, key=math.isfinite)) for s in found]
    elif math.isnan(sum(freqs)) and any(map(math.isfinite, freqs)):
        raise sheet.error(
            "the frequency is empty", sheet.rows[list(map(math.isnan, freqs)).index(True)]
        )
    return iter(sorted(found, key=lambda sighting: sighting.time_s))


def _has_unit(sheet: Sheet, name: str, row: Row) -> bool:
    return bool(sheet.units.get(name)) or row[sheet.places[name]][-1:].isalpha()


def _numbers(sheet: Sheet, name: str) -> list[float]:
    """NaN where the cell is empty, or there is no such column."""
    if name not in sheet.places:
        return [math.nan] * len(sheet.rows)
    rows, place = sheet.rows, sheet.places[name]
    sheet.rows = [row for row in rows if row[place]]
    values, sheet.rows = iter(sheet.numbers(name)), rows
    return [next(values) if row[place] else math.nan for row in rows]


def _coordinates(sheet: Sheet, name: str, letters: str) -> list[float]:
    """Decimal or sexagesimal degrees, with a sign or with the hemisphere's letter."""
    if name not in sheet.places:
        return [math.nan] * len(sheet.rows)
    place, signs, parts = sheet.places[name], [], []
    heading_letter = sheet.units[name].removeprefix("°")
    if len(heading_letter) == 1 and heading_letter in letters:
        sheet.units[name] = ""
    for row in sheet.rows:
        cell = unicodedata.normalize("NFKC", row[place]).replace("\u2212", "-")
        edge = f"[{letters}]?" if re.search(r"\d", cell) else ""
        match = re.fullmatch(rf"(?i)({edge})\s*(.*?)\s*({edge})", cell, re.S)
        assert match
        letter = (match[1] + match[3]).lower() or heading_letter
        if letter == letters[1] and match[2].startswith("-"):
            raise sheet.error(f"{row[place]!r} has both a minus and {letter.upper()}", row)
        signs.append(-1 if letter == letters[1] else 1)
        parts.append(SEXAGESIMAL.fullmatch(match[2]))
        if row[place]:
            row.cells[place] = "0" if parts[-1] else match[2]
    values = _numbers(sheet, name)
    for i, part in enumerate(parts):
        if part:
            minutes, seconds = (float((text or "0").replace(",", ".")) for text in part.group(3, 4))
            if max(minutes, seconds) >= 60:
                raise sheet.error(f"{part[0]!r} is not degrees, minutes and seconds", sheet.rows[i])
            values[i] = (int(part[2]) + minutes / 60 + seconds / 3600) * (
                -1 if part[1] == "-" else 1
            )
    return [sign * value for sign, value in zip(signs, values, strict=True)]


def _times(sheet: Sheet) -> list[float]:
    """Unix seconds, taken as UTC. An empty date or time is that of the row above."""
    places = [sheet.places[name] for name in ("date", "time", "seconds") if name in sheet.places]
    if not any(row[place] for row in sheet.rows for place in places):
        return [math.nan] * len(sheet.rows)
    for row in sheet.rows if "date" in sheet.places else ():
        if re.fullmatch(DAY_NUMBER, days := row[sheet.places["date"]]):
            row.cells[sheet.places["date"]] = str(SPREADSHEET_EPOCH + timedelta(int(days)))
    texts, above = [], [next((r[p] for r in sheet.rows if r[p]), "") for p in places]
    for row in sheet.rows:
        above = [row[place] or earlier for place, earlier in zip(places, above, strict=True)]
        texts.append(" ".join(above).strip())
    if "seconds" not in sheet.places and all(
        re.fullmatch(rf"{DAY_NUMBER}[.,]\d+", text) for text in texts
    ):
        raise sheet.error(
            f"{texts[0]!r} may be seconds or a spreadsheet's day number; "
            "head the column time_s, or format it as a date and time",
            sheet.rows[0],
        )
    if (
        all(re.fullmatch(r"(.* )?([01]\d|2[0-3])[0-5]\d", text) for text in texts)
        and "time" in sheet.places
        and ":" not in texts[0]
    ):
        texts = [f"{text[:-2]}:{text[-2:]}" for text in texts]  # as 0930 in a radio log
    firsts = [re.match(r"(\d\d?)([-/.])(\d\d?)\2\d", text) for text in texts]
    day_first = any(m and (int(m[1]) > 12 or m[2] == ".") for m in firsts)
    is_clear = day_first or any(m and int(m[3]) > 12 for m in firsts)
    times = []
    for row, text, first in zip(sheet.rows, texts, firsts, strict=True):
        if first and not is_clear and int(first[1]) != int(first[3]):
            raise sheet.error(
                f"in {text!r} the day or the month may be first; write 2024-01-31", row
            )
        try:
            if re.fullmatch(r"\d+([.,]\d+)?", text):
                times.append(float(text.replace(",", ".")))
                continue
            midnight = datetime(1970, 1, 1, tzinfo=UTC)
            moment = dates.parse(text, default=midnight, dayfirst=bool(first) and day_first)
            times.append(moment.timestamp())
        except (ValueError, OverflowError):
            raise sheet.error(f"{text[:40]!r} is no date or time", row) from None
    return times
