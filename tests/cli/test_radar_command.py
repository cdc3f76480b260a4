"""`aiemusic radar`."""

import io
from dataclasses import replace

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.cli.main import main
from recordings import write_sigmf
from scenes import DATA, needs_data

FMCW = am.FmcwRadar(am.Array.ula(8, freq_hz=77e9), 5e6, 10e12, 40e-6, num_tx=2)
SCENE = am.RadarScene(FMCW, [(20, 4, -30), (35, 0, 50), (50, -2, 15)], 32, 128)
LINE = "--spacing-wavelengths 0.5 --false-alarm-rate 1e-9"
FLAGS = f"{LINE} --freq-hz 77e9 --sample-rate-hz 5e6 --slope-hz-s 10e12 --period-s 40e-6 --num-tx 2"


@pytest.fixture
def radar(capsys):
    def command(path, flags):
        status = main(["radar", str(path), *flags.split()])
        out, err = capsys.readouterr()
        if status:
            raise ValueError(err)
        return np.genfromtxt(io.StringIO(out), delimiter=",", names=True, dtype=None, encoding=None)

    return command


def assert_true(rows, truth, within=(0.1, 0.1, 1)):
    for name, limit in zip(("range_m", "velocity_m_s", "azimuth_deg"), within, strict=True):
        np.testing.assert_allclose(rows[name], truth[name], atol=limit)


def test_a_file_of_frames_gives_a_row_a_target_and_a_plot(radar, tmp_path, caplog):
    frames = np.array([SCENE.frame(number) for number in range(3)])
    frames[1, 5, 5, 5] = np.nan
    np.save(path := tmp_path / "frames.npy", frames)
    rows = radar(path, f"{FLAGS} --plot {tmp_path}/a.png")
    assert rows["frame"].tolist() == [0, 0, 0, 2, 2, 2] and set(rows["status"]) == {"ok"}
    assert_true(rows[3:], SCENE.truth(2))
    assert "frame 1 gives no targets: non_finite" in caplog.text
    assert (tmp_path / "a.png").stat().st_size > 20_000
    with pytest.raises(ValueError, match="exists"):
        radar(path, f"{FLAGS} --plot {tmp_path}/a.png")
    assert (
        np.abs(radar(path, f"{FLAGS} --remove-clutter")["velocity_m_s"]).round().tolist()
        == [4, 2] * 2
    )


def test_targets_name_their_objects_which_have_a_table_of_their_own(radar, tmp_path):
    scene = am.RadarScene(FMCW, [(10, 4, -30), (15, -2, 20)], 32, 128, frame_period_s=0.08)
    frames = np.array([scene.frame(number).real * 50 for number in range(6)], np.int16)
    np.save(tmp_path / "real.npy", frames.transpose(3, 2, 1, 0))
    flags = (
        f"--axes samples,elements,rounds,frames --frame-period-s 0.08 --objects {tmp_path}/o.csv"
    )
    assert radar(tmp_path / "real.npy", f"{FLAGS} {flags}")["object"][-4:].tolist() == [1, 2, 1, 2]
    objects = np.genfromtxt(tmp_path / "o.csv", delimiter=",", names=True)[-2:]
    assert objects["id"].tolist() == [1, 2] and objects["time_s"].tolist() == [0.4, 0.4]
    assert_true(objects, scene.truth(5))


@pytest.mark.parametrize(
    ("speed", "num_tx", "axes"),
    [
        (0, 1, "samples,elements,rounds"),
        (-14, 1, "samples,elements,rounds"),
        (4, 2, "samples,elements,rounds"),
        (0, 1, "elements,rounds,samples"),
    ],
)
def test_echoes_that_deny_the_order_of_the_axes_are_refused(radar, tmp_path, speed, num_tx, axes):
    targets = [(20, speed, -30, 20), (35, -speed, 40, 10)]
    scene = am.RadarScene(replace(FMCW, num_tx=num_tx), targets, 64, 64)
    flags = f"{FLAGS} --num-tx {num_tx}"
    np.save(path := tmp_path / "x.npy", scene.frame())
    assert_true(radar(path, flags), scene.truth())
    order = [["rounds", "elements", "samples"].index(name) for name in axes.split(",")]
    np.save(path, scene.frame().transpose(order))
    with pytest.raises(ValueError, match="name its axes"):
        radar(path, flags)
    assert_true(radar(path, f"{flags} --axes {axes}"), scene.truth())


def test_a_bare_capture_is_not_taken_for_plain_samples(radar, tmp_path):
    np.ones(1 << 16, np.int16).tofile(tmp_path / "adc_data.bin")
    with pytest.raises(ValueError, match="give its --config"):
        radar(tmp_path / "adc_data.bin", f"{FLAGS} --datatype ci16_le --elements 8")


def test_a_pulse_radars_stream_is_cut_into_frames_around_an_overflow(radar, tmp_path, caplog):
    chirp = np.exp(1j * np.pi * 0.02 * (np.arange(32) - 16) ** 2).astype(np.complex64)
    pulsed = am.PulseRadar(am.Array.ula(4, freq_hz=3e9), 1e6, chirp, 128e-6)
    scene = am.RadarScene(pulsed, [(3000, 60, -30), (9000, -90, 15)], 32, 128)
    x = np.hstack([scene.frame(k).swapaxes(0, 1).reshape(4, -1) for k in range(3)])
    captures = [{"core:global_index": 0}, {"core:sample_start": 5000, "core:global_index": 5333}]
    captures = [capture | {"core:frequency": 3e9} for capture in captures]
    lossy = np.delete(x, slice(5000, 5333), axis=1)
    write_sigmf(tmp_path / "rx", lossy, pulsed.array, captures, **{"core:sample_rate": 1e6})
    np.save(tmp_path / "pulse.npy", chirp)
    flags = f"--waveform {tmp_path}/pulse.npy --period-s 128e-6 --rounds 32 --num-samples 128"
    rows = radar(tmp_path / "rx.sigmf-meta", flags)
    assert rows["frame"].tolist() == [0, 0, 2, 2] and "1 frames were dropped" in caplog.text
    assert_true(rows[2:], scene.truth(2), (15, 1.5, 1))


@needs_data
def test_a_real_frame(radar):
    flags = "--freq-hz 77.42e9 --sample-rate-hz 2.5e6 --slope-hz-s 60e12 --chirp-period-s 92e-6"
    rows = radar(DATA / "ti_fmcw" / "frame.npy", f"{LINE} {flags} --num-tx 2 --remove-clutter")
    strongest = {name: rows[name][rows["snr_db"].argmax()] for name in rows.dtype.names}
    truth = {"range_m": 60 * 0.0488, "velocity_m_s": 7 * 0.0806, "azimuth_deg": -6.6}
    assert_true(strongest, truth, (0.03, 0.04, 0.1))


@pytest.mark.parametrize(
    ("shape", "flags", "words"),
    [
        ((32, 8, 128), FLAGS.replace("--freq-hz 77e9", ""), "give --freq-hz"),
        ((32, 8, 128), FLAGS.replace("--sample-rate-hz 5e6", ""), "give --sample-rate-hz"),
        ((32, 8, 128), FLAGS + " --num-tx 3", "3 transmitters cannot share 8"),
        ((32, 8, 128), FLAGS.replace("--period-s 40e-6", ""), "give --period-s"),
        ((128, 8, 32), FLAGS, "name its axes"),
        ((128, 32, 4, 2), FLAGS, "name its axes"),
        ((8, 5000), FLAGS, "give --rounds and --num-samples"),
        ((8, 500), FLAGS + " --rounds 32 --num-samples 128", "no whole frame"),
    ],
)
def test_what_is_missing_is_named(radar, tmp_path, shape, flags, words):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j])
    with pytest.raises(ValueError, match=words):
        radar(tmp_path / "x.npy", flags)
