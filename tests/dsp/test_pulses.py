from dataclasses import replace

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.stream.chunk import Chunk
from gnuradio.aiemusic.stream.finder import DirectionFinder
from gnuradio.aiemusic.stream.rows import bearing_columns
from gnuradio.aiemusic.stream.triggers import MarkedTrigger
from scenes import gaussian
from scipy import signal

RATE = 1e6
ARRAY = am.Array.ula(8)


def radar(azimuth_deg, snr_db, width, period, start=0):
    timing = {"pulse_width_s": width / RATE, "period_s": period / RATE, "start_s": start / RATE}
    return am.Emitter(azimuth_deg, snr_db, 3e4, "pulse", **timing)


def pulses_in(x, cuts=(), **options):
    trigger = am.PulseTrigger(len(x), **options)
    return [p for piece in np.split(x, cuts, axis=1) for p in trigger.feed(piece)] + trigger.flush()


def edges(pulses):
    return np.array([(pulse.sample_index, pulse.width_samples) for pulse in pulses])


@pytest.mark.parametrize("elements", [2, 4, 8, 32])
@pytest.mark.parametrize("snr_db", [10, 100])
def test_every_pulse_is_found_with_its_edges(elements, snr_db):
    x = am.Scene(am.Array.ula(elements), radar(20, snr_db, 70, 500), RATE).samples(50_000)
    expected = [(start, 70) for start in range(0, 50_000, 500)]
    np.testing.assert_allclose(edges(pulses_in(x)), expected, atol=1 if elements > 4 else 3)


@pytest.mark.parametrize("elements", [2, 8])
@pytest.mark.parametrize(("snr_db", "steady"), [(9, []), (20, [(-35, 20)])])
def test_the_background_is_learnt_among_pulses_that_fill_60_percent(
    elements, snr_db, steady, target
):
    x = am.Scene(am.Array.ula(elements), [radar(20, snr_db, 240, 400), *steady], RATE).samples(4000)
    np.testing.assert_allclose(edges(pulses_in(x)), [(s, 240) for s in range(0, 4000, 400)], atol=3)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_pulses_are_found_beside_a_jammer_60_db_stronger(scale, target):
    x = am.Scene(ARRAY, [radar(20, 12, 60, 700, 90), (-35, 72)], RATE).samples(35_000) * scale
    pulses = pulses_in(x)
    np.testing.assert_allclose(edges(pulses), [(s, 60) for s in range(90, 35_000, 700)], atol=1)
    result = am.Music(ARRAY).estimate(np.stack([pulse.snapshot for pulse in pulses]))
    np.testing.assert_allclose(result.azimuth_deg[:, :3], [[-35, 20, np.nan]] * 50, atol=0.5)


@pytest.mark.parametrize("elements", [2, 4, 8])
@pytest.mark.parametrize("share", [1, 0.25])
def test_noise_alone_triggers_nothing_even_in_a_quarter_of_the_band(elements, share):
    x = am.Scene(am.Array.ula(elements), [], RATE).samples(300_000)
    if share < 1:
        x = signal.lfilter(signal.firwin(33, share), 1, x)
    assert not pulses_in(x)


def test_close_pulses_from_two_radars_do_not_share_a_snapshot():
    x = am.Scene(ARRAY, [radar(20, 15, 12, 1000, 300), radar(-40, 50, 12, 1000, 325)], RATE)
    pulses = pulses_in(x.samples(20_000))
    result = am.Music(ARRAY).estimate(np.stack([pulse.snapshot for pulse in pulses]))
    assert result.num_sources.tolist() == [1] * 40
    np.testing.assert_allclose(result.azimuth_deg[:, 0], [20, -40] * 20, atol=1.5)


def test_a_jammer_that_comes_on_is_reported_once_and_then_is_background():
    emitters = [am.Emitter(-35, 40, start_s=0.0035), radar(20, 15, 50, 2000, 100)]
    pulses = pulses_in(am.Scene(ARRAY, emitters, RATE).samples(15_000), max_width_samples=5000)
    expected = sorted([(3500, 5000), *((start, 50) for start in range(100, 15_000, 2000))])
    np.testing.assert_allclose(edges(pulses), expected, atol=1)


@pytest.mark.parametrize("seed", range(8))
def test_the_cuts_make_no_difference(seed):
    rng = np.random.default_rng(seed)
    x = gaussian(rng, 4, 30_000)
    for start in rng.integers(0, 30_000, 60):
        x[:, start : start + rng.integers(1, 400)] += gaussian(rng, 4, 1) * rng.uniform(1, 10)
    cuts = np.sort([*rng.integers(0, 30_000, 200), *range(4000, 4300)])
    whole, pieces = (pulses_in(x, c, max_width_samples=450) for c in ((), cuts))
    assert len(whole) > 25 and edges(whole).tolist() == edges(pieces).tolist()
    np.testing.assert_array_equal([p.snapshot for p in whole], [p.snapshot for p in pieces])
    for start, width, snapshot in whole:
        kept = min(width, 128)
        np.testing.assert_array_equal(snapshot[:, :kept], x[:, start : start + kept].astype("c8"))


def test_silence_bad_samples_and_a_short_stream(target):
    x = am.Scene(ARRAY, radar(20, 0, 50, 3000, 200), RATE, noise=False).samples(9000)
    assert edges(pulses_in(x)).tolist() == [[200, 50], [3200, 50], [6200, 50]]
    x = am.Scene(ARRAY, radar(20, 0, 2000, 3000, 200), RATE, noise=False).samples(6000)
    assert edges(pulses_in(x)).tolist() == [[200, 2000], [3200, 2000]]
    x = am.Scene(ARRAY, radar(20, 20, 50, 3000, 200), RATE).samples(9000)
    assert edges(pulses_in(x[:, :600])).tolist() == [[200, 50]]
    x[2, [100, 3150, 5000]] = np.nan, np.inf, np.nan
    pulses = pulses_in(x)
    assert edges(pulses).tolist() == [[200, 50], [3200, 50], [6200, 50]]
    assert np.isfinite([pulse.snapshot for pulse in pulses]).all()


def test_zeros_in_place_of_lost_samples_do_not_blind_the_trigger():
    x = am.Scene(ARRAY, radar(20, 20, 50, 3000, 2500), RATE).samples(9000)
    x[:, :1500] = x[:, 2800:5000] = 0
    assert edges(pulses_in(x)).tolist() == [[2500, 50], [5500, 50], [8500, 50]]


def test_wrong_input_is_refused():
    with pytest.raises(ValueError, match=r"complex samples of shape \(8, any\), got float64"):
        am.PulseTrigger(8).feed(np.ones((8, 100)))


@pytest.mark.parametrize("elements", [2, 4, 8])
@pytest.mark.parametrize(("outer_db", "inner_db"), [(15, 15), (50, 15), (15, 50)])
def test_a_pulse_that_starts_inside_another_has_its_own_snapshot(elements, outer_db, inner_db):
    array = am.Array.ula(elements)
    emitters = [radar(20, outer_db, 1500, 5000, 1200), radar(-40, inner_db, 100, 5000, 1900)]
    x = am.Scene(array, emitters, RATE).samples(40_000)
    pulses = pulses_in(x, np.arange(0, 40_000, 333))
    expected = [
        (s + at, w) for s in range(0, 40_000, 5000) for at, w in [(1200, 1500), (1900, 100)]
    ]
    np.testing.assert_allclose(edges(pulses), expected, atol=3)
    if elements > 2:
        result = am.Music(array).estimate(np.stack([pulse.snapshot for pulse in pulses[1::2]]))
        np.testing.assert_allclose(result.azimuth_deg[:, 0], -40, atol=1)


@pytest.mark.parametrize("elements", [2, 8])
@pytest.mark.parametrize("snr_db", [12, 40, 70])
@pytest.mark.parametrize("waveform", ["tone", "noise", "bpsk", "chirp"])
def test_a_long_pulse_with_slow_edges_is_one_pulse(elements, snr_db, waveform):
    array = am.Array.ula(elements, freq_hz=100 * RATE)
    emitter = am.Emitter(40, snr_db, 0, waveform, period_s=5000 / RATE)
    x = am.Scene(array, emitter, RATE, noise=False).samples(30_000)
    x *= np.tile(np.r_[np.zeros(2000), signal.windows.tukey(3000, 0.1)], 6)
    x += gaussian(np.random.default_rng(0), *x.shape)
    widths = edges(pulses_in(x))[:, 1]
    assert (widths > 2000).sum() == 6
    # Where a slow edge crosses the threshold, noise may cross it more than once.
    assert (widths[widths <= 2000] < 100).all() and len(widths) <= 9


def test_marked_bursts_may_overlap_or_start_together():
    x, trigger = np.arange(1.0, 1001) * np.ones((2, 1), complex), MarkedTrigger(2, 50)
    chunk = Chunk(x, bursts=[(100, 400), (100, 20), (120, 60), (700, None), (750, 10)])
    pulses = trigger.feed(chunk.part(0, 130)) + trigger.feed(chunk.part(130)) + trigger.flush()
    assert edges(pulses).tolist() == [[100, 400], [100, 20], [120, 60], [700, 50], [750, 10]]
    assert pulses[0].snapshot[0].real.tolist() == list(range(101, 151))
    assert pulses[1].snapshot[0].real.tolist() == [*range(101, 121), *range(71, 101)]


@pytest.mark.parametrize("num_subbands", [8, 64])
@pytest.mark.parametrize(("width", "snr_db"), [(20, 12), (100, 40), (100, 70), (1100, 12)])
def test_in_subbands_no_pulse_is_lost_and_padding_invents_nothing(num_subbands, width, snr_db):
    pulsed = replace(radar(20, snr_db, width, 2500, 1300), freq_offset_hz=250e3)
    x = am.Scene(ARRAY, [pulsed, am.Emitter(-35, 40, -125e3, "tone")], RATE).samples(30_000)
    finder = DirectionFinder(
        am.Music(ARRAY), samp_rate=RATE, trigger="power", num_subbands=num_subbands
    )
    rows = bearing_columns(am.Report.concatenate([finder.feed(x), finder.flush()]))
    is_jammer = (np.abs(rows["azimuth_deg"] + 35) < 0.1) & (rows["freq_hz"] == -125e3)
    rows = {name: column[~is_jammer] for name, column in rows.items()}
    np.testing.assert_allclose(rows["sample_index"], range(1300, 30_000, 2500), atol=2)
    np.testing.assert_allclose(rows["azimuth_deg"], 20, atol=1)
    np.testing.assert_allclose(rows["power_db"], snr_db, atol=1.5)
    assert set(rows["freq_hz"]) == {250e3}
