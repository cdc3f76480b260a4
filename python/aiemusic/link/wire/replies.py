"""A reply is one frame: a header, a body, and a CRC-32 of both."""

import struct
import zlib
from typing import Any

import numpy as np

from ...backends import Answer, Timing
from ...backends.job import Job
from ...dsp.result import FIELDS, Result
from ..errors import WireError
from .header import HEADER_BYTES, Bytes, Header, Kind, expect_size

MAX_TEXT_BYTES = 2000
_ORIGIN = struct.Struct("<8sd?3x")  # back end, seconds a snapshot, modelled
# Widest first, so that each is aligned.
COLUMNS = sorted(FIELDS, key=lambda name: -FIELDS[name].itemsize)


def _seal(header: Header, *body: bytes) -> bytes:
    message = b"".join([header.pack(), *body])
    return message + zlib.crc32(message).to_bytes(4, "little")


def open_reply(data: Bytes) -> tuple[Header, Bytes]:
    """The header and the body of an undamaged reply."""
    header = Header.unpack(data)
    got, expected = int.from_bytes(data[-4:], "little"), zlib.crc32(data[:-4])
    if got != expected:
        raise WireError(f"a reply of {len(data)} bytes has CRC {got:08x}, expected {expected:08x}")
    return header, data[HEADER_BYTES:-4]


def encode_text(kind: Kind, request_id: int, text: str) -> bytes:
    return _seal(Header(kind, request_id), text.encode(errors="replace")[:MAX_TEXT_BYTES])


def decode_text(body: Bytes) -> str:
    """One line that is safe to log, whatever the peer sent."""
    text = bytes(body[:MAX_TEXT_BYTES]).decode(errors="replace")
    return "".join(c if c.isprintable() else "?" for c in text)


def encode_answer(request_id: int, answer: Answer, backend: str) -> bytes:
    result, timing = answer
    return _seal(
        Header(Kind.ANSWER, request_id, len(result)),
        _ORIGIN.pack(backend.encode(), *timing),
        *(np.asarray(getattr(result, name), FIELDS[name].dtype).tobytes() for name in COLUMNS),
    )


def decode_answer(body: Bytes, job: Job, batch: int) -> Answer:
    expect_size(f"{batch} results", len(body), _ORIGIN.size + batch * job.widths.row_bytes)
    name, per_snapshot_s, modelled = _ORIGIN.unpack_from(body)
    if not (name := name.rstrip(b"\0")).isalnum():
        raise WireError(f"got {name!r} for the back end's name, expected letters and digits")
    columns: dict[str, Any] = {}
    writable, at = bytearray(body[_ORIGIN.size :]), 0
    for field in COLUMNS:
        columns[field] = np.ndarray(
            job.widths.shape(field, batch), FIELDS[field].dtype, writable, at
        )
        at += columns[field].nbytes
    result = Result(**columns, backend=np.full(batch, name.decode(), "U8"))
    if ((result.num_sources < 0) | (result.num_sources > job.max_sources)).any():
        raise WireError(f"a result's num_sources is not from 0 to {job.max_sources}")
    return Answer(result, Timing(per_snapshot_s, modelled))
