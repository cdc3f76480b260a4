"""What `aiemusic survey` writes as SigMF: annotations, and each emitter's own samples."""

import argparse
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from ...dsp.result import Status
from ...emitters.listing import ListedEmitter
from ...emitters.pulses.words import NO_EMITTER, PulseWords
from ...emitters.selector import OVERSAMPLING, EmitterSelector, occupied_hz
from ...io.recording import Recording
from ...io.sigmf_annotations import Annotation, bearing_annotation
from ...io.sigmf_meta import GENERATOR
from ...io.sigmf_writer import SigmfWriter
from ...stream.band import MAX_DECIMATION
from ..options import Input

log = logging.getLogger(__name__)

MARKER = f"{GENERATOR} survey"  # so that `estimate` and `survey` each replace only their own
MARGIN_NS = 100_000_000  # around an emitter's time on the air, in which the filter settles


@contextmanager
def in_order(add: Callable[[Annotation], None]) -> Iterator[Callable[[Iterable[Annotation]], None]]:
    """Takes annotations in any order, and adds them by their starts once the block ends well.

    They wait in a temporary file, since a long recording has more than memory would hold.
    """
    with closing(sqlite3.connect("")) as store:
        store.execute("CREATE TABLE marks (start, json)")

        def keep(marks: Iterable[Annotation]) -> None:
            rows = ((mark["core:sample_start"], json.dumps(mark)) for mark in marks)
            store.executemany("INSERT INTO marks VALUES (?, ?)", rows)

        yield keep
        for (text,) in store.execute("SELECT json FROM marks ORDER BY start, rowid"):
            add(json.loads(text))


def annotations(words: PulseWords, recording: Recording) -> Iterator[Annotation]:
    columns = words.columns()
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        word = dict(zip(columns, values, strict=True))
        start, half_hz = word["sample_index"], word["bandwidth_hz"] / 2
        count = round(word["width_s"] * recording.clock(recording.segment_at(start)).samp_rate)
        annotation = bearing_annotation(
            start,
            min(count, recording.num_samples - start),
            word["azimuth_deg"],
            word["sigma_deg"],
            band_hz=(word["freq_hz"] - half_hz, word["freq_hz"] + half_hz) if half_hz > 0 else None,
            comment=Status(word["status"]).describe() if word["status"] else "",
        )
        label = {} if word["emitter"] == NO_EMITTER else {"core:label": f"E{word['emitter']}"}
        yield annotation | label


def extract(args: argparse.Namespace, source: Input, rows: list[ListedEmitter]) -> None:
    """Reads the recording again. Each emitter is kept from when it was first heard to the last."""
    listed, rate = {row.emitter: row for row in rows}, source.require_rate()
    if unknown := [identity for identity in args.extract if identity not in listed]:
        raise ValueError(f"--extract takes numbers in the emitter column, which lacks {unknown[0]}")
    cuts = []
    for row in (listed[identity] for identity in dict.fromkeys(args.extract) or listed):
        step = np.clip(rate // (OVERSAMPLING * occupied_hz(row)), 1, MAX_DECIMATION)
        stage = EmitterSelector(source.array, rate, rate / step, source.calibration)
        stage.emitter, name = row, f"{args.files[0].stem}-E{row.emitter}.sigmf-meta"
        text = f"Emitter {row.emitter} of {args.files[0].name}, at azimuth {row.azimuth_deg:.1f}"
        writer = SigmfWriter(name, 1, stage.out_rate, description=text, overwrite=args.overwrite)
        writer.inputs = source.files
        cuts.append((row, stage, writer))
    for chunk in source.chunks():
        end_ns = chunk.clock.time_ns_of(chunk.stop_index)
        for row, stage, writer in cuts:
            if row.first_ns - MARGIN_NS < end_ns and chunk.time_ns < row.last_ns + MARGIN_NS:
                for beam in stage.feed(chunk):
                    writer.write(beam)
    for _, stage, writer in cuts:
        for beam in stage.flush():
            writer.write(beam)
        writer.finish()
        log.info("%d samples saved to %s", writer.num_samples, writer.path.name)
