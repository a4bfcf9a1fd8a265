"""Any region at any resolution, from whichever levels a file happens to store."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.slides.source import WHITE, Source
from napari_msdamil.slides.tiles import TILES

Pair = tuple[float, float]
MOST_PIXELS_AT_ONCE = 4096**2


class Pyramid:
    def __init__(self, source: Source, path: Path) -> None:
        self._source, self._path, self._identity = source, path, object()
        self.shape = source.levels[0].shape
        self.downsamples = [_downsample(self.shape, level.shape) for level in source.levels]

    def read(self, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        """Return `shape` RGB pixels, each `step` level-0 pixels large, from level-0 `corner`. All are (y, x).

        What lies outside the slide is white.
        """
        level = max(
            (
                i
                for i, down in enumerate(self.downsamples)
                if all(np.less_equal(down, np.multiply(step, 1.02)))
            ),
            default=0,
        )
        down = self.downsamples[level]
        top, left = (round(corner[i] / down[i]) for i in (0, 1))
        height, width = (max(1, round(shape[i] * step[i] / down[i])) for i in (0, 1))
        if height * width > MOST_PIXELS_AT_ONCE and max(shape) > 1:
            return self._read_halves(corner, shape, step)
        pixels = self._stored(level, top, left, height, width)
        if (height, width) == shape:
            return pixels
        interpolation = cv2.INTER_AREA if width >= shape[1] else cv2.INTER_CUBIC
        return cv2.resize(pixels, shape[::-1], interpolation=interpolation)

    def _read_halves(self, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        (y, x), (height, width) = corner, shape
        if height >= width:
            half = height // 2
            rest = self.read((y + half * step[0], x), (height - half, width), step)
            return np.vstack([self.read(corner, (half, width), step), rest])
        half = width // 2
        rest = self.read((y, x + half * step[1]), (height, width - half), step)
        return np.hstack([self.read(corner, (height, half), step), rest])

    def _stored(self, level: int, top: int, left: int, height: int, width: int) -> np.ndarray:
        stored = self._source.levels[level]
        rows = _spans(top, height, stored.shape[0], stored.tile[0])
        columns = _spans(left, width, stored.shape[1], stored.tile[1])
        pixels = np.full((height, width, 3), WHITE, np.uint8)
        for row, from_y, to_y in rows:
            for column, from_x, to_x in columns:
                index = level, row, column
                tile = TILES.get((self._identity, index), partial(self._decode, *index))
                pixels[to_y, to_x] = tile[from_y, from_x]
        return pixels

    def _decode(self, level: int, row: int, column: int) -> np.ndarray:
        try:
            return self._source.tile(level, row, column)
        except MemoryError:
            raise
        except Exception as error:  # each codec raises a type of its own
            where = f"row {row}, column {column} of level {level}"
            raise SlideError(f"{self._path}: the tile at {where} is damaged ({error}).") from error


def _downsample(full: tuple[int, int], shape: tuple[int, int]) -> Pair:
    """Scanners round a level's size, so a ratio like 4.0003 stands for 4."""
    whole = round(max(full) / max(shape))
    if all(abs(full[i] / whole - shape[i]) <= 1 for i in (0, 1)):
        return float(whole), float(whole)
    return full[0] / shape[0], full[1] / shape[1]


def _spans(start: int, length: int, side: int, tile: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile under a range, the part of it that is wanted, and where that goes."""
    first, last = max(start, 0), min(start + length, side)
    spans = []
    for index in range(first // tile, math.ceil(last / tile) if last > first else 0):
        low, high = max(first, index * tile), min(last, (index + 1) * tile)
        spans.append(
            (index, slice(low - index * tile, high - index * tile), slice(low - start, high - start))
        )
    return spans
