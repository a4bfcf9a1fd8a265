"""The worklist's table, its order and its counts."""

from qtpy.QtCore import QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import QHeaderView, QWidget

from napari_msdamil.gui.common.controls import Text, combo, stack
from napari_msdamil.gui.common.table import TableView
from napari_msdamil.gui.review.rows import BY_PATIENT, ORDERS, SIDE, WIDTHS, Worklist
from napari_msdamil.storage.results.entry import Entry

COUNT_MS = 200
IHC = 4
"""This column gives its room to the names until a case has a section."""


class WorklistPanel(QWidget):
    """`chosen` fires when the `current` case is another.

    The owner places `order`, and writes `counts` when the rows have `changed`.
    """

    chosen = Signal()
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.model = Worklist()
        self.counts = Text()
        self.table = TableView(self.model, "Click a case to open it, or a heading to sort.", WIDTHS, SIDE + 2)
        self.table.setSelectionMode(TableView.SelectionMode.SingleSelection)
        self.table.setIconSize(QSize(SIDE, SIDE))
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setSortIndicatorShown(False)
        self.order = combo(
            "Errors: the furthest from the label first. "
            "Doubt: unfamiliar slides first, then the least confidence. "
            "By patient: a patient's slides together, with the answer for the patient."
        )
        self.order.addItems(list(ORDERS))
        stack(self, self.table, self.counts)
        self._count = QTimer(self, singleShot=True, interval=COUNT_MS, timeout=self.changed.emit)
        self.order.activated.connect(self._sort)
        self.model.thumbnails.arrived.connect(self.table.viewport().update)
        self.table.selectionModel().selectionChanged.connect(self.chosen)
        self.table.doubleClicked.connect(self.chosen)

    @property
    def current(self) -> Entry | None:
        selected = self.table.selectionModel().selectedIndexes()
        return self.model.rows[selected[0].row()] if selected else None

    def step(self, by: int) -> None:
        """Select the next case that has a result, going forwards or backwards."""
        start = self.model.places[entry.case.key] + by if (entry := self.current) else 0
        rows = range(start, len(self.model.rows) if by > 0 else -1, by)
        if (row := next((row for row in rows if self.model.rows[row].result), None)) is not None:
            self.table.selectRow(row)

    def select(self, key: str) -> None:
        if key in self.model.places:
            self.table.selectRow(self.model.places[key])
        else:
            self.table.clearSelection()

    def show_entries(self, entries: list[Entry]) -> None:
        """Show these rows in the chosen order."""
        self.model.grouped = self.order.currentText() == BY_PATIENT
        self.model.fill(sorted(entries, key=ORDERS[self.order.currentText()]))
        self.table.setColumnHidden(IHC, not any(each.case.ihc or each.ihc for each in entries))
        self.changed.emit()

    def put(self, entry: Entry) -> None:
        self.model.put(entry)
        if entry.ihc:
            self.table.showColumn(IHC)
        if not self._count.isActive():
            self._count.start()

    def _sort(self) -> None:
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.model.grouped = self.order.currentText() == BY_PATIENT
        self.model.order_by(ORDERS[self.order.currentText()])
        self.table.clearSelection()
        self.table.scrollToTop()
