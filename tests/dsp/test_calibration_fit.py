"""Fits against receivers whose errors are known."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.calibration import describe
from hypothesis import given, settings
from hypothesis import strategies as st
from receivers import Receiver, band_limited, tone
from scenes import DATA, gaussian, needs_data, snapshots

LINE, CIRCLE = am.Array.ula(8), am.Array.uca(5, radius_wavelengths=0.4)
SWEEP_DEG = np.arange(-60.0, 61, 10)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def errors_deg(receiver, calibration, angles, **options):
    x = np.concatenate([receiver.snapshots(angle, snr_db=40) for angle in angles])
    music = am.Music(receiver.array, 1, calibration=calibration, **options)
    return (music.estimate(x).azimuth_deg[:, 0] - angles + 180) % 360 - 180


def neighbours(array, strength=0.14 + 0.21j):
    apart = np.linalg.norm(array.positions_m[:, None] - array.positions_m, axis=-1)
    return strength ** (apart / apart[0, 1])


@pytest.mark.parametrize("array", [LINE, CIRCLE, am.Array.ula(2)], ids=repr)
@pytest.mark.parametrize("angles", [None, 20.0, [-40.0, 10.0, 55.0]])
def test_gains_and_phases_are_recovered(array, angles):
    receiver = Receiver(array, gain_db=3, phase_deg=180)
    captures = receiver.sweep(angles) if isinstance(angles, list) else receiver.capture(angles)
    fitted = am.calibrate(array, captures, angles)
    assert receiver.phase_error_deg(fitted) < 0.5
    assert np.ptp(20 * np.log10(np.abs(fitted.gains / receiver.gains))) < 0.1
    assert np.prod(np.abs(fitted.gains)) == pytest.approx(1)
    assert not fitted.has_delays
    assert fitted.quality.residual_deg < 1
    assert (fitted.quality.cross_validated_deg is not None) == isinstance(angles, list)


def test_unequal_noise_does_not_pass_for_unequal_gain():
    rng = np.random.default_rng(1)
    x = gaussian(rng, 30000) + np.c_[[0.1, 0.1, 1.3, 0.1]] * gaussian(rng, 4, 30000)
    np.testing.assert_allclose(am.calibrate(am.Array.ula(4), x).gains, 1, atol=0.03)


@pytest.mark.parametrize("angles", [None, [-45.0, 0.0, 45.0]])
def test_rmse_returns_within_half_again_that_of_a_perfect_array(angles):
    truth = [-20.0, 31.0]
    clean = snapshots(LINE, truth, snr_db=20, batch=100, noise=0, seed=1)
    noise = snapshots(LINE, truth, snr_db=-300, batch=100, seed=2)

    def rmse(gains, calibration):
        x = (np.c_[gains] * clean + noise).astype(np.complex64)
        return rms(am.Music(LINE, 2, calibration=calibration).estimate(x).azimuth_deg - truth)

    perfect = rmse(np.ones(8), None)
    for seed in range(3):
        receiver = Receiver(LINE, seed, gain_db=1, phase_deg=20)
        captures = receiver.sweep(angles) if angles else receiver.capture()
        assert rmse(receiver.gains, None) > 2 * perfect
        assert rmse(receiver.gains, am.calibrate(LINE, captures, angles)) < 1.5 * perfect


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 500), min_size=5, max_size=5), st.sampled_from([1, 0.25, 0.1]))
def test_delays_are_found(delays, bandwidth):
    receiver = Receiver(CIRCLE, delays=delays)
    fitted = am.calibrate(CIRCLE, receiver.capture(waveform=band_limited(bandwidth), snr_db=25))
    assert fitted.delays_samples == tuple(np.subtract(delays, min(delays)))
    assert receiver.phase_error_deg(fitted) < 1


@pytest.mark.parametrize("snr_db", [0, 20, 120])
def test_a_tone_shows_no_delay(snr_db):
    x = Receiver(LINE).capture(waveform=tone, snr_db=snr_db, samples=4096)
    assert not am.calibrate(LINE, x).has_delays


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("flaw", ["drift", "glitch", "narrowband noise"])
def test_a_flawed_tone_shows_no_delay(flaw, seed):
    x, time = Receiver(CIRCLE, seed).capture(waveform=tone, snr_db=60), np.arange(2048)
    rng = np.random.default_rng(seed)
    if flaw == "drift":
        x[seed % 5] *= np.exp(0.2j * time / 2048)
    elif flaw == "glitch":
        x[seed % 5] *= np.exp(0.2j * (time < 40 * (seed + 1)))
    else:
        x += 20 * np.array([band_limited(0.02)(rng, 2048) for _ in x]) * tone(rng, 2048)
    assert not am.calibrate(CIRCLE, x).has_delays


def test_a_repeating_code_gives_the_nearest_delay():
    receiver = Receiver(CIRCLE, delays=[0, 9, 0, 3, 20])
    x = receiver.capture(waveform=lambda rng, n: np.resize(rng.choice([-1, 1], 63), n))
    assert am.calibrate(CIRCLE, x).delays_samples == (0, 9, 0, 3, 20)


def test_pulses_calibrate_too():
    receiver = Receiver(CIRCLE, delays=[4, 0, 0, 30, 2])
    x = receiver.capture(waveform=lambda rng, n: tone(rng, n) * (np.arange(n) % 700 // 100 == 3))
    fitted = am.calibrate(CIRCLE, x)
    assert fitted.delays_samples == (4, 0, 0, 30, 2)
    assert receiver.phase_error_deg(fitted) < 2


def test_the_estimator_removes_the_delays():
    receiver = Receiver(LINE, delays=[3, 0, 7, 1, 0, 12, 2, 5])
    fitted = am.calibrate(LINE, receiver.sweep([-30, 0, 30]), [-30, 0, 30])
    result = am.Music(LINE, calibration=fitted).estimate(receiver.snapshots(20.0, 4))
    assert result.num_sources.tolist() == [1] * 4
    np.testing.assert_allclose(result.azimuth_deg[:, 0], 20, atol=0.15)
    assert not result.status.any()


@pytest.mark.parametrize(
    ("array", "angles"),
    [(LINE, [-50, -15, 20, 55]), (LINE, SWEEP_DEG), (CIRCLE, np.arange(0, 360, 45))],
)
def test_coupling_is_recovered(array, angles):
    receiver = Receiver(array, phase_deg=180, coupling=neighbours(array))
    fitted = am.calibrate(array, receiver.sweep(angles, snr_db=30), angles, coupling=True)
    np.testing.assert_allclose(fitted.coupling, receiver.coupling, atol=0.02)
    assert rms(errors_deg(receiver, fitted, np.array([-42.0, 5, 33]))) < 0.05
    assert fitted.quality.cross_validated_deg < fitted.quality.gains_only_deg / 3


def test_many_angles_fix_coupling_of_no_particular_pattern():
    uneven = 0.12 * gaussian(np.random.default_rng(5), 5, 5) * (1 - np.eye(5))
    receiver, angles = Receiver(CIRCLE, coupling=np.eye(5) + uneven), np.arange(0, 360, 30)
    fitted = am.calibrate(CIRCLE, receiver.sweep(angles, snr_db=30), angles, coupling=True)
    np.testing.assert_allclose(fitted.coupling, receiver.coupling, atol=0.01)


def test_fitted_coupling_serves_root_music():
    receiver = Receiver(LINE, coupling=neighbours(LINE))
    fitted = am.calibrate(LINE, receiver.sweep(SWEEP_DEG, snr_db=30), SWEEP_DEG, coupling=True)
    assert rms(errors_deg(receiver, fitted, np.array([-42.0, 5, 33]), method="root")) < 0.05


@pytest.mark.parametrize(
    ("array", "angles", "left_out"),
    [
        (am.Array.ula(4), SWEEP_DEG, [-25.0, 34.0]),
        (CIRCLE, np.arange(7.0, 360, 15), [-30.0, 150.0, 179.0]),
    ],
)
def test_a_table_corrects_bearings_that_were_left_out_of_it(array, angles, left_out):
    receiver, left_out = Receiver(array), np.array(left_out)

    def bent(azimuth_deg):
        seen_deg = azimuth_deg + 11 * np.sin(np.radians(3 * azimuth_deg))
        return array.steering(seen_deg) / array.steering(azimuth_deg)

    receiver.pattern = bent
    captures = receiver.sweep(angles, snr_db=30)
    gains, table = (am.calibrate(array, captures, angles, table=t) for t in (False, True))
    assert np.abs(errors_deg(receiver, gains, left_out)).max() > 9
    assert np.abs(errors_deg(receiver, table, left_out)).max() < 0.5
    assert table.quality.cross_validated_deg < gains.quality.cross_validated_deg / 2


def test_the_cross_validated_error_is_that_of_fits_without_each_angle():
    receiver, angles = Receiver(am.Array.ula(4)), np.array([-50.0, -20, 0, 0, 25, 45])
    placed = angles + receiver.rng.normal(0, 2, 6)
    captures, errors = np.array(receiver.sweep(placed)), []
    for capture, angle in zip(captures, angles, strict=True):
        rest = am.calibrate(receiver.array, captures[angles != angle], angles[angles != angle])
        music = am.Music(receiver.array, 1, calibration=rest)
        errors.append(music.estimate(capture[None]).azimuth_deg[0, 0] - angle)
    quality = am.calibrate(receiver.array, captures, angles).quality
    assert quality.cross_validated_deg == pytest.approx(rms(errors), abs=0.01)
    assert quality.fitted_deg < quality.cross_validated_deg


def test_a_masked_channel_is_left_out():
    receiver = Receiver(LINE, coupling=neighbours(LINE, 0.1))
    receiver.gains[0] = 0
    fitted = am.calibrate(
        LINE, receiver.sweep(SWEEP_DEG), SWEEP_DEG, coupling=True, table=True, masked_channels=[0]
    )
    assert fitted.gains[0] == 1
    assert rms(errors_deg(receiver, fitted, np.array([-33.0, 14]), masked_channels=[0])) < 0.1


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_level_does_not_matter(scale):
    x = Receiver(CIRCLE, delays=[0, 1, 2, 3, 4]).capture()
    plain, scaled = am.calibrate(CIRCLE, x), am.calibrate(CIRCLE, x * np.float32(scale))
    np.testing.assert_allclose(scaled.gains, plain.gains, atol=1e-5)


def test_a_restarted_receiver_is_flagged_until_it_is_calibrated_again():
    old = am.calibrate(LINE, Receiver(LINE, 0, phase_deg=180).capture())
    for seed in range(1, 6):
        receiver = Receiver(LINE, seed, phase_deg=180)
        x = receiver.snapshots(20.0, 4, snr_db=10)
        assert (am.Music(LINE, calibration=old).estimate(x).status & am.Status.POOR_FIT).all()
        new = am.calibrate(LINE, receiver.capture())
        assert not am.Music(LINE, calibration=new).estimate(x).status.any()


@pytest.mark.parametrize(("array", "pair"), [(LINE, [2, 3]), (LINE, [0, 7]), (CIRCLE, [1, 2])])
def test_two_swapped_cables_give_a_poor_fit(array, pair):
    receiver = Receiver(array)
    music = am.Music(array, calibration=am.calibrate(array, receiver.capture()))
    response = receiver.response(25.0)
    response[pair] = response[pair[::-1]]
    assert not music.estimate(receiver.snapshots(25.0, 4)).status.any()
    receiver.response = lambda _: response
    assert (music.estimate(receiver.snapshots(25.0, 4)).status & am.Status.POOR_FIT).all()


@pytest.mark.parametrize("channel", [0, 3])
def test_a_quarter_turn_between_runs_is_reported(channel):
    receiver = Receiver(CIRCLE)
    old = am.calibrate(CIRCLE, receiver.capture(waveform=tone))
    assert describe.changes(old, am.calibrate(CIRCLE, receiver.capture(waveform=tone))) == []
    receiver.gains[channel] *= 1j
    assert describe.changes(old, am.calibrate(CIRCLE, receiver.capture(waveform=tone))) == [
        f"channel {channel} moved by +90 degrees since the last calibration"
    ]


@needs_data
@pytest.mark.parametrize("seed", range(2))
def test_the_x440_sweep_is_brought_back_by_fits_that_left_the_tested_angle_out(seed):
    data, array = np.load(DATA / "usrp_x440" / "sweep.npz"), am.Array.ula(4)
    placed = data["placed_deg"]
    x = np.c_[Receiver(array, seed, gain_db=2, phase_deg=180).gains] * data["snapshots"]
    errors = []
    for tested in range(len(placed)):
        rest = np.arange(len(placed)) != tested
        music = am.Music(array, 1, calibration=am.calibrate(array, x[rest], placed[rest]))
        errors.append(music.estimate(x[[tested]]).azimuth_deg[0, 0] - placed[tested])
    quality = am.calibrate(array, x, placed).quality
    assert rms(errors) < 5
    assert quality.uncalibrated_deg > 15
    assert quality.cross_validated_deg == pytest.approx(rms(errors), abs=0.01)


@needs_data
@pytest.mark.parametrize(("model", "error_deg"), [("coupling", 5.1), ("table", 7.7)])
def test_a_richer_fit_that_cannot_help_the_aligned_x440_says_so(model, error_deg):
    data = np.load(DATA / "usrp_x440" / "sweep.npz")
    fitted = am.calibrate(am.Array.ula(4), data["snapshots"], data["placed_deg"], **{model: True})
    quality = fitted.quality
    figures = quality.uncalibrated_deg, quality.gains_only_deg, quality.cross_validated_deg
    assert figures == pytest.approx((4.4, 4.85, error_deg), abs=0.05)
    rivals = [text.split(" with ")[-1] for text in describe.cautions(fitted)]
    assert rivals == ["no calibration", "gains alone"]
