"""What the back ends that run our AI Engine graph share, be it emulated or on a board."""

from abc import abstractmethod
from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ..dsp.model import Model
from .base import Answer, Backend, Estimator, Timing
from .capabilities import Capabilities, Shape
from .decode import decode
from .job import Job
from .ports import Floats, Outputs, pack, settings_vector


class GraphBackend(Backend):
    """A subclass names the shapes that it has, and moves the data in `run`."""

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self.capabilities = Capabilities(
            shapes=tuple(shapes),
            uniform_line_only=True,
            methods=("music",),
            counts=("given", "auto", "threshold"),
            options=("threshold", "joint_fit"),
            full_calibration=False,
            covariance=False,
        )
        self._serials = count()

    @abstractmethod
    def run(self, shape: Shape, settings: Floats, lanes: Floats) -> tuple[Outputs, Timing]:
        """Writes the run-time parameter to the idle graph, then runs it until it is idle again.

        `lanes[i]`, of shape (groups, floats), goes to input port i; there is an iteration a group.
        """

    def prepare(self, job: Job) -> Estimator:
        shape = Shape(job.array.num_elements, job.num_samples, job.settings.num_bins)
        serial = 1 + next(self._serials) % 2**23  # exact in float32
        settings = settings_vector(Model(job.array, job.settings), job.num_samples, serial)

        def estimate(x: NDArray[np.complex64]) -> Answer:
            outputs, timing = self.run(shape, settings, pack(x))
            result = job.blank(len(x), self.name)
            decode(outputs, job.num_samples, serial, result, job.settings.num_sources)
            return Answer(result, timing)

        return estimate
