"""DAB and nuclear density as maps on the H&E. Their unit is the pixel where the H&E has no µm/px."""

import math
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section
from napari_msdamil.ihc.stains import absorbance, dab, hematoxylin
from napari_msdamil.slides.readers.source import Pair
from napari_msdamil.slides.slide import Slide

THRESHOLD = 0.15
"""The optical density of DAB from which a pixel is positive."""
THRESHOLDS = (0.01, 1.5)
PIXEL = 4.0
"""In µm: small enough to keep one positive nucleus apart from its neighbours."""
LONGEST, LONGEST_WITHOUT_MPP = 8192, 2048
BLOCK = 512


def unit_spacing(slide: Slide) -> Pair:
    return slide.spacing or (1.0, 1.0)


def dab_level(density: float) -> int:
    """Return the value that an optical density has in `measure_dab`'s map."""
    return 1 + round(100 * density)


def measure_dab(he: Section, ihc: Section, warp: Warp, progress: Progress) -> Map:
    """Return a uint8 map of `dab_level` on the IHC's tissue, and of 0 elsewhere."""
    spacing = unit_spacing(he.slide)
    longest = max(he.box[2:]) * spacing[1]
    cell = max(PIXEL, longest / LONGEST, *spacing) if he.slide.mpp else max(1, longest / LONGEST_WITHOUT_MPP)
    levels = _blank(he, cell, np.uint8)
    step = cell / spacing[0], cell / spacing[1]
    aligned = Aligned(he.slide, ihc.slide, warp)
    corners = list(product(*(range(0, side, BLOCK) for side in levels.values.shape)))
    for (row, column), _ in progress.parts("Measuring DAB", corners):
        block = levels.values[row : row + BLOCK, column : column + BLOCK]
        window = (he.box[1] + row * step[0], he.box[0] + column * step[1]), block.shape, step
        places = aligned.places(*window)
        tissue = (ihc.sample(places, step[1] * warp.scale, "tissue") >= 0.5) & ihc.covers(places)
        if tissue.any():
            density = dab(absorbance(aligned.read(*window), ihc.glass))
            block[...] = tissue * (1 + np.round(100 * density).clip(0, 254))
    return levels


def measure_nuclei(he: Section, warp: Warp) -> Map:
    """Return hematoxylin's optical density on the H&E's tissue. NaN elsewhere, and on lost pieces."""
    matched = he.tissue & ~np.isin(he.pieces, he.pieces_at(warp.lost))
    values = np.where(matched, hematoxylin(absorbance(he.pixels, he.glass)).clip(0), np.float32(np.nan))
    square = _blank(he, he.step * unit_spacing(he.slide)[1], np.float32)
    values = cv2.resize(values, square.values.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return replace(square, values=values)


def _blank(he: Section, cell: float, dtype: type) -> Map:
    left, top, width, height = he.box
    y, x = unit_spacing(he.slide)
    shape = math.ceil(height * y / cell - 1e-6), math.ceil(width * x / cell - 1e-6)
    return Map(np.zeros(shape, dtype), cell, (top * y, left * x))
