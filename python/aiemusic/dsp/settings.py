"""The estimator's options, each declared once.

The command's flags, the blocks' dialogs, the wire format and the reference follow from here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, Literal, NamedTuple

from .checks import finite, positive, whole_number
from .geometry import MAX_ELEMENTS

COUNT_RULES = ("auto", "mdl", "aic", "threshold")
METHODS = ("music", "root", "bartlett", "capon")
MAX_BINS = 1 << 20


class Option(NamedTuple):
    """How a setting is checked, typed and shown."""

    flag: str  # of the command
    label: str  # in a dialog
    kind: Literal["switch", "whole", "real", "wholes", "reals", "choice", "count"]
    help: str
    check: Callable[[str, Any], Any]  # (name, value) -> the value in its plain form
    choices: tuple[str, ...] = ()


def _count(name: str, value: Any) -> int | str:
    if isinstance(value, Integral):
        return whole_number(name, value, 1, MAX_ELEMENTS)
    if value not in COUNT_RULES:
        raise ValueError(
            f"{name} must be a whole number or one of {', '.join(COUNT_RULES)}, got {value!r}"
        )
    return str(value)


def _method(name: str, value: Any) -> str:
    if value not in METHODS:
        raise ValueError(f"{name} must be one of {', '.join(METHODS)}, got {value!r}")
    return str(value)


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def _channels(name: str, value: Any) -> tuple[int, ...]:
    if not hasattr(value, "__iter__"):
        raise ValueError(f"{name} must be a list, got {value!r}")
    return tuple(sorted({whole_number("a masked channel", c, 0, MAX_ELEMENTS - 1) for c in value}))


def _share(name: str, value: Any) -> float:
    if positive(name, value) >= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value!r}")
    return float(value)


def _sector(name: str, value: Any) -> tuple[float, float]:
    if not hasattr(value, "__len__") or len(value) != 2 or value[0] == value[1]:
        raise ValueError(f"{name} must be two different azimuths, such as (-60, 60), got {value!r}")
    return finite(name, value[0], 360), finite(name, value[1], 360)


def _declare(default: Any, *option: Any) -> Any:
    return field(default=default, metadata={"option": Option(*option)})


@dataclass(frozen=True)
class Settings:
    """The options of `Music` as plain, hashable values, checked as far as no array is needed.

    `dataclasses.asdict` gives JSON, and `Settings(**d)` reads it back.
    """

    num_sources: int | str = _declare(
        "auto",
        "--sources",
        "Sources",
        "count",
        "how many sources there are, or a rule to count them",
        _count,
        COUNT_RULES,
    )
    num_bins: int = _declare(
        256,
        "--bins",
        "Spectrum (bins)",
        "whole",
        "points in the spectrum; bearings do not depend on it",
        lambda name, value: whole_number(name, value, 1, MAX_BINS),
    )
    method: str = _declare(
        "music", "--method", "Method", "choice", "how directions are searched", _method, METHODS
    )
    forward_backward: bool = _declare(
        False,
        "--forward-backward",
        "Forward-backward",
        "switch",
        "average with the mirrored array, which must be symmetric about its centre",
        _switch,
    )
    subarray_size: int | None = _declare(
        None,
        "--subarray-size",
        "Smoothing subarray (elements)",
        "whole",
        "spatial smoothing over subarrays of this many elements of a uniform line",
        lambda name, value: whole_number(name, value, 2, MAX_ELEMENTS),
    )
    elevation: bool = _declare(
        False,
        "--elevation",
        "Search elevation",
        "switch",
        "search elevation too, on a planar or solid array",
        _switch,
    )
    masked_channels: tuple[int, ...] = _declare(
        (),
        "--mask",
        "Masked channels",
        "wholes",
        "elements to leave out, counted from 0",
        _channels,
    )
    threshold: float = _declare(
        0.05,
        "--threshold",
        "Threshold (of the largest)",
        "real",
        "the share of the largest eigenvalue above which the threshold rule counts a source",
        _share,
    )
    joint_fit: bool = _declare(
        True,
        "--joint-fit",
        "Joint fit",
        "switch",
        "fit all directions together, which finds echoes and close pairs; off is textbook MUSIC",
        _switch,
    )
    samp_rate: float | None = _declare(
        None,
        "--sample-rate-hz",
        "Sample rate (Hz)",
        "real",
        "samples a second; with the carrier, it lets each signal be steered at its own frequency",
        positive,
    )
    sector_deg: tuple[float, float] | None = _declare(
        None,
        "--sector-deg",
        "Sector (deg)",
        "reals",
        "search only from the first azimuth anticlockwise to the second",
        _sector,
    )
    remove_dc: bool = _declare(
        False,
        "--remove-dc",
        "Remove DC",
        "switch",
        "take each channel's mean out of each snapshot",
        _switch,
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if value is not None or getattr(Settings, name) is not None:
                object.__setattr__(self, name, option.check(name, value))

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> Settings:
        """The settings among a function's arguments, or a command's."""
        return cls(**{name: arguments[name] for name in OPTIONS if name in arguments})

    def max_sources(self, num_elements: int) -> int:
        """The width of a result's per-source fields."""
        if isinstance(self.num_sources, int):
            return self.num_sources
        return (self.subarray_size or num_elements) - 1


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Settings)}
