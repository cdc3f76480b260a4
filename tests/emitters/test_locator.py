import pickle
from collections import Counter

import numpy as np
import pytest
from gnuradio import aiemusic as am
from places import FIRST, SECOND, SITES, apart_m, bearing_deg, holds, located, moved, sighting


def assert_fixes(locator, places, within_m=5):
    fixes = sorted(locator.fixes, key=lambda fix: -fix.latitude_deg)
    assert len(fixes) == len(places), locator.reasons
    assert all(apart_m(fix, place) < within_m for fix, place in zip(fixes, places, strict=True))


@pytest.mark.parametrize(
    ("emitter", "range_m", "wild"),
    [((52, 0), 5e3, 0.1), ((65, 20), 100e3, 0), ((-17, 179.99), 100e3, 0.1), ((89.7, 0), 100e3, 0)],
)
def test_the_ellipse_holds_the_truth_anywhere_on_earth(emitter, range_m, wild):
    rng, inside = np.random.default_rng(1), []
    for _ in range(120):
        seen = []
        for name in range(4):
            site = moved(emitter, 60 * name + rng.uniform(0, 40), range_m * rng.uniform(0.7, 1.3))
            angle_deg = bearing_deg(site, emitter) + rng.normal(0, 1) + rng.normal(0, 2, 10)
            angle_deg += (rng.random(10) < wild) * rng.uniform(0, 360, 10)
            seen += [am.Sighting(str(name), *site, angle, 2.0) for angle in angle_deg]
        fixes = located(seen).fixes
        inside.append(len(fixes) == 1 and holds(fixes[0], emitter))
    assert 0.9 <= np.mean(inside) <= 0.99


def test_exact_bearings_give_the_exact_place_from_a_thousand_kilometres():
    sites = {"A": (50, -10), "B": (62, 5), "C": (48, 15)}
    assert_fixes(located(sighting(name, (55, 3), sites=sites) for name in sites), [(55, 3)], 10)


@pytest.mark.parametrize("tracked", [True, False])
def test_three_stations_tell_two_emitters_on_one_frequency_from_their_ghosts(tracked):
    rng, right = np.random.default_rng(0), 0
    for _ in range(40):
        places = [
            moved((52.21, 0.10), toward, 2500) for toward in rng.uniform([0, 180], [100, 280])
        ]
        bias_deg = dict(zip(SITES, rng.normal(0, 0.7, 3), strict=True))
        fixes = located(
            sighting(name, place, time_s, tracked * (1 + k), bias_deg[name] + rng.normal(0, 0.5))
            for time_s in range(4)
            for name in SITES
            for k, place in enumerate(places)
        ).fixes
        near = [min(apart_m(fix, place) for fix in fixes) < 400 for place in places if fixes]
        right += len(fixes) == 2 and all(near)
    assert right >= 38


def test_two_stations_do_not_guess_between_emitters_and_ghosts():
    places = (52.23, 0.07), (52.215, 0.13)
    both = [(name, *pair) for name in ("West", "East") for pair in enumerate(places, 1)]
    locator = located(sighting(name, place, track=k) for name, k, place in both)
    assert not locator.fixes
    assert "several places" in locator.reasons[433e6]
    by_frequency = (sighting(name, place, track=k, freq_hz=k * 25e3) for name, k, place in both)
    assert_fixes(located(by_frequency), places)
    in_turns = [
        sighting(name, places[second // 8 % 2], second, 1 + second // 8 % 2)
        for second in range(32)
        if second % 8 < 5
        for name in ("West", "East")
    ]
    assert_fixes(located(in_turns), places)


def test_bearings_minutes_apart_make_no_fix():
    locator = located([sighting("West", FIRST), sighting("East", SECOND, 300.0)])
    assert not locator.fixes
    assert "check their clocks" in locator.reasons[433e6]


def test_a_ghost_of_the_first_moment_is_withdrawn():
    locator = am.Locator()
    news = locator.feed([sighting("West", SECOND, track=2), sighting("North", FIRST)])
    for time_s in (1, 2):
        news += locator.feed(
            sighting(name, place, time_s, k)
            for name in SITES
            for k, place in [(1, FIRST), (2, SECOND)]
        )
    assert [fix.state for fix in news if fix.fix == 1] == ["new", "withdrawn"]
    assert_fixes(locator, [FIRST, SECOND])


def test_a_silent_station_holds_nothing_up_and_a_late_one_still_counts():
    locator, news = am.Locator(), []
    for time_s in range(20):
        names = SITES if time_s < 5 else ("West", "East")
        news += locator.feed(sighting(name, FIRST, time_s) for name in names)
        assert not time_s or news[-1].time_s == time_s - 1
    assert {fix.fix for fix in news} == {1}
    assert (news[3].stations, news[-1].stations) == ("East, North, West", "East, West")
    late = [
        s for t in range(40) for s in (sighting("West", FIRST, t), sighting("East", FIRST, t - 30))
    ]
    assert_fixes(located(late), [FIRST])


@pytest.mark.parametrize("track", [0, 1])
def test_a_moving_emitter_keeps_its_identity(track):
    seen = [sighting(n, moved(FIRST, 90, 30 * t), t, track) for t in range(60) for n in SITES]
    assert_fixes(located(seen), [moved(FIRST, 90, 30 * 59)], 120)


def test_slow_stations_out_of_step_are_matched():
    seen = [
        sighting(name, FIRST, 10 * k + 3.3 * i) for k in range(6) for i, name in enumerate(SITES)
    ]
    (fix,) = located(seen).fixes
    assert (fix.num_bearings, apart_m(fix, FIRST) < 5) == (3, True)


def test_one_vehicle_finds_an_emitter_through_its_bias_and_wild_bearings():
    rng, inside = np.random.default_rng(0), 0
    for _ in range(30):
        seen, bias_deg = [], rng.normal()
        for time_s in range(40):
            here = moved(moved(FIRST, 225, 2000), 90, 70 * time_s)
            off_deg = bias_deg + rng.normal(0, 2) + (rng.random() < 0.1) * rng.uniform(0, 360)
            seen.append(am.Sighting("Van", *here, bearing_deg(here, FIRST) + off_deg, 2.0, time_s))
        (fix,) = located(seen, interval_s=50).fixes
        inside += holds(fix, FIRST) and fix.major_m < 150
    assert inside >= 27


def test_memory_is_bounded_over_a_day():
    locator, rng, sizes = am.Locator(interval_s=1200), np.random.default_rng(0), []
    for third in range(3):
        for time_s in range(28800 * third, 28800 * (third + 1), 20):
            here = moved(FIRST, time_s / 20, 3000)
            van = am.Sighting("Van", *here, bearing_deg(here, FIRST), 1.0, time_s, 433e6)
            stray = sighting("West", FIRST, time_s, 0, rng.uniform(0, 360))
            locator.feed([van, stray, sighting("East", FIRST, time_s, 1 + time_s // 600)])
        sizes.append(len(pickle.dumps(locator._memory.bands)))
    assert sizes[2] < 1.5 * sizes[1] < 500_000
    assert min(apart_m(fix, FIRST) for fix in locator.fixes) < 30


@pytest.mark.parametrize(
    "name", ["interval_s", "window_s", "history_s", "freq_gate_hz", "bias_deg"]
)
def test_bad_settings_are_named(name):
    with pytest.raises(ValueError, match=name):
        am.Locator(**{name: -1})


def test_slow_stations_out_of_step_still_cross_after_an_hour():
    locator = located(
        sighting(name, FIRST, 20.0 * tick + 7 * k)
        for tick in range(180)
        for k, name in enumerate(SITES)
    )
    (fix,) = locator.fixes
    assert fix.num_bearings == 3 and fix.time_s > 3500 and apart_m(fix, FIRST) < 1


@pytest.mark.parametrize("wild", SITES)
def test_one_wild_bearing_of_three_leaves_the_truth_in_the_ellipse(wild):
    seen = [sighting(name, FIRST, off_deg=25 * (name == wild)) for name in SITES]
    (fix,) = located(seen).fixes
    assert holds(fix, FIRST) and fix.major_m < 5000


@pytest.mark.parametrize("count", [2, 3, 6])
def test_the_ellipse_holds_for_hand_held_bearings_with_no_sigma(count):
    rng, inside = np.random.default_rng(count), []
    for _ in range(60):
        turns_deg = 240 * np.arange(count) / count + rng.uniform(0, 40, count)
        sites = [moved(FIRST, toward_deg, rng.uniform(300, 900)) for toward_deg in turns_deg]
        seen = [am.Sighting(str(s), *s, bearing_deg(s, FIRST) + rng.normal(0, 19)) for s in sites]
        inside += [holds(fix, FIRST) for fix in located(seen).fixes[:1]]
    assert len(inside) >= 40 and np.mean(inside) >= 0.85


@pytest.mark.parametrize("step_s", [lambda t: -3600 * (t >= 30), lambda t: 86400 * (t == 10)])
def test_fixes_go_on_after_a_clock_jumps(step_s):
    places = [moved(FIRST, 90, 10 * t) for t in range(50)]
    seen = [sighting(n, place, t + step_s(t)) for t, place in enumerate(places) for n in SITES]
    assert min(apart_m(fix, places[-1]) for fix in located(seen).fixes) < 5


def test_sessions_a_day_apart_keep_their_own_fixes():
    days = enumerate((FIRST, SECOND))
    seen = [sighting(n, at, 86400 * day + t) for day, at in days for t in range(3) for n in SITES]
    assert_fixes(located(seen), [FIRST, SECOND])


@pytest.mark.parametrize(
    ("name", "values"),
    [("bandwidth_hz", (1e3, 1e6)), ("width_s", (1e-6, 4e-6)), ("interval_s", (1e-3, 1.2e-3))],
)
def test_two_stations_part_emitters_on_one_frequency_by_their_signals(name, values):
    places = (52.23, 0.07), (52.215, 0.13)
    seen = [
        sighting(site, place, track=k)._replace(**{name: value * error})
        for site, error in (("West", 0.99), ("East", 1.01))
        for k, (place, value) in enumerate(zip(places, values, strict=True), 1)
    ]
    assert_fixes(located(seen), places)


def test_a_radars_scatter_in_frequency_makes_one_fix():
    rng = np.random.default_rng(0)
    freqs_hz = iter(rng.normal(3e9, 2e4, 300))
    seen = [sighting(n, FIRST, t / 20, 0, 0, next(freqs_hz)) for t in range(100) for n in SITES]
    assert_fixes(located(seen), [FIRST])


def test_bearings_of_nothing_give_no_fix():
    rng = np.random.default_rng(0)
    for _ in range(10):
        road = (moved(moved(FIRST, 90, 30 * t), 0, 600 * np.sin(t / 20)) for t in range(120))
        seen = (am.Sighting("Van", *at, rng.uniform(0, 360), 3, t) for t, at in enumerate(road))
        assert not located(seen, interval_s=1000).fixes


def test_a_straight_road_says_that_it_would_not_show_motion():
    road = [moved(moved(FIRST, 225, 1000), 90, 30 * t) for t in range(50)]
    seen = (am.Sighting("Van", *at, bearing_deg(at, FIRST), 2, t, 1e8) for t, at in enumerate(road))
    locator = located(seen, interval_s=100)
    assert_fixes(locator, [FIRST])
    assert "taken to stand still" in locator.reasons[1e8]


def heard_all_round(count, seconds):
    return [
        sighting(name, moved(FIRST, 12 * k + 90, 40 * t), t, freq_hz=1e8 + 1e5 * k)
        for t in range(seconds)
        for k in range(count)
        for name in SITES
    ]


def test_a_crowd_takes_turns_and_ends_with_every_fix_however_it_is_fed():
    seen, locator = heard_all_round(30, 20), am.Locator()
    locator.favourite_hz = 1e8 + 7e5
    news = locator.feed(seen)
    turns = Counter(round(fix.freq_hz) for fix in news)
    assert len(turns) == 30 and len(news) < 30 * 20 / 3
    assert turns.pop(100_700_000) >= 18 and max(turns.values()) - min(turns.values()) <= 1
    again = am.Locator()
    again.favourite_hz = locator.favourite_hz
    assert repr([fix for one in seen for fix in again.feed([one])]) == repr(news)
    locator.flush()
    for k, fix in enumerate(sorted(locator.fixes, key=lambda fix: fix.freq_hz)):
        assert apart_m(fix, moved(FIRST, 12 * k + 90, 40 * 19)) < 5


def test_a_burst_is_located_while_other_frequencies_go_on():
    burst = [sighting(name, SECOND, freq_hz=2e8) for name in SITES]
    (fix,) = (f for f in am.Locator().feed(burst + heard_all_round(1, 2)) if f.freq_hz == 2e8)
    assert apart_m(fix, SECOND) < 5


@pytest.mark.parametrize("course_deg", [0, 120, 240])
def test_a_car_follows_someone_who_walks(course_deg):
    rng, seen = np.random.default_rng(course_deg), []
    for t in range(0, 300, 2):
        here, there = moved(FIRST, 2.3 * t, 300), moved(moved(FIRST, 45, 800), course_deg, 1.5 * t)
        seen.append(am.Sighting("Van", *here, bearing_deg(here, there) + rng.normal(0, 3), 3, t))
    (fix,) = located(seen, interval_s=1000).fixes
    assert holds(fix, there) and fix.speed_m_s == pytest.approx(1.5, abs=0.5)


def test_the_likelihood_has_its_closed_form():
    locator = located(sighting(name, FIRST) for name in SITES)
    at_truth, far_off = locator.likelihood([FIRST[0], 53], FIRST[1])[433e6]
    peak = 360 / np.sqrt(2 * np.pi) / np.hypot(0.5, 1)
    assert (at_truth, far_off) == pytest.approx(3 * np.log([(1 + peak) / 2, 1 / 2]), abs=0.01)
