"""Tissue detection against the slide's own glass, with no threshold fitted to the tissue.

Otsu's threshold would split pale tissue from dark on a slide that has both.
"""

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.artefacts import without_artefacts

CELL = 8.0
MOST_MM2 = 5000
UNSCANNED_BELOW = 16
DEFAULT_GLASS = (245.0, 245.0, 245.0)


def find_tissue(slide: Slide) -> Map:
    """Return a boolean map of the tissue, in cells of 8 µm."""
    pixels = _balanced(slide.read((0, 0), blank_cells(slide, CELL, bool).values.shape, CELL))

    def close_up(row: int, column: int) -> np.ndarray:
        scale = max(1.0, *slide.require_spacing())
        return slide.read(((row + 0.5) * CELL - 4 * scale, (column + 0.5) * CELL - 4 * scale), (8, 8), scale)

    return Map(without_artefacts(_stained(pixels), pixels, close_up), CELL)


def blank_cells(slide: Slide, cell: float, dtype: type) -> Map:
    """Return a map of zeros that covers the slide."""
    height, width = (side / 1000 for side in slide.extent)
    if height * width > MOST_MM2:
        raise SlideError(
            f"{slide.path}: at {slide.mpp:g} µm/px it measures {width:.0f} x {height:.0f} mm, and a mask "
            f"covers at most {MOST_MM2:,} mm². Check its µm/px."
        )
    return blank_map(slide.extent, cell, dtype)


def tissue_in(pixels: np.ndarray) -> np.ndarray:
    """Return which pixels of a low-power RGB image are stained: darker than its glass, and coloured."""
    return _stained(_balanced(pixels))


def _balanced(pixels: np.ndarray) -> np.ndarray:
    """Return the image with its glass made white."""
    return cv2.transform(pixels, np.diag(255 / glass_colour(pixels)))


def _stained(balanced: np.ndarray) -> np.ndarray:
    darkest, lightest = _extremes(balanced)
    stained = (darkest < 243) & (lightest - darkest >= 6) & (lightest >= UNSCANNED_BELOW)
    near = cv2.boxFilter(stained.view(np.uint8), -1, (5, 5), normalize=False)
    return (stained & (near >= 5)) | ((near >= 15) & (lightest >= UNSCANNED_BELOW))


def glass_colour(pixels: np.ndarray) -> np.ndarray:
    """Return the RGB of the bright, even, nearly grey part of an image, if it has one."""
    stride = max(1, max(pixels.shape) // 1024)
    pixels = np.ascontiguousarray(pixels[::stride, ::stride])
    darkest, lightest = _extremes(pixels)
    even = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 5
    glass = even & (darkest >= 170) & (lightest - darkest <= 20)
    scanned = glass & (darkest < 255)  # pure white is most often padding
    if scanned.sum() < max(0.005 * glass.size, 0.02 * glass.sum()):
        return np.array(DEFAULT_GLASS)
    return np.median(pixels[scanned & (darkest >= np.percentile(darkest[scanned], 75) - 3)], axis=0)


def _extremes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, green, blue = cv2.split(pixels)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
