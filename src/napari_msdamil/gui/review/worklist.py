"""The worklist's table, its order and its counts."""

from qtpy.QtCore import QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import QHeaderView, QWidget

from napari_msdamil.gui.common.controls import Text, combo, stack
from napari_msdamil.gui.common.table import TableView
from napari_msdamil.gui.review.rows import BY_PATIENT, PREDICTION, SHUFFLED, SIDE, WIDTHS, Worklist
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
        self.order.addItems([name for name in self.model.orders if name != SHUFFLED])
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
        """Select the next case, going forwards or backwards."""
        row = self.model.places[entry.case.key] + by if (entry := self.current) else 0
        if 0 <= row < len(self.model.rows):
            self.table.selectRow(row)

    def select(self, key: str) -> None:
        if key in self.model.places:
            self.table.selectRow(self.model.places[key])
        else:
            self.table.clearSelection()

    def show_entries(self, entries: list[Entry], *, in_place: bool = False) -> None:
        """Show these rows in the chosen order or, `in_place`, where the same cases stand now."""
        places = self.model.places
        if in_place and places.keys() == {each.case.key for each in entries}:
            self.model.fill(sorted(entries, key=lambda each: places[each.case.key]))
        else:
            self.model.grouped = self._order == BY_PATIENT
            self.model.fill(sorted(entries, key=self.model.orders[self._order]))
        has_ihc = any(each.case.ihc or each.ihc for each in entries)
        for column in range(1, len(WIDTHS)):
            is_hidden = column != PREDICTION if self.model.blind else column == IHC and not has_ihc
            self.table.setColumnHidden(column, is_hidden)
        self.changed.emit()

    def read_as(self, reader: str, blind: bool) -> None:
        self.model.reader = reader
        self.model.blind = blind
        self.model.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, len(WIDTHS) - 1)
        self.show_entries(self.model.rows)

    @property
    def _order(self) -> str:
        return SHUFFLED if self.model.blind else self.order.currentText()

    def put(self, entry: Entry) -> None:
        self.model.put(entry)
        if entry.ihc and not self.model.blind:
            self.table.showColumn(IHC)
        if not self._count.isActive():
            self._count.start()

    def _sort(self) -> None:
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.model.grouped = self.order.currentText() == BY_PATIENT
        self.model.order_by(self.model.orders[self._order])
        self.table.clearSelection()
        self.table.scrollToTop()
