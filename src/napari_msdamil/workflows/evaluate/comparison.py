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
from napari_msdamil.evaluation.report.tables import Table
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.models.facts import ModelFacts, opened_facts
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.study import Study, open_study
from napari_msdamil.workflows.evaluate.baseline import area_answers_by_fold

SEED = 0
BASELINE_FOLDS = 5


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """`figures` has each model's metrics, and those of tissue area alone, as metrics.json has them.

    `differences[a, b]` has a's less b's. `answers` has each model's answer for each of `cases`.
    """

    cases: list[Case]
    tasks: dict[str, Task]
    answers: dict[str, np.ndarray]
    figures: dict[str, dict[str, Any]]
    differences: dict[tuple[str, str], dict[str, Any]]
    notes: list[str]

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
        return heading(next(iter(self.figures.values())))

    def table(self) -> Table:
        rows = [
            [name, *(with_interval(own[each]) for each in self.metrics)] for name, own in self.figures.items()
        ]
        return Table(self.heading, "", ["Model", *(TITLES[each] for each in self.metrics)], rows)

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
            if task.disagrees(scores, their_task, theirs):
                gaps[at] = -np.abs(scores - theirs).max()
        return sorted(gaps, key=gaps.__getitem__)

    def disagreements(self, one: str, other: str) -> pd.DataFrame:
        """Return a row for each slide on which two models disagree, with its label and both answers."""
        rows = []
        for at in self.disagreeing(one, other):
            case = self.cases[at]
            answers = [task.headline(scores) for task, scores in (self._read(one, at), self._read(other, at))]
            rows.append([case.name, case.patient, self.tasks[one].label_text(case), *answers])
        return pd.DataFrame(rows, columns=["slide", "patient", "label", one, other])

    def summary(self) -> str:
        """Return the table, the paired differences and the notes as plain text."""
        rows = [
            [name, minus, self.difference(name, minus), str(len(self.disagreeing(name, minus)))]
            for name, minus in combinations(self.figures, 2)
        ]
        title = "Paired differences. An interval that holds 0 shows no difference."
        pairs = Table(title, "", ["Model", "Minus", TITLES[self.metrics[0]], "Slides that differ"], rows)
        return "\n\n".join([self.table().text(), *([pairs.text()] if rows else []), *self.notes])

    def _read(self, name: str, at: int) -> tuple[Task, np.ndarray]:
        *probabilities, cutoff = self.answers[name][at].tolist()
        task = replace(self.tasks[name], cutoff=None if np.isnan(cutoff) else cutoff)
        return task, task.scores(np.array(probabilities))


def compare_models(
    study: Study | PathLike, models: Sequence[str] = (), *, progress: Progress | None = None
) -> ModelComparison:
    """Compare a study's models on the same patients, with paired differences and the tissue-area baseline.

    A slide counts if every model has an answer for it from networks that never saw its patient.

    Args:
        study: A study, or its folder.
        models: The models' names; by default all, the newest first. Those that predict something else than
            the first are left out.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    if not isinstance(study, Study) and not is_study(study):
        raise InputError(f"{study} is not a study's folder.")
    study = study if isinstance(study, Study) else open_study(study)
    entrants = [_Entrant.read(study, name) for name in models or study.models[::-1]]
    if not entrants:
        raise InputError(f"The study {study.path} has no model yet.")
    first = entrants[0]
    notes = []
    if others := [each.name for each in entrants if not first.task.asks_the_same(each.task)]:
        notes.append(f"Left out, as they do not ask what {first.name} does: {', '.join(others)}.")
    entrants = [each for each in entrants if each.name not in others]
    tasks = {each.name: each.task for each in entrants}
    if drafts := [each.name for each in entrants if each.facts.resolved().draft]:
        notes.append(f"Drafts, trained and scored on a small sample of each slide: {', '.join(drafts)}.")

    reviewed = study.reviewed(map(first.task.labelled, study.cases))
    labelled = [case for case in reviewed if first.task.target(case) is not None]
    answers = {each.name: each.answers(labelled, progress) for each in entrants}
    common = np.all([scored(each) for each in answers.values()], axis=0)
    if not common.any():
        raise InputError(f"No labelled slide has a held-out answer of each of {', '.join(tasks)}.")
    if lacking := np.count_nonzero(~common):
        notes.append(f"Labelled slides that lack some model's held-out answer, left out for all: {lacking}.")
    cases = list(compress(labelled, common))
    answers = {name: each[common] for name, each in answers.items()}

    try:
        answers[AREA] = _baseline(first.task, cases, _areas(entrants, cases, progress))
        tasks[AREA] = first.task
    except InputError as error:
        notes.append(f"There is no row for tissue area alone. {error}")
    return _measured(cases, tasks, answers, notes, progress)


@dataclass(frozen=True, eq=False)
class _Entrant:
    """A model without its networks. `training` is by the fingerprints that the study's slides have now."""

    name: str
    facts: ModelFacts
    task: Task
    training: dict[str, dict[str, Any]]
    results: ResultsFolder

    @classmethod
    def read(cls, study: Study, name: str) -> Self:
        present = {record.former: record.case.fingerprint for record in study.records}
        with opened_facts(study.model_folder(name)) as facts:
            training = {present.get(key, key): each for key, each in facts.training.items()}
            return cls(name, facts, facts.read_task(), training, study.results(name))

    def answers(self, cases: Sequence[Case], progress: Progress) -> np.ndarray:
        """A training slide has the answer of the fold that tested it, and any other that of its result."""
        answers = np.full((len(cases), len(self.task.outputs) + 1), np.nan)
        for at, case in enumerate(cases):
            progress.advance(0)
            record = self.training.get(case.fingerprint)
            result = None if record else self.results.entry(case).result
            if record and "all" in record["probabilities"]:
                task = self.task.of_fold(self.facts.cutoffs, record["fold"])
                answers[at] = task.answer(record["probabilities"]["all"])
            elif result and result.model == self.facts.fingerprint and not result.trained_on:
                answers[at] = result.answer
        return answers


def _areas(entrants: Sequence[_Entrant], cases: Sequence[Case], progress: Progress) -> np.ndarray:
    """Only the slides whose area no model has recorded are opened, which needs torch."""
    known = {key: item["area"] for each in entrants for key, item in each.training.items() if "area" in item}
    settings = entrants[0].facts.resolved()
    unknown = [case for case in cases if case.fingerprint not in known]
    for case, share in progress.parts("Measuring tissue", unknown):
        from napari_msdamil.workflows.survey import survey_case

        known[case.fingerprint] = survey_case(settings, case, share).area
    return np.array([known[case.fingerprint] for case in cases])


def _baseline(task: Task, cases: Sequence[Case], areas: np.ndarray) -> np.ndarray:
    if shortage := task.shortage(cases):
        raise InputError(f"It has too few {shortage} to learn from.")
    count = min(BASELINE_FOLDS, task.most_folds(cases))
    folds = task.folds([replace(case, split=None) for case in cases], count, SEED)
    return area_answers_by_fold(task, cases, areas, folds)


def _measured(
    cases: list[Case],
    tasks: dict[str, Task],
    answers: dict[str, np.ndarray],
    notes: list[str],
    progress: Progress,
) -> ModelComparison:
    figures = {}
    drawn = {}
    for (name, task), _ in progress.parts("Comparing", list(tasks.items())):
        drawn[name] = Bootstrap(task, task.patients(cases, answers[name]), SEED, crossed=True)
        figures[name] = held_out(task, cases, answers[name], SEED, crossed=True)
    differences = {(a, b): tasks[a].arranged(drawn[a].minus(drawn[b])) for a, b in permutations(tasks, 2)}
    return ModelComparison(
        cases, tasks, answers, figures, differences, notes + caveats(next(iter(figures.values())))
    )
