"""The Train tab's table of cases, and the ways to fill, edit and save it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from pathlib import Path
from statistics import median

from qtpy.QtCore import QModelIndex, Signal
from qtpy.QtWidgets import QFileDialog, QHeaderView, QInputDialog, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import gather
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, counted, menu_button, row, stack
from napari_msdamil.gui.common.history import HistoryDialog
from napari_msdamil.gui.common.library import dated
from napari_msdamil.gui.common.sources import TABLE_FILES, slide_sources
from napari_msdamil.gui.common.table import TableView
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.train.case_model import EDITABLE, TITLES, CaseModel
from napari_msdamil.gui.train.columns import ColumnsPanel
from napari_msdamil.gui.train.histogram import Histogram
from napari_msdamil.gui.train.saving import save_table
from napari_msdamil.storage.cases.tables import as_chosen
from napari_msdamil.storage.study import open_study

MOST_CLASSES_LISTED = 8


class CohortPanel(QWidget):
    """`changed` fires when the `chosen` cases do, and `regions_wanted` to draw on the slide on screen."""

    changed = Signal()
    regions_wanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.model = CaseModel(session)
        self.needs_slides: Callable[[], bool] = lambda: True
        self.counts = Text()
        self.table = TableView(
            self.model,
            "Double-click a cell to edit it, or a slide to open it. Select several to train on those alone.",
            (90, 80, 60, 40, 48, 34),
        )
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        sources = slide_sources(self, self.add) | {"The open slides": self._add_loose}
        edits = {f"Set {TITLES[field][0].lower()}…": partial(self._fill, field) for field in EDITABLE} | {
            "Open the slide": self._show_slide,
            "Draw regions": lambda: self._show_slide() and self.regions_wanted.emit(),
            "Clear regions": lambda: self.jobs.attempt(
                partial(self.model.put, self.selected_rows(), roi=None)
            ),
            "History…": self._show_history,
            "Remove": lambda: self.jobs.attempt(self.model.remove, self.selected_rows()),
        }
        self.add_button = menu_button("Add slides", "A folder's subfolders become the labels.", sources)
        self.edit_button = menu_button("Selected rows", "Change all the selected rows at once.", edits)
        self.save_button = button(
            "Save table…", "Write all rows, with all their columns, as a table.", self._save
        )
        self.jobs: JobPanel = JobPanel(self.add_button)
        self.columns = ColumnsPanel(session, self.jobs)
        self.histogram = Histogram()
        self.jobs.locked.append(self.columns)
        stack(
            self,
            row(self.add_button, self.edit_button, self.save_button),
            self.table,
            self.columns,
            self.histogram,
            self.counts,
            self.jobs,
        )
        self.model.refused.connect(self.jobs.error.setText)
        self.model.stated_mpp.arrived.connect(self.table.viewport().update)
        self.table.doubleClicked.connect(self._double_clicked)
        self.table.selectionModel().selectionChanged.connect(self._update)
        self.model.modelReset.connect(self._update)
        self.model.dataChanged.connect(self._update)
        session.entry_changed.connect(self._follow_reviews, max_args=0)
        self._update()

    def selected_rows(self) -> list[int]:
        ranges = self.table.selectionModel().selection()
        return sorted({index for each in ranges for index in range(each.top(), each.bottom() + 1)})

    def chosen(self) -> list[Case]:
        """Return the selected rows, or all. A single row is selected by editing it, or by looking at it."""
        rows = self.selected_rows()
        return [self.model.rows[index] for index in rows] if len(rows) > 1 else list(self.model.rows)

    def require(self) -> list[Case]:
        """Return the chosen cases as they are stored now, in the same order however the table is sorted."""
        if not self.model.rows:
            raise InputError("Add slides first.")
        self.columns.require_answers()
        keys = {case.key for case in self.chosen()}
        self._session.cohort.follow_files(quick=True)
        return [case for case in self._session.cohort.corrected_cases if case.key in keys]

    def add(self, paths: Sequence[PathLike]) -> None:
        """Add slides, folders of slides and cohort tables."""
        need_slides = self.needs_slides()
        self.load(lambda progress: gather(paths, progress=progress, need_slides=need_slides))

    def load(self, find: Callable[[Progress], list[Case]]) -> None:
        """The cases are found first, so that a table that cannot be read starts no study."""
        self.jobs.run(find, self._store)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self.model.reload()  # for the labels that were corrected meanwhile

    def _follow_reviews(self) -> None:
        if self.isVisible():
            self.model.reload()

    def _store(self, cases: list[Case]) -> None:
        """A cohort gets a study of its own, apart from the slides that were opened one by one."""
        notes = self.jobs.message.text()
        earlier: list[Case] = []
        if is_new := self._session.cohort is self._session.default:
            places = {case.slide.resolve() for case in cases}
            earlier = [case for case in self._session.cases if case.slide in places]
            self._session.open(open_study(dated(self._session.default.path / "studies", "study")))
        cohort = self._session.cohort
        cases = as_chosen(cases, cohort.cases, always=True)

        def add(progress: Progress) -> None:
            cohort.add(earlier, progress)
            cohort.add(cases, progress)

        self.jobs.run(add, lambda _: self._session.cases_edited())
        self.jobs.say(notes)
        if is_new:
            self.jobs.note("A new study now keeps your work. To find it, choose Study > Show its folder.")

    def _add_loose(self) -> None:
        if cases := [each.case for each in self._session.loose.values()]:
            self._store(cases)
        else:
            self.jobs.say("No other slide is open.")

    def _show_history(self) -> None:
        HistoryDialog(self._session, self.model.rows[self.selected_rows()[0]], self).show()

    def _fill(self, field: str) -> None:
        rows = self.selected_rows()
        text, accepted = QInputDialog.getText(self, TITLES[field][0], f"For the {len(rows)} selected rows:")
        if accepted:
            self.model.enter(rows, field, text)

    def _save(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the table", "cohort.csv", TABLE_FILES)[0]:
            cases = self._session.cases
            self.jobs.run(lambda _: save_table(cases, Path(path)), self._saved)

    def _saved(self, path: Path) -> None:
        self.jobs.say(f"Saved {path}")
        if any(case.corrected for case in self.model.rows):
            self.jobs.note("It has the labels as they were given. Export in Review lists the corrections.")

    def _double_clicked(self, index: QModelIndex) -> None:
        if index.column() == 0:
            self._show_slide()

    def _show_slide(self) -> bool:
        key = self.model.rows[self.selected_rows()[0]].key
        case = next(case for case in self._session.cases if case.key == key)
        return self.jobs.attempt(self._session.show_case, case)

    def _update(self) -> None:
        self.edit_button.setEnabled(self.table.selectionModel().hasSelection())
        self.save_button.setEnabled(bool(self.model.rows))
        self.counts.setText(count_classes(chosen := self.chosen()))
        self.histogram.plot(measurements(chosen))
        self.changed.emit()


def measurements(cases: Sequence[Case]) -> list[float]:
    """Return the labels as numbers, if most are numbers and they are too many to list as classes."""
    labels = Counter(case.label for case in cases if case.label)
    numbers = {label: value for label in labels if (value := number(label)) is not None and isfinite(value)}
    if len(labels) <= MOST_CLASSES_LISTED or len(numbers) <= len(labels) / 2:
        return []
    return [value for label, value in numbers.items() for _ in range(labels[label])]


def count_classes(cases: Sequence[Case]) -> str:
    if not cases:
        return "Add slides, each with a label and a patient. Or try File > Open Sample > MS-DA-MIL."
    slides = Counter(case.label for case in cases)
    patients = patients_per_class(cases)
    lines = [
        f"{name}: {counted(slides[name], 'slide')} of {counted(n, 'patient')}" for name, n in patients.items()
    ]
    if len(lines) > MOST_CLASSES_LISTED:
        lines = [f"{len(lines):,} classes"]
    if values := measurements(cases):
        lines = [f"{counted(len(values), 'slide')} with a number. The median is {median(values):g}."]
        if others := len(cases) - slides[None] - len(values):
            lines.append(f"With text that is no number: {others:,}")
    if slides[None]:
        lines.append(f"Left out, without a label: {slides[None]:,}. Double-click a cell to type.")
    if unknown := sum(1 for case in cases if case.label and not case.patient):
        lines.append(f"Without a patient: {unknown:,}")
    if corrected := sum(case.corrected for case in cases):
        lines.append(f"With {counted(corrected, 'label')} as corrected in Review.")
    return "\n".join(lines)
