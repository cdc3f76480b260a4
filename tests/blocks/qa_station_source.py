import numpy as np
import pytest
from flowgraphs import run
from gnuradio import aiemusic as am
from gnuradio import gr
from places import FIRST, SITES, bearing_deg, moved, station_chain, tracker_on


def test_a_drive_round_a_corner_is_logged_with_places_and_true_bearings(tmp_path):
    start = SITES["West"]
    corner = moved(start, 90, 100)
    top_block, log = gr.top_block(), am.bearing_log(tmp_path / "log.csv")
    route = [start, corner, moved(corner, 0, 5000), moved(start, 270, 500)]
    tracker = station_chain(top_block, "Van", route, seconds=6, speed_m_s=30)
    top_block.msg_connect(tracker, "tracks", log, "in")
    run(top_block)
    rows = list(am.read_bearings(tmp_path / "log.csv"))
    assert {(row.station, row.track) for row in rows} == {("Van", 1)} and len(rows) > 100
    true_deg = np.array([bearing_deg(row[1:3], FIRST) for row in rows])
    assert [row.bearing_deg for row in rows] == pytest.approx(true_deg, abs=0.5)
    assert rows[-1][1:3] == pytest.approx(moved(corner, 0, 30 * rows[-1].time_s - 100), abs=2e-5)
    (track,) = tracker.tracks
    assert track.azimuth_deg == pytest.approx(-true_deg[-1], abs=0.5)  # it now drives north


@pytest.mark.parametrize(
    ("places", "route", "named"),
    [([FIRST] * 2, FIRST, "places_deg"), ([FIRST], (95, 0), "route_deg")],
)
def test_bad_places_are_named(places, route, named):
    with pytest.raises(ValueError, match=named):
        am.station_source(am.Array.ula(4), [0], places, route, 1e3)


def test_a_recordings_geolocation_reaches_its_tracks(tmp_path):
    array, site, top_block = (
        am.Array.uca(5, radius_m=0.25, freq_hz=433e6),
        SITES["West"],
        gr.top_block(),
    )
    source = am.station_source(array, [(0, 20)], [FIRST], site, 12_800, heading_deg=70, length=6400)
    place = {"latitude_deg": site[0], "longitude_deg": site[1], "heading_deg": 70}
    sink = am.sigmf_sink(tmp_path / "site", array, 12_800, **place)
    for port in range(5):
        top_block.connect((source, port), (sink, port))
    run(top_block)
    top_block = gr.top_block()
    tracker = tracker_on(top_block, am.sigmf_source(tmp_path / "site"), array, "West")
    run(top_block)
    (track,) = tracker.tracks
    assert (track.latitude_deg, track.longitude_deg) == site
    assert track.bearing_deg == pytest.approx(bearing_deg(site, FIRST), abs=0.2)
