"""The reader plugin: slides, and result folders."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.folders import series_in
from napari_msdamil.slides.readers.formats import is_slide
from napari_msdamil.slides.readers.ome_zarr import image_folder
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.result import is_result, load_result


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    if isinstance(path, list):
        return None  # slides do not stack
    if is_result(path):
        return read_result
    if (place := Path(path)).is_dir():
        return read_slide if image_folder(place) or series_in(place) else None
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

    from napari_msdamil.gui.launch import dock, slide_for
    from napari_msdamil.gui.layers import results as result_layers
    from napari_msdamil.gui.layers import slides as layers

    result, viewer = load_result(path), current_viewer()
    slide = slide_for(result, viewer)
    if viewer is None:
        maps = ({} if result.mask is None else {layers.MASK: result.mask}) | result_layers.heatmaps_of(result)
        made = (layers.map_layer(each, slide, role).as_layer_data_tuple() for role, each in maps.items())
        return [layers.slide_layer_data(slide), *made]
    result_layers.show_result(viewer, result, slide, Path(path))
    if result.probabilities:
        dock(viewer, "Predict")
    return [(None,)]  # napari's sign that there is nothing more to add
