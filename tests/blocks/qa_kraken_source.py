"""The KrakenSDR source against mocks of both generations of its maker's software."""

import csv
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from flowgraphs import DEADLINE_S, compile_grc, run, run_script, tags_of, write_grc
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.io import kraken
from heimdall_mock import EPOCH_MS, RATE_HZ, MockHeimdall
from kraken_suite_mock import MockSuite
from playing import play, share_right
from scenes import gaussian

FRAMES = gaussian(np.random.default_rng(0), 8, 5, 1000).astype(np.complex64)


def wait_for(condition):
    deadline_s = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


def graph(mock, **options):
    top, source = (
        gr.top_block(),
        am.kraken_source("127.0.0.1", **{"timeout_s": 60} | mock.ports | options),
    )
    sinks = [blocks.vector_sink_c() for _ in range(5)]
    for port, sink in enumerate(sinks):
        top.connect((source, port), sink)
    return top, source, sinks


@contextmanager
def running(top):
    top.start()
    try:
        yield
    finally:
        top.stop()
        waiter = threading.Thread(target=top.wait, daemon=True)
        waiter.start()
        waiter.join(20)  # far less than the source's timeout
        assert not waiter.is_alive()


def deliver(mock, sinks, frame, **fields):
    before = sinks[-1].nitems_read(0)
    mock.send(frame, **fields)
    wait_for(lambda: all(sink.nitems_read(0) >= before + frame.shape[1] for sink in sinks))


def introduce(suite, source, frame=FRAMES[7]):
    """The source asks the suite's rate only once a frame has shown which server it is."""
    suite.send(frame)
    wait_for(lambda: source._radio.control.suite_rate_hz)


def values(sink, key):
    return [(offset, value) for offset, name, value in tags_of(sink) if name == key]


def test_only_aligned_antenna_frames_pass_and_every_gap_is_tagged():
    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, sinks = graph(mock)
        with running(top):
            deliver(mock, sinks, FRAMES[0])
            deliver(mock, sinks, FRAMES[1])
            for unfit in (
                {"kind": 3},
                {"noise_on": 1},
                {"delays_aligned": 0},
                {"phases_aligned": 0},
            ):
                mock.send(FRAMES[7], **unfit)
            mock.send(FRAMES[7][:, :0], kind=1)
            wait_for(lambda: source.status == "calibrating")
            deliver(mock, sinks, FRAMES[2])
            deliver(mock, sinks, FRAMES[3], lost=2)
            deliver(mock, sinks, FRAMES[4], time_ms=EPOCH_MS + 501)
    assert np.array_equal([sink.data() for sink in sinks], np.hstack(FRAMES[:5]))
    for sink in sinks:
        times = [
            (at, whole - EPOCH_MS // 1000 + part) for at, (whole, part) in values(sink, "rx_time")
        ]
        assert np.allclose(times, [(0, 0), (2000, 0.007), (3000, 0.010), (4000, 0.5)], 0, 1e-9)
        assert values(sink, "rx_rate")[0] == (0, RATE_HZ)
    assert set(mock.requests[1:]) == {b"IQDownload"}
    assert mock.commands == []


def test_retune_and_gain_and_both_again_after_a_lost_connection():
    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, sinks = graph(mock, gain_db=20)
        with running(top):
            deliver(mock, sinks, FRAMES[0])
            wait_for(lambda: mock.commands == [[197] * 5])
            source.set_freq_hz(868.3e6)
            mock.send(FRAMES[7], freq=433_000_000)  # one was on its way
            wait_for(lambda: mock.freq_hz == 868_300_000)
            deliver(mock, sinks, FRAMES[1])
            mock.hang_up_within_a_frame()
            deliver(mock, sinks, FRAMES[2])
            wait_for(lambda: mock.commands[2:] == [[197] * 5, 868_300_000])
    assert values(sinks[0], "rx_freq") == [(0, 433e6), (1000, 868.3e6), (2000, 868.3e6)]
    assert np.array_equal(sinks[3].data(), FRAMES[:3, 3].ravel())


def test_a_closed_port_is_reported_once_and_tried_until_it_opens(caplog):
    with MockHeimdall(listening=False) as mock:
        top, source, sinks = graph(mock)
        with running(top):
            wait_for(lambda: caplog.messages)
            assert source.status == "refused"
            mock.listen()
            deliver(mock, sinks, FRAMES[0])
    assert all(
        word in caplog.messages[0] for word in ("127.0.0.1", str(mock.ports["data_port"]), "= eth")
    )


def test_a_silent_server_gives_a_timeout_status(caplog):
    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, _ = graph(mock, timeout_s=0.2)
        run(top, until=lambda: source.status == "timeout" and caplog.messages)
    assert "nothing came for 0.2 s" in caplog.text


def test_a_heimdall_that_is_silent_past_the_timeout_keeps_its_one_connection():
    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, sinks = graph(mock, timeout_s=0.2)
        with running(top):
            for frame in FRAMES[:2]:  # before its first frame, and after
                wait_for(lambda: source.status == "timeout")
                deliver(mock, sinks, frame)
            assert mock.requests.count(b"streaming") == 1


def test_stop_does_not_wait_for_a_silent_server():
    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, _ = graph(mock)
        with running(top):
            wait_for(lambda: mock.requests)
        assert source.status == "stopped"


def test_a_slow_flowgraph_loses_whole_frames_which_are_counted_and_tagged():
    release, length, count = threading.Event(), 250_000, 9

    class Gate(gr.sync_block):
        def work(self, inputs, outputs):
            release.wait(DEADLINE_S)
            outputs[0][:] = inputs[0]
            return len(inputs[0])

    with MockHeimdall(freq_hz=433_000_000) as mock:
        top, source, sinks = graph(mock)
        gate, seen = Gate("gate", [np.complex64], [np.complex64]), blocks.vector_sink_c()
        top.connect(source, gate, seen)
        with running(top):
            for number in range(count):
                mock.send(np.full((5, length), number))
            mock.send(FRAMES[0], kind=3)
            wait_for(lambda: source.status == "calibrating")
            release.set()
            kept = count - source.frames_dropped
            wait_for(lambda: all(sink.nitems_read(0) == kept * length for sink in sinks))
            deliver(mock, [*sinks, seen], np.full((5, length), count + 1))
    frames = np.reshape(sinks[0].data(), (kept + 1, length)).real
    assert kept < count and (frames == frames[:, :1]).all()
    jumps = np.flatnonzero(np.diff(frames[:, 0], prepend=-2) != 1)
    assert [at for at, _ in values(sinks[0], "rx_time")] == list(jumps * length)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sync": 1}, "sync word"),
        ({"version": 6}, "version 6; only version 7"),
        ({"channels": 4}, "4 channels, not 5"),
        ({"samples": 2**31}, "over 512 MiB"),
        ({"bits": 8}, "32-bit"),
    ],
)
def test_a_frame_it_cannot_read_ends_the_flowgraph(fields, words):
    with MockHeimdall(freq_hz=433_000_000) as mock:
        mock.send(FRAMES[0], **fields)
        with pytest.raises(ValueError, match=words):
            run(graph(mock)[0])


@pytest.mark.parametrize("options", [{"freq_hz": 433.92}, {"gain_db": 496}, {"gain_db": [1, 2]}])
def test_settings_beyond_the_tuner_are_refused(options):
    with (
        MockHeimdall(listening=False) as mock,
        pytest.raises(ValueError, match=next(iter(options))),
    ):
        graph(mock, **options)


def test_from_a_grc_file_to_a_recording(tmp_path):
    name = 'it\'s a "field" \\test'
    with MockHeimdall(freq_hz=433_000_000) as mock:
        mock.send(FRAMES[0])
        mock.send(np.zeros((5, 300_000)))  # a source ends only once its buffers are full
        array = {"shape": "circle", "num_elements": 5, "freq_hz": 433e6}
        block_list = [
            ("array", "variable_aiemusic_array", array),
            (
                "radio",
                "aiemusic_kraken_source",
                mock.ports | {"host": "127.0.0.1", "timeout_s": 60},
            ),
            (
                "sink",
                "aiemusic_sigmf_sink",
                {"path": name, "samp_rate": RATE_HZ, "description": name},
            ),
            *((f"head{c}", "blocks_head", {"num_items": 1000}) for c in range(5)),
        ]
        edges = [
            e for c in range(5) for e in (("radio", c, f"head{c}", 0), (f"head{c}", 0, "sink", c))
        ]
        done = run_script(compile_grc(write_grc(tmp_path, block_list, edges), tmp_path))
    assert done.returncode == 0, done.stderr
    recording = am.open_recording(tmp_path / name)
    assert np.array_equal(recording.read(), FRAMES[0])
    assert recording.array() == am.Array.uca(5, freq_hz=433e6, radius_wavelengths=0.4)
    assert recording.segments[0].time_ns == EPOCH_MS * 10**6


def test_the_suite_passes_only_aligned_frames_and_takes_commands(caplog):
    frames = 0.2 * FRAMES
    with MockSuite(freq_hz=433_000_000) as mock:
        mock.refusals = 1
        top, source, sinks = graph(mock, gain_db=20)
        with running(top):
            introduce(mock, source)
            mock.calibrate()
            deliver(mock, sinks, frames[0])
            for unfit in (
                {"state": 5},
                {"state": 0x304},
                {"retuning": 1},
                {"freq_hz": 433e6 + 2e6 * np.arange(5)},
            ):
                mock.send(frames[7], **unfit)
            deliver(mock, sinks, frames[1], state=0x104)
            source.set_freq_hz(868_300_001)
            wait_for(lambda: mock.commands == [19.7, 868_300_001])
            mock.calibrate()
            deliver(mock, sinks, frames[2])
    assert np.allclose([sink.data() for sink in sinks], np.hstack(frames[:3]), atol=0.006)
    assert values(sinks[4], "rx_freq") == [(0, 433e6), (1000, 433e6), (2000, 868_300_001)]
    assert values(sinks[4], "rx_rate")[0] == (0, RATE_HZ)
    assert [at for at, _ in values(sinks[4], "gap")] == [1000, 2000]
    assert "wideband scan" in caplog.text and "reconfiguration in progress" in caplog.text


def test_the_suites_frames_run_on_in_time_unless_they_come_late(monkeypatch):
    monkeypatch.setattr(kraken, "LATE_S", 1e6)
    with MockSuite(freq_hz=433_000_000) as mock:
        top, source, sinks = graph(mock)
        with running(top):
            introduce(mock, source)
            mock.calibrate()
            for frame in FRAMES[:3]:
                deliver(mock, sinks, 0.2 * frame)
            monkeypatch.setattr(kraken, "LATE_S", -1e6)
            deliver(mock, sinks, 0.2 * FRAMES[3])
    times = values(sinks[0], "rx_time")
    assert [at for at, _ in times] == [0, 3000]
    assert sum(times[0][1]) == pytest.approx(time.time(), abs=DEADLINE_S)


def test_the_backlog_is_bounded_in_bytes_whatever_the_rate(monkeypatch):
    monkeypatch.setattr(kraken, "MAX_BACKLOG_BYTES", 3 * FRAMES[0].nbytes)
    with MockHeimdall(freq_hz=433_000_000) as mock:
        for frame in FRAMES:
            mock.send(frame, rate=10**12)
        radio = kraken.Kraken("127.0.0.1", 5, *mock.ports.values())
        radio.start()
        try:
            wait_for(lambda: radio.frames_dropped == len(FRAMES) - 3)
        finally:
            radio.stop()


@pytest.mark.parametrize("ending", ["stop", "unlock", "error"])
def test_heimdall_outlives_its_client(ending):
    with MockHeimdall() as mock:
        mock.frame_s = 0.2
        top, _, sinks = graph(mock)
        if ending == "error":
            mock.send(np.zeros((5, 500_000)), version=6)
            with pytest.raises(ValueError, match="version 6"):
                run(top)
        with running(top):
            wait_for(lambda: sinks[0].nitems_read(0) or mock.has_died)
            if ending == "unlock":
                top.lock()
                top.unlock()
                wait_for(lambda: mock.requests.count(b"streaming") == 2 or mock.has_died)
        wait_for(lambda: mock.requests[-1] == b"" or mock.has_died)
        assert not mock.has_died


@pytest.mark.parametrize("num_frames", [0, 1], ids=["from the start", "after a frame"])
def test_a_silent_heimdall_outlives_a_program_that_has_ended(num_frames):
    script = f"""
import sys
from gnuradio.aiemusic.io.kraken import Kraken
radio = Kraken("127.0.0.1", 5, int(sys.argv[1]), int(sys.argv[2]), timeout_s=0.2)
radio.start()
for _ in range({num_frames}):
    assert radio.next_chunk({DEADLINE_S})
input()
radio.stop()
"""
    with MockHeimdall() as mock:
        for frame in FRAMES[:num_frames]:
            mock.send(frame)
        command = [sys.executable, "-c", script, *map(str, mock.ports.values())]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            wait_for(lambda: len(mock.requests) > num_frames)
            client.communicate(b"\n", DEADLINE_S)
        mock.send(np.zeros((5, 500_000)))
        wait_for(lambda: mock.requests[-1] == b"" or mock.has_died)
        assert not mock.has_died and client.returncode == 0


def test_a_suite_that_was_calibrating_a_moment_before_we_came_gives_no_noise():
    with MockSuite() as mock:
        top, source, sinks = graph(mock)
        with running(top):
            introduce(mock, source, np.ones((5, 1000)))
            mock.send(np.ones((5, round(0.75 * RATE_HZ) - 1000)))
            deliver(mock, sinks, 0.2 * FRAMES[0])
    assert np.allclose(sinks[0].data(), 0.2 * FRAMES[0, 0], atol=0.006)


def test_a_suite_that_drops_us_within_a_frame_is_explained(caplog):
    with MockSuite() as mock:
        mock.use_ethernet()
        mock.calibrate()
        run(graph(mock)[0], until=lambda: "port" in caplog.text)
    assert "net.ipv4.tcp_wmem" in caplog.text


def test_the_send_buffer_that_is_advised_lets_the_suites_frames_through():
    with MockSuite() as mock:
        mock.use_ethernet(buffer_bytes=4194304)
        top, source, sinks = graph(mock)
        with running(top):
            introduce(mock, source)
            mock.calibrate()
            deliver(mock, sinks, np.tile(0.2 * FRAMES[0], 50))
    assert np.allclose(sinks[4].data(), np.tile(0.2 * FRAMES[0, 4], 50), atol=0.006)


def test_the_suite_decides_how_high_it_tunes(caplog):
    with MockSuite() as mock:
        mock.send(FRAMES[0])
        with pytest.raises(ValueError, match=r"2400 MHz.*out of range \(24-1766 MHz\)"):
            run(graph(mock, freq_hz=2.4e9)[0])
    with MockSuite() as mock:
        mock.most_hz = 6_668_000_000
        mock.on_air(5.8e9, [0.2 * FRAMES[0]])
        top, source, sinks = graph(mock, freq_hz=5.8e9)
        with running(top):
            wait_for(lambda: sinks[-1].nitems_read(0))
            source.set_freq_hz(7e9)  # a slip of a slider ends nothing
            wait_for(lambda: "(24-6668 MHz)" in caplog.text)
            deliver(mock, sinks, 0.2 * FRAMES[1])
    assert {value for _, value in values(sinks[0], "rx_freq")} == {5.8e9}


def test_heimdall_is_not_asked_what_would_kill_it_and_a_tuning_that_fails_is_told(caplog):
    with MockHeimdall() as mock:
        mock.frame_s = 0.01
        with pytest.raises(ValueError, match="5800 MHz"):
            run(graph(mock, freq_hz=5.8e9)[0])
        top, _, sinks = graph(mock, freq_hz=2.4e9)
        run(top, until=lambda: "at 700 MHz, and not 2400 MHz" in caplog.text)
    assert mock.commands == [2.4e9] and not sinks[0].data() and not mock.has_died


def makers_circle(clockwise_deg, count):
    """From the maker's guide: antenna 0 ahead, and the others clockwise as seen from above."""
    antennas_deg, wavelength_m = 72 * np.arange(5), 299_792_458 / 433.92e6
    nearer_m = 0.2 * np.cos(np.radians(clockwise_deg - antennas_deg))
    rng = np.random.default_rng(1)
    signal = np.outer(np.exp(2j * np.pi * nearer_m / wavelength_m), gaussian(rng, count))
    return 0.2 * signal + 0.02 * gaussian(rng, 5, count)


@pytest.mark.parametrize("server", [MockHeimdall, MockSuite])
def test_from_the_makers_layout_to_a_compass_bearing(tmp_path, monkeypatch, server):
    """The array faces east and the emitter is at 150, with no port given."""
    path = tmp_path / "log.csv"

    def rows():
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    array = am.Array.uca(5, radius_m=0.2, freq_hz=433.92e6, clockwise=True)
    with MockHeimdall(listening=False) as closed, server() as mock:
        ports = dict.fromkeys(kraken.PORTS, tuple(closed.ports.values()))
        ports[kraken.SUITE if server is MockSuite else kraken.HEIMDALL] = (*mock.ports.values(),)
        monkeypatch.setattr(kraken, "PORTS", ports)
        mock.on_air(array.freq_hz, [makers_circle(150 - 90, 10 * 1024)])
        top, radio = gr.top_block(), am.kraken_source("127.0.0.1", array, array.freq_hz, 15.7)
        framer, music = am.snapshot_framer(5, 1024), am.music_reference(array, 1024)
        log = am.bearing_log(path, heading_deg=90)
        for port in range(5):
            top.connect((radio, port), (framer, port))
        top.connect(framer, music)
        top.msg_connect(music, "results", log, "in")
        run(top, until=lambda: mock.commands and len(rows()) == 10)
    assert [float(row["bearing_deg"]) for row in rows()] == pytest.approx([150] * 10, abs=0.5)


@pytest.mark.parametrize(("server", "gain"), [(MockHeimdall, [157] * 5), (MockSuite, 15.7)])
def test_the_example_follows_the_maker_and_sets_a_gain(tmp_path, server, gain):
    with server() as mock:
        mock.on_air(433_920_000, np.split(makers_circle(60, 200_000), 4, axis=1))
        ports = [f"--{name.replace('_', '-')}={port}" for name, port in mock.ports.items()]
        assert share_right(play(tmp_path, "krakensdr", 0.15, *ports)["music"], [-60], 0.5) == 1
    assert gain in mock.commands
