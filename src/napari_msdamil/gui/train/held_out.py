"""How a model did on held-out patients: a small table, its plots, and any warning."""

from functools import partial
from html import escape
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel, QMessageBox, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.core.wording import percent
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.confounding import ALONE
from napari_msdamil.evaluation.metrics.summary import caveats, describe, heading, summary_rows, whom
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.gui.common.controls import Text, button, stack, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.storage.models.facts import ModelFacts, opened_facts

PLOT_WIDTH, PLOT_HEIGHT = 330, 140
DPI = 72
MOST_ROWS = 6


class HeldOut(QWidget):
    """The model is read and drawn in the background. The owner places `details_button`."""

    def __init__(self) -> None:
        super().__init__()
        self.table = QLabel(textFormat=Qt.TextFormat.RichText, minimumWidth=1, wordWrap=True)
        self.trained = Text()
        self.plots = QLabel(alignment=Qt.AlignmentFlag.AlignHCenter, minimumWidth=1)
        self.warnings = Text()
        self.draft = Text("Draft: it saw only a small sample of each slide.")
        self.draft.setStyleSheet("font-weight: bold; color: #f2c230")
        self.details = ""
        self.details_button = button("Details", "All of the model's figures and notes.", self._show_details)
        self.reader = QuietJobs(self, self._failed)
        stack(self, self.draft, self.table, self.warnings, self.plots, self.trained)
        self.hide()

    def show_model(self, folder: Path) -> None:
        self.reader.run(partial(_read, folder, self.devicePixelRatioF()), self._show)

    def clear(self) -> None:
        self.reader.cancel()
        self.hide()

    def _show(self, read: tuple[ModelFacts, bytes]) -> None:
        facts, picture = read
        figures = facts.held_out
        task = facts.read_task()
        notes = [*task.wording.notes(), *facts.notes]
        self.details = "\n\n".join([facts.trained_text(), describe(figures), *notes])
        rows = [row for row in summary_rows(figures) if row[0] != TITLES["accuracy"]]
        rows = rows[:MOST_ROWS] + [("Threshold", percent(task.cutoff))] * bool(
            task.classes and task.has_cutoff
        )
        cells = "".join(
            f"<tr><td>{escape(title)}&nbsp;&nbsp;</td><td>{escape(text)}</td></tr>" for title, text in rows
        )
        self.table.setText(f"<b>On {whom(figures)}</b> (95% interval)<table>{cells}</table>")
        self.trained.setText(facts.trained_text())
        self.table.setToolTip(tip(heading(figures)))
        pixels = QPixmap()
        pixels.loadFromData(picture)
        pixels.setDevicePixelRatio(self.devicePixelRatioF())
        self.plots.setPixmap(pixels)
        self.plots.setVisible(bool(picture))
        confounded = [f"{note.partition(',')[0]}: see Details." for note in notes if ALONE in note]
        self.warnings.setText(" ".join([*confounded, *caveats(figures)]))
        self.draft.setVisible(facts.resolved().draft)
        self.show()

    def _failed(self, reason: str) -> None:
        self.table.clear()
        self.trained.setText("")
        self.draft.hide()
        self.plots.hide()
        self.warnings.setText(reason)
        self.show()

    def _show_details(self) -> None:
        box = QMessageBox(QMessageBox.Icon.NoIcon, "The model", self.details, parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()


def _read(folder: Path, density: float, progress: Progress) -> tuple[ModelFacts, bytes]:
    with opened_facts(folder) as facts:
        describe(facts.held_out)  # finds damaged figures
        return facts, _drawn(facts.charts, density) if facts.charts else b""


def _drawn(charts: list[Chart], density: float) -> bytes:
    from napari_msdamil.evaluation.report.drawing import picture

    return picture(charts, "png", (PLOT_WIDTH / DPI, PLOT_HEIGHT / DPI), DPI * density)
