"""`ResultsFolder`: the owner of a folder of results. Its tables are views of what it holds."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cache, lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, NewerFormat, SlideError
from napari_msdamil.core.files import PathLike, recover, with_retries, write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.core.temporary import remove
from napari_msdamil.core.untrusted import read_json
from napari_msdamil.methods.tasks import Task
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.slides.identity import LENGTH, file_state
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.legacy import listed_failures
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.storage.cases.tables import as_chosen
from napari_msdamil.storage.cases.training import TrainingFolds
from napari_msdamil.storage.layout import MODEL_FILE, MODELS, RESULTS, is_study
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.results.agreement import load_agreements
from napari_msdamil.storage.results.entry import WAITING, Entry, patient_table, prediction_table, with_reviews
from napari_msdamil.storage.results.failures import failure_of, failures_in, note_failure
from napari_msdamil.storage.results.result import (
    SUFFIX,
    Result,
    is_result,
    load_result,
    load_scores,
    result_keys,
    results_in,
)
from napari_msdamil.storage.results.tables import OK, PATIENTS, PREDICTIONS, model_name, write_table

TRAINING = "training"
KEPT = ("fold", "known_as")


class ResultsFolder:
    """`cohort` has the cases, reviews and tissue corrections: the study's, or else this folder's own.

    Iterating gives `entries`. It is a path too, so it can be given wherever a folder of results is asked for.
    """

    def __init__(self, path: PathLike, cohort: CaseFolder | None = None) -> None:
        self.path = Path(path).resolve()
        if is_study(self.path):
            raise InputError(f"{path} is a study. Name one model's results, in its folder {RESULTS}.")
        self.cohort = cohort or cases_in(self.path)
        self._training: tuple[str, Mapping[str, Record], TrainingFolds] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)

    def __fspath__(self) -> str:
        return str(self.path)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries())

    def __len__(self) -> int:
        return len(self.cohort.cases)

    def path_of(self, case: Case) -> Path:
        """Return where the result of one of `cohort.cases` lies, or will."""
        return self.path / f"{case.key}{SUFFIX}"

    def entries(self, progress: Progress | None = None) -> list[Entry]:
        """Return each case with its score, its review and its agreement with IHC. No map is read."""
        progress = progress or Progress()
        if not self.path.is_dir() and self.cohort.path == self.path:
            raise InputError(f"{self.path}: there is no such folder of results.")
        records = self.cohort.records
        cases = [record.case for record in records.values() if record.listed]
        present = set(result_keys(self.path))
        cases += [Case(self.path / f"{key}{SUFFIX}", key=key) for key in sorted(present - records.keys())]
        failures = self.failures()
        score = partial(self._score, own=self.own_model, training=cache(self.training))
        progress.start("Reading results", len(cases))
        entries = []
        figures: dict[str, dict[str, Any]] = {}
        for case in cases:
            entry = score(case, case.key in present, failures.get(case.key))
            if result := entry.result:  # one copy of a model's figures serves all its results
                result.held_out = figures.setdefault(result.model, result.held_out)
            entries.append(with_reviews(entry, records.get(case.key)))
            progress.advance()
        return entries

    def entry(self, case: Case) -> Entry:
        """Return one case's entry as it is on disk now."""
        recover(path := self.path_of(case))
        entry = self._score(case, path.exists(), self.failure_of(case), self.own_model, self.training)
        return with_reviews(entry, self.cohort.records.get(case.key))

    def load(self, case: Case) -> Result:
        """Return the case's result with its maps. It opens the slide where the case now has it."""
        result = _placed(load_result(self.path_of(case)), case)
        return self.training(result.model).checked(result, case)

    def training(self, model: str) -> TrainingFolds:
        """Return how the cases stand to the model with this fingerprint."""
        records = self.cohort.records
        if self._training is None or self._training[0] != model or self._training[1] is not records:
            facts = self._model_facts()
            if facts.get("fingerprint") != model:
                facts = _training_in(self.path / TRAINING / f"{digest(model)}.json")
            self._training = model, records, TrainingFolds(facts.get("training", {}), records.values())
        return self._training[2]

    @property
    def own_model(self) -> str | None:
        """In a study, the fingerprint of the model of the same name. Only its results count."""
        return self._model_facts().get("fingerprint")

    def prepare_for(self, model: str, training: Mapping[str, Mapping[str, Any]]) -> None:
        """Keep a model's folds beside its results, by which they are checked when patient IDs change."""
        if not (path := self.path / TRAINING / f"{digest(model)}.json").exists():
            folds = {
                slide: {name: item[name] for name in KEPT if name in item} for slide, item in training.items()
            }
            write_file(path, json.dumps({"training": folds}))
            self._training = None

    def set_others_aside(self, model: str, progress: Progress) -> None:
        """In a study, move aside the results of an earlier model that had this one's folder."""
        if (own := self.own_model) is None:
            return
        if own != model:
            raise InputError(f"{self.path} is for the study's model of that name. Choose another folder.")
        if self.models() - {own}:
            names = (self.path.with_name(f"{self.path.name}-earlier-{number}") for number in count(1))
            (aside := next(each for each in names if not each.exists())).mkdir()
            others = [each for each in results_in(self.path) if _model_of(each) not in ("", own)]
            for each in filter(Path.exists, (self.path / PREDICTIONS, self.path / PATIENTS, *others)):
                with_retries(each.rename, aside / each.name)
            if (self.path / TRAINING).is_dir():
                shutil.copytree(self.path / TRAINING, aside / TRAINING)
            progress.emit(Note(f"The results of an earlier model of this name are now in {aside}."))

    def models(self) -> set[str]:
        """Return the fingerprints of the models whose results are here."""
        return set(map(_model_of, results_in(self.path))) - {""}

    def failure_of(self, case: Case) -> str | None:
        return self.failures().get(case.key) if self.cohort.is_format_1 else failure_of(self.path, case.key)

    def failures(self) -> dict[str, str]:
        """Return, by key, why the last run gave cases no result."""
        if self.cohort.is_format_1:
            return listed_failures(self.path, self.cohort.cases)
        return failures_in(self.path)

    def table(self, task: Task | None = None) -> pd.DataFrame:
        """Return the rows of predictions.csv: one for each case that has a score, or a reason for none."""
        return prediction_table(self._attempted(), task)

    def patients(self, task: Task | None = None) -> pd.DataFrame:
        """Return the rows of patients.csv: those of `table`, taken together by the model's patient rule."""
        return patient_table(self._attempted(), task)

    def holds_others(self, model: str, task: Task) -> bool:
        """Whether it has another model's results or predictions.csv, or a table that is not all ours."""
        if self.models() - {model}:
            return True
        with suppress(ValueError, KeyError):
            if (self.path / PATIENTS).exists():
                header = pd.read_csv(self.path / PATIENTS, nrows=0).columns
                if "scored" not in header or set(header) - set(self.patients(task).columns):
                    return True
            if not (self.path / PREDICTIONS).exists():
                return False
            rows = pd.read_csv(self.path / PREDICTIONS, dtype=str, keep_default_na=False)
            added = set(rows.columns) - set(self.table(task).columns)
            return bool(added or set(rows["model"]) - {"", model_name(model)})
        return True

    def writing(self, progress: Progress | None = None) -> AbstractContextManager[None]:
        """A run does its checks and its writes within this block, while any other run waits."""
        return sole_writer(self.path, progress or Progress())

    def add(self, cases: Iterable[Case], progress: Progress | None = None) -> list[Case]:
        """Return the cases that a run works on. Those that are not from `cohort` are added to it."""
        self.path.mkdir(parents=True, exist_ok=True)
        cases = list(cases)
        others = [case for case in cases if not self.cohort.gave(case)]
        if others and self.cohort.path != self.path:  # a run does not change what a study predicts
            others = as_chosen(others, self.cohort.cases, always=True)
        added = iter(self.cohort.add(others, progress))
        own = iter(self.cohort.current([case for case in cases if self.cohort.gave(case)], progress))
        return [next(own if self.cohort.gave(case) else added) for case in cases]

    def earlier(self, case: Case, *, overwrite: bool = False) -> Result | None:
        """Return the result that a run would replace.

        A damaged one counts as none. One of a later release, or past recognition, needs `overwrite`.
        """
        try:
            return _placed(load_result(self.path_of(case)), case)
        except InputError as error:
            if isinstance(error, NewerFormat) and not overwrite:
                raise SlideError(str(error)) from error
            if overwrite and not is_result(self.path_of(case)):
                remove(self.path_of(case))
            return None

    def save(self, case: Case, result: Result) -> Path:
        """Store the result of one of `cohort.cases` in place of any earlier one. Its alignments stay."""
        correction = Correction(self.cohort.corrections, result.fingerprint)
        if result.corrected_tissue and not correction.time:  # it was made elsewhere
            correction.write(result.corrected_tissue)
        result.save(path := self.path_of(case), overwrite=True)
        note_failure(self.path, case.key, None)
        return path

    def note(self, case: Case, failure: Failure | None) -> None:
        """Say how a run ended for the case. After a failure, no earlier score is shown or exported."""
        note_failure(self.path, case.key, failure.reason if failure else None)

    def write_predictions(self, model: str = "", task: Task | None = None) -> None:
        """Write both tables. `model` and `task` are the run's, which the rows without a score cannot tell."""
        entries = self._attempted()
        rows = prediction_table(entries, task)
        write_table(rows.fillna({"model": model_name(model)}) if model else rows, self.path / PREDICTIONS)
        write_table(patient_table(entries, task), self.path / PATIENTS)

    def _attempted(self) -> list[Entry]:
        return [each for each in self.entries() if each.status != WAITING]

    def _model_facts(self) -> dict[str, Any]:
        in_study = self.cohort.path != self.path
        return _training_in(self.cohort.path / MODELS / self.path.name / MODEL_FILE) if in_study else {}

    def _score(
        self,
        case: Case,
        is_present: bool,
        failure: str | None,
        own: str | None,
        training: Callable[[str], TrainingFolds],
    ) -> Entry:
        """A result from segmenting alone counts as none, as does that of another image or model."""
        folder = self.path_of(case)
        if failure or not is_present:
            return Entry(case, folder, status=failure or WAITING)
        try:
            result = _placed(load_scores(folder, follow=False), case)
        except InputError as error:
            return Entry(case, folder, status=str(error))
        images = {each for each in (case.fingerprint, result.fingerprint) if len(each) == LENGTH}
        if len(images) > 1 or own not in (None, result.model) or not result.probabilities:
            return Entry(case, folder)
        result = training(result.model).checked(result, case)
        return Entry(result.task.labelled(case), folder, result, OK, ihc=load_agreements(folder))


def _model_of(result: Path) -> str:
    with suppress(InputError):
        return load_scores(result, follow=False).model
    return ""


def _training_in(path: Path) -> dict[str, Any]:
    return _read_training(path, file_state(path))


@lru_cache(maxsize=8)
def _read_training(path: Path, state: str) -> dict[str, Any]:
    """Return the `training` and any `fingerprint` in a file. A model's damage is reported when it is used."""
    with suppress(OSError, ValueError):
        return {name: each for name, each in read_json(path).items() if name in ("training", "fingerprint")}
    return {}


def _placed(result: Result, case: Case) -> Result:
    if result.fingerprint == case.fingerprint:
        result.slide = str(case.slide)
    result.corrections = case.corrections
    return result
