"""Measured data from a radio telescope, two radars, a USRP and a Bluetooth receiver."""

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.geometry import direction

pytestmark = [scenes.needs_data, pytest.mark.filterwarnings("ignore:elements are")]


def test_lofar_sees_cas_a_cyg_a_and_the_sun(target):
    sky = np.load(scenes.DATA / "lofar_rs509" / "sky.npz")
    music = am.Music(am.Array(sky["positions_m"], float(sky["freq_hz"])), 3, elevation=True)
    result = music.estimate_covariance(sky["covariance"][None], 195_312)  # a second of a sub-band
    found = direction(result.azimuth_deg[0], result.elevation_deg[0])
    truth = direction(sky["azimuth_deg"], sky["elevation_deg"])
    assert np.all(np.degrees(np.arccos((truth @ found.T).max(axis=1))) < 1.5)


@pytest.mark.parametrize("method", ["music", "root"])
def test_ti_radar_separates_both_targets_from_one_sample(method, target):
    frame = np.load(scenes.DATA / "ti_cascade" / "two_targets.npz")
    music = am.Music(am.Array.ula(86), 2, method=method, subarray_size=40, forward_backward=True)
    result = music.estimate(frame["snapshot"][None])
    np.testing.assert_allclose(result.azimuth_deg[0], frame["azimuth_deg"], atol=0.2)


def test_ti_radar_needs_no_option():
    frame = np.load(scenes.DATA / "ti_cascade" / "two_targets.npz")
    result = am.Music(am.Array.ula(86)).estimate(frame["snapshot"][None])
    assert result.num_sources[0] == 2 and result.status[0] == 0
    np.testing.assert_allclose(result.azimuth_deg[0, :2], frame["azimuth_deg"], atol=0.2)


def test_every_bluetooth_packet_has_a_bearing_and_no_fade_is_a_dead_channel():
    packets = np.load(scenes.DATA / "ble_pair" / "pair.npy")
    result = am.Music(am.Array.ula(2, 5 / 12)).estimate(packets)
    assert np.all(result.num_sources == 1) and not result.channel_status.any()
    phase = np.angle(np.sum(packets[:, 1] * packets[:, 0].conj(), axis=1))
    expected_deg = np.degrees(np.arcsin(np.clip(phase / (2 * np.pi * 5 / 12), -1, 1)))
    np.testing.assert_allclose(result.azimuth_deg[:, 0], expected_deg, atol=0.1)


def test_the_error_bars_of_an_uncalibrated_x440_hold():
    sweep = np.load(scenes.DATA / "usrp_x440" / "sweep.npz")
    result = am.Music(am.Array.ula(4)).estimate(sweep["snapshots"])
    miss_deg = np.abs(result.azimuth_deg[:, 0] - sweep["placed_deg"])
    assert np.all(result.num_sources == 1) and np.sum(miss_deg < 2 * result.sigma_deg[:, 0]) >= 9


@pytest.mark.parametrize("num_sources", ["auto", 1])
def test_crossed_loops_agree_with_their_maker(num_sources):
    site = np.load(scenes.DATA / "seasonde" / "tora.npz")
    music = am.Music(am.Array.measured(site["pattern_deg"], site["pattern"], 46.5e6), num_sources)
    result = music.estimate_covariance(site["covariance"], 7)  # each averages 4 to 7 spectra
    agrees = np.abs(result.azimuth_deg - site["codar_deg"][:, None]) <= 3
    assert agrees.any(axis=1).mean() >= 0.505  # as a float64 MUSIC told of one source does
