"""Scenes that strain the antennas: many signals, diffuse scatter, fades and brief snapshots."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from scenes import gaussian, steering

BATCH = 200
LINE, CIRCLE = am.Array.ula(8), am.Array.uca(5, radius_wavelengths=0.4)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def miss_deg(found, truth):
    return np.abs((found - truth + 180) % 360 - 180)


def spread_round(rng, count):
    return np.arange(count) * 360 / count + rng.uniform(-15, 15, (BATCH, count)) - 160


def strongest_deg(result):
    return result.azimuth_deg[np.arange(BATCH), np.nan_to_num(result.power_db, nan=-999).argmax(1)]


def beamformer_deg(x, array=LINE):
    grid_deg = np.arange(-90, 90, 0.25) * (1 if array.is_line else 2)
    return grid_deg[np.sum(np.abs(steering(array, grid_deg).conj().T @ x) ** 2, axis=2).argmax(1)]


def test_as_many_sources_as_antennas_give_no_wrong_bearing_that_is_ok(rng):
    truth = spread_round(rng, 5)
    x = 10 * steering(CIRCLE, truth) @ gaussian(rng, BATCH, 5, 256) + gaussian(rng, BATCH, 5, 256)
    result = am.Music(CIRCLE).estimate(x)
    is_wrong = miss_deg(result.azimuth_deg[..., None], truth[:, None]).min(axis=2) > 5
    assert np.mean(is_wrong.any(axis=1) & (result.status == 0)) <= 0.02
    assert np.mean(result.status & am.Status.OVERLOADED > 0) > 0.5


@pytest.mark.parametrize(
    ("array", "span_deg"),
    [(am.Array.ula(5), 55), (am.Array.ula(6), 60), (am.Array.uca(7, radius_wavelengths=0.48), 180)],
)
@pytest.mark.parametrize("surplus", [0, 1])
def test_overload_is_flagged_on_other_arrays_too(array, span_deg, surplus, rng):
    size, count = array.num_elements, array.num_elements + surplus
    truth = (
        (np.arange(count) + rng.uniform(0.25, 0.75, (BATCH, count))) * 2 / count - 1
    ) * span_deg
    waves = steering(array, truth) * 10 ** rng.uniform(0.25, 1, (BATCH, 1, count))
    x = waves @ gaussian(rng, BATCH, count, 128) + gaussian(rng, BATCH, size, 128)
    result = am.Music(array).estimate(x)
    miss = miss_deg(result.azimuth_deg[..., None], truth[:, None]).min(axis=2)
    is_wrong = (miss > 5) & (miss > 3 * result.sigma_deg)
    assert np.mean(is_wrong.any(axis=1) & (result.status == 0)) <= 0.08


@pytest.mark.parametrize("array", [CIRCLE, am.Array.ula(5)])
def test_three_sources_on_five_imperfect_antennas_are_no_overload(array, rng):
    gains = np.exp(np.radians(2) * np.sqrt(2) * gaussian(rng, BATCH, 5, 1))
    truth = spread_round(rng, 3) / (3 if array.is_line else 1)
    x = 4 * gains * steering(array, truth) @ gaussian(rng, BATCH, 3, 128)
    result = am.Music(array).estimate(x + gaussian(rng, BATCH, 5, 128))
    is_right = miss_deg(result.azimuth_deg[:, :3], truth).max(axis=1) < 5
    assert np.mean(is_right & (result.status == 0)) >= 0.95


def test_what_a_delay_changes_in_an_echo_of_am_is_no_second_emitter(rng):
    line, size = am.Array.ula(12), 128 * BATCH
    voice = np.fft.ifft(gaussian(rng, size) * (np.abs(np.fft.fftfreq(size)) < 0.02)).real
    sent = 20 * (1 + 0.3 * voice / voice.std()) * np.exp(2j * np.pi * np.arange(size) / 8)
    x = steering(line, [35, -22]) @ [sent, 0.4 * np.roll(sent, 6)] + gaussian(rng, 12, size)
    result = am.Music(line).estimate(x.reshape(12, BATCH, 128).swapaxes(0, 1))
    is_emitter = np.isfinite(result.azimuth_deg) & (result.source_status & am.Status.ECHO == 0)
    assert np.all(np.abs(result.azimuth_deg[is_emitter] - 35) < 1) and is_emitter.any(axis=1).all()


def test_independent_sources_on_an_imperfect_array_are_no_echoes(rng):
    gains = np.exp(np.radians(3) * np.sqrt(2) * gaussian(rng, BATCH, 5, 1))
    waves = 18 * gains * steering(CIRCLE, spread_round(rng, 4))
    x = waves @ gaussian(rng, BATCH, 4, 1024) + gaussian(rng, BATCH, 5, 1024)
    result = am.Music(CIRCLE).estimate(x)
    assert result.num_sources.mean() > 3.5
    assert np.sum(result.source_status & am.Status.ECHO > 0) <= 0.02 * result.num_sources.sum()


@pytest.mark.parametrize("samples", [16, 128])
def test_in_diffuse_scatter_the_strongest_bearing_is_as_good_as_a_beamformers(samples, rng):
    truth = rng.uniform(-50, 50, (BATCH, 1))
    scatter = steering(LINE, rng.uniform(-90, 90, (BATCH, 40))) @ gaussian(rng, BATCH, 40, samples)
    direct = steering(LINE, truth) @ gaussian(rng, BATCH, 1, samples)
    x = 10 * (direct + scatter / np.sqrt(40)) + gaussian(rng, BATCH, 8, samples)
    ours, plain = strongest_deg(am.Music(LINE).estimate(x)), beamformer_deg(x)
    shares = [np.mean(miss_deg(found, truth[:, 0]) < 5) for found in (ours, plain)]
    assert shares[0] >= shares[1] - 0.01 > 0.9


@pytest.mark.parametrize("array", [am.Array.ula(4), am.Array.uca(8, radius_wavelengths=0.52)])
def test_coherent_scatter_pulls_a_bearing_no_further_than_a_beamformers(array, rng):
    size, shares = array.num_elements, []
    for _ in range(10):
        truth = rng.uniform(-50, 50, (BATCH, 1))
        scatter = steering(array, rng.uniform(-180, 180, (BATCH, 30))) @ gaussian(rng, BATCH, 30, 1)
        field = steering(array, truth) + scatter / np.sqrt(30 * 4)
        x = 10 * field * gaussian(rng, BATCH, 1, 64) + gaussian(rng, BATCH, size, 64)
        both = strongest_deg(am.Music(array).estimate(x)), beamformer_deg(x, array)
        shares.append([np.mean(miss_deg(found, truth[:, 0]) < 5) for found in both])
    ours, plain = np.mean(shares, axis=0)
    assert ours >= plain - 0.02 > 0.75


def test_brief_scatter_all_round_a_circle_is_overload_and_gives_the_beams_bearing(rng):
    ring, truth = am.Array.uca(8, radius_wavelengths=0.6), rng.uniform(-180, 180, (BATCH, 1))
    scatter = steering(ring, rng.uniform(-180, 180, (BATCH, 40))) @ gaussian(rng, BATCH, 40, 16)
    direct = steering(ring, truth) @ gaussian(rng, BATCH, 1, 16)
    x = 10 * (direct + scatter / np.sqrt(40)) + gaussian(rng, BATCH, 8, 16)
    result = am.Music(ring).estimate(x)
    assert np.mean(result.status & am.Status.OVERLOADED > 0) > 0.5
    assert np.mean(miss_deg(strongest_deg(result), beamformer_deg(x, ring)) < 5) > 0.9


def test_a_source_as_loud_as_the_noise_is_found_in_16_samples(rng):
    truth = rng.uniform(-50, 50, (BATCH, 1))
    x = steering(LINE, truth) @ gaussian(rng, BATCH, 1, 16) + gaussian(rng, BATCH, 8, 16)
    assert np.mean(miss_deg(strongest_deg(am.Music(LINE).estimate(x)), truth[:, 0]) < 5) >= 0.99


@pytest.mark.parametrize("element", [0, 3, 7])
def test_an_element_in_a_standing_waves_trough_is_not_dead(element, rng):
    direct, echo = steering(LINE, [-25, 30]).T
    field = direct - echo * direct[element] / echo[element]
    x = 10 * field[:, None] * gaussian(rng, BATCH, 1, 128) + gaussian(rng, BATCH, 8, 128)
    result = am.Music(LINE).estimate(x)
    assert not result.channel_status.any()
    assert np.mean(miss_deg(result.azimuth_deg[:, :2], [-25, 30]).max(axis=1) < 1) >= 0.99
