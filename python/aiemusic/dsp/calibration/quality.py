"""How well a calibration's fit went."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quality:
    """In RMS degrees. None is a figure that the captures cannot give."""

    residual_deg: float  # of phase, between the captures and the fitted model
    uncalibrated_deg: float | None = None  # of bearing, on the captures as they were
    fitted_deg: float | None = None  # the same with the calibration
    cross_validated_deg: float | None = None  # the same, each angle left out of its own fit
    gains_only_deg: float | None = None  # cross-validated, without the coupling and the table
