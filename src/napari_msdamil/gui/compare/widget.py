"""The Compare widget: is the attention where the marker is?"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.exports.drawing.views import MASK
from napari_msdamil.gui.common.controls import Text, button, row, stack, tip
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import Turns
from napari_msdamil.gui.compare.controls import PaneControls, ScoreTable, StainChooser
from napari_msdamil.gui.compare.landmarks import LandmarkPicker
from napari_msdamil.gui.compare.panes import IHC, Panes
from napari_msdamil.gui.compare.save import SaveButtons
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.layers.display import ONE
from napari_msdamil.gui.layers.results import show_only
from napari_msdamil.gui.layers.slides import add_slide
from napari_msdamil.gui.session import Session
from napari_msdamil.ihc.agreement.comparison import MASK as TUMOR_MASK
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.marker import THRESHOLD, THRESHOLDS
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
        self.panes = Panes(self.viewer, self)
        self.stains = StainChooser()
        self.picker = LandmarkPicker(self.viewer, self.panes)
        self.compare_button = button("Compare", "Align the IHC to the H&E, and score it.", self.compare)
        self.landmarks_button = button("Landmarks", "Click pairs of points, if alignment fails.", self._pick)
        actions = row(self.compare_button, self.landmarks_button)
        self.jobs.locked = [self.stains, actions]
        self.scores = self._build_scores()
        self.jobs.locked.append(self.save)
        self.add(Text(HINT), self.stains, actions, self.picker, self.scores)
        self.column.addStretch()
        self._again = QTimer(self, singleShot=True, interval=0, timeout=self.compare)
        session.slide_changed.connect(self._slide_changed)
        session.result_changed.connect(self._catch_up)
        session.cases_changed.connect(self._catch_up)
        self.stains.picked.connect(self._stain_picked)
        self._slide_changed()

    def _build_scores(self) -> QWidget:
        self.view = PaneControls(self.panes, self.session.display)
        self.table = ScoreTable()
        self.summary = Text()
        low, high, default = (round(100 * each) for each in (*THRESHOLDS, THRESHOLD))
        self.slider = QSlider(Qt.Orientation.Horizontal, minimum=low, maximum=high, value=default)
        self.slider.setToolTip(tip("The optical density of DAB from which tissue counts as positive."))
        self._threshold_label = QLabel(f"{THRESHOLD:.2f}")
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._rescore)
        self.slider.valueChanged.connect(self._threshold_moved)
        self.table.itemSelectionChanged.connect(self._show_row)
        self.save = SaveButtons(self.jobs, self.session.display, lambda: self.state)
        scores = QWidget()
        threshold = row("DAB from", self.slider, self._threshold_label)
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
        case = self.session.require_case().case
        self.state.alignments = self.session.study.alignments(case) if self.session.study else None
        return self.state, self.stains.marker, self.stains.paths[self.stains.marker]

    def _start(self) -> None:
        state, marker, path = self._chosen()
        landmarks = self.picker.pairs() if self.picker.active else None
        self.jobs.run(state.job(self.viewer, path, self.threshold, landmarks), partial(self._done, marker))

    def _done(self, marker: str, comparison: Comparison) -> Turns:
        if state := self.state:
            state.keep(marker, comparison)
            self.picker.stop()
            self.jobs.attempt(state.save_alignments)
            self.jobs.attempt(self._keep_section, state.shown.case, marker, self.stains.paths[marker])
            yield
            yield from self._showing(comparison)

    def _keep_section(self, case: Case, marker: str, section: Path) -> None:
        """A section that has aligned becomes one of its case's, so that the study finds it again."""
        if (study := self.session.study) and case.key and section not in case.ihc.values():
            study.add([replace(case, ihc={**case.ihc, marker: section})])
            self.session.cases_edited()
        if case.key:
            self.session.entry_changed.emit(case)

    def _show(self, comparison: Comparison) -> None:
        for _ in self._showing(comparison):
            pass

    def _showing(self, comparison: Comparison) -> Turns:
        he = comparison.aligned.he
        first = self.panes.layer(IHC) is None
        layer = add_slide(self.viewer, he)
        self.panes.show_ihc(comparison.aligned, self.stains.marker)
        yield
        self.panes.arrange()
        yield
        display = self.session.display
        display.set(sections=display.sections | {self.stains.marker: comparison.aligned})
        self._show_scores(comparison)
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
        known = state.warps.get(path)
        layer = add_slide(self.viewer, state.shown.slide)
        self.picker.start(
            state.shown.slide, open_slide(path), known.landmarks if known else np.zeros((0, 2, 2))
        )
        self.scores.hide()
        self.jobs.say("")
        self.session.display.set(panes=ONE)
        self.panes.set_side_by_side(True)
        self.viewer.fit_to_view(layers=[layer])

    def _stain_picked(self) -> None:
        self.picker.stop()
        if comparison := self.comparison:
            self.jobs.say("")
            self._show(comparison)
        else:
            self.panes.clear()
            self.scores.hide()
            self.compare()

    def _slide_changed(self) -> None:
        """At another µm/px, the same slide keeps its section and its alignment, and is scored again."""
        self.jobs.cancel()
        before = self.state
        shown = self.session.shown
        self.state = Compared(shown, self._warps.setdefault(shown.slide.fingerprint, {})) if shown else None
        self.scores.hide()
        self.jobs.say("")
        self.picker.stop()
        self.panes.clear()
        self.session.display.sections = {}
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
                self.scores.hide()
                self.jobs.say("The slide has a new result. Press Compare to score it.")
