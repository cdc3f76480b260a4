"""The choice of instruction set holds for the modules beside the core, too."""

import os
import subprocess
import sys

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic import _beams, _radar
from gnuradio.aiemusic.dsp.native import native
from scenes import gaussian

X = gaussian(np.random.default_rng(0), 16, 8, 16).astype(np.complex64)
SCENE = "am.Scene(am.Array.ula(8, freq_hz=1e9), [10], 1e6).samples(500)"


def beam():
    run = _beams.Run(16, 1, 128, 128)
    run.feed(list(X), design := lambda r, count: (X[0, :1], r, r))
    return run.flush(design)


KERNELS = {
    "beams": beam,
    "radar": lambda: _radar.transform(X, np.ones(16), np.ones(16)),
    "scene": lambda: eval(SCENE, {"am": am}),
}
pytestmark = pytest.mark.skipif(len(native.targets()) < 2, reason="only one target is built")


def on(target, kernel):
    before = native.target()
    native.use_target(target)
    try:
        return kernel()
    finally:
        native.use_target(before)


@pytest.mark.parametrize("name", KERNELS)
def test_the_widest_and_the_plainest_target_differ_by_rounding_alone(name):
    widest, plainest = (on(native.targets()[i], KERNELS[name]) for i in (0, -1))
    assert 0 < np.abs(widest - plainest).max() < 1e-4


def test_the_variable_holds_in_a_program_that_only_simulates():
    plainest = native.targets()[-1]
    code = f"from gnuradio import aiemusic as am; print({SCENE}.tobytes().hex())"
    environment = os.environ | {"AIEMUSIC_SIMD": plainest}
    shown = subprocess.check_output([sys.executable, "-c", code], env=environment, timeout=120)
    assert shown.decode().strip() == on(plainest, KERNELS["scene"]).tobytes().hex()
