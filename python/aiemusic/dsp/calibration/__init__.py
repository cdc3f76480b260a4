"""How a real array differs from its drawing."""

from .calibration import Calibration, as_calibration
from .quality import Quality
from .table import SteeringTable
from .watch import CalibrationWatcher

__all__ = ["Calibration", "CalibrationWatcher", "Quality", "SteeringTable", "as_calibration"]
