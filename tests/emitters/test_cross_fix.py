import contextlib

import numpy as np
import pytest
from gnuradio import aiemusic as am

RUNS = 200
# R. V. Lenth, "On finding the source of a signal", Technometrics 23, 1981. The sixth is wild.
LENTH = np.array(
    [
        [9, 9.4, 9.95, 8.7, 8.07, 5.6, 4.4, 1.85],
        [3.2, 5.5, 9.05, 8.7, 9.7, 9, 8.9, 5.25],
        [234, 215, 196, 193, 188, 250, 160, 118],
    ]
)


@pytest.mark.parametrize(("kept", "expected"), [(8, (7.21, 1.97)), (7, (7.23, 1.98))])
@pytest.mark.parametrize("sigma_deg", [None, 2.0])
def test_lenths_table(kept, expected, sigma_deg):
    fix = am.cross_fix(*(LENTH if kept == 8 else np.delete(LENTH, 5, axis=1)), sigma_deg)
    assert (fix.east_m, fix.north_m) == pytest.approx(expected, abs=0.025)
    errors = np.sqrt(np.diag(fix.covariance_m2))
    assert errors == pytest.approx([0.156, 0.156], abs=0.03)
    assert fix.covariance_m2[0, 1] / errors.prod() == pytest.approx(0.66, abs=0.02)
    assert np.flatnonzero(~fix.used).tolist() == [5] * (kept == 8)


def test_the_ellipse_of_a_right_angle_has_its_closed_form():
    fix = am.cross_fix([0, 3000], [-1000, 0], [0, 270], [1, 2])
    assert fix[:2] == pytest.approx((0, 0), abs=1e-6)
    assert fix[2:4] == pytest.approx(2.4477 * np.radians([2 * 3000, 1 * 1000]), rel=1e-4)
    assert min(fix.major_bearing_deg, 180 - fix.major_bearing_deg) == pytest.approx(0, abs=1e-6)


def holds(stations, repeats, wild, stated, runs=RUNS):
    """For each run that gives a fix, whether its ellipse holds the truth."""
    rng, inside = np.random.default_rng(stations), []
    for _ in range(runs):
        turns = (np.arange(stations) + rng.uniform(0, 0.6, stations)) / stations
        at_m = np.repeat(rng.uniform(5e3, 1e4, stations) * np.exp(2j * np.pi * turns), repeats)
        bearing_deg = np.degrees(np.arctan2(-at_m.real, -at_m.imag)) + rng.normal(0, 3, len(at_m))
        bearing_deg += np.repeat(rng.normal(0, float(repeats > 1), stations), repeats)
        bearing_deg += (rng.random(len(at_m)) < wild) * rng.uniform(0, 360, len(at_m))
        with contextlib.suppress(am.NoFix):
            fix = am.cross_fix(at_m.real, at_m.imag, bearing_deg, 3 if stated else None)
            inside.append(fix.sigmas_to(0) < 2.4477)
    return inside


@pytest.mark.parametrize(
    ("stations", "repeats", "wild", "stated"),
    [
        (3, 1, 0, True),
        (3, 1, 0, False),
        (4, 1, 0, False),
        (8, 1, 0.1, True),
        (8, 1, 0.1, False),
        (3, 30, 0.1, True),
        (3, 30, 0.1, False),
    ],
)
def test_the_ellipse_holds_the_truth(stations, repeats, wild, stated):
    assert 0.9 <= sum(holds(stations, repeats, wild, stated)) / RUNS <= 0.99


def test_three_bearings_of_which_a_tenth_are_wild_nearly_always_give_an_honest_fix():
    inside = holds(3, 1, 0.1, True, 3 * RUNS)
    assert len(inside) >= 0.95 * 3 * RUNS and 0.9 <= np.mean(inside) <= 0.99


def test_a_thousand_repeats_shrink_the_ellipse_only_to_the_bias():
    given = np.repeat([[0, 1000], [-1000, 0], [0.0, 270]], 1000, axis=1)
    given[2] += np.random.default_rng(0).normal(0, 2, 2000)
    assert am.cross_fix(*given, 2).minor_m == pytest.approx(2.4477 * np.radians(1000), rel=0.05)
    assert am.cross_fix(*given, 2, bias_deg=0).minor_m < 3


def test_three_bearings_that_disagree_give_an_ellipse_round_each_crossing():
    fix = am.cross_fix([0, 1000, 3000], 0, [45, 0, 315], 1)
    assert fix[:2] == pytest.approx((3500 / 3, 1500), abs=1)
    assert (fix.sigmas_to([1000 + 1000j, 1500 + 1500j, 1000 + 2000j]) < 2).all()


def test_a_third_bearing_that_agrees_shrinks_the_ellipse_without_error_bars():
    given = np.array([[0, 1000, 500], [0, 0, 1000], [45, 315, 180]])
    assert am.cross_fix(*given).major_m < am.cross_fix(*given[:, :2]).major_m


def test_a_line_arrays_mirror_is_settled_by_the_other_bearings():
    east, north, true_deg = [0, 2000, 1000], [0, 0, 3000], np.array([45.0, 315, 180])
    mirror_deg = 2 * np.array([200, 170, 60]) + 180 - true_deg
    fix = am.cross_fix(east, north, mirror_deg, 1, mirror_deg=true_deg)
    assert fix[:2] == pytest.approx((1000, 1000), abs=0.01)
    with pytest.raises(am.NoFix, match="several places"):
        am.cross_fix(east[:2], north[:2], [45, 315], 1, mirror_deg=[135, 225])


@pytest.mark.parametrize(
    ("east_m", "bearing_deg", "why"),
    [
        ([0, 1000], [10, 10], "parallel"),
        ([0, 1000], [0.5, 359.5], "parallel"),
        ([0, 1000], [90, 270], "parallel"),
        ([0, 1000], [340, 20], "diverge"),
        ([0, 1000], [45, 135], "diverge"),
        ([0, 0], [10, 50], "two places"),
        ([0, 1000], [10, np.nan], "two places"),
        ([], [], "two places"),
    ],
)
def test_no_fix_says_why(east_m, bearing_deg, why):
    with pytest.raises(am.NoFix, match=why):
        am.cross_fix(east_m, 0, bearing_deg, 1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"sigma_deg": 0}, "sigma_deg"),
        ({"bias_deg": -1}, "bias_deg"),
        ({"sigma_deg": [1, 2, 3]}, "same length"),
        ({"mirror_deg": [10]}, "same length"),
    ],
)
def test_bad_arguments_are_named(options, named):
    with pytest.raises(ValueError, match=named):
        am.cross_fix([0, 1000], [0, 0], [45, 315], **options)
