"""Arrays kept on disk as zarr, each under a key made of all that determines it."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zarr
from filelock import FileLock
from zarr.codecs import Crc32cCodec, ZstdCodec

from napari_msdamil.core.files import atomic_folder, cache_folder

CHUNK_ROWS = 4096


def entry(key: str) -> Path:
    return cache_folder() / "arrays" / key[:2] / f"{key}.zarr"


def load(key: str) -> np.ndarray | None:
    """Return the array, or None if it is absent or damaged."""
    if not entry(key).exists():
        return None
    try:
        array = zarr.open_array(entry(key), mode="r")
        if array.nchunks_initialized == array.nchunks:
            return array[...]
    except (OSError, ValueError, KeyError, TypeError, RuntimeError):
        pass
    shutil.rmtree(entry(key), ignore_errors=True)
    return None


def store(key: str, values: np.ndarray) -> None:
    path = entry(key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / "lock"), atomic_folder(path) as draft:
        zarr.create_array(
            draft,
            data=values,
            chunks=(min(len(values), CHUNK_ROWS), *values.shape[1:]),
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if values.itemsize == 1 else [Crc32cCodec()],
            config={"write_empty_chunks": True},
        )


def remembered(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Return the stored array, after computing and storing it if need be."""
    values = load(key)
    if values is None:
        store(key, values := compute())
    return values
