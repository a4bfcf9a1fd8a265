"""Clicking landmark pairs on the H&E and the IHC as it was scanned."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Points
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.controls import Text, button, stack
from napari_msdamil.gui.compare.panes import IHC, LEFT, RIGHT, Panes
from napari_msdamil.gui.layers.slides import add_slide, slide_layer_data
from napari_msdamil.ihc.registration.landmarks import FEWEST
from napari_msdamil.slides.slide import Slide

CLICK_SLACK = 4
"""Screen pixels that the mouse may move in a click. Any further, and it pans."""


class LandmarkPicker(QWidget):
    """While it is `active`, a click in either pane adds a numbered point there."""

    def __init__(self, viewer: Viewer, panes: Panes) -> None:
        super().__init__()
        self._viewer = viewer
        self._panes = panes
        self.points: list[Points] = []
        self.hint = Text()
        self.undo_button = button("Undo last point", "Remove the landmark that was clicked last.", self._undo)
        stack(self, self.hint, self.undo_button)
        self.hide()

    @property
    def active(self) -> bool:
        return bool(self.points)

    def start(self, he: Slide, ihc: Slide, pairs: np.ndarray) -> None:
        """Show the IHC as large as the H&E, with the (n, 2, 2) pairs that were clicked before."""
        self.stop()
        self._panes.clear()
        fixed = add_slide(self._viewer, he)
        scale = max(fixed.scale * he.shape) / max(ihc.shape)
        data, options, _ = slide_layer_data(ihc)
        place = {"scale": (scale, scale), "translate": (scale / 2, scale / 2), "units": fixed.units}
        moving = self._panes.add(Image(data, **options | place), he, IHC, RIGHT)
        for pane, image, slide in ((LEFT, fixed, he), (RIGHT, moving, ihc)):
            style = {"size": max(slide.shape) / 50, "canvas_size_limits": (8, 14), "face_color": "yellow"}
            place = {"scale": image.scale, "translate": image.translate, "units": image.units}
            layer = Points(pairs[:, pane, ::-1], name=f"landmarks · {slide.path.stem}", **style | place)
            layer.events.data.connect(self._number)
            self.points.append(self._panes.add(layer, he, "landmarks", pane))
        self._viewer.mouse_drag_callbacks.append(self._click)
        self._number()
        self.show()

    def stop(self) -> None:
        if self.active:
            self._viewer.mouse_drag_callbacks.remove(self._click)
            self.points = []
            self._panes.clear()
        self.hide()

    def pairs(self) -> np.ndarray:
        left, right = (layer.data[:, ::-1] for layer in self.points)
        if len(left) != len(right):
            raise InputError(
                f"The H&E has {len(left)} landmarks and the IHC {len(right)}. They must pair up."
            )
        return np.stack([left, right], axis=1)

    def _click(self, viewer: Viewer, event: Any) -> Iterator[None]:
        began = np.array(event.pos)
        place = event.position
        pane = event.viewbox[1]
        active = viewer.layers.selection.active
        if event.button != 1 or (active is not None and active.mode != "pan_zoom"):
            return
        yield
        while event.type == "mouse_move":
            yield
        if self.active and np.abs(event.pos - began).max() <= CLICK_SLACK:
            self.points[pane].add(self.points[pane].world_to_data(place))

    def _undo(self) -> None:
        layer = max(reversed(self.points), key=lambda each: len(each.data))
        layer.data = layer.data[:-1]

    def _number(self) -> None:
        counts = [len(layer.data) for layer in self.points]
        for layer, count in zip(self.points, counts, strict=True):
            numbers = {"array": [f" {index + 1}" for index in range(count)], "default": ""}
            layer.text = {"string": numbers, "color": "black", "anchor": "upper_left", "size": 11}
        self.hint.setText(
            f"Click a feature on the H&E, then the same on the IHC. Spread {FEWEST} or more pairs over the "
            f"tissue, then press Compare. Pairs so far: {min(counts, default=0)}."
        )
