"""How a tissue correction gets into a folder, which from then on is where its slide's analysis finds it."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.corrections import Correction, own_corrections
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.journal import Fields
from napari_msdamil.storage.cases.records import Record

REPLACED = "replaced"


def take_tissue(
    record: Record, folder: Path, source: Path | None, follows: bool, progress: Progress
) -> Fields:
    """Give a case its correction in `folder`, from another folder's in `source` or else the user's own.

    A new case takes what there is. Later it `follows` only what the user decided after that, so a colleague's
    earlier corrections change none of its answers. A correction that is replaced is set aside.
    Returns the case's new `tissue_time`, if it has one.
    """
    case = record.case
    taken = record.fields.get("tissue_time", 0)
    if not case.fingerprint or is_former(case.fingerprint):
        return {}
    ours = Correction(folder, case.fingerprint)
    theirs = Correction(own_corrections() if source in (None, folder) else source, case.fingerprint)
    if not taken:
        if "former" in record.fields and not theirs.time:
            theirs = Correction(theirs.folder, record.fields["former"])
        is_due = bool(theirs.time and not ours.time)
    elif source in (None, folder):
        is_due = theirs.time > taken and theirs != ours
    else:
        is_due = bool(theirs.time)
    if is_due and (follows or not taken):
        if taken and theirs.content() != ours.content():
            progress.emit(Note(f"{case.name}: its tissue is now as it was last corrected or reset."))
        _take_over(theirs, ours)
    elif is_due and theirs.content() != ours.content():
        progress.emit(Note(f"{case.name}: its tissue was corrected outside the study, which keeps its own."))
    return {"tissue_time": max(time.time(), theirs.time)} if is_due or not taken else {}


def paint_tissue(
    correction: Correction, values: np.ndarray, seen: np.ndarray, found: Callable[[], np.ndarray]
) -> np.ndarray:
    """Apply what was painted since the mask was `seen` to the mask as it is now, and return that.

    `found` gives the tissue without any correction.
    """
    with FileLock(correction.folder / ".lock"):
        stored = correction.load(values.shape)
        merged = np.where(values != seen, values != 0, found() if stored is None else stored)
        correction.save(merged)
    return merged


def _take_over(theirs: Correction, ours: Correction) -> None:
    if (earlier := ours.content()) and earlier != theirs.content():
        Correction(ours.folder / REPLACED, f"{ours.fingerprint}-{digest(earlier)[:8]}").write(earlier)
    if theirs.exists:
        ours.write(theirs.content())
    else:
        ours.reset()
