import numpy as np
import pytest
from flowgraphs import connect_streams, run, tag, tags_of
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks.messages import to_pmt
from scenes import gaussian, steering

ARRAY = am.Array.ula(4, freq_hz=1e9)
ANGLES = [-20, 35]


def received(count, array=ARRAY, seed=0):
    """Two signals, at 20 and 40 dB, and what the array hears of them."""
    rng = np.random.default_rng(seed)
    signals = gaussian(rng, 2, count) * [[10], [100]]
    return signals, steering(array, ANGLES) @ signals + gaussian(rng, 4, count)


def wired(block, x, count, tags=()):
    top, sinks = gr.top_block(), [blocks.vector_sink_c() for _ in range(count)]
    connect_streams(top, x, block, tags)
    for port, sink in enumerate(sinks):
        top.connect((block, port), sink)
    return top, sinks


def error_db(beams, signals):
    return 10 * np.log10(np.mean(np.abs(np.subtract(beams, signals)) ** 2, axis=-1))


@pytest.mark.parametrize("count", [1000, 70_001])
def test_every_sample_comes_out_as_its_own_signal_with_its_tags(count):
    signals, x = received(count)
    tags = [tag(0, "rx_rate", 1e6), tag(count - 5, "note", 7)]
    top, sinks = wired(am.beamformer(ARRAY, ANGLES), x, 2, tags)
    run(top)
    assert (error_db([sink.data() for sink in sinks], signals) < [-3, 6]).all()
    assert tags_of(sinks[1]) == [(0, "rx_rate", 1e6), (count - 5, "note", 7)]


def test_a_nan_a_gap_and_a_retune_spoil_nothing_else(caplog):
    (first, x), (second, y) = received(20_000), received(20_000, ARRAY.at_frequency(0.7e9), 1)
    x[2, 9000] = np.nan
    tags = [tag(0, "rx_rate", 1e6), tag(12_345, "rx_time", (9, 0.0)), tag(20_000, "rx_freq", 0.7e9)]
    top, (sink,) = wired(am.beamformer(ARRAY, -20), np.hstack([x, y]), 1, tags)
    run(top)
    beam, signal = np.array(sink.data()), np.r_[first[0], second[0]]
    assert beam[9000] == 0 and "not finite" in caplog.text
    beam[9000] = signal[9000]
    assert error_db(beam.reshape(-1, 200), signal.reshape(-1, 200)).max() < -2
    assert {(12_345, "gap", True), (20_000, "rx_freq", 0.7e9)} <= set(tags_of(sink))


def test_beams_follow_tracks_and_turn_while_running():
    block = am.beamformer(ARRAY, [-20], num_tracks=1, samp_rate=1e5)
    source = am.array_source(ARRAY, [(-20, 20), (35, 40)], 1e5, throttle=True)
    top, sinks = gr.top_block(), [blocks.vector_sink_c() for _ in range(2)]
    for port in range(4):
        top.connect((source, port), (block, port))
    for port, sink in enumerate(sinks):
        top.connect((block, port), sink)

    def send(track, state, azimuth_deg):
        message = {"track": track, "state": state, "azimuth_deg": azimuth_deg, "power_db": 1.0}
        block.to_basic_block()._post(to_pmt("tracks"), to_pmt(message))

    steps = [
        ((20, -np.inf), lambda: (send(7, "new", 35.0), send(8, "new", -20.0))),
        ((20, 40), lambda: send(7, "ended", 35.0)),
        ((20, 20), lambda: block.set_azimuth_deg(35)),
        ((40, 20), lambda: send(8, "ended", -20.0)),
        ((40, -np.inf), lambda: None),
    ]

    def done():
        latest = [sink.data()[-2000:] for sink in sinks]
        with np.errstate(divide="ignore"):
            if min(map(len, latest)) == 2000 and np.allclose(
                error_db(latest, 0), steps[0][0], atol=1
            ):
                steps.pop(0)[1]()
        return not steps

    run(top, until=done)
    assert [value[0] for _, key, value in tags_of(sinks[1]) if key == "beam_tracks"] == [7, 8, 0]


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="must make 1 to 256 beams"):
        am.beamformer(ARRAY)
    with pytest.raises(ValueError, match="expected 2 azimuths, got 1"):
        am.beamformer(ARRAY, ANGLES).set_azimuth_deg([3])
