"""What the Review tab runs in its worker. The workflows, and torch with them, are imported there."""

from dataclasses import replace
from typing import Any

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.library import recall
from napari_msdamil.gui.predict.work import load
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.study import Study


def predict_all(
    library: Study,
    name: str,
    results: ResultsFolder,
    keys: set[str],
    importing: dict[str, Any],
    progress: Progress,
    **options: Any,
) -> None:
    """Predict the cases with these keys, and then compare those with IHC. Each finished case is emitted.

    The `options` go to `predict_many`.
    """
    load_torch(progress)
    from napari_msdamil.workflows.batch.runner import each_slide
    from napari_msdamil.workflows.compare.cohort import CompareJob
    from napari_msdamil.workflows.predict.many import Finished, predict_many

    def listen(event: object) -> None:
        progress.emit(event.case if isinstance(event, Finished) else event)

    def compare(case: Case, share: Progress) -> None:
        job(case, share)
        progress.emit(next(each for each in results.cohort.cases if each.key == case.key))

    model = load(library.model_folder(name), library.encoder_of(name), importing, progress.stages_only())
    options |= {"out_of_fold": True} | hardware()
    cases = [case for case in results.cohort.cases if case.key in keys]
    predict_many(model, cases, results, progress=Progress(listen), **options)
    job = CompareJob(results.path, overwrite=True)
    stained = [  # a marker that was compared keeps its threshold and its counts
        replace(each.case, ihc={marker: path for marker, path in each.case.ihc.items() if marker in waiting})
        for each in results
        if each.result and each.case.key in keys and (waiting := each.case.ihc.keys() - each.ihc)
    ]
    each_slide("Comparing with IHC", stained, compare, progress)


def retrain(
    library: Study,
    name: str,
    results: ResultsFolder,
    importing: dict[str, Any],
    progress: Progress,
) -> str:
    """Return the new model's name."""
    load_torch(progress)
    from napari_msdamil.storage.models.model import settings_of

    encoder = library.encoder_of(name)
    options = hardware() | ({"encoder": encoder} if encoder else {})
    if is_imported(settings_of(library.model_folder(name), encoder).encoder):
        options |= importing
    return library.add_model(msd.retrain(library.model_folder(name), results, progress=progress, **options))


def settings_again(library: Study, name: str, importing: dict[str, Any]) -> Settings:
    """Return the settings that train one of the study's models again, on this computer."""
    from napari_msdamil.storage.models.model import settings_of

    settings = settings_of(library.model_folder(name), library.encoder_of(name))
    return replace(settings, **hardware() | (importing if is_imported(settings.encoder) else {}))


def hardware() -> dict[str, Any]:
    """Return the device and the scheduler, if the user last trained with any."""
    settings = recall("settings", dict)
    return {name: str(settings[name]).strip() for name in ("device", "scheduler") if settings.get(name)}
