"""One batch on its way through AMD's board: what is safe to send, and what comes back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Answer, Timing
from ...backends.job import Job
from ...dsp.result import Status
from . import frames
from .gains import GainCorrection
from .readout import read_out

PEAK = 64.0  # the board's rotation fails below an amplitude of 0.01 and above 1e8
MIN_EIGENVALUE_RATIO = 1e-11  # its float32 QR meets a zero column not far below this


def condition(x: NDArray[np.complex64]) -> tuple[NDArray[np.complex64], NDArray[np.bool_]]:
    """The snapshots that the board can take, scaled into its range, and which ones those are.

    It divides by column norms unguarded, and can hang on anything short of full rank.
    """
    peaks = np.abs(x.view(np.float32)).max(axis=(1, 2)).astype(float)
    safe = np.isfinite(peaks) & (peaks > 0)
    scaled = x[safe] * (PEAK / peaks[safe])[:, None, None]
    values = np.linalg.eigvalsh(scaled @ scaled.conj().swapaxes(1, 2))
    full_rank = values[:, 0] > MIN_EIGENVALUE_RATIO * values[:, -1]
    safe[safe] = full_rank
    return scaled[full_rank].astype(np.complex64), safe


class Exchange:
    def __init__(self, request_id: int, job: Job, x: NDArray[Any], first_sequence: int) -> None:
        self.request_id, self._job, self._x = request_id, job, x
        self._correction = GainCorrection(job)
        self.snapshots, self._sent = condition(self._correction.apply(x))
        self._first = first_sequence
        self._responses = np.zeros(len(self.snapshots), frames.RESPONSE)
        self._missing = np.ones(len(self.snapshots), bool)

    @property
    def complete(self) -> bool:
        return not self._missing.any()

    def accept(self, responses: frames.Records) -> None:
        """Files responses by sequence number. Those of earlier batches are repeats."""
        wanted = self._first + np.arange(len(self._missing))
        ours = responses[np.isin(responses["header"]["sequence"], wanted)]
        rows = ours["header"]["sequence"].astype(int) - self._first
        self._responses[rows], self._missing[rows] = ours, False

    def answer(self, falls_back: bool) -> Answer:
        job, held = self._job, ~self._sent
        result = job.blank(len(held), "amd")
        result[self._sent] = read_out(self._responses["spectrum"].real, job)
        if held.any():
            local = job.music().estimate(self._x[held], job.spectrum)
            result.status[held] = local.status | np.uint32(Status.PARTIAL | Status.UNRESOLVED)
            result.channel_status[held] = local.channel_status
        self._correction.amend(result)
        if held.any() and falls_back:
            local.status |= np.uint32(Status.FALLBACK)
            result[held] = local
        # For a lone snapshot the board's figure is neither a rate nor a latency.
        if len(self._responses) < 2:
            return Answer(result, Timing(float("nan")))
        header = self._responses["header"][0]
        modelled = bool(header["timing_kind"] == frames.MODELLED_TIMING)
        return Answer(result, Timing(1e-9 * float(header["time_ns"]), modelled))
