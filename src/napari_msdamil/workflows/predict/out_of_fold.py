"""Answers for a model's own training patients, from the networks that never saw them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.batch.runner import each_slide

OUT_OF_FOLD = "The model was trained on this patient, so this is the answer of fold {}, which never saw them."
STORED = (
    "The model was trained on this patient. The probabilities are those that fold {} gave in training, "
    "but the maps come from the networks that were kept, which have seen the patient."
)
SEEN = "The model was trained on this patient, so the score says nothing about new patients."


def held_out_in(model: Model, cases: Sequence[Case], progress: Progress) -> dict[str, set[int]]:
    """Return, by `patient_key`, the folds that held out any of the patient's slides among `cases`."""
    records = each_slide(
        "Finding training patients",
        cases,
        lambda case, _: model.training.get(open_slide(case.slide).fingerprint),
        progress.stages_only(),
    )
    folds = defaultdict(set)
    for case, record in zip(cases, records, strict=True):
        if isinstance(record, dict):
            folds[patient_key(case)].add(record["fold"])
    return dict(folds)


def held_out_model(model: Model, folds: set[int]) -> Model:
    """Return the part of the model that never saw a patient with these folds, or else what was kept."""
    return model.fold_models[min(*folds, len(model.folds) - 1)] if len(folds) == 1 else model


def marked(result: Result, model: Model, folds: set[int]) -> Result:
    """Say how `result`, which is `held_out_model(model, folds)`'s, stands to the training of `model`."""
    if not folds:
        return result
    result = replace(result, model=model.fingerprint)
    stored = model.training.get(result.fingerprint, {}).get("probabilities", {})
    if len(folds) > 1 or (min(folds) >= len(model.folds) and not stored):
        return result if result.trained_on else replace(result, trained_on=True, notes=[*result.notes, SEEN])
    note = OUT_OF_FOLD
    if min(folds) >= len(model.folds):
        named = {view: dict(zip(model.classes, each, strict=True)) for view, each in stored.items()}
        members = {
            view: replace(score, probabilities=named[view])
            for view, score in result.members.items()
            if view in named
        }
        result, note = replace(result, probabilities=named["all"], members=members), STORED
    return replace(
        result, out_of_fold=True, trained_on=False, notes=[*result.notes, note.format(min(folds) + 1)]
    )
