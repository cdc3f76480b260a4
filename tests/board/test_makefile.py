"""aie_design/Makefile: for real under emulation, and with stand-ins that only record for Vitis."""

import json
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from gnuradio.aiemusic.link.xrt import DESIGN_NAME
from gnuradio.aiemusic.tools.aie.front_ends import FRONT_ENDS
from gnuradio.aiemusic.tools.aie.golden import BENCHES
from scenes import ROOT

DESIGN = ROOT / "aie_design"
SMALL = "ELEMENTS=4", "SAMPLES=16", "SEARCH=table"
VITIS_VARIABLES = "PLATFORM", "PLATFORM_REPO_PATHS", "XILINX_VITIS", "ROOTFS", "IMAGE", "MAKEFLAGS"
VITIS_VARIABLES += "SYSROOT", "SDKTARGETSYSROOT", "CXX"

# v++ insists that its input files exist. A simulator copies what is expected, unless told not to.
TOOL = """#!/usr/bin/env python3
import json, os, pathlib, shutil, sys
name, words = pathlib.Path(sys.argv[0]).name, " ".join(sys.argv[1:])
with open({log!r}, "a") as log:
    print(json.dumps([name, *sys.argv[1:]]), file=log)
parts = words.replace("=", " ").split()
for before, part in zip(["", *parts], parts):
    if before in ("--output", "--aie.output-archive"):
        pathlib.Path(part).touch()
    elif part.endswith((".cpp", ".cfg", ".xpfm", ".xo", ".a", ".xsa", ".ext4", "Image", "-board")):
        os.stat(part)
os.stat("data/run.txt")
if name != "v++" and "SILENT" not in os.environ:
    shutil.copytree("../golden/expected", name + "_output/data")
"""


@pytest.fixture
def make(tmp_path):
    """On a copy of the design, since the checkout's path may have spaces, which make cannot."""
    design = shutil.copytree(DESIGN, tmp_path / "aie_design")
    clean = {key: value for key, value in os.environ.items() if key not in VITIS_VARIABLES}

    def run(*words, **env):
        command = [shutil.which("make"), "-C", design, *words]
        done = subprocess.run(command, env=clean | env, capture_output=True, text=True, timeout=500)
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "run").symlink_to(ROOT / "run")
    return run


@pytest.fixture
def vitis(make, tmp_path):
    """Runs make with the stand-ins, and also gives the commands that they were given."""
    log, base = tmp_path / "log", "xilinx_vck190_base_202510_1"
    for name in "v++", "x86simulator", "aiesimulator":
        (tmp_path / name).write_text(TOOL.format(log=str(log)))
        (tmp_path / name).chmod(0o755)
    (tmp_path / base).mkdir()
    files = {"ROOTFS": tmp_path / "rootfs.ext4", "IMAGE": tmp_path / "Image"}
    for path in *files.values(), tmp_path / base / f"{base}.xpfm":
        path.touch()

    def run(*words, **env):
        log.write_text("")
        env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PLATFORM_REPO_PATHS": str(tmp_path)}
        (daemon := tmp_path / "build/aiemusic-board").parent.mkdir(exist_ok=True)
        daemon.touch()  # it has a test of its own
        settings = [f"BUILD={daemon.parent}", *SMALL, *(word for word in words if "=" in word)]
        if not any(tmp_path.glob("build/*/golden")):
            assert make("golden", *settings)[0] == 0
        # From here on, the package is not to be had.
        status, said = make("SYSROOT=/", "AIEMUSIC=false", *settings, *words, **files, **env)
        return status, said, [" ".join(json.loads(line)) for line in log.read_text().splitlines()]

    return run


@pytest.mark.parametrize(
    ("target", "missing"),
    [
        ("x86sim", ["v++", "PLATFORM", "x86simulator"]),
        ("aiesim", ["v++", "PLATFORM", "aiesimulator"]),
        ("link", ["v++", "PLATFORM"]),
        ("package", ["v++", "PLATFORM", "ROOTFS", "IMAGE", "SYSROOT"]),
        ("daemon", ["SYSROOT"]),
    ],
)
@pytest.mark.parametrize("interface", ["plio", "gmio"])
def test_without_vitis_a_target_lists_all_that_it_lacks(make, tmp_path, interface, target, missing):
    (tmp_path / "awk").symlink_to(shutil.which("awk"))
    status, said = make(target, f"INTERFACE={interface}", f"BUILD={tmp_path}/b", PATH=str(tmp_path))
    assert status != 0
    assert [line.split()[0] for line in said.splitlines() if line.startswith("  ")] == missing
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["INTERFACE=pcie"], "INTERFACE must be plio or gmio"),
        (["SEARCH=grid"], "SEARCH must be line or table"),
        (["FRONT_END=fir"], "FRONT_END must be one of cint16_8x128 band_8x128"),
        (["SOURCE=fabric"], "feeds a FRONT_END that is a stream"),
        (["STAGE=fft"], "STAGE must be one of"),
        (["STAGE=svd", "link"], "can only be simulated"),
        (["STAGE=svd", "INTERFACE=gmio"], "can only be simulated"),
        (["BUILD=/tmp/a b"], "path with spaces"),
        (["link", "PLATFORM=absent.xpfm"], "absent.xpfm does not exist"),
    ],
    ids=str,
)
def test_bad_settings_are_named(make, words, complaint):
    status, said = make(*words)
    assert status != 0
    assert complaint in said


def test_help_offers_every_bench_and_the_default_shape(make):
    status, said = make()
    assert status == 0
    assert set(said.split("to simulate:")[1].splitlines()[0].split()) == set(BENCHES)
    assert said.split("that design:")[1].splitlines()[0].split() == FRONT_ENDS
    assert "ELEMENTS=8 SAMPLES=128" in said


def test_the_simulators_main_program_passes_under_emulation(make):
    """One tree serves both, so that the emulation is compiled once."""
    for words in "AIEMUSIC=false", "INTERFACE=gmio SEARCH=table ELEMENTS=4 SAMPLES=64 BLOCKS=2":
        status, said = make("emulate", *words.split())
        assert status == 0, said
        assert "PASSED: record matches" in said
        assert "PASSED: spectrum matches" in said


def test_the_stored_golden_data_are_those_that_the_oracle_gives_now(make, tmp_path):
    (stored,) = (tmp_path / "aie_design/golden").glob("line_8x128_graph_auto_0.5_256_1.tar.gz")
    with tarfile.open(stored) as archive:
        old = {m.name: archive.extractfile(m).read().decode() for m in archive if m.isfile()}
    assert make("golden", f"BUILD={tmp_path}")[0] == 0
    folder = tmp_path / "music_plio_line_8x128/golden"
    assert old.pop("link.cfg") == (folder / "link.cfg").read_text()
    assert len(old) == 12
    for name, text in old.items():
        new = np.array((folder / name).read_text().split(), float)
        np.testing.assert_allclose(np.array(text.split(), float), new, 1e-4, 1e-5, err_msg=name)


def test_a_variant_without_stored_data_says_how_to_get_them(make):
    status, said = make("x86sim", "BINS=91")
    assert status != 0
    assert "run `make golden` with the same settings" in said


def test_six_slices_are_not_linked_to_memory(vitis):
    status, said, commands = vitis("link", "FRONT_END=bank_64x1024x6")
    assert (status != 0, commands) == (True, [])
    assert "more data movers than the platform's 28 control ports" in said


@pytest.mark.parametrize(("target", "kind"), [("x86sim", "x86sim"), ("aiesim", "hw")])
def test_simulation_is_checked_and_never_on_an_earlier_runs_output(vitis, target, kind):
    status, said, (compiler, simulator) = vitis(target, "STAGE=stack")
    assert status == 0, said
    assert "PASSED: out_1 matches" in said
    assert f"--mode aie --target {kind} " in compiler
    for define in "STAGE=stack", *SMALL:
        assert f"--aie.Xpreproc=-DMUSIC_{define} " in compiler
    assert simulator.startswith(target)

    status, said, commands = vitis(target, "STAGE=stack", SILENT="1")
    assert (status != 0, commands) == (True, [simulator])
    assert "did the simulation run to its end?" in said


@pytest.mark.parametrize("interface", ["plio", "gmio"])
def test_package_builds_what_the_interface_needs_under_a_name_that_the_host_reads(vitis, interface):
    status, said, (graph, *movers, link, package) = vitis("package", f"INTERFACE={interface}")
    assert status == 0, said
    plio = interface == "plio"
    assert ("-DMUSIC_GMIO" in graph) != plio
    kernels = [mover.split("--kernel ")[1].split()[0] for mover in movers]
    assert kernels == ["feed", "drain"] * plio
    assert [name in link for name in ("link.cfg", "feed.xo", "drain.xo")] == [plio] * 3
    assert "libadf.a" in link
    assert "--package.defer_aie_run" in package
    assert package.split("--package.sd_file ")[1].split()[0].endswith("/aiemusic-board")
    xclbin = os.path.basename(package.split("--output ")[1].split()[0])
    assert DESIGN_NAME.search(xclbin).groups() == (interface, "table_4x16")


def test_a_stream_links_to_the_fabric_with_no_feeding_movers(vitis, tmp_path):
    words = "FRONT_END=stream_64x1024", "FABRIC_PORT=RX"
    status, said, (graph, mover, link, package) = vitis("package", *words)
    assert status == 0, said
    assert "-DMUSIC_FRONT_END=stream_64x1024" in graph
    assert ("--kernel drain" in mover, "feed" in link) == (True, False)
    config = (tmp_path / "build/music_fabric_stream_64x1024/hw/link.cfg").read_text()
    assert "sc=RX_7:ai_engine_0.antenna_7" in config
    assert "sc=RX_8:ai_engine_0.stamp_0" in config
    assert "feed" not in config
    assert vitis("link", words[0])[0] == 0
    assert "sc=ADC_7:" in (tmp_path / "build/music_fabric_stream_64x1024/hw/link.cfg").read_text()
    assert DESIGN_NAME.search(package.split("--output ")[1]).groups() == (
        "fabric",
        "stream_64x1024",
    )


@pytest.mark.skipif(not Path("/usr/include/xrt").exists(), reason="XRT is not installed")
@pytest.mark.skipif(any(Path("/sys/module").glob("[xz]ocl")), reason="XRT has a driver here")
def test_the_daemon_links_to_the_real_xrt_and_says_that_there_is_no_device(make, tmp_path):
    status, said = make("daemon", "CXX=g++", "CXXFLAGS=-O0", "SYSROOT=/", f"BUILD={tmp_path}")
    if platform.machine() == "aarch64":
        assert "built without AI Engine graphs" in said
        return
    assert status == 0, said
    (xclbin := tmp_path / "a.xclbin").touch()
    words = [tmp_path / "aiemusic-board", "--bind", "tcp://127.0.0.1:0", xclbin]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no device 0 was found by XRT" in done.stderr


@pytest.mark.parametrize(
    ("libraries", "cause"),
    [("xrt_coreutil", "lacks the development files"), ("xrt_coreutil zmq", "without AI Engine")],
)
def test_a_sysroot_that_cannot_serve_is_refused_with_the_cause(make, tmp_path, libraries, cause):
    (tmp_path / "usr/lib").mkdir(parents=True)
    for name in libraries.split():
        (tmp_path / f"usr/lib/lib{name}.so").touch()
    status, said = make("daemon", "CXX=g++", f"SYSROOT={tmp_path}", f"BUILD={tmp_path}/build")
    assert (status != 0, cause in said) == (True, True)


@pytest.mark.parametrize("mover", ["feed", "drain"])
def test_movers_keep_to_the_cxx14_of_vitis_hls(mover):
    flags = "-std=c++14 -pedantic -Wall -Wno-unknown-pragmas -Werror -fsyntax-only -Ihost_headers"
    subprocess.run(["g++", *flags.split(), f"{mover}.cpp"], cwd=DESIGN / "movers", check=True)
