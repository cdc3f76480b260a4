import numpy as np
import pytest
from gnuradio import aiemusic as am
from scenes import steering
from scipy import stats

RATE = 1e6
C_M_S = 299_792_458
ARRAY = am.Array.ula(4)
WAVEFORMS = ["noise", "tone", "bpsk", "pulse", "chirp", "fm"]


def clean(emitter, count=4000, array=ARRAY, **options):
    return am.Scene(array, [emitter], RATE, noise=False, **options).samples(count)


def frequency_hz(signal):
    return np.angle(signal[1:] * signal[:-1].conj()) / (2 * np.pi) * RATE


def test_thermal_noise_is_white_gaussian_and_independent():
    x = am.Scene(ARRAY, [], RATE, seed=1).samples(200_000).astype(complex)
    np.testing.assert_allclose(x @ x.conj().T / x.shape[1], np.eye(4), atol=0.01)
    assert stats.kstest(x[0].view(float) * np.sqrt(2), "norm").pvalue > 0.01
    assert stats.kstest(np.abs(x[1]) ** 2, "expon").pvalue > 0.01
    assert abs(np.mean(x**2)) < 0.005
    lags = np.fft.ifft(np.abs(np.fft.fft(x[2])) ** 2) / x.shape[1]
    assert np.abs(lags[1:]).max() < 0.011


@pytest.mark.parametrize("waveform", WAVEFORMS)
def test_each_waveform_arrives_as_a_plane_wave_of_the_set_power(waveform):
    array = am.Array(np.random.default_rng(0).uniform(-0.3, 0.3, (5, 3)), None)
    x = clean(am.Emitter(-120, 13, 4e5, waveform, elevation_deg=25), 40_000, array)
    a = steering(array, [-120], 25)
    np.testing.assert_allclose(x, a / a[0] * x[0], atol=1e-4)
    assert np.mean(np.abs(x[x != 0]) ** 2) == pytest.approx(10**1.3, rel=0.02)


@pytest.mark.parametrize(
    "emitter",
    [
        am.Emitter(50),
        am.Emitter(50, 10, 2e5, bandwidth_hz=3e5),
        am.Emitter(50, 10, -1e5, "chirp", bandwidth_hz=6e5, pulse_width_s=5e-4),
        am.Emitter(50, 10, 0, "pulse", period_s=2e-3, hops_hz=[-4e5, 1e5, 3e5]),
    ],
)
def test_each_frequency_has_its_own_steering_and_each_channel_its_delay(emitter, target):
    array, late = am.Array.uca(5, freq_hz=2e6, radius_wavelengths=0.6), [0, 0.4, -0.25, 3.5, 0]
    x = clean(emitter, 1 << 15, array, delay_error_samples=late)
    spectra, offset_hz = np.fft.fft(x * np.hanning(1 << 15)), np.fft.fftfreq(1 << 15, 1 / RATE)
    busy = (np.abs(spectra[0]) > 0.2 * np.abs(spectra[0]).max()) & (np.abs(offset_hz) < 4.5e5)
    ahead_s = array.positions_m[:, :2] @ [np.cos(np.radians(50)), np.sin(np.radians(50))] / C_M_S
    turns = np.outer(ahead_s, 2e6 + offset_hz[busy]) - np.outer(late, offset_hz[busy] / RATE)
    assert np.ptp(offset_hz[busy]) > 2.9e5
    expected = np.exp(2j * np.pi * (turns - turns[0]))
    np.testing.assert_allclose(spectra[:, busy] / spectra[0, busy], expected, atol=0.01)


def test_a_measured_pattern_is_what_an_emitter_arrives_with():
    azimuth_deg = np.arange(-180, 180, 5.0)
    loops = np.array([np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg)), [1j] * 72])
    x = clean(
        am.Emitter(33, 10, 1e5, bandwidth_hz=1e5), 500, am.Array.measured(azimuth_deg, loops, 46e6)
    )
    expected = [[np.cos(np.radians(33))], [np.sin(np.radians(33))], [1j]] * x[2] / 1j
    np.testing.assert_allclose(x, expected, atol=2e-3)


def test_a_loud_wide_emitter_spreads_into_the_eigenvalue_that_theory_gives():
    array = am.Array.ula(8, freq_hz=1e9)
    x = clean(am.Emitter(30, 80, bandwidth_hz=2e5), 100_000, array).astype(complex)
    values = np.linalg.eigvalsh(x @ x.conj().T)
    spread = (2 * np.pi) ** 2 * np.var(np.arange(8) * 0.25 / 1e9) * 2e5**2 / 12
    assert values[-2] / values[-1] == pytest.approx(spread, rel=0.1)
    assert values[-3] < 1e-12 * values[-1]


def test_an_echo_has_its_doppler_and_a_fraction_of_a_samples_delay():
    tone = {"azimuth_deg": 0, "snr_db": 0, "freq_offset_hz": 1e5, "waveform": "tone"}
    direct = clean(tone)[0]
    echo = clean(tone | {"echoes": [am.Echo(0, 0, 0, 2.5, doppler_hz=13)]})[0] - direct
    turns = -2.5 * 0.1 + 13 * (np.arange(4000) - 2.5) / RATE
    np.testing.assert_allclose(echo, direct * np.exp(2j * np.pi * turns), atol=1e-5)


def test_the_receiver_adds_an_image_and_dc_and_clips():
    tone = am.Emitter(20, 0, RATE / 8, "tone")
    x = clean(tone, iq_gain_error_db=[0, 1, 0, 1], iq_phase_error_deg=[0, 0, 5, 5])
    lines = np.abs(np.fft.fft(x)) ** 2
    gain, cos = 10 ** (np.array([0, 1, 0, 1]) / 20), np.cos(np.radians([0, 0, 5, 5]))
    image = (1 + gain**2 - 2 * gain * cos) / (1 + gain**2 + 2 * gain * cos)
    np.testing.assert_allclose(lines[:, -500] / lines[:, 500], image, atol=1e-6)
    dc = np.array([0.1, -0.2j, 0, 1 + 1j])
    np.testing.assert_allclose(clean(tone, dc_offset=dc).mean(axis=1), dc, atol=1e-4)
    clipped = np.clip(clean(tone).view(np.float32), -0.5, 0.5)
    np.testing.assert_array_equal(clean(tone, full_scale=0.5).view(np.float32), clipped)


def test_the_true_pulses_are_those_in_the_samples():
    radar = am.Emitter(
        *(20, 30, 1e4, "pulse"),
        pulse_width_s=2e-5,
        period_s=2e-4,
        start_s=1.05e-4,
        jitter_s=2e-5,
        hops_hz=[-2e5, 0, 3e5],
        missing_share=0.1,
        scan_period_s=0.1,
        beamwidth_deg=30,
    )
    scene = am.Scene(ARRAY, [(0, -300), radar], RATE, noise=False)
    signal, truth = scene.samples(200_000)[0], scene.pulses(199_900)
    rises = np.flatnonzero(np.diff(1 * (np.abs(signal[:199_900]) > 0.1)) == 1) + 1
    np.testing.assert_array_equal(truth.sample_index, rises)
    assert len(truth) == pytest.approx(900, abs=30) and set(truth.emitter) == {1}
    measured = 20 * np.log10(np.abs(signal[rises + 19]))
    np.testing.assert_allclose(measured, truth.snr_db, atol=1e-3)
    np.testing.assert_allclose(frequency_hz(signal)[rises], truth.freq_offset_hz, atol=1)
    assert set(truth.freq_offset_hz) == {-1.9e5, 1e4, 3.1e5}
    intervals = np.diff(rises)[np.diff(rises) < 300]
    assert stats.kstest(intervals, "uniform", (179.5, 41)).pvalue > 0.01
    in_beam = truth.sample_index[(truth.snr_db > 27) & (np.abs(rises - 100_000) < 50_000)]
    assert np.ptp(in_beam) == pytest.approx(100_000 * 30 / 360, abs=500)
    assert truth.snr_db.min() == 0
    np.testing.assert_array_equal(scene.pulses(99_900, 100_000), truth[rises >= 100_000])


def test_a_stagger_takes_its_periods_in_turn():
    signal = clean(am.Emitter(0, 0, 0, "pulse", pulse_width_s=1e-6, period_s=[3e-4, 5e-4, 7e-4]))
    assert np.flatnonzero(signal[0]).tolist() == [0, 300, 800, 1500, 1800, 2300, 3000, 3300, 3800]


def test_an_fm_station_plays_its_audio_in_a_loop():
    audio = 0.8 * np.sin(2 * np.pi * np.arange(48) / 48) + 0.1
    signal = clean(am.Emitter(0, 0, 5e4, "fm", bandwidth_hz=1.5e5, audio=audio))[0]
    played = 0.8 * np.sin(2 * np.pi * 1e3 * (np.arange(3999) + 0.5) / RATE) + 0.1
    np.testing.assert_allclose((frequency_hz(signal) - 5e4) / 75e3, played, atol=0.003)


def test_a_tone_keeps_its_frequency_after_days_of_samples():
    scene = am.Scene(ARRAY, [(0, 0, 12_345.6, "tone")], RATE, noise=False)
    for start in 0, 10**11:
        np.testing.assert_allclose(frequency_hz(scene.samples(500, start)[0]), 12_345.6, atol=1)


def test_bpsk_has_two_phases_and_the_symbol_rate():
    signal = clean(am.Emitter(0, 0, waveform="bpsk", bandwidth_hz=1e5))[0]
    symbols = (signal / signal[0]).reshape(-1, 10)
    np.testing.assert_allclose(symbols, np.sign(symbols[:, :1].real) * np.ones(10), atol=1e-5)
    assert 0.4 < np.mean(symbols.real > 0) < 0.6


def test_a_pulsed_chirp_has_its_timing_and_sweep():
    emitter = am.Emitter(
        0, 0, 5e4, "chirp", bandwidth_hz=2e5, pulse_width_s=1e-4, period_s=1e-3, start_s=1.2e-3
    )
    signal = clean(emitter)[0]
    expected = [start + i for start in (1200, 2200, 3200) for i in range(100)]
    assert np.flatnonzero(signal).tolist() == expected
    sweep_hz = -5e4 + 2e3 * (np.arange(99) + 0.5)
    np.testing.assert_allclose(frequency_hz(signal[2200:2300]), sweep_hz, atol=1)


def test_narrow_noise_stays_in_its_band():
    signal = clean(am.Emitter(0, 0, -2e5, bandwidth_hz=5e4), 1 << 16)[0]
    power = np.abs(np.fft.fft(signal * np.hanning(len(signal)))) ** 2
    distance_hz = np.abs(np.fft.fftfreq(len(signal), 1 / RATE) + 2e5)
    assert np.mean(np.abs(signal) ** 2) == pytest.approx(1, rel=0.06)
    assert power[distance_hz > 3.3e4].sum() < 1e-5 * power.sum()


def test_an_echo_is_a_delayed_copy_from_its_own_direction():
    direct = clean(am.Emitter(10))
    echo = clean(am.Emitter(10, echoes=[am.Echo(-40, -6, 90, 5)])) - direct
    expected = steering(ARRAY, [-40]) * 1j * 10 ** (-6 / 20) * direct[0, :-5]
    np.testing.assert_allclose(echo[:, 5:], expected, atol=1e-5)


def test_a_moving_emitter_turns_at_its_limits_and_is_where_the_truth_says():
    emitter = am.Emitter(10, waveform="tone", rate_deg_s=1000, limits_deg=(0, 20))
    scene = am.Scene(ARRAY, emitter, RATE, noise=False)
    assert scene.azimuth_deg([0, 10_000, 15_000, 35_000])[:, 0] == pytest.approx([10, 20, 15, 5])
    x = scene.samples(40_000)
    found_deg = np.degrees(np.arcsin(np.angle(x[1] / x[0]) / np.pi))
    np.testing.assert_allclose(found_deg, scene.azimuth_deg(np.arange(40_000))[:, 0], atol=0.033)


def test_a_new_azimuth_moves_on_from_there_and_a_new_snr_does_not_disturb_it():
    scene = am.Scene(ARRAY, am.Emitter(0, rate_deg_s=10), RATE)
    scene.change(0, 2.0, azimuth_deg=175)
    scene.change(0, 2.5, snr_db=3)
    assert scene.azimuth_deg(3 * RATE) == pytest.approx([-175])


def test_channel_errors_scale_signal_and_noise():
    errors = {"gain_error_db": [0, 6, 0, -20], "phase_error_deg": [0, 0, 90, 0]}
    gains = np.array([1, 10**0.3, 1j, 0.1])
    emitter = am.Emitter(20)
    np.testing.assert_allclose(clean(emitter, **errors), gains[:, None] * clean(emitter), atol=1e-4)
    noise = am.Scene(ARRAY, [], RATE, noise_db=-20, **errors).samples(50_000)
    np.testing.assert_allclose(noise.std(axis=1), 0.1 * np.abs(gains), rtol=0.02)
    drawn = am.Scene(am.Array.ula(256), [], RATE, phase_error_deg=20).gains
    assert np.degrees(np.angle(drawn)).std() == pytest.approx(20, rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_samples_depend_on_the_seed_but_not_on_the_cuts(seed, target):
    rng = np.random.default_rng(seed)
    emitters = [
        am.Emitter(
            *rng.uniform(-50, 50, 3) * [1, 0.5, 1e3],
            waveform,
            rate_deg_s=rng.choice([0, 500]),
            bandwidth_hz=rng.uniform(1e3, 5e5),
            echoes=[(5, -3, 0, 17), (9, -6, 0, 2.5, 0, 11)],
            period_s=[7.1e-4, 9e-4],
            jitter_s=rng.choice([0, 1e-4]),
            hops_hz=[(), (-1e5, 2e5)][rng.integers(2)],
            scan_period_s=[None, 0.01][rng.integers(2)],
        )
        for waveform in WAVEFORMS
    ]
    array = am.Array.uca(5, 0.2, 433e6)
    faults = {"delay_error_samples": 0.4, "iq_phase_error_deg": 3, "dc_offset": 1} if seed else {}
    scene = am.Scene(array, emitters, RATE, seed, gain_error_db=1, phase_error_deg=20, **faults)
    cuts = np.unique([0, 1, 3, *rng.integers(0, 20_000, 20), 20_000])
    pieces = [scene.samples(count, at) for at, count in zip(cuts, np.diff(cuts), strict=False)]
    np.testing.assert_array_equal(np.hstack(pieces), scene.samples(20_000))
    assert (am.Scene(array, emitters, RATE, seed + 1).samples(9) != scene.samples(9)).all()


@pytest.mark.parametrize(
    ("emitters", "words"),
    [
        ([{"azimuth_deg": 0, "waveform": "qam"}], "noise, tone, bpsk"),
        ([{"angle": 3}], "has the fields azimuth_deg"),
        ([np.nan], "azimuth_deg must be a finite number"),
        ("20", "a list of Emitter"),
        ([(0, 10, 6e5)], "freq_offset_hz must be within 500000"),
        ([{"azimuth_deg": 0, "limits_deg": (10, 20)}], "limits_deg"),
        ([{"azimuth_deg": 0, "pulse_width_s": 2, "period_s": 1}], "longer than period_s"),
        ([{"azimuth_deg": 0, "pulse_width_s": 1e-9}], "must last a sample"),
        ([{"azimuth_deg": 0, "pulse_width_s": 1e-15}], "must last a sample"),
        ([{"azimuth_deg": 0, "period_s": [1e-3, -1]}], "period_s must be a positive"),
        ([{"azimuth_deg": 0, "period_s": 1e-3, "jitter_s": 1e-3}], "leave room for a pulse"),
        ([{"azimuth_deg": 0, "freq_offset_hz": 4e5, "hops_hz": [0, 2e5]}], "with any hop"),
        ([{"azimuth_deg": 0, "audio": [0, 3000]}], "from -1 to 1"),
        ([{"azimuth_deg": 0, "echoes": [(0, -3, 0, -1)]}], "must not be negative"),
    ],
)
def test_bad_emitters_are_refused(emitters, words):
    with pytest.raises(ValueError, match=words):
        am.Scene(ARRAY, emitters, RATE)
