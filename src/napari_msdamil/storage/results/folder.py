"""`ResultsFolder`: the owner of a folder of results. Its tables are views of what it holds."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.drafts import remove
from napari_msdamil.core.errors import Failure, InputError, NewerFormat, SlideError
from napari_msdamil.core.files import PathLike, recover
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.tasks import Task
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.migration import listed_failures
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.storage.layout import RESULTS, is_study
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.results.agreement import load_agreements
from napari_msdamil.storage.results.entry import WAITING, Entry, patient_table, prediction_table
from napari_msdamil.storage.results.failures import failure_of, failures_in, note_failure
from napari_msdamil.storage.results.result import (
    SUFFIX,
    Result,
    is_result,
    load_result,
    load_scores,
    result_keys,
)
from napari_msdamil.storage.results.tables import OK, PATIENTS, PREDICTIONS, model_name, write_table


class ResultsFolder:
    """`cohort` has the cases, reviews and tissue corrections: the study's, or else this folder's own.

    Iterating gives `entries`. It is a path too, so it can be given wherever a folder of results is asked for.
    """

    def __init__(self, path: PathLike, cohort: CaseFolder | None = None) -> None:
        self.path = Path(path).resolve()
        if is_study(self.path):
            raise InputError(f"{path} is a study. Name one model's results, in its folder {RESULTS}.")
        self.cohort = cohort or cases_in(self.path)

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
        reviews = self.cohort.reviews
        return [
            replace(entry, review=reviews[key].about(entry.case))
            if (key := entry.case.fingerprint) in reviews
            else entry
            for entry in self._scores(progress or Progress())
        ]

    def entry(self, case: Case) -> Entry:
        """Return one case's entry as it is on disk now."""
        recover(self.path_of(case))
        entry = self._score(case, self.path_of(case).exists(), self.failure_of(case))
        review = self.cohort.review(entry.case) if case.fingerprint else None
        return replace(entry, review=review if review and review.time else None)

    def load(self, case: Case) -> Result:
        """Return the case's result with its maps. It opens the slide where the case now has it."""
        return _placed(load_result(self.path_of(case)), case)

    def models(self) -> set[str]:
        """Return the fingerprints of the models whose results are here."""
        models = set()
        for key in result_keys(self.path):
            with suppress(InputError):
                models.add(load_scores(self.path / f"{key}{SUFFIX}", follow=False).model)
        return models - {""}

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
        """Record the cases, and return them as they are then known: see `CaseFolder.add`."""
        self.path.mkdir(parents=True, exist_ok=True)
        return self.cohort.add(cases, progress)

    def earlier(self, case: Case, *, overwrite: bool = False) -> Result | None:
        """Return the result that a run would replace.

        A damaged one counts as none. One of a later release, or past recognition, needs `overwrite`.
        """
        try:
            return self.load(case)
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
        return [each for each in self._scores(Progress()) if each.status != WAITING]

    def _scores(self, progress: Progress) -> list[Entry]:
        if not self.path.is_dir() and self.cohort.path == self.path:
            raise InputError(f"{self.path}: there is no such folder of results.")
        records = self.cohort.records
        cases = [record.case for record in records if record.listed]
        present = set(result_keys(self.path))
        unknown = sorted(present - {record.case.key for record in records})
        cases += [Case(self.path / f"{key}{SUFFIX}", key=key) for key in unknown]
        failures = self.failures()
        progress.start("Reading results", len(cases))
        entries = []
        figures: dict[str, dict[str, Any]] = {}
        for case in cases:
            entries.append(self._score(case, case.key in present, failures.get(case.key)))
            if result := entries[-1].result:  # one copy of a model's figures serves all its results
                result.held_out = figures.setdefault(result.model, result.held_out)
            progress.advance()
        return entries

    def _score(self, case: Case, is_present: bool, failure: str | None) -> Entry:
        """A result from segmenting alone counts as none, as does that of a file that was replaced."""
        folder = self.path_of(case)
        if failure or not is_present:
            return Entry(case, folder, status=failure or WAITING)
        try:
            result = _placed(load_scores(folder, follow=False), case)
        except InputError as error:
            return Entry(case, folder, status=str(error))
        is_stale = case.fingerprint not in ("", result.fingerprint) and not is_former(case.fingerprint)
        if is_stale or not result.probabilities:
            return Entry(case, folder)
        return Entry(result.task.labelled(case), folder, result, OK, ihc=load_agreements(folder))


def _placed(result: Result, case: Case) -> Result:
    if result.fingerprint == case.fingerprint:
        result.slide = str(case.slide)
    result.corrections = case.corrections
    return result
