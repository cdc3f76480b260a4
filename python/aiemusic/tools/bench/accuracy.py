"""RMSE against SNR under default settings, beside the Cramer-Rao bound."""

from typing import Any

import numpy as np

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
