"""A stand-in for krakensdr_suite on its own loopback ports. It shares no code with the client."""

import fcntl
import json
import re
import socket
import struct
import termios

import numpy as np
from heimdall_mock import RATE_HZ, MockServer, noise

FRAME_SAMPLES = 16384
FLAG_LEAD_S = 0.11  # its header is written as a frame leaves a queue of up to 16


class MockSuite(MockServer):
    """Pushes the frames given to `send`, and reads nothing from its data port.

    As the maker's server does, it drops a client unless the kernel takes a whole frame at once.
    """

    shipped_hz = 100_000_000
    most_hz = 1_766_000_000  # 6668e6 in the Wideband model
    refusals = 0  # of the next commands, as while it reopens its tuners

    def use_ethernet(self, buffer_bytes=None):
        """Linux sizes a new connection's send buffer by its segments, unless it is given a size."""
        self._data.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
        if buffer_bytes:
            self._data.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer_bytes)

    def send(self, x, state=4, noise_on=0, hops=0, retuning=0, freq_hz=None):
        """x: (channels, samples), within -1..1."""
        for part in np.split(x, range(FRAME_SAMPLES, x.shape[1], FRAME_SAMPLES), axis=1):
            head = struct.pack(">8I", 0x4D434851, *part.shape, state, noise_on, hops, 0, retuning)
            for hz in np.broadcast_to(self.freq_hz if freq_hz is None else freq_hz, len(x)):
                head += struct.pack("<2f", hz, 49.6)
            codes = np.round(np.stack([part.real, part.imag], axis=-1) * 127 + 128).clip(0, 255)
            self._frames.put(head + codes.astype(np.uint8).tobytes())

    def calibrate(self):
        """Its noise, which outlasts its flag; then silence, to the 0.75 s that its finder waits."""
        lead = round(FLAG_LEAD_S * RATE_HZ)
        self.send(noise(1000, 1).repeat(5, axis=0), state=2, noise_on=1)
        self.send(noise(lead, 1).repeat(5, axis=0))
        self.send(np.zeros((5, round(0.75 * RATE_HZ) - lead), np.complex64))

    def _stream(self, link):
        link.setblocking(False)
        while (frame := self._next_frame()) and link.send(frame) == len(frame):
            # In place of the time between frames, so that a busy machine fails no test.
            while any(fcntl.ioctl(link, termios.TIOCOUTQ, bytes(4))) and not self._done.wait(0.001):
                if link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    return

    def _obey(self, link):
        link.settimeout(0.05)
        while not self._done.is_set():
            settings = {"center_freq": self.freq_hz, "gain": 49.6, "sample_rate": RATE_HZ}
            link.sendall(json.dumps({"settings": settings, "num_channels": 5}).encode() + b"\n")
            try:
                if not (text := link.recv(1024).decode()):
                    return
            except TimeoutError:
                continue
            for command in re.findall(r"{.*?}", text):
                link.sendall(json.dumps(self._answer(command)).encode() + b"\n")

    def _answer(self, command):
        """It has no JSON parser, but searches the text."""
        if self.refusals:
            self.refusals -= 1
            return {"status": "error", "message": "reconfiguration in progress"}
        for name in ("frequency", "gain"):
            if f'"set_{name}"' in command and (found := re.search(f'"{name}":([^,}}]*)', command)):
                if name == "frequency" and not 24e6 <= float(found[1]) <= self.most_hz:
                    span = f"(24-{self.most_hz // 10**6} MHz)"
                    return {"status": "error", "message": f"Frequency out of range {span}"}
                self.freq_hz = float(found[1]) if name == "frequency" else self.freq_hz
                self.commands.append(float(found[1]))
                return {"status": "success", name: float(found[1])}
        return {"status": "error", "message": "Unknown command"}
