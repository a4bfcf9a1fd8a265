"""The study's table as a worklist: its narrow view beside the slide, its orders and its counts."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QSize, QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.gui.common.controls import Text, combo, counted, stack
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.model import PICTURE, SIDE
from napari_msdamil.gui.table.page import TablePage
from napari_msdamil.gui.table.view import TableView
from napari_msdamil.storage.results.entry import WAITING, Entry
from napari_msdamil.storage.results.review import UNNAMED

ORDERS: dict[str, Callable[[Entry, str], Any]] = {
    "Errors first": lambda each, _: (not each.wrong, each.error is None, -(each.error or 0)),
    "Doubt first": lambda each, _: (
        not each.result,
        not (each.result and each.result.unfamiliar),
        each.confidence or 0,
    ),
    "Unreviewed first": lambda each, reader: (is_read(each, reader), not each.result),
    "By name": lambda each, _: each.case.name.casefold(),
    "By patient": lambda each, _: (patient_key(each.case), each.case.name.casefold()),
}
ON_CANVAS = "Double-click a slide in the table, or press Next. The table then moves here."
PAUSE_MS = 20


class Worklist(QWidget):
    """`chosen` carries the case to open, and `changed` fires when the `entries` have.

    The `tab` places `order`.
    """

    chosen = Signal(object)
    changed = Signal()

    def __init__(self, session: Session, table: TablePage, tab: QWidget) -> None:
        super().__init__()
        self._session = session
        self._table = table
        self._tab = tab
        self._wants_order = True
        self.model = table.model
        self.counts = Text()
        self.hint = Text(ON_CANVAS)
        self.view = TableView(
            self.model, "Click a case to open it, or a heading to sort.", self._shows, SIDE + 2
        )
        self.view.setIconSize(QSize(SIDE, SIDE))
        self.view.setEditTriggers(TableView.EditTrigger.NoEditTriggers)
        self.view.horizontalHeader().setStretchLastSection(True)
        self.order = combo(
            "Errors: the furthest from the label first. "
            "Doubt: unfamiliar slides first, then the least confidence."
        )
        self.order.addItems(ORDERS)
        stack(self, self.view, self.hint, self.counts).setStretch(0, 100)
        self.layout().addStretch(1)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._open_selected)
        table.add_view(self.view)
        table.moved.connect(self._make_way)
        table.selection.selectionChanged.connect(self._selected)
        self.view.seen.connect(self._seen)
        self.order.activated.connect(self.sort)
        self.model.changed.connect(self.follow)
        session.model_changed.connect(self._want_order)
        session.reader_changed.connect(self._want_order)

    @property
    def entries(self) -> list[Entry]:
        """Those of the rows on view, in their order."""
        return self._table.reader.entries(self.model.cases())

    @property
    def all_entries(self) -> list[Entry]:
        return self._table.reader.entries(case for (case,) in self.model.of_cases.rows)

    def step(self, by: int) -> None:
        """Open the next case, going forwards or backwards. With none open, start at the selected row."""
        self._table.by_patient.setChecked(False)
        rows = self._table.selected_rows
        row = rows[0] + by * bool(self._session.shown or self._pause.isActive()) if rows else 0
        if 0 <= row < len(self.model.rows):
            self._table.select([row])
            self._pause.start()

    def start_over(self) -> None:
        """Read all the answers again, and put them in the chosen order."""
        self._table.reader.reload()
        self._want_order()

    def sort(self) -> None:
        self._wants_order = False
        key = ORDERS[self.order.currentText()]
        self.model.order_by(lambda case: key(self._table.reader.entry(case), self._session.reader))
        for view in self._table.views:
            view.scrollToTop()

    def _want_order(self) -> None:
        self._wants_order = True
        self.view.arrange()
        self.follow()

    def follow(self) -> None:
        """The order is put on the table only once the tab is looked at."""
        if self._tab.isVisible():
            if self._wants_order and self._table.reader.has_answers and not self._session.blind:
                self.sort()
            self.changed.emit()

    def _make_way(self) -> None:
        self.view.setHidden(self._table.board.is_wanted)
        self.hint.setVisible(self._table.board.is_wanted)

    def _seen(self) -> None:
        self._table.by_patient.setChecked(False)

    def _selected(self) -> None:
        if self.view.hasFocus():
            self._pause.start()  # a held key skips the cases that it passes

    def _open_selected(self) -> None:
        if len(cases := self._table.selected) == 1:
            self.chosen.emit(cases[0])

    def _shows(self, name: str) -> bool:
        reader = self._session.reader or UNNAMED
        model = self._table.reader.model
        own = f"{reader}: label" if self._session.blind else f"{reader}: verdict on {model}"
        return name in (PICTURE, "slide", "label", f"{model}: prediction", own)


def is_read(entry: Entry, reader: str) -> bool:
    return bool(entry.reviews) and (reader in entry.verdicts or reader in entry.opinions)


def blind_summary(entries: list[Entry], reader: str) -> str:
    labelled = sum(bool(each.reviews and each.review_by(reader).corrected) for each in entries)
    return f"{counted(len(entries), 'slide')}, {labelled:,} labelled by you."


def summary(entries: list[Entry], reader: str = "", *, advise: bool = True) -> str:
    """Count what there is to review, and perhaps say what to do next."""
    if not entries:
        return "Add slides in Train, or open a study or a folder of results."
    results = [each.result for each in entries if each.result]
    waiting = sum(not each.result and each.status == WAITING for each in entries)
    counts = {
        "not predicted yet": waiting,
        "unlike the label": sum(each.wrong for each in entries),
        "quick": sum(each.quick for each in results),
        "failed": len(entries) - len(results) - waiting,
        "reviewed by you": sum(is_read(each, reader) for each in entries),
        "in dispute": sum(bool(each.reviews) and each.is_disputed and not each.settled for each in entries),
        "corrected": sum(bool(each.corrected) for each in entries),
    }
    parts = [counted(len(entries), "slide"), *(f"{n:,} {name}" for name, n in counts.items() if n)]
    text = ", ".join(parts) + "." + " Press Predict all." * bool(waiting and advise)
    text += " The model is a draft." * any(each.draft for each in results)
    return text + " The results are from several models." * (len({each.model for each in results}) > 1)
