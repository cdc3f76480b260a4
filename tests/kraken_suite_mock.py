"""A stand-in for krakensdr_suite on its own loopback ports. It shares no code with the client."""

import json
import re
import struct

import numpy as np
from heimdall_mock import RATE_HZ, MockServer


class MockSuite(MockServer):
    """Pushes the frames given to `send`, and reads nothing from its data port."""

    refusals = 0  # of the next commands, as while it reopens its tuners

    def send(self, x, state=4, noise_on=0, hops=0, retuning=0, freq_hz=None):
        """x: (channels, samples), within -1..1."""
        head = struct.pack(">8I", 0x4D434851, *x.shape, state, noise_on, hops, 0, retuning)
        for hz in np.broadcast_to(self.freq_hz if freq_hz is None else freq_hz, len(x)):
            head += struct.pack("<2f", hz, 49.6)
        codes = np.round(np.stack([x.real, x.imag], axis=-1) * 127 + 128).clip(0, 255)
        self._frames.put(head + codes.astype(np.uint8).tobytes())

    def _stream(self, link):
        while frame := self._next_frame():
            link.sendall(frame)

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
                self.freq_hz = float(found[1]) if name == "frequency" else self.freq_hz
                self.commands.append(float(found[1]))
                return {"status": "success", name: float(found[1])}
        return {"status": "error", "message": "Unknown command"}
