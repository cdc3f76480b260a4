"""Directions that an array cannot tell apart, sectors, and arrays known by their pattern."""

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am

pytestmark = pytest.mark.filterwarnings("ignore:elements are")

LINE, WIDE = am.Array.ula(8), am.Array.ula(6, 1.0)
CIRCLE = am.Array.uca(5, radius_wavelengths=0.4)
SQUARE = am.Array.uca(4, radius_wavelengths=0.5)  # 0 and 180 look the same, and so do +-90
AMBIGUOUS = am.Status.AMBIGUOUS


def gap_deg(a, b):
    return np.abs((np.subtract(a, b) + 180) % 360 - 180)


def loops(azimuth_deg):
    """Two crossed loops and a whip: (3, directions)."""
    turn = np.radians(azimuth_deg)
    return np.array([np.cos(turn), np.sin(turn), np.full_like(turn, 0.7)], complex)


def received(response, snr_db=20, batch=100):
    rng = np.random.default_rng(0)
    signals = 10 ** (snr_db / 20) * scenes.gaussian(rng, batch, response.shape[1], 128)
    return response @ signals + scenes.gaussian(rng, batch, len(response), 128)


@pytest.mark.parametrize(
    ("array", "truth_deg", "options"),
    [
        (SQUARE, 0, {}),
        (SQUARE, 90, {"joint_fit": False}),
        (SQUARE, 180, {"elevation": True}),
        (WIDE, 50, {}),
        (am.Array([[0, y, 0] for y in (0, 0.8, 2.4, 3.2)], None), -45, {}),
        (am.Array([[x, y, 0] for x in range(3) for y in range(3)], None), 30, {}),
    ],
)
def test_the_truth_is_the_bearing_or_among_its_alternatives(array, truth_deg, options):
    music = am.Music(array, **options)
    result = music.estimate(scenes.snapshots(array, [truth_deg], 20, batch=20), spectrum=False)
    assert np.all(result.num_sources == 1) and np.all(result.source_status[:, 0] == AMBIGUOUS)
    assert np.all(result.status == AMBIGUOUS)
    others = music.alternatives(result).azimuth_deg[:, 0]
    assert np.all(
        np.nanmin(gap_deg(np.c_[result.azimuth_deg[:, 0], others], truth_deg), axis=1) < 1
    )
    assert np.nanmin(gap_deg(others, result.azimuth_deg[:, :1])) > 10


def test_only_the_bearing_with_a_rival_is_flagged():
    array = am.Array.ula(8, 0.7)  # repeats beyond 25.4 degrees
    music = am.Music(array)
    result = music.estimate(scenes.snapshots(array, [5, 35], batch=20))
    assert np.all(result.source_status[:, :2] == [0, AMBIGUOUS])
    others = music.alternatives(result).azimuth_deg
    assert others.shape == (20, 7, 1) and np.isnan(others[:, 0]).all()
    alias_deg = np.degrees(np.arcsin(np.sin(np.radians(35)) - 1 / 0.7))
    np.testing.assert_allclose(others[:, 1], alias_deg, atol=0.7)


def test_a_rival_to_the_span_of_three_sources_is_flagged():
    array, truth = am.Array([[0, y, 0] for y in (0, 0.5, 2, 3)], None), [-50, 0, 25]
    result = am.Music(array).estimate(scenes.snapshots(array, truth, batch=300))
    wrong = ~(gap_deg(result.azimuth_deg, truth) < 3).all(axis=1)
    assert wrong.any() and np.mean(wrong & (result.status & AMBIGUOUS == 0)) < 0.02


def test_an_imperfect_arrays_alias_is_flagged_too():
    gains = np.exp(0.1 * scenes.gaussian(np.random.default_rng(1), 200, 4, 1))
    result = am.Music(SQUARE).estimate(gains * scenes.snapshots(SQUARE, [0], 30, batch=200))
    assert np.mean(result.status & AMBIGUOUS > 0) >= 0.97


@pytest.mark.parametrize("array", [CIRCLE, am.Array.uca(8, radius_wavelengths=0.6)], ids=repr)
def test_a_sound_array_is_not_flagged(array):
    truth = np.random.default_rng(0).uniform(-180, 180, (500, 1)) + np.array([0, 100])
    music = am.Music(array)
    result = music.estimate(scenes.snapshots(array, truth))
    assert not result.status.any() and music.alternatives(result).azimuth_deg.shape[2] == 0


@pytest.mark.parametrize(
    ("array", "truth_deg", "sector_deg", "options"),
    [
        (SQUARE, 180, (120, -120), {}),
        (SQUARE, 0, (-60, 60), {}),
        (WIDE, 50, (10, 80), {}),
        (WIDE, -50, (-80, -10), {"method": "root"}),
        (LINE, 150, (100, 260), {}),  # behind the line
    ],
)
def test_a_sector_settles_which_alias_it_is(array, truth_deg, sector_deg, options):
    x = scenes.snapshots(array, [truth_deg], 20, batch=50)
    result = am.Music(array, sector_deg=sector_deg, **options).estimate(x)
    assert np.all(result.num_sources == 1) and not result.status.any()
    assert gap_deg(result.azimuth_deg[:, 0], truth_deg).max() < 1


@pytest.mark.parametrize("array", [LINE, CIRCLE], ids=["line", "circle"])
@pytest.mark.parametrize("num_sources", ["auto", 1])
def test_a_jammer_outside_the_sector_is_left_out_and_pulls_nothing(array, num_sources):
    x = scenes.snapshots(array, [10, 65], [10, 50], batch=50)
    result = am.Music(array, num_sources, sector_deg=(-40, 40)).estimate(x)
    assert np.all(result.num_sources == 1) and not result.status.any()
    np.testing.assert_allclose(result.azimuth_deg[:, 0], 10, atol=2)


def test_a_source_on_the_sectors_edge_is_kept_within_it():
    result = am.Music(LINE, sector_deg=(-40, 40)).estimate(scenes.snapshots(LINE, [40], batch=500))
    found = result.azimuth_deg[result.num_sources == 1, 0]
    assert len(found) > 495 and 39.5 < found.min() <= found.max() < 40.0001


@pytest.mark.parametrize("truth_deg", [[0], [90], [-179], [-60, 45]])
def test_crossed_loops_find_sources_even_in_a_loops_null(truth_deg, target):
    measured_deg = np.arange(-180, 180, 10.0)
    array = am.Array.measured(measured_deg, loops(measured_deg))
    result = am.Music(array).estimate(received(loops(np.array(truth_deg, float))))
    assert np.all(result.num_sources == len(truth_deg)) and not result.status.any()
    miss_deg = gap_deg(result.azimuth_deg[:, : len(truth_deg)], truth_deg)
    assert np.sqrt(np.mean(miss_deg**2)) == pytest.approx(np.nanmean(result.sigma_deg), rel=0.25)
    assert miss_deg.max() < 3


def test_a_pattern_is_searched_only_where_it_was_measured():
    measured_deg = np.arange(100, 221, 5.0)
    music = am.Music(am.Array.measured(measured_deg, loops(measured_deg)))
    inside, beyond = (music.estimate(received(loops(np.array([a])))) for a in (200.0, 235.0))
    np.testing.assert_allclose(inside.azimuth_deg[:, 0], -160, atol=1.5)
    np.testing.assert_allclose(beyond.azimuth_deg[:, 0], -140, atol=1e-3)
    assert np.all(beyond.sigma_deg[:, 0] > 5)
    assert np.all(inside.spectrum[:, gap_deg(music.grid_deg, 160) > 60.1] == 1)
    with pytest.raises(ValueError, match="measured pattern cannot be used with"):
        music.replace(forward_backward=True)
