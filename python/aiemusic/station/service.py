"""A running station: its flowgraph in threads, and all else on one event loop."""

import asyncio
import heapq
import json
import signal
import threading
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import Any

from ..blocks.runner import run
from ..emitters.pulses.words import PulseWords
from .config import Config, naming
from .flowgraph import Flowgraph
from .history import History, Row
from .monitor import plain
from .peers import OtherStation
from .tak import TakSender
from .views import Places, health, verdict

API_VERSION = 1
TICK_S = 0.25  # between two commits, and between two states for the page
SPECTRUM_S = 0.1
LISTED = 100  # the page shows so many emitters, the most lately heard
BACKLOG = 8  # messages for one client; older ones are dropped


class Feed:
    """Messages for any number of clients, of whom a slow one misses some."""

    def __init__(self) -> None:
        self.queues: set[asyncio.Queue[str | bytes]] = set()

    def send(self, message: str | bytes) -> None:
        for queue in self.queues:
            if queue.qsize() >= BACKLOG:
                queue.get_nowait()
            queue.put_nowait(message)


class RunningSite:
    def __init__(self, config: Config) -> None:
        self.config, self.graph = config, Flowgraph(config)
        with naming("history.path"):
            self.history = History(**vars(config.history))
        self.places = Places(self.graph)
        self.peers = [OtherStation(peer, config.name, self.graph.cross) for peer in config.stations]
        self.tak = config.tak.url and TakSender(config.tak.url, config.name, self.places)
        self.live, self.audio = Feed(), Feed()
        self._has_ended, self._logging = False, threading.Lock()

    async def run(self) -> None:
        """Until Ctrl-C or SIGTERM. Raises whatever ends the flowgraph, or any other part."""
        loop, stop, stopping = asyncio.get_running_loop(), threading.Event(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stopping.set)

        def play(sound: bytes) -> None:
            if self.audio.queues:
                loop.call_soon_threadsafe(self.audio.send, sound)

        self.graph.speaker.play = play
        flowing = loop.run_in_executor(None, run, self.graph.top, None, stop.is_set)
        parts: list[Coroutine[Any, Any, Any]] = [
            stopping.wait(),
            self._outlive(flowing),
            self._show(),
            *map(_repeat, (self._log, self.graph.scan, self.places.update)),
            *(part.run() for part in [*self.peers, self.tak] if part),
        ]
        tasks = [asyncio.create_task(part) for part in parts]
        with closing(self.history):
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            stop.set()
            await asyncio.gather(flowing, *tasks, return_exceptions=True)
            self._log()
        done.pop().result()

    def state(self) -> Row:
        graph, monitor = self.graph, self.graph.monitor
        checks, time_s = health(graph, self._has_ended), monitor.now_s + monitor.epoch_s
        listed = monitor.rows.copy().values()
        latest = heapq.nlargest(LISTED, listed, lambda r: (r.emitter == graph.followed, r.last_ns))
        rows = [monitor.described(row) | plain({"age_s": monitor.age_s(row)}) for row in latest]
        links = [("History", self.history), ("TAK", self.tak), *((p.name, p) for p in self.peers)]
        for name, part in links:
            if part:
                checks.append(verdict(name, "bad" if part.fault else "ok", part.fault or "Working"))
        return plain({"version": API_VERSION, "name": self.config.name, "time_s": time_s}) | {
            **monitor.pose,
            "broadside_deg": graph.radio.array.broadside_deg,
            "freq_hz": graph.freq_hz,
            "gain_db": graph.gain_db,
            "scan": graph.is_scanning if self.config.scan.freqs_hz else None,
            "can_calibrate": bool(graph.calibrator),
            "follow": graph.followed,
            "mode": graph.speaker.mode,
            "audio_rate": graph.speaker.rate,
            "health": checks,
            "emitters": rows,
            "fixes": self.places.fixes,
            "doubts": self.places.doubts,
            "others": [plain(s.to_dict()) for p in self.peers for s in p.sightings],
        }

    async def _outlive(self, flowing: asyncio.Future[None]) -> None:
        """When a recording ends, what it held stays on show."""
        await asyncio.shield(flowing)
        if self.config.source.kind != "recording":
            raise RuntimeError("the radio has stopped")
        self._has_ended = True
        await asyncio.Future()

    async def _show(self) -> None:
        """Each message is made once, however many are watching."""
        loop, shown, state_s = asyncio.get_running_loop(), None, 0.0
        while True:
            await asyncio.sleep(SPECTRUM_S / 2)
            if not self.live.queues:
                continue
            if shown is not (shown := self.graph.monitor.tuning) and shown:
                self.live.send(json.dumps({"spectrum": self.graph.monitor.spectrum()}))
            if loop.time() - state_s >= TICK_S:
                self.live.send(json.dumps({"state": self.state()}))
                state_s = loop.time()

    def _log(self) -> None:
        """What is still on the air is written too, so a crash loses only the last moment of it."""
        graph, monitor = self.graph, self.graph.monitor
        with self._logging:
            if monitor.tuning:
                ongoing, words = graph.survey.ongoing, monitor.take_words()
                graph.follow()
                self.history.write(monitor.transmissions(PulseWords.concatenate([words, ongoing])))


async def _repeat(job: Callable[[], None]) -> None:
    """In a thread, since it may wait for a disk, a radio or a block."""
    while True:
        await asyncio.gather(asyncio.to_thread(job), asyncio.sleep(TICK_S))
