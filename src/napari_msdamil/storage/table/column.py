"""`Column`: one column of a study's table, and where it comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from napari_msdamil.cohort.values import is_missing, number
from napari_msdamil.evaluation.regressions.variables import MOST_GRADES

CASE = "Case"
CLINICAL = "Clinical"
ANSWERS = "Answers"
AREAS = "Areas"
PATTERNS = "Patterns"
IHC = "IHC"
QUALITY = "Quality"
READERS = "Readers"
DTYPES = {"boolean": "boolean", "integer": "Int64", "floating": "Float64", "mixed-integer-float": "Float64"}
PADDED = re.compile(r"0\d")


@dataclass(frozen=True, eq=False)
class Column:
    """It has a value for each row. `source` is the model or reader that it is about, if any.

    `is_code` marks a few whole numbers that the user gave: they are grades or codes, and have no mean.
    """

    group: str
    title: str
    values: pd.Series
    source: str = ""
    is_code: bool = False

    @property
    def name(self) -> str:
        return f"{self.source}: {self.title}" if self.source else self.title

    @property
    def is_number(self) -> bool:
        return self.values.dtype.kind in "if"

    @property
    def is_measurement(self) -> bool:
        return self.is_number and not self.is_code

    @classmethod
    def given(cls, group: str, title: str, values: pd.Series) -> "Column":
        return cls(group, title, values, is_code=values.dtype.kind == "i" and values.nunique() <= MOST_GRADES)


def series(values: Sequence[Any]) -> pd.Series:
    """Return text, flags or numbers, with a gap for each None."""
    kind = pd.api.types.infer_dtype(values, skipna=True)
    return pd.Series(values, dtype=DTYPES.get(kind, "string"))


def typed(cells: Sequence[str | None]) -> pd.Series:
    """Return a table's cells as numbers if all are, and else as text. 007 is a name."""
    known = {text for text in set(cells) if text and not is_missing(text)}
    numbers = {text: None if PADDED.match(text) else number(text) for text in known}
    if not known or not all(value is not None and abs(value) < 1e15 for value in numbers.values()):
        return pd.Series([text if text in known else None for text in cells], dtype="string")
    are_whole = all(value is not None and value.is_integer() for value in numbers.values())
    return pd.Series([numbers.get(text or "") for text in cells], dtype="Int64" if are_whole else "Float64")
