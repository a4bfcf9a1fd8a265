"""The panel in which a result is explored: its maps, its hot spots and drawn regions."""

from contextlib import suppress

from qtpy.QtCore import QSize, QTimer
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View
from napari_msdamil.gui.common.controls import WARNING_STYLE, Text, page, stack, tip
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.inspector.figure import FigureDialog
from napari_msdamil.gui.inspector.gallery import Gallery
from napari_msdamil.gui.inspector.heat_controls import HeatControls, MapChooser
from napari_msdamil.gui.inspector.region_score import RegionScore
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.results import map_on_view
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.regions import read_regions

OUTDATED = "The tissue or the regions have changed since this answer. Predict the slide again."


class Inspector(QWidget):
    """Follows the session's result while it can be seen, and takes whatever height is left."""

    def __init__(self, session: Session, jobs: JobPanel, hint: str) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self._viewer = viewer = session.viewer
        self._result: Result | None = None
        self.hint = Text(hint)
        self.outdated = Text(style=WARNING_STYLE)
        self.maps = MapChooser(session.display, lambda: jobs.attempt(self._ask_for_figure))
        self.region = RegionScore(viewer)
        self.gallery = Gallery(viewer)
        self.controls = HeatControls(session.display)
        self.tabs = _Tabs()
        self.tabs.addTab(self.gallery, "Hot spots")
        self.tabs.addTab(self.controls, "Heatmap")
        self.tabs.addTab(self.region, "Region")
        self.tabs.setTabToolTip(
            0, tip("The patches that moved the answer most, for and against, each at every scale.")
        )
        self.tabs.setTabToolTip(1, tip("Opacity, threshold, look and range."))
        self.tabs.setTabToolTip(2, tip("What the model says of a part of the slide alone."))
        self.tabs.setCornerWidget(self.maps.figure_button)
        self._body = page(self.outdated, self.maps, self.tabs)
        stack(self, self.hint, self._body).setStretch(1, 1)
        self.layout().addStretch()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._body.hide()
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow_layers)
        session.result_changed.connect(self._follow_session)
        session.cases_changed.connect(self._check_inputs)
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
            self.gallery.clear()
            self.region.clear()
            if shown and self._result:
                self.gallery.show_case(shown.slide, self._result)
                self.region.show_case(shown.slide, self._result)
            self.hint.setVisible(self._result is None)
            self._body.setVisible(self._result is not None)
        self._check_inputs()
        self._follow_layers()

    def _check_inputs(self) -> None:
        self.outdated.setText("")
        if (shown := self._session.shown) and self._result and self.isVisible():
            with suppress(InputError):  # predicting again says what is wrong with the regions
                regions = read_regions(shown.case.roi, shown.slide) if shown.case.roi else None
                self.outdated.setText(OUTDATED * self._result.is_outdated(shown.slide, regions))

    def _ask_for_figure(self) -> None:
        if self._jobs.busy:
            self._jobs.note("Wait for the running work to end, then save the figure.")
        else:
            FigureDialog(self._session, self._jobs, self).open()

    def _layers_changed(self) -> None:
        self._soon.start()

    def _follow_layers(self) -> None:
        if not (self._result and (slide := self._session.slide)):
            return
        for layer in layers.layers_of(self._viewer, slide):
            layer.events.visible.connect(self._layers_changed)
        on_view = map_on_view(self._viewer, slide)
        view = View(NOTHING) if on_view is None else on_view.metadata.get(layers.VIEW, View(MASK))
        mask = layers.find_map(self._viewer, slide, MASK)
        self.maps.show_view(self._result, view, has_mask=mask is not None)


class _Tabs(QTabWidget):
    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()  # a list asks for more than a small screen has
