"""The answers that tissue area alone gives, which a model has to beat."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import InputError
from napari_msdamil.methods.tasks import Task

FOLDS = 5
NO_BASELINE = "There is no row for tissue area alone."


def area_answers(task: Task, cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
    """Return the answers for `new_areas`, with any cut-off chosen on the cases that were learnt from."""
    probabilities = task.from_area(cases, areas, np.concatenate([areas, new_areas]))
    return task.tuned(cases, probabilities[: len(cases)]).answer(probabilities[len(cases) :])


def area_answers_by_fold(
    task: Task, cases: Sequence[Case], areas: np.ndarray, folds: Sequence[Fold]
) -> np.ndarray:
    """Return each case's answer from the fold that tests it."""
    answers = np.full((len(cases), len(task.outputs) + 1), np.nan)
    for fold in folds:
        known = np.concatenate([fold.train, fold.validation])
        answers[fold.test] = area_answers(task, [cases[at] for at in known], areas[known], areas[fold.test])
    return answers


def area_answers_within(task: Task, cases: Sequence[Case], areas: np.ndarray, seed: int) -> np.ndarray:
    """Cross-validate the baseline in a cohort that has no folds, or raise why it cannot be."""
    if shortage := task.shortage(cases):
        raise InputError(f"It has too few {shortage} to learn from.")
    folds = task.folds(
        [replace(case, split=None) for case in cases], min(FOLDS, task.most_folds(cases)), seed
    )
    return area_answers_by_fold(task, cases, areas, folds)
