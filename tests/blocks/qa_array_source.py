import time

import numpy as np
import pytest
from flowgraphs import Inbox, collect, run, tags_of
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.messages import from_pmt

ARRAY = am.Array.ula(4, 0.45, freq_hz=1e9)
EMITTERS = [am.Emitter(20, rate_deg_s=100), am.Emitter(-30, 5, 1e4, "bpsk", echoes=[(0, -6, 0, 3)])]


def record(source, max_items=None):
    top, sinks = gr.top_block(), [blocks.vector_sink_c() for _ in range(4)]
    for port, sink in enumerate(sinks):
        top.connect((source, port), sink)
    if max_items:
        source.set_max_noutput_items(max_items)
    return top, sinks


def finding(source, array=ARRAY):
    top, count = gr.top_block(), array.num_elements
    framer, music = am.snapshot_framer(count), am.music_reference(array, num_sources=1)
    for port in range(count):
        top.connect((source, port), (framer, port))
    top.connect(framer, music)
    return top, collect(music, spectrum=False)


@pytest.mark.parametrize("max_items", [None, 333])
def test_the_stream_is_the_scene_however_the_scheduler_cuts_it(max_items):
    top, sinks = record(am.array_source(ARRAY, EMITTERS, 1e6, seed=5, length=40_001), max_items)
    run(top)
    expected = am.Scene(ARRAY, EMITTERS, 1e6, seed=5).samples(40_001)
    np.testing.assert_array_equal([sink.data() for sink in sinks], expected)
    assert sorted(tags_of(sinks[3])) == [(0, "rx_freq", 1e9), (0, "rx_rate", 1e6)]


@pytest.mark.parametrize(
    ("array", "azimuth_deg"), [(ARRAY, 20), (am.Array.uca(5, 0.2, 433e6), -135)]
)
def test_a_source_set_to_an_angle_reads_that_angle(array, azimuth_deg):
    top, reports = finding(am.array_source(array, [(azimuth_deg, 20)], 1e6, length=1280), array)
    run(top)
    np.testing.assert_allclose(
        reports().result.azimuth_deg, np.full((10, 1), azimuth_deg), atol=0.5
    )


def test_angle_snr_and_carrier_change_while_running():
    source = am.array_source(ARRAY, [(20, 20)], 1e6)
    top, reports = finding(source)

    def changed():
        if reports.parts and source.emitters[0].azimuth_deg == 20:
            source.set_azimuth_deg(0, -50)
            source.set_snr_db(0, 35)
            source.set_array(ARRAY.at_frequency(0.7e9))
        return reports.parts and reports.parts[-1].freq_hz[-1] == 0.7e9

    run(top, until=changed)
    result = reports().result[[0, -1]]
    np.testing.assert_allclose(result.azimuth_deg[:, 0], [20, -50], atol=0.5)
    np.testing.assert_allclose(result.power_db[:, 0], [20, 35], atol=2)


def test_the_truth_port_follows_the_motion():
    source, inbox = am.array_source(ARRAY, EMITTERS, 1e6, length=100_000), Inbox()
    top, _ = record(source)
    top.msg_connect(source, "truth", inbox, "in")
    run(top)
    truths = [from_pmt(message) for message in inbox.messages]
    time_s = np.concatenate([truth["time_s"] for truth in truths])
    angles = np.concatenate([truth["azimuth_deg"] for truth in truths]).reshape(-1, 2)
    assert time_s[0] == 0 and time_s[-1] > 0.09
    np.testing.assert_allclose(angles, np.c_[20 + 100 * time_s, np.full(len(time_s), -30)])
    np.testing.assert_allclose(source.true_azimuth_deg(time_s * 1e6), angles)


def test_the_throttle_never_runs_ahead_of_the_clock():
    top, sinks = record(am.array_source(ARRAY, [0], 1e4, length=3000, throttle=True))
    began = time.monotonic()
    run(top)
    assert len(sinks[0].data()) == 3000 and time.monotonic() - began >= 0.29


def test_a_restart_describes_the_stream_again_and_says_where_it_has_got_to():
    top, sinks = record(am.array_source(ARRAY, [0], 1e5, throttle=True))
    run(top, until=lambda: len(sinks[0].data()) > 1000)
    sinks[0].reset()
    run(top, until=lambda: len(sinks[0].data()) > 1000)
    tags = {key: (offset, value) for offset, key, value in tags_of(sinks[0])}
    assert tags["rx_rate"][1] == 1e5 and tags["rx_freq"][1] == 1e9
    assert tags["rx_time"][0] == tags["rx_rate"][0]
    expected = am.Scene(ARRAY, [0], 1e5).samples(5, round(sum(tags["rx_time"][1]) * 1e5))[0]
    assert np.isin(expected, sinks[0].data()).all()
