"""The API reference, from the public names' signatures and docstrings and the declarations."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from ...dsp.result import FIELDS, Result, Status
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
FRAMEWORK = "blocks.base", "blocks.internals"
# Base classes that have no public name, and the heading under which their methods are given.
FAMILIES = {
    "Radar": "Radars",
    "Estimator": "Estimating stages",
    "MusicBlock": "MUSIC blocks",
    "StationBlock": "Blocks with a station",
    "BearingDisplay": "Displays of bearings",
}
# What the package's classes call of one another. The page only names these.
PLUMBING = {
    "Averager": "windows",
    "BandSelector": "make_filter",
    "Calibration": "check check_covariance check_rate has_table is_outside needs_equaliser",
    "Channeliser": "check feed_subbands num_frames occupied occupied_rows offsets_hz_at "
    "search_bank subband_music",
    "Chunk": "part rest stop_index",
    "CrossFix": "of point_m widened",
    "Cutter": "cut cut_rest is_waiting",
    "Display": "attach refresh",
    "EmitterList": "sort_steady",
    "Estimator": "report result steered",
    "GraphChanneliser": "finish least_ratio shapes spacings",
    "Job": "blank estimate max_sources music no_input shape widths",
    "Music": "blank dense nbytes receiver samples_used snapshots stage_times_s with_pass",
    "MusicBlock": "check pass_tags report runs wants_spectrum write",
    "Radar": "check_frame num_receivers round_s scales",
    "ReceiverBlock": "next_chunk",
    "Result": "blank widths with_width",
    "Settings": "max_sources pick",
    "Sighting": "is_placed of place",
    "Station": "advance awaits_heading columns follow heading_during_deg heading_now_deg "
    "heading_sigma_deg is_off_clock",
    "StationBlock": "bearings_input learn_array",
    "Survey": "sort",
    "Switch": "is_even most_settling settled",
    "Targets": "none",
    "Tracker": "awaits_heading",
}
LEAST_REPEATS = 3  # of a note on an argument, for its section to give it once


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
    given: set[type] = set()
    for title in dict.fromkeys(SECTIONS.values()):
        parts += [f"## {title}", *_section(sections[title], given)]
    return "\n\n".join(filter(None, [*parts, *_plumbing()])) + "\n"


def _section(names: list[str], families_given: set[type]) -> Iterator[str]:
    """What one paragraph describes comes first, in a list. The rest have a heading each."""
    things = {name: getattr(PACKAGE, name) for name in names}
    blocks = [thing for thing in things.values() if _is_block(thing)]
    counts = Counter(note for block in blocks for note in _described(block)[1])
    shared = [note for note, count in counts.items() if count >= LEAST_REPEATS]
    brief, entries = [], []
    for base in dict.fromkeys(base for thing in things.values() for base in _bases(thing)):
        if base.__name__ in FAMILIES and base not in families_given:
            families_given.add(base)
            items = [*_described(base)[1], *_members(base)]
            entries += [f"### {FAMILIES[base.__name__]}", "\n".join(items)]
    for name, thing in things.items():
        prose, notes = _described(thing)
        items = [note for note in notes if note not in shared]
        items += [*_field_notes(thing), *_members(thing)] if inspect.isclass(thing) else []
        prose += _see_also(thing)
        if items or "\n\n" in prose:
            entries += [f"### {name}", _call(name, thing), prose, "\n".join(items)]
        else:
            brief.append(f"- {_call(name, thing)}: {prose}")
    yield "\n".join(brief)
    if shared:
        yield from ("Unless a block says otherwise, its arguments mean this:", "\n".join(shared))
    yield from entries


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


def _plumbing() -> Iterator[str]:
    yield "## For subclasses and back ends"
    yield "A program has no need of these. Python's `help` describes them."
    yield _table(
        ("Class", "Members"),
        *((f"`{k}`", ", ".join(f"`{n}`" for n in names.split())) for k, names in PLUMBING.items()),
    )


def _call(name: str, thing: Any) -> str:
    is_made_by_us = thing in (Result, Status) or BaseException in getattr(thing, "__mro__", ())
    return f"`am.{name}{'' if is_made_by_us else _signature(thing)}`"


def _see_also(thing: Any) -> str:
    titles = [FAMILIES.get(base.__name__, base.__name__) for base in _bases(thing)]
    links = [f"[{title}](#{title.lower().replace(' ', '-')})" for title in titles]
    return f" See also {', '.join(links)}." if links else ""


def _described(thing: Any) -> tuple[str, list[str]]:
    """Its docstring's prose, and an item for each argument or attribute that is described."""
    text = _doc(thing)
    if inspect.isclass(thing) and not is_dataclass(thing):
        text += "\n\n" + _doc(vars(thing).get("__init__"))
    listed = re.compile(r"\n*^(?:Args|Attributes):\n((?: +.*(?:\n|$))+)", re.M)
    item = re.compile(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", re.M)
    notes = [
        f"- `{names.replace(', ', '`, `')}`: {_sentence(note)}".replace("\n      ", "\n")
        for names, note in item.findall("\n".join(listed.findall(text)))
    ]
    prose = listed.sub("\n", text).strip()
    return re.sub(r"^Raises:\n +(\w+): ", r"Raises `\1`: ", prose, flags=re.M), notes


def _sentence(text: str) -> str:
    """With a capital, unless it begins with a name."""
    return re.sub(r"^[a-z]+\b", lambda word: word[0].capitalize(), text)


def _is_block(thing: Any) -> bool:
    return any(base.__module__.endswith(FRAMEWORK) for base in getattr(thing, "__mro__", ()))


def _bases(thing: Any) -> list[type]:
    """Those that have an entry of their own."""
    bases = getattr(thing, "__mro__", ())[1:]
    return [base for base in bases if base.__name__ in (*FAMILIES, *PACKAGE.__all__)]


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
    """Without what another entry gives, unless it is described anew here."""
    inherited = {base for entry in _bases(kind) for base in entry.__mro__}
    plumbing = [name for base in kind.__mro__ for name in PLUMBING.get(base.__name__, "").split()]
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        is_ours = base.__module__.startswith(PACKAGE.__name__)
        if is_ours and base not in inherited and not base.__module__.endswith(FRAMEWORK):
            members |= vars(base)
    first_names: dict[Any, str] = {}
    for name, member in members.items():
        if name.startswith("_") or name in plumbing or (_is_block(kind) and HOOKS.fullmatch(name)):
            continue
        if isinstance(member, property | cached_property):
            call = name
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            call = name + _signature(getattr(kind, name))
        else:
            continue
        text = " ".join(_doc(getattr(kind, name)).split())
        if (first := first_names.setdefault(member, name)) != name:
            text = f"Another name for `{first}`."
        if text or not any(hasattr(base, name) for base in inherited):
            yield f"- `{call}`" + f": {text}" * bool(text)
