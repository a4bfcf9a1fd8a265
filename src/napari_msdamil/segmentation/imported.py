"""Masks made elsewhere: annotations, or a label image."""

from functools import partial
from pathlib import Path

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.masks import blank_mask
from napari_msdamil.slides.annotations.files import read_annotations
from napari_msdamil.slides.annotations.images import is_image, read_image
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.mask import cached_tissue
from napari_msdamil.tissues.regions import draw

CLASSES = {"tumor": TUMOR, "tumour": TUMOR, "stroma": STROMA, "ignore*": GLASS}
WHITE = 255
OUTLINES = ("", "region*")
"""The classes of QuPath annotations that mark where it looked, not what it found."""


def read_mask(path: PathLike, slide: Slide, progress: Progress | None = None) -> Map:
    """Return the mask of `slide` from the file at `path`: annotations, or a TIFF or PNG label image.

    A file that marks tumor alone says nothing of the rest, so the slide's other tissue counts as stroma.
    `progress` hears of outlines that enclose nothing or lie off the slide.
    """
    if not is_image(path):
        return _draw_annotations(Path(path), slide, progress)
    present: set[int] = set()
    mask = read_image(Path(path), slide, blank_mask(slide), partial(_classes, present=present))
    if present <= {0, TUMOR} or present <= {0, WHITE}:
        mask.values[mask.values != GLASS] = TUMOR
        mask.values[(mask.values == GLASS) & cached_tissue(slide).resample(mask).values] = STROMA
    return mask


def _draw_annotations(path: Path, slide: Slide, progress: Progress | None) -> Map:
    """Draw small annotations over large ones. Tissue that none covers is stroma, unless stroma was drawn."""
    annotations = [each for each in read_annotations(path, slide, progress) if each.name not in OUTLINES]
    mask = blank_mask(slide)
    has_stroma = any(CLASSES.get(each.name) == STROMA for each in annotations)
    mask.values[cached_tissue(slide).resample(mask).values] = OTHER if has_stroma else STROMA
    for each in sorted(annotations, key=lambda each: -each.polygon.area):
        draw(mask, each.polygon, CLASSES.get(each.name, OTHER))
    if not ((mask.values == TUMOR).any() or (has_stroma and (mask.values == STROMA).any())):
        raise SlideError(
            f"{path}: no annotation of class Tumor or Stroma lies on {slide.path.name}. "
            "Give them those classes where they were drawn, and export them in level-0 pixels."
        )
    return mask


def _classes(pixels: np.ndarray, present: set[int]) -> np.ndarray:
    """Check a part of a label image, and add its values to those that are `present` in the other parts."""
    counts = {value: np.count_nonzero(pixels == value) for value in (GLASS, TUMOR, STROMA, OTHER, WHITE)}
    present.update(value for value, count in counts.items() if count)
    if sum(counts.values()) < pixels.size or (WHITE in present and not present <= {0, WHITE}):
        raise ValueError(
            "its values must be 0 (glass), 1 (tumor), 2 (stroma) or 3 (other tissue), or only 0 and 255"
        )
    return pixels
