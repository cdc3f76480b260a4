"""One covariance, decomposed, with its sources counted and its channels checked."""

import numpy as np
from numpy.typing import NDArray

from .. import count as counting
from ..criteria import CRITERIA
from ..model import Model
from ..result import Status
from . import stages
from .stages import Complex, Real


def _upper_median(values: Real) -> float:
    return float(np.sort(values)[len(values) // 2])


class Counted:
    """Of `count` sources by the settings' rule, no receiver's noise could make the `firm` ones."""

    def __init__(self, model: Model, r: Complex, num_samples: int) -> None:
        self.model, self.num_samples = model, num_samples
        self.independent = model.independent_samples(num_samples)
        self.limits = counting.limits(model.size, self.independent)
        if model.gains is not None:
            r = r / np.outer(model.gains, model.gains.conj())
        self.power = power = r.diagonal().real
        alike = 1 - counting.DUPLICATE_FLOORS * counting.EIGENVALUE_FLOOR
        duplicate = np.tril(np.abs(r) ** 2 > alike * np.outer(power, power), -1).any(axis=1)
        if model.decoupling is not None:
            r = model.decoupling @ r @ model.decoupling.conj().T
        r = stages.smooth(r, model.size)
        if model.mirror is not None:
            r = stages.forward_backward(r, model.mirror)
        self.eigenvalues, self.vectors = stages.eigen(r)
        floor = counting.EIGENVALUE_FLOOR * self.eigenvalues.sum()
        self.values = np.maximum(self.eigenvalues, floor)

        # Weak and duplicated channels leave small eigenvalues that say nothing about the noise.
        # Two channels that move together have a source, whatever their gains.
        self._levels = levels = r.diagonal().real
        apart = (1 - counting.pair_coherence(self.independent)) * np.prod(levels[:2])
        pair = model.size == 2 and self.values.prod() < apart
        usable = 2 if pair else int(np.sum(levels > model.weak_channel * _upper_median(levels)))
        distinct = min(usable - int(duplicate.sum()), self.independent)
        duplicate &= distinct >= 2 and self.values[distinct - 1] > floor  # unless noise-free
        self._usable = usable - int(duplicate.sum())
        self._count(pair)
        self.dead = self._dead()
        self.flags = self.dead * Status.DEAD_CHANNEL + duplicate * Status.DUPLICATE_CHANNEL

    def noise(self, sources: int) -> float:
        return float(self.values[min(sources, self._usable - 1) : self._usable].mean())

    def hides_overload(self, found: int) -> bool:
        """Whether the least eigenvalues may be more signals, though `found` paths fit the others.

        Either there is no floor: they fall with no step, and the rest spread further than uneven
        noise would, which spreads the channels' powers as much. Or a uniform line has a signal for
        each element but one, and so many paths fit any field of independent signals.
        """
        size, values = self.model.size, self.values
        if self.model.spacing and self.firm == size - 1 > 2:
            return bool(values[-2] < CRITERIA.overload_range * values[-1])
        graded = self.exceeds_noise and not self.firm and 0 < found < size
        return graded and values[found] - np.ptp(self._levels) > self.limits.faint[-1] * values[-1]

    def firm_in_narrow_noise(self, eighths: int) -> int:
        """How many sources are firm if the noise fills only so much of the band."""
        parts = 8 if eighths <= 1 else 4 if eighths == 2 else 2
        samples = max(self.independent // parts, 1)
        values = self.values[: min(self._usable, samples)]
        return min(self.firm, stages.count_sources(values, "auto", self.model.size, samples)[1])

    def _count(self, pair: bool) -> None:
        settings, size, samples = self.model.settings, self.model.size, self.independent
        rule, values = settings.num_sources, self.values[: min(self._usable, samples)]
        count, firm = stages.count_sources(values, "auto", size, samples)
        self.firm, self.weak = max(firm, int(pair and len(values) > 1)), False
        self.faint = int(counting.last_above(values, self.limits.faint, len(values) - 1))
        spread = values[0] > counting.spread_limit(size, samples) * values[-1]
        self.exceeds_noise = len(values) == size and bool(spread)
        if isinstance(rule, int):
            self.count, self.weak = rule, max(self.firm, self.faint) < rule < len(values)
        elif rule == "auto":
            self.count = max(count, self.firm)
        else:
            self.count = stages.count_sources(values, rule, size, samples, settings.threshold)[0]
        self.sure = self.firm if rule == "auto" else self.count

    def _dead(self) -> NDArray[np.bool_]:
        """A broken antenna still has its receiver's noise; a faded one has some signal too."""
        if self.model.array.pattern:
            return self.power <= 0
        silent, quiet, beside_source = counting.dead_levels(self.num_samples)
        if self.count and self.model.size == len(self.power):
            quiet = beside_source
        median, noise_only = _upper_median(self.power), CRITERIA.noise_only * self.noise(self.count)
        return np.asarray(self.power <= max(silent * median, min(quiet * median, noise_only)))
