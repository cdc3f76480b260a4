from dataclasses import replace

import numpy as np
import pytest
from gnuradio import aiemusic as am
from radars import (
    ARRAY,
    BIN_M,
    BIN_M_S,
    FMCW,
    RAISED,
    ROUNDS,
    SAMPLES,
    SQUARE,
    C,
    assert_found,
    board,
    board_errors,
    bounce,
    fmcw_frame,
)
from scenes import DATA, gaussian, needs_data, steering
from scipy import signal

LINE = am.Array.ula(8, freq_hz=3e9)
WAVEFORMS = {
    "chirp": lambda t: np.exp(1j * np.pi * 0.6 / 64 * (t - 32) ** 2) * ((t >= 0) & (t < 64)),
    "barker": lambda t: (
        np.array([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1])[(t // 4).astype(int) % 13]
        * ((t >= 0) & (t < 52))
    ),
    "plain": lambda t: 1.0 * ((t >= 0) & (t < 5)),
}


def pulse_frame(waveform, targets, seed=0):
    """64 pulses 100 us apart, and 400 samples at 5 MS/s. The pulse is sampled where it falls."""
    rng, n = np.random.default_rng(seed), np.arange(400)
    cube = gaussian(rng, 64, 8, 400)
    for range_m, velocity, azimuth, level_db in targets:
        r = range_m + velocity * ((np.arange(64)[:, None, None] - 32) * 1e-4 + n / 5e6)
        echo = waveform(n - 2 * range_m / C * 5e6) * np.exp(-4j * np.pi * r / LINE.wavelength_m)
        cube += echo * steering(LINE, [azimuth]) * 10 ** (level_db / 20)
    return cube


@pytest.mark.parametrize("num_tx", [1, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_range_speed_and_angle_are_right_between_bins(num_tx, seed):
    radar, rng = replace(FMCW, num_tx=num_tx), np.random.default_rng(seed)
    speed = 22 / num_tx
    targets = [
        (10 * i + rng.uniform(3, 9), rng.uniform(-speed, speed), rng.uniform(-55, 55), level_db)
        for i, level_db in enumerate([-10, 40, -5, 15, 0, -10])
    ]
    found = radar.detect(fmcw_frame(targets, seed, radar))
    assert_found(found, targets, (0.1 * BIN_M, 0.2 * BIN_M_S / num_tx, 1.5))
    gain_db = 10 * np.log10(ROUNDS * SAMPLES / 1.5**2)
    assert np.median(found.snr_db - np.array(targets)[:, 3]) == pytest.approx(gain_db, abs=1)


@pytest.mark.parametrize(
    "shape", [(32, 16), (16, 32), (32, 256), (128, 64), (256, 32), (48, 100), (8, 64)]
)
def test_the_map_is_numpys_at_any_size(shape, target):
    cube = fmcw_frame([(20, 3, 10, 0)], shape=shape)
    windows = [signal.windows.hann(size, sym=False) / (size / 2) for size in shape]
    spectra = np.fft.fft2(cube * np.outer(*windows)[:, None], axes=(0, 2))
    power = FMCW.detect(cube).range_doppler.power
    np.testing.assert_allclose(power, np.mean(np.abs(spectra) ** 2, axis=1), rtol=1e-4)


@pytest.mark.parametrize("size", [2, 4, 8])
def test_error_bars_hold(size):
    radar, errors = replace(FMCW, array=am.Array.ula(size, freq_hz=77e9), num_tx=size // 4 or 1), []
    for seed in range(12):
        targets = [(5 + 6 * i, i - 5, 9 * i - 45, -12) for i in range(11)]
        found = radar.detect(fmcw_frame(targets, seed, radar))
        own = [np.abs(found.range_m - target[0]).argmin() for target in targets]
        errors += list((found.azimuth_deg[own] - np.array(targets)[:, 2]) / found.sigma_deg[own])
    assert np.mean(np.abs(errors) < 2) > 0.9 and 0.6 < np.std(errors) < 1.2


def test_two_targets_in_one_cell_two_thirds_of_a_beamwidth_apart_are_both_found():
    half_deg, right = np.degrees(0.886 / 4) / 3, 0
    for seed in range(20):
        targets = [(20.1, 3.0, 5 - half_deg, 0), (20.2, 3.1, 5 + half_deg, 0)]
        found = FMCW.detect(fmcw_frame(targets, seed))
        order = np.argsort(found.azimuth_deg)
        got = np.c_[found.range_m, found.velocity_m_s, found.azimuth_deg][order]
        right += len(got) == 2 and (np.abs(got - np.array(targets)[:, :3]) < (0.1, 0.07, 1.5)).all()
    assert right >= 19


@pytest.mark.parametrize("phase_deg", range(0, 360, 60))
def test_a_strong_pair_a_third_of_a_beamwidth_apart_is_parted_at_any_phase(phase_deg):
    targets = [(20, 3, -16.3, 20), (20, 3, -12, 20)]
    one, other = (fmcw_frame([target], noise=0.7 * i) for i, target in enumerate(targets))
    turn = np.exp(1j * (np.radians(phase_deg) + np.angle(np.vdot(other, one))))
    assert_found(FMCW.detect(one + turn * other), targets, (0.1, 0.1, 0.5))


def test_a_target_in_diffuse_clutter_is_ok_and_clutter_alone_seldom_is():
    rng, ranges_m = np.random.default_rng(0), np.arange(4, 72, 3.4)
    wave = np.array([fmcw_frame([(r, 0, 0, 0)], noise=0)[:, :1] for r in ranges_m])
    clutter = np.einsum("kren,km->rmn", wave, gaussian(rng, len(wave), 8))
    targets = [(r, 0, r - 35, 8) for r in ranges_m]
    found = FMCW.detect(fmcw_frame(targets) + clutter)
    is_ok = found.status == 0
    errors = (found.azimuth_deg - found.range_m + 35) / found.sigma_deg
    assert is_ok.sum() >= len(targets) - 1 and 0.6 < np.std(errors[is_ok]) < 1.5
    assert np.sum(FMCW.detect(fmcw_frame([]) + clutter).status == 0) <= 3


def test_a_crowded_cell_is_a_poor_fit_only_if_the_whole_frame_is():
    rng, plain = np.random.default_rng(1), [(30 + 8 * i, i, 15 * i - 30, 0) for i in range(5)]
    crowd = [(10 + a / 500, 0, a, 6 * (a == 10)) for a in (-55, -38, -20, 10, 28, 42, 58)]
    found = FMCW.detect(fmcw_frame(plain + crowd))
    strongest = found.snr_db.argmax()
    assert abs(found.azimuth_deg[strongest] - 10) < 2 * found.sigma_deg[strongest]
    assert found.status[strongest] == 0
    # Some random phases lie close to a plane wave's.
    cube, scrambles = fmcw_frame(plain), np.exp(2j * np.pi * rng.random((10, 8, 1)))
    status = np.concatenate([FMCW.detect(cube * gains).status for gains in scrambles])
    assert np.mean(status == 0) < 0.2 and np.mean(status & am.Status.POOR_FIT > 0) > 0.3


@pytest.mark.parametrize(("size", "num_tx"), [(4, 1), (8, 2), (12, 3)])
def test_an_uncalibrated_board_gives_one_target_whose_error_bar_holds(size, num_tx):
    radar = replace(FMCW, array=am.Array.ula(size, freq_hz=77e9), num_tx=num_tx)
    rng, errors, counts = np.random.default_rng(0), [], []
    for azimuth in np.linspace(-50, 50, 100):
        cube = fmcw_frame([(20, 3, azimuth, 15)], rng, radar, (8, 64))
        found = radar.detect(cube * board_errors(rng, radar, 8))
        errors += list(((found.azimuth_deg - azimuth) / found.sigma_deg)[found.status == 0])
        counts.append(np.sum(found.status == 0))
    assert counts.count(1) >= 99
    assert np.mean(np.abs(errors) < 2) > 0.85 and np.std(errors) > 0.7


@pytest.mark.parametrize("radar", [FMCW, board(*SQUARE)])
@pytest.mark.parametrize("azimuths", [(-7, 12), (-30, 15), (0, 40)])
def test_a_bounce_between_two_targets_is_an_echo_and_no_object(radar, azimuths):
    targets = [(20, 3, azimuths[0], 10), (22, -2, azimuths[1], 10)]
    cube = fmcw_frame(targets, 0, radar) + bounce((20, azimuths[0]), (22, azimuths[1]), 1, radar)
    found = radar.detect(cube * board_errors(np.random.default_rng(0), radar, 3))
    assert (found.status & am.Status.ECHO > 0).tolist() == [False, False, True, True]
    np.testing.assert_allclose(np.sort(found.azimuth_deg[2:]), azimuths, atol=3)
    tracker = am.ObjectTracker()
    ids = [tracker.feed(found, 1e-3 * number)[1] for number in range(5)][-1]
    assert (ids > 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize(("size", "num_tx"), [(4, 1), (4, 2), (6, 3)])
def test_a_pair_is_found_on_few_elements_too(size, num_tx):
    radar = replace(FMCW, array=am.Array.ula(size, freq_hz=77e9), num_tx=num_tx)
    half_deg = np.degrees(0.886 * 2 / size) / 3
    for seed in range(8):
        targets = [(20, 3, 5 - half_deg, 10), (20, 3, 5 + half_deg, 10), (40, -2, -30, 10)]
        found = radar.detect(fmcw_frame(targets, seed, radar, (32, 128)))
        assert_found(found, targets, (0.1, 0.1, half_deg / 3))


def test_four_exact_elements_mostly_show_a_second_target_25_db_down():
    radar, right = replace(FMCW, array=am.Array.ula(4, freq_hz=77e9), num_tx=1), 0
    for seed in range(20):
        targets = [(20, 3, seed - 35, 25), (20, 3, seed + 15, 0)]
        found = radar.detect(fmcw_frame(targets, seed, radar, (32, 128)))
        azimuths = np.sort(found.azimuth_deg[found.status == 0])
        right += len(azimuths) == 2 and np.allclose(azimuths, [seed - 35, seed + 15], atol=2)
    assert right >= 12


@pytest.mark.parametrize("rounds", [2, 3, 4])
@pytest.mark.parametrize("num_tx", [1, 2, 4])
def test_a_few_rounds_give_any_speed_and_its_angle(rounds, num_tx):
    radar, fastest = replace(FMCW, num_tx=num_tx), 24.2 / num_tx
    shares = [-0.9, -0.55, -0.2, 0.1, 0.45, 0.9]
    targets = [(8 + 11 * i, share * fastest, 50 * share, 20) for i, share in enumerate(shares)]
    found = radar.detect(fmcw_frame(targets, 0, radar, (rounds, SAMPLES)))
    assert_found(found, targets, (0.1 * BIN_M, 0.02 * fastest, 0.5))


@pytest.mark.parametrize("velocity", [5, 17, -20])
def test_a_faint_target_is_unfolded_too_and_only_if_it_is_fast(velocity):
    targets = [(5 + 6 * i, velocity, 9 * i - 45, -24) for i in range(11)]  # 11.6 dB in a cell
    right = 0
    for seed in range(10):
        found = FMCW.detect(fmcw_frame(targets, seed))
        got = np.c_[found.range_m, found.velocity_m_s, found.azimuth_deg]
        right += sum((np.abs(got - t[:3]) < (0.3, 0.2, 4)).all(axis=1).any() for t in targets)
    assert right >= 0.95 * 110


@pytest.mark.parametrize(("num_tx", "velocity"), [(2, 17.0), (2, -20.0), (4, 9.0), (4, -21.0)])
def test_a_target_too_fast_for_the_rounds_is_told_by_its_transmitters(num_tx, velocity):
    radar, targets = replace(FMCW, num_tx=num_tx), [(30, velocity, -25, 0)]
    assert_found(radar.detect(fmcw_frame(targets, radar=radar)), targets)


def test_a_faint_target_is_found_among_strong_ones_whose_sidelobes_are_not():
    targets = [(30, 4, 10, 60), (30, -5, -30, 0), (42, 4, 40, -5), (27.5, 4, -10, 50)]
    assert_found(FMCW.detect(fmcw_frame(targets)), targets)
    assert_found(FMCW.detect(fmcw_frame(targets, noise=0)), targets)


@pytest.mark.parametrize("pulsed", [False, True])
def test_the_simulator_gives_what_a_mixer_makes_of_the_true_paths(pulsed):
    half_m = ARRAY.wavelength_m / 2
    tx, rx = ([(0, y * half_m, 0) for y in ys] for ys in ([-2, 2], [-1.5, -0.5, 0.5, 1.5]))
    place = 2 * np.array([0.8 * 0.6, 0.8 * 0.8, 0.6])
    delay = (
        np.array([[np.linalg.norm(place - a) + np.linalg.norm(place - b)] for a in tx for b in rx])
        / C
    )
    reflector = am.Reflector(
        2, 0, np.degrees(np.arctan2(4, 3)), elevation_deg=np.degrees(np.arcsin(0.6))
    )
    radar = am.PulseRadar(ARRAY, 10e6, [1], 40e-6) if pulsed else FMCW
    frame = am.RadarScene(radar, [reflector], 4, SAMPLES, noise=False).frame()[0]
    t = np.arange(SAMPLES) / 10e6
    sent, received = (np.exp(2j * np.pi * (77e9 * s + 10e12 * s**2)) for s in (t, t - delay))
    if pulsed:
        frame, expected = frame.sum(axis=1, keepdims=True), np.exp(-2j * np.pi * 77e9 * delay)
    else:
        expected = sent * received.conj()
    np.testing.assert_allclose(frame, expected, atol=0.05 if pulsed else 1e-3)


def test_a_wide_sweep_is_steered_at_its_middle_and_a_strong_target_off_boresight_is_one():
    radar = replace(FMCW, slope_hz_s=310e12)  # 4 GHz
    targets = [(0.6 + 0.57 * i, 0, azimuth, 50) for i, azimuth in enumerate([0, -20, 40, -55, 65])]
    found = radar.detect(fmcw_frame(targets, radar=radar))
    assert_found(found, targets, (0.005, 0.02, 0.1))
    assert not found.status.any() and np.isnan(found.elevation_deg).all()


@pytest.mark.parametrize("antennas", [RAISED, SQUARE])
@pytest.mark.parametrize("jammer_db", [-100, 30])
def test_raised_targets_have_their_elevation_at_any_speed(antennas, jammer_db, target):
    radar, rng = board(*antennas), np.random.default_rng(3)
    targets = [(6 + 9 * i, 7 * i - 21.5, 12 * i - 40, 0, (-1) ** i * 4 * i) for i in range(7)]
    heard = radar.array.steering(70, -35)[:4, None].conj() * gaussian(rng, ROUNDS, 3, 1, SAMPLES)
    jammer = 10 ** (jammer_db / 20) * heard.reshape(ROUNDS, 12, SAMPLES)
    found = radar.detect(fmcw_frame(targets, radar=radar) + jammer)
    assert_found(found, targets)
    np.testing.assert_allclose(found.elevation_deg, [t[4] for t in targets], atol=1.5)
    assert not found.status.any()


@pytest.mark.parametrize("velocities", [(18, 18), (-14, -14), (3, 3 - ROUNDS * 0.3765)])
def test_each_of_a_pair_in_one_cell_has_its_own_fold(velocities):
    for seed in range(10):
        targets = [(20, v, a - 4 * seed, 10) for v, a in zip(velocities, (5, 22), strict=True)]
        found = FMCW.detect(fmcw_frame(targets, seed, shape=(ROUNDS, SAMPLES)))
        assert_found(found, targets, (0.1, 0.1, 1))


def test_a_pair_at_one_azimuth_is_parted_in_elevation():
    radar, targets = board(*SQUARE), [(20, 12, 10, 10, -15), (20, 12, 10, 10, 20)]
    found = radar.detect(fmcw_frame(targets, radar=radar))
    assert_found(found, targets)
    np.testing.assert_allclose(np.sort(found.elevation_deg), [-15, 20], atol=1.5)


def test_a_fold_that_could_be_a_height_and_a_grating_lobe_are_flagged():
    two_rows = board(RAISED[0][:2], RAISED[1])
    found = two_rows.detect(fmcw_frame([(20, 3, 10, 10, 25)], radar=two_rows))
    assert_found(found, [(20, 3, 10)])
    assert found.status.tolist() == [am.Status.AMBIGUOUS]
    sparse = replace(FMCW, array=am.Array.ula(8, 1.0, freq_hz=77e9))
    found = sparse.detect(fmcw_frame([(20, 3, 10, 10)], radar=sparse))
    assert_found(found, [(20, 3, 10)])
    assert found.status.tolist() == [am.Status.AMBIGUOUS]


@pytest.mark.parametrize("kind", ["coupling", "pattern", "circle"])
def test_antennas_are_described_by_what_they_receive(kind):
    array, rng = am.Array.uca(6, 0.002, 77e9), np.random.default_rng(0)
    coupling = np.eye(6) + 0.25 * gaussian(rng, 6, 6) * (kind != "circle")
    grid_deg, targets = np.arange(-180, 180, 5), [(20, 3, 170, 0), (40, -9, -65, 0)]
    options = {
        "coupling": {"calibration": am.Calibration(array, np.ones(6), coupling)},
        "pattern": {
            "array": am.Array.measured(grid_deg, coupling @ array.steering(grid_deg).T, 77e9)
        },
    }
    radar = replace(FMCW, array=array, num_tx=1)
    cube = coupling.conj() @ fmcw_frame(targets, radar=radar, noise=0) + gaussian(
        rng, ROUNDS, 6, SAMPLES
    )
    assert_found(replace(radar, **options.get(kind, {})).detect(cube), targets)


def jammed(cube, rng, num_tx=2):
    """A 30 dB noise jammer at -40 degrees, which the receivers hear in every turn."""
    rounds, size, samples = cube.shape
    heard = steering(ARRAY, [-40])[: size // num_tx] * gaussian(rng, rounds, num_tx, 1, samples)
    return cube + 10**1.5 * heard.reshape(cube.shape)


NOISES = {
    "white": lambda cube, rng: cube,
    "uneven": lambda cube, rng: cube * np.tile([1, 2, 0.5, 1.4], 2)[:, None],
    "dead": lambda cube, rng: cube * np.tile([1, 0, 1, 1], 2)[:, None],
    "jammed": jammed,
    "sloping": lambda cube, rng: np.fft.ifft(np.fft.fft(cube) * np.hanning(SAMPLES + 40)[20:-20]),
}


@pytest.mark.parametrize("kind", [*NOISES, "no clutter", "one round", "pulse"])
def test_false_alarms_come_at_the_stated_rate(kind):
    radar, shape, rng = replace(FMCW, false_alarm_rate=1e-3), (64, 8, 128), np.random.default_rng(1)
    if kind == "no clutter":
        radar = replace(radar, remove_clutter=True)
    if kind == "one round":
        radar, shape = replace(radar, chirp_period_s=1e-3), (1, 8, 8192)
    if kind == "pulse":
        code = np.exp(1j * np.pi * np.arange(32) ** 2 / 32)
        radar = am.PulseRadar(LINE, 5e6, code, 1e-4, false_alarm_rate=1e-3)
    spoil = NOISES.get(kind, NOISES["white"])
    count = sum(len(radar.detect(spoil(gaussian(rng, *shape), rng))) for _ in range(30))
    # Of 246 cells that pass, a quarter are next to another. The median across a slope adds more.
    assert count / (30 * 8192 * 1e-3) == pytest.approx(1.1 if kind == "sloping" else 0.8, abs=0.2)


@pytest.mark.parametrize("num_tx", [1, 2])
@pytest.mark.parametrize("gains", [[1, 1, 1, 1], [1, 1j, 0.7, -1], [1, 0, 1, 1]])
def test_targets_under_a_jammer_keep_their_angles(num_tx, gains):
    gains, targets = np.tile(gains, 2), [(20, 3, 10, -5), (40, -6, 35, 0), (55, 1, -22, 0)]
    calibration = am.Calibration(ARRAY, gains + (gains == 0))
    radar = replace(FMCW, num_tx=num_tx, calibration=calibration, false_alarm_rate=1e-8)
    cube = jammed(fmcw_frame(targets, radar=radar), np.random.default_rng(5), num_tx)
    assert_found(radar.detect(cube * gains.conj()[:, None]), targets)


def test_removing_clutter_shows_a_slow_target_and_nothing_still():
    clutter = [(r, 0, 40 - r, 40) for r in np.arange(8, 60, 4.3)]
    slow = [(20.9, 1.6 * BIN_M_S, -20, 0), (50, -5, 15, 0)]
    cube = fmcw_frame(clutter + slow)
    assert_found(FMCW.detect(cube), clutter + slow[1:])
    found = replace(FMCW, remove_clutter=True).detect(cube)
    assert_found(found, slow, (0.1 * BIN_M, 0.3 * BIN_M_S, 1.0))


@pytest.mark.parametrize("name", WAVEFORMS)
@pytest.mark.parametrize("seed", range(3))
def test_a_pulse_radar_finds_its_targets_and_not_their_range_sidelobes(name, seed):
    rng, waveform = np.random.default_rng(seed), WAVEFORMS[name]
    targets = [
        (2200 * i + rng.uniform(500, 1500), rng.uniform(-240, 240), rng.uniform(-50, 50), level_db)
        for i, level_db in enumerate([0, 40, 5, 20])
    ]
    found = am.PulseRadar(LINE, 5e6, waveform(np.arange(70.0)), 1e-4).detect(
        pulse_frame(waveform, targets, seed)
    )
    # Where a hard edge falls within a sample does not show; a chirp's delay does. A bin is 30 m.
    assert_found(found, targets, (4 if name == "chirp" else 31, 0.8, 1.0))


@pytest.mark.parametrize(
    "radar", [FMCW, am.PulseRadar(LINE, 5e6, WAVEFORMS["chirp"](np.r_[:64]), 1e-4)]
)
def test_the_simulator_and_the_detector_agree_through_a_calibration(radar):
    scale = radar.scales(ROUNDS, SAMPLES)
    reflectors = [(30.3 * scale.range_m, 5.3 * scale.velocity_m_s, 20, 0, 10)]
    errors = {"gain_error_db": np.arange(8) % 3, "phase_error_deg": np.arange(8) ** 2 * 25}
    scene = am.RadarScene(radar, reflectors, ROUNDS, SAMPLES, seed=1, frame_period_s=0.05, **errors)
    gains = 10 ** (errors["gain_error_db"] / 20) * np.exp(
        1j * np.radians(errors["phase_error_deg"])
    )
    late = (0, 2, 0, 1, 0, 0, 0, 3)
    cube = np.stack([np.roll(scene.frame(2)[:, m], d, axis=1) for m, d in enumerate(late)], axis=1)
    calibration = am.Calibration(radar.array, gains, delays_samples=late)
    truth = np.array(list(scene.truth(2).values())).T
    assert truth[0, 2] == pytest.approx(21, abs=0.05)
    within = 0.1 * scale.range_m, 0.1 * abs(scale.velocity_m_s), 0.5
    assert_found(replace(radar, calibration=calibration).detect(cube), truth, within)


@needs_data
def test_a_real_frame_gives_the_cells_and_angles_of_a_beamformer():
    radar = am.FmcwRadar(am.Array.ula(8, freq_hz=77.42e9), 2.5e6, 60e12, 92e-6, num_tx=2)
    found = radar.detect(np.load(DATA / "ti_fmcw" / "frame.npy"))
    column, row = found.range_m / 0.0488, found.velocity_m_s / 0.0806
    for cell, azimuth_deg in {
        (60, 7): -6.6,
        (60, -10): 11.8,
        (61, -6): 15.6,
        (107, 0): -2.4,
    }.items():
        near = (np.abs(column - cell[0]) < 1) & (np.abs(row - cell[1]) < 1)
        strongest = found.azimuth_deg[near][found.snr_db[near].argmax()]
        assert strongest == pytest.approx(azimuth_deg, abs=0.1) and not found.status[near].any()
    assert np.abs(found.velocity_m_s).max() < 3
    # All that stands still is ok but one echo at endfire, and the leak at 5 cm is no target.
    assert found.range_m.min() > 1
    assert not found.status[(np.abs(row) < 1) & (np.abs(found.azimuth_deg) < 60)].any()
    # The movers are 3 m off and 1 m apart, so bounces lie 10 bins behind, in their directions.
    for cell in (69, 11), (72, 12):
        near = (np.abs(column - cell[0]) < 1.5) & (np.abs(row - cell[1]) < 1)
        np.testing.assert_allclose(np.sort(found.azimuth_deg[near]), [-6.6, 12.6], atol=1.5)
        assert (found.status[near] & am.Status.ECHO).all()
    # One plane wave leaves far more of these than noise would.
    for cell in (73, -7), (78, 9), (119, -5):
        near = (np.abs(column - cell[0]) < 1) & (np.abs(row - cell[1]) < 1)
        assert near.any() and found.status[near].all()


@pytest.mark.parametrize(
    "targets",
    [
        [(2313, 138.3, 9.6, 40), (2679, 120.8, 9.2, 5.6)],
        [(275, -6.8, -19.1, 40), (1381, -16.4, 40.5, 4.8), (790, -6, -43.6, 13.7)],
        [(1714, -195.3, -9.6, 40), (1944, -202.4, 16, 22.8), (2676, -197.2, -12.8, 15.3)],
    ],
)
def test_an_echo_that_a_stronger_one_hides_leaves_no_sidelobe_as_a_target(targets):
    radar = am.PulseRadar(LINE, 5e6, WAVEFORMS["barker"](np.r_[:52:2]), 1e-4)
    found = radar.detect(am.RadarScene(radar, targets, 64, 128).frame())
    got = np.c_[found.range_m, found.azimuth_deg]
    is_near = (np.abs(got[:, None] - np.array(targets)[:, [0, 2]]) < (30, 2)).all(axis=2)
    assert is_near[:, 0].any() and is_near.any(axis=1).all()


def test_doppler_does_not_move_a_long_chirp_and_the_rows_end_makes_no_ghosts():
    chirp = np.exp(1j * np.pi * 0.1 / 300 * (np.arange(300) - 150) ** 2)
    radar, targets = (
        am.PulseRadar(LINE, 5e6, chirp, 2e-4),
        [(5011, 100, -25, 20), (22e3, -110, 40, 20)],
    )
    assert_found(
        radar.detect(am.RadarScene(radar, targets, 32, 1000).frame()), targets, (3, 0.5, 1)
    )


def test_a_bad_or_empty_frame_is_flagged_and_a_dc_offset_is_no_target():
    targets = [(20, 3, 10, 0)]
    cube = fmcw_frame(targets)
    spoilt = cube.copy()
    spoilt[0, 3, 0] = np.nan
    for frame, why in (spoilt, am.Status.NON_FINITE), (0 * cube, am.Status.NO_SIGNAL):
        found = FMCW.detect(frame)
        assert len(found) == 0 and found.frame_status == why
        assert np.isfinite(found.range_doppler.image()[0]).all()
    for scale in 1e-9, 1, 1e9:
        assert_found(FMCW.detect(scale * (cube + 100)), targets)
    assert_found(FMCW.detect(1e-17 * fmcw_frame(targets, noise=0)), targets)
    assert_found(FMCW.detect(cube * np.tile([1, 0, 1, 1], 2)[:, None]), targets)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: replace(FMCW, array=am.Array.ula(8)), "with a carrier"),
        (lambda: replace(FMCW, num_tx=3), "3 transmitters cannot share 8"),
        (lambda: replace(FMCW, slope_hz_s=0), "slope_hz_s must be a positive"),
        (lambda: replace(FMCW, false_alarm_rate=0.5), "from 1e-15 to 0.1"),
        (lambda: FMCW.detect(np.ones((8, 64, 128), complex)), r"\(rounds, 8, samples\)"),
        (lambda: FMCW.detect(np.ones((64, 8, 128), bool)), "must be numbers"),
        (lambda: am.PulseRadar(LINE, 5e6, [1], 1e-4).detect(np.ones((8, 8, 64))), "I and Q"),
        (lambda: FMCW.detect(np.ones((0, 8, 128), complex)), "rounds must be a whole number"),
        (lambda: FMCW.detect(np.ones((4, 8, 8), complex)), "too small"),
        (lambda: FMCW.detect(np.ones((4, 8, 999), complex)), "longer than the period"),
        (lambda: am.PulseRadar(LINE, 5e6, [0, 0], 1e-4), "not all zero"),
        (lambda: am.PulseRadar(LINE, 5e6, [1] * 99, 1e-4).check_frame(64, 64), "cannot hold"),
        (lambda: am.RadarScene(FMCW, [(100, 0, 0)], 64, 128), "under the radar's 74.95"),
    ],
)
def test_bad_settings_and_shapes_say_what_was_expected(call, words):
    with pytest.raises(ValueError, match=words):
        call()
