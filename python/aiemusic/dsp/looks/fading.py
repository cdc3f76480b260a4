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
# Without the rate or the carrier, a shift has no size in hertz. Then only a modulated signal is
# judged, since no other transmitter repeats its modulation at any shift.
LEAST_UNTIMED_SAMPLES = 256
UNTIMED_TURNS = 8  # in a snapshot: 13 Hz for 0.6 s
LEAST_BINS = 10  # that a modulated signal's power is spread over
PROBES = 4  # most untimed snapshots are short; echoes last, so a few rows tell whether to look


def flag_fading_echoes(
    model: Model, antennas: Antennas, x: NDArray[np.complex64], result: Result
) -> None:
    """Adds ECHO to `result` for the snapshots `x`, (batch, num_elements, num_samples)."""
    rate_hz, carrier_hz, length = model.settings.samp_rate, model.array.freq_hz, x.shape[2]
    shortest = max(SHORTEST_S * rate_hz, LEAST_SAMPLES) if rate_hz else LEAST_UNTIMED_SAMPLES
    if length < shortest or not model.settings.joint_fit:
        return
    shift = None
    if rate_hz and carrier_hz:
        shift = min(DOPPLER_SHARE * carrier_hz, MOST_DOPPLER_HZ) / rate_hz
    direct = np.isfinite(result.azimuth_deg) & (result.source_status & int(Status.ECHO) == 0)
    strongest_db = np.fmax.reduce(result.power_db, axis=1, keepdims=True)
    doubtful = np.flatnonzero((direct & (result.power_db < strongest_db - WEAKER_DB)).any(axis=1))
    if not rate_hz and len(doubtful) > PROBES:
        probes = doubtful[np.linspace(0, len(doubtful) - 1, PROBES, dtype=int)]
        if not (_echoes(model, antennas, x, result, probes, shift) & direct[probes]).any():
            return
    step = max(1, BATCH_VALUES // (length * x.shape[1]))
    for first in range(0, len(doubtful), step):
        rows = doubtful[first : first + step]
        echo = _echoes(model, antennas, x, result, rows, shift)
        result.source_status[rows] |= echo * np.uint32(Status.ECHO)


def _echoes(
    model: Model,
    antennas: Antennas,
    x: NDArray[np.complex64],
    result: Result,
    rows: NDArray[np.intp],
    shift: float | None,
) -> NDArray[np.bool_]:
    """Which bearings of these rows carry a stronger one's waveform: (rows, max_sources)."""
    own = np.s_[rows, : result.num_sources[rows].max()]
    found = np.isfinite(result.azimuth_deg[own])
    steering = model.array.steering(
        np.nan_to_num(result.azimuth_deg[own]), np.nan_to_num(result.elevation_deg[own])
    )
    steering = steering[..., antennas.channels] * antennas.gains * found[..., None]
    weights = np.linalg.pinv(steering.swapaxes(1, 2)).astype(np.complex64)
    live = x[rows][:, antennas.channels]
    waveforms = weights @ (
        live / np.abs(live).max(axis=(1, 2), keepdims=True)
    )  # or squares overflow
    power_db = np.where(found, result.power_db[own], -np.inf)
    echo = np.zeros((len(rows), result.azimuth_deg.shape[1]), bool)
    for index, stronger in enumerate(waveforms.swapaxes(0, 1)):
        weaker = found & (power_db < power_db[:, index, None] - WEAKER_DB)
        if not weaker.any():
            continue
        weaker &= (
            _coherence(waveforms, stronger[:, None], shift or UNTIMED_TURNS / x.shape[2])
            > COHERENCE
        )
        if shift is None and weaker.any():
            weaker &= _is_modulated(stronger)[:, None]
        echo[:, : found.shape[1]] |= weaker
    return echo


def _is_modulated(waveforms: NDArray[np.complex64]) -> NDArray[np.bool_]:
    power = np.abs(np.fft.fft(waveforms)).astype(float) ** 2
    return np.asarray(power.sum(axis=-1) ** 2 > LEAST_BINS * (power**2).sum(axis=-1))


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
