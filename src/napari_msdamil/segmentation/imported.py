"""Masks made elsewhere: QuPath's GeoJSON, or a label image."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.masks import blank_mask
from napari_msdamil.slides.annotations.files import SUFFIXES, read_annotations
from napari_msdamil.slides.readers.plain import open_image
from napari_msdamil.slides.readers.source import MAX_TILE_PIXELS
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL as TISSUE_CELL
from napari_msdamil.tissues.detection import blank_cells
from napari_msdamil.tissues.mask import cached_tissue
from napari_msdamil.tissues.regions import draw, read_regions

CLASSES = {"tumor": TUMOR, "tumour": TUMOR, "stroma": STROMA, "ignore*": GLASS}
WHITE = 255
OUTLINES = ("", "region*")
"""The classes of QuPath annotations that mark where it looked, not what it found."""

Pieces = tuple[tuple[int, int], Iterable[tuple[int, int, np.ndarray]]]
"""A label image's shape, and the top row, left column and pixels of each of its parts."""


def read_mask(path: PathLike, slide: Slide, progress: Progress | None = None) -> Map:
    """Return the mask of `slide` from the file at `path`: annotations, or a TIFF or PNG label image.

    A file that marks tumor alone says nothing of the rest, so the slide's other tissue counts as stroma.
    `progress` hears of outlines that enclose nothing or lie off the slide.
    """
    if Path(path).suffix.lower() in SUFFIXES:
        return _draw_annotations(Path(path), slide, progress)
    present: set[int] = set()
    mask = _read_image(Path(path), slide, blank_mask(slide), partial(_classes, present=present))
    if present <= {0, TUMOR} or present <= {0, WHITE}:
        mask.values[mask.values != GLASS] = TUMOR
        mask.values[(mask.values == GLASS) & cached_tissue(slide).resample(mask).values] = STROMA
    return mask


def read_tissue(path: PathLike, slide: Slide, progress: Progress | None = None) -> Map:
    """Return a tissue mask from the polygons of a GeoJSON file, or from all that is not 0 in an image."""
    if Path(path).suffix.lower() in SUFFIXES:
        return read_regions(path, slide, progress)
    return _read_image(Path(path), slide, blank_cells(slide, TISSUE_CELL, bool), lambda pixels: pixels != 0)


def _read_image(path: Path, slide: Slide, mask: Map, values: Callable[[np.ndarray], np.ndarray]) -> Map:
    """Give each cell of `mask` the value at its middle."""
    opener = _tiff_pieces if path.suffix.lower() in (".tif", ".tiff") else _png_pieces
    try:
        with opener(path) as (shape, pieces):
            rows, columns = _pixels_under(mask, shape, slide)
            for top, left, pixels in pieces:
                down = slice(*np.searchsorted(rows, [top, top + pixels.shape[0]]))
                across = slice(*np.searchsorted(columns, [left, left + pixels.shape[1]]))
                mask.values[down, across] = values(pixels)[np.ix_(rows[down] - top, columns[across] - left)]
    except MemoryError:
        raise
    except Exception as error:  # each codec raises a type of its own
        raise SlideError(f"{path}: cannot be used as a label image: {error}.") from error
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


@contextmanager
def _png_pieces(path: Path) -> Iterator[Pieces]:
    with open_image(path) as image:
        if image.format != "PNG":
            raise ValueError("JPEG changes values; save it as PNG or TIFF")
        if len(image.getbands()) > 1:
            raise ValueError("it has colour channels, not one class number a pixel")
        yield (image.height, image.width), [(0, 0, np.asarray(image))]


@contextmanager
def _tiff_pieces(path: Path) -> Iterator[Pieces]:
    """Read tile by tile, since a label image may be as large as its slide."""
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        if series.ndim != 2:
            raise ValueError("it has several channels or planes, not one class number a pixel")
        if math.prod(series.keyframe.chunks) > MAX_TILE_PIXELS:
            raise ValueError(f"it has more than {MAX_TILE_PIXELS:,} pixels in one strip; save it tiled")
        height, width = series.shape
        pieces = (
            (top, left, pixels[0, : height - top, : width - left, 0])
            for pixels, (_, _, top, left, _), _ in series.keyframe.segments(maxworkers=1, buffersize=2**24)
            if pixels is not None
        )
        yield (height, width), pieces


def _classes(pixels: np.ndarray, present: set[int]) -> np.ndarray:
    """Check a part of a label image, and add its values to those that are `present` in the other parts."""
    counts = {value: np.count_nonzero(pixels == value) for value in (GLASS, TUMOR, STROMA, OTHER, WHITE)}
    present.update(value for value, count in counts.items() if count)
    if sum(counts.values()) < pixels.size or (WHITE in present and not present <= {0, WHITE}):
        raise ValueError(
            "its values must be 0 (glass), 1 (tumor), 2 (stroma) or 3 (other tissue), or only 0 and 255"
        )
    return pixels


def _pixels_under(mask: Map, shape: tuple[int, int], slide: Slide) -> list[np.ndarray]:
    """Return the row and the column of the label image under each row and column of the mask."""
    if shape == mask.values.shape:  # a mask layer that was saved from napari
        return [np.arange(side) for side in shape]
    (height, width), (slide_height, slide_width) = shape, slide.shape
    skewed = abs(height * slide_width - width * slide_height) > slide_height + slide_width
    if skewed or (height * width > 4 * max(slide_height * slide_width, mask.values.size)):
        raise ValueError(
            f"its {width} x {height} px are not the {slide_width} x {slide_height} px of "
            f"{slide.path.name}, nor a smaller copy of them"
        )
    return [
        np.minimum(middles / extent * side, side - 1).astype(int)
        for middles, extent, side in zip(mask.centres(), slide.extent, shape, strict=True)
    ]
