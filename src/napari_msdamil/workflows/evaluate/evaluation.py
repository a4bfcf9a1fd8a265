"""Cross-validation and external validation of one or more methods, written to a folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import settled, with_choices_that_apply
from napari_msdamil.cohort.roles import assign_role, columns_taken
from napari_msdamil.cohort.splits import split_note, with_splits
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.evaluation.confounding import site_warning
from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL, Experiment, Sample
from napari_msdamil.evaluation.figures import figures_of
from napari_msdamil.evaluation.metrics.summary import corrected_text
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.patterns import with_rules_of
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import PATIENTS, PREDICTIONS
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.evaluate.cohorts import Plan, make_plan
from napari_msdamil.workflows.evaluate.folder import (
    EXTERNAL_TABLES,
    FOLDS,
    REPORT,
    Evaluation,
    refuse_earlier,
    write_folder,
)
from napari_msdamil.workflows.evaluate.runs import Run, carry_out, described_runs, list_runs
from napari_msdamil.workflows.evaluate.tables import patient_table, slide_table
from napari_msdamil.workflows.imported import with_imported, with_their_files
from napari_msdamil.workflows.tools import Tools
from napari_msdamil.workflows.train.estimate import Estimate, estimate
from napari_msdamil.workflows.train.fit import answers_of, with_folds

TABLES = {INTERNAL: (PREDICTIONS, PATIENTS), EXTERNAL: EXTERNAL_TABLES}
MOST_REPEATS = 100


@in_use()
def evaluate(
    cohort: Sequence[Case] | PathLike,
    out: PathLike,
    settings: Settings | None = None,
    *,
    methods: Sequence[str] = (),
    encoders: Sequence[str] = (),
    external: Sequence[Case] | PathLike | None = None,
    by_site: bool = False,
    repeats: int = 1,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    event: str | None = None,
    split: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Score each patient by a model that never saw them, and write metrics, predictions and a report.

    Args:
        cohort: Cases, a cohort table, or a folder with a subfolder for each class.
        out: The folder to write.
        settings: How to train. `options` are further fields of it.
        methods: The methods to compare. Each runs with each of `encoders`, on the same folds.
        external: A second cohort, which is only scored.
        by_site: Leave out each site in turn, in place of folds of patients or the table's split.
        repeats: How often to run everything. Repeat r adds r to the seed.
        clinical: A table with a row for each patient, which is joined to the slides.
        label: The column to predict. `patient`, `site`, `event` and `split` name the other columns.
        overwrite: Replace an earlier evaluation in `out`.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    out = Path(out)
    settings = with_rules_of(cohort, replace(settings or Settings(), **options))
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"repeats must lie between 1 and {MOST_REPEATS}, not {repeats}.")
    refuse_earlier(out, overwrite)
    choices = Choices(clinical, label, patient, site, event, split)
    cases = as_cases(cohort, choices, progress, need_slides=not settings.features)
    cases = settled(assign_role(cases, "split", "none") if by_site else cases, progress)
    others = as_cases(external or [], need_slides=not settings.features)
    others = with_choices_that_apply(others, choices, progress) if others else []
    settings = with_imported(
        replace(settings, encoder=encoders[0]) if encoders else settings, cases, progress
    )
    with_their_files([*cases, *others], settings)
    with (
        scheduled(settings.scheduler, settings.device, len(cases), progress) as scheduler,
        ExitStack() as stack,
    ):
        wanted = list_runs(replace(settings, scheduler=scheduler), methods, encoders)
        plan = make_plan(cases, others, next(iter(wanted.values())), by_site, repeats, progress)
        wanted = {name: with_folds(each, plan.splits[0]) for name, each in wanted.items()}
        stack.enter_context(sole_writer(out, progress))
        refuse_earlier(out, overwrite)  # another run may have ended meanwhile
        _look_ahead(list(wanted.values()), plan, progress)
        runs = carry_out(wanted, plan, progress)
        progress.start("Writing the report", 1)
        samples = {where: _sample(where, plan, runs) for where in plan.cohorts}
        described = described_runs(wanted)
        heads = {name: run.heads[0] for name, run in runs.items()}
        notes = _notes(plan, runs)
        experiment = Experiment(plan.task.endpoint, settings.seed, by_site, described, samples, notes, heads)
        predictions = {where: slide_table(where, plan, runs) for where in samples}
        patients = {where: patient_table(where, plan, runs) for where in samples}
        evaluation = Evaluation(figures_of(experiment), predictions, patients, out / REPORT)
        folds = with_splits(plan.cohorts[INTERNAL].cases, plan.splits[0])
        write_folder(evaluation, experiment, TABLES, {FOLDS: folds})
    progress.advance()
    return evaluation


def _look_ahead(wanted: Sequence[Resolved], plan: Plan, progress: Progress) -> None:
    """Find a wrong encoder before the first run and not after it, and say how long slow presets take."""
    for settings in reversed(wanted):
        Tools.load(settings, progress)
    if protocol_for(wanted[0]).slow and not wanted[0].scheduler:
        cohort = plan.cohorts[INTERNAL]
        costs = [estimate(cohort.take(cohort.usable), each, progress) for each in wanted]
        seconds = len(plan.splits) * sum(each.seconds for each in costs)
        progress.emit(Note(str(Estimate(seconds, max(each.bytes for each in costs)))))


def _sample(where: str, plan: Plan, runs: Mapping[str, Run]) -> Sample:
    answers = {
        name: np.array([answers_of(plan.task, outcomes) for outcomes in run.outcomes[where]])
        for name, run in runs.items()
    }
    shown = plan.reported(where)
    return Sample(
        plan.cohorts[where].take(shown),
        {name: each[:, shown] for name, each in (answers | {AREA: plan.area_answers(where)}).items()},
        {name: run.mistakes[where] for name, run in runs.items()},
        plan.tested_in()[:, shown] if where == INTERNAL else None,
        plan.new_sites if where == INTERNAL else None,
    )


def _notes(plan: Plan, runs: Mapping[str, Run]) -> list[str]:
    internal = plan.cohorts[INTERNAL]
    notes = [
        columns_taken(internal.cases),
        split_note(internal.cases),
        None if plan.new_sites else site_warning(plan.task.stratified(internal.take(internal.usable), 2)),
        *(note for run in runs.values() for note in run.notes),
    ]
    for where, cohort in plan.cohorts.items():
        if unlabelled := sum(case.label is None for case in cohort.cases):
            notes.append(f"Slides without a label, left out of the {where} figures: {unlabelled}.")
        if corrected := sum(case.corrected for case in cohort.cases):
            notes.append(f"In the {where} cohort, {corrected_text(corrected)}")
    for name, run in runs.items():
        first = run.outcomes.get(EXTERNAL, [[]])[0]
        if count := sum(isinstance(each, Result) and each.unfamiliar for each in first):
            notes.append(f"External slides that are unfamiliar to {name}: {count}. They count all the same.")
    return list(dict.fromkeys(filter(None, notes)))
