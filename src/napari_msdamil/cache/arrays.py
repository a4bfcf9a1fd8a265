"""Arrays kept on disk as zarr, each under a key made of all that determines it."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_msdamil.cache.eviction import added, size_of
from napari_msdamil.cache.leases import hold
from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.files import atomic_folder, cache_folder
from napari_msdamil.core.temporary import remove

CHUNK_ROWS = 4096


def entry(key: str) -> Path:
    return cache_folder() / "arrays" / key[:2] / f"{key}.zarr"


def load(key: str) -> np.ndarray | None:
    """Return the array, or None if it is absent or damaged."""
    hold(path := entry(key))
    if not path.exists():
        return None
    try:
        return read_array(path, sys.maxsize)[0]
    except ValueError:
        remove(path)
        return None


def store(key: str, values: np.ndarray) -> None:
    hold(path := entry(key))
    with atomic_folder(path, flush=False) as temporary:
        write_array(temporary, values, (CHUNK_ROWS,), compress=values.itemsize == 1)
    added(size_of(path))


def remembered(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Return the stored array, after computing and storing it if need be."""
    values = load(key)
    if values is None:
        store(key, values := compute())
    return values
