"""The survey with default settings, on bands whose truth is their geometry."""

import pickle

import numpy as np
import pytest
from band_scenes import Band, ring_m
from gnuradio import aiemusic as am
from gnuradio.aiemusic.stream.chunk import Break, Chunk
from gnuradio.aiemusic.stream.clock import Clock
from scipy import fft


def line_m(count):
    return np.outer(range(count), [0, 0.9, 0])


def assert_rows(band, rows, truths, within_hz=2e3, within_deg=1.0):
    """Each truth is (offset_hz, azimuth_deg), and has one row. There is no other row."""
    found = [(row.freq_hz - band.carrier_hz, row.azimuth_deg) for row in rows]
    assert len(found) == len(truths), found
    for offset_hz, azimuth_deg in truths:
        assert any(
            abs(hz - offset_hz) < within_hz and abs(deg - azimuth_deg) < within_deg
            for hz, deg in found
        ), (offset_hz, azimuth_deg, found)


def fed(array, chunks, rate=None):
    survey = am.Survey(array, rate)
    words = am.PulseWords.concatenate([*map(survey.feed, chunks), survey.flush()])
    return sorted(survey.emitters, key=lambda row: row.freq_hz), words


RECEIVERS = {
    "plain": lambda band, x: x,
    "silent": lambda band, x: 0 * x,
    "in volts": lambda band, x: 1e-9 * x,
    "unequal gains": lambda band, x: x * np.array([1, 2, 0.5, 1, 1.4])[:, None],
    "coupled": lambda band, x: x + 0.3 * (np.roll(x, 1, 0) + np.roll(x, -1, 0)),
    "two bits and an offset": lambda band, x: np.round(2 * x) + 0.4,
    "a step in gain": lambda band, x: x * (1 + 2 * (band.time_s > 0.05)),
    "a filter and flicker noise": lambda band, x: fft.ifft(
        fft.fft(x)
        * (1 + 3 / (1 + np.abs(band.offsets_hz) / 2e4))
        / np.sqrt(1 + (band.offsets_hz / 1e6) ** 24)
    ),
}


@pytest.mark.parametrize("receiver", RECEIVERS)
def test_noise_alone_lists_nothing(receiver):
    band = Band(1)
    rows, words = band.survey(RECEIVERS[receiver](band, band.samples()))
    assert not rows and not len(words)


@pytest.mark.parametrize("count", [2, 3, 16])
def test_any_number_of_antennas_finds_one_station_and_no_more(count):
    band = Band(count, 1 << 17, positions_m=line_m(count))
    assert_rows(band, band.add(band.fm(), 3e5, 25, -5).survey()[0], [(3e5, 25)])


@pytest.mark.parametrize("rate", [48e3, 250e3, 20e6, 100e6])
def test_any_rate_finds_a_signal_with_its_width_and_power(rate):
    band = Band(0, rate=rate, carrier_hz=3e9, positions_m=ring_m(5, 0.04))
    (row,), _ = band.add(band.noise_like(rate / 20), 0.3 * rate, -70, 3).survey()
    assert row.freq_hz - 3e9 == pytest.approx(0.3 * rate, rel=0.005)
    assert row.bandwidth_hz == pytest.approx(rate / 20, rel=0.1)
    assert (row.azimuth_deg, row.power_db) == pytest.approx((-70, 3), abs=0.3)
    assert (row.status, row.kind) == (0, "steady") and row.confidence > 0.95


@pytest.mark.parametrize(("spacing_hz", "deviation_hz"), [(25e3, 2200), (12.5e3, 1000)])
def test_neighbouring_voice_channels_on_one_hill_are_separate_rows(spacing_hz, deviation_hz):
    band, offsets_hz = Band(2), 2e5 + spacing_hz * np.arange(5)
    for offset_hz, snr_db in zip(offsets_hz, [30, 45, 20, 30, 14], strict=True):
        band.add(band.fm(deviation_hz), offset_hz, 40, band.in_band_db(snr_db, 1e4))
    assert_rows(band, band.survey()[0], [(hz, 40) for hz in offsets_hz], within_hz=500)


@pytest.mark.parametrize("weaker_db", [0, 20])
@pytest.mark.parametrize("apart_hz", [12.5e3, 25e3, 40e3])
def test_strong_carriers_on_one_hill_are_separate_rows_though_their_skirts_meet(
    apart_hz, weaker_db
):
    band, offsets_hz = Band(2), [201e3, 201e3 + apart_hz]
    band.add(1, offsets_hz[0], 40, 30).add(1, offsets_hz[1], 40, 30 - weaker_db)
    assert_rows(band, band.survey()[0], [(hz, 40) for hz in offsets_hz], within_hz=500)


def test_a_transmission_has_its_start_length_frequency_width_and_power():
    band = Band(3)
    call = band.keyed((band.time_s > 0.0123) & (band.time_s < 0.08))
    packets = band.keyed((band.time_s % 0.02 > 0.005) & (band.time_s % 0.02 < 0.007))
    band.add(band.fm() * call, -3e5, 100, 0).add(band.noise_like(1e5) * packets, 5e5, -30, 20)
    (talker, modem), words = band.survey()
    own = words[words.emitter == talker.emitter]
    assert (*own.time_s, *own.width_s) == pytest.approx((0.0123, 0.0677), abs=1e-4)
    assert (*own.azimuth_deg, *own.power_db) == pytest.approx((100, 0), abs=0.2)
    # Its spectrum is near a Gaussian, of which 5.15 standard deviations hold 99%.
    assert own.bandwidth_hz == pytest.approx([5.15 * 1500], rel=0.15)
    own = words[words.emitter == modem.emitter]
    assert own.time_s == pytest.approx(0.005 + 0.02 * np.arange(6), abs=1e-4)
    assert own.width_s == pytest.approx([0.002] * 6, abs=1.5e-4)
    assert own.freq_hz - 145e6 == pytest.approx([5e5] * 6, abs=6e3)
    assert own.bandwidth_hz == pytest.approx([1e5] * 6, rel=0.1)
    assert len(words) == 7 and not words.cut.any() and not words.status.any()
    assert modem.width_s == pytest.approx(0.002, abs=1e-4)
    assert modem.interval_s == pytest.approx(0.02, abs=1e-4)


def test_a_signature_is_the_wave_at_each_antenna():
    band = Band(3)
    _, words = band.add(band.fm(), 4e5, 100, 6).survey()
    wave = 2 * band.array.at_frequency(145.4e6).steering(100)
    assert abs(np.vdot(words.signature[0], wave)) == pytest.approx(4 * 5, rel=0.01)


def test_the_users_of_adjoining_time_slots_are_separate_rows():
    band, users = Band(4), [(10, 30), (25, 15), (-100, 40), (170, 20)]
    slot = (band.time_s / 577e-6).astype(int) % 8
    for user, (azimuth_deg, snr_db) in enumerate(users):
        bursts = band.noise_like(2e5) * band.keyed(slot == user, 20e-6)
        band.add(bursts, 3e5, azimuth_deg, band.in_band_db(snr_db, 2e5))
    assert_rows(band, band.survey()[0], [(3e5, deg) for deg, _ in users], within_hz=1e4)


def test_two_time_shared_channels_on_one_hill_are_no_hopper():
    band = Band(4)
    for offset_hz, slot in (2e5, 0), (6e5, 2):
        is_on = (band.time_s / 1e-3).astype(int) % 4 == slot
        band.add(band.noise_like(1e5) * band.keyed(is_on), offset_hz, 50, 5)
    assert_rows(band, band.survey()[0], [(2e5, 50), (6e5, 50)], within_hz=1e4)


def test_a_hopper_is_one_row_beside_a_station_in_its_direction():
    band = Band(5)
    hops_hz = band.rng.permutation(np.arange(110) % 10)[(band.time_s / 1e-3).astype(int)] * 1e5
    bursts = band.noise_like(4e4) * band.modulated(hops_hz) * band.keyed(band.time_s % 1e-3 < 7e-4)
    band.add(bursts, -8e5, -60, 5, [(100, 10, 2e-6)]).add(band.fm(), -3.5e5, -60, 0)
    hopper, station = sorted(band.survey()[0], key=lambda row: -row.bandwidth_hz)
    assert (hopper.freq_low_hz, hopper.freq_high_hz) == pytest.approx((144.2e6, 145.1e6), abs=1e4)
    assert hopper.bandwidth_hz == pytest.approx(4e4, rel=0.2)
    assert (station.freq_low_hz, station.freq_high_hz) == pytest.approx([144.65e6] * 2, abs=1e3)


@pytest.mark.parametrize("period_s", [0.003, 0.02, 0.1])
def test_a_sweep_across_other_signals_is_one_row(period_s):
    band = Band(5)
    band.add(band.modulated(1.6e6 * (band.time_s / period_s % 1 - 0.5)), 0, 40, 0)
    rows, _ = band.add(band.fm(), -7e5, 100, 5).add(band.noise_like(1e5), 3e5, -60, 10).survey()
    (sweep,) = [row for row in rows if abs(row.azimuth_deg - 40) < 1]
    rows.remove(sweep)
    assert_rows(band, rows, [(-7e5, 100), (3e5, -60)])
    covered_hz = sweep.freq_high_hz - sweep.freq_low_hz + sweep.bandwidth_hz
    assert covered_hz == pytest.approx(1.6e6, rel=0.25)


@pytest.mark.parametrize("weaker_db", [0, 10])
def test_two_stations_on_one_channel_at_once_are_two_rows(weaker_db):
    band = Band(6)
    rows, _ = band.add(band.fm(), 2e5, 10, 5).add(band.fm(), 2e5, 80, 5 - weaker_db).survey()
    assert_rows(band, rows, [(2e5, 10), (2e5, 80)])
    assert sorted(row.power_db for row in rows) == pytest.approx([5 - weaker_db, 5], abs=0.5)


@pytest.mark.parametrize("over_db", [0, 15, 35])
def test_a_narrow_signal_does_not_part_the_wide_one_beneath_it(over_db):
    band = Band(6)
    band.add(band.noise_like(5e5), 2e5, 10, band.in_band_db(15, 5e5), [(-70, 8, 2e-6)])
    rows, _ = band.add(band.fm(), 2.7e5, 80, band.in_band_db(15 + over_db, 1e4)).survey()
    assert_rows(band, rows, [(2e5, 10), (2.7e5, 80)], within_hz=1e4)
    assert rows[0].bandwidth_hz == pytest.approx(5e5, rel=0.05)


def fsk(baud, deviation_hz):
    def waveform(band):
        bits = band.rng.choice([-1, 1], band.size)[(band.time_s * baud).astype(int)]
        return band.modulated(deviation_hz * bits)

    return waveform


def square_bpsk(baud):
    return lambda band: band.rng.choice([-1, 1], band.size)[(band.time_s * baud).astype(int)]


def manchester_fsk(band):
    halves = np.where(band.time_s * 1e4 % 1 < 0.5, 1, -1)
    return band.modulated(3.5e4 * halves * square_bpsk(1e4)(band))


def sweep(period, shape=lambda phase: phase):
    return lambda band: band.modulated(4e5 * (shape(np.arange(band.size) % period / period) - 0.5))


def wifi(band):
    """52 of 64 subcarriers, at an eighth of the sample rate, with a quarter as the prefix."""
    used = np.isin(np.abs(fft.fftfreq(512, 1 / 512)), range(1, 27))
    symbols = fft.ifft(used * 1j ** band.rng.integers(4, size=(band.size // 640 + 1, 512)))
    return np.c_[symbols[:, -128:], symbols].ravel()[: band.size] / symbols.std()


WAVEFORMS = {
    "AM with a tone": lambda band: 1 + 0.8 * np.sin(4e4 * np.pi * band.time_s),
    "a short code": lambda band: band.rng.choice([-1, 1], 15)[np.arange(band.size) // 8 % 15],
    "Wi-Fi": wifi,
    "pager": fsk(1200, 4500),
    "wide FSK": fsk(9600, 2e4),
    "fast FSK": fsk(5e4, 2.5e4),
    "square BPSK": square_bpsk(2e4),
    "fast square BPSK": square_bpsk(1.2e5),
    "AM": lambda band: 1 + 0.4 * band.voice(),
    "syllables": lambda band: band.noise_like(3e3) * np.sin(60 * np.pi * band.time_s).clip(0),
    "broadcast FM": lambda band: band.modulated(2.5e4 * band.voice()),
    "FM with a test tone": lambda band: band.modulated(7.5e4 * np.sin(2e3 * np.pi * band.time_s)),
    "OFDM with no middle carrier": lambda band: fft.ifft(
        fft.fft(band.noise_like(1.1e6)) * (np.abs(band.offsets_hz) > 7.5e3)
    ),
}


@pytest.mark.parametrize("kind", WAVEFORMS)
def test_a_waveform_and_its_echoes_are_one_row(kind):
    band, echoes = Band(9), [(-40, 6, 8e-6), (150, 9, 15e-6)]
    (row,), _ = band.add(WAVEFORMS[kind](band), 3e5, 50, 10, echoes).survey()
    assert abs(row.freq_hz - 145.3e6) < row.bandwidth_hz / 4 + 100
    assert row.azimuth_deg == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    ("waveform", "width_hz"),
    [
        (manchester_fsk, 1e5),
        (sweep(48), 5e5),
        (sweep(240), 4e5),
        (sweep(360, lambda phase: np.abs(2 * phase - 1)), 4e5),
    ],
)
def test_what_swings_in_frequency_within_a_frame_is_one_row(waveform, width_hz):
    band = Band(9)
    (row,), _ = band.add(waveform(band), 3e5, 50, 0, [(-40, 10, 2e-6)]).survey()
    assert row.freq_hz == pytest.approx(145.3e6, abs=width_hz / 4)
    assert row.bandwidth_hz == pytest.approx(width_hz, rel=0.4)
    assert row.azimuth_deg == pytest.approx(50, abs=3)


def test_evenly_spaced_carriers_from_different_directions_are_no_comb():
    band, truths = Band(3), [(3e5 + 5e4 * k, 12 * k) for k in range(-3, 4)]
    for offset_hz, azimuth_deg in truths:
        band.add(np.ones(band.size), offset_hz, azimuth_deg, 0)
    assert_rows(band, band.survey()[0], truths)


def test_the_channels_of_a_base_station_are_separate_rows_though_they_share_a_clock():
    band, truths = Band(4), [(3e5 + 2.5e4 * k, 70) for k in range(4)]
    shape = np.cos(np.pi / 2 * np.clip((np.abs(band.offsets_hz) / 15e3 - 0.325) / 0.35, 0, 1))
    for offset_hz, azimuth_deg in truths:
        symbols = 1j ** band.rng.integers(4, size=band.size) * (np.arange(band.size) % 160 == 0)
        qpsk = fft.ifft(fft.fft(symbols) * shape)
        band.add(qpsk / qpsk.std(), offset_hz, azimuth_deg, 5)
    assert_rows(band, band.survey()[0], truths)


def test_key_clicks_are_no_radar():
    band = Band(2, 1 << 19, 20e6, 3e9, ring_m(8, 0.06))
    (row,), _ = band.add(square_bpsk(2e4)(band), 2e6, -50, 20).survey()
    assert row.kind == "steady" and row.azimuth_deg == pytest.approx(-50, abs=1)


def test_a_radar_and_its_own_jammer_are_two_rows():
    band = Band(2, 1 << 19, 20e6, 3e9, ring_m(8, 0.06))
    band.add(band.keyed(band.time_s % 1e-3 > 9.95e-4, 5e-7), 2e6, -50, 35)
    rows, _ = band.add(band.noise_like(2e6), 2e6, -50, 5).survey()
    assert sorted(row.kind for row in rows) == ["pulsed", "steady"]


def test_a_strong_radar_leaves_no_row_beside_a_station_in_its_own_direction():
    band = Band(6, rate=20e6, carrier_hz=3e9, positions_m=ring_m(8, 0.06))
    pulses = band.keyed(band.time_s % 4e-4 > 3.8e-4, 5e-7)
    band.add(pulses, -2e6, 35, 45).add(band.noise_like(2e4), 1e6, 35, 10)
    rows, _ = band.survey()
    assert_rows(band, rows, [(-2e6, 35), (1e6, 35)], within_hz=2e4)
    assert (rows[0].kind, rows[0].interval_s) == ("pulsed", pytest.approx(4e-4, rel=0.001))


def test_what_a_radars_echo_leaves_beside_a_station_is_no_ok_row():
    band = Band(6, 1 << 20, 20e6, 3e9, ring_m(8, 0.06))
    pulses = band.keyed(band.time_s % 1.3e-3 > 1.29e-3, 5e-7)
    band.add(pulses, -2e6, -70, 40, [(35, 8, 1e-6)]).add(band.noise_like(2e4), -1.3e6, 35, 15)
    rows = [row for row in band.survey()[0] if not row.status]
    assert_rows(band, rows, [(-2e6, -70), (-1.3e6, 35)], within_hz=2e4, within_deg=3)


@pytest.mark.parametrize("rate", [48e3, 96e3, 240e3])
@pytest.mark.parametrize("tone_hz", [250, 1000, 2500])
def test_the_lines_of_fm_in_a_slow_stream_are_one_row(rate, tone_hz):
    band = Band(1, 1 << 16, rate)
    tone = band.modulated(4e3 * np.sin(2 * np.pi * tone_hz * band.time_s))
    (row,), _ = band.add(tone, rate / 8, 40, 15).survey()
    assert row.freq_hz - band.carrier_hz == pytest.approx(rate / 8, abs=100)
    assert (row.azimuth_deg, row.power_db) == pytest.approx((40, 15), abs=0.3)


def test_a_jammer_over_the_whole_band_is_a_row():
    band = Band(9)
    (row,), _ = band.add(band.noise_like(2.4e6), 0, 50, 15).survey()
    assert (row.azimuth_deg, row.bandwidth_hz / 1e6) == pytest.approx((50, 2.4), abs=0.1)


def test_signals_as_strong_as_the_noise_in_their_own_bands_are_found():
    band = Band(10)
    band.add(band.fm(), 2e5, 40, band.in_band_db(0, 8e3))
    band.add(band.noise_like(4e5), -5e5, -70, band.in_band_db(0, 4e5))
    assert_rows(band, band.survey()[0], [(2e5, 40), (-5e5, -70)], within_hz=5e3, within_deg=2)


@pytest.mark.parametrize(("tone_db", "noise"), [(60, 1), (0, 0)])
def test_a_pure_tone_has_no_skirts_that_pass_for_signals(tone_db, noise):
    band = Band(8)
    band.add(1, 200.7e3, 10, tone_db).add(band.fm(), 4e5, 80, -5)
    assert_rows(band, band.survey(band.samples(noise))[0], [(200.7e3, 10), (4e5, 80)], 100)


def test_images_and_an_offset_get_no_row_and_hide_no_station():
    band = Band(7)
    band.add(band.noise_like(3e5), 6e5, 10, 40).add(band.fm(), -2e5, 80, 35)
    x = band.add(band.fm(), -5.5e5, -120, -5).samples()
    imbalance = 0.03 * band.gaussian(5, 1) * (1 + 1j * band.offsets_hz / 4e5)
    x = x + fft.ifft(imbalance * fft.fft(x.conj())) + band.gaussian(5, 1)
    assert_rows(band, band.survey(x)[0], [(6e5, 10), (-2e5, 80), (-5.5e5, -120)])


def test_a_carrier_on_the_tuned_frequency_is_listed_and_flagged():
    band = Band(8)
    (row,), _ = band.add(1, 0, 10, 0).survey()
    assert (row.azimuth_deg, row.status) == (pytest.approx(10, abs=0.2), am.Status.AT_DC)


def test_clipping_makes_no_rows_and_is_named():
    band, truths = Band(11), [(2e5, 40), (3.3e5, -70), (-6e5, 150)]
    for truth, power_db in zip(truths, [30, 27, 0], strict=True):
        band.add(band.fm(), *truth, power_db)
    x = band.samples()
    rail = np.quantile(np.abs(x.real), 0.95)
    rows, _ = band.survey(x.real.clip(-rail, rail) + 1j * x.imag.clip(-rail, rail))
    assert_rows(band, rows, truths)
    assert {row.status for row in rows} == {am.Status.CLIPPED}


def radar(band, interval_s, width_s):
    return band.keyed(band.time_s % interval_s < width_s, 2 / band.rate)


def test_a_strong_radar_and_its_echoes_are_one_row_and_leave_a_weak_station_alone():
    band = Band(12, 1 << 19, 20e6, 450e6, ring_m(7, 0.3))
    band.add(radar(band, 3e-4, 2e-5), 2e6, 100, 40, [(-20, 9, 1e-6), (170, 14, 3e-6)])
    band.add(band.fm(2200), 3.1e6, -50, band.in_band_db(14, 11e3))
    (pulsed, station), words = band.survey()
    assert_rows(band, [pulsed, station], [(2e6, 100), (3.1e6, -50)], 1e4, 2)
    assert (pulsed.interval_s, pulsed.width_s) == pytest.approx((3e-4, 2e-5), rel=0.02)
    assert station.bandwidth_hz == pytest.approx(5.15 * 2200, rel=0.3)
    assert np.count_nonzero(words.emitter == pulsed.emitter) >= 86


def test_how_the_stream_is_cut_changes_nothing():
    band = Band(13)
    band.add(band.fm(), -3e5, 100, 0).add(radar(band, 2e-3, 2e-5), 8e5, 0, 20)
    x = band.add(
        band.noise_like(1e5) * band.keyed(band.time_s % 0.02 < 0.002), 3e5, -30, 9
    ).samples()
    rows, words = band.survey(x)
    cuts = np.sort(band.rng.integers(0, band.size, 60))
    cut_rows, cut_words = fed(band.array, np.split(x, cuts, axis=1), band.rate)
    described = lambda rows: [repr(row).split(", ")[1:] for row in rows]  # noqa: E731
    assert len(rows) == 3 and described(cut_rows) == described(rows)
    assert sorted(cut_words.time_ns) == sorted(words.time_ns)


def station_chunks(headings_deg, azimuths_deg, keyed=False, size=1 << 16):
    for number, (heading_deg, azimuth_deg) in enumerate(
        zip(headings_deg, azimuths_deg, strict=True)
    ):
        band = Band(number, size)
        band.add(band.keyed(band.time_s > 0.01) if keyed else 1, 1.5e5, azimuth_deg, 0)
        yield Chunk(band.samples(), number * size, Clock(2.4e6, 145e6), heading_deg=heading_deg)


@pytest.mark.parametrize("keyed", [False, True])
def test_a_turn_makes_no_new_row(keyed):
    headings_deg = 10.0 * np.arange(12)
    (row,), _ = fed(Band().array, station_chunks(headings_deg, headings_deg - 70, keyed))
    assert (row.bearing_deg, row.azimuth_deg) == pytest.approx((70, 40), abs=1.5)


def test_a_station_stays_one_row_while_a_drive_swings_its_paths():
    band = Band(14, 1 << 19)
    voice = band.fm()
    for azimuth_deg, power_db, doppler_hz in (30, 10, 12), (-80, 9, -9), (150, 7, 3):
        band.add(voice, 2e5 + doppler_hz, azimuth_deg, power_db)
    rows, words = band.survey()
    assert len(rows) == len(words) == 1


def test_a_scanning_receiver_builds_one_list_and_a_retune_cuts_only_what_it_touches():
    def chunks():
        for number in range(4):
            band = Band(number, 1 << 16, carrier_hz=[145e6, 146e6][number % 2])
            for freq_hz, azimuth_deg in (144.5e6, 20), (145.6e6, -100), (146.9e6, 20):
                if abs(freq_hz - band.carrier_hz) < 1.1e6:
                    band.add(band.fm(), freq_hz - band.carrier_hz, azimuth_deg, 0)
            yield Chunk(band.samples(), number << 16, Clock(2.4e6, band.carrier_hz), Break.RETUNE)

    rows, words = fed(Band().array, chunks())
    assert_rows(Band(), rows, [(-5e5, 20), (6e5, -100), (1.9e6, 20)], within_deg=0.3)
    assert len(words) == 8 and words.cut.all()


def test_a_gap_cuts_a_transmission_and_keeps_its_row():
    band = Band(15)
    x, clock = band.add(band.fm(), 2e5, 20, 0).samples(), Clock(2.4e6, 145e6)
    (row,), words = fed(
        band.array, [Chunk(x[:, :99_999], 0, clock), Chunk(x[:, 150_000:], 150_000, clock)]
    )
    assert words.time_s == pytest.approx([0, 0.0625], abs=5e-4)
    assert words.cut.all() and set(words.emitter) == {row.emitter}


def test_bad_samples_are_named_by_what_they_touch():
    band = Band(16)
    band.add(band.fm() * band.keyed(band.time_s < 0.03), 2e5, 20, 0)
    x = band.add(band.fm() * band.keyed(band.time_s > 0.06), -4e5, 130, 0).samples()
    x[2, 200_000:200_003] = np.nan
    rows, words = band.survey(x)
    assert_rows(band, rows, [(2e5, 20), (-4e5, 130)])
    assert words.status.tolist() == [0, am.Status.NON_FINITE]


def test_a_channel_of_nans_is_named_and_costs_no_station():
    band = Band(16)
    x = band.add(band.fm(), 2e5, 20, 0).samples()
    x[3] = np.nan
    (row,), _ = band.survey(x)
    assert row.status & am.Status.DEAD_CHANNEL and row.azimuth_deg == pytest.approx(20, abs=1)


def test_what_is_on_the_air_is_listed_before_it_ends_and_memory_is_level():
    band = Band(17, 1 << 17)
    band.add(band.noise_like(1e5) * band.keyed(band.time_s % 0.005 < 0.002), 3e5, -30, 9)
    x, survey, sizes = band.add(1, -1.5e5, 60, 0).samples(), am.Survey(band.array, 2.4e6), []
    for _ in range(40):
        survey.feed(x)
        sizes.append(len(pickle.dumps((survey._list._steady._emitters, survey._joiner._sums))))
    assert_rows(band, survey.emitters, [(3e5, -30), (-1.5e5, 60)], within_hz=1e4)
    assert survey.ongoing.width_s.max() == pytest.approx(40 * band.size / 2.4e6, abs=0.2)
    assert sizes[-1] < 1.1 * sizes[len(sizes) // 2]
    survey.reset()
    assert not survey.emitters and not len(survey.flush())


def test_refusals():
    with pytest.raises(ValueError, match="needs the sample rate"):
        am.Survey(Band().array, None).feed(np.zeros((5, 9), np.complex64))
    with pytest.raises(ValueError, match="5"):
        am.Survey(Band().array, 1e6).feed(np.zeros((4, 9), np.complex64))
