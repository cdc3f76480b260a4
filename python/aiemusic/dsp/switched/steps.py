"""The step that a smooth quantity takes within a gap, from its values to each side.

This is kriging, or Gaussian-process regression. In a model, the quantity's rate of change has a
flat spectrum up to some bandwidth, and its values have white noise. Each model predicts the change
across the gap, and counts by its likelihood. So the error grows with whatever the values are seen
to do, even if they do the same at every turn of a switch.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .switch import Values

# Values are averaged in groups that grow away from the gap. These are their bounds.
BOUNDS = np.unique(np.round(2 ** np.arange(0, 7.5, 0.5)).astype(int))
MOST_VALUES = int(BOUNDS[-1])
RATES = 10.0 ** np.arange(-7, 5)  # the variance of the rate of change, over that of the noise


class Models(NamedTuple):
    """Of the changes from group to group on both sides, in noise of power 1."""

    changes: Values  # (changes, values): first the change across the gap, then the others
    precisions: Values  # (models, others, others)
    log_dets: Values  # of the others' covariance
    predictors: Values  # (models, others): of the change across the gap
    variances: Values  # of that prediction


def steps_across(values: Values, weights: Values, gap: float) -> tuple[Values, float]:
    """Each gap's step, (repeats, edges), and the variance of an edge's weighted mean.

    Args:
        values: (repeats, edges, 2 * count), in order of time.
        weights: (repeats, edges), which add up to 1 for each edge.
        gap: from the last value before it to the first one after, in their spacing.
    """
    from scipy.special import softmax  # slow to import

    models = _models(values.shape[2] // 2, gap)
    changes = values @ models.changes.T
    across, others = changes[..., 0], changes[..., 1:]
    # What repeats stays in the mean. The rest shrinks with the number of repeats.
    means = np.einsum("re,rec->ec", weights, others)
    parts = np.vstack([means, *(weights[..., None] * (others - means))])
    misfits = np.tensordot(models.precisions, parts.T @ parts) / means.size + 1e-30
    # Neighbouring edges may share a dwell, so each counts as half.
    costs = (means.size * np.log(misfits) + len(means) * models.log_dets) / 4
    odds = softmax(-costs)
    predictions = models.predictors @ means.T
    spread = np.mean((predictions - odds @ predictions) ** 2, axis=1)
    return across - others @ (odds @ models.predictors), odds @ (
        misfits * models.variances + spread
    )


@lru_cache(maxsize=32)
def _models(count: int, gap: float) -> Models:
    from scipy import linalg, special  # slow to import

    group = np.searchsorted(BOUNDS, np.arange(count), "right")
    means = (group == np.arange(group[-1] + 1)[:, None]) / np.bincount(group)[:, None]
    changes = np.diff(linalg.block_diag(means[::-1, ::-1], means), axis=0)
    changes = np.roll(changes, -group[-1], axis=0)
    times = np.r_[np.arange(count), count - 1 + gap + np.arange(count)]
    lags, places = np.unique(np.abs(times - times[:, None]).round(6), return_inverse=True)
    kernels = []
    for bandwidth in 0.5 ** np.arange(1, np.log2(8 * times[-1])):  # in cycles a value
        x = np.pi * bandwidth * lags
        variogram = (x * special.sici(2 * x)[0] - np.sin(x) ** 2) / (np.pi * bandwidth) ** 2 / 2
        kernels.append(-changes @ variogram[places].reshape(len(times), -1) @ changes.T)
    covariances = np.vstack(np.multiply.outer(RATES, kernels)) + changes @ changes.T
    precisions = np.linalg.inv(covariances[:, 1:, 1:])
    predictors = np.linalg.solve(covariances[:, 1:, 1:], covariances[:, 1:, :1])[..., 0]
    variances = covariances[:, 0, 0] - np.sum(predictors * covariances[:, 0, 1:], axis=1)
    return Models(changes, precisions, -np.linalg.slogdet(precisions)[1], predictors, variances)
