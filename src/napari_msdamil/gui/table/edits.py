"""What can be done to the selected rows. Each change is stored at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QInputDialog, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import tidy
from napari_msdamil.core.wording import counted
from napari_msdamil.gui.common.controls import Menu
from napari_msdamil.gui.common.history import HistoryDialog
from napari_msdamil.gui.common.sources import parse_mpp
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.model import EDITABLE, TableModel


class Edits(QObject):
    """`regions_wanted` fires to draw on the slide that was just opened."""

    regions_wanted = Signal()

    def __init__(self, session: Session, model: TableModel, jobs: JobPanel, page: QWidget) -> None:
        super().__init__(page)
        self._session = session
        self._model = model
        self._jobs = jobs
        self._page = page
        model.typed.connect(self.enter)

    def menu(self, cases: Sequence[Case], show: Callable[[Case], bool]) -> Menu:
        return {
            f"Set {title.lower()}…": partial(self._ask, cases, name) for name, title in EDITABLE.items()
        } | {
            "Open the slide": lambda: show(cases[0]),
            "Draw regions": lambda: show(cases[0]) and self.regions_wanted.emit(),
            "Clear regions": partial(self._jobs.attempt, partial(self._put, cases, roi=None)),
            "History…": lambda: HistoryDialog(self._session, cases[0], self._page).show(),
            "Remove": partial(self._jobs.attempt, self._remove, cases),
        }

    def enter(self, cases: Sequence[Case], name: str, text: str) -> bool:
        """Give some cases a typed value, and return whether it was taken."""

        def store() -> None:
            self._put(
                cases, **{name: parse_mpp(text) if name == "mpp" and tidy(text) else tidy(text) or None}
            )
            self._model.enter(cases, name, tidy(text))

        return self._jobs.attempt(store)

    def _ask(self, cases: Sequence[Case], name: str) -> None:
        question = f"For {counted(len(cases), 'selected slide')}:"
        text, accepted = QInputDialog.getText(self._page, EDITABLE[name], question)
        if accepted:
            self.enter(cases, name, text)

    def _put(self, cases: Sequence[Case], **values: Any) -> None:
        keys = {case.key for case in cases}
        cohort = self._session.cohort
        cohort.update([replace(case, **values) for case in cohort.corrected_cases if case.key in keys])
        self._session.cases_edited()

    def _remove(self, cases: Sequence[Case]) -> None:
        self._session.cohort.remove(cases)
        self._session.cases_edited()
