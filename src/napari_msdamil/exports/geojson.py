"""GeoJSON as QuPath writes it: annotations in (x, y) level-0 pixels from the slide's corner.

Like QuPath, we crop a slide that has bounds when we open it, so the two corners are the same.
"""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from contourpy import contour_generator
from PIL.ImageColor import getrgb

from napari_msdamil.core.files import write_file
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.colours import BED_COLOUR, FIELD_COLOUR, FOR, MASK_COLOURS
from napari_msdamil.exports.hot_spots import HotSpot
from napari_msdamil.segmentation.measures import FIELD_RADIUS, Measures
from napari_msdamil.slides.slide import Slide

CLASSES = {TUMOR: "Tumor", STROMA: "Stroma", OTHER: "Other"}
RATIO = "Tumor-stroma ratio"
BLOCK = 1024

Feature = dict[str, Any]


def write_features(path: Path, features: Sequence[Feature]) -> None:
    write_file(path, json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False))


def annotation(shape: shapely.Geometry, slide: Slide, **properties: Any) -> Feature:
    """Return a shape in (y, x) µm as an annotation."""
    pixels = shapely.transform(shape, lambda yx: (yx / slide.require_spacing())[:, ::-1].round(2))
    geometry = json.loads(shapely.to_geojson(pixels))
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": "annotation"} | properties}


def hot_spot_features(spots: Sequence[HotSpot], slide: Slide, prediction: str) -> list[Feature]:
    def feature(spot: HotSpot) -> Feature:
        square = shapely.Point(spot.place.centre).buffer(spot.place.side / 2, cap_style="square")
        figures = {"Rank": spot.rank, "Scale µm/px": spot.place.scale, "Attention": spot.attention}
        figures[f"Evidence for {prediction}"] = spot.evidence
        figures[f"Contribution for {prediction}"] = spot.contribution
        return annotation(
            square & shapely.box(0, 0, *slide.extent),
            slide,
            name=f"Hot spot {spot.rank}",
            classification=_class("Hot spot", FOR),
            measurements={name: value for name, value in figures.items() if value is not None},
        )

    return list(map(feature, spots))


def tile_features(patches: pd.DataFrame, outputs: Sequence[str], slide: Slide) -> list[Feature]:
    """Return a tile for each row of a `patch_table`, with its attention and its figures for some outputs."""
    titles = {"attention": "Attention", "attention_logit": "Attention logit"}
    for kind, name in product(("evidence", "contribution"), outputs):
        titles[f"{kind}_{name}"] = f"{kind.title()} for {name}"
    figures = patches[[name for name in titles if name in patches]].rename(columns=titles)
    centres = patches[["y_um", "x_um"]].to_numpy()
    half = patches[["side_um"]].to_numpy() / 2
    ends = [
        (each.clip(0, slide.extent) / slide.require_spacing()).round(2)
        for each in (centres - half, centres + half)
    ]
    tiles = []
    for (top, left, bottom, right), row in zip(
        np.hstack(ends).tolist(), figures.to_dict("records"), strict=True
    ):
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        measurements = {name: float(f"{value:.6g}") for name, value in row.items() if math.isfinite(value)}
        properties = {"objectType": "tile", "measurements": measurements}
        tiles.append(
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": properties,
            }
        )
    return tiles


def mask_features(mask: Map, slide: Slide, progress: Progress) -> list[Feature]:
    """Return one annotation for each compartment that the mask has."""
    features = []
    for value, name in CLASSES.items():
        parts = shapely.get_parts(outline(mask, value, progress) & shapely.box(0, 0, *slide.extent))
        if len(parts := parts[shapely.area(parts) > 0]):
            classification = _class(name, MASK_COLOURS[value])
            features.append(annotation(shapely.multipolygons(parts), slide, classification=classification))
    return features


def bed_features(found: Measures, slide: Slide) -> list[Feature]:
    """Return the tumor bed and the stroma-richest field, each with its ratio."""
    shapes = bed_shapes(found).items()
    return [
        annotation(shape, slide, classification=_class(name, colour), measurements={RATIO: ratio})
        for (name, (shape, colour)), ratio in zip(
            shapes, (found.in_bed.ratio, found.field_ratio), strict=False
        )
    ]


def bed_shapes(found: Measures) -> dict[str, tuple[shapely.Geometry, str]]:
    """Return by name their shapes in (y, x) µm and their colours, as far as the mask has them."""
    shapes = {}
    if found.in_bed.ratio is not None:
        shapes["Tumor bed"] = outline(found.bed, 1, Progress()).simplify(found.bed.cell / 2), BED_COLOUR
    if shapes and found.field:
        shapes["Stroma-richest field"] = shapely.Point(found.field).buffer(FIELD_RADIUS), FIELD_COLOUR
    return shapes


def outline(mask: Map, value: int, progress: Progress) -> shapely.MultiPolygon:
    """Return, in (y, x) µm, the shape that holds the middles of exactly the cells with a value."""
    padded = np.pad(mask.values == value, 1)
    whole: list[shapely.Polygon] = []
    cut: list[shapely.Polygon] = []
    for top in range(0, len(padded) - 1, BLOCK):
        for left in range(0, padded.shape[1] - 1, BLOCK):
            progress.advance(0)
            for polygon in _polygons(padded[top : top + BLOCK + 1, left : left + BLOCK + 1], (top, left)):
                (whole if all(side % BLOCK for side in polygon.bounds) else cut).append(polygon)
    joined = shapely.multipolygons(shapely.simplify([*whole, *shapely.get_parts(shapely.union_all(cut))], 0))
    shape = joined or shapely.MultiPolygon()
    return shapely.transform(shape, lambda yx: (yx - 0.5) * mask.cell + mask.origin)


def _polygons(block: np.ndarray, corner: tuple[int, int]) -> Iterator[shapely.Polygon]:
    if block.any():
        contours = contour_generator(z=block.astype(float), fill_type="OuterOffset").filled(0.5, 2)
        for points, starts in zip(*contours, strict=True):
            shell, *holes = np.split(points[:, ::-1] + corner, starts[1:-1])
            yield shapely.Polygon(shell, holes)


def _class(name: str, colour: str) -> dict[str, Any]:
    return {"name": name, "color": list(getrgb(colour))}
