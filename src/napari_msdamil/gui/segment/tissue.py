"""The tissue mask as a layer to paint on. Each edit is saved at once, and all analysis uses it."""

from contextlib import suppress
from functools import partial

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.layers.painting import ERASER, hand_brush, on_edit
from napari_msdamil.gui.layers.slides import find_map, show_map
from napari_msdamil.gui.segment.store import SEEN
from napari_msdamil.gui.session import Session
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.tissue import paint_tissue
from napari_msdamil.workflows.tissue import reset_tissue, tissue

TISSUE, COLOUR, BRUSH_SCREEN_PIXELS = "tissue", "#2fb8ff", 40
CORRECTED = "The corrected tissue is saved. Train, Predict and Segment use it from their next run."


class TissuePanel(QWidget):
    """`changed` fires once the chosen slide's corrected mask has been saved or deleted."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._viewer = session.viewer
        self.state = Text()
        self.show_button = button("Show", "Show what counts as tissue.", partial(self._press, None))
        self.add_button = button("Add", "Paint tissue that was missed.", partial(self._press, 1))
        self.remove_button = button("Remove", "Paint over what is not tissue.", partial(self._press, ERASER))
        buttons = self.show_button, self.add_button, self.remove_button
        self.jobs = JobPanel(*buttons)
        stack(self, row("Tissue", *buttons), self.state, self.jobs)
        for event in (session.slide_changed, self.changed):
            event.connect(self._describe)
        session.entry_changed.connect(self._follow, max_args=0)
        self._describe()

    def reset(self) -> None:
        """Go back to the tissue as it was found."""
        self.jobs.attempt(self._reset)

    def _press(self, label: int | None) -> None:
        self.jobs.attempt(self._show, label)

    def _show(self, label: int | None) -> None:
        slide = self._session.require_slide()
        if (layer := find_map(self._viewer, slide, TISSUE)) is not None:
            self._present(layer, label)
        else:
            self.jobs.run(lambda _: tissue(slide), partial(self._add, slide, label))

    def _add(self, slide: Slide, label: int | None, mask: Map) -> None:
        if self._session.slide is not slide:  # gone meanwhile
            return
        colours = DirectLabelColormap(color_dict={None: COLOUR, 0: "transparent"})
        layer = show_map(self._viewer, mask, slide, TISSUE, colormap=colours, opacity=0.35)
        layer.metadata[SEEN] = layer.data.copy()
        on_edit(layer, partial(self._save, slide))
        self._present(layer, label)

    def _present(self, layer: Labels, label: int | None) -> None:
        layer.visible = True
        if label is not None:
            hand_brush(self._viewer, layer, label, BRUSH_SCREEN_PIXELS)

    def _save(self, slide: Slide, layer: Labels) -> None:
        """The layer outlives this panel, so the mask is saved before any of the panel is touched."""
        if np.array_equal(layer.data, layer.metadata[SEEN]):
            return
        cohort = self._session.cohort
        cohort.require_writable()
        merged = paint_tissue(
            slide.correction, layer.data, layer.metadata[SEEN], lambda: tissue(slide).values
        )
        _put(layer, merged)
        if case := cohort.case_of(slide):
            cohort.note_tissue(case)
        with suppress(RuntimeError):
            self.changed.emit()

    def _follow(self) -> None:
        """Show what another window has done to the tissue, unless a stroke is under way here."""
        slide = self._session.slide
        layer = find_map(self._viewer, slide, TISSUE) if slide else None
        if slide and layer is not None and np.array_equal(layer.data, layer.metadata[SEEN]):
            stored = slide.correction.load(layer.data.shape)
            _put(layer, tissue(slide).values if stored is None else stored)
            self._describe()

    def _reset(self) -> None:
        slide = self._session.require_slide()
        if slide.correction.exists:
            answer = QMessageBox.question(self, "Tissue", "Delete your corrections of this slide's tissue?")
            if answer != QMessageBox.StandardButton.Yes:
                return
            self._session.cohort.require_writable()
            reset_tissue(slide)
            self._session.cohort.note_tissue(self._session.require_case().case)
            self.changed.emit()
        if (layer := find_map(self._viewer, slide, TISSUE)) is not None:
            self._viewer.layers.remove(layer)
        self._show(None)

    def _describe(self) -> None:
        slide = self._session.slide
        self.state.setText(CORRECTED if slide and slide.correction.exists else "")


def _put(layer: Labels, stored: np.ndarray) -> None:
    layer.metadata[SEEN] = stored.astype(layer.data.dtype)
    if not np.array_equal(stored, layer.data):
        layer.data[...] = stored
        layer.refresh()
