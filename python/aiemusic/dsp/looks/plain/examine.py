"""The search for ghosts, as lib/looks/glance-inl.h, rails-inl.h and ghosts-inl.h do it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...geometry import direction
from ...result import Result, Status
from ..antennas import Antennas, Real, Reason
from ..limits import LIMITS

Complex = NDArray[np.complex128]
DECLIP_ROUNDS, DECLIP_SWEEPS, LOAD_FALL, OVER_RELAXATION = 24, 3, 0.45, 1.6


def reasons_for(antennas: Antennas, x: Complex, row: Result) -> int:
    """Rails and constants are always looked for; images and narrow noise, where they may show."""
    count, size = int(row.num_sources[0]), len(antennas.channels)
    if not count:
        return Reason.RAILS
    values, flags = row.eigenvalues[0, :size], row.source_status[0, :count]
    root = min(0.9, np.sqrt(size / x.shape[1]))
    uneven = values > LIMITS.noise_spread * ((1 + root) / (1 - root)) ** 2 * values[-1]
    u = antennas.seen(direction(row.azimuth_deg[0, :count], row.elevation_deg[0, :count]))
    power = 10 ** (row.power_db[0, :count].astype(float) / 10)
    mirrored = np.linalg.norm(u[:, None] + u, axis=-1) < 0.5 / antennas.aperture
    misfit = (flags & int(Status.ECHO | Status.POOR_FIT) > 0) | antennas.fits_anything
    misfit |= count == 2 and size <= 2 * count
    image = (power[:, None] < LIMITS.ghost_share * power) & (
        mirrored | (misfit & uneven[1])[:, None]
    )
    poor, echoes = row.status[0] & int(Status.POOR_FIT), (flags & int(Status.ECHO)).any()
    narrow = poor or count + 2 > size or uneven[count] or (echoes and uneven[1])
    reasons = Reason.RAILS | Reason.CONSTANT | Reason.IMAGE * bool(image.any())
    return reasons | Reason.NARROW * bool(narrow) | Reason.MISFIT * bool(poor)


def examine(antennas: Antennas, x: Complex, reasons: int, finding: Any) -> Complex:
    """Fills in the finding for one snapshot (channels, samples), and returns it mended."""
    size, length = x.shape
    real, energy = ~x.imag.any(axis=1), np.sum(np.abs(x) ** 2, axis=1)
    halved = real & (energy > 0) & (energy < LIMITS.half_power * energy.max())
    finding["no_q"] = real.all() or (halved.any() and length >= 2 * size)
    if finding["no_q"]:
        return x
    x = np.ascontiguousarray(x)
    on_rail = _on_rails(x.view(float))
    finding["clipped"] = on_rail.mean()
    if length < 2 * size:
        return x
    if on_rail.any():
        finding["mended"] = True
        spoilt = on_rail.reshape(size, length, 2).any(axis=(0, 2))
        narrow_band = antennas.band * antennas.aperture < LIMITS.blanked_delay
        if narrow_band and spoilt.mean() <= LIMITS.blanked_share:
            x = x * ~spoilt * np.linalg.norm(x) / np.linalg.norm(x * ~spoilt)
        else:
            x = _declipped(x, on_rail)
    if length < LIMITS.timed_samples:
        reasons &= Reason.IMAGE
    waves = _take_apart(x, False)[0]
    if reasons & Reason.NARROW:
        finding["step"] = _noise_step(waves, size, bool(reasons & Reason.MISFIT))
    if reasons & Reason.IMAGE and finding["step"] == 1:
        waves, images, ghosts = _take_apart(x, True)
        finding["tonal"] = any(_lag(ghost) > LIMITS.tonal_lag * length for ghost in ghosts)
        x, finding["mended"] = x - images, finding["mended"] or images.any()
        finding["real"] = (
            1 - abs(waves[0] @ waves[0] / _energy(waves[0])) ** 2 < LIMITS.proper_share
        )
    constant = sum(abs(wave.sum()) ** 2 / _energy(wave) for wave in waves)
    finding["constant"] = reasons & Reason.CONSTANT and constant > max(
        LIMITS.constant_share * length, size
    )
    return x


def _energy(x: Complex) -> float:
    return float(np.vdot(x, x).real)


def _pile(values: Real) -> tuple[int, int, bool]:
    """How many lie at the peak, how many at the next value, and whether that is near the peak."""
    peak, rounding = values.max(), 1 - 1e-5
    below = np.max(values * (values < peak * rounding), initial=0)
    if peak <= 0 or np.sum(values == peak) < 2:
        return 0, 0, False
    at_next = np.sum((values <= below) & (values >= below * rounding))
    return int(np.sum(values == peak)), int(at_next), bool(below > LIMITS.rail_near * peak)


def _on_rails(values: Real) -> NDArray[np.bool_]:
    """values: (channels, 2 x samples), I and Q in turn."""
    on_rail, piles = np.abs(values) == np.abs(values).max(), []
    for m, part, sign in np.ndindex(len(values), 2, 2):
        side = values[m, part::2] * (-1) ** sign
        piles.append(_pile(side))
        on_rail[m, part::2] |= (side == side.max()) & (piles[-1][0] > 0)
    tests = (_pile(np.abs(values)), LIMITS.rail_ties / 2), (np.sum(piles, 0), LIMITS.rail_ties)
    piled = any(p[2] and p[0] >= 2 * p[1] + ties for p, ties in tests)
    return np.asarray(on_rail & (piled or _is_cut(values)))


def _is_cut(values: Real) -> bool:
    """Whether a few peaks fall short of what the other channels predict for them."""
    x, peaks = values.view(complex), np.abs(values) == np.abs(values).max()
    if peaks.sum() > LIMITS.rail_ties or x.shape[1] < 2 * len(x):
        return False
    r = x @ x.conj().T
    errors = np.linalg.solve(r + 1e-6 * r.real.max() * np.eye(len(x)), x).copy().view(float)
    cut = np.sum(errors**2 * (peaks & (errors * values < 0)), axis=1)
    return bool((cut > (LIMITS.cut_share + 4 / x.shape[1]) * np.sum(errors**2, axis=1)).any())


def _declipped(x: Complex, on_rail: NDArray[np.bool_]) -> Complex:
    """Coordinate descent on x^H (R + load)^-1 x, over the clipped values, beyond their rails."""
    x, identity = x.copy(), np.eye(len(x))
    values, power = x.view(float), _energy(x) / len(x)
    low = np.where(on_rail & (values < 0), -np.inf, values)
    high = np.where(on_rail & (values > 0), np.inf, values)
    for load in on_rail.mean() * power * LOAD_FALL ** np.arange(DECLIP_ROUNDS):
        r = x @ x.conj().T
        noise = len(x) / np.trace(np.linalg.inv(r + 1e-6 * power * identity)).real
        inverse = np.linalg.inv(r + max(load, 2 * noise) * identity)
        for m in list(range(len(x))) * DECLIP_SWEEPS:
            error = (inverse[m] @ x / inverse[m, m].real).view(float)
            values[m] = np.clip(values[m] - OVER_RELAXATION * error, low[m], high[m])
    return x


def _take_apart(x: Complex, seek_images: bool) -> tuple[list[Complex], Complex, list[Complex]]:
    """Orthogonal waveforms, strongest first; the part of x that is images; and those."""
    waves: list[Complex] = []
    ghosts: list[Complex] = []
    pending: list[tuple[Complex, float]] = []  # conjugates, and the energy left at their parents
    unused = np.ones(len(x), bool)

    def beyond(y: Complex) -> Complex:
        span = np.linalg.qr(np.reshape(waves + ghosts, (-1, x.shape[1])).T)[0].T
        return y - y @ span.conj().T @ span

    while unused.any() and (total := _energy(rest := beyond(x) * unused[:, None])):
        for i, (whole, parent) in enumerate(pending):
            part = beyond(whole)
            proper = _energy(part) >= LIMITS.proper_share * _energy(whole)
            needed = (LIMITS.ghost_explains + 4 / x.shape[1]) * total * _energy(part)
            if (
                proper
                and total <= LIMITS.ghost_share * parent
                and _energy(rest @ part.conj()) > needed
            ):
                ghosts.append(pending.pop(i)[0])
                parents = list(waves)  # later ones take no part in the images' strengths
                break
        else:
            pivot = np.argmax(np.linalg.norm(rest, axis=1))
            unused[pivot] = False
            waves.append(rest[pivot])
            if seek_images and len(waves) <= (len(x) + 1) // 2:
                pending.append((rest[pivot].conj(), total))
    if not ghosts:
        return waves, np.zeros_like(x), ghosts
    basis = np.array(ghosts + parents)
    scale = np.linalg.norm(basis, axis=1)
    strengths = (x @ np.linalg.pinv(basis / scale[:, None]) / scale)[:, : len(ghosts)]
    # The first waveform holds its own channel's image, which like mixers give away.
    response = x @ waves[0].conj() / _energy(waves[0])
    gap = response.conj() - response
    for k in np.flatnonzero((np.array(ghosts) == waves[0].conj()).all(axis=1)):
        own = np.vdot(gap, strengths[:, k]) / (_energy(gap) + len(x) * LIMITS.ghost_share)
        strengths[:, k] += own * response
    return waves, strengths @ np.array(ghosts), ghosts


def _lag(wave: Complex) -> int:
    """The first lag, of a ladder, at which a waveform is less than half like itself."""
    lag = 1
    while lag < len(wave) and abs(np.vdot(wave[:-lag], wave[lag:])) >= _energy(wave) / 2:
        lag += 1 + lag // 8
    return lag


def _noise_step(waves: list[Complex], size: int, misfit: bool) -> int:
    if not misfit and len(waves) < size:
        return 1
    rows, rounding = int(LIMITS.narrow_rows), LIMITS.rounding * _energy(waves[0])
    last = rows if misfit else max(2 * rows, sum(_energy(wave) >= rounding for wave in waves))
    lags, length = [_lag(wave) for wave in waves[:last]], len(waves[0])
    if len(lags) < 2 or lags[-1] < LIMITS.narrow_lag:
        return 1
    valid = [lag for k, lag in enumerate(lags, 1) if lag * k < LIMITS.narrow_valid * length]
    return min(length, int(LIMITS.narrow_step * max(valid, default=lags[0])))
