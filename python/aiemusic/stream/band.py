"""Keeping one band of a crowded spectrum, with the same filter on every channel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import signal

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.checks import channel_samples, finite, positive, whole_number

TRANSITION = 0.1  # of the bandwidth, beyond each edge
MAX_DECIMATION = 1 << 14
MAX_TAPS = 1 << 21
RIPPLE_DB = 0.5


@dataclass(frozen=True)
class Band:
    """A band-pass filter and a decimation; by default the largest that lets nothing fold in."""

    samp_rate: float
    offset_hz: float
    bandwidth_hz: float
    kind: str = "fir"  # or "iir"
    decimation: int | None = None
    attenuation_db: float = 80.0
    transition_hz: float | None = None  # from each edge to the stopband

    def __post_init__(self) -> None:
        rate = positive("samp_rate", self.samp_rate)
        width = positive("bandwidth_hz", self.bandwidth_hz)
        if abs(finite("offset_hz", self.offset_hz)) + width / 2 > rate / 2:
            raise ValueError(
                f"a band {width:g} Hz wide at an offset of {self.offset_hz:g} Hz does not lie "
                f"within the {rate / 2:g} Hz to each side that the sample rate covers"
            )
        if self.kind not in ("fir", "iir"):
            raise ValueError(f'kind must be "fir" or "iir", got {self.kind!r}')
        if not 30 <= finite("attenuation_db", self.attenuation_db) <= 120:
            raise ValueError(f"attenuation_db must be from 30 to 120, got {self.attenuation_db!r}")
        most = math.floor(rate / (width * (1 + 2 * TRANSITION)) + 1e-6)
        step = max(1, most) if self.decimation is None else self.decimation
        if self.decimation is None and most > MAX_DECIMATION:
            raise ValueError(
                f"{width:g} Hz is too narrow a band at {rate:g} samples/s; select it in two stages"
            )
        object.__setattr__(self, "decimation", whole_number("decimation", step, 1, MAX_DECIMATION))
        if step > most:
            raise ValueError(
                f"bandwidth_hz must be at most {rate / step / (1 + 2 * TRANSITION):g} at an output "
                f"rate of {rate / step:g} samples/s, got {width:g}"
            )
        if self.transition_hz is None:
            object.__setattr__(self, "transition_hz", TRANSITION * width)
        if self._kaiser[0] > MAX_TAPS:
            raise ValueError(f"{width:g} Hz is too narrow a band at {rate:g} samples/s")

    @property
    def step(self) -> int:
        """The decimation."""
        return int(self.decimation or 1)

    @property
    def out_rate(self) -> float:
        return self.samp_rate / self.step

    @cached_property
    def taps(self) -> NDArray[np.complex64]:
        """Of the FIR filter. Their number depends on `transition_hz`, not on the band."""
        count, beta = self._kaiser
        cutoff_hz = min(self.bandwidth_hz + self._transition_hz, 0.999 * self.samp_rate) / 2
        low_pass = signal.firwin(count, cutoff_hz, window=("kaiser", beta), fs=self.samp_rate)
        return (low_pass * self._spin(np.arange(count))).astype(np.complex64)

    @cached_property
    def sections(self) -> NDArray[np.complex128]:
        """Of the IIR filter, (sections, 6). Their number depends on the attenuation alone."""
        return np.tile(self._spin(np.arange(3)), 2) * self._low_pass_sections.astype(complex)

    @cached_property
    def delay_samples(self) -> float:
        """At the band's centre, in input samples."""
        if self.kind == "fir":
            return (self._kaiser[0] - 1) / 2
        b, a = self._low_pass_sections[:, :3], self._low_pass_sections[:, 3:]
        return float(np.sum(b @ np.arange(3) / b.sum(axis=1) - a @ np.arange(3) / a.sum(axis=1)))

    @cached_property
    def settling_samples(self) -> int:
        """How many input samples the filter remembers, down to its attenuation."""
        if self.kind == "fir":
            return self._kaiser[0] - 1
        slowest = max(np.abs(np.roots(section[3:])).max() for section in self._low_pass_sections)
        return math.ceil(-self.attenuation_db / (20 * math.log10(slowest)))

    def shift_down(self, first_output: int, count: int) -> NDArray[np.complex64]:
        """What to multiply these decimated samples by, to move the band to 0 Hz."""
        index = (first_output + np.arange(count)) * self.step
        return self._spin(-index).astype(np.complex64)

    @property
    def _transition_hz(self) -> float:
        return positive("transition_hz", self.transition_hz)

    @property
    def _kaiser(self) -> tuple[int, float]:
        count, beta = signal.kaiserord(
            self.attenuation_db + 1, 2 * self._transition_hz / self.samp_rate
        )
        return count | 1, beta

    @cached_property
    def _low_pass_sections(self) -> NDArray[np.float64]:
        ripples = RIPPLE_DB, self.attenuation_db
        order = signal.ellipord(1, 1 + 2 * TRANSITION, *ripples, analog=True)[0]
        edge_hz = self.bandwidth_hz / 2
        return signal.ellip(order, *ripples, edge_hz, output="sos", fs=self.samp_rate)

    def _spin(self, index: NDArray[Any]) -> NDArray[np.complex128]:
        return np.exp(2j * np.pi * (index * (self.offset_hz / self.samp_rate) % 1))


class BandSelector:
    """Filters, decimates and moves the band to 0 Hz, for a stream fed in pieces of any length.

    Nothing comes out until the filter has settled. Output sample `k` then stands for input
    sample `first_sample + k * band.step`.
    """

    def __init__(self, band: Band) -> None:
        self.band = band
        self._first = -(-band.settling_samples // band.step)
        self.first_sample = self._first * band.step - band.delay_samples
        self.reset()

    def reset(self) -> None:
        """Starts anew, as after a gap."""
        self._fed, self._next = 0, self._first
        self._memory: Any = None
        self._channels: int | None = None

    def feed(self, x: ArrayLike) -> NDArray[np.complex64]:
        """Takes and gives (num_elements, any)."""
        samples = channel_samples(x, self._channels)
        self._channels, step = len(samples), self.band.step
        if not samples.shape[1]:
            return samples
        at = self._next * step - self._fed  # where in these samples the next output is due
        count = max(0, -(-(samples.shape[1] - at) // step))
        with np.errstate(invalid="ignore"):  # bad samples are flagged further on
            kept = (self._fir if self.band.kind == "fir" else self._iir)(samples, at, count)
            kept = kept * self.band.shift_down(self._next, count)
        self._fed += samples.shape[1]
        self._next += count
        return kept.astype(np.complex64, copy=False)

    def _fir(self, x: NDArray[np.complex64], at: int, count: int) -> NDArray[Any]:
        taps, step = self.band.taps, self.band.step
        if self._memory is None:
            self._memory = np.zeros((len(x), len(taps) - 1), np.complex64)
        joined = np.hstack([self._memory, x])
        self._memory = joined[:, x.shape[1] :].copy()
        return np.array([_streams.correlate(taps[::-1], row[at:], step) for row in joined])

    def _iir(self, x: NDArray[np.complex64], at: int, count: int) -> NDArray[Any]:
        sections = self.band.sections
        if self._memory is None:
            self._memory = np.zeros((len(sections), len(x), 2), complex)
        # Feedback would keep one bad sample for ever, so it goes in as zero and comes out marked.
        bad = ~np.isfinite(x)
        y, self._memory = signal.sosfilt(sections, np.where(bad, 0, x), zi=self._memory)
        kept = y[:, at :: self.band.step]
        if count:
            channels, places = np.nonzero(bad)
            kept[channels, np.clip((places - at) // self.band.step, 0, count - 1)] = np.nan
        return kept
