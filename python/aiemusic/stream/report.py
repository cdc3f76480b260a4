"""Results together with where in the stream they came from."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dsp.result import Result


@dataclass
class Report:
    """A `Result` and, for each of its rows, when and at what frequency. NaN is unknown."""

    result: Result
    snapshot: NDArray[np.int64]  # counts snapshots from 0; sub-bands of one share it
    sample_index: NDArray[np.int64]  # of the snapshot's first sample
    time_s: NDArray[np.float64]  # of that sample: from rx_time, else since the stream began
    freq_hz: NDArray[np.float64]  # the carrier, or the sub-band's centre
    width_s: NDArray[np.float64]  # of the pulse, when the framer is triggered

    def __len__(self) -> int:
        return len(self.result)

    def __getitem__(self, rows: Any) -> Report:
        """The rows picked by a slice, a mask or a list of indices."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return Report(*(getattr(self, f.name)[rows] for f in fields(self)))
