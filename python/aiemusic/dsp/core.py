"""One pass of the native core over dense snapshots or covariances."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .count import EIGENVALUE_FLOOR, dead_levels, limits
from .model import Model
from .native import native
from .plan import make_plan
from .result import FIELDS, SPECTRUM_FLOOR, Result


class Core:
    """The native core, set up for one `Model`. Threads can share it."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self.model, self.threads = model, threads
        self._plan = make_plan(model)

    def covariance(self, snapshots: NDArray[np.complex64]) -> NDArray[np.complex128]:
        return np.asarray(native.covariance(snapshots))

    def stage_times_s(self, snapshots: NDArray[np.complex64]) -> dict[str, float]:
        times = np.zeros(len(native.STAGES))
        self.run(snapshots.shape[2], EIGENVALUE_FLOOR, True, snapshots, times)
        return dict(zip(native.STAGES, times.tolist(), strict=True))

    def run(
        self,
        num_samples: int,
        floor: float,
        spectrum: bool,
        data: NDArray[Any],
        stage_s: NDArray[np.float64] | None = None,
    ) -> Result:
        """data: C-contiguous complex64 snapshots, or complex128 covariances."""
        model = self.model
        counting = _limits(model.size, num_samples, model.independent_samples(num_samples), floor)
        threads = self.threads if stage_s is None else 1
        arrays = self._plan.run(data, counting, bool(spectrum), threads, stage_s)
        arrays.insert(4, np.zeros(arrays[0].shape, np.uint32))
        result = Result(
            **{
                name: array.astype(field.dtype, copy=False)
                for (name, field), array in zip(FIELDS.items(), arrays, strict=True)
            },
            backend=np.frombuffer(_CPU * len(data), "U8"),
        )
        if spectrum and model.settings.method == "bartlett":
            # The core gives 1 - beam; users expect its reciprocal, as for the other methods.
            beam = np.subtract(1, result.spectrum, out=result.spectrum)
            np.maximum(beam, SPECTRUM_FLOOR, out=beam)
            np.divide(beam.min(axis=1, keepdims=True), beam, out=beam)
        return result


# Bytes, since NumPy 1.24's `repeat` is not safe on an array that threads share.
_CPU = bytearray(np.array("cpu", "U8").tobytes())


@lru_cache(maxsize=256)
def _limits(size: int, num_samples: int, independent: int, floor: float) -> Any:
    return native.Limits(
        num_samples, independent, floor, *limits(size, independent), dead_levels(num_samples)
    )
