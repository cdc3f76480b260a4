import json

import pmt
import pytest
from flowgraphs import Inbox, run
from gnuradio import aiemusic as am
from gnuradio import gr, zeromq
from gnuradio.aiemusic.blocks.messages import to_pmt
from places import FIRST, SITES, apart_m, holds, sighting, station_chain, track_of


def test_stations_reach_it_through_the_stock_zmq_blocks(tmp_path):
    top_block, sink, locator = gr.top_block(), Inbox(), am.locator(path=tmp_path / "map.geojson")
    for seed, (name, site) in enumerate(SITES.items()):
        push = zeromq.push_msg_sink("tcp://127.0.0.1:0")
        pull = zeromq.pull_msg_source(push.last_endpoint())
        emitters = [(0, -300 if name == "North" else 15)]  # which stays silent
        tracker = station_chain(top_block, name, site, emitters, heading_deg=100 * seed, seed=seed)
        top_block.msg_connect(tracker, "tracks", push, "in")
        top_block.msg_connect(pull, "out", locator, "tracks")
    top_block.msg_connect(locator, "fixes", sink, "in")
    run(top_block, until=lambda: sink.messages)
    fix = am.Fix(**pmt.to_python(sink.messages[-1]))
    assert (fix.fix, fix.stations, fix.freq_hz) == (1, "East, West", 433e6)
    assert apart_m(fix, FIRST) < 60 and holds(fix, FIRST)
    point = json.loads((tmp_path / "map.geojson").read_text())["features"][0]["geometry"]
    assert point["coordinates"][::-1] == pytest.approx(FIRST, abs=1e-3)


def fed(messages):
    top_block, sink, locator = gr.top_block(), Inbox(), am.locator()
    top_block.msg_connect(locator, "fixes", sink, "in")
    for message in messages:
        locator.to_basic_block()._post(pmt.intern("tracks"), to_pmt(message))
    run(top_block, until=lambda: sink.messages, timeout_s=30)
    return locator.fixes


def test_streams_that_count_from_their_own_starts_are_matched_by_arrival():
    (fix,) = fed(track_of(sighting(name, FIRST, t)) for name, t in [("West", 5), ("East", 900)])
    assert apart_m(fix, FIRST) < 1


def test_a_station_that_sends_nonsense_stops_no_other(caplog):
    good = [track_of(sighting(name, FIRST)) for name in ("West", "East")]
    unplaced = {"station": "Shed", "state": "new", "azimuth_deg": 5.0}
    (fix,) = fed([3.5, good[0] | {"bearing_deg": "north"}, unplaced, *good])
    assert apart_m(fix, FIRST) < 1
    assert "was ignored" in caplog.text and "'Shed' has no position" in caplog.text
