"""Copying a folder of results into a study. The folder itself is only read."""

import shutil
from contextlib import suppress
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import atomic_folder
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.core.untrusted import check_folder
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.journal import REVIEW
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.results.alignment import PREFIX, copy_alignments
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.folder import TRAINING, ResultsFolder
from napari_msdamil.storage.results.result import change_fingerprint, is_result


def may_copy(source: ResultsFolder, target: ResultsFolder) -> bool:
    """Whether `target` holds nothing but what an earlier copy of `source`, perhaps interrupted, put there."""

    def answers(folder: ResultsFolder) -> set[str]:
        results = (entry.result for entry in folder if entry.result)
        return {digest(each.model, each.inputs, each.probabilities) for each in results}

    return answers(target) <= answers(source)


def copy_results(source: ResultsFolder, target: ResultsFolder, progress: Progress) -> None:
    """The facts that the study has of a slide stay, and each reader's two reviews of it are joined."""
    entries = [entry for entry in source.entries() if entry.case.slide != entry.folder]
    records = source.cohort.records
    failures = source.failures()
    by_name = {case.slide.name: case for case in target.cohort.cases}
    with target.writing(progress):
        given = [_found(entry.case, by_name.get(entry.case.slide.name)) for entry in entries]
        cases = target.cohort.add(given, progress, fill=True)
        for (entry, case), _ in progress.parts("Copying results", list(zip(entries, cases, strict=True))):
            try:
                _copy(entry, case, records.get(entry.case.key), target)
            except InputError as error:
                progress.emit(Note(f"Not copied: {error}"))
            if reason := failures.get(entry.case.key):
                target.note(case, Failure(reason))
        if (source.path / TRAINING).is_dir():
            check_folder(source.path / TRAINING)
            shutil.copytree(source.path / TRAINING, target.path / TRAINING, dirs_exist_ok=True)
        target.write_predictions()


def _found(case: Case, namesake: Case | None) -> Case:
    """A slide that has moved since format 1 knew it may be in the study already."""
    if namesake and is_former(case.fingerprint) and not case.slide.exists():
        with suppress(SlideError):
            if namesake.open_slide().is_known_as(case.fingerprint):
                return replace(case, slide=namesake.slide)
    return case


def _copy(entry: Entry, case: Case, record: Record | None, target: ResultsFolder) -> None:
    slide: Slide | None = None
    if entry.case.fingerprint not in ("", case.fingerprint):
        slide = case.open_slide()
        if not slide.is_known_as(entry.case.fingerprint):
            raise InputError(f"{case.slide} has changed since its result was made.")
    if record and any(edit.kind == REVIEW for edit in record.edits):
        target.cohort.join_reviews(case, record)
    if not is_result(entry.folder):
        return
    check_folder(entry.folder)
    if not is_result(copy := target.path_of(case)):
        with atomic_folder(copy) as temporary:
            without = shutil.ignore_patterns(f"{PREFIX}*")
            shutil.copytree(entry.folder, temporary, ignore=without, dirs_exist_ok=True)
            change_fingerprint(temporary, entry.case.fingerprint, case.fingerprint)
    copy_alignments(entry.folder, copy, slide)
