"""Companion cannot share part of a dialog, so those of the MUSIC blocks are put together here.

A file in grc/sources with a `label` is a block. It is laid over the files that it is `based_on`,
and those over the estimator's settings.
"""

from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from ...dsp.settings import OPTIONS, Option, Settings

Entry = dict[str, Any]

HEADER = "# Made from grc/sources and the estimator's settings; docs/architecture.md says how.\n"
LISTS = "parameters", "inputs", "outputs", "asserts", "callbacks"
DTYPES = {"whole": "int", "real": "real", "wholes": "int_vector", "reals": "real_vector"}


def dialogs(folder: Path) -> dict[Path, str]:
    sources = {p.stem: yaml.safe_load(p.read_text()) for p in folder.glob("sources/*.yaml")}
    return {
        folder / f"aiemusic_{name}.block.yml": HEADER
        + yaml.dump(_dialog(name, sources), Dumper=_Dumper, sort_keys=False, width=1000)
        for name, source in sources.items()
        if "label" in source
    }


def _dialog(name: str, sources: dict[str, Entry]) -> Entry:
    own, shared = sources[name], sources["estimator"]
    layers = [*(sources[base] for base in own["based_on"]), own]
    lists = {key: _merged([e for layer in layers for e in layer.get(key, [])]) for key in LISTS}
    settings = {key: _parameter(key, option) for key, option in OPTIONS.items()}
    parameters = [settings.pop(entry["id"], {}) | entry for entry in lists["parameters"]]
    parameters += settings.values()
    arguments = {entry["id"]: entry.pop("argument", f"${{{entry['id']}}}") for entry in parameters}
    call = "".join(f"\n    {key}={value}," for key, value in arguments.items() if value)
    helps = [f"{option.label.split(' (')[0]}: {option.help}." for option in OPTIONS.values()]
    return {
        "id": f"aiemusic_{name}",
        "label": own["label"],
        "category": shared["category"],
        "flags": shared["flags"],
        "parameters": parameters,
        **{key: lists[key] for key in ("inputs", "outputs", "asserts")},
        "templates": {
            "imports": "from gnuradio import aiemusic",
            "make": f"aiemusic.{name}({call}\n)",
            "callbacks": lists["callbacks"],
        },
        "documentation": own["documentation"].replace("{settings}", "\n".join(helps)),
        "file_format": 1,
    }


def _merged(entries: list[Any]) -> list[Any]:
    """A later entry with the same name changes the earlier one."""
    merged: dict[str, Any] = {}
    for entry in entries:
        if isinstance(entry, str):
            merged[entry] = entry
        else:
            key = entry.get("id") or entry.get("label") or entry["domain"]
            merged[key] = merged.get(key, {}) | entry
    return list(merged.values())


def _parameter(name: str, option: Option) -> Entry:
    """Shown on the canvas only when it is off its default. 0 or [] stands for None."""
    default, value = getattr(Settings, name), f"${{{name}}}"
    entry: Entry = {"id": name, "label": option.label, "category": "Estimator"}
    if option.kind == "switch":
        entry |= {"dtype": "enum", "options": ["False", "True"], "option_labels": ["No", "Yes"]}
        changed = f"str({name}) != '{default}'"
    elif option.kind == "choice":
        entry |= {"dtype": "enum", "options": list(option.choices), "argument": f"'{value}'"}
        changed = f"{name} != '{default}'"
    elif option.kind in ("wholes", "reals"):
        entry["argument"] = f"tuple({value})" + " or None" * (default is None)
        default, changed = list(default or ()), f"len({name})"
    else:
        entry["argument"] = value + " or None" * (default is None)
        default = default or 0
        changed = f"{name} != {default!r}"
    hide = f"${{ 'none' if {changed} else 'part' }}"
    return {**entry, "dtype": entry.get("dtype") or DTYPES.get(option.kind)} | {
        "default": str(default),
        "hide": hide,
    }


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
