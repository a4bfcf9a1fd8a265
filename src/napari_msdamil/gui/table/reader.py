"""`TableReader`: keeps the session's table up to date in the background, while a watcher is on view."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from time import monotonic

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.masks import stored_areas
from napari_msdamil.storage.results.entry import Entry, unscored_entries, with_reviews
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.study import Study
from napari_msdamil.storage.table.table import Answers, Areas, Table, read_answers, read_table

NO_MODEL = ""
OF_A_FOLDER = "model"
"""What the model of a plain folder of results is called."""
PAUSE_MS = 150
REST = 4
"""While results keep coming, it rests this many times as long as it took, to leave the work its core."""


class TableReader(QObject):
    """`arrived` carries each new `Table`. Answers are slow to read, so one with the last comes first."""

    arrived = Signal(object)

    def __init__(self, session: Session, parent: QWidget, failed: Callable[[str], object]) -> None:
        super().__init__(parent)
        self._session = session
        self.watchers: list[QWidget] = []
        self.answers: Answers = {}
        self._areas: Areas = {}
        self.has_answers = False
        """Whether `answers` were read since the last change of the cases or the models."""
        self._is_outdated = True
        self._started: float | None = None
        self._renewed: dict[tuple[str, str], Entry] = {}
        self._jobs = QuietJobs(parent, failed)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self.start)
        self._jobs.finished.connect(self._rest)
        session.cohort_opened.connect(self._forget)
        session.cases_changed.connect(self.reload)
        session.model_changed.connect(self.reload)
        session.entry_changed.connect(self._renew)

    @property
    def busy(self) -> bool:
        return self._jobs.busy or (self._is_outdated and self._is_wanted)

    @property
    def _is_wanted(self) -> bool:
        return any(each.isVisible() for each in self.watchers)

    @property
    def model(self) -> str:
        """The chosen model's name among the `answers`."""
        return (self._session.model or NO_MODEL) if self._session.study else OF_A_FOLDER

    def entry(self, case: Case) -> Entry:
        """Return the chosen model's entry as it was last read."""
        return self.entries([case])[0]

    def entries(self, cases: Iterable[Case]) -> list[Entry]:
        known = self.answers.get(self.model, {})
        return [known.get(case.key) or Entry(case, Path(case.key)) for case in cases]

    def read_entry(self, case: Case) -> Entry:
        record = self._session.cohort.record(case)
        if (results := self._session.results) is not None:
            return results.entry(record.case)
        return with_reviews(Entry(record.case, Path(case.key)), record)

    def reload(self) -> None:
        self.has_answers = False
        self._is_outdated = True
        self._started = None
        self._jobs.cancel()
        self.start()

    def rebuild(self) -> None:
        """Read all but the answers again, soon."""
        self._is_outdated = True
        if not self._pause.isActive():
            self._pause.start(PAUSE_MS)

    def start(self) -> None:
        if self._jobs.busy or not (self._is_outdated and self._is_wanted):
            return
        self._is_outdated = False
        self._renewed = {}
        self._started = monotonic() if self.has_answers else None
        session = self._session
        job = partial(_read, session.cohort, self.model, self.answers, self._areas, self.has_answers)
        self._jobs.run(job, self._done, self._interim)

    def _rest(self) -> None:
        self._pause.start(round(1000 * REST * (monotonic() - self._started)) if self._started else 0)

    def _interim(self, event: object) -> None:
        if isinstance(event, Table):
            self.arrived.emit(event)

    def _done(self, read: tuple[Table, Areas]) -> None:
        table, self._areas = read
        self.answers = table.answers
        self.has_answers = True
        self._put(self._renewed)
        self.arrived.emit(table)

    def _forget(self) -> None:
        self.answers = {}
        self._areas = {}
        self.arrived.emit(Table([], {}, {}))

    def _renew(self, case: Case) -> None:
        entry = {(self.model, case.key): self.read_entry(case)}
        self._renewed |= entry
        self._put(entry)
        self.rebuild()

    def _put(self, entries: Mapping[tuple[str, str], Entry]) -> None:
        """The answers are replaced and never changed, since a worker may be reading them."""
        for (model, key), entry in entries.items():
            if model in self.answers:
                self.answers = {**self.answers, model: {**self.answers[model], key: entry}}


def _read(
    cohort: CaseFolder, model: str, answers: Answers, areas: Areas, is_current: bool, progress: Progress
) -> tuple[Table, Areas]:
    folders = (
        cohort.all_results if isinstance(cohort, Study) else {OF_A_FOLDER: ResultsFolder(cohort.path, cohort)}
    )
    if not is_current:
        if folders or areas:
            progress.emit(
                read_table(
                    cohort, folders, {name: answers[name] for name in folders if name in answers}, areas
                )
            )
        answers = read_answers(folders, progress) or {
            NO_MODEL: {each.case.key: each for each in unscored_entries(cohort)}
        }
        areas = stored_areas(cohort) if isinstance(cohort, Study) else {}
        for each in answers.get(model, {}).values():
            _ = each.wrong, each.error, each.is_disputed  # worked out here, to spare the GUI's thread
    return read_table(cohort, folders, answers, areas), areas
