"""Moving sources, and how far the answers for them may lie from the oracle's."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Timing
from ...backends.job import Job
from ...dsp import oracle
from ...dsp.scene import Emitter, Scene
from ...link.client import Client

Real = NDArray[np.float64]
SNR_DB = 20.0
SWEEP_SNAPSHOTS = 1024  # from one side to the other
REACH = 0.9  # the largest sin(azimuth), unless the sources need more room


class Limit(NamedTuple):
    error: float
    share: float = 0.0  # of the snapshots, that may lie beyond it

    def beyond(self, errors: Real) -> NDArray[np.bool_]:
        return ~(errors <= self.error)

    def holds(self, errors: Real) -> bool:
        return bool(self.beyond(errors).sum() <= self.share * len(errors))


class Limits(NamedTuple):
    bearing_deg: Limit
    spectrum: Limit  # of 0 to 1


OUR_LIMITS = Limits(Limit(0.02), Limit(2e-4))
# AMD's Jacobi rotation loses digits. In a float32 model of it, a bin is off by 0.1 of 8 in up to an
# eighth of the snapshots, and one detection in a hundred is lost. Its bins are 0.7 degrees wide.
AMD_LIMITS = Limits(Limit(0.7, 0.02), Limit(0.1 / 8, 0.2))


def moving_sources(job: Job, count: int, seed: int) -> Scene:
    """They sweep side by side, a beamwidth or more apart. Time is in snapshots."""
    gap = max(min(0.6, 1.5 / max(1, count - 1)), 2 / job.array.num_elements)
    sines = gap * (np.arange(count) - (count - 1) / 2)
    swing = max(REACH - sines[-1], gap / 4)
    emitters = [
        Emitter(low, SNR_DB, rate_deg_s=(high - low) / SWEEP_SNAPSHOTS, limits_deg=(low, high))
        for low, high in np.degrees(np.arcsin(sines[:, None] + [-swing, swing])).tolist()
    ]
    return Scene(job.array, emitters, job.num_samples, seed)


@dataclass(frozen=True)
class Outcome:
    """A row for each snapshot. An error is infinite where the answer lacks what is due."""

    true_deg: Real
    found_deg: Real
    bearing_error_deg: Real
    spectrum_error: Real
    worst_spectra: Real  # (2, num_bins): as returned and by the oracle, where they differ most
    backend: str
    timing: Timing
    round_trip_s: float

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        rows = "true_deg", "found_deg", "bearing_error_deg", "spectrum_error"
        times_s = [p.timing.per_snapshot_s for p in parts if p.timing.per_snapshot_s > 0]
        return cls(
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in rows},
            worst_spectra=max(parts, key=lambda p: p.spectrum_error.max()).worst_spectra,
            backend=", ".join(sorted({p.backend for p in parts})),
            timing=Timing(
                float(np.median(times_s or [np.nan])), any(p.timing.modelled for p in parts)
            ),
            round_trip_s=sum(p.round_trip_s for p in parts),
        )

    def wrong(self, limits: Limits) -> NDArray[np.bool_]:
        bearings = limits.bearing_deg.beyond(self.bearing_error_deg)
        return bearings | limits.spectrum.beyond(self.spectrum_error)

    def passes(self, limits: Limits) -> bool:
        bearings = limits.bearing_deg.holds(self.bearing_error_deg)
        return bearings and limits.spectrum.holds(self.spectrum_error)

    @property
    def time_text(self) -> str:
        if not self.timing.per_snapshot_s > 0:
            return "time per snapshot not given"
        return f"{1e9 * self.timing.per_snapshot_s:,.0f} ns per snapshot, {self.timing.label}"


def check_batch(client: Client, scene: Scene, first: int, count: int) -> Outcome:
    job = client.job
    x = scene.snapshots(count, job.num_samples, first * job.num_samples)
    began_s = time.perf_counter()
    result, timing = client.estimate(x)
    round_trip_s = time.perf_counter() - began_s
    due = oracle.estimate(job.array, x, **asdict(job.settings))

    neither = np.isnan(result.azimuth_deg) & np.isnan(due.azimuth_deg)
    spectrum_error = _worst(result.spectrum - due.spectrum)
    worst = spectrum_error.argmax()
    return Outcome(
        true_deg=scene.azimuth_deg((first + np.arange(count) + 0.5) * job.num_samples),
        found_deg=result.azimuth_deg.astype(float),
        bearing_error_deg=_worst(np.where(neither, 0, result.azimuth_deg - due.azimuth_deg)),
        spectrum_error=spectrum_error,
        worst_spectra=np.array([result.spectrum[worst], due.spectrum[worst]], float),
        backend=", ".join(np.unique(result.backend)),
        timing=timing,
        round_trip_s=round_trip_s,
    )


def _worst(differences: NDArray[np.floating]) -> Real:
    return np.where(np.isnan(differences), np.inf, np.abs(differences)).max(axis=1).astype(float)
