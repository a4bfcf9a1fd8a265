"""The folder that an evaluation or a validation writes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.files import atomic_folder, delete, refuse_existing
from napari_msdamil.core.temporary import remove
from napari_msdamil.evaluation.experiment import Experiment
from napari_msdamil.evaluation.report.new_patients import main_tables
from napari_msdamil.evaluation.report.small import small_page
from napari_msdamil.evaluation.report.tables import overview
from napari_msdamil.storage.models.facts import UNLABELLED
from napari_msdamil.storage.results.tables import OK, PATIENTS, PREDICTIONS, write_table

METRICS, REPORT, FOLDS, VALIDATED = "metrics.json", "report.html", "folds.csv", "validated.csv"
EXTERNAL_TABLES = "external_predictions.csv", "external_patients.csv"
FILES = (REPORT, FOLDS, VALIDATED, PREDICTIONS, PATIENTS, *EXTERNAL_TABLES, METRICS)
"""In the order in which they are put in place."""
MOST_FAILURES = 20
READY = ".finished-evaluation"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The content of metrics.json and of each cohort's two tables."""

    metrics: dict[str, Any]
    predictions: dict[str, pd.DataFrame]
    patients: dict[str, pd.DataFrame]
    report: Path

    def __repr__(self) -> str:
        return f"Evaluation({str(self.report.parent)!r})"

    @property
    def failures(self) -> list[str]:
        """Why some labelled slides have no score."""
        reasons = (status for rows in self.predictions.values() for status in rows["status"])
        return [reason for reason in dict.fromkeys(reasons) if reason not in (OK, UNLABELLED)]

    def summary(self) -> str:
        from napari_msdamil.evaluation.report.page import summary

        return summary(self.metrics)

    def _repr_html_(self) -> str:
        tables = main_tables(self.metrics) if "validation" in self.metrics else [overview(self.metrics)]
        return small_page(tables, [*self.metrics["notes"], *self.failures[:MOST_FAILURES]])


def cohort_name(path: Path) -> str:
    """A table that is only called cohort goes by its folder."""
    return path.resolve().parent.name if folded(path.stem) == "cohort" else path.resolve().stem


def refuse_earlier(out: Path, overwrite: bool) -> None:
    _move_in(out)
    for name in reversed(FILES):
        refuse_existing(out / name, overwrite=overwrite)


def write_folder(
    evaluation: Evaluation,
    experiment: Experiment,
    names: Mapping[str, tuple[str, str]],
    cohorts: Mapping[str, Sequence[Case]],
) -> None:
    """Write every file in full before the first replaces an earlier one.

    `names` has those of each sample's tables of slides and of patients, and `cohorts` are by file name.
    """
    from napari_msdamil.evaluation.report.page import render  # matplotlib is slow to import

    out = evaluation.report.parent
    texts = {
        METRICS: json.dumps(evaluation.metrics, indent=1, allow_nan=False),
        REPORT: render(experiment, evaluation.metrics, evaluation.failures),
    }
    with atomic_folder(out / READY) as temporary:
        for name, text in texts.items():
            (temporary / name).write_text(text, "utf-8", "backslashreplace")
        for name, cases in cohorts.items():
            write_cohort(cases, temporary / name)
        for where, rows in evaluation.predictions.items():
            write_table(rows, temporary / names[where][0])
            write_table(evaluation.patients[where], temporary / names[where][1])
    _move_in(out)


def _move_in(out: Path) -> None:
    """Put a finished evaluation's files in place, also after a kill. With metrics.json, all agree."""
    ready = out / READY
    for name in reversed(FILES) if (ready / REPORT).exists() else ():
        delete(out / name)
    for name in FILES:
        with suppress(FileNotFoundError):
            (ready / name).replace(out / name)
    remove(ready)
