"""The snapshots behind the golden data: ordinary scenes, and those that break a careless design."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...backends.ports import LANES
from ...dsp.geometry import Array


def golden_scenes(array: Array, num_samples: int) -> dict[str, NDArray[np.complex64]]:
    """Named snapshots, the same at every call, and a whole number of groups of them."""
    rng = np.random.default_rng(3)
    size = array.num_elements

    def gaussian(rows: int) -> NDArray[np.complex128]:
        return rng.normal(size=(rows, 2 * num_samples)).view(complex) / np.sqrt(2)

    def scene(
        azimuth_deg: ArrayLike, snr_db: ArrayLike, noise: float = 1
    ) -> NDArray[np.complex128]:
        steering = array.steering(np.asarray(azimuth_deg, float)).T
        amplitude = 10 ** (np.asarray(snr_db) / 20)
        return steering * amplitude @ gaussian(steering.shape[1]) + noise * gaussian(size)

    spread = 1 if array.broadside_deg is not None else 2.6  # all the way round
    scenes = {
        f"{count} sources": scene(spread * np.linspace(-55, 58, count), 15)
        for count in sorted({*range(min(size, 8)), size - 1})
    }
    pair = [-20, 30]
    scenes |= {
        "close pair": scene([10, 13], 35),
        "close pair off broadside": scene([-52, -47], 35),
        "endfire left": scene([87], 30),
        "endfire right": scene([-86, 5], 30),
        "faint source": scene([25], 4 - 10 * np.log10(size)),
        "faint beside strong": scene(pair, [20, 5 - 10 * np.log10(size)]),
        "dead antenna": scene(pair, 10) * (np.arange(size) != 2)[:, None],
        "dead first antenna": scene(pair, 10) * (np.arange(size) != 0)[:, None],
        "duplicated channel": scene([30], 10)[[0, 1, 1, *range(3, size)]],
        "noise-free broadside": scene([0], 0, noise=0),
        "noise-free pair": scene(pair, 0, noise=0),
        "jammer 80 dB up": scene(pair, [90, 10]),
        "amplitude 1e-7": scene(pair, 10) * 1e-7,
        "amplitude 3e4": scene(pair, 10) * 3e4,
        "growing 1000 times": scene(pair, 10) * np.geomspace(1, 1000, num_samples),
        "only zeros": scene([], 0, noise=0),
    }
    scenes |= {f"noise {i}": scene([], 0) for i in range(-len(scenes) % LANES)}
    return {name: x.astype(np.complex64) for name, x in scenes.items()}
