"""GeoJSON, as QuPath writes it."""

from collections.abc import Iterator
from typing import Any

from napari_msdamil.slides.annotations.outline import Annotation, annotation

WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")


def geojson_annotations(node: Any, name: str = "") -> Iterator[Annotation]:
    if isinstance(node, list):
        for child in node:
            yield from geojson_annotations(child, name)
    elif (kind := node["type"]) in ("FeatureCollection", "GeometryCollection"):
        yield from geojson_annotations(
            node["features" if kind == "FeatureCollection" else "geometries"], name
        )
    elif kind == "Feature":
        yield from geojson_annotations(node["geometry"] or [], _class_name(node.get("properties") or {}))
    elif kind == "Polygon":
        yield annotation(node["coordinates"], name)
    elif kind == "MultiPolygon":
        yield from (annotation(rings, name) for rings in node["coordinates"])
    elif kind in WITHOUT_AREA:
        yield annotation([], name)
    else:
        raise ValueError(f"it has an object of the unknown type {kind}")


def _class_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification") or ""
    if isinstance(name, dict):
        return name["names"][0] if "names" in name else name["name"]
    return name
