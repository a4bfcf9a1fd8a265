"""The row that says which part of the slide is scored."""

from qtpy.QtWidgets import QWidget

from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.layers.regions import RegionLayer
from napari_msdamil.gui.session import Session


class RegionsRow(QWidget):
    def __init__(self, session: Session, regions: RegionLayer, jobs: JobPanel) -> None:
        super().__init__()
        self._session = session
        self.text = Text()
        self.draw_button = button(
            "Draw regions",
            "Draw around the tissue to score and to train on. A selected layer's shapes are taken too.",
            lambda: jobs.attempt(regions.draw),
        )
        self.clear_button = button("Clear", "Use all the tissue again.", lambda: jobs.attempt(regions.clear))
        stack(self, parts := row(self.text, self.draw_button, self.clear_button))
        parts.layout().setStretch(0, 1)
        session.slide_changed.connect(self._refresh)
        session.cases_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        shown = self._session.shown
        has_regions = bool(shown and shown.case.roi)
        self.text.setText("To score: the regions" if has_regions else "To score: all the tissue")
        self.setVisible(shown is not None)
        self.clear_button.setEnabled(has_regions)
