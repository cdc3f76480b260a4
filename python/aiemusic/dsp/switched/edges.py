"""Where a switch's edges lie and how long they last, by Bayesian model comparison.

The data are a channel's changes at the harmonics of the pattern. The signal's own changes are
Gaussian noise there, whose spectrum is measured between the harmonics; or lines, as of FM in time
with the switch. A hypothesis is an onset and a width, within which each edge may take any size and
any smooth shape. These are integrated out, which leaves the odds of the hypothesis.
"""

import math

import numpy as np

from .changes import changes_alone, changes_beside
from .switch import ROUND_UP, Complex, Edges, Indices, Samples, Switch, Values

SHAPES = 1 / np.hypot(1, np.arange(8))  # the prior size of each cosine in an edge, for a step of 1
SIZES = 3 * 0.5 ** np.arange(12)[:, None]  # of the steps, in radians, with a uniform prior
WIDER = 1.5  # from one width to the next
SLOW_PRIOR = 0.1  # of a width that cannot be dropped, against one that can
LINE_COST, DETAIL_COST = 10.0, 3.0  # the log of the odds against a line at any one harmonic
MOST_EVIDENCE = 30.0  # that a harmonic may give, as a log, until the lines are known
UNLIKELY = 1e-4  # the chance under which another place of the pattern is ruled out
CLEAR = 0.99  # the chance that the edges lie in what is dropped, from which they are followed
# Errors in phase, squared: one not worth dropping samples for, and one that spoils any bearing.
NEGLIGIBLE, RUINOUS = np.radians([0.2, 30]) ** 2


def find_edges(switch: Switch, x: Samples, step: int, known: Edges | None) -> Edges | None:
    """In samples of x, (channels, any), each `step` of the switch's. None if there is no signal.

    A receiver's settling does not change, so only widths near that of `known` edges are tried.
    """
    from scipy.special import softmax  # slow to import

    cycle, dwell = switch.cycle_samples / step, switch.dwells.min() / step
    starts = (switch.starts - switch.starts[0]) / step
    # The pattern is hardest to place where it puts one edge on another.
    shifts = np.subtract.outer(starts, starts).ravel() % cycle
    shifts = shifts[np.unique((shifts + ROUND_UP) % cycle // 1, return_index=True)[1]]
    if cycle < 3 or (switch.is_even and dwell < 2):  # every sample is an edge
        return Edges(ROUND_UP, 0, 0, True, tuple(shifts), 0, math.inf)
    changes = changes_beside(x, cycle, dwell) if len(x) > 1 else changes_alone(x[0], cycle, dwell)
    if changes is None:
        return None
    span = changes.shape[2]
    size = cycle / span  # of a bin. An edge that is one bin wide lies between two samples.
    widest = math.ceil(switch.most_settling(step) / size - 0.5) + 1  # that can be dropped
    tried = np.unique(np.round(widest / WIDER ** np.arange(-3, math.log(widest, WIDER) + 1)))
    if switch.most_settling(step) > dwell / 2:  # the user knows how long it takes
        tried = tried[tried <= widest]
    if known:
        nearest = np.abs((tried - 1) * size - known.width).argmin()
        tried = tried[max(nearest - 1, 0) : nearest + 2]
    period = math.ceil(span / len(starts)) if switch.is_even else span
    data, offsets = _harmonics(changes), (starts / size).round().astype(int)
    onsets, widths, logs, errors = np.hstack(
        [
            _hypotheses(*data, span, offsets, period, int(width), len(x) == 1 and width <= widest)
            for width in tried
        ]
    )
    is_slow = widths > widest
    logs += math.log(SLOW_PRIOR) * is_slow
    odds, best = softmax(logs), np.argmax(np.where(is_slow, -np.inf, logs))
    width, middles = (widths[best] - 1) * size, (onsets + widths / 2) * size
    apart = np.abs((middles - middles[best] - shifts[:, None] + cycle / 2) % cycle - cycle / 2)
    # Antennas that are in phase make no step, so other shifts may fit as well. Their edges fall
    # otherwise on the bins, so they are also given one width more.
    roomy = tried[min(np.searchsorted(tried, widths[best]) + 1, np.sum(tried <= widest) - 1)]
    chances = (apart < dwell / 4) @ (odds + softmax(np.where(widths == roomy, logs, -np.inf)))
    is_alike = switch.is_even | (chances > UNLIKELY) | (shifts == 0)
    # As much is dropped to each side as leaves no likely edge out, as far as there is room.
    most = max(switch.most_settling(step) - width, 0) // 2
    guards = np.linspace(min(math.ceil(width / 4), most), most, 16).round()
    beyond = (apart[is_alike].min(axis=0) - guards[:, None]) / size + (widths - widths[best]) / 2
    # A hypothesis may be wider than its edges by the step between widths.
    missed = np.maximum(np.clip(beyond / widths - (WIDER - 1) / 2, 0, 1), is_slow)
    doubts = np.minimum(missed**2 * errors, RUINOUS) @ odds
    k = np.argmax(doubts < doubts[-1] + NEGLIGIBLE)
    is_clear = bool((missed[-1] < 0.5) @ odds > CLEAR)
    blind = np.minimum(errors, RUINOUS) @ odds
    onset, alike = onsets[best] * size, tuple(shifts[is_alike])
    return Edges(onset, width, guards[k], is_clear, alike, doubts[k] if is_clear else blind, blind)


def _harmonics(changes: Values) -> tuple[Complex, Values]:
    """What repeats in every cycle, (2, harmonics), and the power that chance gives each."""
    from scipy import fft  # slow to import

    _, count, span = changes.shape
    taper = 2 / count * np.hanning(count * span + 1)[:-1].reshape(count, span)
    usual = np.sum(changes * taper, axis=1)
    # Scatter that comes with the switch, as in a glitch or a null, is no part of the signal's.
    scatter = changes.std(axis=1, keepdims=True) + 1e-30
    kept = np.minimum(2 * np.median(scatter, axis=2, keepdims=True) / scatter, 1)
    rest = np.abs(fft.rfft(((changes - usual[:, None]) * kept * taper).reshape(2, -1))) ** 2
    k, aside = np.arange(1, (span + 1) // 2), np.arange(2, np.clip(count // 4, 2, 16) + 1)
    near = np.minimum(np.add.outer(k * count, np.r_[-aside, aside]), rest.shape[1] - 1)
    # High harmonics share their measurements, over an eighth of their frequency to each side.
    sums = np.c_[np.zeros(2), rest[:, near].mean(axis=2).cumsum(axis=1)]
    low, high = k - 1 - k // 8, np.minimum(k + k // 8, len(k))
    return fft.rfft(usual)[:, k], (sums[:, high] - sums[:, low]) / (high - low) + 1e-8


def _hypotheses(
    data: Complex,
    noise: Values,
    span: int,
    offsets: Indices,
    period: int,
    width: int,
    is_chord: bool,
) -> Values:
    """Rows of onsets, widths, log odds, and the errors if those edges were overlooked.

    Onsets, widths and the visits' `offsets` are in bins, of which a cycle has `span`. The
    errors are of the antennas' phases, squared and summed.
    """
    turns = 2 * np.pi * np.arange(1, data.shape[1] + 1) / span
    times, orders = np.arange(width), np.arange(min(width, len(SHAPES)))[:, None]
    cosines = SHAPES[orders] * np.cos(np.pi * orders * (times + 0.5) / width) / width
    shapes = cosines @ np.exp(-1j * np.outer(times, turns))
    terms = (shapes[:, None] * np.exp(-1j * np.outer(offsets, turns))).reshape(-1, len(turns))
    onsets = np.arange(0, period, max(width // 24, 1))

    def normal_equations(power: Values) -> tuple[Values, Values]:
        """(2, terms, terms), which is the same at every onset, and (2, terms, onsets)."""
        whitened = np.c_[terms.real, terms.imag] / np.sqrt(np.c_[power, power] / 2)[:, None]
        spectra = np.zeros((2, len(shapes), span // 2 + 1), complex)
        spectra[..., 1 : len(turns) + 1] = (span * data / power)[:, None] * shapes.conj()
        matched = np.fft.irfft(spectra, span)[..., np.add.outer(offsets, onsets) % span]
        return whitened @ whitened.swapaxes(1, 2), matched.reshape(2, len(terms), -1)

    # The lines are what is left by a first fit, which no one harmonic can pull far.
    gram, matched = normal_equations(noise + np.abs(data) ** 2 / MOST_EVIDENCE)
    fits = np.linalg.solve(gram + 1e-4 * np.eye(len(terms)), matched)
    k = np.sum(fits * matched, axis=(0, 1)).argmax()
    left = np.abs(data - fits[..., k] @ terms * np.exp(-1j * turns * onsets[k])) ** 2 / noise
    # A receiver passes between antennas along a chord, whose logarithm is finer than the shapes.
    cost = np.where(is_chord & (turns * width > np.pi * len(SHAPES)), DETAIL_COST, LINE_COST)
    is_line = left > cost + 1 + np.log1p(left)
    power = noise * np.where(is_line, left, 1)

    # The terms are integrated out, for the likeliest size of the steps.
    gram, matched = normal_equations(power)
    strengths, modes = np.linalg.eigh(gram)
    matched = modes.swapaxes(1, 2) @ matched
    variances = 1 / (SIZES**-2 + strengths.clip(0)[:, None])  # (2, sizes, modes)
    occam = np.log(variances / SIZES**2).sum(axis=2, keepdims=True) / 2 + np.log(SIZES)
    evidence = variances @ matched**2 / 2 + occam  # (2, sizes, onsets)
    logs = evidence.max(axis=1).sum(axis=0) - math.log(len(onsets))
    logs -= np.sum(np.abs(data) ** 2 / power + np.log(power) + cost * is_line)

    # The first term of each edge is its step, and the steps add up to the antennas' phases.
    variances = variances[[[0], [1]], evidence.argmax(axis=1)].swapaxes(1, 2)
    means, count = variances * matched, len(offsets)
    steps = modes[1, :count]
    phases = np.cumsum(steps - steps.mean(axis=0), axis=0)
    phases -= phases.mean(axis=0)
    errors = np.sum((phases @ means[1]) ** 2, axis=0) + np.sum(phases**2, axis=0) @ variances[1]
    # Equal steps that go round the circle leave those phases flat, but their edges still show.
    errors += np.sum(means**2, axis=(0, 1)) / count
    return np.array([onsets, np.full(len(onsets), width), logs, errors])
