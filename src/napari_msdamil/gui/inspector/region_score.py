"""The prediction for a drawn shape alone, from the result's stored outputs."""

from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Shapes
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.wording import headline
from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.regions import draw_probe, polygons_in
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.regions import regions_map
from napari_msdamil.workflows.region import predict_region

HINT = "Draw around some tissue."


class RegionScore(QWidget):
    """Follows every Shapes layer over the slide: its selected shapes, or else its latest."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.text = Text(HINT)
        self._case: tuple[Slide, Result] | None = None
        self._layer: Shapes | None = None
        self._chosen: set[int] = set()
        self.answer: Result | None = None
        self.jobs = QuietJobs(self, self._say)
        self.draw_button = button(
            "Score a region",
            "Drag around some tissue to see what the model says of it alone. Hold Space to pan. "
            "The slide's own score stays as it is.",
            self._draw,
        )
        self.draw_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        stack(self, row(self.draw_button, self.text)).addStretch()
        self.layout().setContentsMargins(4, 6, 4, 4)
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._score)
        viewer.layers.events.inserted.connect(self._watch)
        viewer.layers.events.removed.connect(self._layer_removed)
        self._watch()

    def show_case(self, slide: Slide, result: Result) -> None:
        self.clear()
        self._case = slide, result
        self.draw_button.setEnabled(bool(result.all_outputs))

    def clear(self) -> None:
        self.jobs.cancel()
        self._case = self._layer = None
        self._say(HINT)

    def _draw(self) -> None:
        if self._case:
            draw_probe(self._viewer, self._case[0])

    def _watch(self) -> None:
        for layer in self._viewer.layers:
            if isinstance(layer, Shapes):
                layer.events.data.connect(self._edited)
                layer.events.highlight.connect(self._edited)

    def _layer_removed(self, event: Any) -> None:
        if event.value == self._layer:
            self._layer = None
            self._soon.start()

    def _edited(self, event: Any) -> None:
        layer = event.source
        base = self._case and layers.slide_layer(self._viewer, self._case[0])
        if not base or not base.visible or getattr(event, "action", "").endswith("ing"):
            return
        chosen = set(layer.selected_data)
        owner = base.metadata[layers.OWNER]
        picked = layer.mode in ("select", "direct") and chosen and chosen != self._chosen
        if layer.metadata.get(layers.OWNER, owner) == owner and (event.type == "data" or picked):
            self._layer = layer
            self._chosen = chosen
            self._soon.start()

    def _score(self) -> None:
        layer = self._layer
        polygons = [] if layer is None else polygons_in(layer, self._chosen or {layer.nshapes - 1})
        if self._case and polygons:
            self.jobs.run(partial(_predict, *self._case, polygons), self._show)
        else:
            self.jobs.cancel()
            self._say(HINT)

    def _show(self, answer: Result) -> None:
        patches = sum(len(grid) for each in answer.all_outputs for grid in each.grids)
        self._say(f"Region: {headline(answer)}\nfrom {patches:,} patch{'es' * (patches != 1)}", answer)

    def _say(self, text: str, answer: Result | None = None) -> None:
        self.answer = answer
        self.text.setStyleSheet("font-weight: bold" if answer else "")
        self.text.setText(text)


def _predict(slide: Slide, result: Result, polygons: list[np.ndarray], _: Progress) -> Result:
    return predict_region(result, regions_map(polygons, slide))
