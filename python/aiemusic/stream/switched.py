"""Cuts a switched stream into ordinary snapshots."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..dsp.music import Music
from ..dsp.switched import Switch, ToneExtension
from ..dsp.switched.edges import find_edges
from ..dsp.switched.one_channel import measure, moved_down, strongest_turns
from ..dsp.switched.plane_waves import MAX_ERROR_ANY_ARRAY, PlaneWaves
from ..dsp.switched.reference import with_reference
from ..dsp.switched.switch import ROUND_UP, Edges
from .chunk import Break, Chunk, Chunker, Samples
from .cutter import Cuts, Cutter
from .snapshots import Snapshots

REPORTS_A_BATCH = 16
# One choice of first antenna wins if all others leave this many times its misfit, or a good fit's.
DECISIVE, GOOD_FIT = 4.0, 0.015
LATENCY = 1 / 8  # of a dwell: a stream starts on the first antenna, or at most this long before it
COINCIDENCE = 0.01  # the chance under which a stream did not just happen to start with the pattern
LOST = (
    "the samples do not show which antenna is first; a longer dwell on one antenna does, unless "
    "its neighbour is in phase with it"
)
UNSURE = (
    "there is no signal, or it is too short, weak or wide for one switched channel; check the "
    "dwell and the settling, give more cycles, or add a reference channel"
)

Cut = tuple[Samples | None, float]  # snapshots, and the standard error of their phases
log = logging.getLogger("aiemusic")


class SwitchFramer(Cutter):
    """One switched channel in, or a fixed one and a switched one; snapshots of every antenna out.

    One channel gives a snapshot for each block of the switch's `cycles`, and two give as many as
    their samples fill. Where the antennas' phases cannot be told, a snapshot is all zeros, which
    the estimator flags.

    Args:
        switch: The pattern, which starts with the stream.
        num_samples: In a snapshot. A `ToneExtension` may have fewer.
        music: Of the array, which shows what error in phase puts a bearing 2 degrees off. Where
            even dwells fit a plane wave from only one starting antenna, that is taken as the first.
        warn: Is told once of each cause of empty snapshots; by default the log is.
    """

    def __init__(
        self,
        switch: Switch | ToneExtension,
        num_samples: int = 128,
        music: Music | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        if not isinstance(switch, Switch | ToneExtension):
            raise ValueError(f"switch must be a Switch, such as Switch(4, 100), got {switch!r}")
        self.switch, self._waves = switch, music and PlaneWaves(music)
        self._warn, self._warned = warn or log.warning, set[str]()
        own = (
            min(switch.num_samples, num_samples)
            if isinstance(switch, ToneExtension)
            else num_samples
        )
        super().__init__(switch.num_elements, own)
        self._chunker = Chunker(switch.num_channels)
        # Half of each dwell may go on settling, and a cycle is lost at each block's start.
        if isinstance(switch, Switch) and switch.num_channels > 1:
            kept = int(switch.dwells.min()) - switch.most_settling(1)
            cycles = 2 + 2 * self.num_samples // kept
            self._block_samples = max(switch.block_samples, int(cycles * switch.cycle_samples))
        else:
            self._block_samples = switch.block_samples

    def feed(self, x: Chunk | ArrayLike) -> list[Snapshots]:
        """Takes a chunk, or complex (channels, any); gives the snapshots now complete."""
        return list(self.cut(x))

    def flush(self) -> list[Snapshots]:
        """Those of the last, shorter block, if it is half of one or the only one."""
        return list(self.cut_rest())

    def reset(self) -> None:
        super().reset()
        self._edges: Edges | None = None  # of the first antenna, counted from the stream's start
        self._has_gap = self._was_full = False

    def _restart(self, index: int) -> None:
        self._index, self._held, self._count = index, list[Samples](), 0

    def _feed(self, chunk: Chunk) -> Iterator[Cuts]:
        if chunk.breaks & Break.GAP:
            self._edges, self._has_gap = None, chunk.sample_index > 0
        self._held.append(chunk.samples.copy())
        self._count, self._step = self._count + len(chunk), chunk.step
        length = self._block_samples // chunk.step
        if self._count < length:
            return
        x, stop = np.concatenate(self._held, axis=1), self._count // length * length
        self._held, self._count = [x[:, stop:].copy()], self._count - stop
        batch = length * (REPORTS_A_BATCH if isinstance(self.switch, ToneExtension) else 1)
        for start in range(0, stop, batch):
            yield from self._cut_block(x[:, start : min(start + batch, stop)])

    def _flush(self) -> Iterator[Cuts]:
        held, count, self._held, self._count = self._held, self._count, [], 0
        is_short = self.count and count * self._step < self._block_samples / 2
        if count and not is_short and isinstance(self.switch, Switch):
            yield from self._cut_block(np.concatenate(held, axis=1))

    def _cut_block(self, x: Samples) -> Iterator[Cuts]:
        switch, shape = self.switch, (1, self.num_elements, self.num_samples)
        if isinstance(switch, ToneExtension):
            reports = x.reshape(-1, switch.block_samples)
            cut: Samples | str = switch.snapshots(reports)[..., -self.num_samples :]
        elif np.isfinite(x).all():
            cut = self._snapshots(switch, x)
        else:
            cut = np.full(shape, np.nan, np.complex64)
        # One empty block is no cause to warn, since a signal may end or change within it.
        was_full, self._was_full = self._was_full, not isinstance(cut, str)
        if isinstance(cut, str):
            if not was_full and cut not in self._warned:
                self._warned.add(cut)
                self._warn(f"some snapshots are left empty: {cut}")
            cut = np.zeros(shape, np.complex64)
        if len(cut):
            starts = self._index + np.arange(len(cut)) * x.shape[1] // len(cut)
            yield np.ascontiguousarray(cut), starts, np.zeros(len(cut), np.int64)
        self._index += x.shape[1]

    def _snapshots(self, switch: Switch, x: Samples) -> Samples | str:
        """Those of one block, or the reason why there are none."""
        dwell = int(switch.dwells.min() / self._step)
        if dwell < 1:
            raise ValueError(f"a dwell must outlast the decimation by {self._step}; widen the band")
        if x.shape[1] < 3 * switch.cycle_samples / self._step:
            return UNSURE
        has_reference = switch.num_channels > 1
        turns = 0.0 if has_reference else strongest_turns(x[0], dwell)
        z = x if has_reference else moved_down(x[0], turns)[None]
        if (seen := find_edges(switch, z, self._step, self._edges)) is None:
            return UNSURE
        seen = seen.later(self._index)

        def cut(edges: Edges, doubt: float = 0.0) -> Cut:
            dwells = switch.settled(edges.later(-self._index), x.shape[1], self._step)
            if has_reference:
                return with_reference(switch, x, *dwells, self.num_samples), doubt**0.5
            found = measure(switch, x[0], z[0], turns, dwells, doubt)
            return (
                (found.snapshot(self.num_samples)[None], found.error) if found else (None, np.nan)
            )

        if seen.is_clear:
            self._edges = self._first_edge(switch, seen, cut)
        snapshots, error = cut(self._edges, seen.doubt) if self._edges else cut(seen, seen.blind)
        if snapshots is None:
            return UNSURE
        # With a reference, the noise is each snapshot's own, and shows in its error bar.
        waves = None if has_reference else self._waves
        most_error = waves.most_error(snapshots) if waves else MAX_ERROR_ANY_ARRAY
        if error < most_error * self.num_elements**0.5:
            return snapshots
        return LOST if seen.is_clear and not self._edges else UNSURE

    def _first_edge(self, switch: Switch, seen: Edges, cut: Callable[[Edges], Cut]) -> Edges | None:
        """The edge that is the first antenna's, if that can be told."""
        choices, cycle = [seen.later(k) for k in seen.shifts], switch.cycle_samples / self._step
        dwell, start = switch.dwells.min() / self._step, switch.starts[0] / self._step
        latest = start + LATENCY * dwell + ROUND_UP
        if self._edges:
            latest = self._edges.onset + dwell / 2
        earlier = [(latest - edges.onset) % cycle for edges in choices]
        counted = choices[np.argmin(earlier)]
        if self._edges or len(choices) == 1:
            return counted
        if self._waves:
            misfits = np.array([self._waves.misfit(*cut(edges)) for edges in choices])
            best, second = np.sort(misfits)[:2]
            if np.isfinite(misfits).all() and second > DECISIVE * max(best, GOOD_FIT):
                return choices[misfits.argmin()]
        if switch.is_even:
            # An edge may truly begin a width before it shows, or as late as its middle. If that
            # spans the latest onset, it is either antenna's, unless the stream's start is in it.
            is_sure = min(seen.width / 2, LATENCY * dwell) <= min(earlier) <= dwell - seen.width + 1
        else:
            # Uneven dwells may start anywhere, so only a start at the very edge tells anything.
            is_sure = 2 * abs(latest - min(earlier) - start) + seen.width + 1 < COINCIDENCE * cycle
        return counted if is_sure and not self._has_gap else None
