"""Every stage and the whole graph on the golden files, under the sanitizers."""

import itertools
from functools import cache

import numpy as np
import pytest
from gnuradio.aiemusic.backends.ports import record_fields
from gnuradio.aiemusic.tools.aie.compare import mismatches
from gnuradio.aiemusic.tools.aie.golden import BENCHES, Golden

golden_for = cache(Golden)
HARSHEST = (1, 0, 2**-12)  # denormals flushed, products rounded twice, the coarsest invsqrt
OUTPUT = "emulator_output/data"


def simulate(sanitized, golden, bench, folder, arithmetic=HARSHEST):
    done = sanitized("benches", bench, golden.model.size, *arithmetic, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return mismatches(golden, bench, folder / OUTPUT)


@pytest.mark.parametrize("bench", BENCHES)
@pytest.mark.parametrize("elements", [4, 8, 16])
def test_bench_matches_the_oracle(sanitized, tmp_path, elements, bench):
    golden = golden_for(elements)
    golden.write(bench, tmp_path)
    assert simulate(sanitized, golden, bench, tmp_path) == []


@pytest.mark.parametrize("arithmetic", itertools.product([0, 1], [0, 1], [0, 2**-12]), ids=str)
def test_graph_under_each_unknown_of_the_arithmetic(sanitized, tmp_path, arithmetic):
    golden_for(8).write("graph", tmp_path)
    assert simulate(sanitized, golden_for(8), "graph", tmp_path, arithmetic) == []


@pytest.mark.parametrize(("rule", "spacing"), [("threshold", 0.5), (1, 0.3)])
def test_graph_under_other_run_time_parameters(sanitized, tmp_path, rule, spacing):
    golden = Golden(8, num_sources=rule, spacing_wavelengths=spacing)
    golden.write("graph", tmp_path)
    assert simulate(sanitized, golden, "graph", tmp_path) == []


def test_golden_scenes_hold_what_their_names_say():
    golden = golden_for(8)
    record = record_fields(golden.wires["record search"], 8)
    row = {name: i for i, name in enumerate(golden.scenes)}
    counts = {f"{k} sources": k for k in range(8)}
    counts |= {"close pair": 2, "endfire left": 1, "jammer 80 dB up": 2, "noise-free pair": 2}
    assert {name: record["kept"][row[name]].sum() for name in counts} == counts
    assert record["position"][row["close pair"], :2] == pytest.approx(
        np.sin(np.radians([10, 13])) / 2, abs=1e-3
    )
    for name, firm in (("faint source", 0), ("faint beside strong", 1)):
        assert (record["firm"][row[name]], record["kept"][row[name]].sum()) == (firm, firm + 1)
    assert np.flatnonzero(record["dead"][row["dead antenna"]]).tolist() == [2]
    assert np.flatnonzero(record["duplicate"][row["duplicated channel"]]).tolist() == [2]


@pytest.mark.parametrize("bench", BENCHES)
def test_comparison_passes_the_expected_files_and_fails_each_when_spoiled(tmp_path, bench):
    golden = golden_for(4)
    golden.write(bench, tmp_path)
    expected = tmp_path / "expected"
    assert mismatches(golden, bench, expected) == []
    for port in BENCHES[bench].outputs:
        path = expected / f"{port.name}.txt"
        good = np.loadtxt(path)
        for spoiled in (good * 1.001, good[:-1], np.where(good == good.max(), np.nan, good)[::-1]):
            np.savetxt(path, spoiled)
            found = mismatches(golden, bench, expected)
            assert found
            assert all(line.startswith(port.name) for line in found)
        np.savetxt(path, good)


def test_a_large_jacobi_residual_is_flagged_as_a_poor_fit(sanitized, tmp_path):
    golden = Golden(8)
    good = list(golden.scenes).index("2 sources")
    record_fields(golden.wires["record lags"], 8)["residual"][good] = 1e-3
    golden.write("search", tmp_path)
    found = simulate(sanitized, golden, "search", tmp_path)
    assert "out_0, 2 sources: poor_fit is off by 1" in found
