"""One flowgraph with every block in it, and what each should be giving. Run by test_life_cycle.

usage: every_block.py restarts | signal
"""

import contextlib
import csv
import gc
import inspect
import math
import os
import sys
import threading
import weakref
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import zmq
from gnuradio import aiemusic as am
from gnuradio import blocks, gr
from gnuradio.aiemusic.blocks import pace
from gnuradio.aiemusic.blocks.base import Block
from gnuradio.aiemusic.blocks.messages import from_pmt
from gnuradio.aiemusic.gui.refusals import BANNER
from heimdall_mock import RATE_HZ as KRAKEN_RATE_HZ
from heimdall_mock import MockHeimdall
from PyQt5 import QtCore, QtWidgets
from servers import wait_for

RATE_HZ, AZIMUTH_DEG, TONE_HZ = 50e3, 25.0, 5e3
ARRAY = am.Array.uca(5, radius_m=0.25, freq_hz=433e6)
RADAR = am.FmcwRadar(am.Array.ula(4, freq_hz=77e9), 5e6, 10e12, 40e-6)
STEADY = am.Emitter(AZIMUTH_DEG, 20, TONE_HZ, "tone")
PULSED = am.Emitter(AZIMUTH_DEG, 20, TONE_HZ, "pulse", pulse_width_s=2e-3, period_s=20e-3)
PLACE_DEG, SITES_DEG = (51.5, 0.0), [(51.48, -0.03), (51.48, 0.03)]
BLOCKS = {
    name
    for name in am.__all__
    if inspect.isclass(kind := getattr(am, name))
    and issubclass(kind, gr.basic_block | gr.hier_block2)
}


def finite_bearings(message):
    azimuth_deg = am.report_from_pmt(message).result.azimuth_deg
    return azimuth_deg[np.isfinite(azimuth_deg)]


class Rig:
    """Holds no block but weakly: the flowgraph must keep them alive."""

    def __init__(self, heimdall):
        self.top, self.made, self.widgets = gr.top_block(), [], []
        self.probes = {}  # name -> (what it has given so far, the truth, the tolerance)
        self.pulses_and_radar()
        self.bearings_and_tracks()
        self.files()
        self.places()
        kraken = self.make("kraken_source", array=ARRAY, timeout_s=60, **heimdall.ports)
        self.estimate("kraken_source", kraken)
        line = am.Array.ula(4, freq_hz=433e6)
        board = self.make("board_source", line, RATE_HZ, emitters=[STEADY])
        bearings = lambda message: am.report_from_pmt(message).result.azimuth_deg[:, 0]  # noqa: E731
        self.listen("board_source", board, "results", bearings, AZIMUTH_DEG, 1)
        assert {name for name, _ in self.made} == BLOCKS, "add the new block to this flowgraph"

    def make(self, name, *args, **options):
        block = getattr(am, name)(*args, **options)
        self.made.append((name, weakref.ref(block)))
        self.widgets += [block.widget] if "widget" in vars(block) else []
        return block

    def join(self, *chain, ports=5):
        for port in range(ports):
            self.top.connect(*((block, port) for block in chain))

    def send(self, sender, port, *receivers):
        for receiver in receivers:
            self.top.msg_connect(sender, port, receiver, port)

    def estimate(
        self, label, source, name="music_reference", samples=128, truth=AZIMUTH_DEG, **more
    ):
        framer, music = (
            self.make("snapshot_framer", 5, samples, trigger=more.pop("trigger", None)),
            self.make(name, ARRAY, samples, **more),
        )
        self.join(source, framer)
        self.top.connect(framer, music)
        found = []

        def keep(report):
            azimuth_deg = report.result.azimuth_deg
            assert not (report.result.status & am.Status.CHANNEL_MISMATCH).any(), label
            found.extend(azimuth_deg[np.isfinite(azimuth_deg)])

        music.subscribe(keep, spectrum=False)
        if truth is not None:
            self.probes[label] = lambda: found, truth, 2.5
        return music

    def listen(self, label, sender, port, read, truth, tolerance):
        listener, values = Block("listener"), []
        listener.message_input("in", lambda message: values.extend(np.ravel(read(message))))
        self.top.msg_connect(sender, port, listener, "in")
        self.probes[label] = lambda: values, truth, tolerance

    def bearings_and_tracks(self):
        source = self.make("array_source", ARRAY, [STEADY], RATE_HZ, throttle=True)
        music = self.estimate("music_reference", source)
        offload = self.estimate("aie_music_offload", source, "aie_music_offload", endpoint="cpu")
        self.estimate("music_channeliser", source, "music_channeliser", 512, num_subbands=4)
        self.join(source, band := self.make("band_selector", ARRAY, RATE_HZ, 4e3, 10e3))
        self.estimate("band_selector", band)
        self.join(source, self.make("sigmf_sink", "recorded", ARRAY, RATE_HZ))
        tracker = self.make("bearing_tracker")
        self.listen("bearing_tracker", tracker, "tracks", field("azimuth_deg"), AZIMUTH_DEG, 1)
        self.top.msg_connect(music, "results", self.make("bearing_log", "bearings.csv"), "in")
        shown = [self.make(f"{k}_display", ARRAY) for k in ("compass", "waterfall", "frequency")]
        self.send(music, "results", tracker, health := self.make("health_display", ARRAY), *shown)
        self.send(music, "results", self.make("spectrum_display", ARRAY))
        self.send(tracker, "tracks", *shown)
        self.send(offload, "status", health)
        self.join(source, survey := self.make("survey", ARRAY))
        self.listen("survey", survey, "emitters", field("azimuth_deg"), AZIMUTH_DEG, 1)
        self.join(source, own := self.make("emitter_selector", ARRAY, RATE_HZ, 12.5e3, 1))
        self.send(survey, "emitters", own)
        self.top.connect(own, blocks.keep_one_in_n(8, 100), heard := blocks.vector_sink_c())
        levels = lambda: [abs(x) for x in heard.data() if x]  # noqa: E731
        self.probes["emitter_selector"] = levels, 10, 3
        self.join(source, beam := self.make("beamformer", ARRAY, [AZIMUTH_DEG]))
        self.top.connect(beam, blocks.keep_one_in_n(8, 500), sink := blocks.vector_sink_c())
        self.probes["beamformer"] = lambda: np.abs(sink.data()), 10, 3

        line, switched = am.Array.ula(4), self.make("switch_framer", 4, [30, 20, 20, 20], cycles=16)
        visits = np.repeat(line.steering(AZIMUTH_DEG), [30, 20, 20, 20]) * 1j ** np.arange(90)
        x = np.tile(visits, 2) * np.repeat([1, -1], 90)
        throttle, music = blocks.throttle(8, RATE_HZ), self.make("music_reference", line)
        self.top.connect(blocks.vector_source_c(x, True), throttle, switched, music)
        self.listen("switch_framer", music, "results", finite_bearings, AZIMUTH_DEG, 1)

        wonky = {"phase_error_deg": 40, "throttle": True}
        source = self.make("array_source", ARRAY, [am.Emitter(AZIMUTH_DEG, 25)], RATE_HZ, **wonky)
        calibrator = self.make("calibrator", ARRAY, "cal.json", 2048, AZIMUTH_DEG, at_start=True)
        self.join(source, calibrator)
        music, found = self.estimate("", calibrator, truth=None), []
        music.subscribe(lambda r: found.extend(r.result.azimuth_deg[r.sample_index > 4096, 0]))
        self.probes["calibrator"] = lambda: found, AZIMUTH_DEG, 1

    def files(self):
        np.save("stored.npy", am.Scene(ARRAY, [STEADY], RATE_HZ).samples(5000))
        options = {"repeat": True, "throttle": True, "samp_rate": RATE_HZ}
        self.estimate("sigmf_source", self.make("sigmf_source", "stored.npy", ARRAY, **options))

    def pulses_and_radar(self):
        source = self.make("array_source", ARRAY, [PULSED], RATE_HZ, throttle=True)
        self.estimate("snapshot_framer", source, trigger="power")
        self.join(source, analyser := self.make("pulse_analyser", ARRAY, max_width_samples=4096))
        self.send(analyser, "words", listing := self.make("emitter_list"))
        self.send(listing, "emitters", self.make("emitter_table"))
        words = lambda message: am.words_from_pmt(message).azimuth_deg  # noqa: E731
        self.listen("pulse_analyser", analyser, "words", words, AZIMUTH_DEG, 2.5)
        self.listen("emitter_list", listing, "emitters", field("azimuth_deg"), AZIMUTH_DEG, 1)

        paced = {"frame_period_s": 0.2, "throttle": True}
        source = self.make("radar_source", RADAR, [(20, 0, 10)], 16, 64, **paced)
        self.join(source, detector := self.make("radar_detector", RADAR, 16, 64), ports=4)
        self.send(detector, "range_doppler", self.make("radar_display", RADAR))
        self.listen("radar_detector", detector, "targets", field("range_m"), 20, 0.5)

    def places(self):
        locator, shown = self.make("locator", interval_s=0.2), self.make("map_display")
        for seed, site in enumerate(SITES_DEG):
            where = ARRAY, [STEADY], [PLACE_DEG], site, RATE_HZ
            source = self.make("station_source", *where, seed=seed, throttle=True)
            tracker = self.make("bearing_tracker", station=f"site {seed}")
            self.send(self.estimate("", source, truth=None), "results", tracker)
            self.send(source, "position", tracker)
            self.send(tracker, "tracks", locator, shown)
        self.send(tracker, "tracks", self.make("bearing_feed", "feed"))
        self.send(locator, "fixes", shown)
        self.listen("locator", locator, "fixes", field("latitude_deg"), PLACE_DEG[0], 2e-3)
        Path("drive.nmea").write_text("$GPRMC,120000,A,5130.0,N,00007.0,W,20.0,90.0,010125,,\n")
        gps = self.make("gps_source", "drive.nmea")
        self.listen("gps_source", gps, "position", field("latitude_deg"), 51.5, 1e-6)

    def counts(self):
        return {label: len(values()) for label, (values, *_) in self.probes.items()}

    def see_progress(self, before, feed):
        """Waits until every block has given something more, and judges all that they have given."""

        def behind():
            feed()
            QtWidgets.QApplication.processEvents()
            errors = [block().error for _, block in self.made if "error" in vars(block())]
            assert not any(errors), errors
            now = self.counts()
            return [
                label
                for label in now
                if now[label] <= before.get(label, 0) and (label != "gps_source" or not now[label])
            ]

        try:
            wait_for(lambda: not behind(), poll_s=0.05)
        except AssertionError as error:
            raise AssertionError(f"nothing more from {behind()}") from error
        for label, (values, truth, tolerance) in self.probes.items():
            np.testing.assert_allclose(values(), truth, atol=tolerance, err_msg=label)


def field(name):
    return lambda message: from_pmt(message)[name]


def refuse_every_setter(rig):
    """As Companion wires a slider: an exception would leave the slot, and PyQt would abort."""
    window = QtWidgets.QWidget()
    slider = QtWidgets.QSlider(window)
    window.show()
    setters, silent = {}, []
    for name, block in rig.made:
        for method in dir(type(block())):
            if method.startswith("set_") and not hasattr(gr.basic_block, method):
                setters.setdefault((name, method), getattr(block(), method))
    for key, setter in setters.items():
        refused = partial(setter, *[math.inf] * len(inspect.signature(setter).parameters))
        slider.valueChanged.connect(lambda _, refused=refused: am.try_change(refused))
        slider.setValue(1 - slider.value())
        slider.valueChanged.disconnect()
        banner = window.findChild(QtWidgets.QLabel, BANNER)
        silent += [key] * (not banner.isVisible())
        banner.hide()
    assert not silent, silent
    return len(setters)


def resources():
    """Threads and descriptors, but for what Qt and other libraries keep for good."""
    threads = [t.name for t in threading.enumerate() if not t.name.startswith("Dummy")]
    opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    ours = [
        name for name in opened if "socket:" in name or "eventfd" in name or os.getcwd() in name
    ]
    return Counter(threads + ours)


def restarts(heimdall, feed):
    def never_started():
        rig = Rig(heimdall)
        return rig.made, rig.widgets

    def release(made, widgets):
        for widget in widgets:
            widget.deleteLater()
        widgets.clear()
        for _ in range(3):  # PyQt lets go of a slot one round after its widget
            QtCore.QCoreApplication.processEvents()
            QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
            gc.collect()
        alive = [name for name, block in made if block()]
        assert not alive, alive

    zmq.Frame(bytes(1 << 20), copy=False)  # starts the thread that pyzmq keeps
    before = resources()
    os.mkdir("unused")
    with contextlib.chdir("unused"):
        release(*never_started())
    rig = Rig(heimdall)
    gc.collect()
    rig.top.start()
    try:
        rig.see_progress({}, feed)
        calibration = Path("cal.json").stat().st_mtime_ns
        for step in ("unlock", "restart", "unlock", "refuse"):
            if step == "unlock":
                for _ in range(3):
                    rig.top.lock()
                    rig.top.unlock()
            elif step == "restart":
                rig.top.stop()
                rig.top.wait()
                gc.collect()
                rig.top.start()
            else:
                assert refuse_every_setter(rig) > 30
            gc.collect()
            rig.see_progress(rig.counts(), feed)
    finally:
        rig.top.stop()
        rig.top.wait()
    assert Path("cal.json").stat().st_mtime_ns == calibration
    assert len(am.open_recording("recorded").segments) >= 4  # a gap for each break with samples
    check_files(rig)
    made, widgets = rig.made, rig.widgets
    del rig
    release(made, widgets)
    with contextlib.suppress(AssertionError):
        wait_for(lambda: feed() or not resources() - before, poll_s=0.1)  # the mock's end too
    assert not resources() - before, resources() - before


def check_files(rig):
    rows = list(csv.DictReader(Path("bearings.csv").read_text().splitlines()))
    logged = [float(row["azimuth_deg"]) for row in rows]
    np.testing.assert_allclose(logged, rig.probes["music_reference"][0](), atol=1e-3)
    recording = am.open_recording("recorded")
    for chunk in recording.chunks():  # a break that is not marked would show as a jump in phase
        tone = chunk.samples[0] * np.exp(-2j * np.pi * TONE_HZ / RATE_HZ * np.arange(len(chunk)))
        assert not len(chunk) or abs(tone.mean()) > 0.95 * np.abs(tone).mean()


def until_signalled(heimdall, feed):
    rig, told = Rig(heimdall), []

    def tell():
        feed()
        if not told and all(rig.counts().values()):
            told.append(print("running", flush=True))

    try:
        am.run(rig.top, until=tell)
    finally:
        check_files(rig)
        print("whole", flush=True)


if __name__ == "__main__":
    pace.STEP_S = 0.1  # so many sources at their usual pace would keep Python busy
    sys.setswitchinterval(0.1)  # each thread that waits for Python's lock wakes this often
    gc.freeze()  # so that a collection need not search all that was imported
    application = QtWidgets.QApplication([])
    frame = am.Scene(ARRAY, [am.Emitter(AZIMUTH_DEG, 20)], KRAKEN_RATE_HZ).samples(1000)
    with MockHeimdall(freq_hz=int(ARRAY.freq_hz)) as mock:
        {"restarts": restarts, "signal": until_signalled}[sys.argv[1]](
            mock, lambda: mock.send(frame)
        )
