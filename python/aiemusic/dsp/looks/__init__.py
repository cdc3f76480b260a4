"""Second looks at the samples, around a pass of any back end.

A pass sees only a covariance. The samples also show each signal's frequency, and what the
receiver added to them. `wide` and `fading` serve the first, `ghosts` the second.
"""

from collections.abc import Callable
from functools import partial

from ..model import Model
from ..result import Result
from .antennas import Antennas
from .edits import Run
from .fading import flag_fading_echoes
from .ghosts import GhostCheck
from .kernels import Kernels, NativeKernels, Samples
from .wide import NARROW_BAND, Focuser

__all__ = ["SecondLooks"]


class SecondLooks:
    """For one `Model`. The oracle brings `kernels` of its own, in float64."""

    def __init__(
        self, model: Model, kernels: Callable[[Antennas], Kernels] = NativeKernels
    ) -> None:
        antennas = Antennas.of(model)
        self._model, self._antennas = model, antennas
        self._kernels = kernels(antennas)
        self._remove_dc = model.settings.remove_dc
        self._focuser = Focuser(model, antennas, self._kernels)
        self._ghosts = GhostCheck(model, antennas, self._kernels)
        self._steers = bool(self._remove_dc or antennas.band or antennas.skews.any())
        self.is_wideband = antennas.band > NARROW_BAND
        self.nbytes = 2 * (antennas.grid.nbytes + antennas.preference.nbytes)
        self.rewrites = self._remove_dc or self._focuser.rewrites

    def estimate(self, x: Samples, run: Run) -> Result:
        """x: (batch, num_elements, num_samples), C-contiguous, its whole-sample delays out.

        `run` is a plain pass. It gets all rows once, and those that were mended again, with
        perhaps fewer samples.
        """
        result = self._ghosts.estimate(x, partial(self._steered, run) if self._steers else run)
        flag_fading_echoes(self._model, self._antennas, x, result)
        return result

    def rewritten(self, x: Samples) -> Samples:
        """The samples of the first pass, `samples_used` long."""
        return self._focuser.rewritten(self._centred(x))

    def samples_used(self, num_samples: int) -> int:
        return self._focuser.samples_used(num_samples)

    def _centred(self, x: Samples) -> Samples:
        return self._kernels.without_means(x) if self._remove_dc else x

    def _steered(self, run: Run, x: Samples, floor: float = 0.0) -> Result:
        least = floor

        def floored(x: Samples, floor: float = 0.0) -> Result:
            return run(x, max(floor, least))

        return self._focuser.estimate(self._centred(x), floored)
