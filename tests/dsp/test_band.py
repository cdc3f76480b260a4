import numpy as np
import pytest
from gnuradio import aiemusic as am
from scenes import gaussian
from scipy import signal

RATE = 1e6
KINDS = pytest.mark.parametrize("kind", ["fir", "iir"])


def tones(offsets_hz, count=30_000):
    return np.exp(2j * np.pi * np.outer(offsets_hz, np.arange(count)) / RATE)


@KINDS
def test_the_band_passes_to_0_hz_and_all_else_is_stopped(kind):
    inside, outside = [-249e3, -200e3, -170e3], [-260.5e3, -139.5e3, 0, 200e3, 499e3]
    y = am.BandSelector(am.Band(RATE, -200e3, 100e3, kind)).feed(tones(inside + outside))[:, 200:]
    level_db = 20 * np.log10(np.abs(y).mean(axis=1))
    assert np.abs(level_db[:3]).max() < 0.51 and level_db[3:].max() < -79.9
    moved_hz = np.angle(y[:3, 1:] / y[:3, :-1]).mean(axis=1) * 125e3 / (2 * np.pi)
    np.testing.assert_allclose(moved_hz, [-49e3, 0, 30e3], atol=1)


@KINDS
@pytest.mark.parametrize("bandwidth_hz", [15e3, 250e3, 800e3])
def test_pieces_of_any_length_give_the_plain_filter_of_the_whole(kind, bandwidth_hz, target):
    rng, band = np.random.default_rng(1), am.Band(RATE, 70e3, bandwidth_hz, kind)
    x = gaussian(rng, 5, 30_000).astype(np.complex64)
    moved = x * tones([-70e3])
    whole = signal.sosfilt(band.low_pass_sections, moved)
    if kind == "fir":
        whole = signal.lfilter(band.low_pass_taps, 1, moved)
    selector = am.BandSelector(band)
    first = round(selector.first_sample + band.delay_samples)
    expected = whole[:, first :: band.step]
    pieces = np.split(x, np.sort([5, 5, 6, *rng.integers(0, 30_000, 30)]), axis=1)
    for _ in range(2):
        np.testing.assert_allclose(np.hstack([*map(selector.feed, pieces)]), expected, atol=1e-5)
        selector.reset()


@KINDS
def test_noise_in_the_band_gives_no_bearings(kind):
    array = am.Array.ula(8)
    y = am.BandSelector(am.Band(RATE, 1e5, 2e5, kind)).feed(
        am.Scene(array, [], RATE).samples(260_000)
    )
    x = y[:, : 500 * 128].reshape(8, 500, 128).swapaxes(0, 1)
    assert np.mean(am.Music(array).estimate(x).num_sources > 0) < 0.01


@KINDS
def test_a_bad_sample_is_passed_on_as_bad_and_then_forgotten(kind, target):
    x = tones([0, 0])
    x[1, 9000] = np.inf
    y = am.BandSelector(am.Band(RATE, 0, 100e3, kind)).feed(x)
    assert np.isfinite(y[0]).all() and not np.isfinite(y[1]).all()
    np.testing.assert_allclose(y[1, -500:], y[0, -500:], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((RATE, 915e6, 1e5), "does not lie within"),
        ((RATE, 0, 0), "bandwidth_hz"),
        ((RATE, 0, 1), "too narrow"),
        ((RATE, 0, 9e5), "at most 833333"),
        ((RATE, 0, 1e5, "fir", 9), "at most 92592"),
        ((RATE, 0, 1e5, "cic"), '"fir" or "iir"'),
    ],
)
def test_an_impossible_band_is_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        am.Band(*arguments)
