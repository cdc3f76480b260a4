"""The calibration file: JSON, with every complex factor as decibels and degrees."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...io.atomic import replacing
from ..geometry import Array
from .calibration import Calibration, Quality
from .table import SteeringTable

FORMAT, VERSION = "aiemusic-calibration", 1
MAX_FILE_BYTES = 64 << 20
FLOOR_DB = -300.0  # stands for zero, which JSON cannot write in decibels
KEYS = set("format version array gains delays_samples samp_rate coupling table quality".split())  # noqa: SIM905


def encode(calibration: Calibration) -> dict[str, Any]:
    c, table = calibration, calibration.table
    return {
        "format": FORMAT,
        "version": VERSION,
        "array": c.array.to_dict(),
        "gains": _polar(c.gains),
        "delays_samples": list(c.delays_samples),
        "samp_rate": c.samp_rate,
        "coupling": None if c.coupling is None else _polar(c.coupling),
        "table": table and {"azimuth_deg": table.azimuth_deg.tolist()} | _polar(table.factors),
        "quality": c.quality and asdict(c.quality),
    }


def decode(values: object) -> Calibration:
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        raise ValueError(f'not a calibration: it lacks "format": "{FORMAT}"')
    if values.get("version") != VERSION:
        raise ValueError(
            f"the calibration has version {values.get('version')!r:.40}; "
            f"this release reads version {VERSION}"
        )
    for key in values.keys() - KEYS:
        raise ValueError(f"the calibration has an unknown entry {key!r:.40}")
    coupling, table, quality = (values.get(key) for key in ("coupling", "table", "quality"))
    try:
        array = values["array"]
        return Calibration(
            Array(array["positions_m"], array["freq_hz"], array.get("pattern")),
            _complex(values["gains"]),
            None if coupling is None else _complex(coupling),
            None if table is None else SteeringTable(table["azimuth_deg"], _complex(table)),
            values.get("delays_samples", ()),
            values.get("samp_rate"),
            None if quality is None else _quality(quality),
        )
    except KeyError as error:
        raise ValueError(f"the calibration lacks the entry {error}") from None
    except (TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ValueError(f"the calibration has a value of the wrong kind: {error}") from None


def save(calibration: Calibration, path: str | os.PathLike[str]) -> None:
    text = json.dumps(encode(calibration), indent=2, allow_nan=False)
    # A list of numbers reads better on one line.
    text = re.sub(r"\[([^][{}]*)]", lambda row: f"[{' '.join(row[1].split())}]", text)
    with replacing(path) as file:
        file.write(text + "\n")


def load(path: str | os.PathLike[str]) -> Calibration:
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path}: over {MAX_FILE_BYTES >> 20} MiB, too large for a calibration")
    try:
        return decode(json.loads(Path(path).read_bytes()))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path}: not a calibration file, which is JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _polar(values: NDArray[np.complex128]) -> dict[str, Any]:
    gain_db = 20 * np.log10(np.maximum(np.abs(values), 10 ** (FLOOR_DB / 20)))
    return {
        "gain_db": (gain_db.round(6) + 0.0).tolist(),
        "phase_deg": (np.angle(values, deg=True).round(6) + 0.0).tolist(),
    }


def _complex(entry: dict[str, Any]) -> NDArray[np.complex128]:
    gain_db, phase_deg = (np.array(entry[key], float) for key in ("gain_db", "phase_deg"))
    if gain_db.shape != phase_deg.shape:
        raise ValueError(f"gain_db has shape {gain_db.shape}, but phase_deg {phase_deg.shape}")
    with np.errstate(all="ignore"):  # Calibration refuses what is not finite
        return 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg))


def _quality(entry: dict[str, Any]) -> Quality:
    figures: dict[str, Any] = {k: float(v) for k, v in entry.items() if v is not None}
    if not np.isfinite(list(figures.values())).all():
        raise ValueError("the calibration's quality figures must be finite")
    return Quality(**figures)
