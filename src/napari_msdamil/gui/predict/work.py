"""What the Predict tab runs in its worker. The workflows, and torch with them, are imported there."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Interim, Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.exports.drawing.overlay import Overlay, heat_overlay
from napari_msdamil.exports.drawing.views import View, views_of
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.layers.display import Display
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result


@dataclass(frozen=True)
class ProvisionalMap(Interim):
    """A provisional answer, with the one of its maps that is to be on view."""

    answer: "msd.Provisional"
    view: View
    overlay: Overlay


def with_provisional_maps(progress: Progress, display: Display) -> Progress:
    """Return a progress that draws each provisional answer's map here, to spare the GUI's thread."""

    def with_map(answer: msd.Provisional) -> ProvisionalMap:
        view = min(views_of(answer), key=lambda each: (each.scale != display.wanted.scale, each.scale))
        style = replace(display.style, outlines=False)
        overlay = heat_overlay(answer.attention, view, style, answer.scored, rough=True)
        return ProvisionalMap(answer, view, replace(overlay, title=f"{overlay.title}, provisional"))

    return Progress(
        lambda event: progress.emit(with_map(event) if isinstance(event, msd.Provisional) else event)
    )


def load(folder: Path, encoder: str | None, importing: dict[str, Any], progress: Progress) -> "msd.Model":
    """Load the model. `importing` says where any imported features lie."""
    load_torch(progress)
    progress.start("Loading the model", 0)
    from napari_msdamil.workflows.imported import with_features

    model = msd.load_model(folder, encoder)
    if is_imported(model.settings.encoder):
        model = with_features(model, **importing)
    return model


def drawn(result: Result, display: Display) -> Result:
    """Work out the heatmaps that will be shown, to spare the GUI's thread."""
    if result.attention:
        for view in (*views_of(result), display.view(result, has_mask=False)):
            if view.scale:
                display.drawn(view, result)
    return result


def predict_into(
    model: "msd.Model", results: ResultsFolder, case: Case, progress: Progress, **options: Any
) -> Result:
    """Store a case's result just as Predict all would: out-of-fold for a training patient."""
    msd.predict_many(model, [case], results, out_of_fold=True, progress=progress, **options)
    if not (entry := results.entry(case)).result:
        raise SlideError(entry.status)
    return results.load(case)
