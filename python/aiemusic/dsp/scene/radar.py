"""Point targets, as a radar's frames would hold them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..checks import finite, positive, whole_number
from ..geometry import SPEED_OF_LIGHT_M_S, wrap_deg
from ..radar import FmcwRadar, PulseRadar, Radar
from .draws import native
from .emitter import MAX_LEVEL_DB, build_all
from .receiver import SimulatedReceivers


@dataclass(frozen=True)
class Reflector:
    """A simulated target. One that leaves the radar's ranges comes back at their other end."""

    range_m: float  # at time 0
    velocity_m_s: float = 0.0  # positive away
    azimuth_deg: float = 0.0
    snr_db: float = 0.0  # in one sample of one element; the transforms add their gain to it
    rate_deg_s: float = 0.0

    def __post_init__(self) -> None:
        for field in fields(self):
            finite(field.name, getattr(self, field.name))
        positive("range_m", self.range_m)
        finite("snr_db", self.snr_db, MAX_LEVEL_DB)


class RadarScene:
    """Frames of (rounds, elements, samples) for an `FmcwRadar` or a `PulseRadar`.

    A frame depends on the seed and its number alone. The other options are `Scene`'s.

    Args:
        reflectors: each a `Reflector`, a tuple of its leading fields or a dictionary.
        frame_period_s: rounded up to whole rounds. By default, frames follow with no pause.
    """

    def __init__(
        self,
        radar: Radar,
        reflectors: Any,
        rounds: int,
        num_samples: int,
        seed: int = 0,
        *,
        frame_period_s: float | None = None,
        noise: bool = True,
        gain_error_db: ArrayLike = 0.0,
        phase_error_deg: ArrayLike = 0.0,
    ) -> None:
        if not isinstance(radar, FmcwRadar | PulseRadar):
            raise ValueError(f"radar must be an FmcwRadar or a PulseRadar, got {radar!r}")
        radar.check_frame(rounds, num_samples)
        self.radar, self.shape = radar, (rounds, radar.array.num_elements, num_samples)
        period_s = 0 if frame_period_s is None else positive("frame_period_s", frame_period_s)
        self.frame_period_s = radar.round_s * max(
            rounds, np.ceil(round(period_s / radar.round_s, 6))
        )
        self._receiver = SimulatedReceivers(
            radar.array.num_elements,
            whole_number("seed", seed, 0, 2**63),
            noise=noise,
            gain_error_db=gain_error_db,
            phase_error_deg=phase_error_deg,
        )
        self._most_m = num_samples * radar.scales(rounds, num_samples).range_m
        self.set_reflectors(reflectors)

    def set_reflectors(self, reflectors: Any) -> None:
        built = build_all(Reflector, reflectors)
        for reflector in built:
            if reflector.range_m >= self._most_m:
                raise ValueError(
                    f"range_m must be under the radar's {self._most_m:.4g}, got {reflector.range_m}"
                )
        self.reflectors = built

    def truth(self, number: int = 0) -> dict[str, NDArray[np.float64]]:
        """`range_m`, `velocity_m_s`, `azimuth_deg` and `snr_db`, at the middle of that frame."""
        middle_s = number * self.frame_period_s + self.shape[0] * self.radar.round_s / 2
        rows = [[getattr(r, field.name) for field in fields(r)] for r in self.reflectors]
        range_m, velocity_m_s, azimuth_deg, snr_db, rate_deg_s = np.reshape(rows, (-1, 5)).T * 1.0
        return {
            "range_m": (range_m + velocity_m_s * middle_s) % self._most_m,
            "velocity_m_s": velocity_m_s,
            "azimuth_deg": wrap_deg(azimuth_deg + rate_deg_s * middle_s),
            "snr_db": snr_db,
        }

    def frame(self, number: int = 0) -> NDArray[np.complex64]:
        radar, (rounds, size, count) = self.radar, self.shape
        frame = np.empty((size, rounds * count), np.complex64)
        self._receiver.write_noise(list(frame), number * rounds * count)
        # When each transmitter sends in each round, from the frame's middle.
        turns = np.arange(radar.num_tx)[:, None] / radar.num_tx + np.arange(rounds) - rounds / 2
        sent_s = turns[..., None] * radar.round_s
        for range_m, velocity_m_s, azimuth_deg, snr_db in zip(
            *self.truth(number).values(), strict=True
        ):
            echoes = self._echoes(range_m + velocity_m_s * sent_s, velocity_m_s)
            weights = radar.array.steering(azimuth_deg) * self._receiver.scale * 10 ** (snr_db / 20)
            for m, weight in enumerate(weights.astype(np.complex64)):
                frame[m] += weight * echoes[m // radar.num_receivers].ravel()
        return np.ascontiguousarray(frame.reshape(size, rounds, count).swapaxes(0, 1))

    def _echoes(self, range_m: NDArray[np.float64], velocity_m_s: float) -> NDArray[np.complex64]:
        """Of unit amplitude, (num_tx, rounds, samples), from the range as each is sent."""
        radar, count = self.radar, self.shape[2]
        time_s = np.arange(count) / radar.samp_rate
        delay_s = 2 * (range_m + velocity_m_s * time_s) / SPEED_OF_LIGHT_M_S
        carrier_hz = radar.array.freq_hz or 0.0
        if isinstance(radar, FmcwRadar):
            return native.phasor(delay_s * (carrier_hz + radar.slope_hz_s * time_s))
        late = native.phasor(-delay_s[..., :1] * fft.fftfreq(count, 1 / radar.samp_rate))
        pulse = np.asarray(radar.waveform)
        pulse = fft.fft(pulse / np.sqrt(np.mean(np.abs(pulse) ** 2)), count).astype(np.complex64)
        return fft.ifft(late * pulse) * native.phasor(-delay_s * carrier_hz)
