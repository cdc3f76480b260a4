"""The flags that describe a recording's files, for every verb that reads one."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..io.formats import open_recording
from ..io.recording import Recording
from .values import positive_number, whole_numbers

log = logging.getLogger(__name__)

FILES_HELP = "SigMF, NumPy, MATLAB, HDF5, WAV, Heimdall's .iqf, or raw samples"


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """How to read the files. The verb adds the files themselves, and --freq-hz."""
    add = parser.add_argument_group("recording").add_argument
    add(
        "--channels",
        type=whole_numbers,
        metavar="LIST",
        help="the file's channel for each element, such as 0,1,3,2 (default: all, in order)",
    )
    add("--elements", type=int, metavar="N", help="channels in the file, where it cannot say")
    add("--datatype", metavar="TYPE", help="of raw files: cf32_le (default), ci16_le, ci8, cu8...")
    add("--sample-rate-hz", type=positive_number, metavar="HZ", help="default: the file's")


def open_input(
    args: argparse.Namespace, paths: Sequence[str | Path], covariance: bool = False
) -> Recording:
    """The recording as the flags amend it. What is amiss with it goes to the log."""
    recording = open_recording(
        paths,
        channels=args.channels,
        num_channels=args.elements,
        datatype=args.datatype,
        covariance=covariance,
    )
    if recording.num_channels < 2:
        raise ValueError(
            f"{recording.name} gives one channel, and a bearing needs two or more; "
            "give the collection, or a file for each channel"
        )
    segments = recording.segments
    if args.freq_hz:
        if len({segment.freq_hz for segment in segments} - {None}) > 1:
            raise ValueError(f"{recording.name} retunes, so one --freq-hz cannot describe it")
        segments = [replace(segment, freq_hz=args.freq_hz) for segment in segments]
    for note in recording.notes:
        log.warning("%s", note)
    rate_hz = args.sample_rate_hz or recording.sample_rate_hz
    return replace(recording, segments=segments, sample_rate_hz=rate_hz)
