"""A blocking call to any kind of endpoint, for scripts and checks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..backends import Answer, Timing
from ..backends.job import Job
from ..dsp.result import Result
from .pipeline import Pipeline


class Client:
    """Never falls back: settings that cannot be served raise `Refusal`, any fault `LinkError`."""

    def __init__(
        self,
        endpoint: str | Sequence[str],
        job: Job,
        timeout_s: float = 5.0,
        encoding: str = "float32",
        keys: str | Path | None = None,
    ) -> None:
        self.job = job
        self._pipeline = Pipeline(endpoint, job, "stop", timeout_s, encoding, keys)

    @property
    def statements(self) -> dict[str, str]:
        """What each server that has answered says it can do."""
        return {p.connection.name: p.statement for p in self._pipeline.peers if p.statement}

    def estimate(self, x: ArrayLike) -> Answer:
        """Results for x, (batch, num_elements, num_samples), and the back end's mean time."""
        job, shape, given = self.job, self.job.shape, np.asarray(x)
        if given.shape[1:] != shape or given.dtype.kind != "c":
            raise ValueError(
                f"x must be complex, of shape (batch, {shape[0]}, {shape[1]}), "
                f"got {given.dtype} of shape {given.shape}"
            )
        dtype = np.complex128 if job.covariance and given.dtype != np.complex64 else np.complex64
        if self._pipeline.pending or self._pipeline.failure:
            self._pipeline.clear()  # what an earlier call left when it failed or was interrupted
        self._pipeline.submit(job, np.ascontiguousarray(given, dtype))
        answers: list[Answer] = []
        while self._pipeline.pending:
            answers += self._pipeline.poll(0.05)
        timed = [(t.per_snapshot_s, len(result)) for result, t in answers if t.per_snapshot_s > 0]
        mean_s = sum(s * n for s, n in timed) / sum(n for _, n in timed) if timed else float("nan")
        return Answer(
            Result.concatenate([job.blank(0, ""), *(answer.result for answer in answers)]),
            Timing(mean_s, any(answer.timing.modelled for answer in answers)),
        )

    def close(self) -> None:
        self._pipeline.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
