"""The ESM example, in its window, against the scene that it simulates."""

import pickle

import numpy as np
import pytest
from flowgraphs import run_script
from playing import script_of

DRIVER = """
import pickle, runpy, sys
from PyQt5 import QtCore

generated = runpy.run_path(sys.argv.pop())
main, seen = generated["main"], {}

class Watched(generated["radar_pulses"]):
    def __init__(self):
        super().__init__()
        self.poller = QtCore.QTimer(self, timeout=self.poll)
        self.poller.start(100)

    def poll(self):
        widget = self.table.widget
        if max((row.last_ns for row in widget.emitters.values()), default=0) > 5.2e9:
            self.poller.stop()
            self.table.refresh()
            cells = range(widget.table.rowCount()), range(widget.table.columnCount())
            seen["cells"] = [[widget.table.item(r, c).text() for c in cells[1]] for r in cells[0]]
            seen["rows"], seen["words"] = list(widget.emitters.values()), widget.words
            seen["sent"] = self.source.scene.pulses(7_000_000)
            self.grab().save("window.png")
            self.close()

main(top_block_cls=Watched)
pickle.dump(seen, open("seen.pickle", "wb"))
"""


def test_the_table_shows_the_four_radars_and_the_jammer(tmp_path):
    (tmp_path / "drive.py").write_text(DRIVER)
    done = run_script(tmp_path / "drive.py", script_of("3_radar_pulses"))
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    seen = pickle.loads((tmp_path / "seen.pickle").read_bytes())

    rows = sorted(seen["rows"], key=lambda row: row.azimuth_deg)
    assert [row.azimuth_deg for row in rows] == pytest.approx([-50, -20, -19, 10, 35], abs=0.1)
    scanning, staggered, neighbour, jammer, agile = rows
    assert (jammer.kind, jammer.power_db) == ("steady", pytest.approx(40, abs=0.5))
    assert scanning.scan_period_s == pytest.approx(1.5, rel=0.01)
    assert staggered.levels_s == pytest.approx((4.8e-3, 7e-3, 5.8e-3), rel=1e-3)
    assert (agile.freq_low_hz, agile.freq_high_hz) == pytest.approx((2999.6e6, 3000.4e6), abs=1e3)
    assert (agile.interval_kind, agile.interval_s) == ("jittered", pytest.approx(0.01, rel=0.01))
    cells = next(row for row in seen["cells"] if row[0] == f"E{neighbour.emitter} pulsed")
    assert cells[2:7] == ["3000.300 MHz", "50 kHz", cells[4], "20 µs", "3.7 ms, steady"]

    words, sent = seen["words"], seen["sent"]
    first, last = words.sample_index[[0, -1]]
    sent = sent[(sent.sample_index >= first) & (sent.sample_index <= last)]
    identity = np.array([row.emitter for row in (jammer, staggered, neighbour, agile, scanning)])
    right = np.abs(sent.sample_index[:, None] - words.sample_index) <= 3
    right &= identity[sent.emitter, None] == words.emitter
    assert len(sent) > 2000 and right.any(axis=1).mean() > 0.99 and right.any(axis=0).mean() > 0.99
