"""The cohorts of an evaluation, checked for leaks and split before any model is trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.cohort import leaks
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.splits import Fold, keeps_sites_apart, reported
from napari_msdamil.core.errors import Failure, InputError, listed
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.experiment import EXTERNAL, INTERNAL
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.models.facts import UNLABELLED
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.evaluate.baseline import area_answers, area_answers_by_fold
from napari_msdamil.workflows.survey import survey_case
from napari_msdamil.workflows.train.dataset import checked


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

    task: Task
    cohorts: dict[str, Cohort]
    splits: list[list[Fold]]

    def tested_in(self) -> np.ndarray:
        """Return (repeats, slides): the number of the fold that tests each internal slide, or 0."""
        numbers = np.zeros((len(self.splits), len(self.cohorts[INTERNAL].cases)), int)
        for repeat, folds in enumerate(self.splits):
            for number, fold in enumerate(folds, 1):
                numbers[repeat, fold.test] = number
        return numbers

    @property
    def new_sites(self) -> bool:
        """Whether each internal slide is scored by networks that have not seen its site."""
        return all(keeps_sites_apart(self.cohorts[INTERNAL].cases, folds) for folds in self.splits)

    def reported(self, where: str) -> np.ndarray:
        """Return the indices of the cases that the figures and predictions are about."""
        cohort = self.cohorts[where]
        if where == EXTERNAL:
            return np.arange(len(cohort.cases))
        return np.flatnonzero(
            reported(cohort.cases, (cohort.cases[at] for fold in self.splits[0] for at in fold.test))
        )

    def area_answers(self, where: str) -> np.ndarray:
        """Return (repeats, slides, n) from tissue area alone, held out as the models' answers are."""
        known = self.cohorts[INTERNAL]
        if where == INTERNAL:
            return np.array(
                [area_answers_by_fold(self.task, known.cases, known.areas, each) for each in self.splits]
            )
        usable = known.usable
        answers = area_answers(self.task, known.take(usable), known.areas[usable], self.cohorts[where].areas)
        return np.array([answers] * len(self.splits))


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
        return task.folds(cases, settings.folds, settings.seed + repeat, by_site=by_site)

    labelled, task = checked(cases, settings)
    split(labelled, 0)
    cases = unify(task.complete(cases), task.outputs)
    external = unify(task.complete(external), task.outputs)
    if external:
        task.check_external(external)
        if not settings.one_slide_per_patient:
            leaks.refuse_unknown_patients(external)
        leaks.refuse_shared_patients(labelled, external)
    unlabelled = {at: Failure(UNLABELLED) for at, case in enumerate(cases) if case.label is None}
    internal = surveyed_cohort("Checking slides", cases, unlabelled, settings, progress)
    cohorts = {INTERNAL: internal}
    if external:
        cohorts[EXTERNAL] = surveyed_cohort("Checking external slides", external, {}, settings, progress)
        leaks.refuse_shared_slides(
            *(dict(zip(each.fingerprints, each.take(each.usable), strict=True)) for each in cohorts.values())
        )
    usable = internal.take(internal.usable)
    index = np.array(internal.usable)
    if shortage := task.shortage(usable):
        reasons = [each.reason for at, each in internal.left_out.items() if at not in unlabelled]
        raise InputError(listed(f"Too few {shortage} can be used:", reasons))
    splits = [
        [Fold(index[fold.train], index[fold.validation], index[fold.test]) for fold in split(usable, repeat)]
        for repeat in range(repeats)
    ]
    return Plan(task, cohorts, splits)


def surveyed_cohort(
    stage: str, cases: list[Case], skipped: dict[int, Failure], settings: Resolved, progress: Progress
) -> Cohort:
    """Find each slide's tissue, which training then takes from the cache."""

    def look(case: Case, share: Progress) -> tuple[str, float]:
        surveyed = survey_case(settings, case, share)
        return surveyed.source.fingerprint, surveyed.area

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
