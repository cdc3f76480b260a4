"""Finds the edges of pulses by their power."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ...dsp.checks import channel_samples, positive
from .background import CELL_SAMPLES, Samples, quiet_part, whitened_power, whitening
from .cutter import MAX_WIDTH_SAMPLES, Cutter, Pulse

UPDATE_SAMPLES = 2048  # the background is measured anew this often


class PulseTrigger(Cutter):
    """Finds pulses that stand `threshold_db` above the background, however the stream is cut.

    Power is measured after whitening by the covariance of the quiet samples, which nulls steady
    emitters: a pulse is found beside a far stronger jammer from another direction. What lasts
    past `max_width_samples` is reported with that width, and then becomes background.
    """

    def __init__(
        self,
        num_elements: int,
        num_samples: int = 128,
        threshold_db: float = 6.0,
        max_width_samples: int = MAX_WIDTH_SAMPLES,
    ) -> None:
        super().__init__(num_elements, num_samples, max_width_samples)
        self.threshold_db = threshold_db
        # Enough terms in each mean that noise, even in a quarter of the band, stays under 6 dB.
        self._window = max(4, math.ceil(64 / num_elements))
        self._learning = max(1024, 32 * num_elements)
        self._quiet_size = max(num_samples, self._learning)

    @property
    def threshold_db(self) -> float:
        return 10 * math.log10(self._threshold)

    @threshold_db.setter
    def threshold_db(self, value: float) -> None:
        if positive("threshold_db", value) > 60:
            raise ValueError(f"threshold_db must be at most 60, got {value!r}")
        self._threshold = 10 ** (value / 10)

    @property
    def is_waiting(self) -> bool:
        """Whether `flush` could give a pulse."""
        if self._whitener is None:
            return bool(self._x.size) and not self._reported
        return self._start is not None and not self._reported

    @property
    def undecided_from(self) -> int:
        """No pulse still to come starts before this sample."""
        return self._sorted if self._start is None or self._reported else self._start

    def restart(self, sample_index: int) -> None:
        super().restart(sample_index)
        self._whitener: Samples | None = None
        self.background_db = math.nan  # the mean power of a channel between pulses
        # The samples from `_sorted` on wait in `_x`; `_power` ends at `_position`.
        self._x = self._quiet
        self._power = np.empty(0)
        self._after_silence = False
        self._sorted = self._quiet_from = self._update_at = sample_index

    def feed(self, x: ArrayLike) -> list[Pulse]:
        """Takes the next samples, (num_elements, any); gives the pulses that ended in them."""
        self._x = np.hstack([self._x, channel_samples(x, self.num_elements)])
        self._run(self._learning)
        return self._take_found()

    def flush(self) -> list[Pulse]:
        """The pulse in progress, with its width so far. Call it at the end of a stream."""
        self._run(4 * max(CELL_SAMPLES, self.num_elements))
        self._report(self._x)
        if self._whitener is None:
            self._reported = True  # too few samples to tell anything from
        return self._take_found()

    def _run(self, least_to_learn: int) -> None:
        while (end := self._sorted + self._x.shape[1]) > self._position:
            if self._whitener is None and not self._learn(least_to_learn):
                return
            if self._position == self._update_at:
                self._update_at += UPDATE_SAMPLES
                self._whitener, self.background_db, self._noise_free = whitening(self._quiet)
            self._scan(min(end, self._update_at))

    def _learn(self, least: int) -> bool:
        """Takes the first background from the first samples that are not zero, if enough came."""
        zeros = int(np.append(self._x.any(axis=0), True).argmax())
        self._after_silence = self._after_silence or zeros > 0
        self._position = self._update_at = self._sorted + zeros
        self._drop_until(self._position)
        self._reported = False
        if self._x.shape[1] < least:
            return False
        self._quiet = quiet_part(self._x[:, : self._learning])
        if self._after_silence and whitening(self._quiet)[2]:
            self._quiet = np.zeros_like(self._quiet)
        return True

    def _scan(self, stop: int) -> None:
        assert self._whitener is not None
        window, begin = self._window, self._position
        past = np.r_[np.ones(3 * window), self._power][-3 * window :]
        fresh = whitened_power(
            self._whitener, self._x[:, begin - self._sorted : stop - self._sorted]
        )
        self._power = np.r_[past, fresh]
        # With hysteresis: a pulse starts above the threshold, and ends below this.
        release = (1 + self._threshold) / 2
        excess = np.r_[0, np.cumsum(self._power - release)]  # [i] sums the samples before origin+i
        origin = begin - len(past)
        mean = (
            release + (excess[len(past) + 1 :] - excess[len(past) + 1 - window : -window]) / window
        )
        rises = begin + np.flatnonzero(mean > self._threshold)
        falls = begin + np.flatnonzero(mean < release)
        now = begin
        while True:
            edges = rises if self._start is None else falls
            at = np.searchsorted(edges, now)
            now = int(edges[at]) if at < len(edges) else stop
            if self._start is not None and now - self._start >= self._max_width + 2 * window:
                self._become_background(self._start + self._max_width)
                return
            if now == stop:
                break
            # The mean lags. The edge itself is where the running excess turns.
            first = max(now - 2 * window, self._sorted + (self._start == self._sorted))
            nearby = excess[first - origin : now + 1 - origin]
            if self._start is None:
                edge = first + int(nearby.argmin())
                self._sort_until(edge - window)
                self._drop_until(edge)
                self._begin(edge)
            else:
                edge = first + int(nearby.argmax())
                self._sort_until(edge)
                self._finish()
                self._quiet_from = edge + window
            now += 1
        self._position = stop
        self._sort_until(stop - 3 * window)

    def _become_background(self, edge: int) -> None:
        self._sort_until(edge)
        self._finish()
        x, found = self._x, self._found
        self.restart(edge)
        self._x, self._found = x, found

    def _sort_until(self, index: int) -> None:
        if self._start is None:
            self._drop_until(min(index, self._quiet_from))
        if index > self._sorted:
            self._sort(self._x[:, : index - self._sorted])
            self._drop_until(index)

    def _drop_until(self, index: int) -> None:
        if index > self._sorted:
            self._x, self._sorted = self._x[:, index - self._sorted :], index
