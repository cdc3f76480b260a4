"""Scenes of pulses made without the simulator, and how well words match their truth."""

from dataclasses import dataclass

import numpy as np
from gnuradio import aiemusic as am

RATE = 40e6
LINE = am.Array.ula(8, freq_hz=3e9)
BARKER = np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])


@dataclass
class Sent:
    start: int
    width: int
    azimuth_deg: float
    snr_db: float
    freq: float  # cycles a sample, at its middle
    sweep: float = 0.0
    code: object = None  # chips, spread over its width
    rise: int = 0  # samples, centred on each edge
    emitter: int = 0


def steering(array, azimuth_deg, freq, rate=RATE):
    """(elements, samples), at each sample's own frequency."""
    angle = np.radians(azimuth_deg)
    turns = array.positions_wavelengths @ [np.cos(angle), np.sin(angle), 0]
    scale = 1 + np.atleast_1d(freq) * rate / (array.freq_hz or np.inf)
    return np.exp(2j * np.pi * np.outer(turns, scale))


def samples(pulses, count, array=LINE, jammers=(), seed=0, rate=RATE, noise=1.0):
    """`jammers` are (azimuth_deg, snr_db, freq); a freq of None is noise over the whole band."""
    rng = np.random.default_rng(seed)

    def gaussian(rows):
        return rng.standard_normal((rows, 2 * count), np.float32).view(np.complex64) * 0.5**0.5

    x = gaussian(array.num_elements) * np.float32(noise)
    for azimuth_deg, snr_db, freq in jammers:
        wave = gaussian(1) if freq is None else np.exp(2j * np.pi * freq * np.arange(count))
        x += 10 ** (snr_db / 20) * steering(array, azimuth_deg, freq or 0, rate) * wave
    for p in pulses:
        t = np.arange(max(-p.rise, -p.start), min(p.width + p.rise, count - p.start))
        age = t - (p.width - 1) / 2
        wave = np.exp(2j * np.pi * (age * (p.freq + p.sweep * age / p.width / 2) + rng.random()))
        wave *= np.clip(0.5 + (p.width / 2 - np.abs(age)) / max(p.rise, 1), 0, 1)
        if p.code is not None:
            wave *= np.asarray(p.code)[np.clip(t * len(p.code) // p.width, 0, len(p.code) - 1)]
        phases = steering(array, p.azimuth_deg, p.freq + p.sweep * age / p.width, rate)
        x[:, p.start + t] += 10 ** (p.snr_db / 20) * phases * wave
    return x


def four_radars(count, seed=0, missing=0.0):
    """Staggered; jittered and agile; chirped and scanning; and one a degree from the first."""
    rng = np.random.default_rng([seed, 1])

    def times(first, intervals):
        starts = first + np.cumsum(np.r_[0, intervals]).astype(int)
        return starts[(starts < count - 4100) & (rng.random(len(starts)) >= missing)].tolist()

    def scan_db(start):
        return 30 - min(24, 3 * (((start / SCAN_SAMPLES + 0.3) % 1 - 0.5) / 0.06) ** 2)

    hops = np.linspace(-0.4, 0.4, 9) + 0.013
    many = count // 1000
    pulses = [Sent(s, 80, -20, 18, -0.21, emitter=0) for s in times(700, np.resize(STAGGER, many))]
    pulses += [
        Sent(s, 200, 35, 14, rng.choice(hops), emitter=1)
        for s in times(1500, JITTERED * rng.uniform(0.9, 1.1, many))
    ]
    pulses += [
        Sent(s, 4000, -48, scan_db(s), -0.1, 0.25, emitter=2) for s in times(3000, [20011] * many)
    ]
    pulses += [Sent(s, 20, -19, 12, 0.3, emitter=3) for s in times(300, [1777] * many)]
    return sorted(pulses, key=lambda p: p.start)


STAGGER, JITTERED, SCAN_SAMPLES = (2400, 2900, 3500), 5000, 500_000
JAMMER = (8.0, 40.0, 0.117)


def words_of(x, array=LINE, rate=RATE, **options):
    analyser = am.PulseAnalyser(array, rate, **options)
    return am.PulseWords.concatenate([analyser.feed(x), analyser.flush()])


def matches(pulses, words, array=LINE, rate=RATE, gain_db=0.0, bearing_deg=1.0):
    """For each pulse, the word that has it right (3 samples, 1 dB, 1 degree), or -1."""
    found = np.full(len(pulses), -1)
    offsets = (words.freq_hz - (array.freq_hz or 0)) / rate
    for i, p in enumerate(pulses):
        right = np.abs(words.sample_index - p.start) <= 3
        right &= np.abs(words.width_s * rate - p.width) <= 6
        right &= np.abs(words.power_db - p.snr_db - gain_db) <= 1
        right &= np.abs((words.azimuth_deg - p.azimuth_deg + 180) % 360 - 180) <= bearing_deg
        right &= np.abs(offsets - p.freq) <= 0.25 / p.width + (0.001 if p.code is None else 0.03)
        found[i] = next(iter(np.flatnonzero(right)), -1)
    return found
