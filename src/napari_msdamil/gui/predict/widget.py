"""The Predict tab: a model and a slide give probabilities and a heatmap for each scale."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View
from napari_msdamil.gui.common.controls import Text, button, collapsible, page, row, stack, tip
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import GuiSteps, JobPanel
from napari_msdamil.gui.inspector.panel import Inspector
from napari_msdamil.gui.inspector.scores import ScorePanel
from napari_msdamil.gui.layers.regions import RegionLayer
from napari_msdamil.gui.layers.results import make_room, show_heatmaps
from napari_msdamil.gui.predict import work
from napari_msdamil.gui.session import OpenCase, Session
from napari_msdamil.gui.train.settings import field_for
from napari_msdamil.storage.results.result import Result

HINT = "Open a slide, choose a model, and press Predict to see the slide's class and where the model looked."


class PredictWidget(Tab):
    """A run goes on when the user turns to another slide, and stops when they close its own."""

    def __init__(self, session: Session, regions: RegionLayer) -> None:
        super().__init__(session)
        self._region_layer = regions
        self.regions = RegionsRow(session, regions, self.jobs)
        self.with_mask = QCheckBox("Add the tumor/stroma mask")
        self.with_mask.setToolTip(
            tip("For carcinoma, not lymphoma. A model that uses the mask always adds it.")
        )
        self.device = field_for("device")
        self.encoder = QLineEdit(placeholderText="as the model records it")
        self.encoder.setToolTip(tip("The path of the encoder's weights, if they cannot be downloaded."))
        self.features = field_for("features")
        self.features.line_edit.native.setPlaceholderText("as in Train, or in the table")
        self.predict_button = button(
            "Predict", "Score the slide and map its attention.", lambda: self.jobs.attempt(self._start)
        )
        self.rows_button = button(
            "", "Predict the table's rows, or the selected ones, and go through them in Review.", lambda: None
        )
        self.export_button = ExportButton(self.jobs, self._exported)
        advanced = collapsible(
            "The mask, the device, and the encoder's weights.",
            self.with_mask,
            row("Device", self.device.native),
            row("Encoder", self.encoder),
            row("Imported features", self.features.native),
        )
        actions = row(self.predict_button, self.rows_button, self.export_button)
        self.scores = ScorePanel()
        self.inspector = Inspector(session, self.jobs, HINT)
        self.jobs.locked = [controls := page(self.regions, advanced, actions), self.inspector]
        self.add(controls, self.scores, self.inspector)
        self.column.setStretchFactor(self.inspector, 1)
        self.column.addStretch()
        self._running: tuple[OpenCase, str] | None = None
        self.jobs.finished.connect(self._finished)
        session.result_changed.connect(self._show_scores)
        for signal in (session.cases_changed, session.selection_changed):
            signal.connect(self._name_rows)
        self._show_scores()
        self._name_rows()

    def _start(self) -> None:
        session = self.session
        name = session.require_model()
        results = session.require_results()
        slide = session.require_slide()
        self._region_layer.store()
        shown = session.require_case()
        case = shown.case
        folder = session.library.model_folder(name)
        encoder = self.encoder.text().strip() or session.library.encoder_of(name)
        importing = session.importing
        if features := self.features.line_edit.value.strip():
            importing["features"] = features
        options = {"with_mask": self.with_mask.isChecked(), "focus": session.screen.box}
        options["device"] = self.device.value.strip() or "auto"

        def predict(progress: Progress) -> Result:
            model = work.load(folder, encoder, importing, progress)
            progress = work.with_provisional_maps(progress, session.display)
            result = work.predict_into(model, results, case, progress, **options)
            return work.drawn(result, session.display)

        if session.display.wanted.kind in (NOTHING, MASK):
            session.display.set(wanted=View())
        self._running = shown, name
        done = partial(self._done, shown, name, results.path_of(case))
        room = make_room(self.viewer, session.display, slide, 1)  # slower later, with every core at work
        self.jobs.run(predict, done, self._on_event, before=room)

    def _done(self, shown: OpenCase, model: str, folder: Path, result: Result) -> GuiSteps:
        session = self.session
        session.entry_changed.emit(shown.case)
        if self._running == (session.shown, session.model):
            yield from make_room(self.viewer, session.display, shown.slide, len(result.attention))
        if model == session.model:
            shown.result = result
            shown.folder = folder
        if self._running == (session.shown, session.model):
            self._running = None
            session.result_changed.emit()

    def _on_event(self, event: object) -> None:
        session = self.session
        if (
            isinstance(event, work.ProvisionalMap)
            and session.slide
            and self._running == (session.shown, session.model)
        ):
            self.scores.show_provisional(event.answer)
            self.inspector.hide()
            show_heatmaps(
                self.viewer,
                session.display,
                {event.view: event.overlay},
                session.slide,
                event.view,
                for_now=True,
            )

    def _finished(self) -> None:
        """Also takes away a provisional answer and its map, left by Cancel or an error."""
        if self._running:
            self._running = None
            self.session.load_result()

    def _show_scores(self) -> None:
        shown = self.session.shown
        if self._running and shown is None:
            self.jobs.cancel()
        result = shown.result if shown else None
        self.scores.show_result(result)
        self.inspector.show()
        self.export_button.setEnabled(result is not None)

    def _exported(self) -> list[Path | Result]:
        shown = self.session.shown
        return [shown.folder or shown.result] if shown and shown.result else []

    def _name_rows(self) -> None:
        self.rows_button.setText(f"Predict {self.session.chosen_text()}")
        self.rows_button.setVisible(len(self.session.cases) > 1)


class RegionsRow(QWidget):
    """Says which part of the slide is scored."""

    def __init__(self, session: Session, regions: RegionLayer, jobs: JobPanel) -> None:
        super().__init__()
        self._session = session
        self.text = Text()
        self.draw_button = button(
            "Draw regions",
            "Draw around the tissue to score and to train on. A selected layer's shapes are taken too.",
            lambda: jobs.attempt(regions.draw),
        )
        self.clear_button = button("Clear", "Use all the tissue again.", lambda: jobs.attempt(regions.clear))
        stack(self, parts := row(self.text, self.draw_button, self.clear_button))
        parts.layout().setStretch(0, 1)
        session.slide_changed.connect(self._refresh)
        session.cases_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        shown = self._session.shown
        has_regions = bool(shown and shown.case.roi)
        self.text.setText("To score: the regions" if has_regions else "To score: all the tissue")
        self.setVisible(shown is not None)
        self.clear_button.setEnabled(has_regions)
