"""`aiemusic estimate`: a recording in, bearings out."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from ...io.sigmf_annotations import annotating
from ..inputs import open_input
from .arguments import add_arguments, check_arguments
from .output import Summary, annotate, write_header, write_rows
from .scan import Scan

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    check_arguments(args)
    recording = open_input(args, args.files, covariance=args.covariance is not None)
    scan = Scan(args, recording)
    summary, plot = Summary(recording), None
    if args.plot:
        from .plot import Plot

        plot = Plot(args.plot, args.overwrite, scan)
    with ExitStack() as stack:
        add = stack.enter_context(annotating(args.files, args.overwrite)) if args.annotate else None
        bar = stack.enter_context(
            tqdm(total=recording.num_samples, unit="S", unit_scale=True, leave=False, disable=None)
        )
        started = False
        for piece in scan:
            with ExitStack() as printing:
                if sys.stdout.isatty():
                    printing.enter_context(bar.external_write_mode())
                if not started:
                    write_header(sys.stdout)
                    started = True
                write_rows(sys.stdout, piece)
            summary.add(piece)
            if plot:
                plot.add(piece)
            if add:
                annotate(add, piece)
            bar.update(piece.read_to - bar.n)
        sys.stdout.flush()
    summary.log(scan)
    if plot:
        plot.save(Path(args.files[0]).name)
    return 0
