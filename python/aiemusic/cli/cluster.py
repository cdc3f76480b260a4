"""Shares a long recording among the workers of a Dask cluster, by ranges of samples.

A worker starts a little before its range, so that filters, windows and triggers are by then in
the state that one process would have reached. Its rows there are checked against its
neighbour's; where they differ, the range is read again from where the neighbour began.
"""

from __future__ import annotations

import argparse
import logging
import threading
import uuid
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..dsp.checks import whole_number
from ..stream.chunk import Chunk
from .options import Input

log = logging.getLogger(__name__)

PART_SAMPLES = 1 << 22  # about a tenth of a second's work, against a task's 5 ms
PART_PERIODS = 1 << 15  # bounds the rows in a part
LEADS_A_PART = 8  # so that a part spends little of its time outside its range
MAX_WORKERS = 1024
CONNECT_S = 10
PATIENCE_S = 2.0  # after this long without a result, the scheduler is asked for its workers

Rows = TypeVar("Rows")
_opened: dict[str, Input] = {}  # on a worker: the recording of the latest command


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("archives", "These need dask[distributed].")
    add = group.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="share the recording among N processes")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="share it on a Dask cluster, whose workers see the files under the same paths",
    )


def rows_between(rows: Any, start: int, stop: int) -> Any:
    """Those rows whose `sample_index` lies in the range."""
    return rows[(rows.sample_index >= start) & (rows.sample_index < stop)]


@dataclass(frozen=True)
class Work(Generic[Rows]):
    """What a command does to a stream. Its functions must be importable by name.

    Attributes:
        find: (args, chunks) -> batches of rows, in order.
        reach_samples: A row depends on no sample further than this from its own, to either side.
        period_samples: It finds the same rows when it starts a multiple of this later.
        between: (rows, start, stop) -> those in that range of samples.
        fingerprint: rows -> (rows, any), values that two workers must agree on; None for no check.
    """

    find: Callable[[argparse.Namespace, Iterable[Chunk]], Iterable[Rows]]
    reach_samples: int
    period_samples: int = 1
    between: Callable[[Rows, int, int], Rows] = rows_between
    fingerprint: Callable[[Rows], NDArray[Any]] | None = None


@dataclass(frozen=True)
class _Range:
    begin: int  # where reading starts
    start: int
    stop: int


def batches(args: argparse.Namespace, source: Input, work: Work[Rows]) -> Iterator[Rows]:
    """The rows of the whole recording in order: from a cluster if the flags ask, else from here."""
    if args.workers is None and args.scheduler is None:
        yield from work.find(args, source.chunks())
        return
    sent = argparse.Namespace(**{name: _absolute(value) for name, value in vars(args).items()})
    ranges, token = _ranges(source, work), uuid.uuid4().hex
    with connected(args.workers, args.scheduler) as client:

        def submit(part: _Range) -> Any:
            return client.submit(_run, token, sent, work, part, pure=False)

        waiting: deque[tuple[_Range, Any]] = deque()
        begin, tail = 0, None
        while True:
            most = 2 * max(1, sum(client.nthreads().values()))
            while len(waiting) < most and (part := next(ranges, None)):
                waiting.append((part, submit(part)))
            if not waiting:
                break
            part, future = waiting.popleft()
            rows, head, new_tail = _result(client, future)
            if tail is None or _agree(head, tail):
                begin = part.begin
            else:
                rows, _, new_tail = _result(client, submit(_Range(begin, part.start, part.stop)))
            tail = new_tail
            yield from rows
    source.recording.verify()


def _ranges(source: Input, work: Work[Any]) -> Iterator[_Range]:
    starts, end = [start for start, _ in source.stretches()], source.recording.num_samples
    size = min(PART_SAMPLES, PART_PERIODS * work.period_samples if work.period_samples > 1 else end)
    size = max(size, LEADS_A_PART * work.reach_samples, 1)
    for start in range(0, end, size):
        begin = max(0, start - 2 * work.reach_samples)
        if at := bisect_right(starts, begin):
            begin -= (begin - starts[at - 1]) % work.period_samples
        yield _Range(begin, start, min(end, start + size))


def _run(
    token: str, args: argparse.Namespace, work: Work[Rows], part: _Range
) -> tuple[list[Rows], list[NDArray[Any]], list[NDArray[Any]]]:
    """On a worker: a range's rows, and the fingerprints just before its start and its stop."""
    if (source := _opened.get(token)) is None:
        with _quiet():
            source = Input(args)
        _opened.clear()
        _opened[token] = source
    kept, prints = [], ([], [])  # type: ignore[var-annotated]
    for rows in work.find(args, source.chunks(part.begin, part.stop + work.reach_samples)):
        kept.append(work.between(rows, part.start, part.stop))
        for found, edge in zip(prints, (part.start, part.stop), strict=True):
            if work.fingerprint is not None:
                found.append(work.fingerprint(work.between(rows, edge - work.reach_samples, edge)))
    return kept, *prints


def _agree(ours: list[NDArray[Any]], theirs: list[NDArray[Any]]) -> bool:
    a, b = (np.concatenate([np.empty(0), *map(np.ravel, prints)]) for prints in (ours, theirs))
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-3, equal_nan=True)


def _result(client: Any, future: Any) -> Any:
    """A cluster may start its workers on demand, so having none is no error."""
    from distributed import KilledWorker

    # Not the timeout of `result`, which can strike while the rows are fetched, and then fails.
    done, had_workers = threading.Event(), True
    future.add_done_callback(lambda _: done.set())
    while not done.wait(PATIENCE_S):
        if not (has_workers := bool(client.nthreads())) and had_workers:
            address = client.scheduler.address
            log.warning("%s has no workers; waiting for `dask worker %s`", address, address)
        had_workers = has_workers
    try:
        return future.result()
    except KilledWorker as error:
        raise RuntimeError(
            f"a part of the recording ended every worker that tried it: {error}"
        ) from None


def _absolute(value: Any) -> Any:
    if isinstance(value, list):
        return [_absolute(item) for item in value]
    return value.absolute() if isinstance(value, Path) else value


@contextmanager
def _quiet() -> Iterator[None]:
    """What is amiss with the recording has been said once, by the command itself."""
    commands = logging.getLogger(__package__)
    level = commands.level
    commands.setLevel(logging.ERROR)
    try:
        yield
    finally:
        commands.setLevel(level)


@contextmanager
def connected(workers: int | None = None, scheduler: str | None = None) -> Iterator[Any]:
    """A Dask client of that scheduler, or else of so many new workers on this machine."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise ImportError(
            "--workers and --scheduler need Dask: pip install 'dask[distributed]'"
        ) from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with ExitStack() as stack:
        where = scheduler
        if where is None:
            cluster = LocalCluster(
                n_workers=whole_number("--workers", workers, 1, MAX_WORKERS),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            where = stack.enter_context(cluster)
        yield stack.enter_context(Client(where, timeout=CONNECT_S, set_as_default=False))
