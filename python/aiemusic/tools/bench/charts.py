"""The benchmark's picture: a panel for each part that has one."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from . import part, part_names


def save(figures: dict[str, Any], path: Path) -> bool:
    """False if these parts have nothing to draw."""
    drawn = {name: getattr(part(name), "draw", None) for name in figures if name in part_names()}
    panels = [(draw, figures[name]) for name, draw in drawn.items() if draw]
    if not panels:
        return False
    figure = Figure(figsize=(6.5 * len(panels), 4.6), layout="constrained")
    for axes, (draw, values) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        draw(axes, values)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("{cpu}, {simd_target}".format(**figures["machine"]), fontsize="medium")
    figure.savefig(path, dpi=110)
    return True
