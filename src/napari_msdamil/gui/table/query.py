"""Which rows a typed filter shows, and the order of a column."""

import operator
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from napari_msdamil.cohort.values import number
from napari_msdamil.storage.table.column import Column

SIGNS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
COMPARISON = re.compile(rf"\s*({'|'.join(SIGNS)})\s*(.*)")
FLAGS = {True: "yes", False: "no"}
DIGITS = re.compile(r"\d+")


def matching(columns: Mapping[str, Column], query: str, count: int) -> np.ndarray:
    """Return which rows meet every condition. Those are parted by ; and are like age > 60, or any text."""
    shown = np.ones(count, bool)
    for condition in filter(None, map(str.strip, query.casefold().split(";"))):
        shown &= _meeting(columns, condition, count)
    return shown


def ranks(values: pd.Series) -> np.ndarray:
    """Return numbers that sort as the values should, with s2 before s10. A gap is NaN."""
    if values.dtype.kind in "ifb":
        return values.to_numpy(float, na_value=np.nan)
    codes, texts = pd.factorize(values)
    padded = [DIGITS.sub(lambda digits: digits[0].zfill(12), text.casefold()) for text in texts.tolist()]
    return np.append(np.argsort(sorted(range(len(padded)), key=padded.__getitem__)), np.nan)[codes]


def _meeting(columns: Mapping[str, Column], condition: str, count: int) -> np.ndarray:
    """A column may also go by its title alone, such as risk, if no other has that title."""
    titles = Counter(each.title for each in columns.values())
    named = {each.title: each for each in columns.values() if titles[each.title] == 1} | dict(columns)
    for name in sorted(named, key=len, reverse=True):
        start = name.casefold()
        if condition.startswith(start) and (match := COMPARISON.fullmatch(condition[len(start) :])):
            return _compared(named[name], match[1], match[2])
    found = np.zeros(count, bool)
    for column in (each for each in columns.values() if each.values.dtype.kind not in "ifb"):
        codes, texts = pd.factorize(column.values)
        found |= np.array([*(condition in text.casefold() for text in texts.tolist()), False])[codes]
    return found


def _compared(column: Column, sign: str, wanted: str) -> np.ndarray:
    """With nothing after it, = finds the empty cells and != the others."""
    known = column.values.notna().to_numpy()
    if not wanted:
        return ~known if sign == "=" else known
    limit = number(wanted)
    if column.is_number:
        return known & SIGNS[sign](ranks(column.values), np.nan if limit is None else limit)
    codes, values = pd.factorize(column.values)
    texts = [FLAGS.get(each, each).casefold() for each in values.tolist()]
    if limit is None or sign in ("=", "!="):
        return np.array([*(SIGNS[sign](text, wanted) for text in texts), False])[codes]
    return SIGNS[sign](np.array([*map(number, texts), None], float), limit)[codes]
