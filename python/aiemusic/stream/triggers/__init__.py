"""One snapshot for each pulse, found by its power or marked from outside."""

from .cutter import MAX_WIDTH_SAMPLES, MarkedTrigger, Pulse
from .power import PulseTrigger

__all__ = ["MAX_WIDTH_SAMPLES", "MarkedTrigger", "Pulse", "PulseTrigger"]
