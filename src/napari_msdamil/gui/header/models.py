"""The choice of the session's model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

import napari_msdamil as msd
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import (
    WARNING_STYLE,
    Menu,
    Text,
    combo,
    counted,
    menu_button,
    reveal,
    row,
    stack,
    tip,
)
from napari_msdamil.gui.common.export import ask_export_folder
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.library import about_model
from napari_msdamil.gui.common.worker import JobPanel, QuietJobs
from napari_msdamil.gui.header.comparison import ComparisonDialog
from napari_msdamil.gui.header.validation import ValidateDialog, ValidationSummary
from napari_msdamil.gui.session import Session
from napari_msdamil.workflows.evaluate.comparison import ModelComparison, compare_models

SPLIT = "By today's IDs, this model's folds share {}. Its figures are not held out: train it again."


class ModelChooser(QWidget):
    def __init__(self, session: Session, jobs: JobPanel, require_idle: Callable[[], None]) -> None:
        super().__init__()
        self._require_idle = require_idle
        self._session = session
        self._jobs = jobs
        self.combo = combo("The study's models.")
        self.combo.setPlaceholderText("None: train or add one")
        self.button = menu_button(
            "Models",
            "Compare, validate, export or adapt the models, add one or its results, or rename or delete one.",
            self._menu,
        )
        self.warning = Text(style=WARNING_STYLE)
        self._check = QuietJobs(self, jobs.error.setText)
        stack(self, row("Model", self.combo, self.button, header=True), self.warning)
        self.combo.activated.connect(lambda: jobs.attempt(session.choose_model, self.combo.currentData()))
        session.cases_changed.connect(self._check_folds)
        session.model_changed.connect(self._refresh)
        self._refresh()

    def add(self, folder: Path) -> None:
        """Copy a model into the study."""
        about_model(folder)
        library = self._session.library
        self._jobs.run(lambda _: library.add_model(folder), self._session.choose_model)

    def add_results(self, folder: Path) -> None:
        if study := self._session.study:
            self._jobs.run(partial(study.add_results, folder), self._results_added)

    def adapt(self, table: Path) -> None:
        """Add and choose a copy of the chosen model that is fitted to the labelled slides of a table."""
        library = self._session.library
        name = self._session.require_model()

        def work(progress: Progress) -> tuple[str, str]:
            load_torch(progress)
            model = msd.load_model(library.model_folder(name), library.encoder_of(name))
            adapted = msd.adapt(model, table, progress=progress)
            return library.add_model(adapted, f"{name} for {table.stem}"), adapted.notes[0]

        self._jobs.run(work, self._adapted)

    def compare(self) -> None:
        """The chosen model comes first, so the comparison is of those that predict what it does."""
        if study := self._session.study:
            names = sorted(study.models, key=lambda name: name == self._session.model)[::-1]
            self._jobs.run(lambda progress: compare_models(study, names, progress=progress), self._compared)

    def validate(self) -> ValidateDialog:
        export = partial(self.export_paper, self._session.require_model())
        dialog = ValidateDialog(
            self._session, lambda done: ValidationSummary(done, export, self).show(), self
        )
        dialog.show()
        return dialog

    def export_paper(self, name: str) -> None:
        """Write a new, dated folder, and open its page."""
        library = self._session.library
        if out := ask_export_folder(self, self._jobs, "paper"):
            self._jobs.run(
                lambda progress: msd.paper(library, out, name=name, progress=progress.stages_only()),
                self._exported,
            )

    def rename(self, new: str) -> None:
        study = self._session.library
        if old := self._session.model:
            place = study.result_names.index(old)
            study.rename_model(old, new)
            self._session.choose_model(study.result_names[place])

    def delete(self) -> None:
        if name := self._session.model:
            self._require_idle()
            self._session.library.delete_model(name)
            self._session.catch_up()

    def _adapted(self, outcome: tuple[str, str]) -> None:
        name, gain = outcome
        self._session.choose_model(name)
        QMessageBox(QMessageBox.Icon.Information, "Adapted", gain, parent=self).open()

    def _exported(self, page: Path) -> None:
        self._jobs.say(f"The methods, tables and figures are in {page.parent}")
        with suppress(InputError):  # the message says where they are
            reveal(page)

    def _compared(self, comparison: ModelComparison) -> None:
        ComparisonDialog(comparison, self._session, self).show()

    def _results_added(self, name: str) -> None:
        self._session.cases_edited()
        self._session.choose_model(name)

    def _menu(self) -> Menu:
        session = self._session
        has_folder = session.model in session.library.models
        return {
            "Compare models…": self.compare if session.study and session.study.models else None,
            "Validate…": partial(self._jobs.attempt, self.validate) if has_folder else None,
            "Export for a paper…": partial(self.export_paper, session.model or "") if has_folder else None,
            "Adapt to a new site…": self._ask_table if has_folder else None,
            "Add a model…": self._ask_model,
            "Add a folder of results…": self._ask_results if session.study else None,
            "Rename…": self._ask_name if session.model else None,
            "Delete…": self._ask_delete if session.model else None,
            "Show its folder": partial(self._jobs.attempt, self._reveal) if has_folder else None,
        }

    def _ask_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A model's folder"):
            self._jobs.attempt(self.add, Path(folder))

    def _ask_table(self) -> None:
        table, _ = QFileDialog.getOpenFileName(self, "A table of ten or so labelled slides from the new site")
        if table:
            self._jobs.attempt(self.adapt, Path(table))

    def _ask_results(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of results"):
            self.add_results(Path(folder))

    def _ask_name(self) -> None:
        name, accepted = QInputDialog.getText(self, "Rename", "The model's name:", text=self._session.model)
        if accepted:
            self._jobs.attempt(self.rename, name)

    def _ask_delete(self) -> None:
        question = f"Delete {self._session.model} and its results for good? Labels and reviews are kept."
        box = QMessageBox(QMessageBox.Icon.Question, "Delete", question, parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setStandardButtons(QMessageBox.StandardButton.Yes | QMessageBox.StandardButton.No)
        box.setDefaultButton(QMessageBox.StandardButton.No)
        if box.exec() == QMessageBox.StandardButton.Yes:
            self._jobs.attempt(self.delete)

    def _reveal(self) -> None:
        reveal(self._session.library.model_folder(self._session.require_model()))

    def _refresh(self) -> None:
        self.combo.clear()
        library = self._session.library
        for at, name in enumerate(library.result_names):
            try:
                _, trained_on, details = about_model(library.model_folder(name))
            except InputError as error:
                trained_on = "results only"
                details = explain(error)
            self.combo.addItem(f"{name} · {trained_on}", name)
            self.combo.setItemData(at, tip(f"{name}\n{details}"), Qt.ItemDataRole.ToolTipRole)
        self.combo.setCurrentIndex(self.combo.findData(self._session.model))
        self.combo.setToolTip(
            self.combo.currentData(Qt.ItemDataRole.ToolTipRole) or tip("The study's models.")
        )
        self.combo.view().setMinimumWidth(min(self.combo.view().sizeHintForColumn(0) + 20, 600))
        self._checked(0)
        self._check_folds()

    def _check_folds(self) -> None:
        if self._session.study and (results := self._session.results) is not None:
            self._check.run(lambda _: results.training(results.own_model or "").split_patients, self._checked)
        else:
            self._check.cancel()

    def _checked(self, split: int) -> None:
        self._session.folds_checked.emit(split)
        self.warning.setText(SPLIT.format(counted(split, "patient")) if split else "")
