"""Saving the table, without harm to one that is already there."""

from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import ALIASES, marker_column
from napari_msdamil.cohort.sheet import read_records
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import refuse_existing
from napari_msdamil.storage.results.tables import write_table


def save_cohort(cases: list[Case], chosen: Path) -> Path:
    """Write the table that the user named in a dialog, unless that would drop columns or rows of theirs."""
    path = chosen if chosen.suffix else chosen.with_suffix(".csv")
    if path.exists() and not _is_covered(path, cases):
        raise InputError(f"{path} has columns or rows that this table lacks. Choose another name.")
    write_cohort(cases, path, overwrite=path == chosen)  # the dialog asked only about the name as typed
    return path


def save_shown(frame: pd.DataFrame, chosen: Path) -> Path:
    path = chosen if chosen.suffix else chosen.with_suffix(".csv")
    refuse_existing(path, overwrite=path == chosen)
    write_table(frame, path)
    return path


def _is_covered(path: Path, cases: list[Case]) -> bool:
    try:
        headers, records = read_records(path, ALIASES["slide"])
    except InputError:
        return False
    written = {*ALIASES, *(name for case in cases for name in (*case.columns, *map(marker_column, case.ihc)))}
    return written.issuperset(headers) and len(records) <= len(cases)
