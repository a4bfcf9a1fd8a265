"""Regions drawn in a Shapes layer."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Layer, Shapes
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import atomic_file, data_folder
from napari_msdamil.exports.geojson import annotation
from napari_msdamil.gui.common.chooser import SlideChooser
from napari_msdamil.gui.common.controls import button, combo, row, stack
from napari_msdamil.gui.layers.slides import OWNER, ROLE, add_slide, layer_name, layers_of, slide_of
from napari_msdamil.slides.slide import Slide


def polygons_in(layer: Shapes, only: Collection[int] | None = None) -> list[np.ndarray]:
    """Return the corners of each shape that has an area, in (y, x) µm."""
    polygons = []
    for index, (corners, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
        if kind not in ("line", "path") and (only is None or index in only):
            points = _ellipse(corners) if kind == "ellipse" else corners
            polygons.append(np.array([layer.data_to_world(point)[-2:] for point in points]))
    return polygons


def regions_layer(viewer: Viewer, slide: Slide, offered: Layer | None = None) -> Shapes:
    """Return the slide's Shapes layer, ready to draw in: its own, `offered` if that is free, or a new one."""
    owner = add_slide(viewer, slide).metadata[OWNER]
    layer = _own_shapes(viewer, slide)
    if layer is None and isinstance(offered, Shapes) and OWNER not in offered.metadata:
        layer = offered
        layer.metadata[OWNER] = owner
    elif layer is None:
        layer = add_shapes(viewer, slide, "lime")
    return take_lasso(viewer, layer)


def add_shapes(viewer: Viewer, slide: Slide, colour: str, role: str = "") -> Shapes:
    style = {"edge_color": colour, "face_color": "transparent", "edge_width": outline_width(slide)}
    metadata = {OWNER: add_slide(viewer, slide).metadata[OWNER]} | ({ROLE: role} if role else {})
    name = layer_name(slide, role or "regions")
    return viewer.add_shapes(ndim=2, name=name, metadata=metadata, units=("µm", "µm"), **style)


def outline_width(slide: Slide) -> float:
    return max(slide.extent) / 400


def take_lasso(viewer: Viewer, layer: Shapes) -> Shapes:
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, "add_polygon_lasso"
    return layer


def save_drawn_regions(viewer: Viewer) -> dict[Path, Path]:
    """Write each open slide's drawn regions as GeoJSON, and return the files by slide."""
    files = {}
    for slide in filter(None, map(slide_of, viewer.layers)):
        layer = _own_shapes(viewer, slide)
        if layer is not None and (polygons := polygons_in(layer)):
            text = json.dumps([annotation(shapely.Polygon(each), slide) for each in polygons])
            name = f"{slide.path.stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.geojson"
            files[slide.path.parent.resolve() / slide.path.name] = path = data_folder() / "regions" / name
            with atomic_file(path) as draft:
                draft.write_text(text)
    return files


class RegionChooser(QWidget):
    """A choice among the Shapes layers that belong to the chosen slide, or to none."""

    def __init__(self, viewer: Viewer, slides: SlideChooser) -> None:
        super().__init__()
        self._viewer, self._slides = viewer, slides
        self._layers: list[Shapes | None] = [None]
        self.combo = combo("Score only the tissue inside the shapes of a Shapes layer.")
        self.draw_button = button(
            "Draw", "Add a Shapes layer, to draw around the tissue to score.", self._draw
        )
        stack(self, row("Regions", self.combo, self.draw_button))
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed, slides.changed):
            event.connect(self._refresh)
        self._refresh()

    def polygons(self) -> list[np.ndarray] | None:
        if (layer := self._layers[self.combo.currentIndex()]) is None:
            return None
        if not (polygons := polygons_in(layer)):
            raise InputError(f"Draw a region in the layer {layer.name}, or set Regions to None drawn.")
        return polygons

    def _draw(self) -> None:
        if self._slides.slide:
            self._refresh(wanted=regions_layer(self._viewer, self._slides.slide))

    def _refresh(self, event: object = None, wanted: Shapes | None = None) -> None:
        slide, base = self._slides.slide, self._slides.layer
        owners = (None, None if base is None else base.metadata[OWNER])
        shapes = [each for each in self._viewer.layers if _holds_regions(each)]
        before, known = self._layers[self.combo.currentIndex()], self._layers
        self._layers = [None, *(each for each in shapes if each.metadata.get(OWNER) in owners)]
        if wanted is None:
            own = _own_shapes(self._viewer, slide) if slide else None
            wanted = before if own in known else own
        self.combo.clear()
        self.combo.addItems(["None drawn" if each is None else each.name for each in self._layers])
        self.combo.setCurrentIndex(self._layers.index(wanted) if wanted in self._layers else 0)
        self.draw_button.setEnabled(bool(slide and slide.mpp and slide.source.brightfield))


def _own_shapes(viewer: Viewer, slide: Slide) -> Shapes | None:
    return next((layer for layer in layers_of(viewer, slide) if _holds_regions(layer)), None)


def _holds_regions(layer: Layer) -> bool:
    """The shapes that only ask for a region's score have a role, and never limit training or predicting."""
    return isinstance(layer, Shapes) and ROLE not in layer.metadata


def _ellipse(box: np.ndarray) -> np.ndarray:
    """napari keeps an ellipse as the four corners of its box."""
    turns = np.linspace(0, 2 * np.pi, 90, endpoint=False)[:, None]
    return box.mean(axis=0) + (np.cos(turns) * (box[1] - box[0]) + np.sin(turns) * (box[3] - box[0])) / 2
