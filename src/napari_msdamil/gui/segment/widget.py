"""The Segment widget: a tumor/stroma mask, its areas, and correcting it with a few strokes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, row
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.common.worker import Turns
from napari_msdamil.gui.layers.results import show_only
from napari_msdamil.gui.layers.slides import (
    MASK,
    find_map,
    map_of,
    show_mask,
)
from napari_msdamil.gui.segment.files import SegmenterFiles
from napari_msdamil.gui.segment.legend import AreaLegend
from napari_msdamil.gui.segment.store import keep_strokes, kept_strokes, painted
from napari_msdamil.gui.segment.strokes import STROKES, Brushes, show_strokes, take_brush
from napari_msdamil.gui.segment.tissue import TissuePanel
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.masks import Block, blank_mask
from napari_msdamil.segmentation.measures import areas
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result

NOTICE = "For carcinoma in H&E, not lymphoma. Check the mask: thin cords of tumor are often missed."
HOW = "To correct the mask, paint a few strokes where it is wrong, on one or more slides, and press Update."
MASK_FILES = "Masks (*.geojson *.json *.xml *.gz *.zip *.tif *.tiff *.png)"
MADE_BY, UNFINISHED, IMPORTED = "msdamil_segmenter", "unfinished", "imported"
REDRAW_MS = 200


class SegmentWidget(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.legend = AreaLegend()
        self.state = Text()
        self.segment_button = button(
            "Segment", "Find tumor and stroma in the whole slide.", lambda: self.jobs.attempt(self._segment)
        )
        self.import_button = button(
            "Import…", "Show a QuPath GeoJSON file or a label image.", self._ask_import
        )
        self.brushes = Brushes(lambda label: self.jobs.attempt(self._take_brush, label))
        self.update_button = button(
            "Update",
            "Learn from the strokes on all slides, and redo this slide's mask, starting on screen.",
            lambda: self.jobs.attempt(self._update),
        )
        self.jobs.locked = [self.segment_button, self.import_button]
        self.files = SegmenterFiles(session, self.jobs)
        self.tissue = TissuePanel(session)
        self.export_button = ExportButton(self.jobs, self._to_export)
        masks = row(self.segment_button, self.import_button, self.export_button)
        self.add(self.tissue, Text(NOTICE), masks, self.legend)
        self.add(self.state, Text(HOW), self.brushes, self.update_button, self.files)
        self.column.addStretch()
        self._filling: Labels | None = None
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._refresh_layer)
        layers = self.viewer.layers.events
        for event in (
            layers.inserted,
            layers.removed,
            session.result_changed,
            self.files.replaced,
            self.tissue.changed,
            self.jobs.finished,
        ):
            event.connect(self._measure)
        self._measure()
        session.slide_changed.connect(self._slide_changed)
        session.entry_changed.connect(self._follow_strokes, max_args=0)
        self.files.replaced.connect(self._replace_strokes)

    def import_mask(self, path: Path) -> None:
        from napari_msdamil.segmentation.imported import read_mask

        slide = self.session.require_slide()
        self.jobs.run(partial(read_mask, path, slide), lambda mask: self._show(mask, slide, IMPORTED))

    def _ask_import(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Import a mask", "", MASK_FILES)[0]:
            self.jobs.attempt(self.import_mask, Path(name))

    def _to_export(self) -> list[Result]:
        mask = map_of(find_map(self.viewer, slide := self.session.require_slide(), MASK))
        return [Result.of(slide, mask=replace(mask, values=mask.values.copy()))]

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._restore_strokes()

    def _slide_changed(self) -> None:
        self._filling = None
        self._restore_strokes()

    def _restore_strokes(self) -> None:
        """Strokes come back when this tab is in front, since elsewhere they would hide the maps."""
        if (
            (slide := self.session.slide)
            and self.isVisible()
            and find_map(self.viewer, slide, STROKES) is None
        ):
            self.jobs.attempt(self._show_kept_strokes, slide)

    def _show_kept_strokes(self, slide: Slide) -> None:
        if slide.mpp and slide.source.brightfield:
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
        self._restore_strokes()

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

        if not self.jobs.busy and find_map(self.viewer, slide, MASK) is not None:
            self.jobs.run(work, lambda _: None)

    def _update(self) -> None:
        strokes = painted(self.session)
        if not self.files.segmenter.lessons and not any(each.values.any() for _, each in strokes):
            raise InputError("Paint a few strokes of tumor and stroma first.")
        self._segment(strokes)

    def _segment(self, strokes: Sequence[tuple[Slide, Map]] = ()) -> None:
        slide = self.session.require_slide()
        before = self.files.segmenter
        screen = self.session.screen
        self._filling = None
        tissue = slide.correction.key()

        def work(progress: Progress) -> Map:
            load_torch(progress)
            from napari_msdamil.workflows.segment.slide import segment
            from napari_msdamil.workflows.segment.strokes import refine

            refined = refine(strokes, segmenter=before, progress=progress) if strokes else before
            progress.emit(refined)
            return segment(slide, segmenter=refined, focus=screen.box, progress=progress)

        def happened(event: object) -> None:
            if isinstance(event, Segmenter) and event is not before:
                self.files.keep(event)
            elif isinstance(event, Block):
                self._fill(event, slide)

        self.jobs.run(
            work,
            lambda mask: self._show(mask, slide, self._maker(tissue)),
            happened,
            before=self._add_layer(slide),
        )

    def _add_layer(self, slide: Slide) -> Turns:
        """Later it would take longer, with every core at work."""
        if self.session.slide is slide and find_map(self.viewer, slide, MASK) is None:
            self._show(blank_mask(slide), slide, UNFINISHED)
            yield

    def _maker(self, tissue: str) -> str:
        return self.files.segmenter.fingerprint + tissue

    def _fill(self, block: Block, slide: Slide) -> None:
        """Put a finished block in a copy of the mask on screen."""
        if self.session.slide is not slide:
            return
        if self._filling is None:
            start = blank_mask(slide)
            shown = find_map(self.viewer, slide, MASK)
            if shown is not None and shown.data.shape == start.values.shape:
                start.values[:] = shown.data
            start.values[block.window] = block.classes
            self._filling = self._show(start, slide, UNFINISHED)
        if self._filling is not None:
            self._filling.data[block.window] = block.classes
        if not self._redraw.isActive():
            self._redraw.start()

    def _refresh_layer(self) -> None:
        if self._filling is not None:
            self._filling.refresh()

    def _show(self, mask: Map, slide: Slide, made_by: str | None) -> Labels | None:
        """Show a mask under the slide's strokes, and leave the brush in the user's hand."""
        if self.session.slide is not slide:  # left or rescaled meanwhile
            return None
        layers = self.viewer.layers
        active = layers.selection.active
        strokes = find_map(self.viewer, slide, STROKES)
        layer = show_mask(self.viewer, mask, slide)
        layer.metadata[MADE_BY] = made_by
        show_only(self.viewer, slide, MASK)
        if strokes is not None and layers.index(strokes) < layers.index(layer):
            layers.move(layers.index(layer), layers.index(strokes))
        if active is not None and active.mode != "pan_zoom":
            layers.selection.active = active
        self._measure()
        return layer

    def _measure(self) -> None:
        slide = self.session.slide
        layer = find_map(self.viewer, slide, MASK) if slide else None
        made_by = None if layer is None else layer.metadata.get(MADE_BY)
        self.export_button.setEnabled(layer is not None and made_by != UNFINISHED)
        if slide is None or layer is None or made_by == UNFINISHED:
            self.legend.show_areas(None)
            is_unfinished = layer is not None and not self.jobs.busy
            hint = "The mask is unfinished. Press Segment." * is_unfinished
            self.state.setText(hint if slide else "Open a slide, and press Segment.")
            return
        self.legend.show_areas(areas(map_of(layer)))
        if made_by == IMPORTED:
            self.state.setText("This mask is imported. If it marks tumor alone, all other tissue is stroma.")
            return
        outdated = made_by is not None and made_by != self._maker(slide.correction.key())
        self.state.setText("This mask is from an earlier segmenter or tissue mask. Press Segment." * outdated)
