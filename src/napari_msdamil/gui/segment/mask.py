"""The mask on screen: its layer, its figures, and whether it is still the study's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.common.controls import Text, stack
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.layers.results import show_only
from napari_msdamil.gui.layers.slides import MASK, STALE, find_map, map_of, show_mask
from napari_msdamil.gui.segment.bed import BedLayer
from napari_msdamil.gui.segment.legend import AreaLegend
from napari_msdamil.gui.segment.strokes import STROKES
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.masks import Block, blank_mask
from napari_msdamil.segmentation.measures import Measures, measure
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.masks import mask_inputs, mask_path
from napari_msdamil.storage.results.result import Result, load_result
from napari_msdamil.tissues.regions import read_regions

REDRAW_MS = 200
UNFINISHED = "unfinished"
OUTDATED = "This mask is from an earlier segmenter, tissue or regions. Press Segment."
IMPORTED = "This mask is imported. If it marks tumor alone, all other tissue is stroma."
OF_RESULT = "This mask came with the prediction. Press Segment for the study's."


class MaskView(QWidget):
    def __init__(self, session: Session, segmenter: Callable[[], Segmenter]) -> None:
        super().__init__()
        self._session = session
        self._viewer = session.viewer
        self._segmenter = segmenter
        self._values: np.ndarray | None = None
        self._inputs = ""
        self._measured: tuple[np.ndarray, object] | None = None
        self.legend = AreaLegend()
        self.state = Text()
        self.bed = BedLayer(self._viewer, self)
        self.measuring = QuietJobs(self, self.state.setText)
        stack(self, self.legend, self.state)
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._refresh_layer)

    @property
    def layer(self) -> Labels | None:
        slide = self._session.slide
        layer = find_map(self._viewer, slide, MASK) if slide else None
        return None if layer is None or layer.metadata.get(STALE) else layer

    @property
    def inputs(self) -> str | None:
        """What the mask on screen came from, as `mask_inputs`. It is None unless this tab put it there."""
        return self._inputs if (layer := self.layer) is not None and layer.data is self._values else None

    @property
    def is_finished(self) -> bool:
        return self.layer is not None and self.inputs != UNFINISHED

    def as_result(self) -> Result:
        mask = map_of(self.layer)
        return Result.of(self._session.require_slide(), mask=replace(mask, values=mask.values.copy()))

    def show_mask(self, mask: Map, slide: Slide, inputs: str) -> None:
        """Show a mask under the slide's strokes, and leave the brush in the user's hand."""
        if self._session.slide is not slide:  # left or rescaled meanwhile
            return
        layers = self._viewer.layers
        active = layers.selection.active
        strokes = find_map(self._viewer, slide, STROKES)
        layer = show_mask(self._viewer, mask, slide)
        self._values = layer.data
        self._inputs = inputs
        show_only(self._viewer, slide, MASK)
        if strokes is not None and layers.index(strokes) < layers.index(layer):
            layers.move(layers.index(layer), layers.index(strokes))
        if active is not None and active.mode != "pan_zoom":
            layers.selection.active = active

    def show_stored(self) -> None:
        """Show the mask that the study keeps of the case, unless it is on screen."""
        study = self._session.study
        shown = self._session.shown
        if study and shown and shown.case.key and (path := mask_path(study, shown.case)).exists():
            stored = load_result(path)
            if stored.mask and stored.mpp == shown.slide.mpp and stored.inputs != self.inputs:
                self.show_mask(stored.mask, shown.slide, stored.inputs)

    def fill(self, block: Block, slide: Slide) -> None:
        """Put a finished block in a copy of the mask on screen."""
        if self._session.slide is not slide:
            return
        if self.inputs != UNFINISHED:
            start = blank_mask(slide)
            if (layer := self.layer) is not None and layer.data.shape == start.values.shape:
                start.values[:] = layer.data
            self.show_mask(start, slide, UNFINISHED)
        if (layer := self.layer) is not None:
            layer.data[block.window] = block.classes
        if not self._redraw.isActive():
            self._redraw.start()

    def describe(self, *, busy: bool) -> None:
        """Bring the figures, the bed and the state up to date with the layer."""
        shown = self._session.shown
        layer = self.layer
        if shown is None or layer is None or not self.is_finished:
            self._measured = None
            self._drop_measures()
            hint = "The mask is unfinished. Press Segment." * (layer is not None and not busy)
            self.state.setText(hint if shown else "Open a slide, and press Segment.")
            return
        roi = shown.case.roi
        if not (self._measured and self._measured[0] is layer.data and self._measured[1] == roi):
            self._measured = layer.data, roi
            self._measure(layer, shown.slide, roi)
        if self.inputs is None:
            self.state.setText(OF_RESULT)
        elif self.inputs != mask_inputs(shown.case, self._segmenter()):
            self.state.setText(OUTDATED * (not busy))
        else:
            self.state.setText(IMPORTED * bool(shown.case.mask))

    def _drop_measures(self) -> None:
        self.measuring.cancel()
        self.legend.show_measures(None)
        self.bed.clear()

    def _measure(self, layer: Labels, slide: Slide, roi: Path | None) -> None:
        def show(found: Measures) -> None:
            if layer is self.layer:
                self.legend.show_measures(found, in_regions=bool(roi))
                self.bed.show(found, slide, layer)

        mask = map_of(layer)
        self._drop_measures()
        self.measuring.run(lambda _: measure(mask, read_regions(roi, slide) if roi else None), show)

    def _refresh_layer(self) -> None:
        if (layer := self.layer) is not None:
            layer.refresh()
