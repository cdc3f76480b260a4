"""SigMF files written from the specification alone, with none of the product's code."""

import hashlib
import json

import numpy as np

RATE_HZ, FREQ_HZ = 1e6, 915e6


def geometry(positions_m):
    return [{"point": list(map(float, point))} for point in positions_m]


def encode(x, datatype="cf32_le"):
    """x: (channels, samples), within -1..1 for an integer type."""
    kind, bits = datatype[1], int(datatype[2:].split("_")[0])
    pairs = np.stack([x.T.real, x.T.imag], axis=-1).astype(float)
    if kind != "f":
        pairs = np.round(pairs * 2 ** (bits - 1) + (2 ** (bits - 1) - 0.5) * (kind == "u"))
    return pairs.astype(f"{'>' if datatype.endswith('be') else '<'}{kind}{bits // 8}").tobytes()


def write_sigmf(base, x, array=None, captures=({},), datatype="cf32_le", annotations=(), **fields):
    """Returns the metadata's path. The first capture gets the geometry.

    Each capture repeats the frequency before it, unless it has its own; None leaves it out.
    """
    freq_hz, tuned = FREQ_HZ, []
    for capture in captures:
        freq_hz = capture.get("core:frequency", freq_hz)
        tuned.append(capture | {"core:frequency": freq_hz})
    captures, first = tuned, {"core:sample_start": 0}
    if array is not None:
        first["spatial:element_geometry"] = geometry(array.positions_m)
    top = {"core:datatype": datatype, "core:version": "1.2.0", "core:num_channels": len(x)}
    document = {
        "global": top | {"core:sample_rate": RATE_HZ} | fields,
        "captures": [first | captures[0], *captures[1:]],
        "annotations": list(annotations),
    }
    base.with_name(base.name + ".sigmf-data").write_bytes(encode(x, datatype))
    meta = base.with_name(base.name + ".sigmf-meta")
    meta.write_text(json.dumps(document, indent=1))
    return meta


def write_collection(base, x, array, captures=None, as_pairs=False):
    """`captures`: a list of them for each channel."""
    streams = []
    for channel, samples in enumerate(x):
        name = f"{base.name}_{channel}"
        spatial = {"spatial:num_elements": len(x), "spatial:channel_index": channel}
        own = captures[channel] if captures else ({},)
        meta = write_sigmf(base.with_name(name), samples[None], None, own, **spatial)
        digest = hashlib.sha512(meta.read_bytes()).hexdigest()
        streams.append([name, digest] if as_pairs else {"name": name, "hash": digest})
    fields = {"core:streams": streams, "spatial:element_geometry": geometry(array.positions_m)}
    path = base.with_name(base.name + ".sigmf-collection")
    path.write_text(json.dumps({"collection": {"core:version": "1.2.0"} | fields}, indent=1))
    return path


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
