"""The limits of the second looks, which the native and the plain kernels share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LookLimits:
    """Shares are of power, unless they say otherwise."""

    # Focusing.
    narrow_edge: float = 0.02  # of the band fades at an edge where the signal itself lies
    ridge: float = 1e-4  # keeps paths solvable at frequencies where they look alike
    scan_sigmas: float = 3.5  # above the beam of noise, a direction is worth a fit
    scan_share: float = 0.35  # of the residual always is: few elements leave noise a large share
    least_visible: float = 0.05  # of a direction, taken to lie outside the paths' span
    path_sigmas: float = 4.5  # above what noise would explain, a fitted path stays
    gain_advantage: float = 1.2  # channel errors must beat a new path, which may be an echo
    clear_share: float = 0.7  # of the residual in one beam is a path, and no channel's error
    gain_share: float = 0.1  # of the residual, the least that is worth refitting the gains
    cleared_leak: float = 3e-3  # of the ends' leak is left once they are cleared
    settled: float = 0.01  # of the residual: a step that promises less is not taken
    # Images and constants.
    timed_samples: float = 32  # in fewer, any narrow signal looks constant, or like narrow noise
    ghost_share: float = 0.05  # 13 dB: the poorest mixers reject their image by 20
    ghost_explains: float = 0.25  # of what is left, so that a real emitter may lie beside it
    proper_share: float = 0.5  # of a conjugate must be new, or the signal is nearly real-valued
    tonal_lag: float = 0.1  # of the snapshot: a waveform that stays alike so long is a tone
    weaker_share: float = 0.25  # a bearing this much weaker is hidden from a glance
    constant_share: float = 0.3  # of a waveform; chance gives one part in the number of samples
    # Clipping, and no Q.
    half_power: float = 0.7  # of the loudest channel: one without Q has half, give or take
    harmonic_share: float = 0.03  # a bearing this weak may come of clipping too rare for a glance
    rail_ties: float = 8  # values on the rails, beyond twice those one step below
    rail_near: float = 0.9  # of a rail's level: a converter also gives values just short of it
    cut_share: float = 0.25  # of what a channel has alone lies in its peaks, if those were cut
    blanked_share: float = 0.55  # of the instants may be left out, rather than restored
    blanked_delay: float = 0.02  # samples across the array, under which they may
    # Narrow noise.
    noise_spread: float = 1.5  # times the spread of white noise's eigenvalues is not white
    slow_correlation: float = 0.7  # of neighbouring samples, as in 45% of the band
    narrow_lag: float = 3  # samples over which noise must stay alike, as in 30% of the band
    narrow_rows: float = 4  # narrow waveforms that fit no direction are noise
    rounding: float = 1e-11  # of the strongest waveform: what complex64 leaves
    narrow_valid: float = 0.25  # waveform k of too few samples has a lag of a third of N / k
    narrow_step: float = 1.65  # a flat band's correlation halves in 0.6 of a Nyquist interval


LIMITS = LookLimits()
