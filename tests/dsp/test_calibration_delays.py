"""Fractions of a sample, delays that cannot be known, and delays that are out already."""

import json

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.calibration import describe
from gnuradio.aiemusic.dsp.calibration.aligned import is_aligned
from gnuradio.aiemusic.stream.aligner import Aligner
from receivers import Receiver, band_limited, tone
from scenes import ROOT, gaussian, steering
from wide_scenes import CARRIER_HZ, line, share_exact, wide_snapshots

ARRAY = line(5)
DELAYS = [0.4, 0, 3.25, 0.8, 1.6]
GAINS = np.exp(1j * np.arange(5.0) ** 2) * [1, 0.8, 1.2, 1, 0.9]


def received(signal, batch=1, samples=8192, band=0.0):
    return wide_snapshots(ARRAY, band, [signal], batch, samples, GAINS, DELAYS, seed=batch)


def delays_of(calibration):
    return np.add(calibration.delays_samples, calibration.skews_samples)


@pytest.fixture(scope="module")
def fitted():
    return am.calibrate(ARRAY, received((0, 20, 0, 1))[0])


@pytest.mark.parametrize(
    ("centre", "width", "within"), [(0, 1, 0.005), (0.2, 0.3, 0.02), (0, 0.1, 0.06)]
)
def test_fractions_of_a_sample_are_measured(centre, width, within):
    calibration = am.calibrate(ARRAY, received((0, 20, centre, width))[0])
    np.testing.assert_allclose(delays_of(calibration), DELAYS, atol=within)
    stored = am.Calibration.from_dict(json.loads(json.dumps(calibration.to_dict())))
    np.testing.assert_allclose(delays_of(stored), delays_of(calibration), atol=1e-6)


@pytest.mark.parametrize("offset", [-0.47, -0.3, 0.01, 0.2, 0.45])
def test_a_tone_anywhere_in_the_band_is_right(fitted, offset):
    x = received((25, 25, offset, 0), 20, 128)
    assert share_exact(am.Music(ARRAY, calibration=fitted).estimate(x), [25], 0.3) == 1
    aligned = Aligner(fitted).feed(x.swapaxes(0, 1).reshape(5, -1)).samples
    assert (
        share_exact(
            am.Music(ARRAY, calibration=fitted.without_delays()).estimate(aligned[None]), [25], 0.3
        )
        == 1
    )


def test_a_strong_wide_signal_stays_one(fitted):
    x = received((25, 45, 0, 1), 50, 128)
    assert share_exact(am.Music(ARRAY, calibration=fitted).estimate(x), [25], 0.1) >= 0.95


def test_the_waves_flight_across_the_array_is_no_delay():
    angles = [-50, 10, 40]
    captures = [received((angle, 25, 0, 1), band=0.2)[0] for angle in angles]
    calibration = am.calibrate(ARRAY, captures, angles, samp_rate=0.2 * CARRIER_HZ)
    np.testing.assert_allclose(delays_of(calibration), DELAYS, atol=0.005)
    assert calibration.quality.cross_validated_deg < 0.1


@pytest.mark.parametrize("snr_db", [5, 20, 80])
def test_a_tone_leaves_the_delays_unknown(snr_db):
    receiver = Receiver(ARRAY, delays=[0, 3, 0, 1, 0])
    calibration = am.calibrate(ARRAY, receiver.capture(snr_db=snr_db, waveform=tone))
    assert describe.summary(calibration).count("unknown") == 5
    assert calibration.to_dict()["delays_samples"] is None
    assert not am.Calibration.from_dict(calibration.to_dict()).delays_known


def test_channels_on_time_get_no_filter():
    calibration = am.calibrate(ARRAY, Receiver(ARRAY).capture(snr_db=3))
    assert calibration.delays_known and not calibration.has_delays


def test_released_files_open_and_whole_delays_may_be_written_as_reals():
    path = ROOT / "tests/released/b506d96/splitter.json"
    values = json.loads(path.read_text())
    assert am.Calibration.load(path).delays_samples == tuple(values["delays_samples"])
    reals = am.Calibration.from_dict(
        values | {"delays_samples": [float(d) for d in values["delays_samples"]]}
    )
    assert reals.delays_samples == tuple(values["delays_samples"]) and not any(reals.skews_samples)


@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("over_db", [12, 20])
@pytest.mark.parametrize(
    "waveform", [tone, band_limited(0.1), gaussian], ids=["tone", "narrow", "wide"]
)
def test_a_station_over_the_splitters_noise_is_refused(elements, over_db, waveform):
    receiver = Receiver(line(elements), phase_deg=180)
    station = (
        steering(line(elements), [35]) * waveform(receiver.rng, 8192) * 10 ** (1 + over_db / 20)
    )
    with pytest.raises(am.CalibrationError, match="more than one signal"):
        am.calibrate(
            line(elements), receiver.capture(samples=8192) + receiver.gains[:, None] * station
        )


@pytest.mark.parametrize("flaw", ["faint station", "image", "uneven filters", "offset"])
def test_a_real_receivers_splitter_capture_is_accepted(flaw):
    receiver = Receiver(ARRAY, phase_deg=180)
    x, f = receiver.capture(samples=8192, snr_db=35), np.fft.fftfreq(8192)
    ripple = 1 + 0.3 * gaussian(receiver.rng, 5, 1) * (4 * f**2 - 1 / 3) ** 2
    x = {
        "faint station": x + 6 * steering(ARRAY, [35]) * tone(receiver.rng, 8192),
        "image": x + 0.06 * x.conj(),
        "uneven filters": np.fft.ifft(np.fft.fft(x) * ripple),
        "offset": x + 5 * gaussian(receiver.rng, 5, 1),
    }[flaw]
    assert receiver.phase_error_deg(am.calibrate(ARRAY, x)) < 3


@pytest.mark.parametrize("signal", [(20, 10, 0, 1), (20, 10, 0.1, 0.05), (20, 10, 0.11, 0)])
def test_samples_show_whether_their_delays_are_out(fitted, signal):
    x = received(signal)[0]
    assert is_aligned(x, fitted, ARRAY) is False
    assert is_aligned(Aligner(fitted).feed(x).samples, fitted, ARRAY) is True


def test_a_tone_cannot_show_delays_that_look_like_another_bearing():
    calibration = am.Calibration(ARRAY, np.ones(5), delays_samples=range(5))
    x = Receiver(ARRAY, gain_db=0, phase_deg=0).capture(20.0, waveform=tone)
    assert is_aligned(x, calibration, ARRAY) is None
