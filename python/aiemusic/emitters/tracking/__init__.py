"""From bearings to tracks."""

from .track import Track
from .tracker import Tracker

__all__ = ["Track", "Tracker"]
