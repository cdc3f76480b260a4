"""Finds the echoes whose Doppler shift hides them from a long snapshot's covariance.

An echo's phase turns against the direct path's. Over a long snapshot the two then seem to be
independent signals, though one is still the other's waveform, moved by a few hertz.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..model import Model
from ..result import Result, Status
from .antennas import Antennas

SHORTEST_S = 0.008  # in a shorter snapshot the phase hardly turns, and the pass sees the echo
# A vehicle at 30 m/s shifts two paths apart by twice that over the wavelength. Transmitters'
# own carriers differ by more than the cap, so that two plain carriers stay two emitters.
DOPPLER_SHARE, MOST_DOPPLER_HZ = 2e-7, 100.0
COHERENCE = 0.45  # two echoes in one direction each hold half of its power
WEAKER_DB = 3.0
BLOCKS_A_TURN, PADDING = 8, 4
LEAST_SAMPLES = 64  # fewer are coherent at some shift by chance
BATCH_VALUES = 1 << 22


def flag_fading_echoes(
    model: Model, antennas: Antennas, x: NDArray[np.complex64], result: Result
) -> None:
    """Adds ECHO to `result` for the snapshots `x`, (batch, num_elements, num_samples)."""
    rate_hz, carrier_hz, length = model.settings.samp_rate, model.array.freq_hz, x.shape[2]
    if not (rate_hz and carrier_hz and model.settings.joint_fit):
        return
    if length < max(SHORTEST_S * rate_hz, LEAST_SAMPLES):
        return
    shift = min(DOPPLER_SHARE * carrier_hz, MOST_DOPPLER_HZ) / rate_hz
    direct = np.isfinite(result.azimuth_deg) & (result.source_status & int(Status.ECHO) == 0)
    doubtful = np.flatnonzero(direct.sum(axis=1) > 1)
    step = max(1, BATCH_VALUES // (length * x.shape[1]))
    for rows in np.split(doubtful, range(step, len(doubtful), step)) if len(doubtful) else ():
        width = result.num_sources[rows].max()
        azimuth_deg, elevation_deg = (
            result.azimuth_deg[rows, :width],
            result.elevation_deg[rows, :width],
        )
        found = np.isfinite(azimuth_deg)
        steering = model.array.steering(np.nan_to_num(azimuth_deg), np.nan_to_num(elevation_deg))
        steering = steering[..., antennas.channels] * antennas.gains * found[..., None]
        weights = np.linalg.pinv(steering.swapaxes(1, 2)).astype(np.complex64)
        waveforms = weights @ x[rows][:, antennas.channels]
        power_db = np.where(found, result.power_db[rows, :width], -np.inf)
        for stronger in range(width):
            weaker = found & (power_db < power_db[:, stronger, None] - WEAKER_DB)
            if weaker.any():
                echo = weaker & (
                    _coherence(waveforms, waveforms[:, stronger, None], shift) > COHERENCE
                )
                result.source_status[rows, :width] |= echo * np.uint32(Status.ECHO)


def _coherence(
    one: NDArray[np.complex64], other: NDArray[np.complex64], shift: float
) -> NDArray[np.float32]:
    """The greatest squared correlation over shifts of up to that many cycles a sample."""
    block = int(np.clip(1 / (BLOCKS_A_TURN * shift), 1, one.shape[-1] / BLOCKS_A_TURN))
    sums = np.add.reduceat(one * other.conj(), np.arange(0, one.shape[-1], block), axis=-1)
    bins = PADDING * sums.shape[-1]
    within = np.abs(np.fft.fftfreq(bins, block)) <= shift
    peak = np.abs(np.fft.fft(sums, bins)[..., within]).max(axis=-1)
    scale = np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)
    return np.asarray((peak / np.where(scale > 0, scale, np.inf)) ** 2, np.float32)
