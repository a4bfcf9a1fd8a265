"""The outlines of the tumor bed and of the stroma-richest field, as a layer over the mask."""

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Labels, Vectors
from qtpy.QtCore import QObject, QTimer

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.geojson import bed_shapes
from napari_msdamil.gui.layers.slides import ROLE, placed, remove_layers
from napari_msdamil.segmentation.measures import Measures
from napari_msdamil.slides.slide import Slide

BED = "tumor bed"
SCREEN_PIXELS, SETTLE_MS = 2.5, 150


class BedLayer(QObject):
    """It is on view whenever the mask is, and its lines are as wide at any zoom."""

    def __init__(self, viewer: Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._mask: Labels | None = None
        self._soon = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._follow)
        viewer.scene.camera.events.zoom.connect(self._changed)

    @property
    def layer(self) -> Vectors | None:
        return next((each for each in self._viewer.layers if each.metadata.get(ROLE) == BED), None)

    def clear(self) -> None:
        remove_layers(self._viewer, [] if self.layer is None else [self.layer])

    def show(self, found: Measures, slide: Slide, mask: Labels) -> None:
        lines = []
        colours = []
        for shape, colour in bed_shapes(found).values():
            for ring in shapely.get_rings(shapely.get_parts(shape)):
                points = shapely.get_coordinates(ring)
                lines.append(np.stack([points[:-1], np.diff(points, axis=0)], axis=1))
                colours += [colour] * len(lines[-1])
        self.clear()
        if lines:
            active = self._viewer.layers.selection.active
            place = placed(Map(np.empty(0), 1.0, (-0.5, -0.5)), slide, BED)
            style = {"edge_color": colours, "vector_style": "line", "opacity": 1}
            self._viewer.add_layer(Vectors(np.concatenate(lines), **place | style))
            self._viewer.layers.selection.active = active
            self._mask = mask
            mask.events.visible.connect(self._changed)
            self._follow()

    def _changed(self) -> None:
        self._soon.start()

    def _follow(self) -> None:
        if (layer := self.layer) is not None and self._mask is not None:
            layer.edge_width = SCREEN_PIXELS / self._viewer.scene.camera.zoom
            layer.visible = self._mask.visible
