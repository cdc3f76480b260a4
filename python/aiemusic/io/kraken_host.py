"""The machine that a KrakenSDR's software runs on: reaching it, and telling of its troubles."""

from __future__ import annotations

import logging
import socket
import threading
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..dsp.checks import positive
from .rate_limited_log import RateLimitedLog

log = logging.getLogger(__name__)

POLL_S = 0.1
PROBE_S, GONE_S = 2, 10


class Stopped(Exception):
    """The client was stopped during a wait."""


class Host:
    def __init__(self, name: str, timeout_s: float) -> None:
        self.name, self.timeout_s = name.strip(), positive("timeout_s", timeout_s)
        if not self.name or "/" in name or name.count(":") == 1:
            raise ValueError(f"host must be a name or an address, with no port; got {name!r}")
        self.warn = RateLimitedLog(log, f"KrakenSDR at {self.name}: ")

    def connect(self, port: int) -> socket.socket:
        link = socket.create_connection((self.name, port), self.timeout_s)
        # TCP's own probes tell a machine that has gone from a program that is only silent.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, PROBE_S)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, PROBE_S)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * GONE_S)
        return link

    def receive(
        self,
        link: socket.socket,
        size: int,
        stop: threading.Event,
        timeout_s: float | None = None,
        on_silence: Callable[[TimeoutError], None] | None = None,
    ) -> NDArray[np.uint8]:
        """A timeout is raised, unless it can be given to `on_silence`."""
        timeout_s = timeout_s or self.timeout_s
        data = np.empty(size, np.uint8)
        view, heard = data.data, time.monotonic()
        link.settimeout(POLL_S)
        while view:
            if stop.is_set():
                raise Stopped
            try:
                count = link.recv_into(view)
            except TimeoutError as error:
                if error.errno:  # TCP itself has given up
                    raise
                if time.monotonic() - heard > timeout_s:
                    silence = TimeoutError(f"connected, but nothing came for {timeout_s:g} s")
                    if on_silence is None:
                        raise silence from None
                    on_silence(silence)
                continue
            if not count:
                raise ConnectionError("it closed the connection")
            view, heard = view[count:], time.monotonic()
        return data
