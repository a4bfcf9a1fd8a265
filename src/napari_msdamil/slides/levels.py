"""Lazy levels for viewing, each half the size of the one before."""

from collections.abc import Callable
from functools import partial

import dask.array as da
import numpy as np

from napari_msdamil.slides.tiles import TILES

Read = Callable[[tuple[float, float], tuple[int, int], tuple[float, float]], np.ndarray]
CHUNK = 512
COARSEST_SIDE = 1024


class _Level:
    """The slice of NumPy's interface that dask needs to read one level."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, read: Read, shape: tuple[int, int], step: int) -> None:
        self._read, self._step, self._token = read, step, object()
        self.shape = (max(1, round(shape[0] / step)), max(1, round(shape[1] / step)), 3)

    def __getitem__(self, index: tuple[slice, slice, slice]) -> np.ndarray:
        (top, bottom, _), (left, right, _) = (index[i].indices(self.shape[i]) for i in (0, 1))
        corner, shape = (top * self._step, left * self._step), (bottom - top, right - left)
        read = partial(self._read, corner, shape, (self._step, self._step))
        # Shrunk chunks are kept: napari asks for the coarsest level, as its thumbnail, at every move.
        return read() if self._step == 1 else TILES.get((self._token, corner, shape), read)


def lazy_levels(read: Read, shape: tuple[int, int]) -> list[da.Array]:
    """Return RGB dask arrays over a function with the signature of `Pyramid.read`, finest first."""
    levels = [_Level(read, shape, 1)]
    while max(levels[-1].shape) > COARSEST_SIDE:
        levels.append(_Level(read, shape, 2 ** len(levels)))
    meta = np.empty((0, 0, 0), np.uint8)
    return [
        da.from_array(level, (side, side, 3), name=False, meta=meta, getitem=_chunk, inline_array=True)
        for level, side in zip(levels, [CHUNK] * (len(levels) - 1) + [COARSEST_SIDE], strict=True)
    ]


def _chunk(level: _Level, index: tuple[slice, slice, slice]) -> np.ndarray:
    return level[index]
