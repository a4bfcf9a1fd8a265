"""What the Train tab runs in its worker. The workflows, and torch with them, are imported there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.review.work import settings_again
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.models.facts import opened_facts
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.evaluate.folder import MOST_FAILURES


@dataclass(frozen=True)
class Draft:
    """A draft model has joined the library under this name, and training goes on."""

    name: str


def train(cases: list[Case], settings: Settings, library: Study, progress: Progress) -> tuple[str, str]:
    """Return the new model's name, and why any slides were left out. A `Draft` may be emitted on the way."""
    load_torch(progress)
    from napari_msdamil.encoding.device import describe_device

    library.require_writable()  # now, and not after hours of training
    if not settings.scheduler:
        progress.emit(Note(describe_device(settings.device)))

    def offer(draft: "msd.Model") -> None:
        progress.emit(Draft(_added(draft, library)))

    model = msd.train(cases, settings, on_draft=offer, progress=progress)
    return _added(model, library), "\n".join(model.failures[:MOST_FAILURES])


def _added(model: "msd.Model", library: Study) -> str:
    """Return the model's name. Going on after a stop at the draft makes that draft again."""
    known = library.name_of({model.fingerprint}) if model.settings.draft else None
    return known or library.add_model(model)


def evaluate(
    cases: list[Case], settings: Settings, library: Study, progress: Progress, **options: Any
) -> tuple[Path, str]:
    load_torch(progress)
    library.require_writable()  # now, and not after hours of training
    done = msd.evaluate(cases, library.new_evaluation(), settings, progress=progress, **options)
    return done.report, "\n".join([_in_brief(done.metrics), *done.failures[:MOST_FAILURES]])


def evaluate_model(
    name: str,
    importing: dict[str, Any],
    cases: list[Case],
    library: Study,
    progress: Progress,
    **options: Any,
) -> tuple[Path, str]:
    """Evaluate a model's own settings, on its own column of labels."""
    load_torch(progress)
    with opened_facts(library.model_folder(name)) as facts:
        task = facts.read_task()
    cases = library.reviewed(map(task.labelled, cases))
    return evaluate(cases, settings_again(library, name, importing), library, progress, **options)


def _in_brief(figures: dict[str, Any]) -> str:
    """The command line's tables are too wide for a dock."""
    from napari_msdamil.evaluation.report.tables import overview

    table = overview(figures)
    lines = [
        f"{name}, {where}, {patients} patients"
        + f" (unscored slides: {unscored})" * (unscored != "0")
        + "".join(f"\n    {title} {cell}" for title, cell in zip(table.header[4:6], cells, strict=False))
        for name, where, patients, unscored, *cells in table.rows
    ]
    return "\n".join(["On held-out patients, with 95% intervals:", *lines, *figures["notes"]])
