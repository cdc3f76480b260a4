"""True positions against found ones, and the answers against the oracle's."""

import numpy as np
from matplotlib.figure import Figure

from ...dsp.result import SPECTRUM_FLOOR
from .check import Limits, Outcome

FOUND, WRONG = "tab:blue", "tab:red"
LEAST_SHOWN, MOST_SHOWN = 1e-5, 1e3  # errors, as multiples of their limit


def draw(outcome: Outcome, limits: Limits, title: str) -> Figure:
    figure = Figure((12, 7), layout="constrained")
    axes = figure.subplot_mosaic("TT;ES", height_ratios=(3, 2))
    tracks, errors, spectra = axes["T"], axes["E"], axes["S"]
    index, wrong = np.arange(len(outcome.true_deg)), outcome.wrong(limits)
    dots = {"marker": ".", "linestyle": "none", "rasterized": True}

    for rows, colour, label in ((~wrong, FOUND, "found"), (wrong, WRONG, "found, past a limit")):
        if rows.any():
            lines = tracks.plot(index[rows], outcome.found_deg[rows], color=colour, **dots)
            lines[0].set_label(label)
    tracks.plot(index, outcome.true_deg, color="black", linewidth=0.8)[0].set_label("true")
    tracks.set(xlabel="Snapshot", ylabel="Azimuth (deg)", ylim=(-90, 90), yticks=range(-90, 91, 30))

    for name, values, limit, colour in (
        ("bearing", outcome.bearing_error_deg, limits.bearing_deg, FOUND),
        ("spectrum", outcome.spectrum_error, limits.spectrum, "tab:orange"),
    ):
        shown = np.clip(values / limit.error, LEAST_SHOWN, MOST_SHOWN)
        errors.semilogy(index, shown, color=colour, markersize=3, label=name, **dots)
    errors.axhline(1, color=WRONG, label="limit")
    errors.set(xlabel="Snapshot", ylabel="Difference from the oracle / limit")
    errors.set_ylim(LEAST_SHOWN / 2, MOST_SHOWN * 2)

    returned, due = -10 * np.log10(np.maximum(outcome.worst_spectra, SPECTRUM_FLOOR))
    grid_deg = np.linspace(-90, 90, len(due))
    spectra.plot(grid_deg, returned, color=FOUND, linewidth=3, label="returned")
    spectra.plot(grid_deg, due, color="black", linewidth=0.8, label="oracle")
    spectra.set(xlabel="Azimuth (deg)", ylabel="Pseudo-spectrum (dB)", xticks=range(-90, 91, 30))
    spectra.set_title(f"Snapshot {outcome.spectrum_error.argmax()}, the worst", loc="left", size=10)

    for ax in axes.values():
        ax.grid(alpha=0.3)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0)
    figure.suptitle(title, parse_math=False)
    return figure
