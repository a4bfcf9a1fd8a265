"""Training a model on a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import patient_folds, patients_per_class
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.models.model import Model
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.train.dataset import checked, prepare
from napari_msdamil.workflows.train.estimate import estimate
from napari_msdamil.workflows.train.fit import fit


@in_use()
def train(
    cohort: Sequence[Case] | PathLike,
    settings: Settings | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Return a model with its out-of-fold figures. `options` are fields of `Settings`.

    A class with fewer patients than `folds` lowers the number of folds to match.
    """
    progress, cases = progress or Progress(), as_cases(cohort)
    settings = replace(settings or Settings(), **options).resolved()
    labelled = checked(cases, settings)
    if settings.reads_pixels and not settings.scheduler:
        progress.emit(Note(str(estimate(labelled, settings, progress))))
    with scheduled(settings.scheduler, settings.device, len(labelled), progress) as scheduler:
        dataset = prepare(cases, settings := replace(settings, scheduler=scheduler), progress)
        settings = replace(settings, folds=min(settings.folds, *patients_per_class(dataset.cases).values()))
        folds = patient_folds(dataset.cases, settings.folds, settings.seed)
        return fit(dataset, folds, settings, progress)[0]
