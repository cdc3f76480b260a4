"""The stages ahead of the estimator on 8 antennas, each beside its peer, on one thread."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

from ...dsp.geometry import Array
from ...dsp.music import Music
from ...dsp.scene import Emitter, Scene
from ...stream.averaging import Averager
from ...stream.band import Band, BandSelector
from ...stream.channeliser import KAISER_BETA, TAPS_PER_SUBBAND, Channeliser
from ...stream.triggers import PulseTrigger
from .baseline import NumpyMusic
from .estimator import interleaved_s

RATE = 6.4e6
ARRAY = Array.ula(8, 0.45, freq_hz=2.4e9)
SAMPLES = 1 << 18
CHUNK_SAMPLES = 1 << 15
SUBBANDS, SUBBAND_SNAPSHOT = 64, 8192
CROWD_DEG = np.linspace(-57, 57, 20)
CROWD = [Emitter(deg, 0, 300e3 * (i - 10) + 7e3, "tone") for i, deg in enumerate(CROWD_DEG)]
BAND = (RATE, RATE / 5, RATE / 10)
WEAK_IN_BAND = [Emitter(20, 0, 13 / 64 * RATE, "tone"), Emitter(-35, 40, 19 / 64 * RATE, "tone")]
PULSE_PERIOD, PULSE_START, PULSE_WIDTH = 1024, 300, 60
JAMMED_PULSES = [
    Emitter(
        20,
        15,
        waveform="pulse",
        pulse_width_s=PULSE_WIDTH / RATE,
        period_s=PULSE_PERIOD / RATE,
        start_s=PULSE_START / RATE,
    ),
    Emitter(-35, 40, RATE / 8, "tone"),
]

Job = Callable[[], object]
Samples = NDArray[np.complex64]


def measure(seconds: float = 1.0) -> dict[str, Any]:
    rows = []
    for name, peer_name, ours, peer in _cases():
        ours_s, peer_s = interleaved_s([ours, peer], seconds)
        rows.append(
            {
                "name": name,
                "peer": peer_name,
                "samples_per_s": SAMPLES / ours_s,
                "ratio": peer_s / ours_s,
            }
        )
    return {"cases": rows}


def table(figures: dict[str, Any]) -> Iterator[str]:
    for row in figures["cases"]:
        rate = f"{row['samples_per_s'] / 1e6:.0f} million samples/s on each of 8 antennas"
        yield f"{row['name']}: {rate}, {row['ratio']:.2f} x {row['peer']}"


def require_near(name: str, found: Any, truth: Any, within: float) -> None:
    """A benchmark's answers must be right."""
    if not (np.size(found) and np.abs(np.subtract(found, truth)).max() <= within):
        raise RuntimeError(f"{name} gave answers more than {within:g} from the truth")


def _cases() -> Iterator[tuple[str, str, Job, Job]]:
    yield (
        "Channeliser, 64 sub-bands, 20 occupied",
        "NumPy's filter bank and MUSIC",
        *_channelisers(),
    )
    x = Scene(ARRAY, WEAK_IN_BAND, RATE).samples(SAMPLES)
    for kind in "fir", "iir":
        name = f"{kind.upper()} band selector, a tenth of the band"
        yield name, "SciPy's oaconvolve", _selector(x, kind), _scipy_selector(x)
    snapshots = Scene(ARRAY, [-20, 30], RATE).snapshots(SAMPLES // 128)
    music, averager = Music(ARRAY), Averager(Music(ARRAY), 16)

    def plain() -> object:
        return music.estimate(snapshots, False)

    yield "Power trigger, a pulse in 1,024 samples, jammed", "the estimator", _trigger(), plain
    require_near("the averager", averager.estimate(snapshots).azimuth_deg[:, :2], [-20, 30], 0.5)
    yield "Averager of 16", "the estimator", lambda: averager.estimate(snapshots, False), plain


def _chunks(x: Samples) -> list[Samples]:
    return np.split(x, SAMPLES // CHUNK_SAMPLES, axis=1)


def _channelisers() -> tuple[Job, Job]:
    x = Scene(ARRAY, CROWD, RATE).snapshots(SAMPLES // SUBBAND_SNAPSHOT, SUBBAND_SNAPSHOT)
    bank, music = Channeliser(Music(ARRAY), RATE, SUBBANDS), NumpyMusic(ARRAY, 1)
    taps = signal.firwin(TAPS_PER_SUBBAND * SUBBANDS, 1 / SUBBANDS, window=("kaiser", KAISER_BETA))
    taps = np.repeat(taps, 2).astype(np.float32).reshape(TAPS_PER_SUBBAND, -1)

    def with_numpy() -> NDArray[np.float64]:
        """It tells the occupied sub-bands by their power, and searches only those."""
        found = []
        for snapshot in x:
            blocks = snapshot.view(np.float32).reshape(len(snapshot), -1, 2 * SUBBANDS)
            windows = sliding_window_view(blocks, TAPS_PER_SUBBAND, axis=1)
            folded = np.einsum("mfkt,tk->mfk", windows, taps, order="C").view(np.complex64)
            narrow = fft.fftshift(fft.fft(folded, overwrite_x=True), 2).transpose(2, 0, 1)
            power = (narrow.real**2 + narrow.imag**2).sum(axis=(1, 2))
            found.append(music(narrow[power > 2 * np.median(power)])[:, 0])
        return np.array(found)

    ours = bank.estimate(x, False).result.azimuth_deg[:, 0].reshape(len(x), -1)
    require_near("the channeliser", ours, CROWD_DEG, 0.5)
    require_near("NumPy's channeliser", with_numpy(), CROWD_DEG, 1)
    return lambda: bank.estimate(x, False), with_numpy


def _require_weak_one(name: str, narrow: Samples) -> None:
    require_near(name, Music(ARRAY, 1).estimate(narrow[None, :, 200:-200]).azimuth_deg, 20, 0.2)


def _selector(x: Samples, kind: str) -> Job:
    selector, chunks = BandSelector(Band(*BAND, kind)), _chunks(x)
    _require_weak_one("the band selector", np.hstack([selector.feed(chunk) for chunk in chunks]))
    return lambda: [selector.feed(chunk) for chunk in chunks]


def _scipy_selector(x: Samples) -> Job:
    band = Band(*BAND)
    low_pass = signal.firwin(501, 1.1 * band.bandwidth_hz / 2, window=("kaiser", 8), fs=RATE)
    taps = low_pass * np.exp(2j * np.pi * band.offset_hz / RATE * np.arange(len(low_pass)))
    taps = taps.astype(np.complex64)[None]

    def select() -> Samples:
        return np.asarray(signal.oaconvolve(x, taps, axes=1)[:, :: band.step])

    _require_weak_one("SciPy's filter", select())
    return select


def _trigger() -> Job:
    trigger = PulseTrigger(ARRAY.num_elements)
    chunks = _chunks(Scene(ARRAY, JAMMED_PULSES, RATE).samples(SAMPLES))
    starts = [pulse.sample_index for chunk in chunks for pulse in trigger.feed(chunk)]
    require_near("the trigger", starts, np.arange(PULSE_START, SAMPLES, PULSE_PERIOD), 2)
    return lambda: [trigger.feed(chunk) for chunk in chunks]
