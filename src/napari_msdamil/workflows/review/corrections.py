"""Using a folder's reviews: corrected labels for a cohort, and training again with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.roles import NO_COLUMN
from napari_msdamil.cohort.splits import TRAIN, owners
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.methods.settings import Settings
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.folder import with_correction
from napari_msdamil.storage.cases.identify import match
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.cases.records import with_files
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.storage.cases.training import marks_of
from napari_msdamil.storage.models.model import Model, load_model, settings_of
from napari_msdamil.workflows.train.dataset import checked
from napari_msdamil.workflows.train.model import train

T = TypeVar("T")


def apply_reviews(
    cohort: Sequence[Case] | PathLike, results: PathLike, progress: Progress | None = None
) -> list[Case]:
    """Return the cases with the labels that were corrected in a folder of results, marked as `corrected`.

    Slides are known by their content, so they may have been moved or renamed since. Their corrected tissue
    comes along. `results` may be a study.
    """
    if not Path(results).is_dir():
        raise InputError(f"{results}: there is no such folder of results.")
    progress = progress or Progress()
    cases = list(as_cases(cohort))
    folder = cases_in(results)
    folder.follow_files()
    known = folder.records
    records = [each for each in known.values() if each.is_corrected]
    reviewed = {each.case.fingerprint or each.case.key: each for each in records}
    tissues = {path.stem for path in folder.corrections.glob("*.png")}
    wanted = {key: key for key in (*reviewed, *tissues)}
    unmet = set(wanted)
    placed = [replace(with_files(case, Path.resolve), fingerprint="") for case in cases]
    by_name = match(placed, records)  # for those that have only features
    names = {case.slide.name for case in folder.cases if case.fingerprint in wanted}
    likely_first = sorted(range(len(cases)), key=lambda at: cases[at].slide.name not in names)
    for at, _ in progress.parts("Finding corrected slides", likely_first):
        case = cases[at]
        if (key := case.fingerprint) not in wanted and unmet:
            key = _looked_up(case, wanted) or ""
        record = reviewed.get(key)
        if folder.gave(case):
            record = known[case.key]
        elif at in by_name and not (by_name[at].case.fingerprint and case.slide.exists()):
            record = by_name[at]
        unmet -= {key, record.case.fingerprint or record.case.key} if record else {key}
        case = replace(case, corrections=folder.corrections) if key in tissues else case
        cases[at] = with_correction(case, record)
    for key in sorted(unmet & set(reviewed)):
        name = reviewed[key].case.slide.name
        progress.emit(Note(f"The corrected slide {name} is not in the cohort, or has changed."))
    return unify(cases)


def _on_folds_of(model: Model, cases: list[Case], settings: Settings, progress: Progress) -> list[Case]:
    """Return the cases with the splits that they had, unless the corrections leave those nothing to learn."""
    items = {mark: item for slide, item in model.training.items() for mark in marks_of(slide, item)}
    kept = with_earlier_folds(cases, [items.get(case.identity) or _looked_up(case, items) for case in cases])
    labelled, task = checked(kept, replace(settings, one_slide_per_patient=True))
    try:
        task.folds(labelled, settings.folds, settings.seed)
    except InputError:
        progress.emit(
            Note("The earlier folds do not suit the corrected labels, so the patients are split anew.")
        )
        return cases
    return kept


def _looked_up(case: Case, by_fingerprint: Mapping[str, T]) -> T | None:
    if case.fingerprint and not any(map(is_former, (case.fingerprint, *by_fingerprint))):
        return by_fingerprint.get(case.fingerprint)
    try:
        return case.open_slide().look_up(by_fingerprint)
    except SlideError:  # training reports it
        return None


def retrain(
    model: PathLike,
    results: PathLike,
    cohort: Sequence[Case] | PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Return a new model with the settings of the one in the folder `model`, trained on corrected labels.

    Each patient stays in their fold, unless `folds` or `seed` is given.
    The cohort is by default that of `results`. `options` are fields of `Settings`.
    """
    progress = progress or Progress()
    if cohort is None and Path(results).is_dir():
        folder = cases_in(results)
        cohort = folder.current(folder.cases, progress)
    before = load_model(model, options.get("encoder"))
    cases = apply_reviews([before.task.labelled(case) for case in as_cases(cohort or [])], results, progress)
    if not any(case.corrected for case in cases):
        raise InputError(f"{results} holds no correction of these slides' labels.")
    settings = settings_of(model, options.pop("encoder", None))
    if not {"folds", "seed", "split", "task"} & set(options):
        cases = _on_folds_of(before, cases, settings, progress)
    made = train(cases, settings, progress=progress, **options)
    present = {mark for slide, item in made.training.items() for mark in marks_of(slide, item)}
    absent = {slide for slide, item in before.training.items() if present.isdisjoint(marks_of(slide, item))}
    if former := {key: key for key in absent if is_former(key)}:
        absent -= {_looked_up(case, former) for case in cases}
    if absent:
        made.notes.append(f"{len(absent)} of the earlier model's training slides were not in this cohort.")
        progress.emit(Note(made.notes[-1]))
    return made


def with_earlier_folds(cases: Sequence[Case], records: Sequence[Mapping[str, Any] | None]) -> list[Case]:
    """Give each case the split in which its patient was. `records` has each case's item of `Model.training`.

    A new patient keeps the table's split if that is one of them. Otherwise they join the smallest fold, or
    the training set of a fixed split.
    """
    patients = owners(cases)
    splits = {
        patient: record.get("split") or str(record["fold"] + 1)
        for patient, record in zip(patients, records, strict=True)
        if record and ("split" in record or record["probabilities"])  # a slide that only adapted it had none
    }
    sizes = Counter(splits.values())
    if len(sizes) < 2:
        return list(cases)
    for patient, case in sorted(zip(patients, cases, strict=True), key=lambda pair: pair[0]):
        if patient not in splits and case.label is not None:
            smallest = TRAIN if TRAIN in sizes else min(sorted(sizes), key=sizes.__getitem__)
            splits[patient] = case.split if case.split and case.split in sizes else smallest
            sizes[splits[patient]] += 1
    return [
        replace(case, split=splits.get(patient), roles={**case.roles, "split": NO_COLUMN})
        for patient, case in zip(patients, cases, strict=True)
    ]
