"""What the receiver adds to the signals: IQ images, clipping, DC offsets and narrow noise.

Each shows as a bearing, or spoils one. A glance at the result picks the snapshots that may hold
one; their samples are examined, mended where they can be, and estimated again.
"""

from __future__ import annotations

from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry import direction
from ..model import Model
from ..result import Result, Status
from .antennas import Antennas
from .balance import balanced
from .edits import (
    Run,
    add_bearing,
    drop_bearings,
    flag_bearings,
    in_parts,
    keep_health,
    strongest_db,
)
from .kernels import Kernels, Rows, Samples
from .limits import LIMITS
from .wide import NARROW_BAND

# What mending leaves of clipping, below the signal, by the share of the values on a rail.
CLIPPED_SHARES, DISTORTION_DB = (0.0, 0.01, 0.1, 0.5, 0.6, 0.8), (-60, -50, -42, -35, -24, -9)
DISTORTION_STEP_DB = 3  # snapshots within one such step share a pass
FAINT_ECHO = 0.03  # of the strongest: in a clipped snapshot, a fainter echo is distortion
SPLIT_FLOOR = 0.05  # a pass that is blind below this no longer splits a distorted signal
MIRROR_BEAMS = 0.1  # how near to its mirror image a tone must be, to count as another's image
KEPT_DB = 3.0  # a bearing that loses more has been taken for an image
LONE_SIGNAL = 100.0  # times the next eigenvalue: narrow noise does not stand out so far
ALL_IN_PHASE = 0.5  # of a response's power is common to its channels, if it may be an offset


class GhostCheck:
    """Wraps a pass, so that the receiver's own faults give no bearing, or a flagged one."""

    def __init__(self, model: Model, antennas: Antennas, kernels: Kernels) -> None:
        self._model, self._antennas, self._kernels = model, antennas, kernels
        self._mends = model.settings.joint_fit  # textbook MUSIC only gets the flags
        self._drops = self._mends and not isinstance(model.settings.num_sources, int)

    def estimate(self, x: Samples, run: Run) -> Result:
        result = run(x)
        reasons = self._kernels.glance(x, result)
        if reasons is not None:
            for rows in in_parts(x, reasons.nonzero()[0]):
                if examined := self._kernels.examine(x, rows, reasons[rows]):
                    self._act(x, run, result, rows, *examined)
        return result

    def _act(
        self,
        x: Samples,
        run: Run,
        result: Result,
        rows: Rows,
        findings: NDArray[Any],
        y: Samples,
    ) -> None:
        again = (findings["mended"] | (findings["step"] > 1)) & self._mends
        if again.any():
            y[again & ~findings["mended"]] = x[rows[again & ~findings["mended"]]]
            self._estimate_again(run, result, rows, findings, y, again)
        result.status[rows] |= findings["no_q"] * np.uint32(Status.NO_Q)
        result.status[rows] |= (findings["clipped"] > 0) * np.uint32(Status.CLIPPED)
        if self._drops and (coherent := findings["real"] | findings["mended"]).any():
            self._drop_mirrored_echoes(result, rows[coherent])
        if self._drops and (imaged := findings["mended"] & (findings["clipped"] == 0)).any():
            self._balance(x, run, result, rows[imaged & ~findings["tonal"] & ~findings["real"]])
        if (constant := findings["constant"]).any() and not self._model.settings.remove_dc:
            is_signal = self._flag_constants(x, result, rows[constant])
            self._refit_beside_constants(
                x, run, result, rows[constant][~is_signal & ~again[constant]]
            )

    def _estimate_again(
        self,
        run: Run,
        result: Result,
        rows: Rows,
        findings: NDArray[Any],
        y: Samples,
        again: NDArray[np.bool_],
    ) -> None:
        steps, clipped = findings["step"], findings["clipped"]
        notches = np.ceil(np.interp(clipped, CLIPPED_SHARES, DISTORTION_DB) / DISTORTION_STEP_DB)
        floors = (clipped > 0) * 10 ** (notches * DISTORTION_STEP_DB / 10)
        for step, floor in set(zip(steps[again].tolist(), floors[again].tolist(), strict=True)):
            # Narrow noise has few independent samples, and the count must know how few.
            chosen = again & (steps == step) & (floors == floor)
            samples = y if chosen.all() and step == 1 else y[chosen, :, ::step].copy()
            second = run(samples, floor)
            if floor and self._drops:
                self._drop_distortion(run, samples, floor, second)
            first = result[rows[chosen]]
            if step > 1:
                lone = first.eigenvalues[:, 0] > LONE_SIGNAL * first.eigenvalues[:, 1]
                lone &= second.num_sources == 0
                second[lone] = first[lone]
            if not floor and (tonal := findings["tonal"][chosen]).any():
                harmed = tonal & self._loses_an_emitter(first, second)
                second[harmed] = first[harmed]
            result[rows[chosen]] = keep_health(second, first)

    def _balance(self, x: Samples, run: Run, result: Result, rows: Rows) -> None:
        """A wide signal, or several, leave a trace of their images. Undoing the mixers does not."""
        share = 10 ** ((result.power_db[rows] - strongest_db(result, rows)) / 10)
        may_split = (result.num_sources[rows] > 1) & (self._antennas.band > NARROW_BAND)
        rows = rows[may_split | (share < LIMITS.ghost_share).any(axis=1)]
        if not len(rows):
            return
        y, live = x[rows], self._antennas.channels
        y[:, live] = balanced(y[:, live])
        first = result[rows]
        second = keep_health(run(y), first)
        better = (second.num_sources < first.num_sources) & (second.num_sources > 0)
        result[rows[better]] = second[better]

    def _loses_an_emitter(self, first: Result, second: Result) -> NDArray[np.bool_]:
        """Whether a bearing is gone that fitted well, and was not right at a mirror image."""
        u, after = self._seen(first), self._seen(second)
        beam = 1 / self._antennas.aperture
        same = np.linalg.norm(u[:, :, None] - after[:, None], axis=-1) < beam / 4
        kept = (same & (first.power_db[..., None] < second.power_db[:, None] + KEPT_DB)).any(axis=2)
        within = MIRROR_BEAMS * beam + 3 * np.radians(first.sigma_deg)[..., None]
        mirrored = np.linalg.norm(u[:, :, None] + u[:, None], axis=-1) < within
        misfit = first.source_status & int(Status.ECHO | Status.POOR_FIT) > 0
        real = np.isfinite(first.azimuth_deg) & ~misfit & ~mirrored.any(axis=2)
        return np.asarray((real & ~kept).any(axis=1))

    def _seen(self, result: Result, rows: Rows | EllipsisType = ...) -> NDArray[np.float64]:
        """The bearings as vectors, (rows, max_sources, 3)."""
        return self._antennas.seen(direction(result.azimuth_deg[rows], result.elevation_deg[rows]))

    def _drop_distortion(self, run: Run, y: Samples, floor: float, result: Result) -> None:
        """Mending misjudges the channels' levels, which looks like a faint or near echo."""
        u = self._seen(result)
        near = np.linalg.norm(u[:, :, None] - u[:, None], axis=-1) < 0.5 / self._antennas.aperture
        split = ((near.sum(axis=2) > 1) & (result.source_status & int(Status.ECHO) > 0)).any(axis=1)
        if split.any():
            result[split] = run(y[split], max(floor, SPLIT_FLOOR))
        rows = np.arange(len(y))
        share = 10 ** ((result.power_db - strongest_db(result, rows)) / 10)
        echo = result.source_status & int(Status.ECHO) > 0
        drop_bearings(result, rows, share < np.maximum(floor, echo * FAINT_ECHO))

    def _drop_mirrored_echoes(self, result: Result, rows: Rows) -> None:
        """A real-valued signal, such as BPSK at 0 Hz, is coherent with its own image.

        So is the trace, twice as many decibels down, that subtracting any other image leaves.
        """
        rows = rows[result.num_sources[rows] > 1]
        u = self._seen(result, rows)
        power = 10 ** (result.power_db[rows].astype(float) / 10)
        mirrored = (
            np.linalg.norm(u[:, :, None] + u[:, None], axis=-1) < 0.5 / self._antennas.aperture
        )
        weaker = power[:, :, None] < LIMITS.ghost_share * power[:, None]
        echo = result.source_status[rows] & int(Status.ECHO) > 0
        drop_bearings(result, rows, echo & (mirrored & weaker).any(axis=2))

    def _flag_constants(self, x: Samples, result: Result, rows: Rows) -> NDArray[np.bool_]:
        """A constant that arrives as one clean plane wave, off broadside, is a signal at 0 Hz.

        Returns the rows that have one.
        """
        antennas, most = self._antennas, max(1, int(result.num_sources[rows].max()))
        azimuth_deg, elevation_deg = (
            result.azimuth_deg[rows, :most],
            result.elevation_deg[rows, :most],
        )
        found = np.isfinite(azimuth_deg)
        a = (
            self._response(np.nan_to_num(azimuth_deg), np.nan_to_num(elevation_deg))
            * found[..., None]
        )
        means = (x[rows] @ np.full(x.shape[2], 1 / x.shape[2], x.dtype))[:, antennas.channels]
        gram = a.conj() @ a.swapaxes(1, 2) + LIMITS.ridge * np.eye(most)
        parts = np.linalg.solve(gram, a.conj() @ (means / antennas.gains)[..., None])[..., 0]
        power = 10 ** (result.power_db[rows, :most].astype(float) / 10)
        constant = np.abs(parts) ** 2 > LIMITS.constant_share * power
        received = a * antennas.gains
        common = np.abs(received.mean(axis=2)) ** 2 > ALL_IN_PHASE * np.mean(
            np.abs(received) ** 2, axis=2
        )
        misfit = result.source_status[rows, :most] & int(Status.POOR_FIT) > 0
        arbitrary = misfit | (constant.sum(axis=1, keepdims=True) > 1) | antennas.fits_anything
        marked = np.zeros(result.azimuth_deg[rows].shape, bool)
        marked[:, :most] = constant & (common | arbitrary)
        flag_bearings(result, rows, marked, Status.AT_DC)
        return np.asarray((constant & ~marked[:, :most]).any(axis=1))

    def _refit_beside_constants(self, x: Samples, run: Run, result: Result, rows: Rows) -> None:
        """An offset that fits no direction pulls other bearings aside, so they do without it."""
        flags = np.bitwise_or.reduce(result.source_status[rows], axis=1)
        shared = np.count_nonzero(result.source_status[rows] & int(Status.AT_DC), axis=1) > 1
        rows = rows[shared | (flags & int(Status.POOR_FIT | Status.ECHO) > 0)]
        if not (len(rows) and self._drops):
            return
        first = result[rows]
        second = keep_health(run(self._kernels.without_means(x[rows])), first)
        constant = first.source_status & int(Status.AT_DC) > 0
        strongest = np.where(constant, first.power_db, -np.inf).argmax(axis=1)
        better = second.num_sources > 0
        add_bearing(second, first, strongest, constant.sum(axis=1) > 0)
        second.status |= np.uint32(Status.AT_DC)
        result[rows[better]] = second[better]

    def _response(self, azimuth_deg: NDArray[Any], elevation_deg: NDArray[Any]) -> NDArray[Any]:
        array, calibration = self._model.array, self._model.calibration
        a = array.steering(azimuth_deg, elevation_deg)
        if calibration is not None:
            a = a * calibration.response(array, azimuth_deg)
        return a[..., self._antennas.channels]
