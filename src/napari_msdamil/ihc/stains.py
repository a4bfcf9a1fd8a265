"""How much light the tissue absorbs, and how much of that is DAB or hematoxylin."""

import cv2
import numpy as np
from skimage.color import hdx_from_rgb, hed_from_rgb

from napari_msdamil.tissues.detection import UNSCANNED_BELOW, tissue_in

PALE_GAIN = 1.7
COUNTERSTAIN = 0.65 * hdx_from_rgb[:, 0]
"""Takes an IHC image's absorbance to the red light that its hematoxylin absorbs."""
BLACK, FLAT, BLUEST = 0.5, 0.05, 0.8
"""Carbon is this dense, and absorbs red and green alike. A pixel that absorbs less blue than this share of
its red looks blue, and is hematoxylin."""
BROWN = 0.1
"""A brown pixel absorbs red by this share less than blue."""
PIGMENT_WINDOW, PIGMENT_REACH, LEAST_BLACK = 108, 36, 64
"""In µm and µm². Carbon lies in clusters: in a window, so much more is black than brown."""
OPAQUE = 0.9
"""No counterstain absorbs this much blue. DAB that dense scatters light, and its colour says little."""
REDNESS = np.array([-0.633, 0.713, -0.302], np.float32)
"""The direction of absorbance that no mixture of hematoxylin and DAB has, and that eosin and Fast Red do."""
RED = 0.15
"""A pixel is red if this share of its absorbance lies in that direction."""


def absorbance(pixels: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Return each channel's optical density, log10(glass / pixel)."""
    table = np.log10(glass / np.arange(256).clip(4)[:, None]).clip(0).astype(np.float32)
    return cv2.LUT(pixels, table[None])


def stained(pixels: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Return the tissue of a low-power image, deepened first so that a pale counterstain counts."""
    share = np.minimum(np.arange(256)[:, None] / glass, 1)
    deeper = 250 * np.maximum(share**PALE_GAIN, 0.1 + 0.5 * share)  # or dense DAB would pass for unscanned
    return tissue_in(cv2.LUT(pixels, deeper.round().astype(np.uint8)[None]))


def dab(density: np.ndarray, pixel: float) -> np.ndarray:
    """Return DAB's optical density in an IHC image with pixels of `pixel` µm.

    What is blue, red or carbon has none. Deconvolution alone finds some in every dark blue nucleus.
    """
    red, _, blue = cv2.split(density)
    amount = unmixed_dab(density) * (blue >= BLUEST * red)
    amount = np.maximum(amount, blue * (blue > OPAQUE))
    return np.where(_carbon(density, pixel) | is_red(density), 0, amount)


def unmixed_dab(density: np.ndarray) -> np.ndarray:
    """Ruifrok and Johnston's colour deconvolution, which takes every colour for hematoxylin and DAB."""
    return cv2.transform(density, hdx_from_rgb[None, :, 1])


def is_red(density: np.ndarray) -> np.ndarray:
    length = np.sqrt(cv2.transform(density**2, np.ones((1, 3))))
    return (cv2.transform(density, REDNESS[None]) > RED * length) & (density[..., 2] <= OPAQUE)


def _carbon(density: np.ndarray, pixel: float) -> np.ndarray:
    """Return black pigment and the grey pixels around it, which deconvolution takes for both stains at once.

    Grey alone says nothing, since DAB over hematoxylin is grey too. Dense DAB is black, but has a brown rim.
    """
    red, green, blue = cv2.split(density)
    brown = (blue - red > BROWN * blue) & (blue > 0.3)
    black = (blue > BLACK) & (np.abs(green - red) < FLAT * red) & (blue > BLUEST * red) & ~brown
    window, reach = (round(side / pixel) | 1 for side in (PIGMENT_WINDOW, PIGMENT_REACH))
    excess = cv2.boxFilter(black.astype(np.float32) - brown, -1, (window, window), normalize=False)
    near = (
        cv2.dilate((excess * pixel**2 >= LEAST_BLACK).view(np.uint8), np.ones((reach, reach), np.uint8)) > 0
    )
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
