"""The plot of two of the table's columns."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QEvent, QSignalBlocker, QTimer
from qtpy.QtWidgets import QComboBox, QFileDialog, QWidget

from napari_msdamil.cohort.values import EVENTS
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.charts import ChartView
from napari_msdamil.gui.common.controls import Text, button, combo, row, stack
from napari_msdamil.gui.common.worker import JobPanel, QuietJobs
from napari_msdamil.gui.table.model import TableModel, exact
from napari_msdamil.storage.table.column import CASE, CLINICAL, Column
from napari_msdamil.storage.table.table import Table

if TYPE_CHECKING:
    from napari_msdamil.workflows.plot.plot import Plot

FILES = "Picture (*.svg *.pdf *.png);;Its points (*.csv *.xlsx)"
PAUSE_MS = 100


class PlotPanel(QWidget):
    """It takes the rows that the filter shows, and follows the table while it is on view."""

    def __init__(self, model: TableModel, jobs: JobPanel) -> None:
        super().__init__()
        self._model = model
        self._jobs = jobs
        self._drawn: object = None
        self.plot: Plot | None = None
        self.y = combo("The column to show: a number, groups, or a survival time.")
        self.x = combo("The column to compare it by.")
        self.event_column = combo(
            "For survival curves: the column that says whether the time ended in the event."
        )
        self.save_button = button(
            "Save…", "Write the plot as SVG, PDF or PNG, or its points as a table.", self._save
        )
        self.chart = ChartView(
            "Each patient counts once. A box spans the middle half, with a line at the median."
        )
        self.text = Text()
        self.reader = QuietJobs(self, self._failed)
        self._event_row = row("Event", self.event_column)
        choices = row("Plot", self.y, "by", self.x, self._event_row, self.save_button)
        stack(self, choices, self.chart, self.text).setStretch(1, 1)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._draw)
        self.y.currentIndexChanged.connect(self._suggest_event)
        for box in (self.x, self.y, self.event_column):
            box.setStyleSheet("combobox-popup: 0")
            box.currentIndexChanged.connect(self._soon)
        model.changed.connect(self._soon)

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self.reader.busy or self.chart.busy

    def showEvent(self, event: QEvent) -> None:
        self._soon()

    def _soon(self) -> None:
        if self.isVisible():
            self._pause.start()

    def _suggest_event(self) -> None:
        from napari_msdamil.workflows.plot.plot import event_of

        self.event_column.setCurrentText(event_of(self._model.of_cases, self.y.currentText()) or "")

    def _draw(self) -> None:
        table = self._model.of_cases
        names = [
            name
            for name, each in table.columns.items()
            if name not in ("slide", "patient") and each.values.count()
        ]
        events = [name for name in names if _may_be_event(table.columns[name])]
        _offer(self.y, names or [""])
        _offer(self.x, ["", *names])
        _offer(self.event_column, ["", *events])
        y, x, event = (each.currentText() or None for each in (self.y, self.x, self.event_column))
        self._event_row.setVisible(
            may_be_time := bool(events and y and table.columns[y].group in (CASE, CLINICAL))
        )
        wanted = (x, y, event if may_be_time else None) if x else (y, None, None)
        keys = {case.key for case in self._model.cases()}
        if (table, keys, wanted) != self._drawn:
            self._drawn = table, keys, wanted
            self.reader.run(partial(_plot, table, keys, *wanted), self._show) if y else self._failed("")

    def _show(self, plot: "Plot") -> None:
        self.plot = plot
        self.chart.show_charts([plot.chart])
        self.text.setText(plot.summary().partition("\n")[2])
        self.save_button.setEnabled(True)

    def _failed(self, reason: str) -> None:
        self.plot = None
        self.chart.show_charts([])
        self.text.setText(reason)
        self.save_button.setEnabled(False)

    def _save(self) -> None:
        if (plot := self.plot) and (
            chosen := QFileDialog.getSaveFileName(self, "Save the plot", "plot.svg", FILES)[0]
        ):
            path = Path(chosen) if Path(chosen).suffix else Path(f"{chosen}.svg")
            save = partial(plot.save, path, overwrite=path == Path(chosen))
            self._jobs.run(lambda _: save(), lambda _: self._jobs.say(f"Saved {path}"))


def _offer(box: QComboBox, names: list[str]) -> None:
    """The choice stays, if it is still among the names."""
    if names != [box.itemText(at) for at in range(box.count())]:
        with QSignalBlocker(box):
            chosen = box.currentText()
            box.clear()
            box.addItems(names)
            box.setCurrentText(chosen)
        box.view().setMinimumWidth(min(box.view().sizeHintForColumn(0) + 30, 400))


def _may_be_event(column: Column) -> bool:
    if column.group not in (CASE, CLINICAL) or column.title in ("label", "roi"):
        return False
    return all(exact(each).casefold().split(":")[0] in EVENTS for each in column.values.dropna().unique())


def _plot(
    table: Table, keys: set[str], x: str, y: str | None, event: str | None, progress: Progress
) -> "Plot":
    from napari_msdamil.workflows.plot.plot import plot_of

    rows = [at for at, (case,) in enumerate(table.rows) if case.key in keys]
    return plot_of(table.only(rows, table.columns), x, y, event)
