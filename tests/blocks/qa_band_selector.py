import numpy as np
import pytest
from flowgraphs import collect, connect_streams, run, tag, tags_of
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from scenes import gaussian

RATE = 1e6
ARRAY = am.Array.ula(4, 0.45, freq_hz=10e6)  # so low a carrier that steering must follow the band
KINDS = pytest.mark.parametrize("kind", ["fir", "iir"])


def filtered(x, tags=(), **options):
    top = gr.top_block()
    selector = am.band_selector(ARRAY, RATE, 200e3, 100e3, **options)
    connect_streams(top, x, selector, tags)
    sinks = [blocks.vector_sink_c() for _ in x]
    for port, sink in enumerate(sinks):
        top.connect((selector, port), sink)
    run(top)
    return np.array([sink.data() for sink in sinks]), tags_of(sinks[-1]), selector


def chain(top, source, selector, **options):
    framer, music = am.snapshot_framer(4), am.music_reference(ARRAY, **options)
    for port in range(4):
        top.connect((source, port), (selector, port), (framer, port))
    top.connect(framer, music)
    return collect(music, spectrum=False)


@KINDS
def test_a_weak_emitter_is_found_beside_a_tone_40_db_stronger_outside_the_band(kind):
    emitters = [am.Emitter(50, 0, 200e3, "tone"), am.Emitter(-35, 40, 262e3, "tone")]
    top = gr.top_block()
    selector = am.band_selector(ARRAY, RATE, 200e3, 100e3, kind=kind)
    reports = chain(top, am.array_source(ARRAY, emitters, RATE, length=100_000), selector)
    run(top)
    report = reports()
    assert len(report) > 90 and (report.result.num_sources == 1).all()
    assert (report.freq_hz == 10.2e6).all()
    # Steered at the carrier instead, it would read 51.4.
    assert report.result.azimuth_deg[:, 0].mean() == pytest.approx(50, abs=0.2)


@KINDS
def test_the_block_matches_the_selector_without_gnu_radio(kind):
    x = gaussian(np.random.default_rng(0), 4, 40_000).astype(np.complex64)
    y, tags, selector = filtered(x, kind=kind)
    plain = am.BandSelector(selector.band)
    np.testing.assert_allclose(y, plain.feed(x), atol=2e-5)
    values = {key: value for _, key, value in tags}
    assert values["rx_rate"] == RATE / 8 and values["rx_freq"] == 10.2e6
    assert sum(values["rx_time"]) == pytest.approx(plain.first_sample / RATE)


def test_times_and_tags_stay_with_the_signal():
    x = np.zeros((4, 20_000), np.complex64)
    x[:, 5003] = x[:, 15_001] = 1
    tags = [tag(0, "rx_time", (7, 0.0)), tag(5003, "mark", 1), tag(10_001, "rx_time", (9, 0.0))]
    y, found, _ = filtered(x, tags)
    (_, before), (gap, after) = [(at, sum(value)) for at, key, value in found if key == "rx_time"]
    first, second = np.abs(y[0, :gap]).argmax(), np.abs(y[0, gap:]).argmax()
    assert before + first * 8 / RATE == pytest.approx(7.005003, abs=4 / RATE)
    assert after + second * 8 / RATE == pytest.approx(9.005, abs=4 / RATE)
    assert [at for at, key, _ in found if key == "mark"] == [pytest.approx(first, abs=1)]


@KINDS
def test_no_output_mixes_samples_from_both_sides_of_a_retune(kind):
    x = np.zeros((4, 40_000), np.complex64)
    x[:, :20_000] = np.exp(2j * np.pi * 0.2 * np.arange(20_000))
    y, found, _ = filtered(x, [tag(20_000, "rx_freq", 11e6)], kind=kind)
    (retune,) = [at for at, key, value in found if (key, value) == ("rx_freq", 11.2e6)]
    assert np.abs(y[:, :retune]).min() > 0.9 and np.abs(y[:, retune:]).max() < 1e-4


@KINDS
def test_retuning_while_running_keeps_the_channels_in_phase(kind):
    truth = {10.2e6: 50, 9.7e6: -35}
    emitters = [am.Emitter(deg, 20, hz - 10e6 + 7e3, "tone") for hz, deg in truth.items()]
    top = gr.top_block()
    selector = am.band_selector(ARRAY, RATE, 200e3, 100e3, kind=kind)
    reports = chain(top, am.array_source(ARRAY, emitters, RATE), selector)
    plan = [(-300e3, 80e3), (200e3, 100e3)] * 4

    def retune():
        if reports.parts and reports.parts[-1].freq_hz[-1] == 10e6 + selector.band.offset_hz:
            if not plan:
                return True
            selector.set_band(*plan.pop(0))

    run(top, until=retune)
    report = reports()
    assert np.count_nonzero(np.diff(report.freq_hz)) == 8
    assert (report.result.num_sources == 1).all()
    expected = [truth[hz] for hz in report.freq_hz]
    np.testing.assert_allclose(report.result.azimuth_deg[:, 0], expected, atol=0.4)


@KINDS
def test_the_filters_recover_from_a_bad_sample(kind):
    x = np.tile(np.exp(2j * np.pi * 0.2 * np.arange(30_000)), (4, 1))
    x[2, 9000] = np.nan
    y, _, _ = filtered(x, kind=kind)
    np.testing.assert_allclose(y[2, -1000:], y[0, -1000:], atol=1e-4, equal_nan=False)


def test_the_given_rate_outranks_the_tag_but_a_change_of_rate_is_an_error(caplog):
    x, tags = np.ones((4, 5000), complex), [tag(0, "rx_rate", 2e6), tag(4000, "rx_rate", 4e6)]
    assert (0, "rx_rate", RATE / 8) in filtered(x, tags[:1])[1]
    assert "samp_rate is 1e+06, but the stream's rx_rate tag says 2e+06" in caplog.text
    with pytest.raises(
        ValueError, match=r"set for 1e\+06 samples/s, but the stream now has 2e\+06"
    ):
        filtered(x, tags)


def test_a_band_that_outgrows_the_output_rate_is_refused():
    selector = am.band_selector(ARRAY, RATE, 0, 100e3)
    with pytest.raises(ValueError, match="at most 104167"):
        selector.set_bandwidth_hz(150e3)
    assert selector.band.bandwidth_hz == 100e3


def test_delays_cannot_be_calibrated_out_after_the_band_is_moved():
    top = gr.top_block()
    selector = am.band_selector(ARRAY, RATE, 200e3, 100e3)
    calibration = am.Calibration(ARRAY, np.ones(4), delays_samples=(0, 2, 0, 0))
    chain(top, am.array_source(ARRAY, [0], RATE), selector, calibration=calibration)
    with pytest.raises(ValueError, match="before the Band Selector"):
        run(top)
