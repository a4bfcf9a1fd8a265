"""`Table`: all that a study knows of each case, and of each patient."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.values import DIFFERS
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.table import sources
from napari_msdamil.storage.table.column import ANSWERS, AREAS, CASE, Column, series

Answers = Mapping[str, Mapping[str, Entry]]
"""By each model's name, each case's entry by its key."""
Areas = Mapping[str, sources.Cells]


class Table:
    """`rows` has the cases of each row: one, or a patient's. Their labels are as corrected in review."""

    def __init__(
        self, rows: Sequence[Sequence[Case]], columns: Mapping[str, Column], answers: Answers
    ) -> None:
        self.rows = rows
        self.columns = columns
        self.answers = answers

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: _plain(column.values) for name, column in self.columns.items()})

    def results(self, model: str, cases: Sequence[Case]) -> list[Result]:
        entries = (self.answers[model].get(case.key) for case in cases)
        return [entry.result for entry in entries if entry and entry.result]

    def only(self, rows: Sequence[int], names: Collection[str]) -> "Table":
        """Return the table of some rows and columns."""
        columns = {
            name: replace(column, values=column.values.iloc[list(rows)].reset_index(drop=True))
            for name, column in self.columns.items()
            if name in names
        }
        return Table([self.rows[row] for row in rows], columns, self.answers)

    @cached_property
    def by_patient(self) -> "Table":
        """A measurement is the mean of the patient's slides, and an answer follows its model's own rule."""
        slides = defaultdict(list)
        for (case,) in self.rows:
            slides[patient_key(case)].append(case)
        rows = list(slides.values())
        patients = pd.factorize(np.array([patient_key(case) for (case,) in self.rows], object))[0]
        models = {column.source for column in self.columns.values() if column.group == ANSWERS}
        answers = {
            model: [sources.answer_cells(own) if (own := self.results(model, row)) else {} for row in rows]
            for model in models
        }
        columns = {
            "patient": Column(CASE, "patient", series([row[0].patient or row[0].name for row in rows])),
            "slides": Column(CASE, "slides", series([*map(len, rows)])),
        }
        for name, column in self.columns.items():
            if column.group == ANSWERS and column.title != "failure":
                columns[name] = replace(
                    column, values=series([row.get(column.title) for row in answers[column.source]])
                )
            elif name not in ("slide", "patient"):
                columns[name] = replace(column, values=_pooled(column, patients))
        return Table(rows, sources.distinct(list(columns.values())), self.answers)


def read_answers(folders: Mapping[str, ResultsFolder], progress: Progress | None = None) -> Answers:
    return {name: {each.case.key: each for each in own.entries(progress)} for name, own in folders.items()}


def read_table(
    cohort: CaseFolder, folders: Mapping[str, ResultsFolder], answers: Answers, areas: Areas
) -> Table:
    """Return the table of the cases. Its slow parts are given: `read_answers(folders)` and `stored_areas`."""
    cases = cohort.corrected_cases
    known = cohort.records
    records = [known[case.key] for case in cases]
    entries = {model: [own.get(case.key) for case in cases] for model, own in answers.items()}
    results = [[entry.result if entry else None for entry in own] for own in reversed(entries.values())]
    newest = [next(filter(None, (own[at] for own in results)), None) for at in range(len(cases))]
    columns = [
        *sources.case_columns(cases),
        *sources.clinical_columns(records),
        *(column for model, own in entries.items() for column in sources.answer_columns(model, own)),
        *sources.columns_of(AREAS, [areas.get(case.key, {}) for case in cases]),
        *(column for model, own in folders.items() for column in sources.pattern_columns(model, own, cases)),
        *sources.ihc_columns(cohort, cases, entries),
        *sources.quality_columns(newest),
        *sources.reader_columns(records, entries),
    ]
    return Table([[case] for case in cases], sources.distinct(columns), answers)


def _pooled(column: Column, patients: np.ndarray) -> pd.Series:
    """Where a patient's slides differ in what is no measurement, the cell lists their values."""
    groups = column.values.groupby(patients)
    first = groups.first()
    differs = groups.nunique() > 1
    if not differs.any():
        return first
    if column.is_measurement:
        return first.astype("Float64").mask(differs, groups.mean())
    theirs = column.values[differs.to_numpy()[patients]].dropna().astype("string")
    listed = theirs.groupby(patients[theirs.index]).agg(lambda own: DIFFERS.join(sorted(set(own))))
    return first.astype("string").mask(differs, listed)


def _plain(values: pd.Series) -> pd.Series:
    """Return NumPy's types where they lose nothing, since every library takes those."""
    if values.dtype.kind == "f":
        return values.astype(float)
    if values.dtype.kind in "ib":
        return values if values.hasnans else values.astype(values.dtype.numpy_dtype)
    return pd.Series(values.to_numpy(object, na_value=None))
