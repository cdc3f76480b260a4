"""MUSIC direction finding for GNU Radio, on the CPU or offloaded to AMD's AI Engines."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that the estimator and the server need neither GNU Radio nor Qt.
_HOMES = {
    "AmbiguityWarning": "dsp.model",
    "Array": "dsp.geometry",
    "Averager": "stream.averaging",
    "Band": "stream.band",
    "BandSelector": "stream.band",
    "BearingLog": "io.log",
    "Calibration": "dsp.calibration",
    "CalibrationError": "dsp.calibration.capture",
    "Channeliser": "stream.channeliser",
    "Echo": "dsp.scene",
    "Emitter": "dsp.scene",
    "Music": "dsp.music",
    "PulseTrigger": "stream.triggers",
    "Report": "stream.report",
    "Result": "dsp.result",
    "Scene": "dsp.scene",
    "Settings": "dsp.settings",
    "Status": "dsp.result",
    "Track": "emitters.tracking",
    "Tracker": "emitters.tracking",
    "aie_music_offload": "blocks.aie_music_offload",
    "array_source": "blocks.array_source",
    "band_selector": "blocks.band_selector",
    "bearing_log": "blocks.bearing_log",
    "bearing_tracker": "blocks.bearing_tracker",
    "calibrate": "dsp.calibration.fit",
    "compass_display": "gui.displays",
    "cramer_rao_deg": "dsp.bound",
    "frequency_display": "gui.displays",
    "health_display": "gui.displays",
    "kraken_source": "blocks.kraken_source",
    "music_channeliser": "blocks.music_channeliser",
    "music_reference": "blocks.music_reference",
    "open_recording": "io.formats",
    "calibrator": "blocks.calibrator",
    "read_angles": "io.tables",
    "read_positions": "io.tables",
    "report_from_pmt": "blocks.messages",
    "report_to_pmt": "blocks.messages",
    "run": "blocks.runner",
    "sigmf_sink": "blocks.sigmf_sink",
    "sigmf_source": "blocks.sigmf_source",
    "simd_target": "dsp.core",
    "snapshot_framer": "blocks.snapshot_framer",
    "true_bearing_deg": "emitters.heading",
    "waterfall_display": "gui.displays",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
