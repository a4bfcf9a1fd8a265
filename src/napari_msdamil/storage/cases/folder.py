"""`CaseFolder`: the owner of a folder's cases, with their reviews and tissue corrections."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded, tidy, unify
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.identity import LENGTH
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases import identify, tables
from napari_msdamil.storage.cases.files import CaseFiles
from napari_msdamil.storage.cases.journal import EDIT, REVIEW, TABLE, Fields, field
from napari_msdamil.storage.cases.records import (
    Record,
    as_read,
    changes_to,
    edited,
    fields_of,
    found_fields,
    is_file,
    with_files,
)
from napari_msdamil.storage.cases.strokes import NO_CELLS, stroke_edit, stroke_keys, strokes_on
from napari_msdamil.storage.layout import REGIONS
from napari_msdamil.storage.results.result import result_key
from napari_msdamil.storage.results.review import Review, as_correction, joining_edit, review_edit, reviews_of


class CaseFolder(CaseFiles):
    """A case has a lasting key, and stays with its image. Each method writes only the fields it changes."""

    # Editing

    def add(
        self, cases: Iterable[Case], progress: Progress | None = None, *, fill: bool = False
    ) -> list[Case]:
        """Record the cases, and return them as they are then known. `progress` is told what has changed.

        A known slide keeps its key. Of its fields, those change that the case states otherwise than the last
        table did. With `fill` it keeps all that it has, and the case only fills the gaps.
        """
        progress = progress or Progress()
        cases = list(cases)
        own = [case for case in cases if self.gave(case)]
        records = self.records
        self._write(EDIT, {case.key: {"listed": True} for case in own if not records[case.key].listed})
        self.update(own)
        keys = iter(self._enter([case for case in cases if not self.gave(case)], fill, progress))
        keys_in_order = [case.key if self.gave(case) else next(keys) for case in cases]
        self._complete(dict(zip(keys_in_order, cases, strict=True)), progress)
        records = self.records
        return [records[key].case for key in keys_in_order]

    def update(self, cases: Iterable[Case]) -> None:
        """Store what the caller has changed in cases that came from here. Other people's edits stay."""
        records = self.records
        edits = {}
        for case in cases:
            record = records.get(case.key) or self.record(case)
            changes = changes_to(case, case.as_read or vars(record.case))
            edit = {name: self._kept(name, value) for name, value in changes.items() if name != "slide"}
            if "label" in edit:
                edit |= {name: None for name in tables.OF_LABEL if name in record.fields}
            edits[case.key] = tables.with_corrections(tables.with_cells(edit, record.case), record)
        self._write(EDIT, edits)

    def add_clinical(self, path: PathLike, progress: Progress | None = None) -> None:
        """Join a table that has a row for each patient. Its new values replace those of the same columns."""
        self._write(TABLE, self._clinical_edits(path, None, progress or Progress()))

    def remove(self, cases: Iterable[Case]) -> None:
        """Take cases off the list. Nothing is deleted: a slide that is added again has all that it had."""
        records = self.records
        self._write(EDIT, {case.key: {"listed": None} for case in cases if case.key in records})

    def set_regions(self, case: Case, geojson: str | None) -> Case:
        """Store what was drawn on a case's slide as its `roi`, or that nothing is. Returns the case then."""
        self.require_writable()
        roi = None if geojson is None else self._copied(geojson.encode(), f"{case.slide.stem}.geojson")
        self._write(EDIT, {self.record(case).case.key: {"roi": roi}})
        return self.record(case).case

    def save_strokes(self, slide: Slide, cells: np.ndarray, seen: np.ndarray | None = None) -> None:
        """Store a case's `strokes`. Given those that the painter had `seen`, store only the difference."""
        if (case := self.case_of(slide)) is None:
            raise InputError(f"{slide.path} is not among the slides of {self.path}. Add it first.")
        stored = self.strokes(slide)
        if stored is None or seen is None:
            seen = NO_CELLS if stored is None else stored
        self._write(EDIT, {case.key: stroke_edit(next(stroke_keys(slide)), np.asarray(cells), seen)})

    def strokes(self, slide: Slide) -> np.ndarray | None:
        """Return the row, column and class of each cell that was painted on a slide."""
        alike = (each for each in self.records.values() if slide.is_known_as(each.case.fingerprint))
        return strokes_on(slide, list(alike), self.path)

    def note_tissue(self, case: Case) -> None:
        """Put a correction of the tissue, which has a file of its own, into the case's history."""
        self._write(EDIT, {case.key: {"tissue": True}})

    def with_clinical(self, path: PathLike, patient: str | None, progress: Progress) -> list[Case]:
        """Return the cases as `add_clinical` would leave them, without storing that."""
        records = self.records
        edits = self._clinical_edits(path, patient, progress)
        if any(edits.values()):
            progress.emit(Note(f"{Path(path).name} counts for this run only. The study is not changed."))
        return [edited(records[key], edit) for key, edit in edits.items()]

    # Reviews

    def reviews(self, case: Case) -> tuple[Review, ...]:
        """Return each reader's review of the case, the latest last."""
        return reviews_of(self.record(case), case)

    def review(self, case: Case, reviewer: str | None = None) -> Review:
        """Return a reader's review, or without a name the latest one. It may be empty."""
        name = reviewer and tidy(reviewer)
        own = [each for each in self.reviews(case) if name in (None, each.reviewer)]
        return own[-1] if own else Review(name or "", case.label)

    def change_review(self, case: Case, change: Callable[[Review], Review], reviewer: str = "") -> Review:
        """Apply `change` to this reader's review as it is now. Those of other readers stay."""
        with self._journal.lock:
            old = self.review(case, reviewer)
            edit = review_edit(self.record(case), case, old, change(old))
            self._write(REVIEW, {case.key: edit}, by=old.reviewer)
            return self.review(case, reviewer)

    def join_reviews(self, case: Case, other: Record) -> None:
        """Add what readers said of the slide in another folder."""
        self._write(REVIEW, {case.key: joining_edit(self.record(case), other)})

    def set_final_label(self, case: Case, label: str | None) -> None:
        """Settle a case: from now on this label counts, or with None the given one. Each reader's stays."""
        column = self.record(case).column_for(case)
        edit = {
            field("final", column): as_correction(tidy(label or ""), case),
            field("settled", column): True,
        }
        self._write(REVIEW, {case.key: edit})

    @property
    def corrected_cases(self) -> list[Case]:
        """The cases to train and evaluate on: a label that was corrected in review replaces the given one."""
        return self._until_edited("corrected", self._corrected_cases)

    def _corrected_cases(self) -> list[Case]:
        cases = self.cases
        reviewed = self.reviewed(cases)
        return [
            new if new is old else as_read(new, self.path) for old, new in zip(cases, reviewed, strict=True)
        ]

    def reviewed(self, cases: Iterable[Case]) -> list[Case]:
        """Return some of the cases as `corrected_cases` has them, each for its own column of labels."""
        records = self.records
        return unify([with_correction(case, records.get(case.key)) for case in cases])

    # The steps of adding

    def _enter(self, cases: Sequence[Case], fill: bool, progress: Progress) -> list[str]:
        """Give each case the key that it has here, or a new one, and write what it changes."""
        if not cases:
            return []
        cases = [self._as_stored(case) for case in tables.as_chosen(cases, self.cases)]
        seen = identify.identified([case.slide for case in cases], list(self.records.values()), progress)
        seen = [_of_its_image(case, each) for case, each in zip(cases, seen, strict=True)]
        given = [
            replace(case, fingerprint=each.get("fingerprint", ""))
            for case, each in zip(cases, seen, strict=True)
        ]
        known = {record.case.fingerprint for record in self.records.values()}
        self.migrate(progress, [case.slide for case in given if case.fingerprint not in known])
        places = {
            case.slide: case.fingerprint for case, each in zip(given, seen, strict=True) if "size" in each
        }
        replaced = [each for each in self.cases if places.get(each.slide) not in (None, each.fingerprint)]
        self.follow_files(replaced, progress)
        records = self.records
        matches = identify.match(given, list(records.values()))
        taken = set(records)
        edits: dict[str, Fields] = {}
        found: dict[str, Fields] = {}
        for index, case in enumerate(given):
            if record := matches.get(index):
                key = record.case.key
                edits[key] = self._edit_of(record, case, fill) | ({} if record.listed else {"listed": True})
                is_guess = record.case.fingerprint and not case.fingerprint
                stays = is_guess or ((fill or "size" not in seen[index]) and record.case.slide.exists())
                found[key] = {} if stays else {"slide": case.slide, "displaced": None} | seen[index]
            else:
                edits[_free_key(case, taken)] = fields_of(vars(case)) | seen[index] | {"listed": True}
        keys = list(edits)
        for key, record in records.items():
            if record.listed and key not in edits and record.case.slide in places:
                progress.emit(
                    Note(f"{record.case.slide} holds another image than before, which is a new case.")
                )
                edits[key] = {"listed": None}
        self._move(found, progress)
        self._write(TABLE, edits)
        now = self.records
        kept = [] if fill else tables.kept(given, [now[key].case for key in keys])
        for text in (*tables.told(edits, records), *kept):
            progress.emit(Note(text))
        return keys

    def _clinical_edits(self, path: PathLike, patient: str | None, progress: Progress) -> dict[str, Fields]:
        records = self.records
        edits = tables.clinical_edits(
            [each for each in records.values() if each.listed], path, patient, progress
        )
        for text in tables.told(edits, records):
            progress.emit(Note(text))
        return edits

    def _edit_of(self, record: Record, case: Case, fill: bool) -> Fields:
        if fill:
            return tables.filling_edit(case, record)
        given = [edit for edit in record.edits if edit.kind == TABLE]
        earlier = found_fields(self._journal, given, record.case.key)
        return tables.with_corrections(tables.table_edit(case, record, earlier), record)

    def _as_stored(self, case: Case) -> Case:
        stored = with_files(case, Path.resolve)
        name = "" if case.name == str(case.slide) == str(stored.slide) else case.name
        return replace(stored, name=name, roi=self._kept("roi", case.roi), mask=self._kept("mask", case.mask))

    def _kept(self, name: str, value: Any) -> Any:
        """Return a field's value as it is stored."""
        return Path(value).resolve() if value and is_file(name) else value

    def _copied(self, content: bytes, name: str) -> Path:
        path = self.path / REGIONS / f"{digest(np.frombuffer(content, np.uint8))[:8]}-{name}"
        if not path.exists():
            write_file(path, content)
        return path


def with_correction(case: Case, record: Record | None) -> Case:
    label = record.correction_for(case) if record and record.is_corrected else None
    if label and folded(label) != folded(case.label or ""):
        original = case.original if case.corrected else case.label
        return replace(case, label=label, corrected=True, original=original)
    return case


def _of_its_image(case: Case, seen: Fields) -> Fields:
    """A case from another folder stays with its image, even if its file is away or holds another."""
    is_other = len(case.fingerprint) == LENGTH and seen.get("fingerprint") not in (None, case.fingerprint)
    if case.slide == case.as_read.get("slide") and is_other:
        return {"fingerprint": case.fingerprint, "displaced": True}
    return {"fingerprint": case.fingerprint} if case.fingerprint and not case.slide.exists() else seen


def _free_key(case: Case, taken: set[str]) -> str:
    wanted = case.key or result_key(case.slide)
    key = next(key for key in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if key not in taken)
    taken.add(key)
    return key
