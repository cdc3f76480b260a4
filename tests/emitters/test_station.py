import numpy as np
import pytest
from gnuradio import aiemusic as am

NAN = np.nan


def assert_pose(station, time_s, *expected):
    assert np.ravel(station.at(time_s)) == pytest.approx(expected, nan_ok=True)


def reading(time_s, latitude_deg, longitude_deg, heading_deg, **more):
    return {name: value for name, value in locals().items() if name != "more"} | more


def test_readings_are_interpolated_the_short_way_and_go_stale():
    station = am.Station("Ship")
    station.take(reading([10, 11, 60], [1, 2, 3], [179.9, -179.7, 5], [350, 30, 0]))
    assert_pose(station, 9.9, NAN, NAN, NAN)
    assert_pose(station, 10.5, 1.5, -179.9, 10)
    assert_pose(station, 13.9, 2, -179.7, 30)
    assert_pose(station, 14.1, NAN, NAN, NAN)


def test_a_lost_fix_is_unknown_and_never_zero():
    station = am.Station("Van")
    station.take(reading([0, 1, 2, 3], [50, NAN, 0, 51], [8, NAN, 0, 9], NAN))
    assert station.at([0.5, 1, 2, 2.5, 3]).latitude_deg == pytest.approx(
        [50, NAN, NAN, NAN, 51], nan_ok=True
    )


def test_a_fixed_heading_outranks_a_gps_that_stands_still():
    station = am.Station(heading_deg=270)
    station.take(reading(0, 50, 8, NAN))
    assert_pose(station, 1, 50, 8, 270)


def test_a_value_with_no_time_applies_from_now_and_outlives_a_restart():
    station = am.Station("", 50, 8, 10)
    station.advance(100.0)
    station.set_heading_deg(20)
    assert station.at([100, 100.001, 1e6]).heading_deg.tolist() == [10, 20, 20]
    station.advance(0.0)
    assert_pose(station, 0, 50, 8, 20)


def test_a_live_gps_serves_a_stream_on_another_clock_and_a_file_does_not():
    live, logged = am.Station(), am.Station()
    for station, is_live in ((live, True), (logged, False)):
        station.advance(5.0)
        station.take(reading(1.8e9, 50, 8, 90, live=is_live))
    assert_pose(live, 6, 50, 8, 90)
    assert_pose(logged, 6, NAN, NAN, NAN)
    assert (live.is_off_clock(6), logged.is_off_clock(6)) == (False, True)


@pytest.mark.parametrize("place", [(91, 0), (50, None), ("50", 8), (50, np.inf)])
def test_a_bad_position_is_refused_and_changes_nothing(place):
    station = am.Station("", 50, 8)
    with pytest.raises(ValueError, match="itude_deg"):
        station.set_position(*place)
    assert_pose(station, 0, 50, 8, NAN)
