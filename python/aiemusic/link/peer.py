"""One server as a client sees it: whether it is up, what it holds, and how much to send it."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from numpy.typing import NDArray

from ..backends import Answer
from ..backends.job import Job
from .connection import Connection
from .errors import LinkError

FIRST_RETRY_S, LAST_RETRY_S = 0.1, 2.0
REFUSED_RETRY_S = 10.0  # a retune, or another server at that address, may change its mind
MAX_FLIGHT_BYTES = 8 << 20  # so a snapshot larger than this travels alone


@dataclass
class Parcel:
    """Consecutive snapshots of one job."""

    start: int  # the first one's place in the stream
    job: Job
    x: NDArray[Any]
    rerouted: bool = False


class State(Enum):
    NEW = "connecting"
    UP = "up"
    DOWN = "down"


class Peer:
    """Only a peer that is UP gets work. Any other gets a probe, whose loss costs nothing."""

    def __init__(self, connection: Connection, timeout_s: float) -> None:
        self.connection = connection
        self.timeout_s = timeout_s + connection.allowance_s
        self.state = State.NEW
        self.cause = self.statement = ""
        self.refused = False  # it is down because it cannot serve the job
        self.rtt_s = float("nan")
        self.used_s = 0.0
        self.flights: dict[int, tuple[Parcel, float]] = {}  # by request id, with the time sent
        self._ids = itertools.count(1)
        self._probe: int | None = None
        self._waiting_since_s = self._retry_at_s = 0.0
        self._retry_s = FIRST_RETRY_S
        self._batch = max(1, int(16 * min(timeout_s, 16)))
        self._largest: tuple[Job | None, int] = None, 0

    @property
    def has_room(self) -> bool:
        held = sum(parcel.x.nbytes for parcel, _ in self.flights.values())
        free = len(self.flights) < self.connection.window and held < MAX_FLIGHT_BYTES
        return self.state is State.UP and free

    def batch(self, job: Job) -> int:
        if job is not self._largest[0]:
            self._largest = job, self.connection.max_batch(job)
        largest = self._largest[1]
        return largest if self.connection.fixed_batch else min(self._batch, largest)

    def send(self, parcel: Parcel) -> None:
        self.used_s = time.monotonic()
        if not self.flights:
            self._waiting_since_s = self.used_s
        request_id = next(self._ids)
        self.flights[request_id] = parcel, self.used_s
        self.connection.send(request_id, parcel.job, parcel.x)

    def probe(self, job: Job, x: NDArray[Any]) -> None:
        """Asks, if it is time to, whether the server is there and takes this job."""
        if self.state is State.UP or self._probe or time.monotonic() < self._retry_at_s:
            return
        self.connection.check(job)
        if not self.connection.sockets:
            self.connection.open()
        if self.connection.can_send:
            self._probe, self._waiting_since_s = next(self._ids), time.monotonic()
            # One that failed must show that it can do real work in time, not just say hello.
            self.connection.send(self._probe, job, x[: 1 if self.state is State.DOWN else 0])

    def receive(self) -> Iterator[tuple[Parcel, Answer]]:
        if not self.connection.sockets:
            return
        for request_id, reply in self.connection.receive():
            if request_id == self._probe:
                self.state, self._probe, self.cause = State.UP, None, ""
                self.statement = reply if isinstance(reply, str) else self.statement
            elif request_id in self.flights and isinstance(reply, Answer):
                yield self._land(request_id), reply

    def check_deadline(self) -> None:
        """The clock runs for the oldest request only, so a queue of our own making is no fault."""
        waited_s = time.monotonic() - self._waiting_since_s
        if (self.flights or self._probe) and waited_s > self.timeout_s:
            raise LinkError(f"timeout after {self.timeout_s:g} s; {self.connection.silence()}")

    def fail(self, cause: str) -> list[Parcel]:
        """Marks it down, and gives back the work that it held."""
        self.connection.abandon()
        self._retry_at_s = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)
        self.cause, self._batch, self.refused = cause, 1, False
        return self.forget(State.DOWN)

    def refuse(self, cause: str) -> list[Parcel]:
        """As `fail`, for a server that works but cannot serve the job."""
        parcels = self.fail(cause)
        self._retry_at_s, self.refused = time.monotonic() + REFUSED_RETRY_S, True
        return parcels

    def forget(self, state: State) -> list[Parcel]:
        parcels = [parcel for parcel, _ in self.flights.values()]
        self.state, self.flights, self._probe = state, {}, None
        return parcels

    def _land(self, request_id: int) -> Parcel:
        oldest = request_id == next(iter(self.flights))
        parcel, sent_s = self.flights.pop(request_id)
        now_s = time.monotonic()
        self.rtt_s, self._retry_s = now_s - sent_s, FIRST_RETRY_S
        if oldest:
            # Batches grow for as long as they stay well within the timeout.
            took_s, self._waiting_since_s = now_s - self._waiting_since_s, now_s
            budget_s = min(self.timeout_s / 2, 0.5)
            if took_s > budget_s:
                self._batch = max(1, min(self._batch, len(parcel.x)) // 2)
            elif took_s < budget_s / 4:
                self._batch = max(self._batch, 2 * len(parcel.x))
        return parcel
