"""How much light the tissue absorbs, and how much of that is DAB or hematoxylin."""

import cv2
import numpy as np
from skimage.color import hdx_from_rgb, hed_from_rgb

from napari_msdamil.tissues.detection import UNSCANNED_BELOW, tissue_in

PALE_GAIN = 1.7
COUNTERSTAIN = 0.65 * hdx_from_rgb[:, 0]
"""Takes an IHC image's absorbance to the red light that its hematoxylin absorbs."""
BLACK, FLAT, BLUEST = 0.5, 0.05, 0.8
"""Carbon is this dense, and absorbs red and green alike. Over hematoxylin, blue may be at this share."""
BROWN = 0.1
"""A brown pixel absorbs red by this share less than blue."""
PIGMENT_WINDOW, FEWEST_BLACK = 27, 4
"""Carbon lies in clusters: so many more pixels are black than brown in a window, which spans 108 µm."""


def absorbance(pixels: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Return each channel's optical density, log10(glass / pixel)."""
    table = np.log10(glass / np.arange(256).clip(4)[:, None]).clip(0).astype(np.float32)
    return cv2.LUT(pixels, table[None])


def stained(pixels: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Return the tissue of a low-power image, deepened first so that a pale counterstain counts."""
    share = np.minimum(np.arange(256)[:, None] / glass, 1)
    deeper = 250 * np.maximum(share**PALE_GAIN, 0.1 + 0.5 * share)  # or dense DAB would pass for unscanned
    return tissue_in(cv2.LUT(pixels, deeper.round().astype(np.uint8)[None]))


def dab(density: np.ndarray) -> np.ndarray:
    """Return DAB's optical density in an IHC image, by Ruifrok and Johnston's colour deconvolution."""
    return np.where(_carbon(density), 0, density @ hdx_from_rgb[:, 1].astype(np.float32))


def _carbon(density: np.ndarray) -> np.ndarray:
    """Return black pigment and the grey pixels around it, which deconvolution takes for both stains at once.

    Grey alone says nothing, since DAB over hematoxylin is grey too. Dense DAB is black, but has a brown rim.
    """
    red, green, blue = cv2.split(density)
    brown = (blue - red > BROWN * blue) & (blue > 0.3)
    black = (blue > BLACK) & (np.abs(green - red) < FLAT * red) & (blue > BLUEST * red) & ~brown
    excess = cv2.boxFilter(black.astype(np.float32) - brown, -1, (PIGMENT_WINDOW,) * 2, normalize=False)
    near = cv2.dilate((excess >= FEWEST_BLACK).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    return near & ~brown


def hematoxylin(density: np.ndarray) -> np.ndarray:
    """Return hematoxylin's optical density in an H&E image."""
    return density @ hed_from_rgb[:, 0].astype(np.float32)


def unscanned(pixels: np.ndarray) -> np.ndarray:
    """Black that reaches the image's edge, with its blurred rim. Dense DAB is as dark, but lies within."""
    black = cv2.inRange(pixels, (0, 0, 0), (UNSCANNED_BELOW,) * 3)
    if not black.any():
        return black > 0
    pieces = cv2.connectedComponents(np.pad(black, 1, constant_values=255))[1]
    return cv2.dilate((pieces == pieces[0, 0])[1:-1, 1:-1].astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
