"""AMD's board program with its quirks, written from its description and with none of our code."""

import select
import socket
import struct
import threading
import time

import numpy as np

MARKER = b"\x00\x00\xc0\xff"
REQUEST_BYTES, RESPONSE_BYTES = 8256, 2368
PLACE = np.array(
    [[512 * (t // 4 % 2) + 64 * c + 4 * (t // 8) + t % 4 for t in range(128)] for c in range(8)]
)
STEERING = np.exp(1j * np.pi * np.outer(range(8), np.sin(np.radians(np.linspace(-90, 90, 256)))))


def request(x, sequence, position, sources=2, method=1, spacing=0.5):
    """One frame, as the MATLAB client makes it."""
    payload = np.zeros(1024, "<c8")
    payload[PLACE] = x
    words = sequence, position, sources, 8, spacing, 128, method, 0.05, 0.7, *[0] * 6
    return MARKER + struct.pack("<15f", *words) + payload.tobytes()


def design(x):
    """The spectrum and the tags for x, (8, 128)."""
    _, singular, vh = np.linalg.svd(x.T.astype(complex), full_matrices=False)
    count = np.sum(singular**2 > 0.05 * singular[0] ** 2)
    p = np.sum(np.abs(vh[count:].conj() @ STEERING) ** 2, axis=0)
    tags = [int((p[8 * r : 8 * r + 8] < 0.25).any()) for r in range(32)]
    for n in range(8, 248):
        if p[n] < min(0.25, p[n - 1], p[n + 1]):
            tags[n // 8] = n
    return p, tags


class Board:
    """Takes one connection and ends with it. `faults` lists what would have upset a real one."""

    def __init__(self, port, repeat_s=0.05):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._repeat_s = repeat_s
        self.faults, self.batches, self.repeats = [], [], 0
        self.awake, self.tamper, self._ending = True, None, False
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def end(self):
        self._ending = True
        self.thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def _run(self):
        with self._listener:
            while not self._ending and not select.select([self._listener], [], [], 0.02)[0]:
                continue
            if not self._ending:
                with self._listener.accept()[0] as self._client:
                    try:
                        self._converse()
                    except ConnectionError:
                        return

    def _readable(self, wait_s):
        return bool(select.select([self._client], [], [], wait_s)[0])

    def _converse(self):
        buffered, queued, replies = b"", [], b""
        while not self._ending:
            if not self._readable(self._repeat_s):
                if replies and self.awake:
                    self.repeats += 1
                    self._client.sendall(replies)
                continue
            if not (data := self._client.recv(2000)):
                return
            buffered, replies = buffered + data, b""
            if len(buffered) < REQUEST_BYTES:
                continue
            frame, buffered = buffered[:REQUEST_BYTES], buffered[REQUEST_BYTES:]
            if frame[:4] != MARKER:
                self.faults.append("bad marker")
                buffered = b""
                continue
            queued.append(frame)
            if struct.unpack_from("<f", frame, 8)[0] in (4, 5) or len(queued) == 512:
                self.batches.append(len(queued))
                while not self.awake and not self._ending:
                    time.sleep(0.005)
                replies, queued = self._process(queued), []
                if buffered or (self._readable(0) and self._client.recv(1, socket.MSG_PEEK)):
                    self.faults.append("early batch")
                    replies = b""
                self._client.sendall(self.tamper(replies) if self.tamper else replies)

    def _process(self, frames):
        positions = [struct.unpack_from("<f", frame, 8)[0] for frame in frames]
        if positions != ([5] if len(frames) == 1 else [1, *[2] * (len(frames) - 2), 4]):
            self.faults.append("positions")
        replies = []
        for frame in frames:
            words = list(struct.unpack_from("<15f", frame, 4))
            x = np.frombuffer(frame, "<c8", offset=64)[PLACE]
            if (words[3], words[5]) != (8, 128) or not np.isfinite(x).all():
                self.faults.append("hung")
                return b""
            if np.linalg.matrix_rank(x.astype(complex), 1e-6 * np.linalg.norm(x)) < 8:
                self.faults.append("hung")
                return b""
            if not 0.01 < np.abs(x).mean() < 1e8:
                self.faults.append("out of range")
            words[5], words[9] = 36, 976
            payload = np.concatenate(design(x)).astype("<c8")
            replies.append(MARKER + struct.pack("<15f", *words) + payload.tobytes())
        return b"".join(replies)
