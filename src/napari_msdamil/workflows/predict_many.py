"""Predicting a batch of slides into a folder. A second run goes on from the slides that are finished."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.storage.model import Model
from napari_msdamil.storage.result import Result, load_result, models_in, result_path
from napari_msdamil.storage.tables import prediction_rows, write_table
from napari_msdamil.workflows.batch import each_slide
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.predict import predict
from napari_msdamil.workflows.survey import open_case

TABLE = "predictions.csv"


def predict_many(
    model: Model,
    inputs: Sequence[Case | PathLike] | PathLike,
    out: PathLike,
    *,
    with_mask: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Write each slide's result and predictions.csv, and return these slides' rows.

    Rows that this model wrote earlier for other slides are kept. Another model's need `overwrite`.
    """
    cases, table = as_cases(inputs), Path(out) / TABLE
    earlier = _earlier_rows(table, model, overwrite=overwrite)
    table.parent.mkdir(parents=True, exist_ok=True)

    def job(case: Case, share: Progress) -> Result:
        slide, regions, mask = open_case(case, model.settings)
        mask = read_mask(case.mask, slide) if with_mask and case.mask and mask is None else mask
        path, inputs, old = result_path(out, case.slide), digest(slide.key, regions, mask, with_mask), None
        with suppress(InputError):
            old = load_result(path)
        if old and (old.model, old.inputs) == (model.fingerprint, inputs):
            result = old
        else:
            result = predict(
                model, slide, regions=regions, mask=mask, with_mask=with_mask, device=device, progress=share
            )
            if result.mask is None and old and (old.fingerprint, old.mpp) == (result.fingerprint, result.mpp):
                result.mask = old.mask
            replace(result, inputs=inputs).save(path, overwrite=True)
        return replace(result, attention={}, members={}, mask=None)

    rows = prediction_rows(cases, each_slide("Predicting", cases, job, progress or Progress()), model.classes)
    kept = [] if earlier is None else [earlier[~earlier["slide"].str.lstrip("'").isin(rows["slide"])]]
    write_table(pd.concat([each.astype(object) for each in (*kept, rows)]), table)
    return rows


def _earlier_rows(table: Path, model: Model, *, overwrite: bool) -> pd.DataFrame | None:
    if overwrite:
        return None
    if not models_in(table.parent) - {model.fingerprint}:
        if not table.exists():
            return None
        with suppress(ValueError):
            rows = pd.read_csv(table, dtype=str, keep_default_na=False)
            if list(rows.columns) == list(prediction_rows([], [], model.classes).columns):
                return rows
    raise InputError(f"{table.parent} holds other predictions. Choose another folder, or pass --overwrite.")
