"""The targets in each frame of a file: a DCA1000's capture, or any recording."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dsp.calibration import as_calibration
from ...dsp.geometry import Array
from ...dsp.radar import FmcwRadar, PulseRadar, Radar, Targets
from ...dsp.radar.axis import MIN_WINDOWED, hann
from ...io.dca1000 import Capture
from ...io.formats import open_recording
from ...io.recording import Segment
from ...stream.radar import RadarFramer
from ..options import Input

log = logging.getLogger(__name__)

CLEARLY = 4.0  # times its error: one order of the axes must miss by this for the other to win
# The flags that say what a configuration says too.
CONFIGURED = (
    "period_s", "frame_period_s", "num_tx", "rounds", "num_samples", "sample_rate_hz", "freq_hz",
    "spacing_wavelengths", "spacing_m", "radius_wavelengths", "radius_m", "positions", "elements",
    "channels", "datatype", "layout", "axes",
)  # fmt: skip


class Detected(NamedTuple):
    number: int
    time_s: float  # from the first frame
    array: Array
    targets: Targets


def captured(args: argparse.Namespace) -> Iterator[Detected]:
    for name in filter(lambda name: getattr(args, name) is not None, CONFIGURED):
        raise ValueError(f"--config describes the capture; leave out --{name.replace('_', '-')}")
    capture = Capture(args.config, args.board)
    if not args.board:
        log.info("the antennas are those of %s; --board names others", capture.board)
    radar = replace(
        capture.radar,
        false_alarm_rate=args.false_alarm_rate,
        remove_clutter=args.remove_clutter,
        calibration=args.calibration or capture.radar.calibration,
    )
    for number, cube in enumerate(capture.frames(args.files)):
        targets = radar.detect(cube)
        targets = replace(targets, range_m=targets.range_m - capture.range_bias_m)
        yield Detected(number, number * capture.frame_period_s, radar.array, targets)
    if capture.spare_bytes:
        log.warning("the last %d bytes made no whole frame", capture.spare_bytes)


def open_source(args: argparse.Namespace) -> Input:
    if args.board or not args.period_s:
        raise ValueError("--board is for --config" if args.board else "give --period-s")
    is_one_bin = [path.suffix.lower() for path in args.files] == [".bin"]
    if args.slope_hz_s and is_one_bin and (args.datatype or "ci16").lower().startswith("ci16"):
        raise ValueError(
            f"{args.files[0]} may be a DCA1000's capture, whose I and Q do not alternate; give "
            "its --config. If it holds plain samples, name it .cs16, or .cf32 for floats"
        )
    return Input(args, frames=True)


def recorded(args: argparse.Namespace, source: Input) -> Iterator[Detected]:
    recording, known_notes = source.recording, len(source.recording.notes)
    radar, calibration = _radar(args, source), as_calibration(args.calibration)
    if args.objects and not args.frame_period_s:
        log.warning("the frames are taken to follow with no pause; --frame-period-s says otherwise")

    @lru_cache(maxsize=1)
    def tuned(array: Array, aligned: bool) -> Radar:
        return replace(
            radar, array=array, calibration=source.calibration if aligned else calibration
        )

    for number, segment, cube in _frames(args, source, radar):
        if number == 0 and recording.frame_shape and not args.axes:
            _check_order(recording.name, replace(radar, remove_clutter=False), cube)
        array, period_s = source.array_in(segment), args.frame_period_s or len(cube) * radar.round_s
        yield Detected(number, number * period_s, array, tuned(array, segment.aligned).detect(cube))
    for note in recording.notes[known_notes:]:
        log.warning("%s", note)


def _check_order(name: str, radar: Radar, cube: NDArray[np.complex64]) -> None:
    """Raises ValueError if the frame's sizes or its echoes deny the manual's order of axes."""
    rounds, size, count = cube.shape
    reading = f"{rounds} rounds, {size} elements and {count} samples"
    # Still echoes are alike in every round. Were the rounds the elements, all would be dead ahead.
    change = cube - cube.mean(axis=0)
    is_ahead = change.mean(axis=1).var() > change.var() * (1 + 1 / size) / 2  # noise has 1 / size
    is_denied = rounds > count or (rounds <= size and is_ahead)
    # Were they the samples, still echoes would be lost at range 0, a pulse would not compress, and
    # the wrong speed would leave a step between transmitters. Each blurs or loses directions.
    with suppress(ValueError):  # that order is impossible
        given, other = (np.sum(radar.detect(x).sigma_deg ** -2) for x in (cube, cube.T))
        is_denied |= other > 2 * given
    if is_denied or (isinstance(radar, FmcwRadar) and _walks_as_if_swapped(radar, cube)):
        raise ValueError(
            f"{name} does not look like frames of {reading}; name its axes, as in "
            "--axes frames,rounds,elements,samples"
        )
    log.info("a frame is %s; --axes names another order", reading)


def _walks_as_if_swapped(radar: FmcwRadar, cube: NDArray[np.complex64]) -> bool:
    """Whether the strongest echo moves in range as it would if the samples were the rounds.

    A moving echo is a tone along either axis, and only this walk tells which holds the Doppler.
    """
    rounds, size, count = cube.shape[0] // 2, cube.shape[1], cube.shape[2] // 2
    quarters = cube[: 2 * rounds, :, : 2 * count].reshape(2, rounds, size, 2, count)
    if min(rounds, count) < MIN_WINDOWED:
        return False
    spectra = np.fft.fft2(quarters * hann(rounds)[:, None, None, None] * hann(count), axes=(1, 4))
    power = np.sum(np.abs(spectra) ** 2, axis=(0, 2, 3))
    row, column = np.unravel_index(power.argmax(), power.shape)
    early, late = spectra[:, row, :, :, column]
    walk = np.angle(np.vdot(early[:, 1] * late[:, 0], early[:, 0] * late[:, 1]))
    per_turn = 2 * np.pi * rounds * count / radar.samp_rate / radar.scales(1, count).coupling_s
    # Doppler wraps. A simulator may give no walk at all.
    turns = np.array([column / count, row / rounds, 0])
    swapped, *others = np.abs((walk / per_turn - turns + 0.5) % 1 - 0.5) * per_turn
    error = np.sqrt(2 / size * np.median(power) / power.max())
    return bool(min(others) > CLEARLY * max(swapped, error))


def _frames(
    args: argparse.Namespace, source: Input, radar: Radar
) -> Iterator[tuple[int, Segment, NDArray[np.complex64]]]:
    """Each frame with its number, and the segment that it lies in."""
    recording = source.recording
    if recording.frame_shape is not None:
        for number, cube in enumerate(recording.frames(args.rounds, args.num_samples)):
            yield number, source.segments[0], cube
        return
    if not (args.rounds and args.num_samples):
        raise ValueError(
            f"{recording.name} is not cut into frames; give --rounds and --num-samples"
        )
    if isinstance(radar, FmcwRadar):  # the file has a channel for each virtual element
        radar = replace(radar, num_tx=1, chirp_period_s=radar.round_s)
    framer = RadarFramer(radar, args.rounds, args.num_samples)
    for chunk in recording.chunks(include_calibration=args.include_calibration):
        for frame in framer.feed(chunk):
            yield frame.number, recording.segment_at(chunk.sample_index), frame.cube
    if framer.dropped:
        log.warning("%d frames were dropped, for a gap or a retune in them", framer.dropped)
    if framer.unplaced_gaps:
        log.warning("a gap has no time; if it lost samples, the frames after it are out of step")
    if framer.held_samples:
        log.warning("the last %d samples made no whole frame", framer.held_samples)


def _radar(args: argparse.Namespace, source: Input) -> Radar:
    if not source.array.freq_hz:
        raise ValueError(f"{source.recording.name} does not give the carrier; give --freq-hz")
    given = source.array, source.require_rate()
    options = {"false_alarm_rate": args.false_alarm_rate, "remove_clutter": args.remove_clutter}
    num_tx = 1 if args.num_tx is None else args.num_tx
    if args.slope_hz_s:
        return FmcwRadar(*given, args.slope_hz_s, args.period_s, num_tx, **options)
    if num_tx != 1:
        raise ValueError("--num-tx is for FMCW, with --slope-hz-s")
    pulse = open_recording(args.waveform)
    if pulse.num_channels != 1:
        raise ValueError(f"--waveform must hold one row of samples; it has {pulse.num_channels}")
    return PulseRadar(*given, pulse.read(0, pulse.num_samples)[0], args.period_s, **options)
