"""Takes a recording through the estimator, a bounded piece at a time."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dsp.calibration import Calibration, as_calibration
from ...dsp.checks import whole_number
from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.result import Result
from ...dsp.settings import Settings
from ...io.recording import CHUNK_VALUES, Recording, Segment
from ...stream.averaging import Averager
from ...stream.channeliser import Channeliser
from ...stream.report import Report
from ...stream.triggers import MarkedTrigger, PulseTrigger
from ..options import array_from
from .stream import Stream

DEFAULT_SAMPLES = 128
MAX_SNAPSHOT_VALUES = 1 << 24


@dataclass
class Piece:
    """Some snapshots' results, all from one segment."""

    report: Report
    music: Music
    segment: Segment
    lengths: NDArray[np.int64]  # of each row, in the file's samples
    read_to: int  # how far into the file the scan has come
    bandwidth_hz: float  # about each row's frequency; NaN unless a band was picked out


class Scan:
    """Iterate for the pieces. `left` counts samples that made no whole snapshot."""

    def __init__(self, args: argparse.Namespace, recording: Recording) -> None:
        self._args, self.recording = args, recording
        self.segments = [
            s for s in recording.segments if args.include_calibration or not s.is_calibration
        ]
        if not self.segments:
            raise ValueError(f"{recording.name} is all calibration; give --include-calibration")
        if args.trigger == "annotations" and not recording.bursts:
            raise ValueError(f"{recording.name} has no annotations to trigger on")
        self._rate_hz = recording.sample_rate_hz or math.nan
        if (args.bandwidth_hz or args.subbands is not None) and not recording.sample_rate_hz:
            raise ValueError(f"{recording.name} does not give its rate; give --sample-rate-hz")
        self._selector, self._offset_hz = None, args.offset_hz or 0.0
        if args.bandwidth_hz:
            from ...stream.band import Band, BandSelector  # SciPy's filters are slow to load

            band = Band(self._rate_hz, self._offset_hz, args.bandwidth_hz, args.filter or "fir")
            self._selector = BandSelector(band)
        self._calibration, self._delays = self._load_calibration()
        self._music_for = lru_cache(256)(self._make_music)
        self._channeliser_for = lru_cache(32)(Channeliser)
        self._spectrum = bool(args.plot)
        self._length = self._snapshot_length()
        # Refuse what a later retune would, before the first row is printed.
        for segment in {(s.freq_hz, s.positions_m): s for s in self.segments}.values():
            self.music(segment)
        self.snapshots = self.left = 0

    def music(self, segment: Segment) -> Music:
        array = array_from(self._args, self.recording, segment)
        return self._music_for(array.at_frequency((array.freq_hz or 0) + self._offset_hz))

    def __iter__(self) -> Iterator[Piece]:
        args = self._args
        for segment in self.segments:
            stream, music = (
                Stream(self.recording, segment, self._delays, self._selector),
                self.music(segment),
            )
            if args.covariance is not None:
                yield from self._covariances(stream, music)
            elif args.samples == "all":
                yield from self._whole(stream, music)
            else:
                yield from self._snapshots(stream, music)
            self.left += stream.left
        if not self.snapshots and not args.trigger:
            longest = max(segment.stop - segment.start for segment in self.segments)
            raise ValueError(
                f"{self.recording.name} has at most {longest} unbroken samples, too few for a "
                "snapshot; give a smaller --samples, or --samples all"
            )

    def _load_calibration(self) -> tuple[Calibration | None, tuple[int, ...]]:
        """Delays come out of the stream, so that no snapshot is shortened by them."""
        calibration = as_calibration(self._args.calibration)
        if calibration is None or not calibration.has_delays or self._args.covariance is not None:
            return calibration, ()
        if all(segment.aligned for segment in self.segments):
            return calibration.without_delays(), ()
        calibration.check_rate(self.recording.sample_rate_hz)
        return calibration.without_delays(), calibration.delays_samples

    def _make_music(self, array: Array) -> Music:
        args = self._args
        options = asdict(Settings.pick(vars(args)))
        return Music(array, calibration=self._calibration, threads=args.threads, **options)

    def _snapshot_length(self) -> int:
        args, recording = self._args, self.recording
        length = recording.snapshot_samples or DEFAULT_SAMPLES * (args.subbands or 1)
        if args.samples not in (None, "all"):
            length = args.samples
        return whole_number("--samples", length, 1, MAX_SNAPSHOT_VALUES // recording.num_channels)

    def _batch_limit(self, music: Music) -> int:
        count = music.array.num_elements
        spectrum = music.settings.num_bins * (self._args.subbands or 1) * self._spectrum
        return max(1, CHUNK_VALUES // max(count * max(self._length, count), spectrum))

    def _batches(self, stream: Stream, limit: int) -> Iterator[tuple[Any, NDArray[Any], Any]]:
        """(first samples, snapshots, lengths), in the stream's samples."""
        args, shape = self._args, (self.recording.num_channels, self._length)
        if not args.trigger:
            for starts, x in stream.frames(self._length, args.hop or self._length, limit):
                yield starts, x, np.full(len(x), self._length)
            return
        trigger: PulseTrigger | MarkedTrigger = MarkedTrigger(*shape, args.max_width)
        if args.trigger == "power":
            trigger = PulseTrigger(*shape, args.trigger_db or 6.0, args.max_width)
        for pulses in stream.pulses(trigger):
            for at in range(0, max(1, len(pulses)), limit):
                some = pulses[at : at + limit]
                yield (
                    np.array([pulse.sample_index for pulse in some], np.int64),
                    np.array([pulse.snapshot for pulse in some], np.complex64).reshape(-1, *shape),
                    np.array([pulse.width_samples for pulse in some], np.int64),
                )

    def _snapshots(self, stream: Stream, music: Music) -> Iterator[Piece]:
        args, averager = self._args, Averager(music, self._args.average)
        for starts, x, lengths in self._batches(stream, self._batch_limit(music)):
            if args.subbands is None:
                yield self._piece(
                    stream, music, averager.estimate(x, self._spectrum), starts, lengths
                )
                continue
            rate_hz = self._rate_hz / stream.step
            bank = self._channeliser_for(music, rate_hz, args.subbands, args.min_snr_db or 0.0)
            result, rows, _, offset_hz = bank.estimate(x, self._spectrum)
            piece = self._piece(stream, music, result, starts, lengths, rows)
            piece.report.freq_hz = np.nan_to_num(piece.report.freq_hz) + offset_hz
            piece.bandwidth_hz = rate_hz / args.subbands
            yield piece

    def _whole(self, stream: Stream, music: Music) -> Iterator[Piece]:
        total, count = np.zeros((1, 1, 1), complex), 0
        for x in stream.chunks():
            if x.size:
                total = total + music.covariance(x[None]) * x.shape[1]
                count += x.shape[1]
            yield self._piece(stream, music, music.blank(0), [], [])
        if count:
            result = music.estimate_covariance(total / count, count, self._spectrum)
            yield self._piece(stream, music, result, [0], [count])

    def _covariances(self, stream: Stream, music: Music) -> Iterator[Piece]:
        size, count, order = self._length, self._args.covariance, list(self.recording.order)
        for starts, r in stream.frames(size, size, self._batch_limit(music)):
            result = music.estimate_covariance(r[:, :, order], count, self._spectrum)
            yield self._piece(stream, music, result, starts // size * count, [count] * len(r))

    def _piece(
        self,
        stream: Stream,
        music: Music,
        result: Result,
        starts: ArrayLike,
        lengths: ArrayLike,
        rows: NDArray[np.int64] | None = None,
    ) -> Piece:
        """`rows` gives each result's snapshot, where one has several."""
        segment, count = stream.segment, np.size(starts)
        rows = np.arange(count) if rows is None else rows
        since = stream.origin + np.asarray(starts, np.int64)[rows] * stream.step
        spans = np.asarray(lengths, np.int64)[rows] * stream.step
        began_s = (segment.start + segment.skipped) / self._rate_hz
        if segment.time_ns is not None:
            began_s = segment.time_ns / 1e9
        freq_hz = segment.freq_hz or (0.0 if self._selector else math.nan)
        report = Report(
            result,
            self.snapshots + rows,
            segment.start + since.round().astype(np.int64),
            began_s + since.astype(float) / self._rate_hz,
            np.full(len(rows), freq_hz + self._offset_hz),
            spans / (self._rate_hz if self._args.trigger else math.nan),
        )
        self.snapshots += count
        bandwidth_hz = self._args.bandwidth_hz or math.nan
        return Piece(report, music, segment, spans, stream.read_to, bandwidth_hz)
