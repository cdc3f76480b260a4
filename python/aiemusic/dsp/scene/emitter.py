"""What transmits, from where, and how it moves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import finite, positive

WAVEFORMS = ("noise", "tone", "bpsk", "pulse", "chirp", "fm")
MAX_LEVEL_DB = 300.0
MAX_ECHO_DELAY_SAMPLES = 1 << 40  # a double still holds fractions of a sample


@dataclass(frozen=True)
class Echo:
    """A coherent copy of an emitter's signal, from a fixed direction."""

    azimuth_deg: float
    gain_db: float = -3.0  # relative to the direct path
    phase_deg: float = 0.0
    delay_samples: float = 0
    elevation_deg: float = 0.0
    doppler_hz: float = 0.0  # relative to the direct path, so that the two fade

    def __post_init__(self) -> None:
        finite("an echo's azimuth_deg", self.azimuth_deg)
        finite("an echo's gain_db", self.gain_db, MAX_LEVEL_DB)
        finite("an echo's phase_deg", self.phase_deg)
        finite("an echo's elevation_deg", self.elevation_deg, 90)
        finite("an echo's doppler_hz", self.doppler_hz)
        if finite("an echo's delay_samples", self.delay_samples, MAX_ECHO_DELAY_SAMPLES) < 0:
            raise ValueError(f"an echo's delay_samples must not be negative: {self.delay_samples}")


@dataclass(frozen=True)
class Emitter:
    """One transmitter. Where a field is None, the waveform chooses it from the sample rate.

    Attributes:
        azimuth_deg: at time 0. It moves at `rate_deg_s`, in steps of 64 samples, and turns back
            at `limits_deg`, (lowest, highest).
        snr_db: at each element, against the noise of the whole band, while it transmits and its
            antenna points at the array.
        freq_offset_hz: from the carrier.
        waveform: "noise", "tone", "bpsk" (rectangular symbols), "pulse", "chirp" or "fm".
        bandwidth_hz: of noise (the whole band), or a chirp's sweep, FM's swing from peak to peak
            or the symbol rate of BPSK (a quarter of the band).
        pulse_width_s: pulses any waveform. For "pulse", a tenth of the period, or 200 samples.
        period_s: from pulse to pulse, or from sweep to sweep: ten widths, or 2,000 samples.
            A list is a stagger, taken in turn.
        start_s: silent until then.
        echoes: each an `Echo`, or a tuple of its leading fields.
        jitter_s: each period is longer or shorter by up to this much, evenly spread.
        hops_hz: each period draws one of these, and adds it to `freq_offset_hz`.
        missing_share: the share of the pulses that are left out, at random.
        scan_period_s: its antenna turns once in this time, and points at the array at `start_s`.
            The beam is Gaussian, `beamwidth_deg` wide at half power, above level sidelobes at
            `sidelobe_db`.
        audio: what FM plays, over and over: real samples from -1 to 1, at `audio_rate_hz`.
            None is a tune that the scene's seed picks.
    """

    azimuth_deg: float
    snr_db: float = 10.0
    freq_offset_hz: float = 0.0
    waveform: str = "noise"
    elevation_deg: float = 0.0
    rate_deg_s: float = 0.0
    limits_deg: tuple[float, float] | None = None
    bandwidth_hz: float | None = None
    pulse_width_s: float | None = None
    period_s: float | Sequence[float] | None = None
    start_s: float = 0.0
    echoes: Sequence[Echo] = ()
    jitter_s: float = 0.0
    hops_hz: Sequence[float] = ()
    missing_share: float = 0.0
    scan_period_s: float | None = None
    beamwidth_deg: float = 3.0
    sidelobe_db: float = -30.0
    audio: ArrayLike | None = field(default=None, repr=False, compare=False)
    audio_rate_hz: float = 48_000.0

    def __post_init__(self) -> None:
        for name in ("azimuth_deg", "freq_offset_hz", "rate_deg_s", "start_s"):
            finite(name, getattr(self, name))
        finite("snr_db", self.snr_db, MAX_LEVEL_DB)
        finite("elevation_deg", self.elevation_deg, 90)
        for name in ("bandwidth_hz", "pulse_width_s", "scan_period_s"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))
        positive("beamwidth_deg", self.beamwidth_deg)
        positive("audio_rate_hz", self.audio_rate_hz)
        if finite("sidelobe_db", self.sidelobe_db, MAX_LEVEL_DB) > 0:
            raise ValueError(f"sidelobe_db is below the beam's peak, as -30 is: {self.sidelobe_db}")
        if self.waveform not in WAVEFORMS:
            raise ValueError(
                f"waveform must be one of {', '.join(WAVEFORMS)}, got {self.waveform!r}"
            )
        self._check_timing()
        if self.audio is not None:
            audio = np.asarray(self.audio)
            real = audio.ndim == 1 and audio.size > 0 and audio.dtype.kind in "fi"
            if not (real and audio.min() >= -1 and audio.max() <= 1):
                raise ValueError("audio must be one row of real samples, from -1 to 1")
        limits = self.limits_deg
        if limits is not None and not (
            np.shape(limits) == (2,)
            and finite("limits_deg", limits[0]) < finite("limits_deg", limits[1])
            and limits[0] <= self.azimuth_deg <= limits[1]
        ):
            raise ValueError(
                f"limits_deg must be (lowest, highest) around azimuth_deg, got {limits!r}"
            )
        object.__setattr__(self, "echoes", tuple(build_all(Echo, self.echoes)))

    def _check_timing(self) -> None:
        hops_hz = tuple(finite("hops_hz", hop) for hop in np.ravel(self.hops_hz).tolist())
        object.__setattr__(self, "hops_hz", hops_hz)
        if not 0 <= finite("missing_share", self.missing_share) <= 1:
            raise ValueError(f"missing_share must be from 0 to 1, got {self.missing_share!r}")
        if finite("jitter_s", self.jitter_s) < 0:
            raise ValueError(f"jitter_s must not be negative, got {self.jitter_s!r}")
        if self.period_s is None:
            return
        periods_s = tuple(positive("period_s", p) for p in np.ravel(self.period_s).tolist())
        if np.ndim(self.period_s):
            object.__setattr__(self, "period_s", periods_s or None)
        if self.pulse_width_s and self.pulse_width_s > min(periods_s, default=np.inf):
            raise ValueError("pulse_width_s must not be longer than period_s")

    def __str__(self) -> str:
        return f"{self.azimuth_deg:g} deg"

    def azimuth_at(self, time_s: ArrayLike) -> NDArray[np.float64]:
        """Not wrapped: it may run past 180 degrees."""
        azimuth_deg = self.azimuth_deg + self.rate_deg_s * np.asarray(time_s, float)
        if self.limits_deg is None:
            return azimuth_deg
        low, high = self.limits_deg
        return high - np.abs((azimuth_deg - low) % (2 * (high - low)) - (high - low))


Kind = TypeVar("Kind")


def build_all(kind: type[Kind], values: Any) -> list[Kind]:
    """Each value is one already, an azimuth, a tuple of leading fields or a dictionary."""
    if isinstance(values, (kind, Mapping, Real)):
        values = [values]
    if isinstance(values, str) or not np.iterable(values):
        raise ValueError(f"expected a list of {kind.__name__}, got {values!r}")
    return [_build(kind, value) for value in values]


def _build(kind: Any, value: Any) -> Any:
    if isinstance(value, kind):
        return value
    try:
        if isinstance(value, Mapping):
            return kind(**value)
        return kind(*value) if isinstance(value, tuple | list) else kind(value)
    except TypeError as error:
        names = ", ".join(each.name for each in fields(kind))
        raise ValueError(f"each {kind.__name__} has the fields {names}; got {value!r}") from error
