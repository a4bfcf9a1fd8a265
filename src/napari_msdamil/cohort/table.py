"""Cohort tables, read as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import ALIASES, Columns, find_columns, marker_column
from napari_msdamil.cohort.folders import read_folder
from napari_msdamil.cohort.locate import Locator
from napari_msdamil.cohort.names import folded, tidy, unify
from napari_msdamil.cohort.sheet import Row, read_sheet, write_sheet
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.slides.slide import PLAUSIBLE_MPP

NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "?")
"""What R, pandas, Excel and people write for a missing label, µm/px or file. IDs are never read so."""
FORMULA_ERRORS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
MAX_LISTED = 50


def read_cohort(path: PathLike) -> list[Case]:
    """Return the cases of a table, or of a folder with one subfolder per class.

    Unlabelled rows are kept, with a `label` of None. Every faulty row is named in one `InputError`.
    """
    path = Path(path)
    if path.is_dir():
        return read_folder(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file or folder.")
    (number, header), *rows = read_sheet(path)
    try:
        reader = _RowReader(find_columns(header), len(header), Locator(path.absolute().parent))
    except InputError as error:
        raise InputError(f"{path}, row {number}: {error}") from error
    cases = [case for row in rows if row[1] != header and (case := reader.read(row))]
    if reader.problems:
        raise InputError(listed(f"{path} cannot be used:", reader.problems))
    if not cases:
        raise InputError(f"{path} lists no slides.")
    return unify(cases)


def write_cohort(cases: Sequence[Case], path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table that `read_cohort` reads back. Files below its folder get relative paths."""
    refuse_existing(path, overwrite=overwrite)
    folder = Path(path).absolute().parent

    def cell(value: object) -> object:
        if not isinstance(value, Path):
            return value
        whole = value.absolute()
        return (whole.relative_to(folder) if whole.is_relative_to(folder) else whole).as_posix()

    rows = [
        {field: getattr(case, field) for field in ALIASES}
        | {marker_column(marker): Path(section) for marker, section in case.ihc.items()}
        for case in cases
    ]
    used = (name for row in rows for name, value in row.items() if value is not None)
    header = list(dict.fromkeys(("slide", "label", "patient", *used)))
    write_sheet([header, *([cell(row.get(name)) for name in header] for row in rows)], path)


def listed(heading: str, problems: Sequence[str]) -> str:
    """Return a message with one problem to a line."""
    more = [f"and {len(problems) - MAX_LISTED:,} more"] if len(problems) > MAX_LISTED else []
    return "\n  ".join([heading, *problems[:MAX_LISTED], *more])


class _RowReader:
    """Makes cases of rows, and collects what is wrong with them."""

    def __init__(self, columns: Columns, width: int, locator: Locator) -> None:
        self.problems: list[str] = []
        self._columns, self._width, self._locator = columns, width, locator
        self._seen: dict[Path, tuple[int, Case]] = {}
        self._number = 0

    def read(self, row: Row) -> Case | None:
        self._number, cells = row
        if "".join(cells[self._width :]).strip():
            self._note("it has more cells than the header; put quotes around a value with a comma")
            return None
        cells = [cell.strip() for cell in cells] + [""] * (self._width - len(cells))
        text = dict.fromkeys(ALIASES, "") | {field: cells[at] for field, at in self._columns.fields.items()}
        for field in ("label", "patient", "site"):
            if text[field] in FORMULA_ERRORS:
                self._note(f"{field} is {text[field]}, the result of a broken formula")
        slide = self._file("slide", text["slide"]) if text["slide"] else self._note("it names no slide")
        sections = {
            marker: self._optional_file(marker_column(marker), cells[at])
            for marker, at in self._columns.markers.items()
        }
        fields: dict[str, Any] = {
            "label": _label(text["label"]),
            "patient": tidy(text["patient"]) or None,
            "site": text["site"],
            "mpp": self._mpp(text["mpp"]),
            "roi": self._optional_file("roi", text["roi"]),
            "mask": self._optional_file("mask", text["mask"]),
            "ihc": {marker: section for marker, section in sections.items() if section},
        }
        return self._once(Case(slide, name=text["slide"], **fields)) if slide else None

    def _note(self, problem: str) -> Any:
        self.problems.append(f"row {self._number}: {problem}")

    def _file(self, column: str, text: str) -> Path | None:
        try:
            return self._locator.find(text)
        except InputError as error:
            return self._note(str(error) if column == "slide" else f"{error} (column {column})")

    def _optional_file(self, column: str, text: str) -> Path | None:
        return None if folded(text) in (*NO_VALUE, "-") else self._file(column, text)

    def _mpp(self, text: str) -> float | None:
        if folded(text) in (*NO_VALUE, "-"):
            return None
        low, high = PLAUSIBLE_MPP
        match = re.fullmatch(
            r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|[.,]\d+) ?(?:[uμ]m(?:/px|/pixel)?)?", folded(text)
        )
        if match and low <= (value := float(match[1].replace(",", "."))) <= high:
            return value
        return self._note(f"mpp is {text!r}, and must be a number of µm/px from {low:g} to {high:g}")

    def _once(self, case: Case) -> Case:
        number, first = self._seen.setdefault(case.slide.resolve(), (self._number, case))
        if first.label and case.label and folded(first.label) != folded(case.label):
            self._note(f"{case.name} has two labels: {case.label} here and {first.label} in row {number}")
        elif first is not case:
            self._note(f"{case.name} is a duplicate of row {number}")
        return case


def _label(text: str) -> str | None:
    """Return a label, reading 1.0 as 1: pandas writes it so in a column that has a gap."""
    return None if folded(text) in NO_VALUE else re.sub(r"^(-?\d+)[.,]0+$", r"\1", tidy(text))
