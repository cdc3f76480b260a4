"""The SigMF sink, read back by the sigmf library."""

import os
import subprocess
import sys
import time

import numpy as np
import pmt
import pytest
import sigmf
from flowgraphs import DEADLINE_S, Inbox, connect_streams, run, tag, tags_of
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.messages import from_pmt, to_pmt
from gnuradio.aiemusic.stream.clock import NO_TIME
from scenes import gaussian

ARRAY = am.Array.uca(3, 0.1, 915e6)
X = (0.15 * gaussian(np.random.default_rng(0), 3, 400)).astype(np.complex64)
YEAR_S = 1_767_225_600
NAMES = ["a", "a.sigmf", "a.sigmf-collection"]


def record(sink, x=X, tags=()):
    top = gr.top_block()
    connect_streams(top, x, sink, tags)
    run(top)


def library_read(path):
    """It checks the schema, and a collection's hashes."""
    opened = sigmf.fromfile(path)
    files = [opened]
    if isinstance(opened, sigmf.SigMFCollection):
        files = [opened.get_SigMFFile(name) for name in opened.get_stream_names()]
    for file in files:
        file.validate()
    return np.column_stack([file.read_samples() for file in files]).T, files


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("datatype", "step"), [("cf32_le", 0), ("ci16_le", 2**-15)])
def test_samples_geometry_gaps_and_retunes(tmp_path, name, datatype, step):
    tags = [
        tag(0, "rx_time", (YEAR_S, 0.5)),
        tag(50, "rx_time", (YEAR_S, 0.50005)),  # on time, so no new capture
        tag(100, "rx_time", (YEAR_S, 0.5011)),
        tag(300, "rx_freq", 900e6),
    ]
    record(am.sigmf_sink(tmp_path / name, ARRAY, 1e6, datatype=datatype), tags=tags)
    x, files = library_read(tmp_path / name)
    assert np.abs(x - X).max() <= 0.71 * step
    keys = ("core:sample_start", "core:global_index", "core:frequency", "core:datetime")
    for file in files:
        assert [tuple(map(capture.get, keys)) for capture in file.get_captures()] == [
            (0, 0, 915e6, "2026-01-01T00:00:00.500000000Z"),
            (100, 1100, 915e6, "2026-01-01T00:00:00.501100000Z"),
            (300, 1300, 900e6, None),
        ]
    points = [p["point"] for f in files for p in f.get_captures()[0]["spatial:element_geometry"]]
    assert points == ARRAY.positions_m.tolist()
    assert am.open_recording(tmp_path / name).array() == ARRAY
    assert not [path for path in tmp_path.iterdir() if "part" in path.name]


def test_a_radios_own_clock_gives_gaps_but_no_date(tmp_path):
    tags = [
        tag(0, "rx_time", (2, 0.0)),
        tag(100, "rx_time", (3, 0.0)),
        tag(200, "rx_time", (0, 0.0)),
    ]
    record(
        am.sigmf_sink(tmp_path / "a", am.Array.ula(3), 1e3), tags=[*tags, tag(0, "rx_freq", 1e9)]
    )
    recording = am.open_recording(tmp_path / "a")
    assert [(s.skipped, s.time_ns) for s in recording.segments] == [
        (0, None),
        (900, None),
        (901, None),
    ]
    assert recording.array().spacing_wavelengths == pytest.approx(0.5)


def test_clipping_is_reported(tmp_path, caplog):
    x = np.array([[2 - 2j, np.nan, 0.5]] * 3, np.complex64)
    record(am.sigmf_sink(tmp_path / "a", 3, 1e6, datatype="ci8"), x)
    assert library_read(tmp_path / "a")[0][0].tolist() == [127 / 128 - 1j, 0, 0.5]
    assert "6 values were clipped" in caplog.text


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_overwritten_unasked(tmp_path, name):
    late = am.sigmf_sink(tmp_path / name, ARRAY, 1e6)
    record(am.sigmf_sink(tmp_path / name, ARRAY, 1e6))
    with pytest.raises(FileExistsError):
        am.sigmf_sink(tmp_path / name, ARRAY, 1e6)
    with pytest.raises(FileExistsError):
        record(late, -X)
    replacement = am.sigmf_sink(tmp_path / name, ARRAY, 1e6, overwrite=True)
    assert np.array_equal(library_read(tmp_path / name)[0], X)
    record(replacement, X[:, :7])
    assert np.array_equal(library_read(tmp_path / name)[0], X[:, :7])


@pytest.mark.parametrize("name", NAMES)
def test_a_restarted_flowgraph_carries_on(tmp_path, name):
    sink, top = am.sigmf_sink(tmp_path / name, 1, 1e6), gr.top_block()
    source = blocks.vector_source_c(X[0])
    top.connect(source, sink)
    run(top)
    source.rewind()
    run(top)
    assert np.array_equal(library_read(tmp_path / name)[0][0], np.tile(X[0], 2))


@pytest.mark.parametrize("hop", [100, 1])  # with 400 captures, the metadata follows the samples
def test_an_archive_is_sealed_and_resumed_without_a_copy(tmp_path, hop):
    path, top = tmp_path / "a.sigmf", gr.top_block()
    source = blocks.vector_source_c(X[0], tags=[tag(at, "gap", True) for at in range(0, 400, hop)])
    top.connect(source, am.sigmf_sink(path, 1, 1e6))
    run(top)
    with path.open("rb") as first:
        source.rewind()
        run(top)
        assert os.path.samestat(os.fstat(first.fileno()), path.stat())
    x, (file,) = library_read(path)
    assert np.array_equal(x[0], np.tile(X[0], 2)) and len(file.get_captures()) == 800 // hop
    assert "header_bytes" not in file.dumps() and os.listdir(tmp_path) == ["a.sigmf"]


def test_a_cut_off_copy_of_an_archive_opens(tmp_path):
    record(am.sigmf_sink(path := tmp_path / "a.sigmf", ARRAY, 1e6))
    os.truncate(path, path.stat().st_size - 4000)
    x = am.open_recording(path).read()
    assert x.shape[1] > 200 and np.array_equal(x, X[:, : x.shape[1]])


def test_a_channel_on_another_frequency_stays_flagged_in_the_recording(tmp_path):
    top, sink = gr.top_block(), am.sigmf_sink(tmp_path / "a", ARRAY, 1e6)
    for port, freq_hz in enumerate([915e6, 915e6, 1015e6]):
        tags = [tag(0, "rx_freq", 915e6), tag(128, "rx_freq", freq_hz)]
        top.connect(blocks.vector_source_c(X[port], tags=tags), (sink, port))
    run(top)
    for channels, strays in ([0, 1, 2], (2,)), ([2, 0, 1], (0,)), ([0, 1], ()):
        chunks = am.open_recording(tmp_path / "a", channels=channels).chunks()
        assert [(c.sample_index, c.stray_channels) for c in chunks] == [(0, ()), (128, strays)]


def test_aligned_streams_stay_marked_as_such(tmp_path):
    record(am.sigmf_sink(tmp_path / "a", 1, 1e6), X[:1], [tag(70, "calibration", None)])
    library_read(tmp_path / "a")
    top, sink = gr.top_block(), blocks.vector_sink_c()
    top.connect(am.sigmf_source(tmp_path / "a", repeat=True), blocks.head(8, 730), sink)
    run(top)
    marks = [(at, value) for at, key, value in tags_of(sink) if key == "calibration"]
    assert marks == [(70, None), (400, False), (470, None)]
    assert np.array_equal(sink.data(), np.r_[X[0], X[0, :330]])


ENDLESS = """
import pmt
from gnuradio import aiemusic as am, blocks, gr
top = gr.top_block()
tags = [
    gr.python_to_tag(dict(offset=at, key=pmt.intern("rx_freq"), value=pmt.from_double(hz)))
    for at, hz in ((0, 1e8), (500, 2e8))
]
source, pace = blocks.vector_source_c([1] * 500 + [2] * 500, True, 1, tags), blocks.throttle(8, 1e5)
top.connect(source, pace)
for name in ("a", "b.sigmf", "c.sigmf-collection"):
    sink = am.sigmf_sink(name, 2, 1e5, overwrite=True)
    top.connect(pace, (sink, 0))
    top.connect(pace, (sink, 1))
top.run()
"""


def test_a_killed_recording_opens_with_its_retunes(tmp_path):
    record(am.sigmf_sink(tmp_path / "b.sigmf", 3, 1e6))  # which must not hide the newer one
    process = subprocess.Popen([sys.executable, "-c", ENDLESS], cwd=tmp_path)
    deadline_s = time.monotonic() + DEADLINE_S
    try:
        while sum(file.stat().st_size > 120_000 for file in tmp_path.rglob("*")) < 4:
            assert time.monotonic() < deadline_s and process.poll() is None
            time.sleep(0.01)
    finally:
        process.kill()
        process.wait()
    for name in ("a", "b", "b.sigmf", "c.sigmf-collection"):
        recording = am.open_recording(tmp_path / name)
        assert len(recording.segments) > 5
        for s in recording.segments:
            assert (recording.read(s.start, s.stop - s.start) == s.freq_hz / 1e8).all()


@pytest.mark.parametrize("name", NAMES[:2])
def test_each_unlock_is_a_gap(tmp_path, name):
    top, sink = gr.top_block(), am.sigmf_sink(tmp_path / name, 1, 1e6)
    count = 100_003
    source, pace = blocks.vector_source_c(np.arange(count) + 0j, True), blocks.throttle(8, 2e6)
    top.connect(source, pace, sink)
    top.start()
    for _ in range(5):
        began, deadline_s = sink._writer.num_samples, time.monotonic() + DEADLINE_S
        while sink._writer.num_samples < began + 50_000:
            assert time.monotonic() < deadline_s
            time.sleep(0.005)
        top.lock()
        top.unlock()
    top.stop()
    top.wait()
    recording = am.open_recording(tmp_path / name)
    jumps = np.flatnonzero(np.diff(recording.read()[0].real) % count != 1) + 1
    assert set(jumps) <= {chunk.sample_index for chunk in recording.chunks() if chunk.breaks}
    assert len(recording.segments) >= 5


def times_of(path):
    """Each chunk's first sample, and its time since the new year or None."""
    return [
        (c.sample_index, None if c.time_ns == NO_TIME else c.time_ns - YEAR_S * 10**9)
        for c in am.open_recording(path).chunks()
    ]


def test_times_rounded_to_the_millisecond_show_only_the_real_gap(tmp_path):
    stamps = [(at, at / 1e6 + 0.02 * (at >= 30 * 1024)) for at in range(0, 60 * 1024, 1024)]
    tags = [tag(at, "rx_time", (YEAR_S, round(time_s, 3))) for at, time_s in stamps]
    record(am.sigmf_sink(tmp_path / "a", 1, 1e6), np.ones((1, 60 * 1024), np.complex64), tags)
    assert times_of(tmp_path / "a") == [(0, 0), (30 * 1024, 51_000_000)]


@pytest.mark.parametrize(
    ("key", "value"),
    [("rx_time", (YEAR_S, float("nan"))), ("rx_time", float(2**63)), ("gap", True)],
)
def test_a_time_that_is_lost_stays_unknown_until_the_next(tmp_path, key, value):
    tags = [tag(0, "rx_time", (YEAR_S, 0.0)), tag(100, key, value)]
    tags += [tag(200, "rx_freq", 9e8), tag(300, "rx_time", (YEAR_S, 0.5))]
    record(am.sigmf_sink(tmp_path / "a", ARRAY, 1e6), tags=tags)
    assert np.array_equal(library_read(tmp_path / "a")[0], X)
    assert times_of(tmp_path / "a") == [(0, 0), (100, None), (200, None), (300, 500_000_000)]


def test_times_follow_a_changing_rate(tmp_path):
    tags = [tag(0, "rx_time", (YEAR_S, 0.0)), tag(0, "rx_rate", 1e6), tag(100, "rx_rate", 2e6)]
    tags += [tag(200, "rx_freq", 9e8), tag(300, "rx_rate", 1e6)]
    record(am.sigmf_sink(tmp_path / "a", ARRAY, 1e6), tags=tags)
    assert times_of(tmp_path / "a") == [(0, 0), (100, 100_000), (200, 150_000), (300, 200_000)]
    rates = [chunk.samp_rate for chunk in am.open_recording(tmp_path / "a").chunks()]
    assert rates == [1e6, 2e6, 2e6, 1e6]


def test_a_folder_that_cannot_be_written_is_refused_at_once():
    with pytest.raises(PermissionError, match="cannot record in /proc"):
        am.sigmf_sink("/proc/a", ARRAY, 1e6)  # even root can make no file there


def test_position_and_heading_are_recorded_and_played_again(tmp_path):
    sink = am.sigmf_sink(tmp_path / "a", ARRAY, 1e6, latitude_deg=52, longitude_deg=4.5)
    sink.to_basic_block()._post(pmt.intern("position"), to_pmt({"heading_deg": 30.0}))
    record(sink, tags=[tag(0, "rx_time", (YEAR_S, 0.0)), tag(200, "rx_freq", 9e8)])
    for capture in library_read(tmp_path / "a")[1][0].get_captures():
        assert capture["core:geolocation"] == {"type": "Point", "coordinates": [4.5, 52]}
        assert capture["spatial:aperture_azimuth"] == 30
    top, source, inbox = gr.top_block(), am.sigmf_source(tmp_path / "a"), Inbox()
    for port in range(3):
        top.connect((source, port), blocks.null_sink(8))
    top.msg_connect(source, "position", inbox, "in")
    run(top)
    pose = {"latitude_deg": 52, "longitude_deg": 4.5, "heading_deg": 30}
    assert [from_pmt(message) for message in inbox.messages] == [
        pose | {"time_s": YEAR_S + start_s, "until_s": YEAR_S + stop_s}
        for start_s, stop_s in ((0, 2e-4), (2e-4, 4e-4))
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_playing_is_never_overwritten(tmp_path, name):
    path = tmp_path / name
    record(am.sigmf_sink(path, ARRAY, 1e6))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    top, sink = gr.top_block(), am.sigmf_sink(path, ARRAY, 1e6, overwrite=True)
    source = am.sigmf_source(path)
    for port in range(3):
        top.connect((source, port), (sink, port))
    with pytest.raises(FileExistsError, match="is being played"):
        am.run(top, DEADLINE_S)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    record(am.sigmf_sink(path, ARRAY, 1e6, overwrite=True), X[:, :100])  # another flowgraph may
    assert am.open_recording(path).num_samples == 100
    assert np.array_equal(source.recording.read(), X)  # and that spoils no reader's samples
