"""The panel in which a result is explored: its maps, their values, its hot spots and drawn regions."""

from napari import Viewer
from qtpy.QtCore import QSize, QTimer
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from napari_msdamil.gui.common.controls import Text, page, stack, tip
from napari_msdamil.gui.inspector.gallery import Gallery
from napari_msdamil.gui.inspector.heat_controls import HeatControls, MapChooser
from napari_msdamil.gui.inspector.hover import HoverText
from napari_msdamil.gui.inspector.region_score import RegionScore
from napari_msdamil.gui.layers import results as result_layers
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import MASK, NOTHING, View, display_of
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result


class Inspector(QWidget):
    """Give it a case after `show_result`. It takes whatever height is left. `hint` is for no case."""

    def __init__(self, viewer: Viewer, hint: str = "Open a result to explore its heatmaps.") -> None:
        super().__init__()
        self._viewer, self._display = viewer, display_of(viewer)
        self._wanted = self._display.wanted
        self._case: tuple[Slide, Result] | None = None
        self.hint, self.maps, self.hover = Text(hint), MapChooser(self._display), HoverText(viewer)
        self.region = RegionScore(viewer)
        self.gallery = Gallery(viewer)
        self.controls = HeatControls(self._display)
        self.tabs = _Tabs()
        self.tabs.addTab(self.gallery, "Hot spots")
        self.tabs.addTab(self.controls, "Heatmap")
        self.tabs.setTabToolTip(0, tip("The regions that weighed most, each at every scale."))
        self.tabs.setTabToolTip(1, tip("Opacity, threshold, colours and smoothing."))
        self._body = page(self.maps, self.hover, self.region, self.tabs)
        stack(self, self.hint, self._body).setStretch(1, 1)
        self.layout().addStretch()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow_layers)
        self._display.changed.connect(self._redraw)
        viewer.layers.events.removed.connect(self._layers_changed)
        viewer.layers.events.inserted.connect(self._layers_changed)
        self.clear()

    def show_case(self, slide: Slide, result: Result) -> None:
        if self._case is None or self._case[1] is not result:
            self._case = slide, result
            self.hover.forget()
            self.gallery.show_case(slide, result)
            self.region.show_case(slide, result)
            self.hint.hide()
            self._body.show()
        self._follow_layers()

    def clear(self) -> None:
        self._case = None
        self.hover.forget()
        self.gallery.clear()
        self.region.clear()
        self._body.hide()
        self.hint.setText(self.hint.text())

    def _open_case(self) -> tuple[Slide, Result] | None:
        """Return the case, and let go of one whose slide was closed or has another result by now."""
        if self._case:
            base = layers.slide_layer(self._viewer, self._case[0])
            if base is None or base.metadata[layers.RECORD].result is not self._case[1]:
                self.clear()
        return self._case

    def _redraw(self) -> None:
        if (case := self._open_case()) and layers.add_slide(self._viewer, case[0]).visible:
            draw = result_layers.restyle if self._display.wanted is self._wanted else result_layers.redraw
            draw(self._viewer, case[1], case[0])
            self._follow_layers()
        self._wanted = self._display.wanted

    def _layers_changed(self) -> None:
        self._soon.start()

    def _follow_layers(self) -> None:
        """Name the uppermost map that can be seen, since the layer list can change that too."""
        if not (case := self._open_case()):
            return
        view, mask = View(NOTHING), layers.find_map(self._viewer, case[0], MASK)
        for layer in layers.layers_of(self._viewer, case[0]):
            layer.events.visible.connect(self._layers_changed)
            if layer.visible:
                view = View(MASK) if layer is mask else layer.metadata.get(layers.VIEW, view)
        self.maps.show_view(case[1], view, has_mask=mask is not None)
        self.hover.show_view(*case, view)


class _Tabs(QTabWidget):
    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()  # a list asks for more than a small screen has
