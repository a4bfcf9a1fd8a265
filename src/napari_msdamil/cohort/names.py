"""When two spellings mean the same class, site or patient."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError


def tidy(text: str) -> str:
    """Return text without invisible characters, and with single spaces between its words only."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\u2060\ufeff\xad]", "", text)).split())


def folded(text: str) -> str:
    """Return what all spellings of a name share, whatever their letter case, spaces and full stop."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold().removesuffix(".")


def patient_key(case: Case) -> str:
    """Return who a slide comes from. A slide without a patient ID stands for a patient of its own."""
    return folded(case.patient) if case.patient else f"\0{case.slide}"


def unify(cases: Sequence[Case], classes: Iterable[str] = ()) -> list[Case]:
    """Give each class and each site one spelling: the one in `classes`, or else the commonest."""
    labels = _spellings(case.label for case in cases) | {folded(name): name for name in classes}
    sites = _spellings(case.site for case in cases)
    return [
        replace(case, label=labels.get(folded(case.label or "")), site=sites.get(folded(case.site or "")))
        for case in cases
    ]


def find_class(name: str, classes: Sequence[str]) -> str:
    """Return the class that the user means by `name`."""
    for each in classes:
        if folded(each) == folded(name):
            return each
    raise InputError(f"There is no class {name!r}. The classes are {', '.join(classes)}.")


def _spellings(names: Iterable[str | None]) -> dict[str, str]:
    counts = Counter(filter(None, (tidy(name or "") for name in names)))
    commonest_first = sorted(counts, key=lambda name: (-counts[name], name))
    return {folded(name): name for name in reversed(commonest_first)}
