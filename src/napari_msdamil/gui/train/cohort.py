"""The Train tab's ways to add cases, and its count of the chosen ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import isfinite
from statistics import median

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import gather
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.plots.lines import histogram
from napari_msdamil.gui.common.charts import ChartView
from napari_msdamil.gui.common.controls import Text, counted, menu_button, stack
from napari_msdamil.gui.common.library import dated
from napari_msdamil.gui.common.sources import slide_sources
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.train.columns import ColumnsPanel
from napari_msdamil.storage.cases.tables import as_chosen
from napari_msdamil.storage.study import open_study

MOST_CLASSES_LISTED = 8


class CohortPanel(QWidget):
    """`changed` fires when the `chosen` cases do."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.chosen: list[Case] = []
        self.needs_slides: Callable[[], bool] = lambda: True
        self.counts = Text()
        sources = slide_sources(self, self.add) | {"The open slides": self._add_loose}
        self.add_button = menu_button("Add slides", "A folder's subfolders become the labels.", sources)
        self.jobs: JobPanel = JobPanel(self.add_button)
        self.columns = ColumnsPanel(session, self.jobs)
        self.histogram = ChartView("How many slides have each value.", 100)
        self.jobs.locked.append(self.columns)
        stack(self, self.add_button, self.columns, self.histogram, self.counts, self.jobs)
        for signal in (session.cases_changed, session.selection_changed):
            signal.connect(self._count)
        session.entry_changed.connect(self._follow_reviews, max_args=0)

    def require(self) -> list[Case]:
        """Return the chosen cases as they are stored now."""
        if not self._session.cases:
            raise InputError("Add slides first.")
        self.columns.require_answers()
        self._session.cohort.follow_files(by_size=True)
        return self._session.require_chosen()

    def add(self, paths: Sequence[PathLike]) -> None:
        """Add slides, folders of slides and cohort tables."""
        need_slides = self.needs_slides()
        self.load(lambda progress: gather(paths, progress=progress, need_slides=need_slides))

    def load(self, find: Callable[[Progress], list[Case]]) -> None:
        """The cases are found first, so that a table that cannot be read starts no study."""
        self.jobs.run(find, self._store)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._count()  # for the labels that were corrected meanwhile

    def _follow_reviews(self) -> None:
        if self.isVisible():
            self._count()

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

    def _count(self) -> None:
        try:
            self.chosen = self._session.chosen_cases()
        except InputError as error:  # a damaged file of edits
            self.chosen = []
            self.jobs.error.setText(explain(error))
        is_filtered_out = not (self.chosen or self.jobs.error.text()) and self._session.cases
        self.counts.setText("" if is_filtered_out else count_classes(self.chosen))
        values = measurements(self.chosen)
        self.histogram.show_charts([Chart("", "", "Slides", [histogram(values)])] if values else [])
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
        lines.append(f"Left out, without a label: {slides[None]:,}. Type them in the table.")
    if unknown := sum(1 for case in cases if case.label and not case.patient):
        lines.append(f"Without a patient: {unknown:,}")
    if corrected := sum(case.corrected for case in cases):
        lines.append(f"With {counted(corrected, 'label')} as corrected in Review.")
    return "\n".join(lines)
