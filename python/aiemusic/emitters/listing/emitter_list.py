"""The stage from pulse words, or bearings, to a list of emitters."""

from __future__ import annotations

from itertools import count, pairwise

import numpy as np

from ...dsp.result import Status
from ...stream.clock import NO_TIME
from ...stream.report import Report
from ..pulses.words import NO_EMITTER, PulseWords
from ..transmission import Transmission, from_words
from .doubles import without_doubles
from .pulsed import Deinterleaver
from .reported import reported
from .row import ListedEmitter
from .steady import SteadySorter
from .trains import LEAST_PULSES, as_pulses

# Words are sorted in blocks, which end on a grid of time or at a count. So what is decided does not
# depend on how the words are fed.
BLOCK_NS, BLOCK_WORDS = 100_000_000, 1024
HOLD_NS, HOLD_WORDS = 1_000_000_000, 16384  # how long a word waits for others like it
MAX_PULSED = 2048  # emitters; the one that was silent longest makes room
MAX_BEARINGS = 4096  # of a report's in one block, which then ends with its snapshot
LEAST_AT_END = 3  # pulses make an emitter when no more can come
RESOLUTION_HZ = 2500.0  # an analyser's steady emitters that are closer are on one channel
NOT_EMITTERS = Status.ECHO | Status.AT_DC | Status.WEAK


class EmitterList:
    """Deinterleaves PDWs into emitters by bearing, frequency, width and PRI, while running.

    It also takes a `Report`: its rows are pulses if they have widths, and else the bearings of
    steady emitters. Memory is bounded, however long it runs.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forgets every emitter."""
        identities = count(1)
        self._pulsed = Deinterleaver(identities, self._label, MAX_PULSED)
        self._steady = SteadySorter(identities)
        self._origin_ns: int | None = None
        self._tick: int | None = None  # of the open block, on the grid of time
        self._block: list[PulseWords] = []
        self._block_size = 0
        self._heard = PulseWords.of()  # of steady emitters, from an analyser
        self._bearings = PulseWords.of()  # the same, from reports
        self._held, self._serial = PulseWords.of(), 0  # sorted words; the number of the first

    @property
    def emitters(self) -> list[ListedEmitter]:
        """As of the last block of words sorted, or of `flush`, in order of their identities."""
        rows = [radar.row(self._origin_ns or 0) for radar in self._pulsed.radars if radar.identity]
        return sorted(without_doubles(rows, self._steady.rows), key=lambda row: row.emitter)

    def feed(self, words: PulseWords | Report) -> PulseWords:
        """Takes the next words; gives those now sorted, in order, with `emitter` filled in.

        A word comes back within 0.1 s of the stream's time, or 1.1 s if it is like no other.
        """
        if not isinstance(words, PulseWords | Report):
            raise ValueError(f"expected PulseWords or a Report, got {type(words).__name__}")
        if (words.time_ns == NO_TIME).any():
            raise ValueError("the emitter list needs times; give the stream its samp_rate")
        if isinstance(words, Report):
            return self._feed_report(words)
        if words.steady:
            self._heard = PulseWords.concatenate([self._heard, words.steady])
        given = []
        for start, stop in _same_ticks(words):
            given += self._advance(int(words.time_ns[start]))
            while start < stop:
                part = words[start : min(stop, start + BLOCK_WORDS - self._block_size)]
                self._block.append(part)
                self._block_size += len(part)
                start += len(part)
                if self._block_size == BLOCK_WORDS:
                    given.append(self._close(int(part.time_ns[-1])))
        if words.steady:
            given += self._advance(int(words.steady.time_ns.max()))
        if words.until_ns != NO_TIME:
            given += self._advance(words.until_ns)
        return PulseWords.concatenate(given)

    def flush(self) -> PulseWords:
        """Sorts and gives every word still held. Call it at the end of a stream."""
        return self._close(None)

    def sort_steady(self, transmissions: list[Transmission], resolution_hz: float) -> None:
        """Lists transmissions that are longer than pulses, at once, and fills in their emitters."""
        self._steady.sort(transmissions, resolution_hz)

    def _feed_report(self, report: Report) -> PulseWords:
        result = report.result
        rows, sources = np.nonzero(
            np.isfinite(result.azimuth_deg) & (result.source_status & NOT_EMITTERS == 0)
        )
        stamps = ("sample_index", "time_ns", "width_s", "bandwidth_hz", "heading_deg")
        words = PulseWords.of(
            len(rows),
            **{name: getattr(report, name)[rows] for name in stamps},
            **{
                n: getattr(result, n)[rows, sources]
                for n in ("azimuth_deg", "sigma_deg", "power_db")
            },
            freq_hz=report.source_freq_hz[rows, sources],
            status=result.source_status[rows, sources],
        )
        pulsed = words.width_s > 0
        given, bearings = [self.feed(words[pulsed])], words[~pulsed]
        for start, stop in _same_ticks(bearings):
            given += self._advance(int(bearings.time_ns[start]))
            held = PulseWords.concatenate([self._bearings, bearings[start:stop]])
            while (full := held.time_ns[MAX_BEARINGS:] > held.time_ns[MAX_BEARINGS - 1 : -1]).any():
                end = MAX_BEARINGS + int(full.argmax())
                self._steady.sort(reported(held[:end]))
                held = held[end:]
            self._bearings = held
        if len(report):
            given += self._advance(int(report.time_ns[-1]))
        return PulseWords.concatenate(given)

    def _advance(self, time_ns: int) -> list[PulseWords]:
        """Ends the blocks up to this time. After a leap, or a step back, nothing is held."""
        tick, last = time_ns // BLOCK_NS, self._tick
        if last is not None and 0 <= last - tick <= HOLD_NS // BLOCK_NS:
            return []  # of two blocks that feed it, one is a little behind
        self._tick = tick
        if last is None:
            return []
        steps = range(last + 1, min(tick, last + HOLD_NS // BLOCK_NS + 1) + 1)
        given = [self._close(step * BLOCK_NS) for step in steps]
        return given if tick in steps else [*given, self._close(None, LEAST_PULSES)]

    def _close(self, now_ns: int | None, least: int = LEAST_AT_END) -> PulseWords:
        """Sorts the block, and gives the words that need wait no longer. None is the end."""
        words, self._block, self._block_size = PulseWords.concatenate(self._block), [], 0
        words.emitter, words.status = np.full(len(words), NO_EMITTER), words.status.copy()
        if self._origin_ns is None and len(words):
            self._origin_ns = int(words.time_ns[0])
        pulses = as_pulses(words, self._serial + len(self._held), self._origin_ns or 0)
        self._held = held = PulseWords.concatenate([self._held, words])
        if len(pulses) or now_ns is None:
            self._pulsed.sort(pulses, least if now_ns is None else LEAST_PULSES)
        self._sort_steady(now_ns)
        waiting = np.zeros(len(held), bool)
        if now_ns is not None:
            waiting = (held.emitter == NO_EMITTER) & (held.time_ns > now_ns - HOLD_NS)
            waiting &= held.status & Status.ECHO == 0
            waiting[:-HOLD_WORDS] = False
        ready = int(waiting.argmax()) if waiting.any() else len(held)
        self._held, self._serial = held[ready:], self._serial + ready
        return held[:ready]

    def _sort_steady(self, now_ns: int | None) -> None:
        heard, bearings = self._heard, self._bearings
        if len(heard):
            ends_ns = heard.time_ns + np.rint(heard.width_s * 1e9).astype(np.int64)
            over = np.isfinite(heard.azimuth_deg) & (now_ns is None or ends_ns < now_ns)
            self._heard = heard[~over & np.isfinite(heard.azimuth_deg)]
            for time_ns in np.unique(heard.time_ns[over]):
                together = heard[over & (heard.time_ns == time_ns)]
                self._steady.sort(from_words(together), RESOLUTION_HZ)
        if len(bearings):
            self._bearings = PulseWords.of()
            self._steady.sort(reported(bearings))

    def _label(self, serials: np.ndarray, identities: np.ndarray) -> None:
        is_held = serials >= self._serial
        rows, identities = serials[is_held].astype(int) - self._serial, identities[is_held]
        self._held.emitter[rows] = np.where(identities, identities, NO_EMITTER)
        self._held.status[rows[identities == 0]] |= np.uint32(Status.ECHO)


def _same_ticks(words: PulseWords) -> list[tuple[int, int]]:
    if not len(words):
        return []
    edges = [0, *(np.flatnonzero(np.diff(words.time_ns // BLOCK_NS)) + 1).tolist(), len(words)]
    return list(pairwise(edges))
