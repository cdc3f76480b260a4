"""The client for AMD's board program, as it ships.

That program accepts one connection in its life and exits when it closes. So a timeout leaves the
connection open, and only the board's own hanging up leads to a new one.
"""

import time
from collections.abc import Iterator
from typing import Any

import zmq
from numpy.typing import NDArray

from ...backends import Capabilities, Shape
from ...backends.job import Job
from ..address import Address
from ..connection import Dropped, Reply, TcpConnection, readable
from . import frames
from .exchange import Exchange

CAPABILITIES = Capabilities(
    shapes=(Shape(frames.ELEMENTS, frames.SAMPLES, frames.BINS),),
    uniform_line_only=True,
    spacing_wavelengths=frames.SPACING_WAVELENGTHS,
    methods=("music",),
    counts=("given", "auto", "threshold"),
    options=("joint_fit", "samp_rate"),
    widest_band=0.01,  # a signal at its edge is then half a degree off at 60 degrees
    full_calibration=False,
    covariance=False,
)
FIRST_PATIENCE_S, LAST_PATIENCE_S = 3.0, 240.0
LAST_SEQUENCE = (1 << 24) - frames.MAX_BATCH  # float32 counts exactly to 2^24


class AmdConnection(TcpConnection):
    window = 1  # a frame that arrives early makes the board skip the replies that it owes
    allowance_s = 1.25  # it looks for the next batch only once a second
    fixed_batch = True

    def __init__(self, address: Address, falls_back: bool) -> None:
        super().__init__(address)
        self._falls_back = falls_back
        self._sequence = 1

    def open(self) -> None:
        self._socket = self._new_socket(zmq.STREAM)
        self._socket.sndhwm = 0
        self._peer: bytes | None = None
        self._reader = frames.ResponseReader()
        self._exchange: Exchange | None = None
        self._unsent: frames.Records | None = None
        self._wanted = self._greeting = False
        self._patience_s, self._give_up_s = FIRST_PATIENCE_S, 0.0
        self._connect(self._socket)

    def check(self, job: Job) -> None:
        CAPABILITIES.require(job, "AMD's design")

    def max_batch(self, job: Job) -> int:
        return frames.MAX_BATCH

    @property
    def can_send(self) -> bool:
        """Not while the board may still be working on a batch that was abandoned."""
        return self._exchange is None or time.monotonic() > self._give_up_s

    def send(self, request_id: int, job: Job, x: NDArray[Any]) -> None:
        self.check(job)
        self._exchange = Exchange(request_id, job, x, self._sequence)
        self._wanted, self._greeting = True, not len(x)
        if len(self._exchange.snapshots):
            self._unsent = frames.encode_requests(self._exchange.snapshots, self._sequence)
        self._sequence = (self._sequence + len(x) - 1) % LAST_SEQUENCE + 1
        self._flush()

    def receive(self) -> Iterator[Reply]:
        list(self._events())
        dropped = self._read()
        batch = self._exchange
        if dropped:
            self.close()
        if batch and batch.complete and self._peer:
            self._exchange, self._patience_s = None, FIRST_PATIENCE_S
            if self._wanted and self._greeting:
                yield batch.request_id, f"amd: {CAPABILITIES}"
            elif self._wanted:
                yield batch.request_id, batch.answer(self._falls_back)
        if dropped:
            raise Dropped("it closed the connection: the board program has ended")
        self._flush()

    def close(self) -> None:
        self._exchange = self._unsent = None
        super().close()

    @property
    def has_reply(self) -> bool:
        return bool(self._exchange and self._exchange.complete and self._peer)

    def abandon(self) -> None:
        self._wanted = False
        if self._unsent is not None:
            self._exchange = self._unsent = None
        if self._exchange:
            self._give_up_s = time.monotonic() + self._patience_s
            self._patience_s = min(2 * self._patience_s, LAST_PATIENCE_S)

    def rest(self) -> bool:
        return False

    def silence(self) -> str:
        if self._peer:
            return (
                "it is connected but silent: the design has hung, the cable is out, "
                "or the board program has had its one connection and needs a restart"
            )
        return super().silence()

    def _flush(self) -> None:
        if self._peer and self._unsent is not None:
            data, self._unsent = self._unsent.tobytes(), None
            try:
                self._socket.send_multipart([self._peer, data], zmq.NOBLOCK, copy=False)
            except zmq.ZMQError:
                return  # it has just hung up, which `_read` is about to learn

    def _read(self) -> bool:
        """Files what has arrived, and says whether the board has hung up."""
        chunks: list[bytes] = []
        dropped = False
        while len(chunks) < 1000 and not dropped and readable(self._socket):
            peer, data = self._socket.recv_multipart()
            if not data:  # how ZeroMQ tells of a connection coming or going
                dropped, self._peer = self._peer is not None, peer
            chunks.append(data)
        responses, fault = self._reader.feed(b"".join(chunks))
        if self._exchange and len(responses):
            self._exchange.accept(responses)
        if fault and not dropped:
            raise fault
        return dropped
