"""Any region at any resolution, from whichever levels a file happens to store."""

import math
import warnings
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_msdamil.slides.decoder import DamagedTile, Decoder
from napari_msdamil.slides.readers.source import WHITE, Index, Level, Pair
from napari_msdamil.slides.tiles import TILES

MOST_PIXELS_AT_ONCE = 4096**2
SPARSEST = 1.25
"""A block may have this many times the pixels that are wanted from it."""


class Pyramid:
    """A damaged tile raises until it is on record. Then it is made from the finer level, or else is white.

    A `lenient` pyramid, which is for viewing, does that at once and warns.
    """

    def __init__(self, decoder: Decoder, *, lenient: bool = False) -> None:
        self._decoder, self._lenient = decoder, lenient
        self._levels = decoder.source.levels
        self._warned = False
        self.shape = self._levels[0].shape
        self.downsamples = [_downsample(self.shape, level) for level in self._levels]

    def read(self, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        """Return `shape` RGB pixels, each `step` level-0 pixels large, from level-0 `corner`. All are (y, x).

        What lies outside the slide is white.
        """
        return self._resampled(self._level_for(step), corner, shape, step)

    def read_many(self, corners: np.ndarray, shape: tuple[int, int], step: Pair) -> np.ndarray:
        """Return what `read` gives for each of the (n, 2) corners.

        Neighbours are cut from one block, which takes a third of the calls that wait for Python's lock.
        """
        level = self._level_for(step)
        size = self._size(level, shape, step)
        starts = np.rint(corners / self.downsamples[level]).astype(int)
        pixels = np.empty((len(corners), *shape, 3), np.uint8)
        waiting = [np.arange(len(corners))] if len(corners) else []
        while waiting:
            rows = waiting.pop()
            low = starts[rows].min(axis=0)
            extent = (starts[rows].max(axis=0) - low + size).tolist()
            if len(rows) == 1:
                pixels[rows[0]] = self._resampled(level, corners[rows[0]].tolist(), shape, step)
            elif math.prod(extent) > min(SPARSEST * len(rows) * math.prod(size), MOST_PIXELS_AT_ONCE):
                waiting += np.array_split(rows, 2)[::-1]
            else:
                block = self._stored(level, *low.tolist(), *extent)
                cut = sliding_window_view(block, (*size, 3))[*(starts[rows] - low).T, 0]
                resized = cut if size == shape else [_resized(each, shape) for each in cut]
                pixels[rows[0] : rows[-1] + 1] = resized
        return pixels

    def _level_for(self, step: Pair) -> int:
        fine = (y <= step[0] * 1.02 and x <= step[1] * 1.02 for y, x in self.downsamples)
        return max((level for level, enough in enumerate(fine) if enough), default=0)

    def _size(self, level: int, shape: tuple[int, int], step: Pair) -> tuple[int, int]:
        y, x = self.downsamples[level]
        return max(1, round(shape[0] * step[0] / y)), max(1, round(shape[1] * step[1] / x))

    def _resampled(self, level: int, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        y, x = self.downsamples[level]
        size = self._size(level, shape, step)
        if math.prod(size) > MOST_PIXELS_AT_ONCE and max(shape) > 1:
            return self._halves(level, corner, shape, step)
        return _resized(self._stored(level, round(corner[0] / y), round(corner[1] / x), *size), shape)

    def _halves(self, level: int, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        read = partial(self._resampled, level, step=step)
        (y, x), (height, width) = corner, shape
        if height >= width:
            half = height // 2
            lower = read((y + half * step[0], x), (height - half, width))
            return np.vstack([read(corner, (half, width)), lower])
        half = width // 2
        right = read((y, x + half * step[1]), (height, width - half))
        return np.hstack([read(corner, (height, half)), right])

    def _stored(self, level: int, top: int, left: int, height: int, width: int) -> np.ndarray:
        stored = self._levels[level]
        pixels = np.empty((height, width, 3), np.uint8)
        if min(top, left) < 0 or top + height > stored.shape[0] or left + width > stored.shape[1]:
            pixels.fill(WHITE)
        columns = _spans(left, width, stored.shape[1], stored.tile[1])
        for row, from_y, to_y in _spans(top, height, stored.shape[0], stored.tile[0]):
            for column, from_x, to_x in columns:
                pixels[to_y, to_x] = self._tile((level, row, column))[from_y, from_x]
        return pixels

    def _tile(self, index: Index) -> np.ndarray:
        try:
            return TILES.get((self._decoder.token, index), partial(self._decoder, index))
        except DamagedTile as error:
            if self._lenient and not self._warned:
                self._warned = True
                warnings.warn(f"{error} Such tiles are shown as glass.", stacklevel=1)
            elif not self._lenient and index not in self._decoder.damaged:
                raise
        return TILES.get((self._decoder.token, index, self._lenient), partial(self._stand_in, index))

    def _stand_in(self, index: Index) -> np.ndarray:
        level, row, column = index
        if level == 0:
            return self._decoder.blank(index)
        top, left, height, width = self._levels[level].window(row, column)
        y, x = self.downsamples[level]
        return self._resampled(level - 1, (top * y, left * x), (height, width), (y, x))


def _resized(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if pixels.shape[:2] == shape:
        return pixels
    shrinks = pixels.shape[0] >= shape[0] and pixels.shape[1] >= shape[1]
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def _downsample(full: tuple[int, int], level: Level) -> Pair:
    """Scanners round a level's size, so a ratio like 4.0003 stands for 4. Some pad it and state a ratio."""
    shape = level.shape
    whole = round(max(full) / max(shape))
    if whole and all(abs(full[i] / whole - shape[i]) <= 1 for i in (0, 1)):
        return float(whole), float(whole)
    return (level.downsample,) * 2 if level.downsample else (full[0] / shape[0], full[1] / shape[1])


def _spans(start: int, length: int, side: int, tile: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile under a range, the part of it that is wanted, and where that goes."""
    first, last = max(start, 0), min(start + length, side)
    spans = []
    for index in range(first // tile, math.ceil(last / tile) if last > first else 0):
        low, high = max(first, index * tile), min(last, (index + 1) * tile)
        in_tile = slice(low - index * tile, high - index * tile)
        spans.append((index, in_tile, slice(low - start, high - start)))
    return spans
