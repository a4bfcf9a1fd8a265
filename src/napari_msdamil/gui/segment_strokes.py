"""The layers that the user paints on, and the buttons that pick a brush."""

from collections.abc import Callable
from functools import partial

from napari import Viewer
from napari.layers import Labels
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.gui.controls import button, row, stack
from napari_msdamil.gui.layers import MASK_NAMES, find_map, mask_colormap, show_map, slide_of
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide

STROKES = "strokes"
ERASER = 0
BRUSH_SCREEN_PIXELS = 12


class Brushes(QWidget):
    """A button for each class and an eraser. `chosen` gets the class."""

    def __init__(self, chosen: Callable[[int], object]) -> None:
        super().__init__()
        self.buttons = {
            each: button(
                MASK_NAMES[each].split()[0].capitalize(),
                f"Paint {MASK_NAMES[each]} on the slide. [ and ] change the brush's size; hold Space to pan.",
                partial(chosen, each),
            )
            for each in (TUMOR, STROMA, OTHER)
        }
        self.buttons[ERASER] = button("Erase", "Erase strokes.", partial(chosen, ERASER))
        stack(self, row("Paint", *self.buttons.values()))


def take_brush(viewer: Viewer, slide: Slide, segmenter: Segmenter, label: int) -> Labels:
    """Make the slide's strokes the active layer, ready to paint. A new one starts from the segmenter's."""
    layer = find_map(viewer, slide, STROKES)
    if layer is None:
        layer = show_strokes(viewer, slide, segmenter)
    viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    viewer.layers.selection.active = layer
    if layer.mode not in ("paint", "erase"):
        layer.brush_size = max(2, round(BRUSH_SCREEN_PIXELS / viewer.scene.camera.zoom / CELL))
    layer.visible, layer.mode = True, "erase" if label == ERASER else "paint"
    layer.selected_label = label or layer.selected_label
    return layer


def show_strokes(viewer: Viewer, slide: Slide, segmenter: Segmenter) -> Labels:
    return show_map(viewer, segmenter.strokes(slide), slide, STROKES, colormap=mask_colormap(), opacity=1.0)


def stroke_layers(viewer: Viewer) -> list[tuple[Slide, Labels]]:
    slides = filter(None, map(slide_of, viewer.layers))
    return [(slide, layer) for slide in slides if (layer := find_map(viewer, slide, STROKES)) is not None]


def painted(viewer: Viewer) -> list[tuple[Slide, Map]]:
    """Return a copy of every open slide's strokes, which a worker can read while the user paints on."""
    return [(slide, Map(layer.data.copy(), CELL)) for slide, layer in stroke_layers(viewer)]
