"""The files are read back with GDAL, as QGIS reads them."""

from xml.etree import ElementTree

import fiona
import numpy as np
import pytest
from gnuradio import aiemusic as am
from places import WGS84, located, moved, sighting

NAME = '<img src=x> & "B" ]]> é'


def written(path, emitter):
    sites = {NAME: moved(emitter, 260, 20e3), "C\x01": moved(emitter, 170, 20e3)}
    locator = located(sighting(name, emitter, sites=sites) for name in sites)
    am.write_map(path, locator.fixes, locator.sightings)
    fiona.supported_drivers.setdefault("LIBKML", "r")
    with fiona.open(path) as layer:
        return list(layer), locator.fixes[0], sites


@pytest.mark.parametrize("name", ["map.geojson", "map.KML"])
@pytest.mark.parametrize("emitter", [(52.2, 0.1), (-17, -179.998)])
def test_an_independent_reader_finds_the_places_and_the_names(tmp_path, name, emitter):
    features, fix, sites = written(tmp_path / name, emitter)
    by_kind = {}
    for feature in features:
        by_kind.setdefault(feature.properties["kind"], []).append(feature)
    assert {kind: len(some) for kind, some in by_kind.items()} == {
        "fix": 1,
        "ellipse": 1,
        "station": 2,
        "bearing": 2,
    }
    (point,), (ellipse,), (station, _) = (by_kind[kind] for kind in ("fix", "ellipse", "station"))
    assert point.geometry.coordinates[1::-1] == pytest.approx(emitter, abs=1e-6)
    assert float(point.properties["major_m"]) == pytest.approx(fix.major_m)
    assert station.geometry.coordinates[1::-1] == pytest.approx(sites[NAME], abs=1e-6)
    assert NAME in dict(station.properties).values()

    crosses = emitter[1] < -179
    assert ellipse.geometry.type == ("MultiPolygon" if crosses else "Polygon")
    area_m2 = 0
    for (ring,) in ellipse.geometry.coordinates if crosses else [ellipse.geometry.coordinates]:
        east, north = np.array(ring).T[:2]
        assert ring[0] == ring[-1] and np.ptp(east) < 1 and np.abs(east).max() <= 180
        area_m2 += WGS84.polygon_area_perimeter(east, north)[0]  # positive if anticlockwise
    assert area_m2 == pytest.approx(np.pi * fix.major_m * fix.minor_m, rel=0.005)


def test_a_name_is_text_in_google_earths_balloon(tmp_path):
    written(tmp_path / "map.kml", (52.2, 0.1))
    html = [e.text for e in ElementTree.parse(tmp_path / "map.kml").iterfind(".//{*}description")]
    assert any("&lt;img" in text for text in html) and not any("<img" in text for text in html)


def test_another_ending_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.geojson or \.kml"):
        am.write_map(tmp_path / "map.csv", [])
