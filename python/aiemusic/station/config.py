"""A site's TOML file. Every mistake is named with its key."""

import difflib
import re
import socket
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from ..dsp.checks import finite, positive, whole_number
from ..io.sheet import decoded

VERSION = 1
SIMULATED = Path(__file__).with_name("simulated.toml")
LEAST_HZ = 1e4  # a smaller frequency or rate was typed in megahertz

Check = Callable[[str, Any], Any]  # takes a key and its value; gives the value to use
Config = SimpleNamespace  # an attribute for each key


def text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 1000:
        raise ValueError(f"{key} must be text in quotes, got {value!r}")
    return value


def flag(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{key} must be true or false, got {value!r}")
    return value


def hertz(key: str, value: Any) -> float:
    if not LEAST_HZ <= positive(key, value) <= 1e12:
        raise ValueError(f"{key} must be in hertz, such as 145.5e6, got {value!r}")
    return float(value)


def one_of(*words: str) -> Check:
    def check(key: str, value: Any) -> Any:
        if value not in words:
            raise ValueError(f"{key} must be one of {', '.join(words)}, got {value!r}")
        return value

    return check


def _token(key: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch("[!-~]{16,200}", value):
        raise ValueError(f"{key} must be 16 to 200 letters, digits or signs, with no spaces")
    return value


def _url(*schemes: str, needs_port: bool = False) -> Check:
    def check(key: str, value: Any) -> str:
        with naming(key):
            url = urlsplit(text("it", value))
            if url.scheme not in schemes or not url.hostname or (not url.port and needs_port):
                forms = " or ".join(f"{scheme}://host:port" for scheme in schemes)
                raise ValueError(f"it must be {forms}, got {value!r}")
        return str(value)

    return check


def _list_of(check: Check) -> Check:
    def each(key: str, values: Any) -> list[Any]:
        if not isinstance(values, list):
            raise ValueError(f"{key} must be a list, or tables under [[{key}]], got {values!r}")
        return [check(f"{key}[{n}]", value) for n, value in enumerate(values, 1)]

    return each


def table(**keys: tuple[Check, Any]) -> Check:
    """Each key has a check and a default. The default `...` means that it must be given."""

    def check(name: str, values: Any) -> Config:
        if not isinstance(values, dict):
            raise ValueError(f"{name or 'it'} must be a table of keys, got {values!r}")
        prefix, found = f"{name}." if name else "", Config()
        for key in values.keys() - keys.keys():
            near = difflib.get_close_matches(key.lower(), keys, 1) or keys
            raise ValueError(f"{prefix}{key} is not a key; try {', '.join(near)}")
        for key, (checked, default) in keys.items():
            if (value := values.get(key, default)) is ...:
                raise ValueError(f"{prefix}{key} is missing")
            setattr(found, key, None if value is None else checked(prefix + key, value))
        return found

    return check


def _as_given(_: str, value: Any) -> Any:
    """For a value that is checked by the block that takes it."""
    return value


_port = partial(whole_number, least=1, most=65535)
_TUNED: dict[str, Any] = {
    "freq_hz": (hertz, ...),
    "gain_db": (finite, 20.0),
    "samp_rate": (hertz, 2.4e6),
}
_KRAKEN = {"host": (text, "127.0.0.1"), "data_port": (_port, None), "control_port": (_port, None)}
_FILE = {"path": (text, ...), "repeat": (flag, False), "datatype": (text, None)}
_DRIVE = {"route_deg": (_as_given, None), "speed_m_s": (positive, 15.0)}
_SCENE = {"emitters": (_list_of(_as_given), []), "phase_error_deg": (_as_given, 0.0)}
_SOURCES: dict[str, dict[str, Any]] = {
    "kraken": _TUNED | _KRAKEN,
    "uhd": _TUNED | {"device": (text, None), "external_clock": (flag, False)},
    "soapy": _TUNED | {"device": (text, ...)},
    "recording": {"freq_hz": (hertz, None), "samp_rate": (hertz, None), **_FILE},
    "simulator": _TUNED | _DRIVE | _SCENE,
}


def _source(name: str, values: Any) -> Config:
    kind = values.get("kind") if isinstance(values, dict) else None
    keys = _SOURCES[one_of(*_SOURCES)(f"{name}.kind", kind)]
    return table(kind=(text, ...), **keys)(name, values)


_ARRAY = table(
    elements=(partial(whole_number, least=2, most=64), None),
    radius_m=(positive, None),
    clockwise=(flag, None),
    spacing_m=(positive, None),
    positions=(text, None),
    calibration=(text, None),
    splitter=(flag, False),
)
_POSITION = table(
    latitude_deg=(partial(finite, limit=90), None),
    longitude_deg=(partial(finite, limit=180), None),
    heading_deg=(partial(finite, limit=360), None),
    gps=(text, None),
    boresight_deg=(partial(finite, limit=360), 0.0),
)
_WEB = table(bind=(text, "127.0.0.1:8073"), token=(_token, None), hosts=(_list_of(text), []))
_HISTORY = table(path=(text, None), max_age_days=(positive, 30), max_size_mb=(positive, 500))
_SITE = table(
    version=(_as_given, ...),
    name=(text, socket.gethostname()),
    array=(_ARRAY, {}),
    source=(_source, ...),
    position=(_POSITION, {}),
    scan=(table(freqs_hz=(_list_of(hertz), []), dwell_s=(positive, 3.0)), {}),
    web=(_WEB, {}),
    map=(table(tiles=(text, None), attribution=(text, None)), {}),
    history=(_HISTORY, {}),
    tak=(table(url=(_url("udp", "tcp", needs_port=True), None)), {}),
    stations=(_list_of(table(url=(_url("http", "https"), ...), token=(_token, None))), []),
)


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Says which key, or which file, an error comes from."""
    try:
        yield
    except (ValueError, OSError, RuntimeError) as error:
        raise ValueError(f"{key}: {error}") from None


def read_config(path: Path) -> Config:
    """Its paths count from its own folder, and `file` makes one whole."""
    values = tomllib.loads(decoded(path.read_bytes()))
    if values.get("version") != VERSION:
        raise ValueError(f"version must be {VERSION}, got {values.get('version', 'none')}")
    config: Config = _SITE("", values)
    config.file = lambda name: path.parent / Path(name).expanduser()
    config.history.path = config.file(config.history.path or f"{path.stem}.sqlite")
    position = config.position
    if (position.latitude_deg is None) != (position.longitude_deg is None):
        raise ValueError("position.latitude_deg and position.longitude_deg go together")
    if position.gps and position.latitude_deg is not None:
        raise ValueError("give position.gps or position.latitude_deg, not both")
    if position.gps and "://" not in position.gps:
        position.gps = config.file(position.gps)
    if config.scan.freqs_hz and config.source.kind == "recording":
        raise ValueError("scan.freqs_hz needs a radio, since a recording cannot be tuned")
    return config
