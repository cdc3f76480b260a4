"""The stage from snapshots to signatures: one for each signal and quarter second."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainccinv

from ..dsp.music import Music
from ..dsp.receiver import LIMITS
from ..dsp.signature import Complex, described, uncalibrated
from .chunk import Chunk, Samples
from .clock import seconds
from .estimator import Estimator
from .snapshots import Snapshots

SPAN_S = 0.25  # in this long a car passes through several fades, and turns by a few degrees
MAX_FRAMES = 32  # taken in a span, which bounds the cost whatever the sample rate
MAX_BINS, MAX_VALUES = 1024, 1 << 20  # of a span's cross-spectra
FALSE_ALARMS = 1e-3  # in a span of noise
SIDEBAND_HZ = 5e3  # parts of a spectrum this close are one signal if they arrive alike,
ALIKE = 0.8  # which is with this coherence
VALLEY = 0.1  # of the power on both sides
MAX_SIGNALS = 32  # in a span; the weakest give way


class SignatureFinder:
    """Finds the bands in which the channels are coherent, and the covariance of each.

    That needs no calibration. Each row has `time_s`, `freq_hz`, `bandwidth_hz`, `heading_deg`,
    the likeliest `azimuth_deg` with its `sigma_deg`, and a packed `signature`. The signature is
    left out where positions alone do not give the array's response.
    """

    def __init__(self, music: Music) -> None:
        self.estimator = Estimator(music)  # which steers it for the stream
        self.reset()

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._held: list[tuple[Samples, NDArray[np.float64]]] = []  # frames, and their times
        self._tick, self._origin, self._steered = -math.inf, Chunk([]), self.estimator.music

    def feed(self, snapshots: Snapshots) -> list[dict[str, Any]]:
        """The rows of the spans that these complete. The stream must have a sample rate."""
        origin, music = snapshots.origin, self.estimator.steered(snapshots.origin)
        if not origin.samp_rate > 0:
            raise ValueError("signatures need the stream's sample rate; give samp_rate")
        rows = self.flush() if snapshots.breaks or music.array != self._steered.array else []
        size = music.array.num_elements
        length = music.samples_used(snapshots.x.shape[2])
        bins = min(length, frame_samples(origin.samp_rate, size))
        starts = np.arange(length // bins) * bins
        time_s = seconds(origin.clock.times_ns_of(snapshots.sample_index))
        time_s = np.add.outer(time_s, (starts + bins / 2) / origin.samp_rate).ravel()
        tick = time_s // (SPAN_S / MAX_FRAMES)
        taken = np.flatnonzero(np.diff(tick, prepend=self._tick))
        row, frame = np.divmod(taken, len(starts))
        needed, row = np.unique(row, return_inverse=True)
        x = music.receiver().correct(music.dense(snapshots.x[needed])).samples
        frames = x[..., : len(starts) * bins].reshape(len(x), size, len(starts), bins)[
            row, :, frame
        ]
        span = tick[taken] // MAX_FRAMES
        for first, last in pairwise([*np.flatnonzero(np.diff(span, prepend=-np.inf)), len(span)]):
            if span[first] != self._tick // MAX_FRAMES:
                rows += self.flush()
            self._held.append((frames[first:last], time_s[taken[first:last]]))
            self._tick, self._origin, self._steered = (
                tick[taken[last - 1]],
                replace(origin, streams=[]),
                music,
            )
        return rows

    def flush(self) -> list[dict[str, Any]]:
        """The rows of the unfinished span."""
        held, self._held = self._held, []
        if not held:
            return []
        frames, time_s = map(np.concatenate, zip(*held, strict=True))
        music, is_finite = self._steered, np.isfinite(frames).all(axis=(1, 2))
        if is_finite.sum() < 2:
            return []
        bin_hz = self._origin.samp_rate / frames.shape[2]
        carrier_hz = self._origin.freq_hz if self._origin.freq_hz > 0 else music.array.freq_hz or 0
        given = replace(music.calibration or uncalibrated(music.array), array=music.array)
        stamps = {"time_s": float(time_s.mean()), "heading_deg": self._origin.heading_deg}
        return [
            stamps
            | {"freq_hz": carrier_hz + centre * bin_hz, "bandwidth_hz": width * bin_hz}
            | described(covariance, given, carrier_hz + centre * bin_hz, music.channels)
            for centre, width, covariance in _signals(frames[is_finite][:, music.channels], bin_hz)
        ]


def frame_samples(samp_rate: float, num_elements: int) -> int:
    """The longest that is of use: a span then has at least twelve frames."""
    most = min(MAX_BINS, MAX_VALUES // num_elements**2, samp_rate * SPAN_S / 12)
    return int(2 ** math.floor(math.log2(max(most, 4))))


def _signals(frames: Samples, bin_hz: float) -> Iterator[tuple[float, float, Complex]]:
    """The centre and the width, in bins, and the covariance of each signal in these frames."""
    count, size, bins = frames.shape
    # What is constant for the whole span is the receiver's own offset.
    tapered = (frames - frames.mean(axis=(0, 2), keepdims=True)) * np.hanning(bins + 2)[1:-1]
    spectra = np.fft.fftshift(np.fft.fft(tapered), axes=2).T
    cross = spectra @ spectra.conj().swapaxes(1, 2)
    own = np.einsum("kmm->km", cross).real + 1e-300
    coherence = (np.abs(cross) ** 2 / own[:, None] / own[:, :, None]).sum(axis=(1, 2))
    # Between channels of noise, whatever their gains, that sum has nearly a gamma distribution.
    chance = gammainccinv(size * (size - 1) / 2, FALSE_ALARMS / bins) / count
    power, offsets = own.sum(axis=1), np.arange(bins) - bins // 2
    is_image = power < LIMITS.image_prior * power[(bins // 2 - offsets) % bins]
    is_signal = ((coherence - size) / 2 > chance) & ~is_image
    found: list[NDArray[np.intp]] = []
    for run in sorted(_runs(is_signal, power), key=lambda run: -power[run].sum()):
        for k, others in enumerate(found):
            gap = max(run[0] - others.max(), others.min() - run[-1])
            is_near = gap <= max(SIDEBAND_HZ / bin_hz, len(others))
            if is_near and _arrives_alike(spectra[run], spectra[others]):
                found[k] = np.r_[others, run]
                break
        else:
            if len(found) < MAX_SIGNALS:
                found.append(run)
    for run in found:
        centre = np.average(offsets[run], weights=power[run])
        spread = np.average((offsets[run] - centre) ** 2, weights=power[run])
        # That is the width of an even spectrum with the same spread.
        yield float(centre), math.sqrt(1 + 12 * spread), cross[run].sum(axis=0)


def _arrives_alike(part: Complex, whole: Complex) -> bool:
    """Each is (bins, elements, frames).

    A skirt is heard only at moments, and a car's channel changes within a span, so the two are
    compared in the frames that hold the part.
    """
    powers, vectors = np.linalg.eigh((part @ part.conj().swapaxes(1, 2)).sum(axis=0))
    vector = vectors[:, -1]
    heard = (np.abs(vector.conj() @ part) ** 2).sum(axis=0)
    theirs = (whole * heard @ whole.conj().swapaxes(1, 2)).sum(axis=0)
    # Noise turns a weak part's vector, so less is asked of it.
    least = ALIKE * powers[-1] / powers.sum() * np.linalg.eigvalsh(theirs)[-1]
    return bool(np.vdot(vector, theirs @ vector).real > least)


def _runs(is_signal: NDArray[np.bool_], power: NDArray[np.float64]) -> Iterator[NDArray[np.intp]]:
    """The bins of each occupied band. A deep valley parts two signals whose skirts touch."""
    for ends in np.flatnonzero(np.diff(is_signal, prepend=False, append=False)).reshape(-1, 2):
        own = power[slice(*ends)]
        sides = np.minimum(np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1])
        is_low = own < VALLEY * sides
        valleys = np.flatnonzero(np.diff(is_low, prepend=False)).reshape(-1, 2)
        yield from np.split(np.arange(*ends), [a + own[a:b].argmin() for a, b in valleys])
