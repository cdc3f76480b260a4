"""What a receiver adds to the signals gives no bearing, or a flagged one."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from scenes import gaussian, steering
from wide_scenes import CARRIER_HZ, circle, line, share_exact, wide_snapshots

BATCH, SAMPLES = 60, 200
TIME = np.arange(SAMPLES)
on_each_array = pytest.mark.parametrize("array", [line(6), line(12), circle(7, 0.5)], ids=repr)


class Air:
    def __init__(self, array):
        self.array, self.rng = array, np.random.default_rng(0)
        self.mirror_deg = -22 if array.is_line else -158

    def noise(self):
        return gaussian(self.rng, BATCH, self.array.num_elements, SAMPLES)

    def narrow_noise(self, share):
        spectra = gaussian(self.rng, BATCH, self.array.num_elements, 1024)
        inside = np.abs(np.fft.fftfreq(1024)) < share / 2
        return np.fft.ifft(spectra * inside, norm="ortho")[..., :SAMPLES] / share**0.5

    def source(self, azimuth_deg, snr_db, waveform=None):
        waveform = gaussian(self.rng, BATCH, 1, SAMPLES) if waveform is None else waveform
        return 10 ** (snr_db / 20) * steering(self.array, [azimuth_deg]) * waveform

    def carrier(self):
        return np.exp(1j * np.cumsum(self.rng.normal(-0.7, 0.1, (BATCH, 1, SAMPLES)), axis=2))

    def each_channel(self):
        return gaussian(self.rng, BATCH, self.array.num_elements, 1)

    def estimate(self, x, **options):
        return am.Music(self.array, **options).estimate(x)


def clipped(x, high, low=None):
    return np.clip(np.ascontiguousarray(x).view(float), -high if low is None else low, high).view(
        complex
    )


def share_flagged(result, flag):
    return np.mean(result.status & int(flag) > 0)


@on_each_array
@pytest.mark.parametrize("kind", ["noise", "tone", "bpsk", "uneven mixers", "two sources"])
def test_an_iq_image_gives_no_bearing(array, kind):
    air, truth = Air(array), [22]
    waveforms = {"tone": np.exp(0.9j * TIME), "bpsk": air.rng.choice([-1, 1], (BATCH, 1, SAMPLES))}
    x = air.source(22, 35, waveforms.get(kind)) + air.noise()
    if kind == "two sources":
        x, truth = x + air.source(-60, 33), [-60, 22]
    image = 0.04 * (air.each_channel() if kind == "uneven mixers" else 1j) * x.conj()
    assert share_exact(air.estimate(x + image), truth, 0.5) >= 0.95


@on_each_array
def test_an_emitter_where_the_image_falls_keeps_its_bearing(array):
    air = Air(array)
    x = air.source(22, 35) + air.source(air.mirror_deg, 8) + air.noise()
    assert share_exact(air.estimate(x + 0.04 * x.conj()), [22, air.mirror_deg], 1.5) >= 0.95


@on_each_array
def test_a_weak_tone_at_the_opposite_frequency_is_no_image(array):
    air = Air(array)
    x = air.source(22, 35, np.exp(0.9j * TIME)) + air.source(-60, 10, np.exp(-0.9j * TIME))
    x = x + air.source(air.mirror_deg, 10) + air.noise()
    assert share_exact(air.estimate(x), [-60, 22, air.mirror_deg], 1) == 1


def test_the_image_of_a_wide_signal_gives_no_bearing():
    x = wide_snapshots(line(8), 0.1, [(35, 35, 0.2, 0.3)])
    result = am.Music(line(8), samp_rate=0.1 * CARRIER_HZ).estimate(x + 0.04 * x.conj())
    assert share_exact(result, [35], 0.2) >= 0.95


@on_each_array
@pytest.mark.parametrize(
    ("waveform", "over_db"), [("carrier", 1), ("carrier", 4), ("noise", -4), ("noise", 2)]
)
def test_clipping_is_flagged_and_its_harmonics_give_no_bearing(array, waveform, over_db):
    air = Air(array)
    x = air.source(22, 38, air.carrier() if waveform == "carrier" else None) + air.noise()
    result = air.estimate(clipped(x, 10 ** ((38 - over_db) / 20)))
    assert share_exact(result, [22], 1) >= 0.95 and share_flagged(result, am.Status.CLIPPED) >= 0.95


def test_a_harmonic_that_falls_beside_its_source_does_not_split_it():
    air = Air(line(8))
    shares = []
    for azimuth_deg in (27, 28, 32, 33):  # At 30 degrees the third harmonic falls on the source.
        x = air.source(azimuth_deg, 37, air.carrier()) + air.noise()
        shares.append(share_exact(air.estimate(clipped(x, 50)), [azimuth_deg], 1))
    assert np.mean(shares) >= 0.8


def test_an_emitter_where_a_harmonic_falls_keeps_its_bearing():
    air, harmonic_deg = Air(line(8)), np.degrees(np.arcsin(2 - 3 * np.sin(np.radians(22))))
    x = air.source(22, 38, air.carrier()) + air.source(harmonic_deg, 22) + air.noise()
    assert share_exact(air.estimate(clipped(x, 56)), [22, harmonic_deg], 1) >= 0.95


def test_whole_numbers_are_clipped_only_at_a_rail():
    air = Air(line(4))
    for level, share in ((1.5, 0), (6, 0), (70, 1)):
        x = clipped(np.round(level * (air.source(22, 10) + air.noise())), 127, -128)
        assert share_flagged(air.estimate(x), am.Status.CLIPPED) == share


@pytest.mark.parametrize("period", [4, 16, 37.3])
def test_a_noise_free_tone_is_not_clipped(period):
    air = Air(line(8))
    x = np.array([air.source(az, 0, np.exp(2j * np.pi * TIME / period)) for az in (0, 22, 30)])
    assert not air.estimate(x).status.any()


@on_each_array
def test_samples_with_no_q_are_flagged(array):
    air = Air(array)
    x = air.source(22, 20) + air.noise()
    x[:20].imag, x[20:40, 3].imag = 0, 0
    assert (air.estimate(x).status & int(am.Status.NO_Q) > 0).tolist() == [True] * 40 + [False] * 20


@on_each_array
@pytest.mark.parametrize("share", [0.015, 0.04, 0.2])
def test_narrow_noise_gives_no_bearing_and_hides_no_signal(array, share):
    air = Air(array)
    assert share_exact(air.estimate(air.narrow_noise(share)), [], 1) >= 0.95
    x = air.narrow_noise(share) + air.source(22, 25, np.exp(0.04j * TIME))
    assert share_exact(air.estimate(x), [22], 2) >= 0.9


@on_each_array
@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("offset", [1, 100])
def test_a_dc_offset_is_flagged_or_removed(array, even, offset):
    air = Air(array)
    x = np.concatenate(
        [
            air.source(35, 25) + air.noise() + offset * (1 + 1j if even else air.each_channel())
            for _ in range(10)
        ]
    )
    assert share_exact(air.estimate(x), [35], 1) >= 0.95
    removed = air.estimate(x[:BATCH], remove_dc=True)
    assert share_exact(removed, [35], 0.3) == 1 and not removed.status.any()


def test_a_signal_at_0_hz_is_found_and_flagged_only_where_an_offset_would_be():
    air = Air(line(8))
    for azimuth_deg, flag in ((25, 0), (0, am.Status.AT_DC)):
        result = air.estimate(air.source(azimuth_deg, 15, 1) + air.noise())
        np.testing.assert_allclose(result.azimuth_deg[:, 0], azimuth_deg, atol=0.2)
        assert (result.source_status[:, 0] == flag).all() and (result.status == flag).all()
    assert not air.estimate(air.source(0, 15) + air.noise()).status.any()


def test_textbook_music_keeps_its_ghosts():
    air = Air(line(8))
    x = air.source(22, 35) + air.noise()
    assert share_exact(air.estimate(x + 0.04 * x.conj(), joint_fit=False), [-22, 22], 1) == 1


@pytest.mark.parametrize("samples", [1, 5, 64])
def test_a_reference_channel_that_is_real_by_design_has_its_q(samples):
    x = np.repeat(steering(line(4), [22])[None], samples, axis=2)
    assert not am.Music(line(4)).estimate(x).status[0] & am.Status.NO_Q


def test_a_strong_source_on_two_elements_outlasts_narrow_noise():
    air = Air(line(2))
    x = air.narrow_noise(0.005) + air.source(22, 40, np.exp(0.3j * TIME))
    assert share_exact(air.estimate(x), [22], 1) == 1


@pytest.mark.parametrize(("array", "least"), [(line(16), 0.95), (circle(7, 0.5), 0.8)], ids=repr)
def test_clipping_of_a_few_values_gives_no_bearing(array, least):
    air = Air(array)
    x = air.source(22, 50) + air.noise()
    rails = np.sort(np.abs(x.view(float)).reshape(BATCH, -1))[:, -4, None, None]
    result = air.estimate(np.clip(x.view(float), -rails, rails).view(complex))
    assert share_exact(result, [22], 0.1) >= least


@pytest.mark.parametrize("size", [6, 12])
def test_the_image_of_a_signal_that_fills_a_wide_band_leaves_no_trace(size):
    x = wide_snapshots(line(size), 0.1, [(40, 40, 0, 1)])
    result = am.Music(line(size), samp_rate=0.1 * CARRIER_HZ).estimate(x + 0.03j * x.conj())
    assert share_exact(result, [40], 0.2) >= 0.9


def test_unlike_mixers_on_four_elements_give_no_bearing():
    air = Air(circle(4, 0.3))
    x = air.source(70, 40) + air.noise()
    result = air.estimate(x + 0.03 * (1 + air.each_channel()) * x.conj())
    assert share_exact(result, [70], 1.5) >= 0.95


def test_an_offset_that_two_directions_of_a_square_add_up_to_is_flagged():
    air = Air(circle(4, 0.3))
    result = air.estimate(air.source(45, 10) + air.noise() + 3)
    real = np.isfinite(result.azimuth_deg) & (result.source_status & int(am.Status.AT_DC) == 0)
    right = real & (np.abs(result.azimuth_deg - 45) < 3)
    assert np.mean((real.sum(axis=1) == 1) & right.any(axis=1)) >= 0.95


def test_a_strong_signals_own_mean_does_not_hide_a_faint_offset():
    air = Air(line(8))
    x = np.concatenate([air.source(az, 30) + air.noise() + 0.6 for az in range(12, 50, 8)])
    result = air.estimate(x)
    assert np.mean((result.num_sources == 1) | (result.status & int(am.Status.AT_DC) > 0)) >= 0.99
