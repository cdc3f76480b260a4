"""Focusing, as lib/looks/focus-inl.h and paths-inl.h do it, without their short cuts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..antennas import Antennas, Real
from ..kernels import Focusing
from ..limits import LIMITS

Complex = NDArray[np.complex128]
MAX_STEPS, MAX_GAIN_STEPS = 20, 4
SCAN_GROUP = 8  # the scan takes the strongest of this many bins


def focus(
    antennas: Antennas, x: Complex, how: Focusing, paths: NDArray[Any]
) -> tuple[Complex, bool]:
    """One snapshot (channels, samples) focused, and whether it lay at the edge. Fills `paths`."""
    length = x.shape[1]
    size = max(64, 1 << (length - 1).bit_length())
    f, t = np.fft.fftfreq(size).astype(float), np.arange(size) + 0.5
    inside = np.minimum(t, length - t)
    window = _fade(inside / how.ramp)
    bins = np.fft.fft(x * window[:length], size).T
    energy = np.sum(np.abs(bins) ** 2, axis=1)
    taper = _fade((0.5 - np.abs(f)) / how.edge)
    at_edge = bool(energy @ taper**2 < energy.sum() / 2)
    if at_edge:
        taper = _fade((0.5 - np.abs(f)) / min(how.edge, LIMITS.narrow_edge))
    restore = np.sqrt(energy.sum() / (energy @ taper**2))
    on_time = np.exp(2j * np.pi * np.outer(f, antennas.skews))
    fit = _Fit(antennas, f, bins * on_time / antennas.gains * (restore * taper)[:, None], length)
    leak = how.leak * fit.energy
    fit.extend(how.max_paths, leak)
    if how.careful and len(fit.u):
        ends = _fade((0.85 * how.guard - inside) / (0.25 * how.guard))
        fit.bins = fit.bins - np.fft.fft(np.fft.ifft(fit.residual.T) * ends).T
        fit.descend()
        fit.extend(how.max_paths, leak * LIMITS.cleared_leak)
    _describe(fit, size * window @ window, paths[: len(fit.u)])
    focused = fit.residual + fit.signals @ fit.steering(np.zeros(1), fit.u)[0].T
    return np.fft.ifft((focused * antennas.gains).T)[:, how.guard : length - how.guard], at_edge


def _fade(t: Real) -> Real:
    return np.sin(np.pi / 2 * np.clip(t, 0, 1)) ** 2


class _Fit:
    """Minimises the sum over bins of |x(f) - A(f) s(f)|^2, by the directions `u`."""

    def __init__(self, antennas: Antennas, f: Real, bins: Complex, num_samples: int) -> None:
        self.antennas, self.f, self.bins, self.num_samples = antennas, f, bins, num_samples
        self.gains = np.ones(bins.shape[1], complex)
        self.u: Real = np.zeros((0, 3))
        self.evidence: list[float] = []
        self.descend()

    def steering(self, f: Real, u: Real) -> Complex:
        """Shape (frequencies, channels, directions)."""
        turns = np.multiply.outer(1 + self.antennas.band * f, self.antennas.positions @ u.T)
        return self.gains[:, None] * np.exp(2j * np.pi * turns)

    def extend(self, max_paths: int, leak: float) -> None:
        """Adds paths, up to one that may be noise or the leak of another."""
        gain_steps = 0
        while len(self.u) < max_paths:
            kept, before, spare = self.u, self.energy, len(self.gains) - len(self.u)
            best, share = self._scan()
            by_noise = (1 + LIMITS.scan_sigmas / np.sqrt(self.num_samples // SCAN_GROUP)) / spare
            worth_a_fit = share > min(LIMITS.scan_share, by_noise)
            beside = (np.linalg.norm(kept - best, axis=1) * self.antennas.aperture < 1).any()
            if worth_a_fit and beside and (share - 1 / spare) * before < leak:
                break
            unclear = len(kept) and share < LIMITS.clear_share and gain_steps < MAX_GAIN_STEPS
            if unclear and self._refit_gains(share - 1 / spare):
                gain_steps += 1
                continue
            if not worth_a_fit:
                break
            self.u = np.r_[kept, best[None]]
            self.descend()
            evidence = (before - self.energy) * (spare - 1) / self.energy
            if not evidence > 1 + LIMITS.path_sigmas / np.sqrt(self.num_samples):
                self.u = kept
                self.descend()
                break
            self.evidence.append(evidence)

    def descend(self) -> None:
        """Gauss-Newton steps, each no longer than a third of a beam."""
        antennas = self.antennas
        for steps_left in range(MAX_STEPS, -1, -1):
            a = self.steering(self.f, self.u)
            adjoint = a.conj().swapaxes(1, 2)
            ridge = LIMITS.ridge * np.sum(np.abs(self.gains) ** 2) * np.eye(len(self.u))
            inverse = np.linalg.inv(adjoint @ a + ridge) @ adjoint
            self.signals: Complex = (inverse @ self.bins[..., None])[..., 0]
            self.residual: Complex = self.bins - (a @ self.signals[..., None])[..., 0]
            self.energy = float(np.sum(np.abs(self.residual) ** 2))
            if not len(self.u):
                return
            tangents = self._tangents()
            turns = np.multiply.outer(1 + antennas.band * self.f, antennas.positions @ tangents.T)
            slopes = 2j * np.pi * turns * np.repeat(a * self.signals[:, None], antennas.dims, 2)
            slopes = (slopes - a @ (inverse @ slopes)).reshape(-1, len(tangents))
            hessian = (slopes.conj().T @ slopes).real
            self.spread = np.linalg.inv(hessian + LIMITS.ridge * np.diag(hessian.diagonal()))
            gradient = (slopes.conj().T @ self.residual.ravel()).real
            step = self.spread @ gradient
            if not steps_left or step @ gradient < LIMITS.settled**2 * self.energy:
                return
            step /= max(1, 3 * np.abs(step).max() * antennas.aperture)
            self.u = self.u + (step[:, None] * tangents).reshape(len(self.u), -1, 3).sum(axis=1)
            if not len(antennas.axes):
                self.u = self.u / np.linalg.norm(self.u, axis=1, keepdims=True)

    def _tangents(self) -> Real:
        """Shape (paths x dims, 3)."""
        if len(self.antennas.axes):
            return np.tile(self.antennas.axes, (len(self.u), 1))
        east = np.cross([0, 0, 1], self.u)
        east /= np.maximum(np.linalg.norm(east, axis=1, keepdims=True), 1e-6)
        return np.stack([east, np.cross(self.u, east)], 1)[:, : self.antennas.dims].reshape(-1, 3)

    def _scan(self) -> tuple[Real, float]:
        """The direction that explains most of the residual's strongest bins, and that share."""
        energy = np.sum(np.abs(self.residual) ** 2, axis=1)
        picked = energy.reshape(-1, SCAN_GROUP).argmax(axis=1) + np.arange(
            0, len(energy), SCAN_GROUP
        )
        scores, visible = np.zeros((2, len(self.antennas.grid)))
        norm = np.sum(np.abs(self.gains) ** 2)
        for i in picked:
            a, span = (self.steering(self.f[i : i + 1], u)[0] for u in (self.antennas.grid, self.u))
            scores += np.abs(self.residual[i] @ a.conj()) ** 2
            hidden = np.sum(np.abs(np.linalg.qr(span)[0].conj().T @ a) ** 2, axis=0)
            visible += energy[i] * np.maximum(norm - hidden, LIMITS.least_visible * norm)
        best = np.argmax(scores / visible * self.antennas.preference)
        return self.antennas.grid[best], float(scores[best] / visible[best])

    def _refit_gains(self, by_path: float) -> bool:
        model = self.bins - self.residual
        energy = np.sum(np.abs(model) ** 2, axis=0)
        changes = np.sum(self.residual * model.conj(), axis=0) / energy
        needed = max(LIMITS.gain_advantage * by_path, LIMITS.gain_share) + 4 / self.num_samples
        if not np.abs(changes) ** 2 @ energy > needed * self.energy:
            return False
        self.gains = self.gains * (1 + changes)
        self.descend()
        return True


def _describe(fit: _Fit, unit_energy: float, paths: NDArray[Any]) -> None:
    if not len(paths):
        return
    power = np.abs(fit.signals) ** 2
    energy = power.sum(axis=0)
    centre = fit.f @ power / energy
    noise = fit.energy / (fit.num_samples * (len(fit.gains) - len(paths)))
    paths["u"], paths["evidence"], paths["centre"] = fit.u, fit.evidence, centre
    paths["power_db"] = 10 * np.log10(energy / unit_energy)
    paths["variance"] = fit.spread.diagonal()[:: fit.antennas.dims] * noise / 2
    paths["width"] = np.sqrt(np.maximum(fit.f**2 @ power / energy - centre**2, 0))
    lags = np.fft.ifft(
        fit.signals[:, :, None] * fit.signals[:, None].conj(), axis=0, norm="forward"
    )
    coherence = np.max(np.abs(lags) ** 2, axis=0) / np.outer(energy, energy)
    paths["coherence"] = np.max(coherence * (energy > energy[:, None]), axis=1)
