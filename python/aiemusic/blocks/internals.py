"""Every workaround of GNU Radio's internals, each with its reason. No other module has any.

tests/blocks/test_internals.py shows what each is for.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pmt
from gnuradio import gr
from numpy.typing import NDArray

POLL_S = 0.02
STUCK_AFTER_STOP_S = 1.0

Buffers = Sequence[NDArray[Any]]

_SYSTEM = pmt.intern("system")
_SPARE_SIGNAL = signal.SIGRTMAX - 2  # the threads of blocks mask the usual ones
# `gr.basic_block` reaches these through a failed attribute look-up on every call.
_DIRECT = (
    "consume",
    "consume_each",
    "nitems_read",
    "nitems_written",
    "get_tags_in_range",
    "add_item_tag",
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_PASSING = (gr.TPP_ALL_TO_ALL, gr.TPP_ONE_TO_ONE)
_running: set[Gateway] = set()  # a block outlives its disconnection until it is stopped
_running_changed = threading.Condition()
_connected: weakref.WeakSet[Any] = weakref.WeakSet()
_script_failed = threading.Event()


class Gateway(gr.basic_block):
    """A Python block that is cheap to call, and that decides for itself when it is done."""

    def __init__(self, name: str, in_sig: Any, out_sig: Any) -> None:
        super().__init__(name, in_sig, out_sig)
        for method in _DIRECT:
            setattr(self, method, getattr(self.gateway, method))
        self.lost_tags: dict[int, dict[str, Any]] = {}  # to restarts: {input: {key: the latest}}
        # GNU Radio would end the block at the first sender's "done", with messages unread.
        self.handle_messages("system", self._on_system)

    def is_over(self) -> bool:
        """Called when a sender is done, or after `ask_to_end`. True ends the block."""
        raise NotImplementedError

    def serve(self, buffers: Callable[[], tuple[Buffers, Buffers]]) -> int:
        """One call from the scheduler. `buffers()` gives the input and the output items."""
        raise NotImplementedError

    def handle_messages(self, port: str, handler: Callable[[Any], None]) -> None:
        """GNU Radio finds a handler by its name alone, so a closure needs one."""
        setattr(self, f"_on_message_{port}", handler)
        self.gateway.set_msg_handler_pybind(pmt.intern(port), f"_on_message_{port}")

    def publish(self, port: str, message: Any) -> None:
        """Sends a PMT message to all that are connected to this output."""
        self.gateway.message_port_pub(pmt.intern(port), message)

    def ask_to_end(self) -> None:
        """Wakes the block's thread, even if it has no input, and has it call `is_over`."""
        self.gateway._post(_SYSTEM, pmt.cons(pmt.intern("done"), pmt.from_long(1)))

    def consumers(self, port: str) -> Iterator[tuple[Any, Any]]:
        """Each (block, port) that this output reaches. The block is None if Python never saw it."""
        blocks = {block.alias(): block for block in list(_connected)}
        targets = self.message_subscribers(pmt.intern(port))
        while pmt.is_pair(targets):
            yield blocks.get(str(pmt.caar(targets))), pmt.cdar(targets)
            targets = pmt.cdr(targets)

    def start(self) -> bool:
        _running.add(self)
        # Else every call from the scheduler makes and destroys a Python thread state, which
        # maps and unmaps memory, and takes longer than a small batch.
        self._thread_state = ctypes.pythonapi.PyGILState_Ensure()
        return True

    def stop(self) -> bool:
        ctypes.pythonapi.PyGILState_Release(self._thread_state)
        with _running_changed:
            _running.discard(self)
            _running_changed.notify_all()
        return True

    def handle_general_work(
        self, noutput_items: int, ninput_items: list[int], inputs: list[Any], outputs: list[Any]
    ) -> int:
        def buffers() -> tuple[Buffers, Buffers]:
            in_types = self.in_sig().port_types(len(inputs))
            out_types = self.out_sig().port_types(len(outputs))
            return (
                [_view(*port) for port in zip(inputs, in_types, ninput_items, strict=True)],
                [_view(*port, noutput_items) for port in zip(outputs, out_types, strict=True)],
            )

        return self.serve(buffers)

    def _on_system(self, message: Any) -> None:
        if self.is_over():
            self.gateway.system_handler(message)


def is_done(block: Any) -> bool:
    """Whether a block with streams, or one without, has come to its end."""
    return bool(block.finished() or block.detail().done())


def is_python_block(block: Any) -> bool:
    return isinstance(block, gr.gateway.gateway_block)


def _view(capsule: Any, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    """As GNU Radio's own, which defines a class for every port and call and takes far longer."""
    interface = {
        "data": (_address_of(capsule, None), False),
        "typestr": dtype.base.str,
        "shape": (count, *dtype.shape),
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


# A flowgraph does not own its Python blocks, and crashes if one has been collected. Nor can a
# block reach those that it sends messages to. So each flowgraph is made to hold what it connects.


def _held(graph: Any) -> Counter[Any]:
    """The number of edges that each block has in this flowgraph or hierarchical block."""
    held: Counter[Any] = vars(graph).setdefault("_aiemusic_held", Counter())
    return held


def _counting(method: Callable[..., None], change: int) -> Callable[..., None]:
    @functools.wraps(method)
    def counted(graph: Any, *ends: Any, **named: Any) -> None:
        method(graph, *ends, **named)
        ends = (*ends, *named.values())
        blocks = [end[0] if isinstance(end, tuple | list) else end for end in ends]
        blocks = [block for block in blocks if hasattr(block, "to_basic_block")]
        held = _held(graph)
        for block in [block for edge in pairwise(blocks) for block in edge] or blocks:
            if block is not graph:
                _connected.add(block)
                held[block] += change
                if held[block] <= 0:
                    del held[block]

    return counted


def _disconnect_all(graph: Any) -> None:
    graph._impl.disconnect_all()
    _held(graph).clear()


def _members(graph: Any) -> Iterator[Any]:
    for block in list(_held(graph)):
        yield from _members(block) if isinstance(block, gr.hier_block2) else [block]


def _unsticking(method: Callable[[Any], None]) -> Callable[[Any], None]:
    """A stock ZMQ PUSH Message Sink with no peer waits for ever, and then so does `wait`."""

    @functools.wraps(method)
    def unstuck(graph: Any) -> None:
        members = list(_members(graph))
        sinks = [block for block in members if type(block).__name__ == "push_msg_sink"]
        if sinks and any(isinstance(block, Gateway) for block in members):
            timer = threading.Timer(STUCK_AFTER_STOP_S, _interrupt, [_threads_of(sinks)])
            timer.daemon = True
            timer.start()
        method(graph)

    return unstuck


def _threads_of(blocks: list[Any]) -> list[int]:
    """GNU Radio names a block's thread after it, in 16 characters, of which Linux keeps 15."""
    names = set()
    for block in blocks:
        number = str(block.unique_id())
        names.add((block.name()[: 16 - len(number)] + number)[:15])
    found = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # the thread has just ended
            found += [int(task.name)] * ((task / "comm").read_text().strip() in names)
    return found


def _interrupt(threads: list[int]) -> None:
    """Any handled signal makes ZeroMQ give up a send. The handler here does nothing."""
    libc = ctypes.CDLL(None)
    libc.signal(_SPARE_SIGNAL, libc.getpid)
    for thread in threads:
        libc.tgkill(os.getpid(), thread, _SPARE_SIGNAL)


def _saving_tags(method: Callable[..., None]) -> Callable[..., None]:
    """A restart empties every buffer, and a retune that was on its way to us would be lost.

    tests/blocks/qa_snapshot_framer.py shows it.
    """

    @functools.wraps(method)
    def saving(graph: Any, *args: Any, **named: Any) -> None:
        members = {block.alias(): block for block in _members(graph)}
        ours = [block for block in members.values() if isinstance(block, Gateway)]
        if ours and (edges := vars(graph).get("_aiemusic_edges")):
            deadline_s = time.monotonic() + STUCK_AFTER_STOP_S  # `lock` does not wait for threads
            while _running.intersection(ours) and time.monotonic() < deadline_s:
                time.sleep(0.001)
            feeders = dict(edge.split("->")[::-1] for edge in edges)
            for block in set(ours) - _running:
                for port in range(block.detail().ninputs() if block.detail() else 0):
                    for tag in _unread_tags(block, port, members, feeders):
                        block.lost_tags.setdefault(port, {})[str(tag.key)] = tag
        method(graph, *args, **named)
        vars(graph)["_aiemusic_edges"] = graph.edge_list().splitlines()  # `stop` forgets them

    return saving


def _unread_tags(
    block: Any, port: int, members: dict[str, Any], feeders: dict[str, str]
) -> list[Any]:
    """Those in this input, then those that stock blocks upstream have yet to pass on to it."""
    name, _, out = feeders.get(f"{block.alias()}:{port}", "").rpartition(":")
    if not name:
        return []
    later, feeder = [], members.get(name)
    if feeder and (policy := feeder.tag_propagation_policy()) in _PASSING:
        is_mixing = policy == gr.TPP_ALL_TO_ALL
        for source in range(feeder.detail().ninputs()) if is_mixing else [int(out)]:
            later += _unread_tags(feeder, source, members, feeders)
    # Only a Python block can read tags, so one borrows the other's buffers.
    reader = gr.basic_block("tag_reader", None, None).gateway
    reader.set_detail(block.detail())
    return [*reader.get_tags_in_range(port, reader.nitems_read(port), 1 << 62), *later]


def await_rest(graph: Any, timeout_s: float) -> bool:
    """Whether all our blocks in a flowgraph have stopped, and not just for a `lock`.

    Only then is it safe to call `wait`: an `unlock` meanwhile would free the scheduler under it.
    """

    def is_at_rest() -> bool:
        return not (vars(graph).get("_aiemusic_locks") or _running.intersection(_members(graph)))

    with _running_changed:
        return _running_changed.wait_for(is_at_rest, timeout_s)


def _counting_locks(method: Callable[[Any], None], change: int) -> Callable[[Any], None]:
    def count(graph: Any, change: int) -> None:
        with _running_changed:
            vars(graph)["_aiemusic_locks"] = vars(graph).get("_aiemusic_locks", 0) + change

    def counted(graph: Any) -> None:
        count(graph, max(change, 0))
        method(graph)
        count(graph, min(change, 0))

    return counted


for _prefix in "", "msg_":
    for _verb, _change in ("connect", 1), ("disconnect", -1):
        _name = _prefix + _verb
        setattr(gr.hier_block2, _name, _counting(getattr(gr.hier_block2, _name), _change))
gr.hier_block2.disconnect_all = _disconnect_all
gr.top_block.start, gr.top_block.unlock = map(
    _saving_tags, (gr.top_block.start, gr.top_block.unlock)
)
gr.top_block.stop, gr.top_block.unlock = map(_unsticking, (gr.top_block.stop, gr.top_block.unlock))
gr.top_block.lock = _counting_locks(lambda graph: graph._impl.lock(), 1)
gr.top_block.unlock = _counting_locks(gr.top_block.unlock, -1)


# A script that Companion wrote cannot learn of a block's error, so it would run on and exit with 0.


def fail_generated_script() -> None:
    """If the program is such a script, stops it, and makes its exit status 1."""
    code = getattr(getattr(sys.modules["__main__"], "main", None), "__code__", None)
    if code is not None and code.co_varnames[:1] == ("top_block_cls",):
        _script_failed.set()
        threading.Thread(target=_ask_script_to_stop, daemon=True).start()


def _ask_script_to_stop() -> None:
    # Its handler stops the flowgraph and closes its window, but is installed after the start.
    while not callable(signal.getsignal(signal.SIGTERM)):
        time.sleep(POLL_S)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


@atexit.register  # early, so that other exit handlers run before it
def _set_exit_status() -> None:
    if _script_failed.is_set():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
