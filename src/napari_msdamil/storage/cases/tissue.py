"""How a tissue correction gets into a folder, which from then on is where its slide's analysis finds it."""

import time
from dataclasses import replace
from pathlib import Path

from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.corrections import Correction, own_corrections
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.records import Record

REPLACED = "replaced"


def with_tissue(
    record: Record, folder: Path, source: Path | None, follows: bool, progress: Progress
) -> Record:
    """Give a case its correction in `folder`, from another folder's in `source` or else the user's own.

    A new case takes what there is. Later it `follows` only what the user decided after that, so a colleague's
    earlier corrections change none of its answers. A correction that is replaced is set aside.
    """
    case = record.case
    if not case.fingerprint or is_former(case.fingerprint):
        return record
    ours = Correction(folder, case.fingerprint)
    theirs = Correction(own_corrections() if source in (None, folder) else source, case.fingerprint)
    if not record.tissue_time:
        if record.former and not theirs.time:
            theirs = Correction(theirs.folder, record.former)
        is_due = bool(theirs.time and not ours.time)
    elif source in (None, folder):
        is_due = theirs.time > record.tissue_time
    else:
        is_due = bool(theirs.time)
    if is_due and (follows or not record.tissue_time):
        if record.tissue_time and theirs.content() != ours.content():
            progress.emit(Note(f"{case.name}: its tissue is now as it was last corrected or reset."))
        _take_over(theirs, ours)
    elif is_due and theirs.content() != ours.content():
        progress.emit(Note(f"{case.name}: its tissue was corrected outside the study, which keeps its own."))
    now = max(time.time(), theirs.time) if is_due or not record.tissue_time else record.tissue_time
    return replace(record, case=replace(case, corrections=folder), tissue_time=now)


def _take_over(theirs: Correction, ours: Correction) -> None:
    if (earlier := ours.content()) and earlier != theirs.content():
        Correction(ours.folder / REPLACED, f"{ours.fingerprint}-{digest(earlier)[:8]}").write(earlier)
    if theirs.exists:
        ours.write(theirs.content())
    else:
        ours.reset()
