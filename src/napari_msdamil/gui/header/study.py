"""The open study, and the menu that starts, opens and repairs one."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.controls import (
    WARNING_STYLE,
    Menu,
    Text,
    button,
    counted,
    menu_button,
    reveal,
    row,
    stack,
    tip,
)
from napari_msdamil.gui.common.folders import holds_results
from napari_msdamil.gui.common.library import about_model, recent
from napari_msdamil.gui.common.worker import JobPanel, QuietJobs
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.cases.history import Step
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.study import open_study

MOST_RECENT = 10
ABOUT = "A study is one folder that keeps your cases, models, results and reviews, as you make them."
READ_ONLY = "This study is read-only. You can look at it and export, but nothing that you change is saved."


class StudyChooser(QWidget):
    """`require_idle` raises while the window has work that belongs to the open study."""

    def __init__(self, session: Session, jobs: JobPanel, require_idle: Callable[[], None]) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self._require_idle = require_idle
        self.button = menu_button("", ABOUT, self._menu)
        self.missing = Text()
        self.locate_button = button("Locate slides…", "Choose a folder that holds them.", self._ask_locate)
        self._missing_row = row(self.missing, self.locate_button)
        self._missing_row.layout().setStretch(0, 1)
        self.read_only = Text(style=WARNING_STYLE)
        stack(self, row("Study", self.button, header=True), self.read_only, self._missing_row)
        self._missing_row.hide()
        self.search = QuietJobs(self, jobs.error.setText)
        session.cohort_opened.connect(self._describe)
        session.cases_changed.connect(self._look_for_missing)
        session.model_changed.connect(self._look_for_missing)
        self._describe()

    def open(self, folder: Path) -> None:
        """Open a study, or a plain folder of results."""
        self._require_idle()
        if is_study(folder):
            self._session.open(open_study(folder))
        elif holds_results(folder):
            self._session.open((results := ResultsFolder(folder)).cohort)
            self._choose_model_of(results)
        else:
            raise InputError(f"{folder} is neither a study nor a folder of results.")
        if self._session.cohort.is_format_1:
            self._jobs.run(self._session.cohort.migrate, lambda _: self._session.cases_edited())

    def start(self, folder: Path) -> None:
        self._require_idle()
        self._session.open(open_study(folder))

    def locate(self, folder: Path) -> None:
        self._jobs.run(partial(self._session.cohort.locate, folder), self._located)

    def _choose_model_of(self, results: ResultsFolder) -> None:
        library = self._session.library
        made_by = results.models()
        for name in library.models:
            with suppress(InputError):
                if about_model(library.model_folder(name))[0] in made_by:
                    return self._session.choose_model(name)

    def _menu(self) -> Menu:
        cohort = self._session.cohort
        attempt = self._jobs.attempt
        step = None if self._session.blind else cohort.last_step()
        return {
            "New study…": self._ask_new,
            "Open…": self._ask_open,
            "Recent": {
                str(each): partial(attempt, self.open, each) for each in recent("results")[:MOST_RECENT]
            },
            self._undo_title(step): step and partial(attempt, self._undo, step),
            "Locate slides…": self._ask_locate,
            "Show its folder": partial(attempt, reveal, cohort.path),
            "Close": None if cohort is self._session.default else partial(attempt, self._close),
        }

    def _undo_title(self, step: Step | None) -> str:
        if step is None:
            return "Undo"
        count = len(step.edits[-1].cases)
        slides = (
            counted(count, "slide") if count > 1 else self._session.cohort.records[step.key].case.slide.name
        )
        return self.fontMetrics().elidedText(
            f"Undo, in {slides}: {step.text}", Qt.TextElideMode.ElideRight, 500
        )

    def _undo(self, step: Step) -> None:
        self._session.cohort.undo(step, everywhere=True)
        self._session.catch_up()

    def _ask_new(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Name the new study's folder", "study")[0]:
            self._jobs.attempt(self.start, Path(name))

    def _ask_open(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a study or a folder of results"):
            self._jobs.attempt(self.open, Path(folder))

    def _ask_locate(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder that now holds the slides"):
            self.locate(Path(folder))

    def _close(self) -> None:
        self._require_idle()
        self._session.open(self._session.default)

    def _located(self, missing: list[Case]) -> None:
        self._session.open(self._session.cohort)
        if missing:
            self._jobs.say(
                f"Not in that folder: {missing[0].slide.name}" + " and others" * (len(missing) > 1)
            )

    def _describe(self) -> None:
        cohort = self._session.cohort
        name = "Default, in your data folder" if cohort is self._session.default else cohort.path.name
        name += " (results only)" * (not self._session.study)
        self.read_only.setText(READ_ONLY * cohort.is_read_only)
        self.button.setText(
            self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, 260).replace("&", "&&")
        )
        self.button.setToolTip(tip(f"{cohort.path}\n{ABOUT}"))

    def _look_for_missing(self) -> None:
        cohort = self._session.cohort
        self.search.run(lambda _: cohort.missing, self._show_missing)

    def _show_missing(self, missing: list[Case]) -> None:
        """In a study of imported features, a slide that was never there is not missed."""
        if "features" in self._session.importing:
            missing = [case for case in missing if case.fingerprint or case.features or case.ihc]
        self.missing.setText(f"Files are missing for {counted(len(missing), 'case')}.")
        self._missing_row.setVisible(bool(missing))
