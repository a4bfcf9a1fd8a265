"""A saved model, unchanged, on new labelled slides."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort import leaks
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices, named
from napari_msdamil.cohort.inputs import settled
from napari_msdamil.cohort.names import folded, patient_key, unify
from napari_msdamil.cohort.roles import NONE, assign_role, columns_taken, headers_of
from napari_msdamil.core.errors import Failure, InputError, listed, some_of
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.confounding import site_warning
from napari_msdamil.evaluation.endpoints.classes import ROC
from napari_msdamil.evaluation.experiment import AREA, EXTERNAL, INTERNAL, Experiment, Sample
from napari_msdamil.evaluation.figures import figures_of
from napari_msdamil.evaluation.metrics.summary import corrected_text
from napari_msdamil.evaluation.regressions.added_value import added_value
from napari_msdamil.evaluation.regressions.variables import chosen_variables
from napari_msdamil.segmentation.teaching import teachers_among
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.cases.training import marks_of
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.models.cohort import shares_patients, trained_in, training_cases
from napari_msdamil.storage.models.facts import UNLABELLED, UNUSABLE, versions
from napari_msdamil.storage.models.model import Model, load_model
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import PATIENTS, PREDICTIONS, patient_rows, prediction_rows
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.evaluate.baseline import NO_BASELINE, area_answers_within
from napari_msdamil.workflows.evaluate.cohorts import Cohort, surveyed_cohort
from napari_msdamil.workflows.evaluate.folder import (
    REPORT,
    VALIDATED,
    Evaluation,
    cohort_name,
    refuse_earlier,
    write_folder,
)
from napari_msdamil.workflows.evaluate.runs import Outcomes, predict_cohort
from napari_msdamil.workflows.imported import Folders, with_features, with_their_files
from napari_msdamil.workflows.survey import open_source
from napari_msdamil.workflows.train.fit import answers_of
from napari_msdamil.workflows.train.mistakes import mistakes

UNCHECKED = (
    "No slide here is a training slide. But the patients of {} training slides are not known, so another "
    "slide of one of them would go unnoticed. To check, name the training table (--training)."
)


@in_use()
def validate(
    model: Model | PathLike,
    cohort: Sequence[Case] | PathLike,
    out: PathLike,
    *,
    against: Sequence[str] = (),
    name: str = "",
    training: PathLike | None = None,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    event: str | None = None,
    one_slide_per_patient: bool = False,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Evaluation:
    """Score new patients with a model as it is, and write metrics, predictions and a report.

    Args:
        model: A model, or its folder. Its own threshold and patient rule apply.
        cohort: Labelled slides of patients that it was not trained on: cases, a table, a folder or a study.
        out: The folder to write.
        against: Clinical columns, such as age and stage. The report says whether the model adds to them.
        name: What the report calls the cohort, by default after its table.
        training: The table or study that the model was trained on, if it is not found beside the model.
        clinical: A table with a row for each patient, which is joined to the slides.
        label: The column of the labels, by default the model's. `patient`, `site` and `event` name others.
        one_slide_per_patient: Confirm that slides without a patient share none, and are of new patients.
        features: The folders of the slides' features, for a model of imported ones.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        scheduler: The address of a dask scheduler to spread the slides over.
        overwrite: Replace an earlier evaluation in `out`.
        progress: Is told how far the work is, and can cancel it.
    """
    progress = progress or Progress()
    refuse_earlier(out := Path(out), overwrite)
    model = with_features(model if isinstance(model, Model) else load_model(model), features, patch_side)
    cases = _read(model, cohort, Choices(clinical, label, patient, site, event, NONE), progress)
    labelled = [case for case in cases if case.label is not None]
    columns = chosen_variables(labelled, [against] if isinstance(against, str) else against)
    if not one_slide_per_patient:
        leaks.refuse_unknown_patients(labelled)
    known = _trained_on(model, training, patient)
    leaks.refuse_shared_patients(known, labelled, "the model's training cohort")
    _refuse_training_slides(model, labelled, progress)
    if model.segmenter and (teachers := teachers_among(model.segmenter, labelled)):
        heading = "The model's segmenter learnt from these patients' labels. Remove them:"
        raise InputError(listed(heading, sorted({case.patient or case.name for case in teachers})))
    with scheduled(scheduler, device, len(labelled), progress) as scheduler, sole_writer(out, progress):
        refuse_earlier(out, overwrite)  # another run may have ended meanwhile
        model = replace(model, settings=replace(model.settings, device=device, scheduler=scheduler))
        model.backbone()
        unlabelled = {at: Failure(UNLABELLED) for at, case in enumerate(cases) if case.label is None}
        surveyed = surveyed_cohort("Checking slides", cases, unlabelled, model.settings, progress)
        outcomes = surveyed.left_out | predict_cohort(model, surveyed, progress)
        progress.start("Writing the report", 1)
        experiment = _experiment(model, surveyed, outcomes, known)
        name = name or (cohort_name(Path(cohort)) if isinstance(cohort, str | Path) else "unnamed")
        figures = _figures(model, experiment, columns)
        unchecked = bool(_unchecked(model, known)) or not all(case.patient for case in labelled)
        identity = digest(sorted(surveyed.fingerprints))
        figures["validation"] |= {"name": name, "cohort": identity, "unchecked": unchecked}
        ordered = [outcomes[at] for at in range(len(cases))]
        slides = prediction_rows(cases, ordered, model.task)
        patients = patient_rows(cases, ordered, model.task)
        if any(sites := pd.Series([case.site for case in cases], dtype=object)):
            slides["site"] = sites
            patients["site"] = (
                sites.groupby(pd.Series(map(patient_key, cases)), sort=False).first().to_numpy()
            )
        evaluation = Evaluation(figures, {EXTERNAL: slides}, {EXTERNAL: patients}, out / REPORT)
        scored = [case for case, each in zip(cases, ordered, strict=True) if isinstance(each, Result)]
        write_folder(evaluation, experiment, {EXTERNAL: (PREDICTIONS, PATIENTS)}, {VALIDATED: scored})
    progress.advance()
    return evaluation


def _read(
    model: Model, cohort: Sequence[Case] | PathLike, choices: Choices, progress: Progress
) -> list[Case]:
    """The model's own columns give the labels, unless the user names others."""
    task = model.task
    cases = as_cases(cohort, choices, progress, need_slides=not model.settings.features)
    own = replace(task, column="" if choices.label else task.column)
    own = replace(own, event_column="" if choices.event else task.event_column)
    cases = settled([own.labelled(case) for case in cases], progress)
    if all(case.label is None for case in cases):
        wanted = f"The model predicts the column {task.column or 'label'}, and no slide has a label there."
        raise InputError(f"{wanted} Name the column with --label: {', '.join(headers_of(cases)[:200])}.")
    cases = unify(task.complete(with_their_files(cases, model.settings)), task.outputs)
    task.check_external(cases)
    return cases


def _trained_on(model: Model, training: PathLike | None, patient: str | None) -> list[Case]:
    known = [*model.cohort, *(training_cases(model.folder, model.training) if model.folder else ())]
    if training is None:
        return known
    if is_study(training):
        return known + trained_in(Path(training), model.training)
    cases = as_cases([training], need_slides=False)
    return known + assign_role(cases, "patient", patient and named(patient, headers_of(cases)))


def _unchecked(model: Model, known: Sequence[Case]) -> int:
    """Return the number of training slides whose patient is not known."""
    return max(
        0, len(model.training) - len({(patient_key(case), case.slide.name) for case in known if case.patient})
    )


def _refuse_training_slides(model: Model, cases: Sequence[Case], progress: Progress) -> None:
    """A slide is known by its content, whatever its name and its patient's ID."""
    marks = {mark: True for slide, item in model.training.items() for mark in marks_of(slide, item)}
    seen = []
    for case, _ in progress.parts("Looking for training slides", cases):
        with suppress(InputError):  # scoring reports it
            if case.identity in marks or open_source(case, model.settings).look_up(marks):
                seen.append(f"{case.patient} ({case.name})" if case.patient else case.name)
    if seen:
        heading = "These patients are in the model's training cohort, with the same slide. Remove them:"
        raise InputError(listed(heading, seen))


def _experiment(model: Model, cohort: Cohort, outcomes: Outcomes, known: Sequence[Case]) -> Experiment:
    task = model.task
    settings = model.settings
    cases = cohort.cases
    if not (results := [each for each in outcomes.values() if isinstance(each, Result)]):
        reasons = [each.reason for at in cohort.usable if isinstance(each := outcomes[at], Failure)]
        raise InputError(listed("No slide could be scored:", reasons))
    run = settings.title
    answers = {run: answers_of(task, [outcomes[at] for at in range(len(cases))])[None]}
    usable = cohort.take(cohort.usable)
    new_sites, about_sites = _sites(usable, known if len(known) >= len(model.training) else ())
    notes = [columns_taken(cases), *task.wording.notes(), about_sites]
    notes.append(site_warning(task.stratified(usable, 2), advice=""))
    try:
        by_area = np.full_like(answers[run], np.nan)
        by_area[0, cohort.usable] = area_answers_within(
            task, usable, cohort.areas[cohort.usable], settings.seed
        )
        answers[AREA] = by_area
    except InputError as error:
        notes.append(f"{NO_BASELINE} {error}")
    if unknown := _unchecked(model, known):
        notes.append(UNCHECKED.format(unknown))
    if unfamiliar := sum(each.unfamiliar for each in results):
        notes.append(f"Slides that are unfamiliar to the model: {unfamiliar}. They count all the same.")
    if unlabelled := sum(case.label is None for case in cases):
        notes.append(f"Slides without a label, left out: {unlabelled}.")
    if corrected := sum(case.corrected for case in cases):
        notes.append(corrected_text(corrected))
    if settings.draft:
        notes.append("The model is a draft.")
    sample = Sample(cases, answers, {run: mistakes(cases, outcomes)}, None, new_sites, [AREA])
    runs = {run: model.facts().settings}
    heads = {run: model.trained_text()}
    return Experiment(
        task.endpoint, settings.seed, False, runs, {EXTERNAL: sample}, [*filter(None, notes)], heads
    )


def _sites(cases: Sequence[Case], known: Sequence[Case]) -> tuple[bool | None, str | None]:
    """Return whether the model has not seen these hospitals, if that is known, and what to say of them."""
    if not (known and all(case.site for case in known) and any(case.site for case in cases)):
        return None, "It is not known whether the model has seen these patients' hospitals."
    trained = {folded(case.site or "") for case in known}
    sites = {case.site for case in cases if case.site}
    if not (seen := sorted(site for site in sites if folded(site) in trained)):
        return True, None
    return (
        (False, None) if len(seen) == len(sites) else (None, some_of("Sites that the model has seen", seen))
    )


def _figures(model: Model, experiment: Experiment, columns: pd.DataFrame) -> dict[str, Any]:
    endpoint = experiment.endpoint
    sample = experiment.samples[EXTERNAL]
    figures = figures_of(experiment)
    (run,) = figures["runs"]
    run[INTERNAL] = model.held_out
    if model.folder and shares_patients(model.folder, model.training):
        run[INTERNAL] = {}
        figures["notes"].append(
            "By today's IDs the model's folds share patients, so it has no held-out figures."
        )
    patients = endpoint.patients(sample.cases, sample.compared(run["name"]))
    if len(columns.columns):
        run[EXTERNAL]["added_value"] = added_value(
            endpoint, patients, columns, experiment.seed, new_sites=bool(sample.new_sites)
        )
    charts = endpoint.charts(patients) + [each for each in endpoint.curves(patients) if each.x != ROC[1]]
    unlabelled = sum(case.label is None for case in sample.cases)
    figures["validation"] = {
        "model": model.fingerprint,
        "own_cohort": model.facts().own_cohort,
        "threshold": model.task.cutoff,
        "left_out": {UNLABELLED: unlabelled, UNUSABLE: sum(run[EXTERNAL]["unscored"].values())},
        "versions": versions(),
        "charts": [asdict(each) for each in charts],
    }
    return figures
