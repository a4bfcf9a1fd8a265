"""Whether one slide shows the very tissue of another: first in an overview, then cell for cell."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from napari_msdamil.slides.slide import Slide

VERSION = 2
ALIKE = 0.6
"""Copies correlate above this at both scales. Different tissue stays far below."""
SMALLER_SIDE, LARGER_SIDE, DETAIL_SIDE = 256, 1024, 128
FINEST_OVERVIEW = 2.0
LEAST_TEXTURE = 200
GLASS = 225
MOST_OVERVIEWS = 256


class Overviews:
    """Compares slides by their numbers. Each meets several others, so its overviews are kept for a while."""

    def __init__(self, opened: Callable[[int], Slide]) -> None:
        self._opened = lru_cache(16)(opened)
        self._length = lru_cache(None)(lambda number: max(self._opened(number).extent))
        self._overview = lru_cache(MOST_OVERVIEWS)(lambda number, step: _overview(self._opened(number), step))

    def same_tissue(self, *pair: int) -> bool:
        """Whether most of the tissue of one lies, unturned and at the same scale, on the other."""
        step = _step(*sorted(map(self._length, pair)))
        one, other = sorted(pair, key=lambda number: np.square(self._overview(number, step)).sum())
        part = self._overview(one, step)
        shift = _place(part, self._overview(other, step))
        return shift is not None and _same_cells(self._opened(one), self._opened(other), part, shift, step)


def _step(shorter: float, longer: float) -> float:
    """Return the overviews' µm/px. It is rounded down to half an octave, so that pairs share overviews."""
    coarsest = max(FINEST_OVERVIEW, shorter / SMALLER_SIDE, longer / LARGER_SIDE)
    return float(2 ** (np.floor(2 * np.log2(coarsest)) / 2))


def _overview(slide: Slide, step: float) -> np.ndarray:
    return _texture(slide, np.zeros(2), np.array(slide.extent), step)


def _same_cells(
    part_slide: Slide, whole_slide: Slide, part: np.ndarray, shift: np.ndarray, step: float
) -> bool:
    """Compare the slides where the overview `part` is richest. It lies `shift` pixels into the other's."""
    scale = max(0.5, part_slide.mpp or 0, whole_slide.mpp or 0)
    side = np.full(2, DETAIL_SIDE * scale)
    richness = cv2.GaussianBlur(np.square(part), (0, 0), max(1.0, side[0] / step / 3))
    corner = np.array(np.unravel_index(richness.argmax(), part.shape)) * step - side / 2
    detail = _texture(part_slide, corner, side, scale)
    around = _texture(whole_slide, corner + (shift - 2) * step, side + 4 * step, scale)
    return _place(detail, around) is not None


def _texture(slide: Slide, corner: np.ndarray, size: np.ndarray, scale: float) -> np.ndarray:
    """Return fine structure of even contrast, and 0 near glass, so that neither stain nor outline counts."""
    height, width = np.maximum(size / scale, 1).astype(int).tolist()
    pixels = slide.picture((corner[0], corner[1]), (height, width), scale)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    band = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    contrast = np.sqrt(cv2.GaussianBlur(np.square(band), (0, 0), 3)) + 0.3
    tissue = cv2.medianBlur(cv2.min(cv2.min(pixels[..., 0], pixels[..., 1]), pixels[..., 2]), 5) < GLASS
    inside = cv2.erode(tissue.astype(np.uint8), np.ones((9, 9), np.uint8), borderValue=(0,))
    return band / contrast * inside


def _place(part: np.ndarray, whole: np.ndarray) -> np.ndarray | None:
    """Return by how many pixels `part` is shifted in `whole`, or None if it does not lie there."""
    if (energy := np.square(part).sum()) < LEAST_TEXTURE:
        return None
    left, top, width, height = cv2.boundingRect((part != 0).astype(np.uint8))
    part = part[top : top + height, left : left + width]
    margins = np.maximum(np.subtract(part.shape, whole.shape), 0) + np.array(part.shape) // 8
    padded = np.pad(whole, [(each, each) for each in margins])
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(padded, part, cv2.TM_CCORR))
    theirs = np.square(padded[y : y + height, x : x + width][part != 0]).sum()
    return (
        np.array([y - top, x - left]) - margins
        if best > ALIKE * np.sqrt(energy * max(theirs, energy / 2))
        else None
    )
