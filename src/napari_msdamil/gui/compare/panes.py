"""The aligned IHC beside the H&E or over it, and the layers that go with it."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.colormaps import DirectLabelColormap
from qtpy.QtCore import QObject, QTimer

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.layers.slides import (
    OWNER,
    ROLE,
    add_slide,
    remove_layers,
    show_map,
    slide_layer_data,
    slide_of,
)
from napari_msdamil.ihc.agreement.marker import dab_level
from napari_msdamil.ihc.agreement.measures import DAB_ONLY, MAP_ONLY
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.slides.slide import Slide

PANE, LEFT, RIGHT = "msdamil_pane", 0, 1
IHC, DAB, DISAGREEMENT = "IHC", "DAB-positive", "disagreement"
COLOURS = {DAB: {1: "#00e05a"}, DISAGREEMENT: {MAP_ONLY: "#ff00ff", DAB_ONLY: "black"}}
LEGEND = "Magenta: high on the map, DAB-negative. Black: the reverse."


class Panes(QObject):
    """Owns the comparison's layers, and keeps the IHC's in a pane of their own.

    napari fills panes with equal runs of the layer list. So the IHC's layers stay on top, and the run's
    length follows the number of the others.
    """

    def __init__(self, viewer: Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._grid = viewer.canvas.grid
        self._side_by_side = True
        self._offered: dict[str, tuple[Slide, Map]] = {}
        self._before: dict[str, Any] | None = None
        self._later = QTimer(self, singleShot=True, interval=0, timeout=self.arrange)
        events = viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered):
            event.connect(self._layers_changed)

    def layer(self, role: str) -> Layer | None:
        return next((each for each in self._own() if each.metadata[ROLE] == role), None)

    def add(self, layer: Layer, he: Slide, role: str, pane: int) -> Layer:
        layer.metadata = {OWNER: add_slide(self._viewer, he).metadata[OWNER], ROLE: role, PANE: pane}
        return self._viewer.add_layer(layer)

    def clear(self) -> None:
        self._offered.clear()
        remove_layers(self._viewer, self._own())
        self.arrange()

    def show_ihc(self, aligned: Aligned, marker: str) -> None:
        """Show this section in place of any other. It takes the H&E's place in the world."""
        if (earlier := self.layer(IHC)) is not None:
            self._viewer.layers.remove(earlier)
        levels = aligned.levels
        options = slide_layer_data(aligned.he)[1] | {"name": f"{marker} · aligned"}
        self.add(Image(levels if len(levels) > 1 else levels[0], **options), aligned.he, IHC, RIGHT)

    def show_dab(self, he: Slide, dab: Map, threshold: float) -> None:
        self._offer(he, replace(dab, values=dab.values >= dab_level(threshold)), DAB)

    def show_disagreement(self, he: Slide, overlay: Map) -> None:
        self._offer(he, overlay, DISAGREEMENT)

    def set_visible(self, role: str, wanted: bool) -> None:
        """Show or hide DAB or the disagreement. A layer is slow to add, so none is before it is wanted."""
        if (layer := self.layer(role)) is None:
            if wanted and role in self._offered:
                self._add_labels(role)
        elif layer.visible != wanted:
            layer.visible = wanted

    def set_side_by_side(self, wanted: bool) -> None:
        self._side_by_side = wanted
        self.arrange()

    def arrange(self) -> None:
        layers = self._viewer.layers
        right = [each for each in self._own() if each.metadata[PANE] == RIGHT]
        right.sort(key=lambda each: not isinstance(each, Image))
        if right and list(layers)[-len(right) :] != right:
            for layer in right:
                layers.move(layers.index(layer), len(layers))
        left = len(layers) - len(right)
        if right and left and self._side_by_side:
            # A run shorter than the IHC's would split it. Counting from the top swaps the panes instead.
            self._split(left if left >= len(right) else -len(right))
        else:
            self._join()

    def _split(self, stride: int) -> None:
        crosshair = self._viewer.scene.overlays.crosshair
        if self._before is None:
            self._before = {name: getattr(self._grid, name) for name in ("stride", "shape", "spacing")}
            self._grid.shape = (1, 2)
            self._grid.spacing = 4
            self._grid.stride = stride
            self._grid.enabled = crosshair.visible = True
            crosshair.color = "black"
        elif self._grid.stride != stride:
            self._grid.stride = stride

    def _join(self) -> None:
        if self._before is not None:
            saw_all = self._shows_all()
            self._grid.enabled = self._viewer.scene.overlays.crosshair.visible = False
            self._grid.update(self._before)
            self._before = None
            if saw_all:
                self._viewer.fit_to_view()

    def _shows_all(self) -> bool:
        """Whether a pane holds the whole slide, which would then fill only half of the canvas."""
        height, width = self._viewer.canvas.size
        extents = [slide.extent for each in self._viewer.layers if (slide := slide_of(each))]
        return bool(
            (np.reshape(extents, (-1, 2)) * self._viewer.scene.camera.zoom <= (height, width / 2)).all()
        )

    def _offer(self, he: Slide, overlay: Map, role: str) -> None:
        self._offered[role] = he, overlay
        if self.layer(role) is not None:
            show_map(self._viewer, overlay, he, role).editable = False

    def _add_labels(self, role: str) -> None:
        he, overlay = self._offered[role]
        colours = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | COLOURS[role])
        style = {"colormap": colours, "opacity": 0.8} | ({} if he.mpp else {"units": None})
        layer = show_map(self._viewer, overlay, he, role, **style)
        layer.metadata[PANE] = RIGHT if role == DAB else LEFT
        layer.editable = False

    def _own(self) -> list[Layer]:
        return [layer for layer in self._viewer.layers if PANE in layer.metadata]

    def _layers_changed(self) -> None:
        self._later.start()  # the list cannot be reordered while it announces a change
