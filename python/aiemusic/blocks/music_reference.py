"""MUSIC on this machine's CPU."""

from typing import Any

from ..dsp.geometry import Array
from ..stream.averaging import Averager
from .base import Buffers
from .music_base import MusicBlock


class music_reference(MusicBlock):
    """Snapshots in; out, each one's azimuths in degrees and, optionally, its spectrum in dB.

    The options are those of `MusicBlock` and `Music`.
    """

    def __init__(
        self, array: Array, num_samples: int = 128, num_sources: int | str = "auto", **options: Any
    ) -> None:
        super().__init__("music_reference", array, num_samples, num_sources, **options)
        if self.covariance_input and self.average > 1:
            raise ValueError("average works on snapshots; average covariances before this block")
        self._averager = Averager(self.music, self.average)

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        room = len(output_items[0]) if output_items else None
        batch = self.take(input_items[0][:room], output_items)
        if self.covariance_input:
            result = batch.music.estimate_covariance(batch.x, self.num_samples, batch.spectrum)
        elif self.average == 1:
            result = batch.music.estimate(batch.x, batch.spectrum)
        else:
            if batch.restart or not batch.first:
                self._averager.reset()
            self._averager.music = batch.music
            result = self._averager.estimate(batch.x, batch.spectrum)
        self.gateway.consume_each(len(batch))
        return self.emit(batch, result, output_items)
