"""`StoredCases`: a folder's records, kept up to date with its journal, and the writing of edits."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.untrusted import reporting_damage
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.storage.cases import legacy
from napari_msdamil.storage.cases.history import Step, steps_of, undoing
from napari_msdamil.storage.cases.journal import (
    EDIT,
    FOUND,
    IN_ORDER,
    STUDY,
    Edit,
    Fields,
    Journal,
    fields_after,
    login_name,
)
from napari_msdamil.storage.cases.records import Record, found_fields, is_file, read_record, stored_fields
from napari_msdamil.storage.layout import EDITS, RESULTS_FORMAT, TISSUE
from napari_msdamil.storage.results.result import CORRECTION, SUFFIX, load_scores, result_keys


class StoredCases:
    """Whatever is read is as all writers have left it by then. Reading changes nothing on disk.

    `user` is the name under which edits are recorded.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.corrections = self.path / TISSUE
        self.user = login_name()
        self._journal = Journal(self.path)
        self._records: dict[str, Record] = {}
        self._derived: dict[str, tuple[Mapping[str, Record], list[Case]]] = {}
        self._format: int | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)

    @property
    def records(self) -> Mapping[str, Record]:
        """By key, in the order in which they came. It is the same object until a case has an edit."""
        journal = self._journal
        with journal.lock:
            results = result_keys(self.path)  # first, since a run records a case before its result
            journal.refresh()
            unrecorded = self._unrecorded_results(key for key in results if key not in journal.edits)
            if self._format is None:
                self._format = self._read_legacy(unrecorded)
            journal.assume(
                Edit(0, key, "", FOUND, str(self.path), {key: fields})
                for key, fields in unrecorded.items()
                if key not in journal.edits
            )
            if journal.changed:
                with reporting_damage(self.path / EDITS, "record of edits"):
                    keys = [key for key in journal.edits if key in journal.changed and key != STUDY]
                    new = {key: record for key in keys if (record := read_record(journal, key))}
                self._records = self._records | new
                journal.changed.clear()
            return self._records

    @property
    def cases(self) -> list[Case]:
        """The cases in the order in which they came, with their labels as given and not as reviewed."""
        return self._until_edited(
            "cases", lambda: [record.case for record in self.records.values() if record.listed]
        )

    def _until_edited(self, name: str, derive: Callable[[], list[Case]]) -> list[Case]:
        """Return a copy of a list that depends on the records alone, and is derived anew after an edit."""
        records = self.records
        if name not in self._derived or self._derived[name][0] is not records:
            self._derived[name] = records, derive()
        return list(self._derived[name][1])

    @property
    def is_format_1(self) -> bool:
        return (self._format or legacy.stored_format(self.path)) == 1

    @property
    def is_read_only(self) -> bool:
        try:
            tempfile.TemporaryFile(
                dir=self.path / EDITS if (self.path / EDITS).is_dir() else self.path
            ).close()
        except OSError:
            return self.path.is_dir()
        return False

    def require_writable(self) -> None:
        if self.is_read_only:
            raise InputError(f"{self.path} is read-only, so nothing can be changed in it.")

    @property
    def shared(self) -> Fields:
        """The fields that belong to no case. `share` sets them."""
        with self._journal.lock:
            self._journal.refresh()
            return fields_after(self._journal.edits.get(STUDY, ()), STUDY)

    def share(self, fields: Mapping[str, Any]) -> None:
        """Set fields of `shared` to anything that JSON holds, or remove them with None."""
        self._write(EDIT, {STUDY: dict(fields)})

    def record(self, case: Case) -> Record:
        if (record := self.records.get(case.key)) is None:
            raise InputError(f"{case.slide} is not among the cases of {self.path}. Add it first.")
        return record

    def history(self, case: Case) -> list[Step]:
        """Return what was done to the case, by whom and when, the earliest first."""
        return steps_of(self.record(case).edits, case.key)

    def last_step(self) -> Step | None:
        """Return the latest thing that `user` did to any case, and that nobody has undone."""
        edits = [edit for record in self.records.values() for edit in record.edits]
        undone = {edit.undoes for edit in edits}
        own = (each for each in edits if each.by == self.user and each.kind != FOUND and not each.undoes)
        for edit in sorted({each.time: each for each in own}.values(), key=IN_ORDER, reverse=True):
            steps = (step for key in edit.cases for step in steps_of(self._journal.edits[key], key))
            if edit.time not in undone and (step := next((s for s in steps if s.edits[-1] is edit), None)):
                return step
        return None

    def undo(self, step: Step, *, everywhere: bool = False) -> None:
        """Take back a step of a case's `history`, by a new edit. `everywhere` does so in all its cases."""
        records = self.records
        last = step.edits[-1]
        undone: dict[str, Fields] = {}
        for key in filter(records.__contains__, last.cases if everywhere else [step.key]):
            fields = undoing(Step(key, step.edits, ""), records[key].edits)
            if any(map(is_file, fields)):
                earlier = [each for each in records[key].edits if each.time < step.edits[0].time]
                found = found_fields(self._journal, earlier, key)
                fields = {name: found.get(name) for name in fields}
            undone[key] = fields
        if last.kind == FOUND or not any(undone.values()):
            raise InputError("This cannot be undone, or what it changed has been changed again since.")
        self._write(last.kind, undone, undoes=last.time)

    def _write(self, kind: str, cases: Mapping[str, Fields], by: str = "", undoes: int | None = None) -> None:
        """What was only found is of use in a read-only folder too, where it is kept in memory."""
        stored = {key: stored_fields(fields, self.path) for key, fields in cases.items() if fields}
        if not stored:
            return
        with self._journal.lock:
            known = self.records
            edit = self._journal.new(kind, by or self.user, stored, undoes)
            try:
                self._upgrade([record.case for record in known.values()])
                self._journal.append(edit)
            except OSError:
                if not self.is_read_only:
                    raise
                if kind != FOUND:
                    self.require_writable()
                self._journal.assume([edit])

    def _upgrade(self, cases: list[Case]) -> None:
        if self._format != RESULTS_FORMAT:
            self._journal.append()
            if (version := legacy.stored_format(self.path)) != RESULTS_FORMAT:
                legacy.retire(self.path, version, cases)
            self._format = RESULTS_FORMAT

    def _read_legacy(self, unrecorded: dict[str, Fields]) -> int:
        if (version := legacy.stored_format(self.path)) != RESULTS_FORMAT:
            self._journal.assume(legacy.legacy_edits(self.path, unrecorded))
        return version

    def _unrecorded_results(self, keys: Iterable[str]) -> dict[str, Fields]:
        """A result that was saved or copied into the folder is a case too."""
        unrecorded = {}
        for key in sorted(keys):
            with suppress(InputError):
                result = load_scores(self.path / f"{key}{SUFFIX}")
                facts = {"slide": result.slide, "mpp": result.mpp, "fingerprint": result.fingerprint}
                unrecorded[key] = facts | {"listed": True}
        return unrecorded

    def _keep_correction_of(self, case: Case) -> None:
        """A result that was copied in brings the tissue correction that it was made with."""
        used = self.path / f"{case.key}{SUFFIX}" / CORRECTION
        correction = Correction(self.corrections, case.fingerprint)
        if used.is_file() and not used.is_symlink() and not correction.time:
            correction.write(used.read_bytes())
