"""The loopback link with the cpu back end, beside a bare pyzmq transfer of the same bytes."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import zmq
from numpy.typing import NDArray

from ...backends.job import Job
from ...dsp.geometry import Array
from ...dsp.scene import Scene
from ...dsp.settings import Settings
from ...link import limits
from ...link.connection import BATCH_BYTES, Connection
from ...link.pipeline import Pipeline

GIGABIT_HZ = 14_400  # 8 x 128 snapshots in the 118 MB/s that TCP gets from gigabit Ethernet
ANGLES_DEG = (-20.0, 35.0)
_BARE_SERVER = """
import sys, zmq
socket, reply = zmq.Context().socket(zmq.ROUTER), bytes(int(sys.argv[1]))
socket.bind("tcp://127.0.0.1:0")
print(socket.last_endpoint.decode(), flush=True)
while True:
    socket.send_multipart([socket.recv_multipart(copy=False)[0], reply])
"""


def measure(seconds: float = 0.5, rounds: int = 5) -> dict[str, Any]:
    """Snapshots a second, each the best of `rounds` interleaved runs, between two processes."""
    job = Job(Array.ula(8), 128, Settings(len(ANGLES_DEG)), spectrum=False)
    x = Scene(job.array, ANGLES_DEG, 1e6).snapshots(BATCH_BYTES // limits.snapshot_bytes(job))
    serve = ("-m", "gnuradio.aiemusic", "serve", "--bind", "tcp://127.0.0.1:0")
    with (
        _process(*serve) as endpoint,
        _process("-c", _BARE_SERVER, str(len(x) * job.widths.row_bytes)) as bare_endpoint,
        closing(Pipeline(endpoint, job, "stop", 30)) as lossless,
        closing(Pipeline(endpoint, job, "stop", 30, "int16")) as int16,
    ):
        runs = [
            (
                served_hz(lossless, job, x, seconds),
                _bare_hz(bare_endpoint, x, seconds),
                served_hz(int16, job, x, seconds),
            )
            for _ in range(rounds)
        ]
        trips_s = [1 / served_hz(lossless, job, x[:1], 0) for _ in range(40 * rounds)]
    link_hz, bare_hz, int16_hz = np.max(runs, axis=0).tolist()
    return {
        "link_hz": link_hz,
        "bare_hz": bare_hz,
        "int16_hz": int16_hz,
        "of_bare": link_hz / bare_hz,
        "times_gigabit": link_hz / GIGABIT_HZ,
        "round_trip_s": float(np.median(trips_s)),
    }


@contextmanager
def _process(*arguments: str) -> Iterator[str]:
    """Runs a server, and gives the endpoint that ends its first line."""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, *arguments], stdout=pipe, stderr=pipe) as process:
        try:
            assert process.stdout and process.stderr
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"the server did not start: {process.stderr.read().decode()}")
            yield line.split()[-1].decode()
        finally:
            process.kill()


def served_hz(pipeline: Pipeline, job: Job, x: NDArray[np.complex64], seconds: float) -> float:
    before, start_s = pipeline.delivered, time.perf_counter()
    pipeline.submit(job, x)
    while (running := time.perf_counter() - start_s < seconds) or pipeline.pending:
        while running and pipeline.room >= len(x):
            pipeline.submit(job, x)
        for result, _ in pipeline.poll(0.05):
            if not (np.abs(result.azimuth_deg - ANGLES_DEG) < 1).all():
                raise RuntimeError("the link gave a wrong bearing")
    return (pipeline.delivered - before) / (time.perf_counter() - start_s)


def _bare_hz(endpoint: str, x: NDArray[np.complex64], seconds: float) -> float:
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 30_000
        socket.connect(endpoint)
        sent, start_s = 0, time.perf_counter()
        while sent < Connection.window or time.perf_counter() - start_s < seconds:
            if sent >= Connection.window:
                socket.recv(copy=False)
            socket.send(x, copy=False)
            sent += 1
        for _ in range(Connection.window):
            socket.recv(copy=False)
        return sent * len(x) / (time.perf_counter() - start_s)


def table(f: dict[str, Any]) -> Iterator[str]:
    yield (
        "Loopback link, cpu back end: {link_hz:,.0f} snapshots/s, {times_gigabit:.1f} x gigabit "
        "Ethernet, {of_bare:.0%} of bare pyzmq".format(**f)
    )
    yield f"With the int16 encoding: {f['int16_hz']:,.0f} snapshots/s"
    yield f"One snapshot's round trip: {f['round_trip_s'] * 1e3:.2f} ms"
