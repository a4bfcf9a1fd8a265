"""The reader plugin: slides, and result folders."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_msdamil.slides.slide import SUFFIXES, open_slide
from napari_msdamil.storage.result import is_result, load_result


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    if isinstance(path, list):
        return None  # slides do not stack
    if is_result(path):
        return read_result
    return read_slide if Path(path).suffix.lower() in SUFFIXES and Path(path).is_file() else None


def read_slide(path: str) -> list[Any]:
    from napari import current_viewer

    from napari_msdamil.gui.layers import show_scale_bar, slide_layer_data

    slide = open_slide(path)
    if viewer := current_viewer():
        show_scale_bar(viewer)
    return [slide_layer_data(slide)]


def read_result(path: str) -> list[Any]:
    """Return the result's maps, over its slide unless that is open. Predict then shows the scores."""
    from napari import current_viewer
    from napari.layers import Layer

    from napari_msdamil.gui import layers
    from napari_msdamil.gui.launch import dock, slide_for

    result, viewer = load_result(path), current_viewer()
    slide = slide_for(result, viewer)
    if viewer and layers.slide_layer(viewer, slide) is not None:
        base, new = layers.bring_forward(viewer, slide), []
        layers.remove_result(viewer, slide, mask=result.mask is not None)
        viewer.layers.selection.active = base
    else:
        base = Layer.create(*layers.slide_layer_data(slide))
        new = [base]
    record = base.metadata[layers.RECORD]
    record.result, record.folder = result, Path(path)
    if viewer:
        layers.show_scale_bar(viewer)
        if result.probabilities:
            dock(viewer, "Predict")
    return [*new, *layers.result_layers(result, slide)]
