"""Turns pulses with known edges into snapshots."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...dsp.checks import channel_samples, whole_number
from ...dsp.geometry import MAX_ELEMENTS
from .background import Samples, measured

MAX_WIDTH_SAMPLES = 1 << 16


class Pulse(NamedTuple):
    sample_index: int  # of the leading edge
    width_samples: int
    snapshot: Samples  # (num_elements, num_samples)


class Cutter:
    """Sorts samples into pulses and the quiet between them.

    A short pulse's snapshot is filled up with the latest quiet samples. Those that follow it
    could hold another pulse, and zeros would make the noise look like sources.
    """

    def __init__(self, num_elements: int, num_samples: int, max_width_samples: int) -> None:
        self.num_elements = whole_number("num_elements", num_elements, 2, MAX_ELEMENTS)
        self.num_samples = whole_number("num_samples", num_samples, 1, 1 << 24)
        self._max_width = whole_number("max_width_samples", max_width_samples, 1, 1 << 48)
        self._quiet_size = self.num_samples
        self.restart(0)

    def restart(self, sample_index: int) -> None:
        """Forgets everything, as after a gap or a retune. The next sample fed has this index."""
        self._position = sample_index
        self._quiet = np.empty((self.num_elements, 0), np.complex64)
        self._noise_free = False  # as only a simulation is; then zeros are its background
        self._start: int | None = None  # of the pulse in progress
        self._head: list[Samples] = []
        self._width = 0
        self._reported = False
        self._found: list[Pulse] = []

    def _sort(self, x: Samples) -> None:
        if self._start is not None:
            if self._width < self.num_samples:
                self._head.append(x[:, : self.num_samples - self._width].copy())
            self._width += x.shape[1]
        elif x.shape[1]:
            x = measured(x, self._noise_free)[:, -self._quiet_size :]
            self._quiet = np.hstack([self._quiet, x])[:, -self._quiet_size :]

    def _begin(self, sample_index: int) -> None:
        self._start, self._head, self._width, self._reported = sample_index, [], 0, False

    def _report(self, unsorted: Samples | None = None) -> None:
        """Reports the pulse in progress, once."""
        parts = self._head if unsorted is None else [*self._head, unsorted]
        width = self._width + (0 if unsorted is None else unsorted.shape[1])
        if self._start is None or self._reported or not width:
            return
        snapshot = np.zeros((self.num_elements, self.num_samples), np.complex64)
        missing = self.num_samples - width
        filler = self._quiet[:, -missing:] if missing > 0 else self._quiet[:, :0]
        known = np.hstack([*parts, filler])[:, : self.num_samples]
        snapshot[:, : known.shape[1]] = known
        self._found.append(Pulse(self._start, width, snapshot))
        self._reported = True

    def _finish(self) -> None:
        self._report()
        self._start = None

    def _take_found(self) -> list[Pulse]:
        found, self._found = self._found, []
        return found


class MarkedTrigger(Cutter):
    """Pulses whose edges are known, as from burst tags."""

    def __init__(
        self, num_elements: int, num_samples: int = 128, max_width_samples: int = MAX_WIDTH_SAMPLES
    ) -> None:
        super().__init__(num_elements, num_samples, max_width_samples)

    def restart(self, sample_index: int) -> None:
        super().restart(sample_index)
        self._marks: deque[tuple[int, int | None]] = deque()
        self._stop = sample_index

    @property
    def is_waiting(self) -> bool:
        return self._start is not None and not self._reported

    @property
    def undecided_from(self) -> int:
        return self._position if self._start is None or self._reported else self._start

    def mark(self, sample_index: int, length: int | None = None) -> None:
        """Ends any pulse at this sample, not yet fed, and starts one unless `length` is 0.

        Without a length it lasts until the next mark. Give marks in order.
        """
        self._marks.append((max(sample_index, self._position), length))

    def feed(self, x: ArrayLike) -> list[Pulse]:
        """Takes the next samples, (num_elements, any); gives the pulses that ended in them."""
        samples, origin = channel_samples(x, self.num_elements), self._position
        end = origin + samples.shape[1]
        while self._position < end:
            while self._marks and self._marks[0][0] <= self._position:
                _, length = self._marks.popleft()
                if length == 0 and self._start == self._position:
                    continue  # the end of the pulse before, listed after this one's start
                self._finish()
                if length != 0:
                    self._begin(self._position)
                    self._stop = self._position + (length or self._max_width)
            stop = min(end, self._marks[0][0]) if self._marks else end
            if self._start is not None:
                stop = min(stop, self._stop)
            self._sort(samples[:, self._position - origin : stop - origin])
            self._position = stop
            if stop == self._stop:
                self._finish()
        return self._take_found()

    def flush(self) -> list[Pulse]:
        """The pulse in progress, with its width so far. Call it at the end of a stream."""
        self._report()
        return self._take_found()
