"""How much each server is sent, with simulated servers on a simulated clock."""

from collections import deque
from types import SimpleNamespace

import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.backends import Answer, Timing
from gnuradio.aiemusic.link.connection import Connection
from gnuradio.aiemusic.link.peer import Peer
from gnuradio.aiemusic.link.pipeline import Pipeline
from servers import JOB, assert_true, stream


class Simulated(Connection):
    def __init__(self, name, per_snapshot_s, clock):
        super().__init__(name)
        self.per_snapshot_s, self.clock, self.queue, self.free_s = per_snapshot_s, clock, deque(), 0

    def open(self):
        self.sockets = [None]

    def send(self, request_id, job, x):
        self.free_s = max(self.free_s, self.clock.now_s) + self.per_snapshot_s * len(x)
        result = job.music().estimate(x, False)
        result.backend[:] = self.name
        self.queue.append((self.free_s, request_id, Answer(result, Timing(0))))

    def receive(self):
        while self.queue and self.queue[0][0] <= self.clock.now_s:
            yield self.queue.popleft()[1:]

    def silence(self):
        return "too slow"


@pytest.fixture
def serve(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr("gnuradio.aiemusic.link.peer.time", clock)

    def serve(count, timeout_s, **speeds):
        pipeline, parts = Pipeline("cpu", JOB, "stop"), []
        pipeline.close()
        pipeline.peers = [Peer(Simulated(*speed, clock), timeout_s) for speed in speeds.items()]
        pipeline.submit(JOB, stream(count))
        while pipeline.pending:
            parts += [answer.result for answer in pipeline.poll()]
            clock.now_s += 0.01
        result = am.Result.concatenate(parts)
        assert_true(result.azimuth_deg)
        return result, clock.now_s

    return serve


def test_a_slow_server_is_sent_batches_that_it_can_finish_in_time(serve):
    result, took_s = serve(400, 2.0, slow=0.02)
    assert len(result) == 400 and took_s == pytest.approx(8, abs=0.1)


def test_load_is_shared_by_speed(serve):
    result, _ = serve(6000, 2.0, slow=0.004, fast=0.001)
    assert (result.backend == "slow").mean() == pytest.approx(0.2, abs=0.05)
