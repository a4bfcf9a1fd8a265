"""The cells of a tumor/stroma mask, and the blocks in which it is computed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import blank_cells

CELL = 4.0
TOKEN_CELLS = 3
"""The side, in cells, of a token: the square that the segmenter has features of."""

Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Block:
    """A finished part of a mask that is still being made."""

    window: Window
    classes: np.ndarray


def blank_mask(slide: Slide) -> Map:
    """Return a mask of glass that covers the slide."""
    return blank_cells(slide, CELL, np.uint8)


def painted_cells(values: np.ndarray) -> np.ndarray:
    """Return the row, column and class of each cell that is not 0."""
    rows, columns = np.unravel_index(np.flatnonzero(values != 0), values.shape)
    return np.column_stack([rows, columns, values[rows, columns]])


def painted_map(cells: np.ndarray, slide: Slide) -> Map:
    """The reverse of `painted_cells`."""
    painted = blank_mask(slide)
    rows, columns, classes = cells[(cells[:, :2] < painted.values.shape).all(axis=1)].T
    painted.values[rows, columns] = classes
    return painted


def windows(wanted: np.ndarray, side: int, align: int) -> Iterator[Window]:
    """Yield, for each block of this `side` that holds wanted cells, the rows and columns around them.

    A window starts at a multiple of `align`, the network's own grid, so that all windows agree.
    """
    for top in range(0, wanted.shape[0], side):
        for left in range(0, wanted.shape[1], side):
            block = wanted[top : top + side, left : left + side]
            if block.any():
                yield _span(top, np.any(block, axis=1), align), _span(left, np.any(block, axis=0), align)


def _span(start: int, wanted: np.ndarray, align: int) -> slice:
    first, last = np.flatnonzero(wanted)[[0, -1]].tolist()
    return slice(start + first // align * align, start + last + 1)


def within(cells: np.ndarray, window: Window) -> np.ndarray:
    """Return which of the (n, 2) cells lie in a window."""
    rows, columns = window
    return np.all((cells >= [rows.start, columns.start]) & (cells < [rows.stop, columns.stop]), axis=1)
