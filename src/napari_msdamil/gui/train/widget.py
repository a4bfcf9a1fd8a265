"""The Train widget: choose slides, then train a model or evaluate a method on them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Dock, Text, button, counted, menu_button, row
from napari_msdamil.gui.common.library import remember
from napari_msdamil.gui.common.sources import TABLE_FILES
from napari_msdamil.gui.common.worker import Handler, JobPanel
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.train import work as train_work
from napari_msdamil.gui.train.cohort import CohortPanel
from napari_msdamil.gui.train.curves import Curves
from napari_msdamil.gui.train.settings import SettingsForm
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.events import Epoch

Work = Callable[[list[Case], Settings, Path, Progress], Any]


class TrainWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.cohort = CohortPanel(self.viewer)
        self.form = SettingsForm()
        self.curves = Curves()
        self.outcome = Text()
        self.train_button = button(
            "Train",
            "Train on the selected rows, or on all if none is selected.",
            partial(self._start, train_work.train, self._trained),
        )
        self.estimate_button = button(
            "Estimate",
            "Say how much time and disk training will take.",
            partial(self._start, train_work.estimate, self.outcome.setText),
        )
        evaluations: dict[str, Callable[[], None]] = {
            "Cross-validate by patient": self._evaluate,
            "Leave out each site in turn": partial(self._evaluate, by_site=True),
            "Test on an external cohort table…": self._evaluate_external,
        }
        self.evaluate_button = menu_button(
            "Evaluate", "Measure the method, and write a full report.", evaluations
        )
        self.predict_button = button(
            "Predict a new slide", "Use the new model on a slide.", partial(dock, self.viewer, "Predict")
        )
        self.review_button = button(
            "Review all slides",
            "List the new model's answer for every slide of the table, out-of-fold for training patients.",
            lambda: self.jobs.attempt(self._review),
        )
        self._next = row(self.review_button, self.predict_button)
        self.report_button = button("Open the report", "Show the report in your browser.", self._open_report)
        self._actions = row(self.train_button, self.estimate_button, self.evaluate_button)
        self.jobs, self.report = JobPanel(self._actions, self.form), Path()
        self.add(self.cohort, self.form, self._actions, self.jobs, self.curves, self.outcome)
        self.add(self._next, self.report_button)
        self.column.setStretchFactor(self.cohort, 1)
        self._scroll = QTimer(self, singleShot=True, interval=50, timeout=self._scroll_to_end)
        self.jobs.finished.connect(self._scroll.start)
        self.cohort.changed.connect(self._update)
        self._clear()
        self._update()

    def _update(self) -> None:
        cases = self.cohort.chosen()
        labelled = [case for case in cases if case.label]
        self.train_button.setText(f"Train on {counted(len(labelled), 'slide')}" if labelled else "Train")
        self.form.one_slide.visible = any(not case.patient for case in labelled)

    def _clear(self) -> None:
        self.curves.clear()
        self.outcome.setText("")
        self._next.hide()
        self.report_button.hide()

    def _start(self, work: Work, on_done: Handler) -> None:
        def start() -> None:
            cases, settings, out = self.cohort.require(), self.form.settings(), self.form.out()
            if not settings.one_slide_per_patient and any(case.label and not case.patient for case in cases):
                raise InputError("Give each slide a patient, or tick that each is from a different patient.")
            self._clear()
            self.form.remember()
            self.jobs.run(
                lambda progress: work(unify(cases), settings, out, progress), on_done, self._on_event
            )

        self.jobs.attempt(start)
        self._scroll.start()

    def _on_event(self, event: object) -> None:
        if isinstance(event, Epoch):
            if not self.curves.runs:
                self._scroll.start()
            self.curves.add(event)

    def _trained(self, done: tuple[Path, str]) -> None:
        self._model, summary = done
        self.jobs.say("")
        self.outcome.setText(summary)
        self._next.show()
        remember(self._model)

    def _review(self) -> None:
        dock(self.viewer, "Review").predict_cohort(unify(self.cohort.model.rows), self._model)

    def _evaluate(self, **options: Any) -> None:
        self._start(partial(train_work.evaluate, **options), self._evaluated)

    def _evaluate_external(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The external cohort", "", TABLE_FILES)[0]:
            self._evaluate(external=Path(path))

    def _evaluated(self, done: tuple[Path, str]) -> None:
        self.report, summary = done
        self.jobs.say("")
        self.outcome.setText(f"{summary}\nSaved in {self.report.parent}")
        self.report_button.show()

    def _open_report(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.report))):
            self.jobs.say(f"No browser answered. Open {self.report} yourself.")

    def _scroll_to_end(self) -> None:
        self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())
