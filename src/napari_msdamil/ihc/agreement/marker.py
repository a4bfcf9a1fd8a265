"""DAB and nuclear density as maps on the H&E. Their unit is the pixel where the H&E has no µm/px."""

import math
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section
from napari_msdamil.ihc.stains import absorbance, dab, hematoxylin, is_red, unmixed_dab
from napari_msdamil.slides.readers.source import Pair
from napari_msdamil.slides.slide import Slide

THRESHOLD = 0.15
"""The optical density of DAB from which a pixel is positive."""
THRESHOLDS = (0.01, 1.5)
PIXEL = 4.0
"""In µm: small enough to keep one positive nucleus apart from its neighbours."""
SHORTEST, LONGEST = 2048, 8192
"""The length of the map of DAB in pixels, as far as the slide has so many."""
MOST_RED, MOST_PINK, FEWEST_RED = 0.03, 0.1, 8
"""A sample is red above this share of what would pass for DAB, or of all stain, and from so many pixels."""
RED_SAMPLES = 0.2
"""A section is refused if this share of its samples is red. Ink on a margin lies in fewer."""
STAIN_SAMPLES, SAMPLE_SIDE = 24, 128
BLOCK = 512


def unit_spacing(slide: Slide) -> Pair:
    return slide.spacing or (1.0, 1.0)


def dab_level(density: float) -> int:
    """Return the value that an optical density has in `measure_dab`'s map."""
    return 1 + round(100 * density)


def check_stain(ihc: Section) -> None:
    """Refuse an H&E, or a section with a red chromogen. It looks closely, since single cells may be red."""
    step = max(1, ihc.step // 8)
    points = np.random.default_rng(0).permutation(ihc.points())[:STAIN_SAMPLES, ::-1]
    corners = (points - SAMPLE_SIDE * step / 2).clip(0)
    samples = [ihc.slide.pyramid.read(tuple(each), (SAMPLE_SIDE,) * 2, (step, step)) for each in corners]
    density = absorbance(np.vstack(samples), ihc.glass)
    red = is_red(density)

    def exceeds(share: float, among: np.ndarray) -> np.ndarray:
        reds, total = (each.reshape(len(samples), -1).sum(axis=1) for each in (red & among, among))
        return (reds > share * total) & (reds >= FEWEST_RED)

    chromogen = exceeds(MOST_RED, unmixed_dab(density) >= THRESHOLD)
    eosin = exceeds(MOST_PINK, density[..., 1] >= THRESHOLD)
    if np.mean(chromogen | eosin) >= RED_SAMPLES:
        raise SlideError(
            f"{ihc.slide.path}: its stain is red or pink, as in an H&E or with Fast Red, so there is no "
            "score. Only brown DAB on hematoxylin can be measured."
        )


def measure_dab(he: Section, ihc: Section, warp: Warp, progress: Progress) -> Map:
    """Return a uint8 map of `dab_level` on the IHC's tissue, and of 0 elsewhere."""
    spacing = unit_spacing(he.slide)
    longest = max(he.box[2:]) * spacing[1]
    cell = max(min(longest / SHORTEST, PIXEL if he.slide.mpp else math.inf), longest / LONGEST, *spacing)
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
            density = dab(absorbance(aligned.read(*window), ihc.glass), cell if he.slide.mpp else PIXEL)
            block[...] = tissue * (1 + np.round(100 * density).clip(0, 254))
    return levels


def measure_nuclei(he: Section, warp: Warp) -> Map:
    """Return hematoxylin's optical density on the H&E's tissue. NaN elsewhere, and on lost pieces."""
    density = hematoxylin(absorbance(he.pixels, he.glass)).clip(0)
    return _as_map(he, np.where(he.tissue & ~_lost(he, warp), density, np.float32(np.nan)))


def found_tissue(he: Section, warp: Warp) -> Map:
    """Return a boolean map of all that lies within the outlines of the H&E's pieces, but for lost ones."""
    found = _as_map(he, (he.solid & ~_lost(he, warp)).view(np.uint8))
    return replace(found, values=found.values > 0)


def _lost(he: Section, warp: Warp) -> np.ndarray:
    return np.isin(he.pieces, he.pieces_at(warp.lost))


def _as_map(he: Section, image: np.ndarray) -> Map:
    square = _blank(he, he.step * unit_spacing(he.slide)[1], np.uint8)
    return replace(
        square, values=cv2.resize(image, square.values.shape[::-1], interpolation=cv2.INTER_NEAREST)
    )


def _blank(he: Section, cell: float, dtype: type) -> Map:
    left, top, width, height = he.box
    y, x = unit_spacing(he.slide)
    shape = math.ceil(height * y / cell - 1e-6), math.ceil(width * x / cell - 1e-6)
    return Map(np.zeros(shape, dtype), cell, (top * y, left * x))
