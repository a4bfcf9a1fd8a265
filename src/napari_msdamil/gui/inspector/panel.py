"""The panel in which a result is explored: its maps, their values, its hot spots and drawn regions."""

from qtpy.QtCore import QSize, QTimer
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from napari_msdamil.gui.common.controls import Text, page, stack, tip
from napari_msdamil.gui.inspector.gallery import Gallery
from napari_msdamil.gui.inspector.heat_controls import HeatControls, MapChooser
from napari_msdamil.gui.inspector.hover import HoverText
from napari_msdamil.gui.inspector.region_score import RegionScore
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import MASK, NOTHING, View
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.results.result import Result


class Inspector(QWidget):
    """Follows the session's result while it can be seen, and takes whatever height is left."""

    def __init__(self, session: Session, hint: str) -> None:
        super().__init__()
        self._session = session
        self._viewer = viewer = session.viewer
        self._result: Result | None = None
        self.hint = Text(hint)
        self.maps = MapChooser(session.display)
        self.hover = HoverText(viewer)
        self.region = RegionScore(viewer)
        self.gallery = Gallery(viewer)
        self.controls = HeatControls(session.display)
        self.tabs = _Tabs()
        self.tabs.addTab(self.gallery, "Hot spots")
        self.tabs.addTab(self.controls, "Heatmap")
        self.tabs.setTabToolTip(0, tip("The regions that weighed most, each at every scale."))
        self.tabs.setTabToolTip(1, tip("Opacity, threshold, colours and smoothing."))
        self._body = page(self.maps, self.hover, self.region, self.tabs)
        stack(self, self.hint, self._body).setStretch(1, 1)
        self.layout().addStretch()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._body.hide()
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow_layers)
        session.result_changed.connect(self._follow_session)
        session.display.changed.connect(self._follow_layers)
        viewer.layers.events.removed.connect(self._layers_changed)
        viewer.layers.events.inserted.connect(self._layers_changed)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._follow_session()

    def _follow_session(self) -> None:
        shown = self._session.shown
        result = shown.result if shown and shown.result and shown.result.attention else None
        if result is not self._result:
            self._result = result if self.isVisible() else None
            self.hover.forget()
            self.gallery.clear()
            self.region.clear()
            if shown and self._result:
                self.gallery.show_case(shown.slide, self._result)
                self.region.show_case(shown.slide, self._result)
            self.hint.setVisible(self._result is None)
            self._body.setVisible(self._result is not None)
        self._follow_layers()

    def _layers_changed(self) -> None:
        self._soon.start()

    def _follow_layers(self) -> None:
        """Name the uppermost map that can be seen, since the layer list can change that too."""
        if not (self._result and (slide := self._session.slide)):
            return
        view = View(NOTHING)
        mask = layers.find_map(self._viewer, slide, MASK)
        for layer in layers.layers_of(self._viewer, slide):
            layer.events.visible.connect(self._layers_changed)
            if layer.visible:
                view = View(MASK) if layer is mask else layer.metadata.get(layers.VIEW, view)
        self.maps.show_view(self._result, view, has_mask=mask is not None)
        self.hover.show_view(slide, self._result, view)


class _Tabs(QTabWidget):
    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()  # a list asks for more than a small screen has
