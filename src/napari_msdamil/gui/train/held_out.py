"""How a model did on held-out patients: a small table, its plots, and any warning."""

import re
from functools import partial
from html import escape
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTextBrowser, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.core.wording import percent
from napari_msdamil.evaluation.confounding import ALONE
from napari_msdamil.evaluation.metrics.summary import (
    caveats,
    confusion_rows,
    describe,
    heading,
    summary_rows,
    whom,
)
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.evaluation.report.small import html_table
from napari_msdamil.gui.common.charts import ChartView
from napari_msdamil.gui.common.controls import Dialog, Text, button, stack, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.storage.models.facts import ModelFacts, opened_facts

FLAGS = re.compile(r" \([^()]*--[^()]*\)")
"""A note may name the options of the command line, in brackets."""
MOST_ROWS = 6


class HeldOut(QWidget):
    """The model is read and drawn in the background. The owner places `details_button`."""

    def __init__(self) -> None:
        super().__init__()
        self.table = Text()
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.trained = Text()
        self.plots = ChartView("How the model did on held-out patients.", 150)
        self.warnings = Text()
        self.draft = Text(
            "Draft: it saw only a small sample of each slide.", style="font-weight: bold; color: #f2c230"
        )
        self.details = ""
        self.details_button = button("Details", "All of the model's figures and notes.", self._show_details)
        self.reader = QuietJobs(self, self._failed)
        stack(self, self.draft, self.table, self.warnings, self.plots, self.trained)
        self.hide()

    def show_model(self, folder: Path) -> None:
        self.reader.run(partial(_read, folder), self._show)

    def clear(self) -> None:
        self.reader.cancel()
        self.hide()

    def _show(self, facts: ModelFacts) -> None:
        figures = facts.held_out
        task = facts.read_task()
        notes = [*task.wording.notes(), *facts.notes]
        self.details = _details(facts, notes)
        rows = [row for row in summary_rows(figures) if row[0] != TITLES["accuracy"]]
        rows = rows[:MOST_ROWS] + [("Threshold", percent(task.cutoff))] * bool(
            task.classes and task.has_cutoff
        )
        self.table.setText(f"<b>On {whom(figures)}</b> (95% interval){html_table(rows)}")
        self.trained.setText(facts.trained_text())
        self.table.setToolTip(tip(heading(figures)))
        self.plots.show_charts(facts.charts)
        confounded = [f"{note.partition(',')[0]}: see Details." for note in notes if ALONE in note]
        self.warnings.setText(" ".join([*confounded, *caveats(figures)]))
        self.draft.setVisible(facts.resolved().draft)
        self.show()

    def _failed(self, reason: str) -> None:
        self.table.clear()
        self.trained.setText("")
        self.draft.hide()
        self.plots.show_charts([])
        self.warnings.setText(reason)
        self.show()

    def _show_details(self) -> None:
        dialog = Dialog(self, "The model")
        dialog.add(text := QTextBrowser())
        text.setHtml(self.details)
        dialog.resize(560, 520)
        dialog.show()


def _read(folder: Path, progress: Progress) -> ModelFacts:
    with opened_facts(folder) as facts:
        describe(facts.held_out)  # finds damaged figures
        return facts


def _details(facts: ModelFacts, notes: list[str]) -> str:
    figures = facts.held_out
    paragraphs = [*caveats(figures), facts.trained_text(), *notes]
    return "".join(
        [
            f"<p><b>{escape(heading(figures))}</b></p>",
            *(
                f"<p>{html_table(rows)}</p>"
                for rows in (summary_rows(figures), confusion_rows(figures))
                if rows
            ),
            *(f"<p>{escape(FLAGS.sub('', each))}</p>" for each in paragraphs),
        ]
    )
