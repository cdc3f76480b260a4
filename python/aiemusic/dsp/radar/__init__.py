"""Radar frames to targets: range, Doppler, CFAR, and the angles of each detection."""

from .fmcw import FmcwRadar
from .pulse import PulseRadar
from .radar import Radar
from .targets import RangeDoppler, Targets

__all__ = ["FmcwRadar", "PulseRadar", "Radar", "RangeDoppler", "Targets"]
