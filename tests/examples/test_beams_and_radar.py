"""Examples 8 and 9, run as their users run them."""

import numpy as np
from flowgraphs import run_script
from gnuradio import aiemusic as am
from playing import play, script_of
from scenes import ROOT
from scipy import signal
from scipy.io import wavfile

WATCH_RADAR = """
import runpy, sys, numpy
from PyQt5 import QtCore
from flowgraphs import Inbox
from gnuradio.aiemusic.blocks.messages import from_pmt

generated = runpy.run_path(sys.argv.pop())
found, truth = Inbox(), Inbox()

class Watched(generated["fmcw_radar"]):
    def __init__(self):
        super().__init__()
        self.msg_connect(self.detector, "targets", found, "in")
        self.msg_connect(self.source, "true_targets", truth, "in")
        self.poller = QtCore.QTimer(self, timeout=self.poll)
        self.poller.start(50)

    def poll(self):
        if len(found.messages) >= 20 and not self.no_clutter:
            self.set_no_clutter(True)
            self.last = len(found.messages) + 10
        if self.no_clutter and len(found.messages) >= self.last:
            self.close()

main = generated["main"]
main(top_block_cls=Watched)
frames = [[from_pmt(m) for m in pair] for pair in zip(found.messages, truth.messages)]
numpy.save("frames.npy", frames)
"""


def test_each_station_is_in_its_own_wav_file(tmp_path):
    play(tmp_path, "8_two_stations", 1.5)
    stations = [am.Emitter(0, 0, waveform="fm", bandwidth_hz=120e3)] * 2
    likeness = np.empty((2, 2))
    for station in range(2):
        alone = stations[:station] and [am.Emitter(0, -300)]
        x = am.Scene(am.Array.ula(2), [*alone, stations[station]], 240e3, noise=False)
        sent = x.samples(240_000)[0]
        tune = signal.decimate(np.angle(sent[1:] * sent[:-1].conj()), 5, ftype="fir")[24_000:47_000]
        for beam in range(2):
            rate_hz, heard = wavfile.read(tmp_path / f"station-{beam + 1}.wav")
            heard = heard[24_000:47_100].astype(float)
            match = np.abs(np.correlate(heard, tune)).max()
            likeness[station, beam] = match / np.linalg.norm(tune) / np.linalg.norm(heard)
            assert rate_hz == 48_000
    assert sorted(likeness.argmax(axis=1)) == [0, 1] and likeness.max(axis=1).min() > 0.98


def test_the_radar_finds_every_target_and_the_check_box_takes_the_still_ones_out(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    (tmp_path / "watch.py").write_text(WATCH_RADAR)
    done = run_script(tmp_path / "watch.py", script_of("9_radar"))
    assert done.returncode == 0 and "radar_" not in done.stderr, done.stderr
    frames = np.load(tmp_path / "frames.npy", allow_pickle=True)

    def is_right(found, truth):
        names = "range_m", "velocity_m_s", "azimuth_deg"
        errors = np.array([np.abs(found[name] - truth[name][:, None]) for name in names]).T
        return len(errors) == 8 and (errors < (0.2, 0.1, 2)).all(axis=2).any(axis=0).all()

    assert np.mean([is_right(*frame) for frame in frames[:20]]) >= 0.8
    assert len(speeds := frames[-1][0]["velocity_m_s"]) >= 4 and np.abs(speeds).min() > 1
