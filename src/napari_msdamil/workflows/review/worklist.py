"""The worklist of a folder of results: each case with its score, its review and its agreement with IHC."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.results.agreement import load_agreements
from napari_msdamil.storage.results.cases import recorded_cases
from napari_msdamil.storage.results.result import Result, load_scores, results_in
from napari_msdamil.storage.results.review import Review, load_reviews
from napari_msdamil.storage.results.tables import OK, prediction_rows, read_predictions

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

    @property
    def confidence(self) -> float | None:
        return max(self.result.probabilities.values()) if self.result else None

    @cached_property
    def error(self) -> float | None:
        """The probability that the model gives to other classes than the label."""
        if not (self.result and self.label):
            return None
        return sum(p for name, p in self.result.probabilities.items() if _differ(name, self.label))

    @cached_property
    def wrong(self) -> bool:
        return bool(self.result and self.label and _differ(self.result.prediction, self.label))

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


def read_worklist(results: PathLike, progress: Progress | None = None) -> list[Entry]:
    """Return the folder's recorded cases in their order, and then any other results in it."""
    if not Path(results).is_dir():
        raise InputError(f"{results}: there is no such folder of results.")
    cases, reviews, failures = recorded_cases(results), load_reviews(results), _failures(Path(results))
    folders, entries = list(dict.fromkeys([*cases, *results_in(results)])), []
    for folder, _ in (progress or Progress()).parts("Reading results", folders):
        case = cases.get(folder)
        entry = read_entry(folder, case, failures.get(case.name) if case else None)
        if entry.result:
            entries.append(replace(entry, review=reviews.get(entry.result.fingerprint)))
        elif case or entry.status != WAITING:
            entries.append(entry)
    return entries


def read_entry(folder: Path, case: Case | None, failure: str | None = None) -> Entry:
    """Return one result's row, without its review. A result from segmenting alone counts as none.

    Without a case, a damaged result names no slide, so its folder stands in for one.
    """
    try:
        result = load_scores(folder) if folder.exists() else None
    except InputError as error:
        return Entry(case or Case(folder), folder, status=str(error))
    if not (result and result.probabilities):
        return Entry(case or Case(folder), folder, status=failure or WAITING)
    case = case or Case(Path(result.slide), mpp=result.mpp)
    return Entry(case, folder, result, OK, ihc=load_agreements(folder))


def classes_of(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(name for each in entries if each.result for name in each.result.probabilities))


def review_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return the rows of predictions.csv with the reviews and the agreement with IHC beside them."""
    outcomes = [each.result or Failure(each.status) for each in entries]
    scores = prediction_rows([each.case for each in entries], outcomes, classes_of(entries))
    return pd.concat([scores, pd.DataFrame(map(_review_row, entries))], axis=1)


@lru_cache(maxsize=4096)
def _differ(first: str, second: str) -> bool:
    return folded(first) != folded(second)


def _review_row(entry: Entry) -> dict[str, Any]:
    return {
        "corrected_label": entry.corrected,
        "verdict": VERDICTS[entry.agrees],
        "earlier_verdict": entry.earlier_verdict,
        "note": entry.review and entry.review.note,
        "reviewed": entry.review and entry.review.time,
    } | {f"spearman_{marker}": value for marker, value in entry.ihc.items()}


def _failures(results: Path) -> dict[str, str]:
    """Return by name why slides have no score, if predictions.csv is there to say it."""
    with suppress(OSError, ValueError, KeyError):
        status = read_predictions(results)["status"]
        return dict(status[status != OK].items())
    return {}
