"""The calibration file: `Calibration.to_dict` as JSON. It knows nothing of the values' meaning."""

import json
import os
import re
from pathlib import Path
from typing import Any

from .atomic import replacing

MAX_FILE_BYTES = 64 << 20


def write(values: dict[str, Any], path: str | os.PathLike[str]) -> None:
    text = json.dumps(values, indent=2, allow_nan=False)
    # A list of numbers reads better on one line.
    text = re.sub(r"\[([^][{}]*)]", lambda row: f"[{' '.join(row[1].split())}]", text)
    with replacing(path) as file:
        file.write(text + "\n")


def read(path: str | os.PathLike[str]) -> object:
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"over {MAX_FILE_BYTES >> 20} MiB, too large for a calibration")
    try:
        return json.loads(Path(path).read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"not a calibration file, which is JSON: {error}") from None
