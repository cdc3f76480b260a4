"""`locate` and `calibrate` on recordings from a car and from a turntable."""

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.cli.main import main
from matplotlib.image import imread
from places import (
    CARRIER_HZ,
    PHASES,
    RING,
    STRAIGHT,
    apart_m,
    drive,
    holds,
    located,
    on_earth,
    phases_off_deg,
    signatures,
    write_drive,
)

FOX, OTHER = 150 + 500j, -550 - 250j
LINE = am.Array.ula(4, spacing_m=0.3, freq_hz=CARRIER_HZ)


@pytest.fixture
def hunted(tmp_path, locate):
    def hunted(driven, *flags, status=0):
        recording, gps = write_drive(tmp_path / "van", driven)
        return locate(recording, "--gps", gps, *flags, status=status)

    return hunted


def assert_found(fixes, points_m, within_m=25):
    assert len(fixes) == len(points_m)
    for fix, place in zip(fixes, map(on_earth, points_m), strict=True):
        assert apart_m(fix, place) < within_m and holds(fix, place) and fix.confidence > 0.95


def test_unknown_phases_are_found_with_the_place(tmp_path, hunted, caplog):
    caplog.set_level("INFO")
    flags = "--save-calibration", tmp_path / "van.json", "--plot", tmp_path / "van.png"
    assert_found(hunted(drive([FOX], response=np.diag(PHASES)), *flags), [FOX])
    assert phases_off_deg(am.Calibration.load(tmp_path / "van.json"), PHASES) < 3
    assert "van has calibrated its own gains and phases" in caplog.text
    assert imread(tmp_path / "van.png").std() > 0.05


def test_coupling_is_found_too(tmp_path, hunted):
    response = np.diag(PHASES * [1, 1.3, 0.8, 1, 1.1]) @ (
        np.eye(5) + 0.2j * np.roll(np.eye(5), 1, 0)
    )
    driven = drive([FOX], response=response, seconds=120)
    assert_found(hunted(driven, "--save-calibration", tmp_path / "van.json"), [FOX])
    azimuth_deg = np.arange(-170.0, 180, 20)
    x = (RING.steering(azimuth_deg) @ response.T)[..., None] * np.exp(1j * np.arange(64) ** 2)
    found = am.Music(RING, 1, calibration=tmp_path / "van.json").estimate(x).azimuth_deg[:, 0]
    assert np.abs(found - azimuth_deg).max() < 2


@pytest.mark.parametrize("offset_hz", [400, -500])
def test_two_emitters_on_one_frequency_or_on_two(hunted, offset_hz):
    fixes = hunted(drive([FOX, (OTHER, offset_hz, 7, 0)]), "--freq-gate-hz", 200)
    assert_found(sorted(fixes, key=lambda fix: -fix.latitude_deg), [FOX, OTHER], 40)
    assert sorted(fix.freq_hz - CARRIER_HZ for fix in fixes) == pytest.approx(
        [offset_hz, 400], abs=40
    )
    assert fixes[0].evidence_db >= fixes[1].evidence_db


def test_noise_gives_no_fix(hunted, caplog):
    assert hunted(drive([], seconds=20), status=1) == []
    assert "no signal stands out" in caplog.text


def test_a_line_on_a_short_straight_road_serves_only_if_it_is_calibrated(hunted, caplog):
    road = {"legs": STRAIGHT, "seconds": 20, "array": LINE}
    assert_found(hunted(drive([300 + 400j], **road)), [300 + 400j], 80)
    assert hunted(drive([300 + 400j], response=np.diag(PHASES[:4]), **road), status=1) == []
    assert "has not turned enough" in caplog.text


@pytest.mark.parametrize("size", [2, 3, 4])
def test_unknown_phases_on_a_straight_road_give_no_wrong_fix(size):
    rng, line = np.random.default_rng(size), am.Array.ula(size, spacing_m=0.3, freq_hz=CARRIER_HZ)
    for _ in range(20):
        gains, fox_m = np.exp(2j * np.pi * rng.random(size)), 600 * np.exp(1j * rng.uniform(0, 7))
        seen = signatures(line, fox_m, np.arange(-300, 300, 15), gains)
        assert all(holds(fix, on_earth(fox_m)) for fix in located(seen, interval_s=100).fixes)


def test_a_pair_on_a_straight_road_is_trusted_only_with_a_calibration():
    pair, east_m = am.Array.ula(2, spacing_m=0.3, freq_hz=CARRIER_HZ), np.arange(-130, 130, 10)
    for is_calibrated in (False, True):
        locator = located(
            signatures(pair, FOX, east_m, 1, is_calibrated=is_calibrated), interval_s=99
        )
        assert bool(locator.sightings) == is_calibrated
        assert ("is not used" in locator.reasons.get(CARRIER_HZ, "")) != is_calibrated


def test_one_emitters_calibration_serves_another_that_is_heard_only_on_a_straight():
    round_m = 300 * np.exp(1j * np.arange(0, 6, 0.1))
    first = signatures(RING, FOX, round_m, PHASES)
    later = signatures(RING, 300j, np.arange(-130, 130, 10), PHASES, freq_hz=CARRIER_HZ + 1e5)
    assert not located(later, interval_s=100).fixes
    fixes = located(later + first, interval_s=100).fixes
    assert_found(sorted(fixes, key=lambda fix: fix.freq_hz), [FOX, 300j])


def test_an_emitter_that_moves_is_followed(hunted):
    (fix,) = hunted(drive([(FOX, 400, 10, -5 + 1j)], legs=(0, 90, 180, 270, 360, 450), seconds=120))
    assert holds(fix, on_earth(FOX + 120 * (-5 + 1j))) and fix.major_m < 150
    assert (fix.speed_m_s, fix.course_deg) == pytest.approx((5.1, 281), rel=0.1)


def test_positions_come_from_sigmf_and_pass_through_estimates_csv(tmp_path, locate, capsys):
    recording, gps = write_drive(tmp_path / "van", drive([FOX], seconds=60), "sigmf")
    assert_found(locate(recording), [FOX], 40)
    assert main(["estimate", str(recording), "--samples", "512"]) == 0
    (tmp_path / "van.csv").write_text(capsys.readouterr().out)
    assert_found(locate(tmp_path / "van.csv"), [FOX], 40)
    recording, gps = write_drive(tmp_path / "bare", drive([FOX], seconds=60))
    locate(recording, status=1)
    assert "has no position; give --gps" in locate.errors
    assert main(["estimate", str(recording), "--samples", "512"]) == 0
    (tmp_path / "bare.csv").write_text(capsys.readouterr().out)
    assert_found(locate(tmp_path / "bare.csv", "--gps", gps), [FOX], 40)


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("is_turntable", [False, True])
def test_calibrate_from_a_drive_or_a_turntable(tmp_path, is_known, is_turntable):
    motion = {"legs": range(0, 360, 10), "speed_m_s": 0, "seconds": 36} if is_turntable else {}
    driven = drive([FOX], response=np.diag(PHASES), **motion)
    poses = ("sigmf" if is_known else "headings") if is_turntable else "nmea"
    recording, gps = write_drive(tmp_path / "van", driven, poses)
    flags = ["--turning"] if is_turntable else ["--gps", gps]
    flags += ["--transmitter", "{},{}".format(*on_earth(FOX))] * is_known
    assert main(["calibrate", *map(str, [recording, *flags, "-o", tmp_path / "van.json"])]) == 0
    assert phases_off_deg(am.Calibration.load(tmp_path / "van.json"), PHASES) < 3


def test_calibrate_refuses_an_array_that_never_turned(tmp_path, capsys):
    driven = drive([FOX], STRAIGHT, 10, response=np.diag(PHASES), speed_m_s=0)
    recording, _ = write_drive(tmp_path / "van", driven, "headings")
    assert main(["calibrate", str(recording), "--turning", "-o", str(tmp_path / "van.json")]) == 1
    assert "does not determine" in capsys.readouterr().err and not (tmp_path / "van.json").exists()
