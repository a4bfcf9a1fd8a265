"""The IHC tab: how much of the marker is there, and is the attention where it is?"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.exports.drawing.sections import Outline, SectionPane
from napari_msdamil.exports.drawing.views import MASK, View, views_of
from napari_msdamil.gui.common.controls import WARNING_STYLE, Text, button, row, stack, tip
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.compare.controls import PaneControls, ScoreTable, StainChooser
from napari_msdamil.gui.compare.counting import CountPanel
from napari_msdamil.gui.compare.landmarks import LandmarkPicker
from napari_msdamil.gui.compare.layers import SectionLayers
from napari_msdamil.gui.compare.marks import DAB, counted_outlines, mark_overlay
from napari_msdamil.gui.compare.save import SaveButtons
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.layers.results import show_only
from napari_msdamil.gui.layers.slides import add_slide
from napari_msdamil.gui.session import Session
from napari_msdamil.ihc.agreement.comparison import MASK as TUMOR_MASK
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.marker import THRESHOLD, THRESHOLDS
from napari_msdamil.ihc.counting.fields import NUCLEAR
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.slide import open_slide

PAUSE_MS = 200
HINT = "Open a slide with H&E, then choose its IHC section."


class CompareWidget(Tab):
    """`compared` fires when scores are shown."""

    compared = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.state: Compared | None = None
        self._warps: dict[str, dict[Path, Warp]] = {}  # by H&E, so that landmarks outlast a change of slide
        self._outlines: list[Outline] = []
        self.layers = SectionLayers(session, self)
        self.layers.toggled.connect(self._draw)
        self.stains = StainChooser()
        self.picker = LandmarkPicker(session.display)
        self.compare_button = button("Compare", "Align the IHC to the H&E, and score it.", self.compare)
        self.landmarks_button = button("Landmarks", "Click pairs of points, if alignment fails.", self._pick)
        actions = row(self.compare_button, self.landmarks_button)
        self.jobs.locked = [self.stains, actions]
        self.scores = self._build_scores()
        self.jobs.locked.append(self.save)
        self.hint = Text(HINT)
        self.add(self.hint, self.stains, actions, self.picker, self.scores)
        self.column.addStretch()
        self._again = QTimer(self, singleShot=True, interval=0, timeout=self.compare)
        session.slide_changed.connect(self._slide_changed)
        session.result_changed.connect(self._catch_up)
        session.cases_changed.connect(self._catch_up)
        self.stains.picked.connect(self._stain_picked)
        self._slide_changed()

    def _build_scores(self) -> QWidget:
        self.view = PaneControls(self.session, self.layers)
        self.view.mark.currentIndexChanged.connect(self._draw)
        self.counts = CountPanel(self.session)
        self.counts.changed.connect(self._show_count)
        self.warning = Text(style=WARNING_STYLE)
        self.table = ScoreTable()
        self.summary = Text()
        low, high, default = (round(100 * each) for each in (*THRESHOLDS, THRESHOLD))
        self.slider = QSlider(Qt.Orientation.Horizontal, minimum=low, maximum=high, value=default)
        self.slider.setToolTip(
            tip("The optical density of DAB from which tissue or a nucleus counts as positive.")
        )
        self._threshold_label = QLabel(f"{THRESHOLD:.2f}")
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._rescore)
        self.slider.valueChanged.connect(self._threshold_moved)
        self.table.itemSelectionChanged.connect(self._show_row)
        self.save = SaveButtons(
            self.jobs, self.session.display, lambda: self.state, lambda: self.stains.marker
        )
        scores = QWidget()
        threshold = row("DAB from", self.slider, self._threshold_label)
        stack(scores, self.warning, self.view, threshold, self.counts, self.table, self.summary, self.save)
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

    def showEvent(self, event: QShowEvent) -> None:
        """Another tab may have put a map on view that the table does not score."""
        super().showEvent(event)
        self._show_row()

    def _chosen(self) -> tuple[Compared, str, Path]:
        self._catch_up()
        if self.state is None or not self.stains.marker:
            raise InputError("Choose an H&E slide and an IHC section first.")
        case = self.session.require_case().case
        self.state.alignments = self.session.study.alignments(case) if self.session.study else None
        return self.state, self.stains.marker, self.stains.paths[self.stains.marker]

    def _start(self) -> None:
        state, marker, path = self._chosen()
        landmarks = self.picker.pairs() if self.picker.active else None
        threshold = self.threshold if marker in state.comparisons else state.recall(marker)
        self.jobs.run(state.job(self.viewer, path, threshold, landmarks), partial(self._done, marker))

    def _done(self, marker: str, comparison: Comparison) -> None:
        if state := self.state:
            state.keep(marker, comparison)
            state.counts.pop(marker, None)
            self.picker.stop()
            self.jobs.attempt(state.save_alignment, marker)
            self.jobs.attempt(self._keep_section, state.shown.case, marker, self.stains.paths[marker])
            self._show(comparison)

    def _keep_section(self, case: Case, marker: str, section: Path) -> None:
        """A section that has aligned becomes one of its case's, so that the study finds it again."""
        if (study := self.session.study) and case.key and section not in case.ihc.values():
            study.add([replace(case, ihc={**case.ihc, marker: section})])
            self.session.cases_edited()

    def _show(self, comparison: Comparison) -> None:
        if self.state:
            self.slider.blockSignals(True)
            self.slider.setValue(round(100 * comparison.threshold))
            self.slider.blockSignals(False)
            self._threshold_label.setText(f"{self.threshold:.2f}")
            self._outlines = []
            self.counts.start(self.state, self.stains.marker)
            self._show_scores(self.stains.marker, comparison)
            self.view.show_marker(self.stains.marker)

    def _hide(self) -> None:
        self.scores.hide()
        self.hint.show()
        self.counts.stop()
        self.layers.show(None)
        self.view.show_marker("")

    def _show_scores(self, marker: str, comparison: Comparison) -> None:
        if self.state:
            self.state.keep(marker, comparison)
        notes = dict.fromkeys(
            f"No score where {each.note}." for each in comparison.agreements.values() if each.note
        )
        self.summary.setText(" ".join([comparison.describe(), *notes]))
        self.warning.setText("\n".join(comparison.warnings))
        self.table.show_scores(comparison.agreements)
        self._show_row()
        self.counts.refresh()
        self.hint.hide()
        self.scores.show()
        if comparison.threshold != self.threshold:
            self._pause.start()
        self.compared.emit()

    def _show_count(self) -> None:
        if self.state and (comparison := self.comparison):
            count = self.state.counts.get(self.stains.marker)
            self._outlines = counted_outlines(count, comparison.aligned) if count else []
            self._draw()
            if self.state.shown.case.key and not self.counts.jobs.busy:
                self.session.entry_changed.emit(self.state.shown.case)

    def _selected_map(self, comparison: Comparison) -> str:
        names = list(comparison.agreements)
        return names[min(max(self.table.currentRow(), 0), len(names) - 1)]

    def _show_row(self) -> None:
        """Put on view what the selected row scores. The baseline has no map, and leaves the model's there."""
        if self.state and (comparison := self.comparison):
            name = self._selected_map(comparison)
            result = self.state.result
            views = {view.role: view for view in (views_of(result) if result and result.attention else ())}
            first = next(iter(views.values()), None)
            if wanted := (views | {TUMOR_MASK: View(MASK)}).get(name, first):
                self.session.display.set(wanted=wanted)
                show_only(self.viewer, comparison.aligned.he, wanted.role)
            self._draw()

    def _draw(self) -> None:
        if comparison := self.comparison:
            fields = self.counts.fields
            pane = SectionPane(
                self.stains.marker,
                section=comparison.aligned,
                overlay=mark_overlay(
                    comparison, self.view.mark.currentText(), self._selected_map(comparison), self.threshold
                ),
                nuclei=fields if fields and fields.kind == NUCLEAR else None,
                threshold=self.threshold,
                outlines=self._outlines,
            )
            self.layers.show(pane)
            pane = pane if self.layers.shows_nuclei else replace(pane, nuclei=None)
            self.session.display.set(sections=self.session.display.sections | {pane.title: pane})

    def _threshold_moved(self) -> None:
        self._threshold_label.setText(f"{self.threshold:.2f}")
        if self.comparison:
            if self.counts.kind.currentData() != NUCLEAR:  # else the nuclei show what the threshold does
                self.view.mark.setCurrentText(DAB)
            self._draw()
            self._pause.start()

    def _rescore(self) -> None:
        if self.jobs.busy:
            self._pause.start()
        elif (comparison := self.comparison) and comparison.threshold != self.threshold:
            self.jobs.run(
                partial(comparison.scored, self.threshold), partial(self._show_scores, self.stains.marker)
            )

    def _pick(self) -> None:
        if self.picker.active:
            self.picker.stop()
            if comparison := self.comparison:
                self._show(comparison)
        else:
            self.jobs.attempt(self._start_picking)

    def _start_picking(self) -> None:
        state, _, path = self._chosen()
        known = state.warps.get(path)
        layer = add_slide(self.viewer, state.shown.slide)
        self.picker.start(
            state.shown.slide, open_slide(path), known.landmarks if known else np.zeros((0, 2, 2))
        )
        self._hide()
        self.jobs.say("")
        self.viewer.fit_to_view(layers=[layer])

    def _stain_picked(self) -> None:
        self.picker.stop()
        if comparison := self.comparison:
            self.jobs.say("")
            self._show(comparison)
        else:
            self._hide()
            self.compare()

    def _slide_changed(self) -> None:
        """At another µm/px, the same slide keeps its section and its alignment, and is scored again."""
        self.jobs.cancel()
        before = self.state
        shown = self.session.shown
        self.state = Compared(shown, self._warps.setdefault(shown.slide.fingerprint, {})) if shown else None
        self.session.display.sections = {}
        self.jobs.say("")
        self.picker.stop()
        self._hide()
        if not (before and shown and before.shown.slide.fingerprint == shown.slide.fingerprint):
            self.stains.clear()
        elif before.comparisons and before.shown.slide.mpp != shown.slide.mpp:
            self._again.start()  # once the session has the slide's result
        self._catch_up()

    def _catch_up(self) -> None:
        """Follow what other tabs did: a new result, or a new row in the cohort."""
        if self.state:
            self.jobs.attempt(self.stains.offer_known, self.session)
            if self.state.drop_stale():
                self._hide()
                self.session.display.set(sections={})
                self.jobs.say("The slide has a new result. Press Compare to score it.")
