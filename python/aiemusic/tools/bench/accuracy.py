"""RMSE against SNR under default settings, beside the Cramer-Rao bound."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...dsp.bound import cramer_rao_deg
from ...dsp.music import Music
from .baseline import NumpyMusic
from .estimator import LINE, scene

SNRS_DB = range(-5, 41, 5)
TRIALS = 1024


def measure() -> list[dict[str, Any]]:
    """Each RMSE is over both sources of every snapshot in which both were found."""
    rows = []
    for snr_db in SNRS_DB:
        x, truth = scene(LINE, TRIALS, snr_db=snr_db)
        result = Music(LINE).estimate(x, spectrum=False)
        found = result.num_sources == 2
        bounds = [cramer_rao_deg(LINE, angles, snr_db, x.shape[2]) for angles in truth[found]]
        errors = {
            "rmse_deg": (result.azimuth_deg[:, :2] - truth)[found],
            "sigma_deg": result.sigma_deg[found, :2],
            "bound_deg": bounds,
            "numpy_rmse_deg": NumpyMusic(LINE, 2)(x) - truth,
        }
        rms = {name: float(np.sqrt(np.mean(np.square(e)))) for name, e in errors.items()}
        rows.append({"snr_db": snr_db, "found": float(found.mean()), **rms})
    return rows


def table(rows: list[dict[str, Any]]) -> Iterator[str]:
    yield "SNR dB   found  RMSE deg  RMSE/bound  sigma/RMSE"
    for r in rows:
        yield (
            f"{r['snr_db']:>6}{r['found']:>8.1%}{r['rmse_deg']:>10.4f}"
            f"{r['rmse_deg'] / r['bound_deg']:>12.2f}{r['sigma_deg'] / r['rmse_deg']:>12.2f}"
        )


def draw(axes: Axes, rows: list[dict[str, Any]]) -> None:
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
