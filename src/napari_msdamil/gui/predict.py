"""The Predict widget: a model and a slide give probabilities and a heatmap for each scale."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QLineEdit

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui import layers
from napari_msdamil.gui.chooser import SlideChooser
from napari_msdamil.gui.controls import Dock, button, combo, folded, row, tip
from napari_msdamil.gui.heat import scale_per_slide
from napari_msdamil.gui.models import ModelChooser
from napari_msdamil.gui.regions import RegionChooser
from napari_msdamil.gui.scores import ScorePanel
from napari_msdamil.gui.settings import DEVICE_TIP, DEVICES
from napari_msdamil.gui.worker import JobPanel
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.result import Result

REDRAW_MS = 400


class PredictWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.models, self.slides = ModelChooser(), SlideChooser(self.viewer)
        self.regions = RegionChooser(self.viewer, self.slides)
        self.with_mask, self.device = QCheckBox("Add the tumor/stroma mask"), combo(DEVICE_TIP)
        self.with_mask.setToolTip(
            tip("For carcinoma, not lymphoma. A model that uses the mask always adds it.")
        )
        self.device.addItems(DEVICES)
        self.encoder = QLineEdit(placeholderText="as the model records it")
        self.encoder.setToolTip(tip("The path of the encoder's weights, if they cannot be downloaded."))
        self.predict_button = button(
            "Predict", "Score the slide and map its attention.", lambda: self.jobs.attempt(self._start)
        )
        inputs = (
            self.models,
            self.slides,
            self.regions,
            self.with_mask,
            folded(
                "The device, and the encoder's weights.",
                row("Device", self.device),
                row("Encoder", self.encoder),
            ),
            self.predict_button,
        )
        self.jobs = JobPanel(*inputs)
        self.scores = ScorePanel(self.viewer, self.jobs)
        self.add(*inputs, self.jobs, self.scores)
        self.column.addStretch()
        self._running: Image | None = None
        self._unshown: dict[float, Map] = {}
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._show_partial)
        self._refresh = QTimer(self, singleShot=True, interval=0, timeout=self._show_scores)
        self.jobs.finished.connect(self._finished)
        self.slides.changed.connect(self._layers_changed)
        self.viewer.layers.events.inserted.connect(self._layers_changed)
        self.viewer.layers.events.removed.connect(self._layers_changed)
        self.viewer.scene.camera.events.connect(self._look)
        self._look()
        self._layers_changed()
        self._show_scores()

    def _start(self) -> None:
        folder, slide, polygons = self.models.require(), self.slides.require(), self.regions.polygons()
        self._running = layers.bring_forward(self.viewer, slide)
        case = self._running.metadata[layers.RECORD].case or Case(slide.path)
        options = {"with_mask": self.with_mask.isChecked(), "device": self.device.currentText()}
        options["focus"] = lambda: self._on_screen
        self._live = False
        work = partial(_predict, folder, self.encoder.text().strip(), slide, case, polygons, options)
        self.jobs.run(work, partial(layers.show_result, self.viewer, slide=slide), self._on_event)
        self._show_scores()

    def _look(self) -> None:
        """Keep what is on screen where the worker can read it."""
        camera = self.viewer.scene.camera
        (y, x), (height, width) = camera.center[-2:], (side / camera.zoom for side in self.viewer.canvas.size)
        self._on_screen = (y - height / 2, x - width / 2, y + height / 2, x + width / 2)

    def _on_event(self, event: Any) -> None:
        self._unshown = getattr(event, "attention", self._unshown)
        if not self._redraw.isActive():
            self._show_partial()

    def _show_partial(self) -> None:
        attention, self._unshown = self._unshown, {}
        if not attention or self._running is None or self._running not in self.viewer.layers:
            return
        record = self._running.metadata[layers.RECORD]
        heatmaps = {
            layers.attention_role(scale): found for scale, found in scale_per_slide(attention).items()
        }
        if not self._live:
            self._live, record.result, record.folder = True, None, None
            layers.show_heatmaps(self.viewer, heatmaps, record.slide, next(iter(heatmaps)))
        else:
            for role, found in heatmaps.items():
                if (layer := layers.find_map(self.viewer, record.slide, role)) is not None:
                    layer.data = found.values
        self._redraw.start()

    def _finished(self) -> None:
        """Half a heatmap, left by Cancel or an error, could pass for a whole one."""
        if self._running is not None and (record := self._running.metadata[layers.RECORD]).result is None:
            layers.show_heatmaps(self.viewer, {}, record.slide)
        self._running, self._unshown = None, {}
        self._show_scores()

    def _layers_changed(self) -> None:
        if self._running is not None and self._running not in self.viewer.layers:
            self.jobs.cancel()
        if self.slides.layer is not None:
            self.slides.layer.events.metadata.connect(self._layers_changed)  # `show_result` fires it
        self._refresh.start()

    def _show_scores(self) -> None:
        self.scores.show_record(None if self.jobs.busy else self.slides.record)


def _predict(
    folder: Path,
    encoder: str,
    slide: Slide,
    case: Case,
    polygons: list[np.ndarray] | None,
    options: dict[str, Any],
    progress: Progress,
) -> Result:
    """Runs in the worker, so that is where torch is imported. Drawn regions go before the case's own."""
    progress.start("Loading the model", 0)
    from napari_msdamil.segmentation.imported import read_mask
    from napari_msdamil.slides.regions import read_regions, regions_map
    from napari_msdamil.storage.model import load_model
    from napari_msdamil.workflows.predict import predict

    model = load_model(folder, encoder or None)
    regions = (
        regions_map(polygons, slide) if polygons else read_regions(case.roi, slide) if case.roi else None
    )
    wants_mask = options["with_mask"] or model.settings.recipe.near_tumor
    mask = read_mask(case.mask, slide) if case.mask and wants_mask else None
    return predict(model, slide, regions=regions, mask=mask, progress=progress, **options)
