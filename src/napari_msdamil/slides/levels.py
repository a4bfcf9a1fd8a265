"""Lazy levels for viewing, each half the size of the one before."""

from collections.abc import Callable

import dask.array as da
import numpy as np

Read = Callable[[tuple[float, float], tuple[int, int], tuple[float, float]], np.ndarray]
CHUNK = 512
COARSEST_SIDE = 1024


class _Level:
    """The slice of NumPy's interface that dask needs to read one level."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, read: Read, shape: tuple[int, int], step: int) -> None:
        self._read, self._step = read, step
        self.shape = (max(1, round(shape[0] / step)), max(1, round(shape[1] / step)), 3)

    def __getitem__(self, index: tuple[slice, slice, slice]) -> np.ndarray:
        (top, bottom, _), (left, right, _) = (index[i].indices(self.shape[i]) for i in (0, 1))
        corner = top * self._step, left * self._step
        return self._read(corner, (bottom - top, right - left), (self._step, self._step))


def lazy_levels(read: Read, shape: tuple[int, int]) -> list[da.Array]:
    """Return RGB dask arrays over a function with the signature of `Pyramid.read`, finest first."""
    levels = [_Level(read, shape, 1)]
    while max(levels[-1].shape) > COARSEST_SIDE:
        levels.append(_Level(read, shape, 2 ** len(levels)))
    meta = np.empty((0, 0, 0), np.uint8)
    return [
        da.from_array(level, (CHUNK, CHUNK, 3), name=False, meta=meta, getitem=_chunk, inline_array=True)
        for level in levels
    ]


def _chunk(level: _Level, index: tuple[slice, slice, slice]) -> np.ndarray:
    return level[index]
