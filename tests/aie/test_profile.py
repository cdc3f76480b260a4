import numpy as np
import pytest
from gnuradio.aiemusic import _aie
from gnuradio.aiemusic.cli.main import main
from gnuradio.aiemusic.tools.aie.profile import Profile
from matplotlib.image import imread
from scenes import ROOT


@pytest.mark.parametrize("gmio", [False, True])
@pytest.mark.parametrize("shape", _aie.SHAPES, ids=str)
def test_every_shape_meets_every_budget(shape, gmio):
    assert _aie.Design(*shape, gmio=gmio).profile()["violations"] == []


@pytest.mark.parametrize("gmio", [False, True])
def test_8_by_128_takes_at_most_40_tiles_and_1250_cycles_a_snapshot(gmio):
    design = _aie.Design(8, 128, 256, gmio=gmio)
    assert design.profile(tiles=40, interval_cycles=1250 * _aie.LANES)["violations"] == []
    broken = design.profile(tiles=20, interval_cycles=200 * _aie.LANES)["violations"]
    assert {line.split(":")[0] for line in broken} == {"tiles", "cycles", "stream rate"}


def test_counts_cover_the_arithmetic_and_estimates_are_at_least_twice_the_floor():
    profile = Profile.of(8, 128, 256)
    ops = {kernel.name: kernel.vector_ops for kernel in profile.kernels}
    # 28 pairs of a dot product and an update at 2 complex products an operation, and 8 norms.
    gram_schmidt = 28 * 2 * 128 // 2 + 8 * 256 // 8
    assert gram_schmidt < ops["QrHead[0]"] + ops["QrTail[0]"] < 1.15 * gram_schmidt
    assert all(kernel.estimate_cycles > 2 * kernel.floor_cycles for kernel in profile.kernels)
    assert profile.interval_cycles >= max(kernel.estimate_cycles for kernel in profile.kernels)
    assert profile.latency_cycles > 10 * profile.interval_cycles
    assert profile.retune_cycles > 0


def test_verb_prints_the_report_and_draws_the_placement(tmp_path, capsys):
    assert main(["profile", "--plot", str(tmp_path / "placement.png")]) == 0
    text = capsys.readouterr().out
    for words in ("never compiled by Vitis", "Jacobi", "Bottleneck", "157", "GMIO", "Assumptions"):
        assert words in text
    assert all(" x ".join(map(str, shape)) in text for shape in _aie.SHAPES)
    grid = [line.split()[2] for line in text.splitlines() if line.startswith("row ")]
    assert [len(row) for row in grid] == [50] * 8
    assert 400 - "".join(grid).count(".") == Profile.of().tiles
    assert np.ptp(imread(tmp_path / "placement.png")) > 0.5


def test_verb_names_the_shapes_that_it_has(capsys):
    assert main(["profile", "--elements", "5"]) == 1
    assert "4 x 128 x 256" in capsys.readouterr().err


@pytest.mark.parametrize("shape", _aie.SHAPES, ids=str)
def test_manual_has_the_current_figures(shape):
    p = Profile.of(*shape)
    rates = f"{p.plio_snapshots_per_s / 1e6:.2f} | {p.gmio_snapshots_per_s / 1e6:.2f}"
    row = (
        f"{p.cores} | {p.tiles} | {p.cycles_per_snapshot:,.0f} | {rates} | {p.latency_s * 1e6:.0f}"
    )
    assert f"| {' x '.join(map(str, shape))} | {row} |" in (ROOT / "docs/ai-engine.md").read_text()
