"""GeoJSON, as QuPath and TRIDENT write it."""

from collections.abc import Iterator
from typing import Any

from napari_msdamil.slides.annotations.outline import Annotation, annotation

WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
DETECTIONS = ("cell", "detection", "PathCellObject", "PathDetectionObject")
TILES = ("tile", "PathTileObject")

Feature = dict[str, Any]


def geojson_annotations(root: Any) -> tuple[str, list[Annotation]]:
    """Return the program that wrote the file, and its outlines. TRIDENT's have only a number of their tissue.

    Detected cells are no outlines. Tiles are, unless some annotation has a class.
    """
    features = list(_features(root))
    drawn = [each for each in features if _kind(each) not in DETECTIONS + TILES]
    if not any(map(_class_name, drawn)):
        drawn += [each for each in features if _kind(each) in TILES]
    if features and not drawn:
        raise ValueError("it holds only detections; export the annotations")
    is_trident = all(list(each.get("properties") or {}) == ["tissue_id"] for each in drawn)
    outlines = [own for each in drawn for own in _outlines(each.get("geometry") or [], _class_name(each))]
    return "TRIDENT" if is_trident else "QuPath", outlines


def _features(node: Any) -> Iterator[Feature]:
    """An object may hold those within it as its children. A bare geometry counts as a feature."""
    if isinstance(node, list):
        for child in node:
            yield from _features(child)
    elif node["type"] == "FeatureCollection":
        yield from _features(node["features"])
    elif node["type"] == "Feature":
        yield node
        properties = node.get("properties") or {}
        children = properties.get("childObjects", properties.get("children"))
        yield from _features(children if isinstance(children, list) else [])
    else:
        yield {"geometry": node}


def _kind(feature: Feature) -> Any:
    """QuPath 0.2 has it in the ID, and 0.3 writes object_type."""
    properties = feature.get("properties") or {}
    return properties.get("objectType", properties.get("object_type", feature.get("id")))


def _outlines(node: Any, name: str) -> Iterator[Annotation]:
    if isinstance(node, list):
        for child in node:
            yield from _outlines(child, name)
    elif (kind := node["type"]) == "GeometryCollection":
        yield from _outlines(node["geometries"], name)
    elif kind == "Polygon":
        yield annotation(node["coordinates"], name)
    elif kind == "MultiPolygon":
        yield from (annotation(rings, name) for rings in node["coordinates"])
    elif kind in WITHOUT_AREA:
        yield annotation([], name)
    else:
        raise ValueError(f"it has an object of the unknown type {kind}")


def _class_name(feature: Feature) -> str:
    name = (feature.get("properties") or {}).get("classification") or ""
    if isinstance(name, dict):
        return name["names"][0] if "names" in name else name["name"]
    return name
