"""The cases that a command's arguments stand for, where some may be studies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort import inputs
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import with_choices
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.settings import Settings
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
    """As `cohort.inputs.gather`. A study gives its cases with their corrected labels and tissue.

    The `choices` and `mpp` count for this run, and change nothing in the study.
    """
    given = list(map(Path, paths))
    others = [path for path in given if not is_study(path)]
    cases = []
    for path in filter(is_study, given):
        cases += _of_study(StudyCases(path), mpp, choices or Choices(), progress or Progress())
    known = {case.slide for case in cases}
    rest = inputs.gather(others, mpp, choices, progress, need_slides=need_slides) if others else []
    return cases + [case for case in rest if not known or case.slide.resolve() not in known]


def _of_study(study: StudyCases, mpp: float | None, choices: Choices, progress: Progress) -> list[Case]:
    study.follow_files(progress=progress)
    if not (cases := study.cases):
        raise InputError(f"The study {study.path} has no slides yet.")
    if choices.clinical is not None:
        cases = study.with_clinical(choices.clinical, choices.patient, progress)
    if (columns := replace(choices, clinical=None)) != Choices():
        cases = inputs.with_choices(cases, columns, progress, ask=False)
    return study.reviewed(replace(case, mpp=mpp) if mpp and not case.mpp else case for case in cases)


def as_cases(
    inputs: Sequence[Case | PathLike] | PathLike,
    choices: Choices | None = None,
    progress: Progress | None = None,
    settings: Settings | None = None,
) -> list[Case]:
    """Accept cases, or paths of slides, folders, tables and studies. Slides with features may be absent."""
    given = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    paths = [each for each in given if not isinstance(each, Case)]
    cases = [each for each in given if isinstance(each, Case)]
    if cases and choices and choices != Choices():
        cases = with_choices(cases, choices, progress or Progress(), ask=False)
    need_slides = not (settings and settings.features)
    return cases + (gather(paths, None, choices, progress, need_slides=need_slides) if paths else [])
