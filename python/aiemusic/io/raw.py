"""Bare samples: a file a channel, or one file of several channels."""

from __future__ import annotations

from pathlib import Path

from .content import check_centre, check_datatype, probe
from .layout import INTERLEAVED, LAYOUTS, SEQUENTIAL, find_layout
from .recording import Recording, Segment
from .storage import Blob, Interleaved, component_type

DATATYPES = {
    ".cs16": "ci16_le",
    ".sc16": "ci16_le",
    ".ci16": "ci16_le",
    ".cs8": "ci8",
    ".sc8": "ci8",
    ".ci8": "ci8",
    ".cu8": "cu8",
    ".cf64": "cf64_le",
    ".fc64": "cf64_le",
}
HOLDS = {INTERLEAVED: "sample by sample", SEQUENTIAL: "one whole channel after another"}


def open_raw(
    path: Path, num_channels: int | None, datatype: str | None, layout: str | None
) -> Recording:
    blob = Blob.open(path)
    if b"rx_rate" in blob.head(256):
        raise ValueError(
            f"{path} has a File Meta Sink's headers among its samples; "
            "pass it through a File Meta Source into a File Sink first"
        )
    if num_channels is None:
        raise ValueError(
            f"{path} is taken as raw samples: give one file for each channel, or say how "
            "many channels it interleaves (--elements)"
        )
    stated, layout = bool(layout), (layout or INTERLEAVED).lower()
    if layout not in LAYOUTS:
        raise ValueError(f"the layout must be {' or '.join(LAYOUTS)}, got {layout!r}")
    datatype = (datatype or DATATYPES.get(path.suffix.lower(), "cf32_le")).lower()
    component = component_type(datatype)
    stream = Interleaved(blob, component, 1)
    notes = check_content(stream, datatype, "state its type with --datatype")
    found, sure = find_layout(stream, num_channels)
    if found and found != layout and (sure or not stated):
        raise ValueError(
            f"{path} seems to hold its {num_channels} channels {HOLDS[found]}; "
            f"give --layout {found}" + ("" if sure else f", or --layout {layout} if it does not")
        )
    if layout == INTERLEAVED:
        parts = [Interleaved(blob, component, num_channels)]
    elif blob.size % (2 * component.itemsize * num_channels):
        raise ValueError(
            f"{path} does not divide into {num_channels} equal channels of {datatype}; if it was "
            "cut off, nothing says where each begins"
        )
    else:
        size = blob.size // num_channels
        parts = [Interleaved(blob.part(c * size, size), component, 1) for c in range(num_channels)]
    segments = [Segment(0, parts[0].num_samples)]
    return Recording(str(path), parts, segments, notes=notes + parts[0].notes)


def check_content(samples: Interleaved, datatype: str, cure: str) -> list[str]:
    """Refuses samples that are not of this type. Returns what the user should hear of."""
    values = probe(samples.pairs, samples.num_samples, samples.num_channels)
    check_datatype(values, samples.name, datatype, cure)
    return check_centre(values, samples.name, cure)
