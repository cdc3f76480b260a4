import pytest
from gnuradio.aiemusic.dsp.native import native


@pytest.fixture(params=native.targets())
def target(request):
    """Runs the test on each compiled instruction set that this machine has."""
    before = native.target()
    native.use_target(request.param)
    assert native.target() == request.param
    yield request.param
    native.use_target(before)
