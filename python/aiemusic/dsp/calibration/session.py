"""Calibrating from a stream, one capture at a time."""

from collections.abc import Sequence

import numpy as np

from ..checks import whole_number
from ..geometry import Array
from .calibration import Calibration
from .capture import MIN_SAMPLES, CalibrationError
from .delays import Samples
from .fit import calibrate, need_spread

MAX_CAPTURE_VALUES = 1 << 26  # samples times channels
MAX_SWEEP_BYTES = 1 << 30


class Session:
    """Collects a capture when asked, and keeps those at known angles for the next fit."""

    def __init__(
        self,
        num_elements: int,
        num_samples: int,
        coupling: bool = False,
        table: bool = False,
        masked_channels: Sequence[int] = (),
    ) -> None:
        most = MAX_CAPTURE_VALUES // num_elements
        self._shape = num_elements, whole_number("num_samples", num_samples, MIN_SAMPLES, most)
        self._coupling, self._table, self._masked = coupling, table, masked_channels
        self._capture: Samples | None = None
        self._filled = 0  # negative while samples are being skipped
        self._azimuth_deg: float | None = None
        self._known: dict[float, Samples] = {}

    @property
    def wanted(self) -> int:
        """Samples until the capture is whole; 0 when none is under way."""
        return 0 if self._capture is None else self._shape[1] - self._filled

    def begin(self, azimuth_deg: float | None, skip_samples: int = 0) -> None:
        """Starts a capture, in place of any under way. An azimuth of None is a splitter."""
        self._capture = np.empty(self._shape, np.complex64)
        self._azimuth_deg, self._filled = azimuth_deg, -skip_samples

    def interrupt(self, skip_samples: int = 0) -> None:
        """Makes a capture that is under way start again, as after a gap in the stream."""
        self._filled = min(self._filled, -skip_samples)

    def forget(self) -> None:
        """Drops the captures at known angles."""
        self._known = {}

    def add(self, streams: Sequence[Samples]) -> bool:
        """Takes up to `wanted` samples of each channel. Returns whether the capture is whole."""
        if self._capture is None:
            return False
        start, self._filled = self._filled, self._filled + len(streams[0])
        if self._filled > 0:
            for row, stream in zip(self._capture, streams, strict=True):
                row[max(start, 0) : self._filled] = stream[max(-start, 0) :]
        return not self.wanted

    def fit(self, array: Array, samp_rate: float | None) -> Calibration:
        """From the capture just made and the earlier ones. A refused capture is not kept."""
        capture, self._capture = self._capture, None
        assert capture is not None
        if self._azimuth_deg is None:
            return calibrate(array, capture, masked_channels=self._masked, samp_rate=samp_rate)
        known = self._known | {self._azimuth_deg: capture}
        if len(known) * capture.nbytes > MAX_SWEEP_BYTES:
            raise CalibrationError(
                f"the sweep is over {MAX_SWEEP_BYTES >> 30} GiB; take shorter captures, or fit it "
                "from recordings"
            )
        try:
            need_spread(array, list(known))
            coupling, table = self._coupling, self._table
        except CalibrationError:
            coupling = table = False  # gains alone, until there are angles enough
        fitted = calibrate(
            array,
            list(known.values()),
            list(known),
            coupling=coupling,
            table=table,
            masked_channels=self._masked,
            samp_rate=samp_rate,
        )
        self._known = known
        return fitted
