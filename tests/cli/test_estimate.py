"""`aiemusic estimate` on scenes with known truth."""

import json
import os
import pty
import subprocess
import sys
import termios

import numpy as np
import pytest
import sigmf
from estimating import COMMAND, command, estimate
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp import oracle
from gnuradio.aiemusic.io import recording
from matplotlib.image import imread
from recordings import FREQ_HZ, RATE_HZ, edit_json, write_collection, write_sigmf
from scenes import snapshots

ARRAY = am.Array.ula(6, freq_hz=FREQ_HZ)
CIRCLE = am.Array.uca(6, 0.15, FREQ_HZ)
LINE = ("--spacing-wavelengths", 0.5)


def scene(azimuth_deg=20, samples=512, array=ARRAY, snr_db=20, **options):
    return snapshots(array, azimuth_deg, snr_db, samples=samples, **options)[0]


@pytest.fixture
def meta(tmp_path):
    return write_sigmf(tmp_path / "a", scene(), ARRAY)


def test_a_converters_offset_is_added_to_the_recorded_carrier(tmp_path):
    path = write_sigmf(tmp_path / "a", scene(40), ARRAY, [{"core:frequency": 0.8 * FREQ_HZ}])
    found = estimate(path, "--converter-hz", 0.2 * FREQ_HZ)
    assert found["freq_hz"] == pytest.approx(FREQ_HZ)
    assert found["azimuth_deg"] == pytest.approx(40, abs=0.2)


def test_every_layout_gives_the_same_bearings(tmp_path):
    x = scene([-35, 20])
    expected = estimate(write_sigmf(tmp_path / "a", x, ARRAY))
    assert expected["azimuth_deg"] == pytest.approx([-35, 20] * 4, abs=0.2)
    assert expected["snapshot"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert "front from back" in expected.err
    assert estimate(write_collection(tmp_path / "c", x, ARRAY)).out == expected.out
    np.save(tmp_path / "a.npy", x)
    raw = [tmp_path / f"{c}.dat" for c in range(6)]
    for path, samples in zip(raw, x, strict=True):
        samples.tofile(path)
    for files in ([tmp_path / "a.npy"], raw):
        flags = ("--freq-hz", FREQ_HZ, "--sample-rate-hz", RATE_HZ)
        assert estimate(*files, *LINE, *flags).out == expected.out


def test_geometry_comes_from_a_flag_or_not_at_all(tmp_path):
    np.save(path := tmp_path / "a.npy", scene(-130, array=CIRCLE))
    np.savetxt(
        table := tmp_path / "p.csv", CIRCLE.positions_m, "%.6f", ",", header="x,y,z", comments=""
    )
    for flags in (
        ("--radius-m", 0.15, "--freq-hz", FREQ_HZ),
        ("--radius-wavelengths", 0.15 / CIRCLE.wavelength_m),
        ("--positions", table, "--freq-hz", FREQ_HZ),
    ):
        assert estimate(path, *flags)["azimuth_deg"] == pytest.approx([-130] * 4, abs=0.5)
    for flags, words in (((), "--spacing-wavelengths"), (("--radius-m", 0.15), "--freq-hz")):
        refused = command(path, *flags)
        assert (refused.code, refused.out, refused.err.count("\n")) == (1, "", 1)
        assert words in refused.err


@pytest.mark.parametrize(
    ("samples", "hop"), [(128, 128), (100, 30), (50, 170), (300, 1), (1000, 5)]
)
def test_snapshots_do_not_depend_on_how_the_file_is_read(tmp_path, monkeypatch, samples, hop):
    x = scene(samples=1010 if hop > 1 else 310)
    monkeypatch.setattr(recording, "CHUNK_VALUES", 6 * 77)
    path = write_sigmf(tmp_path / "a", x, ARRAY)
    found = estimate(path, "--samples", samples, "--hop", hop, "--sources", 1)
    starts = range(0, x.shape[1] - samples + 1, hop)
    frames = np.array([x[:, s : s + samples] for s in starts])
    assert found["sample_index"].tolist() == list(starts)
    expected = oracle.estimate(ARRAY, frames, num_sources=1).azimuth_deg[:, 0]
    assert found["azimuth_deg"] == pytest.approx(expected, abs=2e-3)
    whole = oracle.estimate(ARRAY, x[None], num_sources=1).azimuth_deg[0]
    assert estimate(path, "--samples", "all")["azimuth_deg"] == pytest.approx(whole, abs=2e-3)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--method root", {"method": "root"}),
        ("--method Capon --sources 2", {"method": "capon", "num_sources": 2}),
        ("--method bartlett --sources 1", {"method": "bartlett", "num_sources": 1}),
        ("--sources threshold --threshold 0.5", {"num_sources": "threshold", "threshold": 0.5}),
        ("--forward-backward --bins 90", {"forward_backward": True, "num_bins": 90}),
        ("--subarray-size 4 --sources mdl", {"subarray_size": 4, "num_sources": "mdl"}),
        ("--mask 1,4 --threads 2", {"masked_channels": [1, 4]}),
    ],
)
def test_estimator_options(tmp_path, flags, options):
    x = scene([-35, 20], 128, snr_db=[10, 3])
    expected = oracle.estimate(ARRAY, x[None], **options).azimuth_deg
    found = estimate(write_sigmf(tmp_path / "a", x, ARRAY), *flags.split())
    assert found["azimuth_deg"] == pytest.approx(expected[np.isfinite(expected)], abs=2e-3)


def test_averaging_finds_a_weak_source(tmp_path):
    path = write_sigmf(tmp_path / "a", scene(samples=128 * 40, snr_db=-13), ARRAY)
    assert len(estimate(path)["snapshot"]) < 10
    assert estimate(path, "--average", 32)["azimuth_deg"][-8:] == pytest.approx([20] * 8, abs=1.5)


def test_covariances_with_elevation_and_a_channel_order(tmp_path):
    x = snapshots(CIRCLE, 100, 25, batch=3, elevation_deg=40)[:, [1, 0, 2, 3, 4, 5]]
    np.save(path := tmp_path / "r.npy", x @ x.conj().swapaxes(1, 2) / 128)
    flags = ("--covariance", 128, "--radius-m", 0.15, "--freq-hz", FREQ_HZ, "--elevation")
    found = estimate(path, *flags, "--channels", "1,0,2,3,4,5")
    assert found["azimuth_deg"] == pytest.approx([100] * 3, abs=0.5)
    assert found["elevation_deg"] == pytest.approx([40] * 3, abs=0.5)
    assert "10.0% of the carrier" in estimate(path, *flags, "--sample-rate-hz", FREQ_HZ / 10).err
    assert (
        len(
            estimate(path, *flags, "--sample-rate-hz", FREQ_HZ / 10, "--no-joint-fit")[
                "azimuth_deg"
            ]
        )
        == 3
    )
    np.save(path, np.ones((3, 30), complex))
    assert "(3, 30); covariances must be (elements, elements)" in estimate(path, *flags).err


def test_swapped_cables_fit_poorly_until_the_order_is_given(tmp_path):
    path = write_sigmf(tmp_path / "a", scene()[[0, 3, 2, 1, 4, 5]], ARRAY)
    swapped = estimate(path)
    assert all("poor_fit" in status for status in swapped.text("status"))
    assert "channel order" in swapped.err
    mended = estimate(path, "--channels", "0,3,2,1,4,5")
    assert mended["azimuth_deg"] == pytest.approx([20] * 4, abs=0.2)
    assert set(mended.text("status")) == {"ok"}


def test_faults_are_named_and_spoil_nothing_else(tmp_path):
    x = scene(samples=600)
    x[4], x[1, 130] = 0, np.nan
    path = write_sigmf(tmp_path / "a", x, ARRAY)
    os.truncate(tmp_path / "a.sigmf-data", 48 * 550 + 5)
    found = command(path)
    for words in ("channel 4 is dead", "1 of 4 snapshots hold NaN", "5 bytes", "38 samples left"):
        assert words in found.err
    masked = estimate(path, "--mask", 4)
    assert masked["snapshot"].tolist() == [0, 2, 3]
    assert masked["azimuth_deg"] == pytest.approx([20] * 3, abs=0.2)
    assert "dead" not in masked.err


def test_gaps_retunes_calibration_captures_and_heading(tmp_path):
    parts = [
        scene(20, 200),
        scene(-40, 130),
        scene(0, 128),
        scene(50, 128, ARRAY.at_frequency(6e8)),
    ]
    captures = [
        {"core:datetime": "2026-01-01T00:00:00Z", "spatial:aperture_azimuth": 270},
        {"core:sample_start": 200, "core:global_index": 1000, "spatial:aperture_azimuth": 280},
        {"core:sample_start": 330, "spatial:calibration": {"caltype": "tone"}},
        {"core:sample_start": 458, "core:frequency": 6e8},
    ]
    path = write_sigmf(tmp_path / "a", np.hstack(parts), ARRAY, captures)
    for flags in ((), LINE, ("--samples", "all")):
        found = estimate(path, *flags)
        assert found["azimuth_deg"] == pytest.approx([20, -40, 50], abs=0.4)
        assert found["bearing_deg"] == pytest.approx([250, 320, np.nan], abs=0.4, nan_ok=True)
        assert found["time_s"] - 1_767_225_600 == pytest.approx([0, 1000e-6, 1258e-6], abs=3e-7)
        assert found["freq_hz"].tolist() == [FREQ_HZ, FREQ_HZ, 6e8]
        assert "800 samples were lost" in found.err and "1 calibration capture left" in found.err
    assert len(estimate(path, "--include-calibration")["snapshot"]) == 4


def test_a_calibration_with_delays(tmp_path, monkeypatch):
    gains, delays = np.exp(1j * np.arange(6) ** 2), (0, 3, 0, 200, 1, 7)
    x = scene() * gains[:, None]
    late = np.array([np.roll(row, delay) for row, delay in zip(x, delays, strict=True)])
    am.Calibration(ARRAY, gains, delays_samples=delays).save(file := tmp_path / "cal.json")
    monkeypatch.setattr(recording, "CHUNK_VALUES", 6 * 77)
    captures = [{}, {"core:sample_start": 512, "aiemusic:aligned": True}]
    path = write_sigmf(tmp_path / "a", np.hstack([late, x]), ARRAY, captures)
    found = estimate(path, "--calibration", file)
    assert found["sample_index"].tolist() == [0, 128, 512, 640, 768, 896]
    assert found["azimuth_deg"] == pytest.approx([20] * 6, abs=0.2)


def test_annotations_are_clockwise_and_keep_what_was_there(meta):
    theirs = {"core:sample_start": 200, "core:label": 'é "quoted" ]'}
    edit_json(meta, lambda document: document["annotations"].append(theirs))
    found = estimate(meta, "--annotate")
    written = meta.read_bytes()
    assert "--overwrite" in estimate(meta, "--annotate").err
    assert estimate(meta, "--annotate", "--overwrite").out == found.out
    assert meta.read_bytes() == written
    file = sigmf.fromfile(meta)
    file.validate()
    notes = json.loads(written)["annotations"]
    assert notes.pop(2) == theirs
    assert [(n["core:sample_start"], n["core:sample_count"]) for n in notes] == [
        (128 * i, 128) for i in range(4)
    ]
    bearings = [note["spatial:signal_bearing"] for note in notes]
    assert [b["azimuth"] for b in bearings] == pytest.approx([-20] * 4, abs=0.2)
    assert [b["az_error"] for b in bearings] == pytest.approx(found["sigma_deg"], rel=0.01)


def test_an_annotated_collection_keeps_its_hashes_right(tmp_path):
    path = write_collection(tmp_path / "c", scene(), ARRAY)
    assert estimate(path, "--annotate").code == 0
    assert len(sigmf.fromfile(path).get_SigMFFile(stream_index=0).get_annotations()) == 4


def test_annotations_count_the_elements_of_all_the_files(tmp_path):
    metas = [write_sigmf(tmp_path / f"ch{c}", row[None]) for c, row in enumerate(scene())]
    assert estimate(*metas, "--spacing-wavelengths", 0.5, "--annotate").code == 0
    assert json.loads(metas[0].read_text())["global"]["spatial:num_elements"] == 6


def test_a_plot_with_no_name_can_be_drawn_twice(meta, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert estimate(meta, "--plot").text("status") == estimate(meta, "--plot").text("status")
    assert {path.name for path in tmp_path.glob("*.png")} == {"bearings.png", "bearings-2.png"}


def test_geometry_that_contradicts_the_file_must_be_said_to_override(tmp_path):
    circle = am.Array.uca(5, radius_m=0.1, freq_hz=FREQ_HZ, clockwise=True)
    x = am.Scene(circle, am.Emitter(20, 30), RATE_HZ).samples(128)
    moved = am.Array(circle.positions_m + np.array([3, 0, 2]), FREQ_HZ)
    meta = write_sigmf(tmp_path / "a", x, moved)
    agreeing = estimate(meta, "--radius-m", 0.101, "--clockwise", "--sources", 1)
    assert agreeing["azimuth_deg"] == pytest.approx([20], abs=0.5)
    for flags in ("--radius-m 0.1", "--radius-m 0.12 --clockwise", "--spacing-wavelengths 0.5"):
        refused = estimate(meta, *flags.split())
        assert (refused.code, refused.out) == (1, "") and "--override-geometry" in refused.err
    mirrored = estimate(meta, "--radius-m", 0.1, "--override-geometry")
    assert mirrored["azimuth_deg"] == pytest.approx([-20], abs=0.5)


def test_the_plot_is_drawn_and_not_overwritten(meta, tmp_path):
    image = tmp_path / "plot.png"
    assert estimate(meta, "--plot", image).code == 0
    assert imread(image).std() > 0.05
    refused = estimate(meta, "--plot", image)
    assert (refused.code, refused.out) == (1, "") and "--overwrite" in refused.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--samples 600", "at most 512 unbroken samples"),
        ("--samples 0", "--samples must be"),
        ("--samples 99999999999", "--samples must be"),
        ("--hop -1", "--hop must be"),
        ("--offset-hz 1e3", "--offset-hz needs --bandwidth-hz"),
        ("--samples all --hop 3", "--hop does not apply with --samples all"),
        ("--offset-hz -6e5 --bandwidth-hz 1e4", "does not lie within"),
        ("--subbands 64 --samples 128", "at least 1024 samples"),
        ("--trigger annotations", "no annotations"),
        ("--sources 6", "at most 5"),
        ("--channels 0,1,1", "different numbers from 0 to 5"),
        ("--channels 3", "one channel"),
        ("--elements 4", "6 channels, not 4"),
        ("--elevation", "is a line"),
        ("--covariance 128", "one .npy or .npz"),
        ("--calibration absent.json", "absent.json"),
    ],
)
def test_refusals_come_before_any_output(meta, flags, words):
    refused = estimate(meta, *flags.split())
    assert (refused.code, refused.out) == (1, "")
    assert words in refused.err


def test_the_progress_bar_shows_on_a_terminal_only(meta):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*COMMAND, meta], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as file:
        assert b"%|" in file.read(4096)
    assert "%|" not in estimate(meta).err


@pytest.mark.parametrize("samples", ["all", "256"])
def test_a_long_file_is_never_held_in_memory(meta, samples):
    size = 48 << 23
    os.truncate(meta.with_suffix(".sigmf-data"), size)
    script = "from gnuradio.aiemusic.cli.main import main; main();"
    script += "print(open('/proc/self/status').read())"
    words = [sys.executable, "-c", script, "estimate", meta, "--samples", samples]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert ",ok" in done.stdout
    assert 1024 * int(done.stdout.split("VmHWM:")[1].split()[0]) < size / 2
