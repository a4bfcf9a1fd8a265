"""The layers that the user paints on, and the buttons that pick a brush."""

from collections.abc import Callable
from functools import partial

from napari import Viewer
from napari.layers import Labels
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.gui.common.controls import button, row, stack
from napari_msdamil.gui.layers.painting import ERASER, hand_brush, on_edit
from napari_msdamil.gui.layers.slides import find_map, mask_colormap, show_map, slide_of
from napari_msdamil.gui.segment.drafts import keep_strokes, unsaved_strokes
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide

STROKES = "strokes"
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
    hand_brush(viewer, layer, label, BRUSH_SCREEN_PIXELS)
    return layer


def show_strokes(viewer: Viewer, slide: Slide, segmenter: Segmenter) -> Labels:
    """Add the layer of a slide's strokes: those that were never saved, or else the segmenter's."""
    strokes = unsaved_strokes(slide) or segmenter.strokes(slide)
    layer = show_map(viewer, strokes, slide, STROKES, colormap=mask_colormap(), opacity=1.0)
    on_edit(layer, lambda edited: keep_strokes(slide, edited.data))
    return layer


def stroke_layers(viewer: Viewer) -> list[tuple[Slide, Labels]]:
    slides = filter(None, map(slide_of, viewer.layers))
    return [(slide, layer) for slide in slides if (layer := find_map(viewer, slide, STROKES)) is not None]


def painted(viewer: Viewer) -> list[tuple[Slide, Map]]:
    """Return a copy of every open slide's strokes, which a worker can read while the user paints on."""
    return [(slide, Map(layer.data.copy(), CELL)) for slide, layer in stroke_layers(viewer)]
