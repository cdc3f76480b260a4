"""Reading each format, against files that other code wrote."""

import json
import tarfile
import zipfile

import numpy as np
import pytest
import sigmf
from gnuradio import aiemusic as am
from gnuradio.aiemusic.stream.chunk import Break
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import FREQ_HZ, edit_json, encode, geometry, write_collection, write_sigmf
from scenes import gaussian

ARRAY = am.Array.ula(4, freq_hz=FREQ_HZ)
X = (0.15 * gaussian(np.random.default_rng(0), 4, 300)).astype(np.complex64)


@pytest.mark.parametrize(
    ("datatype", "step"),
    [
        *((name, 0) for name in ("cf32_le", "cf32_be", "cf64_le", "cf64_be")),
        *((name, 2**-15) for name in ("ci16_le", "ci16_be", "cu16_le")),
        *((name, 2**-31) for name in ("ci32_le", "cu32_be")),
        *((name, 2**-7) for name in ("ci8", "cu8")),
    ],
)
def test_datatypes(tmp_path, datatype, step):
    recording = am.open_recording(write_sigmf(tmp_path / "a", X, ARRAY, datatype=datatype))
    assert np.abs(recording.read() - X).max() <= 0.71 * step
    assert recording.array() == ARRAY


@pytest.mark.parametrize(
    "name", ["b.sigmf-meta", "b.sigmf", "b.sigmf.gz", "b.sigmf.xz", "b.sigmf.zip"]
)
def test_what_the_sigmf_library_writes(tmp_path, name):
    file = sigmf.fromarray(np.ascontiguousarray(X.T))
    file.num_channels = 4
    file.tofile(tmp_path / name)
    assert np.array_equal(am.open_recording(tmp_path / name).read(), X)


@pytest.mark.parametrize("name", ["run 1.5", "run 1.5.sigmf-data", "run 1.5.sigmf-meta"])
def test_any_of_a_recordings_names_opens_it(tmp_path, name):
    write_sigmf(tmp_path / "run 1.5", X)
    assert np.array_equal(am.open_recording(tmp_path / name).read(), X)


@pytest.mark.parametrize("as_pairs", [False, True])
@pytest.mark.parametrize("packed", [None, "w", "w:gz", "zip"])
def test_collections(tmp_path, as_pairs, packed):
    path = write_collection(tmp_path / "c", X, ARRAY, as_pairs=as_pairs)
    files = {
        file: file.name if file == path else f"{file.stem}/{file.name}"
        for file in tmp_path.iterdir()
    }
    if packed == "zip":
        with zipfile.ZipFile(path := tmp_path / "c.sigmf.zip", "w") as archive:
            for file, name in files.items():
                archive.write(file, name)
    elif packed:
        with tarfile.open(path := tmp_path / "c.sigmf", packed) as archive:
            for file, name in files.items():
                archive.add(file, name)
    recording = am.open_recording(path)
    assert np.array_equal(recording.read(), X)
    assert recording.array() == ARRAY


def test_channel_index_orders_the_streams_and_a_captures_geometry_wins(tmp_path):
    moved = ARRAY.positions_m * 0.9
    captures = [[{"spatial:element_geometry": geometry([point])}] for point in moved]
    path = write_collection(tmp_path / "c", X, ARRAY, captures)
    edit_json(path, lambda d: d["collection"]["core:streams"].reverse())
    for given_as in (path, sorted(tmp_path.glob("*-meta"), reverse=True)):
        recording = am.open_recording(given_as)
        assert np.array_equal(recording.read(), X)
        assert np.array_equal(recording.array().positions_m, moved)


def test_a_file_holding_part_of_the_array_takes_its_part_of_the_geometry(tmp_path):
    part = {"spatial:num_elements": 4, "spatial:channel_index": 2}
    recording = am.open_recording(write_sigmf(tmp_path / "a", X[2:], ARRAY, **part))
    assert np.array_equal(recording.array().positions_m, ARRAY.positions_m[2:])


def test_phase_offsets_are_removed_capture_by_capture(tmp_path):
    offsets_deg = np.array([0, 40, -100, 170])
    turned = X.copy()
    turned[:, 100:] *= np.exp(1j * np.radians(offsets_deg))[:, None]
    captures = [
        [{}, {"core:sample_start": 100, "spatial:phase_offset": int(d)}] for d in offsets_deg
    ]
    recording = am.open_recording(write_collection(tmp_path / "c", turned, ARRAY, captures))
    assert np.allclose(recording.read(50, 200), X[:, 50:250], atol=1e-6)


def test_captures_become_segments(tmp_path):
    captures = [
        {"core:datetime": "2026-01-01T00:00:00.000000001Z", "core:global_index": 7000},
        {"core:sample_start": 50, "core:datetime": "2026-01-01T00:00:00.000050Z"},
        {"core:sample_start": 100, "core:global_index": 7600},
        {"core:sample_start": 150, "core:frequency": 433e6},
        {"core:sample_start": 200, "core:datetime": "2026-01-01T00:00:01Z"},
        {
            "core:sample_start": 250,
            "spatial:calibration": {"caltype": "ref", "bearing": {"azimuth": 330}},
        },
    ]
    segments = am.open_recording(write_sigmf(tmp_path / "a", X, ARRAY, captures)).segments
    new_year_ns = 1_767_225_600 * 10**9
    assert [(s.start, s.stop, s.skipped, s.freq_hz, s.time_ns - new_year_ns) for s in segments] == [
        (0, 100, 0, FREQ_HZ, 1),
        (100, 150, 500, FREQ_HZ, 600_001),
        (150, 200, 500, 433e6, 650_001),
        (200, 250, 500, 433e6, 10**9),
        (250, 300, 500, 433e6, 10**9 + 50_000),
    ]
    assert (segments[-1].is_calibration, segments[-1].known_azimuth_deg) == (True, 30)


def test_chunks_carry_exact_times_and_breaks_from_any_range(tmp_path):
    captures = [
        {"core:datetime": "2026-01-01T00:00:00.000000001Z", "spatial:aperture_azimuth": 10},
        {"core:sample_start": 50, "spatial:aperture_azimuth": 10.5},
        {"core:sample_start": 100, "core:global_index": 3_000_100},
        {"core:sample_start": 150, "core:frequency": 433e6},
        {"core:sample_start": 200, "spatial:calibration": {"caltype": "tone"}},
        {"core:sample_start": 250},
    ]
    burst = {"core:sample_start": 120, "core:sample_count": 7}
    meta = write_sigmf(
        tmp_path / "a", X, ARRAY, captures, annotations=[burst], **{"core:sample_rate": 3e6}
    )
    recording, new_year_ns = am.open_recording(meta), 1_767_225_600 * 10**9

    def described(chunks):
        return [(c.sample_index, c.time_ns - new_year_ns, c.breaks, c.freq_hz) for c in chunks]

    whole = list(recording.chunks())
    assert described(whole) == [
        (0, 1, Break.NONE, FREQ_HZ),
        (50, 16_668, Break.NONE, FREQ_HZ),
        (100, 1_000_033_334, Break.GAP | Break.RETUNE, FREQ_HZ),
        (150, 1_000_050_001, Break.RETUNE, 433e6),
        (250, 1_000_083_334, Break.GAP, 433e6),
    ]
    assert np.array_equal(np.hstack([c.samples for c in whole]), np.delete(X, np.s_[200:250], 1))
    assert (whole[1].heading_deg, list(whole[2].bursts)) == (10.5, [(120, 7)])
    part = list(recording.chunks(130, 160))
    assert described(part) == described([whole[2].part(30), whole[3]])
    assert np.array_equal(np.hstack([c.samples for c in part]), X[:, 130:160])


def test_header_and_trailing_bytes_and_an_offset(tmp_path):
    captures = [{"core:sample_start": 1000 + at, "core:header_bytes": 5} for at in (0, 100, 210)]
    fields = {"core:dataset": "a.bin", "core:trailing_bytes": 33, "core:offset": 1000}
    meta = write_sigmf(tmp_path / "a", X, ARRAY, captures, **fields)
    runs = np.split(X, [100, 210], axis=1)
    (tmp_path / "a.bin").write_bytes(b"".join(b"head:" + encode(r) for r in runs) + bytes(33))
    recording = am.open_recording(meta)
    assert np.array_equal(recording.read(), X)
    assert (len(recording.segments), recording.notes) == (1, [])


@pytest.mark.parametrize("capture", [{"core:global_index": 303}, {"core:frequency": 1e9}])
def test_a_last_capture_that_reached_one_channel_before_a_kill_is_passed_over(tmp_path, capture):
    captures = [[{}, {"core:sample_start": X.shape[1]} | capture], [{}], [{}], [{}]]
    recording = am.open_recording(write_collection(tmp_path / "a", X, ARRAY, captures))
    assert np.array_equal(recording.read(), X)
    assert [segment.freq_hz for segment in recording.segments] == [FREQ_HZ]


@pytest.mark.parametrize(
    ("capture", "words"),
    [({"core:global_index": 103}, "3 samples out of step"), ({"core:frequency": 1e9}, "tuned to")],
)
def test_channels_that_part_ways_are_refused(tmp_path, capture, words):
    captures = [[{}], [{}, {"core:sample_start": 100} | capture], [{}], [{}]]
    with pytest.raises(ValueError, match=words):
        am.open_recording(write_collection(tmp_path / "c", X, ARRAY, captures))


def test_cut_off_files_give_what_is_whole(tmp_path):
    meta = write_sigmf(tmp_path / "a", X)
    data = tmp_path / "a.sigmf-data"
    with tarfile.open(tar := tmp_path / "b.sigmf", "w", format=tarfile.USTAR_FORMAT) as archive:
        for file in (meta, data):
            archive.add(file, file.name)
    np.save(columns := tmp_path / "columns.npy", np.ascontiguousarray(X.T))
    np.save(rows := tmp_path / "rows.npy", X)
    for opened, cut, size, whole in [
        (meta, data, 32 * 200 + 9, 200),
        (tar, tar, 1536 + 32 * 200 + 9, 200),
        (columns, columns, 128 + 32 * 200 + 9, 200),
        (rows, rows, 128 + 8 * (900 + 70) + 3, 70),
    ]:
        cut.write_bytes(cut.read_bytes()[:size])
        recording = am.open_recording(opened)
        assert np.array_equal(recording.read(), X[:, :whole])
        assert len(recording.notes) == 1


@pytest.mark.parametrize(
    "stored",
    [X, X.T, np.asfortranarray(X), X.astype(">c16"), X.reshape(4, 10, 30).swapaxes(0, 1)],
    ids=["rows", "columns", "fortran", "big-endian", "snapshots"],
)
def test_numpy_layouts(tmp_path, stored):
    np.save(tmp_path / "a.npy", stored)
    np.savez_compressed(
        tmp_path / "a.npz", x=stored, positions_m=ARRAY.positions_m, freq_hz=FREQ_HZ
    )
    for name in ("a.npy", "a.npz"):
        recording = am.open_recording(tmp_path / name)
        assert np.array_equal(recording.read(45, 200), X[:, 45:245])
    assert recording.array() == ARRAY


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (X.real, "expected complex"),
        (X[:, :128].T, "could be 128 elements or 4"),
        (X @ X.conj().T, "holds covariances"),
        (X.reshape(2, 2, 3, 100), r"expected \(elements, samples\)"),
        (np.array([{}], object), "expected complex"),
    ],
)
def test_numpy_refusals(tmp_path, stored, words):
    np.save(tmp_path / "a.npy", stored)
    with pytest.raises(ValueError, match=words):
        am.open_recording(tmp_path / "a.npy")


def test_raw_files(tmp_path):
    paths = [tmp_path / f"ch{c}.dat" for c in (8, 9, 10, 11)]
    for path, samples in zip(paths, X, strict=True):
        samples[: 280 if path == paths[1] else None].tofile(path)
    recording = am.open_recording(paths)
    assert np.array_equal(recording.read(), X[:, :280])
    assert recording.notes == ["the files differ in length; up to 20 samples were left"]
    with pytest.raises(ValueError, match="alphabetical order"):
        am.open_recording(sorted(paths))
    (both := tmp_path / "all.cs16").write_bytes(encode(X, "ci16_le"))
    assert np.allclose(am.open_recording(both, num_channels=4).read(), X, atol=1e-4)
    with pytest.raises(ValueError, match="one file for each channel"):
        am.open_recording(both)


def test_real_samples_are_refused(tmp_path):
    meta = write_sigmf(tmp_path / "a", X, **{"core:datatype": "rf32_le"})
    with pytest.raises(ValueError, match="mirror image"):
        am.open_recording(meta)


JUNK = st.sampled_from(
    [None, True, -1, 0, 2.5, 10**30, float("nan"), "x", [], [1], {}, [{}], {"a": 1}]
)
KEYS = """datatype num_channels sample_rate offset trailing_bytes dataset sample_start global_index
frequency header_bytes datetime num_elements channel_index element_geometry phase_offset
calibration emitter_bearing aperture_azimuth aperture_bearing"""


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(KEYS.split()), JUNK)
def test_damaged_metadata_opens_or_names_the_file(tmp_path_factory, key, value):
    meta = write_sigmf(tmp_path_factory.getbasetemp() / "damaged", X, ARRAY)
    document = json.loads(meta.read_text())
    for section in (document["global"], document["captures"][0]):
        section |= {f"core:{key}": value, f"spatial:{key}": value}
    meta.write_text(json.dumps(document))
    try:
        am.open_recording(meta).read()
    except FileNotFoundError:
        assert key == "dataset"
    except ValueError as error:
        assert "damaged.sigmf" in str(error)
