"""Gets a block's error out of its thread, to the caller or to the exit status."""

import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

from gnuradio import gr

from .internals import POLL_S, await_rest, fail_generated_script

_failures: deque[tuple[str, Exception]] = deque(maxlen=64)
_supervised: list[gr.top_block] = []


def run(
    top_block: gr.top_block,
    timeout_s: float | None = None,
    until: Callable[[], object] | None = None,
) -> None:
    """Runs a flowgraph to its end, or until `until()` is true. Raises what a block raised.

    Past `timeout_s` it raises TimeoutError. However it ends, the flowgraph is stopped, so that
    files are complete: Ctrl-C raises KeyboardInterrupt then, and SIGTERM raises SystemExit.
    """
    deadline_s = None if timeout_s is None else time.monotonic() + timeout_s
    earlier = list(_failures)
    # Not `Thread.join`: Ctrl-C in that makes Python take the thread for ended while it runs.
    ended = threading.Event()

    def wait() -> None:
        top_block.wait()
        ended.set()

    waiter = threading.Thread(target=wait, daemon=True)

    def raise_failure() -> None:
        for alias, error in [f for f in list(_failures) if f not in earlier]:
            if f"{alias}:" in members:
                raise error

    _supervised.append(top_block)
    takes_sigterm = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if takes_sigterm:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        top_block.start()
        members = top_block.edge_list() + top_block.msg_edge_list()
        while not ended.is_set() and not (until and until()):
            raise_failure()
            if deadline_s is not None and time.monotonic() > deadline_s:
                raise TimeoutError(f"the flowgraph did not end within {timeout_s:g} s")
            if waiter.ident is not None:
                ended.wait(POLL_S)
            elif await_rest(top_block, POLL_S):
                waiter.start()
    finally:
        if takes_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        top_block.stop()
        if waiter.ident is None:
            wait()
        ended.wait()
        _supervised.remove(top_block)
    raise_failure()


def record_failure(alias: str, error: Exception) -> None:
    _failures.append((alias, error))
    if not _supervised:
        fail_generated_script()
