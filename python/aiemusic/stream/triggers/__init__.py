"""One snapshot for each pulse, found by its power or marked from outside."""

from .marked import MarkedTrigger
from .power import PulseTrigger
from .trigger import MAX_WIDTH_SAMPLES, Pulse, Trigger

__all__ = ["MAX_WIDTH_SAMPLES", "MarkedTrigger", "Pulse", "PulseTrigger", "Trigger"]
