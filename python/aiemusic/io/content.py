"""Whether samples fit the type that they are said to have, judged on a few stretches of them.

A wrong type gives bearings that look good. Each test here needs a pattern that the wrong type
always leaves and a signal does not, so that in doubt the file is believed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROBE_VALUES, PROBE_STRETCHES = 1 << 15, 8
ALIGN = 8  # samples of the narrowest type in one of the widest
LEAST_VALUES = 64  # fewer show no pattern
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
    """Whether numbers from 0 to `span` crowd at both ends, and not as loud or clipped ones do."""
    folded = np.minimum(numbers, span - 1 - numbers)
    return bool(
        span >= 256
        and 0.2 < np.mean(numbers > span / 2) < 0.8
        and not (np.median(folded) <= folded.min() + 1 and _rms(folded) > 4)
        and np.mean(folded < 0.25 * _rms(folded)) > 0.03
        and _rms(folded) < 0.4 * _rms(numbers - span / 2)
    )


def _other_type(values: NDArray[Any]) -> str | None:
    words = values.view(np.uint8)[: values.nbytes // 8 * 8].view("<f4")
    if values.dtype.kind == "f" and values.itemsize == 4:
        if not values[::2].any() and values[1::2].any():
            return "cf64_le"  # of whole numbers, whose low halves are empty
        return "integers or cf64_le" if _are_wild(values) else None
    if _are_ordinary(words):
        return "cf32_le"
    if values.dtype.kind == "f":
        return "integers" if _are_wild(values) else None
    if words[::2].any() and _are_ordinary(words.view("<f8")) and _are_wild(words):
        # Integers have a high word of any size; doubles, one within a few exponents.
        return "cf64_le"
    if values.itemsize == 1 or values.dtype == "<i2":
        return _other_width(values)
    return None


def _other_width(values: NDArray[Any]) -> str | None:
    """The low byte of a 16-bit sample takes every value, or else the high byte is its sign."""
    low, high = values.view(np.int8).reshape(-1, 2).T.astype(float)
    even_spread = 256 / 12**0.5
    if values.itemsize == 2:
        alike = 0.8 * high.std() < low.std() < 1.25 * high.std()
        return "ci8" if alike and 2 < low.std() < 0.75 * even_spread else None
    if low.std() > 2 and np.mean(high == -1.0 * (low < 0)) > 0.95:
        return "ci16_le"
    spread = abs(low.std() / even_spread - 1) < 0.1 and len(np.unique(low)) > 8
    return "ci16_le" if spread and high.std() < 0.6 * low.std() else None


def _are_wild(floats: NDArray[Any]) -> bool:
    """Other bytes read as floats are both huge (or NaNs of many kinds) and tiny."""
    size = np.abs(floats)
    huge = ~(size < HUGE)
    kinds = len(np.unique(floats[huge].view(f"u{floats.itemsize}")))
    return bool(np.mean(huge) > 0.05 and kinds > 1 and np.mean((size > 0) & (size < TINY)) > 0.03)


def _are_ordinary(floats: NDArray[Any]) -> bool:
    """Floats of a receiver's scale, varied and of both signs, in I as in Q."""
    present = floats[floats != 0]
    return bool(
        len(np.unique(present)) >= LEAST_VALUES // 4
        and floats[::2].any()
        and np.mean((np.abs(present) > TINY) & (np.abs(present) < HUGE)) > 0.98
        and 0.2 < np.mean(present > 0) < 0.8
    )


def _rms(numbers: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(numbers**2)))
