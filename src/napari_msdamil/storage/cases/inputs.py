"""The cases that a command's arguments stand for, where some may be studies."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort import inputs
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import is_study


def gather(
    paths: Iterable[PathLike],
    mpp: float | None = None,
    choices: Choices | None = None,
    progress: Progress | None = None,
    *,
    need_slides: bool = True,
) -> list[Case]:
    """As `cohort.inputs.gather`. A study gives its cases with their corrected labels and tissue."""
    given = list(map(Path, paths))
    others = [path for path in given if not is_study(path)]
    cases = []
    for path in filter(is_study, given):
        study = StudyCases(path)
        if not (own := study.cases):
            raise InputError(f"The study {path} has no slides yet.")
        own = [case if case.mpp else replace(case, mpp=mpp) for case in own]
        if choices and choices != Choices():
            own = inputs.with_choices(own, choices, progress or Progress(), ask=False)
        cases += study.reviewed(own)
    known = {case.slide for case in cases}
    rest = inputs.gather(others, mpp, choices, progress, need_slides=need_slides) if others else []
    return cases + [case for case in rest if not known or case.slide.resolve() not in known]
