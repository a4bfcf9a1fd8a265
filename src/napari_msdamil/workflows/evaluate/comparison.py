"""A study's models side by side, on the patients that none of them had seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress, permutations
from typing import Any, Self

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.evaluation.experiment import AREA
from napari_msdamil.evaluation.metrics.intervals import Bootstrap
from napari_msdamil.evaluation.metrics.patients import scored
from napari_msdamil.evaluation.metrics.summary import (
    caveats,
    heading,
    headline_metrics,
    held_out,
    with_interval,
)
from napari_msdamil.evaluation.metrics.table import TITLES
from napari_msdamil.evaluation.report.tables import ReportTable
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.cases.training import TrainingFolds
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.models.facts import ModelFacts, opened_facts
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.study import Study, open_study
from napari_msdamil.workflows.evaluate.baseline import NO_BASELINE, area_answers_within

SEED = 0
INTERNAL = "Within the training cohort."
EXTERNAL = "Outside the training cohort."
UNCHECKED = "Not known to be held out."


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """`figures` has each model's metrics, and those of tissue area alone, as metrics.json has them.

    `differences[a, b]` has a's less b's. `answers` has each model's answer for each of `cases`.
    These are the patients of the models' folds. `external` compares the models on the patients outside their
    training cohort. A study that has only such patients has them here, as `group` says.
    """

    cases: list[Case]
    tasks: dict[str, Task]
    answers: dict[str, np.ndarray]
    figures: dict[str, dict[str, Any]]
    differences: dict[tuple[str, str], dict[str, Any]]
    notes: list[str]
    group: str = INTERNAL
    external: "ModelComparison | None" = None

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that all rows have, the main one first."""
        names = [*headline_metrics(next(iter(self.figures.values()))), "sensitivity", "specificity"]
        alike = len({each.get("positive") for each in self.figures.values()}) == 1
        return [
            name
            for name in names[: None if alike else -2]
            if all(name in each for each in self.figures.values())
        ]

    @property
    def heading(self) -> str:
        counts = heading(next(iter(self.figures.values())))
        return f"{self.group} {counts.replace('held-out ', '') if self.group == UNCHECKED else counts}"

    def table(self) -> ReportTable:
        rows = [
            [name, *(with_interval(own[each]) for each in self.metrics)] for name, own in self.figures.items()
        ]
        return ReportTable(self.heading, "", ["Model", *(TITLES[each] for each in self.metrics)], rows)

    def difference(self, name: str, minus: str) -> str:
        """Return the paired difference in the main metric, as text."""
        return with_interval(self.differences[name, minus][self.metrics[0]], "+")

    def disagreeing(self, one: str, other: str) -> list[int]:
        """Return the indices of the cases on which two models disagree, the widest gap first."""
        if unknown := {one, other} - set(self.answers):
            raise InputError(f"{min(unknown)} is not among the compared models: {', '.join(self.answers)}.")
        gaps = {}
        for at in range(len(self.cases)):
            (task, scores), (their_task, theirs) = self._read(one, at), self._read(other, at)
            if task.endpoint.disagrees(scores, their_task.endpoint, theirs):
                gaps[at] = -np.abs(scores - theirs).max()
        return sorted(gaps, key=gaps.__getitem__)

    def disagreements(self, one: str, other: str) -> pd.DataFrame:
        """Return a row for each slide on which two models disagree, with its label and both answers."""
        rows = []
        for at in self.disagreeing(one, other):
            case = self.cases[at]
            answers = [
                task.wording.headline(scores) for task, scores in (self._read(one, at), self._read(other, at))
            ]
            rows.append([case.name, case.patient, self.tasks[one].wording.label_text(case), *answers])
        return pd.DataFrame(rows, columns=["slide", "patient", "label", one, other])

    def summary(self) -> str:
        """Return the table, the paired differences and the notes as plain text."""
        rows = [
            [name, minus, self.difference(name, minus), str(len(self.disagreeing(name, minus)))]
            for name, minus in combinations(self.figures, 2)
        ]
        title = "Paired differences. An interval that holds 0 shows no difference."
        pairs = ReportTable(
            title, "", ["Model", "Minus", TITLES[self.metrics[0]], "Slides that differ"], rows
        )
        own = [self.table().text(), *([pairs.text()] if rows else []), *self.notes]
        return "\n\n".join([*own, *([self.external.summary()] if self.external else [])])

    def _read(self, name: str, at: int) -> tuple[Task, np.ndarray]:
        *probabilities, cutoff = self.answers[name][at].tolist()
        task = replace(self.tasks[name], cutoff=None if np.isnan(cutoff) else cutoff)
        return task, task.scores(np.array(probabilities))


def compare_models(
    study: Study | PathLike, models: Sequence[str] = (), *, progress: Progress | None = None
) -> ModelComparison:
    """Compare a study's models on the same patients, with paired differences and the tissue-area baseline.

    A slide counts if every model has an answer for it from networks that never saw its patient, by
    today's IDs. Patients of the folds and patients outside the training cohort are never pooled.

    Args:
        study: A study, or its folder.
        models: The models' names; by default all, the newest first. Those that predict something else than
            the first are left out, and by default so are those whose folds share patients.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    if not isinstance(study, Study) and not is_study(study):
        raise InputError(f"{study} is not a study's folder.")
    study = study if isinstance(study, Study) else open_study(study)
    included = [_StudyModel.read(study, name) for name in models or study.models[::-1]]
    if not included:
        raise InputError(f"The study {study.path} has no model yet.")
    first = included[0]
    notes = []
    if others := [each.name for each in included if not first.task.asks_the_same(each.task)]:
        notes.append(f"Left out, as they do not ask what {first.name} does: {', '.join(others)}.")
    included = [each for each in included if each.name not in others]
    for each in included:
        if count := each.training.split_patients:
            notes.append(
                f"By today's IDs, patients in several folds of {each.name}: {count}. Train it again."
            )
    sound = [each for each in included if not each.training.split_patients]
    included = sound if sound and not models else included
    if drafts := [each.name for each in included if each.facts.resolved().draft]:
        notes.append(f"Drafts, trained and scored on a small sample of each slide: {', '.join(drafts)}.")

    reviewed = study.reviewed(map(first.task.labelled, study.cases))
    labelled = [case for case in reviewed if first.task.target(case) is not None]
    answers = {each.name: each.answers(labelled, progress) for each in included}
    if not (answering := [each for each in included if scored(answers[each.name]).any()]):
        raise InputError(
            " ".join([f"No labelled slide has a held-out answer of {', '.join(answers)}.", *notes])
        )
    if silent := [each.name for each in included if each not in answering]:
        notes.append(f"Left out, as they have no held-out answer: {', '.join(silent)}.")
    common = np.all([scored(answers[each.name]) for each in answering], axis=0)
    inside = np.array([[bool(each.training.folds_of(case)) for case in labelled] for each in answering])
    groups = {INTERNAL: common & inside.all(axis=0), EXTERNAL: common & ~inside.any(axis=0)}
    if lacking := np.count_nonzero(~common):
        notes.append(f"Labelled slides that lack some model's held-out answer, left out for all: {lacking}.")
    if mixed := np.count_nonzero(common & inside.any(axis=0) & ~inside.all(axis=0)):
        notes.append(f"Slides in the training cohort of only some of the models, left out for all: {mixed}.")
    compared = [
        _compared(
            answering,
            list(compress(labelled, rows)),
            {n: a[rows] for n, a in answers.items()},
            group,
            progress,
        )
        for group, rows in groups.items()
        if rows.any()
    ]
    if not compared:
        names = ", ".join(each.name for each in answering)
        raise InputError(" ".join([f"No labelled slide has a held-out answer of each of {names}.", *notes]))
    main, *external = compared
    return replace(main, notes=notes + main.notes, external=next(iter(external), None))


@dataclass(frozen=True, eq=False)
class _StudyModel:
    """A model without its networks."""

    name: str
    facts: ModelFacts
    task: Task
    training: TrainingFolds
    results: ResultsFolder

    @classmethod
    def read(cls, study: Study, name: str) -> Self:
        with opened_facts(study.model_folder(name)) as facts:
            training = TrainingFolds(facts.training, study.records.values())
            return cls(name, facts, facts.read_task(), training, study.results(name))

    def answers(self, cases: Sequence[Case], progress: Progress) -> np.ndarray:
        """A training slide has the answer of the fold that tested it, and any other that of its result."""
        answers = np.full((len(cases), len(self.task.outputs) + 1), np.nan)
        has_others = any(case.key not in self.training.items for case in cases)
        results = (
            {each.case.key: each.result for each in self.results.entries(progress)} if has_others else {}
        )
        has_features = is_imported(self.facts.encoder["name"])
        for at, case in enumerate(cases):
            if item := self.training.items.get(case.key):
                if "all" in item["probabilities"] and len(self.training.folds_of(case)) == 1:
                    task = self.task.of_fold(self.facts.cutoffs, item["fold"])
                    answers[at] = task.answer(item["probabilities"]["all"])
            elif (result := results.get(case.key)) and not result.trained_on:
                is_unknown = has_features and self.training.may_have_seen(result)
                answers[at] = np.nan if is_unknown else result.answer
        return answers


def _compared(
    included: Sequence[_StudyModel],
    cases: list[Case],
    answers: dict[str, np.ndarray],
    group: str,
    progress: Progress,
) -> ModelComparison:
    tasks = {each.name: each.task for each in included}
    answers = {name: answers[name] for name in tasks}
    notes = []
    if group == EXTERNAL and (unplaced := [each.name for each in included if each.training.unplaced]):
        group = UNCHECKED
        notes.append(
            f"This study lacks training slides of {', '.join(unplaced)}, so it cannot tell whether these "
            "patients were among them. To check, add the training table."
        )
    if group != INTERNAL and (anonymous := sum(not case.patient for case in cases)):
        group = UNCHECKED
        notes.append(f"Slides without a patient, who may have been in training: {anonymous}.")
    try:
        answers[AREA] = area_answers_within(included[0].task, cases, _areas(included, cases, progress), SEED)
        tasks[AREA] = included[0].task
    except InputError as error:
        notes.append(f"{NO_BASELINE} {error}")
    return _measured(cases, tasks, answers, notes, group, progress)


def _areas(included: Sequence[_StudyModel], cases: Sequence[Case], progress: Progress) -> np.ndarray:
    """Only the slides whose area no model has recorded are opened, which needs torch."""
    items = (pair for each in included for pair in each.training.items.items())
    known = {key: item["area"] for key, item in items if "area" in item}
    settings = included[0].facts.resolved()
    for case, share in progress.parts("Measuring tissue", [case for case in cases if case.key not in known]):
        from napari_msdamil.workflows.survey import survey_case

        known[case.key] = survey_case(settings, case, share).area
    return np.array([known[case.key] for case in cases])


def _measured(
    cases: list[Case],
    tasks: dict[str, Task],
    answers: dict[str, np.ndarray],
    notes: list[str],
    group: str,
    progress: Progress,
) -> ModelComparison:
    figures = {}
    drawn = {}
    for (name, task), _ in progress.parts("Comparing", list(tasks.items())):
        crossed = group == INTERNAL or name == AREA
        patients = task.endpoint.patients(cases, answers[name])
        drawn[name] = Bootstrap(task.endpoint, patients, SEED, crossed=crossed)
        figures[name] = held_out(task.endpoint, cases, answers[name], SEED, crossed=crossed)
    differences = {
        (a, b): tasks[a].endpoint.arranged(drawn[a].minus(drawn[b])) for a, b in permutations(tasks, 2)
    }
    return ModelComparison(
        cases, tasks, answers, figures, differences, notes + caveats(next(iter(figures.values()))), group
    )
