"""Snapshots from a switched channel and a fixed one, for signals of any width."""

import numpy as np

from .switch import Complex, Indices, Samples, Switch, Values

LEAST_PRODUCTS = 64  # behind the response at each frequency
CHANCE = 8.0  # times the coherence that noise alone gives, from which there is a signal
QUIET = 0.1  # of the mean power: a snapshot with less is left empty
TRIMMED = 32  # one sample in so many is dropped at each end of a segment
MAX_SEGMENT = 256  # samples; finer bins would only gather noise


def with_reference(
    switch: Switch, x: Samples, starts: Indices, stops: Indices, num_samples: int
) -> Samples:
    """x is (the fixed channel, the switched one). Gives (count, num_elements, num_samples).

    Each antenna's response to the fixed one is measured over frequency. Its samples then have the
    waveform of their own time swapped for a common one, and keep their noise.
    """
    from scipy import fft  # slow to import

    kept = int((stops - starts).min())
    segments = -(-kept // MAX_SEGMENT)
    length = kept // segments
    visits = [np.flatnonzero(switch.pattern == m) for m in range(switch.num_elements)]
    most = min(map(len, visits))
    firsts = starts.T[[own[:most] for own in visits]].swapaxes(1, 2)[..., None]
    firsts = (firsts + length * np.arange(segments)).reshape(len(visits), -1)
    windows = np.lib.stride_tricks.sliding_window_view(x, length, axis=1)
    spectra = fft.fft(windows[:, firsts])  # (channels, elements, segments, bins)
    num_groups = max(1, length // -(-LEAST_PRODUCTS // firsts.shape[1]))
    group = np.arange(length) * num_groups // length
    # DC offsets go with each antenna's mean, which keeps the ratio of the channels. If nothing
    # else is there, the mean may be a carrier at 0 Hz, and the estimator must judge it.
    centred = spectra.copy()
    centred[..., 0] -= centred[..., 0].mean(axis=2, keepdims=True)
    for fixed, switched in centred, spectra:
        cross, power, coherence, shared = _cross_spectra(fixed, switched, group)
        if shared.all(axis=0).any():
            break
    # The fixed channel's noise would shrink the response, and leave some of the old waveform in.
    # It is no more than what the channels do not share, and is left in where they share nothing.
    noise = shared * np.minimum(length * _noise_power(x[0]), power * (1 - coherence))
    response = (cross / (power - noise + 1e-30))[:, None, group]
    waveform = np.roll(fixed[0], 1, axis=0)  # of a time whose noise no antenna shares
    joined = np.vstack([switched + response * (waveform - fixed), waveform[None]])
    # Each segment wraps round at its ends.
    joined = fft.ifft(joined)[..., length // TRIMMED : length - length // TRIMMED]
    joined = joined.reshape(len(joined), -1)
    count = joined.shape[1] // num_samples
    snapshots = joined[:, : count * num_samples].reshape(len(joined), count, num_samples)
    # Between bursts, the fixed channel's own noise would seem to come from their direction.
    level = np.sum(np.abs(snapshots[-1]) ** 2, axis=1)
    return np.asarray(
        (snapshots[:-1] * (level * count > QUIET * level.sum())[:, None]).swapaxes(0, 1)
    )


def _cross_spectra(
    fixed: Samples, switched: Samples, group: Indices
) -> tuple[Complex, Values, Values, Values]:
    """For each antenna and group of bins: the cross power, the fixed channel's power, their
    coherence, and the share of that which chance would not give."""
    bounds = np.flatnonzero(np.diff(group, prepend=-1))
    cross, power, own = (
        np.add.reduceat(np.mean(a * b.conj(), axis=1), bounds, axis=1) / np.bincount(group)
        for a, b in ((switched, fixed), (fixed, fixed), (switched, switched))
    )
    coherence = np.abs(cross) ** 2 / (power.real * own.real + 1e-60) + 1e-30
    shared = np.maximum(1 - CHANCE * len(bounds) / fixed[0].size / coherence, 0)
    return np.asarray(cross, complex), power.real, coherence, shared


def _noise_power(x: Samples) -> float:
    """From the median cell of a spectrogram, which narrow signals and short ones leave alone."""
    from scipy import fft  # slow to import

    window = np.hanning(min(MAX_SEGMENT, len(x)) + 2)[1:-1]
    pieces = x[: len(x) // len(window) * len(window)].reshape(-1, len(window))
    cells = np.abs(fft.fft(pieces[:: 1 + len(pieces) // 16] * window)) ** 2
    return float(np.median(cells) / np.log(2) / np.sum(window**2))
