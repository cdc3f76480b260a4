"""Whether samples fit the type that they are said to have, judged on a few stretches of them.

A wrong type gives bearings that look good. Each test here needs a pattern that the wrong type
always leaves and a signal does not, so that in doubt the file is believed. The shares of values
that make a pattern were set on random scenes, from under one bit to hard clipping.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROBE_VALUES, PROBE_STRETCHES = 1 << 15, 8
ALIGN = 8  # samples of the narrowest type in one of the widest
LEAST_VALUES = 64  # fewer show no pattern
LEAST_KINDS = 16  # nor do so few different ones, as of a noise-free tone
PILE = 6  # times as many at a rail as at the next value is clipping
SPARE_BITS = 36  # a double's last, which a 16-bit number leaves empty
HUGE, TINY = 1e15, 1e-15  # beyond any receiver's scale, in volts or in counts


def probe(
    read: Callable[[int, int], NDArray[Any]], num_samples: int, num_channels: int
) -> NDArray[Any]:
    """Stretches from all through a file, joined. `read(start, count)` gives stored numbers."""
    count = PROBE_VALUES // PROBE_STRETCHES // num_channels // ALIGN * ALIGN
    if num_samples <= count * PROBE_STRETCHES:
        return read(0, num_samples).ravel()
    starts = np.linspace(0, num_samples - count, PROBE_STRETCHES).astype(np.int64)
    starts -= starts % ALIGN
    stretches = [read(int(start), count).ravel() for start in starts]
    return np.concatenate(stretches, dtype=stretches[0].dtype)


def check_datatype(values: NDArray[Any], name: str, stated: str, cure: str) -> None:
    """Refuses I and Q values, in turn, whose bytes are those of another type."""
    if len(values) < LEAST_VALUES:
        return
    with np.errstate(all="ignore"):
        found = _other_type(np.ascontiguousarray(values))
    if found:
        raise ValueError(
            f"{name} does not hold {stated} samples, but seems to hold {found}; {cure}"
        )


def check_centre(values: NDArray[Any], name: str, cure: str) -> list[str]:
    """Refuses whole numbers of the wrong signedness. Returns a note if they are off centre."""
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.float64)
    if len(numbers) < LEAST_VALUES or not (np.abs(numbers) <= 2**32).all() or (numbers % 1).any():
        return []
    span = 2.0 ** (8 * values.itemsize)
    if values.dtype.kind == "i" and _wraps(numbers + span / 2, span):
        raise ValueError(f"{name} holds unsigned samples taken as signed, a DC offset; {cure}")
    if numbers.min() >= 0 and _wraps(numbers, 2.0 ** int(numbers.max()).bit_length()):
        raise ValueError(
            f"{name} holds signed samples taken as unsigned, which adds a large DC offset; {cure}"
        )
    if values.dtype.kind == "u":
        numbers -= (span - 1) / 2
    if numbers.min() * numbers.max() >= 0 and abs(numbers.mean()) > 2 * numbers.std() > 0:
        return [f"{name} has a large DC offset, as unsigned samples do; --remove-dc takes it out"]
    return []


def _wraps(numbers: NDArray[np.float64], span: float) -> bool:
    """Whether numbers from 0 to `span` run smoothly out at one end and in at the other.

    A loud signal reaches both ends too, but it crosses the middle, or piles up where it clips.
    """
    from_end = np.minimum(numbers, span - 1 - numbers)
    _, counts = np.unique(numbers, return_counts=True)
    near = 0.25 * _rms(from_end)
    at_each_end = min(np.mean(numbers < near), np.mean(span - 1 - numbers < near))
    in_middle = float(np.mean(span / 2 - from_end < near))
    return bool(
        span >= 256
        and 0.2 < np.mean(numbers > span / 2) < 0.8
        and len(counts) > 4
        and max(counts[0] / counts[1], counts[-1] / counts[-2]) < PILE
        and at_each_end > max(0.02, 10 * in_middle)
    )


def _other_type(values: NDArray[Any]) -> str | None:
    words = values.view(np.uint8)[: values.nbytes // 8 * 8].view("<f4")
    if values.dtype.kind == "f" and values.itemsize == 4:
        doubles = words.view("<u8")
        if not (doubles % 2**SPARE_BITS).any() and len(np.unique(doubles)) > 3:
            return "cf64_le"  # of a converter's whole numbers, and not a two-level signal in Q
        return "integers or cf64_le" if _are_wild(values) else None
    # Steady integers can pass for floats, but then they do so from any start.
    if _are_ordinary(words) and not _are_ordinary(np.roll(words.view("<u2"), 1).view("<f4")):
        return "cf32_le"
    if values.dtype.kind == "f":
        return "integers" if _are_wild(values) else None
    if words[::2].any() and _are_ordinary(words.view("<f8")) and _are_wild(words):
        # Integers have a high word of any size; doubles, one within a few exponents.
        return "cf64_le"
    return _other_width(values) if values.itemsize == 1 or values.dtype == "<i2" else None


def _other_width(values: NDArray[Any]) -> str | None:
    """The low byte of a 16-bit sample takes every value, or else the high byte is its sign."""
    words = values.view("<i2")
    words = words[(words != 0) & (np.abs(words.astype(int)) < 2**15 - 1)]  # bar silence and rails
    if len(np.unique(words)) < LEAST_VALUES:
        return None
    low, high = words.view(np.int8).reshape(-1, 2).T.astype(float)
    even_spread = 256 / 12**0.5
    if values.itemsize == 2:
        alike = 0.8 * high.std() < low.std() < 1.25 * high.std()
        return "ci8" if alike and 2 < low.std() < 0.75 * even_spread else None
    if low.std() > 2 and np.mean(high == -1.0 * (low < 0)) > 0.95:
        return "ci16_le"
    spread = abs(low.std() / even_spread - 1) < 0.1 and len(np.unique(low)) > 8
    return "ci16_le" if spread and high.std() < 0.6 * low.std() else None


def _are_wild(floats: NDArray[Any]) -> bool:
    """Other bytes read as floats are subnormal, or NaNs that no sum gives, or huge and tiny too."""
    size, bits = np.abs(floats), np.abs(floats).view(f"u{floats.itemsize}")
    made = np.array([0, np.inf, np.nan], size.dtype).view(bits.dtype)
    size = size[~np.isin(bits, made)]
    if not size.size:
        return False
    huge, tiny = np.mean(~(size < HUGE)), np.mean(size < TINY)
    impossible = np.mean(~(size >= np.finfo(size.dtype).tiny))
    return bool(impossible > 0.9 or np.mean(np.isnan(size)) > 0.1 or (huge > 0.05 and tiny > 0.03))


def _are_ordinary(floats: NDArray[Any]) -> bool:
    """Floats of a receiver's scale, varied and of both signs, in I as in Q."""
    present = floats[floats != 0]
    return bool(
        len(np.unique(present)) >= LEAST_KINDS
        and floats[::2].any()
        and np.mean((np.abs(present) > TINY) & (np.abs(present) < HUGE)) > 0.98
        and 0.2 < np.mean(present > 0) < 0.8
    )


def _rms(numbers: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(numbers**2)))
