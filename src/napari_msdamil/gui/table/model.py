"""The study's table as the model of Qt's views."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal
from qtpy.QtGui import QColor, QImage

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.core.keys import digest
from napari_msdamil.gui.canvas.painting import image_of
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.common.previews import Previews
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table import query
from napari_msdamil.gui.table.reader import TableReader
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.review import UNNAMED
from napari_msdamil.storage.table.column import ANSWERS, AREAS, CASE, CLINICAL, Column, series
from napari_msdamil.storage.table.table import Table

Role = Qt.ItemDataRole
ROLES = {
    getattr(Role, f"{each}Role")
    for each in ["Display", "Edit", "ToolTip", "Decoration", "Foreground", "Background"]
}
PICTURE = ""
"""The name of the column of thumbnails, which only the window has."""
SIDE = 36
LONGEST_SOURCE, LONGEST_TITLE = 14, 22
EDITABLE = {"label": "Label", "patient": "Patient", "site": "Site", "mpp": "µm/px"}
WRONG, WARNING = QColor(230, 60, 45, 110), QColor(242, 194, 48, 150)
ABOUT = {
    "slide": "Double-click one to open it.",
    "label": "What is predicted, with * if corrected in Review. Slides without one are not trained on.",
    "patient": "A patient's slides are never split between training and testing.",
    "site": "The hospital or laboratory.",
    "mpp": "µm/px. What the file states is grey. Type a value to replace it.",
    "prediction": "Red where it differs from the label, and yellow where the slide is unfamiliar.",
    "held_out": "Whether the answer comes from networks that never saw the patient.",
    "out_of_fold": "Whether it is a training patient's answer from the cross-validation.",
    "unfamiliar": "Whether the slide is unlike those that the model was trained on.",
}


class TableModel(QAbstractTableModel):
    """`rows` are the places in `table` of the rows on view, and `names` the columns in their order.

    Rows keep their place until the next sort. While reading blind there are only names and one's own labels.
    `typed` carries a row's cases, the field and the text that were entered.
    """

    typed = Signal(list, str, str)
    changed = Signal()

    def __init__(self, session: Session, reader: TableReader, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._reader = reader
        self.of_cases = self.table = Table([], {}, {})
        self.names: list[str] = []
        self.rows = np.zeros(0, int)
        self.query = ""
        self.by_patient = False
        self._order = self.rows
        self._ranks: dict[str, int] = {}
        self._entered: dict[tuple[str, str], str] = {}
        self.thumbnails = Previews(_thumbnail, self)
        self.stated_mpp = Previews(lambda slide: f"{slide.mpp:.3g}" if slide.mpp else "?", self)

    def show(self, table: Table) -> None:
        """Take a new table of cases, or the same one after a change of `by_patient` or of the reader."""
        self.of_cases = table
        self._entered = {}
        if self._session.blind:
            table = _for_blind(table, self._session.reader or UNNAMED)
            order = np.argsort([*map(digest, _keys(table))])  # a table's own order often follows its labels
        else:
            table = table.by_patient if self.by_patient and table.columns else table
            order = np.argsort([self._ranks.get(row[0].key, np.inf) for row in table.rows], kind="stable")
        self._arrange(table, order)

    def filter(self, text: str) -> None:
        self.query = text
        self._arrange(self.table, self._order)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if column >= 0 and (name := self.names[column]) != PICTURE:
            ranks = query.ranks(self.table.columns[name].values)[self._order]
            sign = -1 if order == Qt.SortOrder.DescendingOrder else 1
            self._reorder(self._order[np.argsort(sign * ranks, kind="stable")])

    def order_by(self, key: Callable[[Case], Any]) -> None:
        rows = self.table.rows
        self._reorder(np.array(sorted(range(len(rows)), key=lambda at: key(rows[at][0])), int))

    def cases(self, rows: Iterable[int] | None = None) -> list[Case]:
        """Return the cases of some of the rows on view, or of all."""
        places = self.rows if rows is None else self.rows[list(rows)]
        return [case for at in places.tolist() for case in self.table.rows[at]]

    def rows_of(self, keys: set[str]) -> list[int]:
        own = self.table.rows
        return [row for row, at in enumerate(self.rows.tolist()) for case in own[at] if case.key in keys]

    def enter(self, cases: Iterable[Case], name: str, text: str) -> None:
        """Show what was stored until the next table has it."""
        self._entered |= {(case.key, name): text for case in cases}

    def column(self, section: int) -> Column | None:
        return self.table.columns.get(self.names[section])

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.names):
            return None
        if (column := self.column(section)) is None:
            return "" if role == Role.DisplayRole else None
        if role == Role.ToolTipRole:
            about = ABOUT.get(column.title, "") if column.group in (CASE, ANSWERS) else ""
            return tip(f"{self.names[section]}\n{about or column.group}")
        lines = (column.source, LONGEST_SOURCE), (column.title, LONGEST_TITLE)
        shown = (
            text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
            for text, most in lines
        )
        return "\n".join(filter(None, shown)) if role == Role.DisplayRole else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        is_editable = self.names[index.column()] in EDITABLE and not self.by_patient
        return flags | Qt.ItemFlag.ItemIsEditable if is_editable else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if role not in ROLES:
            return None
        name = self.names[index.column()]
        at = self.rows[index.row()]
        case = self.table.rows[at][0]
        if name == PICTURE:
            return self.thumbnails.get(case.slide) if role == Role.DecorationRole else None
        column = self.table.columns[name]
        if role == Role.BackgroundRole:
            return self._background(column, case)
        value = self._entered.get((case.key, name), column.values.array[at])
        is_stated = name == "mpp" and (value is pd.NA or value == "")
        if role == Role.ForegroundRole:
            return QColor("grey") if is_stated else None
        if role == Role.DisplayRole:
            return self.stated_mpp.get(case.slide) if is_stated else self._shown(name, value, case)
        if role == Role.ToolTipRole:
            return tip(exact(value)) if value is not pd.NA else None
        return exact(value) if role == Role.EditRole else None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if value != index.data(Role.EditRole):
            self.typed.emit(self.cases([index.row()]), self.names[index.column()], value)
        return True

    def _shown(self, name: str, value: Any, case: Case) -> str:
        if name in ("slide", "patient"):
            return shortened(case.slide.stem if name == "slide" else exact(value))
        if name == "label":
            return exact(value) + "*" * (case.corrected and (case.key, name) not in self._entered)
        is_given = self.table.columns[name].group in (CASE, CLINICAL)
        if isinstance(value, float) and not is_given:
            return f"{value:.{3 if abs(value) < 10 else 1}f}"
        return exact(value)

    def _background(self, column: Column, case: Case) -> QColor | None:
        if (column.group, column.title) != (ANSWERS, "prediction") or self.by_patient:
            return None
        entry = self.table.answers[column.source].get(case.key)
        if entry and entry.result:
            return WRONG if entry.wrong else WARNING if entry.result.unfamiliar else None
        return None

    def _reorder(self, order: np.ndarray) -> None:
        rows = self.table.rows
        self._ranks = {case.key: rank for rank, at in enumerate(order.tolist()) for case in rows[at]}
        self._arrange(self.table, order)

    def _arrange(self, table: Table, order: np.ndarray) -> None:
        """The views are reset only if rows or columns have moved, come or gone."""
        rows = order[query.matching(table.columns, self.query, len(order))[order]]
        names = [PICTURE, *sorted(table.columns, key=lambda name: self._place(table.columns[name]))]
        moves = (
            names != self.names or not np.array_equal(rows, self.rows) or _keys(table) != _keys(self.table)
        )
        if moves:
            self.beginResetModel()
        self.table = table
        self.names = names
        self.rows = rows
        self._order = order
        if moves:
            self.endResetModel()
        self.changed.emit()

    def _place(self, column: Column) -> int:
        """The chosen model's answers and the areas stand near the names."""
        if column.group == CASE:
            return 4 if column.title in ("mpp", "roi") else 0
        if column.group == ANSWERS:
            return 1 if column.source == self._reader.model else 5
        return 2 if column.group == AREAS else 3 if column.group == CLINICAL else 4


def exact(value: Any) -> str:
    """Return a cell's value in full, as it would be typed."""
    if isinstance(value, bool | np.bool_):
        return query.FLAGS[bool(value)]
    return "" if value is pd.NA else f"{value:.12g}" if isinstance(value, float) else str(value)


def _for_blind(table: Table, reader: str) -> Table:
    """A slide's path is left out too, since its folder may be its label."""
    columns = {"slide": Column(CASE, "slide", series([case.slide.stem for (case,) in table.rows]))}
    own = {name: each for name, each in table.columns.items() if name == f"{reader}: label"}
    return Table(table.rows, columns | own, {})


def _keys(table: Table) -> list[str]:
    return [row[0].key for row in table.rows]


def _thumbnail(slide: Slide) -> QImage:
    """It has enough pixels for a screen of twice the density."""
    made = image_of(slide.thumbnail(2 * SIDE)[0])
    made.setDevicePixelRatio(2)
    return made
