"""Which antenna a switch is on at each sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import finite, whole_number
from ..geometry import MAX_ELEMENTS

Samples = NDArray[np.complex64]
Indices = NDArray[np.int64]
Values = NDArray[np.float64]
Complex = NDArray[np.complex128]
LEAST_CYCLES, LEAST_BLOCK_SAMPLES, MAX_BLOCK_SAMPLES = 16, 1 << 14, 1 << 25
ROUND_UP = 0.49  # added to a time, so that it rounds to the next sample unless it is on one


def visited(pattern: int | Sequence[int]) -> NDArray[np.int64]:
    """The antennas in the order of their visits. A number N stands for 0 to N - 1."""
    if not np.ndim(pattern):
        return np.arange(whole_number("the number of antennas", pattern, 2, MAX_ELEMENTS))
    visits = [
        whole_number("an antenna", m, 0, MAX_ELEMENTS - 1) for m in np.asarray(pattern).tolist()
    ]
    if len(set(visits)) < 2 or len(set(visits)) <= max(visits):
        raise ValueError(
            f"the pattern must visit every antenna, two or more counted from 0, got {visits}"
        )
    return np.array(visits)


class Edges(NamedTuple):
    """Where a switch's edges lie in a stream. Errors are of the antennas' phases, squared."""

    onset: float  # the sample at which some cycle's first edge begins
    width: float  # the samples in which it is seen to settle
    guard: float  # those to drop as well, before and after
    is_clear: bool  # whether they surely lie there
    shifts: tuple[float, ...]  # by which the pattern may lie later, for all that they show
    doubt: float  # the error to expect, as they may lie elsewhere or last longer
    blind: float  # the error to expect if it is unknown which antenna is first

    def later(self, samples: float) -> Edges:
        return self._replace(onset=self.onset + samples)


class Switch:
    """A switch that visits the antennas in a fixed pattern, over and over.

    Args:
        pattern: The antenna of each visit, such as [0, 1, 0, 2]; or their number, for each in turn.
        dwell_samples: Of every visit, or of each. It may have a fraction.
        reference: Whether a fixed antenna's channel comes before the switched one.
        settle_samples: Dropped after each switch, at least. More are where the samples show it.
        cycles: Of the pattern, behind each measurement; by default 16, or 16,384 samples if more.
    """

    def __init__(
        self,
        pattern: int | Sequence[int],
        dwell_samples: float | Sequence[float],
        reference: bool = False,
        settle_samples: int | None = None,
        cycles: int | None = None,
    ) -> None:
        visits = visited(pattern)
        dwells = [finite("dwell_samples", d) for d in np.ravel(dwell_samples).tolist()]
        if len(dwells) not in (1, len(visits)) or min(dwells) < (least := 1 if reference else 2):
            raise ValueError(
                f"give one dwell, or one for each of the {len(visits)} visits, of 2 samples or "
                f"more (1 with a reference channel); got {dwell_samples!r}"
            )
        starts = np.cumsum([0, *np.broadcast_to(dwells, len(visits))])
        # Two visits in a row to one antenna are one longer visit.
        is_new = visits != np.roll(visits, 1)
        self.pattern, self.starts, self.cycle_samples = (
            visits[is_new],
            starts[:-1][is_new],
            starts[-1],
        )
        self.dwells = np.diff(self.starts, append=self.starts[0] + self.cycle_samples)
        self.num_elements, self.num_channels = int(visits.max()) + 1, 1 + bool(reference)
        if settle_samples is not None:
            whole_number("settle_samples", settle_samples, 0, int(self.dwells.min()) - least)
        self.settle_samples = settle_samples
        if cycles is None:
            cycles = max(LEAST_CYCLES, math.ceil(LEAST_BLOCK_SAMPLES / self.cycle_samples))
        # A block seldom starts with a cycle, so it is one longer.
        self.block_samples = math.ceil(
            (whole_number("cycles", cycles, 4, 1 << 24) + 1) * starts[-1]
        )
        whole_number("the samples in so many cycles", self.block_samples, 1, MAX_BLOCK_SAMPLES)

    @property
    def is_even(self) -> bool:
        """Whether all dwells are alike, so that the edges cannot show which antenna is first."""
        return not np.ptp(self.dwells) > 1e-6

    def most_settling(self, step: int) -> int:
        """How many samples of each dwell may be dropped, after a decimation by `step`."""
        return max(int(self.dwells.min() / step) // 2, -(-(self.settle_samples or 0) // step))

    def settled(self, edges: Edges, num_samples: int, step: int) -> tuple[Indices, Indices]:
        """Where each dwell's settled samples start and stop, (cycles, visits), in whole cycles."""
        cycle = self.cycle_samples / step
        settle = min(round(edges.width + 2 * edges.guard), self.most_settling(step))
        settle = max(settle, -(-(self.settle_samples or 0) // step))
        first = (edges.onset - edges.guard + settle) % cycle - settle
        cycles = first + cycle * np.arange(int((num_samples - first) / cycle))
        starts = np.add.outer(cycles, (self.starts - self.starts[0]) / step)
        stops = starts + self.dwells / step
        return starts.round().astype(int) + settle, stops.round().astype(int)
