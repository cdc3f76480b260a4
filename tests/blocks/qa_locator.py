import json

import numpy as np
import pmt
import pytest
from flowgraphs import Inbox, run
from gnuradio import aiemusic as am
from gnuradio import gr, zeromq
from gnuradio.aiemusic.blocks.calibration_tag import calibration_to_pmt
from gnuradio.aiemusic.blocks.messages import from_pmt, to_pmt
from places import (
    FIRST,
    PHASES,
    RING,
    SITES,
    apart_m,
    drive,
    holds,
    on_earth,
    phases_off_deg,
    sighting,
    station_chain,
    track_of,
    write_drive,
)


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


def hunt(top_block, recording, gps, **options):
    source, framer = am.sigmf_source(recording, RING), am.snapshot_framer(5, 32)
    music, locator = am.music_reference(RING, 32), am.locator(station="Van", **options)
    for port in range(5):
        top_block.connect((source, port), (framer, port))
    top_block.connect(framer, music)
    top_block.msg_connect(music, "signatures", locator, "signatures")
    top_block.msg_connect(am.gps_source(gps), "position", locator, "position")
    return music, locator


@pytest.fixture(scope="module")
def uncalibrated(tmp_path_factory):
    driven = drive([500j], response=np.diag(PHASES), seconds=60)
    return write_drive(tmp_path_factory.mktemp("drive") / "van", driven)


def test_a_replay_gives_one_answer_and_its_log_gives_the_same(tmp_path, uncalibrated):
    fixes = []
    for name in ("a.csv", "b.jsonl"):
        top_block, log = gr.top_block(), am.bearing_log(tmp_path / name)
        music, locator = hunt(top_block, *uncalibrated, calibration_path=tmp_path / "van.json")
        if fixes:  # however early or late the calibration reaches it
            top_block.msg_connect(locator, "calibration", music, "command")
        top_block.msg_connect(locator, "sightings", log, "in")
        run(top_block)
        fixes += locator.fixes
        again = am.Locator()
        (logged,) = (again.feed(am.read_bearings(tmp_path / name)) + again.flush())[-1:]
        assert apart_m(logged, (fixes[-1].latitude_deg, fixes[-1].longitude_deg)) < 1
    assert (
        len(fixes) == 2 and len({(f.latitude_deg, f.longitude_deg, f.major_m) for f in fixes}) == 1
    )
    assert apart_m(fixes[0], on_earth(500j)) < 30 and holds(fixes[0], on_earth(500j))
    assert phases_off_deg(am.Calibration.load(tmp_path / "van.json"), PHASES) < 4


def test_signatures_cross_zmq_and_the_calibration_goes_upstream(uncalibrated):
    top_block, far, push = gr.top_block(), am.locator(), zeromq.push_msg_sink("tcp://127.0.0.1:0")
    music, locator = hunt(top_block, *uncalibrated)
    top_block.msg_connect(locator, "sightings", push, "in")
    top_block.msg_connect(zeromq.pull_msg_source(push.last_endpoint()), "out", far, "tracks")
    top_block.msg_connect(locator, "calibration", sink := Inbox(), "in")
    run(top_block, until=lambda: sink.messages and any(fix.time_s % 60 > 58 for fix in far.fixes))
    assert [apart_m(fix, on_earth(500j)) < 30 for fix in far.fixes] == [True]

    top_block, first = gr.top_block(), locator.fixes
    music, locator = hunt(top_block, *uncalibrated)
    music.to_basic_block()._post(pmt.intern("command"), sink.messages[-1])
    run(top_block)
    assert phases_off_deg(music.music.calibration, PHASES) < 4
    assert locator.fixes[0].latitude_deg == first[0].latitude_deg  # its signatures are unchanged


def test_a_dead_channel_stops_no_fix(tmp_path, caplog):
    driven = drive([400j], response=np.diag(PHASES * [1, 1, 0, 1, 1]), seconds=30)
    top_block = gr.top_block()
    _, locator = hunt(top_block, *write_drive(tmp_path / "van", driven))
    run(top_block)
    assert [holds(fix, on_earth(400j)) for fix in locator.fixes] == [True]
    assert "not passed on: channel 2 is dead" in caplog.text


def test_a_pulse_analysers_words_and_its_list_locate_a_radar():
    array = am.Array.uca(5, radius_m=0.04, freq_hz=3e9)
    radar = am.Emitter(
        0, 25, freq_offset_hz=1e5, waveform="tone", pulse_width_s=2e-5, period_s=1e-3
    )
    top_block, centre = gr.top_block(), am.locator()
    for seed, (name, site) in enumerate(SITES.items()):
        source = am.station_source(array, [radar], [FIRST], site, 1e6, 15, 70 * seed, seed, 200_000)
        analyser, listing = am.pulse_analyser(array, 1e6), am.emitter_list()
        own = am.locator(station=am.Station(name, *site, 70 * seed), array=array)
        for port in range(5):
            top_block.connect((source, port), (analyser, port))
        top_block.msg_connect(analyser, "words", listing, "words")
        port = "emitters" if name == "North" else "words"
        top_block.msg_connect(listing, port, own, port)
        top_block.msg_connect(own, "sightings", centre, "tracks")
    run(top_block)
    (fix,) = centre.fixes
    assert apart_m(fix, FIRST) < 60 and fix.stations == "East, North, West"
    assert np.isclose(fix.freq_hz, 3e9 + 1e5, atol=5e3, rtol=0)


@pytest.mark.parametrize("kind", [am.survey, am.pulse_analyser])
def test_a_self_calibration_corrects_the_words_upstream(kind, caplog):
    radar = am.Emitter(40, 25, 1e5, "tone", pulse_width_s=2e-5, period_s=1e-3)
    errors = {"phase_error_deg": np.angle(PHASES, deg=True), "length": 100_000}
    source, block = am.array_source(RING, [radar], samp_rate=1e6, **errors), kind(RING, 1e6)
    top_block, sink = gr.top_block(), Inbox()
    for port in range(5):
        top_block.connect((source, port), (block, port))
    top_block.msg_connect(block, "words", sink, "in")
    for found in (am.Calibration(RING, PHASES), am.Calibration(am.Array.ula(3), np.ones(3))):
        command = to_pmt({"self_calibration": calibration_to_pmt(found)})
        block.to_basic_block()._post(pmt.intern("command"), command)
    run(top_block)
    azimuth_deg = np.concatenate([am.words_from_pmt(m).azimuth_deg for m in sink.messages])
    assert np.median(azimuth_deg) == pytest.approx(40, abs=0.5)
    assert "command ignored: the calibration is for 3 elements" in caplog.text


def test_surveys_locate_a_station_by_their_words_or_their_rows():
    array = am.Array.uca(5, radius_m=0.25, freq_hz=433e6)
    voice = am.Emitter(0, 10, 2e4, "fm", bandwidth_hz=5e3)
    top_block, centre, inbox = gr.top_block(), am.locator(), Inbox()
    for seed, (name, site) in enumerate(SITES.items()):
        source = am.station_source(array, [voice], [FIRST], site, 1e5, 15, 70 * seed, seed, 150_000)
        own = am.locator(station=am.Station(name, *site, 70 * seed), array=array)
        survey = am.survey(array, 1e5)
        for port in range(5):
            top_block.connect((source, port), (survey, port))
        port = "emitters" if name == "North" else "words"
        top_block.msg_connect(survey, port, own, port)
        top_block.msg_connect(own, "sightings", centre, "tracks")
        if name == "East":
            top_block.msg_connect(own, "sightings", inbox, "in")
    run(top_block)
    (fix,) = centre.fixes
    assert apart_m(fix, FIRST) < 60 and fix.stations == "East, North, West"
    times_s = [from_pmt(message)["time_s"] for message in inbox.messages]
    assert len(times_s) > 5 and (np.diff(times_s) > 0).all()  # each part once, and not the whole
