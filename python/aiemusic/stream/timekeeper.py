"""Keeps a stream's clock from what its source says of time, rate and carrier."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace

from .chunk import Break
from .clock import NO_TIME, NS_PER_S, Clock

# Sources that take their time from a computer round it to one of these.
ROUNDINGS_NS = (1_000_000, 1_000, 1)
RECENT_STAMPS = 64  # enough to see the whole spread of the rounding, and too few for drift to show
DRIFT = 1.01  # how far drift may widen that spread


def rounding_ns(time_ns: int, precision_ns: float) -> int:
    """The coarsest unit that a stamp may have been rounded to."""
    return next(u for u in ROUNDINGS_NS if min(time_ns % u, -time_ns % u) <= precision_ns)


class Timekeeper:
    """Tells real gaps from time stamps that are repeated, rounded or moved by a decimator.

    With nothing lost, the stamps' errors against the count of samples spread over less than
    their rounding, or less than a sample. A gap moves them further.

    A stamp that repeats the one before breaks the stream, but does not set time back, nor do
    those that count on from it. File Meta Sink writes one at any tag that brings no time, and so
    does gr-soapy when a driver gives none.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._rounding_ns = ROUNDINGS_NS[0]
        self._errors_ns: deque[int] = deque([0], RECENT_STAMPS)
        self._stamp_ns, self._lag_ns = NO_TIME, 0  # the latest stamp, and how stale it is

    def set_freq(self, freq_hz: float) -> Break:
        """NaN is unknown."""
        before_hz = self.clock.freq_hz
        if freq_hz == before_hz or (math.isnan(freq_hz) and math.isnan(before_hz)):
            return Break.NONE
        self.clock = self.clock.tuned(freq_hz)
        return Break.RETUNE

    def set_rate(self, sample_index: int, samp_rate: float) -> Break:
        """The rate from that sample on."""
        if samp_rate == self.clock.samp_rate:
            return Break.NONE
        if self.clock.samp_rate > 0:
            self._anchor(sample_index, self.clock.time_ns_of(sample_index), self.clock.is_dated)
        self.clock = self.clock.tuned(self.clock.freq_hz, samp_rate)
        return Break.RETUNE

    def set_time(
        self, sample_index: int, time_ns: int, precision_ns: float = 0, is_broken: bool = False
    ) -> Break:
        """Takes the stamp of a sample: NO_TIME for a useless one. A float's has a precision.

        Where the stream `is_broken` anyway, the clock is set to the stamp however near it is.
        """
        expected_ns = self.clock.time_ns_of(sample_index)
        before_ns, self._stamp_ns = self._stamp_ns, time_ns
        if time_ns == NO_TIME:
            self._anchor(sample_index, NO_TIME, False)
            return Break.NONE if expected_ns == NO_TIME else Break.GAP
        self._rounding_ns = min(self._rounding_ns, rounding_ns(time_ns, precision_ns))
        errors, error_ns = self._errors_ns, time_ns - expected_ns
        # Each of two exact stamps may be a nanosecond off, and one lost sample must still show.
        period_ns = self.clock.period_ns
        slack_ns = max(self._rounding_ns, period_ns / 2, period_ns - 2, 2 * precision_ns, 2)
        if slack_ns == self._rounding_ns and max(errors) > min(errors):
            slack_ns = DRIFT * slack_ns + 2 * precision_ns
        if not self.clock.is_dated:
            is_gap = abs(error_ns) >= min(slack_ns, NS_PER_S / 2 / self.clock.samp_rate)
            self._anchor(sample_index, time_ns, True)
            return Break.GAP if is_gap else Break.NONE
        is_gap = max(*errors, error_ns) - min(*errors, error_ns) >= slack_ns
        if time_ns == before_ns and period_ns and (is_gap or is_broken):
            self._lag_ns = -error_ns
            return Break.GAP if is_gap else Break.NONE
        if self._lag_ns and abs(error_ns + self._lag_ns) < period_ns / 2:
            return Break.NONE
        self._lag_ns = 0
        if is_gap or (is_broken and error_ns):
            self._anchor(sample_index, time_ns, True)
            return Break.GAP if is_gap else Break.NONE
        errors.append(error_ns)
        if abs(error_ns) >= slack_ns:  # the sample clock has drifted from the source's watch
            self.clock = replace(self.clock, sample_index=sample_index, time_ns=time_ns)
            self._errors_ns = deque((error - error_ns for error in errors), RECENT_STAMPS)
        return Break.NONE

    def recount(self, sample_index: int, new_index: int) -> None:
        """That sample has this number from now on."""
        moved = self.clock.sample_index + new_index - sample_index
        self.clock = replace(self.clock, sample_index=moved)
        self._stamp_ns, self._lag_ns = NO_TIME, 0

    def _anchor(self, sample_index: int, time_ns: int, is_dated: bool) -> None:
        self.clock = Clock(
            self.clock.samp_rate, self.clock.freq_hz, sample_index, time_ns, is_dated
        )
        self._errors_ns = deque([0], RECENT_STAMPS)
