"""Regions that someone drew, from a file of annotations or from polygons, as maps."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.annotations.files import read_annotations
from napari_msdamil.slides.annotations.images import is_image, read_image
from napari_msdamil.slides.annotations.outline import IGNORE
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL, blank_cells


def read_regions(path: PathLike, slide: Slide, progress: Progress | None = None) -> Map:
    """Return a boolean map over `slide` of the regions in the file at `path`: annotations, or a label image.

    In an image, all that is not 0 is a region.
    Annotations of QuPath's class Ignore* are left out; if there are no others, the map is all but those.
    `progress` is told of outlines that enclose nothing or lie off the slide.
    """
    regions = blank_cells(slide, CELL, bool)
    if is_image(path):
        if not read_image(Path(path), slide, regions, lambda pixels: pixels != 0).values.any():
            raise SlideError(f"{path}: it marks nothing on {slide.path.name}.")
        return regions
    annotations = read_annotations(path, slide, progress)
    ignored = [each.polygon for each in annotations if each.name == IGNORE]
    wanted = [each.polygon for each in annotations if each.name != IGNORE]
    regions.values[:] = bool(ignored) and all(each.convex_hull.area < CELL**2 for each in wanted)
    for polygon in wanted:
        draw(regions, polygon, True)
    before = np.count_nonzero(regions.values)
    for polygon in ignored:
        draw(regions, polygon, False)
    if not regions.values.any() or (not wanted and before == np.count_nonzero(regions.values)):
        raise SlideError(f"{path}: none of its regions lies on {slide.path.name}. Use level-0 pixels.")
    return regions


def regions_map(polygons: Iterable[ArrayLike], slide: Slide) -> Map:
    """Return a boolean map of polygons, each given by its corners in (y, x) µm."""
    regions = blank_cells(slide, CELL, bool)
    for corners in map(np.asarray, polygons):
        if len(corners) >= 3:
            draw(regions, shapely.Polygon(corners), True)
    return regions


def within(area: Map, other: Map) -> Map:
    """Return the part of a boolean map where another map is not 0."""
    return replace(area, values=area.values & other.resample(area).values.astype(bool))


def draw(target: Map, polygon: shapely.Polygon, value: int) -> None:
    """Set the cells whose middle lies in a polygon in (y, x) µm, by the even-odd rule.

    The rasterisers of OpenCV and Pillow also fill every cell that the outline touches, which inflates areas.
    """
    rings = [
        (np.array(ring.coords) - target.origin) / target.cell - 0.5 for ring in shapely.get_rings(polygon)
    ]
    start, end = np.vstack([ring[:-1] for ring in rings]), np.vstack([ring[1:] for ring in rings])
    height, width = target.values.shape
    first, last = np.sort(np.ceil([start[:, 0], end[:, 0]]).clip(0, height).astype(int), axis=0)
    edge = np.repeat(np.arange(len(start)), last - first)
    row = last[edge] - (np.cumsum(last - first)[edge] - np.arange(len(edge)))
    (y, x), (down, across) = start[edge].T, (end - start)[edge].T
    column = np.ceil(x + (row - y) / down * across).clip(0, width).astype(int)
    order = np.lexsort((column, row))
    for line, (left, right) in zip(row[order][::2], column[order].reshape(-1, 2), strict=True):
        target.values[line, left:right] = value
