import json
import os
import socket

import numpy as np
import pmt
import pytest
from flowgraphs import DEADLINE_S, Inbox, run, snapshot_source, tag
from gnuradio import aiemusic as am
from gnuradio import gr
from places import NOON_S, rmc
from scenes import snapshots

CIRCLE = am.Array.uca(8, radius_wavelengths=0.6)


@pytest.mark.parametrize("start_s", [NOON_S, 0])
def test_a_file_is_matched_to_the_stream_by_time(tmp_path, start_s, caplog):
    lines = (rmc(s, course_deg=10 * s, minutes=30 + 0.06 * s) for s in range(4))
    (tmp_path / "drive.nmea").write_text("".join(lines))
    top_block, gps = gr.top_block(), am.gps_source(tmp_path / "drive.nmea", boresight_deg=90)
    x = snapshots(CIRCLE, np.c_[90 + 10 * np.arange(200) / 100 - 30])
    music, tracker = am.music_reference(CIRCLE, samp_rate=12_800), am.bearing_tracker()
    top_block.connect(snapshot_source(x, [tag(0, "rx_time", float(start_s))]), music)
    top_block.msg_connect(gps, "position", tracker, "position")
    top_block.msg_connect(music, "results", tracker, "results")
    run(top_block)
    (track,) = tracker.tracks
    assert ("same clock" in caplog.text) == (not start_s) == np.isnan(track.latitude_deg)
    if start_s:
        assert track.bearing_deg == pytest.approx(30, abs=0.2)
        assert track.latitude_deg == pytest.approx(51.5 + 0.001 * (track.time_s - NOON_S))


def listening(source):
    top_block, sink = gr.top_block(), Inbox()
    top_block.msg_connect(am.gps_source(source), "position", sink, "in")
    return top_block, lambda: [pmt.to_python(m)["latitude_deg"] for m in list(sink.messages)]


def test_gpsd_is_asked_to_report_and_a_lost_link_is_unknown_until_it_returns():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE_S)
        top_block, latitudes = listening(f"gpsd://127.0.0.1:{server.getsockname()[1]}")
        waiting = [52.0, 51.0]

        def serve():
            if waiting:
                with server.accept()[0] as client:
                    assert json.loads(client.recv(100).removeprefix(b"?WATCH=")[:-2])["json"]
                    report = {"class": "TPV", "mode": 2, "lat": waiting.pop(), "lon": 1.0}
                    client.sendall(b'{"class":"VERSION"}\r\n%s\r\n' % json.dumps(report).encode())
            return 52 in latitudes()

        run(top_block, until=serve)
    assert latitudes()[:4] == pytest.approx([np.nan, 51, np.nan, 52], nan_ok=True)


def test_a_serial_device_that_falls_silent_is_unknown():
    ours, device = os.openpty()
    try:
        top_block, latitudes = listening(os.ttyname(device))
        os.write(ours, rmc(0).encode())
        run(top_block, until=lambda: len(latitudes()) >= 3)
    finally:
        os.close(ours)
        os.close(device)
    assert latitudes()[:3] == pytest.approx([np.nan, 51.5, np.nan], nan_ok=True)


def test_a_missing_file_is_refused_before_the_start(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        am.gps_source(tmp_path / "absent")
