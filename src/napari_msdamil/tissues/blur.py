"""Where the scanner missed the focus."""

from itertools import product

import cv2
import numpy as np
from scipy import ndimage

from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.slides.slide import Slide

SCALE, PATCH = 2.0, 56
"""Focus is judged at 2 µm/px, in squares of 112 µm: the patches of 224 px at 20x."""
BLOCK = 8
"""So many squares are read at once along each side."""
LEAST_TISSUE, LEAST_CONTRAST = 0.5, 0.7
"""A square with less tissue, or with fainter structure in grey levels, is not judged."""
NOISE = 0.15
"""The fine detail, in grey levels, that a camera adds to any picture."""
BLURRED_BELOW, SHARP_FROM = 0.3, 0.45
"""Tissue in focus has a sharpness near 1, and a Gaussian blur of 2 µm brings it to 0.3."""
FEWEST_SQUARES = 4
"""A scanner loses focus over whole fields, so smaller groups are tissue that is smooth by nature."""


def find_blur(slide: Slide, tissue: Map) -> tuple[np.ndarray, bool]:
    """Return which cells of the tissue are badly blurred, and whether a tenth or more of it is sharp."""
    squares = sharpness(slide, tissue)
    judged = np.isfinite(squares.values)
    if not (squares.values < BLURRED_BELOW).any():
        return np.zeros_like(tissue.values), bool(judged.any())
    groups = ndimage.label(squares.values < BLURRED_BELOW, np.ones((3, 3)))[0]
    blurred = (groups > 0) & (np.bincount(groups.ravel()) >= FEWEST_SQUARES)[groups]
    blurred |= ndimage.binary_dilation(blurred, np.ones((3, 3))) & ~judged
    cells = Map(blurred, squares.cell).resample(tissue).values & tissue.values
    return cells, bool(np.percentile(squares.values[judged], 90) >= SHARP_FROM)


def shows_focus(slide: Slide) -> bool:
    return max(slide.require_spacing()) <= 1.05 * SCALE


def sharpness(slide: Slide, tissue: Map) -> Map:
    """Return each square's finest detail as a share of its coarser detail. NaN where it is not judged."""
    squares = blank_map(slide.extent, SCALE * PATCH)
    if not shows_focus(slide):
        return squares
    filled = tissue.resample(squares, average=True).values >= LEAST_TISSUE
    for top, left in product(*(range(0, side, BLOCK) for side in filled.shape)):
        x, y, width, height = cv2.boundingRect(
            filled[top : top + BLOCK, left : left + BLOCK].astype(np.uint8)
        )
        if width:
            corner = (top + y) * squares.cell, (left + x) * squares.cell
            pixels = slide.read(corner, (height * PATCH, width * PATCH), SCALE)
            squares.values[top + y : top + y + height, left + x : left + x + width] = _detail_ratio(pixels)
    squares.values[~filled] = np.nan
    return squares


def _detail_ratio(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (3, 3), 0)
    size = pixels.shape[1] // PATCH, pixels.shape[0] // PATCH
    fine, coarse = (
        cv2.resize(cv2.absdiff(*pair), size, interpolation=cv2.INTER_AREA)
        for pair in ((grey, soft), (soft, cv2.blur(soft, (7, 7))))
    )
    return np.where(coarse >= LEAST_CONTRAST, (fine - NOISE) / coarse.clip(LEAST_CONTRAST), np.nan)
