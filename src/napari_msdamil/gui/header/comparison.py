"""The window in which a study's models stand side by side."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.gui.common.controls import Text, combo, counted, row, stack, tip
from napari_msdamil.gui.session import Session
from napari_msdamil.workflows.evaluate.comparison import ModelComparison

HINT = "Click a row to list the slides on which it and {} disagree."


class ComparisonDialog(QDialog):
    """It stays open beside the viewer, which shows the slide that is clicked."""

    def __init__(self, comparison: ModelComparison, session: Session, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Compare models")
        self._comparison = comparison
        self._session = session
        self._names = list(comparison.figures)
        self._listed: list[int] = []
        self.reference = combo("Each row's difference is from this one, on the same resamples of patients.")
        self.reference.addItems(self._names)
        self.models = _table("An interval that holds 0 shows no difference between two models.")
        self.caption = Text()
        self.slides = _table("Click a slide to open it. The widest disagreement is first.")
        self.notes = Text("\n".join(comparison.notes))
        parts = Text(comparison.heading), self.models, row("Compare with", self.reference), self.caption
        stack(self, *parts, self.slides, self.notes).setContentsMargins(8, 8, 8, 8)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.reference.currentIndexChanged.connect(self._fill_models)
        self.models.itemSelectionChanged.connect(self._list_slides)
        self.slides.itemSelectionChanged.connect(self._open_slide)
        session.cohort_opened.connect(self._close)
        self._fill_models()
        self.resize(min(self.models.horizontalHeader().length() + 40, 1300), 440)

    def _close(self) -> None:
        self.close()

    def _fill_models(self) -> None:
        comparison = self._comparison
        reference = self.reference.currentText()
        table = comparison.table()
        rows = [
            [name, main, "" if name == reference else comparison.difference(name, reference), *others]
            for name, main, *others in table.rows
        ]
        difference = f"Difference in {TITLES[comparison.metrics[0]]}"
        _fill(self.models, [*table.header[:2], difference, *table.header[2:]], rows)
        header = self.models.horizontalHeader().sizeHint().height()
        self.models.setFixedHeight(min(header + self.models.verticalHeader().length() + 20, 260))
        self._list_slides()

    def _list_slides(self) -> None:
        reference = self.reference.currentText()
        name = self._names[self.models.currentRow()] if self.models.selectedItems() else reference
        self._listed = self._comparison.disagreeing(name, reference)
        rows = self._comparison.disagreements(name, reference).fillna("")
        rows["slide"] = [shortened(self._comparison.cases[at].slide.name) for at in self._listed]
        _fill(self.slides, ["Slide", "Patient", "Label", name, reference], rows.to_numpy().tolist())
        self.slides.horizontalHeader().setVisible(name != reference)
        disagree = f"{name} and {reference} disagree on {counted(len(rows), 'slide')}."
        self.caption.setText(HINT.format(reference) if name == reference else disagree)

    def _open_slide(self) -> None:
        if self.slides.selectedItems():
            key = self._comparison.cases[self._listed[self.slides.currentRow()]].key
            try:
                for case in (case for case in self._session.cases if case.key == key):
                    self._session.show_case(case)
            except InputError as error:
                self._session.failed.emit(explain(error))


def _table(tooltip: str) -> QTableWidget:
    table = QTableWidget()
    table.setToolTip(tip(tooltip))
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
    table.horizontalHeader().setHighlightSections(False)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 8)
    return table


def _fill(table: QTableWidget, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table.clearSelection()
    table.setRowCount(len(rows))
    table.setColumnCount(len(header))
    table.setHorizontalHeaderLabels(header)
    for number, cells in enumerate(rows):
        for column, text in enumerate(cells):
            table.setItem(number, column, QTableWidgetItem(text))
    table.resizeColumnsToContents()
