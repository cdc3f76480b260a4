"""The text files that AMD's simulators write for an output PLIO.

Both give a line of numbers for each word. The AIE simulator puts a line such as "T 32960 ns" before
each, and either may put "TLAST" before the last word of a buffer.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TIME = re.compile(r"T\s+(\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*([fpnum]?)s")
_UNIT_S = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}


class Recorded(NamedTuple):
    values: NDArray[np.float64]
    times_s: NDArray[np.float64]  # when each value left the port; NaN if the file does not say

    def interval_s(self, iterations: int) -> float:
        """The mean time between the starts of the port's buffers; NaN if there is no telling."""
        if iterations < 2:
            return np.nan
        starts_s = self.times_s.reshape(iterations, -1)[:, 0]
        return float(starts_s[-1] - starts_s[0]) / (iterations - 1)


def read(path: Path) -> Recorded:
    values: list[float] = []
    times_s: list[float] = []
    now_s = np.nan
    for number, text in enumerate(path.read_text(errors="replace").splitlines(), 1):
        line = text.strip()
        if time := _TIME.fullmatch(line):
            now_s = float(time[1]) * _UNIT_S[time[2]]
        elif line != "TLAST":
            try:
                values += map(float, line.split())
            except ValueError:
                raise ValueError(
                    f"{path}, line {number}: expected numbers, a time or TLAST, got {line[:60]!r}"
                ) from None
            times_s += [now_s] * (len(values) - len(times_s))
    return Recorded(np.array(values), np.array(times_s))
