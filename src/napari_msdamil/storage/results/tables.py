"""Tables that the product writes for people to open."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.sheet import write_sheet
from napari_msdamil.core.errors import Failure
from napari_msdamil.core.files import PathLike
from napari_msdamil.storage.results.result import Result

OK = "ok"
PREDICTIONS = "predictions.csv"
FLAGS = ("unfamiliar", "trained_on", "out_of_fold")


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


def prediction_rows(
    cases: Sequence[Case], outcomes: Sequence[Result | Failure], classes: Sequence[str]
) -> pd.DataFrame:
    """Return the rows of predictions.csv."""
    scores = [f"p_{name}" for name in classes]
    rows = [
        {"slide": case.name, "patient": case.patient, "label": case.label} | _answer(outcome)
        for case, outcome in zip(unify(cases, classes), outcomes, strict=True)
    ]
    columns = ["slide", "patient", "label", "prediction", *scores, "status", *FLAGS, "damaged_tiles"]
    return pd.DataFrame(rows, columns=columns).astype({"damaged_tiles": "Int64"})


def _answer(outcome: Result | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"status": outcome.reason}
    return {
        "prediction": outcome.prediction,
        **{f"p_{name}": float(p) for name, p in outcome.probabilities.items()},
        "status": OK,
        **{flag: bool(getattr(outcome, flag)) for flag in FLAGS},
        "damaged_tiles": outcome.damaged,
    }
