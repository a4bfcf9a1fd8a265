"""Fine maps: each patch's value, plus how its squares differ from it, smoothed within the tissue."""

import math

import cv2
import numpy as np

from napari_msdamil.core.maps import SQUARE_PIXELS, Map
from napari_msdamil.tissues.grid import Grid

SMOOTHING = 45.0
"""The Gaussian's sigma in µm, about a gland's width. A single square says too little alone."""
LEAST_SMOOTHING, MOST_SMOOTHING = 0.2, 0.4
"""Its limits, in patches. Without detail it takes the most, so that no patch's edge shows."""


def detail_shape(grid: Grid, classes: int) -> tuple[int, ...]:
    side = math.ceil(grid.size / SQUARE_PIXELS)
    return len(grid), side, side, 1 + classes


def fine_map(
    patches: Map,
    scale: float,
    tissue: Map | None,
    cells: np.ndarray | None = None,
    detail: np.ndarray | None = None,
) -> Map:
    """Return a map of patches in squares of at most 32 px, with NaN where there is no tissue.

    `detail` is (n, side, side) for the patches at `cells`. Where it is NaN or absent, this interpolates.
    """
    side = math.ceil(patches.cell / scale / SQUARE_PIXELS - 1e-6)
    values = patches.values.astype(np.float32).repeat(side, axis=0).repeat(side, axis=1)
    smoothing = MOST_SMOOTHING
    if cells is not None and detail is not None and np.isfinite(detail).any():
        smoothing = np.clip(SMOOTHING / (patches.cell * patches.span), LEAST_SMOOTHING, MOST_SMOOTHING)
        rows, columns = patches.values.shape
        by_patch = values.reshape(rows, side, columns, side)
        by_patch[cells[:, 0], :, cells[:, 1]] += np.nan_to_num(detail, posinf=0, neginf=0)
    fine = Map(values, patches.cell / side, patches.origin, side * patches.span)
    weights = np.isfinite(values).astype(np.float32)
    if tissue is not None:
        weights *= tissue.resample(fine, average=True).values
    total, weight = (
        cv2.GaussianBlur(each, (0, 0), smoothing * fine.span, borderType=cv2.BORDER_CONSTANT)
        for each in (np.nan_to_num(values) * weights, weights)
    )
    values[:] = np.nan
    np.divide(total, weight, out=values, where=weights > 1e-3)
    return fine
