"""Tissue detection against the slide's own glass, with no threshold fitted to the tissue.

Otsu's threshold would split pale tissue from dark on a slide that has both.
"""

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.artefacts import find_artefacts
from napari_msdamil.tissues.blur import find_blur
from napari_msdamil.tissues.glass import extremes, white_balanced

CELL = 8.0
MOST_MM2 = 5000
UNSCANNED_BELOW = 16
COARSEST_CLOSE_UP = 4.0
"""In µm/px. A coarser slide does not show the nuclei that tell tissue from ink."""
NOTHING, TISSUE, SOFT, BLURRED, INK = range(5)
"""What a cell holds. `SOFT` is blurred tissue that is kept, since the slide has no sharper tissue."""


def find_tissue(slide: Slide) -> Map:
    """Return a boolean map of the tissue, in cells of 8 µm."""
    return Map(is_tissue(find_contents(slide)), CELL)


def is_tissue(contents: np.ndarray) -> np.ndarray:
    return (contents == TISSUE) | (contents == SOFT)


def find_contents(slide: Slide) -> np.ndarray:
    """Return what each cell of 8 µm holds."""
    contents = blank_cells(slide, CELL, np.uint8).values
    pixels = white_balanced(slide.read((0, 0), contents.shape, CELL))
    scale = max(1.0, *slide.require_spacing())

    def close_up(row: int, column: int) -> np.ndarray:
        return slide.read(((row + 0.5) * CELL - 4 * scale, (column + 0.5) * CELL - 4 * scale), (8, 8), scale)

    stained = stained_cells(pixels)
    tissue, ink = find_artefacts(stained, pixels, close_up if scale <= COARSEST_CLOSE_UP else None)
    blurred, has_sharp_tissue = find_blur(slide, Map(tissue, CELL))
    contents[tissue] = TISSUE
    contents[blurred] = BLURRED if has_sharp_tissue else SOFT
    contents[ink] = INK
    return contents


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
    return stained_cells(white_balanced(pixels))


def stained_cells(balanced: np.ndarray) -> np.ndarray:
    darkest, lightest = extremes(balanced)
    stained = (darkest < 243) & (lightest - darkest >= 6) & (lightest >= UNSCANNED_BELOW)
    near = cv2.boxFilter(stained.view(np.uint8), -1, (5, 5), normalize=False)
    return (stained & (near >= 5)) | ((near >= 15) & (lightest >= UNSCANNED_BELOW))
