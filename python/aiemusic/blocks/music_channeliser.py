"""MUSIC in every occupied sub-band."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ..dsp.checks import finite
from ..dsp.geometry import Array
from ..dsp.music import Music
from ..stream.channeliser import Channeliser
from ..stream.report import Report
from .base import Buffers
from .music_base import MusicBlock

CACHED_TUNINGS = 32


class music_channeliser(MusicBlock):
    """As `music_reference`, but output 0 holds `max_sources` azimuths for each sub-band.

    Output 1 is the highest of the occupied sub-bands' spectra. Reports have a row for each.
    """

    def __init__(
        self,
        array: Array,
        num_samples: int = 8192,
        num_sources: int | str = "auto",
        *,
        num_subbands: int = 64,
        min_snr_db: float = 0.0,
        **options: Any,
    ) -> None:
        # The rate may come with the stream; any will do to check the rest.
        trial = Channeliser(Music(Array.ula(2)), 1.0, num_subbands, min_snr_db)
        self.num_subbands = self.rows_per_item = trial.num_subbands
        self._min_snr_db = trial.min_snr_db
        super().__init__("music_channeliser", array, num_samples, num_sources, **options)
        trial.num_frames(self.num_samples)
        if self.covariance_input or self.average > 1:
            raise ValueError(
                "the channeliser takes neither covariances nor average; use longer snapshots"
            )
        self._channeliser = lru_cache(CACHED_TUNINGS)(Channeliser)

    def set_min_snr_db(self, min_snr_db: float) -> None:
        self._min_snr_db = finite("min_snr_db", min_snr_db, 300)

    def general_work(self, input_items: Buffers, output_items: Buffers) -> int:
        room = len(output_items[0]) if output_items else None
        batch = self.take(input_items[0][:room], output_items)
        if math.isnan(batch.samp_rate):
            raise ValueError("the stream has no rx_rate tag, so samp_rate must be given")
        bank = self._channeliser(batch.music, batch.samp_rate, self.num_subbands, self._min_snr_db)
        result, rows, subband, offset_hz = bank.estimate(batch.x, batch.spectrum)
        result, count = result.with_width(self.max_sources), len(batch)
        self.gateway.consume_each(count)
        if output_items:
            azimuth_deg = output_items[0][:count].reshape(count, self.num_subbands, -1)
            azimuth_deg[:] = np.nan
            azimuth_deg[rows, subband] = result.azimuth_deg
        if len(output_items) > 1:
            firsts = np.searchsorted(rows, np.arange(count))
            output_items[1][:count] = np.maximum.reduceat(result.spectrum_db, firsts)
        self.pass_tags(batch, len(output_items))
        self.log_faults(result, batch.music)
        if self.has_audience:
            report = Report(
                result,
                batch.first + rows,
                batch.sample_index[rows],
                batch.time_s[rows],
                np.nan_to_num(batch.freq_hz) + offset_hz,
                batch.width_s[rows],
            )
            self.report(report, batch.music, bank.num_frames(self.num_samples), batch.samp_rate)
        return count
