"""Cases as the model of a table view."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from qtpy.QtCore import QModelIndex, Qt, Signal

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import tidy
from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.chooser import parse_mpp
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.common.table import Role, RowModel

TITLES = {
    "slide": ("Slide", "The slide's file. Double-click one to open it."),
    "label": ("Label", "The slide's diagnosis. Slides without one are left out of training."),
    "patient": ("Patient", "A patient's slides are never split between training and testing."),
    "site": ("Site", "The hospital or laboratory. Optional."),
    "mpp": ("µm/px", "Replaces what the file states. Optional."),
    "roi": ("ROI", "Only the tissue inside these regions is used. Optional."),
}
FIELDS, EDITABLE = tuple(TITLES), ("label", "patient", "site", "mpp")


class CaseModel(RowModel):
    """`refused` carries the reason why a typed value was not taken."""

    refused = Signal(str)
    rows: list[Case]

    def __init__(self) -> None:
        super().__init__(list(TITLES.values()))

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if FIELDS[index.column()] in EDITABLE else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if role in (Role.DisplayRole, Role.EditRole):
            return _text(self.rows[index.row()], FIELDS[index.column()])
        if role == Role.ToolTipRole and (value := getattr(self.rows[index.row()], FIELDS[index.column()])):
            return tip(str(value))
        return None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        return self.enter([index.row()], FIELDS[index.column()], value)

    def enter(self, rows: Iterable[int], field: str, text: str) -> bool:
        """Give some rows a typed value, and return whether it was taken."""
        try:
            value = parse_mpp(text) if field == "mpp" and tidy(text) else tidy(text) or None
        except InputError as error:
            self.refused.emit(str(error))
            return False
        self.put(rows, **{field: value})
        return True

    def put(self, rows: Iterable[int], **values: Any) -> None:
        for row in rows:
            self.rows[row] = replace(self.rows[row], **values)
        self.dataChanged.emit(self.index(0, 0), self.index(len(self.rows) - 1, len(FIELDS) - 1))

    def merge(self, cases: Sequence[Case]) -> None:
        """Add cases with resolved paths. A slide that is here already only has its empty cells filled."""
        merged = {case.slide: case for case in self.rows}
        for case in cases:
            if known := merged.get(case.slide):
                case = replace(case, **{name: value for name, value in vars(known).items() if value})
            merged[case.slide] = case
        self.fill(list(merged.values()))

    def remove(self, rows: Iterable[int]) -> None:
        gone = set(rows)
        self.fill([case for row, case in enumerate(self.rows) if row not in gone])

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if column >= 0:
            field, reverse = FIELDS[column], order == Qt.SortOrder.DescendingOrder
            self.fill(sorted(self.rows, key=lambda case: _text(case, field).casefold(), reverse=reverse))


def _text(case: Case, field: str) -> str:
    value = getattr(case, field)
    return "" if value is None else value.name if field in ("slide", "roi") else str(value)
