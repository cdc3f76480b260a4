"""The graph's band filter and channeliser, held to the CPU's on the same samples."""

from typing import NamedTuple

import numpy as np

from ...backends.graph import GraphBackend
from ...backends.graph_band import GraphBandSelector
from ...backends.graph_bank import SUBBANDS, GraphChanneliser
from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.scene import Emitter, Scene
from ...stream.band import Band, BandSelector
from ...stream.channeliser import Channeliser
from .check import OUR_LIMITS, SNR_DB

SAMP_RATE, CARRIER_HZ = 250e6, 3e9
SAMPLE_LIMIT = 1e-4  # of the largest sample


class Comparison(NamedTuple):
    what: str
    worst: float  # infinite where the answer lacks what is due
    limit: float
    samples_per_s: float  # of each antenna, in the graph


def _scene(num_elements: int, num_emitters: int, seed: int) -> Scene:
    """Tones across the band, each from a direction of its own."""
    array = Array.ula(num_elements, 0.45, freq_hz=CARRIER_HZ)
    bands = np.linspace(2, SUBBANDS - 2, num_emitters).round() - SUBBANDS // 2 + 0.1
    emitters = [
        Emitter(azimuth_deg, SNR_DB, band * SAMP_RATE / SUBBANDS, "tone")
        for azimuth_deg, band in zip(
            np.linspace(-60, 60, num_emitters).tolist(), bands.tolist(), strict=True
        )
    ]
    return Scene(array, emitters, SAMP_RATE, seed)


def compare_band(
    backend: GraphBackend, num_elements: int, batches: int, num_samples: int, seed: int
) -> Comparison:
    """One stream, in `batches` pieces."""
    scene, band = (
        _scene(num_elements, 8, seed),
        Band(SAMP_RATE, 0.2 * SAMP_RATE, 0.1 * SAMP_RATE, "iir"),
    )
    graph, cpu = GraphBandSelector(band, backend), BandSelector(band)
    errors = []
    for batch in range(batches):
        x = scene.snapshots(1, num_samples, batch * num_samples)[0]
        got, due = graph.feed(x), cpu.feed(x)
        errors.append(np.abs(got - due).max(initial=0) / np.abs(x).max())
    worst = float(np.nan_to_num(np.max(errors), nan=np.inf))
    return Comparison("samples", worst, SAMPLE_LIMIT, batches * num_samples / graph.graph_s)


def compare_bank(
    backend: GraphBackend, num_elements: int, batches: int, num_samples: int, seed: int
) -> Comparison:
    """`batches` snapshots, sent together."""
    scene = _scene(num_elements, 16, seed)
    music, x = Music(scene.array), scene.snapshots(batches, num_samples)
    graph = GraphChanneliser(music, SAMP_RATE, endpoint=backend)
    got, due = (bank.estimate(x, False) for bank in (graph, Channeliser(music, SAMP_RATE)))
    worst = np.inf
    if np.array_equal(got.subband, due.subband) and np.array_equal(
        got.result.num_sources, due.result.num_sources
    ):
        worst = float(np.nanmax(np.abs(got.result.azimuth_deg - due.result.azimuth_deg)))
    limit = OUR_LIMITS.bearing_deg.error
    return Comparison("bearings, in degrees,", worst, limit, x[:, 0].size / graph.graph_s)


COMPARISONS = {"band": compare_band, "bank": compare_bank}
