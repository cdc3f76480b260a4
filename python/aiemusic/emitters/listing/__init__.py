"""The list of emitters that pulse words and bearings add up to."""

from .emitter_list import EmitterList
from .row import ListedEmitter

__all__ = ["EmitterList", "ListedEmitter"]
