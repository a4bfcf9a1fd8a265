"""The export for a paper: a model's methods, its cohorts, and its figures with those of its validations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.core.untrusted import read_json, reporting_damage
from napari_msdamil.evaluation.charts import read_charts
from napari_msdamil.evaluation.confounding import ALONE
from napari_msdamil.evaluation.report import new_patients
from napari_msdamil.exports.paper.folder import PAGE, check_target, write_paper
from napari_msdamil.exports.paper.sources import Sources, Validation, learnt_from
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.models.cohort import (
    shares_patients,
    study_of_model,
    training_cases,
    written_cases,
)
from napari_msdamil.storage.models.facts import ModelFacts, opened_facts
from napari_msdamil.storage.patterns import kept_rules
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.evaluate.folder import METRICS, VALIDATED, Evaluation

if TYPE_CHECKING:
    from napari_msdamil.storage.models.model import Model


def paper(
    model: "Model | Study | PathLike",
    out: PathLike,
    *,
    name: str | None = None,
    validations: Sequence[Evaluation | PathLike] = (),
    columns: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write a model's methods, tables and figures, and return the page that shows them all.

    Args:
        model: A model, its folder, or a study.
        out: The folder to write.
        name: Which of a study's models; by default the newest.
        validations: What `validate` returned, or the folders that it wrote. A study's own are found.
        columns: The clinical columns for the table of the cohorts; by default all that can be summarised.
        overwrite: Replace an earlier export for a paper.
        progress: Is told how far the work is and what is missing, and can cancel it.
    """
    progress = progress or Progress()
    check_target(out := Path(out), overwrite=overwrite)
    facts, folder, cases = _opened(model, name)
    study = Study(path) if folder and (path := study_of_model(folder)) else None
    if folder and not cases:
        cases = training_cases(folder, learnt_from(facts))
        if study and any(case.key for case in cases):
            cases = [facts.read_task().labelled(case) for case in cases]
            cases = study.reviewed(cases) if facts.held_out.get("corrected") else cases
    rules = kept_rules(study) if study else {}
    given = [validations] if isinstance(validations, Evaluation | str | Path) else validations
    folders = [each.report.parent if isinstance(each, Evaluation) else Path(each) for each in given]
    sources = Sources(
        facts,
        {} if folder and shares_patients(folder, facts.training) else facts.held_out,
        cases,
        [rules[rule] for rule in facts.resolved().ignore or () if rules.get(rule)],
        _validations([*_kept(study, facts), *folders], facts),
    )
    notes = list(_notes(sources))
    for note in notes:
        progress.emit(Note(note))
    write_paper(out, sources, [columns] if isinstance(columns, str) else columns, notes, progress)
    return out / PAGE


def _opened(model: Any, name: str | None) -> tuple[ModelFacts, Path | None, list[Case]]:
    """Return a model's facts, its folder if it has one, and the cases that it has just been trained on."""
    if hasattr(model, "facts"):
        return model.facts(), model.folder, model.cohort
    folder = model.path if isinstance(model, Study) else Path(model)
    if is_study(folder):
        if not (models := Study(folder).models):
            raise InputError(f"The study {folder} has no model yet.")
        folder = Study(folder).model_folder(name or models[-1])
    elif name:
        raise InputError(f"{folder} is not a study, so it has no model named {name}.")
    with opened_facts(folder) as facts:
        new_patients.cells_of(facts.held_out)  # finds damaged figures
        return facts, folder, []


def _kept(study: Study | None, facts: ModelFacts) -> Iterator[Path]:
    """Yield the study's validations of this model, the oldest first."""
    for folder in study.evaluations if study else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            if read_json(folder / METRICS)["validation"]["model"] == facts.fingerprint:
                yield folder


def _validations(folders: Sequence[Path], facts: ModelFacts) -> list[Validation]:
    """Of several on the same slides, the last counts. Cohorts that share a name are numbered."""
    latest = {}
    for folder in folders:
        if not (folder / VALIDATED).is_file():
            raise InputError(f"{folder} is not a validation's folder. `msdamil validate` writes one.")
        with reporting_damage(folder, "validation"):
            metrics = read_json(folder / METRICS)
            own = metrics["validation"]
            new_patients.main_tables(metrics)  # finds damaged figures
            charts = read_charts(own["charts"])
            latest[own["cohort"]] = Validation(
                str(own["name"]), metrics, charts, written_cases(folder / VALIDATED)
            )
            is_ours = own["model"] == facts.fingerprint
        if not is_ours:
            raise InputError(f"{folder} is a validation of another model.")
    names = [each.name for each in latest.values()]
    return [
        replace(each, name=f"{each.name} {number}") if names.count(each.name) > 1 else each
        for number, each in enumerate(latest.values(), 1)
    ]


def _notes(sources: Sources) -> Iterator[str]:
    """Say what the export lacks, and what a reader of the paper should be told."""
    facts = sources.facts
    slides = len(learnt_from(facts))
    if len(sources.cases) < slides:
        yield (
            f"The table of the cohorts lacks {slides - len(sources.cases)} of the {slides} training slides. "
            "They are looked for in the model's study, and in the file MODEL.folds.csv beside its folder."
        )
    elif facts.held_out["slides"] == slides and _counts_differ(sources):
        yield "Labels or patient IDs have changed since training. The table of the cohorts has today's."
    if not sources.validations:
        yield "The model has not been validated on an external cohort."
    yield from (note for note in facts.notes if ALONE in note)
    for each in sources.validations:
        yield from (
            f"{each.title}: {note}" for note in each.metrics["notes"] if ALONE in note or "unfamiliar" in note
        )


def _counts_differ(sources: Sources) -> bool:
    endpoint = sources.task.endpoint
    patients = endpoint.patients(sources.cases, np.ones((len(sources.cases), len(endpoint.outputs))))
    now = {"patients": patients.count} | endpoint.details(patients, [])
    keys = ("patients", "patients_per_class", "patients_per_group")
    return any(now.get(key) != sources.facts.held_out.get(key) for key in keys)
