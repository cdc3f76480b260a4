"""Under default settings the bearings reach the statistical limit, and the count holds."""

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am

LINE = am.Array.ula(8)
CIRCLE = am.Array.uca(5, radius_wavelengths=0.4)


@pytest.mark.parametrize("snr_db", [0, 10, 20, 30])
@pytest.mark.parametrize("angles", [[-20.0, 33.0], [5.2, 24.9]])
def test_rmse_is_at_the_bound_and_sigma_predicts_it(angles, snr_db):
    result = am.Music(LINE).estimate(scenes.snapshots(LINE, angles, snr_db, batch=2000))
    assert np.all(result.num_sources == 2) and not result.status.any()
    rmse = np.sqrt(np.mean((result.azimuth_deg[:, :2] - angles) ** 2, axis=0))
    assert np.all(rmse < 1.1 * am.cramer_rao_deg(LINE, angles, snr_db, 128))
    np.testing.assert_allclose(result.sigma_deg[:, :2].mean(axis=0), rmse, rtol=0.25)
    np.testing.assert_allclose(result.power_db[:, :2].mean(axis=0), snr_db, atol=0.2)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (CIRCLE, {}),
        (LINE, {"method": "root"}),
        (LINE, {"forward_backward": True}),
        (LINE, {"subarray_size": 5}),
        (am.Array.uca(7, radius_wavelengths=0.55), {"elevation": True}),
    ],
)
def test_sigma_matches_the_scatter_with_other_arrays_and_options(array, options):
    elevation_deg = [30, 50] if "elevation" in options else 0
    x = scenes.snapshots(array, [-30, 45], batch=500, elevation_deg=elevation_deg)
    result = am.Music(array, **options).estimate(x, spectrum=False)
    rmse = np.sqrt(np.mean((result.azimuth_deg[:, :2] - [-30, 45]) ** 2, axis=0))
    np.testing.assert_allclose(result.sigma_deg[:, :2].mean(axis=0), rmse, rtol=0.25)


@pytest.mark.parametrize("excess_db", [20, 30, 40, 50, 60, 70, 80, 90, 100])
@pytest.mark.parametrize("num_sources", ["auto", 2])
def test_emitter_is_found_beside_a_jammer(excess_db, num_sources, target):
    x = scenes.snapshots(LINE, [-20, 15], [10 + excess_db, 10], batch=200, seed=excess_db)
    result = am.Music(LINE, num_sources).estimate(x)
    assert np.mean(np.abs(result.azimuth_deg[:, 1] - 15) < 0.5) >= 0.97
    assert np.all(result.num_sources == 2) and not result.status.any()
    np.testing.assert_allclose(result.power_db.mean(axis=0)[:2], [10 + excess_db, 10], atol=0.3)


ARRAYS = [am.Array.ula(2), am.Array.ula(3), am.Array.ula(4), CIRCLE, LINE, am.Array.ula(16)]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda a: a.num_elements)
@pytest.mark.parametrize("samples", [4, 16, 128])
def test_noise_alone_gives_no_bearing(array, samples):
    result = am.Music(array).estimate(scenes.snapshots(array, [], batch=2000, samples=samples))
    assert np.mean(result.num_sources > 0) < 0.005
    quiet = result[result.num_sources == 0]
    assert np.isnan(quiet.azimuth_deg).all() and np.allclose(quiet.spectrum, 1)


@pytest.mark.parametrize("array", ARRAYS, ids=lambda a: a.num_elements)
def test_a_source_at_0_db_is_found(array):
    result = am.Music(array).estimate(scenes.snapshots(array, [20], 0, batch=2000))
    close = np.abs(result.azimuth_deg[:, 0] - 20) < 5 * am.cramer_rao_deg(array, 20, 0, 128)
    assert np.mean((result.num_sources == 1) & close) >= 0.99


@pytest.mark.parametrize(
    ("array", "snr_db", "share"),
    [(am.Array.ula(4), 0, 0.8), (CIRCLE, 0, 0.99), (LINE, -5, 0.99)],
    ids=["4", "5", "8"],
)
def test_two_faint_sources_do_not_hide_each_other(array, snr_db, share):
    result = am.Music(array).estimate(scenes.snapshots(array, [-20, 40], snr_db, batch=1000))
    assert np.mean(result.num_sources == 2) >= share


@pytest.mark.parametrize("array", ARRAYS, ids=lambda a: a.num_elements)
def test_a_given_count_flags_the_bearings_that_noise_made(array):
    music = am.Music(array, 1)
    assert np.mean(music.estimate(scenes.snapshots(array, [], batch=1000)).status == 0) < 0.005
    assert not np.any(
        music.estimate(scenes.snapshots(array, [20], 0, 1000)).status & am.Status.WEAK
    )


@pytest.mark.parametrize("samples", [1, 2, 4, 16])
def test_few_samples_do_not_make_a_healthy_channel_look_dead(samples):
    x = scenes.snapshots(LINE, [-20, 30], 0, batch=1000, samples=samples)
    assert not am.Music(LINE, 1).estimate(x).channel_status.any()


def real_noise(kind, elements, rng, batch=1000):
    white = scenes.gaussian(rng, batch, elements, 128)
    if kind == "quarter band":
        return np.fft.ifft(np.fft.fft(white) * 2 * (np.arange(128) < 32))
    levels_db = {
        "step first": [0, 0, -4.5, *[-7] * (elements - 3)],
        "lone peak": [0, -4.5, *[-7] * (elements - 2)],
        "step last": [*[0] * (elements - 2), -2.5, -7],
        "even": np.linspace(0, -7, elements),
    }[kind]
    mixing = np.linalg.qr(scenes.gaussian(rng, batch, elements, elements))[0]
    return mixing * 10 ** (np.array(levels_db) / 20) @ white


NOISES = ["step first", "lone peak", "step last", "even", "quarter band"]


@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("kind", NOISES)
def test_one_strong_source_in_real_noise_counts_as_one(kind, elements):
    array = am.Array.ula(elements)
    x = scenes.snapshots(array, [20], 40, batch=1000, noise=0)
    x = x + real_noise(kind, elements, np.random.default_rng(1))
    result = am.Music(array).estimate(x)
    assert np.mean((result.num_sources == 1) & (result.status == 0)) >= 0.95
    if kind != "quarter band":  # the noise is uneven enough to defeat the textbook rule
        assert np.mean(am.Music(array, "mdl").estimate(x).num_sources == 1) < 0.95


@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("kind", NOISES)
def test_real_noise_alone_gives_no_bearing(kind, elements):
    x = real_noise(kind, elements, np.random.default_rng(2), 2000)
    assert np.mean(am.Music(am.Array.ula(elements)).estimate(x).num_sources > 0) < 0.005


@pytest.mark.parametrize("gain_db", [-20, -10, -5, 10, 20])
def test_one_channel_at_another_gain_invents_no_sources(gain_db):
    x = scenes.snapshots(LINE, [20], 20, batch=300)
    x[:, 2] *= 10 ** (gain_db / 20)
    result = am.Music(LINE).estimate(x)
    assert not np.any(np.abs(result.azimuth_deg - 20) > 1)
    assert np.all((result.num_sources == 1) | (result.status != 0))


def test_the_threshold_rule_loses_a_source_15_db_down_and_auto_does_not():
    x = scenes.snapshots(LINE, [-20, 33], [30, 15], batch=100)
    assert np.all(am.Music(LINE, "threshold").estimate(x).num_sources == 1)
    assert np.all(am.Music(LINE, "threshold", threshold=0.01).estimate(x).num_sources == 2)
    assert np.all(am.Music(LINE).estimate(x).num_sources == 2)


@pytest.mark.parametrize("angles", [[10, 13], [27, 30], [0, 2]])
def test_an_unresolved_pair_is_flagged_and_gives_no_stray_bearing(angles):
    result = am.Music(LINE, joint_fit=False).estimate(scenes.snapshots(LINE, angles, batch=500))
    assert not np.any(np.abs(result.azimuth_deg - np.mean(angles)) > 3)
    merged = result[result.num_sources == 1]
    assert len(merged) > 100 and np.mean(merged.status == am.Status.UNRESOLVED) > 0.95


@pytest.mark.parametrize("spacing", [0.25, 0.45, 0.5])
def test_endfire_keeps_both_sources_and_sigma_says_it_is_poor(spacing):
    array = am.Array.ula(8, spacing)
    result = am.Music(array).estimate(scenes.snapshots(array, [0, 89], batch=500))
    assert np.all(result.num_sources == 2)
    order = np.argsort(np.abs(result.azimuth_deg[:, :2]), axis=1)
    azimuth, sigma = (
        np.take_along_axis(f, order, 1) for f in (result.azimuth_deg, result.sigma_deg)
    )
    assert np.all(np.abs(azimuth[:, 0]) < 1) and np.all(np.abs(azimuth[:, 1]) > 80)
    assert np.all(sigma[:, 1] > 5 * sigma[:, 0])
    wrong_end_unflagged = (azimuth[:, 1] < 0) & (result.status & am.Status.AMBIGUOUS == 0)
    assert wrong_end_unflagged.mean() < 0.01


@pytest.mark.parametrize("array", [LINE, CIRCLE], ids=["line", "circle"])
@pytest.mark.parametrize("method", ["music", "bartlett", "capon"])
def test_the_spectrum_peaks_at_the_bearing_on_its_published_axis(array, method):
    music = am.Music(array, method=method)
    result = music.estimate(scenes.snapshots(array, [20], 20))
    assert result.azimuth_deg[0, 0] == pytest.approx(20, abs=0.3)
    peak_deg = music.grid_deg[result.spectrum_db[0].argmax()]
    assert abs(peak_deg - result.azimuth_deg[0, 0]) <= 0.51 * np.diff(music.grid_deg)[0]


@pytest.mark.parametrize(("elements", "num_bins"), [(8, 4), (8, 100_000), (256, 256)])
def test_bearings_do_not_depend_on_the_spectrum_grid(elements, num_bins):
    array, angles = am.Array.ula(elements), np.c_[np.linspace(-50, -49, 9), np.linspace(3, 4, 9)]
    result = am.Music(array, num_bins=num_bins).estimate(scenes.snapshots(array, angles, 20))
    np.testing.assert_allclose(result.azimuth_deg[:, :2], angles, atol=0.15)
