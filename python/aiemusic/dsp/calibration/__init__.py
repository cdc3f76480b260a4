"""How a real array differs from its drawing."""

from .calibration import Calibration, as_calibration
from .quality import Quality
from .table import SteeringTable

__all__ = ["Calibration", "Quality", "SteeringTable", "as_calibration"]
