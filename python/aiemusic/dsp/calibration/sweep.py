"""One calibration from captures at any number of carriers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..geometry import FREQUENCY_TOLERANCE
from .calibration import Calibration
from .capture import MAX_PHASE_ERROR_DEG, CalibrationError, Complex, fault
from .curve import MAX_KNOTS, Curve
from .kriging import Kriging
from .passband import MAX_BINS, Passband
from .quality import Quality
from .skews import LEAST_SAMPLES, Real

MAX_CARRIERS = 1024
MOST_BINS = 640  # in all, where the carriers are fewer; the fit's cost grows with their cube
LEAST_RIPPLE = np.radians(1.0)  # less is not worth a filter
KNOTS_PER_LENGTH = 8
# Cables differ by up to 20 m. A longer delay is a receiver's, and does not turn with the carrier.
MAX_CABLE_S = 100e-9
SLOPE_ERROR_S = 5e-9  # by which ripple may tilt the captures' own delays
PHASE_SCATTER = 0.3  # radians, by which a carrier's phase may miss its cable's straight line
# A gap is bridged if it is no wider than this, or than HOLE times the sweep's usual step.
WIDE_GAP_HZ, HOLE = 50e6, 2.5


class Step(NamedTuple):
    """What one carrier's captures gave: gains and delays, and what those leave across the band."""

    fitted: Calibration
    passband: Passband
    channels: NDArray[np.int64]  # those that were not masked


def joined(steps: Sequence[Step]) -> Calibration:
    """The first step's calibration, with the response over frequency that all of them show."""
    first, channels, is_swept = steps[0].fitted, steps[0].channels, len(steps) > 1
    if len(steps) > MAX_CARRIERS:
        raise CalibrationError(f"a sweep has at most {MAX_CARRIERS} carriers, got {len(steps)}")
    if not is_swept and len(steps[0].passband.turns) < 4:
        return first  # of a tone, which shows nothing of its surroundings
    rate, has_hz = first.samp_rate or 1.0, bool(first.samp_rate and first.array.freq_hz)
    carriers = np.array([step.fitted.array.freq_hz or 0.0 for step in steps]) * has_hz
    late = np.array([step.fitted.late_samples[channels] for step in steps])
    late -= late[:, :1]
    gains = np.log([(step.fitted.gains / first.gains)[channels] for step in steps])
    known = [step.fitted.delays_known for step in steps]
    usual = np.median(late[known], axis=0) if any(known) else late[0]
    cables_s, delays = np.zeros(len(channels)), usual
    if is_swept:
        cables_s = _cable_delays_s(carriers, gains.imag, usual, rate)
        delays = (usual - cables_s * rate).round() * any(known)
        _refuse_slips(late[known] - usual, carriers[known], rate, channels)
    gains += 2j * np.pi * np.outer(carriers - carriers[0], cables_s)
    order = np.argsort(carriers)
    gains.imag[order] = np.unwrap(gains.imag[order], axis=0)

    num_bins = MAX_BINS
    while num_bins > 1 and sum(len(s.passband.merged(num_bins).turns) for s in steps) > MOST_BINS:
        num_bins = num_bins * 3 // 4
    bands = [step.passband.merged(num_bins) for step in steps]
    owner = np.repeat(np.arange(len(steps)), [len(band.turns) for band in bands])
    turns, logs, variance = map(np.concatenate, zip(*bands, strict=True))
    logs += gains[owner] - 2j * np.pi * turns[:, None] * (late[owner] - cables_s * rate - delays)
    logs -= logs.mean(axis=1, keepdims=True)
    curves = Kriging(carriers[owner] / rate + turns, turns, logs, variance, is_swept)

    def curve(knots: Real, values: Complex) -> Curve:
        wide = np.zeros((len(knots), first.array.num_elements), complex)
        wide[:, channels] = values - 1j * values.imag[:, :1]
        return Curve(knots, wide)

    spans = _spans(steps, carriers, rate, curves) if has_hz else [(-0.5 * rate, 0.5 * rate)]
    spacing = max(curves.prior.length * rate / KNOTS_PER_LENGTH, 2 * np.ptp(spans) / MAX_KNOTS)
    knots = np.concatenate([np.linspace(a, b, int((b - a) / spacing) + 2) for a, b in spans])
    ripple = curves.over_frequency(knots / rate)
    ripple *= is_swept or _matters(ripple - ripple.mean(axis=0))
    if not has_hz:
        return replace(first, baseband=curve(knots / rate, ripple) if ripple.any() else None)

    offsets = np.linspace(-0.5, 0.5, MAX_BINS + 1)
    baseband = curves.over_offset(offsets)
    baseband *= _matters(baseband)
    changes: dict[str, Any] = {"measured_hz": tuple(spans)}
    if is_swept:
        skews = curves.late_samples
        changes |= _swept_fields(
            steps, channels, delays + skews * (np.ptp(skews) > LEAST_SAMPLES), curves
        )
    elif any(first.skews_samples) and np.ptp(delays) < MAX_CABLE_S * rate:
        # The delays stay as they were counted, but as cables they also turn with the carrier.
        cables_s = delays / rate
        baseband += 2j * np.pi * np.outer(offsets, delays)
    # Beyond the sweep, the cables go on as they were.
    knots, ripple = np.r_[0, knots, 2 * knots[-1]], np.vstack([ripple[:1], ripple, ripple[-1:]])
    ripple -= 2j * np.pi * np.outer(knots - carriers[0], cables_s)
    return replace(
        first,
        radio=curve(knots, ripple) if ripple.any() else None,
        baseband=curve(offsets, baseband) if baseband.any() else None,
        **changes,
    )


def _matters(logs: Complex) -> bool:
    return bool(np.abs(logs).max() > LEAST_RIPPLE)


def _cable_delays_s(carriers: Real, phases: Real, late: Real, rate: float) -> Real:
    """Each channel's most likely delay, from how its phase (carriers, channels) turns.

    Evenly spaced carriers fit a delay and its aliases alike. The captures' own delays, `late`
    samples, then decide: whole, or else less their whole samples, if cables could make them.
    """
    guesses = (delay / rate for delay in (late, late - late.round(), 0 * late))
    guess_s = next(guess for guess in guesses if np.ptp(guess) < MAX_CABLE_S)
    count = 2 * int(16 * MAX_CABLE_S * np.ptp(carriers)) + 401
    tried_s = np.linspace(-2 * MAX_CABLE_S, 2 * MAX_CABLE_S, count)[:, None]
    sums = np.exp(2j * np.pi * tried_s * (carriers - carriers[0])) @ np.exp(1j * phases)
    near_guess = -(((tried_s - guess_s) / SLOPE_ERROR_S) ** 2) / 2
    prior = np.logaddexp(near_guess, -3 - np.abs(tried_s) / MAX_CABLE_S * 5)
    return np.asarray(tried_s[np.argmax(np.abs(sums) / PHASE_SCATTER**2 + prior, axis=0), 0])


def _refuse_slips(slips: Real, carriers: Real, rate: float, channels: NDArray[np.int64]) -> None:
    """`slips` is each capture's delays less the usual ones, in samples."""
    for row, column in np.argwhere(np.abs(slips) > 0.25 + MAX_CABLE_S / 2 * rate):
        raise fault(
            channels[column],
            f"is {slips[row, column]:+.1f} samples late at {carriers[row] / 1e6:g} MHz against "
            "the other carriers; a receiver that slips at a retune needs calibrating after each",
        )


def _spans(
    steps: Sequence[Step], carriers: Real, rate: float, curves: Kriging
) -> list[tuple[float, float]]:
    """In hertz: what the captures held, and the gaps that the curve bridges well enough."""
    order = np.argsort(carriers)
    ends = np.array([steps[i].passband.turns[[0, -1]] for i in order]) * rate
    margin = np.maximum(FREQUENCY_TOLERANCE * carriers[order] - np.ptp(ends, axis=1) / 2, 0)
    margin += rate / MAX_BINS
    low, high = (ends + carriers[order, None] + np.outer(margin, [-1, 1])).T
    low, high = np.maximum(np.minimum.accumulate(low[::-1])[::-1], 1), np.maximum.accumulate(high)
    gaps = low[1:] - high[:-1]
    widest = max(WIDE_GAP_HZ, HOLE * np.median(np.diff(carriers[order])) if len(gaps) > 3 else 0)
    error_deg = np.degrees(curves.error((low[1:] + high[:-1]) / 2 / rate))
    is_hole = (gaps > widest) | ((gaps > 0) & (error_deg > MAX_PHASE_ERROR_DEG))
    starts, stops = low[np.r_[True, is_hole]], high[np.r_[is_hole, True]]
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


def _swept_fields(
    steps: Sequence[Step], channels: NDArray[np.int64], delays: Real, curves: Kriging
) -> dict[str, Any]:
    """The receiver's own delays, and the quality of the worst step or of the curve."""
    late = np.zeros(steps[0].fitted.array.num_elements)
    late[channels] = delays - delays.min()
    residual_deg = float(np.degrees(np.sqrt(np.mean(curves.residual.imag**2))))
    if residual_deg > MAX_PHASE_ERROR_DEG:
        raise CalibrationError(
            f"the captures are {residual_deg:.0f} degrees RMS from any one response; a receiver "
            "whose phases change at a retune needs calibrating after each"
        )
    worst = max((s.fitted.quality or Quality(0) for s in steps), key=lambda q: q.residual_deg)
    return {
        "delays_samples": tuple(late),
        "skews_samples": (),
        "delays_known": any(step.fitted.delays_known for step in steps),
        "quality": replace(worst, residual_deg=max(worst.residual_deg, residual_deg)),
    }
