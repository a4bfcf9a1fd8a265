"""Clicking landmark pairs on the H&E and the IHC as it was scanned."""

from dataclasses import replace

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.exports.drawing.sections import SectionPane
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.gui.common.controls import Text, button, stack
from napari_msdamil.gui.layers.display import Display
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.landmarks import FEWEST
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.slide import Slide


class LandmarkPicker(QWidget):
    """While it is `active`, a click in either pane adds a numbered point there."""

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self._panes: list[SectionPane] = []
        self.hint = Text()
        self.undo_button = button("Undo last point", "Remove the landmark that was clicked last.", self._undo)
        stack(self, self.hint, self.undo_button)
        display.clicked.connect(self._click)
        self.hide()

    @property
    def active(self) -> bool:
        return bool(self._panes)

    def start(self, he: Slide, ihc: Slide, pairs: np.ndarray) -> None:
        """Show the IHC as large as the H&E, with the (n, 2, 2) pairs that were clicked before."""
        self._panes = []
        for slide, points in zip((he, ihc), pairs.swapaxes(0, 1), strict=True):
            fitted = Aligned(he, slide, Warp(np.eye(2, 3) * np.divide(slide.shape, he.shape).max()))
            self._panes.append(SectionPane(slide.path.stem, section=fitted, bent=True, points=list(points)))
        self._show_points()
        self.show()

    def stop(self) -> None:
        if self.active:
            self._panes = []
            self._display.set(pair=())
        self.hide()

    def pairs(self) -> np.ndarray:
        left, right = (np.reshape(pane.points, (-1, 2)) for pane in self._panes)
        if len(left) != len(right):
            raise InputError(
                f"The H&E has {len(left)} landmarks and the IHC {len(right)}. They must pair up."
            )
        return np.stack([left, right], axis=1)

    def _click(self, index: int, point: np.ndarray, window: Window) -> None:
        if self.active:
            pane = self._panes[index]
            self._panes[index] = replace(pane, points=[*pane.points, pane.section_pixels(point, window)])
            self._show_points()

    def _undo(self) -> None:
        index = max((1, 0), key=lambda each: len(self._panes[each].points))
        self._panes[index] = replace(self._panes[index], points=self._panes[index].points[:-1])
        self._show_points()

    def _show_points(self) -> None:
        self._display.set(pair=tuple(self._panes))
        self.hint.setText(
            f"Click a feature on the H&E, then the same on the IHC. Spread {FEWEST} or more pairs over the "
            f"tissue, then press Compare. Pairs so far: {min(len(pane.points) for pane in self._panes)}."
        )
