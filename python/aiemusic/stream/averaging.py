"""A sliding mean of covariances, for signals too weak for one snapshot."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dsp.checks import whole_number
from ..dsp.music import Music
from ..dsp.result import Result

MAX_WINDOW_BYTES = 1 << 28
CHUNK_BYTES = 1 << 22


class Averager:
    """Gives each snapshot the result of the last `average` together, however they are batched.

    A non-finite or empty snapshot gets its own flagged result and joins no window. It has
    state: use one for each stream, and `reset` it at a gap or a retune. `music` may be replaced.
    """

    def __init__(self, music: Music, average: int) -> None:
        self.music = music
        matrix_bytes = 16 * music.array.num_elements**2
        self.average = whole_number("average", average, 1, MAX_WINDOW_BYTES // matrix_bytes)
        self._chunk = max(16, CHUNK_BYTES // matrix_bytes)
        # Windows are a tail of one block of `average` plus a head of the next. Nothing is ever
        # subtracted, so a jammer that has left the window leaves no rounding behind.
        size = music.array.num_elements
        self._block = np.zeros((self.average, size, size), complex)
        self._tails = np.zeros_like(self._block)
        self._head = np.zeros((size, size), complex)
        self._seen = 0

    def reset(self) -> None:
        self._tails[:] = 0
        self._seen = 0

    def estimate(self, x: ArrayLike, spectrum: bool = True) -> Result:
        """As `Music.estimate`. Every call needs the same number of samples."""
        snapshots = self.music.snapshots(x)
        if self.average == 1 or not len(snapshots):
            return self.music.estimate(snapshots, spectrum)
        result = self.music.blank(len(snapshots), spectrum)
        for start in range(0, len(snapshots), self._chunk):
            r, members = self.windows(snapshots[start : start + self._chunk])
            for count in np.unique(members):
                rows = np.flatnonzero(members == count)
                samples = int(count) * (snapshots.shape[2] - self.music.delay_span)
                result[start + rows] = self.music.aligned.estimate_covariance(
                    r[rows], samples, spectrum
                )
        return result

    def windows(self, x: ArrayLike) -> tuple[NDArray[np.complex128], NDArray[np.int64]]:
        """Each snapshot's mean covariance, and how many snapshots are in it."""
        r = self.music.covariance(x)
        power = np.einsum("bii->bi", r).real[:, self.music.channels].sum(axis=1)
        good = np.isfinite(power) & (power > 0)
        members = np.ones(len(r), np.int64)
        members[good] = np.minimum(self._seen + 1 + np.arange(good.sum()), self.average)
        r[good] = self._window_sums(r[good]) * (1 / members[good, None, None])
        return r, members

    def _window_sums(self, r: NDArray[np.complex128]) -> NDArray[np.complex128]:
        sums, done = np.empty_like(r), 0
        while done < len(r):
            at = self._seen % self.average
            part = r[done : done + self.average - at]
            heads = np.cumsum(part, axis=0) + (self._head if at else 0)
            sums[done : done + len(part)] = heads + self._tails[at : at + len(part)]
            self._block[at : at + len(part)], self._head = part, heads[-1]
            self._seen += len(part)
            done += len(part)
            if self._seen % self.average == 0:
                self._tails[:-1] = np.cumsum(self._block[:0:-1], axis=0)[::-1]
        return sums
