"""The API reference, from the public names' signatures and docstrings and the declarations."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from ...dsp.result import FIELDS, Status
from ...dsp.settings import OPTIONS, Settings

PACKAGE = import_module("...", __package__)
SECTIONS = {
    "dsp": "Antennas, estimation, beams and radar",
    "stream": "Streams",
    "emitters": "Pulses, tracks and places",
    "backends": "Offloading",
    "link": "Offloading",
    "io": "Files",
    "blocks": "Blocks",
    "gui": "Displays",
}
SHAPES = {
    "snapshot": "(batch,)",
    "source": "(batch, max_sources)",
    "element": "(batch, num_elements)",
    "bin": "(batch, num_bins)",
}
# What GNU Radio calls, or a block's own code. Users do not.
HOOKS = re.compile(r"on_\w+|(general_)?work|forecast|start|stop")
BASES = "blocks.base", "blocks.internals"


def reference() -> str:
    sections = defaultdict(list)
    for name in sorted(PACKAGE.__all__, key=str.lower):
        layer = getattr(PACKAGE, name).__module__.split(".")[2]
        sections[SECTIONS[layer]].append(name)
    parts = [
        "# Reference",
        "Every name in `from gnuradio import aiemusic as am`. This page is made from the code.",
        *_declarations(),
    ]
    for title in dict.fromkeys(SECTIONS.values()):
        parts.append(f"## {title}")
        parts += [text for name in sections[title] for text in _entry(name)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(*rows: Iterable[str]) -> str:
    head, *body = (list(row) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _declarations() -> Iterator[str]:
    yield "## Options"
    yield "`Music`, the MUSIC blocks and `aiemusic estimate` all take these."
    yield _table(
        ("Option", "Flag", "Default", "Meaning"),
        *(
            (
                f"`{name}`",
                f"`{option.flag.replace('--', '--no-', getattr(Settings, name) is True)}`",
                f"`{getattr(Settings, name)!r}`",
                option.help[0].upper()
                + option.help[1:]
                + f": {', '.join(option.choices)}" * bool(option.choices),
            )
            for name, option in OPTIONS.items()
        ),
    )
    yield "## Result fields"
    yield _table(
        ("Field", "Type", "Shape", "Meaning"),
        *((f"`{n}`", f.dtype.__name__, SHAPES[f.per], f.help) for n, f in FIELDS.items()),
        ("`backend`", "str", SHAPES["snapshot"], "What computed the row"),
    )
    yield "## Status flags"
    yield _table(
        ("Flag", "Value", "Meaning"), *((f"`{s.name}`", str(s.value), s.meaning) for s in Status)
    )


def _entry(name: str) -> Iterator[str]:
    thing = getattr(PACKAGE, name)
    yield f"### {name}"
    is_class = inspect.isclass(thing)
    if not (is_class and (issubclass(thing, BaseException | Status) or name == "Result")):
        yield f"```text\nam.{name}{_signature(thing)}\n```"
    yield _doc(thing)
    if is_class:
        yield _doc(vars(thing).get("__init__")) if not is_dataclass(thing) else ""
        yield "\n".join(_field_notes(thing))
        yield "\n".join(_members(thing))


def _doc(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "") if thing else ""


def _signature(function: Any) -> str:
    """Without the types, which editors show, and which print differently in each NumPy."""
    signature = inspect.signature(function)
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(signature.replace(parameters=plain, return_annotation=signature.empty))


def _field_notes(kind: type) -> Iterator[str]:
    """The comment beside each field of a dataclass or named tuple."""
    names = [f.name for f in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", [])
    for name, note in re.findall(r"^    (\w+): .*?  # (.+)$", inspect.getsource(kind), re.M):
        if name in names and name != "backend":
            yield f"- `{name}`: {note}"


def _members(kind: type) -> Iterator[str]:
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith(PACKAGE.__name__) and not base.__module__.endswith(BASES):
            members |= vars(base)
    for name, member in members.items():
        if name.startswith("_") or (kind.__name__.islower() and HOOKS.fullmatch(name)):
            continue
        if isinstance(member, property | cached_property):
            call = name
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            call = name + _signature(getattr(kind, name))
        else:
            continue
        text = " ".join(_doc(getattr(kind, name)).split())
        yield f"- `{call}`" + f": {text}" * bool(text)
