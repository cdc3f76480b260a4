"""A whole station in its own process, in a car on a busy band, with browsers and a listener."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import count
from operator import xor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import numpy as np

from ...dsp.geometry import Array
from ...dsp.scene import Emitter, Scene

RATE, CARRIER_HZ, BROWSERS = 2_400_000, 433e6, 3
ARRAY = Array.uca(5, 0.2, CARRIER_HZ)
SITE = f"""
version = 1
array = {{ elements = 5, radius_m = 0.2 }}
[source]
kind = "recording"
path = "band.raw"
datatype = "ci8"
repeat = true
samp_rate = {RATE}
freq_hz = {CARRIER_HZ}
[position]
gps = "tcp://127.0.0.1:%d"
"""
NORTH_MINUTES_S = 0.008  # 15 m/s
QUIET_S = 3  # before the first newcomer; another follows each second


def measure(num_emitters: int = 30, num_new: int = 5, seconds: float = 40) -> dict[str, Any]:
    crowd = [
        Emitter(12.0 * k - 175, -5, 70e3 * (k - 14.5), "fm", bandwidth_hz=8e3)
        for k in range(num_emitters)
    ]
    new = [Emitter(50.0 * k, -5, 70e3 * (k + 1), "fm", bandwidth_hz=8e3) for k in range(num_new)]
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as gps:
        threading.Thread(target=_drive, args=[gps], daemon=True).start()
        _record(Path(folder, "band.raw"), crowd, new)
        Path(folder, "site.toml").write_text(SITE % gps.getsockname()[1])
        command = [sys.executable, "-m", "gnuradio.aiemusic", "station", "site.toml"]
        command += ["--bind", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                url = process.stdout.readline().removeprefix("serving ").strip()
                return asyncio.run(_watch(url, process.pid, crowd, new, seconds))
            finally:
                process.terminate()


def table(figures: dict[str, Any]) -> Iterator[str]:
    yield f"In a car: 5 antennas at 2.4 MS/s, {figures['emitters']} emitters, {BROWSERS} browsers"
    yield "  {cores:.2f} of a core, at {of_real_time:.2f} of real time".format(**figures)
    yield "  a new emitter shows in {:.2f} s at the most".format(max(figures["delays_s"]))
    yield "  memory {early_mb:.0f} MB half way, and {late_mb:.0f} MB at the end".format(**figures)


def _drive(gps: socket.socket) -> None:
    """A GPS on a road to the north. The emitters keep their azimuths, as distant ones would."""
    with suppress(OSError), gps.accept()[0] as link:
        for second in count():
            now, minutes = time.gmtime(), second * NORTH_MINUTES_S % 60
            body = time.strftime(f"GPRMC,%H%M%S,A,52{minutes:07.4f},N,00500.0,E,29,0,%d%m%y,,", now)
            link.sendall(f"${body}*{reduce(xor, body.encode()):02X}\r\n".encode())
            time.sleep(1)


def _record(path: Path, crowd: list[Emitter], new: list[Emitter]) -> None:
    """The crowd's one second is used again and again, since simulating it takes long."""
    x = Scene(ARRAY, crowd, RATE).samples(RATE)
    with path.open("wb") as file:
        for newcomer in [None] * QUIET_S + [*new]:
            more = Scene(ARRAY, [newcomer], RATE, noise=False).samples(RATE) if newcomer else 0
            pairs = np.ascontiguousarray((x + more).T).view(np.float32)
            np.rint(8 * pairs).clip(-127, 127).astype(np.int8).tofile(file)


async def _watch(
    url: str, pid: int, crowd: list[Emitter], new: list[Emitter], seconds: float
) -> dict[str, Any]:
    """Delays count from the printing of the address, which is just before the first sample."""
    began_s, shown_s = time.monotonic(), dict[int, float]()
    state: dict[str, Any] = {}

    async def browse(feed: str) -> None:
        async with session.ws_connect(f"{url}api/{feed}") as link:
            async for message in link:
                if feed == "live":
                    state.update(json.loads(message.data).get("state", {}))
                    for k, emitter in enumerate(new):
                        if k not in shown_s and _is_listed(emitter, state):
                            shown_s[k] = time.monotonic() - began_s - QUIET_S - k

    async def use_after(wait_s: float) -> tuple[float, float, float, float]:
        """The clock, the stream's time, the processor's, and the resident megabytes."""
        for _ in range(round(wait_s / 1.5)):
            await asyncio.sleep(1.5)
            for _ in range(BROWSERS):
                await (await session.get(f"{url}api/map")).read()
        stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        cpu_s = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
        resident_mb = int(stat[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
        return time.monotonic(), state["time_s"], cpu_s, resident_mb

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        browsers = [asyncio.create_task(browse(feed)) for feed in ["live"] * BROWSERS + ["audio"]]
        while not state.get("emitters"):
            await use_after(1.5)
        await session.post(f"{url}api/control", json={"follow": state["emitters"][0]["emitter"]})
        first, middle, last = [await use_after(wait_s) for wait_s in (0, seconds / 2, seconds / 2)]
        while len(shown_s) < len(new) and last[1] - first[1] < QUIET_S + len(new):
            last = await use_after(1.5)
        for browser in browsers:
            browser.cancel()
    if len(shown_s) < len(new) or not all(_is_listed(emitter, state) for emitter in crowd):
        raise RuntimeError("the station did not list every emitter at its bearing")
    wall_s, stream_s, cpu_s, _ = np.subtract(last, first).tolist()
    return {
        "emitters": len(crowd),
        "cores": cpu_s / min(wall_s, stream_s),
        "of_real_time": stream_s / wall_s,
        "delays_s": list(shown_s.values()),
        "early_mb": middle[-1],
        "late_mb": last[-1],
    }


def _is_listed(emitter: Emitter, state: dict[str, Any]) -> bool:
    return any(
        abs(row["freq_hz"] - CARRIER_HZ - emitter.freq_offset_hz) < 4e3
        and abs((row["azimuth_deg"] - emitter.azimuth_deg + 180) % 360 - 180) < 2
        for row in state.get("emitters", [])
    )
