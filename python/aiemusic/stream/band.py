"""Keeping one band of a crowded spectrum, with the same filter on every channel."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _streams  # type: ignore[attr-defined]
from ..dsp.checks import finite, positive, whole_number
from .chunk import Chunk, Chunker, Samples
from .clock import SAME_RATE

TRANSITION = 0.1  # of the bandwidth, beyond each edge
MAX_DECIMATION = 1 << 14
MAX_TAPS = 1 << 21
RIPPLE_DB = 0.5


@dataclass(frozen=True)
class Band:
    """A band-pass filter and a decimation.

    Args:
        samp_rate: Of the input.
        offset_hz: Of the band's centre from the carrier.
        bandwidth_hz: Of the passband.
        kind: "fir", a Kaiser-window filter, or "iir", an elliptic one.
        decimation: By default the largest that lets nothing fold in.
        attenuation_db: Of the stopband, from 30 to 120.
        transition_hz: From each edge to the FIR filter's stopband; by default a tenth of the band.
    """

    samp_rate: float
    offset_hz: float
    bandwidth_hz: float
    kind: str = "fir"
    decimation: int | None = None
    attenuation_db: float = 80.0
    transition_hz: float | None = None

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
    def low_pass_taps(self) -> NDArray[np.float64]:
        """Of the FIR filter, which works at 0 Hz. Their number depends on `transition_hz`."""
        count, beta = self._kaiser
        cutoff_hz = min(self.bandwidth_hz + self._transition_hz, 0.999 * self.samp_rate) / 2
        return _signal().firwin(count, cutoff_hz, window=("kaiser", beta), fs=self.samp_rate)

    @cached_property
    def low_pass_sections(self) -> NDArray[np.float64]:
        """Of the IIR filter, (sections, 6). Their number depends on the attenuation alone."""
        ripples = RIPPLE_DB, self.attenuation_db
        order = _signal().ellipord(1, 1 + 2 * TRANSITION, *ripples, analog=True)[0]
        edge_hz = self.bandwidth_hz / 2
        return _signal().ellip(order, *ripples, edge_hz, output="sos", fs=self.samp_rate)

    @cached_property
    def delay_samples(self) -> float:
        """At the band's centre, in input samples."""
        if self.kind == "fir":
            return (self._kaiser[0] - 1) / 2
        b, a = self.low_pass_sections[:, :3], self.low_pass_sections[:, 3:]
        return float(np.sum(b @ np.arange(3) / b.sum(axis=1) - a @ np.arange(3) / a.sum(axis=1)))

    @cached_property
    def settling_samples(self) -> int:
        """How many input samples the filter remembers, down to its attenuation."""
        if self.kind == "fir":
            return self._kaiser[0] - 1
        slowest = max(np.abs(np.roots(section[3:])).max() for section in self.low_pass_sections)
        return math.ceil(-self.attenuation_db / (20 * math.log10(slowest)))

    @property
    def _transition_hz(self) -> float:
        return positive("transition_hz", self.transition_hz)

    @property
    def _kaiser(self) -> tuple[int, float]:
        count, beta = _signal().kaiserord(
            self.attenuation_db + 1, 2 * self._transition_hz / self.samp_rate
        )
        return count | 1, beta


def _signal() -> Any:
    """SciPy's filter design takes half a second to load, which a stream with no band is spared."""
    return import_module("scipy.signal")


class BandSelector:
    """Filters, decimates and moves the band to 0 Hz, for a stream fed in pieces of any length.

    Nothing comes out until the filter has settled, at the start and after each break. Output
    sample `k` then stands for input sample `first_sample + k * band.step`.
    """

    def __init__(self, band: Band) -> None:
        self.band = band
        self._skip = -(-band.settling_samples // band.step) * band.step
        self.first_sample = round(self._skip - band.delay_samples)
        self._chunker = Chunker(None, band.samp_rate)
        self.reset()

    def reset(self) -> None:
        """Starts anew, as after a gap."""
        self._chunker.reset()
        self._filter: Any = None
        self._end = Chunk(np.empty((1, 0), np.complex64))

    @overload
    def feed(self, x: Chunk) -> Chunk: ...
    @overload
    def feed(self, x: ArrayLike) -> Samples: ...
    def feed(self, x: Chunk | ArrayLike) -> Chunk | Samples:
        """Takes and gives a chunk, or complex samples of shape (num_elements, any)."""
        chunk, band = self._chunker.chunk(x), self.band
        index = self._end.stop_index
        if chunk.breaks or self._filter is None:
            if abs(chunk.samp_rate / band.samp_rate - 1) > SAME_RATE:
                raise ValueError(
                    f"the band was set for {band.samp_rate:g} samples/s, "
                    f"but the stream now has {chunk.samp_rate:g}"
                )
            first = chunk.sample_index // chunk.step
            self._filter = self.make_filter(len(chunk.streams), self._skip, first)
            index = chunk.sample_index + self.first_sample * chunk.step
        self._end = replace(
            chunk,
            streams=self._filter.feed(chunk.streams),
            sample_index=index,
            clock=chunk.clock.tuned(chunk.freq_hz + band.offset_hz),
            step=chunk.step * band.step,
        )
        return self._end if isinstance(x, Chunk) else self._end.samples

    def flush(self) -> Chunk:
        """An empty chunk: the filter cannot settle on what follows the stream's end."""
        return self._end.rest()

    def make_filter(self, num_channels: int, skip: int, first: int) -> Any:
        """What filters one unbroken stretch, by `feed(streams)`. A back end overrides this.

        Its first output is due at input `skip`, and its oscillator counts from `first`.
        """
        band, none = self.band, np.empty(0)
        return _streams.BandFilter(
            num_channels=num_channels,
            step=band.step,
            skip=skip,
            first=first,
            turns=band.offset_hz / band.samp_rate,
            taps=band.low_pass_taps if band.kind == "fir" else none,
            sections=band.low_pass_sections if band.kind == "iir" else none,
        )
