"""The golden verb, on files laid out as AMD's two simulators write them."""

import numpy as np
import pytest
from gnuradio.aiemusic.cli.main import main
from gnuradio.aiemusic.tools.aie import plio_text

OPTIONS = "--elements", "4", "--samples", "16", "--bins", "8"
INTERVAL_PS = 8_000_000


def as_simulated(path, iterations, timed):
    """Times change their unit from line to line, and every line of numbers ends in a space."""
    lines = []
    for iteration, words in enumerate(np.loadtxt(path).reshape(iterations, -1, 2)):
        for i, word in enumerate(words):
            ps = 32_956_800 + iteration * INTERVAL_PS + 1600 * i
            lines += [f"T {ps} ps" if ps % 1000 else f"T {ps // 1000} ns"] * timed
            lines += ["TLAST"] * (i == len(words) - 1) + ["{:.9e} {:.9e} ".format(*word)]
    path.write_text("\n".join(lines) + "\n")


def simulate(folder, bench="graph", timed=True):
    assert main(["golden", "write", str(folder), "--bench", bench, *OPTIONS]) == 0
    iterations = int((folder / "data" / "run.txt").read_text().split()[0])
    for path in (folder / "expected").iterdir():
        as_simulated(path, iterations, timed)
    return folder / "expected"


def check(capsys, folder, bench="graph"):
    status = main(["golden", "check", str(folder), "--bench", bench, *OPTIONS])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize(("bench", "timed"), [("graph", True), ("graph", False), ("qr", True)])
def test_right_output_passes_and_its_times_give_the_rate(tmp_path, capsys, bench, timed):
    status, said = check(capsys, simulate(tmp_path, bench, timed), bench)
    assert status == 0
    assert "PASSED" in said
    assert ("1,000 ns, or 1,250 cycles, a snapshot, simulated" in said) == timed


def test_faulty_output_fails_with_its_cause(tmp_path, capsys):
    path = simulate(tmp_path) / "spectrum.txt"
    good = path.read_text().splitlines()
    for lines, cause in [
        ([good[0], "0.123 0.5", *good[2:]], "spectrum is off by"),
        ([good[0], "-nan inf", *good[2:]], "not finite"),
        ([*good[:-1], good[-1].split()[0]], "values, where"),
        ([], "spectrum: 0 values"),
        (good + good[:2], "values, where"),
        ([*good[:2], "TIMEOUT", *good[2:]], "spectrum.txt, line 3: expected numbers"),
    ]:
        path.write_text("\n".join(lines))
        status, said = check(capsys, path.parent)
        assert status == 1
        assert cause in said
        assert "PASSED" not in said
    path.unlink()
    assert "lacks spectrum.txt" in check(capsys, path.parent)[1]


def test_reader_takes_every_unit_and_word_width(tmp_path):
    path = tmp_path / "port.txt"
    path.write_bytes(b"T 1500 ps\r\n1 2 3 4 \r\n\r\nT 2 us\r\nTLAST\r\n5\r\nT 3 ms\n-6e-1 7\n")
    values, times_s = plio_text.read(path)
    assert values.tolist() == [1, 2, 3, 4, 5, -0.6, 7]
    np.testing.assert_allclose(times_s, [1.5e-9] * 4 + [2e-6, 3e-3, 3e-3])
