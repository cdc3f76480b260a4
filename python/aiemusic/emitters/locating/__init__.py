"""From bearings to places."""

from .locator import Fix, Locator
from .plane import CrossFix, NoFix, cross_fix
from .sightings import Sighting

__all__ = ["CrossFix", "Fix", "Locator", "NoFix", "Sighting", "cross_fix"]
