"""The cases that a command's arguments stand for, where some may be studies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import gather, with_choices
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import is_study


def as_cases(
    given: Sequence[Case | PathLike] | PathLike,
    choices: Choices | None = None,
    progress: Progress | None = None,
    *,
    mpp: float | None = None,
    need_slides: bool = True,
) -> list[Case]:
    """Accept cases, or paths of slides, folders, tables and studies.

    A study gives its cases with their corrected labels and tissue. The `choices` and `mpp` count for this
    run, and change nothing in it.
    """
    choices = choices or Choices()
    progress = progress or Progress()
    items = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    cases = [each for each in items if isinstance(each, Case)]
    if cases and choices != Choices():
        cases = with_choices(cases, choices, progress, ask=False)
    paths = [Path(each) for each in items if not isinstance(each, Case)]
    studied = [
        case
        for path in filter(is_study, paths)
        for case in _of_study(StudyCases(path), mpp, choices, progress)
    ]
    others = [path for path in paths if not is_study(path)]
    rest = gather(others, mpp, choices, progress, need_slides=need_slides) if others else []
    known = {case.slide for case in studied}
    return cases + studied + [case for case in rest if not known or case.slide.resolve() not in known]


def _of_study(study: StudyCases, mpp: float | None, choices: Choices, progress: Progress) -> list[Case]:
    study.follow_files(progress=progress)
    if not (cases := study.cases):
        raise InputError(f"The study {study.path} has no slides yet.")
    if choices.clinical is not None:
        cases = study.with_clinical(choices.clinical, choices.patient, progress)
    if (columns := replace(choices, clinical=None)) != Choices():
        cases = with_choices(cases, columns, progress, ask=False)
    return study.reviewed(replace(case, mpp=mpp) if mpp and not case.mpp else case for case in cases)
