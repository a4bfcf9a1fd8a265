"""When two spellings mean the same class, site or patient."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError

GAP = re.compile("[ _\u2010-\u2015\u2212-]+")
SPELLINGS_KEPT = 2**16
"""Each edit of a cohort compares all its names again."""


@lru_cache(maxsize=SPELLINGS_KEPT)
def tidy(text: str) -> str:
    """Return text without invisible characters, and with single spaces between its words only."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\u2060\ufeff\xad]", "", text)).split())


@lru_cache(maxsize=SPELLINGS_KEPT)
def folded(text: str) -> str:
    """Return what all spellings of a name share, whatever their letter case, spaces and full stop."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold().removesuffix(".")


def patient_key(case: Case) -> str:
    """Return who a slide comes from. A slide without a patient ID stands for a patient of its own."""
    return id_key(case.patient) if case.patient else f"\0{case.slide}"


@lru_cache(maxsize=SPELLINGS_KEPT)
def id_key(text: str) -> str:
    """Return what all spellings of an ID share. 12 and 12.0 are one ID, but 007 and 7 are two."""
    return whole_number(folded(text))


def whole_number(text: str) -> str:
    """Return 1.0 as 1: pandas writes it so in a column that has a gap. 1,000 may be a thousand, and stays."""
    return re.sub(r"^(-?\d+)(?!,000$)[.,]0+$", r"\1", text)


def without_gaps(key: str) -> str:
    return GAP.sub("", key)


def look_alike(cases: Iterable[Case]) -> list[tuple[Case, Case]]:
    """Return a case each of two patients whose IDs differ only in spaces or dashes, as P-1 and P 1 do.

    1-12 and 11-2 do not, since their digits are parted in different places.
    """
    groups: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        if case.patient:
            key = patient_key(case)
            groups[without_gaps(key)].setdefault(key, case)
    return [
        (group[one], group[other])
        for group in groups.values()
        for one, other in combinations(group, 2)
        if _gaps(one) <= _gaps(other) or _gaps(other) <= _gaps(one)
    ]


def _gaps(key: str) -> set[int]:
    """Return the places at which an ID's digits are parted."""
    between_digits = re.finditer(rf"(?<=\d){GAP.pattern}(?=\d)", key)
    return {len(without_gaps(key[: gap.start()])) for gap in between_digits}


def unify(cases: Sequence[Case], classes: Iterable[str] = ()) -> list[Case]:
    """Give each class, site and patient one spelling: the one in `classes`, or else the commonest."""
    labels = _spellings(case.label for case in cases) | {folded(name): name for name in classes}
    sites = _spellings(case.site for case in cases)
    patients = _spellings((case.patient for case in cases), id_key)

    def spelled(case: Case) -> Case:
        label = labels.get(folded(case.label or ""))
        site = sites.get(folded(case.site or ""))
        patient = patients.get(id_key(case.patient or ""))
        is_same = (label, site, patient) == (case.label, case.site, case.patient)
        return case if is_same else replace(case, label=label, site=site, patient=patient)

    return list(map(spelled, cases))


def find_class(name: str, classes: Sequence[str]) -> str:
    """Return the class that the user means by `name`."""
    for each in classes:
        if folded(each) == folded(name):
            return each
    raise InputError(f"There is no class {name!r}. The classes are {', '.join(classes)}.")


def _spellings(names: Iterable[str | None], key: Callable[[str], str] = folded) -> dict[str, str]:
    counts: Counter[str] = Counter()
    for name, count in Counter(names).items():
        if name and tidy(name):
            counts[tidy(name)] += count
    commonest_first = sorted(counts, key=lambda name: (-counts[name], name))
    return {key(name): name for name in reversed(commonest_first)}
