"""Zarr arrays that read back exactly as they were written, or not at all."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore

from napari_msdamil.core.untrusted import DAMAGE, read_json

CODECS = (["bytes", "crc32c"], ["bytes", "zstd", "crc32c"])
CHECKSUM_BYTES = 4
MOST_BYTES = 2**32
LAYOUT = "layout"
"""An attribute that repeats the shape and type, which no checksum covers."""


@contextmanager
def new_store(folder: Path) -> Iterator[MemoryStore]:
    """Yield a Zarr store whose files are written into `folder` at the end, under their own names.

    Zarr itself writes each under a name that is 41 characters longer, and renames it without a second try.
    On Windows a path ends at 260 characters, and a rename fails while a virus scanner reads the file.
    """
    files: dict[str, Any] = {}
    yield MemoryStore(files)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.to_bytes())


def write_array(
    folder: Path, values: np.ndarray, chunks: tuple[int, ...], *, compress: bool = True, **attributes: Any
) -> None:
    """Write every chunk, each with a checksum. `chunks` has the most that one holds along the first axes."""
    most = (*chunks, *values.shape[len(chunks) :])
    with new_store(folder) as store:
        zarr.create_array(
            store,
            data=values,
            chunks=tuple(map(_evenly, values.shape, most)),
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if compress else [Crc32cCodec()],
            attributes=attributes | {LAYOUT: _layout(values)},
            config={"write_empty_chunks": True},
        )


def read_array(folder: Path, most_bytes: int = MOST_BYTES) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the values and attributes that `write_array` wrote, or raise ValueError.

    Zarr alone would fill a missing chunk in, run any codec that is named, and allocate any claimed size.
    """
    try:
        facts = read_json(folder / "zarr.json")
        codecs = [codec["name"] for codec in facts["codecs"]]
        if codecs not in CODECS or np.dtype(facts["data_type"]).kind not in "biuf":
            raise ValueError("it is stored in another way")
        array = zarr.open_array(folder, mode="r", zarr_format=3)
        attributes = dict(array.attrs)
        if attributes.pop(LAYOUT) != _layout(array):
            raise ValueError("its shape or type has changed")
        size = math.prod(array.chunks) * array.dtype.itemsize
        if max(1, array.nchunks) * size > most_bytes:
            raise ValueError(f"it claims more than {most_bytes:,} bytes")
        for index in range(array.nchunks):
            chunk = folder / array.metadata.encode_chunk_key(np.unravel_index(index, array.cdata_shape))
            if not 0 < chunk.stat().st_size <= 2 * size + 1024:
                raise ValueError("a part of it has the wrong size")
            if "zstd" in codecs:
                imagecodecs.zstd_decode(chunk.read_bytes()[:-CHECKSUM_BYTES], out=size)
        return array[...], attributes
    except FileNotFoundError as error:
        raise ValueError(f"a part of the array {folder.name} is missing") from error
    except DAMAGE as error:
        raise ValueError(f"the array {folder.name} cannot be read: {error}") from error


def _evenly(side: int, most: int) -> int:
    """Zarr pads the last chunk, which would waste up to half of the space."""
    return math.ceil(side / math.ceil(side / most)) if side else 1


def _layout(values: Any) -> str:
    return f"{values.dtype.name} {tuple(values.shape)}"
