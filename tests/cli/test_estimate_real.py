"""`aiemusic estimate` on measured data."""

import numpy as np
import pytest
from estimating import estimate
from scenes import DATA, needs_data

pytestmark = needs_data
N210_DEG = {"m60": -55.14, "m45": -44.91, "m30": -27.06, "p00": -0.17, "p30": 31.10, "p60": 65.01}


@pytest.mark.parametrize(("name", "azimuth_deg"), N210_DEG.items())
def test_usrp_n210(name, azimuth_deg):
    found = estimate(
        DATA / "usrp_n210" / f"az_{name}.sigmf-meta", "--samples", "all", "--sources", 1
    )
    assert found["azimuth_deg"] == pytest.approx([azimuth_deg], abs=0.1)


def test_usrp_x440_sweep():
    path = DATA / "usrp_x440" / "sweep.npz"
    found = estimate(path, "--spacing-wavelengths", 0.5, "--sources", 1)
    assert np.sqrt(np.mean((found["azimuth_deg"] - np.load(path)["placed_deg"]) ** 2)) < 4.5


def test_lofar_sky():
    path = DATA / "lofar_rs509" / "sky.npz"
    found, sky = (
        estimate(path, "--covariance", 195312, "--elevation", "--sources", 3),
        np.load(path),
    )
    (az, el), (true_az, true_el) = (
        np.radians([d["azimuth_deg"], d["elevation_deg"]]) for d in (found, sky)
    )
    az, el = az[:, None], el[:, None]
    cosine = np.sin(el) * np.sin(true_el) + np.cos(el) * np.cos(true_el) * np.cos(az - true_az)
    assert np.degrees(np.arccos(cosine.max(axis=0))).max() < 1.5


def test_ti_radar_targets():
    options = (
        "--spacing-wavelengths 0.5 --samples all --sources 2 --subarray-size 40 --forward-backward"
    )
    found = estimate(DATA / "ti_cascade" / "two_targets.npz", *options.split())
    assert found["azimuth_deg"] == pytest.approx([0, 7], abs=0.2)
