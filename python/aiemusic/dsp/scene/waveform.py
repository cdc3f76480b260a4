"""An emitter's signal about its own centre frequency, as a function of the sample index."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .audio import AudioLoop, tune
from .draws import gaussian, native
from .emitter import Emitter
from .timing import PulseTrain

DEFAULT_BANDWIDTH = 0.25  # of the sample rate, for all but noise
SINC_TAPS, SINC_PHASES = native.TAPS, native.PHASES
SINC_KAISER_BETA = 7  # about 70 dB down outside the band


class Waveform:
    """Of unit power while it transmits toward the array.

    Attributes:
        centre: the frequency that it is to be moved to, in turns a sample.
        bandwidth: that of its modulation, as a share of the sample rate.
        span: the share of the band that it may touch, with its hops and its hard edges.
    """

    def __init__(self, emitter: Emitter, samp_rate: float, key: int) -> None:
        self._kind, self._key = emitter.waveform, key
        self.timing = PulseTrain(emitter, samp_rate, key)
        default = 1.0 if self._kind == "noise" else DEFAULT_BANDWIDTH
        self.bandwidth = emitter.bandwidth_hz / samp_rate if emitter.bandwidth_hz else default
        offsets = emitter.freq_offset_hz / samp_rate + self.timing.hops
        if np.abs(offsets).max() > 0.5 or self.bandwidth > 1:
            raise ValueError(
                f"at {samp_rate:g} samples/s, freq_offset_hz must be within {samp_rate / 2:g}, "
                f"with any hop, and bandwidth_hz at most {samp_rate:g}; got "
                f"{max(offsets, key=abs) * samp_rate:g} and {self.bandwidth * samp_rate:g}"
            )
        if self._kind in ("tone", "pulse"):
            self.bandwidth = 0.0
        self._middle_hop = float(self.timing.hops.min() + self.timing.hops.max()) / 2
        self.centre = emitter.freq_offset_hz / samp_rate + self._middle_hop
        self._gated = self.timing.pulsed or emitter.missing_share > 0
        self._periodic = self._gated or self._kind == "chirp" or bool(emitter.hops_hz)
        self._scans = emitter.scan_period_s is not None
        self.span = 1.0 if self._periodic or self._kind == "bpsk" else self.bandwidth
        if self._kind == "fm":
            given, rate_hz = emitter.audio, emitter.audio_rate_hz
            self._audio = AudioLoop(tune(key, rate_hz) if given is None else given)
            self._audio_step = rate_hz / samp_rate

    def carrier(self, start: int, count: int, centre: float) -> NDArray[np.complex64]:
        """The tone that moves it to `centre`."""
        index = np.arange(start, start + count, dtype=float)
        return native.phasor(index * centre + self._key / 2**64)

    def __call__(self, start: int, count: int) -> NDArray[np.complex64]:
        timing, index = self.timing, np.arange(start, start + count, dtype=float)
        turns, aimed_at = np.zeros(count), index
        if self._periodic:
            periods = timing.periods(start, start + count)
            lengths = np.diff(np.clip(np.ceil(periods.begin) - start, 0, count), append=count)
            which = np.repeat(np.arange(len(lengths)), lengths.astype(int))
            begin, hop, sent = periods.begin[which], periods.hop[which], periods.sent[which]
            age = index - begin
            turns += index * (hop - self._middle_hop)
            if timing.pulsed:
                aimed_at = begin
        if self._kind == "chirp":
            turns += self.bandwidth / 2 * age * (age / timing.width - 1)
        if self._kind == "bpsk":
            symbol = np.floor(index * self.bandwidth).astype(np.int64)
            bits = gaussian(self._key, symbol[0], symbol[-1] - symbol[0] + 1).real > 0
            turns += (0.5 * bits)[symbol - symbol[0]]
        if self._kind == "fm":
            swept = self._audio.integral(index * self._audio_step) / self._audio_step
            turns += self.bandwidth / 2 * swept
        signal = self._noise(index) if self._kind == "noise" else native.phasor(turns)
        if self._kind == "noise" and self._periodic:
            signal = native.multiply(signal, native.phasor(turns))
        if self._scans:
            signal *= (10 ** (timing.gain_db(aimed_at) / 20)).astype(np.float32)
        if self._gated:
            signal[(age >= timing.width) | ~sent] = 0
        if timing.start or timing.pulsed:  # any other was on before the first sample
            signal[: max(0, math.ceil(timing.start - start))] = 0
        return signal

    def _noise(self, index: NDArray[np.float64]) -> NDArray[np.complex64]:
        if self.bandwidth == 1:
            return gaussian(self._key, int(index[0]), len(index))
        position = index * self.bandwidth
        first = math.floor(position[0])
        slow = gaussian(self._key, first, math.floor(position[-1]) - first + SINC_TAPS + 1)
        return native.interpolate(slow, position - first, _sinc_table())


@cache
def _sinc_table() -> NDArray[np.float32]:
    lag = np.arange(SINC_TAPS) - (SINC_TAPS // 2 - 1) - np.c_[:SINC_PHASES] / SINC_PHASES
    taps = np.sinc(lag) * np.i0(SINC_KAISER_BETA * np.sqrt(1 - (2 * lag / SINC_TAPS) ** 2))
    taps /= np.sqrt(np.mean(np.sum(taps**2, axis=1)))
    return np.repeat(taps[..., None], 2, axis=2).astype(np.float32)
