"""`CanvasMaps`: keeps what is drawn over the canvas in step with the session, layers and camera."""

from dataclasses import replace

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.overlay import Overlay
from napari_msdamil.exports.drawing.panes import FAINT, Pane, outlines
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View
from napari_msdamil.exports.drawing.window import Window, at_cell_level
from napari_msdamil.gui.canvas.board import canvas_of
from napari_msdamil.gui.canvas.hide_key import HideKey
from napari_msdamil.gui.canvas.hover import HoverText
from napari_msdamil.gui.canvas.insets import Legend, Overview
from napari_msdamil.gui.canvas.linked import LinkedPanes
from napari_msdamil.gui.canvas.refiner import Refiner
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import ONE
from napari_msdamil.gui.layers.results import (
    IGNORED,
    OUTLINES,
    PATTERNS,
    heat_layers,
    map_on_view,
    overlay_on,
    pane_of,
)
from napari_msdamil.gui.session import Session

SETTLE_MS = 80
FILL = "msdamil_fill"
REACH = 0.25
"""Outlines are drawn this share of the view beyond it, so that they are there when it is dragged."""


class CanvasMaps(QObject):
    def __init__(self, session: Session, workspace: QWidget) -> None:
        super().__init__(workspace)
        self._session = session
        self._viewer = viewer = session.viewer
        self._canvas = canvas_of(viewer)
        self.linked = LinkedPanes(self._canvas, viewer)
        self.legend = Legend(self._canvas)
        self.overview = Overview(self._canvas, self._go_to)
        self.hover = HoverText(self._canvas, session)
        self.key = HideKey(self._canvas)
        self.refiner = Refiner(session, workspace)
        self._overlay: Overlay | None = None
        self._opacities: dict[Layer, float] = {}
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow)
        self._settle = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._settled)
        for part in (self.linked, self.legend, self.overview, self.hover, self.key):
            self.destroyed.connect(part.deleteLater)
        self._canvas.installEventFilter(self)
        self.linked.clicked.connect(session.display.clicked.emit)
        self.key.changed.connect(self._hide_or_show)
        viewer.scene.camera.events.connect(self._moved)
        events = viewer.layers.events
        for signal in (session.result_changed, session.display.changed, events.inserted, events.removed):
            signal.connect(self._changed)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._changed()
        elif event.type() == QEvent.Type.Leave:
            self.hover.hide()
        return False

    def _changed(self, *_: object) -> None:
        self._soon.start()

    def _follow(self) -> None:
        slide = self._session.slide
        for layer in layers.layers_of(self._viewer, slide) if slide else ():
            for name in ("visible", "data", "colormap", "contrast_limits", "mode"):
                if layer.metadata.get(layers.ROLE) != OUTLINES and name in layer.events:
                    layer.events[name].connect(self._changed)
        active = self._viewer.layers.selection.active
        display = self._session.display
        if (display.panes != ONE or display.beside) and active is not None and active.mode != "pan_zoom":
            display.set(panes=ONE, beside="")  # the user has taken up a tool, and needs the canvas
        on_view = map_on_view(self._viewer, slide) if slide else None
        self._overlay = None if on_view is None else overlay_on(on_view, display)
        self.hover.show_view(View() if on_view is None else on_view.metadata.get(layers.VIEW, View()))
        self.linked.show_panes(slide, self._panes())
        self.legend.show_overlay(None if self.linked.panes else self._overlay)
        self.overview.show_slide(slide, self._overlay)
        self._moved()

    def _panes(self) -> list[Pane]:
        display = self._session.display
        shown = self._session.shown
        if display.pair:
            return list(display.pair)
        if display.panes == ONE or not (shown and shown.result and shown.result.attention):
            overlay = None if self.key.held else self._overlay
            he = Pane(overlay.title if overlay else View(NOTHING).title, overlay=overlay)
            return [he, display.sections[display.beside]] if display.beside in display.sections else []
        has_mask = layers.find_map(self._viewer, shown.slide, MASK) is not None
        views = display.pane_views(shown.result, has_mask=has_mask)
        panes = [pane_of(self._viewer, display, shown.result, shown.slide, view) for view in views]
        panes = [replace(pane, overlay=None) for pane in panes] if self.key.held else panes
        return panes + list(display.sections.values())

    def _moved(self) -> None:
        self._session.screen.follow()
        self._session.screen.in_panes = self.linked.pane_window.box if self.linked.panes else None
        self.overview.show_view(self._session.screen.box())
        self.linked.update()
        self._settle.start()

    def _settled(self) -> None:
        self.refiner.soon()
        slide = self._session.slide
        if slide is None or self.key.held or self._soon.isActive():  # else the map may just have gone
            return
        overlay = self._overlay
        close = (
            bool(overlay and overlay.levels)
            and not self.linked.panes
            and at_cell_level(self._session.screen.box(), slide)
        )
        if close != self._session.display.close:
            self._session.display.set(close=close)
        self._fade_mask(layers.find_map(self._viewer, slide, MASK), close)
        layer = layers.find_map(self._viewer, slide, OUTLINES)
        drawn = self._outlines(overlay, slide.extent) if overlay and close else None
        if drawn and layer is None:
            active = self._viewer.layers.selection.active
            self._viewer.add_layer(Image(drawn.values, rgb=True, **layers.placed(drawn, slide, OUTLINES)))
            self._viewer.layers.selection.active = active
        elif drawn:
            layers.put_map(layer, drawn, slide, OUTLINES)
        if layer is not None and layer.visible != bool(drawn):
            layer.visible = bool(drawn)

    def _fade_mask(self, mask: Layer | None, close: bool) -> None:
        """Its fill gives way to the outlines, and later gets back whatever opacity it had."""
        if mask is not None and close and FILL not in mask.metadata:
            mask.metadata[FILL] = mask.opacity
            mask.opacity *= FAINT
        elif mask is not None and not close and FILL in mask.metadata:
            mask.opacity = mask.metadata.pop(FILL)

    def _outlines(self, overlay: Overlay, extent: tuple[float, float]) -> Map | None:
        corners = np.reshape(self._session.screen.box(), (2, 2))
        low, high = (corners + REACH * (corners - corners[::-1])).clip(0, extent)
        zoom = self._viewer.scene.camera.zoom
        if (high - low).min() * zoom < 1:
            return None
        window = Window.over((low[0], low[1], high[0], high[1]), (high - low).max() * zoom)
        return Map(outlines(overlay, window, 2), window.step, window.origin)

    def _hide_or_show(self) -> None:
        if self.key.held and (slide := self._session.slide):
            others = (
                layers.find_map(self._viewer, slide, role) for role in (MASK, OUTLINES, IGNORED, PATTERNS)
            )
            for layer in (*heat_layers(self._viewer, slide), *(each for each in others if each is not None)):
                self._opacities.setdefault(layer, layer.opacity)
                layer.opacity = 0
        while self._opacities and not self.key.held:
            layer, opacity = self._opacities.popitem()
            layer.opacity = opacity
        self._follow()

    def _go_to(self, point: tuple[float, float]) -> None:
        self._viewer.scene.camera.center = point
