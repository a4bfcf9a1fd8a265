"""The window that lists what was done to a case, and takes a step back."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.gui.common.controls import Dialog, button, row
from napari_msdamil.gui.common.table import TextTable
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session


class HistoryDialog(Dialog):
    def __init__(self, session: Session, case: Case, parent: QWidget) -> None:
        super().__init__(
            parent, f"History of {case.slide.name}", [session.cohort_opened, session.reader_changed]
        )
        self._session = session
        self._case = case
        self.table = TextTable("What was done to this case, the latest first.")
        self.undo_button = button("Undo", "Take the selected step back, in this case alone.", self._undo)
        self.undo_all_button = button(
            "Undo for all its slides", "Take it back in every case.", lambda: self._undo(everywhere=True)
        )
        self.jobs = JobPanel()
        buttons = row(self.undo_button, self.undo_all_button)
        self.add(self.table, self.jobs, buttons)
        self.table.itemSelectionChanged.connect(self._offer)
        for signal in (session.cases_changed, session.entry_changed):
            signal.connect(self._fill, max_args=0)
        self._fill()
        self.resize(720, 320)

    def _fill(self) -> None:
        if self._case.key not in self._session.cohort.records:
            return
        self._steps = self._session.cohort.history(self._case)[::-1]
        self.table.fill(["When", "Who", "What"], [(each.when, each.by, each.text) for each in self._steps])
        self._offer()

    def _offer(self) -> None:
        step = None if self.table.chosen is None else self._steps[self.table.chosen]
        self.undo_button.setEnabled(step is not None)
        self.undo_all_button.setEnabled(step is not None and len(step.edits[-1].cases) > 1)

    def _undo(self, everywhere: bool = False) -> None:
        self.jobs.say("")
        step = self._steps[self.table.currentRow()]
        if self.jobs.attempt(partial(self._session.cohort.undo, step, everywhere=everywhere)):
            self._session.catch_up()
