"""HDF5 files, and MATLAB's version 7.3, which is one."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .arrays import FACTS, Index, Variable, Wanted, open_arrays
from .recording import Recording

# A compressed chunk is unpacked whole, and again for each read unless the cache holds it.
CACHE_BYTES = 256 << 20
CACHE_SLOTS = 100_003  # a prime, as HDF5 advises


class _Dataset(Variable):
    """MATLAB writes its columns first, so that HDF5 sees the axes reversed."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.reversed = dataset, "MATLAB_class" in dataset.attrs
        self.shape = dataset.shape[:: -1 if self.reversed else 1]
        self.dtype = dataset.dtype

    def read(self, index: Index = ()) -> NDArray[Any]:
        dataset = self._dataset
        try:
            if math.prod(dataset.chunks or ()) * self.dtype.itemsize > CACHE_BYTES:
                raise OSError(
                    f"its chunks are over {CACHE_BYTES >> 20} MiB; h5repack makes smaller"
                )
            if not self.reversed:
                return np.asarray(dataset[index])
            whole = (slice(None),) * (len(self.shape) - len(index))
            return np.asarray(dataset[(*whole, *index[::-1])]).T
        except OSError as error:
            where = f"{dataset.name} in {dataset.file.filename}"
            raise ValueError(f"{where} cannot be read: {error}") from error


def open_hdf5(path: Path, wanted: Wanted) -> Recording:
    datasets: dict[str, _Dataset] = {}
    attributes: dict[str, Variable] = {}

    def visit(name: str, item: Any) -> None:
        if name.startswith("#"):
            return  # MATLAB's own bookkeeping
        for fact in set(FACTS) & set(item.attrs):
            attributes[f"{name}/{fact}".lstrip("/")] = Variable(np.asarray(item.attrs[fact]))
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            datasets[name] = _Dataset(item)

    try:
        file = h5py.File(path, "r", rdcc_nbytes=CACHE_BYTES, rdcc_nslots=CACHE_SLOTS)
        visit("", file)
        file.visititems(visit)
    except (OSError, RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not an HDF5 file: {error}") from error
    matlab = any(dataset.reversed for dataset in datasets.values())
    return open_arrays(path, attributes | datasets, wanted, matlab)
