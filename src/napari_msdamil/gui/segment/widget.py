"""The Segment widget: a tumor/stroma mask, its areas, and teaching the segmenter by labels and strokes."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Menu, Text, button, counted, menu_button, row
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import GuiSteps
from napari_msdamil.gui.layers.slides import find_map
from napari_msdamil.gui.segment.changes import ChangesPanel
from napari_msdamil.gui.segment.files import SegmenterFiles
from napari_msdamil.gui.segment.mask import UNFINISHED, MaskView
from napari_msdamil.gui.segment.store import keep_strokes, kept_strokes, painted
from napari_msdamil.gui.segment.strokes import STROKES, Brushes, show_strokes, take_brush
from napari_msdamil.gui.segment.tissue import TissuePanel
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.masks import Block, blank_mask
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.segmentation.teaching import without_labels_of
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.masks import mask_path
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import OK
from napari_msdamil.workflows.segment.case import segment_case

NOTICE = "For carcinoma in H&E, not lymphoma. Check the mask: thin cords of tumor are often missed."
HOW = "Paint where the mask is wrong, and press Update."
UNDONE = "The segmenter is as it was before."
MASK_FILES = "Masks (*.geojson *.json *.xml *.gz *.zip *.tif *.tiff *.png)"
MOST_LABELS, NARROW_BUTTON = 20, 70
LAYOUT_MS = 50


class SegmentWidget(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        attempt = self.jobs.attempt
        self.segment_button = button(
            "Segment", "Find tumor and stroma in the whole slide.", lambda: attempt(self._segment)
        )
        self.all_button = button(
            "Segment all",
            "Segment the cases that are selected in the table, or else all. The table gets their areas.",
            lambda: attempt(self._segment_all),
        )
        self.import_button = button(
            "Import…", "Give the case a mask from a GeoJSON file or a label image.", self._ask_import
        )
        self.export_button = ExportButton(self.jobs, self._to_export)
        self.brushes = Brushes(lambda label: attempt(self._take_brush, label))
        self.update_button = button(
            "Update",
            "Learn from the strokes on all slides, and redo this slide's mask, starting on screen.",
            lambda: attempt(self._update),
        )
        self.labels_button = menu_button(
            "Learn from labels",
            "Say which label means no tumor. What looks like tumor there is then no longer called so.",
            self._labels,
        )
        self.reset_button = menu_button("Reset", "Go back to how it was found.", self._resets)
        self.jobs.locked = [self.segment_button, self.all_button, self.import_button, self.labels_button]
        self.files = SegmenterFiles(session, self.jobs, self.reset_button)
        self.tissue = TissuePanel(session)
        self.mask_view = MaskView(session, lambda: self.files.segmenter)
        self.changes = ChangesPanel(session, self.files)
        masks = row(self.segment_button, self.all_button, self.import_button, self.export_button)
        for each in (self.import_button, self.export_button):
            each.setMinimumWidth(NARROW_BUTTON)  # or a scroll bar leaves four buttons no room
        self.add(self.tissue, Text(NOTICE), masks, self.mask_view)
        learning = row(self.update_button, self.labels_button, self.changes.undo_button)
        self.add(Text(HOW), self.brushes, learning, self.changes, self.files)
        self.column.addStretch()
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._describe)
        layers = self.viewer.layers.events
        for event in (layers.inserted, layers.removed, session.cases_changed):
            event.connect(self._describe_soon)
        for event in (self.files.changed, self.tissue.changed, self.jobs.finished):
            event.connect(self._describe)
        for event in (session.cases_changed, session.selection_changed):
            event.connect(self._count)
        self._count()
        self._describe()
        session.result_changed.connect(self._restore)
        session.entry_changed.connect(self._follow_strokes, max_args=0)
        self.files.replaced.connect(self._replace_strokes)
        self.files.changed.connect(self._drop_message)
        self.changes.undone.connect(lambda: attempt(self._redo_mask, UNDONE))
        self.changes.opened.connect(lambda: self.jobs.busy or attempt(self._make_mask))
        self.changes.grown.connect(
            QTimer(self, singleShot=True, interval=LAYOUT_MS, timeout=self._scroll_to_changes).start
        )

    def import_mask(self, path: Path) -> None:
        """The file becomes the case's `mask`, once it has been read without an error."""
        slide = self.session.require_slide()
        case = self.session.require_case().case

        def take(_: Map) -> None:
            self.session.cohort.update([replace(case, mask=path)])
            self.session.cases_edited()
            if self.session.slide is slide:
                self._make_mask()

        self.jobs.run(lambda progress: read_mask(path, slide, progress), take)

    def _ask_import(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Import a mask", "", MASK_FILES)[0]:
            self.jobs.attempt(self.import_mask, Path(name))

    def _to_export(self) -> list[Path | Result]:
        """The stored mask brings its case's regions and labels along."""
        study = self.session.study
        path = mask_path(study, self.session.require_case().case) if study else None
        is_stored = self.mask_view.inputs is not None and not self.session.library.is_read_only
        return [path if path and is_stored and path.exists() else self.mask_view.as_result()]

    def _resets(self) -> Menu:
        return {
            "This slide's tissue": self.tissue.reset if self.session.slide else None,
            "What the labels taught": self._forget_labels if self._no_tumor() else None,
            "The segmenter, to the starter": lambda: self.files.load(None),
        }

    def _no_tumor(self) -> tuple[str, ...]:
        with suppress(InputError):  # a damaged segmenter can still be reset
            return self.files.segmenter.no_tumor
        return ()

    def _labels(self) -> Menu:
        counts = Counter(case.label for case in self.session.library.corrected_cases if case.label)
        if not 1 < len(counts) <= MOST_LABELS:
            return {"First give the slides a class, such as benign or carcinoma": None}
        learnt = set(self._no_tumor()) & set(counts)
        entries = {}
        for label, count in sorted(counts.items()):
            title = f"No tumor in: {label} ({counted(count, 'slide')}{', learnt' * (label in learnt)})"
            no_tumor = learnt | {label}
            no_tumor = {label} if no_tumor == set(counts) else no_tumor  # the earlier choice was a mistake
            entries[title] = partial(self.jobs.attempt, self._learn_labels, sorted(no_tumor))
        return entries

    def _learn_labels(self, no_tumor: list[str]) -> None:
        cases = self.session.library.corrected_cases
        before = self.files.segmenter

        def work(progress: Progress) -> Segmenter:
            load_torch(progress)
            from napari_msdamil.workflows.segment.labels import adapt_segmenter

            return adapt_segmenter(cases, no_tumor, segmenter=before, progress=progress)

        self.jobs.run(work, partial(self._learnt, before))

    def _forget_labels(self) -> None:
        before = self.files.segmenter
        self.jobs.say("")
        self.jobs.attempt(self._learnt, before, without_labels_of(before, before.labelled))

    def _learnt(self, before: Segmenter, after: Segmenter) -> None:
        if self.files.segmenter.fingerprint != before.fingerprint:
            raise InputError("The segmenter was changed elsewhere meanwhile, and stays so. Try again.")
        said = self.jobs.message.text()
        self.files.keep(after)
        self.changes.show_step(before, after)
        self._redo_mask(said)

    def _drop_message(self) -> None:
        """What was said of an earlier segmenter no longer holds."""
        if not (self.jobs.busy or self.jobs.error.text()):
            self.jobs.say("")

    def _scroll_to_changes(self) -> None:
        self.scroll.ensureWidgetVisible(self.changes, 0, 0)

    def _redo_mask(self, message: str) -> None:
        self.session.cases_changed.emit()
        if (slide := self.session.slide) and slide.mpp and slide.source.brightfield:
            self._make_mask()
        self.jobs.say(message)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._restore()

    def _restore(self) -> None:
        """Mask and strokes come back when this tab is in front. Elsewhere they would hide the maps."""
        if (slide := self.session.slide) and self.isVisible() and slide.mpp and slide.source.brightfield:
            if self.mask_view.inputs != UNFINISHED or not self.jobs.busy:
                self.jobs.attempt(self.mask_view.show_stored)
            if find_map(self.viewer, slide, STROKES) is None:
                self.jobs.attempt(self._show_kept_strokes, slide)
        self._describe()

    def _show_kept_strokes(self, slide: Slide) -> None:
        strokes = kept_strokes(self.session, slide) or self.files.segmenter.strokes(slide)
        if strokes.values.any():
            show_strokes(self.session, slide, strokes)

    def _follow_strokes(self) -> None:
        """Another window may have painted, or a stroke may have been undone."""
        if (slide := self.session.slide) and (layer := find_map(self.viewer, slide, STROKES)) is not None:
            self.jobs.attempt(keep_strokes, self.session, slide, layer)

    def _replace_strokes(self) -> None:
        if (slide := self.session.slide) and (layer := find_map(self.viewer, slide, STROKES)) is not None:
            self.viewer.layers.remove(layer)
        self._restore()

    def _count(self) -> None:
        self.all_button.setText(f"Segment {self.session.chosen_count_text()}")

    def _describe_soon(self) -> None:
        self._soon.start()  # the list of layers cannot be changed while it announces a change

    def _describe(self) -> None:
        self.export_button.setEnabled(self.mask_view.is_finished)
        if self.isVisible() or not self.mask_view.is_finished:
            self.jobs.attempt(lambda: self.mask_view.describe(busy=self.jobs.busy))

    def _take_brush(self, label: int) -> None:
        """While the user paints, the screen is read, in case the mask on it came without its features."""
        segmenter = self.files.segmenter
        take_brush(self.session, segmenter, label)
        slide = self.session.require_slide()
        focus = self.session.screen.box

        def work(progress: Progress) -> None:
            load_torch(progress)
            from napari_msdamil.workflows.segment.strokes import read_ahead

            read_ahead(slide, segmenter, focus, progress)

        if not self.jobs.busy and self.mask_view.layer is not None:
            self.jobs.run(work, lambda _: None)

    def _update(self) -> None:
        strokes = painted(self.session)
        if not self.files.segmenter.painted and not any(each.values.any() for _, each in strokes):
            raise InputError("Paint a few strokes of tumor and stroma first.")
        self.session.require_slide()
        before = self.files.segmenter

        def work(progress: Progress) -> Segmenter:
            load_torch(progress)
            from napari_msdamil.workflows.segment.strokes import refine

            return refine(strokes, segmenter=before, progress=progress)

        self.jobs.run(work, partial(self._learnt, before))

    def _segment(self) -> None:
        self.session.require_slide()
        case = self.session.require_case().case
        if case.mask:
            question = "This case has an imported mask. Use the segmenter's in its place?"
            if QMessageBox.question(self, "Segment", question) == QMessageBox.StandardButton.Yes:
                self.session.cohort.update([replace(case, mask=None)])
                self.session.cases_edited()
        self._make_mask()

    def _make_mask(self) -> None:
        slide = self.session.require_slide()
        case = self.session.require_case().case
        study = self.session.study
        segmenter = self.files.segmenter
        focus = self.session.screen.box

        def work(progress: Progress) -> Result:
            load_torch(progress)
            return segment_case(case, segmenter, study, progress, focus=focus)

        def done(result: Result) -> None:
            self.mask_view.show_mask(result.mask or blank_mask(slide), slide, result.inputs)
            self.session.cases_changed.emit()

        def happened(event: object) -> None:
            if isinstance(event, Block):
                self.mask_view.fill(event, slide)
                self._describe_soon()

        self.jobs.run(work, done, happened, before=self._add_layer(slide))

    def _add_layer(self, slide: Slide) -> GuiSteps:
        """Later it would take longer, with every core at work."""
        if self.mask_view.layer is None:
            self.mask_view.show_mask(blank_mask(slide), slide, UNFINISHED)
            yield

    def _segment_all(self) -> None:
        if self.session.study is None:
            raise InputError("Only a study keeps masks. Add this folder of results to one first.")
        cases = self.session.require_chosen()

        def work(progress: Progress) -> Any:
            load_torch(progress)
            from napari_msdamil.workflows.segment.many import segment_many

            return segment_many(cases, progress=progress)

        def done(rows: Any) -> None:
            count = (rows["status"] == OK).sum()
            self.jobs.note(
                f"Segmented {count:,} of {counted(len(rows), 'slide')}. The table has their areas."
            )
            self.session.cases_changed.emit()
            self._restore()

        self.jobs.run(work, done)
