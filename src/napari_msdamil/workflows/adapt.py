"""Fitting a model's probabilities, and what it finds familiar, to a few labelled slides of a new site."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import settled
from napari_msdamil.cohort.leaks import refuse_copies, refuse_unknown_patients
from napari_msdamil.cohort.names import find_class, patient_key
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.core.errors import Failure, InputError, listed
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.metrics.summary import held_out
from napari_msdamil.methods.calibration import Fitted, patient_weights, recalibration
from napari_msdamil.methods.familiarity import Signature, fit_gaussians
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.pooling.base import combine
from napari_msdamil.methods.tasks import Classification, Task
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.models.facts import ADAPTED
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.imported import Folders, with_features, with_their_files
from napari_msdamil.workflows.predict.slide import examine
from napari_msdamil.workflows.survey import open_case


@in_use()
def adapt(
    model: Model,
    cohort: Sequence[Case] | PathLike,
    *,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    one_slide_per_patient: bool = False,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Model:
    """Return a model for a new site. Its figures are those of each patient, left out in turn.

    Args:
        model: What `train` or `load_model` returned. It is not changed.
        cohort: About ten labelled slides of the new site, with at least two patients of each class.
        clinical: A table with a row for each patient, which is joined to the slides.
        label: The column of the labels, by default the model's. `patient` and `site` name the other columns.
        one_slide_per_patient: Confirm that slides without a patient share none.
        features: The folders of the slides' features, for a model of imported ones.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    reader = with_features(model, features, patch_side)
    choices = Choices(clinical, label, patient, site)
    cases = as_cases(cohort, choices, progress, need_slides=not reader.settings.features)
    cases = cases if label else [model.task.labelled(case) for case in cases]
    cases = _labelled(model, with_their_files(settled(cases, progress), reader.settings))
    if not one_slide_per_patient:
        refuse_unknown_patients(cases)
    outcomes = each_slide("Scoring", cases, partial(_examined, reader, device), progress)
    if failures := [each.reason for each in outcomes if isinstance(each, Failure)]:
        raise InputError(listed("These slides could not be scored:", failures))
    results, signatures = zip(*(each for each in outcomes if not isinstance(each, Failure)), strict=True)
    refuse_copies(cases, [result.fingerprint for result in results])
    if seen := [case.name for case, result in zip(cases, results, strict=True) if result.trained_on]:
        raise InputError(listed("Adapting needs new slides, and the model has seen these:", seen))

    patients = np.array([patient_key(case) for case in cases])
    targets = np.array([model.task.target(case) for case in cases])
    logits = np.array([_mean_logits(result.all_outputs) for result in results])

    def fit(rows: np.ndarray) -> Fitted:
        weights = patient_weights(model.task.learning, targets[rows], patients[rows])
        return recalibration(model.task.learning, logits[rows], targets[rows], weights)

    def tuned(rows: np.ndarray) -> Task:
        return model.task.tuned(cases, np.where(rows[:, None], refitted, np.nan))

    pairs = zip(results, patients, strict=True)
    refitted = np.array([_refitted(result.all_outputs, fit(patients != own)) for result, own in pairs])
    before = np.array([result.answer for result in results])
    after = np.array(
        [tuned(patients != own).answer(each) for each, own in zip(refitted, patients, strict=True)]
    )
    old, new = (held_out(model.task.endpoint, cases, each, model.settings.seed) for each in (before, after))
    members = copy.deepcopy(model.members)
    fitted = fit(np.ones(len(cases), bool))
    for network in (network for member in members for network in member.networks):
        network.recalibrate(fitted.gains[0], fitted.bias)
    used = {result.fingerprint: {"fold": len(model.folds), "probabilities": {}} for result in results}
    return replace(
        model,
        task=tuned(np.ones(len(cases), bool)),
        members=members,
        gaussians=fit_gaussians(signatures, patients.tolist()),
        held_out=new,
        charts=model.task.endpoint.charts(model.task.endpoint.patients(cases, after)),
        notes=[_gain_note(old, new)],
        training=model.training | used,
    )


def _labelled(model: Model, cases: Sequence[Case]) -> list[Case]:
    if not isinstance(model.task, Classification):
        raise InputError("Only a model that predicts classes can be adapted.")
    cases = [replace(case, label=find_class(case.label, model.classes)) for case in cases if case.label]
    counts = patients_per_class(cases)
    if any(counts.get(name, 0) < 2 for name in model.classes):
        sizes = ", ".join(f"{name} has {counts.get(name, 0)}" for name in model.classes)
        raise InputError(f"Adapting needs at least 2 labelled patients of each class, and {sizes}.")
    return cases


def _examined(model: Model, device: str, case: Case, progress: Progress) -> tuple[Result, Signature]:
    return examine(model, *open_case(case, model.settings, progress), None, device, progress)


def _mean_logits(members: Sequence[Outputs]) -> np.ndarray:
    return combine(
        [each.network_shares @ each.logits() for each in members], [each.weight for each in members]
    )


def _refitted(members: Sequence[Outputs], fitted: Fitted) -> np.ndarray:
    """Return the probabilities that a slide gets once every network is recalibrated."""
    each = [outputs.probabilities(fitted.gains[0] * outputs.logits() + fitted.bias) for outputs in members]
    return combine(each, [outputs.weight for outputs in members])


def _gain_note(old: dict[str, Any], new: dict[str, Any]) -> str:
    return (
        f"{ADAPTED} to {new['patients']} patients of a new site, and is for that site only. "
        f"With each left out in turn, their balanced accuracy is {new['balanced_accuracy']['value']:.2f}; "
        f"before adapting it was {old['balanced_accuracy']['value']:.2f}."
    )
