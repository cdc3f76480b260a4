"""Tells from its samples how one raw file holds its channels.

Read as one stream, an interleaved file has statistics that repeat with the number of channels.
In a sequential file the same signal comes again a channel's length later. Noise alone shows
neither, and a signal that repeats exactly can show both.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .storage import Interleaved

LAYOUTS = INTERLEAVED, SEQUENTIAL = "interleaved", "sequential"

PROBE_VALUES, PROBE_STRETCHES = 1 << 19, 8
LEAST_SAMPLES = 32
SIGNIFICANT = 20.0  # a squared mean over its variance; chance gives 1
PULSED_KURTOSIS = 3.0  # a tone has 1, noise 2, and a pulse train the inverse of its duty cycle
EDGE_DEPTH = 0.1  # the edges of a signal's own pulses or chirps make a cycle less deep
SEAM_SAMPLES = 1024


def find_layout(stream: Interleaved, num_channels: int) -> tuple[str | None, bool]:
    """The likelier layout, if any, and whether it is sure. `stream` is the file as one channel."""
    length = stream.num_samples // num_channels
    if num_channels < 2 or length < LEAST_SAMPLES:
        return None, False
    stretches = 1 if stream.num_samples <= PROBE_VALUES else PROBE_STRETCHES
    count = min(length, PROBE_VALUES // stretches // num_channels)
    starts = np.linspace(0, length - count, stretches).astype(np.int64).tolist()
    mixed = np.vstack(
        [_read(stream, at * num_channels, count * num_channels).reshape(count, -1) for at in starts]
    ).T
    apart = np.array(
        [
            np.hstack([_read(stream, c * length + at, count) for at in starts])
            for c in range(num_channels)
        ]
    )
    power = np.abs(mixed) ** 2
    if not power.any():
        return None, False
    depth, coherence = _cycle_depth(mixed), _coherence(apart)
    by_cycle = INTERLEAVED if depth else None
    first, second = np.unravel_index(np.abs(np.triu(coherence, 1)).argmax(), coherence.shape)
    shared = abs(coherence[first, second]) ** 2 * apart.shape[1] > 2 * SIGNIFICANT
    if first == second or not shared or np.array_equal(apart[first], apart[second]):
        return by_cycle, depth > EDGE_DEPTH
    if np.abs(coherence - _coherence(mixed)).max() < 0.05:
        return None, False  # either way gives the same bearings
    loudest = (np.abs(apart[first]) ** 2).reshape(stretches, count).sum(axis=1).argmax()
    match = _match_by_shift(*apart[[first, second], loudest * count :][:, :count])[::num_channels]
    far = match[len(match) // 4 :]
    pulsed = np.mean(power**2) > PULSED_KURTOSIS * power.mean() ** 2
    if not pulsed and match[0] > 2 * far.max():
        return SEQUENTIAL, True
    if far.mean() > match[0] / 2:  # a steady tone matches anywhere, so that only its seams tell
        if not _has_seams(stream, length, num_channels):
            return by_cycle, depth > EDGE_DEPTH and far.min() > 0.8 * match[0]
        return (None, False) if depth > EDGE_DEPTH else (SEQUENTIAL, not depth)
    # Pulses or chirps. By chance they would match better elsewhere, and not in every channel.
    pairs = np.abs(coherence[np.triu_indices(num_channels, 1)])
    everywhere = np.median(pairs) > max(0.15, 0.7 * pairs.max())
    if depth > EDGE_DEPTH or match[0] < 0.8 * match.max() or not everywhere:
        return by_cycle, False
    return SEQUENTIAL, False


def _read(stream: Interleaved, start: int, count: int) -> NDArray[np.complex128]:
    x = stream.read(start, count)[0].astype(np.complex128)
    return np.where(np.abs(x) < 1e30, x, 0)


def _coherence(x: NDArray[Any]) -> NDArray[Any]:
    covariance = x @ x.conj().T
    size = np.sqrt(covariance.diagonal().real) + 1e-100
    return covariance / np.outer(size, size)


def _cycle_depth(mixed: NDArray[Any]) -> float:
    """How far the product of near neighbours in the file depends on which channel they are.

    Relative to that product, and 0 where chance explains it.
    """
    stream, count, depth = mixed.T.ravel(), len(mixed), 0.0
    floor = (1e-3 * np.mean(np.abs(stream) ** 2)) ** 2  # rounding is cyclic too
    for lag in range(min(count, 3) + 1):
        products = (stream[lag:][: len(stream) - count] * stream[:-count].conj()).reshape(-1, count)
        changes = products - products.mean(axis=1, keepdims=True)
        cycle, whole = (np.abs(p.mean(axis=0)) ** 2 for p in (changes, products))
        if cycle.mean() > SIGNIFICANT * (changes.var(axis=0).mean() / len(changes) + floor):
            depth = max(depth, float(np.sqrt(cycle.max() / whole.max())))
    return depth


def _match_by_shift(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """The size of their correlation, for shifts from none to half their length."""
    count = len(a)
    spectrum = np.fft.fft(a, 2 * count) * np.fft.fft(b, 2 * count).conj()
    match = np.abs(np.fft.ifft(spectrum)[: count // 2 + 1])
    return match / (count - np.arange(len(match)))


def _has_seams(stream: Interleaved, length: int, num_channels: int) -> bool:
    """Whether the phase jumps where one channel would end, far more than it does elsewhere."""
    width = min(SEAM_SAMPLES, length // 8)

    def jump(at: int) -> float:
        early, before, after = _read(stream, at - 2 * width, 3 * width).reshape(3, width)
        change = abs(np.vdot(before, after) - np.vdot(early, before))
        return float(change / (np.vdot(before, before).real + 1e-100)) ** 2

    ends = range(length, length * min(num_channels, 9), length)
    elsewhere = [jump(end + shift * length // 8) for end in ends for shift in (-5, -3, -2, 3, 5)]
    return bool(np.mean([jump(end) for end in ends]) > 10 * np.mean(elsewhere) + 1e-3)
