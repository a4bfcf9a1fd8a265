"""The Predict widget: a model and a slide give probabilities and a heatmap for each scale."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLineEdit

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.chooser import SlideChooser
from napari_msdamil.gui.common.controls import Dock, button, folded, row, tip
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.models import ModelChooser
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.inspector.panel import Inspector
from napari_msdamil.gui.inspector.scores import ScorePanel
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import MASK, NOTHING, View, display_of, views_of
from napari_msdamil.gui.layers.regions import RegionChooser
from napari_msdamil.gui.layers.results import BLANK, heat_layers, show_heatmaps, show_result
from napari_msdamil.gui.train.settings import field_for
from napari_msdamil.methods.settings import Method
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result, result_path

REDRAW_MS = 400


class PredictWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.models, self.slides = ModelChooser(), SlideChooser(self.viewer)
        self.regions = RegionChooser(self.viewer, self.slides)
        self.with_mask = QCheckBox("Add the tumor/stroma mask")
        self.with_mask.setToolTip(
            tip("For carcinoma, not lymphoma. A model that uses the mask always adds it.")
        )
        self.device = field_for("device")
        self.encoder = QLineEdit(placeholderText="as the model records it")
        self.encoder.setToolTip(tip("The path of the encoder's weights, if they cannot be downloaded."))
        self.predict_button = button(
            "Predict", "Score the slide and map its attention.", lambda: self.jobs.attempt(self._start)
        )
        advanced = folded(
            "The device, and the encoder's weights.",
            row("Device", self.device.native),
            row("Encoder", self.encoder),
        )
        inputs = (self.models, self.slides, self.regions, advanced, row(self.with_mask, self.predict_button))
        self.jobs, self.scores = JobPanel(*inputs), ScorePanel()
        self.inspector = Inspector(
            self.viewer, "Press Predict to see the slide's class, and where the model looked."
        )
        self.save_button = button(
            "Save result…", "Save a folder that opens again by drag and drop.", self._save
        )
        self.export_button = ExportButton(self.jobs, self._exported)
        self._outputs = row(self.save_button, self.export_button)
        self.add(*inputs, self.jobs, self.scores, self.inspector, self._outputs)
        self.column.setStretchFactor(self.inspector, 1)
        self._running: layers.Record | None = None
        self._unshown: dict[float, Map] = {}
        self._attends = True
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._show_partial)
        self._refresh = QTimer(self, singleShot=True, interval=0, timeout=self._show_scores)
        self.jobs.finished.connect(self._finished)
        self.slides.changed.connect(self._layers_changed)
        self.viewer.layers.events.inserted.connect(self._layers_changed)
        self.viewer.layers.events.removed.connect(self._layers_changed)
        self._screen = layers.OnScreen(self.viewer)
        self._layers_changed()
        self._show_scores()

    def _start(self) -> None:
        folder, slide, polygons = self.models.require(), self.slides.require(), self.regions.polygons()
        record = self._running = layers.bring_forward(self.viewer, slide).metadata[layers.RECORD]
        case = record.case or Case(slide.path)
        options = {"with_mask": self.with_mask.isChecked(), "device": self.device.value.strip() or "auto"}
        options["focus"] = self._screen.box
        if (display := display_of(self.viewer)).wanted.kind in (NOTHING, MASK):
            display.set(wanted=View())
        if not heat_layers(self.viewer, slide):  # later it would take longer, with every core at work
            show_heatmaps(self.viewer, {View("heatmap"): BLANK}, slide, View("heatmap"))
        work = partial(_predict, folder, self.encoder.text().strip(), slide, case, polygons, options)
        self.jobs.run(work, partial(self._done, slide), self._on_event)
        self._show_scores()

    def _done(self, slide: Slide, result: Result) -> None:
        if self._still_open():
            show_result(self.viewer, result, slide)

    def _still_open(self) -> layers.Record | None:
        """Return the running slide's record, unless its layer is gone, or has another slide or µm/px."""
        return next(
            filter(lambda each: each is self._running, map(layers.record_of, self.viewer.layers)), None
        )

    def _on_event(self, event: Any) -> None:
        if isinstance(event, Method):
            self._attends = event.pooling == "attention"
        self._unshown = getattr(event, "attention", self._unshown)
        if not self._redraw.isActive():
            self._show_partial()

    def _show_partial(self) -> None:
        attention, self._unshown = self._unshown, {}
        if not (attention and (record := self._still_open())):
            return
        record.result = record.folder = None
        so_far = Result.of(record.slide, attention=attention, attends=self._attends)
        display = display_of(self.viewer)
        views = sorted(views_of(so_far), key=lambda view: (view.scale != display.wanted.scale, view.scale))
        views = views[: max(1, len(heat_layers(self.viewer, record.slide)))]
        maps = {view: display.drawn(view, so_far) for view in views}
        show_heatmaps(self.viewer, maps, record.slide, views[0])
        self._redraw.start()

    def _finished(self) -> None:
        """Half a heatmap, left by Cancel or an error, could pass for a whole one."""
        if (record := self._running) and record.result is None:
            show_heatmaps(self.viewer, {}, record.slide)
        self._running, self._unshown = None, {}
        self._show_scores()

    def _layers_changed(self) -> None:
        if self._running and not self._still_open():
            self.jobs.cancel()
        if self.slides.layer is not None:
            self.slides.layer.events.metadata.connect(self._layers_changed)  # `show_result` fires it
        self._refresh.start()

    def _show_scores(self) -> None:
        record = self.slides.record if self._running is None else None
        result = record.result if record else None
        self.scores.show_result(result)
        self._outputs.setVisible(result is not None)
        self.inspector.setVisible(self._running is None)
        if record and result and result.attention:
            self.inspector.show_case(record.slide, result)
        else:
            self.inspector.clear()

    def _exported(self) -> list[Path | Result]:
        record = self.slides.record
        return [record.folder or record.result] if record and record.result else []

    def _save(self) -> None:
        record = self.slides.record
        out = QFileDialog.getExistingDirectory(self, "Save the result in a folder")
        if not (out and record and (result := record.result)):
            return
        folder = result_path(out, record.slide.path)

        def saved(_: None) -> None:
            record.folder = folder
            self.jobs.say(f"Saved as {folder}")

        if folder.exists():
            self.jobs.error.setText(f"{out} already holds a result of this slide. Choose another folder.")
        else:
            self.jobs.run(lambda _: result.save(folder), saved)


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
    load_torch(progress)
    progress.start("Loading the model", 0)
    from napari_msdamil.segmentation.imported import read_mask
    from napari_msdamil.storage.models.model import load_model
    from napari_msdamil.tissues.regions import read_regions, regions_map
    from napari_msdamil.workflows.predict.slide import predict

    model = load_model(folder, encoder or None)
    progress.emit(model.settings.recipe)
    regions = (
        regions_map(polygons, slide) if polygons else read_regions(case.roi, slide) if case.roi else None
    )
    wants_mask = options["with_mask"] or model.settings.recipe.near_tumor
    mask = read_mask(case.mask, slide) if case.mask and wants_mask else None
    return predict(model, slide, regions=regions, mask=mask, progress=progress, **options)
