"""What real receivers, other radars and lost packets do to a frame."""

from dataclasses import replace

import numpy as np
import pytest
from gnuradio import aiemusic as am
from radars import FMCW, RAISED, ROUNDS, SAMPLES, SQUARE, assert_found, board, fmcw_frame
from scenes import gaussian

MIXED = [(6.2, 3, 10, 25), (13.4, -7, -30, 18), (21, 3.3, 40, -12), (30.1, 0, -8, -14)]
WITHIN = 0.1, 0.1, 2.5


def trusted(found):
    is_ok = found.status == 0
    names = "range_m", "velocity_m_s", "azimuth_deg"
    return replace(found, **{name: getattr(found, name)[is_ok] for name in names})


@pytest.mark.parametrize("radar", [FMCW, replace(FMCW, num_tx=1), board(*SQUARE)])
@pytest.mark.parametrize("are_alike", [True, False])
def test_an_iq_image_is_no_target(radar, are_alike):
    cube, rng = fmcw_frame(MIXED, radar=radar), np.random.default_rng(1)
    image = (
        0.05
        if are_alike
        else 0.05 * np.tile(gaussian(rng, radar.num_receivers, 1), (radar.num_tx, 1))
    )
    assert_found(radar.detect(cube + image * cube.conj()), MIXED, WITHIN)


def test_a_target_where_an_image_would_be_is_kept():
    far_m = SAMPLES * FMCW.scales(ROUNDS, SAMPLES).range_m
    targets = [(10, 0, 10, 25), (far_m - 10, 0, 5, 0)]
    assert_found(FMCW.detect(fmcw_frame(targets)), targets)


def clipped(cube, share):
    rail = np.quantile(np.abs(cube.real), 1 - share)
    return cube.real.clip(-rail, rail) + 1j * cube.imag.clip(-rail, rail)


@pytest.mark.parametrize("share", [0.005, 0.05, 0.2])
@pytest.mark.parametrize("count", [1, 2])
def test_the_spurs_of_clipping_are_flagged(share, count):
    found = FMCW.detect(clipped(fmcw_frame(MIXED[:count]), share))
    assert_found(trusted(found), MIXED[:count], WITHIN)
    assert (found.status[found.status > 0] & am.Status.CLIPPED).all()


def test_a_pulse_radars_image_and_spurs_are_no_ok_targets():
    code = np.repeat([1, 1, 1, 1, 1, -1, -1, 1, 1, -1, 1, -1, 1], 2)
    radar = am.PulseRadar(am.Array.ula(8, freq_hz=3e9), 5e6, code, 1e-4)
    targets = [(900, 60, -30, 25), (1300, -110, 15, 20)]
    cube = am.RadarScene(radar, targets, ROUNDS, SAMPLES).frame()
    assert_found(
        trusted(radar.detect(clipped(cube + 0.03 * cube.conj(), 0.03))), targets, (30, 1, 1)
    )


@pytest.mark.parametrize("radar", [FMCW, board(*SQUARE)])
@pytest.mark.parametrize("step_deg", [15, 40])
def test_a_step_of_phase_between_transmitters_splits_no_target(radar, step_deg):
    cube = fmcw_frame(MIXED[:2], radar=radar)
    cube[:, -4:] *= 0.9 * np.exp(1j * np.radians(step_deg))
    assert_found(radar.detect(cube), MIXED[:2], (0.1, 0.1, 1))


@pytest.mark.parametrize("velocity", [-20, -9, 2, 14, 19])
def test_a_step_that_could_be_a_fold_and_a_height_is_flagged(velocity):
    radar = board(*RAISED)
    cube = fmcw_frame([(8 + 9 * i, velocity, 15 * i - 35, 20, 4 * i) for i in range(6)], 0, radar)
    cube[:, -4:] *= np.exp(1j * np.radians(70))
    found = radar.detect(cube)
    assert len(found) == 6 and np.allclose(trusted(found).velocity_m_s, velocity, atol=0.1)


def test_a_step_moves_no_pair_to_another_fold():
    for seed in range(20):
        targets = [(20, 3, seed - 25, 20), (20, 3, 2 * seed, 20)]
        cube = fmcw_frame(targets, seed, shape=(32, SAMPLES))
        cube[:, 4:] *= np.exp(1j * np.radians(30))
        assert_found(FMCW.detect(cube), targets, WITHIN)


def test_the_receivers_errors_are_not_taken_for_steps_which_would_cost_the_aperture():
    radar, gains = board(*SQUARE), [1.1, 1, 0.9, 1] * np.exp(1j * np.radians([-15, 0, 5, 10]))
    cube = fmcw_frame(MIXED[:2], radar=radar) * np.tile(gains, 3)[:, None]
    assert_found(radar.detect(cube), MIXED[:2], WITHIN)  # the receivers alone are 5 degrees off


@pytest.mark.parametrize(
    ("radar", "tells_all"), [(FMCW, False), (board(*RAISED), False), (board(*SQUARE), True)]
)
def test_a_failed_transmitter_is_left_out(radar, tells_all):
    targets = [(6 + 9 * i, i - 3, 12 * i - 40, 15 - 3 * i) for i in range(7)]
    for first in range(0, radar.array.num_elements, 4):
        cube = fmcw_frame(targets, radar=radar)
        cube[:, first : first + 4] = gaussian(np.random.default_rng(1), ROUNDS, 4, SAMPLES)
        found = radar.detect(cube)
        np.testing.assert_allclose(found.velocity_m_s, [t[1] for t in targets], atol=0.1)
        is_ok = found.status == 0
        assert_found(trusted(found), np.array(targets)[is_ok], WITHIN)
        assert is_ok.all() or not tells_all


def test_errors_that_the_receivers_repeat_for_each_transmitter_make_no_ghost():
    gains = np.exp(1j * np.radians([9, -7, -3, 2]))
    assert_found(FMCW.detect(fmcw_frame(MIXED) * np.tile(gains, 2)[:, None]), MIXED, WITHIN)


@pytest.mark.parametrize("amplitude", [20, 1000])
@pytest.mark.parametrize("is_steady", [False, True])
@pytest.mark.parametrize("shape", [(ROUNDS, SAMPLES), (50, 100)])
def test_another_radars_chirps_hide_nothing_even_under_a_strong_target(amplitude, is_steady, shape):
    rng, (rounds, count) = np.random.default_rng(2), shape
    crossing = (
        np.arange(2 * rounds) * 17.3 % count if is_steady else rng.uniform(0, count, 2 * rounds)
    )
    n = np.arange(count) - crossing.reshape(rounds, 2, 1, 1)
    heard = np.exp(1j * np.pi * n**2 / 12 - (n / 5) ** 4) * np.exp(1.3j * np.arange(4))[:, None]
    cube = fmcw_frame(MIXED, shape=shape) + amplitude * heard.reshape(rounds, 8, count)
    assert_found(FMCW.detect(cube), MIXED, WITHIN)


@pytest.mark.parametrize("radar", [FMCW, board(*RAISED)])
@pytest.mark.parametrize("num_lost", [1, 10])
def test_lost_packets_hide_nothing(radar, num_lost):
    targets = [*MIXED, (6.2, -3, -40, -12)]  # at the strongest one's range
    cube = fmcw_frame(targets, radar=radar)
    for first in np.random.default_rng(4).integers(cube.size // 8, cube.size * 7 // 8, num_lost):
        cube.reshape(-1)[first : first + 364] = 0
    assert_found(radar.detect(cube), targets, WITHIN)


@pytest.mark.parametrize("kind", [float, np.int16, complex])
def test_a_real_converter_gives_each_target_once_in_half_the_ranges(kind):
    found = FMCW.detect((20 * fmcw_frame(MIXED).real + 2048).astype(kind))
    assert_found(found, MIXED, WITHIN)
    assert not found.status.any() and found.range_doppler.power.shape == (ROUNDS, SAMPLES // 2)
