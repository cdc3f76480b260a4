"""What every kind of radar does after range compression: Doppler, CFAR and angles."""

from __future__ import annotations

import math
import os
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _radar  # type: ignore[attr-defined]
from ..calibration import Calibration, as_calibration
from ..checks import positive, whole_number
from ..geometry import Array, wrap_deg
from ..receiver import LIMITS
from ..result import Status
from . import clipping
from .axis import MIN_WINDOWED, Axis, hann, hann_axis
from .bursts import has_bursts, mended
from .cfar import Cfar, Detections
from .manifold import RangeBand, has_height, manifold
from .noise import JAMMED, Noise, measure_noise, whitened
from .targets import RangeDoppler, Targets

FALSE_ALARM_RATE = 1e-6
FALSE_ALARM_LIMITS = 1e-15, 0.1
MAX_FRAME_SAMPLES = 1 << 28  # of all elements: 2 GB
MAX_BINS = 1 << 18  # of range, or of Doppler
PROBE_ROUNDS = 4  # of a frame, which are searched for clipping and for bursts
IMAGE_COHERENCE = 0.6  # of a cell's energy: an image that is just detected has this much in noise
SILENT = 0.05  # of another's power: a transmitter whose echoes are this weak has failed
LEAK_M = 0.1  # a board's size and its own delay put the leak no further off than this
# The chance that random samples would fit as well: in a poor fit, and in one that shows nothing.
POOR_CHANCE, RANDOM_CHANCE = 0.02, 0.2


class Scales(NamedTuple):
    """From bins to metres, and to metres a second."""

    range_m: float
    velocity_m_s: float
    coupling_s: float = 0.0  # a speed reads as this much time's travel further off


@dataclass(frozen=True, eq=False)
class Radar:
    """Immutable, so threads can share one. See `FmcwRadar` and `PulseRadar`.

    Attributes:
        false_alarm_rate: the chance that a cell of noise passes the threshold. Neighbours that
            pass together make one target.
        remove_clutter: takes out all that stands still, to show slow targets beside it.
        calibration: a `Calibration` of what `array` receives, or its file.
    """

    array: Array
    samp_rate: float
    _: KW_ONLY
    false_alarm_rate: float = FALSE_ALARM_RATE
    remove_clutter: bool = False
    calibration: Calibration | str | os.PathLike[str] | None = None

    num_tx = 1  # transmitters that take turns
    is_beat = False  # whether the samples are sent x conj(received), and echoes are tones

    def __post_init__(self) -> None:
        if not (isinstance(self.array, Array) and self.array.freq_hz):
            raise ValueError(
                "array must be an Array with a carrier, such as Array.ula(8, freq_hz=77e9), "
                f"to turn Doppler into speed; got {self.array!r}"
            )
        positive("samp_rate", self.samp_rate)
        least, most = FALSE_ALARM_LIMITS
        if not least <= positive("false_alarm_rate", self.false_alarm_rate) <= most:
            raise ValueError(
                f"false_alarm_rate must be from {least:g} to {most:g}, got {self.false_alarm_rate}"
            )
        object.__setattr__(self, "calibration", as_calibration(self.calibration))
        if self._calibration:
            self._calibration.check_rate(self.samp_rate)
            self._calibration.check(self.array)

    @property
    def num_receivers(self) -> int:
        return self.array.num_elements // self.num_tx

    @property
    def round_s(self) -> float:
        """From one round of a frame to the next."""
        raise NotImplementedError

    def scales(self, rounds: int, num_samples: int) -> Scales:
        """The size of a bin in frames of this size."""
        raise NotImplementedError

    def check_frame(self, rounds: int, num_samples: int) -> None:
        """Raises ValueError, saying why, if frames of this size cannot be used."""
        whole_number("a frame's rounds", rounds, 1, MAX_BINS)
        whole_number("a frame's samples", num_samples, 1, MAX_BINS)
        if rounds * num_samples * self.array.num_elements > MAX_FRAME_SAMPLES:
            raise ValueError(f"a frame may hold {MAX_FRAME_SAMPLES:,} samples, of all elements")
        if num_samples > round(self.round_s / self.num_tx * self.samp_rate) + 1:
            raise ValueError(
                f"{num_samples} samples at {self.samp_rate:g} a second take longer than the "
                f"period, {self.round_s / self.num_tx:g} s; a frame is (rounds, elements, samples)"
            )
        if self.remove_clutter and rounds < MIN_WINDOWED:
            raise ValueError(f"remove_clutter needs {MIN_WINDOWED} rounds or more, got {rounds}")
        self._cfar(rounds, num_samples)
        _clean_manifold(self, num_samples)

    def detect(self, cube: ArrayLike) -> Targets:
        """The targets in one frame: (rounds, elements, samples)."""
        frame = self._frame(cube)
        rounds, size, count = frame.shape
        with np.errstate(all="ignore"):  # what is not finite is flagged
            spectra, power, spur_power, is_real = self._corrected_spectra(frame)
        scales = self.scales(rounds, count)
        # A real converter's upper bins mirror its lower ones.
        ranges = (count + 1) // 2 if is_real and self.is_beat else count
        if not 0 < (highest := power.max()) < math.inf:
            why = Status.NO_SIGNAL if highest == 0 else Status.NON_FINITE
            return Targets.none(RangeDoppler(power[:, :ranges], *scales[:2]), why)
        noise = measure_noise(spectra, power, self.num_tx)
        if noise.whitener is not None and noise.spread > JAMMED:
            # Targets that the jammer hid were taken for noise, and now show.
            seen = _radar.mean_power(whitened(spectra, noise.whitener))[0]
            noise = measure_noise(spectra, seen, self.num_tx)
        if noise.whitener is not None:
            power = _radar.mean_power(whitened(spectra, noise.whitener))[0]
        cfar = self._cfar(rounds, count)
        found = cfar(power, noise.num_channels)
        found["noise"] *= size / (size - len(noise.dead))
        row, column = found["row"].astype(int), found["column"]
        # Range 0 holds the receiver's DC offset, and the transmitter's own leak stands just beyond.
        is_own = (column == 0) | ((row == 0) & (column * scales.range_m < LEAK_M))
        wanted = ~is_own & (column < ranges) & ~self._are_images(found, spectra, power)
        if self.remove_clutter:  # the notch leaves a slow target a weaker image on its other side
            is_beside = (row == 1) | (row == rounds - 1)
            wanted &= ~is_beside | (power[row, column] >= power[-row, column])
        found = found[wanted]
        if silent := self._silent_elements(found, spectra):
            spectra[:, silent] = 0
            noise = noise._replace(dead=tuple({*noise.dead, *silent}))
        steering = self._manifold_in(noise, count)
        echoes = cfar.native.resolve(spectra, found, steering, self.false_alarm_rate)
        picture = RangeDoppler(power[:, :ranges], *scales[:2])
        flags = Status.NO_Q * (is_real and not self.is_beat)
        return self._targets(echoes, scales, spur_power, flags, picture)

    def _transform(self, frame: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """A new array, with ranges for samples, and Doppler under a Hann window for rounds."""
        raise NotImplementedError

    def _range_axis(self, num_samples: int) -> Axis:
        raise NotImplementedError

    def _band(self, num_samples: int) -> RangeBand:
        raise NotImplementedError

    def _advance(self, turns_per_sample: NDArray[np.float64]) -> NDArray[np.complex64] | None:
        """What takes the calibration's delays out at these frequencies: (elements, samples)."""
        if not (self._calibration and self._calibration.has_delays):
            return None
        late = self._calibration.late_samples
        return np.exp(2j * np.pi * np.outer(late, turns_per_sample)).astype(np.complex64)

    @property
    def _calibration(self) -> Calibration | None:
        calibration = as_calibration(self.calibration)
        return calibration and calibration.at(self.array.freq_hz)

    def _cfar(self, rounds: int, num_samples: int) -> Cfar:
        return _cfar(hann_axis(rounds), self._range_axis(num_samples), self.false_alarm_rate)

    def _frame(self, cube: ArrayLike) -> NDArray[np.complex64]:
        frame, size = np.asarray(cube), self.array.num_elements
        kinds, words = ("cfiu", "numbers") if self.is_beat else ("c", "complex (I and Q)")
        if frame.ndim != 3 or frame.shape[1] != size or frame.dtype.kind not in kinds:
            raise ValueError(
                f"a frame must be {words}, of shape (rounds, {size}, samples); "
                f"got {frame.dtype} of shape {frame.shape}"
            )
        self.check_frame(frame.shape[0], frame.shape[2])
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(frame, np.complex64)

    def _corrected_spectra(
        self, frame: NDArray[np.complex64]
    ) -> tuple[NDArray[np.complex64], NDArray[np.float32], float, bool]:
        """With their map, the most power that a spur of clipping has, and whether Q is missing."""
        rounds, size, count = frame.shape
        step = max(1, rounds // PROBE_ROUNDS)
        probe = frame[step // 2 :: step]
        is_real = not probe.imag.any() and not frame.imag.any()
        restored = clipping.declipped(frame) if clipping.is_clipped(probe) else frame
        spectra = self._spectra(restored)
        power, blend = _radar.mean_power(spectra)
        is_burst: Any = np.False_
        if self.is_beat and has_bursts(probe, power, blend):
            filled, is_burst = mended(restored, self.num_tx)
            spectra = self._spectra(filled)
            power = _radar.mean_power(spectra)[0]
        if restored is frame:
            return spectra, power, 0.0, is_real
        # What was clipped in a burst has gone with it. The rest may all lie within one echo.
        along = hann(rounds)
        across = hann(count) if self.is_beat else np.full(count, 1 / self._range_axis(count).length)
        weight = along[:, None, None] * across / size * ~is_burst
        noise = np.median(power) / (along @ along) / across.max()
        return spectra, power, clipping.spur_power(frame, restored, weight, noise), is_real

    def _spectra(self, frame: NDArray[np.complex64]) -> NDArray[np.complex64]:
        spectra = self._transform(frame)
        if self.remove_clutter:
            # Under a Hann window, what stands still fills row 0, and half as much of those beside.
            spectra[[1, -1]] += spectra[0] / 2
            spectra[0] = 0
        return np.ascontiguousarray(spectra)

    def _are_images(
        self, found: Detections, spectra: NDArray[np.complex64], power: NDArray[np.float32]
    ) -> NDArray[np.bool_]:
        """Whether each is a far stronger cell's conjugate, times a factor for each receiver."""
        row, column = found["row"].astype(int), found["column"].astype(int)
        mirror = -column if self.is_beat else column
        is_image = power[row, column] < LIMITS.worst_image * power[-row, mirror]
        for i in np.flatnonzero(is_image):
            weak = spectra[row[i], :, column[i]].reshape(self.num_tx, -1).astype(complex)
            strong = spectra[-row[i], :, mirror[i]].reshape(self.num_tx, -1).astype(complex)
            along = np.abs(np.sum(weak * np.exp(1j * np.angle(strong)), axis=0)) ** 2 / self.num_tx
            is_image[i] = along.sum() > IMAGE_COHERENCE * np.vdot(weak, weak).real
        return is_image

    def _silent_elements(self, found: Detections, spectra: NDArray[np.complex64]) -> list[int]:
        """Those of the transmitters that have next to no part in the frame's echoes."""
        power = np.sum(np.abs(spectra[found["row"], :, found["column"]]) ** 2, axis=0)
        levels, noise = power.reshape(self.num_tx, -1).mean(axis=1), found["noise"].sum()
        # Noise is allowed for, but never so far that a faint echo's chance dip would count.
        is_silent = levels < np.minimum(SILENT * levels.max() + noise, 2 * SILENT * levels.max())
        return np.flatnonzero(np.repeat(is_silent, self.num_receivers)).tolist()

    def _manifold(self, num_samples: int, *noise: Any) -> Any:
        band = self._band(num_samples)
        return manifold(self.array, self._calibration, self.num_tx, band, self.is_beat, *noise)

    def _manifold_in(self, noise: Noise, num_samples: int) -> Any:
        dead = noise.dead if len(noise.dead) <= self.array.num_elements - 2 else ()
        whitener = noise.whitener if noise.spread > JAMMED else None
        if whitener is None and not dead:
            return _clean_manifold(self, num_samples)
        return self._manifold(num_samples, dead, whitener)

    def _targets(
        self,
        echoes: NDArray[Any],
        scales: Scales,
        spur_power: float,
        flags: int,
        picture: RangeDoppler,
    ) -> Targets:
        """`echoes` are the records of lib/radar/cells.h."""
        velocity_m_s = echoes["row"] * scales.velocity_m_s
        range_m = echoes["column"] * scales.range_m - velocity_m_s * scales.coupling_s
        order = np.argsort(range_m, kind="stable")
        echoes, calibration = echoes[order], self._calibration
        chance = echoes["chance"]
        # Dense clutter spoils the fit of some cells, and a wrong array that of most.
        is_poor = (chance > POOR_CHANCE) & (2 * np.sum(chance > RANDOM_CHANCE) >= len(chance))
        status = (
            echoes["is_ambiguous"] * int(Status.AMBIGUOUS)
            | is_poor * int(Status.POOR_FIT)
            | echoes["is_bounce"] * int(Status.ECHO)
            | (echoes["power"] < spur_power) * int(Status.CLIPPED)
            | flags
        )
        if calibration and not calibration.check(self.array):
            status |= int(Status.OFF_CALIBRATION)
        least_deg = calibration.bearing_error_deg if calibration else 0
        return Targets(
            range_m[order],
            velocity_m_s[order],
            wrap_deg(np.degrees(echoes["azimuth"])),
            np.degrees(echoes["elevation"]) * (1 if has_height(self.array) else np.nan),
            np.maximum(np.degrees(echoes["sigma"]), least_deg),
            10 * np.log10(echoes["power"] / echoes["noise"]),
            status.astype(np.uint32),
            picture,
        )


_cfar = lru_cache(maxsize=8)(Cfar)
_clean_manifold = lru_cache(maxsize=8)(Radar._manifold)
