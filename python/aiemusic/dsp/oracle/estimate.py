"""From covariance to `Result`: channel health, which nulls are reported, and the flags."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calibration import Calibration
from ..count import EIGENVALUE_FLOOR, WEAK_CHANNEL, dead_levels, is_weak, limits
from ..geometry import Array, direction, wrap_deg
from ..model import Model
from ..result import Result, Status
from ..settings import Settings
from . import stages
from .stages import Complex, Real


def estimate(array: Array, x: ArrayLike, **options: Any) -> Result:
    """As `Music(array, **options).estimate(x)`, for x of shape (batch, elements, samples)."""
    snapshots = np.asarray(x)
    with np.errstate(invalid="ignore"):
        r = [stages.covariance(snapshot) for snapshot in snapshots]
    return estimate_covariance(array, r, snapshots.shape[-1], **options)


def estimate_covariance(
    array: Array,
    r: ArrayLike,
    num_samples: int,
    calibration: Calibration | None = None,
    **options: Any,
) -> Result:
    model = Model(array, Settings(**options), calibration)
    matrices = np.asarray(r, complex)
    shape = array.num_elements, model.max_sources, model.settings.num_bins
    result = Result.blank(len(matrices), *shape, "oracle")
    for i, matrix in enumerate(matrices):
        row = result[i : i + 1]
        row.channel_power[0] = matrix.diagonal().real
        live = matrix[np.ix_(model.channels, model.channels)]
        if not np.isfinite(live).all():
            row.status[0] = Status.NON_FINITE
        elif not live.any():
            row.status[0], row.eigenvalues[0] = Status.NO_SIGNAL, 0
        else:
            _estimate_one(model, live, num_samples, row)
    result.status |= np.uint32(Status.OFF_CALIBRATION * model.off_calibration)
    return result


def _upper_median(values: Real) -> float:
    return float(np.sort(values)[len(values) // 2])


def _estimate_one(model: Model, r: Complex, num_samples: int, row: Result) -> None:
    settings, size = model.settings, model.size
    if model.gains is not None:
        r = r / np.outer(model.gains, model.gains.conj())
    power = r.diagonal().real
    locked = np.abs(r) ** 2 > (1 - 10 * EIGENVALUE_FLOOR) * np.outer(power, power)
    duplicate = np.tril(locked, -1).any(axis=1)
    if model.decoupling is not None:
        r = model.decoupling @ r @ model.decoupling.conj().T
    r = stages.smooth(r, size)
    if model.mirror is not None:
        r = stages.forward_backward(r, model.mirror)
    values, vectors = stages.eigen(r)
    row.eigenvalues[0] = np.pad(values, (0, model.array.num_elements - size))

    # Weak and duplicated channels leave small eigenvalues that say nothing about the noise.
    # Without any noise, channels that move together are no fault.
    floor = EIGENVALUE_FLOOR * values.sum()
    independent = model.independent_samples(num_samples)
    usable = size - int(
        np.sum(r.diagonal().real <= WEAK_CHANNEL * _upper_median(r.diagonal().real))
    )
    distinct = min(usable - int(duplicate.sum()), independent)
    duplicate &= distinct >= 2 and values[distinct - 1] > floor
    usable -= int(duplicate.sum())
    values = np.maximum(values, floor)
    if isinstance(settings.num_sources, int):
        count = firm = settings.num_sources
        weak = is_weak(values[: min(usable, independent)], count, size, independent)
        row.status[0] = Status.WEAK * bool(weak)
    else:
        count, firm = stages.count_sources(
            values[: min(usable, independent)],
            settings.num_sources,
            size,
            independent,
            settings.threshold,
        )
    noise_power = float(values[min(count, usable - 1) : usable].mean())

    # A broken antenna still has its receiver's noise; an echo's standing wave looks the same.
    _, outright, at_noise = dead_levels(num_samples)
    dead = power <= outright * _upper_median(power)
    if size == len(power):
        dead |= (
            (power < at_noise * _upper_median(power)) & (power < 1.3 * noise_power) & (count > 0)
        )
    flags = dead * int(Status.DEAD_CHANNEL) | duplicate * int(Status.DUPLICATE_CHANNEL)
    row.channel_status[0, model.channels] = flags
    row.status[0] |= np.bitwise_or.reduce(flags)

    sources = _Sources(model, values, vectors, count, noise_power)
    found = sources.search()
    depth = stages.null_spectrum(sources.noise, model.steering(found))
    jitter = np.array([sources.jitter(u) for u in found]) / num_samples
    slack = dead.sum() / size
    poor = depth > np.minimum(0.25, 0.05 + 4 * jitter * (size - count) / size) + slack
    keep = np.ones(len(found), bool)
    if settings.num_sources == "auto":
        depth -= slack
        on_trial = jitter.argsort().argsort() >= firm  # the weakest have the most jitter
        needed = limits(size, independent)
        keep = depth < np.where(on_trial, needed.faint_depth[count], 0.5)
        keep |= firm == 0 and np.sum(depth < needed.joint_depth[count]) == count
        keep &= ~(poor & ~on_trial & (depth > 10 * depth[keep].min(initial=1)))
        # Two sources that share one null leave it flat, and the second of them on trial.
        flat = any(sources.steepness(u) < needed.faint_depth[count] for u in found[keep])
        firm = count if flat else firm
    row.status[0] |= Status.POOR_FIT * bool(poor[keep].any() or (firm and not keep.any()))
    row.status[0] |= Status.UNRESOLVED * bool(keep.sum() < firm)
    if not firm and not keep.any():
        sources = _Sources(model, values, vectors, 0, noise_power)
    sources.report(found[keep], jitter[keep] / model.smoothing_gain, row)


class _Sources:
    """One snapshot's subspaces, and what they say about directions."""

    def __init__(
        self, model: Model, values: Real, vectors: Complex, count: int, noise_power: float
    ) -> None:
        self.model, self.count, self.noise_power = model, count, noise_power
        self.values, self.signal, self.noise = (
            values[:count],
            vectors[:, :count],
            vectors[:, count:],
        )
        self.weighted = self.noise
        if model.settings.method == "capon":
            loaded = values + 1e-6 * values[0]
            self.weighted = vectors * np.sqrt(loaded[-1] / loaded)
        elif model.settings.method == "bartlett":
            self.weighted = vectors * np.sqrt(1 - values / values[0])

    def cost(self, u: Real) -> Real:
        return stages.null_spectrum(self.weighted, self.model.steering(u))

    def search(self) -> Real:
        if self.count == 0:
            return np.zeros((0, 3))
        if self.model.settings.method == "root":
            return stages.find_roots(self.noise, self.model, self.count)
        return stages.find_minima(self.cost, self.model, self.count)

    def jitter(self, u: Real) -> float:
        return stages.null_jitter(
            self.model.steering(u), self.signal, self.values, self.noise_power
        )

    def derivatives(self, u: Real) -> tuple[Complex, Real]:
        """Of the steering vector and of the azimuth, along each direction that is searched."""
        model = self.model
        level = max(float(np.hypot(u[0], u[1])), 1e-6)
        east = np.array([-u[1], u[0], 0]) / level
        if model.normal is None:
            moves = np.array([east, np.cross(u, east)])[: model.dims]
        else:
            ahead = max(float(u @ model.normal), 1e-3)
            moves = model.axes - np.outer(model.axes @ u, model.normal) / ahead
        change = model.steering(u + 1e-6 * moves) - model.steering(u - 1e-6 * moves)
        return change / 2e-6, moves @ east / level

    def steepness(self, u: Real) -> float:
        """A null's curvature, as a share of what it would be for a source on its own."""
        slopes = self.derivatives(u)[0]
        leaving = slopes @ self.noise.conj()
        kept = float(np.linalg.det((leaving.conj() @ leaving.T).real))
        return kept / float(np.linalg.det((slopes.conj() @ slopes.T).real))

    def spread(self, u: Real, jitter: float) -> tuple[float, bool]:
        """The azimuth's standard error in degrees, and whether an alias is within 3 of them."""
        model = self.model
        derivatives, turn = self.derivatives(u)
        spread = stages.tangent_covariance(derivatives, self.noise, jitter)
        edge = abs(u @ model.axes[0]) + 3 * np.sqrt(spread[0, 0])
        aliased = bool(model.spacing and edge > 1 / model.spacing - 1)
        return min(180.0, float(np.degrees(np.sqrt(turn @ spread @ turn)))), aliased

    def report(self, found: Real, jitter: Real, row: Result) -> None:
        model, n = self.model, len(found)
        azimuth = np.degrees(np.arctan2(found[:, 1], found[:, 0]))
        if model.normal is None or model.dims == 2:
            azimuth = wrap_deg(azimuth)
        elevation = np.degrees(np.arctan2(found[:, 2], np.hypot(found[:, 0], found[:, 1])))
        order = np.argsort(azimuth)
        row.num_sources[0] = n
        if n:
            excess = np.maximum(self.values - self.noise_power, 1e-3 * self.noise_power)
            power = stages.source_powers(model.steering(found), self.signal, excess)
            sigma, aliased = zip(*map(self.spread, found, jitter), strict=True)
            row.azimuth_deg[0, :n], row.elevation_deg[0, :n] = azimuth[order], elevation[order]
            row.power_db[0, :n] = 10 * np.log10(power[order])
            row.sigma_deg[0, :n] = np.array(sigma)[order]
            row.status[0] |= Status.AMBIGUOUS * any(aliased)
        grid_deg = model.array.grid_deg(model.settings.num_bins)
        cuts = [self.cost(direction(grid_deg, el)) for el in (elevation if n else [0.0])]
        spectrum: Real = np.min(cuts, axis=0)
        if model.settings.method == "bartlett":
            beam = np.maximum(1 - spectrum, 1e-7)
            spectrum = float(beam.min()) / beam
        row.spectrum[0] = spectrum
