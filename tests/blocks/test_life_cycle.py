"""Every block, present and future, through all that can happen to a flowgraph."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from flowgraphs import DEADLINE_S, run_script
from scenes import ROOT

PROGRAM = Path(__file__).with_name("every_block.py")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")


def test_unlock_restart_collection_and_refused_values(tmp_path):
    done = run_script(PROGRAM, "restarts", cwd=tmp_path, timeout_s=4 * DEADLINE_S)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


def test_a_signal_stops_it_with_its_files_whole(tmp_path):
    """Ctrl-C takes the same path, and test_guest sends it to smaller flowgraphs."""
    command = [sys.executable, PROGRAM, "signal"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "running\n" in process.stdout
            process.send_signal(signal.SIGTERM)
            assert process.communicate(timeout=DEADLINE_S)[0].endswith("whole\n")
            assert process.returncode == 143
        finally:
            process.kill()
