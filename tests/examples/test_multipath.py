"""The multipath example, run as a user runs it."""

import numpy as np
from gnuradio import aiemusic as am
from playing import play, share_right


def test_a_circle_finds_the_echo_and_follows_its_slider(tmp_path):
    report = play(tmp_path, "5_multipath", 0.5, echo_deg=135)["music"]
    before, after = report[:150], report[-50:]
    assert share_right(before, [-70, 20], 1) > 0.97 and share_right(after, [20, 135], 1) > 0.95
    assert np.mean(before.result.source_status[:, :2] == [am.Status.ECHO, 0]) > 0.97
