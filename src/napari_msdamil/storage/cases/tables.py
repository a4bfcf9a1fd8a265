"""Which fields a table edits when it is added again, and how that is told."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.clinical import join_clinical
from napari_msdamil.cohort.columns import Choices, candidates
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.roles import assign, assign_role, sources_of
from napari_msdamil.cohort.values import READERS
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.cases.history import differences
from napari_msdamil.storage.cases.journal import TABLE, Fields, field, fields_after, fields_of_kind
from napari_msdamil.storage.cases.records import Record, case_of, changes_to, fields_of, lacks_column

ANALYSED = ("mpp", "roi", "mask")
"""The fields that a table withdraws by an empty cell. For a role, that only means "not known"."""
OF_LABEL = ("guessed", "corrected", "original")
MOST_TOLD = 5


def table_edit(given: Case, record: Record, earlier: Fields) -> Fields:
    """Return the fields that `given` edits: those that it states otherwise than the `earlier` tables did.

    So a table that has not changed takes back nothing that was typed or drawn since.
    """
    known = record.case
    stated = _stated(given, known)
    edit = {name: value for name, value in stated.items() if value != earlier.get(name)}
    for name in ANALYSED:
        if name in edit and edit[name] is None and record.fields.get(name) != earlier[name]:
            del edit[name]
    roles = {**known.roles, **fields_of_kind(edit, "role")}
    for role in reversed(READERS):  # a survival time may depend on the event
        header = roles.get(role)
        cell = field("column", header or "")
        is_other_column = header != known.roles.get(role)
        is_emptied = stated.get(cell) == "" and role not in stated and known.columns.get(header or "")
        if is_emptied and not is_other_column:
            edit.pop(cell, None)
            edit.pop(role, None)
        elif header and header != given.roles.get(role) and (given.columns or role in given.roles):
            edit.pop(role, None)
            edit |= _refilled(record, edit, role, header)
        elif is_other_column or cell in edit:
            edit[role] = getattr(given, role)
    for name in OF_LABEL:
        edit.pop(name, None)
        if "label" in edit and stated.get(name) != record.fields.get(name):
            edit[name] = stated.get(name)
    return edit if given.columns else with_cells(edit, known)


def clinical_edits(
    records: Sequence[Record], path: PathLike, patient: str | None, progress: Progress
) -> dict[str, Fields]:
    """Return, by key, the fields that a clinical table edits. As for `table_edit`, only new values do."""
    cases = [record.case for record in records]
    chosen = sources_of(cases, "patient")
    patient = patient or (chosen[0] if len(chosen) == 1 else None)
    joined = join_clinical(cases, path, patient, progress, replaces=True)
    edits = {}
    for record, case in zip(records, assign(joined, Choices(patient=patient), ask=False), strict=True):
        earlier = fields_after((each for each in record.edits if each.kind == TABLE), case.key)
        changes = changes_to(case, vars(record.case))
        edit = {name: value for name, value in changes.items() if value is None or value != earlier.get(name)}
        for role in reversed(READERS):
            if (header := record.case.roles.get(role)) and case.roles.get(role) == header:
                edit.pop(role, None)
                edit |= _refilled(record, edit, role, header)
        edits[case.key] = with_corrections(edit, record)
    return edits


def filling_edit(given: Case, record: Record) -> Fields:
    """Return the fields that `given` has and the record lacks."""
    fields = {name: value for name, value in fields_of(vars(given)).items() if name not in record.fields}
    for role in READERS:
        if role in record.fields or role in record.case.roles:
            for name in (role, field("role", role), *OF_LABEL * (role == "label")):
                fields.pop(name, None)
    return fields


def with_cells(edit: Fields, known: Case) -> Fields:
    """A typed value also replaces its cell, so that it outlasts a change of column."""
    cells = {}
    for role in ("label", "patient", "site"):
        if role in edit and field("role", role) not in edit and (header := known.roles.get(role)):
            cells[field("column", header)] = edit[role] or ""
    return cells | edit


def with_corrections(edit: Fields, record: Record) -> Fields:
    """A new label is later than the review that corrected the old one, which it therefore withdraws."""
    known = record.case
    cells = fields_of_kind(edit, "column")
    edit = dict(edit)
    for header, text in cells.items():
        name = field("final", folded(header))
        if header == known.roles.get("label") or name in record.fields:
            edit |= {name: None} if text != known.columns.get(header, text) else {}
    chosen = edit.get(field("role", "label"))
    if "label" in edit and chosen is None:
        edit[field("final", record.column_for(known))] = None
    if chosen and not known.roles.get("label") and candidates("label", [chosen]):
        edit |= _reviews_moved(record, folded(chosen), edit.get("label", known.label))
    return edit


def as_chosen(new: Sequence[Case], known: Sequence[Case], *, always: bool = False) -> list[Case]:
    """Give new cases the columns that were chosen for the known ones: `always`, or where they have none."""
    cases = list(new)
    for role in READERS:
        if len(taken := sources_of(known, role)) == 1:
            having = [at for at, case in enumerate(cases) if taken[0] in case.columns]
            having = [at for at in having if always or role not in cases[at].roles]
            chosen = assign_role([cases[at] for at in having], role, taken[0]) if having else []
            for at, case in zip(having, chosen, strict=True):
                cases[at] = case
    return cases


def told(edits: Mapping[str, Fields], records: Mapping[str, Record]) -> list[str]:
    """Return a sentence for each kind of value that these edits replace."""
    changes = defaultdict(list)
    for key, edit in edits.items():
        if record := records.get(key):
            for title, old, new in differences(record.fields, edit, replaced_only=True):
                changes[title].append(f"{record.case.slide.name} ({old} → {new})")
    return [f"Changed the {title} of {_some(slides)}." for title, slides in changes.items()]


def kept(given: Sequence[Case], now: Sequence[Case]) -> list[str]:
    """Return a sentence for each role in which the cases stay unlike the table."""
    sentences = []
    for role in READERS:
        slides = [
            f"{own.slide.name} ({getattr(own, role)})"
            for case, own in zip(given, now, strict=True)
            if role in case.roles and folded(str(getattr(case, role))) != folded(str(getattr(own, role)))
        ]
        if slides:
            cause = "It was edited after the table gave it, or its cell is empty."
            sentences.append(f"Kept the {role} of {_some(slides)}. {cause}")
    return sentences


def _some(slides: Sequence[str]) -> str:
    count = f"{len(slides):,} slides: " if len(slides) > 1 else ""
    return count + ", ".join(slides[:MOST_TOLD]) + ", …" * (len(slides) > MOST_TOLD)


def _stated(given: Case, known: Case) -> Fields:
    """A bare path, a subfolder's name and --mpp take nothing away from what a table has said."""
    stated = fields_of(vars(given)) | {name: getattr(given, name) for name in ANALYSED if name in given.roles}
    del stated["slide"]
    if _is_described(known) and not _is_described(given):
        has_mpp = known.mpp and known.columns.get(known.roles.get("mpp", ""))
        for name in ("name", "label", "guessed", *["mpp"] * bool(has_mpp)):
            stated.pop(name, None)
    return stated


def _is_described(case: Case) -> bool:
    """Whether the user has stated who or what the slide is, and not only where it lies."""
    return bool(case.patient or len(case.columns) > 1 or (case.label and not case.guessed))


def _refilled(record: Record, edit: Fields, role: str, header: str) -> Fields:
    """Return the role's new value, if the edited cells give the column that was chosen for it another."""
    if not fields_of_kind(edit, "column"):
        return {}
    cases = record.case, case_of("", record.fields | edit)
    old, new = (assign_role([replace(each, corrected=False)], role, header)[0] for each in cases)
    is_same = getattr(old, role) == getattr(new, role) and field("column", header) not in edit
    return {} if is_same else {role: getattr(new, role)}


def _reviews_moved(record: Record, column: str, label: str | None) -> Fields:
    """Labels that were given before there was a table are about its usual column of labels."""
    moved: Fields = {}
    is_same = label is None or folded(label) == folded(record.case.label or "")
    for name, value in record.fields.items():
        if lacks_column(name) and (is_same or not name.startswith("final")):
            moved |= {name: None, name + column: value}
    return moved
