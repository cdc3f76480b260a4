"""The emulator back end: the real graph, against the CPU core, the oracle and the truth."""

import dataclasses

import numpy as np
import pytest
from gnuradio import aiemusic as am
from gnuradio.aiemusic import _aie, backends
from gnuradio.aiemusic.backends import Refusal, ports
from gnuradio.aiemusic.backends.decode import decode
from gnuradio.aiemusic.backends.job import Job
from gnuradio.aiemusic.dsp import oracle
from gnuradio.aiemusic.dsp.model import Model
from gnuradio.aiemusic.dsp.result import Status
from gnuradio.aiemusic.link.client import Client
from scenes import DATA, gaussian, needs_data, snapshots

ULA = am.Array.ula(8)
PAIR = [-20, 30]
BACKEND = backends.load("emulator")


def emulate(x, array=ULA, **settings):
    return BACKEND.open(Job(array, x.shape[2], am.Settings(**settings)))(x).result


def assert_identical(a, b):
    for field in dataclasses.fields(a):
        np.testing.assert_array_equal(getattr(a, field.name), getattr(b, field.name), field.name)


def moving_pair(batch):
    return np.c_[np.linspace(-70, -5, batch), np.linspace(15, 65, batch)]


@pytest.mark.parametrize("shape", _aie.SHAPES, ids=str)
@pytest.mark.parametrize("spacing", [0.5, 0.37])
def test_whole_result_is_the_oracles(shape, spacing):
    elements, samples, bins = shape
    array = am.Array.ula(elements, spacing)
    x = snapshots(array, moving_pair(9), [20, 8], samples=samples)
    x[3, 1] = 0
    got, due = emulate(x, array, num_bins=bins), oracle.estimate(array, x, num_bins=bins)
    assert set(got.backend) == {"emulator"}
    assert (got.num_sources == 2).all()
    assert got.status[3] & Status.DEAD_CHANNEL
    for name in ("num_sources", "status", "channel_status", "elevation_deg"):
        np.testing.assert_array_equal(getattr(got, name), getattr(due, name), name)
    for name, tolerance in (("azimuth_deg", 1e-3), ("power_db", 1e-3), ("spectrum", 1e-5)):
        np.testing.assert_allclose(getattr(got, name), getattr(due, name), 0, tolerance)
    for name in ("sigma_deg", "eigenvalues", "channel_power"):
        np.testing.assert_allclose(getattr(got, name), getattr(due, name), 1e-4, 1e-10)


@pytest.mark.parametrize("elements", [4, 8, 16])
@pytest.mark.parametrize("num_sources", [2, "auto"])
@pytest.mark.parametrize(
    ("snr_db", "amplitude"),
    [(10, 1), ([90, 10], 1), (10, 1e-7), (10, 3e4), ([90, 10], 1e-7), (10, 1e-25), (10, 1e25)],
    ids=str,
)
def test_bearings_are_within_two_hundredths_of_a_degree_of_the_cpu_cores(
    elements, num_sources, snr_db, amplitude
):
    array = am.Array.ula(elements)
    x = snapshots(array, moving_pair(64), snr_db) * np.float32(amplitude)
    got = emulate(x, array, num_sources=num_sources)
    assert (got.num_sources == 2).all()
    due = am.Music(array, num_sources).estimate(x)
    np.testing.assert_allclose(got.azimuth_deg, due.azimuth_deg, 0, 0.02)
    np.testing.assert_allclose(got.azimuth_deg[:, :2], moving_pair(64), 0, 2.5)


@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("rule", ["auto", "threshold"])
def test_count_follows_the_cpu_cores_rule_from_noise_alone_upward(elements, rule):
    array = am.Array.ula(elements)
    levels = [[-99, -99], [-8, -99], [-5, -5], [0, 0], [25, -6], [13, 0]]
    x = np.concatenate([snapshots(array, PAIR, snr, 150, seed=i) for i, snr in enumerate(levels)])
    got, due = emulate(x, array, num_sources=rule), am.Music(array, rule).estimate(x)
    assert set(due.num_sources) >= {0, 1, 2}
    # A snapshot that sits on a limit may fall either way in float32.
    assert np.sum((got.num_sources != due.num_sources) | (got.status != due.status)) <= 1


@pytest.mark.parametrize("elements", [4, 8])
@pytest.mark.parametrize("noise", ["uneven", "narrowband"])
def test_auto_says_one_on_real_noise(elements, noise):
    rng, array = np.random.default_rng(1), am.Array.ula(elements)
    w = gaussian(rng, 200, elements, 128)
    if noise == "uneven":
        levels_db = np.r_[0, np.linspace(-4.5, -7, elements - 1)]
        w = np.linalg.qr(gaussian(rng, 200, elements, elements))[0] * 10 ** (levels_db / 20) @ w
    else:
        w = 2 * np.fft.ifft(np.fft.fft(w) * (np.arange(128) < 32))
    x = snapshots(array, [17], 40, 200, noise=0) + w.astype(np.complex64)
    assert np.mean(emulate(x, array).num_sources == 1) >= 0.95


@needs_data
def test_real_sweep_gives_the_cpu_cores_bearings():
    # Padding with zeros changes the covariance only by a factor.
    sweep, array = np.load(DATA / "usrp_x440" / "sweep.npz"), am.Array.ula(4)
    x = sweep["snapshots"].astype(np.complex64)
    got = emulate(np.pad(x, [(0, 0), (0, 0), (0, 128 - x.shape[2])]), array, num_sources=1)
    np.testing.assert_allclose(got.azimuth_deg, am.Music(array, 1).estimate(x).azimuth_deg, 0, 0.02)
    assert np.sqrt(np.mean((got.azimuth_deg[:, 0] - sweep["placed_deg"]) ** 2)) < 4.5


def test_auto_finds_a_0_db_source_and_nothing_in_noise():
    assert np.mean(emulate(snapshots(ULA, [12], 0, 400)).num_sources == 1) >= 0.99
    noise = emulate(snapshots(ULA, [12], -200, 1600))
    assert np.mean(noise.num_sources > 0) < 0.005
    assert (noise.spectrum[noise.num_sources == 0] == 1).all()


@pytest.mark.parametrize("spacing", [0.5, 0.3])
def test_noise_free_source_is_found_at_every_angle(spacing):
    array, truth = am.Array.ula(8, spacing), np.linspace(-89, 89, 713)
    got = emulate(snapshots(array, truth[:, None], noise=0), array)
    assert (got.num_sources == 1).all()
    np.testing.assert_allclose(got.azimuth_deg[:, 0], truth, 0, 2e-3)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, complex(0, np.inf), 0])
def test_bad_snapshot_is_flagged_and_spoils_no_neighbour(bad):
    x = snapshots(ULA, PAIR, batch=8)
    clean = emulate(x, num_sources=2)
    x[5, ... if bad == 0 else -1, -1 if bad else slice(None)] = bad
    got = emulate(x, num_sources=2)
    assert got.status[5] == (Status.NON_FINITE if bad else Status.NO_SIGNAL)
    assert got.num_sources[5] == 0
    assert np.isnan(got.azimuth_deg[5]).all()
    assert (got.spectrum[5] == 1).all()
    assert_identical(got[np.arange(8) != 5], clean[np.arange(8) != 5])


@pytest.mark.parametrize("batch", [1, 7, 9, 24])
def test_result_does_not_depend_on_the_batch(batch):
    x = snapshots(ULA, moving_pair(24))
    assert_identical(emulate(x[:batch]), emulate(x)[:batch])


def test_jobs_that_take_turns_on_one_graph_keep_their_own_settings():
    jobs = [Job(am.Array.ula(8, d), 128, am.Settings(k)) for d, k in ((0.5, 1), (0.25, 2))]
    estimators = [BACKEND.open(job) for job in jobs]
    for job, estimate in [*zip(jobs, estimators, strict=True)] * 2:
        x = snapshots(job.array, PAIR[: job.max_sources], 20, batch=3)
        got, due = estimate(x).result, job.music().estimate(x)
        np.testing.assert_allclose(got.azimuth_deg, due.azimuth_deg, 0, 0.02)
        np.testing.assert_allclose(got.spectrum, due.spectrum, 0, 1e-4)


def test_answer_under_stale_settings_is_an_error():
    settings = ports.settings_vector(Model(ULA, am.Settings()), 128, serial=4)
    outputs = _aie.Design(8, 128, 256).process(settings, ports.pack(snapshots(ULA, PAIR)))
    with pytest.raises(RuntimeError, match="other settings"):
        decode(ports.Outputs(*outputs), 128, 5, Job(ULA).blank(1, "emulator"))


@pytest.mark.parametrize("elements", [4, 8, 16])
def test_odd_input_makes_no_nan_in_any_tile_and_gmio_gives_what_plio_does(elements):
    rng, array = np.random.default_rng(elements), am.Array.ula(elements)
    x = snapshots(array, PAIR, batch=16)
    x[:6] *= (10.0 ** rng.uniform(-36, 36, (6, elements, 1))).astype(np.float32)
    x[6], x[7], x[8] = 3e38 - 3e38j, 1e-44, 1
    x[9] = np.eye(elements, 128)
    x[10, 1:] = x[11, :-1] = x[12, :, 1:] = 0
    x[13] = x[13, 0]
    x[14] = np.sign(x[14].real)
    for count in ("auto", "threshold", elements - 1):
        settings = ports.settings_vector(Model(array, am.Settings(count)), 128)
        results = []
        for gmio in (False, True):
            design = _aie.Design(elements, 128, 256, gmio=gmio)
            design.set_arithmetic(flush_denormals=True, fused=False, nonlinear_error=2**-12)
            results.append(Job(array, 128, am.Settings(count)).blank(16, "emulator"))
            decode(ports.Outputs(*design.process(settings, ports.pack(x))), 128, 0, results[-1])
        assert_identical(*results)
        found = np.isfinite(results[0].azimuth_deg)
        assert np.isfinite([results[0].power_db[found], results[0].sigma_deg[found]]).all()


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (Job(am.Array.ula(6)), "6 x 128"),
        (Job(ULA, 100), "8 x 100"),
        (Job(ULA, 128, am.Settings(num_bins=360)), "360 bins"),
        (Job(am.Array.uca(8, radius_wavelengths=0.5)), "not a uniform line"),
        (Job(ULA, 128, am.Settings(method="root")), "root"),
        (Job(ULA, 128, am.Settings("mdl")), "mdl"),
        (Job(ULA, 128, am.Settings(subarray_size=5)), "subarray_size"),
        (Job(ULA, 128, am.Settings(masked_channels=[1])), "masked_channels"),
        (Job(ULA, covariance=True), "covariance"),
    ],
)
def test_what_the_graph_cannot_serve_is_refused_with_what_it_can(job, cause):
    with pytest.raises(Refusal, match=f"{cause}.*It serves.*8 x 128 with 256 bins"):
        BACKEND.open(job)


def test_embedded_server_says_that_it_is_emulated_and_its_timing_modelled():
    with Client("emulator", Job(ULA, spectrum=False), timeout_s=60) as client:
        result, timing = client.estimate(snapshots(ULA, moving_pair(20), 20))
    assert set(result.backend) == {"emulator"}
    assert result.spectrum.shape == (20, 0)
    np.testing.assert_allclose(result.azimuth_deg[:, :2], moving_pair(20), 0, 0.5)
    assert timing.label == "modelled"
    assert 0.4e-6 < timing.per_snapshot_s <= 1e-6
