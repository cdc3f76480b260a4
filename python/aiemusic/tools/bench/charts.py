"""The benchmark's picture: a panel for each part that has one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def save(figures: dict[str, Any], path: Path) -> bool:
    """False if these parts have nothing to draw."""
    panels = [(draw, figures[part]) for part, draw in _PANELS.items() if part in figures]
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


def _speed(axes: Axes, values: dict[str, Any]) -> None:
    cases = values["cases"][::-1]
    bars = axes.barh([c["name"] for c in cases], [c["times_numpy"] for c in cases])
    labels = [f"{c['times_numpy']:.0f} x, {c['us_per_snapshot']:.3g} µs" for c in cases]
    axes.bar_label(bars, labels, padding=3, fontsize="small")
    axes.margins(x=0.25)
    axes.set_xlabel("Speed (times batched NumPy on one thread), and time a snapshot")


def _accuracy(axes: Axes, rows: list[dict[str, Any]]) -> None:
    for key, style, label in [
        ("numpy_rmse_deg", "C7s--", "NumPy MUSIC on its 256-bin grid"),
        ("bound_deg", "k-", "Cramér-Rao bound"),
        ("rmse_deg", "C0o", "Music, default settings"),
        ("sigma_deg", "C1x", "its own sigma_deg"),
    ]:
        axes.semilogy(
            [row["snr_db"] for row in rows], [row[key] for row in rows], style, label=label
        )
    axes.set(xlabel="SNR per element (dB)", ylabel="RMSE (degrees)", title="8 x 128, two sources")
    axes.grid(alpha=0.3, which="both")
    axes.legend()


_PANELS: dict[str, Callable[[Axes, Any], None]] = {"estimator": _speed, "accuracy": _accuracy}
