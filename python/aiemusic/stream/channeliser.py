"""A bearing for every occupied sub-band of a wide band."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..dsp.checks import complex_batch, finite, positive, whole_number
from ..dsp.count import limits
from ..dsp.model import AmbiguityWarning
from ..dsp.music import Music
from ..dsp.result import Result, Status

MAX_SUBBANDS = 4096
MIN_FRAMES = 16
TAPS_PER_SUBBAND = 8  # enough to keep a tone 90 dB down from the next sub-band's centre on
CHUNK_BYTES = 1 << 22
ABOUT_BEARINGS = Status.WEAK | Status.POOR_FIT | Status.UNRESOLVED | Status.AMBIGUOUS


class Subbands(NamedTuple):
    """A row for each occupied sub-band, by snapshot and then by frequency.

    A snapshot with none has one row without bearings, that of its loudest sub-band.
    """

    result: Result
    snapshot: NDArray[np.int64]  # the index in the batch
    subband: NDArray[np.int64]  # 0 is the lowest in frequency
    offset_hz: NDArray[np.float64]  # of its centre from the carrier


class Channeliser:
    """A polyphase FFT filter bank, then `music` in each sub-band at that one's own frequency.

    A sub-band is occupied if its strongest source has `min_snr_db` there, at each element.
    """

    def __init__(
        self, music: Music, samp_rate: float, num_subbands: int = 64, min_snr_db: float = 0.0
    ) -> None:
        self.num_subbands = whole_number("num_subbands", num_subbands, 2, MAX_SUBBANDS)
        self.min_snr_db = finite("min_snr_db", min_snr_db, 300)
        spacing_hz = positive("samp_rate", samp_rate) / self.num_subbands
        self.offsets_hz: NDArray[np.float64] = spacing_hz * (
            np.arange(self.num_subbands, dtype=float) - self.num_subbands // 2
        )
        # Delays are whole samples of the wide band, so they come out before it is split.
        self._delays: tuple[int, ...] = ()
        if music.calibration is not None and music.calibration.has_delays:
            music.calibration.check_rate(samp_rate)
            self._delays = music.calibration.delays_samples
            music = music.replace(calibration=music.calibration.without_delays())
        self.music = music
        self._steered: dict[int, Music] = {}
        if music.array.freq_hz is not None and music.array.freq_hz + self.offsets_hz[0] <= 0:
            raise ValueError(
                f"the carrier, {music.array.freq_hz:g} Hz, must be above half the sample rate"
            )

    def num_frames(self, num_samples: int) -> int:
        """How many samples each sub-band gets from a snapshot of this length."""
        blocks = (num_samples - max(self._delays, default=0)) // self.num_subbands
        if blocks < MIN_FRAMES:
            raise ValueError(
                f"{self.num_subbands} sub-bands need snapshots of at least "
                f"{MIN_FRAMES * self.num_subbands + max(self._delays, default=0)} samples, "
                f"got {num_samples}"
            )
        return blocks - TAPS_PER_SUBBAND + 1

    def split(self, x: ArrayLike) -> NDArray[np.complex64]:
        """(batch, elements, samples) to (subbands, batch, elements, frames)."""
        wide, size = self._checked(x), self.num_subbands
        frames = self.num_frames(wide.shape[2])
        length = (frames + TAPS_PER_SUBBAND - 1) * size
        lag = np.arange(TAPS_PER_SUBBAND * size) - (TAPS_PER_SUBBAND * size - 1) / 2
        prototype = np.sinc(lag / size) * np.kaiser(len(lag), 9.0)
        # On interleaved floats, so that the real taps cost no complex multiply.
        taps = np.repeat(prototype / prototype.sum(), 2).astype(np.float32).reshape(-1, 2 * size)
        out = np.empty((size, len(wide), wide.shape[1], frames), np.complex64)
        for element, delay in enumerate(self._delays or [0] * wide.shape[1]):
            stream = np.ascontiguousarray(wide[:, element, delay : delay + length], np.complex64)
            blocks = stream.view(np.float32).reshape(len(wide), -1, 2 * size)
            windows = np.lib.stride_tricks.sliding_window_view(blocks, TAPS_PER_SUBBAND, axis=1)
            folded = np.einsum("bfkt,tk->bfk", windows, taps, order="C").view(np.complex64)
            spectra = fft.fft(folded, overwrite_x=True).transpose(2, 0, 1)
            out[size // 2 :, :, element] = spectra[: size - size // 2]
            out[: size // 2, :, element] = spectra[size - size // 2 :]
        return out

    def estimate(self, x: ArrayLike, spectrum: bool = True) -> Subbands:
        """x: complex, (batch, num_elements, num_samples)."""
        wide = self._checked(x)
        chunk = max(1, CHUNK_BYTES // (8 * wide.shape[1] * wide.shape[2]))
        results = [self.music.blank(0, spectrum)]
        snapshots, subbands = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for first in range(0, len(wide), chunk):
            result, snapshot, subband = self._estimate(wide[first : first + chunk], spectrum)
            results.append(result)
            snapshots.append(first + snapshot)
            subbands.append(subband)
        subband = np.concatenate(subbands)
        return Subbands(
            Result.concatenate(results),
            np.concatenate(snapshots),
            subband,
            self.offsets_hz[subband],
        )

    def _checked(self, x: ArrayLike) -> NDArray[np.complex64]:
        wide = complex_batch("snapshots", x, self.music.array.num_elements, None)
        self.num_frames(wide.shape[2])
        return wide

    def _estimate(
        self, x: NDArray[np.complex64], spectrum: bool
    ) -> tuple[Result, NDArray[np.int64], NDArray[np.int64]]:
        narrow = self.split(x)
        size, batch, elements, frames = narrow.shape
        # Eigenvalues do not depend on the steering, so one call tells which sub-bands to search.
        survey = self.music.estimate(narrow.reshape(-1, elements, frames), False)
        occupied = self._is_occupied(survey, frames).reshape(size, batch)
        bands, snapshots = np.nonzero(occupied)
        parts = [
            self._steered_at(int(band)).estimate(narrow[band, occupied[band]], spectrum)
            for band in np.unique(bands)
        ]
        found = Result.concatenate([self.music.blank(0, spectrum), *parts])
        real = found.num_sources > 0
        empty = np.setdiff1d(np.arange(batch), snapshots[real])
        loudest = np.nan_to_num(survey.eigenvalues[:, 0]).reshape(size, batch).argmax(0)[empty]
        filler, measured = self.music.blank(len(empty), spectrum), survey[loudest * batch + empty]
        for name in ("eigenvalues", "channel_power", "channel_status"):
            setattr(filler, name, getattr(measured, name))
        filler.status = measured.status & ~np.uint32(ABOUT_BEARINGS)
        snapshots, bands = np.r_[snapshots[real], empty], np.r_[bands[real], loudest]
        order = np.lexsort((bands, snapshots))
        return Result.concatenate([found[real], filler])[order], snapshots[order], bands[order]

    def _is_occupied(self, survey: Result, frames: int) -> NDArray[np.bool_]:
        """Whether the largest eigenvalue stands out from those of the noise."""
        size = self.music.settings.subarray_size or len(self.music.channels)
        live = survey.eigenvalues[:, : min(size, frames)]
        # The smaller half at most: a given count may be less than the sources present.
        first = np.clip(survey.num_sources, live.shape[1] // 2, live.shape[1] - 1)
        noise = live.mean(axis=1, where=np.arange(live.shape[1]) >= first[:, None])
        chance = 1.5 * limits(size, frames).faint[live.shape[1] - 1]
        with np.errstate(invalid="ignore"):
            return live[:, 0] > noise * max(chance, 1 + size * 10 ** (self.min_snr_db / 10))

    def _steered_at(self, band: int) -> Music:
        carrier_hz = self.music.array.freq_hz
        if carrier_hz is None:
            return self.music
        if band not in self._steered:
            array = self.music.array.at_frequency(carrier_hz + self.offsets_hz[band])
            with warnings.catch_warnings():
                # Half a wave at the carrier is a little more above it. Rows carry the flag.
                warnings.simplefilter("ignore", AmbiguityWarning)
                self._steered[band] = self.music.replace(array=array)
        return self._steered[band]
