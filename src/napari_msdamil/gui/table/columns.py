"""The button that hides columns."""

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QMenu, QPushButton, QWidgetAction

from napari_msdamil.gui.common.controls import TICK_LIST_STYLE, tip
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.model import PICTURE, TableModel
from napari_msdamil.storage.table.column import ANSWERS, CASE

SELDOM_WANTED = {
    (CASE, "given_label"),
    *((ANSWERS, each) for each in ("out_of_fold", "threshold", "cut_off")),
}
State = Qt.CheckState


class ColumnsButton(QPushButton):
    """The study remembers what the user has ticked."""

    changed = Signal()

    def __init__(self, session: Session, model: TableModel) -> None:
        super().__init__("Show", toolTip=tip("Choose the columns on view."))
        self._session = session
        self._model = model
        self.list = QListWidget(toolTip=tip("Tick the columns to show."), minimumHeight=360)
        self.list.setStyleSheet(TICK_LIST_STYLE)
        self.setMenu(menu := QMenu(self))
        menu.addAction(action := QWidgetAction(menu))
        action.setDefaultWidget(self.list)
        menu.aboutToShow.connect(self._fill)
        self.list.itemChanged.connect(self._ticked)
        session.cohort_opened.connect(self._recall)
        self._recall()

    def shows(self, name: str) -> bool:
        column = self._model.table.columns.get(name)
        is_usual = column is not None and (column.group, column.title) not in SELDOM_WANTED
        return self._chosen.get(name, is_usual)

    def choose(self, name: str, is_shown: bool) -> None:
        self._chosen[name] = is_shown
        self._session.remember(columns=dict(self._chosen))
        self.changed.emit()

    def _recall(self) -> None:
        self._chosen: dict[str, bool] = dict(self._session.state.get("columns", {}))

    def _fill(self) -> None:
        with QSignalBlocker(self.list):
            self.list.clear()
            for name in self._model.names:
                item = QListWidgetItem("thumbnail" if name == PICTURE else name, self.list)
                item.setData(Qt.ItemDataRole.UserRole, name)
                item.setCheckState(State.Checked if self.shows(name) else State.Unchecked)

    def _ticked(self, item: QListWidgetItem) -> None:
        self.choose(item.data(Qt.ItemDataRole.UserRole), item.checkState() == State.Checked)
