"""A flag for each of the estimator's settings. `Settings.pick(vars(args))` reads them back."""

import argparse
from collections.abc import Collection
from typing import Any

from ..dsp.settings import OPTIONS, Option, Settings
from .values import number_or, real_numbers, whole_numbers


def add_settings_arguments(
    group: "argparse._ActionsContainer", without: Collection[str] = ()
) -> None:
    """The sample rate is left out, as it is one of the flags that describe a recording."""
    for name, option in OPTIONS.items():
        if name != "samp_rate" and name not in without:
            default = getattr(Settings, name)
            rules = f": {', '.join(option.choices)}" * (option.kind == "count")
            shown = f" (default: {default})" * bool(default and option.kind != "switch")
            group.add_argument(
                option.flag,
                dest=name,
                default=default,
                help=option.help + rules + shown,
                **_parsing(option, default),
            )


def _parsing(option: Option, default: object) -> dict[str, Any]:
    kinds: dict[str, dict[str, Any]] = {
        "switch": {"action": argparse.BooleanOptionalAction if default else "store_true"},
        "whole": {"type": int, "metavar": "N"},
        "real": {"type": float, "metavar": "X"},
        "wholes": {"type": whole_numbers, "metavar": "LIST"},
        "reals": {"type": real_numbers, "metavar": "LIST"},
        "choice": {"type": str.lower, "choices": option.choices},
        "count": {"type": number_or(option.choices), "metavar": "N"},
    }
    return kinds[option.kind]
