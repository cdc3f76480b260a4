"""What the tracker and the locator both ask of their input."""

import math

from ..dsp.checks import positive

MIN_SIGMA_DEG = 1e-3  # noise-free input claims 0


def checked_gate_hz(freq_gate_hz: float) -> float:
    """0 keeps every frequency apart, and `math.inf` none."""
    if freq_gate_hz not in (0, math.inf):
        positive("freq_gate_hz, unless it is 0 or infinite,", freq_gate_hz)
    return float(freq_gate_hz)
