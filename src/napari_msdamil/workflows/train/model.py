"""Training a model on a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import settled
from napari_msdamil.cohort.splits import has_split
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.models.model import Model
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.imported import with_imported
from napari_msdamil.workflows.train.dataset import checked, prepare
from napari_msdamil.workflows.train.estimate import estimate
from napari_msdamil.workflows.train.fit import fit, with_folds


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
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Return a model, with its figures on held-out patients.

    Args:
        cohort: Cases, a cohort table, or a folder with a subfolder for each class.
        settings: How to train. `options` are further fields of it, such as `method` or `folds`.
        clinical: A table with a row for each patient, which is joined to the slides.
        label: The column to predict. `patient`, `site`, `event` and `split` name the other columns.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    choices = Choices(clinical, label, patient, site, event, split)
    settings = replace(settings or Settings(), **options)
    cases = settled(as_cases(cohort, choices, progress, settings), progress)
    settings = with_imported(settings, cases, progress).resolved()
    labelled, task = checked(cases, settings)
    if has_split(labelled):
        task.folds(labelled, settings.folds, settings.seed)  # refuse a wrong split before the slow part
    if protocol_for(settings).slow and not settings.scheduler:
        progress.emit(Note(str(estimate(labelled, settings, progress))))
    with scheduled(settings.scheduler, settings.device, len(labelled), progress) as scheduler:
        settings = replace(settings, scheduler=scheduler)
        dataset = prepare(cases, settings, progress)
        folds = task.folds(dataset.cases, min(settings.folds, task.most_folds(dataset.cases)), settings.seed)
        settings = replace(settings, features=None, patch_side=None)  # new slides have folders of their own
        return fit(dataset, folds, with_folds(settings, folds), progress)[0]
