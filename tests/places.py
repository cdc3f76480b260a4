"""Stations and emitters at known places, worked out with pyproj alone."""

import json
from types import SimpleNamespace

import numpy as np
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp.signature import SpatialSignature
from gnuradio.aiemusic.emitters.locating.earth import WGS84

SITES = {"North": (52.26, 0.10), "West": (52.19, 0.02), "East": (52.18, 0.19)}
FIRST, SECOND = (52.222, 0.075), (52.200, 0.135)
NOON_S = 1_735_732_800  # on 1 January 2025


def bearing_deg(station, emitter):
    return WGS84.inv(station[1], station[0], emitter[1], emitter[0])[0] % 360


def apart_m(fix, place):
    return WGS84.inv(fix.longitude_deg, fix.latitude_deg, place[1], place[0])[2]


def moved(place, toward_deg, range_m):
    return WGS84.fwd(place[1], place[0], toward_deg, range_m)[1::-1]


def holds(fix, place):
    """Whether the place is inside the fix's ellipse."""
    toward_deg = bearing_deg((fix.latitude_deg, fix.longitude_deg), place)
    step_m = apart_m(fix, place) * np.exp(1j * np.radians(toward_deg - fix.major_bearing_deg))
    return np.hypot(step_m.real / fix.major_m, step_m.imag / fix.minor_m) < 1


def sighting(name, emitter, time_s=0.0, track=1, off_deg=0.0, freq_hz=433e6, sites=SITES):
    angle_deg = bearing_deg(sites[name], emitter) + off_deg
    return am.Sighting(name, *sites[name], angle_deg, 0.5, time_s, freq_hz, track=track)


def track_of(seen):
    """As the tracker would send it."""
    return seen._asdict() | {"state": "updated", "azimuth_deg": 0.0, "status": "ok"}


def located(sightings, **options):
    locator = am.Locator(**options)
    locator.feed(sightings)
    locator.flush()
    return locator


def nmea(body):
    return f"${body}*{np.bitwise_xor.reduce(list(body.encode())):02X}\r\n"


def rmc(second, status="A", knots=20, course_deg=90, minutes=30.0):
    """At 51 degrees and so many minutes north, 0.125 west, that many seconds after NOON_S."""
    place = f"51{minutes:07.4f},N,00007.5000,W"
    return nmea(f"GPRMC,1200{second:05.2f},{status},{place},{knots},{course_deg},010125,,")


def station_chain(top_block, name, route, emitters=((0, 15),), seconds=1.0, **options):
    """A simulated station that hears FIRST, up to its tracker."""
    array = am.Array.uca(5, radius_m=0.25, freq_hz=433e6)
    length = round(12_800 * seconds)
    source = am.station_source(array, emitters, [FIRST], route, 12_800, length=length, **options)
    return tracker_on(top_block, source, array, name)


def tracker_on(top_block, source, array, name):
    framer, music = am.snapshot_framer(5), am.music_reference(array)
    tracker = am.bearing_tracker(station=name)
    for port in range(5):
        top_block.connect((source, port), (framer, port))
    top_block.connect(framer, music)
    top_block.msg_connect(source, "position", tracker, "position")
    top_block.msg_connect(music, "results", tracker, "results")
    return tracker


CARRIER_HZ, RATE_HZ = 433.92e6, 2048
RING = am.Array.uca(5, radius_m=0.2, freq_hz=CARRIER_HZ)
PHASES = np.exp(1j * np.radians([0, 140, -75, 30, -160]))
BLOCK, STRAIGHT = (0, 90, 180, 270), (0,)


def on_earth(point_m):
    """A point east + j north of FIRST."""
    return moved(FIRST, 90 - np.angle(point_m, deg=True), abs(point_m))


def drive(emitters, legs=BLOCK, seconds=80, array=RING, response=None, speed_m_s=15, seed=0):
    """Samples of a car that passes walls, from path lengths alone; and its pose each second.

    Each emitter is a point, or (point, offset in Hz, amplitude, velocity). The legs are headings
    anticlockwise from east, and the route is centred on FIRST.
    """
    rng, t = np.random.default_rng(seed), np.arange(seconds * 128) / 128
    middles = (np.arange(len(legs))[:, None] + [0.05, 0.95]).ravel() * seconds / len(legs)
    facing = np.exp(1j * np.radians(np.interp(t, middles, np.repeat(legs, 2))))
    car_m = np.cumsum(facing) * speed_m_s / 128
    car_m -= car_m.mean()
    antennas_m = car_m + np.outer(array.positions_m[:, :2] @ [1, 1j], facing)
    shape = array.num_elements, seconds * RATE_HZ
    x = np.zeros(shape, complex)

    def path(source_m):
        return np.exp(-2j * np.pi * abs(source_m - antennas_m) / array.wavelength_m)

    for emitter in emitters:
        point_m, offset_hz, level, velocity = (*np.atleast_1d(emitter), *(400, 10, 0))[:4]
        channel = path(point_m + velocity * t)
        for when in np.arange(0, seconds, 4) if speed_m_s else ():
            wall_m = car_m[when * 128] + rng.uniform(40, 200) * np.exp(2j * np.pi * rng.random())
            channel += 0.3 * np.exp(-(((t - when) / 5) ** 2)) * path(wall_m)
        turns = np.cumsum(offset_hz.real + rng.normal(0, 150, shape[1])) / RATE_HZ
        x += level * np.repeat(channel, RATE_HZ // 128, 1) * np.exp(2j * np.pi * turns)
    x = x if response is None else response @ x
    x += rng.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]
    places = [on_earth(point_m) for point_m in car_m[::128]]
    heading_deg = (90 - np.angle(facing[::128], deg=True)) % 360
    return SimpleNamespace(x=x.astype("c8"), array=array, places=places, heading_deg=heading_deg)


def signatures(array, emitter_m, route_m, gains=1, freq_hz=CARRIER_HZ, is_calibrated=False):
    """Sightings from a car in the open, one a second, from path lengths alone."""
    facing = np.exp(1j * np.angle(np.gradient(route_m)))
    antennas_m = route_m[:, None] + np.outer(facing, array.positions_m[:, :2] @ [1, 1j])
    vectors = gains * np.exp(-2j * np.pi * abs(emitter_m - antennas_m) / array.wavelength_m)
    seen = []
    for time_s, (point_m, vector) in enumerate(zip(route_m, vectors, strict=True)):
        covariance = np.outer(vector, vector.conj()) / len(vector)
        signature = SpatialSignature(array.positions_wavelengths, covariance, is_calibrated)
        more = {"heading_deg": 90 - np.angle(facing[time_s], deg=True), "signature": signature}
        seen.append(am.Sighting("Van", *on_earth(point_m), 0, 3, time_s, freq_hz, **more))
    return seen


def write_drive(path, driven, poses="nmea"):
    """As SigMF, with its poses in `path`.nmea or, for "sigmf" or "headings", in its captures."""
    driven.x.T.tofile(f"{path}.sigmf-data")
    geometry = [{"point": point} for point in driven.array.positions_m.tolist()]
    captures, sentences = [], []
    for second, ((north, east), heading_deg) in enumerate(
        zip(driven.places, driven.heading_deg, strict=True)
    ):
        capture = {"core:sample_start": second * RATE_HZ, "core:frequency": CARRIER_HZ}
        capture["core:datetime"] = f"2025-01-01T12:{second // 60:02}:{second % 60:02}Z"
        capture["spatial:element_geometry"] = geometry
        if poses != "nmea":
            capture["spatial:aperture_azimuth"] = heading_deg
        if poses == "sigmf":
            capture["core:geolocation"] = {"type": "Point", "coordinates": [east, north]}
        captures.append(capture)
        place = f"{north // 1:02.0f}{north % 1 * 60:08.5f},N,000{east * 60:08.5f},E"
        clock = f"12{second // 60:02}{second % 60:02}"
        sentences.append(nmea(f"GPRMC,{clock},A,{place},29,{heading_deg:.1f},010125,,"))
    top = {"core:datatype": "cf32_le", "core:sample_rate": RATE_HZ, "core:version": "1.2.0"}
    top |= {"core:num_channels": len(driven.x), "spatial:num_elements": len(driven.x)}
    meta = {
        "global": top,
        "captures": captures[: 1 if poses == "nmea" else None],
        "annotations": [],
    }
    path.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    path.with_suffix(".nmea").write_text("".join(sentences))
    return path.with_suffix(".sigmf-meta"), path.with_suffix(".nmea")


def phases_off_deg(calibration, gains):
    """The worst of the channels."""
    return np.abs(
        np.angle(calibration.gains / calibration.gains[0] / gains * gains[0], deg=True)
    ).max()
