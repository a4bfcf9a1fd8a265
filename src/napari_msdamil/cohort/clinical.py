"""Joining a clinical table, which has a row for each patient, to the slides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_msdamil.cohort import tcga
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import ALIASES, AmbiguousColumns, bare, candidates, named
from napari_msdamil.cohort.conventions.own_rows import Cells, OwnRows
from napari_msdamil.cohort.names import id_key
from napari_msdamil.cohort.roles import assign_role, headers_of
from napari_msdamil.cohort.sheet import SheetRow, read_records
from napari_msdamil.cohort.survival import latest
from napari_msdamil.cohort.values import DIFFERS, NOT_STATED, READERS, is_missing
from napari_msdamil.core.errors import InputError, listed, some_of
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress

FOLLOW_UP_FILE, FOLLOW_UP = "follow_up.tsv", "follow_ups.days_to_follow_up"


class NothingMatches(InputError):
    """The clinical table has none of the slides' patients."""


def join_clinical(
    cases: Sequence[Case], path: PathLike, patient: str | None, progress: Progress, *, replaces: bool = False
) -> list[Case]:
    """Add each patient's clinical columns to their cases, and report the rows that match nothing.

    `patient` is the column that the user has named, which may be in either table. A column that the cases
    have with other values is added under another name, unless the table `replaces` those.
    """
    path = Path(path)
    headers, records = read_records(path, (*ALIASES["patient"], *filter(None, [patient])))
    if long := [f"row {record.number}: {record.problem}" for record in records if record.problem]:
        raise InputError(listed(f"{path} cannot be used:", long))
    ids, key = _join_on(cases, path, records, _keys(headers, patient), patient)
    rows: dict[str, list[SheetRow]] = defaultdict(list)
    for record in records:
        rows[_id(record.cells[key]) or f"\0{record.number}"].append(record)
    own_rows = OwnRows(headers, [record.cells for record in records], cases)
    own = [
        own_rows.cells(case, [record.cells for record in rows.get(each, ())])
        for case, each in zip(cases, ids, strict=True)
    ]
    _report(cases, ids, own, rows, key, path, progress)
    matched = [cells or dict.fromkeys(headers, "") for cells in own]
    if "demographic.days_to_death" in headers and (times := _follow_up_times(path, key, progress)):
        headers = [*headers, FOLLOW_UP]
        matched = [cells | {FOLLOW_UP: times.get(each, "")} for cells, each in zip(matched, ids, strict=True)]
    names = {header: _joined_name(header, cases, matched) for header in headers}
    if replaces and (differing := [header for header in headers if names[header] != header]):
        progress.emit(Note(f"{path.name} changes values in these columns: {', '.join(differing)}."))
        names = {header: header for header in headers}
    return [
        _with_cells(case, cells, names, replaces=replaces) for case, cells in zip(cases, matched, strict=True)
    ]


def _follow_up_times(clinical: Path, key: str, progress: Progress) -> dict[str, str]:
    """Return each patient's last follow-up from the file that a download of the GDC has beside its table."""
    if not (path := clinical.with_name(FOLLOW_UP_FILE)).is_file():
        return {}
    try:
        _, records = read_records(path, (key,))
    except InputError as error:  # only survival needs it, and that refuses to go without
        progress.emit(Note(f"The times of follow-up were not read. {error}"))
        return {}
    visits: dict[str, list[str]] = defaultdict(list)
    for record in records:
        visits[_id(record.cells.get(key, ""))].append(record.cells.get(FOLLOW_UP, ""))
    return {patient: latest(DIFFERS.join(times)) or "" for patient, times in visits.items() if patient}


def _id(text: str) -> str:
    return "" if NOT_STATED.fullmatch(key := id_key(text)) else key


def _keys(headers: list[str], patient: str | None) -> list[str]:
    chosen = named(patient, headers) if patient else None
    return list(dict.fromkeys(filter(None, (chosen, *candidates("patient", headers)))))


def _join_on(
    cases: Sequence[Case], path: Path, records: list[SheetRow], keys: list[str], patient: str | None
) -> tuple[list[str], str]:
    """Return each case's ID, and the clinical column that holds it.

    Columns of the same name are joined first, since two kinds of numbers can match by chance.
    """
    held = {key: {_id(record.cells[key]) for record in records} - {""} for key in keys}
    own = _keys(headers_of(cases), patient)
    shared = [
        ([_id(case.columns.get(header, "")) for case in cases], key)
        for header in own
        for key in keys
        if bare(header) == bare(key)
    ]
    if matching := [(ids, key) for ids, key in shared if held[key].intersection(ids)]:
        return max(matching, key=lambda pair: len(held[pair[1]].intersection(pair[0])))
    settled = assign_role(cases, "patient", patient and named(patient, own)) if own else cases
    ids = [_id(case.patient or case.slide.stem) for case in settled]
    keys = [key for key in keys if held[key].intersection(ids)]
    if not keys and tcga.PATIENT in own:
        ids = [_id(case.columns.get(tcga.PATIENT, "")) for case in cases]
        keys = [key for key in held if held[key].intersection(ids)]
    if not keys:
        theirs = "; ".join(f"{key} has {min(values, default='nothing')}" for key, values in held.items())
        raise NothingMatches(
            f"{path}: no row matches a slide's patient. The slides have IDs such as {ids[0]}, and {theirs}. "
            "Name the column of the patients with --patient."
        )
    alike = all(
        _id(record.cells[key]) == _id(record.cells[keys[0]]) for record in records for key in keys[1:]
    )
    if not alike and not (patient and named(patient, keys)):
        raise AmbiguousColumns("patient", keys, path)
    return ids, keys[0]


def _joined_name(header: str, cases: Sequence[Case], matched: list[Cells]) -> str:
    """A column that both tables have becomes one, unless they disagree."""
    for case, cells in zip(cases, matched, strict=True):
        own, theirs = case.columns.get(header, ""), cells[header]
        if own and not is_missing(own) and not is_missing(theirs) and id_key(own) != id_key(theirs):
            return f"{header} (clinical)"
    return header


def _with_cells(case: Case, cells: Cells, names: dict[str, str], *, replaces: bool) -> Case:
    """Fields that the new columns may change are opened again. In a table that `replaces`, NA withdraws."""
    columns = dict(case.columns)
    for header, text in cells.items():
        own = columns.get(names[header], "")
        says_nothing = not text if replaces else is_missing(text)
        if not own or not (says_nothing or id_key(own) == id_key(text)):
            columns[names[header]] = text
    opened: dict[str, Any] = {role: None for role in READERS if _reopens(case, role, columns)}
    roles = {role: header for role, header in case.roles.items() if role not in opened}
    return replace(case, columns=columns, roles=roles, **opened)


def _reopens(case: Case, role: str, columns: Cells) -> bool:
    """What the user chose or typed stays, and so does a patient unless a new column could hold it."""
    header, value = case.roles.get(role, ""), getattr(case, role)
    if not (header == tcga.SITE or candidates(role, [header])):
        return False
    as_read = id_key(str(value)) == id_key(case.columns.get(header, ""))
    has_rival = bool(candidates(role, columns.keys() - case.columns.keys()))
    return value is None or (as_read and has_rival and (role == "patient" or header == tcga.SITE))


def _report(
    cases: Sequence[Case],
    ids: list[str],
    own: list[Cells | None],
    rows: dict[str, list[SheetRow]],
    key: str,
    path: Path,
    progress: Progress,
) -> None:
    wanted = set(ids)
    unjoined = [
        (Path(case.name).name, each) for case, each, cells in zip(cases, ids, own, strict=True) if not cells
    ]
    unused = [
        f"{first.cells[key]} in row {first.number}"
        for each, (first, *_) in rows.items()
        if each not in wanted
    ]
    normal = [
        case.name for case, cells in zip(cases, own, strict=True) if cells and tcga.is_normal_tissue(case)
    ]
    progress.emit(
        Note(f"{path.name} is joined by {key} to {len(cases) - len(unjoined):,} of {len(cases):,} slides.")
    )
    for heading, problems in (
        (
            f"Slides whose patient has no row in {path.name}",
            [name for name, each in unjoined if each not in rows],
        ),
        (
            f"Slides whose patient has only other samples in {path.name}",
            [name for name, each in unjoined if each in rows],
        ),
        (f"Patients in {path.name} who have no slide", unused),
        ("Slides of normal tissue, by their TCGA barcode, which also get their patient's values", normal),
    ):
        if problems:
            progress.emit(Note(some_of(heading, problems)))
