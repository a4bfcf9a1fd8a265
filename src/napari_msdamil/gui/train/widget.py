"""The Train tab: choose slides, then train a model or evaluate a method on them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.progress import Epoch, Progress
from napari_msdamil.gui.common.controls import Menu, Text, button, counted, menu_button, page, reveal, row
from napari_msdamil.gui.common.library import about_model
from napari_msdamil.gui.common.sources import TABLE_FILES
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import Handler
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.train import work as train_work
from napari_msdamil.gui.train.cohort import CohortPanel
from napari_msdamil.gui.train.curves import Curves
from napari_msdamil.gui.train.encoders import EncoderPicker
from napari_msdamil.gui.train.held_out import HeldOut
from napari_msdamil.gui.train.settings import SettingsForm
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.patterns import with_rules_of
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.evaluate.folder import REPORT

Work = Callable[[list[Case], Settings, Study, Progress], Any]
GOING_ON = "The draft is saved and ready to use. The full model is on its way."
STOPPED = "The draft is kept. Press Train to go on to the full model."


class TrainWidget(Tab):
    """Below the buttons are the curves of the running work, or else what came of the last."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.cohort = CohortPanel(session)
        self.form = SettingsForm()
        self.curves = Curves()
        self.outcome = Text()
        self.figures = HeldOut()
        self.train_button = button(
            "Train",
            "Train on the table's rows, or on the selected ones if there are several.",
            partial(self._start, train_work.train, self._trained),
        )
        self.evaluate_button = menu_button(
            "Evaluate", "Measure the method, and write a full report.", self._menu
        )
        self.ignoring = Text()
        self.patterns_button = button(
            "What did it learn?", "Show the patterns of tissue that the model relies on.", lambda: None
        )
        self.predict_button = button("Predict a new slide", "Use the model on a slide.", lambda: None)
        self.review_button = button(
            "Review all slides",
            "List the model's answer for every slide of the table, out-of-fold for training patients.",
            lambda: None,
        )
        self.report_button = button(
            "Open the report",
            "Show the report in your browser.",
            lambda: self.jobs.attempt(reveal, self.report),
        )
        self.report = Path()
        self._next = page(
            row(self.patterns_button, self.figures.details_button),
            row(self.review_button, self.predict_button),
        )
        self.jobs.locked = [self.form, row(self.train_button, self.evaluate_button)]
        self._if_held_out = page(self.figures)
        progress = page(self.curves, self.outcome, self._if_held_out, self._next, self.report_button)
        progress.layout().addStretch()
        self.add(self.cohort, self.ignoring, *self.jobs.locked, progress)
        self.column.setStretchFactor(progress, 1)
        self._scroll = QTimer(self, singleShot=True, interval=50, timeout=self._scroll_to_end)
        self.jobs.finished.connect(self._finished)
        self.figures.reader.finished.connect(self._show_figures)
        self._just_worked = False
        self._has_draft = False
        self.cohort.changed.connect(self._update)
        self.cohort.needs_slides = lambda: not self.form.fields["features"].line_edit.value.strip()
        self.form.encoders_button.clicked.connect(lambda: self.jobs.attempt(self._pick_encoder))
        for field in (self.form.one_slide, self.form.task, *self.form.fields.values()):
            field.changed.connect(self._clear_error)
        session.cohort_opened.connect(self._restore_settings)
        session.model_changed.connect(self._describe_model)
        session.folds_checked.connect(self._hide_figures)
        self._describe_model()
        self._update()

    def _menu(self) -> Menu:
        """It names whose settings it runs. The chosen model's, whose figures are on view, come first."""
        above = f"the method and settings above ({self.form.fields['method'].value})"
        model = self.session.model if self.session.model in self.session.library.models else None
        return {
            f"With the settings of the model {model}:" if model else f"With {above}:": None,
            **self._evaluations(model),
            **({f"With {above}": self._evaluations(None)} if model else {}),
            "Earlier reports": {
                each.name: partial(self.jobs.attempt, reveal, each / REPORT)
                for each in reversed(self.session.library.evaluations)
            },
        }

    def _evaluations(self, model: str | None) -> Menu:
        return {
            "Cross-validate": partial(self._evaluate, model),
            "Leave out each site in turn": partial(self._evaluate, model, by_site=True),
            "Test on an external cohort table…": partial(self._evaluate_external, model),
        }

    def _update(self) -> None:
        labelled = [case for case in self.cohort.chosen if case.label]
        everyone = [case for case in self.session.cases if case.label]
        some = f"{len(labelled):,} of " * (len(labelled) < len(everyone))
        slides = counted(max(len(labelled), len(everyone)), "slide")
        self.train_button.setText(f"Train on {some}{slides}" if labelled else "Train")
        self.form.one_slide.visible = any(not case.patient for case in labelled)
        self.form.offer_task(everyone)

    def _pick_encoder(self) -> None:
        picker = EncoderPicker(
            self, [case for case in self.cohort.chosen if case.label], self.form.settings()
        )
        picker.picked.connect(self.form.fields["encoder"].native.setText)
        picker.open()

    def _clear(self) -> None:
        self.curves.forget()
        self.outcome.setText("")
        self.figures.clear()
        self._next.hide()
        self.report_button.hide()

    def _hide_figures(self, split_patients: int) -> None:
        self._if_held_out.setHidden(bool(split_patients))
        self.figures.details_button.setEnabled(not split_patients)

    def _clear_error(self) -> None:
        self.jobs.error.setText("")

    def _restore_settings(self) -> None:
        self.form.one_slide.value = False
        if "settings" in (state := self.session.state):
            self.form.enter(state["settings"])

    def _describe_model(self) -> None:
        if self.jobs.busy and not self._has_draft:
            return
        self._clear()
        if (name := self.session.model) in self.session.library.models:
            try:
                folder = self.session.library.model_folder(name)
                self.outcome.setText(f"The model {name}: {about_model(folder).trained_on}")
                self.figures.show_model(folder)
            except InputError as error:
                self.outcome.setText(explain(error))
            self._next.show()

    def _start(self, work: Work, on_done: Handler) -> None:
        def start() -> None:
            cases = self.cohort.require()
            settings = with_rules_of(self.session.library, self.form.settings())
            if not settings.one_slide_per_patient and any(case.label and not case.patient for case in cases):
                raise InputError("Give each slide a patient, or tick that each is from a different patient.")
            self.session.remember(settings=self.form.remember())
            self.jobs.tells_time = work is not train_work.train  # that gives one estimate for the whole
            self._run(partial(work, cases, settings), on_done)

        self.jobs.attempt(start)

    def _run(self, work: Callable[[Study, Progress], Any], on_done: Handler) -> None:
        self._clear()
        self.jobs.run(partial(work, self.session.library), on_done, self._on_event)

    def _on_event(self, event: object) -> None:
        if isinstance(event, train_work.Draft):
            self._set_has_draft(True)
            self._just_worked = True
            self.session.choose_model(event.name)
            self.jobs.say(GOING_ON)
        elif isinstance(event, Epoch) and not self._has_draft:
            self.curves.add(event)

    def _set_has_draft(self, has_draft: bool) -> None:
        """Whether the running job has given its draft, after which only one long stage is left to time."""
        self._has_draft = has_draft
        self.jobs.tells_time = has_draft
        self.jobs.cancel_button.setText("Stop here" if has_draft else "Cancel")

    def _finished(self) -> None:
        if self._has_draft and not self.jobs.error.text():
            self.jobs.say(STOPPED)
        self._set_has_draft(False)
        self.curves.forget()
        if not self.outcome.text():
            self._describe_model()
        self._just_worked = True
        self._scroll.start()

    def _show_figures(self) -> None:
        if self._just_worked:
            self._scroll.start()
        self._just_worked = False

    def _trained(self, done: tuple[str, str]) -> None:
        name, failures = done
        self._set_has_draft(False)
        self.session.choose_model(name)
        self.jobs.say("")
        self.jobs.error.setText(failures)

    def _evaluate(self, model: str | None, **options: Any) -> None:
        def start(name: str) -> None:
            work = partial(
                train_work.evaluate_model, name, self.session.importing, self.cohort.require(), **options
            )
            self.jobs.tells_time = True
            self._run(work, self._evaluated)

        if model:
            self.jobs.attempt(start, model)
        else:
            self._start(partial(train_work.evaluate, **options), self._evaluated)

    def _evaluate_external(self, model: str | None) -> None:
        if path := QFileDialog.getOpenFileName(self, "The external cohort", "", TABLE_FILES)[0]:
            self._evaluate(model, external=Path(path))

    def _evaluated(self, done: tuple[Path, str]) -> None:
        self.report, summary = done
        self.jobs.say("")
        self.outcome.setText(summary)
        self.report_button.show()

    def _scroll_to_end(self) -> None:
        bar = self.scroll.verticalScrollBar()
        bar.setValue(bar.maximum())
