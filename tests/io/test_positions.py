import json

import numpy as np
import pytest
from gnuradio.aiemusic.io.positions import GpsParser, gps_address, read_gps_log
from places import NOON_S, nmea, rmc

NAN = np.nan
TPV = {"class": "TPV", "mode": 3, "time": "2025-01-01T12:00:00.000Z", "lat": 51.5, "lon": -0.125}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (rmc(0), (NOON_S, 51.5, -0.125, 90)),
        ("12:00:00.1 " + rmc(0.5), (NOON_S + 0.5, 51.5, -0.125, 90)),
        (rmc(0, knots=0.4), (NOON_S, 51.5, -0.125, NAN)),
        (rmc(0, status="V"), (NOON_S, NAN, NAN, NAN)),
        (nmea("GPRMC,,V,,,,,,,,,,N"), (NAN,) * 4),
        (nmea("GNRMC,120000,A,0000.0,N,00000.0,E,9,9,010125,,"), (NOON_S, NAN, NAN, NAN)),
        (nmea("GPGGA,120000,3330.0,S,15100.0,E,1,08,0.9,5,M,4,M,,"), (NAN, -33.5, 151, NAN)),
        (json.dumps(TPV | {"speed": 9, "track": 45}), (NOON_S, 51.5, -0.125, 45)),
        (json.dumps(TPV | {"speed": 0.1, "track": 45}), (NOON_S, 51.5, -0.125, NAN)),
        (json.dumps(TPV | {"mode": 1}), (NOON_S, NAN, NAN, NAN)),
    ],
)
def test_a_line_gives_what_it_knows(line, expected):
    assert GpsParser().parse(line) == pytest.approx(expected, nan_ok=True, abs=1e-6)


def test_damaged_lines_give_nothing():
    whole = rmc(0).strip()
    lines = [whole.replace("5130", "5131"), "", "{", "[1]", '{"class": "SKY"}', "$PUBX,00"]
    lines += [whole[:cut] for cut in range(len(whole) - 4)]
    assert [line for line in lines if GpsParser().parse(line)] == []


def test_a_compass_gives_the_heading_while_standing_still(tmp_path):
    lines = [rmc(0, knots=0), nmea("HEHDT,123.0,T"), rmc(1, knots=0), nmea("HEHDT,124.0,T")]
    (tmp_path / "log").write_text("".join([*lines, rmc(9, knots=0)]))
    assert read_gps_log(tmp_path / "log")[:, 3] == pytest.approx([123, 124, NAN], nan_ok=True)


def test_bad_sources_are_named(tmp_path):
    (tmp_path / "log").write_text(rmc(0, status="V"))
    with pytest.raises(ValueError, match="no dated position"):
        read_gps_log(tmp_path / "log")
    assert gps_address("gpsd://mast") == ("mast", 2947)
    for source in ("http://mast:80", "tcp://mast", "gpsd://"):
        with pytest.raises(ValueError, match="a GPS is"):
            gps_address(source)
