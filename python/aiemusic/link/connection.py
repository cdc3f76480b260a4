"""One connection to one server. Nothing here blocks, and nothing here decides what to retry."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import zmq
from numpy.typing import NDArray
from zmq.utils.monitor import recv_monitor_message

from ..backends import Answer
from ..backends.job import Job
from . import limits
from .address import Address

BATCH_BYTES = 1 << 21  # larger requests are no faster, and hold up the other clients

# A request's id with its answer, or with the server's statement if it had no snapshots.
Reply = tuple[int, Answer | str]


_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)  # arithmetic on enums is slow


def readable(socket: zmq.Socket) -> bool:
    return bool(int(socket.get(_EVENTS)) & _POLLIN)


class Dropped(ConnectionError):
    """The server closed the connection."""


class Connection(ABC):
    """Faults are raised from `receive`, as OSError or ValueError."""

    window = 4  # requests in flight
    allowance_s = 0.0  # added to the user's timeout
    fixed_batch = False  # whether a small batch takes as long as a large one

    def __init__(self, name: str) -> None:
        self.name = name
        self.sockets: list[zmq.Socket] = []  # to poll; empty while closed
        self.unreachable = False  # the last attempt to connect failed
        self._context: zmq.Context | None = None

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def send(self, request_id: int, job: Job, x: NDArray[Any]) -> None: ...

    @abstractmethod
    def receive(self) -> Iterator[Reply]: ...

    @abstractmethod
    def silence(self) -> str:
        """The likely cause of a request going unanswered."""

    def check(self, job: Job) -> None:
        """Raises `Refusal` if it is known without asking that `job` cannot be served."""
        limits.max_batch(job)

    def max_batch(self, job: Job) -> int:
        return min(limits.max_batch(job), max(1, BATCH_BYTES // limits.snapshot_bytes(job)))

    @property
    def can_send(self) -> bool:
        return True

    @property
    def has_reply(self) -> bool:
        """Whether `receive` has something to give that no socket will announce."""
        return False

    def abandon(self) -> None:
        """Gives up on the requests in flight: their replies will never be delivered."""
        self.close()

    def rest(self) -> bool:
        """Lets go of what `open` can get back. Says whether requests in flight were abandoned."""
        self.close()
        return True

    def close(self) -> None:
        for socket in self.sockets:
            socket.close()
        self.sockets, self.unreachable = [], False
        if self._context:
            # Ending a context waits for its threads, which a name look-up or a back end can hold.
            ending = threading.Thread(target=self._context.term, name="aiemusic-close", daemon=True)
            self._context = None
            ending.start()

    def _new_socket(self, kind: int) -> zmq.Socket:
        self._context = self._context or zmq.Context()
        socket = self._context.socket(kind)
        socket.linger = 0
        self.sockets.append(socket)
        return socket


class TcpConnection(Connection):
    """ZeroMQ resolves, connects and reconnects in the background, and tells us how it goes."""

    def __init__(self, address: Address) -> None:
        super().__init__(str(address))
        self._address = address
        self._connected = False

    def _connect(self, socket: zmq.Socket) -> None:
        socket.ipv6 = self._address.is_ipv6
        socket.reconnect_ivl, socket.reconnect_ivl_max = 50, 400
        socket.connect_timeout = 3000  # TCP's own retries grow to minutes while a cable is out
        socket.monitor("inproc://events", zmq.EVENT_ALL)
        self._monitor = self._new_socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # a full monitor would stall the connection
        self._monitor.connect("inproc://events")
        self._connected = False
        socket.connect(str(self._address._replace(scheme="tcp")))

    def _events(self) -> Iterator[int]:
        while readable(self._monitor):
            event = recv_monitor_message(self._monitor)["event"]
            if event in (zmq.EVENT_CONNECTED, zmq.EVENT_DISCONNECTED, zmq.EVENT_CONNECT_RETRIED):
                self._connected = event == zmq.EVENT_CONNECTED
                self.unreachable = event == zmq.EVENT_CONNECT_RETRIED
            yield event

    def close(self) -> None:
        if self.sockets:
            self.sockets[0].disable_monitor()
        super().close()

    def silence(self) -> str:
        if self._connected:
            return "it is connected but silent: frozen, overloaded, or its cable is out"
        if self.unreachable:
            return "the connection fails: is the server running, at this address and port?"
        return "the host does not respond: check its power, cable, address and firewall"
