"""A descriptor word for each pulse in an array's streams."""

from .analyser import PulseAnalyser
from .words import PulseWords

__all__ = ["PulseAnalyser", "PulseWords"]
