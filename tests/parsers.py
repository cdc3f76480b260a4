"""Each of the link's parsers as a function of bytes that raises only if the parser is at fault.

The property tests feed them mangled seeds, and tests/link/fuzz.py feeds them from atheris.
"""

import zlib
from contextlib import suppress

import numpy as np
from gnuradio import aiemusic as am
from gnuradio.aiemusic import backends
from gnuradio.aiemusic.backends.job import Job
from gnuradio.aiemusic.link import wire
from gnuradio.aiemusic.link.address import parse_endpoints
from gnuradio.aiemusic.link.amd import frames
from gnuradio.aiemusic.link.amd.exchange import Exchange
from gnuradio.aiemusic.link.amd.server import Responder
from gnuradio.aiemusic.link.errors import WireError
from gnuradio.aiemusic.link.job import encode_job
from gnuradio.aiemusic.link.service import Service
from servers import JOB, stream

_ARRAY = am.Array.ula(3)
_JOB = Job(_ARRAY, 4, am.Settings(1, 8), am.Calibration(_ARRAY, [1, 1j, 2], np.eye(3)))
_X = np.ascontiguousarray(stream(1)[:, :3, :4])
_HEADER = wire.Header(wire.Kind.REQUEST, 1, 1).pack()
_SERVICE, _RESPOND = Service(backends.load("cpu")), Responder(backends.load("cpu"))


def _serve(*request):
    reply = _SERVICE.reply(request)
    assert b"back end failed" not in reply, reply
    wire.open_reply(reply)
    return reply


def job(data):
    _serve(_HEADER, data, _X.tobytes())


def request(data):
    _serve(data[:20], SEEDS["job"], data[20:])


def reply(data):
    with suppress(WireError):
        header, body = wire.open_reply(data[:-4] + zlib.crc32(data[:-4]).to_bytes(4, "little"))
        assert wire.decode_text(body).isprintable()
        assert len(wire.decode_answer(body, _JOB, header.batch).result) == header.batch


def amd_request(data):
    data = data.ljust(frames.REQUEST.itemsize, b"\0")[: frames.REQUEST.itemsize]
    with suppress(WireError):
        frames.check_request(data[:64])
        assert len(_RESPOND(data)) == 2368


def amd_response(data):
    batch = Exchange(1, JOB, stream(1), 1)
    batch.accept(frames.ResponseReader().feed(data)[0])
    if batch.complete:
        with suppress(WireError):
            assert not (np.abs(batch.answer(False).result.azimuth_deg) > 90).any()


def endpoint(data):
    with suppress(ValueError):
        found = parse_endpoints(data.decode(errors="replace"))
        assert parse_endpoints(list(map(str, found))) == found


TARGETS = {f.__name__: f for f in (job, request, reply, amd_request, amd_response, endpoint)}
SEEDS = {
    "job": encode_job(_JOB),
    "request": _HEADER + _X.tobytes(),
    "amd_request": frames.encode_requests(stream(1), 1).tobytes(),
    "endpoint": b"tcp://board-1:5555, amd://[::1]:8888 cpu",
}
SEEDS["reply"] = _serve(_HEADER, SEEDS["job"], _X.tobytes())
SEEDS["amd_response"] = _RESPOND(SEEDS["amd_request"])
