"""Snapshots together with where in the stream they were cut."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.result import Result
from .chunk import Break, Chunk, Samples
from .clock import seconds
from .report import Report


@dataclass
class Snapshots:
    """Snapshots in order, with no gap or retune among them."""

    x: Samples  # (count, num_elements, num_samples)
    sample_index: NDArray[np.int64]  # (count,): of each one's first sample, as the source counts
    width_samples: NDArray[np.int64]  # (count,): of a pulse, in samples of `x`; else 0
    origin: Chunk  # the chunk that completed them, for its clock; its samples may be gone
    first: int = 0  # the first one's number in the stream
    breaks: Break = Break.NONE  # before the first

    def __len__(self) -> int:
        return len(self.sample_index)

    def __getitem__(self, rows: slice) -> Snapshots:
        start = rows.indices(len(self))[0]
        return replace(
            self,
            x=self.x[rows],
            sample_index=self.sample_index[rows],
            width_samples=self.width_samples[rows],
            first=self.first + start,
            breaks=Break.NONE if start else self.breaks,
        )

    def report(self, result: Result, freq_hz: float, rows: Any = ...) -> Report:
        """Stamps a result. `rows` gives the snapshot of each of its rows, unless they pair off."""
        origin, count = self.origin, len(result)
        index, widths = self.sample_index[rows], self.width_samples[rows]
        time_ns = origin.clock.times_ns_of(index)
        return Report(
            result,
            np.arange(self.first, self.first + len(self))[rows],
            index,
            seconds(time_ns),
            np.full(count, freq_hz),
            np.where(widths, widths / origin.samp_rate, math.nan),
            time_ns,
            np.full(count, origin.heading_deg),
            span_samples=np.where(widths, widths, self.x.shape[2]) * origin.step,
        )
