"""A descriptor word for each pulse in an array's streams."""

from .words import PulseWords

__all__ = ["PulseWords"]
