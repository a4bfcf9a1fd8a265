"""A table with a row for each slide, read as people and spreadsheets write it, and written back."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import ALIASES, Choices, bare, candidates, marker_column, marker_of, named
from napari_msdamil.cohort.locate import Locator, NoSuchFile
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.sheet import SheetRow, read_records, write_sheet
from napari_msdamil.cohort.values import READERS, is_missing, read_label, read_mpp
from napari_msdamil.core.errors import MOST_LISTED, InputError, listed
from napari_msdamil.core.files import PathLike, refuse_existing

FEATURE_SUFFIXES = (".h5", ".pt", ".npy", ".csv")
"""A table may name a slide by the file of its features. Of two such files, the earlier kind says more."""
FILE_FIELDS = ("slide", "mpp", "roi", "mask", "features")
"""These come only from the table of slides."""


def is_feature_file(path: Path) -> bool:
    """DSMIL's CSV files are told from tables by their header, which counts the columns from 0."""
    if path.suffix.lower() != ".csv":
        return path.suffix.lower() in FEATURE_SUFFIXES
    with suppress(OSError), path.open("rb") as file:
        return file.read(16).removeprefix(BOM_UTF8).removeprefix(b",").startswith(b"0,1,")
    return False


def read_table(path: Path, choices: Choices, *, need_slides: bool = True) -> list[Case]:
    """Return each row's files and columns. Every faulty row is named in one `InputError`."""
    headers, records = read_records(path, (*ALIASES["slide"], *ALIASES["features"]))
    reader = _RowReader(headers, choices, Locator(path.absolute().parent), need_slides)
    cases = [case for record in records if (case := reader.read(record))]
    if reader.absent == len(records) > MOST_LISTED:
        raise InputError(
            f"{path} cannot be used: none of its {reader.absent:,} slides is found ({reader.problems[0]}). "
            "Paths start from the table's folder. If you have only features, first name their folder: "
            "Imported features under Advanced settings, or --features."
        )
    if reader.problems:
        raise InputError(listed(f"{path} cannot be used:", reader.problems))
    if not cases:
        raise InputError(f"{path} lists no slides.")
    return cases


def write_cohort(cases: Sequence[Case], path: PathLike, *, overwrite: bool = False) -> None:
    """Write `cases` to `path` as a table that `read_cohort` reads back, with all the columns they came with.

    Files below the table's folder get relative paths. An existing file is replaced only with `overwrite`.
    """
    refuse_existing(path, overwrite=overwrite)
    folder = Path(path).absolute().parent

    def cell(value: object) -> object:
        if not isinstance(value, Path):
            return int(value) if isinstance(value, bool) else value
        whole = value.absolute()
        return (whole.relative_to(folder) if whole.is_relative_to(folder) else whole).as_posix()

    fields = [
        {field: getattr(case, field) for field in ALIASES}
        | {marker_column(marker): Path(section) for marker, section in case.ihc.items()}
        for case in cases
    ]
    used = (name for row in fields for name, value in row.items() if value is not None)
    written = list(dict.fromkeys(("slide", "label", "patient", *used)))
    rows = [
        _other_columns(case, written) | {name: row.get(name) for name in written}
        for case, row in zip(cases, fields, strict=True)
    ]
    header = list(dict.fromkeys((*written, *(name for row in rows for name in row))))
    write_sheet([header, *([cell(row.get(name)) for name in header] for row in rows)], path)


def _other_columns(case: Case, written: list[str]) -> dict[str, Any]:
    """A column with a field's name gives way to the field. If it was not its source, it is renamed."""
    fields = {*map(bare, written), *FILE_FIELDS}
    others: dict[str, Any] = {}
    for header, text in case.columns.items():
        if (name := bare(header)) not in fields and not marker_of(header):
            others[header] = text
        elif case.roles.get(name) != header:
            others[f"original {header}"] = text
        elif name not in map(bare, written):
            others[header] = None
    return others


class _RowReader:
    """Makes cases of rows, and collects what is wrong with them."""

    def __init__(self, headers: list[str], choices: Choices, locator: Locator, need_slides: bool) -> None:
        self.problems: list[str] = []
        self.absent = 0
        self._headers = {field: next(iter(candidates(field, headers)), None) for field in ALIASES}
        self._headers |= {role: named(name, headers) for role in READERS if (name := getattr(choices, role))}
        free = [header for header in headers if header not in self._headers.values()]
        self._markers = {marker: header for header in free if (marker := marker_of(header))}
        self._roles = {field: header for field in FILE_FIELDS if (header := self._headers[field])}
        self._roles |= {bare(header): header for header in self._markers.values()}
        self._locator, self._need_slides = locator, need_slides
        self._seen: dict[Path, tuple[int, str | None]] = {}
        self._number = 0

    def read(self, record: SheetRow) -> Case | None:
        self._number = record.number
        if record.problem:
            return self._note(record.problem)
        text = {field: record.cells[header] if header else "" for field, header in self._headers.items()}
        label = self._value("label", text, read_label)
        for role in ("patient", "site"):
            self._value(role, text, READERS[role])
        features = self._features(text["features"])
        name = text["slide"] or text["features"]
        slide, features = self._slide(name, features) if name else (self._note("it names no slide"), None)
        sections = {
            marker: self._optional_file(marker_column(marker), record.cells[header])
            for marker, header in self._markers.items()
        }
        fields: dict[str, Any] = {
            "mpp": self._value("mpp", text, read_mpp),
            "roi": self._optional_file("roi", text["roi"]),
            "mask": self._optional_file("mask", text["mask"]),
            "ihc": {marker: section for marker, section in sections.items() if section},
        }
        if slide is None:
            return None
        self._refuse_repeat(slide, name, label)
        return Case(slide, name=name, features=features, columns=record.cells, roles=self._roles, **fields)

    def _note(self, problem: str) -> Any:
        self.problems.append(f"row {self._number}: {problem}")

    def _value(self, field: str, text: dict[str, str], read: Any) -> Any:
        try:
            return read(text[field])
        except ValueError as error:
            return self._note(f"{field} is {repr(text[field]) if field == 'mpp' else text[field]}, {error}")

    def _slide(self, text: str, features: Path | None) -> tuple[Path | None, Path | None]:
        """Return the slide and its features. A slide that has features may be absent."""
        stem = text
        try:
            if text.lower().endswith(FEATURE_SUFFIXES):
                stem = text.rpartition(".")[0]
                with suppress(NoSuchFile if self._need_slides else InputError):
                    features = features or self._locator.find(text)
            return self._locator.find(stem), features
        except InputError as error:
            if isinstance(error, NoSuchFile) and (features or not self._need_slides):
                return self._locator.place(stem), features
            self.absent += isinstance(error, NoSuchFile)
            return self._note(str(error)), None

    def _features(self, text: str) -> Path | None:
        """With a folder of features, a file need not be found from here, since it is looked up there."""
        if self._need_slides or is_missing(text) or text == "-":
            return self._optional_file("features", text)
        with suppress(InputError):
            return self._locator.find(text)
        return self._locator.place(text)

    def _optional_file(self, column: str, text: str) -> Path | None:
        try:
            return None if is_missing(text) or text == "-" else self._locator.find(text)
        except InputError as error:
            return self._note(f"{error} (column {column})")

    def _refuse_repeat(self, slide: Path, name: str, label: str | None) -> None:
        number, first = self._seen.setdefault(slide.resolve(), (self._number, label))
        if first and label and folded(first) != folded(label):
            self._note(f"{name} has two labels: {label} here and {first} in row {number}")
        elif number != self._number:
            self._note(f"{name} is a duplicate of row {number}")
