"""Regions that someone drew, from GeoJSON or from polygons, as maps."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry import shape

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.untrusted import DAMAGE
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL, blank_cells

MOST_BYTES = 2**28


@dataclass(frozen=True)
class Annotation:
    """A polygon in (y, x) µm, and its QuPath class in lower case, without subclasses; "" if it has none."""

    polygon: shapely.Polygon
    name: str = ""


def read_regions(path: PathLike, slide: Slide) -> Map:
    """Return a boolean map of the polygons in a GeoJSON file, less those of QuPath's class Ignore*."""
    regions = blank_cells(slide, CELL, bool)
    for each in sorted(read_annotations(path, slide), key=lambda each: each.name == "ignore*"):
        draw(regions, each.polygon, each.name != "ignore*")
    if not regions.values.any():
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


def read_annotations(path: PathLike, slide: Slide) -> list[Annotation]:
    """Return the polygons of a GeoJSON file in (x, y) level-0 pixels. Points and lines are left out."""
    path = Path(path)
    spacing = slide.require_spacing()
    if not path.is_file():
        raise SlideError(f"{path}: there is no such file.")
    if path.stat().st_size > MOST_BYTES:
        raise SlideError(f"{path}: it is larger than {MOST_BYTES >> 20} MB. Export it without detections.")
    try:
        annotations = [
            Annotation(shapely.transform(polygon, lambda xy: xy[:, ::-1] * spacing), name)
            for polygon, name in _polygons(json.loads(path.read_bytes()))
        ]
    except (*DAMAGE, shapely.errors.ShapelyError) as error:
        raise SlideError(f"{path}: cannot be read as GeoJSON ({error}).") from error
    if not (np.abs(shapely.get_coordinates([each.polygon for each in annotations])) < 1e12).all():
        raise SlideError(f"{path}: some of its coordinates are not numbers of pixels.")
    return annotations


def _polygons(node: Any, name: str = "") -> Iterator[tuple[shapely.Polygon, str]]:
    if isinstance(node, list):
        for child in node:
            yield from _polygons(child, name)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _polygons(node["features" if node["type"] == "FeatureCollection" else "geometries"], name)
    elif node["type"] == "Feature":
        yield from _polygons(node["geometry"] or [], _class_name(node.get("properties") or {}))
    else:
        for part in shapely.get_parts(shape(node)):
            if isinstance(part, shapely.Polygon) and not part.is_empty:
                yield part, name


def _class_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification") or ""
    if isinstance(name, dict):
        name = name["names"][0] if "names" in name else name["name"]
    return name.split(":")[0].strip().lower()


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
