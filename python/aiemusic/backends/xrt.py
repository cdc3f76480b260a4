"""Our design on a VCK190, through XRT. It has run only against a stand-in for that library."""

import logging
import re
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _aie  # type: ignore[attr-defined]
from ..dsp.geometry import Array
from ..dsp.settings import Settings
from . import graph_band, graph_bank
from .capabilities import Refusal
from .graph import GraphBackend
from .job import Job
from .ports import LANES, Floats, GraphShape

log = logging.getLogger("aiemusic.server")

# An xclbin does not say what its ports expect, so aie_design/Makefile puts that in its name.
DESIGN_NAME = re.compile(r"(plio|gmio|fabric)_([a-z][a-z0-9]*_\d+(?:x\d+)+)", re.A)
# With three chunks queued, the input stays further ahead than the pipeline is deep.
CHUNK_ITERATIONS = 16
CHUNK_BYTES = 1 << 22  # of input; a channeliser's iterations are so long that one or two will do
SELF_TEST_TOLERANCE_DEG = 0.1


class XrtBackend(GraphBackend):
    """`xclbin` defaults to the one music_*.xclbin in the working folder."""

    name = "xrt"
    modelled = False

    def __init__(
        self, xclbin: str | Path | None = None, device: int | str = 0, timeout_s: float | str = 0.5
    ) -> None:
        index = _number("device", device, int, 0, 255)
        limit_s = _number("timeout_s", timeout_s, float, 0.001, 3600)
        native = _native(index)
        path = _find_xclbin(xclbin)
        named = DESIGN_NAME.search(path.name.lower())
        shape = GraphShape.named(named[2]) if named else None
        if not named or not (shape or named[2] in _aie.DESIGNS):
            raise ValueError(
                f"the name of {path} must give its interface and shape, as the Makefile does: "
                "music_plio_line_8x128.xclbin"
            )
        interface, design = named.groups()
        super().__init__([design])
        self.is_fed_by_fabric = interface == "fabric"
        try:
            inputs, *rest = shape.layout if shape else _aie.Design(design).layout
            layout = [] if self.is_fed_by_fabric else inputs, *rest
            self._board = native.Board(
                index, str(path), layout, interface == "gmio", chunk_iterations(inputs), limit_s
            )
            if self.is_fed_by_fabric:
                return  # nothing can be sent to it, so there is no self-test
            if shape:
                self._test(shape)
            else:
                (graph_band if design == graph_band.DESIGN else graph_bank).self_test(self)
        except (RuntimeError, ValueError) as error:
            self.close()
            raise RuntimeError(f"{path} does not work as a {named[0]} design: {error}") from None
        log.info("%s passed its self-test on XRT %s", path, native.RELEASE)

    def run(
        self, design: str, parameters: Sequence[Floats], data: NDArray[Any], effort: Hashable = None
    ) -> tuple[list[Floats], float]:
        """The time is this host's, so it includes the copies, XRT's calls and the drain."""
        if self._board is None:
            raise RuntimeError("the xrt back end is closed")
        if self.is_fed_by_fabric and data.size:
            raise Refusal(
                "this design takes its samples from the fabric; see GraphChanneliser.receive"
            )
        began_s = time.perf_counter()
        outputs = self._board.process(parameters, data)
        return outputs, time.perf_counter() - began_s

    def close(self) -> None:
        self._board = None

    def _test(self, shape: GraphShape) -> None:
        """Gives every snapshot its own bearing, so that crossed lanes and stale data show.

        XRT does not program the array again with the xclbin that it already holds, so what a
        killed process left in the graph would shift every later answer.
        """
        true_deg = np.linspace(-60, 60, CHUNK_ITERATIONS * LANES)
        steps = np.pi * np.outer(np.sin(np.radians(true_deg)), np.arange(shape.num_elements))
        x = np.exp(1j * (steps[:, :, None] + np.arange(shape.block_samples))).astype(np.complex64)
        job = Job(Array.ula(shape.num_elements), shape.block_samples, Settings(1, joint_fit=False))
        found_deg = self.prepare(job)(x).result.azimuth_deg[:, 0]
        if wrong := np.count_nonzero(~(np.abs(found_deg - true_deg) < SELF_TEST_TOLERANCE_DEG)):
            raise RuntimeError(
                f"{wrong} of {len(x)} bearings in the self-test are wrong. "
                "If an earlier server was killed while it worked, reboot the board"
            )


def chunk_iterations(inputs: Sequence[tuple[str, int]]) -> int:
    return max(1, min(CHUNK_ITERATIONS, CHUNK_BYTES // sum(size for _, size in inputs)))


def _number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    with suppress(ValueError, TypeError):
        if low <= kind(value) <= high:
            return kind(value)
    raise ValueError(f"{name} must be a number from {low} to {high}, got {value!r}")


def _native(index: int) -> Any:
    advice = "The xrt back end runs on a VCK190; without one, use the emulator or cpu back end"
    try:
        from .. import _xrt  # type: ignore[attr-defined]
    except ImportError as error:
        raise RuntimeError(
            f"no device can be opened, because XRT is missing ({error}). Install libxrt-dev and "
            f"uuid-dev, and build again. {advice}"
        ) from None
    try:
        _xrt.require_device(index)
    except RuntimeError as error:
        raise RuntimeError(f"{error}. {advice}") from None
    return _xrt


def _find_xclbin(given: str | Path | None) -> Path:
    found = [Path(given).expanduser()] if given else sorted(Path.cwd().glob("music_*.xclbin"))
    if len(found) != 1:
        raise ValueError(
            f"{Path.cwd()} has {len(found)} files named music_*.xclbin; "
            "name one with --option xclbin=FILE"
        )
    if not found[0].is_file():
        raise ValueError(f"there is no file {found[0]}")
    return found[0]
