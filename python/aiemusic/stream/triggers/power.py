"""Finds pulses by their power. lib/pulses/trigger.h has the method."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ... import _pulses  # type: ignore[attr-defined]
from ...dsp.checks import positive
from ..chunk import Chunk
from ..cutter import Cuts
from .trigger import MAX_WIDTH_SAMPLES, Trigger

UPDATE_SAMPLES: int = _pulses.UPDATE_SAMPLES  # from one measure of the background to the next
MAX_THRESHOLD_DB = 60
SAMPLES_A_PULSE = 1024  # a long chunk is fed in parts that usually hold a batch of pulses


class PulseTrigger(Trigger):
    """Finds pulses that stand above the background, however the stream is cut.

    Power is measured after whitening by the covariance of the quiet samples, which nulls steady
    emitters: a pulse is found beside a far stronger jammer from another direction. In the same
    way, one that starts inside another is found against that one.

    Args:
        num_elements: Channels in the stream.
        num_samples: The length of each pulse's snapshot.
        threshold_db: Of a pulse over the background. It may be changed between chunks.
        max_width_samples: What lasts longer is reported with this width, and becomes background.
    """

    def __init__(
        self,
        num_elements: int,
        num_samples: int = 128,
        threshold_db: float = 6.0,
        max_width_samples: int = MAX_WIDTH_SAMPLES,
    ) -> None:
        self.threshold_db = threshold_db
        super().__init__(num_elements, num_samples, max_width_samples)

    @property
    def threshold_db(self) -> float:
        return 10 * math.log10(self._threshold)

    @threshold_db.setter
    def threshold_db(self, value: float) -> None:
        if positive("threshold_db", value) > MAX_THRESHOLD_DB:
            raise ValueError(f"threshold_db must be at most {MAX_THRESHOLD_DB}, got {value!r}")
        self._threshold = 10 ** (value / 10)

    @property
    def is_waiting(self) -> bool:
        return bool(self._native.is_waiting)

    def reset(self) -> None:
        """Forgets the stream so far, and its background."""
        self._native = _pulses.PowerTrigger(
            self.num_elements, self.num_samples, self.max_width_samples
        )
        super().reset()

    def _restart(self, index: int) -> None:
        self._native.restart(index)

    def _feed(self, chunk: Chunk) -> Iterator[Cuts]:
        size = self.batch * SAMPLES_A_PULSE
        self._native.threshold = self._threshold
        for start in range(0, len(chunk), size):
            self._native.feed([row[start : start + size] for row in chunk.streams])
            yield from self._found()

    def _flush(self) -> Iterator[Cuts]:
        self._native.flush()
        return self._found()

    def _found(self) -> Iterator[Cuts]:
        while len((cuts := self._native.take(self.batch))[0]):
            yield cuts
