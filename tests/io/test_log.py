import csv
import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.io.log import numbered_rows
from gnuradio.aiemusic.io.sheet import LeftOut
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import ROOT

ROW = {"time_s": 1.8e9 + 0.25, "azimuth_deg": -12.5, "power_db": np.nan, "track": 3, "status": "ok"}
PLACED = ROW | {"station": "=Van", "latitude_deg": 51.5, "longitude_deg": -0.125}
RELEASED = ROOT / "tests/released/b506d96"
both_formats = pytest.mark.parametrize("name", ["log.csv", "log.JSONL"])


def read_log(path):
    return [row for _, row in numbered_rows(path, LeftOut(path))]


def read(path):
    text = path.read_text("utf-8")
    assert text.endswith("\n")
    if path.suffix == ".csv":
        rows = list(csv.DictReader(text.splitlines()))
    else:
        rows = [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]
    assert all(len(row) == 26 and int(row["version"]) == 4 for row in rows)
    return rows


def append(path, rows=(ROW,), **options):
    with am.BearingLog(path, **options) as log:
        log.write(rows)


@both_formats
def test_appends_under_one_header(tmp_path, name):
    for _ in range(3):
        append(tmp_path / name)
    rows = read(tmp_path / name)
    assert len(rows) == 3
    assert [float(rows[2][k]) for k in ("time_s", "azimuth_deg")] == [1.8e9 + 0.25, -12.5]
    assert (str(rows[2]["track"]), rows[2]["status"]) == ("3", "ok")
    assert not rows[2]["power_db"]


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("\t-3 dB", "' -3 dB"),
        ("a;=1+1", "a;'=1+1"),
        ("007", "'007"),
        ("3/4", "'3/4"),
        ('Mast "B", C:\\new\nline é', 'Mast "B", C:\\new line é'),
        ("433 MHz", "433 MHz"),
    ],
)
def test_labels_stay_text_in_a_spreadsheet(tmp_path, label, cell):
    append(tmp_path / "log.csv", label=label)
    assert read(tmp_path / "log.csv")[0]["label"] == cell


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.text())
def test_any_label_keeps_a_row_on_one_line(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("labels")
    append(folder / "log.csv", label=label)
    append(folder / "log.jsonl", label=label)
    (row,) = read(folder / "log.csv")
    assert not row["label"].lstrip().startswith(("=", "+", "-", "@"))
    assert [row["label"] for row in read(folder / "log.jsonl")] == [label]


@both_formats
def test_a_torn_line_is_dropped_and_a_whole_one_kept(tmp_path, name):
    path = tmp_path / name
    append(path, [ROW] * 2, label="é,")
    whole = path.read_bytes()
    # Less than our time stamp might be a user's own row.
    for cut in range(1, len(whole.splitlines()[-1]) - 24 * (name == "log.csv")):
        path.write_bytes(whole[:-cut])
        append(path)
        assert len(read(path)) == (3 if cut == 1 else 2)


@both_formats
@pytest.mark.parametrize("text", [b"time,angle\n1,2", b'{"version": 5}\n', b"\xff\x00\x01"])
def test_a_foreign_file_is_left_alone(tmp_path, name, text):
    (tmp_path / name).write_bytes(text)
    with pytest.raises(ValueError, match="bearing log of version 1 to 4"):
        append(tmp_path / name)
    assert (tmp_path / name).read_bytes() == text


@both_formats
def test_lines_are_whole_after_a_kill(tmp_path, name):
    path = tmp_path / name
    code = "from gnuradio.aiemusic import BearingLog; import sys, time\n"
    code += "log = BearingLog(sys.argv[1])\n"
    code += "for i in range(500): log.write([{'snapshot': i}])\n"
    code += "print(flush=True); time.sleep(100)"
    with subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.kill()
    assert [int(row["snapshot"]) for row in read(path)] == list(range(500))


@both_formats
def test_a_full_disk_is_reported_and_leaves_whole_lines(tmp_path, name, monkeypatch):
    path, write = tmp_path / name, os.write

    def write_what_fits(descriptor, data):
        if not (room := 1500 - os.fstat(descriptor).st_size):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[:room])

    with am.BearingLog(path) as log, monkeypatch.context() as patch:
        patch.setattr(os, "write", write_what_fits)
        with pytest.raises(OSError, match=f"{name}: No space left"):
            log.write([ROW] * 100)
    assert 2 <= len(read(path)) < 100


@both_formats
def test_time_keeps_its_nanoseconds(tmp_path, name):
    append(tmp_path / name, [ROW | {"time_ns": 1_800_000_000_000_010_030}], label=', "time_s": "1"')
    assert "1800000000.000010030," in (tmp_path / name).read_text()
    (row,) = read_log(tmp_path / name)
    assert (row["time_s"], row["label"]) == (1.8e9 + 10_030e-9, ', "time_s": "1"')


@pytest.mark.parametrize("name", ["bearings.csv", "bearings.jsonl"])
def test_a_released_log_is_continued_with_nothing_lost(tmp_path, name):
    path, old = tmp_path / name, (RELEASED / name).read_bytes()
    path.write_bytes(old)
    before = read_log(path)
    assert (len(before), before[0]["bearing_deg"], before[0]["label"]) == (8, 45.0269, "Mast B")
    with am.BearingLog(path) as one, am.BearingLog(path) as other:
        one.write([ROW])
        assert path.read_bytes().startswith(old)
        other.write([PLACED])
        one.write([PLACED | {"track": 4}])
    rows = read_log(path)
    assert rows[:8] == before
    assert [(r["track"], r["station"], r["longitude_deg"]) for r in rows[8:]] == [
        (3, None, None),
        (3, "=Van", -0.125),
        (4, "=Van", -0.125),
    ]


@pytest.mark.parametrize("name", ["bearings.csv", "bearings.jsonl"])
@pytest.mark.parametrize(("release", "version"), [("b506d96", 1), ("47cf8c8", 2)])
def test_an_older_log_gains_signals_when_a_row_has_one(tmp_path, name, release, version):
    path, old = tmp_path / name, (RELEASED.with_name(release) / name).read_bytes()
    path.write_bytes(old)
    before = read_log(path)
    assert before and {(row["version"], row["signal"]) for row in before} == {(version, None)}
    append(path, [ROW | {"signal": -1, "signal_freq_hz": np.nan}])
    assert path.read_bytes().startswith(old)
    append(path, [ROW | {"signal": 0, "signal_freq_hz": 2_412_012_500.5}])
    *kept, unknown, known = read_log(path)
    assert kept == before
    assert (unknown["signal"], unknown["version"]) == (None, version if "csv" in name else 4)
    assert (known["signal"], known["signal_freq_hz"], known["version"]) == (0, 2_412_012_500.5, 4)


@pytest.mark.parametrize("place", [0, 20, 21])
def test_a_users_own_column_called_signal_stays_theirs(tmp_path, place):
    path = tmp_path / "log.csv"
    header, *rows = csv.reader(
        (RELEASED.with_name("47cf8c8") / "bearings.csv").read_text().splitlines()
    )
    with path.open("w", newline="") as file:
        for row, note in (header, "Signal"), *((row, "strong") for row in rows):
            csv.writer(file).writerow([*row[:place], note, *row[place:]])
    for number in 1, 2:
        append(path, [ROW | {"signal": number}])
    assert [row["signal"] for row in read_log(path)] == [None] * len(rows) + [1, 2]
    notes = [row["Signal"] for row in csv.DictReader(path.read_text().splitlines())]
    assert notes == ["strong"] * len(rows) + ["", ""]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("last", ["my note", "2026-12-31,went home", '"two\r\nlines",5', "2"])
def test_a_log_that_a_spreadsheet_saved_keeps_all_that_the_user_added(tmp_path, separator, last):
    lines = (RELEASED / "bearings.csv").read_text().splitlines()
    lines = ["Hunt at Müller's", lines[0] + ",Notes", *(f"{line},seen" for line in lines[1:]), last]
    text = "\r\n".join(lines)
    if separator == ";":
        text = text.replace(",", ";").replace(".", ",")
    path, saved = tmp_path / "log.csv", text.encode("cp1252")
    path.write_bytes(saved)
    append(path)
    assert path.read_bytes().startswith(saved + b"\r\n")

    def cells():
        with path.open(encoding="cp1252", newline="") as file:
            return [[c for c in row if c] for row in csv.reader(file, delimiter=separator)]

    before = cells()
    append(path, [PLACED])
    assert [cells()[0], *cells()[2:-1]] == [before[0], *before[2:]]
    assert cells()[1][-1] == "Notes"
    assert ("-12,5" if separator == ";" else "-12.5") in cells()[-1]
    rows = read_log(path)
    assert [row["azimuth_deg"] for row in rows[7:]] == [-134.9932, -12.5, -12.5]
    assert rows[-1]["latitude_deg"] == 51.5


def test_a_log_saved_over_while_it_is_written_loses_no_later_row(tmp_path):
    path, saved = tmp_path / "log.csv", tmp_path / "saved"
    with am.BearingLog(path) as log:
        log.write([ROW])
        saved.write_text(path.read_text() + "my note")
        saved.replace(path)
        log.write([ROW | {"track": 4}])
    assert "\nmy note\n" in path.read_text()
    assert [row["track"] for row in read_log(path)] == [3, 4]


@both_formats
def test_a_log_of_zeros_is_set_aside(tmp_path, name, caplog):
    for number, size in enumerate((4096, 90), 1):
        (tmp_path / name).write_bytes(bytes(size))
        append(tmp_path / name)
        assert len(read(tmp_path / name)) == 1
        assert (tmp_path / f"{name}.damaged-{number}").read_bytes() == bytes(size)
        assert f"{name}.damaged-{number}" in caplog.text


@both_formats
@pytest.mark.parametrize(("cut", "zeros"), [(0, 4096), (9, 200_000)])
def test_zeros_at_the_end_of_a_log_cost_no_whole_row(tmp_path, name, cut, zeros):
    append(path := tmp_path / name, [ROW] * 3)
    path.write_bytes(path.read_bytes()[: -cut or None] + bytes(zeros))
    assert len(read_log(path)) == 3 - bool(cut)
    append(path)
    assert len(read(path)) == 4 - bool(cut)


def test_a_name_is_the_same_before_and_after_a_spreadsheet_saved_the_log(tmp_path):
    append(path := tmp_path / "log.csv", label="Brücke")
    path.write_bytes(path.read_text("utf-8").encode("cp1252"))
    append(path, label="Brücke")
    assert [row["label"] for row in read_log(path)] == ["Brücke"] * 2


def test_a_time_retyped_in_milliseconds_is_refused(tmp_path):
    append(path := tmp_path / "log.csv")
    path.write_text(path.read_text().replace("1800000000.25", "1800000000250"))
    with pytest.raises(ValueError, match="line 2: in column time_s, 1800000000250 is too large"):
        read_log(path)
