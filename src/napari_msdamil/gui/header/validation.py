"""The windows that ask what to validate a model on, and that show how it did."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Any

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QTextBrowser,
    QWidget,
)

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import with_choices
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.roles import NONE, assign_role, headers_of, sources_of
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.evaluation.charts import read_charts
from napari_msdamil.evaluation.regressions.variables import clinical_headers
from napari_msdamil.gui.common.charts import ChartView
from napari_msdamil.gui.common.controls import (
    TICK_LIST_STYLE,
    Dialog,
    Text,
    button,
    combo,
    counted,
    reveal,
    row,
    tip,
)
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.cases.training import TrainingFolds
from napari_msdamil.storage.models.facts import opened_facts
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.evaluate.folder import Evaluation, cohort_name

ABOUT = "Score {} as it is on labelled slides of new patients. Slides from a table do not join the study."
ROLES = ("label", "event", "patient", "site")
LONGEST_ERROR = 500
MOST_PLOTS = 4


class ValidateDialog(Dialog):
    """It stays open while the work runs, so that a refusal can be put right. `done_with` gets the result."""

    def __init__(self, session: Session, done_with: Callable[[Evaluation], None], parent: QWidget) -> None:
        super().__init__(parent, "Validate", [session.cohort_opened])
        self._session = session
        self._study = session.library
        self._model = session.require_model()
        self._done_with = done_with
        with opened_facts(self._study.model_folder(self._model)) as facts:
            self._task = facts.read_task()
            self._training = TrainingFolds(facts.training, self._study.records.values())
            self._imports = is_imported(facts.encoder["name"])
        self._importing = session.importing if self._imports else {}
        self._cases: list[Case] = []
        self._chosen: dict[str, str] = {}
        self.name = ""
        self.cohort = Text("No slides are chosen yet.")
        self.study_button = button(
            "The study's new slides",
            "Those of patients outside the training cohort. The table's selection or filter narrows them.",
            self.use_study,
        )
        self.table_button = button(
            "A table of slides…", "Its rows name the slides, their labels and patients.", self._ask_table
        )
        self.clinical_button = button(
            "Join a clinical table…", "A table with a row for each patient.", self._ask_clinical
        )
        self.features_button = button(
            "Features…", "The folder of the new slides' features.", self._ask_features
        )
        roles = [role for role in ROLES if role != "event" or self._task.name == "survival"]
        self.roles = {role: combo(f"The column that has each slide's {role}.") for role in roles}
        self.one_slide = QCheckBox("Each slide is from a different, new patient")
        self.against = QListWidget(toolTip=tip("Numbers, and columns with a few categories."))
        self.against.setStyleSheet(TICK_LIST_STYLE)
        choice = row(self.study_button, self.table_button, self.clinical_button, self.features_button)
        form = QFormLayout(columns := QWidget())
        form.setContentsMargins(0, 0, 0, 0)
        for role, box in self.roles.items():
            box.setPlaceholderText("As the slides have it")
            form.addRow(role.title(), box)
        self.start_button = button("Validate", "The report is kept in the study.", self.start)
        self.jobs = JobPanel(choice, columns, self.one_slide, self.against, self.start_button)
        question = Text(
            "Does the model add anything to what the clinic knows? Tick the columns to test it against:"
        )
        parts = Text(ABOUT.format(self._model)), choice, self.cohort, columns, self.one_slide, question
        self.add(*parts, self.against, self.jobs, self.start_button)
        self.features_button.setVisible(self._imports)
        for role, box in self.roles.items():
            box.activated.connect(partial(self._choose, role))
        for each in (self.study_button, self.table_button, self.clinical_button, self.features_button):
            each.setAutoDefault(False)
        self.jobs.finished.connect(self._fit_error)
        self.finished.connect(self.jobs.cancel)
        self.study_button.setEnabled(bool(self._new_in_study()))
        self._show([])
        if self.study_button.isEnabled():
            self.use_study()
        self.resize(560, 440)

    def use_study(self) -> None:
        self.name = self._study.path.name
        self._chosen = {}
        self._show(self._new_in_study())

    def use_table(self, table: Path) -> None:
        def read(progress: Progress) -> list[Case]:
            cases = as_cases([table], progress=progress, need_slides=not self._imports)
            return [self._task.labelled(case) for case in cases]

        def shown(cases: list[Case]) -> None:
            self.name = cohort_name(table)
            self._chosen = {}
            self._show(cases)

        self.jobs.run(read, shown)

    def join_clinical(self, table: Path) -> None:
        def read(progress: Progress) -> list[Case]:
            cases = with_choices(self._cases, Choices(clinical=table), progress, ask=False)
            return cases if "label" in self._chosen else [self._task.labelled(case) for case in cases]

        self.jobs.run(read, self._show)

    def start(self) -> None:
        options: dict[str, Any] = {"name": self.name, "against": self._ticked(), **self._chosen}
        options["one_slide_per_patient"] = self.one_slide.isChecked()
        self.jobs.run(
            partial(_validate, self._study, self._model, self._cases, options | self._importing), self._done
        )

    def _new_in_study(self) -> list[Case]:
        """Return those among the table's chosen rows, or else all."""
        cases = self._study.reviewed(map(self._task.labelled, self._study.cases))
        new = [case for case in cases if case.label is not None and not self._training.folds_of(case)]
        chosen = {case.key for case in self._session.chosen_cases()}
        return [case for case in new if case.key in chosen] or new

    def _show(self, cases: list[Case]) -> None:
        self._cases = cases
        labelled = [case for case in cases if case.label is not None]
        if cases:
            patients = counted(len(set(map(patient_key, labelled))), "patient")
            self.cohort.setText(
                f"{self.name}: {counted(len(cases), 'slide')}, {len(labelled):,} with a label, of {patients}."
            )
        for role, box in self.roles.items():
            box.clear()
            box.addItem(NONE, NONE)
            box.setCurrentIndex(0)
            for header in headers_of(cases):
                box.addItem(header, header)
            if len(sources := sources_of(cases, role)) == 1:
                box.setCurrentIndex(box.findData(sources[0]))
            elif any(getattr(case, role) is not None for case in cases):
                box.setCurrentIndex(-1)
        ticked = self._ticked()
        self.against.clear()
        for header in clinical_headers(labelled):
            item = QListWidgetItem(header, self.against)
            item.setCheckState(Qt.CheckState.Checked if header in ticked else Qt.CheckState.Unchecked)
        self.one_slide.setVisible(not all(case.patient for case in labelled))
        self.clinical_button.setEnabled(bool(cases))
        self.start_button.setEnabled(bool(labelled))

    def _ticked(self) -> list[str]:
        items = map(self.against.item, range(self.against.count()))
        return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]

    def _choose(self, role: str, _: int) -> None:
        def assign() -> None:
            header = self.roles[role].currentData()
            self._cases = assign_role(self._cases, role, header)
            self._chosen[role] = header

        self.jobs.say("")
        self.jobs.attempt(assign)
        self._fit_error()
        self._show(self._cases)

    def _ask_table(self) -> None:
        if table := QFileDialog.getOpenFileName(self, "A table of new labelled slides")[0]:
            self.use_table(Path(table))

    def _ask_clinical(self) -> None:
        if table := QFileDialog.getOpenFileName(self, "A table with a row for each patient")[0]:
            self.join_clinical(Path(table))

    def _ask_features(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder of the new slides' features"):
            self._importing["features"] = [folder]
            self.jobs.say(f"The features are in {folder}")

    def _fit_error(self) -> None:
        """A name to a line would make the window higher than the screen."""
        text = self.jobs.error.text().replace(":\n  ", ": ").replace("\n  ", ", ")
        self.jobs.error.setText(shorten(text, LONGEST_ERROR, placeholder=" …"))

    def _done(self, validation: Evaluation) -> None:
        self._done_with(validation)
        QTimer.singleShot(0, self.accept)


def _validate(
    study: Study, model: str, cases: list[Case], options: dict[str, Any], progress: Progress
) -> Evaluation:
    load_torch(progress)
    study.require_writable()
    return msd.validate(study.model(model), cases, study.new_evaluation(), progress=progress, **options)


class ValidationSummary(Dialog):
    """The report's main tables. `export` starts the export for a paper."""

    def __init__(self, validation: Evaluation, export: Callable[[], None], parent: QWidget) -> None:
        super().__init__(parent, f"Validation on {validation.metrics['validation']['name']}")
        self.report = validation.report
        self.text = QTextBrowser(openLinks=False)
        self.text.setHtml(validation._repr_html_())
        self.plots = ChartView("How the model did on the new patients.", 190)
        self.plots.show_charts(read_charts(validation.metrics["validation"]["charts"])[:MOST_PLOTS])
        self.jobs = JobPanel()
        about = "It also has each site and the worst errors."
        report = button("Open the report", about, partial(self.jobs.attempt, reveal, self.report))
        self.export_button = button("Export for a paper…", "Methods, tables and figures.", export)
        self.add(self.plots, self.text, self.jobs, row(report, self.export_button))
        self.resize(820, 660)
