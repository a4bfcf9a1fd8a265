"""`Entry`: a case with its score, its review and its agreement with IHC, and the tables of entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure
from napari_msdamil.methods.tasks import Classification, Task
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.review import Review
from napari_msdamil.storage.results.tables import distinctly_named, model_name, patient_rows, prediction_rows

WAITING = "not predicted yet"
VERDICTS = {True: "agree", False: "disagree", None: None}


@dataclass(frozen=True)
class Entry:
    """A row. `result` has no maps, and lies in `folder`; without one, `status` says why."""

    case: Case
    folder: Path
    result: Result | None = None
    status: str = WAITING
    review: Review | None = None
    ihc: dict[str, float | None] = field(default_factory=dict)

    @property
    def corrected(self) -> str | None:
        return self.review.corrected if self.review else None

    @property
    def label(self) -> str | None:
        return self.corrected or self.case.label

    @cached_property
    def confidence(self) -> float | None:
        return self.result.task.confidence(self.result.scores) if self.result else None

    @cached_property
    def error(self) -> float | None:
        """How far the answer is from the label: for classes, the probability that goes to the others."""
        return self.result.task.error(self.result.scores, self.reviewed) if self.result else None

    @cached_property
    def wrong(self) -> bool:
        return bool(self.result and self.result.task.is_wrong(self.result.scores, self.reviewed))

    @property
    def reviewed(self) -> Case:
        """The case with its label as corrected."""
        return replace(self.case, label=self.corrected) if self.corrected else self.case

    @property
    def agrees(self) -> bool | None:
        return self.review.verdict_on(self.result) if self.review and self.result else None

    @property
    def earlier_verdict(self) -> str | None:
        """The latest verdict in words, if it was on another prediction than the present one."""
        if self.agrees is not None or not (self.review and self.review.verdicts):
            return None
        last = self.review.verdicts[-1]
        return f"{VERDICTS[last.agrees]}d with an earlier model's {last.prediction}"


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


def _outcomes(entries: Sequence[Entry], task: Task | None) -> tuple[list[Case], list[Result | Failure], Task]:
    cases = distinctly_named([each.case for each in entries])
    task = task or next((each.result.task for each in entries if each.result), Classification([]))
    return cases, [each.result or Failure(each.status) for each in entries], task


def _review_row(entry: Entry) -> dict[str, Any]:
    return {
        "corrected_label": entry.corrected,
        "verdict": VERDICTS[entry.agrees],
        "earlier_verdict": entry.earlier_verdict,
        "note": entry.review and entry.review.note,
        "reviewed": entry.review and entry.review.time,
        "reviewer": entry.review and entry.review.reviewer,
    } | {f"spearman_{marker}": value for marker, value in entry.ihc.items()}
