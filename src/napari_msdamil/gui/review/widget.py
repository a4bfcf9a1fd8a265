"""The Review widget: step through a cohort's results, judge them, correct labels, retrain and export."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMessageBox, QTabWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import gather
from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.controls import Dock, button, menu_button, page, row, tip
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.library import models_folder, remember
from napari_msdamil.gui.common.models import ModelChooser, about_model
from napari_msdamil.gui.common.sources import slide_sources
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.compare.state import scores_saved
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.review import work
from napari_msdamil.gui.review.case import CaseView
from napari_msdamil.gui.review.folder import ResultsChooser
from napari_msdamil.gui.review.rows import summary
from napari_msdamil.gui.review.verdict import VerdictPanel
from napari_msdamil.gui.review.worklist import WorklistPanel
from napari_msdamil.storage.results.entry import Entry, classes_of
from napari_msdamil.storage.results.folder import ResultsFolder

NEXT_KEY, PREVIOUS_KEY = "J", "K"
PAUSE_MS = 20
REPLACE = "This folder holds the results of another model. Replace them? Your reviews are kept."


class ReviewWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.models, self.results, self.worklist = ModelChooser(), ResultsChooser(), WorklistPanel()
        self.case, self.verdict = CaseView(self.viewer), VerdictPanel()
        self._make_buttons()
        self.jobs = JobPanel(self.models, self.results, self._starters, self._finishers)
        self.export_button = ExportButton(self.jobs, self._exported)
        self._finishers.layout().addWidget(self.export_button)
        self.tabs = QTabWidget()
        actions = row(self._starters, self.worklist.order)
        self.tabs.addTab(page(self.models, self.results, actions, self.worklist), "Worklist")
        self.tabs.addTab(self.case, "Inspect")
        self.tabs.setTabToolTip(0, tip("The model, the folder of results, and all its cases."))
        self.tabs.setTabToolTip(1, tip("The open case's maps, hot spots and drawn regions."))
        self.add(self.tabs, self.jobs, self.verdict, row(self._steppers, self._finishers))
        self.column.setStretchFactor(self.tabs, 1)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._open_current)
        self.worklist.chosen.connect(self._pause.start)  # a held key skips the cases that it passes
        self.worklist.changed.connect(self._update)
        self.verdict.saved.connect(self.worklist.put)
        scores_saved.connect(self._compared)
        self.results.picked.connect(self.open)
        self.jobs.finished.connect(self._update)
        self._update()

    def _make_buttons(self) -> None:
        sources = {"The Train widget's slides": self._add_training} | slide_sources(self, self.add_slides)
        self.add_button = menu_button("Add slides", "Add cases to this worklist.", sources)
        self.predict_button = button(
            "Predict all",
            "Fill the worklist in the background. Training patients get their out-of-fold result.",
            lambda: self.jobs.attempt(self._predict_all),
        )
        self.retrain_button = button(
            "Retrain with corrections",
            "Train a new model on this worklist's labels as corrected, with the chosen model's settings.",
            lambda: self.jobs.attempt(self._retrain),
        )
        self.previous_button = button("◀", "The case before.", partial(self.worklist.step, -1), PREVIOUS_KEY)
        self.next_button = button("Next ▶", "The next case.", partial(self.worklist.step, 1), NEXT_KEY)
        self._starters = row(self.add_button, self.predict_button)
        self._steppers = row(self.previous_button, self.next_button)
        self._finishers = row(self.retrain_button)

    def open(self, folder: Path | None) -> None:
        """Show a folder of results, or start a new worklist."""
        self.results.show_folder(self.results.folder)
        if folder:
            self.jobs.run(partial(work.load, folder), self._opened)
        else:
            self._show(None, [])

    def add_slides(self, paths: Sequence[Path]) -> None:
        self.jobs.run(partial(work.add, self.results.folder, partial(gather, paths)), self._loaded)

    def predict_cohort(self, cases: Sequence[Case], model: Path) -> None:
        """Go to the worklist of these cases, and fill it."""

        def start(loaded: work.Loaded) -> None:
            self._loaded(loaded)
            self._predict_all()

        if self.jobs.busy:
            raise InputError("The Review widget is busy. Wait for it, or press Cancel there.")
        self.models.open(model)
        self.jobs.run(partial(work.resume, cases), start)

    def _add_training(self) -> None:
        def start() -> None:
            cases = dock(self.viewer, "Train").cohort.require()
            dock(self.viewer, "Review")
            self.jobs.run(partial(work.add, self.results.folder, lambda: cases), self._loaded)

        self.jobs.attempt(start)

    def _opened(self, loaded: work.Loaded) -> None:
        self._loaded(loaded)
        self.models.choose_among(self.worklist.models())

    def _loaded(self, loaded: work.Loaded) -> None:
        self._show(loaded.folder, loaded.entries)

    def _show(self, folder: Path | None, entries: list[Entry]) -> None:
        if folder != self.results.folder:
            self.verdict.show_entry(None)
            self.case.clear()
            self.worklist.show_entries([])
        self.results.show_folder(folder)
        self.worklist.show_entries(entries)

    def _open_current(self) -> None:
        """A note that could not be saved keeps its case open."""
        if (entry := self.worklist.current) and self.verdict.finish():
            self.jobs.say("")
            if not self.jobs.attempt(self._open, entry):
                self.verdict.show_entry(None)
                self.case.clear()

    def _open(self, entry: Entry) -> None:
        self.worklist.put(entry := self.case.open(entry))
        self.verdict.show_entry(entry, classes_of([entry]))

    def _predict_all(self) -> None:
        model, folder = self.models.require(), self.results.require()
        replacing = bool(self.worklist.models() - {about_model(model)[0]})
        if replacing and QMessageBox.question(self, "Predict all", REPLACE) != QMessageBox.StandardButton.Yes:
            return
        self.jobs.run(partial(work.predict_all, model, folder, replacing), self._loaded, self._happened)
        self._update()

    def _happened(self, event: object) -> None:
        if isinstance(event, Entry):
            self.worklist.renew(event)

    def _compared(self, event: Any) -> None:
        if entry := self.worklist.model.at(event.folder):
            self.worklist.renew(ResultsFolder(entry.folder.parent).entry(entry.case))

    def _retrain(self) -> None:
        job = partial(work.retrain, self.models.require(), self.results.require(), models_folder())
        self.jobs.run(job, self._retrained)

    def _retrained(self, model: Path) -> None:
        remember(model)
        self.jobs.note("The new model is saved and chosen. Press Predict all to see its answers.")

    def _exported(self) -> list[Path]:
        return [entry.folder for entry in self.worklist.model.rows if entry.result]

    def _update(self) -> None:
        entries = self.worklist.model.rows
        self.predict_button.setEnabled(bool(entries))
        self.worklist.counts.setText(summary(entries, advise=not self.jobs.busy))
        self._steppers.setEnabled(bool(entries))
        self.retrain_button.setEnabled(any(entry.corrected for entry in entries))
        self.export_button.setEnabled(any(entry.result for entry in entries))
