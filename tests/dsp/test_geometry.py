"""The conventions, and what the estimator makes of each kind of array."""

import json
import pickle

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am


def test_a_line_steers_as_the_convention_says():
    array = am.Array.ula(4, spacing_m=0.1, freq_hz=1.2e9)
    spacing = 0.1 * 1.2e9 / 299_792_458
    expected = np.exp(2j * np.pi * spacing * np.arange(4) * np.sin(np.radians(20)))
    np.testing.assert_allclose(array.steering(20), expected)
    assert array.spacing_wavelengths == pytest.approx(spacing)
    assert array.at_frequency(0.6e9).spacing_wavelengths == pytest.approx(spacing / 2)
    np.testing.assert_array_equal(array.grid_deg(256), np.linspace(-90, 90, 256))
    assert am.Array(**array.to_dict()) == array


def test_a_circle_starts_on_x_and_counts_anticlockwise():
    array = am.Array.uca(4, radius_m=0.2, freq_hz=433e6)
    np.testing.assert_allclose(array.positions_m[:2], [[0.2, 0, 0], [0, 0.2, 0]], atol=1e-12)
    assert not array.is_line and array.grid_deg(4).tolist() == [-180, -90, 0, 90]


def test_a_circle_loses_no_source_at_the_wrap():
    array, angles = am.Array.uca(5, radius_wavelengths=0.4), np.linspace(178, 182, 401)[:, None]
    azimuth = am.Music(array).estimate(scenes.snapshots(array, angles, 30)).azimuth_deg[:, :1]
    assert np.all((azimuth >= -180) & (azimuth < 180))
    assert np.abs((azimuth - angles + 180) % 360 - 180).max() < 0.2


def test_a_surveyed_line_is_still_a_line():
    positions = am.Array.ula(8, 0.45).positions_m + np.random.default_rng(0).normal(
        0, 0.004, (8, 3)
    )
    array = am.Array(positions, None)
    result = am.Music(array, 2).estimate(scenes.snapshots(array, [-20, 33], batch=50))
    assert array.is_line and np.abs(result.azimuth_deg - [-20, 33]).max() < 0.5


def test_wide_spacing_says_that_bearings_are_ambiguous():
    array = am.Array.ula(8, 0.7)
    with pytest.warns(am.AmbiguityWarning, match="ambiguous"):
        music = am.Music(array)
    result = music.estimate(scenes.snapshots(array, [[5.0], [40.0]]))
    assert result.status.tolist() == [0, am.Status.AMBIGUOUS]
    np.testing.assert_allclose(result.azimuth_deg[:, 0], [5, 40], atol=0.3)
    with pytest.warns(am.AmbiguityWarning):
        am.Music(am.Array.uca(5, radius_wavelengths=1))


@pytest.mark.parametrize("elements", [4, 5, 16])
def test_no_null_is_lost_midway_between_search_points(elements):
    angles = np.arange(-180, 180, 360 / 512)[:, None]
    circle = am.Array.uca(elements, radius_wavelengths=0.07 * elements)
    found = am.Music(circle).estimate(scenes.snapshots(circle, angles, noise=0)).azimuth_deg
    assert np.abs((found[:, :1] - angles + 180) % 360 - 180).max() < 1e-3
    line, angles = am.Array.ula(elements), np.degrees(np.arcsin(np.linspace(-1, 1, 257)))[:, None]
    found = am.Music(line).estimate(scenes.snapshots(line, angles, noise=0)).azimuth_deg
    np.testing.assert_allclose(np.abs(found[:, :1]), np.abs(angles), atol=0.05)


def test_a_clockwise_circle_is_the_mirror_image():
    array = am.Array.uca(4, radius_m=0.2, freq_hz=433e6, clockwise=True)
    np.testing.assert_allclose(array.positions_m[:2], [[0.2, 0, 0], [0, -0.2, 0]], atol=1e-12)


def loops(azimuth_deg):
    rad = np.radians(azimuth_deg)
    return np.array([np.cos(rad), 1j * np.sin(rad), np.ones_like(rad)])


@pytest.mark.parametrize(
    ("angles", "sector"),
    [(np.arange(0, 361, 10), None), (np.arange(250, 99, -10), (100, 250))],
)
def test_a_measured_pattern_is_interpolated_whatever_each_directions_phase(angles, sector):
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(angles)))
    array = am.Array.measured(angles, 1e-5 * loops(angles) * phases, 13e6)
    between = np.linspace(101, 249, 50)
    match = np.abs(np.sum(array.steering(between).conj() * loops(between).T, axis=1))
    np.testing.assert_allclose(match, 6**0.5, rtol=1e-4)
    assert array.sector_deg == sector and not array.is_line


def test_a_measured_array_is_a_plain_value():
    angles = np.arange(-60.0, 61, 5)
    array = am.Array.measured(angles, loops(angles), 13e6)
    stored = am.Array(**json.loads(json.dumps(array.to_dict())))
    assert len({array, stored, pickle.loads(pickle.dumps(array))}) == 1
    assert array != am.Array.measured(angles, loops(angles + 1), 13e6)
    assert array.at_frequency(14e6).is_off_pattern and not array.is_off_pattern


@pytest.mark.parametrize(
    ("angles", "response", "cause"),
    [
        (range(5), loops(np.arange(5.0)).T, "a column for each azimuth"),
        (range(5), np.ones((3, 5)), "same in every direction"),
        (range(5), loops(np.arange(5.0)) * np.nan, "finite"),
        ([0, 5, 10, 90, 95, 100], loops(np.arange(6.0)), "second hole"),
    ],
)
def test_a_useless_pattern_is_refused(angles, response, cause):
    with pytest.raises(ValueError, match=cause):
        am.Array.measured(angles, response, 13e6)
