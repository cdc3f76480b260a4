"""Pulse words against the pulses that were sent."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.native import native
from gnuradio.aiemusic.stream.chunk import Break, Chunk
from gnuradio.aiemusic.stream.clock import Clock
from pulse_scenes import (
    BARKER,
    JAMMER,
    LINE,
    RATE,
    Sent,
    four_radars,
    matches,
    samples,
    steering,
    words_of,
)
from scipy import signal

COUNT = 200_000


@cache
def radar_scene():
    sent = four_radars(COUNT, seed=3)
    x = samples(sent, COUNT, jammers=[JAMMER])
    x.flags.writeable = False
    return sent, x


def check(sent, words, share=0.97, **options):
    """The pulses of 12 dB or more are right, and under 1% of the words match no pulse's start."""
    strong = [p for p in sent if p.snr_db >= 12]
    assert np.mean(matches(strong, words, **options) >= 0) >= share
    nearest = np.abs(words.sample_index[:, None] - [p.start for p in sent]).min(axis=1)
    assert np.mean(nearest > 25) < 0.01 and len(words) < 1.01 * len(sent)


def repeated(*pulses, times=8, period=6007):
    sent = [replace(p, start=1000 + p.start + i * period) for i in range(times) for p in pulses]
    return sent, times * period + 2000


def assert_same(words, others):
    for name, column in words.columns().items():
        exact = column.dtype.kind != "f"
        np.testing.assert_allclose(
            column, getattr(others, name), 0 if exact else 1e-4, err_msg=name
        )


@pytest.mark.parametrize("target", native.targets())
def test_four_radars_beside_a_jammer(target):
    sent, x = radar_scene()
    before = native.target()
    native.use_target(target)
    try:
        words = words_of(x)
    finally:
        native.use_target(before)
    check(sent, words)
    assert np.abs(words.azimuth_deg - JAMMER[0]).min() > 10
    steady = words.steady
    assert steady.azimuth_deg == pytest.approx(8, abs=0.05)
    assert steady.freq_hz == pytest.approx(3e9 + JAMMER[2] * RATE, abs=2e3)
    assert steady.power_db == pytest.approx(40, abs=0.2)


@pytest.mark.parametrize(
    ("array", "rate", "within_deg"),
    [
        (am.Array.uca(5, radius_wavelengths=0.4, freq_hz=433e6), 2.4e6, 3),
        (am.Array.uca(8, radius_wavelengths=0.6, freq_hz=150e6), 40e6, 2),
        (am.Array.ula(4), 1e6, 2),
        (am.Array.ula(16, 0.45, freq_hz=400e6), 40e6, 1),
    ],
    ids=["circle of 5", "a band 27% wide", "line of 4", "line of 16"],
)
def test_other_arrays_and_rates(array, rate, within_deg):
    sent = four_radars(100_000, seed=4)
    words = words_of(samples(sent, 100_000, array, [JAMMER], rate=rate), array, rate)
    check(sent, words, array=array, rate=rate, bearing_deg=within_deg)


def receivers():
    rng = np.random.default_rng(1)
    gains = 10 ** rng.normal(0, 0.025, (8, 1)) * np.exp(1j * np.radians(rng.normal(0, 3, (8, 1))))
    leak, offset = rng.normal(size=(2, 8, 1)) + 1j * rng.normal(size=(2, 8, 1))
    return {
        "unequal channels": lambda x: x * gains,
        "IQ images and DC": lambda x: x + 0.02 * leak * x.conj() + offset,
        "a filter": lambda x: signal.oaconvolve(x, signal.firwin(41, 0.9)[None], "same", axes=1),
        "coarse steps": np.round,
        "a dead channel": lambda x: x * (np.arange(8) > 0)[:, None],
    }


@pytest.mark.parametrize("fault", receivers())
def test_imperfect_receivers(fault):
    sent, x = radar_scene()
    words = words_of(receivers()[fault](x))
    check(sent, words)
    assert words.steady.azimuth_deg == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("gain_db", [-120, 80])
def test_any_level(gain_db):
    sent, x = radar_scene()
    check(sent, words_of(x * np.float32(10 ** (gain_db / 20))), gain_db=gain_db)


@pytest.mark.parametrize(
    "jammers",
    [[(8, 60, None)], [(8, 90, 0.117)], [(a, 30, a / 130) for a in range(-55, 60, 10)]],
    ids=["noise", "90 dB", "more than antennas"],
)
def test_other_jammers(jammers):
    sent = four_radars(100_000, seed=5)
    words = words_of(samples(sent, 100_000, jammers=jammers))
    check(sent, words)
    first = words.steady[words.steady.sample_index == 0]
    assert np.sort(first.azimuth_deg) == pytest.approx([j[0] for j in jammers], abs=0.3)
    assert first.power_db == pytest.approx(jammers[0][1], abs=0.5)


CASES = {
    "from the jammer's direction": [Sent(0, 100, 8, 20, -0.2), Sent(2000, 20, 8, 20, 0.25)],
    "from there, and near in frequency": [Sent(0, 400, 8, 20, 0.19)],
    "on the jammer's frequency": [Sent(0, 100, 30, 12, 0.117), Sent(2000, 1000, 0, 20, 0.117)],
    "a long chirp at 0 dB": [Sent(0, 4000, 30, 0, 0.05, 0.25)],
    "a chirp through the jammer": [Sent(0, 4000, 10, 14, 0.1, 0.25)],
    "fast chirps": [Sent(0, 100, 30, 12, -0.1, 0.25), Sent(1000, 40, 30, 15, -0.1, -0.3)],
    "overlapped, from one direction": [Sent(0, 300, 30, 20, -0.1), Sent(150, 400, 30, 14, -0.2)],
    "overlapped, on one frequency": [Sent(0, 300, 30, 20, -0.1), Sent(150, 400, -10, 20, -0.1)],
    "inside one 33 dB stronger": [Sent(0, 1000, 30, 45, -0.1), Sent(300, 100, -10, 12, 0.3)],
    "under one 23 dB stronger": [Sent(0, 1000, 30, 12, -0.1), Sent(300, 300, 0, 35, -0.1)],
    "codes": [Sent(0, 130, 30, 15, -0.1, code=BARKER), Sent(999, 1300, 5, 30, -0.3, code=BARKER)],
    "slow edges": [Sent(0, 130, 30, 45, -0.1, rise=6), Sent(999, 1000, 30, 40, 0.3, 0.1, rise=20)],
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_each_pulse_is_one_right_word(case):
    sent, count = repeated(*CASES[case], period=9007)
    words = words_of(samples(sent, count, jammers=[JAMMER]))
    assert (matches(sent, words) >= 0).all() and len(words) == len(sent)


def test_modulation():
    sent, count = repeated(
        Sent(0, 400, -30, 15, -0.3),
        Sent(1000, 400, 30, 15, 0.3, -0.2),
        Sent(2000, 260, 30, 15, 0, code=BARKER),
    )
    words = words_of(samples(sent, count))
    tones, chirps, codes = (words[i::3] for i in range(3))
    assert tones.bandwidth_hz == pytest.approx(RATE / 400, rel=0.01)
    assert (tones.chirp_rate_hz_s == 0).all() and np.isnan(codes.chirp_rate_hz_s).all()
    assert tones.snr_db == pytest.approx(15 + 10 * np.log10(8 * 400), abs=1)
    assert chirps.bandwidth_hz == pytest.approx(0.2 * RATE, rel=0.01)
    assert chirps.chirp_rate_hz_s == pytest.approx(-0.2 * RATE**2 / 400, rel=0.01)
    assert codes.bandwidth_hz == pytest.approx(RATE / 20, rel=0.3)


def test_error_bars_match_the_scatter_and_the_bound():
    sent, count = repeated(Sent(0, 50, 40, 12, 0.35), times=300, period=701)
    words = words_of(samples(sent, count, jammers=[JAMMER]))
    errors = words.azimuth_deg - 40
    # One source on a line of 8, half a wave apart.
    bound_deg = np.degrees((6 / (10**1.2 * 50 * 8 * 63)) ** 0.5 / (np.pi * np.cos(np.radians(40))))
    assert len(words) == 300 and abs(errors.mean()) < 0.02  # the carrier's steering is 0.22 off
    assert errors.std() == pytest.approx(bound_deg, rel=0.2)
    assert np.median(words.sigma_deg) == pytest.approx(errors.std(), rel=0.25)


def test_noise_gives_no_words_even_when_its_level_steps():
    x = samples([], 400_000)
    x[:, 100_000:] *= 1.4
    x[:, 250_000:] *= 5
    words = words_of(x)
    assert len(words) == 0 and words.steady is None


@pytest.mark.parametrize("freq", [0.117, None])
def test_a_jammer_that_comes_and_goes_is_no_pulse(freq):
    sent = four_radars(300_000, seed=6)
    x = samples(sent, 300_000)
    x[:, 100_000:220_000] += samples([], 120_000, jammers=[(8, 40, freq)], noise=0, seed=1)
    words = words_of(x)
    check(sent, words)
    assert words.steady.azimuth_deg == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(
    "steady",
    [
        am.Emitter(0, 40, rate_deg_s=5),
        am.Emitter(0, 40, 1e5, "tone", rate_deg_s=10),
        am.Emitter(30, 20, 3e5, "bpsk", bandwidth_hz=5e4),
    ],
    ids=["moving noise", "a moving tone", "BPSK"],
)
def test_a_restless_steady_emitter_is_no_pulse(steady):
    radar = am.Emitter(-30, 15, -2e5, "pulse", pulse_width_s=1e-4, period_s=3.1e-3, start_s=1e-3)
    scene = am.Scene(LINE, [steady, radar], 1e6)
    words = words_of(scene.samples(COUNT), rate=1e6)
    assert words.sample_index == pytest.approx(scene.pulses(COUNT).sample_index, abs=3)
    assert words.azimuth_deg == pytest.approx(-30, abs=1)


def test_a_delayed_echo_is_flagged_and_is_no_emitter():
    sent, count = repeated(Sent(0, 300, 20, 25, -0.2), Sent(150, 300, -10, 17, -0.2))
    words, emitters = words_of(samples(sent, count)), am.EmitterList()
    assert (matches(sent, words) >= 0).all()
    assert (words.status & am.Status.ECHO > 0).tolist() == [False, True] * 8
    emitters.feed(words), emitters.flush()
    assert [round(row.azimuth_deg) for row in emitters.emitters] == [20]


def test_a_clipped_pulse_is_flagged_and_stays_on_its_frequency():
    sent, count = repeated(Sent(0, 80, 23, 66, 0.131), Sent(3000, 80, -20, 30, -0.2), times=20)
    x = samples(sent, count).view(np.float32)
    words, emitters = words_of(np.clip(np.rint(2 * x), -2048, 2047).view("c8")), am.EmitterList()
    is_weak = np.abs(words.azimuth_deg + 20) < 0.5
    assert is_weak.sum() == 20 and np.array_equal(words.status & am.Status.CLIPPED == 0, is_weak)
    emitters.feed(words), emitters.flush()
    weak, strong = sorted(emitters.emitters, key=lambda row: row.power_db)
    assert (strong.freq_low_hz, strong.freq_high_hz) == pytest.approx(
        (3e9 + 0.131 * RATE,) * 2, abs=2e4
    )
    assert (weak.status, strong.status & am.Status.CLIPPED) == (0, am.Status.CLIPPED)


@pytest.mark.parametrize("snr_db", [0, 40])
def test_time_slots_and_hops_give_no_words(snr_db):
    sent, t = repeated(Sent(0, 200, 10, 15, 0.3), times=60, period=5003)[0], np.arange(300_000)
    x, rng = samples(sent, len(t)), np.random.default_rng(0)
    hops = rng.choice(np.linspace(-0.1, 0.1, 9), 30)[t // 15_000]
    keyed = [(az, -0.3, t // 8000 % 5 == slot) for slot, az in ((1, -40), (2, 25), (4, 55))]
    for azimuth_deg, freq, on in [*keyed, (-15, hops, (t - 500) % 15_000 < 11_000)]:
        envelope = signal.oaconvolve(on, signal.windows.hann(401) / 200, "same")
        wave = 10 ** (snr_db / 20) * envelope * np.exp(2j * np.pi * np.cumsum(freq + 0 * t))
        x += steering(LINE, azimuth_deg, 0) * wave
    words = words_of(x, max_width_samples=2048)
    assert (matches(sent, words) >= 0).all() and len(words) == len(sent)


def test_a_wide_fm_signal_gives_no_words_at_the_edges_of_its_band():
    sent, count = repeated(Sent(0, 60, 10, 15, 0.3), times=40, period=5003)
    voice = signal.oaconvolve(np.random.default_rng(0).normal(size=count), np.hanning(90), "same")
    wave = 30 * np.exp(2j * np.pi * np.cumsum(-0.2 + 0.016 * voice / voice.std()))
    words = words_of(
        samples(sent, count) + steering(LINE, -35, -0.2) * wave, max_width_samples=2048
    )
    assert (matches(sent, words) >= 0).all() and len(words) == len(sent)


def test_near_echoes_give_no_words():
    paths = [(0, 20, 45), (17, -35, 35), (60, 50, 30)]
    sent, count = repeated(*(Sent(at, 500, deg, db, -0.2, 0.05) for at, deg, db in paths))
    words = words_of(samples(sent, count))
    assert (matches(sent[::3], words) >= 0).all() and len(words) == len(sent) // 3


def test_a_simulation_with_no_noise():
    sent = four_radars(60_000)
    check(sent, words_of(samples(sent, 60_000, noise=0)))


def test_a_short_recording_and_a_pulse_at_its_first_sample():
    sent = [Sent(0, 100, -30, 15, 0.3), Sent(900, 100, 30, 15, -0.1)]
    words = words_of(samples(sent, 2000, jammers=[JAMMER]))
    assert matches(sent, words).tolist() == [0, 1] and words.cut.tolist() == [True, False]


def test_an_endless_run_of_pulses_loses_none_at_the_cuts():
    sent, count = repeated(Sent(0, 300, 30, 15, -0.1), times=150, period=1001)
    sent += repeated(Sent(250, 400, -10, 20, 0.3), times=150, period=1001)[0]
    sent += repeated(Sent(600, 450, 50, 20, -0.35), times=150, period=1001)[0]
    words = words_of(samples(sent, count))
    assert (matches(sent, words) >= 0).all() and len(words) == len(sent)


def test_what_outlasts_the_longest_pulse_is_steady():
    x = samples([Sent(40_000, 5000, 30, 15, 0.2), Sent(60_000, 4000, 30, 15, 0.2)], 80_000)
    words = words_of(x, max_width_samples=4096)
    assert words.sample_index.tolist() == [60_000]
    assert words.steady.sample_index.tolist() == [40_000]


def test_what_strong_pulses_and_their_echoes_leave_is_no_steady_emitter():
    paths = [(0, 20, 60), (17, -35, 50), (60, 50, 45)]
    sent, count = repeated(*(Sent(at, 500, deg, db, -0.2) for at, deg, db in paths), times=16)
    steady = words_of(samples(sent, count, jammers=[(8, 20, 0.117)])).steady
    assert steady.freq_hz == pytest.approx([3.00468e9], abs=200)


def test_a_steady_emitter_that_comes_on_between_two_regular_looks_is_timed():
    array, count = am.Array.ula(4, freq_hz=3e9), 1_700_000
    x = samples([], count, array, [JAMMER])
    x[:, 700_000:] += samples([], count - 700_000, array, [(-30, 20, -0.3)], noise=0)
    steady = words_of(x, array).steady
    late = steady[steady.azimuth_deg < 0]
    assert late.sample_index[0] == pytest.approx(700_000, abs=0.1e-3 * RATE)
    assert late.sample_index[-1] + late.width_s[-1] * RATE == pytest.approx(count, abs=1e-3 * RATE)
    assert late.azimuth_deg == pytest.approx(-30, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_how_the_stream_is_cut_changes_nothing(seed):
    x = radar_scene()[1].copy()
    x[2, 77_777] = np.nan
    rng, analyser = np.random.default_rng(seed), am.PulseAnalyser(LINE, RATE)
    cuts = np.sort(np.r_[rng.integers(0, COUNT, 40), 70_000 + np.cumsum(rng.integers(0, 70, 200))])
    parts = [analyser.feed(piece) for piece in np.split(x, cuts, axis=1)]
    words, whole = am.PulseWords.concatenate([*parts, analyser.flush()]), words_of(x)
    assert_same(words, whole)
    assert_same(words.steady, whole.steady)


def test_a_range_with_its_reach_gives_the_same_words():
    x, analyser = np.tile(radar_scene()[1], 4), am.PulseAnalyser(LINE, 1e6, max_width_samples=8192)
    start, stop, reach = 390_001, 420_000, analyser.reach_samples
    chunk = Chunk(x[:, start - reach : stop + reach], start - reach, Clock(1e6))
    part = am.PulseWords.concatenate([analyser.feed(chunk), analyser.flush()])
    whole = words_of(x, rate=1e6, max_width_samples=8192)
    assert reach < start - 30_000 and len(part) > 100
    assert_same(*(w[(w.sample_index >= start) & (w.sample_index < stop)] for w in (part, whole)))


def test_bad_samples_spoil_only_the_words_that_they_touch():
    sent, x = radar_scene()
    x, hit = x.copy(), next(p for p in sent if p.width == 200 and p.start > 70_000)
    holes = [(hit.start + 90, 1, np.nan), (120_000, 900, np.inf), (151_000, 10, 0), (9000, 1, 1e30)]
    for start, length, value in holes:
        x[3 if value else slice(None), start : start + length] = value
    words = words_of(x)

    def is_clear(start, width):
        return not any(start - 32 < at + n and at < start + width + 32 for at, n, _ in holes)

    clear = [p for p in sent if is_clear(p.start, p.width)]
    before = matches(clear, words_of(radar_scene()[1])) >= 0
    assert (matches(clear, words)[before] >= 0).all() and len(words) <= len(sent) + 1
    flagged = words[words.status & am.Status.NON_FINITE > 0]
    assert hit.start in flagged.sample_index and flagged.cut.all()
    assert not any(map(is_clear, flagged.sample_index, flagged.width_s * RATE))


def test_gaps_and_retunes_keep_exact_times_and_the_right_steering():
    start_ns, far = 1_700_000_000_123_456_789, LINE.at_frequency(2.5e9)
    sent, count = repeated(Sent(0, 100, 40, 20, 0.1), times=10, period=1003)
    x, y = (samples(sent, count, array, [JAMMER]) for array in (LINE, far))
    analyser = am.PulseAnalyser(LINE, None)
    chunks = [
        Chunk(x, 0, Clock(RATE, 3e9, 0, start_ns)),
        Chunk(x[:, :1400], count, Clock(RATE, 3e9, count, start_ns + 10**9), Break.GAP),
        Chunk(y, count + 1400, Clock(RATE, 2.5e9, count + 1400, start_ns), Break.RETUNE),
    ]
    words = am.PulseWords.concatenate([*map(analyser.feed, chunks), analyser.flush()])
    times_ns = [start_ns + 25 * p.start for p in sent]
    assert words.time_ns.tolist() == [*times_ns, times_ns[0] + 10**9, *times_ns]
    assert words.azimuth_deg == pytest.approx(40, abs=0.2)
    assert words.freq_hz == pytest.approx([3.004e9] * 11 + [2.504e9] * 10, abs=1e4)


def test_a_calibration_with_delays():
    rng = np.random.default_rng(2)
    gains, delays = np.exp(2j * np.pi * rng.random(8)), (0, 3, 1, 0, 7, 2, 0, 5)
    sent, x = radar_scene()
    raw = np.array([np.roll(row, d) * g for row, d, g in zip(x, delays, gains, strict=True)])
    calibration = am.Calibration(LINE, gains, delays_samples=delays)
    words = words_of(raw, calibration=calibration)
    check(sent, words)
    assert not (words.status & am.Status.OFF_CALIBRATION).any()


def test_an_echo_does_not_move_the_bearing():
    sent, count = repeated(Sent(0, 200, 30, 20, 0.2))
    x = samples(sent, count)
    wave = samples(sent, count, noise=0)[0]
    words = words_of(x + 0.5j * steering(LINE, 10, 0.2) * wave)
    assert (matches(sent, words, bearing_deg=0.3) >= 0).all() and len(words) == len(sent)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: am.PulseAnalyser(8, RATE), "must be an Array"),
        (lambda: am.PulseAnalyser(am.Array.ula(65), RATE), "from 2 to 64"),
        (lambda: am.PulseAnalyser(LINE, 0), "samp_rate must be a positive"),
        (lambda: am.PulseAnalyser(LINE, RATE, threshold_db=3), "from 13 to 100"),
        (lambda: am.PulseAnalyser(LINE, RATE, max_width_samples=10**9), "from 1 to"),
        (lambda: am.PulseAnalyser(LINE, RATE).feed(np.ones((4, 9), complex)), r"\(8, any\)"),
        (lambda: am.PulseAnalyser(LINE, RATE).feed(np.ones((8, 9))), "expected complex"),
        (lambda: am.PulseAnalyser(LINE, None).feed(np.ones((8, 9), complex)), "give samp_rate"),
    ],
)
def test_refusals_say_what_was_expected(make, message):
    with pytest.raises(ValueError, match=message):
        make()
