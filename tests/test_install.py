"""Each way of installing gives a working command and blocks, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gnuradio import aiemusic as am
from scenes import ROOT
from sites import Site

BASE_PYTHON = Path(sys.base_prefix, "bin", "python3")


def clean_environment():
    """With nothing in it that leads back to the checkout."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "GRC_BLOCKS_PATH")}


def call(*command, cwd, **env):
    clean = clean_environment()
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean | env, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_page(prefix, work):
    """The station serves every file that its page, or a script of that, names."""
    with Site(work, command=[prefix / "bin/aiemusic"], env=clean_environment()) as site:
        wanted, served = {""}, {}
        while wanted:
            response = site.ask(f"/{(name := wanted.pop())}")
            assert response.status == 200, name
            served[name] = response.data.decode()
            named = re.findall(r'(?:src="|href="|from "\./)(\w+\.(?:js|css))"', served[name])
            wanted |= set(named) - served.keys()
        assert "Leaflet" in served["leaflet.js"] and {"leaflet.css", "map.js"} < served.keys()
        site.heard(145.5e6)


def texts(folder, pattern):
    return {path.name: path.read_text() for path in folder.glob(pattern)}


def check_installed(prefix, python, work, home, **env):
    assert am.simd_target() in call(prefix / "bin/aiemusic", "demo", cwd=work)
    script = "from gnuradio import aiemusic as am; [getattr(am, n) for n in am.__all__]; print(am)"
    assert str(prefix) in call(python, "-c", script, cwd=work, **env)
    assert {"py.typed", "__init__.pyi", "_built.py"} <= {f.name for f in prefix.rglob("aiemusic/*")}
    check_page(prefix, work)
    share = prefix / "share/gnuradio"
    env |= {"GRC_BLOCKS_PATH": str(share / "grc/blocks"), "HOME": str(home)}
    # Other tests compile the checkout's files, so one example shows that these copies are found.
    examples = share / "examples/aiemusic"
    assert texts(share / "grc/blocks", "*") == texts(ROOT / "grc", "*.yml")
    assert texts(examples, "*.grc") == texts(ROOT / "examples", "*.grc")
    call(python, shutil.which("grcc"), "-o", work, examples / "1_two_emitters.grc", cwd=work, **env)
    assert "aiemusic" in next(work.glob("*.py")).read_text()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, for the block cache that the flowgraph compiler keeps there."""
    return tmp_path_factory.mktemp("home")


def new_venv(path):
    call(BASE_PYTHON, "-m", "venv", "--system-site-packages", path, cwd=path.parent)
    return path / "bin/python"


def installed_files(prefix):
    paths = [*prefix.glob("share/gnuradio/**/*"), *prefix.glob("lib/*/*/gnuradio/aiemusic/**/*")]
    kept = [path for path in paths if path.is_file() and path.suffix != ".pyc"]
    assert {path.suffix for path in kept} > {".py", ".so", ".yml", ".grc", ".js"}
    return {path.relative_to(prefix): hash(path.read_bytes()) for path in kept}


def test_cmake_install(tmp_path, home):
    build, prefix = Path(am.__file__).parents[3], tmp_path / "my prefix"
    said = call("cmake", "--install", build, "--prefix", prefix, cwd=tmp_path)
    site = said.partition("export PYTHONPATH=")[2].splitlines()[0]
    check_installed(prefix, sys.executable, tmp_path, home, PYTHONPATH=site)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_pip_install_from_git_and_from_the_wheel(tmp_path, home):
    """Pip keeps the wheel that it builds for a pinned commit, so one build serves both."""
    commit, cache = call("git", "rev-parse", "HEAD", cwd=ROOT).strip(), tmp_path / "cache"
    # The same commands as those of ./run, so that the compiler cache knows them.
    build = {
        "CMAKE_ARGS": f"-DAIEMUSIC_WERROR={os.environ.get('CI', 'OFF')}",
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CMAKE_GENERATOR": "Unix Makefiles",
        "CMAKE_BUILD_PARALLEL_LEVEL": "2",
        "CXX": os.environ.get("CXX", "c++"),
        "CCACHE_BASEDIR": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    (work := tmp_path / "work").mkdir()
    python, source = new_venv(tmp_path / "git"), f"git+{ROOT.as_uri()}@{commit}"
    call(python, "-m", "pip", "install", "--cache-dir", cache, source, cwd=work, **build)
    check_installed(tmp_path / "git", python, work, home)
    # The wheel gives the same files, and they run where they are.
    wheel = next(cache.rglob("*.whl"))
    call(new_venv(tmp_path / "wheel"), "-m", "pip", "install", wheel, cwd=work)
    assert installed_files(tmp_path / "wheel") == installed_files(tmp_path / "git")
    assert am.simd_target() in call(tmp_path / "wheel/bin/aiemusic", "demo", cwd=work)


def with_numpy_2(folder):
    """Enough of one for what only asks its version."""
    (folder / "numpy.py").write_text('__version__ = "2.1.0"\n')
    return os.environ | {"PYTHONPATH": str(folder)}


def test_an_old_pybind11_is_refused_when_building_for_numpy_2(tmp_path):
    (old := tmp_path / "root/usr/share/cmake/pybind11").mkdir(parents=True)
    (old / "pybind11Config.cmake").touch()
    (old / "pybind11ConfigVersion.cmake").write_text(
        "set(PACKAGE_VERSION 2.10.3)\n"
        "if(PACKAGE_FIND_VERSION VERSION_LESS_EQUAL 2.10.3)\n"
        "  set(PACKAGE_VERSION_COMPATIBLE TRUE)\n"
        "endif()\n"
    )
    only_it = [
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path}/root",
        "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY",
    ]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, f"-DPython3_EXECUTABLE={sys.executable}", *only_it],
        env=with_numpy_2(tmp_path),
        text=True,
        capture_output=True,
    )
    assert done.returncode and "pybind11 2.12 or later is needed for NumPy 2.1.0" in done.stderr


@pytest.mark.parametrize(("version", "refused"), [("2, 10", True), ("2, 12", False)])
def test_an_old_pybind11_is_refused_when_importing_beside_numpy_2(tmp_path, version, refused):
    built = Path(am.__file__).parent
    (package := tmp_path / "aiemusic").mkdir()
    for name in ("__init__.py", "__init__.pyi"):
        shutil.copy(built / name, package)
    text = re.sub(r"(?<=PYBIND11 = \().*(?=\))", version, (built / "_built.py").read_text())
    (package / "_built.py").write_text(text)
    command = [sys.executable, "-c", "import aiemusic"]
    done = subprocess.run(command, env=with_numpy_2(tmp_path), text=True, capture_output=True)
    assert (bool(done.returncode), "build it again" in done.stderr) == (refused, refused)
