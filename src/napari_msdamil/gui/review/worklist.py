"""The worklist's table, its order and its counts."""

from dataclasses import replace

from qtpy.QtCore import QSignalBlocker, QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import QHeaderView, QWidget

from napari_msdamil.gui.common.controls import Text, combo, stack
from napari_msdamil.gui.common.table import Table
from napari_msdamil.gui.review.rows import ORDERS, WIDTHS, Worklist
from napari_msdamil.gui.review.thumbnails import SIDE
from napari_msdamil.storage.results.entry import Entry

COUNT_MS = 200


class WorklistPanel(QWidget):
    """`chosen` fires when the `current` case is another, or has a new result. The owner places `order`,
    and writes `counts` when the rows have `changed`.
    """

    chosen, changed = Signal(), Signal()

    def __init__(self) -> None:
        super().__init__()
        self.model, self.counts = Worklist(), Text()
        self.table = Table(self.model, "Click a case to open it, or a heading to sort.", WIDTHS, SIDE + 2)
        self.table.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.table.setIconSize(QSize(SIDE, SIDE))
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setSortIndicatorShown(False)
        self.order = combo(
            "Errors: the least probability for the label first. "
            "Doubt: unfamiliar slides first, then the least confidence."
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

    def models(self) -> set[str]:
        """Return the fingerprints of the models whose results are listed."""
        return {entry.result.model for entry in self.model.rows if entry.result}

    def step(self, by: int) -> None:
        """Select the next case that has a result, going forwards or backwards."""
        start = self.model.places[entry.folder] + by if (entry := self.current) else 0
        rows = range(start, len(self.model.rows) if by > 0 else -1, by)
        if (row := next((row for row in rows if self.model.rows[row].result), None)) is not None:
            self.table.selectRow(row)

    def show_entries(self, entries: list[Entry]) -> None:
        """Show these rows in the chosen order. The current case stays selected."""
        before = self.current
        self.model.fill(sorted(map(self._with_review, entries), key=ORDERS[self.order.currentText()]))
        if before and before.folder in self.model.places:
            with QSignalBlocker(self):
                self.table.selectRow(self.model.places[before.folder])
            self._announce(before)
        self.changed.emit()

    def renew(self, entry: Entry) -> None:
        """Take a case's new result."""
        before = self.current
        self.put(self._with_review(entry))
        if before:
            self._announce(before)

    def put(self, entry: Entry) -> None:
        self.model.put(entry)
        if not self._count.isActive():
            self._count.start()

    def _with_review(self, entry: Entry) -> Entry:
        """A job read `entry` a while ago, so the review in the table may be the later one."""
        review = listed.review if (listed := self.model.at(entry.folder)) else None
        if not (review and entry.result and review.fingerprint == entry.result.fingerprint):
            return entry
        return entry if entry.review and entry.review.time > review.time else replace(entry, review=review)

    def _announce(self, before: Entry) -> None:
        now = self.current
        if (
            now
            and now.result
            and not (before.result and before.result.probabilities == now.result.probabilities)
        ):
            self.chosen.emit()

    def _sort(self) -> None:
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.model.order_by(ORDERS[self.order.currentText()])
        self.table.clearSelection()
        self.table.scrollToTop()
