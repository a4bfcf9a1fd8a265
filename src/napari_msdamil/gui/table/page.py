"""`TablePage`: the study's table with its filter and plot, in the canvas's place."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby
from pathlib import Path

from qtpy.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QPoint, Qt, QTimer, Signal
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QMenu, QSplitter, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.gui.canvas.board import Board
from napari_msdamil.gui.common.controls import Text, button, counted, fill_menu, menu_button, row, stack, tip
from napari_msdamil.gui.common.sources import TABLE_FILES
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.columns import ColumnsButton
from napari_msdamil.gui.table.edits import Edits
from napari_msdamil.gui.table.model import Role, TableModel
from napari_msdamil.gui.table.plot import PlotPanel
from napari_msdamil.gui.table.reader import TableReader
from napari_msdamil.gui.table.saving import save_cohort, save_shown
from napari_msdamil.gui.table.view import TableView
from napari_msdamil.storage.table.table import Table

FILTER = (
    "Type any text, or conditions such as age > 60; label = carcinoma. "
    "Train, Predict, Segment and the plot then take only the rows on view."
)
HOW = "Double-click a slide to open it, or a label to edit it. Select several rows to work on those alone."
TYPING_MS, EDITING_MS = 200, 700
Select = QItemSelectionModel.SelectionFlag


class TablePage(QWidget):
    """It is on view while no layer is, or when `toggle` is down. The owner places that button.

    It tells the session which cases are chosen. `moved` fires when the page may have come or gone.
    """

    moved = Signal()

    def __init__(self, session: Session, owner: QWidget) -> None:
        super().__init__()
        self._session = session
        self.jobs = JobPanel()
        self.reader = TableReader(session, owner, session.failed.emit)
        self.model = TableModel(session, self.reader, self)
        self.edits = Edits(session, self.model, self.jobs, self)
        self.columns = ColumnsButton(session, self.model)
        self.view = TableView(self.model, HOW, self.columns.shows)
        self.views = [self.view]
        self.selection = self.view.selectionModel()
        self.filter = QLineEdit(placeholderText="Filter: any text, or age > 60", toolTip=tip(FILTER))
        self.by_patient = QCheckBox("By patient", toolTip=tip("One row for each patient."))
        self.plot = PlotPanel(self.model, self.jobs)
        self.plot_button = button("Plot", "Plot and test two columns.", self._show_plot)
        self.plot_button.setCheckable(True)
        self.edit_button = menu_button(
            "Selected rows",
            "Change all the selected rows at once.",
            lambda: self.edits.menu(self.selected, self.open),
        )
        saves = {"What is on view…": self._save_shown, "All cases, as a cohort table…": self._save_cohort}
        self.save_button = menu_button("Save", "Write a table as CSV or for Excel.", saves)
        self.counts = Text()
        self.toggle = button("Table", "Show the study's table in place of the slide.", self._cover)
        self.toggle.setCheckable(True)
        self._tools = row(self.by_patient, self.columns, self.edit_button, self.plot_button, self.save_button)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.view)
        splitter.addWidget(self.plot)
        splitter.setSizes([200, 400])
        self.plot.hide()
        stack(self, row(self.filter, self._tools), splitter, self.counts, self.jobs).setStretch(1, 1)
        self.board = Board(session.viewer, owner)
        self.board.layout().addWidget(self)
        self._menu = QMenu(self)
        self._kept: set[str] | None = None
        self._again = QTimer(self, singleShot=True, interval=EDITING_MS, timeout=self.reader.rebuild)
        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS, timeout=self._filter)
        self._later = QTimer(self, singleShot=True, interval=0, timeout=self._cover)
        owner.destroyed.connect(self._stop)
        self._connect()
        self._later.start()

    def _connect(self) -> None:
        session = self._session
        self.reader.watchers.append(self)
        self.reader.arrived.connect(self._take)
        self.view.seen.connect(self.reader.rebuild)
        self.view.doubleClicked.connect(self._double_clicked)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.view.customContextMenuRequested.connect(self._offer)
        self.columns.changed.connect(self.view.arrange)
        self.filter.textChanged.connect(self._typing.start)
        self.by_patient.toggled.connect(self._regroup)
        self.model.modelAboutToBeReset.connect(self._keep_selection)
        self.model.changed.connect(self._restore_selection)
        self.model.changed.connect(self._choose)
        self.selection.selectionChanged.connect(self._choose)
        session.cohort_opened.connect(self._clear_filter)
        session.reader_changed.connect(self._change_reader)
        session.slide_changed.connect(self._show_slide)
        events = session.viewer.layers.events
        for signal in (session.cases_changed, events.inserted, events.removed):
            signal.connect(self._check_room)
        self._change_reader()

    @property
    def selected_rows(self) -> list[int]:
        return sorted(
            {at for each in self.selection.selection() for at in range(each.top(), each.bottom() + 1)}
        )

    @property
    def selected(self) -> list[Case]:
        return self.model.cases(self.selected_rows)

    def add_view(self, view: TableView) -> None:
        """Let another view of the `model` share the selection."""
        self.views.append(view)
        view.setSelectionModel(self.selection)

    def select(self, rows: Iterable[int]) -> None:
        """Select these rows, which are in order, and no others."""
        selection = QItemSelection()
        last = self.model.columnCount() - 1
        for _, run in groupby(enumerate(dict.fromkeys(rows)), lambda pair: pair[1] - pair[0]):
            own = [at for _, at in run]
            selection.select(self.model.index(own[0], 0), self.model.index(own[-1], last))
        if not selection.isEmpty() and not selection.contains(self.selection.currentIndex()):
            self.selection.setCurrentIndex(self.model.index(selection[0].top(), 1), Select.NoUpdate)
        self.selection.select(selection, Select.ClearAndSelect)

    def show_case(self, case: Case) -> None:
        """Show a case's slide in the table's place."""
        if not ((shown := self._session.shown) and shown.case.key == case.key):
            self._session.show_case(self._session.cohort.record(case).case)
        self.give_way()

    def open(self, case: Case) -> bool:
        return self.jobs.attempt(self.show_case, case)

    def give_way(self) -> None:
        """Show the canvas, if there is anything on it."""
        self.toggle.setChecked(False)
        self._cover()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """No key must reach the layers behind the page."""
        event.accept()

    def _stop(self) -> None:
        """The page goes a moment after its owner, which has its button."""
        self._later.blockSignals(True)

    def _check_room(self, *_: object) -> None:
        self._later.start()

    def _cover(self) -> None:
        has_cases = any(each.listed for each in self._session.cohort.records.values())
        is_empty = not self._session.viewer.layers
        was_forced = not self.toggle.isEnabled()
        is_wanted = has_cases and (is_empty or (self.toggle.isChecked() and not was_forced))
        self.toggle.setEnabled(has_cases and not is_empty)
        self.toggle.setChecked(is_wanted)
        self.board.cover(is_wanted)
        for other in self.board.parent().findChildren(Board) if is_empty else ():
            if other is not self.board:
                other.raise_()  # a tab's own page comes first
        self.moved.emit()

    def _show_slide(self) -> None:
        self.give_way()
        self._follow_slide()

    def _follow_slide(self) -> None:
        """The open slide's row is selected, unless several are."""
        if (shown := self._session.shown) and len(self.selected_rows) < 2:
            self.select(rows := self.model.rows_of({shown.case.key}))
            for view in self.views if rows else ():
                view.scrollTo(self.model.index(rows[0], max(view.columnAt(0), 0)))

    def _take(self, table: Table) -> None:
        """A new table would close a cell's editor, so it is read again later."""
        if self.view.state() == TableView.State.EditingState and table.rows:
            self._again.start()
        else:
            self.model.show(table)

    def _keep_selection(self) -> None:
        self._kept = {case.key for case in self.selected}

    def _restore_selection(self) -> None:
        """It waits until every view has been reset, since each clears the selection."""
        kept = self._kept
        self._kept = None
        if kept:
            self.select(self.model.rows_of(kept))
        elif kept is not None and not self.isVisible():
            self._follow_slide()

    def _choose(self) -> None:
        """A single row is selected by editing it or by looking at it, and so chooses nothing."""
        model = self.model
        rows = self.selected_rows
        total = len(model.table.rows)
        is_all = len(rows) < 2 and not model.query.strip()
        self._session.choose_cases(
            None if is_all else {case.key for case in model.cases(rows if len(rows) > 1 else None)}
        )
        parts = [counted(total, "patient" if model.by_patient else "slide")]
        parts += [f"{len(model.rows):,} on view"] * (len(model.rows) < total)
        parts += [f"{len(rows):,} selected"] * (len(rows) > 1)
        self.counts.setText(", ".join(parts) + "." + " Double-click a slide to open it." * is_all)
        self.edit_button.setEnabled(bool(rows))

    def _filter(self) -> None:
        self.model.filter(self.filter.text())

    def _clear_filter(self) -> None:
        self.filter.clear()
        self._filter()

    def _regroup(self) -> None:
        self.model.by_patient = self.by_patient.isChecked()
        self.model.show(self.model.of_cases)

    def _change_reader(self) -> None:
        if self._session.blind:
            self.by_patient.setChecked(False)
            self.plot_button.setChecked(False)
            self._show_plot()
            self._clear_filter()
        self._tools.setVisible(not self._session.blind)
        self._regroup()

    def _show_plot(self) -> None:
        self.plot.setVisible(self.plot_button.isChecked())

    def _double_clicked(self, index: QModelIndex) -> None:
        if not index.flags() & Qt.ItemFlag.ItemIsEditable:
            self.open(self.model.cases([index.row()])[0])

    def _offer(self, place: QPoint) -> None:
        index = self.view.indexAt(place)
        if not index.isValid() or self._session.blind or not (name := self.model.names[index.column()]):
            return
        condition = f"{name} = {index.data(Role.EditRole)}"
        conditions = "; ".join(filter(None, (self.filter.text().strip(), condition)))
        entries = {
            f"Show only {condition[:60]}": partial(self.filter.setText, conditions),
            f"Hide the column {name[:60]}": partial(self.columns.choose, name, False),
        }
        edits = self.edits.menu(self.selected, self.open) if self.selected else {}
        fill_menu(self._menu, {**entries, **edits})
        self._menu.popup(self.view.viewport().mapToGlobal(place))

    def _save_shown(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the table", "table.csv", TABLE_FILES)[0]:
            names = [name for name in self.model.names if name and self.columns.shows(name)]
            frame = self.model.table.frame.iloc[self.model.rows][names]
            self.jobs.run(lambda _: save_shown(frame, Path(path)), self._saved)

    def _save_cohort(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the cohort", "cohort.csv", TABLE_FILES)[0]:
            cases = self._session.cases
            remark = " It has the labels as they were given." * ("given_label" in self.model.of_cases.columns)
            self.jobs.run(lambda _: save_cohort(cases, Path(path)), partial(self._saved, remark=remark))

    def _saved(self, path: Path, remark: str = "") -> None:
        self.jobs.say(f"Saved {path}{remark}")
