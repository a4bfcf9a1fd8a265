"""CLAM's splits_0.csv, which lists the slides of train, val and test, or a folder of such files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort import tcga
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded, id_key
from napari_msdamil.cohort.sheet import is_table, read_records
from napari_msdamil.cohort.splits import MOST_GIVEN_FOLDS, TEST, TRAIN, UNUSED, VALIDATION, owners
from napari_msdamil.cohort.values import read_split
from napari_msdamil.core.errors import InputError, listed, some_of
from napari_msdamil.core.progress import Note, Progress

FILE_NAME = re.compile(r"splits_(\d+)(?:_bool)?\.csv", re.IGNORECASE)
"""CLAM writes each split as a list and as a table of True and False. Its `_descriptor` has only counts."""


def with_split_files(cases: Sequence[Case], path: Path, progress: Progress) -> list[Case]:
    """Return the cases that the files list. Their `split` has a side for each file, parted by spaces."""
    files = _files_in(path) if path.is_dir() else [path]
    sides = [_read(file) for file in files]
    header = f"split in {path.absolute().name}"
    kept = []
    left_out = []
    by_file = [_sides_of(cases, side, file) for side, file in zip(sides, files, strict=True)]
    for case, patient in zip(cases, owners(cases), strict=True):
        if not any(name in side for side in sides for name in _names(case)):
            left_out.append(Path(case.name).name)
            continue
        own = [each.get(patient, UNUSED) for each in by_file]
        split = " ".join(own)
        columns = {**case.columns, header: split}
        kept.append(replace(case, split=split, columns=columns, roles={**case.roles, "split": header}))
    if not kept:
        raise InputError(
            f"{path} lists none of these slides or their patients. It has names such as "
            f"{min(sides[0], default='')}, and they have names such as {left_out[0]}."
        )
    unknown = sorted(set().union(*sides).difference(*map(_names, kept)))
    for heading, listing in (
        (f"Slides that {path.name} does not list, left out", left_out),
        (f"Names in {path.name} that have no slide", unknown),
    ):
        if listing:
            progress.emit(Note(some_of(heading, listing)))
    return kept


def _sides_of(cases: Sequence[Case], sides: dict[str, str], path: Path) -> dict[str, str]:
    """Return each patient's side. Unless told otherwise, CLAM splits by slide, which may part a patient."""
    found: dict[str, set[str]] = defaultdict(set)
    for case, patient in zip(cases, owners(cases), strict=True):
        found[patient].update(sides[name] for name in _names(case) if name in sides)
    if parted := [
        f"{patient}: {' and '.join(sorted(own))}" for patient, own in found.items() if len(own) > 1
    ]:
        raise InputError(listed(f"{path} puts these patients on two sides:", parted))
    return {patient: min(own) for patient, own in found.items() if own}


def is_split_file(name: str) -> bool:
    return is_table(Path(name)) or Path(name).is_dir()


def _files_in(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir(), reverse=True)
    numbered = {int(match[1]): path for path in paths if (match := FILE_NAME.fullmatch(path.name))}
    if not 0 < len(numbered) <= MOST_GIVEN_FOLDS:
        raise InputError(f"{folder} must hold 1 to {MOST_GIVEN_FOLDS} files named like splits_0.csv.")
    return [numbered[number] for number in sorted(numbered)]


def _read(path: Path) -> dict[str, str]:
    """Return the side of each name. Some programs repeat their test set as val."""
    headers, records = read_records(path, (TRAIN,))
    columns = {
        header: side for header in headers if (side := read_split(header)) in (TRAIN, VALIDATION, TEST)
    }
    names: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for header, side in columns.items():
            cell = record.cells[header]
            name = {"true": record.cells[headers[0]], "false": ""}.get(folded(cell), cell)
            if name:
                names[side].add(id_key(name))
    if names[VALIDATION] == names[TEST]:
        del names[VALIDATION]
    sides: dict[str, list[str]] = defaultdict(list)
    for side, own in names.items():
        for name in own:
            sides[name].append(side)
    if twice := [f"{name}: {' and '.join(own)}" for name, own in sorted(sides.items()) if len(own) > 1]:
        raise InputError(listed(f"{path} puts these on two sides:", twice))
    return {name: own[0] for name, own in sides.items()}


def _names(case: Case) -> list[str]:
    """Return what a file may call a case. CLAM lists slides, and MCAT and SurvPath list patients."""
    slide = case.slide
    names = (case.name, slide.name, slide.stem, slide.stem.removesuffix(".ome"), tcga.barcode_of(slide))
    return [id_key(name) for name in (*names, case.patient) if name]
