"""The reader plugin: slides, results and studies."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_msdamil.gui.common.folders import holds_results, is_slide_folder
from napari_msdamil.slides.readers.formats import is_slide
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.results.result import is_result, load_result

NO_LAYERS = [(None,)]
"""napari's sign that there is nothing to add."""


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    if isinstance(path, list):
        return None  # slides do not stack
    if is_result(path):
        return read_result
    if is_slide_folder(place := Path(path)):
        return read_slide
    if is_study(place) or holds_results(place):
        return read_study
    return read_slide if is_slide(place) and place.is_file() else None


def read_slide(path: str) -> list[Any]:
    from napari import current_viewer

    from napari_msdamil.gui.layers.slides import show_scale_bar, slide_layer_data

    slide = open_slide(path)
    if viewer := current_viewer():
        show_scale_bar(viewer)
    return [slide_layer_data(slide)]


def read_result(path: str) -> list[Any]:
    """Show the result over its slide, with its scores in Predict. Without a window, return the layers."""
    from napari import current_viewer

    from napari_msdamil.gui.launch import slide_for
    from napari_msdamil.gui.layers import slides as layers
    from napari_msdamil.gui.layers.results import result_layers

    result = load_result(path)
    if (viewer := current_viewer()) is None:
        slide = slide_for(result, [])
        made = (each.as_layer_data_tuple() for each in result_layers(result, slide))
        return [layers.slide_layer_data(slide), *made]
    from napari_msdamil.gui.workspace import workspace_of

    workspace = workspace_of(viewer)
    workspace.layers.follow_viewer()
    session = workspace.session
    known = [case.slide for case in session.cases if case.fingerprint == result.fingerprint]
    session.show_result(result, slide_for(result, [*known, *session.loose]), Path(path))
    workspace.show_tab("Predict" if result.probabilities else "Segment")
    return NO_LAYERS


def read_study(path: str) -> list[Any]:
    from napari import current_viewer

    from napari_msdamil.gui.workspace import workspace_of

    if viewer := current_viewer():
        workspace_of(viewer).studies.open(Path(path))
    return NO_LAYERS
