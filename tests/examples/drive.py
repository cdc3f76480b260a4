"""Runs a generated Qt script through its own main(), and closes its window as a user would.

usage: drive.py SCRIPT SECONDS CHANGES [the script's arguments]

After SECONDS of stream it makes the CHANGES (JSON, variable to value) as sliders do, and waits
as long again. Each MUSIC block's reports go to reports.pickle, by the block's name, and so do
a survey's emitters.
"""

import json
import pickle
import runpy
import sys
from pathlib import Path

from gnuradio import aiemusic as am
from PyQt5 import QtCore

script, seconds, changes = Path(sys.argv[1]), float(sys.argv[2]), json.loads(sys.argv[3])
del sys.argv[1:4]
generated = runpy.run_path(str(script))
main = generated["main"]  # under this name, a block's error sets the exit status
collectors, surveys = {}, {}


class Watched(generated[script.stem]):
    def __init__(self, **parameters):
        super().__init__(**parameters)
        for name, block in vars(self).items():
            if hasattr(block, "subscribe"):
                block.subscribe(collectors.setdefault(name, []).append)
            elif isinstance(block, am.survey):
                surveys[name] = block
        self.due_s = seconds
        self.poller = QtCore.QTimer(self, timeout=self.poll)
        self.poller.start(50)

    def poll(self):
        heard_s = (max((e.last_ns for e in s.emitters), default=0) / 1e9 for s in surveys.values())
        if min([*map(elapsed_s, collectors.values()), *heard_s]) < self.due_s:
            return
        if not changes:
            self.poller.stop()
            self.close()
        while changes:
            name, value = changes.popitem()
            getattr(self, f"set_{name}")(value)
            self.due_s = self.source.nitems_written(0) / self.samp_rate + seconds


def elapsed_s(reports):
    parts = [part for part in list(reports) if len(part)]
    return parts[-1].time_s[-1] - parts[0].time_s[0] if parts else 0


main(top_block_cls=Watched)
found = {name: am.Report.concatenate(parts) for name, parts in collectors.items()}
found |= {name: survey.emitters for name, survey in surveys.items()}
Path("reports.pickle").write_bytes(pickle.dumps(found))
