"""CSV, TSV and xlsx files as rows of text, and the way back."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.columns import header_score, holds_names, read_header
from napari_msdamil.cohort.conventions.numbers import Exact, plain_numbers
from napari_msdamil.core.archives import ARCHIVE_FAULTS, ARCHIVE_SUFFIXES, unpacked
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_file

TEXT_SUFFIXES, EXCEL_SUFFIXES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
SUFFIXES = TEXT_SUFFIXES + EXCEL_SUFFIXES
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
MAX_ROWS, MAX_BYTES, TITLE_ROWS, EXCEL_ROWS = 50_000, 100 * 2**20, 50, 2**20
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*\Z))")
"""How text begins that a spreadsheet would run. A sign, alone or before a number, is harmless."""

NumberedCells = tuple[int, list[str]]
"""The number that a spreadsheet shows beside a row, and its cells."""
TOO_LONG = "it has more cells than the header; put quotes around a value with a comma"


@dataclass(frozen=True)
class SheetRow:
    """A row's number, its cells by header, and why it cannot be read, if so."""

    number: int
    cells: dict[str, str]
    problem: str


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES + UNREAD_SUFFIXES + ARCHIVE_SUFFIXES


def read_records(path: Path, key: Sequence[str]) -> tuple[list[str], list[SheetRow]]:
    """Return the header, which has one of the names in `key`, and the rows below it.

    Titles, blank rows, and columns with neither a name nor a value are left out.
    """
    (number, written), *rows = _rows(path, key)
    try:
        headers = read_header(written)
    except InputError as error:
        raise InputError(f"{path}, row {number}: {error}") from error
    rows = [(number, cells) for number, cells in rows if cells != written]
    columns = {at: [cells[at] if at < len(cells) else "" for _, cells in rows] for at in range(len(headers))}
    columns = {at: cells for at, cells in columns.items() if "".join((written[at], *cells)).strip()}
    columns |= plain_numbers({at: cells for at, cells in columns.items() if not holds_names(headers[at])})
    records = [
        SheetRow(
            number,
            {headers[at]: column[index].strip() for at, column in columns.items()},
            TOO_LONG if "".join(cells[len(written) :]).strip() else "",
        )
        for index, (number, cells) in enumerate(rows)
    ]
    return [headers[at] for at in columns], records


def _rows(path: Path, key: Sequence[str]) -> list[NumberedCells]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file or folder.")
    suffix, content = _content(path)
    rows = _excel_rows(path, content, key) if suffix in EXCEL_SUFFIXES else _text_rows(path, content, key)
    if not rows:
        raise InputError(
            f"{path}: no header with a column named {key[0]} (or {', '.join(key[1:6])}) was found "
            f"in its first {TITLE_ROWS} rows."
        )
    if len(rows) > MAX_ROWS + 1:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")
    return rows


def _content(path: Path) -> tuple[str, bytes]:
    """Return the suffix and the bytes of the table, which may be zipped."""
    _refuse_large(path, path.stat().st_size)
    is_packed = path.suffix.lower() in ARCHIVE_SUFFIXES
    try:
        name, content = unpacked(path, SUFFIXES, MAX_BYTES) if is_packed else (path.name, path.read_bytes())
    except ARCHIVE_FAULTS as error:
        raise InputError(f"{path}: cannot be read as a table ({error}).") from error
    if (suffix := Path(name).suffix.lower()) not in SUFFIXES:
        advice = " Unpack it, and give the table itself." * is_packed
        raise InputError(f"{path}: a table must be saved as .csv, .tsv or .xlsx.{advice}")
    return suffix, content


def write_sheet(rows: Iterable[Sequence[Any]], path: PathLike) -> None:
    """Write rows atomically, in the format of the path's suffix, so that no text runs as a formula."""
    suffix = Path(path).suffix.lower()
    with atomic_file(path) as temporary:
        if suffix == ".xlsx":
            _write_excel(rows, temporary)
            return
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
            writer.writerows([_guarded(cell) for cell in row] for row in rows)


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _refuse_large(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES >> 20} MB, which is the limit for a table.")


def _from_header(rows: Iterable[list[str]], key: Sequence[str]) -> list[NumberedCells]:
    """Return filled rows from the one that looks most like a header; at most one past the limit."""
    filled = ((number, cells) for number, cells in enumerate(rows, 1) if "".join(cells).strip())
    top = list(islice(filled, TITLE_ROWS))
    scores = [header_score(cells, key) for _, cells in top]
    if not any(scores):
        return []
    top = top[scores.index(max(scores)) :]
    return top + list(islice(filled, MAX_ROWS + 2 - len(top)))


def _text_rows(path: Path, content: bytes, key: Sequence[str]) -> list[NumberedCells]:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
    done = 0

    def rows() -> Iterator[list[str]]:
        nonlocal done
        for cells in csv.reader(
            io.StringIO(text), delimiter=_delimiter(text, key), skipinitialspace=True, strict=True
        ):
            done += 1
            yield [_unguarded(cell) for cell in cells]

    try:
        return _from_header(rows(), key)
    except csv.Error as error:
        raise InputError(f"{path}, row {done + 1}: check its quotation marks ({error}).") from error


def _delimiter(text: str, key: Sequence[str]) -> str:
    """Return the delimiter that brings out the most known column names."""
    top = [
        line[: csv.field_size_limit()] for line in islice(filter(str.strip, io.StringIO(text)), TITLE_ROWS)
    ]
    return max(
        ",;\t|", key=lambda mark: max((header_score(line.split(mark), key) for line in top), default=0)
    )


def _excel_rows(path: Path, content: bytes, key: Sequence[str]) -> list[NumberedCells]:
    """Return the rows of the first visible worksheet that has a header."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _refuse_large(path, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
            closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book,
        ):
            for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
                sheet.reset_dimensions()  # some writers state them wrongly
                shown = (list(map(_shown, row)) for row in islice(sheet.rows, EXCEL_ROWS))
                if rows := _from_header(shown, key):
                    return rows
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in its parser
        raise InputError(f"{path}: cannot be read as an xlsx workbook: {error}.") from error
    return []


def _shown(cell: Any) -> str:
    """Return a cell as Excel shows it: 7 in the format 000 is 007, and 0.23 as a percentage is 23%."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):  # a quoted sign is only a suffix
        return Exact(f"{100 * value:.12g}%")
    if value == int(value):
        return Exact(
            str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
        )
    return Exact(value)


def _write_excel(rows: Iterable[Sequence[Any]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = book.active.cell(number, column)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
                cell.data_type, cell.number_format = "s", "@"
            else:
                cell.value = value
    book.save(path)
