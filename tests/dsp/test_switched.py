"""Switched antennas, against a simulated switch and Bluetooth's own timing."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.cli.main import main
from receivers import band_limited
from scenes import gaussian, steering
from switching import RATE, fm, switched

LINE, CIRCLE = am.Array.ula(4), am.Array.uca(4, radius_wavelengths=0.3)


def found(array, x, switch, pieces=1, **options):
    finder = am.DirectionFinder(am.Music(array), switch=switch, samp_rate=RATE, **options)
    parts = [finder.feed(part) for part in np.array_split(x, pieces, axis=1)]
    return am.Report.concatenate([*parts, finder.flush()]).result


def assert_right(result, azimuth_deg, within=2):
    assert len(result) and (result.num_sources == 1).all() and not result.status.any()
    np.testing.assert_allclose(result.azimuth_deg[:, 0], azimuth_deg, atol=within)


@pytest.mark.parametrize("dwell", [4, 100.4, 250, 1000])
@pytest.mark.parametrize(
    "waveform",
    [fm(1e3), fm(-437e3), fm(20e3, 5e3), fm(0, 2.5e3, 440)],
    ids=["1 kHz off", "far off", "FM in time with the switch", "FM at 0 Hz"],
)
def test_one_channel_finds_a_narrow_signal_at_any_offset(dwell, waveform):
    for array, azimuth_deg in (LINE, 50), (CIRCLE, -140):
        flaws = {"skip": int(0.6 * dwell), "settle": min(int(dwell) // 8, 6)}
        x = switched(array, [(azimuth_deg, 20, waveform)], range(4), dwell, 68_000, **flaws)
        assert_right(found(array, x, am.Switch(4, dwell)), azimuth_deg)


@pytest.mark.parametrize("waveform", [fm(7e4), fm(7e4, 5e3)], ids=["tone", "FM"])
def test_antennas_in_phase_show_no_edges_and_need_none(waveform):
    x = switched(LINE, [(0, 20, waveform)], range(4), 100, skip=30)
    assert_right(found(LINE, x, am.Switch(4, 100)), 0)


@pytest.mark.parametrize("fill", [0, 10], ids=["silence", "a glitch"])
def test_settling_samples_and_a_dc_offset_are_dropped(fill):
    x = switched(CIRCLE, [(110, 20, fm(1e5, 3e3))], range(4), 100)
    settling = np.arange(x.shape[1]) % 100 < 9
    x[0, settling] = fill * gaussian(np.random.default_rng(1), settling.sum())
    result = found(CIRCLE, x + 3, am.Switch(4, 100))
    assert_right(result, 110)
    np.testing.assert_allclose(result.signal_freq_hz[:, 0], 1e5, atol=5e3)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(
    ("pattern", "dwell", "skip"),
    [
        ([0, 2, 0, 1, 0, 3], 40, 11),
        ([3, 1, 0, 2], [90, 50, 50, 50], 170),
        ([0, 0, 1, 2, 3], 30, 99),
    ],
)
def test_any_pattern_serves_and_an_uneven_one_may_start_anywhere(pattern, dwell, skip, reference):
    x = switched(CIRCLE, [(75, 20, fm(3e4, 3e3))], pattern, dwell, skip=skip, reference=reference)
    assert_right(found(CIRCLE, x, am.Switch(pattern, dwell, reference)), 75)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("skip", [95, 160, 370])
def test_a_line_shows_which_antenna_is_first(skip, reference):
    x = switched(LINE, [(50, 20, fm(3e4, 3e3))], range(4), 100, skip=skip, reference=reference)
    assert_right(found(LINE, x, am.Switch(4, 100, reference)), 50)


def test_a_large_circle_bears_more_error_in_phase():
    circle = am.Array.uca(24, radius_wavelengths=1.7)
    x = switched(circle, [(25, 20, fm(1e4, 3e3))], range(24), 12, 5000)
    assert_right(found(circle, x, am.Switch(24, 12, cycles=16)), 25, within=0.5)


def test_a_switch_on_its_own_clock_is_followed():
    x = switched(CIRCLE, [(20, 20, fm(5e4))], range(4), 100.03, 500_000)
    assert_right(found(CIRCLE, x, am.Switch(4, 100)), 20)


@pytest.mark.parametrize("width", [0.003, 0.03, 0.1, 0.3, 1])
@pytest.mark.parametrize("dwell", [16, 250])
def test_a_signal_too_wide_for_one_channel_is_flagged_and_never_wrong(width, dwell, caplog):
    x = switched(LINE, [(-35, 20, band_limited(width))], range(4), dwell, 68_000, skip=5)
    result = found(LINE, x, am.Switch(4, dwell))
    is_ok = result.status == 0
    assert_never_wrong(result, -35)
    assert is_ok.all() or width > 0.003
    assert width < 1 or (not is_ok.any() and "add a reference channel" in caplog.text)


def assert_never_wrong(result, azimuth_deg):
    np.testing.assert_allclose(result.azimuth_deg[result.status == 0, 0], azimuth_deg, atol=2)


@pytest.mark.parametrize("dwell", [10, 135, 900])
def test_fm_in_time_with_the_switch_is_right_or_flagged(dwell):
    pair, switch = am.Array.ula(2), am.Switch(2, dwell)
    for harmonic, index in (1, 0.2), (1, 3), (2, 2.5), (2, 14), (3, 1), (7, 0.5):
        audio_hz = harmonic * RATE / switch.cycle_samples
        source = 31, 20, fm(5e4, index * audio_hz, audio_hz)
        x = switched(pair, [source], range(2), dwell, switch.block_samples, skip=3, settle=1)
        result = found(pair, x, switch)
        assert_never_wrong(result, 31)
        assert index * audio_hz > 5e3 or not result.status.any()


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("settle", [30, 70, 100, 130])
def test_a_receiver_that_settles_slowly_is_right_or_flagged(settle, reference):
    for array in am.Array.ula(2), LINE:
        pattern = range(array.num_elements)
        x = switched(array, [(46, 20, fm(5e4))], pattern, 135, 17_000, 0, 20, settle, reference)
        result = found(array, x, am.Switch(pattern, 135, reference))
        assert_never_wrong(result, 46)
        assert settle > 30 or not result.status.any()
    if settle == 70:
        assert_right(found(LINE, x, am.Switch(4, 135, reference, settle_samples=75)), 46)


@pytest.mark.parametrize(
    ("count", "azimuth_deg", "dwell", "settle", "waveform"),
    [
        (2, 4.5, 630, 60, fm(5e4, 3160, 1085)),
        (2, 4.2, 143, 44, fm(5e4, 2050, 3500)),
        (3, -2.4, 128, 133, fm(5e4)),
        (2, -12, 980, 1490, fm(5e4, 1200, 1130)),
        (2, -84, 28, 12, fm(5e4, 3160, 1390)),
        (2, -47, 5, 0, band_limited(0.3)),
        (6, 24.6, 48, 20, fm(5e4, 28e3, 490)),
    ],
    ids=["hidden", "FM in time", "slow", "outlasts a dwell", "endfire", "wide", "equal steps"],
)
def test_a_bearing_in_doubt_is_right_or_flagged(count, azimuth_deg, dwell, settle, waveform):
    line, switch = am.Array.ula(count, spacing_wavelengths=0.4), am.Switch(count, dwell)
    for seed in range(2):
        source, n = (azimuth_deg, 20, waveform), switch.block_samples
        x = switched(line, [source], range(count), dwell, n, seed, dwell // 2, settle)
        assert_never_wrong(found(line, x, switch), azimuth_deg)


def test_edges_of_a_degree_are_measured():
    x = switched(LINE, [(0.4, 20, fm(5e4, 3e3, 700))], range(4), 100, 17_000, skip=50, settle=8)
    assert_right(found(LINE, x, am.Switch(4, 100)), 0.4, within=0.15)


def test_a_filters_delay_is_not_taken_for_another_first_antenna():
    x = switched(CIRCLE, [(20, 20, fm(0))], range(4), 956, 66_000)
    x = np.convolve(x[0], np.hanning(400) / 200)[None, :66_000]
    x += gaussian(np.random.default_rng(1), *x.shape)
    assert_never_wrong(found(CIRCLE, x, am.Switch(4, 956)), 20)


def test_a_short_uneven_cycle_may_just_happen_to_start_at_another_edge():
    dwells = [15, 10, 10, 10]
    for skip in range(8, 45, 3):
        x = switched(CIRCLE, [(45, 3, fm(3e4))], range(4), dwells, 8000, skip=skip, reference=True)
        result = found(CIRCLE, x, am.Switch(4, dwells, True))
        assert (np.abs(result.azimuth_deg[result.status == 0, 0] - 45) < 15).all()


def test_with_a_reference_a_weak_tone_has_a_true_error_bar():
    x = switched(CIRCLE, [(30, 1, fm(1.26e5))], range(4), 10, 68_000, reference=True)
    result = found(CIRCLE, x, am.Switch(4, 10, True))
    assert not result.status.any()
    assert np.mean(np.abs(result.azimuth_deg[:, 0] - 30) < 2 * result.sigma_deg[:, 0]) > 0.85


@pytest.mark.parametrize(
    ("waveform", "offset"),
    [(fm(2500), 3), (fm(0, 5e3), 30), (band_limited(0.5), 30), (fm(0), 0)],
    ids=["in time with the switch", "FM at 0 Hz", "wide", "a carrier at 0 Hz is no offset"],
)
def test_with_a_reference_dc_offsets_turn_no_bearing(waveform, offset):
    x = switched(CIRCLE, [(50, 20, waveform)], range(4), 100, 17_000, settle=4, reference=True)
    x += offset * np.array([[1], [0.3 - 0.8j]])
    assert_right(found(CIRCLE, x, am.Switch(4, 100, True)), 50, within=1.5)


def test_the_end_of_a_burst_is_not_taken_for_an_edge():
    def keyed(rng, n):
        return fm(1e5)(rng, n) * ((np.arange(n) < 106) | (np.arange(n) >= 27_200))

    x = switched(CIRCLE, [(30, 20, keyed)], range(4), 400, 54_400, reference=True)
    result = found(CIRCLE, x, am.Switch(4, 400, True))
    assert result.status[0] == am.Status.NO_SIGNAL
    assert_right(result[1:], 30)


@pytest.mark.parametrize("skip", [0, 350, 620, 800])
def test_a_long_dwell_beside_an_antenna_in_phase_needs_the_streams_start(skip):
    dwells = [300, 200, 200, 200]
    x = switched(CIRCLE, [(45, 20, fm(3e4))], range(4), dwells, 18_000, skip=skip, settle=4)
    result = found(CIRCLE, x, am.Switch(4, dwells))
    assert_never_wrong(result, 45)
    assert skip or not result.status.any()


@pytest.mark.parametrize("dwell", [1, 10, 3000])
def test_with_a_reference_any_signal_works(dwell):
    x = switched(CIRCLE, [(-60, 20, gaussian)], range(4), dwell, 70_000, reference=True)
    assert_right(found(CIRCLE, x, am.Switch(4, dwell, True)), -60)


def test_with_a_reference_two_stations_get_a_bearing_each():
    stations = [(-60, 20, fm(-2e5, 2e4)), (35, 15, fm(1e5, 5e3))]
    x = switched(CIRCLE, stations, range(4), 500, reference=True)
    result = found(CIRCLE, x, am.Switch(4, 500, True))
    assert np.mean(np.abs(np.sort(result.azimuth_deg[:, :2]) - [-60, 35]) < 2) > 0.95
    assert not (result.source_status & am.Status.ECHO).any()


def test_one_channel_may_select_a_band_first():
    x = switched(
        CIRCLE, [(80, 20, fm(2e5, 3e3, 440)), (0, 25, fm(-1.0037e5))], range(4), 1000, 140_000
    )
    band = am.Band(RATE, 2e5, 2e5)
    assert_right(found(CIRCLE, x, am.Switch(4, 1000), band=band), 80)


def test_the_result_does_not_depend_on_how_the_stream_is_cut():
    x = switched(LINE, [(10, 10, fm(5e4))], range(4), 50, skip=7)
    whole, cut = (found(LINE, x, am.Switch(4, 50), pieces) for pieces in (1, 37))
    np.testing.assert_array_equal(whole.azimuth_deg, cut.azimuth_deg)


def tone_extensions(array, azimuth_deg, pattern, slot_us, cte_us=160, count=20):
    """Reports, as the specification times them: each sample lies in a slot's last microsecond."""
    rng = np.random.default_rng(0)
    slots_us = np.arange(12 + 2 * slot_us, cte_us + 1, 2 * slot_us)
    time_us = np.r_[4:12, slots_us - 1] + 0.5
    antenna = [pattern[0]] * 8 + [pattern[(k + 1) % len(pattern)] for k in range(len(slots_us))]
    tone_mhz = rng.choice([0.25, 0.5], (count, 1)) + rng.uniform(-0.15, 0.15, (count, 1))
    tones = 10 * np.exp(2j * np.pi * (tone_mhz * time_us + rng.random((count, 1))))
    return tones * steering(array, [azimuth_deg])[antenna, 0] + gaussian(rng, *tones.shape)


@pytest.mark.parametrize(
    ("array", "pattern", "slot_us", "cte_us", "samples"),
    [
        (LINE, [0, 1, 2, 3], 1, 160, 82),
        (LINE, [2, 0, 1, 3], 2, 160, 45),
        (am.Array.uca(8, radius_wavelengths=0.6), range(8), 1, 80, 42),
    ],
)
def test_bluetooth_reports_give_a_bearing_each(array, pattern, slot_us, cte_us, samples):
    reports = tone_extensions(array, 33, pattern, slot_us, cte_us)
    assert reports.shape[1] == samples
    result = found(array, reports.reshape(1, -1), am.ToneExtension(pattern, slot_us, cte_us))
    assert len(result) == len(reports)
    assert_right(result, 33)


def test_a_faint_tone_that_could_be_its_alias_gives_no_wrong_bearing():
    array = am.Array.ula(16)
    reports = tone_extensions(array, 33, range(16), 2, count=40)
    reports += 4 * gaussian(np.random.default_rng(1), *reports.shape)
    assert_never_wrong(found(array, reports.reshape(1, -1), am.ToneExtension(16, 2)), 33)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("suffix", [".npy", ".cf32"])
def test_the_command(tmp_path, capsys, reference, suffix):
    x = switched(LINE, [(50, 20, fm(1e3, 2e3))], range(4), 64, reference=reference)
    path, flags = tmp_path / f"x{suffix}", ["--switched", "4", "--dwell-samples", "64"]
    np.save(path, x.squeeze()) if suffix == ".npy" else x.T.tofile(path)
    flags += ["--elements", "2"] * (reference and suffix != ".npy")
    assert main(["estimate", str(path), "--spacing-wavelengths", "0.5", *flags]) == 0
    rows = np.genfromtxt(capsys.readouterr().out.splitlines(), delimiter=",", names=True)
    assert len(rows) >= 2 and np.abs(rows["azimuth_deg"] - 50).max() < 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 2], 10), "every antenna"),
        ((4, [10, 10]), "one for each of the 4 visits"),
        ((4, 1), "2 samples or more"),
        ((4, 10, False, 9), "settle_samples"),
    ],
)
def test_a_switch_that_cannot_be_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        am.Switch(*arguments)


def test_a_switched_array_is_calibrated_from_its_snapshots():
    cables = np.exp(1j * np.array([0, 1, -2, 0.5]))[np.arange(40_000) // 100 % 4]
    known, unknown = (switched(CIRCLE, [(a, 20, fm(3e4))], range(4), 100) * cables for a in (0, 70))
    snapshots = np.concatenate([s.x for s in am.SwitchFramer(am.Switch(4, 100)).feed(known)])
    music = am.Music(CIRCLE, calibration=am.calibrate(CIRCLE, snapshots, 0))
    assert_right(am.DirectionFinder(music, switch=am.Switch(4, 100)).feed(unknown).result, 70)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("fill", "flag"), [(0, "NO_SIGNAL"), (np.nan, "NON_FINITE")])
def test_silence_and_nan_are_flagged(reference, fill, flag, caplog):
    x = switched(CIRCLE, [(70, 20, fm(3e4))], range(4), 100, 3 * 16800, reference=reference)
    x[:, 16800:33600] = fill
    result = found(CIRCLE, x, am.Switch(4, 100, reference))
    assert set(result.status) == {0, am.Status[flag]} and not caplog.text
    assert_right(result[result.status == 0], 70)
