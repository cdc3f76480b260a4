"""Bearings from the null spectrum that AMD's design returns.

For a half-wave line of 8, that spectrum is a trigonometric polynomial of degree 7 in the phase
step pi sin(azimuth). Fitting it to the 256 bins gives the nulls between bins, and its constant
term is the size of the noise subspace, so it also gives the board's source count.
"""

import numpy as np
from numpy.typing import NDArray

from ...backends.job import Job
from ...dsp.result import Result, Status
from ..errors import WireError
from .frames import BINS, ELEMENTS, NULL_THRESHOLD

Real = NDArray[np.float64]
_LAGS = np.arange(1, ELEMENTS)
MAX_MISFIT = 0.25  # RMS, of 8: far more than the board's rounding, far less than garbage gives


def _basis(phase: Real) -> Real:
    turns = np.outer(phase, _LAGS)
    return np.column_stack([np.ones(len(phase)), np.cos(turns), np.sin(turns)])


_ON_BINS = _basis(np.pi * np.sin(np.radians(np.linspace(-90, 90, BINS))))
_FIT = np.linalg.pinv(_ON_BINS)
_PHASES, _STEP = np.linspace(-np.pi, np.pi, 256, endpoint=False, retstep=True)
_ON_PHASES = _basis(_PHASES)


def read_out(spectrum: NDArray[np.float32], job: Job) -> Result:
    """`spectrum` is (batch, 256), on the board's scale of 0 to 8."""
    result = job.blank(len(spectrum), "amd")
    broken = np.asarray(~np.isfinite(spectrum).all(axis=1))
    values = np.where(broken[:, None], 0, spectrum).astype(float)
    terms = values @ _FIT.T
    misfit = np.sqrt(np.mean((terms @ _ON_BINS.T - values) ** 2, axis=1))
    if (misfit > MAX_MISFIT).any() or (np.abs(values - 4) > 6).any():
        raise WireError("the payload is not a MUSIC spectrum")
    noise_size = np.clip(np.rint(terms[:, 0]), 0, ELEMENTS).astype(int)
    count = (ELEMENTS - noise_size) % ELEMENTS  # all zeros: it saw no source
    given = isinstance(job.settings.num_sources, int)

    phase, depth = _nulls(terms)
    # The board's own threshold suits 7 noise vectors; fewer make every dip deeper.
    poor = depth > NULL_THRESHOLD * noise_size[:, None] / (ELEMENTS - 1)
    keep = np.isfinite(depth) & (np.minimum(count, job.max_sources)[:, None] >= _LAGS)
    # A lone noise vector has up to 7 dips by chance. Unless all are nulls, none can be trusted.
    keep[(noise_size == 1) & poor.any(axis=1)] = False
    if not given:
        # At low SNR its rule counts noise as sources, whose dips are far shallower than a null.
        deepest = np.maximum(depth[:, :1], 0)
        keep &= (depth < noise_size[:, None] / 2) & ~(poor & (depth > 3 * deepest))
        keep[:, 1:] &= ~(poor[:, 1:] & (count[:, None] > ELEMENTS // 2))
    azimuth_deg = np.sort(np.where(keep, np.degrees(np.arcsin(phase / np.pi)), np.nan))
    azimuth_deg = azimuth_deg[:, : job.max_sources]

    result.azimuth_deg[:], result.elevation_deg[:] = azimuth_deg, 0 * np.abs(azimuth_deg)
    result.num_sources[:] = keep.sum(axis=1)
    result.status[:] = Status.PARTIAL
    result.status[(poor & keep).any(axis=1) | broken] |= np.uint32(Status.POOR_FIT)
    short = result.num_sources < (job.max_sources if given else count)
    result.status[short] |= np.uint32(Status.UNRESOLVED)
    if job.spectrum:
        result.spectrum[count > 0] = np.clip(values[count > 0] / ELEMENTS, 0, 1)
    return result


def _nulls(terms: Real) -> tuple[Real, Real]:
    """The phase steps and depths of the 7 possible minima, deepest first; absent ones infinite."""
    coarse = terms @ _ON_PHASES.T
    lowest = (coarse <= np.roll(coarse, 1, 1)) & (coarse < np.roll(coarse, -1, 1))
    at = np.argpartition(np.where(lowest, coarse, np.inf), len(_LAGS))[:, : len(_LAGS)]
    phase = _PHASES[at]
    weights = (terms[:, 1:ELEMENTS] - 1j * terms[:, ELEMENTS:])[:, None]
    for _ in range(4):  # Newton's method, kept within a grid step
        waves = weights * np.exp(1j * phase[..., None] * _LAGS)
        slope, bend = -waves.imag @ _LAGS, -waves.real @ _LAGS**2
        phase = phase - np.clip(slope / np.maximum(bend, 1e-9), -_STEP, _STEP)
    depth = np.where(np.take_along_axis(lowest, at, 1), terms[:, :1] + waves.real.sum(2), np.inf)
    order = np.argsort(depth)
    phase = (np.take_along_axis(phase, order, 1) + np.pi) % (2 * np.pi) - np.pi
    return phase, np.take_along_axis(depth, order, 1)
