"""The layers that the user paints on, and the buttons that pick a brush."""

from collections.abc import Callable
from functools import partial

from napari.layers import Labels
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.gui.common.controls import button, row, stack
from napari_msdamil.gui.layers.painting import ERASER, hand_brush, on_edit
from napari_msdamil.gui.layers.slides import find_map, mask_colormap, show_map
from napari_msdamil.gui.segment.store import SEEN, keep_strokes, kept_strokes
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.masks import painted_cells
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


def take_brush(session: Session, segmenter: Segmenter, label: int) -> None:
    """Make the slide's strokes the active layer, ready to paint."""
    slide = session.require_slide()
    layer = find_map(session.viewer, slide, STROKES)
    if layer is None:
        layer = show_strokes(session, slide, kept_strokes(session, slide) or segmenter.strokes(slide))
    hand_brush(session.viewer, layer, label, BRUSH_SCREEN_PIXELS)


def show_strokes(session: Session, slide: Slide, strokes: Map) -> Labels:
    layer = show_map(session.viewer, strokes, slide, STROKES, colormap=mask_colormap(), opacity=1.0)
    layer.metadata[SEEN] = painted_cells(strokes.values)
    on_edit(layer, partial(keep_strokes, session, slide))
    return layer
