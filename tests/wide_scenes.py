"""Signals with true delays across the array, made without the product's simulator."""

import numpy as np
from gnuradio import aiemusic as am
from scenes import gaussian

CARRIER_HZ = 299_792_458.0  # a metre is a wavelength


def line(count, spacing=0.5):
    return am.Array.ula(count, spacing_m=spacing, freq_hz=CARRIER_HZ)


def circle(count, radius):
    return am.Array.uca(count, radius, CARRIER_HZ)


def wide_snapshots(array, band, signals, batch=50, samples=128, gains=1.0, skews=0.0, seed=0):
    """Each signal is (azimuth or (azimuth, elevation), snr_db, centre, width), in sample rates."""
    rng, f = np.random.default_rng(seed), np.fft.fftfreq(batch * samples)
    spectra = np.zeros((array.num_elements, len(f)), complex)
    for angles, snr_db, centre, width in signals:
        az, el = np.radians(np.r_[angles, 0][:2])
        lead = array.positions_m @ [np.cos(el) * np.cos(az), np.cos(el) * np.sin(az), np.sin(el)]
        occupied = np.abs(f - centre) <= max(width, 1 / len(f)) / 2
        waveform = occupied * np.exp(2j * np.pi * rng.random(len(f))) / np.sqrt(occupied.mean())
        spectra += (
            10 ** (snr_db / 20) * waveform * np.exp(2j * np.pi * np.outer(lead, 1 + band * f))
        )
    spectra *= np.reshape(gains, (-1, 1)) * np.exp(-2j * np.pi * np.outer(skews, f))
    x = np.fft.ifft(spectra, norm="ortho") + gaussian(rng, *spectra.shape)
    return np.ascontiguousarray(x.reshape(-1, batch, samples).swapaxes(0, 1), np.complex64)


def share_exact(result, azimuth_deg, within_deg):
    """Of the snapshots: just these bearings, not counting those flagged as a DC offset."""
    found = np.where(result.source_status & int(am.Status.AT_DC), np.nan, result.azimuth_deg)
    truth = np.array(azimuth_deg, float, ndmin=2)
    misses = np.abs((found[:, :, None] - truth[:, None] + 180) % 360 - 180)
    counted = np.isfinite(found).sum(axis=1) == truth.shape[1]
    return np.mean(counted & (misses < within_deg).any(axis=1).all(axis=1))
