"""`Record`: a case as its edits leave it, and how a `Case` maps to the fields of an edit."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import candidates
from napari_msdamil.cohort.names import folded
from napari_msdamil.core.keys import digest
from napari_msdamil.storage.cases.journal import Edit, Fields, Journal, field, fields_after, fields_of_kind
from napari_msdamil.storage.layout import TISSUE
from napari_msdamil.storage.places import found_path, found_slide, stored_path

FILES = ("slide", "roi", "mask", "features")
VALUES = (*FILES, "name", "label", "patient", "site", "mpp", "event", "split", "original")
FLAGS = ("guessed", "corrected")
MAPPINGS = {"column": "columns", "role": "roles", "ihc": "ihc"}
"""Each item of these attributes is a field of its own, so two people can edit two cells of a row."""
IHC = field("ihc", "")
_CASE = TypeAdapter(Case)


@dataclass(frozen=True)
class Record:
    """`fields` has the case's own, and these.

    `listed` is gone if the case was removed, and `displaced` says that its file holds another image.
    `version` and `size` are the state of the slide's file when its fingerprint was taken. `former` is its
    fingerprint in format 1, and each `alias` that of one of its files of features. `section` is that of each
    marker's slide, which then had the name `section file`.
    `tissue_time` is when the folder last took its tissue correction over. Until then the user's own counts.
    `final` is, for each column, the label as corrected in review.
    """

    case: Case
    fields: Fields
    edits: Sequence[Edit]

    @property
    def listed(self) -> bool:
        return "listed" in self.fields

    @cached_property
    def identities(self) -> set[str]:
        """Everything by which a model's record of its training may know the case."""
        known = {self.case.fingerprint, self.fields.get("former", ""), digest("case", self.case.key)}
        return {*known, *fields_of_kind(self.fields, "alias")} - {""}

    @cached_property
    def is_corrected(self) -> bool:
        """Whether its label has been corrected in review, for any column."""
        return bool(fields_of_kind(self.fields, "final"))

    def is_like(self, other: "Record | None") -> bool:
        """Whether the two differ at most in reviews, strokes and what was seen of their files."""
        if other is None or (self.listed, "displaced" in self.fields) != (
            other.listed,
            "displaced" in other.fields,
        ):
            return False
        return not changes_to(self.case, vars(other.case))

    def column_for(self, case: Case) -> str:
        """Return the column that reviews of this case are about, when it has the label of `case`."""
        header = case.roles.get("label", "")
        own = self.case.roles.get("label", "")
        if "label" not in case.roles or (not own and candidates("label", [header])):
            header = own  # one of the two came without a table
        return folded(header)

    def correction_for(self, case: Case) -> str | None:
        """A table that was edited after the review is the later edit, and wins."""
        header = case.roles.get("label", "")
        cell = case.columns.get(header, "")
        if cell and cell != self.case.columns.get(header, cell):
            return None
        return self.fields.get(field("final", self.column_for(case)))


def read_record(journal: Journal, key: str) -> Record | None:
    """Return None for a case whose first edit has not arrived yet from another computer."""
    edits = tuple(journal.edits[key])
    fields = found_fields(journal, edits, key)
    if "slide" not in fields:
        return None
    for name in (key, fields.get("fingerprint", "none")):  # these become the names of files
        if name.startswith(".") or os.path.basename(name) != name:  # noqa: PTH119, it is faster
            raise ValueError(f"{name!r} cannot be the name of a file")
    corrections = journal.folder / TISSUE if "tissue_time" in fields else None
    return Record(as_read(case_of(key, fields, corrections), journal.folder), fields, edits)


def found_fields(journal: Journal, edits: Sequence[Edit], key: str) -> Fields:
    """As `fields_after`, with each file's place on this computer."""
    fields = fields_after(edits, key)
    for name in filter(is_file, fields):
        written_in = next(edit.folder for edit in reversed(edits) if name in edit.cases[key])
        find = found_slide if name == "slide" else found_path
        place = find(fields[name], journal.folder, written_in)
        if len(journal.folders) > 1 and not place.exists():  # it moved along at first, and later stayed
            others = (found_path(fields[name], journal.folder, each) for each in journal.folders)
            place = next(filter(Path.exists, others), place)
        fields[name] = place
    return fields


def stored_fields(fields: Fields, folder: Path) -> Fields:
    """The reverse of `found_fields`."""
    return {
        name: stored_path(value, folder) if isinstance(value, Path) else value
        for name, value in fields.items()
    }


def is_file(name: str) -> bool:
    return name in FILES or name.startswith(IHC)


def lacks_column(name: str) -> bool:
    """Whether this is a reviewed label of a case whose own label came from no column."""
    return name.endswith("\t") and name.startswith(("final", "settled", "opinion", "blind"))


def case_of(key: str, fields: Fields, corrections: Path | None = None) -> Case:
    facts: dict[str, Any] = {"key": key, "corrections": corrections, "columns": {}, "roles": {}, "ihc": {}}
    for name, value in fields.items():
        kind, is_item, item = name.partition("\t")
        if is_item and kind in MAPPINGS and value is not None:
            facts[MAPPINGS[kind]][item] = value
        elif value is not None and (name in VALUES or name in FLAGS or name == "fingerprint"):
            facts[name] = value
    return _CASE.validate_python(facts)


def fields_of(facts: Mapping[str, Any]) -> Fields:
    """Return the fields of a case, given as its `vars`. A name that is only its path is none."""
    fields = {name: facts[name] for name in VALUES} | {name: facts[name] or None for name in FLAGS}
    for kind, attribute in MAPPINGS.items():
        fields |= {field(kind, item): value for item, value in facts[attribute].items()}
    if facts["name"] == str(facts["slide"]):
        fields["name"] = None
    return {name: value for name, value in fields.items() if value is not None}


def as_read(case: Case, folder: Path) -> Case:
    """Mark a new `Case` object as what `folder` gave out."""
    object.__setattr__(case, "as_read", vars(case) | {"as_read": None, "folder": folder})
    return case


def edited(record: Record, changes: Fields) -> Case:
    """Return a record's case with these changes, which are not stored."""
    if not changes:
        return record.case
    case = case_of(record.case.key, record.fields | changes, record.case.corrections)
    return replace(case, as_read=record.case.as_read)


def changes_to(case: Case, base: Mapping[str, Any]) -> Fields:
    """Return the fields in which a case differs from the `vars` of another."""
    old = fields_of(base)
    new = fields_of(vars(case))
    return {name: new.get(name) for name in old | new if new.get(name) != old.get(name)}


def with_files(case: Case, change: Callable[[Path], Path]) -> Case:
    """Return the case with `change` applied to each file that it names."""
    files: dict[str, Any] = {name: change(Path(file)) for name in FILES if (file := getattr(case, name))}
    return replace(case, ihc={marker: change(Path(file)) for marker, file in case.ihc.items()}, **files)
