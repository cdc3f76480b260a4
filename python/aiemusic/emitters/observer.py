"""What one station hears, with where it stood and which way it faced."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any, TypeAlias

import numpy as np

from ..dsp.calibration import Calibration
from ..dsp.result import Status
from ..dsp.signature import signed, uncalibrated
from ..stream.clock import NS_PER_S
from .heading import true_bearing_deg
from .listing import ListedEmitter
from .pulses.words import PulseWords
from .station import STALE_S, Station

TICK_S = 1 / 32  # the emitters share a word in each, since more tell little more of their places
SECTOR_DEG = 10.0  # which stands for the emitter, among words that have none yet
LONGEST_S = 0.5  # a longer transmission is taken from what was heard of it meanwhile
MAX_HELD, MAX_EMITTERS = 1 << 14, 1 << 12
WORD_KEYS = ("freq_hz", "bandwidth_hz", "width_s", "azimuth_deg", "sigma_deg")

Row = dict[str, Any]
Heard: TypeAlias = PulseWords | ListedEmitter | Mapping[str, Any]


class Observer:
    """Gives rows that `Sighting.of` takes. Each waits for the GPS reading that follows it.

    Args:
        station: fills in what a row lacks.
        calibration: of the station's array. With either, words keep their signatures.
    """

    def __init__(self, station: Station, calibration: Calibration | None = None) -> None:
        self.station = station
        self.calibration = calibration or (uncalibrated(station.array) if station.array else None)
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._held: list[Row] = []
        self._is_placed = False
        self._taken_s: dict[int, float] = {}  # when each emitter that is resting last had a word
        self._spans_hz: dict[int, tuple[float, float]] = {}

    def feed(self, heard: Iterable[Heard]) -> list[Row]:
        """Takes words, listed emitters, or rows with `time_s` and `azimuth_deg`."""
        self._held += [self._whole(row) for item in heard for row in self._rows(item)]
        if not self._held:
            return []
        if math.isfinite(now_s := self._held[-1]["time_s"]):
            self.station.advance(now_s)
        self._is_placed = self._is_placed or not np.isnan(self.station.at(now_s).latitude_deg)
        # A GPS's log may be read after the first samples. Rows of one moment are placed together.
        waits = (
            not self._is_placed
            or row["time_s"] == now_s
            or (now_s - row["time_s"] < STALE_S and self.station.awaits_heading(row["time_s"]))
            for row in self._held
        )
        ready = next((k for k, wait in enumerate(waits) if wait), len(self._held))
        return self._released(max(ready, len(self._held) - MAX_HELD))

    def flush(self) -> list[Row]:
        """The rows that still wait."""
        return self._released(len(self._held))

    def _rows(self, item: Heard) -> Iterator[Row]:
        if isinstance(item, PulseWords):
            steady = replace(
                item.steady or item[:0], width_s=np.full(len(item.steady or ()), np.nan)
            )
            words = PulseWords.concatenate([item[~(item.width_s > LONGEST_S)], steady])
            yield from self._word_rows(words[np.argsort(words.time_ns, kind="stable")])
        elif isinstance(item, ListedEmitter):
            status = Status(item.status).describe()
            yield asdict(item) | {"last_time_s": item.last_ns / NS_PER_S, "status": status}
        else:
            yield {name: value for name, value in item.items() if value is not None}

    def _word_rows(self, words: PulseWords) -> Iterator[Row]:
        words = words[np.isfinite(words.azimuth_deg) & (words.status & Status.ECHO == 0)]
        sectors = -1 - (words.azimuth_deg % 360 // SECTOR_DEG).astype(int)
        keys, time_s = np.where(words.emitter < 0, sectors, words.emitter), words.time_s
        for k in np.sort(np.unique(np.c_[keys, time_s // TICK_S], True, axis=0)[1]):
            rest_s = TICK_S * len(self._taken_s)
            if abs(time_s[k] - self._taken_s.get(keys[k], math.inf)) < rest_s:
                continue
            resting = (pair for pair in self._taken_s.items() if abs(time_s[k] - pair[1]) < rest_s)
            self._taken_s = {**dict(resting), keys[k]: float(time_s[k])}
            row = {name: float(getattr(words, name)[k]) for name in WORD_KEYS}
            row |= {"time_s": float(time_s[k]), "emitter": int(words.emitter[k])}
            row["streams_heading_deg"] = float(words.heading_deg[k])
            vector, given = words.signature[k].astype(complex), self.calibration
            if given and len(vector) == len(given.gains) and np.isfinite(vector).all():
                row |= signed(np.outer(vector, vector.conj()), given, row["freq_hz"])
            yield row | {"status": Status(int(words.status[k])).describe()}

    def _whole(self, row: Row) -> Row:
        """With its time, and with a band that takes in all of a hopper's frequencies."""
        row.setdefault("time_s", row.get("last_time_s", math.nan))
        emitter, freq_hz = row.get("emitter", -1), row.get("freq_hz", math.nan)
        if emitter >= 0 and math.isfinite(freq_hz):
            if len(self._spans_hz) > MAX_EMITTERS:
                self._spans_hz.clear()
            ends_hz = [row.get(end, freq_hz) for end in ("freq_low_hz", "freq_high_hz")]
            ends_hz += self._spans_hz.get(emitter, ())
            low_hz, high_hz = self._spans_hz[emitter] = (
                min(freq_hz, *ends_hz),
                max(freq_hz, *ends_hz),
            )
            row["freq_hz"] = (low_hz + high_hz) / 2
            row["bandwidth_hz"] = max(high_hz - low_hz, row.get("bandwidth_hz", 0.0))
            if "last_time_s" in row:  # the list has averaged its bearings, as a tracker does
                row["track"] = emitter + 1
        return row

    def _released(self, count: int) -> list[Row]:
        if count <= 0:
            return []
        rows, self._held = self._held[:count], self._held[count:]

        def column(name: str, otherwise: Any = math.nan) -> Any:
            given = np.array([row.get(name, math.nan) for row in rows], float)
            return np.where(np.isnan(given), otherwise, given)

        azimuth_deg = column("azimuth_deg")
        pose = self.station.at(column("time_s"))._asdict()
        # A stream holds its heading until the next reading, so the station's own is better.
        own_deg = pose["heading_deg"]
        own_deg = np.where(np.isnan(own_deg), column("streams_heading_deg"), own_deg)
        pose["heading_deg"] = column("bearing_deg", own_deg - azimuth_deg) + azimuth_deg
        placed = {name: column(name, values) for name, values in pose.items()}
        heading_deg = placed["heading_deg"]
        mirror_deg = column("mirror_azimuth_deg", self.station.mirrored_deg(azimuth_deg))
        placed["bearing_deg"] = column("bearing_deg", true_bearing_deg(azimuth_deg, heading_deg))
        placed["mirror_deg"] = column("mirror_deg", true_bearing_deg(mirror_deg, heading_deg))
        return [
            {"station": self.station.name} | row | dict(zip(placed, values, strict=True))
            for row, values in zip(rows, np.transpose([*placed.values()]).tolist(), strict=True)
        ]
