"""Tables that the product writes for people to open."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key, unify
from napari_msdamil.cohort.sheet import write_sheet
from napari_msdamil.core.errors import Failure
from napari_msdamil.core.files import PathLike
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.results.result import FLAGS, Result

OK = "ok"
PREDICTIONS = "predictions.csv"
PATIENTS = "patients.csv"


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or xlsx atomically. In CSV and TSV, text such as =1+1 gains a leading apostrophe."""
    cells = frame.astype(object).where(frame.notna(), None)
    write_sheet([list(frame.columns), *cells.itertuples(index=False, name=None)], path)


def distinctly_named(cases: Sequence[Case]) -> list[Case]:
    """Where two tables gave one name to different slides, each goes by its path."""
    counts = Counter(case.name for case in cases)
    return [case if counts[case.name] == 1 else replace(case, name="") for case in cases]


def model_name(fingerprint: str) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return f"m{fingerprint[:8]}"


def prediction_rows(cases: Sequence[Case], outcomes: Sequence[Result | Failure], task: Task) -> pd.DataFrame:
    """Return the rows of predictions.csv. The task's columns are there even if no slide has a score."""
    rows = [
        {"slide": case.name, "patient": case.patient} | task.wording.label_cells(case) | _answer(outcome)
        for case, outcome in zip(_labelled(cases, task), outcomes, strict=True)
    ]
    columns = [
        "slide",
        "patient",
        *_headers(task, outcomes),
        "status",
        *FLAGS,
        "damaged_tiles",
        "ink",
        "blur",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"damaged_tiles": "Int64"})


def patient_rows(cases: Sequence[Case], outcomes: Sequence[Result | Failure], task: Task) -> pd.DataFrame:
    """Return the rows of patients.csv. A slide without a patient is one of its own, under its name."""
    slides = defaultdict(list)
    for case, outcome in zip(_labelled(cases, task), outcomes, strict=True):
        slides[patient_key(case)].append((case, outcome))
    rows = []
    for pairs in slides.values():
        theirs = [case for case, _ in pairs]
        results = [outcome for _, outcome in pairs if isinstance(outcome, Result)]
        row = {"patient": theirs[0].patient or theirs[0].name, "slides": len(pairs), "scored": len(results)}
        row |= task.wording.label_cells(task.patient_case(theirs))
        if results:
            row |= results[0].task.wording.cells(patient_scores(results))
            row |= {flag: any(getattr(result, flag) for result in results) for flag in FLAGS}
        rows.append(row)
    return pd.DataFrame(rows, columns=["patient", "slides", "scored", *_headers(task, outcomes), *FLAGS])


def patient_scores(results: Sequence[Result]) -> np.ndarray:
    """Return the scores of a patient with these slides, by the rule of the first one's model."""
    task = results[0].task
    return task.endpoint.pooled(
        np.array([each.scores for each in results if each.task.outputs == task.outputs]), task.cutoff
    )


def _labelled(cases: Sequence[Case], task: Task) -> list[Case]:
    return unify([task.labelled(case) for case in cases], task.outputs)


def _headers(task: Task, outcomes: Sequence[Result | Failure]) -> list[str]:
    tasks = {
        tuple(each.outputs): each for each in (task, *(r.task for r in outcomes if isinstance(r, Result)))
    }
    headers = [*task.wording.label_cells(Case(Path())), "prediction"]
    for outputs, each in tasks.items():
        headers += each.wording.cells(each.scores(np.ones(len(outputs)))) if outputs else []
    return list(dict.fromkeys(headers))


def _answer(outcome: Result | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"status": outcome.reason}
    return {
        **outcome.task.wording.cells(outcome.scores),
        "status": OK,
        **{flag: bool(getattr(outcome, flag)) for flag in FLAGS},
        "damaged_tiles": outcome.damaged,
        "ink": outcome.ink,
        "blur": outcome.blur,
    }
