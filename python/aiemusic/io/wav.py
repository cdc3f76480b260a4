"""WAV files whose tracks are I and Q of each channel in turn."""

from __future__ import annotations

import struct
import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from .arrays import Variable, Wanted, open_arrays
from .raw import check_content
from .recording import Recording, Segment
from .storage import Blob, Interleaved

MAX_WHOLE_BYTES = 1 << 30  # of a file that SciPy cannot map: 24-bit, or cut off


def open_wav(path: Path) -> Recording:
    blob = Blob.open(path)
    rate_hz, tracks, notes = _read(path, blob.size)
    count, odd = divmod(tracks.shape[1] if tracks.ndim == 2 else 1, 2)
    if odd:
        raise ValueError(
            f"{path} has an odd number of tracks; expected I and Q of each channel, since real "
            "samples cannot tell a bearing from its mirror image"
        )
    if not isinstance(tracks, np.memmap):
        pairs = {path.stem: Variable(tracks.reshape(len(tracks), count, 2))}
        recording = open_arrays(path, pairs, Wanted(axes="samples,elements"))
        recording.sample_rate_hz = float(rate_hz) or None
        recording.notes += notes
        return recording
    # A mapping would keep every page that was read.
    samples = Interleaved(blob.part(tracks.offset, tracks.nbytes), tracks.dtype, count)
    notes += check_content(samples, str(tracks.dtype), "its header is wrong")
    segments = [Segment(0, samples.num_samples)]
    return Recording(str(path), [samples], segments, float(rate_hz) or None, notes=notes)


def _read(path: Path, size: int) -> tuple[int, np.ndarray, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for mapped in (True, False)[: 1 + (size <= MAX_WHOLE_BYTES)]:
            try:
                rate_hz, tracks = wavfile.read(path, mmap=mapped)
            except (ValueError, struct.error, UnboundLocalError, ZeroDivisionError) as error:
                reason = error
            else:
                cut = any("EOF" in str(warning.message) for warning in caught)
                return rate_hz, tracks, [f"{path} is cut off"] if cut else []
    raise ValueError(f"{path} is damaged, or is not a WAV file that SciPy reads: {reason}")
