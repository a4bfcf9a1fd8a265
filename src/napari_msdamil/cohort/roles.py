"""Which column gives the cases their label, patient, site, event and split."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from napari_msdamil.cohort import tcga
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import (
    SAMPLE_NAMES,
    AmbiguousColumns,
    Choices,
    among,
    bare,
    candidates,
    named,
)
from napari_msdamil.cohort.names import folded, id_key, unify
from napari_msdamil.cohort.survival import event_in, may_mark_censoring, meaning, with_follow_up
from napari_msdamil.cohort.values import DIFFERS, READERS, is_missing, read_event
from napari_msdamil.core.errors import InputError, listed

NONE, NO_COLUMN = "none", ""
"""What the user names, and what `Case.roles` then has, where no column is to be used."""

BY_PATIENT, BY_SITE = "(by patient)", "(by site)"
"""What `Case.roles` has as the split, where the user said what the folds keep together."""
GROUPINGS = {"patient": BY_PATIENT, "site": BY_SITE}


def headers_of(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(header for case in cases for header in case.columns))


def sources_of(cases: Iterable[Case], role: str) -> list[str]:
    """Return the headers from which the cases have a field."""
    return list(dict.fromkeys(header for case in cases if (header := case.roles.get(role))))


def assign(cases: Sequence[Case], choices: Choices | None = None, *, ask: bool = True) -> list[Case]:
    """Fill the cases' fields from the columns that the user has named, or else from those with usual names.

    A field that is already settled changes only if a column is named for it. One that several columns could
    fill raises `AmbiguousColumns`. Without `ask` it stays open, so that only work that needs it asks.
    """
    cases = list(cases)
    for role in READERS:
        try:
            cases = assign_role(cases, role, getattr(choices, role, None))
        except AmbiguousColumns:
            if ask:
                raise
    return unify(cases)


def assign_role(cases: Sequence[Case], role: str, name: str | None = None) -> list[Case]:
    header = _chosen(cases, role, name) if name else _usual([c for c in cases if _is_open(c, role)], role)
    if header is None:
        return list(cases)
    assigned, problems = [], []
    for case in cases:
        if name:
            stays = role == "label" and case.corrected and case.roles.get(role) == header
        else:
            stays = not _is_open(case, role) or header not in case.columns
        try:
            assigned.append(case if stays else _filled(case, role, header))
        except ValueError as error:
            problems.append(f"{case.name}: it is {case.columns[header]}, {error}")
    if problems:
        message = listed(f"The column {header} cannot be used as the {role}:", problems)
        samples = (case.columns[each] for case in cases for each in among(SAMPLE_NAMES, case.columns))
        if DIFFERS in message and any(DIFFERS in each for each in samples):
            message += "\nThose rows are of several samples. Name each slide's sample in a column sample_id."
        raise InputError(message)
    return assigned


def with_events_read_again(cases: Sequence[Case]) -> list[Case]:
    """A study of version 0.2 has the events of a column such as censorship stored the wrong way round."""
    headers = sources_of(cases, "event")
    if len(headers) == 1 and may_mark_censoring(headers[0]):
        having = [case for case in cases if case.roles.get("event")]
        again = iter(assign_role(having, "event", headers[0]))
        return [next(again) if case.roles.get("event") else case for case in cases]
    return list(cases)


def columns_taken(cases: Sequence[Case]) -> str | None:
    """Return a sentence that names the source of each field, or None if the cases came from no table."""
    if not any(case.roles or case.guessed for case in cases):
        return None
    parts = []
    for role in READERS:
        sources = sources_of(cases, role)
        if role == "label" and any(case.guessed for case in cases):
            sources.append("the subfolders' names")
        if sources or role in ("label", "patient", "site"):
            parts.append(f"{role}: {' and '.join(sources) or NONE}{meaning(cases, role)}")
    return f"Columns taken. {'; '.join(parts)}."


def _is_open(case: Case, role: str) -> bool:
    return role not in case.roles and (getattr(case, role) is None or (role == "label" and case.guessed))


def _filled(case: Case, role: str, header: str) -> Case:
    text = case.columns.get(header, "")
    changes: dict[str, Any] = {role: event_in(header, text) if role == "event" else READERS[role](text)}
    if role == "label":
        changes |= {"guessed": False, "corrected": False}
    case = replace(case, roles={**case.roles, role: header}, **changes)
    return with_follow_up(case) if role in ("label", "event") else case


def _chosen(cases: Sequence[Case], role: str, name: str) -> str:
    headers = headers_of(cases)
    if role == "split" and (name in GROUPINGS.values() or folded(name) in GROUPINGS):
        return GROUPINGS.get(folded(name), name)
    if header := named(name, headers):
        return header
    if folded(name) == NONE:
        return NO_COLUMN
    known = f"The columns are {', '.join(headers[:200])}." if headers else "These slides came with no table."
    raise InputError(f"There is no column {name!r} to take as the {role}. {known}")


def _usual(cases: Sequence[Case], role: str) -> str | None:
    headers = headers_of(cases)
    usual = candidates(role, headers)
    if role == "site" and not usual and tcga.SITE in headers:
        return tcga.SITE
    if role == "event":
        usual = [header for header in usual if _holds_events(cases, header)]
    if len(usual) > 1 and role in ("patient", "site"):
        return _grouping_column(cases, role, usual)
    usual = [header for header in usual if bare(header) == role] or usual
    if len(usual) > 1:
        raise AmbiguousColumns(role, usual)
    return usual[0] if usual else None


def _holds_events(cases: Sequence[Case], header: str) -> bool:
    try:
        return {read_event(case.columns.get(header, "")) for case in cases} != {None}
    except ValueError:
        return False


def _grouping_column(cases: Sequence[Case], role: str, headers: list[str]) -> str:
    """Return the fullest of columns that group the slides alike.

    A column that has the role's own name also wins if no other joins slides that it keeps apart.
    """
    groups = {header: _groups(cases, header) for header in headers}
    headers = [header for header in headers if groups[header]] or headers[:1]
    first, *others = headers
    fullest = max(headers, key=lambda header: len(groups[header]))
    named_so = bare(first) in (role, f"{role}id") and first == fullest
    if named_so and all(_within(groups[each], groups[first]) for each in others):
        return first
    for one, other in combinations(headers, 2):
        if not (_within(groups[one], groups[other]) and _within(groups[other], groups[one])):
            raise AmbiguousColumns(role, headers)
    return fullest


def _groups(cases: Sequence[Case], header: str) -> dict[int, str]:
    cells = enumerate(case.columns.get(header, "") for case in cases)
    return {at: id_key(text) for at, text in cells if not is_missing(text)}


def _within(fine: dict[int, str], coarse: dict[int, str]) -> bool:
    """Tell whether each group of `fine` lies in one group of `coarse`, on the slides that both know."""
    pairs = {(fine[at], coarse[at]) for at in fine.keys() & coarse.keys()}
    return len(pairs) == len({group for group, _ in pairs})
