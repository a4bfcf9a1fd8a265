"""Nuclei as round blobs of stain, by the Laplacian of Gaussian at several scales (Lindeberg, 1998)."""

import math

import cv2
import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.ihc.stains import unmixed_dab

PIXEL = 1.0
"""In µm. Every section is read at this size, so that its scanner's resolution does not change the count."""
RADII = 2.4 * 1.25 ** np.arange(6)
"""In µm, from a lymphocyte's to a large tumor cell's."""
BACKGROUND = 26
"""In µm. Stain that is wider than this is not a nucleus's."""
PALEST = 0.08
"""The least optical density of a counterstain. Paler texture is not amplified into nuclei."""
LEAST_CONTRAST = 0.09
"""Of the counterstain. A lone, even disc of it reaches 0.56."""
CLOSEST = 0.85
"""Two nuclei lie at least this share of the sum of their radii apart."""
CORE = np.array([(y, x) for y in range(-3, 4) for x in range(-3, 4) if math.hypot(y, x) <= 3]) * 0.7 / 3
"""Where DAB is measured, in radii: clear of the edge, into which a dark neighbour shines."""


def find_nuclei(density: np.ndarray, dab: np.ndarray) -> np.ndarray:
    """Return each nucleus's y, x and radius in µm, and its mean of `dab`. The images are at `PIXEL`."""
    places, radii, contrast = _blobs(_nuclear_stain(density))
    order = np.argsort(-contrast, kind="stable")
    places, radii = places[order], radii[order]
    kept = _apart(places * PIXEL, radii)
    places, radii = places[kept], radii[kept]
    core = np.rint(places[:, None] + CORE * radii[:, None, None] / PIXEL).astype(int)
    rows, columns = core.clip(0, np.subtract(dab.shape, 1)).T
    return np.column_stack([(places + 0.5) * PIXEL, radii, dab[rows, columns].mean(axis=0)])


def _nuclear_stain(density: np.ndarray) -> np.ndarray:
    """Return the stain above its surroundings, in units of the counterstain and levelling off at 1.

    Dense DAB is ten times as dark as a negative nucleus. Levelled, its grain does not split it in two.
    """
    side = round(BACKGROUND / PIXEL) | 1
    background = cv2.morphologyEx(cv2.blur(density, (3, 3)), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    above = np.maximum(density - cv2.blur(background, (side // 2,) * 2), 0)
    stain = 0.6 * above[..., 0] + 0.4 * above[..., 1]  # hematoxylin absorbs little blue
    counterstain = stain[unmixed_dab(above) < 0.1]
    return np.tanh(stain / max(float(np.percentile(counterstain, 99)), PALEST))


def _blobs(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row and column, radius and contrast of each peak at each scale."""
    responses = np.stack(
        [
            cv2.Laplacian(cv2.GaussianBlur(image, (0, 0), sigma), -1, scale=-(sigma**2))
            for sigma in RADII / PIXEL / math.sqrt(2)
        ]
    )
    highest = np.stack([cv2.dilate(each, np.ones((3, 3), np.uint8)) for each in responses])
    peaks = (responses > LEAST_CONTRAST) & (responses == highest)
    found = np.argwhere(peaks)
    return found[:, 1:], RADII[found[:, 0]], responses[peaks]


def _apart(places: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return which discs to keep: of two that overlap, the earlier."""
    pairs = KDTree(places).query_pairs(2 * CLOSEST * RADII[-1], output_type="ndarray")
    points = places @ (1, 1j)
    distances = np.abs(points[pairs[:, 0]] - points[pairs[:, 1]])
    earlier, later = pairs[distances < CLOSEST * (radii[pairs[:, 0]] + radii[pairs[:, 1]])].T
    kept = np.ones(len(places), bool)
    while len(earlier):
        contested = np.bincount(later, minlength=len(places)) > 0
        kept[later[~contested[earlier]]] = False
        still = kept[earlier] & kept[later]
        earlier, later = earlier[still], later[still]
    return kept
