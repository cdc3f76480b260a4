"""MUSIC on a server: a board, the emulated AI Engine graph, or another machine's CPU."""

import math
import sys
import time
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.job import Job
from ..dsp.geometry import Array
from ..dsp.music import Music
from ..dsp.result import Result
from ..link.pipeline import Pipeline
from ..stream.averaging import Averager
from .base import Buffers
from .messages import to_pmt
from .music_base import Batch, MusicBlock

STATUS_INTERVAL_S = 0.25
# A wait cannot see new input, so it is short while there is room for some.
WAIT_S, FULL_WAIT_S = 0.001, 0.02


class aie_music_offload(MusicBlock):
    """As `music_reference`, with the estimate made at `endpoint`. See docs/offload.md."""

    def __init__(
        self,
        array: Array,
        num_samples: int = 128,
        num_sources: int | str = "auto",
        endpoint: str | Sequence[str] = "emulator",
        on_failure: str = "fallback",
        timeout_s: float = 1.0,
        *,
        encoding: str = "float32",
        keys: str | Path | None = None,
        **options: Any,
    ) -> None:
        super().__init__("aie_music_offload", array, num_samples, num_sources, **options)
        if self.covariance_input and self.average > 1:
            raise ValueError("average works on snapshots; average covariances before this block")
        self._averager = Averager(self.music, self.average)
        # Snapshots can share a request only if they have the same job object.
        self._job_for = lru_cache(16)(self._make_job)
        job = self._make_job(self.music, spectrum=False)
        self._pipeline = Pipeline(
            endpoint, job, on_failure, timeout_s, encoding, keys, threads=self.music.threads
        )
        weakref.finalize(self, self._pipeline.close).atexit = False  # type: ignore[misc]
        self._owed: deque[Batch] = deque()
        self._ready: deque[Result] = deque()
        self._unfinished = False
        self._backend, self._rate_hz = "", 0.0
        self._counted = time.monotonic(), 0
        self._published: dict[str, Any] = {}
        self.message_output("status")

    @property
    def status(self) -> dict[str, Any]:
        """What the status port publishes."""
        peers = self._pipeline.peers
        trips_s = [peer.rtt_s for peer in peers if not peer.cause and not math.isnan(peer.rtt_s)]
        return {
            "state": self._pipeline.state,
            "backend": self._backend,
            "rate_hz": self._rate_hz,
            "rtt_s": max(trips_s, default=math.nan),
            "fallbacks": self._pipeline.fallbacks,
            "endpoint": ", ".join(peer.channel.name for peer in peers),
            "cause": "; ".join(peer.cause for peer in peers if peer.cause),
        }

    def check(self, music: Music) -> None:
        self._pipeline.check(self._make_job(music, spectrum=False))

    def close(self) -> None:
        """Hangs up on AMD's board, which ends its program. Other endpoints close on stopping."""
        self._pipeline.close()

    def on_start(self) -> None:
        # With new buffers it is a new stream, and GNU Radio has dropped what the old ones held.
        if self._unfinished and not self.gateway.nitems_read(0):
            self._pipeline.clear()
            self._owed.clear()
            self._ready.clear()
        self._counted = time.monotonic(), self._pipeline.delivered

    def on_stop(self) -> None:
        self._unfinished = bool(self._owed or self._pipeline.failure)
        self._pipeline.rest()

    def forecast(self, noutput_items: int, ninputs: int) -> list[int]:
        """Needing no input while results are owed is what lets a finite stream drain."""
        return [0 if self._owed else 1] * ninputs

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        if not self._ready:
            room = self._pipeline.room if output_items or not self._owed else 0
            if taking := min(room, len(input_items[0])):
                batch = self.take(input_items[0][:taking], output_items)
                self._submit(batch)
                if output_items:
                    self.gateway.consume_each(len(batch))
            try:
                wait_s = 0 if taking else WAIT_S if room else FULL_WAIT_S
                self._ready.extend(answer.result for answer in self._pipeline.poll(wait_s))
            finally:
                self._update_status()
        done = self._deliver(output_items)
        if not output_items:
            # GNU Radio ends a sink as soon as its input is gone, so that stays until answered.
            self.gateway.consume_each(done)
        return done

    def _make_job(self, music: Music, spectrum: bool, members: int = 1) -> Job:
        if self.average == 1:
            return Job.of(music, self.num_samples, spectrum, self.covariance_input)
        samples = max(1, self.num_samples - music.delay_span)  # windows come aligned and cropped
        return Job.of(music.aligned, members * samples, spectrum, covariance=True)

    def _submit(self, batch: Batch) -> None:
        spectrum = batch.spectrum or self._pipeline.always_has_spectra
        if self.average == 1:
            self._pipeline.submit(self._job_for(batch.music, spectrum), batch.x.copy())
        else:
            # A window spans requests and servers, so it is summed here.
            if batch.restart or not batch.first:
                self._averager.reset()
            self._averager.music = batch.music
            r, members = self._averager.windows(batch.x)
            cuts = np.flatnonzero(np.diff(members)) + 1
            for run, count in zip(np.split(r, cuts), members[[0, *cuts]], strict=True):
                self._pipeline.submit(self._job_for(batch.music, spectrum, int(count)), run)
        self._owed.append(replace(batch, x=np.empty(0, np.complex64)))

    def _deliver(self, output_items: Buffers) -> int:
        done, room = 0, len(output_items[0]) if output_items else sys.maxsize
        while self._ready and done < room:
            count = min(len(self._owed[0]), len(self._ready[0]), room - done)
            batch, result = _pop(self._owed, count), _pop(self._ready, count)
            if len(output_items) > 1 and not result.spectrum.shape[1]:
                # The port was connected while these were under way.
                result.spectrum = np.ones((count, len(self.grid_deg)), np.float32)
            done += self.emit(batch, result, output_items, done)
        return done

    def _update_status(self) -> None:
        pipeline, now_s, (then_s, before) = self._pipeline, time.monotonic(), self._counted
        if self._ready:
            self._backend = str(self._ready[-1].backend[-1])
        due, last = now_s - then_s >= STATUS_INTERVAL_S, self._published
        if due or (not self._rate_hz and pipeline.delivered > before):
            self._rate_hz = (pipeline.delivered - before) / (now_s - then_s)
            self._counted = now_s, pipeline.delivered
        if self.is_connected("status") and (
            due
            or pipeline.state != last.get("state")
            or bool(self._backend) != bool(last["backend"])
            or pipeline.fallbacks > 1.1 * last["fallbacks"]
        ):
            self._published = self.status
            self.publish("status", to_pmt(self._published))


def _pop(queue: deque[Any], count: int) -> Any:
    """Takes the first `count` rows of the first entry."""
    head = queue.popleft()
    if len(head) == count:
        return head
    queue.appendleft(head[count:])
    return head[:count]
