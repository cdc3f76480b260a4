"""Bearings in every occupied sub-band of a band that arrives in a board's own fabric."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..backends.graph_stream import SimulatedFabric, StreamChanneliser
from ..dsp.checks import positive
from ..dsp.geometry import Array
from ..dsp.music import Music
from ..dsp.scene import Scene
from ..link.xrt import CHUNK_ITERATIONS, DEFAULT_ADDRESS, XrtBackend
from ..stream.report import Report
from .base import Block
from .idle import in_thread
from .messages import to_pmt
from .pace import Pace
from .reporter import Reporter
from .tuning import CalibrationSource

WAIT_S, RETRY_S = 0.1, 1.0


class board_source(Block):
    """Messages out: `results` and `detections` as `music_channeliser` gives them, and `gaps`.

    A time is the fabric's count of samples over `samp_rate`. The array, `calibration`,
    `masked_channels` and `sector_deg` are as for `Music`. No board has run the design.

    Args:
        endpoint: "xrt://host:port" for a board with a `stream` design, or "emulator".
        emitters: What the emulator's fabric hears, as for `array_source`.
        min_snr_db: A sub-band is occupied if its strongest source has this, at each element.
        keys: The client's folder from `aiemusic keygen`.
        timeout_s: When the board is this late, it warns and connects again.

    Attributes:
        snapshots_lost: So far, in the fabric, on the link or for want of time here.
    """

    def __init__(
        self,
        array: Array,
        samp_rate: float,
        endpoint: str = "emulator",
        *,
        emitters: Any = (),
        min_snr_db: float = 0.0,
        calibration: CalibrationSource = None,
        masked_channels: Sequence[int] = (),
        sector_deg: tuple[float, float] | None = None,
        keys: str | Path | None = None,
        timeout_s: float = 5.0,
        detection_rate_hz: float = 20.0,
    ) -> None:
        options: Any = {"masked_channels": masked_channels, "sector_deg": sector_deg}
        self.music = Music(array, calibration=calibration or None, **options)
        self.samp_rate, self._timeout_s = positive("samp_rate", samp_rate), timeout_s
        self._fabric: SimulatedFabric | XrtBackend
        name = str(endpoint).strip().lower()
        if name == "emulator":
            self._fabric = SimulatedFabric(Scene(array, emitters, samp_rate))
        elif name.startswith("xrt"):
            address = DEFAULT_ADDRESS if name == "xrt" else endpoint
            self._fabric = XrtBackend(address, keys, timeout_s)
        else:
            raise ValueError(f"endpoint must be emulator or xrt://host:port, got {endpoint!r}")
        self._bank = StreamChanneliser(self.music, samp_rate, 64, min_snr_db, self._fabric)
        super().__init__("board_source")
        self.reporter, self._pace = Reporter(self, detection_rate_hz), Pace(self, samp_rate)
        self.message_output("gaps")
        self.snapshots_lost, self._stopped = 0, in_thread(self, self._listen)

    def subscribe(self, callback: Callable[[Report], object], spectrum: bool = False) -> None:
        """Calls back with each report, on the block's thread. A stream has no spectra."""
        self.reporter.subscribe(callback, spectrum)

    def _listen(self) -> None:
        while not self._stopped.is_set():
            try:
                self._stream()
            except RuntimeError as error:
                self.warn(f"{error}; trying again", "lost")
            finally:
                self._fabric.close()
            self._stopped.wait(RETRY_S)

    def _stream(self) -> None:
        fabric, bank = self._fabric, self._bank
        fabric.connect()
        fabric.start_stream(bank.parameters())
        chunk_s = CHUNK_ITERATIONS * bank.shape.slices * bank.shape.num_samples / self.samp_rate
        heard_s = time.monotonic()
        while not self._stopped.is_set():
            # A receiver that is behind gets nothing more. A board then drops, and that is a gap.
            if self._is_congested():
                self._stopped.wait(0.001)
            elif isinstance(fabric, SimulatedFabric) and not self._pace.samples_due(
                fabric.position
            ):
                continue
            elif contents := fabric.packets(WAIT_S):
                self._hand_on(contents)
                heard_s = time.monotonic()
            elif time.monotonic() - heard_s > chunk_s + self._timeout_s:
                raise RuntimeError("the board is silent: check its cable, and its fabric's streams")

    def _hand_on(self, contents: bytes) -> None:
        report, gaps = self._bank.receive(contents)
        for gap in gaps:
            self.snapshots_lost += gap.snapshots_lost
            self.warn(
                f"the stream has a gap; {self.snapshots_lost} snapshots are lost so far", "gap"
            )
            self.publish("gaps", to_pmt(gap._asdict()))
        if report:
            self.reporter.log_faults(report.result, self.music)
            self.reporter.report(report, self.music, self._bank.frames, self.samp_rate)
