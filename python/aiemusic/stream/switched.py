"""Cuts a switched stream into ordinary snapshots."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..dsp.music import Music
from ..dsp.response import Response
from ..dsp.switched import Switch, ToneExtension
from ..dsp.switched.one_channel import measure, moved_down, strongest_turns
from ..dsp.switched.reference import with_reference
from ..dsp.switched.settling import unsettled_beside
from ..dsp.switched.switch import Edges
from .chunk import Break, Chunk, Chunker, Samples
from .cutter import Cuts, Cutter
from .snapshots import Snapshots

REPORTS_A_BATCH = 16
MAX_ERROR = np.radians(3)  # of an antenna's phase: with more, no bearing is given
# One choice of first antenna wins if all others leave this many times its misfit, or a good fit's.
DECISIVE, GOOD_FIT = 4.0, 0.015
# A stream starts on the first antenna, or a receiver's latency before it: this share of a dwell,
# and this many samples, at most.
LATENCY_SHARE, LATENCY_SAMPLES = 1 / 8, 32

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
        music: Of the array. Where even dwells fit a plane wave from only one starting antenna,
            as a line's mostly do, that is taken as the first.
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
        self.switch, self._music = switch, music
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
            dwell = switch.dwells.min()
            kept = int(dwell - max(dwell // 2, switch.settle_samples or 0))
            cycles = 2 + 2 * self.num_samples // max(kept, 1)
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
        self._edges: Edges | None = None  # as last seen, counted from the stream's start
        self._is_lost = False

    def _restart(self, index: int) -> None:
        self._index, self._held, self._count = index, list[Samples](), 0

    def _feed(self, chunk: Chunk) -> Iterator[Cuts]:
        if chunk.breaks & Break.GAP:
            self._edges, self._is_lost = None, chunk.sample_index > 0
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
            cut: Samples | None = switch.snapshots(reports)[..., -self.num_samples :]
        elif np.isfinite(x).all():
            cut = self._snapshots(switch, x)
        else:
            cut = np.full(shape, np.nan, np.complex64)
        if cut is None:
            cut = np.zeros(shape, np.complex64)
            self._tell_why()
        if len(cut):
            starts = self._index + np.arange(len(cut)) * x.shape[1] // len(cut)
            yield np.ascontiguousarray(cut), starts, np.zeros(len(cut), np.int64)
        self._index += x.shape[1]

    def _snapshots(self, switch: Switch, x: Samples) -> Samples | None:
        dwell = int(switch.dwells.min() / self._step)
        if dwell < 1:
            raise ValueError(f"a dwell must outlast the decimation by {self._step}; widen the band")
        if x.shape[1] < 3 * switch.cycle_samples / self._step:
            return None
        has_reference = switch.num_channels > 1
        turns = 0.0 if has_reference else strongest_turns(x[0], dwell)
        z = x[1] * x[0].conj() if has_reference else moved_down(x[0], turns)
        seen = switch.find_edges(z, self._step)

        def cut(edges: Edges) -> Cut:
            edges = edges._replace(first=edges.first - self._index)
            starts, stops = switch.settled(edges, x.shape[1], self._step)
            if has_reference:
                error = unsettled_beside(x[0], z, starts, int((stops - starts).min()))
                return with_reference(switch, x, starts, stops, self.num_samples), error
            found = measure(switch, x[0], z, turns, (starts, stops), edges.hidden)
            return (
                (found.snapshot(self.num_samples)[None], found.error) if found else (None, np.nan)
            )

        if seen is not None and seen.onset is not None:
            self._follow(switch, seen.later(self._index), cut)
        if self._is_lost or not (edges := self._edges or seen):
            return None
        snapshots, error = cut(edges)
        return snapshots if error < MAX_ERROR else None

    def _follow(self, switch: Switch, seen: Edges, cut: Callable[[Edges], Cut]) -> None:
        """Takes the edge that is the first antenna's. Where several may be, it counts along."""
        choices, cycle = [seen.later(k) for k in seen.shifts], switch.cycle_samples / self._step
        dwell, onset = switch.dwells.min() / self._step, self._edges and self._edges.onset
        latest = switch.starts[0] / self._step + min(LATENCY_SHARE * dwell, LATENCY_SAMPLES) + 0.25
        latest = latest if onset is None else onset + dwell / 2
        earlier = [(latest - (edges.onset or 0)) % cycle for edges in choices]
        self._edges = choices[np.argmin(earlier)]
        if len(choices) == 1:
            self._is_lost = False
        elif onset is None or self._is_lost:
            # Uneven dwells may start anywhere, so only a start at the very edge tells anything.
            self._is_lost |= not switch.is_even and min(earlier) > 2 * LATENCY_SHARE * dwell + 1
            misfits = np.array([self._misfit(*cut(edges)) for edges in choices])
            best, second = np.sort(misfits)[:2]
            if np.isfinite(misfits).all() and second > DECISIVE * max(best, GOOD_FIT):
                self._edges, self._is_lost = choices[misfits.argmin()], False

    def _misfit(self, snapshots: Samples | None, error: float) -> float:
        """The share of the strongest signal that no plane wave explains; NaN is unknown."""
        if snapshots is None or (music := self._music) is None:
            return error**2
        response = Response(music.array, music.calibration)
        strongest = np.linalg.eigh(music.covariance(snapshots).sum(axis=0))[1][:, -1]
        waves = response(music.array.grid_deg(1024)) * response.gains
        shares = np.abs(waves.conj() @ strongest / np.linalg.norm(waves, axis=1)) ** 2
        return float(1 - shares.max() + error**2)

    def _tell_why(self) -> None:
        cause = (
            "the samples do not show which antenna is first; a longer dwell on one antenna "
            "does, unless its neighbour is in phase with it"
            if self._is_lost
            else "there is no signal, or it is too short, weak or wide for one switched channel; "
            "check the dwell and the settling, give more cycles, or add a reference channel"
        )
        if cause not in self._warned:
            self._warned.add(cause)
            self._warn(f"some snapshots are left empty: {cause}")
