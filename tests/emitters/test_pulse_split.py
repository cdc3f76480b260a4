"""The stream that the analyser leaves, against the same scene made without its pulses or faults."""

from dataclasses import replace

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.emitters.pulses.finder import PulseFinder
from gnuradio.aiemusic.stream.chunk import Break, Chunk
from gnuradio.aiemusic.stream.clock import Clock
from gnuradio.aiemusic.stream.corrector import Corrector
from pulse_scenes import BARKER, LINE, RATE, Sent, samples, steering, words_of
from scipy import signal

COUNT = 150_000
STEADY = [(8, 40, 0.117), (30, 30, -0.2), (-50, 25, -0.16)]  # the second is on the radar's bearing


def split(chunks):
    finder = PulseFinder(LINE, RATE, max_width_samples=2048)
    pieces = [piece for chunk in chunks for piece in finder.feed(chunk)]
    words, rests = zip(*pieces, finder.flush(), strict=True)
    return am.PulseWords.concatenate(words), [chunk for rest in rests for chunk, _ in rest]


def joined(chunks):
    return np.hstack([chunk.samples for chunk in chunks])


def worst_db(error, apart_from=()):
    """The highest bin of the mean spectrum of 4096 points, over that of the noise."""
    freqs, density = signal.welch(error, nperseg=4096, detrend=False, return_onesided=False)
    is_apart = (np.abs(np.subtract.outer(freqs, apart_from)) > 0.09).all(axis=1)
    return 10 * np.log10(density.mean(axis=0)[is_apart].max())


def train(pulse):
    return [replace(pulse, start=pulse.start + start) for start in range(900, COUNT - 3000, 4001)]


@pytest.mark.parametrize(
    "pulse",
    [
        Sent(0, 300, 30, 45, -0.1),
        Sent(0, 600, 30, 45, 0.3, 0.05),
        Sent(0, 260, -28, 45, 0.3, code=BARKER),
    ],
    ids=["tone", "chirp", "code"],
)
def test_pulses_echoes_and_splatter_go_and_steady_emitters_stay(pulse):
    echoes = [replace(pulse, start=d, azimuth_deg=a, snr_db=35) for d, a in ((25, -10), (700, 55))]
    x = samples([p for path in (pulse, *echoes) for p in train(path)], COUNT, jammers=STEADY)
    clean = samples([], COUNT, jammers=STEADY)
    assert worst_db(x - clean) > 40
    # Beside a steady emitter, what an echo puts in that one's own direction is left with it.
    error = joined(split([x])[1]) - clean
    assert worst_db(error, [freq for *_, freq in STEADY]) < 0 and worst_db(error) < 10


def test_every_sample_comes_once_with_its_clock_however_the_stream_is_cut():
    x = samples(train(Sent(0, 300, 30, 30, -0.1)), COUNT, jammers=STEADY)
    first = Chunk(x[:, :140_000], 0, Clock(RATE, 3e9, 0, 0), heading_deg=10)
    second = Chunk(x[:, 140_000:], 150_000, Clock(RATE, 2e9, 0, 0), Break.RETUNE, heading_deg=20)
    parts = [first.part(start, start + 999) for start in range(0, len(first), 999)]
    (words, whole), (_, pieces) = split([first, second]), split([*parts, second])
    np.testing.assert_allclose(joined(pieces), joined(whole), atol=1e-3)
    indices = np.hstack([np.arange(c.sample_index, c.stop_index) for c in pieces])
    assert np.array_equal(indices, np.r_[0:140_000, 150_000:160_000])
    assert [c.sample_index for c in pieces if c.breaks] == [150_000]
    assert {(c.sample_index < 150_000, c.freq_hz, c.heading_deg) for c in pieces} == {
        (True, 3e9, 10),
        (False, 2e9, 20),
    }
    along = words.signature[:30] @ steering(LINE, 30, -0.1).conj() / 8
    assert np.abs(along) == pytest.approx(10**1.5, rel=0.03)


def test_images_and_offsets_go_with_more_signals_than_antennas():
    rng = np.random.default_rng(0)
    clean = samples([], COUNT, jammers=[(9 * i - 50, 40, 0.071 * i - 0.41) for i in range(12)])
    leak, offset = rng.normal(size=(2, 8, 1)) + 1j * rng.normal(size=(2, 8, 1))
    x, corrector = clean + 0.02 * leak * clean.conj() + offset, Corrector(8)
    corrected = joined(corrector.feed(x) + corrector.flush())
    # Taking an image out also scales its signal by 1 - |k|^2.
    assert worst_db(x - clean) > 40
    assert worst_db(corrected - clean * (1 - np.abs(0.02 * leak) ** 2)) < 3


def test_strong_pulses_do_not_hide_an_offset():
    clean = samples(train(Sent(0, 100, 20, 65, 0.003)), COUNT)
    offset, corrector = np.linspace(0.1, 0.8, 8)[:, None] * 1j, Corrector(8)
    corrected = joined(corrector.feed(clean + offset) + corrector.flush())
    assert np.abs((corrected - clean).mean(axis=1)).max() < 0.02


def test_a_carrier_at_the_tuning_frequency_is_no_offset():
    x, corrector = samples([], 20_000, jammers=[(20, 10, 0.0)]), Corrector(8)
    assert np.array_equal(joined(corrector.feed(x) + corrector.flush()), x)


def test_a_channel_of_nan_costs_no_words_and_is_named():
    sent = train(Sent(0, 80, -20, 20, 0.2))
    x = samples(sent, COUNT)
    x[3] = np.nan
    words, rest = split([x])
    assert words.sample_index.tolist() == [p.start for p in sent]
    assert words.azimuth_deg == pytest.approx(-20, abs=0.3)
    assert (words.status & am.Status.DEAD_CHANNEL).all()
    assert {flaw.channel for chunk in rest for flaw in chunk.flaws} == {3}


def test_a_chunk_with_no_rate_has_the_analysers():
    words = words_of(Chunk(samples([Sent(4000, 80, -20, 20, 0.2)], 9000), heading_deg=10.0))
    assert words.time_ns.tolist() == [100_000] and words.heading_deg.tolist() == [10]
