import gc
import weakref

import numpy as np
import pmt
import pytest
from flowgraphs import Inbox, collect, run, snapshot_source, tag, tags_of
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.calibration_tag import calibration_to_pmt
from gnuradio.aiemusic.blocks.messages import context_from_pmt, from_pmt, to_pmt
from gnuradio.aiemusic.dsp import oracle
from gnuradio.aiemusic.stream import estimator
from scenes import snapshots

ARRAY = am.Array.ula(8, freq_hz=1e9)
GAINS = np.exp(1j * np.random.default_rng(3).uniform(-3, 3, 8))


def through(block, x, tags=()):
    """The azimuth output, the reports, and the tags on both outputs."""
    top = gr.top_block()
    sinks = blocks.vector_sink_f(block.max_sources), blocks.vector_sink_f(len(block.grid_deg))
    top.connect(snapshot_source(x, tags), block)
    for port, sink in enumerate(sinks):
        top.connect((block, port), sink)
    reports = collect(block)
    run(top)
    return np.reshape(sinks[0].data(), (len(x), -1)), reports(), sinks


def run_steps(block, x, *steps):
    """Repeats x. Each step is (a test of the latest result, what to do once it holds)."""
    top, latest, steps = gr.top_block(), [], list(steps)
    top.connect(snapshot_source(x, repeat=True), block)
    block.subscribe(lambda report: latest.__setitem__(slice(None), [report.result[-1]]), False)

    def done():
        if latest and steps[0][0](latest[0]):
            steps.pop(0)[1]()
        return not steps

    run(top, until=done)


def reads(*azimuth_deg):
    def holds(result):
        found = result.azimuth_deg[0, : result.num_sources[0]]
        return len(found) == len(azimuth_deg) and np.allclose(found, azimuth_deg, atol=0.5)

    return holds


def fits_poorly(result):
    return result.status[0] & am.Status.POOR_FIT


@pytest.mark.parametrize("count", [1, 1003])
def test_one_output_for_each_snapshot_in_order_with_its_tags(count):
    truth = np.c_[np.linspace(-60, 60, count)]
    block = am.music_reference(ARRAY, 128, 1)
    tags = [tag(0, "first", 1), tag(count - 1, "last", 2)]
    azimuth_deg, report, sinks = through(block, snapshots(ARRAY, truth, 40), tags)
    np.testing.assert_allclose(azimuth_deg, truth, atol=0.03)
    assert report.snapshot.tolist() == list(range(count))
    assert report.sample_index.tolist() == list(range(0, 128 * count, 128))
    for sink in sinks:
        assert sorted(tags_of(sink)) == [(0, "first", 1), (count - 1, "last", 2)]


@pytest.mark.parametrize("array", [ARRAY, am.Array.uca(5, 0.2, 433e6)])
def test_the_spectrum_peaks_at_the_bearing_on_its_published_axis(array):
    block = am.music_reference(array, num_bins=720)
    azimuth_deg, _, sinks = through(block, snapshots(array, [37], batch=5))
    peaks = block.grid_deg[np.reshape(sinks[1].data(), (5, 720)).argmax(axis=1)]
    np.testing.assert_allclose(peaks, azimuth_deg[:, 0], atol=0.26)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "root"},
        {"method": "capon", "num_sources": 2},
        {"method": "bartlett", "num_sources": 2},
        {"forward_backward": True, "subarray_size": 6},
        {"num_sources": "mdl"},
        {"num_sources": "threshold", "threshold": 0.5},
        {"masked_channels": [3]},
        {"elevation": True},
    ],
)
def test_each_option_gives_what_the_oracle_gives(options):
    array = am.Array.uca(8, radius_wavelengths=0.6) if "elevation" in options else ARRAY
    x = snapshots(array, [-20, 30], [20, 10], batch=3, elevation_deg=30 * ("elevation" in options))
    azimuth_deg, report, _ = through(am.music_reference(array, **options), x)
    expected = oracle.estimate(array, x, **options)
    np.testing.assert_allclose(azimuth_deg, expected.azimuth_deg, atol=0.03)
    np.testing.assert_allclose(report.result.elevation_deg, expected.elevation_deg, atol=0.1)


def test_covariance_input():
    x = snapshots(ARRAY, [-20, 30], batch=4)
    r = x @ x.conj().swapaxes(1, 2) / 128
    azimuth_deg, _, _ = through(am.music_reference(ARRAY, covariance_input=True), r)
    np.testing.assert_allclose(azimuth_deg, oracle.estimate(ARRAY, x).azimuth_deg, atol=0.01)


def test_averaging_finds_a_weak_source_and_forgets_it_at_a_gap():
    x = np.concatenate([snapshots(ARRAY, [deg], -15, batch=60, seed=deg) for deg in (10, 40)])
    _, single, _ = through(am.music_reference(ARRAY), x)
    azimuth_deg, _, _ = through(am.music_reference(ARRAY, average=50), x, [tag(60, "gap", 0)])
    assert single.result.num_sources.mean() < 0.5
    np.testing.assert_allclose(azimuth_deg[[59, 119], 0], [10, 40], atol=1.5)
    assert not (azimuth_deg[60:] < 20).any()


def test_too_little_room_keeps_the_strongest_and_says_so():
    x = snapshots(ARRAY, [-40, 0, 40], [20, 10, 30])
    azimuth_deg, report, _ = through(am.music_reference(ARRAY, max_sources=2), x)
    np.testing.assert_allclose(azimuth_deg, [[-40, 40]], atol=0.2)
    assert report.result.status[0] == am.Status.UNRESOLVED


def test_the_source_count_changes_while_running(caplog):
    block = am.music_reference(ARRAY, 128, 2, max_sources=3)

    def command(value):
        block.to_basic_block()._post(pmt.intern("command"), to_pmt(value))

    run_steps(
        block,
        snapshots(ARRAY, [-40, 0, 40], [30, 10, 40], batch=4),
        (reads(-40, 40), lambda: block.set_num_sources(3)),
        (reads(-40, 0, 40), lambda: (command({"num_sources": 9}), command({"num_sources": 1}))),
        (reads(40), lambda: None),
    )
    assert "command ignored" in caplog.text
    with pytest.raises(ValueError, match="max_sources=4"):
        block.set_num_sources(4)


def test_a_stale_calibration_file_is_flagged_and_replaced_while_running(tmp_path, caplog):
    path = tmp_path / "array.json"
    am.Calibration(ARRAY, GAINS.conj()).save(path)
    run_steps(
        am.music_reference(ARRAY, 128, 1, calibration=path),
        snapshots(ARRAY, [20], 20, batch=4) * GAINS[:, None],
        (fits_poorly, lambda: path.write_text("{half a fi")),
        (lambda _: "keeping" in caplog.text, lambda: am.Calibration(ARRAY, GAINS).save(path)),
        (lambda result: reads(20)(result) and not result.status[0], lambda: None),
    )


def test_a_calibration_tag_applies_from_its_snapshot_without_its_delays():
    calibration = am.Calibration(ARRAY, GAINS, delays_samples=(0, 9, 0, 0, 4, 0, 0, 0))
    x = snapshots(ARRAY, [20], 20, batch=6) * GAINS[:, None]
    tags = [tag(3, "calibration", calibration_to_pmt(calibration))]
    azimuth_deg, report, _ = through(am.music_reference(ARRAY, 128, 1), x, tags)
    assert (report.result.status[:3] & am.Status.POOR_FIT).all()
    assert not report.result.status[3:].any()
    np.testing.assert_allclose(azimuth_deg[3:], 20, atol=0.1)


def test_a_retune_rebuilds_the_steering_and_questions_the_calibration(caplog):
    x = np.concatenate([snapshots(ARRAY.at_frequency(hz), [50], 20) for hz in (1e9, 0.7e9, 1e9)])
    block = am.music_reference(ARRAY, 128, 1, calibration=am.Calibration(ARRAY, np.ones(8)))
    azimuth_deg, report, _ = through(block, x, [tag(1, "rx_freq", 0.7e9), tag(2, "rx_freq", 1e9)])
    np.testing.assert_allclose(azimuth_deg, 50, atol=0.3)
    assert report.result.status.tolist() == [0, am.Status.OFF_CALIBRATION, 0]
    assert "another frequency" in caplog.text


def test_faulty_channels_are_named_once_and_can_be_masked(caplog):
    x = snapshots(ARRAY, [20], batch=900)
    x[:, 2], x[:, 6] = 0, x[:, 5]
    through(am.music_reference(ARRAY), x)
    assert caplog.text.count("channel 2 is dead") == caplog.text.count("channel 6 is a copy") == 1
    caplog.clear()
    azimuth_deg, _, _ = through(am.music_reference(ARRAY, masked_channels=[2, 6]), x)
    np.testing.assert_allclose(azimuth_deg[:, 0], 20, atol=0.5)
    assert not caplog.text


def test_zeros_and_nan_give_a_finite_spectrum_and_spoil_no_neighbour():
    x = snapshots(ARRAY, [20], batch=4)
    x[1], x[2, 0, 0] = 0, np.nan
    azimuth_deg, _, sinks = through(am.music_reference(ARRAY, 128, 1), x)
    np.testing.assert_allclose(azimuth_deg[:, 0], [20, np.nan, np.nan, 20], atol=0.3)
    assert np.isfinite(sinks[1].data()).all()


def test_results_carry_every_snapshot_and_detections_are_few():
    block, results, top = am.music_reference(ARRAY, detection_rate_hz=1e-3), Inbox(), gr.top_block()
    detections = blocks.message_debug()
    top.connect(snapshot_source(snapshots(ARRAY, [20], batch=1003)), block)
    top.msg_connect(block, "results", results, "in")
    top.msg_connect(block, "detections", detections, "store")
    run(top)
    reports = [am.report_from_pmt(message) for message in results.messages]
    assert np.concatenate([report.snapshot for report in reports]).tolist() == list(range(1003))
    context = context_from_pmt(results.messages[-1])
    assert context.array == ARRAY
    assert context.grid_deg[context.spectrum_db.argmax()] == pytest.approx(20, abs=0.7)
    assert detections.num_messages() == 1
    detection = pmt.to_python(detections.get_message(0))
    assert detection["azimuth_deg"] == pytest.approx([20], abs=0.3)
    assert (detection["status"], detection["freq_hz"]) == ("ok", 1e9)
    assert detection["level_db"] == pytest.approx(10 * np.log10(81), abs=1.5)


def test_noise_alone_gives_no_bearing_but_level_and_threshold_are_published():
    block, results, detections = am.music_reference(ARRAY), Inbox(), Inbox()
    top = gr.top_block()
    top.connect(snapshot_source(snapshots(ARRAY, [0], -300, batch=20)), block)
    top.msg_connect(block, "results", results, "in")
    top.msg_connect(block, "detections", detections, "in")
    run(top)
    values = from_pmt(results.messages[-1])
    assert 0 < values["level_db"] < 3 < values["threshold_db"] < 10
    assert not values["num_sources"].any() and not detections.messages


def test_no_spectrum_is_computed_unless_something_needs_it(monkeypatch):
    asked, estimate = [], am.Music.estimate
    monkeypatch.setattr(
        am.Music, "estimate", lambda *args: asked.append(args[2]) or estimate(*args)
    )
    block, top = am.music_reference(ARRAY), gr.top_block()
    top.connect(snapshot_source(snapshots(ARRAY, [0])), block, blocks.null_sink(4 * 7))
    collect(block, spectrum=False)
    run(top)
    assert asked == [False]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_sources": 8}, "at most 7"),
        ({"num_sources": 4, "subarray_size": 4}, "at most 3"),
        ({"num_sources": 3, "max_sources": 2}, "room for 2"),
        ({"average": 4, "covariance_input": True}, "average"),
        ({"samp_rate": -1}, "samp_rate"),
    ],
)
def test_bad_settings_are_refused_at_set_up(options, words):
    with pytest.raises(ValueError, match=words):
        am.music_reference(ARRAY, **options)


def test_a_new_calibration_with_delays_too_long_to_crop_is_refused():
    block = am.music_reference(ARRAY)
    with pytest.raises(ValueError, match="delays span 90"):
        block.set_calibration(am.Calibration(ARRAY, GAINS, delays_samples=(90,) + (0,) * 7))
    assert block.music.calibration is None


def test_a_subscriber_that_wants_no_spectra_never_gets_any():
    block = am.music_reference(ARRAY)
    reports = collect(block, spectrum=False)
    through(block, snapshots(ARRAY, [0], batch=3))
    assert reports().result.spectrum.shape == (3, 0)


def test_a_scanner_logs_once_and_keeps_only_so_many_bytes_of_steering(caplog, monkeypatch, recwarn):
    made, replace = weakref.WeakSet(), am.Music.replace
    monkeypatch.setattr(estimator, "CACHE_BYTES", 3_000_000)
    monkeypatch.setattr(am.Music, "replace", lambda *a, **k: made.add(m := replace(*a, **k)) or m)
    block = am.music_reference(ARRAY, num_bins=4096, calibration=am.Calibration(ARRAY, np.ones(8)))
    tags = [tag(i, "rx_freq", 1.01e9 + 1e6 * i) for i in range(40)]
    through(block, snapshots(ARRAY, [0], batch=40), tags)
    gc.collect()
    assert 1 < len(made) < 40 and sum(music.nbytes for music in made) <= 3_000_000
    assert caplog.text.count("another frequency") == 1 and not recwarn


def test_a_display_can_read_the_results_of_a_measured_array():
    grid_deg = np.arange(-180, 180, 5)
    array = am.Array.measured(
        grid_deg, am.Array.uca(8, radius_wavelengths=0.5).steering(grid_deg).T
    )
    block, results, top = am.music_reference(array), Inbox(), gr.top_block()
    top.connect(snapshot_source(snapshots(ARRAY, [0])), block)
    top.msg_connect(block, "results", results, "in")
    run(top)
    context = context_from_pmt(results.messages[0])
    assert context.array is None and context.grid_deg.tolist() == block.grid_deg.tolist()
