"""`aiemusic survey`: a recording in, the list of its emitters out."""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from ...emitters.survey import Survey
from ...io.atomic import replacing
from ...io.sigmf_annotations import annotating
from ...stream.rows import csv_header
from ..cluster import add_cluster_arguments
from ..listing import COLUMNS, summarise, word_lines, write_list
from ..options import Input, add_stream_arguments
from ..values import check_output, plot_path, real_numbers, whole_numbers
from .output import MARKER, annotations, extract, in_order
from .scan import detections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The output is CSV, a row an emitter."
    add_stream_arguments(parser)
    add_cluster_arguments(parser)
    add = parser.add_argument_group("survey").add_argument
    add("--sector-deg", type=real_numbers, metavar="FROM,TO", help="look for bearings only here")
    add("--transmissions", type=Path, metavar="CSV", help="also write each transmission here")
    add("--annotate", action="store_true", help="mark the transmissions in the SigMF metadata")
    add(
        "--plot",
        nargs="?",
        const=True,
        type=Path,
        metavar="IMAGE",
        help="draw a spectrogram coloured by bearing, with the list (default: survey.png)",
    )
    add(
        "--extract",
        nargs="?",
        const=[],
        type=whole_numbers,
        metavar="LIST",
        help="write these emitters' own IQ (default: all) to NAME-E1.sigmf-meta and so on, here",
    )
    add("--overwrite", action="store_true", help="replace what an earlier survey wrote")


def run(args: argparse.Namespace) -> int:
    source, flags, plot = Input(args), Counter[int](), None
    survey = Survey(source.array, source.require_rate(), source.calibration, args.sector_deg)
    recording = source.recording
    if args.plot:
        from .plot import SurveyPlot

        plot = SurveyPlot(plot_path(args.plot, "survey", source.files, args.overwrite), source)
    if args.transmissions:
        check_output(args.transmissions, source.files, args.overwrite)
    with ExitStack() as stack:
        file = args.transmissions and stack.enter_context(replacing(args.transmissions))
        if args.annotate:
            stored = sum(part.num_channels for part in recording.parts)
            add = stack.enter_context(annotating(args.files, stored, args.overwrite, MARKER))
            mark = stack.enter_context(in_order(add))
        bar = stack.enter_context(
            tqdm(total=recording.num_samples, unit="S", unit_scale=True, leave=False, disable=None)
        )
        if file:
            file.write(csv_header(COLUMNS))
        for found, is_last in detections(args, source, survey.detector):
            words = survey.sort(found, is_last)
            if len(words):
                flags.update(words.status.tolist())
                if args.annotate:
                    mark(annotations(words, recording))
                if file:
                    file.write(word_lines(words))
            if plot:
                plot.add(found, words.steady)
            for look in found.looks:
                bar.update(look.stop_index - bar.n)
    rows = survey.emitters
    write_list(sys.stdout, rows)
    sys.stdout.flush()
    summarise("transmissions", flags, rows)
    if plot:
        plot.save(args.files[0].name, rows)
    if args.extract is not None:
        extract(args, source, rows)
    return 0
