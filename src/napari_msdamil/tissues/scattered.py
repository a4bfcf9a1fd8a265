"""Patches that another tool placed. They may overlap, and need lie on no common lattice."""

from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.tissues.grid import LEAST_SHARE, Grid

FINEST = 8
"""A map has at most this many cells along a patch, so an edge is drawn within 1/16 of its side."""
TOLERANCE = 0.05
"""In µm."""


@dataclass(frozen=True, eq=False)
class Scattered(Grid):
    """Squares of `side` µm. `cells` are their corners, in strides from `origin`; NaN if that is not known."""

    side: float
    origin: tuple[float, float]

    @property
    def length(self) -> float:
        return self.side

    def centres(self) -> np.ndarray:
        return self.origin + np.nan_to_num(self.cells) * self.stride + self.side / 2

    def paint(self, values: np.ndarray) -> Map:
        """Return a map with the mean value of the patches over each cell."""
        total = self.add_up(values)
        return replace(total, values=total.values / self.add_up(values * 0 + 1).values)

    def add_up(self, values: np.ndarray) -> Map:
        known = np.isfinite(values) & np.isfinite(self.cells[:, 0])
        top, left = self.cells[known].round().astype(np.intp).T
        span = round(self.side / self.stride)
        total = np.zeros(self.shape)
        covered = np.zeros(self.shape, bool)
        for down, across in np.ndindex(span, span):
            np.add.at(total, (top + down, left + across), values[known])
            covered[top + down, left + across] = True
        return Map(np.where(covered, total, np.nan).astype(np.float32), self.stride, self.origin, span)

    def share(self, area: Map) -> np.ndarray:
        """It is measured at 64 points. A patch whose place is not known counts as full."""
        if not self.is_placed:
            return np.ones(len(self), np.float32)
        steps = (np.arange(8) - 3.5) * self.side / 8
        y, x = self.centres().T[..., None, None]
        return area.at(y + steps[:, None], x + steps).mean(axis=(1, 2), dtype=np.float32)

    def within(self, area: Map, *, slivers: bool = True) -> np.ndarray:
        """No pixel of these patches can be filled black, so without `slivers` most must lie inside."""
        inside = self.share(area) > (LEAST_SHARE if slivers else 0.5)
        return np.flatnonzero(inside & np.isfinite(self.cells[:, 0]))


def scattered(corners: np.ndarray, side: float, scale: float, size: int) -> Scattered:
    """Return patches at (n, 2) `corners` in µm, on the coarsest lattice that has all their edges, if any."""
    origin = corners.min(axis=0)
    for span in range(1, FINEST + 1):
        cells = (corners - origin) * span / side
        if np.abs(cells - cells.round()).max() * side / span < TOLERANCE:
            break
    shape = tuple(int(each) + span for each in cells.max(axis=0).round())
    return Scattered(scale, size, side / span, shape, cells, side, (float(origin[0]), float(origin[1])))


def unplaced(count: int, scale: float, size: int) -> Scattered:
    """Return patches whose places are not known. Their maps are empty."""
    side = scale * size
    return Scattered(scale, size, side, (1, 1), np.full((count, 2), np.nan), side, (0.0, 0.0))
