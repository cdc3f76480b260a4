"""Every field of the core's result equals the oracle's, on every instruction set."""

from functools import cache

import numpy as np
import pytest
import scenes
from gnuradio import aiemusic as am
from gnuradio.aiemusic.dsp import oracle, plan
from gnuradio.aiemusic.dsp.core import Core
from gnuradio.aiemusic.dsp.model import Model
from gnuradio.aiemusic.dsp.result import FIELDS
from gnuradio.aiemusic.tools.bench.random_scenes import random_scene

pytestmark = pytest.mark.filterwarnings("ignore:elements are")

RNG = np.random.default_rng(5)
LINE, CIRCLE = am.Array.ula(8), am.Array.uca(5, radius_wavelengths=0.4)
HEXAGON = am.Array.uca(6, radius_wavelengths=0.45)
SCATTERED = am.Array(RNG.uniform(-0.8, 0.8, (7, 3)) * [1, 1, 0], None)
SOLID = am.Array(RNG.uniform(-0.5, 0.5, (9, 3)), None)
PANEL = am.Array([[0, y / 2, z / 2] for y in range(3) for z in range(3)], None)
GAINS = 10 ** RNG.normal(0, 0.1, 8) * np.exp(1j * RNG.uniform(-3, 3, 8))
COUPLING = np.eye(8) + 0.15j * (np.eye(8, k=1) + np.eye(8, k=-1))
COUPLED = am.Calibration(LINE, GAINS, COUPLING)
PAIR = [-20, 33]
ERRORS = np.diag(np.exp(0.1 * scenes.gaussian(RNG, 8)))
SWEEP_DEG = np.arange(-100, 101, 5)
TUNED, RATE = am.Array.ula(8, freq_hz=1e8), {"samp_rate": 2e6}
MEASURED = am.Array.measured(SWEEP_DEG, scenes.steering(CIRCLE, SWEEP_DEG) * np.c_[1:6])


def case(array, azimuth_deg, options=(), mixing=None, batch=19, **scene):
    return array, azimuth_deg, dict(options), mixing, {"batch": batch, **scene}


CASES = {
    "two sources": case(LINE, PAIR),
    "given count": case(LINE, PAIR, {"num_sources": 2}),
    "count too high": case(LINE, [10], {"num_sources": 2}),
    "seven sources": case(LINE, [-56, -34, -12, 0, 12, 34, 56], snr_db=25),
    "noise alone": case(LINE, []),
    "faint source": case(LINE, [15], snr_db=-7),
    "close pair": case(LINE, [10, 13], snr_db=20),
    "unresolved pair": case(LINE, [10, 11], {"joint_fit": False}, snr_db=20),
    "faint pair": case(LINE, PAIR, snr_db=[-3, -6]),
    "endfire": case(LINE, [-30, 84]),
    "jammer": case(LINE, PAIR, snr_db=[110, 10]),
    "both precisions": case(LINE, PAIR, snr_db=[39, 10]),
    "two elements": case(am.Array.ula(2), [25]),
    "three elements": case(am.Array.ula(3, 0.3), [-40, 25], snr_db=20),
    "wide spacing": case(am.Array.ula(6, 0.7), [-10, 30]),
    "33 elements": case(am.Array.ula(33), [-5, 2, 60], batch=3),
    "256 elements": case(am.Array.ula(256), [-5, 40], {"num_sources": 2}, batch=1, samples=64),
    "odd sizes": case(am.Array.ula(7), PAIR, {"num_bins": 37}, samples=101),
    "few samples": case(LINE, PAIR, snr_db=30, samples=5),
    "many samples": case(LINE, PAIR, {"num_bins": 1801}, samples=3001, batch=3),
    "one bin": case(LINE, [10], {"num_bins": 1}, batch=3),
    "circle": case(CIRCLE, [-179.9, 60]),
    "scattered": case(SCATTERED, [-100, 10, 140]),
    "uneven line": case(am.Array([[0, y, 0] for y in (0, 0.37, 0.9, 1.5, 1.81)], None), PAIR),
    "line along x": case(am.Array([[x / 2, 0, 0] for x in range(6)], None), [50, 120]),
    "shuffled line": case(am.Array(LINE.positions_m[[3, 0, 7, 1, 5, 2, 6, 4]], None), PAIR),
    "dead channel": case(LINE, PAIR, mixing=np.diag([1, 1, 1, 0, 1, 1, 1, 1])),
    "duplicate": case(LINE, PAIR, mixing=np.eye(8)[[0, 1, 2, 3, 4, 5, 2, 7]]),
    "masked": case(LINE, PAIR, {"masked_channels": [0, 4]}),
    "mdl": case(LINE, PAIR, {"num_sources": "mdl"}, snr_db=[0, -8]),
    "aic": case(LINE, PAIR, {"num_sources": "aic"}, snr_db=[0, -8]),
    "threshold": case(LINE, PAIR, {"num_sources": "threshold"}, snr_db=[30, 17]),
    "root": case(LINE, [10, 13], {"method": "root", "num_sources": 2}),
    "root masked": case(LINE, PAIR, {"method": "root", "masked_channels": [2]}),
    "bartlett": case(LINE, PAIR, {"method": "bartlett"}),
    "capon": case(CIRCLE, [-20, 93], {"method": "capon"}),
    "smoothed": case(LINE, PAIR, {"subarray_size": 5, "forward_backward": True}),
    "mirrored circle": case(HEXAGON, [-20, 100], {"forward_backward": True}),
    "gains": case(LINE, PAIR, {"calibration": am.Calibration(LINE, GAINS)}, np.diag(GAINS)),
    "coupling": case(LINE, PAIR, {"calibration": COUPLED}, GAINS[:, None] * COUPLING),
    "coupling undone": case(
        LINE, PAIR, {"calibration": COUPLED, "method": "root"}, GAINS[:, None] * COUPLING
    ),
    "coupled circle": case(
        CIRCLE,
        [-179.9, 60],
        {"calibration": am.Calibration(CIRCLE, np.ones(5), COUPLING[:5, :5])},
        COUPLING[:5, :5],
    ),
    "plane": case(SCATTERED, [-100, 30], {"elevation": True}, batch=4, elevation_deg=[25, 60]),
    "panel": case(PANEL, [-40, 30], {"elevation": True}, batch=4, elevation_deg=[-25, 30]),
    "solid": case(SOLID, [179.9, 30], {"elevation": True}, batch=4, elevation_deg=[-40, 75]),
    "textbook": case(LINE, [10, 12], {"joint_fit": False}),
    "echo": case(LINE, [-20, 0], echo=0.5j),
    "echo on a circle": case(CIRCLE, [-20, 100], echo=0.5, snr_db=20),
    "echo and source": case(SCATTERED, [-100, 10, 140], echo=0.6, snr_db=20, batch=9),
    "echo in four samples": case(HEXAGON, [-20, 100], echo=0.4, snr_db=20, samples=4, batch=9),
    "fade on four": case(am.Array.ula(4), [0, 30], echo=-1, snr_db=20, batch=9),
    "echo, count of 1": case(LINE, PAIR, {"num_sources": 1}, echo=0.5, batch=9),
    "echo in elevation": case(
        SOLID, [-90, 30], {"elevation": True}, batch=2, elevation_deg=[-40, 20], echo=0.5
    ),
    "count too low": case(LINE, [-20, 0, 33], {"num_sources": 1}, snr_db=[10, 20, 15], batch=9),
    "count too low to check": case(am.Array.ula(3), [-5, 50], {"num_sources": 1}, batch=9),
    "channel errors": case(LINE, PAIR, mixing=ERRORS, snr_db=[50, 20], batch=9),
    "one sample": case(LINE, PAIR, snr_db=30, samples=1),
    "three samples": case(HEXAGON, [70], snr_db=20, samples=3, batch=9),
    "unequal pair": case(am.Array.ula(2), [25], mixing=np.diag([1, 0.2]), batch=9),
    "sample rate": case(TUNED, PAIR, RATE, batch=9),
    "sample rate, textbook": case(TUNED, PAIR, RATE | {"joint_fit": False}, batch=9),
    "sample rate and gains": case(
        LINE, PAIR, RATE | {"calibration": am.Calibration(LINE, GAINS)}, np.diag(GAINS), batch=9
    ),
    "offset removed": case(LINE, PAIR, {"remove_dc": True}, batch=9),
    "faint in 16 samples": case(LINE, [15], snr_db=-3, samples=16, batch=9),
    "five on five": case(CIRCLE, [-150, -80, 0, 70, 140], snr_db=20, batch=9),
    "aliases": case(am.Array.uca(4, radius_wavelengths=0.5), [0]),
    "sector": case(CIRCLE, [-20, 100], {"sector_deg": (60, -170)}, batch=9),
    "sector of a wide line": case(am.Array.ula(6, 1), [30, 50], {"sector_deg": (10, 80)}, batch=9),
    "pattern": case(CIRCLE, [-50, 60], {"array": MEASURED}, np.diag(np.r_[1:6]), batch=9),
}


@cache
def prepared(name):
    array, azimuth_deg, options, mixing, scene = CASES[name]
    scene, options = dict(scene), dict(options)
    echo = scene.pop("echo", None)
    x = scenes.snapshots(array, azimuth_deg, **scene)
    if echo is not None:  # the second path's signal becomes a copy of the first's
        a = scenes.steering(array, azimuth_deg, scene.get("elevation_deg", 0))
        noise = scenes.snapshots(array, azimuth_deg, **scene | {"snr_db": -300})
        signals = np.linalg.pinv(a) @ (x - noise)
        signals[:, 1] = echo * signals[:, 0]
        x = (a @ signals + noise).astype(np.complex64)
    array = options.pop("array", array)
    x = x if mixing is None else (mixing @ x).astype(np.complex64)
    return am.Music(array, **options), x, oracle.estimate(array, x, **options)


@cache
def from_covariances(name):
    """Without waveforms no signal is separated, so the answer may differ from the snapshots'."""
    music, x, _ = prepared(name)
    wide = x.astype(complex)
    r = wide @ wide.conj().swapaxes(1, 2) / x.shape[2]
    return r, oracle.estimate_covariance(music.array, r, x.shape[2], **CASES[name][2])


def assert_same(got, want, rounding_deg=0):
    np.testing.assert_array_equal(got.num_sources, want.num_sources)
    np.testing.assert_array_equal(got.status, want.status)
    np.testing.assert_array_equal(got.source_status, want.source_status)
    np.testing.assert_array_equal(got.channel_status, want.channel_status)
    np.testing.assert_array_equal(got.signal, want.signal)
    np.testing.assert_allclose(got.signal_freq_hz, want.signal_freq_hz, rtol=0, atol=20)
    found = ~np.isnan(want.azimuth_deg)
    np.testing.assert_array_equal(~np.isnan(got.azimuth_deg), found)
    # Rounding must be lost in the statistical error.
    error_deg = (got.azimuth_deg - want.azimuth_deg + 180) % 360 - 180
    np.testing.assert_array_less(np.abs(error_deg[found]), 2e-4 + 0.01 * want.sigma_deg[found])
    np.testing.assert_allclose(got.elevation_deg, want.elevation_deg, atol=5e-3)
    np.testing.assert_allclose(got.sigma_deg, want.sigma_deg, rtol=0.02, atol=rounding_deg)
    np.testing.assert_allclose(got.power_db, want.power_db, atol=0.05)
    np.testing.assert_allclose(got.spectrum, want.spectrum, atol=2e-4)
    np.testing.assert_allclose(got.channel_power, want.channel_power, rtol=1e-5)
    slack = 0.03 * want.eigenvalues + 1e-14 * want.eigenvalues[:, :1]
    np.testing.assert_array_less(np.abs(got.eigenvalues - want.eigenvalues), slack)


@pytest.mark.parametrize("name", CASES)
def test_snapshots(name, target):
    music, x, expected = prepared(name)
    assert_same(music.estimate(x), expected)


@pytest.mark.parametrize("name", ["two sources", "jammer", "odd sizes", "masked", "many samples"])
def test_covariances(name, target):
    (music, x, _), (r, expected) = prepared(name), from_covariances(name)
    np.testing.assert_allclose(music.covariance(x), r, rtol=1e-10)
    assert_same(music.estimate_covariance(r, x.shape[2]), expected)


@pytest.mark.parametrize(
    "name",
    [
        "two sources",
        "noise alone",
        "jammer",
        "circle",
        "gains",
        "masked",
        "dead channel",
        "echo",
        "one sample",
    ],
)
def test_finishing_another_search(name, target):
    (music, x, _), (r, expected) = prepared(name), from_covariances(name)
    model = Model(music.array, music.settings, music.calibration)
    gains = 1 if model.gains is None else np.outer(model.gains, model.gains.conj())
    values, vectors = np.linalg.eigh(r[:, model.channels[:, None], model.channels] / gains)
    values, vectors = values[:, ::-1], vectors[:, :, ::-1].swapaxes(1, 2)
    count = np.sum(values > 3 * np.median(values[:, 2:], axis=1, keepdims=True), axis=1)
    count *= x.shape[2] > 1
    grid = plan.search_grid(model)
    steering = model.steering(plan.directions_at(model, plan.search_points(model)[0]))
    inside = np.abs(vectors.conj() @ steering.T) ** 2
    height = np.sum(inside * (np.arange(model.size) < count[:, None])[:, :, None], axis=1)
    peaks = height * (height > np.roll(height, 1, 1)) * (height > np.roll(height, -1, 1))
    nulls = grid.coordinates[np.argsort(-peaks, axis=1)[:, :4]]
    power = np.einsum("bii->bi", r).real
    values[-1] = np.nan
    got = Core(model).finish(
        values, vectors, count, nulls, power, 0 * power, x.shape[2], expected.spectrum.copy()
    )
    assert_same(got[:-1], expected[:-1], 1e-5)  # a jammer's error bar is below float32's steps
    assert got.status[-1] == am.Status.NON_FINITE and got.num_sources[-1] == 0


def test_a_pair_that_fits_best_in_one_place_is_parted_alike(target):
    """Such a fit has no minimum to agree on, so it agrees within a part of the error bar."""
    x = scenes.snapshots(LINE, [10, 11], 20, batch=19)
    got, want = am.Music(LINE).estimate(x), oracle.estimate(LINE, x)
    assert np.all(got.num_sources == 2) and np.all(want.num_sources == 2)
    assert np.nanmax(np.abs(got.azimuth_deg - want.azimuth_deg) / want.sigma_deg) < 0.1
    assert np.nanmax(got.power_db) < 30


def test_the_core_fills_every_field_as_it_is_declared():
    music, x, _ = prepared("two sources")
    result = music.estimate(x)
    for name, field in FIELDS.items():
        array = getattr(result, name)
        assert (array.dtype, array.shape) == (field.dtype, result.widths.shape(name, len(x)))


@cache
def oracle_spectrum(name, num_bins):
    music, x, _ = prepared(name)
    return oracle.estimate(music.array, x[:3], **CASES[name][2], num_bins=num_bins).spectrum


@pytest.mark.parametrize("name", ["both precisions", "circle", "coupling"])
def test_spectrum_ends_anywhere_in_a_vector(name, target):
    music, x, _ = prepared(name)
    for num_bins in range(1, 36):
        got = music.replace(num_bins=num_bins).estimate(x[:3])
        np.testing.assert_allclose(got.spectrum, oracle_spectrum(name, num_bins), atol=2e-4)


@cache
def random_shape(seed):
    rng = np.random.default_rng(seed)
    elements, samples = rng.integers(3, 20), rng.integers(20, 600)
    array = am.Array.ula(elements, rng.uniform(0.3, 0.5))
    if seed % 3 == 0:
        array = am.Array.uca(elements + 2, radius_wavelengths=0.06 * (elements + 2))
    angles = rng.uniform(-10, 10, (rng.integers(1, 20), 2)) + np.array([-35, 30])
    x = scenes.snapshots(array, angles, rng.uniform(10, 70, 2), samples=samples, seed=seed)
    options = {"num_bins": rng.integers(2, 700)}
    return am.Music(array, **options), x, oracle.estimate(array, x, **options)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(seed, target):
    music, x, expected = random_shape(seed)
    assert_same(music.estimate(x), expected)


@pytest.mark.parametrize("knows_rate", [True, False])
def test_random_realistic_scenes(knows_rate):
    """A test that a snapshot barely passes may fall either way, so a few may differ."""
    alike = []
    for seed in range(60):
        scene, num_samples = random_scene(seed)
        x, samp_rate = scene.snapshots(2, num_samples), scene.samp_rate if knows_rate else None
        got = am.Music(scene.array, samp_rate=samp_rate).estimate(x)
        want = oracle.estimate(scene.array, x, samp_rate=samp_rate)
        error_deg = (got.azimuth_deg - want.azimuth_deg + 180) % 360 - 180
        differs = (
            (got.signal != want.signal)
            | (got.source_status != want.source_status)
            | (np.abs(error_deg) > 0.1 * want.sigma_deg)
            | (np.abs(got.sigma_deg / want.sigma_deg - 1) > 0.1)
            | (np.abs(got.power_db - want.power_db) > 0.2)
            | (np.abs(got.signal_freq_hz - want.signal_freq_hz) > 1e-3 * scene.samp_rate)
        )
        alike += list((got.status == want.status) & ~differs.any(axis=1))
    assert np.mean(alike) >= 0.97


@cache
def random_batch(seed, knows_rate):
    scene, num_samples = random_scene(seed)
    music = am.Music(scene.array, samp_rate=scene.samp_rate if knows_rate else None)
    return music, scene.snapshots(9, num_samples)


@pytest.mark.parametrize("knows_rate", [True, False])
def test_a_row_does_not_depend_on_its_batch(knows_rate, target):
    """Rows share a vector's lanes, and each loop runs until the last of them is done.

    A further sweep of the eigensolver changes a row's rounding, and a fit with a flat minimum
    magnifies that. So the decisions must be equal, and the values nearly so.
    """
    gaps = []
    for seed in range(60):
        music, x = random_batch(seed, knows_rate)
        batch = music.estimate(x)
        for i in range(len(x)):
            got, want = music.estimate(x[i : i + 1]), batch[i : i + 1]
            for name in ("num_sources", "signal", "status", "source_status", "channel_status"):
                assert np.array_equal(getattr(got, name), getattr(want, name)), (name, i, seed)
            error_deg = (got.azimuth_deg - want.azimuth_deg + 180) % 360 - 180
            in_sigmas = np.abs([error_deg, got.sigma_deg - want.sigma_deg]) / want.sigma_deg
            gaps.append(in_sigmas[..., : want.num_sources[0]].max(initial=0))
    assert np.quantile(gaps, 0.99) < 0.01 and np.max(gaps) < 0.5
