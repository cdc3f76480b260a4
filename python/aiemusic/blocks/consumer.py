"""Keeps a message queue short, since GNU Radio gives it no limit."""

import time
from typing import Any

from .internals import is_done, is_python_block

MAX_QUEUED_MESSAGES = 32
STALLED_S = 1.0


class Consumer:
    """A block's message input, as its sender sees it.

    A slow one holds the sender back, and loses nothing. A stock block that has stalled, such as
    a ZMQ sink with no peer, loses its oldest messages instead, so that the others carry on.
    """

    def __init__(self, block: Any, port: Any) -> None:
        self.block, self.port = block, port
        self.dropped = 0
        self._may_stall = not is_python_block(block)
        self._queued, self._moved_s = 0, time.monotonic()

    def is_congested(self) -> bool:
        """Whether the sender should wait."""
        queued, now_s = self.block.nmsgs(self.port), time.monotonic()
        if queued < self._queued or self._queued < MAX_QUEUED_MESSAGES:
            self._moved_s = now_s
        self._queued = queued
        if queued < MAX_QUEUED_MESSAGES:
            return False
        if not (is_done(self.block) or (self._may_stall and now_s - self._moved_s > STALLED_S)):
            return True
        for _ in range(queued - MAX_QUEUED_MESSAGES):
            self.block.delete_head_nowait(self.port)
            self.dropped += 1
        self._queued = MAX_QUEUED_MESSAGES
        return False
