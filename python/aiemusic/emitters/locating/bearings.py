"""From what was heard to lines of bearing. A signature gives one for each peak of its spectrum."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...dsp.signature import LOAD, arrivals, unit
from ..self_calibration import SelfCalibration, self_calibrate
from .earth import FlatMap, Points, Real
from .plane import TYPICAL_SIGMA_DEG
from .rays import Indices, Rays
from .sightings import STEP_M, Line, Sighting

STRETCH_M = 100.0  # of road, along which the same walls bend the bearings alike
MANY_REPEATS = 48  # more make a line no surer
MAX_MAPPED, BATCH_VALUES = 64, 1 << 18  # looks behind a map, and cells times rays at a time


class LineOfBearing(NamedTuple):
    """One direction that a line allows. See `Rays` for the fields."""

    sighting: Sighting
    look: int
    bias_deg: float
    share: float = 1.0
    worth: float = 1.0
    line: Line | None = None


def resolve(
    heard: Mapping[Line, Sighting],
    freq_hz: float,
    bias_deg: float,
    cures: Mapping[str, SelfCalibration],
) -> tuple[list[LineOfBearing], dict[str, SelfCalibration]]:
    """The bearings by look, and what each station's signatures show of its array.

    `cures` are what other signals have shown, for a station that these leave in doubt.
    """
    most, bearings, calibrations = Counter[int](), [], {}
    signed: dict[tuple[str, int], dict[Line, Sighting]] = defaultdict(dict)
    for line in heard:
        most[line.place.number] = max(most[line.place.number], min(line.repeats, MANY_REPEATS))
    for line, sighting in heard.items():
        if sighting.signature:
            signed[line.station, line.source[1]][line] = sighting
        else:  # Clutter does not repeat itself, and a track has shown that it is none.
            share = 1.0 if line.track else min(line.repeats / most[line.place.number], 1.0)
            bearings.append(LineOfBearing(sighting, line.place.number, bias_deg, share, line=line))
    for (name, size), own in signed.items():
        shown = calibrations[name] = calibration_of([*own.values()])._replace(freq_hz=freq_hz)
        if not shown.fits and name in cures and cures[name].serves(freq_hz, size):
            shown = cures[name]
        bearings += _peaks(own, shown, bias_deg) if shown.fits else []
    return sorted(bearings, key=lambda bearing: bearing.look), calibrations


def calibration_of(
    heard: Sequence[Sighting], known: tuple[float, float] | None = None, insist: bool = False
) -> SelfCalibration:
    """From one station's signatures. `known` is the emitter's latitude and longitude."""
    *places, heading_deg, time_s = np.transpose(
        [(*s.place, s.heading_deg, s.time_s) for s in heard]
    )
    flat = FlatMap.around(*places)
    origin_m, north_deg = flat.project(*places)
    point_m = complex(flat.project(*known)[0]) if known else None
    pose = (
        origin_m,
        heading_deg + north_deg,
        time_s,
        _stretches(origin_m, np.zeros(len(heard), int)),
    )
    return self_calibrate([s.signature for s in heard if s.signature], *pose, point_m, insist)


def _peaks(
    heard: dict[Line, Sighting], shown: SelfCalibration, bias_deg: float
) -> list[LineOfBearing]:
    signatures = [sighting.signature for sighting in heard.values() if sighting.signature]
    steering = signatures[-1].steering
    if shown.response is not None:
        steering = unit(steering @ shown.response.T)
    found = arrivals(np.array([signature.covariance for signature in signatures]), steering)
    sharp_deg = np.nanquantile(found.sigma_deg[:, 0], 0.25)
    # What even the sharper signatures fail to fit is the array's own error, which lasts.
    own_deg = sharp_deg * math.sqrt(abs(shown.misfit) / (shown.misfit + LOAD))
    bias_deg = math.hypot(bias_deg, shown.doubt_deg, own_deg)
    bearings = []
    for (line, sighting), peaks in zip(heard.items(), np.stack(found, 2).tolist(), strict=True):
        # A blurred signature is more often of echoes alone.
        worth = min(1.0, sharp_deg / peaks[0][2]) ** 2
        for azimuth_deg, mirror_deg, sigma_deg, share in peaks:
            if math.isfinite(azimuth_deg):
                peak = sighting._replace(
                    bearing_deg=(sighting.heading_deg - azimuth_deg) % 360,
                    mirror_deg=(sighting.heading_deg - mirror_deg) % 360,
                    sigma_deg=sigma_deg,
                    signature=None,
                )
                bearings.append(
                    LineOfBearing(peak, line.place.number, bias_deg, share, worth, line)
                )
    return bearings


def rays_of(flat: FlatMap, bearings: Sequence[LineOfBearing]) -> Rays:
    """These on a flat map."""
    table = np.array([b.sighting[1:10] for b in bearings]).reshape(-1, 9).T
    *places, bearing_deg, sigma_deg, time_s, _, mirror_deg, _, heading_deg = table
    look, bias, share, worth = np.array([b[1:5] for b in bearings]).reshape(-1, 4).T
    origin_m, north_deg = flat.project(*places)
    station = np.unique([b.sighting.station for b in bearings], return_inverse=True)[1]
    moves = np.bincount(station[np.unique(look, return_index=True)[1]])[station] > 1
    # An error bar well above the bias is taken to include it; a smaller one cannot. Along a path,
    # the surroundings bend bearings differently at each place.
    variance = np.nan_to_num(sigma_deg, nan=TYPICAL_SIGMA_DEG) ** 2
    noise_deg = np.sqrt(np.maximum(variance - bias**2, np.minimum(variance, bias**2 / 4)))
    angles_deg = bearing_deg + north_deg, mirror_deg + north_deg
    errors = np.maximum(noise_deg, moves * bias), bias, share, worth, np.nan_to_num(heading_deg)
    age_s = np.nan_to_num(time_s.max(initial=-math.inf) - time_s) * moves
    firsts = np.searchsorted(look, look)
    groups = station, _stretches(origin_m[firsts], station), look.astype(np.intp)
    return Rays(origin_m, *angles_deg, *errors, age_s, moves, *groups)


def likelihood(rays: Rays, points_m: Points, blur_m: float) -> Real:
    """The log-likelihood ratio of an emitter at each point, with each look either sound or wild."""
    looks = rays.look[rays.firsts]
    rays = rays[np.isin(rays.look, looks[:: math.ceil(len(looks) / MAX_MAPPED)])]
    total, blur_m = np.zeros(points_m.size), max(blur_m, 1e-9)
    step = max(1, BATCH_VALUES // len(rays))
    for first in range(0, len(total), step):
        some_m = points_m.ravel()[first : first + step]
        blur_deg = np.degrees(blur_m / (np.abs(some_m[:, None] - rays.origin_m) + blur_m))
        narrowing = rays.sigma_deg / np.hypot(rays.sigma_deg, blur_deg)
        ratios = np.exp(rays.log_ratio(rays.miss_deg(some_m) * narrowing))
        of_looks = np.add.reduceat(ratios, rays.firsts, axis=1)
        total[first : first + step] = np.log((1 + of_looks) / 2) @ rays.vote[rays.firsts]
    return total.reshape(points_m.shape)


def _stretches(origin_m: Points, station: Indices) -> Indices:
    """Numbers each station's squares of ground. A short path has smaller ones, so as to cross."""
    steps_m = origin_m - origin_m[:1]
    side_m = np.clip(np.abs(steps_m).max(initial=0) / 2, STEP_M, STRETCH_M)
    cells = np.c_[station, (steps_m.real / side_m).round(), (steps_m.imag / side_m).round()]
    return np.unique(cells, axis=0, return_inverse=True)[1].ravel()
