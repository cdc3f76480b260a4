"""Smoothing, root-MUSIC, elevation and averaging each do what they are for."""

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.geometry import direction

LINE = am.Array.ula(8)
CIRCLE = am.Array.uca(7, radius_wavelengths=0.55)
CUBE = am.Array(0.4 * np.array(list(np.ndindex(2, 2, 2))), None)
SMOOTHINGS = [{"subarray_size": 6, "forward_backward": True}, {"subarray_size": 5}]


def resolved(result, angles, within_deg):
    close = np.abs(result.azimuth_deg[:, : len(angles)] - angles) < within_deg
    return np.mean(close.all(axis=1) & (result.num_sources == len(angles)))


@pytest.mark.parametrize("options", SMOOTHINGS)
def test_smoothing_resolves_a_coherent_echo(options):
    rng, angles = np.random.default_rng(0), [-10, 23]
    paths = np.c_[np.ones(1000), 10 ** (-3 / 20) * np.exp(2j * np.pi * rng.random(1000))]
    arrival = scenes.steering(LINE, angles) @ paths[:, :, None]
    x = arrival * np.sqrt(10) * scenes.gaussian(rng, 1000, 1, 128) + scenes.gaussian(
        rng, 1000, 8, 128
    )
    result = am.Music(LINE, **options).estimate(x)
    assert resolved(result, angles, 1) >= 0.99 and not result.status.any()
    plain = am.Music(LINE, joint_fit=False).estimate(x)
    assert resolved(plain, angles, 1) == 0 and np.all(plain.status & am.Status.POOR_FIT)


@pytest.mark.parametrize("options", [*SMOOTHINGS, {"forward_backward": True}])
@pytest.mark.parametrize("samples", [8, 128])
def test_smoothed_noise_gives_no_bearing(options, samples):
    x = scenes.snapshots(LINE, [], batch=3000, samples=samples)
    assert np.mean(am.Music(LINE, **options).estimate(x).num_sources > 0) < 0.005


@pytest.mark.parametrize("num_sources", [2, "auto"])
def test_root_music_resolves_sources_3_degrees_apart(num_sources):
    x = scenes.snapshots(LINE, [10, 13], batch=1000)
    assert resolved(am.Music(LINE, num_sources, method="root").estimate(x), [10, 13], 1.5) >= 0.95


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (CIRCLE, {"subarray_size": 4}, "smoothing needs a uniformly spaced line"),
        (LINE, {"subarray_size": 4, "masked_channels": [3]}, "no masked gap"),
        (LINE, {"subarray_size": 9}, "from 2 to 8"),
        (CIRCLE, {"forward_backward": True}, "symmetric about its centre"),
        (CIRCLE, {"method": "root"}, "root-MUSIC needs a uniformly spaced line"),
        (LINE, {"elevation": True}, "planar or solid"),
    ],
)
def test_options_are_refused_where_they_are_invalid(array, options, message):
    with pytest.raises(ValueError, match=message):
        am.Music(array, **options)


@pytest.mark.parametrize(
    ("array", "lowest_deg"), [(CIRCLE, 15), (CUBE, -90)], ids=["plane", "solid"]
)
def test_no_source_is_lost_anywhere_in_the_sky(array, lowest_deg):
    rng = np.random.default_rng(0)
    azimuth = np.r_[rng.uniform(-180, 180, 400), [180, -180, 179.99] * 20, [0] * 40][:, None]
    elevation = np.r_[rng.uniform(lowest_deg, 90, 460), [90, 89.9] * 20][:, None]
    x = scenes.snapshots(array, azimuth, 20, elevation_deg=elevation)
    result = am.Music(array, elevation=True).estimate(x)
    assert np.all(result.num_sources == 1) and not result.status.any()
    found = direction(result.azimuth_deg[:, :1], result.elevation_deg[:, :1])
    assert np.degrees(np.linalg.norm(found - direction(azimuth, elevation), axis=-1)).max() < 1


def test_a_plane_reports_the_upper_half_space_down_to_the_horizon():
    music = am.Music(CIRCLE, elevation=True)
    x = scenes.snapshots(CIRCLE, [-60, 100], 20, batch=200, elevation_deg=[-40, 0])
    result = music.estimate(x)
    assert np.abs(result.azimuth_deg[:, :2] - [-60, 100]).max() < 0.5
    assert np.abs(result.elevation_deg[:, 0] - 40).max() < 0.5
    assert np.all((result.elevation_deg[:, 1] >= 0) & (result.elevation_deg[:, 1] < 6))
    peak_deg = music.grid_deg[result.spectrum.argmin(axis=1), None]
    assert np.abs(peak_deg - result.azimuth_deg[:, :2]).min(axis=1).max() < 1


def test_averaging_finds_a_source_too_weak_for_one_snapshot():
    music, x = am.Music(LINE), scenes.snapshots(LINE, [20], -15, batch=400)
    assert resolved(music.estimate(x), [20], 3) < 0.05
    assert resolved(am.Averager(music, 64).estimate(x)[64:], [20], 3) >= 0.99


def test_averaging_is_a_sliding_window_that_skips_bad_snapshots():
    music, x = am.Music(LINE, 1), scenes.snapshots(LINE, np.linspace(0, 3, 40)[:, None])
    x[2] *= 1e9  # once it has left the window, no trace of it may remain
    x[11, 0, 0], x[20] = np.nan, 0
    averager = am.Averager(music, 5)
    result = am.Result.concatenate(
        [averager.estimate(part) for part in np.split(x, [1, 4, 17, 17])]
    )
    assert result.status[[11, 20]].tolist() == [am.Status.NON_FINITE, am.Status.NO_SIGNAL]
    good = [i for i in range(40) if i not in (11, 20)]
    for place, i in enumerate(good):
        window = music.estimate(np.hstack(x[good[max(0, place - 4) : place + 1]])[None])
        np.testing.assert_allclose(result.azimuth_deg[i], window.azimuth_deg[0], atol=1e-3)
        np.testing.assert_allclose(result.sigma_deg[i], window.sigma_deg[0], rtol=0.01)
    averager.reset()
    np.testing.assert_allclose(averager.estimate(x[:1]).azimuth_deg, result.azimuth_deg[:1])


def test_averaging_takes_out_a_calibrations_delays():
    x = scenes.snapshots(LINE, [20], batch=8)
    x[:, 3] = np.roll(x[:, 3], 5, axis=1)
    calibration = am.Calibration(LINE, np.ones(8), delays_samples=(0, 0, 0, 5, 0, 0, 0, 0))
    result = am.Averager(am.Music(LINE, calibration=calibration), 4).estimate(x)
    assert resolved(result, [20], 0.3) == 1 and not result.status.any()
