"""What a table's cell says. Each reader returns None for no value, and raises ValueError for a wrong one."""

import re
from collections.abc import Callable

from napari_msdamil.cohort.names import folded, tidy, whole_number
from napari_msdamil.slides.readers.source import PLAUSIBLE_MPP

NO_VALUE = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "?"))
"""What R, pandas, Excel and people write for a missing value. An ID is never read so."""
NOT_STATED = re.compile(
    r"'?--|\[(?:discrepancy|pending|completed)\]|"
    r"\[?(?:unknown|not[ _](?:available|applicable|evaluated|reported|allowed to collect))\]?|"
)
"""An empty cell, or what the GDC, TCGA and cBioPortal write in one."""
FORMULA_ERRORS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
DIFFERS = " ≠ "
"""Stands between the values of a cell on which a patient's rows of a clinical table disagree."""
NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?"
EVENTS = {
    **dict.fromkeys(("1", "true", "yes", "y", "event", "dead", "deceased", "died"), True),
    **dict.fromkeys(("recurred", "progressed", "recurred/progressed"), True),
    **dict.fromkeys(("0", "false", "no", "n", "censored", "alive", "living", "diseasefree"), False),
}
SPLITS = {"training": "train", "valid": "val", "validation": "val", "testing": "test", "holdout": "test"}


def is_missing(text: str) -> bool:
    plain = folded(text)
    return plain in NO_VALUE or bool(NOT_STATED.fullmatch(plain))


def number(text: str) -> float | None:
    """Return the number in a cell, which may have a decimal comma or a percent sign.

    Other text gives None. So does 1,234, whose comma may part thousands or decimals.
    """
    match = re.fullmatch(rf"(?![+-]?[1-9]\d{{0,2}},\d{{3}}(?!\d))({NUMBER}) ?%?", folded(text))
    return float(match[1].replace(",", ".")) if match else None


def read_id(text: str) -> str | None:
    if text in FORMULA_ERRORS:
        raise ValueError("the result of a broken formula")
    if DIFFERS in text:
        raise ValueError("since the patient's rows in the clinical table disagree")
    return None if NOT_STATED.fullmatch(folded(text)) else tidy(text)


def read_label(text: str) -> str | None:
    return None if is_missing(text) else whole_number(read_id(text) or "")


def read_event(text: str) -> bool | None:
    """cBioPortal writes 1:DECEASED and 0:LIVING."""
    if (label := read_label(text)) is None:
        return None
    if (event := EVENTS.get(folded(label).split(":")[0])) is None:
        raise ValueError("and must be 1 or 0, yes or no, or dead or alive")
    return event


def read_split(text: str) -> str | None:
    """Return train, val, test or a fold's number. Other text stays, to be refused when folds are made."""
    if (label := read_label(text)) is None:
        return None
    fold = re.fullmatch(r"(?:(?:fold|split)[ _-]?)?(\d{1,9})", name := folded(label))
    return str(int(fold[1])) if fold else SPLITS.get(name, name)


def read_mpp(text: str) -> float | None:
    if is_missing(text) or text == "-":
        return None
    low, high = PLAUSIBLE_MPP
    match = re.fullmatch(rf"({NUMBER}) ?(?:[uμ]m(?:/px|/pixel)?)?", folded(text))
    if match and low <= (value := float(match[1].replace(",", "."))) <= high:
        return value
    raise ValueError(f"and must be a number of µm/px from {low:g} to {high:g}")


READERS: dict[str, Callable[[str], str | bool | None]] = {
    "label": read_label,
    "patient": read_id,
    "site": read_id,
    "event": read_event,
    "split": read_split,
}
"""The fields of a case whose column the user may choose."""
