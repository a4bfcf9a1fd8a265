"""Answers for a model's own training patients, from the networks that never saw them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.training import OUT_OF_FOLD, STORED, TrainingFolds, marks_of, seen
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.survey import open_source


def training_of(model: Model, cases: Sequence[Case], cohort: CaseFolder, progress: Progress) -> TrainingFolds:
    """Find these patients' slides among the model's. The `cases` count with the patients that they state.

    A model of imported features, or of format 1, may know a slide by a fingerprint that the folder has not
    seen yet, so their files are looked at.
    """
    given = {case.key: case for case in cases}
    if is_imported(model.settings.encoder) or any(map(is_former, model.training)):
        marks = {mark: mark for slide, item in model.training.items() for mark in marks_of(slide, item)}
        patients = set(map(patient_key, cases))
        records = cohort.records
        theirs = [given.get(key, record.case) for key, record in records.items()]
        theirs = [case for case in theirs if patient_key(case) in patients]
        found = {}
        for case, _ in progress.stages_only().parts("Finding training patients", theirs):
            with suppress(InputError):  # predicting reports it
                source = open_source(case, model.settings)
                known = {source.look_up(marks) or "", *source.fingerprints} & marks.keys()
                found[case.key] = known - records[case.key].identities
        cohort.identify(found)
    return TrainingFolds(
        model.training,
        (replace(each, case=given.get(key, each.case)) for key, each in cohort.records.items()),
    )


def held_out_model(model: Model, folds: set[int]) -> Model:
    """Return the part of the model that never saw a patient with these folds, or else what was kept."""
    return model.fold_models[min(*folds, len(model.folds) - 1)] if len(folds) == 1 else model


def as_out_of_fold(result: Result, model: Model, folds: set[int], item: Mapping[str, Any] | None) -> Result:
    """Say how `result`, which is `held_out_model(model, folds)`'s, stands to the training of `model`.

    `item` is the slide's own in `model.training`.
    """
    result = replace(result, model=model.fingerprint)
    stored = item["probabilities"] if item else {}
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
