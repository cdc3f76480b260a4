"""The block that keeps what the survey has lately said, for the rest of the station."""

import math
import time
from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np

from ..blocks.messages import from_pmt
from ..blocks.pulse_messages import emitter_from_values, words_from_pmt
from ..blocks.station import StationBlock
from ..blocks.station_queue import FIRST_DATE_S
from ..dsp.result import Status
from ..emitters.heading import true_bearing_deg
from ..emitters.listing import ListedEmitter
from ..emitters.pulses.words import NO_EMITTER, PulseWords
from ..emitters.station import Station
from ..stream.clock import NS_PER_S
from .history import Row

ON_AIR_S = 1.5  # an emitter that was heard this lately is on the air
SLIP_S = 2.0  # by which a stream with no dates may fall behind the clock before it is dated anew
LONGEST_PULSE_S = 1e-3
MAX_MESSAGES = 1024  # that wait to be taken, while the disk stalls
MAX_BINS = 1024  # in the spectrum that is shown
DIGITS = {"hz": 1, "db": 2, "deg": 7, "m": 1, "s": 9}  # by unit; the rest get three


class Monitor(StationBlock):
    """Messages in: a survey's `emitters`, `words` and `spectrum`, and a calibrator's `status`.

    Its output `tracks` is for other stations' bearings. Any thread may read it.
    """

    def __init__(self, station: Station) -> None:
        super().__init__("monitor", station)
        self.station.array = station.array
        self.rows: dict[int, ListedEmitter] = {}
        self.now_s = math.nan  # the stream's time
        self.epoch_s = 0.0  # what makes Unix time of it
        self.calibrated: Row = {}  # the calibrator's last word
        self.tuning: Row = {}  # the latest spectrum, as it came
        self._words: deque[PulseWords] = deque(maxlen=MAX_MESSAGES)
        self.message_input("emitters", self._on_emitter)
        self.message_input("words", lambda message: self._words.append(words_from_pmt(message)))
        self.message_input("spectrum", self._on_spectrum)
        self.message_input("status", lambda message: self.calibrated.update(from_pmt(message)))
        self.message_output("tracks")

    @property
    def silent_s(self) -> float:
        """Since the last samples, by the clock."""
        return time.monotonic() - self.heard_s.get("spectrum", -math.inf)

    @property
    def pose(self) -> Row:
        with self.lock:
            return plain({k: float(v) for k, v in self.station.at(self.now_s)._asdict().items()})

    def age_s(self, row: ListedEmitter) -> float:
        return max(0.0, self.now_s - row.last_ns / NS_PER_S) + self.silent_s

    def on_air(self) -> list[ListedEmitter]:
        return [row for row in self.rows.copy().values() if self.age_s(row) < ON_AIR_S]

    def take_words(self) -> PulseWords:
        """Those that have come since the last call."""
        return PulseWords.concatenate([self._words.popleft() for _ in range(len(self._words))])

    def described(self, row: ListedEmitter) -> Row:
        """With the columns of `aiemusic survey` as keys."""
        values = asdict(row) | {"status": Status(row.status).describe()}
        for end in ("first", "last"):
            values[f"{end}_time_s"] = values.pop(f"{end}_ns") / NS_PER_S + self.epoch_s
        return plain(values)

    def emitters(self) -> list[Row]:
        return [self.described(row) for _, row in sorted(self.rows.copy().items())]

    def bearings(self) -> list[Row]:
        """A line of bearing for each emitter on the air, if the station's place is known."""
        rows = [row for row in self.on_air() if not row.status & (Status.AT_DC | Status.WEAK)]
        names = "bearing_deg", "azimuth_deg", "sigma_deg", "freq_hz", "bandwidth_hz", "interval_s"
        columns: Row = {name: np.array([getattr(row, name) for row in rows]) for name in names}
        columns["bandwidth_hz"] += [row.freq_high_hz - row.freq_low_hz for row in rows]
        columns["track"] = [row.emitter for row in rows]
        columns["age_s"] = [self.age_s(row) for row in rows]
        found = self._placed(columns, np.array([row.last_ns / NS_PER_S for row in rows]))
        return [row for row in found if None not in (row["latitude_deg"], row["bearing_deg"])]

    def transmissions(self, words: PulseWords) -> list[Row]:
        """Rows for the history. An emitter's pulses in each second share one."""
        is_pulse = (words.width_s < LONGEST_PULSE_S) & (words.emitter != NO_EMITTER)
        start = np.where(is_pulse, words.time_ns // NS_PER_S * NS_PER_S, words.time_ns)
        keys = np.c_[start, words.emitter]
        _, first, group = np.unique(keys, True, True, axis=0)
        end_s = np.full(len(first), -np.inf)
        np.fmax.at(end_s, group.ravel(), words.time_s + np.nan_to_num(words.width_s))
        pulses, words = np.bincount(group.ravel(), is_pulse, len(first)), words[first]
        names = "emitter", "freq_hz", "bandwidth_hz", "power_db", "azimuth_deg", "sigma_deg"
        columns = {name: getattr(words, name) for name in names} | {
            "start": start[first],
            "time_s": words.time_s + self.epoch_s,
            "end_s": end_s + self.epoch_s,
            "bearing_deg": true_bearing_deg(words.azimuth_deg, words.heading_deg),
            "num_pulses": pulses.astype(int),
            "status": [Status(flags).describe() for flags in words.status.tolist()],
        }
        return self._placed(columns, (words.time_s + end_s) / 2)

    def spectrum(self) -> Row | None:
        """Each bin that is shown takes the strongest of those that it covers."""
        if not (given := self.tuning):
            return None
        power_db = given["power_db"].reshape(min(MAX_BINS, len(given["power_db"])), -1)
        step = power_db.shape[1]
        strongest = step * np.arange(len(power_db)) + power_db.argmax(axis=1)
        azimuth_deg = np.rint(given["azimuth_deg"][strongest]).tolist()
        return plain(
            {
                "time_s": self.now_s + self.epoch_s,
                "freq_hz": given["freq_hz"],
                "first_hz": given["freq_hz"] - (power_db.size - step + 1) / 2 * given["bin_hz"],
                "bin_hz": step * given["bin_hz"],
                "heading_deg": given["heading_deg"],
                "power_db": given["power_db"][strongest].astype(float).round(1).tolist(),
                "azimuth_deg": [int(deg) if deg == deg else None for deg in azimuth_deg],
            }
        )

    def _placed(self, columns: Row, time_s: Any) -> list[Row]:
        """Columns as rows, with the station's place at each time, and a line array's mirror."""
        with self.lock:
            pose = self.station.at(time_s)
        off_deg = columns["azimuth_deg"] - self.station.mirrored_deg(columns["azimuth_deg"])
        columns = columns | {
            "latitude_deg": pose.latitude_deg,
            "longitude_deg": pose.longitude_deg,
            "mirror_deg": (columns["bearing_deg"] + off_deg) % 360,
        }
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        named = {"station": self.station.name}
        return [named | plain(dict(zip(columns, row, strict=True))) for row in rows]

    def _on_emitter(self, message: Any) -> None:
        row = emitter_from_values(from_pmt(message))
        self.rows[row.emitter] = row
        if not row.confidence:
            del self.rows[row.emitter]

    def _on_spectrum(self, message: Any) -> None:
        tuning = from_pmt(message)
        self.now_s = tuning["time_ns"] / NS_PER_S
        self.station.advance(self.now_s)
        if self.now_s < FIRST_DATE_S and abs(time.time() - self.now_s - self.epoch_s) > SLIP_S:
            self.epoch_s = time.time() - self.now_s
        self.tuning = tuning  # last, since other threads take it to mean that times are known


def plain(values: Row) -> Row:
    """As JSON and SQLite take them: what is unknown is None, and no number has idle digits."""

    def number(name: str, value: float) -> float | None:
        digits = DIGITS.get(name.rpartition("_")[2], 3)
        return round(float(value), digits) if math.isfinite(value) else None

    return {k: number(k, v) if isinstance(v, float) else v for k, v in values.items()}
