"""FMCW frames from path lengths alone, and the antennas of two common boards."""

import numpy as np
from gnuradio import aiemusic as am
from scenes import gaussian

C = 299_792_458.0
ARRAY = am.Array.ula(8, freq_hz=77e9)
FMCW = am.FmcwRadar(ARRAY, 10e6, 20e12, 40e-6, num_tx=2)
ROUNDS, SAMPLES = 64, 128
BIN_M, BIN_M_S = 0.586, 0.38
# (y, z) of the transmitters and of the receivers, in half waves.
RAISED = [(0, 0), (2, 1), (4, 0)], [(0, 0), (1, 0), (2, 0), (3, 0)]
SQUARE = [(0, 0), (2, 0), (2, -2)], [(0, 0), (0, -1), (1, -1), (1, 0)]


def board(tx, rx, slope_hz_s=20e12, **options):
    half_waves = np.array([(0, *np.add(a, b)) for a in tx for b in rx])
    array = am.Array(half_waves * C / 77e9 / 2, 77e9)
    return am.FmcwRadar(array, 10e6, slope_hz_s, 40e-6, len(tx), **options)


def fmcw_frame(targets, seed=0, radar=FMCW, shape=(ROUNDS, SAMPLES), noise=1.0):
    """targets: (range at the frame's middle, velocity, azimuth, dB in a sample[, elevation])."""
    rng, size = np.random.default_rng(seed), radar.array.num_elements
    turn = np.arange(size) // (size // radar.num_tx)
    chirp = (np.arange(shape[0])[:, None] - shape[0] / 2) * radar.num_tx + turn
    t = np.arange(shape[1]) / radar.samp_rate
    cube = noise * gaussian(rng, shape[0], size, shape[1])
    positions = radar.array.positions_m - radar.array.positions_m.mean(axis=0)
    for range_m, velocity, azimuth, level_db, *elevation in targets:
        az, el = np.radians([azimuth, sum(elevation)])
        nearer = positions @ [np.cos(az) * np.cos(el), np.sin(az) * np.cos(el), np.sin(el)]
        r = range_m + velocity * (chirp[..., None] * radar.chirp_period_s + t)
        turns = (2 * r - nearer[:, None]) / C * (radar.array.freq_hz + radar.slope_hz_s * t)
        cube += np.exp(2j * np.pi * (turns + rng.random())) * 10 ** (level_db / 20)
    return cube


def bounce(one, other, velocity, radar=FMCW, shape=(ROUNDS, SAMPLES)):
    """The echo by way of two reflectors at (range, azimuth), in both senses."""
    virtual = radar.array.positions_m.reshape(radar.num_tx, -1, 3)
    tx, rx = virtual[:, :1] - virtual[0, 0], virtual[:1]
    ranges_m, azimuths = np.array([one[0], other[0]]), np.radians([one[1], other[1]])
    ends = ranges_m[:, None] * np.c_[np.cos(azimuths), np.sin(azimuths), [0, 0]]
    chirp = (np.arange(shape[0])[:, None] - shape[0] / 2) * radar.num_tx + np.arange(radar.num_tx)
    t = np.arange(shape[1]) / radar.samp_rate
    moved = 2 * velocity * (chirp[..., None, None] * radar.chirp_period_s + t)
    cube = 0
    for first, last in ends, ends[::-1]:
        path = sum(np.linalg.norm(leg, axis=-1) for leg in (first - tx, last - first, rx - last))
        turns = (path[..., None] + moved) / C * (radar.array.freq_hz + radar.slope_hz_s * t)
        cube = cube + np.exp(2j * np.pi * turns)
    return cube.reshape(shape[0], -1, shape[1])


def board_errors(rng, radar, sigma_deg):
    """A gain for each transmitter and receiver, with half as much error in level as in phase."""
    tx, rx = (rng.normal(size=(n, 2)) @ [0.5, 1j] for n in (radar.num_tx, radar.num_receivers))
    return np.exp(np.radians(sigma_deg) * np.add.outer(tx, rx)).reshape(-1, 1)


def assert_found(found, targets, within=(0.1 * BIN_M, 0.1 * BIN_M_S, 1.0)):
    got = np.c_[found.range_m, found.velocity_m_s, found.azimuth_deg]
    assert len(found) == len(targets), got
    for target in targets:
        assert (np.abs(got - target[:3]) < within).all(axis=1).any(), (target, got)
