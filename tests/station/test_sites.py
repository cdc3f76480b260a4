"""Whole stations: their radios, a crash, each other, and TAK."""

import asyncio
import socket
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic.station.peers import OtherStation
from gnuradio.aiemusic.tools.bench import station
from heimdall_mock import MockHeimdall
from sites import FOX, FOX_HZ, HOSTILE, TOKEN, Site, eventually, site_text, way


def test_two_stations_cross_their_bearings_and_tell_tak(tmp_path, tmp_path_factory):
    valley = site_text(f'[web]\ntoken = "{TOKEN}"', "Valley", (52.0, 5.016))
    with (
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        udp.bind(("127.0.0.1", 0))
        valley += f'\n[tak]\nurl = "tcp://127.0.0.1:{tcp.getsockname()[1]}"'
        more = f'[tak]\nurl = "udp://127.0.0.1:{udp.getsockname()[1]}"\n'
        with Site(tmp_path_factory.mktemp("valley"), valley) as other:
            more += f'[[stations]]\nurl = "{other.url}"\ntoken = "{TOKEN}"'
            with Site(tmp_path, site_text(more, HOSTILE + "\x01")) as site:
                (fix,) = eventually(lambda: site.get("fixes"))
                assert way(FOX, (fix["latitude_deg"], fix["longitude_deg"]))[1] < 15
                assert (fix["bearing_deg"], fix["distance_m"]) == pytest.approx(
                    way((52, 5), FOX), rel=0.02
                )
                assert site.health("Valley")["level"] == "ok"
                assert b"<name>Fix 1</name>" in site.ask("/api/fixes.kml").data
                grid = eventually(lambda: site.get("map")["likelihood"])
                events = {}
                udp.settimeout(60)
                while len(events) < 2:
                    event = ElementTree.fromstring(udp.recv(65536))
                    events[event.get("type")] = event
                with tcp.accept()[0] as link:
                    assert b'uid="aiemusic.Valley.bearing.' in link.recv(4096)
                other.process.terminate()
                eventually(lambda: site.health("Valley")["level"] == "bad")
                # With no token, only the machine's own names will do.
                assert site.ask("/api/state", Host="evil.example").status == 403
    (south, west), (north, east) = grid["bounds"]
    shares = (np.argwhere(np.array(grid["values"]) == 100).mean(axis=0) + 0.5) / len(grid["values"])
    assert way(FOX, (north + (south - north) * shares[0], west + (east - west) * shares[1]))[1] < 50
    line, contact = events["u-rb-a"], events["a-u-G"]
    assert HOSTILE in line.get("uid") and HOSTILE in contact.findtext("detail/remarks")
    assert [line.find("point").get(name) for name in ("lat", "lon")] == ["52.0", "5.0"]
    bearing_deg = float(line.find("detail/bearing").get("value"))
    assert bearing_deg == pytest.approx(way((52, 5), FOX)[0], abs=0.5)
    assert way(FOX, [float(contact.find("point").get(name)) for name in ("lat", "lon")])[1] < 15
    sent, stale = (datetime.fromisoformat(contact.get(name)) for name in ("time", "stale"))
    assert sent < stale and abs((datetime.now(UTC) - sent).total_seconds()) < 120


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (200, b"<html>", "not a station's list"),
        (200, b"[" * 100_000, "not a station's list"),
        (200, b" " * (2 << 20), "too long"),
        (200, b'[{"station": "Hill"}]', "this station's name"),
        (200, b'[{"station": "B", "age_s": 0, "bearing_deg": {}}]', "must be numbers"),
        (302, b"", "it answers 302"),
    ],
    ids=range(6),
)
def test_what_another_station_gets_wrong_is_named(status, body, fault):
    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    async def ask(peer):
        task = asyncio.create_task(peer.run())
        while peer.fault == "connecting" and not task.done():
            await asyncio.sleep(0.01)

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.handle_request).start()
        config = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", token=None)
        asyncio.run(ask(peer := OtherStation(config, "Hill", pytest.fail)))
    assert fault in peer.fault


def test_a_scan_lists_each_band_and_a_crash_loses_under_a_second(tmp_path):
    with Site(tmp_path, site_text("[scan]\nfreqs_hz = [150e6, 145.42e6]\ndwell_s = 0.5")) as site:
        eventually(lambda: (site.get("spectrum") or {}).get("freq_hz") == 150e6)
        eventually(lambda: site.get("state")["freq_hz"] == 145.42e6)
        row = site.heard(FOX_HZ)
        assert row["bearing_deg"] == pytest.approx(way((52, 5), FOX)[0], abs=0.5)
        site.control(follow=row["emitter"], gain_db=26)
        # It stays there while the emitter is followed, so one transmission outlasts the dwell.
        eventually(lambda: any(r["end_s"] - r["time_s"] > 2 for r in site.get("history")))
        assert site.heard(FOX_HZ)["power_db"] == pytest.approx(10 + 26, abs=1)
        heard_s = site.heard(FOX_HZ)["last_time_s"]
        site.kill()
    with closing(sqlite3.connect(site.history)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert db.execute("SELECT max(end_s) FROM transmissions").fetchone()[0] > heard_s - 1


def test_a_kraken_is_tuned_and_its_loss_and_the_gps_s_are_shown(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as gps, MockHeimdall() as kraken:
        kraken.frame_s = 0.05
        ports = "\n".join(f"{key} = {port}" for key, port in kraken.ports.items())
        text = f"""version = 1
            array = {{elements = 5, radius_m = 0.2}}
            position = {{gps = "tcp://127.0.0.1:{gps.getsockname()[1]}"}}
            [source]\nkind = "kraken"\nfreq_hz = 433e6\n{ports}"""
        with Site(tmp_path, text) as site, gps.accept()[0] as nmea:
            eventually(lambda: "the radio's 1000000" in site.health("Radio")["text"])
            assert site.health("GPS")["text"] == "The GPS has no fix"
            sentence = b"$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A\r\n"
            eventually(lambda: nmea.sendall(sentence) or site.health("GPS")["level"] == "ok")
            assert site.health("GPS")["text"] == "48.11730, 11.51667, facing 84°"
            site.control(freq_hz=868e6, gain_db=49.6)
            eventually(lambda: site.get("spectrum")["freq_hz"] == 868e6)
            eventually(lambda: [496] * 5 in kraken.commands)
            kraken.has_died = True
            kraken.hang_up_within_a_frame()
            eventually(lambda: site.health("Radio")["level"] == "bad")
            site.kill()


def test_a_recording_is_calibrated_by_the_button_and_its_pulses_share_rows(tmp_path):
    """What comes from a line's broadside is what a splitter gives."""
    array = am.Array.ula(4, spacing_m=0.3, freq_hz=433e6)
    radar = am.Emitter(40, 25, 30e3, "tone", pulse_width_s=5e-4, period_s=0.02)
    for name, emitter in (("splitter", am.Emitter(0, 25)), ("radar", radar)):
        x = am.Scene(array, [emitter], 100e3, phase_error_deg=[0, 50, -70, 120]).samples(200_000)
        np.savez(
            tmp_path / name, x=x, samp_rate=100e3, freq_hz=433e6, positions_m=array.positions_m
        )
    text = 'version = 1\n[array]\ncalibration = "c.json"\n{}\n[source]\nkind = "recording"\n{}'
    with Site(
        tmp_path, text.format("splitter = true", 'path = "splitter.npz"\nrepeat = true')
    ) as site:
        assert site.health("Calibration")["level"] != "ok"
        assert site.ask("/api/control", '{"freq_hz": 1e8}').status == 400
        site.control(calibrate=True)
        eventually(lambda: site.health("Calibration")["text"] == "Calibrated")
    text = text.format("", 'path = "radar.npz"\n[position]\nheading_deg = 100')
    with Site(tmp_path, text) as site:
        eventually(lambda: "has ended" in site.health("Radio")["text"])
        eventually(lambda: sum(row["num_pulses"] for row in site.get("history")) == 100)
        rows = [row for row in site.get("history") if row["bandwidth_hz"] < 50e3]
    assert len(rows) == 2
    for row in rows:
        assert (row["bearing_deg"], row["mirror_deg"]) == pytest.approx((60, 320), abs=1.5)


def test_a_car_calibrates_itself_and_its_list_then_has_true_bearings(tmp_path):
    drive = """speed_m_s = 150
        route_deg = [[52.0, 5.0], [52.0, 5.016], [52.01, 5.016], [52.01, 5.0]]
        phase_error_deg = [0, 140, -75, 30, -160]"""
    with Site(tmp_path, site_text(drive).replace("heading_deg = 30", "")) as site:
        eventually(lambda: "calibrated its own" in site.health("Calibration")["text"])
        (line, *_) = eventually(
            lambda: [
                line
                for line in site.get("bearings")
                for row in site.get("emitters")
                if (row["emitter"], row["status"]) == (line["track"], "ok")
            ]
        )
        (fix,) = eventually(lambda: site.get("fixes"))
    here = line["latitude_deg"], line["longitude_deg"]
    assert abs((line["bearing_deg"] - way(here, FOX)[0] + 180) % 360 - 180) < 10
    assert way(FOX, (fix["latitude_deg"], fix["longitude_deg"]))[1] < fix["major_m"]


def test_the_benchmark_lists_its_emitters():
    figures = station.measure(num_emitters=2, num_new=1, seconds=3)
    assert len(figures["delays_s"]) == 1 and figures["delays_s"][0] > 0 < figures["cores"]
    assert "2 emitters, 3 browsers" in next(station.table(figures))
