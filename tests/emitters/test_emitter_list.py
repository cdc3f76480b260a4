"""The emitter list, on words from samples and on words made up from known trains."""

import pickle
from collections import Counter

import numpy as np
import pytest
from gnuradio import aiemusic as am
from pulse_scenes import (
    JAMMER,
    JITTERED,
    LINE,
    RATE,
    SCAN_SAMPLES,
    STAGGER,
    four_radars,
    matches,
    samples,
    steering,
    words_of,
)


def train(intervals_s, count=400, azimuth_deg=10, freq_hz=3e9, width_s=1e-6, first_s=0.0, **more):
    time_s = first_s + np.cumsum(np.resize(intervals_s, count))
    columns = {"azimuth_deg": azimuth_deg, "freq_hz": freq_hz, "width_s": width_s, "power_db": 20}
    columns = {name: np.resize(v, count).astype(float) for name, v in (columns | more).items()}
    return columns | {"time_s": time_s}


def measured(*trains, missing=0.1, seed=0):
    """Words with a receiver's errors, and the train that each is from."""
    rng = np.random.default_rng(seed)
    columns = {name: np.concatenate([t[name] for t in trains]) for name in trains[0]}
    truth = np.repeat(np.arange(len(trains)), [len(t["time_s"]) for t in trains])
    count = len(truth)
    time_ns = np.rint(columns.pop("time_s") * 1e9 + rng.normal(0, 12, count)).astype(np.int64)
    columns["azimuth_deg"] = (columns["azimuth_deg"] + rng.normal(0, 0.2, count) + 180) % 360 - 180
    columns["freq_hz"] += rng.normal(0, 0.02, count) / columns["width_s"]
    columns["width_s"] += rng.normal(0, 17e-9, count)
    words = am.PulseWords.of(
        count, time_ns=time_ns + 1_700_000_000 * 10**9, sigma_deg=[0.2] * count, **columns
    )
    order = np.argsort(time_ns)
    order = order[rng.random(count) >= missing]
    return words[order], truth[order]


def sort(words, cuts=()):
    emitters, edges = am.EmitterList(), [0, *cuts, len(words)]
    parts = [words] if not len(cuts) else map(words.__getitem__, map(slice, edges, edges[1:]))
    sorted_words = am.PulseWords.concatenate([*map(emitters.feed, parts), emitters.flush()])
    assert sorted_words.time_ns.tolist() == words.time_ns.tolist()
    return sorted_words, emitters.emitters


def rows_of(labels, truth, rows):
    """Each train's row. 95% of each train must be in a row of its own, and no row be left over."""
    found = []
    for number in range(truth.max() + 1):
        ((identity, count),) = Counter(labels[truth == number].tolist()).most_common(1)
        assert count >= 0.95 * np.sum(truth == number)
        found.append(next(row for row in rows if row.emitter == identity))
    assert sorted(found, key=lambda row: row.emitter) == [r for r in rows if r.kind == "pulsed"]
    return found


def listed(*trains, **options):
    words, truth = measured(*trains, **options)
    words, rows = sort(words)
    return rows_of(words.emitter, truth, rows)


def test_four_radars_and_a_jammer_from_samples():
    sent = four_radars(1_500_000, missing=0.1)
    words, rows = sort(words_of(samples(sent, 1_500_000, jammers=[JAMMER])))
    found, truth = matches(sent, words), np.array([p.emitter for p in sent])
    labels = np.where(found >= 0, words.emitter[found], -1)
    staggered, agile, scanning, near = rows_of(labels, truth, rows)
    assert staggered.interval_kind == "staggered"
    assert staggered.levels_s == pytest.approx(np.divide(STAGGER, RATE), rel=1e-3)
    assert staggered.interval_s == pytest.approx(np.mean(STAGGER) / RATE, rel=1e-3)
    assert agile.interval_kind == "jittered"
    assert agile.interval_s == pytest.approx(JITTERED / RATE, rel=0.01)
    assert agile.jitter_s == pytest.approx(0.1 * JITTERED / RATE, rel=0.15)
    hops_hz = 3e9 + RATE * np.array([-0.387, 0.413])
    assert (agile.freq_low_hz, agile.freq_high_hz) == pytest.approx(hops_hz, abs=2e4)
    assert scanning.scan_period_s == pytest.approx(SCAN_SAMPLES / RATE, rel=0.01)
    beam_db = sorted(p.snr_db for p in sent if p.emitter == 2)[-2]
    assert (scanning.power_db, scanning.bandwidth_hz / 1e6) == pytest.approx((beam_db, 10), abs=0.1)
    assert (near.interval_kind, near.interval_s) == ("steady", pytest.approx(1777 / RATE, rel=1e-4))
    assert (near.azimuth_deg, near.width_s * 1e6) == pytest.approx((-19, 0.5), abs=0.05)
    own = [p.start * 25 for p in sent if p.emitter == 3]
    assert (near.first_ns, near.last_ns, near.num_pulses) == (own[0], own[-1], len(own))
    assert np.isnan([row.scan_period_s for row in (staggered, agile, near)]).all()
    (jammer,) = (row for row in rows if row.kind == "steady")
    assert (jammer.azimuth_deg, jammer.power_db) == pytest.approx((8, 40), abs=0.2)
    assert (jammer.first_ns, jammer.last_ns) == pytest.approx((0, 37.5e6), abs=1e6)


RNG = np.random.default_rng(7)
HOPS_HZ = 3e9 + 2e6 * np.arange(8)
PAIRS = {
    "frequency": [train(101e-6), train(137e-6, 300, freq_hz=3.005e9)],
    "frequency, with intervals in a simple ratio": [
        train(100e-6), train(150e-6, 270, freq_hz=3.005e9, first_s=25e-6)],
    "frequency, one far slower": [train(31e-6, 900), train(997e-6, 28, freq_hz=3.005e9)],
    "width": [train(101e-6), train(137e-6, 300, width_s=1.25e-6)],
    "bearing, across 180 degrees": [train(101e-6, azimuth_deg=179.9), train(137e-6, 300, -178.6)],
    "interval": [train(101e-6), train(137.3e-6, 300)],
    "hopping": [
        train(101e-6, freq_hz=RNG.choice(HOPS_HZ, 400)), train(137e-6, 300, freq_hz=3.003e9)],
}  # fmt: skip


@pytest.mark.parametrize("difference", PAIRS)
def test_two_radars_that_differ_only_in(difference):
    for row, sent in zip(listed(*PAIRS[difference]), PAIRS[difference], strict=True):
        assert row.interval_kind == "steady"
        assert row.interval_s == pytest.approx(np.diff(sent["time_s"]).mean(), rel=1e-3)


@pytest.mark.parametrize(
    "freq_hz",
    [
        RNG.choice(HOPS_HZ, 400),
        RNG.uniform(3e9, 3.014e9, 400),
        HOPS_HZ,
        RNG.choice(HOPS_HZ[::7], 400),
        np.repeat(RNG.permutation(HOPS_HZ), 50),
    ],
    ids=["at random", "anywhere", "in turn", "between two", "in bursts"],
)
@pytest.mark.parametrize("interval_s", [1e-4, 3e-2])
def test_a_hopper_is_one_row(freq_hz, interval_s):
    (row,) = listed(train(interval_s, freq_hz=freq_hz))
    assert (row.freq_low_hz, row.freq_high_hz) == pytest.approx((3e9, 3.014e9), abs=2e5)
    assert (row.interval_kind, row.interval_s) == ("steady", pytest.approx(interval_s, rel=1e-4))


@pytest.mark.parametrize("missing", [0, 0.1, 0.25])
@pytest.mark.parametrize(
    ("intervals_us", "kind", "levels_us"),
    [
        ([100], "steady", ()),
        ([100, 130], "staggered", (100, 130)),
        ([100, 200, 150], "staggered", (100, 200, 150)),
        ([100, 104, 112, 108, 97], "staggered", (97, 100, 104, 112, 108)),
        ([100, 100, 140], "staggered", (100, 140)),
        (np.repeat([100, 140, 115], 12), "dwell", (100, 140, 115)),
        (np.linspace(100, 150, 25), "sliding", (100, 150)),
        (np.linspace(130, 110, 50), "sliding", (130, 110)),
        (RNG.uniform(97, 103, 500), "jittered", ()),
        (RNG.uniform(70, 130, 500), "jittered", ()),
        (RNG.exponential(100, 500) + 2, "irregular", ()),
    ],
)
def test_kinds_of_interval(intervals_us, kind, levels_us, missing):
    (row,) = listed(train(np.multiply(intervals_us, 1e-6), 500), missing=missing)
    assert row.interval_kind == kind and np.isnan(row.scan_period_s)
    assert np.multiply(row.levels_s, 1e6) == pytest.approx(levels_us, rel=1e-3)
    if kind != "irregular":
        assert row.interval_s * 1e6 == pytest.approx(np.mean(intervals_us), rel=0.01)


def test_a_radar_heard_only_in_its_beam_keeps_its_identity():
    radar = train(1e-3, 30_000)
    off_deg = (radar["time_s"] / 4.7 * 360 + 100) % 360 - 180
    radar["power_db"] = 30 - 12 * (off_deg / 2) ** 2
    (row,) = listed({name: values[radar["power_db"] > 5] for name, values in radar.items()})
    assert (row.scan_period_s, row.interval_s) == pytest.approx((4.7, 1e-3), rel=1e-3)


def test_a_turn_makes_no_new_row_and_no_false_scan():
    radar = train(1e-3, 30_000)
    radar["heading_deg"] = 3 * radar["time_s"]
    radar["azimuth_deg"] = radar["heading_deg"] - 40
    radar["power_db"] = 30 - 12 * ((radar["time_s"] % 4 - 0.02) / 0.02) ** 2
    (row,) = listed({name: values[radar["power_db"] > 18] for name, values in radar.items()})
    assert (row.bearing_deg, row.azimuth_deg) == pytest.approx((40, 3 * 28.04 - 40), abs=0.2)
    assert row.scan_period_s == pytest.approx(4, rel=1e-3) and np.isnan(row.burst_period_s)


@pytest.mark.parametrize("gaps_s", [(0.057, 0.054, 0.127, 6.862), (*[1e-3] * 15, 0.085)])
def test_the_period_of_a_burst(gaps_s):
    _, (row,) = sort(measured(train(gaps_s, 20 * len(gaps_s), width_s=1e-4), missing=0)[0])
    assert row.burst_period_s == pytest.approx(sum(gaps_s), rel=0.01) and np.isnan(
        row.scan_period_s
    )


def test_two_agile_radars_a_degree_apart():
    rng = np.random.default_rng(3)
    one, other = listed(
        train(400e-6, 100, 30, rng.choice(HOPS_HZ, 100)),
        train(530e-6, 75, 31, rng.choice(HOPS_HZ, 75) + 1e6),
    )
    assert (one.interval_s, other.interval_s) == pytest.approx((400e-6, 530e-6), rel=1e-3)


@pytest.mark.parametrize(
    "copy",
    [{"first_s": 30e-6, "power_db": 8}, {"freq_hz": 2.99e9, "power_db": -5}],
    ids=["a late echo", "a spur"],
)
def test_a_copy_of_each_pulse_is_flagged_and_gets_no_row(copy):
    steps = np.random.default_rng(0).uniform(250e-6, 300e-6, 400)
    words, truth = measured(train(steps), train(steps, azimuth_deg=87, **copy))
    words, (row,) = sort(words)
    assert (row.azimuth_deg, row.status) == (
        pytest.approx(10, abs=0.2),
        0,
    ) and row.confidence > 0.99
    assert np.array_equal(words.status & am.Status.ECHO > 0, truth == 1)


@pytest.mark.parametrize("unknown", [["sigma_deg"], ["sigma_deg", "azimuth_deg", "power_db"]])
def test_pdws_from_another_receiver(unknown):
    specs = [(1e-3, -40, 9.4e9, 1e-6), (0.73e-3, -38, 9.41e9, 12e-6), (0.41e-3, 10, 3e9, 1e-6)]
    words, truth = measured(*(train(pri_s, int(0.5 / pri_s), *more) for pri_s, *more in specs))
    words.freq_hz += np.random.default_rng(0).normal(0, 5e5, len(words))
    for name in unknown:
        getattr(words, name)[:] = np.nan
    words, rows = sort(words)
    rows = rows_of(words.emitter, truth, rows)
    assert [row.interval_s for row in rows] == pytest.approx([s[0] for s in specs], rel=1e-3)
    assert np.isnan([row.azimuth_deg for row in rows]).all() == ("azimuth_deg" in unknown)


def test_a_thousand_radars_keep_their_identities():
    rng = np.random.default_rng(2)
    trains = [
        train(pri_s, int(0.06 / pri_s), deg, rng.uniform(2e9, 4e9), 10 ** rng.uniform(-6, -4.5))
        for pri_s, deg in zip(
            rng.uniform(1e-3, 3e-3, 1000), np.linspace(-179, 179, 1000), strict=True
        )
    ]
    words, truth = measured(*trains, missing=0)
    words, rows = sort(words)
    rows.sort(key=lambda row: row.freq_hz)
    sent_hz = np.array([t["freq_hz"][0] for t in trains])
    assert [row.freq_hz for row in rows] == pytest.approx(np.sort(sent_hz), abs=3e4)
    identities = np.array([row.emitter for row in rows])[sent_hz.argsort().argsort()]
    assert np.mean(words.emitter == identities[truth]) > 0.99


def test_a_slow_sweep_is_one_row_with_its_whole_band():
    age = np.arange(700_000) % 200_000 - 100_000
    sweep = 10 * steering(LINE, 40, 0) * np.exp(0.5j * np.pi * age**2 / 200_000)
    emitters = am.EmitterList()
    emitters.feed(words_of(samples([], len(age)) + sweep)), emitters.flush()
    (row,) = emitters.emitters
    assert row.freq_hz == pytest.approx(3e9, abs=2e6)
    assert row.bandwidth_hz + row.freq_high_hz - row.freq_low_hz == pytest.approx(20e6, rel=0.25)


def test_one_beat_is_one_radar_though_an_echo_bends_every_other_bearing():
    (row,) = listed(train(101e-6, azimuth_deg=[10, 11.5]))
    assert row.interval_s == pytest.approx(101e-6, rel=1e-3)


def test_a_moving_radar_keeps_its_identity():
    (row,) = listed(train(1e-3, 5000, azimuth_deg=np.linspace(-25, 25, 5000)))
    assert row.azimuth_deg == pytest.approx(25, abs=0.5)


def test_forty_radars_among_stray_words():
    rng = np.random.default_rng(1)
    trains = [
        train(
            interval_s,
            int(0.3 / interval_s),
            rng.uniform(-60, 60),
            rng.uniform(2.98e9, 3.02e9),
            10 ** rng.uniform(-6.3, -4.5),
        )
        for interval_s in rng.uniform(3e-4, 3e-3, 40)
    ]
    strays = (
        rng.uniform(-60, 60, 100),
        rng.uniform(2.98e9, 3.02e9, 100),
        10 ** rng.uniform(-6.3, -4, 100),
    )
    words, truth = measured(*trains, train(rng.exponential(3e-3, 100), 100, *strays))
    words, rows = sort(words)
    rows_of(words.emitter[truth < 40], truth[truth < 40], rows)
    assert np.mean(words.emitter[truth == 40] == -1) > 0.9


def test_how_the_words_are_fed_changes_nothing():
    words, _ = measured(train(1e-4, 3000), train(7e-3, 60, 30, HOPS_HZ), train(0.11, 4, -40))
    whole, rows = sort(words)
    cut, cut_rows = sort(words, np.sort(np.random.default_rng(0).integers(0, len(words), 200)))
    assert cut.emitter.tolist() == whole.emitter.tolist() and repr(cut_rows) == repr(rows)


def test_memory_is_bounded():
    emitters, sizes = am.EmitterList(), []
    for turn in range(12):
        words, _ = measured(train(1e-4, 5000, first_s=turn / 2), train(1e-2, 50, first_s=turn / 2))
        emitters.feed(words)
        pulsed = emitters._pulsed
        own = pulsed.radars, emitters._held, pulsed._unsorted
        assert len(pickle.dumps(own)) < 300_000
        sizes.append(len(pickle.dumps(emitters)))  # with the ring of words that may have echoes
    assert max(sizes[6:]) < 1.1 * max(sizes[:6]) < 2_500_000
    assert emitters.emitters[0].num_pulses > 50_000


def channelised(emitters, batch=60):
    array = am.Array.ula(8, freq_hz=1e9)
    x = am.Scene(array, emitters, 1e6).snapshots(batch, 2048)
    found = am.Channeliser(am.Music(array), 1e6, 32).estimate(x, spectrum=False)
    index, unknown = found.snapshot * 2048, np.full(len(found.snapshot), np.nan)
    report = am.Report(
        found.result, found.snapshot, index, index / 1e6, 1e9 + found.offset_hz, unknown
    )
    report.bandwidth_hz[:] = 1e6 / 32
    emitters = am.EmitterList()
    assert len(emitters.feed(report)) + len(emitters.flush()) == 0
    return sorted(emitters.emitters, key=lambda row: (round(row.azimuth_deg), row.freq_hz))


def test_a_wide_emitter_in_many_sub_bands_is_one_row():
    wide, low, high = channelised(
        [
            am.Emitter(-30, 15, 100e3, bandwidth_hz=300e3),
            am.Emitter(20, 10, -375e3, "tone"),
            am.Emitter(20, 10, 125e3, "tone"),
        ]
    )
    assert (wide.azimuth_deg, wide.power_db) == pytest.approx((-30, 15), abs=1)
    assert (wide.freq_hz - 1e9, wide.bandwidth_hz) == pytest.approx((100e3, 300e3), rel=0.1)
    assert (low.freq_hz - 1e9, high.freq_hz - 1e9) == pytest.approx((-375e3, 125e3), abs=5e3)


@pytest.mark.parametrize("step_hz", [31.25e3, 187.5e3])
def test_a_hopper_in_sub_bands_is_one_row(step_hz):
    hops_hz = step_hz * np.arange(-2, 3)
    (row,) = channelised([am.Emitter(20, 15, 0, "tone", period_s=7e-3, hops_hz=hops_hz)], 120)
    assert (row.freq_low_hz - 1e9, row.freq_high_hz - 1e9) == pytest.approx(hops_hz[::4], abs=2e4)


def test_refusals():
    with pytest.raises(ValueError, match="expected PulseWords or a Report, got list"):
        am.EmitterList().feed([])
    with pytest.raises(ValueError, match="needs times"):
        am.EmitterList().feed(am.PulseWords.of(1))
