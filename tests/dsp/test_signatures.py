"""Which parts of a spectrum are one signal, as a car hears them."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.stream.chunk import Chunker
from gnuradio.aiemusic.stream.framer import Framer
from gnuradio.aiemusic.stream.signatures import SignatureFinder

RATE, CARRIER_HZ, FRAME, FRAMES = 8192, 433e6, 128, 16
ANGLES = 2 * np.pi * np.arange(5) / 5


def wave(azimuth_deg):
    return np.exp(2j * np.pi * 0.34 * np.cos(np.radians(azimuth_deg) - ANGLES))[:, None]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_own", [True, False])
def test_a_brief_skirt_in_a_fading_channel_stays_with_its_signal(seed, is_own):
    rng, size = np.random.default_rng(seed), FRAME * FRAMES
    time_s = np.arange(size) / RATE
    # For a moment the direct path is blocked, and only a wall's echo is heard.
    is_blocked = np.arange(size) // (2 * FRAME) == 3
    channel = np.where(is_blocked, wave(130), wave(20))
    body = 30 * np.exp(2j * np.pi * 1500 * time_s + 3j * np.sin(2 * np.pi * 90 * time_s))
    skirt = np.exp(2j * np.pi * 3300 * time_s) * np.where(is_blocked, 10, 0)
    skirt *= np.sin(np.pi * np.arange(size) / (2 * FRAME)) ** 2
    x = channel * body + (channel if is_own else wave(-100)) * skirt
    x += rng.normal(size=(5, size, 2)).view(complex)[..., 0]
    finder = SignatureFinder(am.Music(am.Array.uca(5, 0.34 * 299792458 / CARRIER_HZ, CARRIER_HZ)))
    chunk = Chunker(5, RATE, CARRIER_HZ).chunk(x.astype(np.complex64))
    rows = [row for snapshots in Framer(5, FRAME).cut(chunk) for row in finder.feed(snapshots)]
    offsets_hz = [row["freq_hz"] - CARRIER_HZ for row in rows + finder.flush()]
    assert offsets_hz == pytest.approx([1500] if is_own else [1500, 3300], abs=100)
