"""The cohorts of an evaluation, checked for leaks and split before any model is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.cohort import leaks
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.splits import Fold, make_folds, patients_per_class, reported, site_folds
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.confounding import area_baseline
from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.survey import open_case, survey_tissue
from napari_msdamil.workflows.train.dataset import checked

NO_LABEL = "no label"


@dataclass(frozen=True, eq=False)
class Cohort:
    """All of a table's cases. `usable` indexes those that go on, and `left_out` says why the others do not.

    `areas` has each case's mm² of tissue, and `fingerprints` each usable one's.
    """

    cases: list[Case]
    usable: list[int]
    left_out: dict[int, Failure]
    areas: np.ndarray
    fingerprints: list[str]

    def take(self, indices: Sequence[int] | np.ndarray) -> list[Case]:
        return [self.cases[at] for at in indices]


@dataclass(frozen=True, eq=False)
class Plan:
    """What all runs share. `splits` has each repeat's folds, which index the internal cases."""

    classes: list[str]
    cohorts: dict[str, Cohort]
    splits: list[list[Fold]]

    def tested_in(self) -> np.ndarray:
        """Return (repeats, slides): the number of the fold that tests each internal slide, or 0."""
        numbers = np.zeros((len(self.splits), len(self.cohorts[INTERNAL].cases)), int)
        for repeat, folds in enumerate(self.splits):
            for number, fold in enumerate(folds, 1):
                numbers[repeat, fold.test] = number
        return numbers

    def reported(self, where: str) -> np.ndarray:
        """Return the indices of the cases that the figures and predictions are about."""
        cohort = self.cohorts[where]
        if where == EXTERNAL:
            return np.arange(len(cohort.cases))
        return np.flatnonzero(
            reported(cohort.cases, (cohort.cases[at] for fold in self.splits[0] for at in fold.test))
        )

    def area_scores(self, where: str) -> np.ndarray:
        """Return (repeats, slides, classes) from tissue area alone, held out as the models' scores are."""
        known = self.cohorts[INTERNAL]
        wanted = self.cohorts[where]
        scores = np.full((len(self.splits), len(wanted.cases), len(self.classes)), np.nan)
        for repeat, folds in enumerate(self.splits):
            parts = [(np.r_[fold.train, fold.validation], fold.test) for fold in folds]
            for train, test in (
                parts if where == INTERNAL else [(np.array(known.usable), np.array(wanted.usable))]
            ):
                scores[repeat, test] = area_baseline(
                    known.take(train), known.areas[train], wanted.areas[test]
                )
        return scores


def make_plan(
    cases: Sequence[Case],
    external: Sequence[Case],
    settings: Resolved,
    by_site: bool,
    repeats: int,
    progress: Progress,
) -> Plan:
    """Refuse first what the tables alone show to be wrong, then what the slides show."""

    def split(cases: Sequence[Case], repeat: int) -> list[Fold]:
        seed = settings.seed + repeat
        return site_folds(cases, seed) if by_site else make_folds(cases, settings.folds, seed)

    labelled, task = checked(cases, settings)
    split(labelled, 0)
    classes = task.outputs
    cases = unify(cases, classes)
    external = unify(external, classes)
    _check_external(external, labelled, settings)
    unlabelled = {at: Failure(NO_LABEL) for at, case in enumerate(cases) if case.label is None}
    internal = _surveyed("Checking slides", cases, unlabelled, settings, progress)
    cohorts = {INTERNAL: internal}
    if external:
        cohorts[EXTERNAL] = _surveyed("Checking external slides", external, {}, settings, progress)
        leaks.refuse_shared_slides(
            *(dict(zip(each.fingerprints, each.take(each.usable), strict=True)) for each in cohorts.values())
        )
    usable = internal.take(internal.usable)
    index = np.array(internal.usable)
    if lost := set(classes) - set(patients_per_class(usable)):
        raise InputError(f"No slide of class {min(lost)} can be used.")
    splits = [
        [Fold(index[fold.train], index[fold.validation], index[fold.test]) for fold in split(usable, repeat)]
        for repeat in range(repeats)
    ]
    return Plan(classes, cohorts, splits)


def _check_external(external: Sequence[Case], labelled: Sequence[Case], settings: Resolved) -> None:
    if not external:
        return
    classes = patients_per_class(labelled)
    labels = patients_per_class(external)
    if not labels or labels.keys() - classes.keys():
        raise InputError(
            f"The external cohort's labels must be among {', '.join(classes)}, "
            f"but it has {', '.join(labels) or 'none'}."
        )
    if not settings.one_slide_per_patient:
        leaks.refuse_unknown_patients(external)
    leaks.refuse_shared_patients(labelled, external)


def _surveyed(
    stage: str, cases: list[Case], skipped: dict[int, Failure], settings: Resolved, progress: Progress
) -> Cohort:
    """Find each slide's tissue, which training then takes from the cache."""

    def look(case: Case, share: Progress) -> tuple[str, float]:
        slide, regions, _ = open_case(replace(case, mask=None), settings)
        return slide.fingerprint, survey_tissue(slide, regions, settings, share).area

    wanted = [at for at in range(len(cases)) if at not in skipped]
    looked = each_slide(stage, [cases[at] for at in wanted], look, progress, settings.scheduler)
    outcomes = dict(zip(wanted, looked, strict=True))
    failed = {at: each for at, each in outcomes.items() if isinstance(each, Failure)}
    usable = {at: each for at, each in outcomes.items() if not isinstance(each, Failure)}
    if not usable:
        raise InputError(f"No slide of the cohort can be used. The first: {failed[wanted[0]].reason}")
    areas = np.array([usable[at][1] if at in usable else np.nan for at in range(len(cases))])
    cohort = Cohort(cases, list(usable), skipped | failed, areas, [each[0] for each in usable.values()])
    leaks.refuse_copies(cohort.take(cohort.usable), cohort.fingerprints)
    return cohort
