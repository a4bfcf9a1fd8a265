"""`Warp`: an affine map plus a smooth bend, and its fit to pairs of points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import spsolve

from napari_msdamil.core.maps import Map

CUBIC = BSpline.basis_element(np.arange(-2, 3))
KNOTS = 20
"""Intervals of the spline along the longer side of the tissue."""
TENSION = 0.02
LEAST_AREA = 0.3
"""No place may shrink below this share of the area that the affine part gives it. At 0 it would fold."""
DAMPING, MOST_STEPS, CLOSE_ENOUGH = 0.5, 60, 0.1
"""Inverting takes this share of each step, to converge where the bend stretches, until this many px."""

Bounds = tuple[float, float, float, float]
"""Left, top, width and height in level-0 pixels."""


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes (x, y) in the H&E's level-0 pixels to the IHC's.

    `affine` is 2 x 3. `bend` holds the (rows, columns, 2) coefficients of a cubic B-spline, in IHC pixels.
    They lie `spacing` apart, from the (x, y) `corner`. `error` is the estimated error in H&E pixels,
    and `matched` the share of the tissue whose structure was found again. `lost` has a point in each piece
    of the H&E that was not found, and `landmarks` the (n, 2, 2) pairs of points that the user gave.

    Separate pieces of tissue have warps of their own. `owners`, in H&E pixels, is then 1 on the tissue of
    this warp and 2, 3, ... on that of the `pieces`. The glass goes with the nearest tissue.
    """

    affine: np.ndarray
    bend: np.ndarray = field(default_factory=lambda: np.zeros((2, 2, 2)))
    corner: tuple[float, float] = (0.0, 0.0)
    spacing: float = 1.0
    error: float = 0.0
    matched: float = 0.0
    lost: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    landmarks: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, 2)))
    pieces: tuple["Warp", ...] = ()
    owners: Map | None = None

    @property
    def scale(self) -> float:
        """IHC pixels per H&E pixel."""
        return float(np.sqrt(abs(np.linalg.det(self.affine[:, :2]))))

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.affine[:, :2]) < 0)

    def map_points(self, xy: ArrayLike) -> np.ndarray:
        """Return where (n, 2) points of the H&E lie on the IHC."""
        xy = np.asarray(xy, float)
        if self.pieces:
            return self._by_piece(xy[..., 0], xy[..., 1], lambda piece: piece.map_points(xy))
        x, y = ((xy.reshape(-1, 2) - self.corner) / self.spacing).T
        bend = _design(x, y, self.bend.shape) @ self.bend.reshape(-1, 2)
        return xy @ self.affine[:, :2].T + self.affine[:, 2] + bend.reshape(xy.shape)

    def map_grid(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return `map_points` of every x with every y, as (len(y), len(x), 2), but much faster."""
        if self.pieces:
            return self._by_piece(x, y[:, None], lambda piece: piece.map_grid(x, y))
        down = _basis((y - self.corner[1]) / self.spacing, self.bend.shape[0])
        across = _basis((x - self.corner[0]) / self.spacing, self.bend.shape[1])
        mapped = [
            down @ (across @ self.bend[..., i].T).T + (row[0] * x + (row[1] * y + row[2])[:, None])
            for i, row in enumerate(self.affine)
        ]
        return np.stack(mapped, axis=-1)

    def map_back(self, xy: ArrayLike) -> np.ndarray:
        """Return where (n, 2) points of the IHC lie on the H&E."""
        xy = np.asarray(xy, float)
        targets = xy.reshape(-1, 2)
        if self.pieces:
            found = np.stack([piece.map_back(targets) for piece in self._each_piece])
            owner, distance = self._nearest(found[..., 0], found[..., 1])
            distance[owner != np.arange(len(found))[:, None]] = np.inf
            return found[distance.argmin(axis=0), np.arange(len(targets))].reshape(xy.shape)
        back = np.linalg.inv(self.affine[:, :2]).T
        points = (targets - self.affine[:, 2]) @ back
        moving = np.arange(len(points))
        for step in range(MOST_STEPS):
            misses = (targets[moving] - self.map_points(points[moving])) @ back
            points[moving] += DAMPING * misses if step else misses
            if not len(moving := moving[np.abs(misses).max(axis=1) > CLOSE_ENOUGH]):
                break
        return points.reshape(xy.shape)

    def piece_at(self, x: float, y: float) -> "Warp":
        """Return the warp of the tissue nearest to a point of the H&E, without the other pieces."""
        return self._each_piece[int(self._nearest(x, y)[0])] if self.pieces else self

    @cached_property
    def _each_piece(self) -> list["Warp"]:
        return [replace(self, pieces=(), owners=None), *self.pieces]

    @cached_property
    def _distances(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.owners
        distance, nearest = ndimage.distance_transform_edt(self.owners.values == 0, return_indices=True)
        return self.owners.values[*nearest] - 1, distance

    def _nearest(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the nearest piece, and the distance to its tissue."""
        assert self.owners
        owner, distance = self._distances
        row, column = (
            ((np.asarray(at) - origin) // self.owners.cell).clip(0, side - 1).astype(int)
            for at, origin, side in zip((y, x), self.owners.origin, owner.shape, strict=True)
        )
        return owner[row, column], distance[row, column]

    def _by_piece(self, x: np.ndarray, y: np.ndarray, mapped: Callable[["Warp"], np.ndarray]) -> np.ndarray:
        owner = self._nearest(x, y)[0]
        places = np.empty((*owner.shape, 2))
        for index in np.flatnonzero(np.bincount(owner.ravel())):
            np.copyto(places, mapped(self._each_piece[index]), where=(owner == index)[..., None])
        return places

    def areas(self, per_knot: int) -> np.ndarray:
        """Return the Jacobian determinant all over the bend, as a share of the affine part's."""
        step = self.spacing / per_knot
        y, x = (np.arange(count * per_knot) * step for count in self.bend.shape[:2])
        down, across = np.gradient(self.map_grid(self.corner[0] + x, self.corner[1] + y), step, axis=(0, 1))
        areas = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
        return areas / np.linalg.det(self.affine[:, :2])


def fit_affine(points: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Warp:
    root = np.sqrt(weights)[:, None]
    terms = np.column_stack([points, np.ones(len(points))])
    return Warp(np.linalg.lstsq(terms * root, targets * root)[0].T)


def fit_bent(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, box: Bounds, penalty: float
) -> Warp:
    """Fit the affine part, then a spline to what is left. The penalty rises until nothing folds.

    `penalty` weighs the bending energy against the points, whose weights are scaled to a mean of 1 a knot.
    """
    flat = fit_affine(points, targets, weights)
    spacing = max(box[2:]) / KNOTS
    corner = box[0] - spacing, box[1] - spacing
    shape = math.ceil(box[3] / spacing) + 3, math.ceil(box[2] / spacing) + 3, 2
    x, y = ((points - corner) / spacing).T
    design = _design(x, y, shape)
    weighted = design.T.multiply(weights * (design.shape[1] / weights.sum())).tocsr()
    normal = weighted @ design
    wanted = weighted @ (targets - flat.map_points(points))
    for larger in penalty * 4.0 ** np.arange(8):
        bend = spsolve((normal + larger * _energy(*shape[:2])).tocsc(), wanted, "NATURAL")
        bent = Warp(flat.affine, bend.reshape(shape), corner, spacing)
        if bent.areas(4).min() >= LEAST_AREA:
            return bent
    return flat


def _taps(places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the four coefficients around each place and their weights. The outermost ones repeat."""
    indices = np.floor(places)[:, None] + np.arange(-1, 3)
    return indices.clip(0, count - 1).astype(int), CUBIC(places[:, None] - indices)


def _rows(indices: np.ndarray, weights: np.ndarray, width: int) -> sparse.csr_array:
    starts = np.arange(len(indices) + 1) * math.prod(indices.shape[1:])
    return sparse.csr_array((weights.ravel(), indices.ravel(), starts), (len(indices), width))


def _basis(places: np.ndarray, count: int) -> sparse.csr_array:
    return _rows(*_taps(places, count), count)


def _design(x: np.ndarray, y: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    (rows, down), (columns, across) = _taps(y, shape[0]), _taps(x, shape[1])
    indices = rows[:, :, None] * shape[1] + columns[:, None]
    return _rows(indices, down[:, :, None] * across[:, None], shape[0] * shape[1])


@cache
def _energy(rows: int, columns: int) -> sparse.csr_array:
    """A thin plate under slight tension, which keeps it level where there are no points."""

    def squared(down: int, across: int) -> sparse.csr_array:
        steps = np.diff(np.eye(rows), down, axis=0), np.diff(np.eye(columns), across, axis=0)
        return sparse.kron(*(sparse.csr_array(each.T @ each) for each in steps), format="csr")

    return squared(2, 0) + 2 * squared(1, 1) + squared(0, 2) + TENSION * (squared(1, 0) + squared(0, 1))
