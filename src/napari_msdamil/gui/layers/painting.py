"""Labels layers that the user paints on."""

import zlib
from collections.abc import Callable

import numpy as np
from napari import Viewer
from napari.layers import Labels
from napari.utils.notifications import show_error
from qtpy.QtCore import QTimer

from napari_msdamil.core.errors import InputError, explain

ERASER = 0


def hand_brush(viewer: Viewer, layer: Labels, label: int, screen_pixels: int) -> None:
    """Make the layer the active one, on top and ready to paint `label` or to erase."""
    viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    viewer.layers.selection.active = layer
    if layer.mode not in ("paint", "erase"):
        layer.brush_size = max(2, round(screen_pixels / viewer.scene.camera.zoom / layer.scale[0]))
    layer.visible = True
    layer.mode = "erase" if label == ERASER else "paint"
    layer.selected_label = label or layer.selected_label


def on_edit(layer: Labels, keep: Callable[[Labels], object]) -> None:
    """Call `keep` after each change of the values. Undo has no event of its own, so they are hashed."""
    kept = _checksum(layer)

    def check() -> None:
        nonlocal kept
        if kept != (now := _checksum(layer)):
            try:
                keep(layer)
                kept = now
            except (InputError, OSError) as error:
                show_error(f"Your painting could not be saved. {explain(error)}")

    for event in (layer.events.paint, layer.events.set_data):
        event.connect(lambda: QTimer.singleShot(0, check))


def _checksum(layer: Labels) -> int:
    return zlib.crc32(np.ascontiguousarray(layer.data).data)
