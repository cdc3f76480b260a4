"""Which antenna a switch is on at each sample, and where in a stream its edges lie."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..checks import finite, whole_number
from ..geometry import MAX_ELEMENTS

Samples = NDArray[np.complex64]
Indices = NDArray[np.int64]
LEAST_CYCLES, LEAST_BLOCK_SAMPLES, MAX_BLOCK_SAMPLES = 16, 1 << 14, 1 << 25
# An edge stands out if it is this many times the usual change, over the number of visits. Noise has
# about one degree of freedom a visit.
STANDS_OUT = 60.0
CLEAR = 5.0  # times that again, and no longer window is tried
CLEARER = 2.0  # times as clear as the last, and an edge takes its place
SETTLED = 0.001  # of an edge's change in phase, squared: a sample that changes less has settled
# A signal's own changes in frequency are taken out by a running median over so many samples: the
# first leaves a slow edge whole, and the second follows fast FM.
TREND_SAMPLES = 96, 24
IN_PHASE = 0.1  # radians: antennas are in phase if an edge this large would have shown
RINGING, MOST_GUARD = 3, 12  # samples to each side of an edge that is not sharp
MOST_CYCLES = 256  # of a block, that are searched for edges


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
    first: float  # the sample at which some cycle's first dwell is dropped from
    settle_samples: int
    onset: float | None  # where the switch itself is; None if the antennas are all in phase
    shifts: tuple[float, ...] = (0,)  # by which the pattern may lie later, for all that they show
    hidden: float = 0.0  # if none was seen, the square of a step in phase that would have been

    def later(self, samples: float) -> Edges:
        return self._replace(first=self.first + samples, onset=(self.onset or 0) + samples)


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

    def find_edges(self, z: Samples, step: int) -> Edges | None:
        """Where the edges lie, in samples of `z`, each `step` of the switch's; None if hidden.

        The phase of `z` moves evenly within a dwell, and jumps between them in the same way in
        every cycle. It is compared over ever longer windows, until the jumps stand clear.
        """
        cycle, shortest = self.cycle_samples / step, int(self.dwells.min() / step)
        count, span = min(int(len(z) / cycle) - 2, MOST_CYCLES), math.ceil(cycle)
        starts = (np.arange(1, count + 1) * cycle).round().astype(int)
        places = np.arange(math.ceil(self.dwells[0] / step) if self.is_even else span)
        # The pattern is hardest to place where it puts one edge on another.
        offsets = (self.starts - self.starts[0]) / step
        shifts = np.subtract.outer(offsets, offsets).ravel() % cycle
        shifts = shifts[np.unique(_nearest(shifts, cycle), return_index=True)[1]]
        edges, shifted = (_nearest(np.add.outer(by, offsets), cycle) for by in (places, shifts))
        if len(places) == 1:  # every sample is an edge
            return Edges(0, 0, 0, tuple(shifts))
        found, clearest, reach = None, 1.0, np.arange(-(shortest // 4), shortest // 4 + 1)
        hidden = IN_PHASE**2
        for window, changes, scatter in _changes(z, starts, span, shortest):
            if window > 1 and clearest > CLEAR:
                break
            profile = np.mean(changes[edges] ** 2, axis=1)
            # A short dwell has too few places to show what is usual, but the cycles' scatter does.
            floor = max(np.sort(profile)[(len(places) - 1) // 2], scatter * (shortest < 16))
            least, peak = (floor + 1e-9) * (1 + STANDS_OUT / len(offsets)), int(profile.argmax())
            if profile[peak] / least > clearest * (CLEARER if clearest > 1 else 1):
                clearest, level = profile[peak] / least, max(SETTLED * profile[peak], least / 2)
                moving = reach[profile[(peak + reach) % len(places)] >= level]
                runs = np.split(moving, 1 + np.flatnonzero(np.diff(moving) > MOST_GUARD + window))
                first, last = next(run[[0, -1]] for run in runs if 0 in run)
                # The ends of a slow edge are under the noise, so more is dropped.
                width = int(last - first)
                guard = min(1 + 2 * width, RINGING + width // 2, MOST_GUARD, shortest // 8)
                settle = min(width + 2 * guard + (guard > 0), shortest // 2)
                # Antennas that are in phase make no step, so several shifts may fit as well.
                across = width + guard // 2 * 2 + 1
                phase = np.resize(np.roll(changes, 1 + guard // 2 - peak - first), span + across)
                steps = (phase.cumsum()[across:] - phase.cumsum()[:-across]) / window
                fits = np.mean(steps[shifted] ** 2, axis=1)
                chance = max(least, np.median(steps**2) * STANDS_OUT / len(offsets))
                alike = tuple(shifts[self.is_even | (fits > fits.max() - chance)])
                onset = peak + min(first + window - 1, 0)
                found = Edges(peak + first - guard, settle, onset, alike)
            elif clearest == 1 and least < hidden and window >= min(4, shortest // 16):
                hidden = least
                found = Edges(self.starts[0] / step, shortest // 8, None, hidden=hidden)
        return found

    def settled(self, edges: Edges, num_samples: int, step: int) -> tuple[Indices, Indices]:
        """Where each dwell's settled samples start and stop, (cycles, visits), in whole cycles."""
        cycle, settle = self.cycle_samples / step, edges.settle_samples
        if self.settle_samples is not None:
            settle = max(settle, -(-self.settle_samples // step))
        first = (edges.first + settle) % cycle - settle
        cycles = first + cycle * np.arange(int((num_samples - first) / cycle))
        starts = np.add.outer(cycles, (self.starts - self.starts[0]) / step)
        stops = starts + self.dwells / step
        return starts.round().astype(int) + settle, stops.round().astype(int)


def _nearest(samples: NDArray[np.float64], cycle: float) -> Indices:
    """Their places in a cycle. Halves go down, so that rounding errors cannot part equal ones."""
    return ((samples + 0.49) % cycle).astype(int)


def _changes(
    z: Samples, starts: Indices, span: int, shortest: int
) -> Iterator[tuple[int, NDArray[np.float64], float]]:
    """Ever longer windows, with the change in phase at each place in a cycle, and its variance."""
    sums = np.r_[0, np.cumsum(z[: starts[-1] + span + shortest], dtype=complex)]
    for window in 4 ** np.arange(int(math.log(max(shortest / 4, 1), 4)) + 1):
        own = (sums[window:] - sums[:-window]).astype(np.complex64)
        turns = sliding_window_view(own[window:] * own[:-window].conj(), span)[starts - window]
        mean = turns.sum(axis=0) / (np.abs(turns).sum(axis=0) + 1e-30)
        usual = np.median(mean.real) + 1j * np.median(mean.imag)
        if abs(usual) ** 2 * len(starts) < 1:  # no signal stands out of the noise in this window
            continue
        changes, scatter = np.angle(mean * np.conj(usual)), (1 - min(abs(usual), 1)) / len(starts)
        lengths = [n for n in dict.fromkeys(np.minimum(TREND_SAMPLES, shortest)) if n >= 8 * window]
        for trend in [_running_median(changes, length) for length in lengths] or [0 * changes]:
            yield int(window), np.abs(mean) * (changes - trend), scatter


def _running_median(values: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    """Of values that repeat. It is taken every eighth of its length, and interpolated."""
    stride, every = max(length // 8, 1), np.arange(len(values))
    around = np.add.outer(every[::stride], np.arange(length) - length // 2) % len(values)
    middle = np.sort(values[around])[:, (length - 1) // 2 : length // 2 + 1].mean(axis=1)
    return np.interp(every, every[::stride], middle, period=len(values))
