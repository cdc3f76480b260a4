"""What the recording and radio sources share: equal streams, tagged as a receiver's are."""

import numpy as np

from ..stream.chunk import Chunk
from .base import WORK_DONE, Buffers, SyncBlock
from .outlet import Outlet
from .pace import Pace

BATCH_SAMPLES = 1 << 15


class Receiver(SyncBlock):
    """Write `next_chunk`."""

    def __init__(self, name: str, num_channels: int, pace: Pace | None = None) -> None:
        super().__init__(name, None, [np.complex64] * num_channels)
        self.arrange_buffers(BATCH_SAMPLES)
        self._pace, self._outlet = pace, Outlet(self)

    def next_chunk(self) -> Chunk | None:
        """None if there is none yet. Raises StopIteration at the end."""
        raise NotImplementedError

    def on_start(self) -> None:
        self._outlet.start()
        if self._pace:
            self._pace.start(self.nitems_written(0))

    def work(self, input_items: Buffers, output_items: Buffers) -> int:
        due = self._pace.samples_due(self.nitems_written(0)) if self._pace else None
        try:
            if not len(self._outlet) and (chunk := self.next_chunk()) is not None:
                self._outlet.put(chunk)
        except StopIteration:
            return WORK_DONE
        return self._outlet.write(output_items, due)
