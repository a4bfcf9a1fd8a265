"""The slides that a command's arguments stand for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.folders import may_hold_slides
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.sheet import is_table
from napari_msdamil.cohort.table import listed, read_cohort
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.slides.readers.formats import main_path
from napari_msdamil.slides.readers.series import main_files


def gather(paths: Iterable[PathLike], mpp: float | None = None) -> list[Case]:
    """Return a case for each distinct slide in slides, folders and tables, each under a name of its own.

    `mpp` is given to the cases that have none from their table.
    """
    given = list(map(Path, paths))
    if missing := [str(path) for path in given if not path.exists()]:
        raise InputError(listed("There is no such file or folder:", missing))
    cases: dict[Path, Case] = {}
    listing = cache(main_files)
    for path in given:
        for case in (
            read_cohort(path) if is_table(path) or may_hold_slides(path) else [Case(main_path(path, listing))]
        ):
            cases.setdefault(case.slide.resolve(), case)
    names = Counter(case.name for case in cases.values())
    return unify(
        [
            replace(case, mpp=case.mpp or mpp, name=case.name if names[case.name] == 1 else str(case.slide))
            for case in cases.values()
        ]
    )
