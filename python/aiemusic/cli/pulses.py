"""`aiemusic pulses`: a recording in; a word for each pulse, and the list of emitters, out."""

import argparse
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ..emitters.listing import EmitterList
from ..emitters.pulses.finder import MAX_WIDTH_SAMPLES, THRESHOLD_DB
from ..emitters.pulses.words import PulseWords
from ..emitters.survey.analyser import PulseAnalyser
from ..io.atomic import replacing
from ..stream.chunk import Chunk
from ..stream.rows import csv_header
from . import cluster
from .listing import COLUMNS, summarise, word_lines, write_list
from .options import Input, add_stream_arguments
from .values import check_output, real_numbers

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stream_arguments(parser)
    add = parser.add_argument_group("pulses").add_argument
    add("--emitters", type=Path, metavar="CSV", help="also write the list of emitters here")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add(
        "--threshold-db",
        type=float,
        default=THRESHOLD_DB,
        metavar="DB",
        help="how far a pulse must stand out, with the antennas combined (default: %(default)g)",
    )
    add(
        "--max-width-samples",
        type=int,
        default=MAX_WIDTH_SAMPLES,
        metavar="N",
        help="what lasts longer is a steady emitter (default: %(default)d)",
    )
    add("--sector-deg", type=real_numbers, metavar="FROM,TO", help="look for bearings only here")
    cluster.add_cluster_arguments(parser)


def run(args: argparse.Namespace) -> int:
    source, emitters, flags = Input(args), EmitterList(), Counter[int]()
    make = partial(
        PulseAnalyser,
        source.array,
        source.require_rate(),
        source.calibration,
        args.threshold_db,
        args.max_width_samples,
        args.sector_deg,
    )
    reach = make().reach_samples + source.delay_samples
    work = cluster.Work(partial(_find, make), reach, between=_between)
    if args.emitters:
        check_output(args.emitters, source.files, args.overwrite)

    def write(words: PulseWords) -> None:
        if len(words):
            flags.update(words.status.tolist())
            with bar.external_write_mode() if sys.stdout.isatty() else nullcontext():
                sys.stdout.write(word_lines(words))

    sys.stdout.write(csv_header(COLUMNS))
    total = source.recording.num_samples
    with tqdm(total=total, unit="S", unit_scale=True, leave=False, disable=None) as bar:
        for words in cluster.batches(args, source, work):
            write(emitters.feed(words))
            if len(words):
                bar.update(int(words.sample_index[-1]) - bar.n)
        write(emitters.flush())
    sys.stdout.flush()
    rows = emitters.emitters
    if args.emitters:
        with replacing(args.emitters) as file:
            write_list(file, rows)
    summarise("pulses", flags, rows)
    if steady := [row for row in rows if row.kind == "steady"]:
        top = max(steady, key=lambda row: row.power_db)
        log.info(
            "a steady emitter hides weaker pulses from its own direction and near its frequency; "
            "the strongest is at %.1f deg and %.0f Hz",
            top.azimuth_deg,
            top.freq_hz,
        )
    return 0


def _find(
    make: Callable[[], PulseAnalyser], args: argparse.Namespace, chunks: Iterable[Chunk]
) -> Iterator[PulseWords]:
    analyser = make()
    yield from map(analyser.feed, chunks)
    yield analyser.flush()


def _between(words: PulseWords, start: int, stop: int) -> PulseWords:
    own: PulseWords = cluster.rows_between(words, start, stop)
    own.steady = words.steady and cluster.rows_between(words.steady, start, stop)
    return own
