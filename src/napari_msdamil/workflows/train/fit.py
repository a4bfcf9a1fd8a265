"""Training every fold, and joining the folds into a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.cache.leases import hold
from napari_msdamil.cohort.roles import columns_taken
from napari_msdamil.cohort.sites import site_groups
from napari_msdamil.cohort.splits import (
    Fold,
    keeps_sites_apart,
    reported,
    split_names,
    split_note,
    with_splits,
)
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import cache_folder
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.threads import one_blas_thread
from napari_msdamil.evaluation.confounding import area_warning, site_warning
from napari_msdamil.evaluation.metrics.summary import held_out
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.patterns.rule import ignoring_note
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.models.facts import UNLABELLED, UNUSABLE, versions
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.batch.runner import each_item
from napari_msdamil.workflows.batch.side_by_side import side_by_side
from napari_msdamil.workflows.train.dataset import Dataset, domain_of, with_domain
from napari_msdamil.workflows.train.fold import FoldJob, FoldOutcome, gaussians_of
from napari_msdamil.workflows.train.masks import fold_datasets, masks_note, other_teachers

SAME_SITES = (
    "These patients come from the training cohort. To learn how the model does at another hospital, evaluate "
    "it by site or on an external cohort."
)


def fit(
    dataset: Dataset, folds: Sequence[Fold], settings: Resolved, progress: Progress
) -> tuple[Model, dict[int, Result]]:
    """Return the model, and the out-of-fold result of each case that has one, by its index.

    `settings` may differ from the dataset's in whatever does not change its patches, such as the seed.
    """
    settings = with_domain(settings, dataset.cases)
    protocol = protocol_for(settings)
    by_site = settings.domain == "site" or keeps_sites_apart(dataset.cases, folds)
    sites = site_groups(dataset.cases) if by_site else [""] * len(dataset.cases)
    datasets = fold_datasets(dataset, folds, progress)
    checkpoints = _checkpoints(datasets, folds, protocol) if protocol.slow else None
    jobs = [
        FoldJob(f"fold {k + 1}", datasets[k], fold, protocol, checkpoints, sites)
        for k, fold in enumerate(folds)
    ]
    kept: dict[int, FoldOutcome] = {}
    cutoffs: dict[int, float] = {}
    results: dict[int, Result] = {}

    def keep(number: int, outcome: FoldOutcome | SlideError) -> None:
        if isinstance(outcome, SlideError):
            raise InputError(f"{jobs[number].name}: {outcome}")
        if settings.ensemble or not number:
            kept[number] = outcome
        if outcome.task.cutoff is not None:
            cutoffs[number] = outcome.task.cutoff
        results.update(outcome.results)

    if settings.scheduler or protocol.slow:
        each_item("Training", jobs, FoldJob.run, keep, progress, settings.scheduler)
    else:
        side_by_side("Training", jobs, FoldJob.run, keep, progress)
    members = _joined([each for k in sorted(kept) for each in kept[k].members])
    unseen = np.ma.masked_invalid([kept[k].unseen for k in sorted(kept)]).mean(axis=0).filled(np.nan)
    dataset = replace(dataset, task=dataset.task.tuned(dataset.cases, unseen))
    with one_blas_thread():
        model = _model(dataset, folds, members, results, settings)
    model.cutoffs = [cutoffs[k] for k in sorted(cutoffs)]
    model.folds = [{member.view: member.weight for member in kept[k].members} for k in sorted(kept)]
    model.training = _training(dataset, folds, results) | other_teachers(dataset, folds)
    if len(kept) == 1:
        model.segmenter = datasets[0].tools.segmenter
    model.cohort = with_splits(dataset.cases, folds)
    return model, results


def with_folds(settings: Resolved, folds: Sequence[Fold]) -> Resolved:
    """A split into train, val and test is no number of folds."""
    return replace(settings, folds=len(folds)) if len(folds) > 1 else settings


def answers_of(task: Task, outcomes: Sequence[Result | Failure | None]) -> np.ndarray:
    """Return the rows that metrics take, with NaN for a slide without a result."""
    blank = np.full(len(task.outputs) + 1, np.nan)
    return np.array([each.answer if isinstance(each, Result) else blank for each in outcomes])


def _training(dataset: Dataset, folds: Sequence[Fold], results: dict[int, Result]) -> dict[str, Any]:
    """A slide that no fold tests gets a number that no fold has."""
    numbers = {index: k for k, fold in enumerate(folds) for index in fold.test.tolist()}
    splits = split_names(dataset.cases, folds)
    records = {}
    for index, slide in enumerate(dataset.slides):
        scores = {"all": results[index], **results[index].members} if index in results else {}
        probabilities = {view: list(score.probabilities.values()) for view, score in scores.items()}
        others = {*slide.fingerprints, dataset.cases[index].identity} - {slide.blank.fingerprint, ""}
        records[slide.blank.fingerprint] = {
            "known_as": sorted(others),
            "fold": numbers.get(index, len(folds)),
            "split": splits[index],
            "area": round(slide.area, 6),
            "probabilities": probabilities,
        }
    return dict(sorted(records.items()))


def _joined(members: list[Member]) -> list[Member]:
    """Merge the folds' members of each view."""
    joined = []
    for view in dict.fromkeys(member.view for member in members):
        own = [member for member in members if member.view == view]
        weight = sum(member.weight for member in own) / sum(member.weight for member in members)
        joined.append(Member(view, weight, [each.networks for each in own], own[0].protocol))
    return joined


def _model(
    dataset: Dataset,
    folds: Sequence[Fold],
    members: list[Member],
    results: dict[int, Result],
    settings: Resolved,
) -> Model:
    cases = [*dataset.cases, *(case for case, _ in dataset.failures)]
    task = dataset.task
    shown = np.flatnonzero(reported(cases, (cases[at] for fold in folds for at in fold.test))).tolist()
    tested = [cases[at] for at in shown]
    answers = answers_of(task, [results.get(at) for at in shown])
    halves = task.stratified(dataset.cases, 2)
    absent = set(settings.recipe.views) - {member.view for member in members}
    new_sites = keeps_sites_apart(dataset.cases, folds)
    notes = [
        columns_taken(dataset.cases),
        split_note(dataset.cases),
        None if new_sites else site_warning(halves),
        area_warning(halves, np.array([slide.area for slide in dataset.slides])),
        f"Slides without a label, left out: {dataset.unlabelled}." if dataset.unlabelled else None,
        *(f"There is no {view} member, since a class has no slides with {view}." for view in absent),
        *held_out_notes(dataset, settings),
        None if new_sites else SAME_SITES,
    ]
    backbone = dataset.tools.backbone
    treatments = [slide.treatment for slide in dataset.slides]
    return Model(
        task=task,
        members=members,
        settings=settings,
        encoder={"name": backbone.name, "hash": backbone.hash},
        gaussians=gaussians_of(dataset, range(len(dataset.cases))),
        segmenter=dataset.tools.segmenter,
        held_out=held_out(
            task.endpoint, tested, answers, settings.seed, crossed=len(folds) > 1, new_sites=new_sites
        ),
        charts=task.endpoint.charts(task.endpoint.patients(tested, answers)),
        notes=[note for note in notes if note],
        treatment={name: dict(Counter(each[name] for each in treatments)) for name in treatments[0]},
        versions=versions(),
        left_out={UNLABELLED: dataset.unlabelled, UNUSABLE: len(dataset.failures)},
        loaded=backbone,
        failures=[failure.reason for _, failure in dataset.failures],
    )


def held_out_notes(dataset: Dataset, settings: Resolved) -> list[str]:
    """Say how the held-out figures were scored otherwise than `predict` scores a new slide."""
    notes = [ignoring_note(settings.ignore)] if settings.ignore else []
    notes += filter(None, [masks_note(dataset)])
    if settings.draft:
        notes.append(
            f"This is a draft, trained and tested on {settings.regions} patches of each slide. It can miss "
            "disease that fills little of a slide, and may hold less well at other hospitals."
        )
    elif sampled := sum(not slide.whole for slide in dataset.slides):
        notes.append(
            f"Slides that training and testing saw as a sample of {settings.regions:,} patches: {sampled}. "
            "A prediction scores all tissue, so it can find a small focus that the sample missed."
        )
    if settings.ensemble:
        notes.append("Each held-out patient was scored by one fold. A prediction is the mean of all folds.")
    return notes


def _checkpoints(datasets: Sequence[Dataset], folds: Sequence[Fold], protocol: Protocol) -> Path:
    """Return a folder named after all that the run depends on. It outlasts the run, whose save may fail."""
    pairs = (pair for each in dict.fromkeys(datasets) for pair in zip(each.cases, each.slides, strict=True))
    slides = [(slide.key, case.label, domain_of(case, protocol.settings)) for case, slide in pairs]
    parts = [part for fold in folds for part in (fold.train, fold.validation)]
    settings = replace(protocol.settings, device="auto", scheduler=None)
    key = digest(settings, datasets[0].tools.backbone.hash, slides, *parts)
    hold(folder := cache_folder() / "checkpoints" / key)
    return folder
