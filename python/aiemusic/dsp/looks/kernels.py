"""The looks' work on samples, in native code. `plain` has the same in float64."""

from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..result import Result, Status
from .antennas import FINDING, PATH, Antennas
from .limits import LIMITS

_looks: Any = import_module("..._looks", __package__)

Samples = NDArray[Any]  # complex, (batch, num_elements, num_samples), C-contiguous
Rows = NDArray[np.int64]
Reasons = NDArray[np.uint8]
Examined = tuple[NDArray[Any], Samples]


class Focusing(NamedTuple):
    guard: int  # samples cropped at each end
    ramp: float  # samples that fade at each end
    edge: float  # the share of the sample rate that fades at each edge of the band
    leak: float  # a path beside another must explain this share of the snapshot
    max_paths: int  # 0 only takes the skews out
    careful: bool  # whether to look on for paths beneath that leak


class Focused(NamedTuple):
    samples: Samples  # shorter by a guard at each end
    paths: NDArray[Any]  # (rows, max_paths) of PATH, in the order found; `evidence` 0 for none
    channel_power: NDArray[np.float64]  # as received
    at_edge: NDArray[np.bool_]  # whether most of the power lay at the edge of the band


class Kernels(Protocol):
    def focus(self, x: Samples, rows: Rows, how: Focusing) -> Focused:
        """These rows as if every signal were at the carrier, and the channels had no skew."""

    def glance(self, x: Samples, result: Result) -> Reasons | None:
        """Each row's `Reason` to be examined; None if no row has one."""

    def examine(self, x: Samples, rows: Rows, reasons: Reasons) -> Examined | None:
        """Each row's FINDING, and the samples of those that are `mended`; None if all are clean."""

    def any_over_noise(self, result: Result, size: int, share: float) -> bool:
        """Whether `share` of any row's first eigenvalue exceeds the last of its `size`."""

    def without_means(self, x: Samples) -> Samples:
        """Each channel of each snapshot, less its mean."""


class NativeKernels:
    """`Kernels` for complex64."""

    def __init__(self, antennas: Antennas) -> None:
        values = {name: np.asarray(value).tolist() for name, value in vars(antennas).items()}
        self._native = _looks.Antennas(values, vars(LIMITS))
        self._flags = int(Status.ECHO), int(Status.POOR_FIT)

    def focus(self, x: Samples, rows: Rows, how: Focusing) -> Focused:
        y, paths, power, at_edge = self._native.focus(x, rows, *how)
        return Focused(y, paths.view(PATH)[..., 0], power, at_edge)

    def glance(self, x: Samples, result: Result) -> Reasons | None:
        r = result
        per_source = x, r.azimuth_deg, r.elevation_deg, r.power_db, r.source_status
        rest = r.status, r.num_sources, r.eigenvalues, r.channel_power
        reasons: Reasons | None = self._native.glance(per_source + rest, *self._flags)
        return reasons

    def examine(self, x: Samples, rows: Rows, reasons: Reasons) -> Examined | None:
        found = self._native.examine(x, rows, reasons)
        return None if found is None else (found[0].view(FINDING)[:, 0], found[1])

    def any_over_noise(self, result: Result, size: int, share: float) -> bool:
        return bool(_looks.any_over_noise(result.eigenvalues, size, share))

    def without_means(self, x: Samples) -> Samples:
        return np.asarray(_looks.without_means(x))
