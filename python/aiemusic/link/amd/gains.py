"""Gain and phase corrections for AMD's board, which knows nothing of calibration."""

import numpy as np
from numpy.typing import NDArray

from ...backends.job import Job
from ...dsp.model import Model
from ...dsp.result import Result, Status


class GainCorrection:
    """Also checks that the job makes sense, as building a `Music` would."""

    def __init__(self, job: Job) -> None:
        self._model = model = Model(job.array, job.settings, job.calibration)
        self._gains = np.ones(job.array.num_elements, complex)
        if model.gains is not None:
            self._gains[model.channels] = model.gains

    def apply(self, x: NDArray[np.complex64]) -> NDArray[np.complex64]:
        if self._model.gains is None:
            return x
        with np.errstate(invalid="ignore", over="ignore"):
            return x * (1 / self._gains).astype(np.complex64)[:, None]

    def amend(self, result: Result) -> None:
        """Makes the result of corrected samples read as that of a calibrated estimator."""
        result.channel_power *= np.abs(self._gains) ** 2
        result.status |= np.uint32(Status.OFF_CALIBRATION * self._model.off_calibration)
