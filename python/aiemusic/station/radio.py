"""The antennas and the source that a config names, with the same controls for every kind."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..blocks.kraken_source import kraken_source
from ..blocks.sigmf_source import sigmf_source
from ..blocks.station_source import station_source
from ..dsp.geometry import Array
from ..io.formats import read_array
from ..io.tables import read_positions
from .config import Config, hertz, naming


class Radio(NamedTuple):
    block: Any  # with a stream for each antenna
    array: Array
    samp_rate: float
    tune: Callable[[float], None] | None = None
    set_gain_db: Callable[[float], None] | None = None
    gives_position: bool = False  # on a message port of that name


def open_radio(config: Config) -> Radio:
    array = _array(config)
    kinds = {"kraken": _kraken, "uhd": _uhd, "soapy": _soapy, "recording": _recording}
    with naming("source"):
        return kinds.get(config.source.kind, _simulator)(config, config.source, array)


def _array(config: Config) -> Array:
    given, source = config.array, config.source
    shapes = [key for key in ("radius_m", "spacing_m", "positions") if getattr(given, key)]
    if not shapes and source.kind == "recording":
        with naming("array has no radius_m, spacing_m or positions, and source.path"):
            return read_array(config.file(source.path))
    if len(shapes) != 1:
        raise ValueError("give one of array.radius_m, array.spacing_m and array.positions")
    # A recording tags its own carrier, so until then any will do.
    freq_hz, is_kraken = source.freq_hz or 1e9, source.kind == "kraken"
    if given.positions:
        with naming("array.positions"):
            return Array(read_positions(config.file(given.positions)), freq_hz)
    with naming("array.elements"):
        if given.radius_m:
            clockwise = is_kraken if given.clockwise is None else given.clockwise
            return Array.uca(given.elements, given.radius_m, freq_hz, clockwise=clockwise)
        line = Array.ula(given.elements, spacing_m=given.spacing_m, freq_hz=freq_hz)
        return Array(line.positions_m[::-1], freq_hz) if is_kraken else line


def _kraken(_: Config, source: Config, array: Array) -> Radio:
    ports = source.data_port, source.control_port
    block = kraken_source(source.host, array, source.freq_hz, source.gain_db, *ports)
    return Radio(block, array, source.samp_rate, block.set_freq_hz, block.set_gain_db)


def _uhd(_: Config, source: Config, array: Array) -> Radio:
    from gnuradio import uhd

    channels = list(range(array.num_elements))
    block = uhd.usrp_source(source.device or "", uhd.stream_args("fc32", channels=channels))
    block.set_samp_rate(source.samp_rate)
    if source.external_clock:
        block.set_clock_source("external", uhd.ALL_MBOARDS)
        block.set_time_source("external", uhd.ALL_MBOARDS)
        block.set_time_unknown_pps(uhd.time_spec(time.time()))
    else:
        block.set_time_now(uhd.time_spec(time.time()), uhd.ALL_MBOARDS)

    def tune(freq_hz: float) -> None:
        """With a timed command, so that the synthesisers lock together."""
        block.set_command_time(block.get_time_now() + uhd.time_spec(0.1))
        _on_all(array, lambda channel, hz: block.set_center_freq(hz, channel), freq_hz)
        block.clear_command_time()

    set_gain_db = partial(_on_all, array, lambda channel, gain_db: block.set_gain(gain_db, channel))
    tune(source.freq_hz)
    set_gain_db(source.gain_db)
    return Radio(block, array, block.get_samp_rate(), tune, set_gain_db)


def _soapy(_: Config, source: Config, array: Array) -> Radio:
    from gnuradio import soapy

    block = soapy.source(source.device, "fc32", array.num_elements, "", "", [""], [""])
    tune, set_gain_db = (partial(_on_all, array, f) for f in (block.set_frequency, block.set_gain))
    _on_all(array, block.set_sample_rate, source.samp_rate)
    if block.has_gain_mode(0):  # phase depends on gain, so it must stay put
        _on_all(array, block.set_gain_mode, False)
    tune(source.freq_hz)
    set_gain_db(source.gain_db)
    return Radio(block, array, block.get_sample_rate(0), tune, set_gain_db)


def _recording(config: Config, source: Config, array: Array) -> Radio:
    stated = {key: getattr(source, key) for key in ("datatype", "samp_rate", "freq_hz")}
    block = sigmf_source(config.file(source.path), array, source.repeat, throttle=True, **stated)
    recording = block.recording
    freq_hz = recording.carrier_hz(recording.segments[0])
    if not (recording.sample_rate_hz and freq_hz):
        raise ValueError(f"{recording.name} needs source.samp_rate and source.freq_hz")
    # Its own positions count only where the config gives none.
    is_placed = config.position.gps or config.position.latitude_deg is not None
    array = array.at_frequency(freq_hz)
    return Radio(block, array, recording.sample_rate_hz, gives_position=not is_placed)


def _simulator(config: Config, source: Config, array: Array) -> Radio:
    emitters, places_deg, position = [], [], config.position
    for number, given in enumerate(source.emitters, 1):
        if not isinstance(given, dict) or not {"place_deg", "freq_hz"} <= given.keys():
            raise ValueError(f"emitters[{number}] needs place_deg and freq_hz")
        fields = dict(given)
        places_deg.append(fields.pop("place_deg"))
        offset_hz = hertz(f"emitters[{number}].freq_hz", fields.pop("freq_hz")) - source.freq_hz
        emitters.append(fields | {"azimuth_deg": 0.0, "freq_offset_hz": offset_hz})
    route_deg = source.route_deg or [position.latitude_deg, position.longitude_deg]
    scene = array, emitters, places_deg, route_deg, source.samp_rate, source.speed_m_s
    heading_deg, errors_deg = position.heading_deg or 0.0, source.phase_error_deg
    block = station_source(*scene, heading_deg, throttle=True, phase_error_deg=errors_deg)
    block.set_gain_db(source.gain_db)
    return Radio(block, array, source.samp_rate, block.set_freq_hz, block.set_gain_db, True)


def _on_all(array: Array, setter: Callable[[int, Any], None], value: Any) -> None:
    for channel in range(array.num_elements):
        setter(channel, value)
