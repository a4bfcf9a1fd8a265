"""The session's cases as the model of a table view. Each edit is stored at once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qtpy.QtCore import QModelIndex, Qt, Signal
from qtpy.QtGui import QColor

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import tidy
from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.common.previews import Previews
from napari_msdamil.gui.common.sources import parse_mpp
from napari_msdamil.gui.common.table import Role, RowModel
from napari_msdamil.gui.session import Session

TITLES = {
    "slide": ("Slide", "The slide's file. Double-click one to open it."),
    "label": (
        "Label",
        "The diagnosis, with * if corrected in Review. Slides without one are not trained on.",
    ),
    "patient": ("Patient", "A patient's slides are never split between training and testing."),
    "site": ("Site", "The hospital or laboratory. Optional."),
    "mpp": ("µm/px", "What the file states is grey. Type a value to replace it."),
    "roi": ("ROI", "Only the tissue inside the slide's regions is used. Optional."),
}
FIELDS, EDITABLE = tuple(TITLES), ("label", "patient", "site", "mpp")


class CaseModel(RowModel):
    """`rows` have the labels as corrected in Review. `refused` carries why a typed value was not taken."""

    refused = Signal(str)
    rows: list[Case]

    def __init__(self, session: Session) -> None:
        super().__init__(list(TITLES.values()))
        self._session = session
        self.stated_mpp = Previews(lambda slide: f"{slide.mpp:.3g}" if slide.mpp else "?", self)
        session.cases_changed.connect(self.reload)

    def reload(self) -> None:
        """Rows keep their place, and with it the selection, unless cases have come or gone."""
        cohort = self._session.cohort
        try:
            cases = {case.key: case for case in cohort.corrected_cases}
        except (
            InputError
        ) as error:  # a damaged file of edits, without which a wrong label would be trained on
            cases = {}
            self.refused.emit(explain(error))
        if cases and cases.keys() == {case.key for case in self.rows}:
            self.rows = [cases[case.key] for case in self.rows]
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.rows) - 1, len(FIELDS) - 1))
        else:
            self.fill(list(cases.values()))

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if FIELDS[index.column()] in EDITABLE else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        case = self.rows[index.row()]
        field = FIELDS[index.column()]
        if field == "mpp" and case.mpp is None and role in (Role.DisplayRole, Role.ForegroundRole):
            return self.stated_mpp.get(case.slide) if role == Role.DisplayRole else QColor("grey")
        if role == Role.DisplayRole and field in ("slide", "patient"):
            return shortened(_text(case, field))
        if role in (Role.DisplayRole, Role.EditRole):
            return _text(case, field) + "*" * (
                field == "label" and case.corrected and role == Role.DisplayRole
            )
        if role == Role.ToolTipRole and (value := getattr(case, field)):
            return tip(str(value))
        return None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        is_same = value == index.data(Role.EditRole)
        return is_same or self.enter([index.row()], FIELDS[index.column()], value)

    def enter(self, rows: Iterable[int], field: str, text: str) -> bool:
        """Give some rows a typed value, and return whether it was taken."""
        try:
            value = parse_mpp(text) if field == "mpp" and tidy(text) else tidy(text) or None
            self.put(rows, **{field: value})
        except (InputError, OSError) as error:
            self.refused.emit(explain(error))
            return False
        return True

    def put(self, rows: Iterable[int], **values: Any) -> None:
        self._session.cohort.update([replace(self.rows[row], **values) for row in rows])
        self._session.cases_edited()

    def remove(self, rows: Iterable[int]) -> None:
        self._session.cohort.remove([self.rows[row] for row in rows])
        self._session.cases_edited()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if column >= 0:
            reverse = order == Qt.SortOrder.DescendingOrder
            self.fill(
                sorted(self.rows, key=lambda case: _text(case, FIELDS[column]).casefold(), reverse=reverse)
            )


def _text(case: Case, field: str) -> str:
    value = getattr(case, field)
    return (
        "" if value is None else value.name if field == "slide" else "yes" if field == "roi" else str(value)
    )
