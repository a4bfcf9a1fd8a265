"""Predicting a batch of slides into a folder. A second run goes on from the slides that are finished."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.drafts import remove
from napari_msdamil.core.errors import Failure, InputError, NewerFormat, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.cases import record_cases
from napari_msdamil.storage.results.result import Result, is_result, load_result, models_in, result_path
from napari_msdamil.storage.results.tables import PREDICTIONS, prediction_rows, read_predictions, write_table
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.predict.out_of_fold import held_out_in, held_out_model, marked
from napari_msdamil.workflows.predict.slide import predict
from napari_msdamil.workflows.survey import open_case
from napari_msdamil.workflows.train.mistakes import slim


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
    out_of_fold: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Write each slide's result and predictions.csv, and return these slides' rows.

    Rows that this model wrote earlier for other slides are kept. Another model's need `overwrite`.
    With `out_of_fold`, the slides of a training patient are scored by the networks that never saw them.
    """
    progress, cases, out = progress or Progress(), as_cases(inputs), Path(out)
    if not overwrite and (models_in(out) - {model.fingerprint} or _earlier_rows(out, model) is None):
        raise InputError(f"{out} holds other predictions. Choose another folder, or pass --overwrite.")
    model.backbone()
    record_cases(out, cases)
    folds = held_out_in(model, cases, progress) if out_of_fold else {}
    job = _Job(model, out, folds, with_mask, overwrite, device)

    def finished(case: Case, outcome: Result | Failure) -> None:
        progress.emit(Finished(case, result_path(out, case.slide), outcome))

    with scheduled(scheduler, device, len(cases), progress) as scheduler:
        outcomes = each_slide("Predicting", cases, job, progress, scheduler, out=out, finished=finished)
    rows = _rows(cases, outcomes, model)
    earlier = None if overwrite else _earlier_rows(out, model)
    kept = [] if earlier is None else [earlier[~earlier.index.isin(rows["slide"])]]
    write_table(pd.concat([each.astype(object) for each in (*kept, rows)]), out / PREDICTIONS)
    return rows


@dataclass(frozen=True)
class _Job:
    model: Model
    out: Path
    folds: dict[str, set[int]]
    with_mask: bool
    overwrite: bool
    device: str

    def __call__(self, case: Case, progress: Progress) -> Result:
        model, with_mask, folds = self.model, self.with_mask, self.folds.get(patient_key(case), set())
        slide, regions, mask = open_case(case, model.settings)
        mask = read_mask(case.mask, slide) if with_mask and case.mask and mask is None else mask
        given = digest(regions, mask, with_mask, sorted(folds))
        old = self._old(path := result_path(self.out, case.slide))
        if old and (old.model, old.inputs) == (model.fingerprint, digest(slide.key, given)):
            return slim(old)
        result = predict(
            held_out_model(model, folds),
            slide,
            regions=regions,
            mask=mask,
            with_mask=with_mask,
            device=self.device,
            progress=progress,
        )
        result = marked(result, model, folds)
        if result.mask is None and old and (old.fingerprint, old.mpp) == (result.fingerprint, result.mpp):
            result.mask = old.mask
        try:
            if old and not old.model and not self.overwrite and digest(old.mask) != digest(result.mask):
                raise InputError(f"{path} holds another mask of it. Pass --overwrite to replace that.")
            replace(result, inputs=digest(slide.key, given)).save(path, overwrite=True)
        except InputError as error:
            raise SlideError(f"{slide.path}: {error}") from error
        return slim(result)

    def _old(self, path: Path) -> Result | None:
        """A damaged result is made again; one that is past recognition only with `overwrite`."""
        try:
            return load_result(path)
        except InputError as error:
            if isinstance(error, NewerFormat) and not self.overwrite:
                raise SlideError(str(error)) from error
            if self.overwrite and not is_result(path):
                remove(path)
            return None


def _rows(cases: Sequence[Case], outcomes: Sequence[Result | Failure], model: Model) -> pd.DataFrame:
    """Each row names its model, since a kill can leave an earlier model's table beside new results."""
    return prediction_rows(cases, outcomes, model.classes).assign(model=_name(model))


def _earlier_rows(out: Path, model: Model) -> pd.DataFrame | None:
    """Return the table's rows, or None if it is another model's or someone has added to it."""
    empty = _rows([], [], model)
    if not (out / PREDICTIONS).exists():
        return empty
    with suppress(ValueError, KeyError):
        rows = read_predictions(out)
        if list(rows.columns) == list(empty.columns) and rows["model"].eq(_name(model)).all():
            return rows
    return None


def _name(model: Model) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return f"m{model.fingerprint[:8]}"
