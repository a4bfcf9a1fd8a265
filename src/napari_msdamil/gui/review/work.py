"""What the Review widget runs in its worker. The workflows, and torch with them, are imported there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import data_folder
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.library import dated, recall, recent
from napari_msdamil.gui.review.folder import RECENT
from napari_msdamil.gui.train.work import check_writable, save_model
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.folder import ResultsFolder


@dataclass
class Loaded:
    folder: Path
    entries: list[Entry]


def load(folder: Path, progress: Progress) -> Loaded:
    return Loaded(folder := folder.resolve(), ResultsFolder(folder).entries(progress))


def add(folder: Path | None, find: Callable[[], Sequence[Case]], progress: Progress) -> Loaded:
    """Add cases to a folder of results, or to a new one."""
    cases, folder = find(), folder or dated(data_folder() / "results", "results")
    ResultsFolder(folder).add(cases, progress)
    return load(folder, progress)


def resume(cases: Sequence[Case], progress: Progress) -> Loaded:
    """Add cases to the latest folder that has some of them, and so their reviews, or to a new one."""
    slides = {case.slide.resolve() for case in cases}
    for folder in recent(RECENT):
        with suppress(InputError):
            if any(case.slide in slides for case in ResultsFolder(folder).cohort.cases):
                return add(folder, lambda: cases, progress)
    return add(None, lambda: cases, progress)


def predict_all(model: Path, folder: Path, overwrite: bool, progress: Progress) -> Loaded:
    """Predict every case, and then compare those with IHC. Each finished case is emitted as an `Entry`."""
    load_torch(progress)
    from napari_msdamil.storage.models.model import load_model
    from napari_msdamil.workflows.batch.runner import each_slide
    from napari_msdamil.workflows.compare.cohort import CompareJob
    from napari_msdamil.workflows.predict.many import Finished, predict_many

    results = ResultsFolder(folder)

    def listen(event: object) -> None:
        if isinstance(event, Finished):
            event = results.entry(event.case)
        progress.emit(event)

    def compare(case: Case, share: Progress) -> None:
        CompareJob(folder, overwrite=True)(case, share)
        progress.emit(results.entry(case))

    cases = [entry.case for entry in results if entry.case.slide != entry.folder]
    options: dict[str, Any] = {"overwrite": overwrite, "out_of_fold": True} | _hardware()
    predict_many(load_model(model), cases, folder, progress=Progress(listen), **options)
    stained = [each.case for each in results if each.result and each.case.ihc.keys() - each.ihc]
    each_slide("Comparing with IHC", stained, compare, progress)
    return load(folder, progress)


def retrain(model: Path, folder: Path, out: Path, progress: Progress) -> Path:
    load_torch(progress)
    from napari_msdamil.workflows.review.corrections import retrain

    check_writable(out)
    return save_model(retrain(model, folder, progress=progress, **_hardware()), out)[0]


def _hardware() -> dict[str, Any]:
    """Return the device and the scheduler, if the user last trained with any."""
    settings = recall("settings", dict)
    return {name: str(settings[name]).strip() for name in ("device", "scheduler") if settings.get(name)}
