"""Colour normalisation: one affine map of RGB for a whole slide, towards a fixed H&E.

The map matches the mean and covariance of the tissue's brightness and two colour differences. It is
triangular, so brightness depends on brightness alone.
"""

import numpy as np

from napari_msdamil.core.keys import random_from
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.grid import grid_over

TO_YCRCB = np.array([[0.299, 0.587, 0.114], [0.5, -0.4187, -0.0813], [-0.1687, -0.3313, 0.5]])
TARGET_MEAN = np.array([150.0, 24, 16])
TARGET_COVARIANCE = np.array([[1225.0, -35, -105], [-35, 50, 5], [-105, 5, 34]])
NOISE = np.diag([25.0, 4, 4])
"""Added to a slide's covariance, so that the noise of a nearly even image is not blown up."""
ALIKE = 0.15
"""Maps are alike if they put the tissue's colours within this many standard deviations of each other."""
WINDOWS, WINDOW, SCALE = 256, 56, 2.0


def colour_moments(slide: Slide, tissue: Map) -> np.ndarray:
    """Return the covariance (rows 0-2) and mean (row 3) of the tissue's Y, Cr and Cb at 2 µm/px."""
    grid = grid_over(tissue, slide.extent, SCALE, WINDOW)
    steps = (np.arange(WINDOW) + 0.5) * SCALE
    pixels = [
        slide.read((y, x), (WINDOW, WINDOW), SCALE)[tissue.at(y + steps[:, None], x + steps)]
        for y, x in grid.cells[np.sort(random_from().permutation(len(grid))[:WINDOWS])] * grid.stride
    ]
    colours = TO_YCRCB @ np.concatenate(pixels).T
    return np.vstack([np.cov(colours), colours.mean(axis=1)]).round(3)


def normalising_map(moments: np.ndarray) -> np.ndarray:
    """Return the 3x4 affine map of RGB that gives tissue with these moments the target's."""
    linear = np.linalg.cholesky(TARGET_COVARIANCE) @ np.linalg.inv(np.linalg.cholesky(moments[:3] + NOISE))
    offset = TARGET_MEAN - linear @ moments[3]
    return (np.linalg.inv(TO_YCRCB) @ np.column_stack([linear @ TO_YCRCB, offset])).round(5)


def colour_gap(moments: np.ndarray, other: np.ndarray) -> float:
    """Return how far the map for `other` puts tissue of these moments from where its own map does.

    It is the root mean square over the tissue and the three channels, in the target's standard deviations.
    """
    standardise = np.linalg.inv(np.linalg.cholesky(TARGET_COVARIANCE)) @ TO_YCRCB
    gap = standardise @ (normalising_map(other) - normalising_map(moments))
    linear = gap[:, :3] @ np.linalg.inv(TO_YCRCB)
    shift = linear @ moments[3] + gap[:, 3]
    return float(np.sqrt((shift @ shift + np.trace(linear @ moments[:3] @ linear.T)) / 3))
