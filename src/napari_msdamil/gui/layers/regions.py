"""Regions drawn in a Shapes layer."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Shapes
from napari.utils.notifications import show_info
from qtpy.QtCore import QObject, QTimer

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.exports.geojson import annotation
from napari_msdamil.gui.layers.slides import (
    OWNER,
    ROLE,
    add_slide,
    find_map,
    layer_name,
    remove_layers,
    slide_layer,
)
from napari_msdamil.gui.session import OpenCase, Session
from napari_msdamil.slides.annotations.images import is_image
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.regions import read_annotations

REGIONS = "regions"
PROBE = "scored region"
"""The role of the Shapes layer that asks for a region's score."""


class RegionLayer(QObject):
    """Shows the regions of the case on screen as shapes, and stores each edit as the case's `roi`."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._roi: object = None
        self._edited: tuple[OpenCase, Shapes] | None = None
        self._later = QTimer(self, singleShot=True, interval=0, timeout=self.store)
        self._drawn: OpenCase | None = None
        """The case for which a layer was added."""
        session.cases_changed.connect(self.show)
        session.viewer.layers.events.removed.connect(self._note_removal)

    @property
    def layer(self) -> Shapes | None:
        slide = self._session.slide
        return find_map(self._session.viewer, slide, REGIONS) if slide else None

    def draw(self) -> None:
        """Hand the user the lasso. The shapes of a selected layer of their own become regions too."""
        slide = self._session.require_slide()
        shown = self._session.require_case()
        viewer = self._session.viewer
        selected = viewer.layers.selection.active
        polygons = _editable(shown)
        if polygons is None:
            raise InputError(
                f"Edit {shown.case.roi} in the program that made it, or clear the regions first."
            )
        layer = self._add(slide, polygons) if self.layer is None else self.layer
        if isinstance(selected, Shapes) and OWNER not in selected.metadata and selected.nshapes:
            layer.add_polygons(polygons_in(selected))
        take_lasso(viewer, layer)

    def clear(self) -> None:
        self._session.set_regions(self._session.require_case(), None)

    def show(self) -> None:
        """Bring the layer up to date with the case, unless the case is only following the layer."""
        shown = self._session.shown
        wanted = shown and (shown, shown.case.roi)
        if wanted != self._roi:
            self._roi = wanted
            self._drawn = None
            remove_layers(self._session.viewer, [] if self.layer is None else [self.layer])
            try:
                if shown and shown.slide.spacing and (polygons := _editable(shown)):
                    self._add(shown.slide, polygons)
            except InputError as error:
                self._session.failed.emit(explain(error))

    def store(self) -> None:
        self._clear_if_deleted()
        if self._edited is None:
            return
        shown, layer = self._edited
        self._edited = None
        shapes = [
            annotation(shapely.Polygon(each), shown.slide) for each in polygons_in(layer) if len(each) > 2
        ]
        try:
            with self._session.cases_changed.paused():
                self._session.set_regions(shown, json.dumps(shapes) if shapes else None)
                self._roi = shown, shown.case.roi
        except (InputError, OSError) as error:
            self._session.failed.emit(f"The regions are not saved. {explain(error)}")

    def _add(self, slide: Slide, polygons: list[np.ndarray]) -> Shapes:
        layer = add_shapes(self._session.viewer, slide, "lime", REGIONS)
        if polygons:
            layer.add_polygons(polygons)
        layer.events.data.connect(self._note_edit)
        self._drawn = self._session.shown
        return layer

    def _note_removal(self) -> None:
        self._later.start()

    def _clear_if_deleted(self) -> None:
        """Regions go with their layer, unless the slide's layer has gone too."""
        session = self._session
        if (shown := self._drawn) is None or shown is not session.shown or self.layer is not None:
            return
        self._drawn = None
        if slide_layer(session.viewer, shown.slide) is not None:
            self._edited = None
            try:
                if shown.case.roi:
                    session.set_regions(shown, None)
                    show_info("The regions are cleared. Study > Undo brings them back.")
            except (InputError, OSError) as error:
                self._roi = None
                self.show()
                session.failed.emit(f"The regions stay. {explain(error)}")

    def _note_edit(self, event: Any) -> None:
        if (shown := self._session.shown) and not event.action.endswith("ing"):
            self._edited = shown, event.source
            self._later.start()


def _editable(shown: OpenCase) -> list[np.ndarray] | None:
    """Return the outlines of a case's regions, or None if they have holes or classes, which shapes lack."""
    if shown.case.roi and is_image(shown.case.roi):
        return None
    regions = read_annotations(shown.case.roi, shown.slide) if shown.case.roi else []
    if any(each.name or each.polygon.interiors for each in regions):
        return None
    return [np.array(each.polygon.exterior.coords)[:-1] for each in regions]


def polygons_in(layer: Shapes, only: Collection[int] | None = None) -> list[np.ndarray]:
    """Return the corners of each shape that has an area, in (y, x) µm."""
    polygons = []
    for index, (corners, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
        if kind not in ("line", "path") and (only is None or index in only):
            points = _ellipse(corners) if kind == "ellipse" else corners
            polygons.append(np.array([layer.data_to_world(point)[-2:] for point in points]))
    return polygons


def add_shapes(viewer: Viewer, slide: Slide, colour: str, role: str) -> Shapes:
    style = {"edge_color": colour, "face_color": "transparent", "edge_width": outline_width(slide)}
    metadata = {OWNER: add_slide(viewer, slide).metadata[OWNER], ROLE: role}
    name = layer_name(slide, role)
    return viewer.add_shapes(ndim=2, name=name, metadata=metadata, units=("µm", "µm"), **style)


def draw_probe(viewer: Viewer, slide: Slide) -> None:
    """Hand the user the lasso, in the layer whose shapes are scored and counted by themselves."""
    if (layer := find_map(viewer, slide, PROBE)) is None:
        layer = add_shapes(viewer, slide, "black", PROBE)
    viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    take_lasso(viewer, layer)


def outline_width(slide: Slide) -> float:
    return max(slide.extent) / 400


def take_lasso(viewer: Viewer, layer: Shapes) -> Shapes:
    viewer.layers.selection.active = layer
    layer.visible = True
    layer.mode = "add_polygon_lasso"
    return layer


def _ellipse(box: np.ndarray) -> np.ndarray:
    """napari keeps an ellipse as the four corners of its box."""
    turns = np.linspace(0, 2 * np.pi, 90, endpoint=False)[:, None]
    return box.mean(axis=0) + (np.cos(turns) * (box[1] - box[0]) + np.sin(turns) * (box[3] - box[0])) / 2
