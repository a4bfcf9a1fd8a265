"""`TextTable`: a small table in a dialog."""

from collections.abc import Sequence

from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from napari_msdamil.gui.common.controls import tip


class TextTable(QTableWidget):
    """A small table of plain text, of which one row can be chosen."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.setToolTip(tip(tooltip))
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.horizontalHeader().setHighlightSections(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)

    @property
    def chosen(self) -> int | None:
        return self.currentRow() if self.selectedItems() else None

    def fill(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.clearSelection()
        self.setRowCount(len(rows))
        self.setColumnCount(len(header))
        self.setHorizontalHeaderLabels(header)
        for number, cells in enumerate(rows):
            for column, text in enumerate(cells):
                self.setItem(number, column, QTableWidgetItem(text))
        self.resizeColumnsToContents()

    def fit_height(self) -> None:
        header = self.horizontalHeader().sizeHint().height()
        self.setFixedHeight(min(header + self.verticalHeader().length() + 20, 260))
