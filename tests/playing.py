"""Compiles a flowgraph file, runs it in its window, and judges what it found."""

import json
import pickle
import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from flowgraphs import compile_grc, run_script
from scenes import ROOT

DRIVER = ROOT / "tests/examples/drive.py"


@cache
def _compiled(grc_file):
    folder = TemporaryDirectory()
    return compile_grc(grc_file, folder.name), folder


def script_of(grc_file):
    """The generated script. A bare name is looked for in examples/."""
    return _compiled(ROOT / "examples" / Path(grc_file).with_suffix(".grc"))[0]


def play(folder, grc_file, seconds, *args, **changes):
    """Each MUSIC block's reports by its name; see the driver."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
        script = script_of(grc_file)
        done = run_script(DRIVER, script, seconds, json.dumps(changes), *args, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    # A block's warning starts with its name. An example should give a newcomer none.
    assert not re.findall(r"^[a-z_]+: .*|.*:warn.*|Traceback", done.stderr, re.M)
    return pickle.loads((folder / "reports.pickle").read_bytes())


def share_right(report, truth_deg, within_deg):
    """Of the snapshots, those with these bearings and no others."""
    truth_deg = np.sort(np.atleast_2d(truth_deg))
    count = truth_deg.shape[1]
    errors = np.abs(report.result.azimuth_deg[:, :count] - truth_deg)
    return np.mean((errors < within_deg).all(axis=1) & (report.result.num_sources == count))
