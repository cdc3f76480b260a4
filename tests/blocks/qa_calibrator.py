"""The calibrator in flowgraphs: alone, and wired to a MUSIC block in each way that a user can."""

import csv
import json
import re

import numpy as np
import pmt
import pytest
from flowgraphs import (
    Inbox,
    collect,
    compile_grc,
    run,
    run_script,
    tag,
    tags_of,
    write_grc,
)
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.messages import from_pmt
from gnuradio.aiemusic.cli.main import main
from receivers import Receiver, tone
from servers import wait_for
from swept import SweptReceiver
from wide_scenes import wide_snapshots

ARRAY = am.Array.ula(4, freq_hz=1e9)
DELAYS = (0, 11, 3, 40)
CAPTURE = 2048


class Bench:
    """One source that writes all channels in step, as a radio does, into a calibrator."""

    def __init__(self, x, *args, tags=(), repeat=False, **options):
        self.top, self.inbox = gr.top_block(), Inbox()
        self.block = am.calibrator(ARRAY, *args, num_samples=CAPTURE, **options)
        self.radio = blocks.vector_to_streams(gr.sizeof_gr_complex, 4)
        self.source = blocks.vector_source_c(x.T.ravel(), repeat, 4, list(tags))
        self.top.connect(self.source, self.radio)
        self.top.msg_connect(self.block, "status", self.inbox, "in")
        self.sinks = [
            blocks.null_sink(gr.sizeof_gr_complex) if repeat else blocks.vector_sink_c()
            for _ in range(4)
        ]
        for m, sink in enumerate(self.sinks):
            self.top.connect((self.radio, m), (self.block, m), sink)

    def music(self, after=None, kind="music_reference", **options):
        framer, self.finder = am.snapshot_framer(4), getattr(am, kind)(ARRAY, **options)
        for m in range(4):
            self.top.connect((after or self.block, m), (framer, m))
        self.top.connect(framer, self.finder, blocks.null_sink(4 * self.finder.max_sources))
        return collect(self.finder, spectrum=False)

    def run(self, until=None):
        run(self.top, until)
        return self

    @property
    def out(self):
        return np.array([sink.data() for sink in self.sinks], np.complex64)

    @property
    def statuses(self):
        return [from_pmt(message) for message in self.inbox.messages]


@pytest.fixture
def receiver():
    return Receiver(ARRAY, phase_deg=180, delays=DELAYS)


@pytest.fixture
def saved(receiver, tmp_path):
    am.calibrate(ARRAY, receiver.capture(), samp_rate=1e6).save(tmp_path / "c.json")
    return tmp_path / "c.json"


def assert_right(result, azimuth_deg=20):
    assert len(result) > 10
    assert result.num_sources.tolist() == [1] * len(result)
    np.testing.assert_allclose(result.azimuth_deg[:, 0], azimuth_deg, atol=0.5)
    assert not result.status.any()


def test_it_changes_nothing_until_asked(receiver, tmp_path):
    x = receiver.capture(20.0, 5003)
    bench = Bench(x, tmp_path / "c.json", tags=[tag(77, "mark", 5)]).run()
    np.testing.assert_array_equal(bench.out, x)
    assert tags_of(bench.sinks[3]) == [(77, "mark", 5)]
    assert not bench.statuses
    assert not (tmp_path / "c.json").exists()


def test_a_fit_is_saved_reported_and_applied_from_the_next_sample(receiver, tmp_path):
    x = receiver.capture(samples=9000)
    bench = Bench(x, tmp_path / "c.json", at_start=True).run()
    fitted = am.Calibration.load(tmp_path / "c.json")
    assert fitted.delays_samples == DELAYS
    assert receiver.phase_error_deg(fitted) < 0.5
    assert [(s["ok"], s["residual_deg"] < 1) for s in bench.statuses] == [(True, True)]
    for m, delay in enumerate(DELAYS):
        expected = np.r_[x[m, :CAPTURE], x[m, CAPTURE + delay : 9000 - 40 + delay]]
        np.testing.assert_array_equal(bench.out[m], expected)
        [(offset, key, value)] = tags_of(bench.sinks[m])
        assert (offset, key) == (CAPTURE, "calibration")
        assert json.loads(bytes(value))["delays_samples"] == list(DELAYS)


def test_a_delay_longer_than_the_buffers_does_not_stall_the_radio(tmp_path):
    am.Calibration(ARRAY, np.ones(4), delays_samples=(0, 200000, 5, 0)).save(tmp_path / "c.json")
    x = np.tile(np.arange(210000, dtype=np.complex64), (4, 1))
    out = Bench(x, tmp_path / "c.json").run().out
    np.testing.assert_array_equal(out, np.arange(10000) + np.c_[[0, 200000, 5, 0]])


def test_a_quarter_turn_on_one_pilot_channel_is_reported(caplog):
    x = Receiver(ARRAY).capture(samples=4 * 3000, waveform=tone)
    x[2, 2500:] *= 1j
    x[1, 10000:] *= 1j
    bench = Bench(x, at_start=True, repeat_samples=3000 - CAPTURE).run()
    first, between, steady, within = bench.statuses
    assert first["text"] == steady["text"] == "calibrated"
    assert between["text"] == "channel 2 moved by +90 degrees since the last calibration"
    assert (within["ok"], within["channel"]) == (False, 1)
    assert re.match(r"channel 1 moves by (89|90|91) degrees", within["text"])
    assert between["text"] in caplog.text


def test_a_refused_capture_changes_nothing(receiver, saved):
    before, receiver.gains[1] = saved.read_text(), 0
    bench = Bench(receiver.capture(samples=3000), saved, at_start=True).run()
    assert [(s["ok"], s["channel"]) for s in bench.statuses] == [(False, 1)]
    assert saved.read_text() == before
    assert len(tags_of(bench.sinks[0])) == 1


def test_a_sweep_grows_into_a_table_and_survives_a_wrong_angle(receiver):
    placed, told = [-40, -10, 20, 35, 35, 50], [-40, -10, 20, -35, 35, 50]
    tags = [tag(2100 * i, "calibrate", {"azimuth_deg": a}) for i, a in enumerate(told)]
    x = np.hstack(receiver.sweep(placed, samples=2100))
    bench = Bench(x, tags=tags, azimuth_deg=0, table=True, coupling=True).run()
    assert [s["ok"] for s in bench.statuses] == [True, True, True, False, True, True]
    assert "one angle cannot be checked" in bench.statuses[0]["text"]
    assert bench.statuses[-1]["cross_validated_deg"] < 0.5
    assert bench.block.calibration.table.azimuth_deg.tolist() == [-40, -10, 20, 35, 50]


@pytest.mark.parametrize("is_reset", [False, True])
def test_a_reset_forgets_the_other_angles_and_keeps_the_calibration(receiver, is_reset):
    angles = [-40, -10, 20, 50]
    tags = [tag(2100 * i, "calibrate", {"azimuth_deg": a}) for i, a in enumerate(angles)]
    x = np.hstack(receiver.sweep(angles, samples=2100))
    bench = Bench(x, tags=tags, azimuth_deg=35, table=True).run()
    if is_reset:
        bench.block.to_basic_block()._post(pmt.intern("reset"), pmt.PMT_T)
    bench.source.rewind()
    bench.source.set_data(receiver.capture(35.0, 2100).T.ravel(), [])
    assert bench.run().block.calibration.table.azimuth_deg.tolist() == angles
    bench.source.rewind()
    bench.block.calibrate()
    fitted = bench.run().block.calibration
    assert len(bench.statuses) == 5 and receiver.phase_error_deg(fitted) < 0.5
    assert fitted.table is None if is_reset else len(fitted.table.azimuth_deg) == 5


def test_a_capture_skips_the_settling_time_and_starts_again_at_a_retune(receiver):
    other = Receiver(ARRAY, seed=9, phase_deg=180)
    x = np.hstack([other.capture(samples=1500), receiver.capture(samples=2500)])
    tags = [tag(0, "rx_freq", 1e9), tag(0, "rx_rate", 2e6), tag(1000, "rx_freq", 0.9e9)]
    fitted = Bench(x, tags=tags, at_start=True, settle_samples=500).run().block.calibration
    assert (fitted.array.freq_hz, fitted.samp_rate) == (0.9e9, 2e6)
    assert receiver.phase_error_deg(fitted) < 0.5


def test_a_stream_that_ends_too_soon_says_so(receiver, caplog):
    assert Bench(receiver.capture(samples=2000), at_start=True).run().block.calibration is None
    assert "ended 48 samples too soon" in caplog.text


def test_a_button_asks_for_a_fit(receiver):
    receiver.delays[:] = 0
    bench = Bench(receiver.capture(samples=4096), repeat=True)
    press = pmt.cons(pmt.intern("pressed"), pmt.from_long(1))
    bench.top.msg_connect(blocks.message_strobe(press, 20), "strobe", bench.block, "calibrate")
    assert receiver.phase_error_deg(bench.run(lambda: bench.statuses).block.calibration) < 0.5


@pytest.mark.parametrize("kind", ["music_reference", "aie_music_offload"])
@pytest.mark.parametrize(
    "wiring", ["tag", "tag and file", "two calibrators", "file alone", "file and idle calibrator"]
)
def test_delays_are_removed_exactly_once(receiver, saved, wiring, kind):
    bench, after = Bench(receiver.capture(20.0, 4000), None if "idle" in wiring else saved), None
    if wiring == "two calibrators":
        after = am.calibrator(ARRAY, saved)
        for m in range(4):
            bench.top.connect((bench.block, m), (after, m))
    elif wiring == "file alone":
        after = bench.radio
    options = {"calibration": saved} if "file" in wiring else {}
    if kind == "aie_music_offload":
        options |= {"endpoint": "cpu", "on_failure": "stop", "timeout_s": 60}
    report = bench.music(after, kind, **options)
    bench.run()
    assert_right(report().result)


@pytest.mark.parametrize("also", [None, "file", "message"])
def test_a_stale_file_is_flagged_and_replaced_while_running(saved, also):
    restarted = Receiver(ARRAY, seed=3, phase_deg=180, delays=[300, 0, 45, 7])
    x = [restarted.capture(20.0, 2560, waveform=tone), restarted.capture(samples=CAPTURE)]
    x.append(restarted.capture(20.0, 4000))
    bench = Bench(np.hstack(x), saved, tags=[tag(2560, "calibrate", True)])
    reports = bench.music(num_sources=1, calibration=saved if also == "file" else None)
    if also == "message":
        bench.top.msg_connect(bench.block, "calibration", bench.finder, "command")
    bench.run()
    report = reports()
    if also is None:  # a file or a message can overtake the samples
        assert (report.result.status[report.sample_index < 2400] & am.Status.POOR_FIT).all()
    assert_right(report.result[report.sample_index >= 2560 + CAPTURE])
    assert am.Calibration.load(saved).delays_samples == (300, 0, 45, 7)


@pytest.mark.parametrize("calibrated", ["before", "midway", "afterwards"])
def test_a_recording_made_behind_it_has_its_delays_removed_exactly_once(
    receiver, saved, tmp_path, capsys, calibrated
):
    x = np.hstack([receiver.capture(samples=CAPTURE), receiver.capture(20.0, 4000)])
    bench = Bench(x, saved if calibrated == "before" else None, at_start=calibrated == "midway")
    recording = tmp_path / "rec.sigmf-meta"
    sink = am.sigmf_sink(recording, ARRAY, 1e6)
    for m in range(4):
        bench.top.connect((bench.block, m), (sink, m))
    bench.run()

    capsys.readouterr()
    assert main(["estimate", str(recording), "--calibration", str(saved)]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    found = [float(row["azimuth_deg"]) for row in rows if int(row["sample_index"]) >= CAPTURE]
    assert found == pytest.approx([20] * 30, abs=0.5)

    for through_calibrator in (False, True):
        top, source = gr.top_block(), am.sigmf_source(recording)
        chain = [source, *[am.calibrator(ARRAY, saved)] * through_calibrator, am.snapshot_framer(4)]
        for m in range(4):
            top.connect(*[(block, m) for block in chain])
        finder = am.music_reference(ARRAY, calibration=saved)
        top.connect(chain[-1], finder)
        reports = collect(finder)
        run(top)
        assert_right(reports().result[reports().sample_index >= CAPTURE])


@pytest.mark.parametrize("aligned", [True, False])
def test_delays_come_out_before_band_selection_or_not_at_all(receiver, saved, aligned):
    bench = Bench(receiver.capture(20.0, 1 << 15), saved)
    selector = am.band_selector(ARRAY, 1e6, offset_hz=1.3e5, bandwidth_hz=1e5)
    for m in range(4):
        bench.top.connect((bench.block if aligned else bench.radio, m), (selector, m))
    reports = bench.music(selector, calibration=saved)
    if aligned:
        bench.run()
        assert_right(reports().result)
    else:
        with pytest.raises(ValueError, match="delays"):
            bench.run()


def test_the_emulated_graph_gets_the_corrections_too(receiver, saved):
    bench = Bench(receiver.capture(20.0, 4000), saved)
    options = {"endpoint": "emulator", "on_failure": "stop", "timeout_s": 60}
    report = bench.music(kind="aie_music_offload", **options)
    bench.run()
    assert_right(report().result)
    assert set(report().result.backend) == {"emulator"}


def test_a_message_brings_the_delays_to_a_block_that_is_not_downstream(receiver):
    bench = Bench(receiver.capture(20.0, 1 << 14), azimuth_deg=20, at_start=True, repeat=True)
    parts = bench.music(bench.radio).parts
    bench.top.msg_connect(bench.block, "calibration", bench.finder, "command")
    bench.run(lambda: parts and abs(np.median(parts[-1].result.azimuth_deg[:, 0]) - 20) < 0.1)
    assert bench.finder.music.calibration.delays_samples == DELAYS


def test_a_file_replaced_by_another_program_takes_effect(receiver, saved, caplog):
    right = am.Calibration.load(saved)
    am.Calibration(ARRAY, np.ones(4), delays_samples=DELAYS).save(saved)
    bench = Bench(receiver.capture(20.0, 1 << 14), saved, repeat=True)
    parts, steps = bench.music(num_sources=1).parts, []

    def is_right():
        if parts and not steps:
            steps.append(saved.write_text("half a fi"))
        elif len(steps) == 1 and "keeping the calibration in use" in caplog.text:
            steps.append(right.save(saved))
        return parts and abs(np.median(parts[-1].result.azimuth_deg) - 20) < 0.5

    bench.run(is_right)
    assert len(steps) == 2
    assert (parts[0].result.status & am.Status.POOR_FIT).all()


def test_a_fit_to_aligned_streams_keeps_the_receivers_delays_in_the_file(saved):
    x = Receiver(ARRAY, seed=4).capture(samples=3000)
    bench = Bench(x, saved, tags=[tag(0, "calibration", pmt.PMT_NIL)], at_start=True).run()
    np.testing.assert_array_equal(bench.out, x)
    assert bench.statuses[0]["ok"]
    assert am.Calibration.load(saved).delays_samples == DELAYS


def test_delays_counted_at_another_rate_are_not_applied(receiver, saved, caplog):
    x = receiver.capture(samples=500)
    np.testing.assert_array_equal(Bench(x, saved, tags=[tag(0, "rx_rate", 2e6)]).run().out, x)
    assert "counted at 1e+06 samples/s" in caplog.text


def test_bad_settings_are_refused_at_once(saved, tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    for options, cause in [
        ({"path": tmp_path / "notes.txt"}, "not a calibration"),
        ({"path": tmp_path / "absent" / "c.json"}, "no folder"),
        ({"path": saved, "array": am.Array.ula(5)}, "for 4 elements"),
        ({"coupling": True}, "give azimuth_deg"),
        ({"azimuth_deg": "north"}, "must be a number"),
        ({"num_samples": 1 << 30}, "num_samples must be"),
        ({"masked_channels": [4]}, "from 0 to 3"),
    ]:
        with pytest.raises(ValueError, match=cause):
            am.calibrator(**{"array": ARRAY} | options)


def flowgraph(folder, **parameters):
    parts = [
        ("array", "variable_aiemusic_array", {"num_elements": 2}),
        ("placed", "variable", {"value": 0}),
        ("noise", "analog_noise_source_x", {"type": "complex"}),
        ("head", "blocks_head", {"type": "complex", "num_items": 20000}),
        ("turn", "blocks_multiply_const_vxx", {"type": "complex", "const": "1j"}),
        ("cal", "aiemusic_calibrator", {"at_start": True} | parameters),
        ("sink", "blocks_null_sink", {"type": "complex", "num_inputs": 2}),
    ]
    wires = [("noise", 0, "head", 0), ("head", 0, "cal", 0), ("head", 0, "turn", 0)]
    wires += [("turn", 0, "cal", 1), ("cal", 0, "sink", 0), ("cal", 1, "sink", 1)]
    return compile_grc(write_grc(folder, parts, wires), folder)


def test_from_grc_with_an_awkward_path(tmp_path):
    path = tmp_path / 'Bob\'s "roof" \\new ${x}.json'
    done = run_script(flowgraph(tmp_path, path=path, source="angle", azimuth_deg="placed"))
    assert done.returncode == 0, done.stderr
    assert "phase residual" in done.stdout + done.stderr
    np.testing.assert_allclose(am.Calibration.load(path).gains, [1, 1j], atol=1e-5)


def test_grc_explains_a_bad_value(tmp_path):
    with pytest.raises(ValueError, match="Masked channels are numbered from 0"):
        flowgraph(tmp_path, masked_channels="[7]")


@pytest.mark.parametrize("restart", ["unlock", "stop"])
def test_a_restart_does_not_fit_again_on_what_is_on_the_air(receiver, tmp_path, restart):
    path = tmp_path / "c.json"
    bench = Bench(receiver.capture(samples=1 << 14), path, at_start=True, repeat=True)
    parts = bench.music(num_sources=1).parts
    bench.top.start()
    try:
        wait_for(lambda: bench.statuses)
        good = path.read_text()
        bench.top.lock() if restart == "unlock" else (bench.top.stop(), bench.top.wait())
        bench.source.set_data(receiver.capture(25.0, 1 << 14).T.ravel())
        bench.top.unlock() if restart == "unlock" else bench.top.start()
        wait_for(lambda: parts and abs(np.median(parts[-1].result.azimuth_deg) - 25) < 0.3)
    finally:
        bench.top.stop()
        bench.top.wait()
    assert len(bench.statuses) == 1 and path.read_text() == good


def test_fractions_of_a_sample_come_out_of_the_streams():
    late = [0.4, 0, 2.3, 0.7]
    x = wide_snapshots(ARRAY, 0, [(0, 25, 0, 1)], 1, 8192, skews=late)[0]
    out = Bench(x, at_start=True).run().out[:, CAPTURE:]
    assert np.mean(np.abs(out - out[1]) ** 2) < 2.5 < np.mean(np.abs(x - x[1]) ** 2) / 50


@pytest.mark.parametrize("waveform", [None, tone])
@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("through_calibrator", [True, False])
def test_a_replay_without_tags_has_its_delays_removed_once(
    receiver, saved, waveform, is_raw, through_calibrator
):
    x = receiver.capture(20.0, 4000, waveform=waveform)
    bench = Bench(x if is_raw else Bench(x, saved).run().out, saved)
    results = bench.music() if through_calibrator else bench.music(bench.radio, calibration=saved)
    bench.run()
    assert_right(results().result)


def test_a_sweep_builds_one_file_that_serves_between_its_carriers(tmp_path):
    receiver, path = SweptReceiver(ARRAY), tmp_path / "sweep.json"

    def tuned(captures):
        x = np.hstack([receiver.capture(f, 5e6, *source, samples=4096) for f, *source in captures])
        tags = [tag(4096 * i, "rx_freq", c[0]) for i, c in enumerate(captures)]
        return {"x": x, "tags": [tag(0, "rx_rate", 5e6), *tags]}

    Bench(path=path, at_retune=True, **tuned([(f,) for f in np.arange(900e6, 1001e6, 20e6)])).run()
    bench = Bench(path=path, **tuned([(f, 35, (0.3, 0)) for f in (931e6, 969e6, 850e6)]))
    reports = bench.music()
    bench.run()
    report = reports()
    is_off = report.result.status & am.Status.OFF_CALIBRATION > 0
    assert set(report.freq_hz[is_off]) == {850e6} and set(report.freq_hz[~is_off]) == {931e6, 969e6}
    np.testing.assert_allclose(report.result.azimuth_deg[~is_off, 0], 35, atol=1)
