"""Benchmarks: every figure is a ratio to something measured beside it in the same run.

A part is a module here with `measure() -> figures` (plain values, for JSON) and
`table(figures)`, which yields lines for a terminal. It may have `draw(axes, figures)` too.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def part_names() -> list[str]:
    """Found without importing, since some parts need GNU Radio."""
    modules = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in modules if "\ndef measure(" in path.read_text()]


def part(name: str) -> ModuleType:
    return import_module(f".{name}", __name__)
