"""What the Train widget runs in its worker. The workflows, and torch with them, are imported there."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.library import dated
from napari_msdamil.methods.settings import Settings

if TYPE_CHECKING:
    from napari_msdamil.storage.models.model import Model

MOST_FAILURES = 20


def estimate(cases: list[Case], settings: Settings, out: Path, progress: Progress) -> str:
    load_torch(progress)
    from napari_msdamil.workflows.train.dataset import checked
    from napari_msdamil.workflows.train.estimate import estimate

    return str(estimate(checked(cases, settings)[0], settings, progress))


def train(cases: list[Case], settings: Settings, out: Path, progress: Progress) -> tuple[Path, str]:
    load_torch(progress)
    from napari_msdamil.methods.protocols import protocol_for
    from napari_msdamil.workflows.train.model import train

    check_writable(out)
    if not protocol_for(settings.resolved()).slow:  # otherwise `train` gives the estimate itself
        progress.emit(Note(estimate(cases, settings, out, progress)))
    return save_model(train(cases, settings, progress=progress), out)


def evaluate(
    cases: list[Case], settings: Settings, out: Path, progress: Progress, **options: Any
) -> tuple[Path, str]:
    load_torch(progress)
    from napari_msdamil.workflows.evaluate.evaluation import evaluate

    check_writable(out)
    done = evaluate(cases, dated(out, "evaluation"), settings, progress=progress, **options)
    return done.report, "\n".join([_in_brief(done.metrics), *done.failures[:MOST_FAILURES]])


def _in_brief(figures: dict[str, Any]) -> str:
    """The command line's tables are too wide for a dock."""
    from napari_msdamil.evaluation.report.tables import overview

    lines = [
        f"{name}, {where}, {patients} patients"
        + f" (unscored slides: {unscored})" * (unscored != "0")
        + f"\n    AUC {auc}\n    Balanced accuracy {balanced}"
        for name, where, patients, unscored, auc, balanced, *_ in overview(figures).rows
    ]
    return "\n".join(["On held-out patients, with 95% intervals:", *lines, *figures["notes"]])


def save_model(model: "Model", out: Path) -> tuple[Path, str]:
    """Save a model in a new folder in `out`, and return that with what to tell the user."""
    model.save(folder := dated(out, model.settings.method))
    return folder, "\n".join([model.summary(), *model.failures[:MOST_FAILURES], f"Saved as {folder}"])


def check_writable(folder: Path) -> None:
    """Fail now, and not after hours of training."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
