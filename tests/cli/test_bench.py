"""The benchmark checks its bearings and reports what it measured. No time is asserted."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from gnuradio.aiemusic.tools.bench import charts, estimator


def test_it_writes_a_table_json_and_a_plot(tmp_path):
    command = [sys.executable, "-m", "gnuradio.aiemusic", "bench", "--only", "accuracy"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, check=True)
    figures = json.loads((tmp_path / "aiemusic-bench.json").read_text())
    assert figures["machine"]["simd_target"] in done.stdout and "RMSE/bound" in done.stdout
    assert (tmp_path / "aiemusic-bench.png").read_bytes().startswith(b"\x89PNG")
    for row in figures["accuracy"][1:]:
        assert 0.9 < row["rmse_deg"] / row["bound_deg"] < 1.1
    assert figures["accuracy"][-1]["numpy_rmse_deg"] > 10 * figures["accuracy"][-1]["rmse_deg"]


def test_the_estimator_part_runs_and_sees_numpy_go_blind_beside_the_jammer(monkeypatch, tmp_path):
    small = [tuple(replace(case, batch=128) for case in group) for group in estimator.GROUPS[:-3]]
    monkeypatch.setattr(estimator, "GROUPS", small)
    monkeypatch.setattr(estimator, "LARGE_BATCH", 256)
    figures = estimator.measure(seconds=0)
    blind = [case["name"] for case in figures["cases"] if case["numpy_right"] < 0.5]
    assert blind == ["100 dB jammer"] and all(case["right"] >= 0.99 for case in figures["cases"])
    assert "NumPy right in" in "".join(estimator.table(figures))
    machine = {"cpu": "any", "simd_target": "any"}
    assert charts.save({"estimator": figures, "machine": machine}, tmp_path / "speed.png")


def test_wrong_bearings_stop_it(monkeypatch):
    x, truth = estimator.scene(estimator.LINE, 128)
    monkeypatch.setattr(estimator, "scene", lambda *_, **__: (x, truth + 3))
    with pytest.raises(RuntimeError, match="bearings were right in 0%"):
        estimator.compare(estimator.GROUPS[0][:1], 0)
