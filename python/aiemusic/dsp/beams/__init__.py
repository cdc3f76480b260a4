"""From a covariance to the weights of beams."""

from .weights import BeamWeights

__all__ = ["BeamWeights"]
