"""Lazy levels for viewing, each half the size of the one before."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, product, repeat
from typing import Any

import dask.array as da
import numpy as np
from dask.system import CPU_COUNT

from napari_msdamil.slides.tiles import TILES

Read = Callable[[tuple[float, float], tuple[int, int], tuple[float, float]], np.ndarray]
CHUNK = 512
COARSEST_SIDE = 1024


class _Level:
    """The slice of NumPy's interface that dask needs to read one level."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, read: Read, shape: tuple[int, int], step: int) -> None:
        self._read, self._step = read, step
        self._token = TILES.token_of(self)
        self.shape = (max(1, round(shape[0] / step)), max(1, round(shape[1] / step)), 3)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        rows, columns = (range(side)[part] for side, part in zip(self.shape[:2], index, strict=False))
        corner, shape = (rows.start * self._step, columns.start * self._step), (len(rows), len(columns))
        read = partial(self._read, corner, shape, (self._step, self._step))
        # Shrunk chunks are kept: napari asks for the coarsest level, as its thumbnail, at every move.
        return read() if self._step == 1 else TILES.get((self._token, corner, shape), read)

    def window(self, rows: range, columns: range) -> np.ndarray:
        """Return the pixels that dask would compute from the same chunks."""
        pixels = np.empty((len(rows), len(columns), 3), np.uint8)

        def fill(corner: tuple[int, ...]) -> None:
            top, left = corner
            y, x = top - rows.start, left - columns.start
            chunk = self[top : top + CHUNK, left : left + CHUNK]
            part = chunk[max(-y, 0) : len(rows) - y, max(-x, 0) : len(columns) - x]
            pixels[max(y, 0) : y + CHUNK, max(x, 0) : x + CHUNK] = part

        starts = (range(each.start // CHUNK * CHUNK, each.stop, CHUNK) for each in (rows, columns))
        with ThreadPoolExecutor(CPU_COUNT) as pool:
            list(pool.map(fill, product(*starts)))
        return pixels


class _Array(da.Array):
    """`np.asarray(level[a:b, c:d])`, which is how napari slices, skips dask's graph and its copies."""

    level: _Level | None = None
    window: Callable[[], np.ndarray] | None = None

    def __getitem__(self, index: Any) -> da.Array:
        part = super().__getitem__(index)
        if self.level and isinstance(index, tuple) and all(isinstance(each, slice) for each in index):
            whole = zip(map(range, self.shape), chain(index, repeat(slice(None))), strict=False)
            rows, columns, channels = (side[each] for side, each in whole)
            if part.size and (rows.step, columns.step, channels) == (1, 1, range(3)):
                part = _Array(part.dask, part.name, part.chunks, meta=part)
                part.window = partial(self.level.window, rows, columns)
        return part

    def __setitem__(self, index: Any, values: Any) -> None:
        self.level = self.window = None
        super().__setitem__(index, values)

    def __array__(self, dtype: Any = None, **options: Any) -> np.ndarray:
        return np.asarray(self.window(), dtype) if self.window else super().__array__(dtype, **options)


def lazy_levels(read: Read, shape: tuple[int, int]) -> list[da.Array]:
    """Return RGB dask arrays over a function with the signature of `Pyramid.read`, finest first."""
    levels = [_Level(read, shape, 1)]
    while max(levels[-1].shape) > COARSEST_SIDE:
        levels.append(_Level(read, shape, 2 ** len(levels)))
    return list(map(_lazy, levels))


def _lazy(level: _Level) -> da.Array:
    meta = np.empty((0, 0, 0), np.uint8)
    plain = da.from_array(level, (CHUNK, CHUNK, 3), name=False, meta=meta, getitem=_chunk, inline_array=True)
    array = _Array(plain.dask, plain.name, plain.chunks, meta=meta)
    array.level, array.window = level, partial(level.window, *map(range, level.shape[:2]))
    return array


def _chunk(level: _Level, index: tuple[slice, ...]) -> np.ndarray:
    return level[index]
