"""Tells from its samples how one raw file holds its channels.

Read as one stream, an interleaved file has statistics that repeat with the number of channels.
In a sequential file the same signal comes again a channel's length later. Noise alone shows
neither. A signal that repeats exactly once for each channel can show both, and is never sure.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .storage import Interleaved

LAYOUTS = INTERLEAVED, SEQUENTIAL = "interleaved", "sequential"

PROBE_VALUES, PROBE_STRETCHES = 1 << 19, 8
LEAST_SAMPLES = 32
# The limits were set on random scenes, so that in doubt the file is believed.
SIGNIFICANT = 20.0  # a squared mean over its variance; chance gives 1
EDGE_DEPTH = 0.1  # the edges of a signal's own pulses or symbols make a cycle less deep
ALIKE, FAR = 0.8, 2.0  # ratios at which two measures are taken as equal, and as quite different
SAME_PHASE = 0.05  # radians
CLEAR = 0.25  # a coherence that narrow noise seldom reaches by chance
LOADING = 0.01  # of a coherence matrix, so that a noise-free one has a determinant
SEAM_REACH = 1 << 13  # samples on either side, which show how the signal itself jumps
SEAM_BLOCKS = (5, 16, 64, 256, 1024, 4096)  # in that reach: long for faint signals, short for wide
SEAM_RATIO = 12.0  # of one seam's squared jump to the mean elsewhere
MOST_SEAMS = 8


def find_layout(stream: Interleaved, num_channels: int) -> tuple[str | None, bool]:
    """The likelier layout, if any, and whether it is sure. `stream` is the file as one channel."""
    length = stream.num_samples // num_channels
    if num_channels < 2 or length < LEAST_SAMPLES:
        return None, False
    mixed, apart = _both_readings(stream, length, num_channels)
    depth, twist = _cycle(np.hstack(list(mixed)))
    by_cycle = INTERLEAVED if depth else None
    as_mixed, as_apart = (_coherence(np.hstack(list(x))) for x in (mixed, apart))
    pairs = np.abs(np.triu(as_apart, 1))
    pair, shared = list(np.unravel_index(pairs.argmax(), pairs.shape)), pairs.max()
    chance = np.sqrt(2 * SIGNIFICANT / apart[:, 0].size)
    if shared <= chance:
        return by_cycle, min(depth, np.abs(np.triu(as_mixed, 1)).max() - chance) > EDGE_DEPTH
    difference = np.abs(as_apart - as_mixed).max()
    if difference < SAME_PHASE or np.array_equal(apart[:, pair[0]], apart[:, pair[1]]):
        return None, False  # either way gives the same bearings, or the noise repeats too

    # The parts share a signal: either they are channels, or it is steady or repeats.
    loudest = np.linalg.norm(apart[:, pair[0]], axis=1).argmax()
    match = _match_by_shift(*apart[loudest, pair])[::num_channels]
    if match[0] < ALIKE * match.max():
        return by_cycle, False
    steady, once = match.min() > ALIKE * match[0], match[0] > FAR * match[len(match) // 4 :].max()
    copies = np.abs(as_apart - np.abs(as_apart)).max() < max(SAME_PHASE, chance / 2)
    gain = _order(as_apart) / (_order(as_mixed) + LOADING)
    if twist > EDGE_DEPTH and (copies or gain < FAR):
        return INTERLEAVED, steady and not _has_seams(stream, length, num_channels)
    sure = not (depth or copies) and shared > CLEAR and (steady or (once and gain > FAR))
    if once and not (depth and copies):
        return SEQUENTIAL, sure
    if depth <= EDGE_DEPTH and _has_seams(stream, length, num_channels):
        return SEQUENTIAL, sure
    # Pulses or chirps, which by chance would not be in step in every part.
    in_step = min(shared, difference) > CLEAR and gain > (FAR if twist else ALIKE)
    return SEQUENTIAL if in_step and not (steady or copies) else by_cycle, False


def _both_readings(
    stream: Interleaved, length: int, num_channels: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Stretches as interleaved and as sequential, each (stretches, num_channels, samples)."""
    stretches = 1 if stream.num_samples <= PROBE_VALUES else PROBE_STRETCHES
    count = min(length, PROBE_VALUES // stretches // num_channels)
    starts = np.linspace(0, length - count, stretches).astype(np.int64).tolist()
    mixed = [_read(stream, at * num_channels, count * num_channels) for at in starts]
    apart = [[_read(stream, c * length + at, count) for c in range(num_channels)] for at in starts]
    return np.reshape(mixed, (stretches, count, -1)).swapaxes(1, 2), np.array(apart)


def _read(stream: Interleaved, start: int, count: int) -> NDArray[np.complex128]:
    x = stream.read(start, count)[0].astype(np.complex128)
    return np.where(np.abs(x) < 1e30, x, 0)


def _coherence(x: NDArray[Any]) -> NDArray[Any]:
    covariance = x @ x.conj().T
    size = np.sqrt(covariance.diagonal().real) + 1e-100
    coherence = covariance / np.outer(size, size)
    np.fill_diagonal(coherence, 1)  # a dead channel's too
    return coherence


def _order(coherence: NDArray[Any]) -> float:
    """How much the channels have in common, as a log likelihood; 0 for nothing."""
    loaded = (coherence + LOADING * np.eye(len(coherence))) / (1 + LOADING)
    return float(-np.linalg.slogdet(loaded)[1])


def _cycle(mixed: NDArray[Any]) -> tuple[float, float]:
    """How far the product of near neighbours in the file depends on which channel they are.

    The whole of that, and the part across the mean product, which the edges of square symbols
    do not make. Each is relative to the product, and 0 where chance explains it.
    """
    stream, count, found = mixed.T.ravel(), len(mixed), np.zeros(2)
    floor = (1e-3 * np.mean(np.abs(stream) ** 2)) ** 2  # rounding is cyclic too
    for lag in range(min(count, 3) + 1):
        products = (stream[lag:][: len(stream) - count] * stream[:-count].conj()).reshape(-1, count)
        changes, whole = products - products.mean(axis=1, keepdims=True), products.mean(axis=0)
        chance = SIGNIFICANT * (changes.var(axis=0).mean() / len(changes) + floor)
        largest = whole[np.abs(whole).argmax()]
        turned = whole * np.exp(-1j * np.angle(largest))
        across = np.hypot(turned.imag, turned.real.clip(max=0))
        for kind, cycle in enumerate((np.abs(whole - whole.mean()), across)):
            if np.mean(cycle**2) > chance:
                found[kind] = max(found[kind], cycle.max() / abs(largest))
    return found[0], found[1]


def _match_by_shift(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """The size of their correlation, for shifts from none to half their length."""
    count = len(a)
    spectrum = np.fft.fft(a, 2 * count) * np.fft.fft(b, 2 * count).conj()
    match = np.abs(np.fft.ifft(spectrum)[: count // 2 + 1])
    return match / (count - np.arange(len(match)))


def _has_seams(stream: Interleaved, length: int, num_channels: int) -> bool:
    """Whether the signal jumps where one channel would end, far more than it does elsewhere."""
    reach = min(SEAM_REACH, length)
    ends = range(length, length * min(num_channels, MOST_SEAMS + 1), length)
    x = np.array([_read(stream, end - reach, 2 * reach) for end in ends])
    floor = (SAME_PHASE / 2 * np.mean(np.abs(x) ** 2)) ** 2
    for width in {max(2, reach // count) for count in SEAM_BLOCKS}:
        blocks = x[:, reach % width : 2 * reach - reach % width].reshape(len(x), -1, width)
        turns = (blocks[:, 1:] * blocks[:, :-1].conj()).mean(axis=2)
        jumps = (np.abs(np.diff(turns)) ** 2).mean(axis=0)
        seam = slice(reach // width - 2, reach // width)  # the two that take in the turn across it
        elsewhere = np.delete(jumps, seam)
        chance = SEAM_RATIO * elsewhere.mean() / np.sqrt(len(x))
        if jumps[seam].mean() > max(chance, FAR * elsewhere.max(), floor):
            return True
    return False
