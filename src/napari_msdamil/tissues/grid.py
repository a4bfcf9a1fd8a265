"""Where on a slide the patches lie."""

from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.slides.damage import holes
from napari_msdamil.slides.slide import Slide

BLOCK = 896.0
"""Patches are listed block by block (µm), so that neighbours are read while their tiles are decoded."""
LEAST_SHARE, LEAST_AREA = 0.1, 1250.0
"""A cell is kept if this share of it is tissue, or this many µm², so that coarse scales miss no fragment."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Patches of `size` px at `scale` µm/px, centred on some cells of a lattice with `stride` µm.

    The lattice has `shape` and starts at the slide's corner; `cells` is (n, 2) rows and columns.
    """

    scale: float
    size: int
    stride: float
    shape: tuple[int, ...]
    cells: np.ndarray

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def length(self) -> float:
        """A patch's side in µm."""
        return self.size * self.scale

    @property
    def is_placed(self) -> bool:
        """Another program's file may not say where its patches lie."""
        return not np.isnan(self.cells[:1]).any()

    def centres(self) -> np.ndarray:
        """Return each patch's middle, (n, 2) as (y, x) in µm."""
        return (self.cells + 0.5) * self.stride

    def take(self, indices: np.ndarray) -> "Grid":
        return replace(self, cells=self.cells[indices])

    def paint(self, values: np.ndarray) -> Map:
        """Return a map with each patch's value in its cell."""
        painted = np.full(self.shape, np.nan, np.float32)
        painted[*self.cells.T] = values
        return Map(painted, self.stride)

    def add_up(self, values: np.ndarray) -> Map:
        """Return a map with the sum of the values of the patches over each cell."""
        total = np.zeros(self.shape)
        np.add.at(total, tuple(self.cells.T), values)
        return Map((total * self.paint(np.ones(len(self))).values).astype(np.float32), self.stride)

    def share(self, area: Map) -> np.ndarray:
        """Return how much of each patch's cell lies in the boolean map `area`, from 0 to 1."""
        return area.resample(self.paint(np.zeros(len(self))), average=True).values[*self.cells.T]

    def within(self, area: Map, *, slivers: bool = True) -> np.ndarray:
        """Return the rows of the patches that a grid laid over `area` alone would have too."""
        height, width = np.multiply(self.shape, self.stride)
        wanted = np.zeros(self.shape, bool)
        wanted[*grid_over(area, (height, width), self.stride, 1, slivers=slivers).cells.T] = True
        return np.flatnonzero(wanted[*self.cells.T])


def grid_over(
    area: Map, extent: tuple[float, float], scale: float, size: int, *, slivers: bool = True
) -> Grid:
    """Return patches without overlap that cover the true cells of `area`, on a slide of `extent` µm.

    Without `slivers` only the share counts, for patches whose other pixels will be filled black.
    """
    stride = scale * size
    share = area.resample(blank_map(extent, stride), average=True).values
    cells = np.argwhere(share >= min(LEAST_SHARE, LEAST_AREA / stride**2 if slivers else 1))
    block_row, block_column = ((cells + 0.5) * stride // BLOCK).T
    return Grid(scale, size, stride, share.shape, cells[np.lexsort((block_column, block_row))])


def untouched(grid: Grid, slide: Slide) -> Grid:
    """Return the patches that have no pixel in a damaged tile."""
    if not slide.damaged:
        return grid
    touched = np.zeros(grid.shape, bool)
    reach = (grid.size - 1) * grid.scale / 2
    ys, xs = Map(touched, grid.stride).centres()
    for top, left, bottom, right in holes(slide):
        rows = slice(*np.searchsorted(ys, (top - reach, bottom + reach)))
        touched[rows, slice(*np.searchsorted(xs, (left - reach, right + reach)))] = True
    return grid.take(np.flatnonzero(~touched[*grid.cells.T]))
