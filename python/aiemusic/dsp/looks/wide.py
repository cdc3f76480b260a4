"""Each signal steered at its own frequency.

Directions are fitted with every frequency bin steered at its own frequency. The snapshot is then
rewritten as if those signals were at the carrier (focusing, after Wang and Kaveh), and an
ordinary pass does the rest. `pooled` serves bands wider than half the carrier.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ..geometry import direction
from ..model import Model
from ..result import Result, Status
from .antennas import Antennas
from .edits import HEALTH, Run, flag_bearings, in_parts, keep_health
from .kernels import Focused, Focusing, Kernels, Rows, Samples
from .pooled import drop_strays, emitters_in_scatter, flag_echoes, report_paths

# Sample rates, as shares of the carrier.
NARROW_BAND = 0.0035  # below it, a signal at the band's edge reads under 0.1 degree off at 45
WIDE_BAND = 0.02  # from it on, most snapshots need focusing, so none gets a first pass without
POOLED_BAND = 0.5  # above it, signals are too wide for one covariance to stand for them
TOLERATED_DEG = 0.1

MIN_SAMPLES = 32  # fewer leave nothing between the guards
MAX_PATHS = 8
# By the square root of the length: at 128, 8 samples, 3 samples and an eighth of the band.
GUARD, RAMP, EDGE = 0.7, 0.27, 1.4
CAREFUL = 3  # times the guard, beside a signal so strong that the usual one leaks
# What focusing leaves of a signal's spread, as measured. The pass is told to ignore that much.
LEAK, CAREFUL_LEAK = 1e-5, 2e-7
NARROW_LEAK, NARROW_WIDTH = 1e-10, 0.04  # careful, of signals with this RMS width or less
EDGE_LEAK = 1e-2  # of a signal at the edge of the band
RAMP_LEAK = 1.5  # over the number of samples: what the fit sees in the faded ends
WORSE = 2.0  # times each eigenvalue, on average: the samples had no delays for focusing to undo
SAMPLES_AN_EIGENVALUE = 4  # with fewer, the least ones shrink with each sample that is cropped
ALIAS_MISMATCH = 0.2  # a signal's width must put this share between a direction and its alias


class Focuser:
    """Wraps a pass, so that it serves wide bands and channels that are a fraction late."""

    def __init__(self, model: Model, antennas: Antennas, kernels: Kernels) -> None:
        self._model, self._antennas, self._kernels = model, antennas, kernels
        self._band, self._has_skews = antennas.band, bool(antennas.skews.any())
        self._max_paths = min(MAX_PATHS, len(antennas.channels) - 1) if antennas.band else 0
        self._first_paths = (
            self._max_paths if antennas.band > NARROW_BAND or not self._has_skews else 0
        )
        seen = antennas.seen(antennas.positions)[:, : model.dims + 1]
        moments = np.linalg.eigvalsh(seen.T @ seen / len(seen))
        # The share of a signal as wide as the band that falls outside one steering vector.
        self._spread = float((2 * np.pi * self._band) ** 2 * moments[-1] / 12)
        self._spread += (2 * np.pi) ** 2 * float(antennas.skews.var()) / 12
        # The most that a bearing moves, in radians, as the frequency does by a share.
        lopsided = (moments[-1] - moments[0]) / (2 * np.sqrt(abs(moments[-1] * moments[0])) + 1e-9)
        self._drift = float(lopsided) if model.dims == 1 else 2.0

    @property
    def rewrites(self) -> bool:
        """Whether every snapshot is rewritten before its pass."""
        return self._has_skews or self._band >= WIDE_BAND

    def samples_used(self, num_samples: int) -> int:
        rewritten = self.rewrites and num_samples >= MIN_SAMPLES
        return num_samples - 2 * self._guard(num_samples) * rewritten

    def rewritten(self, x: Samples) -> Samples:
        """What the first pass sees."""
        if not self.rewrites or x.shape[2] < MIN_SAMPLES:
            return x
        return self._focus(x, np.arange(len(x)), self._first_paths).samples

    def estimate(self, x: Samples, run: Run) -> Result:
        if x.shape[2] < MIN_SAMPLES or not (self._band or self._has_skews):
            return run(x)
        if self._band >= WIDE_BAND or self._has_skews:
            return self._focused(x, np.arange(len(x)), run)
        result = run(x)
        size = self._model.size
        if self._band <= NARROW_BAND and not self._kernels.any_over_noise(
            result, size, self._spread
        ):
            return result
        doubt = self._in_doubt(result)
        size = min(size, x.shape[2] // SAMPLES_AN_EIGENVALUE)
        for rows in in_parts(x, doubt) if len(doubt) else ():
            second = self._focused(x, rows, run)
            growth = self._log_volume(second, size) - self._log_volume(result[rows], size)
            better = (growth < size * math.log(WORSE)) & (second.num_sources > 0)
            result[rows[better]] = second[better]
        return result

    def _guard(self, num_samples: int, careful: bool = False) -> int:
        delay = self._antennas.aperture * self._band / 2
        guard = round(GUARD * math.sqrt(num_samples)) * (CAREFUL if careful else 1) + int(delay)
        return min(guard, num_samples // 4)

    def _focus(self, x: Samples, rows: Rows, max_paths: int, careful: bool = False) -> Focused:
        root = math.sqrt(x.shape[2])
        how = Focusing(
            guard=self._guard(x.shape[2], careful),
            ramp=RAMP * root,
            edge=EDGE / root,
            leak=RAMP_LEAK * self._spread / x.shape[2],
            max_paths=max_paths,
            careful=careful,
        )
        return self._kernels.focus(x, rows, how)

    def _over_noise(self, result: Result, share: float) -> NDArray[np.bool_]:
        """Whether this share of the strongest signal stands above the noise."""
        return result.eigenvalues[:, 0] * share > result.eigenvalues[:, self._model.size - 1]

    def _log_volume(self, result: Result, size: int) -> NDArray[np.float64]:
        """Of the product of so many eigenvalues, in units of the least of them."""
        values = result.eigenvalues[:, :size]
        logs = np.log(np.maximum(values, 1e-13 * values[:, :1] + 1e-300))
        return np.asarray((logs - logs[:, -1:]).sum(axis=1))

    def _in_doubt(self, result: Result) -> Rows:
        """Where a signal's width may have split it, or its frequency may have moved it."""
        doubt = self._over_noise(result, self._spread)
        doubt &= result.num_sources > 1
        if self._band > NARROW_BAND:
            broadside_deg = self._model.array.broadside_deg
            drift = self._drift
            if self._model.dims == 1 and broadside_deg is not None:
                drift = np.abs(np.tan(np.radians(result.azimuth_deg - broadside_deg)))
            allowed_deg = np.maximum(result.sigma_deg, TOLERATED_DEG)
            doubt |= (drift * math.degrees(self._band / 2) > allowed_deg).any(axis=1)
        return doubt.nonzero()[0]

    def _focused(self, x: Samples, rows: Rows, run: Run, careful: bool = False) -> Result:
        focused = self._focus(x, rows, self._max_paths if careful else self._first_paths, careful)
        result = self._run_above_leaks(focused, run, careful)
        result.channel_power = focused.channel_power
        found = np.count_nonzero(focused.paths["evidence"], axis=1)
        # A bearing with no path was not focused, and the usual leak may hide another.
        again = (result.num_sources > found) & (found > 0)
        again |= self._over_noise(result, LEAK * self._spread / 2)
        if self._model.settings.joint_fit:
            flag_echoes(self._model, focused.paths, x.shape[2], result)
        if self._band > POOLED_BAND:
            again &= ~self._pool(x, rows, focused, result)
        self._flag_aliases(focused, result)
        self._restore_health(x, rows, run, result)
        if not careful and again.any():
            result[again] = self._focused(x, rows[again], run, careful=True)
        return result

    def _run_above_leaks(self, focused: Focused, run: Run, careful: bool) -> Result:
        leaks = np.full(len(focused.samples), CAREFUL_LEAK if careful else LEAK)
        if careful and self._max_paths:
            leaks[focused.paths["width"][:, 0] < NARROW_WIDTH] = NARROW_LEAK
        leaks[focused.at_edge] = EDGE_LEAK
        least = leaks.min(initial=EDGE_LEAK)
        result = run(focused.samples, least * self._spread)
        for leak in np.unique(leaks[leaks > least]):
            result[leaks == leak] = run(focused.samples[leaks == leak], leak * self._spread)
        return result

    def _pool(self, x: Samples, rows: Rows, focused: Focused, result: Result) -> NDArray[np.bool_]:
        """Returns the rows whose bearings it replaced."""
        counts = emitters_in_scatter(self._model, focused.paths, result)
        drop_strays(self._model, focused.paths, result)
        for count in np.unique(counts[counts > 0]):
            chosen = counts == count
            paths, part = self._focus(x, rows[chosen], int(count)).paths, result[chosen]
            report_paths(self._model, paths, x.shape[2], part)
            result[chosen] = part
        return counts > 0

    def _flag_aliases(self, focused: Focused, result: Result) -> None:
        """Above the carrier, half waves are too far apart for a narrow signal near endfire."""
        model, paths = self._model, focused.paths
        if model.spacing * (1 + self._band / 2) <= 0.5 or not self._band:
            return
        widest = math.sqrt(12 * ALIAS_MISMATCH) / (2 * np.pi * self._band * len(model.channels))
        narrow = (paths["width"] < widest) & (paths["evidence"] > 0)
        if not narrow.any():
            return
        cosines = paths["u"] @ model.axes[0].astype(np.float32)
        period = 1 / (model.spacing * (1 + self._band * paths["centre"]))
        aliased = narrow & (period - np.abs(cosines) < 1)
        rows = np.flatnonzero(aliased.any(axis=1))
        if not len(rows):
            return
        found = direction(result.azimuth_deg[rows]) @ model.axes[0]
        near = np.abs(found[..., None] - cosines[rows, None]) < 0.25 / self._antennas.aperture
        marked = (near & aliased[rows, None]).any(axis=2)
        if sector := model.settings.sector_deg:
            alias = found - np.sign(found) * period[rows].min(axis=1, keepdims=True)
            alias_deg = (model.array.broadside_deg or 0) + np.degrees(np.arcsin(alias.clip(-1, 1)))
            marked &= (alias_deg - sector[0]) % 360 <= (sector[1] - sector[0]) % 360
        flag_bearings(result, rows, marked, Status.AMBIGUOUS)

    def _restore_health(self, x: Samples, rows: Rows, run: Run, result: Result) -> None:
        """Focusing delays each channel differently, and so hides one that is a copy."""
        power = np.sort(result.channel_power[:, self._model.channels], axis=1)
        twins = (power[:, 1:] == power[:, :-1]).any(axis=1)
        suspect = np.flatnonzero(
            twins | (result.status & (HEALTH | np.uint32(Status.POOR_FIT)) > 0)
        )
        if len(suspect):
            result[suspect] = keep_health(result[suspect], run(x[rows[suspect]]))
