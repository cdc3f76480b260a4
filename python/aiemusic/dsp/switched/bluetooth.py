"""The IQ samples that a Bluetooth receiver reports of a constant tone extension (CTE)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..checks import whole_number
from .switch import Samples, visited

GUARD_US, REFERENCE_US = 4, 8
LEAST_US, MOST_US, UNIT_US = 16, 160, 8
SEARCH_POINTS = 4096  # over the 1 MHz that the samples tell apart
MIN_SHARE = 0.5  # of a report's power, that one tone must explain
LOG_ODDS = 7.0  # of that tone against any other


class ToneExtension:
    """A preset in place of a `Switch`, for a stream of whole IQ reports, end to end.

    A report has a sample for each microsecond of the reference period, on the pattern's first
    antenna. Then come switch and sample slots by turns, with a sample on each next antenna.

    Args:
        pattern: As for a `Switch`.
        slot_us: 1 or 2.
        cte_us: The extension's length, from 16 to 160 in steps of 8.
    """

    num_channels = 1

    def __init__(
        self, pattern: int | Sequence[int], slot_us: int = 1, cte_us: int = MOST_US
    ) -> None:
        visits, pair_us = visited(pattern), 2 * whole_number("slot_us", slot_us, 1, 2)
        if whole_number("cte_us", cte_us, LEAST_US, MOST_US) % UNIT_US:
            raise ValueError(f"cte_us must be a multiple of {UNIT_US}, got {cte_us}")
        slots = 1 + np.arange((cte_us - GUARD_US - REFERENCE_US) // pair_us)
        self._times_us = np.r_[np.arange(REFERENCE_US), REFERENCE_US - 1 + pair_us * slots]
        antennas = visits[np.r_[np.zeros(REFERENCE_US, int), slots % len(visits)]]
        self.num_elements, self.block_samples = int(visits.max()) + 1, len(antennas)
        self._owns = antennas == np.arange(self.num_elements)[:, None]
        self.num_samples = int(self._owns.sum(axis=1).min())
        if not self.num_samples:
            raise ValueError(f"{len(slots)} sample slots do not reach every antenna of the pattern")
        self._picks = np.array([np.flatnonzero(own)[-self.num_samples :] for own in self._owns])

    def snapshots(self, reports: Samples) -> Samples:
        """(count, block_samples) to (count, num_elements, num_samples); zeros for no clear tone."""
        from scipy import fft  # slow to import

        # The tone's frequency is that at which each antenna's samples add up best.
        spaced = np.zeros((len(reports), self.num_elements, SEARCH_POINTS), np.complex64)
        spaced[..., self._times_us] = (
            reports[:, None] * self._owns / np.sqrt(self._owns.sum(1))[:, None]
        )
        power = np.sum(np.abs(fft.fft(spaced, overwrite_x=True)) ** 2, axis=1)
        turns = power.argmax(axis=1)[:, None] / SEARCH_POINTS
        still = reports * np.exp(-2j * np.pi * turns * self._times_us)
        # The tone is moved off 0 Hz, where DC offsets lie.
        x = still[:, self._picks] * 1j ** np.arange(self.num_samples)
        # Only the reference period tells it from its aliases, a pattern's rate apart. Each of those
        # would give another bearing.
        is_peak = (power > np.roll(power, 1, axis=1)) & (power >= np.roll(power, -1, axis=1))
        alias, best = np.partition(power * is_peak, -2)[:, -2:].T
        total = np.sum(np.abs(reports) ** 2, axis=1)
        noise = (total - best) / (self.block_samples - self.num_elements)
        x[(best < MIN_SHARE * total) | (best - alias < LOG_ODDS * noise)] = 0
        return np.asarray(x, np.complex64)
