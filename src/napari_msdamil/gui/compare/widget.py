"""The Compare widget: is the attention where the marker is?"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from napari import Viewer
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.chooser import SlideChooser
from napari_msdamil.gui.common.controls import Dock, Text, button, row, stack, tip
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.compare.controls import PaneControls, ScoreTable, StainChooser
from napari_msdamil.gui.compare.landmarks import LandmarkPicker
from napari_msdamil.gui.compare.panes import IHC, Panes
from napari_msdamil.gui.compare.save import SaveButtons
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.layers.display import MASK
from napari_msdamil.gui.layers.results import show_only, show_result
from napari_msdamil.gui.layers.slides import bring_forward, record_of
from napari_msdamil.ihc.agreement.comparison import MASK as TUMOR_MASK
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.marker import THRESHOLD, THRESHOLDS
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.slide import Slide, as_slide, open_slide
from napari_msdamil.storage.results.result import Result

PAUSE_MS = 200


class CompareWidget(Dock):
    """`compared` fires when scores are shown."""

    compared = Signal()

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.state: Compared | None = None
        self._warps: dict[str, dict[Path, Warp]] = {}  # by H&E, so that landmarks outlast a change of slide
        self.panes = Panes(self.viewer, self)
        self.chooser, self.stains = SlideChooser(self.viewer, "H&E"), StainChooser()
        self.picker = LandmarkPicker(self.viewer, self.panes)
        self.compare_button = button("Compare", "Align the IHC to the H&E, and score it.", self.compare)
        self.landmarks_button = button("Landmarks", "Click pairs of points, if alignment fails.", self._pick)
        actions = row(self.compare_button, self.landmarks_button)
        self.jobs = JobPanel(self.chooser, self.stains, actions)
        self.scores = self._build_scores()
        self.add(self.chooser, self.stains, actions, self.jobs, self.picker, self.scores)
        self.column.addStretch()
        self._tidy = QTimer(self, singleShot=True, interval=0, timeout=self._clear_view)
        self.chooser.changed.connect(self._slide_changed)
        self.stains.picked.connect(self._stain_picked)
        self.viewer.layers.events.inserted.connect(self._catch_up)
        self._slide_changed()

    def _build_scores(self) -> QWidget:
        self.view, self.table, self.summary = PaneControls(self.panes), ScoreTable(), Text()
        low, high, default = (round(100 * each) for each in (*THRESHOLDS, THRESHOLD))
        self.slider = QSlider(Qt.Orientation.Horizontal, minimum=low, maximum=high, value=default)
        self.slider.setToolTip(tip("The optical density of DAB from which tissue counts as positive."))
        self._threshold_label = QLabel(f"{THRESHOLD:.2f}")
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._rescore)
        self.slider.valueChanged.connect(self._threshold_moved)
        self.table.itemSelectionChanged.connect(self._show_row)
        self.save = SaveButtons(self.jobs, lambda: self.state)
        scores, threshold = QWidget(), row("DAB from", self.slider, self._threshold_label)
        stack(scores, self.view, threshold, self.table, self.summary, self.save)
        return scores

    @property
    def threshold(self) -> float:
        return self.slider.value() / 100

    @property
    def comparison(self) -> Comparison | None:
        if self.state is None or self.picker.active:
            return None
        return self.state.comparisons.get(self.stains.marker)

    def compare(self) -> None:
        self.jobs.attempt(self._start)

    def _chosen(self) -> tuple[Compared, str, Path]:
        self._catch_up()
        if self.state is None or not self.stains.marker:
            raise InputError("Choose an H&E slide and an IHC section first.")
        return self.state, self.stains.marker, self.stains.paths[self.stains.marker]

    def _start(self) -> None:
        state, marker, path = self._chosen()
        landmarks = self.picker.pairs() if self.picker.active else None
        self.scores.hide()
        self.jobs.run(state.job(self.viewer, path, self.threshold, landmarks), partial(self._done, marker))

    def _done(self, marker: str, comparison: Comparison) -> None:
        if self.state:
            self.state.keep(marker, comparison)
            self.picker.stop()
            self._show(comparison)
            self.state.save_alignments()

    def _show(self, comparison: Comparison) -> None:
        he, first = comparison.aligned.he, self.panes.layer(IHC) is None
        layer = bring_forward(self.viewer, he)
        self.panes.show_ihc(comparison.aligned, self.stains.marker)
        self._show_scores(comparison)
        self.viewer.layers.selection.active = layer
        if first:
            self.viewer.fit_to_view(layers=[layer])

    def _show_scores(self, comparison: Comparison) -> None:
        if self.state:
            self.state.keep(self.stains.marker, comparison)
        notes = dict.fromkeys(
            f"No score where {each.note}." for each in comparison.agreements.values() if each.note
        )
        self.summary.setText(" ".join([comparison.describe(), *notes]))
        self.table.fill(comparison.agreements)
        self._show_row()
        self.panes.show_dab(comparison.aligned.he, comparison.dab, self.threshold)
        self.view.apply()
        self.scores.show()
        if comparison.threshold != self.threshold:
            self._pause.start()
        self.compared.emit()

    def _show_row(self) -> None:
        if comparison := self.comparison:
            name = list(comparison.agreements)[min(self.table.currentRow(), len(comparison.agreements) - 1)]
            self.panes.show_disagreement(comparison.aligned.he, comparison.agreements[name].disagreement)
            show_only(self.viewer, comparison.aligned.he, MASK if name == TUMOR_MASK else name)

    def _threshold_moved(self) -> None:
        self._threshold_label.setText(f"{self.threshold:.2f}")
        if comparison := self.comparison:
            self.panes.show_dab(comparison.aligned.he, comparison.dab, self.threshold)
            self.view.dab.setChecked(True)
            self._pause.start()

    def _rescore(self) -> None:
        if self.jobs.busy:
            self._pause.start()
        elif (comparison := self.comparison) and comparison.threshold != self.threshold:
            self.jobs.run(partial(comparison.scored, self.threshold), self._show_scores)

    def _pick(self) -> None:
        if self.picker.active:
            self.picker.stop()
            if comparison := self.comparison:
                self._show(comparison)
        else:
            self.jobs.attempt(self._start_picking)

    def _start_picking(self) -> None:
        state, _, path = self._chosen()
        known, layer = state.warps.get(path), bring_forward(self.viewer, state.record.slide)
        self.picker.start(
            state.record.slide, open_slide(path), known.landmarks if known else np.zeros((0, 2, 2))
        )
        self.scores.hide()
        self.jobs.say("")
        self.panes.set_side_by_side(True)
        self.viewer.fit_to_view(layers=[layer])

    def _stain_picked(self) -> None:
        self.picker.stop()
        if comparison := self.comparison:
            self.jobs.say("")
            self._show(comparison)
        else:
            self.panes.clear()
            self.compare()

    def _slide_changed(self) -> None:
        self.jobs.cancel()
        record = self.chooser.record
        self.state = (
            Compared(record, self._warps.setdefault(record.slide.fingerprint, {})) if record else None
        )
        self.stains.clear()
        self.scores.hide()
        self.jobs.say("")
        self._tidy.start()  # layers cannot be removed while their list announces a change
        self._catch_up()

    def _catch_up(self) -> None:
        """Follow what other widgets did: a new result, a row of a cohort, or another open slide."""
        if self.state:
            self.jobs.attempt(self.stains.offer_known, self.state.record, self.viewer)
            if self.state.drop_stale():
                self.scores.hide()
                self.jobs.say("The slide has a new result. Press Compare to score it.")

    def _clear_view(self) -> None:
        if self.comparison is None:
            self.picker.stop()
            self.panes.clear()

    def showEvent(self, event: object) -> None:
        self._catch_up()
        super().showEvent(event)


def open_compare(
    viewer: Viewer,
    slide: Slide | PathLike,
    ihc: PathLike | Mapping[str, PathLike],
    result: Result | None = None,
    folder: Path | None = None,
) -> CompareWidget:
    """Open the widget on a slide, and start comparing its first IHC section. `folder` holds the result."""
    slide = as_slide(slide, result.mpp if result else None)
    layer = bring_forward(viewer, slide)
    record = record_of(layer)
    if result and record and record.result is not result:
        show_result(viewer, result, slide, folder)
    elif record and folder:
        record.folder = folder
    widget: CompareWidget = dock(viewer, "Compare")
    viewer.layers.selection.active = layer
    sections = ihc if isinstance(ihc, Mapping) else {"": ihc}
    names = [widget.stains.offer(path, marker) for marker, path in sections.items()]
    widget.stains.choose(widget.stains.paths[names[0]])
    return widget
