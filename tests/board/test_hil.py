"""The hil verb over every kind of endpoint, and against answers that are wrong."""

import re

import numpy as np
import pytest
from amd_mock import RESPONSE_BYTES, Board
from gnuradio.aiemusic.backends.emulator import EmulatorBackend
from gnuradio.aiemusic.cli.main import main
from gnuradio.aiemusic.link.client import Client
from matplotlib.image import imread
from servers import DEADLINE_S, Port, ServerProcess


@pytest.fixture
def hil(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        small = "--batches", 2, "--batch-size", 12, "--timeout-s", DEADLINE_S
        return main(["hil", *map(str, (*small, *words))]), "".join(capsys.readouterr())

    return run


def red_pixels(path):
    """In the upper panel, where the bearings are."""
    red, green = imread(path)[:350, :, :2].transpose(2, 0, 1)
    return np.count_nonzero((red > 0.75) & (green < 0.25))


def test_by_default_it_runs_the_emulator_and_calls_the_time_modelled(hil):
    status, said = hil()
    assert status == 0
    assert "emulator back end): 24 snapshots" in said
    assert "ns per snapshot, modelled" in said
    assert float(re.search(r"against the truth: (\S+) deg", said)[1]) < 0.1
    assert red_pixels("aiemusic-hil.png") == 0


@pytest.mark.parametrize(("elements", "sources"), [(4, 3), (8, 7), (16, 1), (16, 15)])
def test_other_shapes_and_counts(hil, elements, sources):
    status, said = hil("--elements", elements, "--sources", sources)
    assert status == 0, said


@pytest.mark.parametrize(
    ("protocol", "backend", "label"),
    [("zmq", "cpu", "measured"), ("amd", "emulator", "modelled")],
)
def test_a_real_server_passes_over_both_protocols(hil, protocol, backend, label):
    with ServerProcess("--protocol", protocol, "--backend", backend) as server:
        status, said = hil(
            "--endpoint", server.amd_endpoint if protocol == "amd" else server.endpoint
        )
    assert status == 0, said
    assert f"ns per snapshot, {label}" in said


@pytest.mark.parametrize("sources", [1, 7])
def test_amds_board_program_passes(hil, sources):
    with Port() as port, Board(port.port) as board:
        status, said = hil("--endpoint", port.amd_endpoint, "--sources", sources)
    assert (status, board.faults, board.batches) == (0, [], [12, 12]), said
    assert "976 ns per snapshot, measured" in said


def test_an_amd_board_that_mirrors_its_spectra_fails(hil):
    def mirror(replies):
        frames = np.frombuffer(replies, "<u8").reshape(-1, RESPONSE_BYTES // 8).copy()
        frames[:, 8:264] = frames[:, 263:7:-1]
        return frames.tobytes()

    with Port() as port, Board(port.port) as board:
        board.tamper = mirror
        status, said = hil("--endpoint", port.amd_endpoint)
    assert status == 1
    assert "FAILED" in said


def one_bearing_off(result):
    result.azimuth_deg[5, 1] += 0.03


def one_bearing_lost(result):
    result.azimuth_deg[5, 1], result.num_sources[5] = np.nan, 1


def one_bin_off(result):
    result.spectrum[5, 200] -= 1e-3


def two_snapshots_swapped(result):
    result[[5, 6]] = result[[6, 5]]


@pytest.mark.parametrize(
    ("spoil", "line"),
    [
        (one_bearing_off, "bearings.* worst 0.03 deg; 1 past"),
        (one_bearing_lost, "bearings.* 1 with values missing or extra; 1 past"),
        (one_bin_off, "spectra.* worst 0.001; 1 past"),
        (two_snapshots_swapped, "spectra.*; 2 past"),
    ],
)
def test_a_single_wrong_answer_fails_the_run(hil, monkeypatch, spoil, line):
    estimate = Client.estimate
    faults = iter([lambda result: None, spoil])

    def spoiled(client, x):
        answer = estimate(client, x)
        next(faults)(answer.result)
        return answer

    monkeypatch.setattr(Client, "estimate", spoiled)
    status, said = hil("--endpoint", "cpu")
    assert status == 1
    assert re.search(line + ".*the first in snapshot 17", said), said
    assert "FAILED" in said
    assert red_pixels("aiemusic-hil.png") > 0


@pytest.mark.parametrize("scheme", ["tcp", "amd"])
def test_it_never_falls_back(hil, tmp_path, scheme):
    with Port() as port:
        status, said = hil("--endpoint", f"{scheme}://127.0.0.1:{port.port}", "--timeout-s", 0.2)
    assert status == 1
    assert f"127.0.0.1:{port.port}" in said
    assert "PASSED" not in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--elements", 17], "17 elements in use"),
        (["--sources", 8], "--sources must be a whole number from 1 to 7"),
        (["--batches", 0], "--batches must be"),
        (["--endpoint", "cpu,emulator"], "give one endpoint"),
        (["--plot", "a.doc"], "--plot takes a name such as"),
        (["--plot", "absent/a.png"], "absent does not exist"),
    ],
    ids=str,
)
def test_bad_options_are_named(hil, words, complaint):
    status, said = hil(*words)
    assert status == 1
    assert complaint in said


@pytest.mark.parametrize(
    "words",
    [
        "--endpoint emulator:cint16_8x128",
        "--circle --elements 5",
        "--front-end band",
        "--front-end bank",
    ],
)
def test_front_ends_and_circles_pass_on_the_emulator(hil, words):
    status, said = hil(*words.split())
    assert status == 0, said
    assert "modelled" in said


def test_a_front_end_whose_answer_is_wrong_fails(hil, monkeypatch):
    right = EmulatorBackend.run

    def run(*arguments):
        outputs, seconds = right(*arguments)
        return [1.01 * port for port in outputs], seconds

    monkeypatch.setattr(EmulatorBackend, "run", run)
    status, said = hil("--front-end", "band")
    assert (status, said.split()[-1]) == (1, "FAILED")
