"""What each channel of a real receiver does to its antenna's signal."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import finite, positive
from .draws import derive_key, native
from .emitter import MAX_LEVEL_DB

MAX_DELAY_SAMPLES = 1 << 20  # the signal is made for this much on either side of a chunk


class SimulatedReceivers:
    """Gain, phase and delay, then noise, IQ imbalance, DC and clipping. See `Scene`."""

    def __init__(
        self,
        num_channels: int,
        seed: int,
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
        rng = np.random.default_rng([seed, 0])

        def per_channel(name: str, value: ArrayLike, kind: type = float) -> NDArray[np.float64]:
            draw = rng.standard_normal(num_channels)
            if kind is complex:
                draw = (draw + 1j * rng.standard_normal(num_channels)) / np.sqrt(2)
            given = np.asarray(value)
            numbers = np.can_cast(given.dtype, kind) and np.isfinite(given).all()
            if given.shape not in ((), (num_channels,)) or not numbers:
                raise ValueError(
                    f"{name} must be one finite number, or {num_channels} of them; got {value!r}"
                )
            return given.astype(kind) if given.ndim else given * draw

        def factor(prefix: str, gain_db: ArrayLike, phase_deg: ArrayLike) -> NDArray[np.complex128]:
            gain = 10 ** (per_channel(f"{prefix}gain_error_db", gain_db) / 20)
            turn = np.radians(per_channel(f"{prefix}phase_error_deg", phase_deg))
            return gain * np.exp(1j * turn)

        self.gains = factor("", gain_error_db, phase_error_deg)
        self.noise_db = finite("noise_db", noise_db, MAX_LEVEL_DB)
        self.scale = self.gains * 10 ** (self.noise_db / 20)
        self.delays_samples = per_channel("delay_error_samples", delay_error_samples)
        finite("delay_error_samples", max(self.delays_samples, key=abs), MAX_DELAY_SAMPLES)
        self._q_axes = factor("iq_", iq_gain_error_db, iq_phase_error_deg).astype(np.complex64)
        self._dc = per_channel("dc_offset", dc_offset, complex).astype(np.complex64)
        self._full_scale = None if full_scale is None else positive("full_scale", full_scale)
        self._noise = bool(noise)
        self._noise_keys = [derive_key(seed, 1, channel) for channel in range(num_channels)]

    def write_noise(self, channels: Sequence[NDArray[np.complex64]], start: int) -> None:
        for channel, key, scale in zip(channels, self._noise_keys, self.scale, strict=True):
            native.noise(key, start, abs(scale) * self._noise, channel)

    def convert(self, channels: Sequence[NDArray[np.complex64]]) -> None:
        """The faults of the mixer and the converter, in place."""
        for channel, q_axis, dc in zip(channels, self._q_axes, self._dc, strict=True):
            if q_axis != 1:
                channel.imag = q_axis.real * channel.imag + q_axis.imag * channel.real
            if dc:
                channel += dc
            if self._full_scale:
                parts = channel.view(np.float32)
                np.clip(parts, -self._full_scale, self._full_scale, out=parts)
