"""The pulse analyser in a flowgraph."""

import time

import numpy as np
import pmt
import pytest
from flowgraphs import DEADLINE_S, Inbox, connect_streams, run, tag
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from pulse_scenes import JAMMER, LINE, RATE, Sent, four_radars, matches, samples, words_of


def flowgraph(block):
    top_block, inbox = gr.top_block(), Inbox()
    top_block.msg_connect(block, "words", inbox, "in")

    def words():
        return am.PulseWords.concatenate(list(map(am.words_from_pmt, list(inbox.messages))))

    return top_block, words


def test_it_gives_the_words_of_the_class():
    sent = four_radars(100_000)
    x, block = samples(sent, 100_000, jammers=[JAMMER]), am.pulse_analyser(LINE, RATE)
    top_block, words = flowgraph(block)
    connect_streams(top_block, x, block)
    run(top_block)
    assert (matches(sent, words()) >= 0).mean() > 0.97
    for ours, theirs in ((words(), words_of(x)), (words().steady, words_of(x).steady)):
        for name, column in ours.columns().items():
            np.testing.assert_allclose(column, getattr(theirs, name), 1e-5, err_msg=name)


def test_tags_give_the_rate_exact_times_and_retunes():
    sent = [Sent(1000 + 1003 * i, 100, 40, 20, 0.1) for i in range(8)]
    x = np.hstack([samples(sent, 10_000, a, [JAMMER]) for a in (LINE, LINE.at_frequency(2.5e9))])
    moment = pmt.make_tuple(pmt.from_uint64(1_700_000_000), pmt.from_double(0.25))
    tags = [tag(0, "rx_rate", RATE), tag(0, "rx_time", moment), tag(10_000, "rx_freq", 2.5e9)]
    block = am.pulse_analyser(LINE)
    top_block, words = flowgraph(block)
    connect_streams(top_block, x, block, tags)
    run(top_block)
    starts = [first + p.start for first in (0, 10_000) for p in sent]
    assert words().time_ns.tolist() == [1_700_000_000_250_000_000 + 25 * s for s in starts]
    assert words().freq_hz == pytest.approx([3.004e9] * 8 + [2.504e9] * 8, abs=1e4)
    assert words().azimuth_deg == pytest.approx(40, abs=0.2)


def test_it_survives_a_lock_and_a_new_threshold():
    kinds = ((500, 40, 30, 0.1), (2500, -10, 5, 0.3))
    x = samples([Sent(at + 4001 * i, 100, *rest) for i in range(10) for at, *rest in kinds], 40_010)
    block = am.pulse_analyser(LINE, 1e5, max_width_samples=1000)
    top_block, words = flowgraph(block)
    # One source, since a lock may drop more samples from one of several than from another.
    source, parts = blocks.vector_source_c(x.T.ravel(), True, 8), blocks.vector_to_streams(8, 8)
    top_block.connect(source, parts)
    for element in range(8):
        top_block.connect((parts, element), (block, element))

    def wait_until(condition):
        deadline_s = time.monotonic() + DEADLINE_S
        while not condition():
            assert time.monotonic() < deadline_s and block.error is None
            time.sleep(0.01)

    top_block.start()
    try:
        wait_until(lambda: len(words()) > 50)
        top_block.lock()
        block.set_threshold_db(40)
        top_block.unlock()
        wait_until(lambda: len(words()) > 200 and (words().azimuth_deg[-100:] > 0).all())
    finally:
        top_block.stop()
        top_block.wait()
    whole = words()[~words().cut]
    assert set(np.rint(whole.azimuth_deg)) == {40, -10}
    assert whole.width_s == pytest.approx(1e-3, rel=0.03)
    with pytest.raises(ValueError, match="from 13 to 100"):
        block.set_threshold_db(0)


def test_a_stream_with_no_rate_ends_the_flowgraph_with_the_reason():
    block = am.pulse_analyser(LINE)
    top_block, _ = flowgraph(block)
    connect_streams(top_block, samples([], 1000), block)
    with pytest.raises(ValueError, match="give samp_rate, or an rx_rate tag"):
        run(top_block)
