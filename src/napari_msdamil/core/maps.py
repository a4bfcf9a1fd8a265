"""`Map`: a 2-D array that knows where it lies on the slide."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

GLASS, TUMOR, STROMA, OTHER = range(4)
"""The values of a tumor/stroma mask."""
SQUARE_PIXELS = 32
"""A square of a fine map is at most this many of its patches' pixels wide."""
Box = tuple[float, float, float, float]
"""Top, left, bottom and right, in µm."""


@dataclass(frozen=True, eq=False)
class Map:
    """Square cells of `cell` µm, the first with its corner at `origin`, (y, x) in µm.

    A float map holds NaN where it has no value. Each patch that gave the values is `span` cells long.
    """

    values: np.ndarray
    cell: float
    origin: tuple[float, float] = (0.0, 0.0)
    span: int = 1

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the y of each row's middle and the x of each column's, in µm."""
        rows, columns = self.values.shape
        y, x = self.origin
        return y + (np.arange(rows) + 0.5) * self.cell, x + (np.arange(columns) + 0.5) * self.cell

    def at(self, y: ArrayLike, x: ArrayLike) -> np.ndarray:
        """Return the values at points in µm, which broadcast; NaN or 0 outside the map."""
        row = np.floor((np.asarray(y) - self.origin[0]) / self.cell).astype(np.intp)
        column = np.floor((np.asarray(x) - self.origin[1]) / self.cell).astype(np.intp)
        rows, columns = self.values.shape
        values = np.array(self.values[row.clip(0, rows - 1), column.clip(0, columns - 1)])
        values[(row < 0) | (row >= rows) | (column < 0) | (column >= columns)] = (
            np.nan if self.values.dtype.kind == "f" else 0
        )
        return values

    def touched_by(self, centres: np.ndarray, side: float) -> np.ndarray:
        """Return which squares of `side` µm around (n, 2) `centres` reach into a cell that is true."""
        first = np.floor((centres - side / 2 - self.origin) / self.cell + 1e-6).clip(0).astype(int)
        last = np.ceil((centres + side / 2 - self.origin) / self.cell - 1e-6).clip(0).astype(int)
        boxes = np.hstack([first, last]).tolist()
        return np.array(
            [self.values[top:bottom, left:right].any() for top, left, bottom, right in boxes], bool
        )

    def resample(self, like: "Map", *, average: bool = False) -> "Map":
        """Return this map on the cells of `like`.

        Each cell takes the value at its middle or, with `average`, the area-weighted mean of the
        values under it. That mean skips NaN in a float map, and for any other counts 0 outside it.
        """
        if not average:
            y, x = like.centres()
            return Map(self.at(y[:, None], x), like.cell, like.origin)
        if self.values.dtype.kind != "f":
            return Map(self._covered(self.values, like), like.cell, like.origin)
        known = np.isfinite(self.values)
        total, share = self._covered(np.where(known, self.values, 0), like), self._covered(known, like)
        mean = np.divide(total, share, out=np.full_like(total, np.nan), where=share > 1e-6)
        return Map(mean, like.cell, like.origin)

    def _covered(self, values: np.ndarray, like: "Map") -> np.ndarray:
        """Return the integral of `values` over each cell of `like`, divided by that cell's area."""
        from scipy import sparse

        for axis in (0, 1):
            old = self.origin[axis] + np.arange(self.values.shape[axis] + 1) * self.cell
            new = like.origin[axis] + np.arange(like.values.shape[axis] + 1) * like.cell
            edges = np.union1d(old, new)
            edges = edges[(edges >= max(old[0], new[0])) & (edges <= min(old[-1], new[-1]))]
            pieces = tuple(np.searchsorted(each, edges[:-1], side="right") - 1 for each in (new, old))
            shares = (np.diff(edges) / like.cell).astype(np.float32)
            values = (sparse.csr_array((shares, pieces), shape=(len(new) - 1, len(old) - 1)) @ values).T
        return values.astype(np.float32)


def blank_map(extent: tuple[float, float], cell: float, dtype: type = np.float32) -> Map:
    """Return a map of NaN or zeros that covers `extent`, (height, width) in µm."""
    shape = tuple(max(1, int(np.ceil(side / cell - 1e-6))) for side in extent)
    return Map(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0, dtype), cell)
