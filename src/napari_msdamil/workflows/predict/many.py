"""Predicting a batch of slides into a folder. A second run goes on from the slides that are finished."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.features import Focus
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.cases.training import TrainingFolds, seen
from napari_msdamil.storage.masks import study_of, study_segmenter
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import distinctly_named, model_name, prediction_rows
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.imported import Folders, tell_if_unused, with_features, with_their_files
from napari_msdamil.workflows.predict.out_of_fold import as_out_of_fold, held_out_model, training_of
from napari_msdamil.workflows.predict.slide import predict
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.sources.base import PatchSource
from napari_msdamil.workflows.sources.pixels import CORRECTED
from napari_msdamil.workflows.survey import open_case

LACKS_CORRECTION = (
    "its result stays as it is, since it was made with a tissue correction that is not on this computer. "
    "To predict without that, pass --overwrite."
)


@dataclass(frozen=True)
class Finished:
    """A case is done. `outcome` is the result at `path` without its maps or why there is none."""

    case: Case
    path: Path
    outcome: Result | Failure


def predict_many(
    model: Model,
    inputs: Sequence[Case | PathLike] | PathLike,
    out: PathLike,
    *,
    with_mask: bool = False,
    quick: bool = False,
    out_of_fold: bool = False,
    overwrite: bool = False,
    focus: Focus | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Write each slide's result and predictions.csv, and return these slides' rows.

    Args:
        model: The model that answers.
        inputs: Cases, or the paths of slides, folders, cohort tables and studies. What `out` has recorded of
            a slide counts wherever its input says nothing.
        out: The folder of results, which keeps those of other slides.
        with_mask: Add the tumor/stroma mask to each result.
        quick: Answer from a sample of the finer scales, as for `predict`. A full result stays.
        out_of_fold: Score a training patient by the networks that never saw them.
        overwrite: Replace another model's results, the user's own masks and out-of-fold scores.
        focus: Returns what is on screen, as for `predict`. A scheduler's workers do without it.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        scheduler: The address of a dask scheduler to spread the slides over.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    model = with_features(model, features, patch_side)
    given = as_cases(inputs, None, progress, need_slides=not model.settings.features)
    given = with_their_files(given, model.settings)
    tell_if_unused(given, model, progress)
    folder = out if isinstance(out, ResultsFolder) else ResultsFolder(out)
    model.backbone()
    makes_masks = with_mask and not model.settings.recipe.near_tumor
    segmenter = study_segmenter(study_of(given) or study_of(folder.cohort.cases)) if makes_masks else None

    def finished(case: Case, outcome: Result | Failure) -> None:
        folder.note(case, outcome if isinstance(outcome, Failure) else None)
        progress.emit(Finished(case, folder.path_of(case), outcome))

    if folder.own_model == model.fingerprint:  # a table is the user's edit of now, not of when a wait ends
        given = folder.add(given, progress)
    with folder.writing(progress):
        folder.set_others_aside(model.fingerprint, progress)
        if not overwrite and folder.holds_others(model.fingerprint, model.task):
            raise InputError(f"{out} holds other predictions. Choose another folder, or pass --overwrite.")
        cases = folder.add(given, progress)
        training = training_of(model, cases, folder.cohort, progress)
        folder.prepare_for(model.fingerprint, model.training)
        absent = {case.key for case in given if case.key and not (case.features or case.slide).exists()}
        absent |= {key for key, each in folder.cohort.records.items() if "displaced" in each.fields}
        with scheduled(scheduler, device, len(cases), progress) as scheduler:
            focus = None if scheduler else focus
            job = _Job(
                model,
                folder,
                training,
                absent,
                with_mask,
                segmenter,
                quick,
                out_of_fold,
                overwrite,
                focus,
                device,
            )
            outcomes = each_slide(
                "Predicting", cases, job, progress, scheduler, out=folder.path, finished=finished
            )
        folder.write_predictions(model.fingerprint, model.task)
    rows = prediction_rows(distinctly_named(cases), outcomes, model.task)
    return rows.assign(model=model_name(model.fingerprint))


@dataclass(frozen=True)
class _Job:
    """`absent` has the keys of recorded cases whose slides are not on this computer.

    `segmenter` makes the masks that are wanted beside the answers of a model that uses none.
    """

    model: Model
    folder: ResultsFolder
    training: TrainingFolds
    absent: set[str]
    with_mask: bool
    segmenter: Segmenter | None
    quick: bool
    out_of_fold: bool
    overwrite: bool
    focus: Focus | None
    device: str

    def __call__(self, case: Case, progress: Progress) -> Result:
        model = self.model
        old = self.folder.earlier(case, overwrite=self.overwrite)
        standing = old if old and old.model == model.fingerprint and not self.overwrite else None
        if standing and case.key in self.absent and not self.folder.failure_of(case):
            progress.emit(Note(f"{case.slide} is missing, so its result stays as it is."))
            return self.training.checked(standing, case).without_maps()
        source, regions, mask = open_case(case, model.settings, progress)
        if standing and _lacks_correction(standing, source):
            progress.emit(Note(f"{case.slide}: {LACKS_CORRECTION}"))
            return self.training.checked(standing, case).without_maps()
        if self.with_mask and case.mask and mask is None:
            mask = read_mask(case.mask, source.slide, progress)
        folds = self.training.folds_of(case)
        unseen = bool(folds) and (self.out_of_fold or bool(standing and standing.out_of_fold))
        masks = self.segmenter.fingerprint if self.segmenter else self.with_mask
        given = digest(regions, mask, masks, sorted(folds), unseen)
        inputs = digest(source.content_key, given)
        if old and (old.model, old.inputs) == (model.fingerprint, inputs) and (self.quick or not old.quick):
            return old.without_maps()
        if self.segmenter and mask is None:
            mask = segment(source.slide, segmenter=self.segmenter, device=self.device, progress=progress)
        result = predict(
            held_out_model(model, folds) if unseen else model,
            source,
            regions=regions,
            mask=mask,
            with_mask=self.with_mask,
            quick=self.quick,
            focus=self.focus,
            device=self.device,
            progress=progress,
        )
        if folds:
            result = (
                as_out_of_fold(result, model, folds, self.training.items.get(case.key))
                if unseen
                else seen(result)
            )
        try:
            self.folder.save(case, replace(self._with_mask_of(old, result), inputs=inputs))
        except InputError as error:
            raise SlideError(f"{source.path}: {error}") from error
        return result.without_maps()

    def _with_mask_of(self, old: Result | None, result: Result) -> Result:
        """An earlier mask stays if there is no new one, and the user's own gives way only to `overwrite`."""
        if old is None or old.mask is None:
            return result
        if result.mask is None and (old.fingerprint, old.mpp) == (result.fingerprint, result.mpp):
            result = replace(result, mask=old.mask)
        may_be_own = old.own_mask is None and not self.model.settings.recipe.near_tumor
        is_own = bool(old.own_mask or may_be_own or not old.model)
        is_same = digest(old.mask) == digest(result.mask)
        if is_own and not is_same and not self.overwrite:
            raise InputError(
                f"{self.folder.path} holds another mask of it. Pass --overwrite to replace that."
            )
        return replace(result, own_mask=is_own and is_same)


def _lacks_correction(result: Result, source: PatchSource) -> bool:
    """A result of format 1 was made with a correction that stayed in its maker's data folder."""
    was_corrected = CORRECTED in result.notes and result.fingerprint == source.fingerprint
    return was_corrected and not source.slide.correction.time
