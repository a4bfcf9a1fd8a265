"""Training a model on a cohort."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import settled
from napari_msdamil.cohort.roles import BY_PATIENT, BY_SITE
from napari_msdamil.cohort.sites import count_sites
from napari_msdamil.cohort.splits import folds_of_sites, has_split
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.methods.tasks.base import header_of
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.patterns import with_rules_of
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.tools import Tools
from napari_msdamil.workflows.train.dataset import Dataset, checked, encoded
from napari_msdamil.workflows.train.estimate import estimate_with
from napari_msdamil.workflows.train.fit import SAME_SITES, fit, with_folds

NO_DRAFT = "The slides are so small that a draft would see all their tissue, so this is the full model."


@in_use()
def train(
    cohort: Sequence[Case] | PathLike,
    settings: Settings | None = None,
    *,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    event: str | None = None,
    split: str | None = None,
    on_draft: Callable[[Model], object] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Return a model, with its figures on held-out patients.

    Args:
        cohort: Cases, a cohort table, or a folder with a subfolder for each class.
        settings: How to train. `options` are further fields of it, such as `method` or `folds`.
            `ignore` takes patterns, whose tissue is then left out. Without it, a study's own rules apply.
        clinical: A table with a row for each patient, which is joined to the slides.
        label: The column to predict. `patient`, `site`, `event` and `split` name the other columns. `split`
            may also be "patient" or "site": what the folds keep together.
        on_draft: Is given a draft model first, if that comes much sooner than the full one. To stop at the
            draft, pass `draft=True`.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    choices = Choices(clinical, label, patient, site, event, split)
    settings = with_rules_of(cohort, replace(settings or Settings(), **options))
    cases = settled(as_cases(cohort, choices, progress, need_slides=not settings.features), progress)
    settings = with_imported(settings, cases, progress)
    labelled, task = checked(cases, settings.resolved())
    if has_split(labelled) or header_of(labelled, "split") == BY_SITE:
        task.folds(labelled, settings.folds, settings.seed)  # refuse a wrong split before the slow part
    tools = Tools.load(settings, progress, labelled)
    drafts_first = False
    if not settings.scheduler and (on_draft or protocol_for(tools.settings).slow):
        with suppress(InputError):  # only a few slides are tried, and training reports all that fail
            cost = estimate_with(tools, labelled, progress.stages_only())
            progress.emit(Note(str(cost)))
            drafts_first = cost.draft_seconds is not None
    with scheduled(settings.scheduler, settings.device, len(labelled), progress) as scheduler:

        def dataset(share: Progress, *, draft: bool) -> Dataset:
            own = replace(tools, settings=replace(settings, draft=draft, scheduler=scheduler).resolved())
            return encoded(labelled, task, len(cases) - len(labelled), own, share)

        if settings.draft:
            if draft := _draft(dataset(progress, draft=True), progress):
                return draft
            progress.emit(Note(NO_DRAFT))
        elif on_draft and drafts_first:
            share = progress.stages_only("Draft: ")
            if draft := _draft(dataset(share, draft=True), share):
                on_draft(draft)
        return _model(dataset(progress, draft=False), progress)


def _draft(dataset: Dataset, progress: Progress) -> Model | None:
    """There is none if the sample left nothing out."""
    return None if all(slide.whole for slide in dataset.slides) else _model(dataset, progress)


def _model(dataset: Dataset, progress: Progress) -> Model:
    settings = replace(dataset.tools.settings, features=None, patch_side=None)  # new slides have their own
    task = dataset.task
    folds = task.folds(dataset.cases, min(settings.folds, task.most_folds(dataset.cases)), settings.seed)
    model = fit(dataset, folds, with_folds(settings, folds), progress)[0]
    can_refit = not (settings.draft or protocol_for(settings).slow)
    is_chosen = has_split(dataset.cases) or header_of(dataset.cases, "split") == BY_PATIENT
    if can_refit and not is_chosen and not model.held_out["new_sites"] and count_sites(dataset.cases) > 1:
        _add_left_out_sites(model, dataset, settings, progress)
    return model


def _add_left_out_sites(model: Model, dataset: Dataset, settings: Resolved, progress: Progress) -> None:
    """With too few sites for the model's own folds, train again without each, for the figures alone."""
    try:
        folds = folds_of_sites(dataset.task.stratified(dataset.cases, 1), settings.folds, settings.seed)
        stages = progress.stages_only("Leaving out sites: ")
        other = fit(dataset, folds, with_folds(settings, folds), stages)[0]
    except InputError as error:
        model.notes.append(f"There is no figure for unseen hospitals. {error}")
    else:
        model.held_out["left_out_sites"] = other.held_out
        model.notes.remove(SAME_SITES)
