"""The Train tab's choice of columns: what to predict, a clinical table, and any column that is in doubt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import AmbiguousColumns
from napari_msdamil.cohort.roles import (
    GROUPINGS,
    NONE,
    assign,
    assign_role,
    columns_taken,
    headers_of,
    sources_of,
)
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.controls import Menu, Text, combo, menu_button, page, row, stack
from napari_msdamil.gui.common.sources import TABLE_FILES
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session

TITLES = {"patient": "Patient", "site": "Site", "event": "Event, for survival", "split": "Split"}
ADVICE = {"patient": " Choose the one that stands for a person, and not for a specimen."}


class ColumnsPanel(QWidget):
    """Each choice is stored in the study's cases at once. `doubt` is the question that awaits an answer."""

    def __init__(self, session: Session, jobs: JobPanel) -> None:
        super().__init__()
        self._session, self._jobs = session, jobs
        self.doubt: AmbiguousColumns | None = None
        self._kinds: object = None
        """The columns and roles that are on show. An edit of a cell changes none of this panel."""
        self.label = combo("The column to predict, from the table of slides or the clinical table.")
        self.label.activated.connect(lambda: self.choose("label", self.label.currentText()))
        self.columns_button = menu_button(
            "Columns", "Add a clinical table, or say which column has the patient, site or split.", self._menu
        )
        self.question = Text()
        self.answer_button = menu_button(
            "Choose the column", "Training waits for this answer.", self._answers
        )
        self._asking = page(self.question, self.answer_button)
        stack(self, row("Predict what", self.label, self.columns_button), self._asking)
        session.cases_changed.connect(self._update)
        self._update()

    def choose(self, role: str, header: str) -> None:
        def store() -> None:
            cases = [_with_typed(case, role) for case in self._session.cases]
            self._session.cohort.update(assign_role(cases, role, header))
            self._stored()

        self._jobs.say("")
        if not self._jobs.attempt(store):
            self._kinds = None
            self._update()

    def add_clinical(self, path: PathLike) -> None:
        self._jobs.run(partial(self._session.cohort.add_clinical, path), lambda _: self._stored())

    def require_answers(self) -> None:
        if self.doubt:
            raise InputError(f"{self.doubt.reason} Choose the column first.")

    def _stored(self) -> None:
        self._session.cases_edited()
        if not self.doubt and (taken := columns_taken(self._session.cases)):
            self._jobs.note(taken)

    def _ask_for_table(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The clinical table", "", TABLE_FILES)[0]:
            self.add_clinical(path)

    def _menu(self) -> Menu:
        cases = self._session.cases
        menu: dict[str, object] = {"Add a clinical table…": self._ask_for_table}
        for role, title in TITLES.items():
            taken = " and ".join(sources_of(cases, role))
            headers = [*GROUPINGS.values()] * (role == "split") + [*headers_of(cases), NONE]
            menu[f"{title}: {taken}" if taken else title] = self._choices(role, headers)
        return menu

    def _answers(self) -> Menu:
        return self._choices(self.doubt.role, self.doubt.candidates) if self.doubt else {}

    def _choices(self, role: str, headers: Sequence[str]) -> Menu:
        return {header: partial(self.choose, role, header) for header in headers}

    def _update(self) -> None:
        cases = self._session.cases
        kinds = {(*case.columns, *case.roles.items(), bool(case.label)) for case in cases}
        if kinds == self._kinds and not self.doubt:
            return
        self._kinds = kinds
        headers = headers_of(cases)
        taken = sources_of(cases, "label")
        self.label.clear()
        self.label.addItems(headers)
        labelled = any(case.label for case in cases)
        self.label.setPlaceholderText(
            " and ".join(taken) or ("The table's labels" if labelled else "Choose a column")
        )
        self.label.setCurrentIndex(headers.index(taken[0]) if len(taken) == 1 and taken[0] in headers else -1)
        self.label.setEnabled(bool(headers))
        self.columns_button.setEnabled(bool(cases))
        self.doubt = _doubt(cases)
        self.question.setText(self.doubt.reason + ADVICE.get(self.doubt.role, "") if self.doubt else "")
        self._asking.setVisible(bool(self.doubt))


def _doubt(cases: Sequence[Case]) -> AmbiguousColumns | None:
    try:
        assign(cases)
    except InputError as error:
        return error if isinstance(error, AmbiguousColumns) else None
    return None


def _with_typed(case: Case, role: str) -> Case:
    """Keep a value that came from no column as a column, so that it can be chosen again."""
    if (value := getattr(case, role)) is None or case.roles.get(role):
        return case
    header = "subfolder" if role == "label" and case.guessed else f"typed {role}"
    return replace(case, columns={**case.columns, header: str(value)})
