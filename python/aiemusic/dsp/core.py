"""One pass of the native core over dense snapshots or covariances."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import count as counting
from .count import EIGENVALUE_FLOOR
from .model import Model
from .native import native
from .plan import make_plan
from .result import FIELDS, SPECTRUM_FLOOR, Result, Widths


class Core:
    """The native core, set up for one `Model`. Threads can share it."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self.model, self.threads = model, threads
        self._plan = make_plan(model)
        self._array = model.size, model.beams, model.array.pattern is None
        widths = Widths(model.array.num_elements, model.max_sources, model.settings.num_bins)
        self._layouts = [
            [(name, w.shape(name, 0)[1:], np.dtype(field.dtype)) for name, field in FIELDS.items()]
            for w in (widths._replace(bin=0), widths)
        ]

    @property
    def nbytes(self) -> int:
        """About how much memory the steering tables take."""
        return int(self._plan.nbytes)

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
        fields, spectrum = self._fields(len(data), bool(spectrum)), bool(spectrum)
        threads = self.threads if stage_s is None else 1
        self._plan.run(self._sampling(num_samples, floor), data, fields, spectrum, threads, stage_s)
        result = Result(**fields, backend=np.frombuffer(_CPU * len(data), "U8"))
        if spectrum and self.model.settings.method == "bartlett":
            # The core gives 1 - beam; users expect its reciprocal, as for the other methods.
            beam = np.subtract(1, result.spectrum, out=result.spectrum)
            np.maximum(beam, SPECTRUM_FLOOR, out=beam)
            np.divide(beam.min(axis=1, keepdims=True), beam, out=beam)
        return result

    def finish(
        self,
        eigenvalues: ArrayLike,
        vectors: ArrayLike,
        count: ArrayLike,
        nulls: ArrayLike,
        channel_power: ArrayLike,
        duplicate: ArrayLike,
        num_samples: int,
        spectrum: ArrayLike | None = None,
        floor: float = EIGENVALUE_FLOOR,
    ) -> Result:
        """All that `run` does after the eigenvectors and a search in azimuth, made elsewhere.

        eigenvalues: (batch, size), descending, of the calibrated and smoothed covariance. NaN
            marks a snapshot that is not finite, and zeros one with no signal.
        vectors: (batch, size, size), a unit eigenvector a row.
        count: (batch,), how many vectors were searched, those on trial included.
        nulls: (batch, any), the deepest minima first and NaN after them, in the coordinates of
            `plan.search_grid`. `count + model.spare_minima` of them are read.
        channel_power, duplicate: (batch, num_elements), as received.
        spectrum: (batch, num_bins). It becomes the result's, flattened where only noise is found.
        floor: the eigenvalues' rounding, as a share of their sum.
        """
        given = {
            name: np.require(array, dtype, ["C", "A"])
            for name, array, dtype in (
                ("eigenvalues", eigenvalues, np.float64),
                ("vectors", vectors, np.complex64),
                ("count", count, np.int32),
                ("nulls", nulls, np.float32),
                ("channel_power", channel_power, np.float64),
                ("duplicate", duplicate, np.bool_),
            )
        }
        batch, num_nulls = given["nulls"].shape
        fields = self._fields(batch, spectrum=False)
        if spectrum is not None:
            fields["spectrum"] = np.require(spectrum, np.float32, ["C", "A", "W"])
        sampling = self._sampling(num_samples, floor)
        self._plan.finish(sampling, given, batch, num_nulls, fields, spectrum is not None)
        return Result(**fields, backend=np.frombuffer(_CPU * batch, "U8"))

    def _fields(self, batch: int, spectrum: bool) -> dict[str, Any]:
        """A `Result`'s arrays, for the core to fill."""
        layout = self._layouts[spectrum]
        return {name: np.empty((batch, *shape), dtype) for name, shape, dtype in layout}

    def _sampling(self, num_samples: int, floor: float) -> Any:
        independent = self.model.independent_samples(num_samples)
        few = self.model.has_few(num_samples)
        return _sampling(*self._array, num_samples, independent, few, floor)


# Bytes, since NumPy 1.24's `repeat` is not safe on an array that threads share.
_CPU = bytearray(np.array("cpu", "U8").tobytes())


@lru_cache(maxsize=256)
def _sampling(
    size: int,
    beams: float,
    omnidirectional: bool,
    num_samples: int,
    independent: int,
    few: bool,
    floor: float,
) -> Any:
    return native.Sampling(
        num_samples=num_samples,
        independent_samples=independent,
        eigenvalue_floor=floor,
        **counting.limits(size, independent)._asdict(),
        dead_levels=counting.dead_levels(num_samples) if omnidirectional else (0, 0, 0),
        few=few,
        pair_coherence=counting.pair_coherence(independent),
        echo_coherence=counting.echo_coherence(num_samples),
        path_evidence=counting.path_evidence(beams, few=False),
        few_path_evidence=counting.path_evidence(beams, few=True),
    )
