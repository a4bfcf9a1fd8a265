"""The IHC section and its nuclei as napari layers, which follow the view."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Layer, Points
from qtpy.QtCore import QObject, QTimer, Signal

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.sections import NUCLEUS_COLOURS, SectionPane
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.gui.layers.slides import find_map, placed, put_map, remove_layers
from napari_msdamil.gui.session import Session

IHC, NUCLEI = "IHC", "nuclei"
BENT, TRUE_SHAPE = "bent to fit", "true shape"
SETTLE_MS = 80
REACH = 0.15
"""The section is drawn this share of the view beyond it, so that it is there when the view is dragged."""
LOW_POWER = 4.0
"""In µm a screen pixel. No cell's shape can be seen there, so an overlay may be bent."""


class SectionLayers(QObject):
    """The section has a layer while no linked panes cover the canvas. `toggled` follows the nuclei's eye."""

    toggled = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._viewer = session.viewer
        self._pane: SectionPane | None = None
        self._opacity = 1.0
        self._later = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._draw)
        self._viewer.scene.camera.events.connect(self._moved)
        self._viewer.canvas.events.size.connect(self._moved)
        session.display.changed.connect(self._moved)

    def layer(self, role: str) -> Layer | None:
        return find_map(self._viewer, self._pane.section.he, role) if self._pane else None

    @property
    def shows_nuclei(self) -> bool:
        return (layer := self.layer(NUCLEI)) is None or layer.visible

    def show(self, pane: SectionPane | None) -> None:
        if pane is None:
            self._remove(IHC, NUCLEI)
        self._pane = pane
        self._moved()

    def set_opacity(self, opacity: float) -> None:
        self._opacity = opacity
        if (layer := self.layer(IHC)) is not None:
            layer.opacity = opacity
        self._label()

    def _moved(self) -> None:
        self._later.start()

    def _draw(self) -> None:
        if (pane := self._pane) and (he := self._session.slide):
            top, left, bottom, right = box = self._session.screen.box()
            window = Window.over(box, max(self._viewer.canvas.size))
            if self._session.screen.in_panes:
                self._remove(IHC)
            else:
                whole = (bottom - top) * (right - left) >= np.prod(np.multiply(he.shape, he.spacing or 1)) / 2
                bent = bool(whole or (he.spacing and window.step >= LOW_POWER))
                pane = replace(pane, bent=bent)
                self._draw_section(pane, window.padded(round(REACH * max(window.shape))))
            self._draw_nuclei(pane, window)
        self._label()

    def _draw_section(self, pane: SectionPane, window: Window) -> None:
        he = pane.section.he
        picture = Map(replace(pane, nuclei=None).pixels(he, window), window.step, window.origin)
        if (layer := self.layer(IHC)) is None:
            options = placed(picture, he, IHC) | self._units()
            layer = self._add(Image(picture.values, rgb=True, opacity=self._opacity, **options))
            if (nuclei := self.layer(NUCLEI)) is not None:
                self._viewer.layers.move(self._viewer.layers.index(nuclei), len(self._viewer.layers))
        else:
            put_map(layer, picture, he, IHC)
        _rename(layer, f"{pane.title} · {BENT if pane.bent else TRUE_SHAPE}")

    def _draw_nuclei(self, pane: SectionPane, window: Window) -> None:
        nuclei = pane.nuclei_in(window)
        if (layer := self.layer(NUCLEI)) is None:
            if not len(nuclei):
                return
            named = placed(Map(np.empty(0), 1.0), pane.section.he, NUCLEI) | {"translate": (0, 0)}
            style = {"face_color": "transparent", "border_width": 0.07, "canvas_size_limits": (1, 10_000)}
            layer = self._add(Points(ndim=2, **named | style))
            layer.editable = False
            layer.events.visible.connect(self._toggled)
        _rename(layer, f"{NUCLEI} · {pane.title}")
        if len(nuclei) or len(layer.data):
            layer.data = nuclei[:, :2]
        if len(nuclei):
            positive = nuclei[:, 3] >= pane.threshold
            layer.features = {"dab": nuclei[:, 3], "positive": positive}
            layer.size = 2 * nuclei[:, 2]
            layer.border_color = np.array(list(NUCLEUS_COLOURS.values()))[positive.astype(int)]

    def _toggled(self) -> None:
        self.toggled.emit()

    def _label(self) -> None:
        """Say on the canvas itself whether the section is bent."""
        layer = self.layer(IHC)
        label = self._viewer.canvas.overlays.text
        if layer is not None and self._opacity:
            label.update({"text": layer.name, "position": "top_right", "visible": True, "box": True})
        elif label.text.endswith((BENT, TRUE_SHAPE)):
            label.update({"text": "", "visible": False})

    def _units(self) -> dict[str, Any]:
        return {} if self._pane and self._pane.section.he.mpp else {"units": None}

    def _add(self, layer: Layer) -> Layer:
        """It takes no tool from the user."""
        active = self._viewer.layers.selection.active
        added = self._viewer.add_layer(layer)
        self._viewer.layers.selection.active = active
        return added

    def _remove(self, *roles: str) -> None:
        remove_layers(self._viewer, [layer for layer in map(self.layer, roles) if layer is not None])


def _rename(layer: Layer, name: str) -> None:
    if layer.name != name:
        layer.name = name
