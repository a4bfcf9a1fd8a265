"""The XML of Aperio's ImageScope and of ASAP."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from napari_msdamil.slides.annotations.outline import IGNORE, Annotation, annotation

RECTANGLE, ELLIPSE = ("1", "rectangle"), ("2", "ellipse")
WITHOUT_AREA = ("3", "4", "5", "ruler", "pin", "dot", "pointset", "measurement")
"""ImageScope's arrows, rulers and points go by numbers."""
TUMOR_GROUPS, EXCLUDED_GROUPS = ("_0", "_1", "metastases"), ("_2", "exclusion")
"""CAMELYON's groups. ASAP has no negative regions, so those of the second kind are cut from the tumor."""


def xml_annotations(root: Element) -> tuple[str, list[Annotation]]:
    """Return the program that wrote the file, and its outlines."""
    if root.tag == "ASAP_Annotations":
        return "ASAP", [*_asap_groups([_asap_outline(each) for each in root.iter("Annotation")])]
    if root.tag == "Annotations":
        return "ImageScope", [each for layer in root.iter("Annotation") for each in _imagescope_layer(layer)]
    raise ValueError(f"it starts with {root.tag}, and is neither ImageScope's XML nor ASAP's")


def _asap_groups(outlines: list[Annotation]) -> Iterator[Annotation]:
    """CAMELYON17 cuts normal out of metastases. In other files, normal is a class like any other."""
    excluded = EXCLUDED_GROUPS + ("normal",) * any(each.name == "metastases" for each in outlines)
    positive = [
        Annotation(each.polygon, "tumor") if each.name in TUMOR_GROUPS else each
        for each in outlines
        if each.name not in excluded
    ]
    return _without(positive, [each for each in outlines if each.name in excluded])


def _asap_outline(element: Element) -> Annotation:
    points = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
    group = element.get("PartOfGroup", "None")
    return _outline(element, points, "" if group == "None" else group)


def _imagescope_layer(layer: Element) -> Iterator[Annotation]:
    """A negative region is cut from the regions of its own layer."""
    names = [each.get("Name") for each in (layer, *layer.iterfind("Attributes/Attribute"))]
    positive, negative = list[Annotation](), list[Annotation]()
    for region in layer.iter("Region"):
        name = next(filter(None, (layer.get("Name"), region.get("Text"), *names)), "")
        outline = _outline(region, region.iterfind("Vertices/*"), name)
        (negative if region.get("NegativeROA") == "1" else positive).append(outline)
    return _without(positive, negative)


def _outline(element: Element, points: Iterable[Element], name: str) -> Annotation:
    kind = element.get("Type", "").lower()
    corners = np.array([[float(point.attrib[axis].replace(",", ".")) for axis in "XY"] for point in points])
    if len(corners) == 2 and kind in RECTANGLE + ELLIPSE:
        turn = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        unit = np.c_[np.cos(turn), np.sin(turn)] if kind in ELLIPSE else [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        corners = corners.mean(axis=0) + unit * np.ptp(corners, axis=0) / 2
    return annotation([] if kind in WITHOUT_AREA else [corners], name)


def _without(positive: list[Annotation], negative: list[Annotation]) -> Iterator[Annotation]:
    """Cut the negative regions out. An island that was drawn within one stays."""
    if all(each.polygon.is_empty for each in positive):
        yield from (*positive, *(Annotation(each.polygon, IGNORE) for each in negative))
        return
    yield from (each for each in negative if each.polygon.is_empty)
    holes = shapely.STRtree([shapely.make_valid(each.polygon) for each in negative])
    for each in positive:
        area = shapely.make_valid(each.polygon)
        cuts = [hole for hole in holes.geometries[holes.query(area)] if not hole.contains(area)]
        if not cuts:
            yield each
            continue
        parts = shapely.get_parts(shapely.get_parts(area.difference(shapely.union_all(cuts))))
        yield from (Annotation(part, each.name) for part in parts if isinstance(part, shapely.Polygon))
