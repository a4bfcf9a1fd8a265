"""`Entry`: a case with its score, its review and its agreement with IHC, and the tables of entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.core.errors import Failure
from napari_msdamil.methods.tasks import Classification, Task
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.journal import REVIEW
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.review import Review, as_correction, is_settled, reviews_of
from napari_msdamil.storage.results.tables import distinctly_named, model_name, patient_rows, prediction_rows

WAITING = "not predicted yet"
READER_COLUMNS = ("slide", "patient", "label", "final_label", "prediction", "reader", "own_label", "blind")
VERDICTS = {True: "agree", False: "disagree", None: None}


@dataclass(frozen=True)
class Entry:
    """A row. `result` has no maps, and lies in `folder`; without one, `status` says why.

    `reviews` has each reader's, the latest last, and `corrected` the label that counts in place of the given
    one. `settled` says that someone chose that after the readers had spoken.
    """

    case: Case
    folder: Path
    result: Result | None = None
    status: str = WAITING
    reviews: tuple[Review, ...] = ()
    corrected: str | None = None
    settled: bool = False
    ihc: dict[str, float | None] = field(default_factory=dict)

    @property
    def review(self) -> Review | None:
        """The latest one."""
        return self.reviews[-1] if self.reviews else None

    def review_by(self, reader: str) -> Review:
        own = (each for each in self.reviews if each.reviewer == reader)
        return next(own, Review(reader, self.case.label))

    @cached_property
    def opinions(self) -> dict[str, str]:
        """The label that each reader gave, or implied by their verdict."""
        return {each.reviewer: label for each in self.reviews if (label := each.opinion(self.result))}

    @cached_property
    def verdicts(self) -> dict[str, bool]:
        """Whether each reader who has judged the present prediction agrees with it."""
        given = {each.reviewer: each.verdict_on(self.result) for each in self.reviews if self.result}
        return {reader: agrees for reader, agrees in given.items() if agrees is not None}

    @property
    def notes(self) -> str:
        """The readers' notes. Where several have read the case, each follows its reader's name."""
        named = len(self.reviews) > 1
        return "\n".join(f"{each.name}: " * named + each.note for each in self.reviews if each.note)

    @cached_property
    def is_disputed(self) -> bool:
        """Whether the readers differ among themselves, or one gave a label that is not the case's."""
        differ = len(set(map(folded, self.opinions.values()))) > 1 or len(set(self.verdicts.values())) > 1
        labels = {folded(each.corrected) for each in self.reviews if each.corrected}
        return differ or bool(labels - {folded(self.label or "")})

    @property
    def label(self) -> str | None:
        return self.corrected or self.case.label

    @cached_property
    def confidence(self) -> float | None:
        return self.result.task.endpoint.confidence(self.result.scores) if self.result else None

    @cached_property
    def error(self) -> float | None:
        """How far the answer is from the label: for classes, the probability that goes to the others."""
        return self.result.task.endpoint.error(self.result.scores, self.reviewed) if self.result else None

    @cached_property
    def wrong(self) -> bool:
        return bool(self.result and self.result.task.endpoint.is_wrong(self.result.scores, self.reviewed))

    @property
    def reviewed(self) -> Case:
        """The case with its label as corrected."""
        return replace(self.case, label=self.corrected) if self.corrected else self.case

    @property
    def agrees(self) -> bool | None:
        """The verdict of the readers who gave one, if they all gave the same."""
        verdicts = set(self.verdicts.values())
        return verdicts.pop() if len(verdicts) == 1 else None

    @property
    def earlier_verdict(self) -> str | None:
        """The latest verdict in words, if it was on another prediction than the present one."""
        if self.verdicts or not (self.review and self.review.verdicts):
            return None
        last = self.review.verdicts[-1]
        return f"{VERDICTS[last.agrees]}d with an earlier model's {last.prediction}"


def with_reviews(entry: Entry, record: Record | None) -> Entry:
    if record is None or all(edit.kind != REVIEW for edit in record.edits):
        return entry
    case = entry.case
    corrected = as_correction(record.correction_for(case), case)
    return replace(
        entry, reviews=reviews_of(record, case), corrected=corrected, settled=is_settled(record, case)
    )


def unscored_entries(cohort: CaseFolder) -> list[Entry]:
    """Return the rows of a study that has no model yet."""
    listed = (record for record in cohort.records.values() if record.listed)
    return [with_reviews(Entry(each.case, Path(each.case.key)), each) for each in listed]


def prediction_table(entries: Sequence[Entry], task: Task | None = None) -> pd.DataFrame:
    """Return the rows of predictions.csv. `task` has its columns even if no entry has a score."""
    rows = prediction_rows(*_outcomes(entries, task))
    return rows.assign(model=[each.result and model_name(each.result.model) for each in entries])


def patient_table(entries: Sequence[Entry], task: Task | None = None) -> pd.DataFrame:
    """Return the rows of patients.csv."""
    return patient_rows(*_outcomes(entries, task))


def review_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return the rows of predictions.csv with the reviews and the agreement with IHC beside them."""
    return pd.concat([prediction_table(entries), pd.DataFrame(map(_review_row, entries))], axis=1)


def reader_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return a row for each reader of each case."""
    rows = [
        (
            *(case.name, case.patient, case.label, entry.label, entry.result and entry.result.prediction),
            *(each.reviewer, each.corrected, each.blind, VERDICTS[entry.verdicts.get(each.reviewer)]),
            *(each.note, each.time),
        )
        for case, entry in zip(distinctly_named([each.case for each in entries]), entries, strict=True)
        for each in entry.reviews
    ]
    return pd.DataFrame(rows, columns=[*READER_COLUMNS, "verdict", "note", "reviewed"])


def _outcomes(entries: Sequence[Entry], task: Task | None) -> tuple[list[Case], list[Result | Failure], Task]:
    cases = distinctly_named([each.case for each in entries])
    task = task or next((each.result.task for each in entries if each.result), Classification([]))
    return cases, [each.result or Failure(each.status) for each in entries], task


def _review_row(entry: Entry) -> dict[str, Any]:
    return {
        "corrected_label": entry.corrected,
        "verdict": "split" if len(set(entry.verdicts.values())) > 1 else VERDICTS[entry.agrees],
        "earlier_verdict": entry.earlier_verdict,
        "note": entry.notes or None,
        "reviewed": entry.review and entry.review.time,
        "reviewer": ", ".join(each.reviewer for each in entry.reviews if each.reviewer) or None,
    } | {f"spearman_{marker}": value for marker, value in entry.ihc.items()}
