"""What the tables of cases share: a row for each item, and a compact view that stays fluid."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QPaintEvent
from qtpy.QtWidgets import QAbstractItemView, QTableView, QTableWidget, QTableWidgetItem

from napari_msdamil.gui.common.controls import tip

Role = Qt.ItemDataRole


class RowModel(QAbstractTableModel):
    """`titles` has each column's heading with its tooltip."""

    def __init__(self, titles: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._titles = titles
        self.rows: list[Any] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self._titles)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tooltip = self._titles[section]
        return title if role == Role.DisplayRole else tip(tooltip) if role == Role.ToolTipRole else None

    def fill(self, rows: list[Any]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()


class TableView(QTableView):
    def __init__(self, model: RowModel, tooltip: str, widths: Sequence[int], row_height: int = 0) -> None:
        super().__init__()
        self.setModel(model)
        self.setToolTip(tip(tooltip))
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        self.setMinimumHeight(130)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(row_height or self.fontMetrics().height() + 6)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setMinimumSectionSize(min(widths))
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # it takes what height is left, and asks for no more

    def paintEvent(self, event: QPaintEvent) -> None:
        """Painting from Python takes the GIL once. From Qt, each cell would wait for it behind a job."""
        super().paintEvent(event)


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
