"""A client of the KrakenSDR's software, old or new, that outlasts restarts of the server."""

from __future__ import annotations

import contextlib
import logging
import math
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..dsp.checks import whole_number
from ..stream.chunk import Break, Chunk
from ..stream.clock import Clock
from . import heimdall_wire as heimdall
from . import kraken_suite_wire as suite
from .kraken_control import Control
from .kraken_host import POLL_S, Host, Stopped

HEIMDALL, SUITE = "Heimdall", "krakensdr_suite"
PORTS = {HEIMDALL: (5000, 5001), SUITE: (8091, 8092)}  # data, control
MAGICS = {heimdall.SYNC_WORD.to_bytes(4, "little"): HEIMDALL, suite.MAGIC: SUITE}
RETRY_S = 0.5
BACKLOG_S = 1.0  # GNU Radio lets an idle source sleep for a quarter of this
MAX_BACKLOG_BYTES = 1 << 28  # over six frames of the shipped Heimdall
# The suite's frames have no time and no counter. It hangs up on a reader half this far behind,
# so a frame that comes later still follows a loss.
LATE_S = 0.5
# The suite's noise flag and frequency run ahead of its samples. Its own finder waits this long.
SETTLE_S = 0.75
LINGER_S = 0.5  # for a frame that Heimdall owes us as we stop, beyond the frame's own length
SHIPPED_FRAME_S = 0.44
SHORT_SEND = (
    "the suite drops a client as soon as a frame does not fit its send buffer, as over Ethernet. "
    'On its machine, run: sudo sysctl -w net.ipv4.tcp_wmem="4096 4194304 8388608"'
)
ADVICE = {
    "refused": "is the KrakenSDR's software running? The older Heimdall also needs "
    "out_data_iface_type = eth in daq_chain_config.ini",
    "timeout": "is the receiver plugged in, or does another program hold the one connection?",
    "disconnected": "trying again",
}


@dataclass
class _Frame:
    samples: NDArray[np.complex64]  # (channels, samples)
    freq_hz: float
    sample_rate_hz: float | None  # None for the suite's, which may be told later
    end_time_ns: int
    follows: bool  # no sample is missing between the frame received before and this one


class Kraken:
    """Delivers only frames that are fit for bearings. A slow reader loses whole frames.

    The server's first bytes tell which software it is. A port of None is that software's own.
    `status` is "stopped", "connecting", "streaming", "calibrating", or a key of ADVICE.
    """

    def __init__(
        self,
        host: str,
        num_channels: int = 5,
        data_port: int | None = None,
        control_port: int | None = None,
        timeout_s: float = 5.0,
    ) -> None:
        self._host = Host(host, timeout_s)
        self.num_channels = whole_number("num_channels", num_channels, 2, heimdall.MAX_CHANNELS)
        self._data_ports = [data for data, _ in PORTS.values()]
        if data_port is not None:
            self._data_ports = [whole_number("data_port", data_port, 1, 65535)]
        if control_port is not None:
            whole_number("control_port", control_port, 1, 65535)
        self._control_port = control_port
        self.status, self.software = "stopped", ""
        self.frames_dropped = 0
        self._frames: deque[_Frame] = deque()
        self._unbroken = False  # the last frame received was queued
        self._clock: Clock | None = None
        self._delivered, self._frame_s = 0, SHIPPED_FRAME_S
        self._changed = threading.Condition()
        self.control = Control(self._host, self.num_channels, self._changed)
        self._error: Exception | None = None
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._connected = threading.Lock()  # held while the data port is open

    def start(self) -> None:
        self._stop, self._error, self.status = threading.Event(), None, "connecting"
        self._frames.clear()
        # Daemons, since nothing can interrupt a name lookup.
        self._threads = [
            threading.Thread(target=self._keep_up, args=(session, self._stop), daemon=True)
            for session in (self._stream, self._command)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._connected.acquire(timeout=self._host.timeout_s + LINGER_S):
            self._connected.release()
        for thread in self._threads:
            thread.join(3 * POLL_S)
        self.status = "stopped"

    def next_chunk(self, timeout_s: float) -> Chunk | None:
        """None if there is none yet. Raises what no retry can mend, such as a wrong protocol."""

        def rate_hz() -> float | None:
            if not self._frames:
                return None
            return self._frames[0].sample_rate_hz or self.control.suite_rate_hz

        with self._changed:
            self._changed.wait_for(lambda: rate_hz() or self._error, timeout_s)
            if known_hz := rate_hz():
                return self._chunk(self._frames.popleft(), known_hz)
            if self._error:
                raise self._error
        return None

    def _chunk(self, frame: _Frame, rate_hz: float) -> Chunk:
        clock, first, breaks = self._clock, self._delivered, Break.NONE
        self._delivered += frame.samples.shape[1]
        follows = clock is not None and frame.follows
        if clock and follows and frame.sample_rate_hz is None:
            late_s = (frame.end_time_ns - clock.time_ns_of(self._delivered)) / 1e9
            follows = late_s < LATE_S and (rate_hz, frame.freq_hz) == (
                clock.samp_rate,
                clock.freq_hz,
            )
        if clock is None or not follows:
            breaks = Break.NONE if clock is None else Break.GAP
            start_ns = frame.end_time_ns - round(frame.samples.shape[1] * 10**9 / rate_hz)
            clock = Clock(rate_hz, frame.freq_hz or math.nan, first, max(0, start_ns), True)
        self._clock = clock
        return Chunk(frame.samples, first, clock, breaks)

    def _keep_up(self, session: Callable[[threading.Event], None], stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                session(stop)
                stop.wait(RETRY_S)
        except Stopped:
            pass
        except Exception as error:
            with self._changed:
                where = f"{self._host.name}:{self._data_ports[0]}"
                self._error = ValueError(f"KrakenSDR at {where}: {error}")
                self._changed.notify_all()

    def _stream(self, stop: threading.Event) -> None:
        self._unbroken, software = False, ""
        try:
            with self._connect() as link, self._connected:
                link.sendall(b"streaming")  # Heimdall waits for this; the suite reads nothing
                with self._sparing_heimdall(link):
                    head = self._await(link, len(suite.MAGIC), stop).tobytes()
                    self.software = software = MAGICS.get(head, "")
                    if software == HEIMDALL:
                        self._read_heimdall(link, head, stop)
                if not software:
                    raise ValueError(
                        f"it sends {head!r}, neither Heimdall's sync word nor the suite's "
                        f"{suite.MAGIC!r}; is this the data port?"
                    )
                self._read_suite(link, head, stop)
        except OSError as error:
            if not stop.is_set():
                self._tell_fault(error, software)
                self.control.resend()  # a restarted server has forgotten its settings

    def _tell_fault(self, error: OSError, software: str = "") -> None:
        kinds = {ConnectionRefusedError: "refused", TimeoutError: "timeout"}
        self.status = kinds.get(type(error), "disconnected")
        was_dropped = (software, self.status) == (SUITE, "disconnected")
        advice = (
            f"trying again. If it goes on: {SHORT_SEND}" if was_dropped else ADVICE[self.status]
        )
        ports = " or ".join(map(str, sorted(self._data_ports)))
        self._host.warn(f"port {ports}: {error}; {advice}", self.status)

    @contextlib.contextmanager
    def _sparing_heimdall(self, link: socket.socket) -> Iterator[None]:
        """Heimdall dies of SIGPIPE if we close before it has sent the frame that we asked for.

        That frame may come after this program has ended, so another process takes it. Heimdall
        then finds no further request and hangs up, which ends that process.
        """
        try:
            yield
        except (Stopped, ValueError):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                link.shutdown(socket.SHUT_WR)
                link.setblocking(True)
                take = ["head", "-c", str(heimdall.HEADER_BYTES + heimdall.MAX_FRAME_BYTES)]
                nowhere = subprocess.DEVNULL
                taker = subprocess.Popen(
                    take,
                    stdin=link.fileno(),
                    stdout=nowhere,
                    stderr=nowhere,
                    start_new_session=True,
                )
                # A frame that is due is awaited, since systemd ends a service's every process.
                taker.wait(min(self._frame_s + LINGER_S, self._host.timeout_s))
            raise

    def _await(self, link: socket.socket, size: int, stop: threading.Event) -> NDArray[np.uint8]:
        """Bytes that Heimdall may owe us. It dies if we leave first, so silence only warns."""
        return self._host.receive(link, size, stop, on_silence=self._tell_fault)

    def _connect(self) -> socket.socket:
        """To the first data port that answers, which is then the first in `_data_ports`."""
        for _ in self._data_ports:
            try:
                return self._host.connect(self._data_ports[0])
            except OSError as error:
                failure = error
            self._data_ports = [*self._data_ports[1:], self._data_ports[0]]
        raise failure

    def _read_heimdall(self, link: socket.socket, head: bytes, stop: threading.Event) -> None:
        before: heimdall.HeimdallHeader | None = None
        while True:
            head += self._await(link, heimdall.HEADER_BYTES - len(head), stop).tobytes()
            header, head = heimdall.parse_header(head), b""
            self._check_channels(header.num_channels)
            payload = self._await(link, header.payload_bytes, stop)
            # The server matches a whole read, so only one request may be under way.
            link.sendall(b"IQDownload")
            if header.num_samples and header.sample_rate_hz:
                self._frame_s = header.num_samples / header.sample_rate_hz
            if not header.usable or self.control.carrier_hz(header.freq_hz) is None:
                self._skip()
                continue
            samples = payload.view("<c8").reshape(header.num_channels, header.num_samples)
            follows, before = before is not None and header.follows(before), header
            end_ns = header.end_time_ms * 10**6
            frame = _Frame(samples, header.freq_hz, header.sample_rate_hz, end_ns, follows)
            self._queue(frame, header.overloaded)

    def _read_suite(self, link: socket.socket, head: bytes, stop: threading.Event) -> None:
        last_hz, last_hops, settled_samples = math.nan, None, 0
        while True:
            head += self._host.receive(link, suite.HEADER_BYTES - len(head), stop).tobytes()
            header, head = suite.parse_header(head), b""
            self._check_channels(header.num_channels)
            payload = self._host.receive(link, header.payload_bytes, stop)
            tunings_hz, samples, clipped = suite.parse_payload(header, payload)
            told_hz, has_hopped = float(tunings_hz[0]), last_hops not in (None, header.hops)
            # A new connection settles too, since the noise may have been on a moment before.
            # The scanner has a flag of its own for its hops.
            if header.noise_on or (told_hz != last_hz and not has_hopped):
                settled_samples = -header.num_samples * header.noise_on
            rate_hz = self.control.suite_rate_hz or suite.SHIPPED_RATE_HZ
            is_fit = header.aligned and header.num_samples and settled_samples >= SETTLE_S * rate_hz
            settled_samples += header.num_samples
            last_hz, last_hops = told_hz, header.hops
            if (tunings_hz != told_hz).any():
                self._skip("its tuners are on different frequencies; turn its wideband scan off")
            elif (freq_hz := self.control.carrier_hz(told_hz)) is None or not is_fit:
                self._skip()
            else:
                self._queue(_Frame(samples, freq_hz, None, time.time_ns(), not has_hopped), clipped)

    def _check_channels(self, count: int) -> None:
        if count != self.num_channels:
            raise ValueError(f"it has {count} channels, not {self.num_channels}")

    def _skip(self, fault: str = "") -> None:
        self.status, self._unbroken = "calibrating", False
        if fault:
            self._host.warn(f"no samples while {fault}", "unfit")
        else:
            self._host.warn(
                "no samples while it tunes and aligns its channels", "calibrating", logging.INFO
            )

    def _queue(self, frame: _Frame, clipped: Sequence[int]) -> None:
        self.status = "streaming"
        if clipped:
            self._host.warn(f"channels {list(clipped)} clip; lower the gain", "overload")
        rate_hz = frame.sample_rate_hz or self.control.suite_rate_hz or math.inf
        with self._changed:
            waiting = len(self._frames)
            behind = waiting >= 2 and waiting * frame.samples.shape[1] >= BACKLOG_S * rate_hz
            if behind or waiting * frame.samples.nbytes >= MAX_BACKLOG_BYTES:
                self.frames_dropped += 1
                self._unbroken = False
                self._host.warn(
                    f"the reader is too slow; {self.frames_dropped} frames dropped", "slow"
                )
                return
            frame.follows, self._unbroken = frame.follows and self._unbroken, True
            self._frames.append(frame)
            self._changed.notify_all()

    def _command(self, stop: threading.Event) -> None:
        """Only a frame tells whose commands to send. Heimdall's port is left free meanwhile."""

        def is_up() -> bool:
            return self.status in ("streaming", "calibrating") and not stop.is_set()

        with self._changed:
            while not (is_up() and (self.control.has_unsent or self.software == SUITE)):
                self._changed.wait(POLL_S)
                if stop.is_set():
                    return
        port = self._control_port or PORTS[self.software][1]
        if self.software == SUITE:
            self.control.talk_to_suite(port, lambda: is_up() and self.software == SUITE)
        else:
            self.control.talk_to_heimdall(port, stop)
