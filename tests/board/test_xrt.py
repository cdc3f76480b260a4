"""The xrt back end in a real server, on a stand-in for XRT that runs the movers and the graph."""

import fcntl
import importlib.util
import os
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic import _aie, backends
from gnuradio.aiemusic.backends import Refusal
from gnuradio.aiemusic.backends.job import Job
from gnuradio.aiemusic.link.client import Client
from gnuradio.aiemusic.link.errors import LinkError
from gnuradio.aiemusic.tools.aie.link_file import link_file
from gnuradio.aiemusic.tools.aie.profile import example_array
from scenes import ROOT, snapshots
from servers import DEADLINE_S, JOB, ServerProcess, assert_true, stream, wait_for

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("gnuradio.aiemusic._xrt"), reason="built without XRT"
)
PROGRAMS = {
    "installed": ("-m", "gnuradio.aiemusic"),
    "2.18": (Path(__file__).parent / "stand_in" / "newer_xrt.py",),
}


@pytest.fixture(scope="session")
def stand_in():
    """The environment in which XRT's library is the stand-in."""
    build = ROOT / "build"
    with open(build / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["cmake", "--build", build / "dev", "-t", "xrt_stand_in"], check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(build / "dev" / "stand_in")}


class Bench:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def xclbin(self, interface="plio", design="line_8x128", name=None, **quirks):
        settings = {"design": design} | quirks
        link = link_file(_aie.Design(design).layout, "ADC" if interface == "fabric" else None)
        link = "gmio=1" if interface == "gmio" else link
        self.path = self.folder / (name or f"music_{interface}_{design}.xclbin")
        self.path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()) + link)
        self.stall = Path(f"{self.path}.stall")

    def serve(self, release="installed", timeout_s=DEADLINE_S):
        options = "--option", f"xclbin={self.path}", "--option", f"timeout_s={timeout_s}"
        program = *PROGRAMS[release], "serve"
        return ServerProcess("--backend", "xrt", *options, program=program, env=self.env)

    def run(self, *words):
        command = [sys.executable, *PROGRAMS["installed"], *words]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120
        )

    def refusal(self, *options):
        words = [word for option in options for word in ("--option", option)]
        done = self.run("serve", "--backend", "xrt", "--bind", "tcp://127.0.0.1:0", *words)
        assert (done.returncode, done.stdout) == (1, "")
        assert "Traceback" not in done.stderr
        return done.stderr

    @property
    def calls(self):
        return Path(f"{self.path}.log").read_text().splitlines()


@pytest.fixture
def bench(tmp_path, stand_in):
    return Bench(tmp_path, stand_in)


def estimate(server, x, job=JOB):
    with Client(server.endpoint, job, DEADLINE_S) as client:
        return client.estimate(x)


@pytest.mark.parametrize(
    ("release", "interface", "design", "elements"),
    [
        ("installed", "plio", "line_8x128", 8),
        ("installed", "gmio", "table_8x128", 5),
        ("2.18", "plio", "table_4x128", 3),
        ("2.18", "gmio", "line_4x128", 4),
    ],
)
def test_it_gives_the_truth_and_every_bit_that_the_emulator_gives(
    bench, release, interface, design, elements
):
    bench.xclbin(interface, design)
    emulator = backends.load("emulator")
    with bench.serve(release) as server:
        # Each call retunes the graph. The sizes straddle a group and a chunk.
        for batch, samples, spacing, rule in (
            (1, 128, 0.5, 2),
            (9, 1100, 0.4, "auto"),
            (129, 100, 0.3, "threshold"),
        ):
            array = example_array(design.partition("_")[0], elements, spacing)
            true_deg = np.linspace(-50, -20, batch)[:, None] + [0, 65]
            x, job = (
                snapshots(array, true_deg, 50, samples=samples),
                Job(array, samples, am.Settings(rule)),
            )
            result, timing = estimate(server, x, job)
            np.testing.assert_allclose(result.azimuth_deg[:, :2], true_deg, atol=0.2)
            due = replace(emulator.open(job)(x).result, backend=np.full(batch, "xrt"))
            for field in fields(result):
                np.testing.assert_array_equal(getattr(result, field.name), getattr(due, field.name))
            assert timing.label == "measured"
            assert timing.per_snapshot_s > 0
        with pytest.raises(
            Refusal, match=r"9 elements in use. It serves .* of up to [48] elements"
        ):
            estimate(server, np.ones((1, 9, 128), np.complex64), Job(am.Array.ula(9)))
    assert not {"update while running", "end", "run 0"} & set(bench.calls)


def test_a_batch_is_one_run_with_three_chunks_queued_at_every_port(bench):
    bench.xclbin()
    script = """
from gnuradio.aiemusic import _aie, backends
from servers import JOB, assert_true, stream
assert_true(backends.load("xrt", timeout_s=60).open(JOB)(stream(700)).result.azimuth_deg)
"""
    env = bench.env | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], cwd=bench.folder, env=env, check=True)
    runs = [int(call.split()[1]) for call in bench.calls if call.startswith("run")]
    assert runs[1:] == [88]  # after the self-test
    for port in "snapshot_0", "snapshot_7", "record", "vectors", "spectrum":
        moves = [call.split() for call in bench.calls if call.startswith(f"move {port} ")][1:]
        buffers, ahead = [move[2] for move in moves], [int(move[-1]) for move in moves]
        assert (len(set(buffers)), buffers[4:]) == (4, buffers[:2])
        # The stand-in's outputs come as soon as its inputs go, so no queue may run dry.
        assert ahead == [0, 1, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("release", "interface"), [("installed", "plio"), ("installed", "gmio"), ("2.18", "gmio")]
)
def test_a_stall_times_out_and_names_the_port_and_service_resumes(bench, release, interface):
    def answers():
        try:
            result = estimate(server, stream(8, 50)).result
        except LinkError:
            return False
        assert_true(result.azimuth_deg, 50)
        return True

    bench.xclbin(interface, stall_run=2)
    with bench.serve(release, timeout_s=2) as server:
        bench.stall.touch()
        for _ in range(2):
            with pytest.raises(LinkError, match="timed out after 2000 ms, waiting for snapshot_0"):
                estimate(server, stream(8))
        assert bench.calls.count("run 1") == 1
        bench.stall.unlink()
        wait_for(answers)
        # Nor does a thread that is stuck in XRT keep the server from ending.
        bench.stall.touch()
        assert not answers()
        server.process.terminate()
        assert server.process.wait(DEADLINE_S) == 0


def test_after_an_error_from_xrt_nothing_more_is_sent_to_the_graph(bench):
    bench.xclbin(fail_run=2)
    with bench.serve() as server:
        for _ in range(2):
            with pytest.raises(LinkError, match=r"XRT failed at snapshot_0: .* Reboot the board"):
                estimate(server, stream(8))
    assert bench.calls.count("run 1") == 1


@pytest.mark.parametrize(
    ("design", "complaint"),
    [
        ({"stale_groups": 1}, "bearings in the self-test are wrong"),
        ({"design": "line_4x128"}, "does not work as a plio_line_8x128 design"),
        ({"design": "table_8x128"}, "takes 13312 bytes, not 512"),
        ({"interface": "gmio"}, "No compute units matching 'feed:{feed_snapshot_0}'"),
    ],
    ids=["left-over input", "other elements", "other search", "other interface"],
)
def test_a_design_that_is_not_what_its_name_says_is_not_served(bench, design, complaint):
    bench.xclbin(name="music_plio_line_8x128.xclbin", **design)
    assert complaint in bench.refusal("timeout_s=3")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"device": "1"}, "no device 1 was found by XRT"),
        ({"device": "first"}, "device must be a number from 0 to 255"),
        ({"timeout_s": "nan"}, "timeout_s must be a number"),
        ({}, "has 0 files named music_*.xclbin"),
        ({"xclbin": "absent.xclbin"}, "there is no file absent.xclbin"),
        ({"xclbin": "a.xclbin"}, "must give its interface and shape"),
        ({"xclbin": "plio_line_5x128.xclbin"}, "cannot be built in that shape"),
    ],
    ids=str,
)
def test_bad_options_are_named(bench, options, complaint):
    bench.xclbin(name="a.xclbin")
    bench.xclbin(name="plio_line_5x128.xclbin")
    assert complaint in bench.refusal(*(f"{key}={value}" for key, value in options.items()))


@pytest.mark.skipif(
    any(Path("/sys/module").glob("[xz]ocl")), reason="this machine has XRT's driver"
)
def test_with_the_real_library_and_no_device_serve_says_so(tmp_path):
    assert "no device 0 was found by XRT" in Bench(tmp_path, None).refusal()


def test_without_xrt_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gnuradio.aiemusic._xrt", None)
    monkeypatch.delattr(am, "_xrt", raising=False)
    with pytest.raises(RuntimeError, match=r"no device can be opened.* Install libxrt-dev"):
        backends.load("xrt")


def test_hil_passes_on_the_board_itself(bench):
    bench.xclbin()
    done = bench.run("hil", "--endpoint", "xrt", "--batches", "2", "--batch-size", "8")
    assert done.returncode == 0, done.stderr
    assert "xrt back end" in done.stdout
    assert "ns per snapshot, measured" in done.stdout


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ("cint16_8x128", "--batch-size 8"),
        ("band_8x128", "--front-end band"),
        ("bank_64x1024", "--front-end bank"),
    ],
)
def test_hil_passes_on_each_front_end(bench, design, words):
    bench.xclbin(design=design)
    done = bench.run("hil", "--endpoint", "xrt", "--batches", "2", *words.split())
    assert done.returncode == 0, done.stderr
    assert "measured" in done.stdout
    assert "PASSED" in done.stdout


def test_a_channeliser_takes_its_samples_from_the_fabric(bench):
    bench.xclbin("fabric", "bank_64x128")
    array, n = am.Array.ula(8, freq_hz=1e9), np.arange(2 * 8192)
    for antenna in range(8):  # a tone of half full scale, which turns from -20 to 35 degrees
        turns = antenna / 2 * (1 + 0.1 / 4) * np.sin(np.radians(np.where(n < 8192, -20, 35)))
        tone = 16384 * np.exp(2j * np.pi * (n / 4 + turns))
        np.rint(tone.view(float)).astype(np.int16).tofile(f"{bench.path}.ADC_{antenna}")
    script = f"""
from gnuradio import aiemusic as am
from gnuradio.aiemusic.backends.graph_bank import GraphChanneliser
bank = GraphChanneliser(am.Music(am.Array(**{array.to_dict()}), 1), 1e8, endpoint="xrt")
found = bank.receive(2, 8192)
row = found.subband == 48
print(*found.result.azimuth_deg[row, 0], *found.result.power_db[row, 0])
bank.estimate(bank.music.array.steering([0]).T.repeat(8192, 1)[None])
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=bench.folder,
        env=bench.env,
        capture_output=True,
        text=True,
    )
    assert list(map(float, done.stdout.split())) == pytest.approx([-20, 35, -6.02, -6.02], abs=0.01)
    assert "takes its samples from the fabric" in done.stderr
    assert not [call for call in bench.calls if call.startswith("move antenna")]
