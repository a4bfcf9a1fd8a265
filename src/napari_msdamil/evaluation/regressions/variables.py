"""A table's columns as statistics take them: numbers or categories, with one value for each patient."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import holds_names, marker_of, named
from napari_msdamil.cohort.names import folded, patient_key, tidy, whole_number
from napari_msdamil.cohort.roles import headers_of
from napari_msdamil.cohort.values import DIFFERS, is_missing, number
from napari_msdamil.core.errors import InputError

MOST_GRADES = 5
"""A column with no more different numbers than this holds categories, as a stage or a grade does."""
MOST_CATEGORIES = 12


def variable(cases: Sequence[Case], header: str) -> pd.Series:
    """Return a column by `patient_key`.

    Where a patient's slides differ, a number is their mean, and a category is missing.
    """
    cells: dict[str, set[str]] = defaultdict(set)
    spellings: dict[str, str] = {}
    for case in cases:
        text = whole_number(tidy(case.columns.get(header, "")))
        is_known = not is_missing(text) and DIFFERS not in text
        cells[patient_key(case)].update([spellings.setdefault(folded(text), text)] if is_known else [])
    numbers = {text: number(text) for text in spellings.values()}
    if len(numbers) > MOST_GRADES and np.isfinite(np.array(list(numbers.values()), float)).all():
        means = {key: np.mean([numbers[text] or 0 for text in own] or np.nan) for key, own in cells.items()}
        return pd.Series(means, dtype=float)
    return pd.Series({key: min(own) if len(own) == 1 else None for key, own in cells.items()}, dtype=object)


def why_unfit(values: pd.Series) -> str | None:
    """Say why a `variable` is neither numbers nor a few categories."""
    if not (count := values.nunique()):
        return "it is empty"
    if values.dtype == float or count <= MOST_CATEGORIES:
        return None
    words = [text for text in values.dropna() if number(text) is None]
    return f"it has {count} different values, and not all are numbers" + "".join(f": {w}" for w in words[:1])


def clinical_headers(cases: Sequence[Case]) -> list[str]:
    """Return the columns that describe patients: no names or files, and none that gave a case a field."""
    taken = {header for case in cases for header in case.roles.values()}
    free = (each for each in headers_of(cases) if not (each in taken or holds_names(each) or marker_of(each)))
    return [header for header in free if not why_unfit(variable(cases, header))]


def chosen_variables(cases: Sequence[Case], names: Sequence[str]) -> pd.DataFrame:
    """Return the columns that the user named, with a row for each patient, or raise why one will not do."""
    headers = headers_of(cases)
    outcome = {case.roles.get(role) for case in cases for role in ("label", "event")}
    columns = {}
    for name in names:
        if (header := named(name, headers)) is None:
            raise InputError(
                f"There is no column {name}. The columns are {', '.join(headers[:200]) or 'none'}."
            )
        columns[header] = variable(cases, header)
        if reason := "it is what the model predicts" if header in outcome else why_unfit(columns[header]):
            raise InputError(f"The column {header} cannot be used: {reason}.")
    return pd.DataFrame(columns)
