"""Numbers that only their column can explain: 1.250 is 1250 beside 12,5, and 1.25 beside 0.5."""

import re
from collections.abc import Mapping, Sequence

from napari_msdamil.cohort.values import is_missing

STYLES = {
    decimal: re.compile(
        rf"(?=.*\d)[+-]?(?:\d*|[1-9]\d?\d?(?:[{thousands}\s'’]\d\d\d)+)(?:[{decimal}]\d+)?"
        r"(?:[eE][+-]?\d+)?\s?%?"
    )
    for decimal, thousands in (".,", ",.")
}
"""How a number is written, by its decimal mark."""
DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}\s?%?")
SHARE = re.compile(r"0?[.,]\d*[1-9]\d*")


class Exact(str):
    """A workbook's cell that holds a number, and not text. Its point is a decimal point."""


def plain_numbers(columns: Mapping[int, Sequence[str]]) -> dict[int, list[str]]:
    """Return those columns of a table that hold mostly numbers, each written so that it reads alone.

    A cell that stays in doubt gets both readings in brackets, so that no task takes it for a number.
    """
    marked = {at: cells for at, cells in columns.items() if _needs_care("|".join(cells))}
    numeric = {at: cells for at, cells in marked.items() if 2 * sum(map(_is_other_text, cells)) < len(cells)}
    marks = {at: _decimal_marks(cells) for at, cells in numeric.items()}
    has_commas = any("," in each for each in marks.values())
    return {at: _shares(_plain(cells, marks[at], has_commas=has_commas)) for at, cells in numeric.items()}


def _needs_care(column: str) -> bool:
    """Most columns have no mark, or points of which one is surely decimal. There may be thousands."""
    if re.search(r"[,'’\s]\d|%", column):
        return True
    return "." in column and not re.search(r"\.(?!\d{3}\b)|\b0\.", column)


def _is_number(cell: str) -> bool:
    return any(style.fullmatch(cell.strip()) for style in STYLES.values())


def _is_other_text(cell: str) -> bool:
    return not (_is_number(cell) or is_missing(cell))


def _decimal_marks(cells: Sequence[str]) -> set[str]:
    """Return the marks that some cell needs as its decimal mark."""
    texts = {cell.strip() for cell in cells if not isinstance(cell, Exact)}
    fitting = ([mark for mark, style in STYLES.items() if style.fullmatch(text)] for text in texts)
    return {marks[0] for marks in fitting if len(marks) == 1}


def _plain(cells: Sequence[str], marks: set[str], *, has_commas: bool) -> list[str]:
    """No program writes both 980 and 1.250 with a decimal point: it pads both or neither.

    Three decimals among decimal commas get a fourth, so that they are never taken for thousands later.
    """
    has_whole = any(re.fullmatch(r"[1-9]\d*", cell.strip()) for cell in cells)
    has_padded = any(DOUBTFUL.fullmatch(cell.strip()) and cell.strip().endswith("0") for cell in cells)
    point_is_sure = not (marks or has_commas or (has_whole and has_padded))

    def plain(cell: str) -> str:
        text = cell.strip()
        if not _is_number(text):
            return text
        if not DOUBTFUL.fullmatch(text):
            return _without_groups(text, "." if STYLES["."].fullmatch(text) else ",")
        if isinstance(cell, Exact) or marks == {"," if "," in text else "."}:
            return re.sub(r"[.,]\d{3}", r"\g<0>0", text) if "," in marks else text
        if len(marks) == 1:
            return _without_groups(text, min(marks))
        if point_is_sure and "." in text:
            return text
        return f"{text} ({re.sub('[.,]', '', text)} or {text.replace(',', '.').rstrip('0').rstrip('.')}?)"

    return list(map(plain, cells))


def _without_groups(text: str, decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    return re.sub(rf"(?<=\d)[{thousands}\s'’](?=\d)", "", text)


def _shares(cells: list[str]) -> list[str]:
    """0.23 beside 40% may be 23%, unless other numbers without the sign are over 1."""
    bare = [cell for cell in cells if _is_number(cell) and not cell.endswith("%")]
    if not any(cell.endswith("%") for cell in cells):
        return cells
    if not all(SHARE.fullmatch(cell) or cell in ("0", "1") for cell in bare):
        return cells
    return [
        f"{cell} ({cell}% or {100 * float(cell.replace(',', '.')):g}%?)" if SHARE.fullmatch(cell) else cell
        for cell in cells
    ]
