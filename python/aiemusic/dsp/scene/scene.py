"""Emitters, echoes, noise and channel errors, summed at each element."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import positive, whole_number
from ..geometry import Array, wrap_deg
from .arrival import STEP_SAMPLES, Arrival
from .draws import derive_key
from .emitter import Emitter, build_all
from .receiver import SimulatedReceivers
from .waveform import Waveform

CHUNK_SAMPLES = 8192  # keeps the working set in the cache
PULSE_FIELDS = np.dtype(
    [("emitter", np.int64), ("sample_index", np.int64)]
    + [(name, float) for name in ("width_s", "freq_offset_hz", "bandwidth_hz", "snr_db")]
    + [("azimuth_deg", float)]
)


@dataclass(frozen=True)
class _Source:
    emitter: Emitter
    waveform: Waveform
    since_s: float  # when it was at its `azimuth_deg`


class Scene:
    """Each sample depends on the seed and its index alone, so any stretch can be asked for.

    Where the array has a carrier, a signal reaches each element with its true delay, so each
    frequency in it has its own steering. That holds to within 4% of the band's edges.

    Args:
        emitters: each an `Emitter`, an azimuth, a tuple of its leading fields or a dictionary.
        noise_db: the level that SNRs refer to, even with `noise` off.
        gain_error_db, phase_error_deg: these, like each error below, are a value for each
            channel, or one standard deviation to draw them from. `gains` holds the result.
        delay_error_samples: how late each channel is; `delays_samples` holds the result.
        iq_gain_error_db, iq_phase_error_deg: of Q against I.
        dc_offset: a complex amplitude, added to the samples.
        full_scale: the amplitude at which I and Q are each clipped.
    """

    def __init__(
        self,
        array: Array,
        emitters: Any,
        samp_rate: float,
        seed: int = 0,
        *,
        noise: bool = True,
        noise_db: float = 0.0,
        gain_error_db: ArrayLike = 0.0,
        phase_error_deg: ArrayLike = 0.0,
        delay_error_samples: ArrayLike = 0.0,
        iq_gain_error_db: ArrayLike = 0.0,
        iq_phase_error_deg: ArrayLike = 0.0,
        dc_offset: ArrayLike = 0.0,
        full_scale: float | None = None,
    ) -> None:
        if not isinstance(array, Array):
            raise ValueError(f"array must be an Array, such as Array.ula(8), got {array!r}")
        self.array, self.samp_rate = array, positive("samp_rate", samp_rate)
        self._seed = whole_number("seed", seed, 0, 2**63)
        self._receiver = SimulatedReceivers(
            array.num_elements,
            self._seed,
            noise=noise,
            noise_db=noise_db,
            gain_error_db=gain_error_db,
            phase_error_deg=phase_error_deg,
            delay_error_samples=delay_error_samples,
            iq_gain_error_db=iq_gain_error_db,
            iq_phase_error_deg=iq_phase_error_deg,
            dc_offset=dc_offset,
            full_scale=full_scale,
        )
        self.gains, self.delays_samples = self._receiver.gains, self._receiver.delays_samples
        self._lock = threading.RLock()
        self._sources: list[_Source] = []
        self.set_emitters(emitters)

    @property
    def emitters(self) -> list[Emitter]:
        return [source.emitter for source in self._sources]

    def set_emitters(self, emitters: Any, time_s: float = 0.0) -> None:
        """An emitter given a new azimuth or motion moves on from there at `time_s`."""
        with self._lock:
            sources = []
            for i, new in enumerate(build_all(Emitter, emitters)):
                old = self._sources[i] if i < len(self._sources) else None
                since_s = old.since_s if old and _motion(old.emitter) == _motion(new) else time_s
                if old and old.emitter is new:
                    waveform = old.waveform
                else:
                    waveform = Waveform(new, self.samp_rate, derive_key(self._seed, 2, i))
                sources.append(_Source(new, waveform, since_s))
                if self.array.freq_hz is not None:
                    positive("carrier + freq_offset_hz", self.array.freq_hz + new.freq_offset_hz)
            self._sources = sources

    def change(self, index: int, time_s: float = 0.0, **changes: Any) -> None:
        """Changes fields of one emitter."""
        with self._lock:
            emitters = self.emitters
            index = whole_number("the emitter's index", index, 0, len(emitters) - 1)
            emitters[index] = replace(emitters[index], **changes)
            self.set_emitters(emitters, time_s)

    def azimuth_deg(self, sample_index: ArrayLike) -> NDArray[np.float64]:
        """The true azimuths at these samples, (..., num_emitters), as the emitters now move."""
        time_s, sources = np.asarray(sample_index, float) / self.samp_rate, self._sources
        angles = np.empty((*time_s.shape, len(sources)))
        for i, source in enumerate(sources):
            angles[..., i] = source.emitter.azimuth_at(time_s - source.since_s)
        return np.where((angles < -180) | (angles >= 180), wrap_deg(angles), angles)

    def pulses(self, count: int, start: int = 0) -> np.recarray[Any, Any]:
        """The true pulses that begin in `count` samples from `start`, in order of arrival.

        Fields: `emitter` (its place in the list), `sample_index`, `width_s`, `freq_offset_hz`,
        `bandwidth_hz` (of the modulation), `snr_db` and `azimuth_deg`.
        """
        parts = [np.empty(0, PULSE_FIELDS)]
        for i, source in enumerate(self._sources):
            emitter, timing = source.emitter, source.waveform.timing
            if not timing.pulsed:
                continue
            begin, hop, sent = timing.periods(start, start + count)
            index = np.ceil(begin)
            kept = sent & (begin >= timing.start) & (index >= start) & (index < start + count)
            part = np.empty(np.count_nonzero(kept), PULSE_FIELDS)
            part["emitter"], part["sample_index"] = i, index[kept]
            part["width_s"] = timing.width / self.samp_rate
            part["freq_offset_hz"] = emitter.freq_offset_hz + hop[kept] * self.samp_rate
            part["bandwidth_hz"] = source.waveform.bandwidth * self.samp_rate
            part["snr_db"] = emitter.snr_db + timing.gain_db(begin[kept])
            part["azimuth_deg"] = self.azimuth_deg(index[kept])[:, i]
            parts.append(part)
        return np.sort(np.concatenate(parts), order="sample_index").view(np.recarray)

    def samples(self, count: int, start: int = 0) -> NDArray[np.complex64]:
        """Shape (num_elements, count)."""
        out = np.empty((self.array.num_elements, count), np.complex64)
        self.fill(list(out), start)
        return out

    def snapshots(self, batch: int, num_samples: int = 128, start: int = 0) -> NDArray[Any]:
        """Consecutive snapshots, shape (batch, num_elements, num_samples)."""
        x = self.samples(batch * num_samples, start)
        return np.ascontiguousarray(x.reshape(len(x), batch, num_samples).swapaxes(0, 1))

    def fill(self, channels: Sequence[NDArray[np.complex64]], start: int) -> None:
        """Writes the samples from `start` on into one contiguous buffer for each element."""
        array, sources = self.array, self._sources
        for at in range(0, len(channels[0]), CHUNK_SAMPLES):
            parts = [channel[at : at + CHUNK_SAMPLES] for channel in channels]
            self._receiver.write_noise(parts, start + at)
            for source in sources:
                for arrival in self._arrivals(source, start + at, len(parts[0])):
                    arrival.add_to(parts, start + at, array, self.samp_rate, self._receiver)
            self._receiver.convert(parts)

    def _arrivals(self, source: _Source, start: int, count: int) -> Iterator[Arrival]:
        emitter = source.emitter
        azimuth_deg = np.array([emitter.azimuth_deg], float)
        if emitter.rate_deg_s:
            firsts = np.arange(start - start % STEP_SAMPLES, start + count, STEP_SAMPLES)
            middles_s = (firsts + (STEP_SAMPLES - 1) / 2) / self.samp_rate
            azimuth_deg = emitter.azimuth_at(middles_s - source.since_s)
        gain = 10 ** (emitter.snr_db / 20)
        yield Arrival(source.waveform, azimuth_deg, emitter.elevation_deg, gain)
        for echo in emitter.echoes:
            yield Arrival(
                source.waveform,
                np.array([echo.azimuth_deg], float),
                echo.elevation_deg,
                gain * 10 ** (echo.gain_db / 20) * np.exp(1j * np.radians(echo.phase_deg)),
                echo.delay_samples,
                echo.doppler_hz / self.samp_rate,
            )


def _motion(emitter: Emitter) -> tuple[Any, ...]:
    return emitter.azimuth_deg, emitter.rate_deg_s, emitter.limits_deg
