"""What a block does between its messages, on a thread of its own."""

import threading
import time
from collections.abc import Callable

from .base import Block


def in_thread(block: Block, loop: Callable[[], None]) -> threading.Event:
    """Runs `loop` from each start. It must return soon after the event that this gives is set."""
    stopped = threading.Event()
    threads: list[threading.Thread] = []

    def start() -> None:
        stopped.clear()
        threads[:] = [threading.Thread(target=block.guarded, args=[loop], daemon=True)]
        threads[0].start()

    block.starters.append(start)
    block.stoppers += [stopped.set, lambda: threads[0].join()]
    return stopped


def when_idle(block: Block, period_s: float, action: Callable[[float], None], *ports: str) -> None:
    """While these ports are silent, calls `action(seconds of silence)`, under the block's lock."""

    def watch() -> None:
        began_s = time.monotonic()
        while not stopped.wait(period_s / 2) and block.error is None:
            with block.lock:
                heard_s = max(began_s, *(block.heard_s.get(port, began_s) for port in ports))
                if (silent_s := time.monotonic() - heard_s) >= period_s:
                    action(silent_s)

    stopped = in_thread(block, watch)
