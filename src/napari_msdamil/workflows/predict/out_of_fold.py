"""Answers for a model's own training patients, from the networks that never saw them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.sources.base import PatchSource

OUT_OF_FOLD = "The model was trained on this patient, so this is the answer of fold {}, which never saw them."
STORED = (
    "The model was trained on this patient. The probabilities are those that fold {} gave in training, "
    "but the maps come from the networks that were kept, which have seen the patient."
)
SEEN = "The model was trained on this patient, so the score says nothing about new patients."


def held_out_in(
    model: Model, cases: Sequence[Case], records: Sequence[Record], progress: Progress
) -> dict[str, set[int]]:
    """Return, by `patient_key`, the folds that held out any of these patients' slides among `records`."""
    patients = set(map(patient_key, cases))
    theirs = [record for record in records if patient_key(record.case) in patients]
    has_former = any(map(is_former, model.training))
    folds = defaultdict(set)
    for record, _ in progress.stages_only().parts("Finding training patients", theirs):
        training = model.training.get(record.case.fingerprint) or model.training.get(record.former)
        if has_former and not training and record.listed:
            with suppress(SlideError):  # predicting reports it
                training = record.case.open_slide().look_up(model.training)
        if training:
            folds[patient_key(record.case)].add(training["fold"])
    return dict(folds)


def held_out_model(model: Model, folds: set[int]) -> Model:
    """Return the part of the model that never saw a patient with these folds, or else what was kept."""
    return model.fold_models[min(*folds, len(model.folds) - 1)] if len(folds) == 1 else model


def seen(result: Result) -> Result:
    """Flag the answer of networks that were trained on the slide's patient."""
    return result if result.trained_on else replace(result, trained_on=True, notes=[*result.notes, SEEN])


def held_out(result: Result, model: Model, folds: set[int], source: PatchSource) -> Result:
    """Say how `result`, which is `held_out_model(model, folds)`'s, stands to the training of `model`."""
    result = replace(result, model=model.fingerprint)
    stored = (source.look_up(model.training) or {}).get("probabilities", {})
    if len(folds) > 1 or (min(folds) >= len(model.folds) and not stored):
        return seen(result)
    note = OUT_OF_FOLD
    if min(folds) >= len(model.folds):
        named = {view: dict(zip(model.classes, each, strict=True)) for view, each in stored.items()}
        members = {
            view: replace(score, probabilities=named[view])
            for view, score in result.members.items()
            if view in named
        }
        result = replace(
            result,
            probabilities=named["all"],
            members=members,
            task=model.task.of_fold(model.cutoffs, min(folds)),
        )
        note = STORED
    return replace(
        result, out_of_fold=True, trained_on=False, notes=[*result.notes, note.format(min(folds) + 1)]
    )
