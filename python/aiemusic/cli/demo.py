"""Two moving emitters, through the framer into the offload and the reference block."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..blocks.aie_music_offload import aie_music_offload
from ..blocks.array_source import array_source
from ..blocks.music_reference import music_reference
from ..blocks.runner import run as run_flowgraph
from ..blocks.snapshot_framer import snapshot_framer
from ..dsp.geometry import Array
from ..dsp.native import simd_target
from ..dsp.result import Result
from ..dsp.scene import Emitter
from ..stream.report import Report
from .values import check_plot_path, positive_number

# isort: split
# After our blocks, which explain a missing GNU Radio.
from gnuradio import blocks, gr

ARRAY = Array.ula(8, freq_hz=915e6)
SAMP_RATE, NUM_SAMPLES, NUM_SNAPSHOTS = 64e3, 128, 2000
EMITTERS = (
    Emitter(-50, 10, waveform="bpsk", rate_deg_s=30, limits_deg=(-55, 5)),
    Emitter(50, 5, waveform="chirp", rate_deg_s=-15, limits_deg=(15, 55)),
)
MAX_RMS_DEG, MAX_ERROR_DEG = 0.25, 1.5
BACKENDS = {
    "emulator": "AI Engine graph, emulated on this host",
    "cpu": "CPU core, behind a server",
    "xrt": "AI Engine graph, through XRT",
    "amd": "AMD's design",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--endpoint",
        default="emulator",
        help="where to offload to: emulator (the default), cpu, tcp://HOST:PORT or amd://HOST:PORT",
    )
    parser.add_argument("--keys", help="the folder of keys for a server that needs them")
    parser.add_argument(
        "--timeout-s", type=positive_number, default=20.0, help="how long to wait for an answer"
    )
    parser.add_argument(
        "--plot", type=Path, default="aiemusic-demo.png", help="the picture (%(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    check_plot_path(args.plot)
    print(
        f"Two moving emitters, {ARRAY.num_elements} antennas, "
        f"{NUM_SNAPSHOTS} snapshots of {NUM_SAMPLES} samples.\nSIMD target: {simd_target()}\n"
    )
    truth_deg, results = find_bearings(args)
    places = {
        "offload": " and ".join(BACKENDS.get(b, b) for b in np.unique(results["offload"].backend)),
        "reference": "CPU core",
    }
    print(f"{'path':<10} {'RMS error':>10} {'worst':>9} {'missed':>7}  computed by")
    wrong = []
    for name, result in results.items():
        rms_deg, worst_deg, missed = errors(result.azimuth_deg, truth_deg)
        print(f"{name:<10} {rms_deg:6.3f} deg {worst_deg:5.2f} deg {missed:7d}  {places[name]}")
        if missed or not (rms_deg <= MAX_RMS_DEG and worst_deg <= MAX_ERROR_DEG):
            wrong.append(name)
    if "emulator" in results["offload"].backend:
        print("\nThe AI Engine design has not been compiled by Vitis or run on a board.")
    plot(truth_deg, results, places).savefig(args.plot, dpi=110)
    print(f"Saved {args.plot}")
    if wrong:
        raise RuntimeError(
            f"wrong bearings from the {' and the '.join(wrong)} block: the limits are "
            f"{MAX_RMS_DEG} deg RMS, {MAX_ERROR_DEG} deg at worst, and none missed"
        )
    return 0


def find_bearings(args: argparse.Namespace) -> tuple[NDArray[np.float64], dict[str, Result]]:
    """The true azimuths in the middle of each snapshot, ascending, and each path's results."""
    top, count = gr.top_block(), len(EMITTERS)
    source = array_source(ARRAY, EMITTERS, SAMP_RATE, length=NUM_SNAPSHOTS * NUM_SAMPLES)
    framer = snapshot_framer(ARRAY.num_elements, NUM_SAMPLES)
    for port in range(ARRAY.num_elements):
        top.connect((source, port), (framer, port))
    paths = {
        "offload": aie_music_offload(
            ARRAY, NUM_SAMPLES, count, args.endpoint, "stop", args.timeout_s, keys=args.keys
        ),
        "reference": music_reference(ARRAY, NUM_SAMPLES, count),
    }
    reports: dict[str, list[Report]] = {name: [] for name in paths}
    for name, block in paths.items():
        top.connect(framer, block, blocks.null_sink(gr.sizeof_float * count))
        block.subscribe(reports[name].append)
    run_flowgraph(top)
    truth_deg = source.true_azimuth_deg((np.arange(NUM_SNAPSHOTS) + 0.5) * NUM_SAMPLES)
    results = {n: Result.concatenate([r.result for r in parts]) for n, parts in reports.items()}
    return np.sort(truth_deg), results


def errors(
    found_deg: NDArray[np.float32], truth_deg: NDArray[np.float64]
) -> tuple[float, float, int]:
    """The RMS and the worst error in degrees, and how many bearings are missing."""
    error = np.abs(found_deg - truth_deg[: len(found_deg)])
    error = error[np.isfinite(error)]
    if not error.size:
        return np.nan, np.nan, truth_deg.size
    return float(np.sqrt(np.mean(error**2))), float(error.max()), truth_deg.size - error.size


def plot(
    truth_deg: NDArray[np.float64], results: dict[str, Result], places: dict[str, str]
) -> Figure:
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    tracks, spectra = figure.subplots(1, 2, width_ratios=[3, 2])
    time_s = (np.arange(NUM_SNAPSHOTS) + 0.5) * NUM_SAMPLES / SAMP_RATE
    closest = int(np.diff(truth_deg).argmin())
    tracks.plot(time_s, truth_deg, color="0.25", linewidth=1)[0].set_label("true")
    styles = {"offload": ("C1", "o", 7, "-", 3.0), "reference": ("C0", ".", 5, "--", 1.3)}
    for name, result in results.items():
        colour, marker, size, dashes, width = styles[name]
        shown = slice(0, len(result), 40)
        tracks.plot(
            time_s[shown],
            result.azimuth_deg[shown],
            marker,
            color=colour,
            markersize=size,
            markerfacecolor="none" if name == "offload" else colour,
        )[0].set_label(f"{name}: {places[name]}")
        for spectrum_db in result.spectrum_db[closest : closest + 1]:
            grid_deg = ARRAY.grid_deg(len(spectrum_db))
            spectra.plot(grid_deg, spectrum_db, dashes, color=colour, linewidth=width, label=name)
    for azimuth_deg in truth_deg[closest]:
        spectra.axvline(azimuth_deg, color="0.25", linewidth=0.8, zorder=0)
    tracks.set(
        title="Bearings (every 40th snapshot)",
        xlabel="Time (s)",
        ylabel="Azimuth (deg)",
        ylim=(-65, 90),
    )
    spectra.set(
        title=f"Spectrum at {time_s[closest]:.1f} s, when they are closest",
        xlabel="Azimuth (deg)",
        ylabel="Pseudo-spectrum (dB)",
        xlim=(-90, 90),
        xticks=range(-90, 91, 30),
    )
    for axes in tracks, spectra:
        axes.grid(alpha=0.25)
        axes.legend(loc="upper right" if axes is tracks else "upper left")
    return figure
