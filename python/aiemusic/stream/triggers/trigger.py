"""What both triggers share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from numpy.typing import ArrayLike

from ...dsp.checks import whole_number
from ..chunk import Chunk, Samples
from ..cutter import Cutter
from ..snapshots import Snapshots

MAX_WIDTH_SAMPLES = 1 << 16


class Pulse(NamedTuple):
    sample_index: int  # of the leading edge
    width_samples: int
    snapshot: Samples  # (num_elements, num_samples)


class Trigger(Cutter):
    """Gives pulses in the order of their leading edges.

    A short pulse's snapshot is filled up with the latest quiet samples. Those that follow it
    could hold another pulse, and zeros would make the noise look like sources.
    """

    def __init__(
        self, num_elements: int, num_samples: int = 128, max_width_samples: int = MAX_WIDTH_SAMPLES
    ) -> None:
        self.max_width_samples = whole_number("max_width_samples", max_width_samples, 1, 1 << 48)
        super().__init__(num_elements, num_samples)

    def feed(self, x: Chunk | ArrayLike) -> list[Pulse]:
        """Takes a chunk, or complex (num_elements, any); gives the pulses that ended in it."""
        return _pulses(self.cut(x))

    def flush(self) -> list[Pulse]:
        """The pulses in progress, with their widths so far. Call it at the end of a stream."""
        return _pulses(self.cut_rest())


def _pulses(batches: Iterable[Snapshots]) -> list[Pulse]:
    return [
        Pulse(*pulse)
        for batch in batches
        for pulse in zip(
            batch.sample_index.tolist(), batch.width_samples.tolist(), batch.x, strict=True
        )
    ]
