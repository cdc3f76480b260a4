"""Our wire format, as docs/wire-format.md gives it. Bytes in and out; no sockets."""

from .header import VERSION, Bytes, Header, Kind
from .replies import decode_answer, decode_text, encode_answer, encode_text, open_reply
from .samples import ENCODINGS, decode_samples, encode_samples, encoding_for

__all__ = [
    "ENCODINGS",
    "VERSION",
    "Bytes",
    "Header",
    "Kind",
    "decode_answer",
    "decode_samples",
    "decode_text",
    "encode_answer",
    "encode_samples",
    "encode_text",
    "encoding_for",
    "open_reply",
]
