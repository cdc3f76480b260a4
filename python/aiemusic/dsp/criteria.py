"""The limits by which nulls, paths and channels are judged, for the oracle and the core alike.

A depth is the share of a steering vector's power outside the signal subspace. A misfit is the
share of an eigenvector's outside the paths' span. Channel errors of 10 degrees and as many nepers
make either about 0.06. Limits that depend on the number of samples are in `count`.
"""

from typing import NamedTuple


class Criteria(NamedTuple):
    # Channels and eigenvalues
    noise_only: float = 1.3  # of the noise: three deviations of a channel's power in 100 samples
    fade: float = 0.2  # of the mean power: paths that leave a channel less explain its silence
    least_excess: float = 1e-3  # of the noise: keeps a counted noise eigenvalue's variance finite
    capon_loading: float = 1e-6  # of the largest eigenvalue: keeps a singular matrix invertible
    steering_floor: float = 1e-9  # the variance of a steering element that float32 rounding leaves

    # MUSIC's nulls
    poor_depth: float = 0.05  # what 9 degree channel errors make; more is POOR_FIT...
    poor_jitters: float = 4.0  # ...beyond this many times the depth that noise makes on average
    poorest_depth: float = 0.25  # and at any noise, a direction 0.3 beamwidths off is no worse
    shallow_depth: float = 0.5  # a null that is more outside the subspace than in is no source...
    peer_ratio: float = 1.5  # ...unless the deepest is hardly better: then the array is at fault
    stray_ratio: float = 10.0  # sources share the array's errors, so their depths are alike

    # The joint fit
    misfit_sigmas: float = 3.5  # a clean snapshot is fitted, at a cost in time alone, 1 in 4,000
    close_pair: float = 0.4  # beamwidths: nulls this near draw each other in, and are fitted
    seed_share: float = 0.75  # of a null that lies in the vectors kept; sidelobes have less
    source_share: float = 0.6  # of an eigenvector: a path explains half at most of a loud channel
    faint_path: float = 0.015  # of its signal's power: a real 86-element radar has lobes of 0.011
    faint_path_ratio: float = 0.1  # of the misfit: a path that leaves less is no such lobe
    starts: float = 3  # tried for each new path: its two neighbours' lobes can outdo its own
    start_share: float = 0.25  # of what the best start takes: those with less seldom end up best
    look_ahead: float = 2  # paths that may fail before one passes: equal ones each fail alone
    look_ahead_misfit: float = 0.02  # a vector; with less, two more paths would be that faint
    echo_misfit: float = 0.1  # a vector: an echo 10 dB down, and rare from 10 degree errors
    echo_evidence: float = 0.5  # of the usual: enough for paths that turn such a misfit into noise
    false_pair_misfit: float = 0.005  # two paths on the sidelobes of three seldom leave less
    doubt_evidence: float = 0.4  # of the usual: a path with so much widens the error bar in full
    sure_freedom: float = 3.5  # with less misfit to go by, Student's t puts under 91% in two sigma
    least_ripple: float = (
        0.1  # of the variance that paths' fringes have: under a third of their depth
    )
    swap_share: float = 0.7  # of the cost: other paths, as many, must leave less to take over
    max_cancellation: float = 10.0  # equal, opposite paths a quarter beamwidth apart reach this
    scan_notch: float = 0.003  # a depth: keeps a new path a twentieth of a beamwidth from the rest

    # Powers
    leak_variances: float = 100.0  # of the array's errors, which a snapshot shows only roughly
    leak_share: float = 0.1  # of a path's largest part: dropping less costs under 0.5 dB

    # Ambiguity and the sector
    twin_coherence: float = 0.98  # distant steering vectors this alike are one source's aliases
    tie_share: float = 0.05  # of a depth: far less than its scatter, far more than its rounding
    rival_sigmas: float = 3.0  # the true direction is ruled out in 1 snapshot of 700
    rival_steps: float = 2.0  # of the search grid: a null that is nearer is the path's own
    rival_reach: float = 1.001  # a squared direction cosine: rounding's leeway past the horizon
    rival_share: float = 0.1  # a path with less part in a rival could not give way to it
    outside_penalty: float = 0.05  # as `poor_depth`: an alias in the sector wins if it fits at all
    edge_sigmas: float = 3.0  # a bearing this near the sector is put on its edge...
    edge_deg: float = 5.0  # ...but from no further than this


CRITERIA = Criteria()
