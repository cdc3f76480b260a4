"""Each part's figures as lines for a terminal."""

from collections.abc import Iterator
from typing import Any

Figures = dict[str, Any]


def machine(f: Figures) -> Iterator[str]:
    yield "{cpu}, {cores} cores; SIMD target {simd_target}; NumPy {numpy} on {blas}".format(**f)


def estimator(f: Figures) -> Iterator[str]:
    yield f"{'us a snapshot':<26}{'Music':>8}{'NumPy':>9}{'ratio':>9}"
    for case in f["cases"]:
        row = "{name:<26}{us_per_snapshot:>8.3f}{numpy_us_per_snapshot:>9.1f}{times_numpy:>7.1f} x"
        wrong = f"  NumPy right in {case['numpy_right']:.0%}" if case["numpy_right"] < 0.99 else ""
        yield row.format(**case) + wrong
    first, auto, large, threaded = (case["us_per_snapshot"] for case in f["cases"][:4])
    yield (
        f"Of the first row's speed: auto {first / auto:.0%}, the large batch {first / large:.0%}. "
        f"Two threads: {large / threaded:.2f} x one; "
        f"bare multiply-adds gain {f['limits']['two_cores_multiply_add']:.2f} x, "
        f"bare reads {f['limits']['two_cores_read']:.2f} x."
    )
    yield "Stages, us: " + ", ".join(f"{name} {us:.3f}" for name, us in f["stages_us"].items())
    limits = f["limits"]
    yield (
        f"Multiply-add limit {limits['multiply_adds_per_s'] / 1e9:.0f} G/s: the covariance alone "
        f"needs {limits['covariance_us']:.3f} us; the first row takes "
        f"{first / limits['covariance_us']:.1f} x that."
    )
    yield (
        f"Memory limit {limits['bytes_per_s'] / 1e9:.0f} GB/s: reading a snapshot needs "
        f"{limits['memory_us']:.3f} us; the large batch takes "
        f"{large / limits['memory_us']:.1f} x that."
    )
    yield "Time for ten times the " + ", ".join(f"{k}: {v:.1f} x" for k, v in f["scaling"].items())


def accuracy(rows: list[Figures]) -> Iterator[str]:
    yield "SNR dB   found  RMSE deg  RMSE/bound  sigma/RMSE"
    for r in rows:
        yield (
            f"{r['snr_db']:>6}{r['found']:>8.1%}{r['rmse_deg']:>10.4f}"
            f"{r['rmse_deg'] / r['bound_deg']:>12.2f}{r['sigma_deg'] / r['rmse_deg']:>12.2f}"
        )


def flowgraph(f: Figures) -> Iterator[str]:
    yield (
        "Whole flowgraph: {us_per_snapshot:.2f} us a snapshot, {times_numpy:.1f} x "
        "NumPy's bare estimator".format(**f["throughput"])
    )
    for row in f["latency"]:
        yield (
            "Latency at {snapshots_per_s:,} snapshots/s: median {median_ms:.2f} ms, "
            "99th percentile {p99_ms:.2f} ms".format(**row)
        )
    rate = f["source"]["samples_per_s_per_channel"]
    yield f"Array source: {rate / 1e6:.0f} million samples/s on each of 8 channels"
    yield (
        "Memory over {snapshots:,} snapshots: {early_mb:.0f} MB a fifth of the way, "
        "{late_mb:.0f} MB at the end".format(**f["memory"])
    )


def tracking(f: Figures) -> Iterator[str]:
    yield "Tracker: {tracker_hz:,.0f} snapshots/s, {ratio:.1f} x the estimator's rate".format(**f)


def link(f: Figures) -> Iterator[str]:
    yield (
        "Loopback link, cpu back end: {link_hz:,.0f} snapshots/s, {times_gigabit:.1f} x gigabit "
        "Ethernet, {of_bare:.0%} of bare pyzmq".format(**f)
    )
    yield f"With the int16 encoding: {f['int16_hz']:,.0f} snapshots/s"
    yield f"One snapshot's round trip: {f['round_trip_s'] * 1e3:.2f} ms"


def emulator(f: Figures) -> Iterator[str]:
    yield "AI Engine graph emulated on this host: {emulator_hz:,.0f} snapshots/s".format(**f)
