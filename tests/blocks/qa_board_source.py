"""The Board Source, on the emulator and on the real daemon over an emulated fabric."""

import os
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest
from boards import Daemon, Fabric, needs_daemon
from flowgraphs import Inbox
from gnuradio import aiemusic as am
from gnuradio import gr
from gnuradio.aiemusic.backends.graph_stream import SimulatedFabric, StreamChanneliser, unpack
from gnuradio.aiemusic.blocks.messages import from_pmt
from gnuradio.aiemusic.stream.report import Report
from servers import DEADLINE_S, wait_for

ARRAY, RATE = Fabric.array, Fabric.rate
GIGABIT_BYTES_S = 117e6
# A multiple of 96, which is one message. Each takes some milliseconds to emulate.
SNAPSHOTS = int(os.environ.get("AIEMUSIC_STREAM_SNAPSHOTS", 288))


@contextmanager
def listening(source):
    """Runs it. `until(n)` gives its reports once they reach snapshot n."""
    top, results, gaps, parts = gr.top_block(), Inbox(), Inbox(), []
    top.msg_connect(source, "results", results, "in")
    top.msg_connect(source, "gaps", gaps, "in")
    source.subscribe(parts.append)

    def until(number):
        seen = 0
        while not (seen and parts[seen - 1].snapshot[-1] >= number):
            wait_for(lambda seen=seen: source.error or len(parts) > seen)
            assert not source.error
            seen = len(parts)
        return Report.concatenate(list(parts))

    top.start()
    try:
        yield until, results, gaps
    finally:
        top.stop()
        top.wait()


def test_the_emulator_gives_each_emitter_in_its_own_subband():
    bands, true_deg = np.array([-20, 3, 17]), [-40, 10, 55]
    emitters = [
        (deg, 10, band * RATE / 64, "tone") for deg, band in zip(true_deg, bands, strict=False)
    ]
    with listening(am.board_source(ARRAY, RATE, emitters=emitters)) as (until, results, _):
        found = until(11)[:36]
        wait_for(lambda: results.messages)
    np.testing.assert_allclose(found.result.azimuth_deg[:, 0], true_deg * 12, atol=0.1)
    np.testing.assert_array_equal(found.freq_hz, np.tile(ARRAY.freq_hz + bands * RATE / 64, 12))
    np.testing.assert_array_equal(found.sample_index, 8192 * np.arange(12).repeat(3))
    assert set(found.result.backend) == {"emulator"}
    np.testing.assert_array_equal(
        am.report_from_pmt(results.messages[0]).time_ns, found.time_ns[:18]
    )


def streamed(scene, music, design="stream_64x1024"):
    """One iteration's report, and its bytes on the link."""
    fabric = SimulatedFabric(scene, design)
    bank = StreamChanneliser(music, RATE, endpoint=fabric)
    fabric.start_stream(bank.parameters())
    contents = fabric.packets(0)
    return bank.receive(contents)[0], contents


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (ARRAY, {}),
        (ARRAY, {"masked_channels": [3], "sector_deg": (-30, 80)}),
        (am.Array.ula(5, 0.3, freq_hz=3e9), {}),
    ],
    ids=str,
)
def test_paths_fitted_to_signatures_are_those_that_the_cpu_finds_in_covariances(array, options):
    # Sub-band 40 holds two signals, and sub-band 12 one signal that arrives by two paths.
    step_hz = RATE / 64
    emitters = [
        am.Emitter(-20, 10, 8.1 * step_hz, "tone"),
        am.Emitter(30, 5, 7.8 * step_hz, "tone"),
        am.Emitter(60, 10, -20 * step_hz, "tone", echoes=[(-10, -4, 0)]),
    ]
    scene, music = am.Scene(array, emitters, RATE), am.Music(array, **options)
    got = streamed(scene, music)[0]
    bank, x = am.Channeliser(music, RATE), scene.snapshots(1, 65536)
    found, subbands = bank.estimate(x), bank.split(x)
    np.testing.assert_array_equal(got.freq_hz, array.freq_hz + found.offset_hz)
    np.testing.assert_array_equal(got.result.source_status, found.result.source_status)
    # No waveform leaves the fabric, so each signal is steered at its sub-band's centre.
    for azimuth_deg, band in zip(got.result.azimuth_deg, found.subband.tolist(), strict=True):
        narrow, own = bank.subband_music(music, RATE, band, at_centre=True), subbands[band]
        due = narrow.estimate_covariance(narrow.covariance(own), own.shape[2])
        np.testing.assert_allclose(azimuth_deg, due.azimuth_deg[0], atol=0.01)
    np.testing.assert_allclose(got.result.azimuth_deg[:, :2], [[-10, 60], [-20, 30]], atol=0.5)


def test_an_empty_band_still_gives_a_row_for_each_snapshot():
    found = streamed(am.Scene(ARRAY, [], RATE), am.Music(ARRAY), "stream_64x128x6")[0]
    assert found.snapshot.tolist() == list(range(6))
    assert not found.result.num_sources.any() and not found.result.status.any()


def test_twenty_occupied_subbands_take_a_fifth_of_a_gigabit_at_400_million_samples_a_second():
    emitters = [(6 * i - 60, 5, (3 * i - 29) * RATE / 64, "tone") for i in range(20)]
    found, contents = streamed(am.Scene(ARRAY, emitters, RATE), am.Music(ARRAY))
    np.testing.assert_allclose(found.result.azimuth_deg[:, 0], 6 * np.arange(20) - 60, atol=0.1)
    assert len(contents) * 400e6 / 65536 < 0.21 * GIGABIT_BYTES_S
    for damaged in contents[:-4], contents[64:], contents + bytes(7 * 64):
        with pytest.raises(RuntimeError, match="damaged"):
            unpack(np.frombuffer(damaged, np.float32))


@needs_daemon
def test_snapshots_on_six_slices_keep_their_labels_and_times(tmp_path):
    # The fabric counts from the Unix epoch, and its lowest 32 bits wrap round on the way.
    count, start = SNAPSHOTS, (1_800_000_000 * int(RATE) | 0xFFFFFFFF) - 1_000_000
    fabric = Fabric(tmp_path, "stream_64x128x6", start + 8192 * np.arange(count))
    with fabric.daemon as daemon:
        source = am.board_source(ARRAY, RATE, daemon.endpoint, timeout_s=DEADLINE_S)
        with listening(source) as (until, _, gaps):
            found = until(count - 1)
    assert (source.snapshots_lost, gaps.messages) == (0, [])
    np.testing.assert_array_equal(found.snapshot, np.arange(count))
    fabric.check(found, np.arange(count))
    due_ns = [round(int(index) * 10**9 / Fraction(RATE)) for index in found.sample_index]
    assert found.time_ns.tolist() == due_ns
    assert daemon.calls.count("run 0") == 1
    assert not [call for call in daemon.calls if call.startswith("move antenna")]


@needs_daemon
def test_a_gap_is_counted_and_marked(tmp_path, caplog):
    numbers = np.delete(np.arange(200), [7, *range(97, 104)])  # within a message, and between two
    fabric = Fabric(tmp_path, "stream_64x128x6", 8192 * numbers)
    with fabric.daemon as daemon:
        source = am.board_source(ARRAY, RATE, daemon.endpoint, timeout_s=DEADLINE_S)
        with listening(source) as (until, _, gaps):
            found = until(199)
            wait_for(lambda: len(gaps.messages) == 2)
    np.testing.assert_array_equal(found.snapshot, numbers)
    fabric.check(found, np.arange(192))
    assert source.snapshots_lost == 8
    assert [from_pmt(message) for message in gaps.messages] == [
        {"sample_index": 8192 * number, "time_ns": 20480 * number, "snapshots_lost": lost}
        for number, lost in ((8, 1), (104, 7))
    ]
    assert "snapshots are lost" in caplog.text


@needs_daemon
def test_a_running_stream_takes_a_new_clients_settings_and_survives_a_restart(tmp_path, caplog):
    fabric = Fabric(tmp_path, "stream_64x128x6", 8192 * np.arange(20_000))
    with fabric.daemon as daemon:
        with listening(am.board_source(ARRAY, RATE, daemon.endpoint, min_snr_db=60)) as (until, *_):
            assert not until(0).result.num_sources.any()
        source = am.board_source(ARRAY, RATE, daemon.endpoint)
        with listening(source) as (until, _, gaps):
            assert until(0).sample_index[0] > 0
            daemon.kill()
            daemon.start()
            wait_for(lambda: gaps.messages)
            found = until(until(0).snapshot[-1] + 1)
    fabric.check(found, found.sample_index // 8192)
    assert (np.diff(found.snapshot) == 1).all()
    assert from_pmt(gaps.messages[0]) == {"sample_index": 0, "time_ns": 0, "snapshots_lost": 0}
    assert "closed the connection" in caplog.text


@needs_daemon
def test_a_board_with_another_design_ends_the_flowgraph(tmp_path):
    with Daemon(tmp_path) as daemon:
        source = am.board_source(ARRAY, RATE, daemon.endpoint, timeout_s=DEADLINE_S)
        with listening(source):
            wait_for(lambda: source.error)
    assert "no design that streams; it has line_8x128" in str(source.error)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"endpoint": "tcp://127.0.0.1:1"}, "emulator or xrt://host:port"),
        ({"endpoint": "xrt://board"}, "must be xrt://host:port"),
        ({"array": am.Array.uca(5, radius_wavelengths=0.4)}, "a uniform line"),
        ({"array": am.Array(ARRAY.positions_m[[1, 0, 2, 3]], 3e9)}, "in the line's order"),
        ({"calibration": am.Calibration(ARRAY, np.ones(8), delays_samples=range(8))}, "delays"),
        ({"samp_rate": 0}, "samp_rate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_fabric_cannot_serve_is_refused_at_once(options, cause):
    with pytest.raises(ValueError, match=cause):
        am.board_source(**{"array": ARRAY, "samp_rate": RATE} | options)
