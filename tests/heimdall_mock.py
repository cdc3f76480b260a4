"""A stand-in for Heimdall on loopback ports of its own. It shares no code with the client."""

import ctypes
import queue
import socket
import threading
from contextlib import suppress

import numpy as np

U32, U64 = ctypes.c_uint32, ctypes.c_uint64
RATE_HZ, EPOCH_MS = 1_000_000, 1_767_225_600_000


class Header(ctypes.Structure):
    """The compiler's rules place the padding, as in the firmware."""

    _fields_ = (
        ("sync", U32), ("kind", U32), ("hardware", ctypes.c_char * 16), ("unit", U32),
        ("channels", U32), ("illuminator", U32), ("freq", U64), ("adc_rate", U64), ("rate", U64),
        ("samples", U32), ("time_ms", U64), ("block", U32), ("counter", U32), ("long_count", U64),
        ("data_kind", U32), ("bits", U32), ("overload", U32), ("gains", U32 * 32),
        ("delays_aligned", U32), ("phases_aligned", U32), ("stage", U32), ("noise_on", U32),
        ("reserved", U32 * 192), ("version", U32),
    )  # fmt: skip


assert ctypes.sizeof(Header) == 1024


def heimdall_frame(x, counter, **fields):
    """x: (channels, samples). Frame number 1 starts at EPOCH_MS."""
    length_ms = 1000 * x.shape[1] // RATE_HZ
    header = Header(
        sync=0x2BF7B95A, hardware=b"kraken5", channels=len(x), freq=433_000_000,
        adc_rate=2 * RATE_HZ, rate=RATE_HZ, samples=x.shape[1], counter=counter,
        time_ms=EPOCH_MS + counter * length_ms, data_kind=3, bits=32,
        delays_aligned=1, phases_aligned=1, stage=6, version=7,
    )  # fmt: skip
    for name, value in fields.items():
        setattr(header, name, value)
    return bytes(header) + np.asarray(x, np.complex64).tobytes()


def noise(count, channels=5):
    rng = np.random.default_rng(count)
    return rng.normal(0, 0.1, (channels, 2 * count)).view(complex)


class MockServer:
    """A data port and a control port. Use it in a `with`."""

    shipped_hz = 0

    def __init__(self, listening=True, freq_hz=None):
        self.freq_hz, self.commands, self.requests = freq_hz or self.shipped_hz, [], []
        self.counter, self.has_died = 0, False
        self._frames, self._done = queue.Queue(), threading.Event()
        self._data, self._control = socket.socket(), socket.socket()
        self._threads = []
        for server in (self._data, self._control):
            server.bind(("127.0.0.1", 0))
            server.settimeout(0.02)
        self.ports = {
            "data_port": self._data.getsockname()[1],
            "control_port": self._control.getsockname()[1],
        }
        if listening:
            self.listen()

    def listen(self):
        for server, session in ((self._data, self._stream), (self._control, self._obey)):
            server.listen()
            self._threads.append(threading.Thread(target=self._serve, args=(server, session)))
            self._threads[-1].start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        self._data.close()
        self._control.close()

    def on_air(self, freq_hz, frames):
        """Sends noise until it has been tuned to this frequency, and then these frames."""

        def transmit():
            while self.freq_hz != freq_hz and not self._done.wait(0.01):
                if self._frames.qsize() < 2:  # these still bear the old frequency after a retune
                    self.send(noise(1000))
            self.calibrate()
            for frame in frames:
                self.send(frame)

        self._threads.append(threading.Thread(target=transmit))
        self._threads[-1].start()

    def _serve(self, server, session):
        while not (self._done.is_set() or self.has_died):
            with suppress(OSError), server.accept()[0] as link:
                link.settimeout(60)
                session(link)

    def _next_frame(self):
        """None once the mock is closed."""
        while not self._done.is_set():
            with suppress(queue.Empty):
                return self._frames.get(timeout=0.02)
        return None


class MockHeimdall(MockServer):
    """Serves the frames given to `send`, one for each request.

    As the maker's server does by SIGPIPE, it dies if a client leaves before its frame is through.
    With `frame_s`, it always has a frame that long after a request.
    """

    shipped_hz = 700_000_000
    frame_s = None

    def calibrate(self):
        self.send(noise(1000, 1).repeat(5, axis=0), kind=3, noise_on=1, phases_aligned=0)

    def send(self, x, lost=0, **fields):
        """x: (channels, samples). `lost` frames go missing before it."""
        self.counter += lost + 1
        self._frames.put(heimdall_frame(x, self.counter, **{"freq": self.freq_hz} | fields))

    def hang_up_within_a_frame(self):
        self._frames.put(bytes(300))

    def _stream(self, link):
        expected = b"streaming"
        while (request := link.recv(1024)) == expected:
            self.requests.append(request)
            if self.frame_s and not self._done.wait(self.frame_s) and self._frames.empty():
                self.send(noise(round(self.frame_s * RATE_HZ)))
            expected, frame = b"IQDownload", self._next_frame()
            if frame is None:
                return
            try:
                link.sendall(frame[:1024])
                if len(frame) < 1024:
                    return
                link.sendall(frame[1024:])
                link.recv(1, socket.MSG_PEEK)  # after a reset, it would send the next frame
            except ConnectionError:
                self.has_died = True
                return
        self.requests.append(request)

    def _obey(self, link):
        while len(message := link.recv(128)) == 128 and message[:4] != b"EXIT":
            if message[:4] == b"FREQ":
                self.commands.append(asked_hz := int.from_bytes(message[4:12], "little"))
                if asked_hz >= 2**32:  # its controller packs this in 32 bits
                    self.has_died = True
                    return
                if 24e6 <= asked_hz <= 1766e6:  # any other is acknowledged all the same
                    self.freq_hz = asked_hz
            elif message[:4] == b"GAIN":
                self.commands.append(np.frombuffer(message, "<u4", 5, 4).tolist())
            link.sendall(b"FNSD" + bytes(124))
