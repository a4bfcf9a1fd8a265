"""`TableView`: a view of the study's table that stays fluid."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QPaintEvent
from qtpy.QtWidgets import QAbstractItemView, QApplication, QTableView

from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.table.model import PICTURE, TableModel

NARROWEST, WIDEST = 36, 170
ROWS_MEASURED = 30


class TableView(QTableView):
    """It has the columns that it `shows`, by name. `seen` fires when it comes into view."""

    seen = Signal()

    def __init__(
        self, model: TableModel, tooltip: str, shows: Callable[[str], bool], row_height: int = 0
    ) -> None:
        super().__init__()
        self._model = model
        self._shows = shows
        self._widths: dict[str, int] = {}
        self._sorted: tuple[str, Qt.SortOrder] | None = None
        self.setModel(model)
        self.setToolTip(tip(tooltip))
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        self.setMinimumHeight(130)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(row_height or self.fontMetrics().height() + 6)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setMinimumSectionSize(NARROWEST)
        header.setSortIndicatorShown(False)
        header.sectionClicked.connect(self.sort_by)
        header.sectionResized.connect(self._resized)
        model.modelReset.connect(self.arrange)
        for signal in (model.changed, model.thumbnails.arrived, model.stated_mpp.arrived):
            signal.connect(self.viewport().update)

    def sort_by(self, section: int) -> None:
        """Sort by a column, or backwards if it was the last."""
        wanted = self._model.names[section], Qt.SortOrder.AscendingOrder
        self._sorted = (wanted[0], Qt.SortOrder.DescendingOrder) if self._sorted == wanted else wanted
        self._model.sort(section, self._sorted[1])
        self.scrollToTop()

    def arrange(self) -> None:
        """Hide the columns that are not shown, and give the others their widths."""
        for section, name in enumerate(self._model.names):
            self.setColumnHidden(section, not self._shows(name))
            if self._shows(name):
                self.setColumnWidth(section, self._widths.get(name) or self._measured(section))

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # it takes what height is left, and asks for no more

    def paintEvent(self, event: QPaintEvent) -> None:
        """Painting from Python takes the GIL once. From Qt, each cell would wait for it behind a job."""
        super().paintEvent(event)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self.seen.emit()

    def _resized(self, section: int, _: int, width: int) -> None:
        if QApplication.mouseButtons() and self.horizontalHeader().underMouse() and width:
            self._widths[self._model.names[section]] = width

    def _measured(self, section: int) -> int:
        model = self._model
        if model.names[section] == PICTURE:
            return self.verticalHeader().defaultSectionSize() + 4
        texts = model.headerData(section, Qt.Orientation.Horizontal).split("\n")
        rows = range(0, len(model.rows), 1 + len(model.rows) // ROWS_MEASURED)
        texts += [model.index(row, section).data() or "" for row in rows if model.names[section] != "mpp"]
        return min(max(map(self.fontMetrics().horizontalAdvance, texts)) + 16, WIDEST)
