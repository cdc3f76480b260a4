"""Plain float64 MUSIC: slow, readable, and the yardstick for every fast path.

`stages` is the textbook method, a function a step. `estimate` strings them together, with `judge`
for the nulls, `fit` for the joint fit and `report` for the bearings.
"""

from .estimate import estimate, estimate_covariance

__all__ = ["estimate", "estimate_covariance"]
