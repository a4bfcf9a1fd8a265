"""The segmenter in use, and saving it with its strokes or loading another."""

from pathlib import Path

import numpy as np
from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.layers.slides import slide_of
from napari_msdamil.gui.segment.drafts import drop_strokes, drop_strokes_in
from napari_msdamil.gui.segment.strokes import painted, show_strokes, stroke_layers
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter, slide_key

SEGMENTER_FILES = "Segmenters (*.safetensors)"


class SegmenterFiles(QWidget):
    """`segmenter` is the one in use. `replaced` fires when the user loads another."""

    replaced = Signal()

    def __init__(self, viewer: Viewer, jobs: JobPanel) -> None:
        super().__init__()
        self._viewer, self._jobs = viewer, jobs
        self.segmenter = self._saved = load_segmenter()
        self._name, self.state = "the starter", Text()
        self.save_button = button(
            "Save…",
            "Save the strokes and the refined segmenter in one file, for a whole cohort.",
            self._ask_save,
        )
        self.load_button = button(
            "Load…", "Use a saved segmenter, and go on with its strokes.", self._ask_load
        )
        self.reset_button = button(
            "Reset", "Go back to the starter, without strokes.", lambda: self.load(None)
        )
        stack(self, self.state, row(self.save_button, self.load_button, self.reset_button))
        self.use(self.segmenter)

    def use(self, segmenter: Segmenter) -> None:
        self.segmenter, count = segmenter, len(segmenter.lessons)
        strokes = f", with strokes on {count} slide{'s' * (count > 1)}" if count else ""
        unsaved = segmenter is not self._saved and segmenter.fingerprint != self._saved.fingerprint
        self.state.setText(f"Segmenter: {self._name}{strokes}{' (not saved)' * unsaved}.")

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Learn from any strokes since the last Update, then write the file."""
        strokes, before = painted(self._viewer), self.segmenter

        def work(progress: Progress) -> Segmenter:
            load_torch(progress)
            from napari_msdamil.workflows.segment.strokes import refine

            refined = refine(strokes, segmenter=before, progress=progress)
            if not refined.lessons:
                raise InputError("There are no strokes to save. Paint some first.")
            refined.save(path, overwrite=overwrite)
            return refined

        def done(refined: Segmenter) -> None:
            self._adopt(refined, path.name)
            drop_strokes_in(refined)
            self._jobs.say(f"Saved {path}. Choose it as the segmenter in Train, or pass it as --segmenter.")

        self._jobs.run(work, done)

    def load(self, path: Path | None) -> None:
        """Use a saved segmenter or the starter. Its strokes take the place of those on screen."""
        self._jobs.attempt(self._load, path)

    def _load(self, path: Path | None) -> None:
        loaded = load_segmenter(path)
        question = "Discard the strokes that are not saved?"
        if (
            self._unsaved()
            and QMessageBox.question(self, "Segment", question) != QMessageBox.StandardButton.Yes
        ):
            return
        self._jobs.cancel()
        self._jobs.say("")
        drop_strokes_in(self.segmenter)
        drop_strokes([slide_key(slide) for slide, _ in stroke_layers(self._viewer)])
        for _, layer in stroke_layers(self._viewer):
            self._viewer.layers.remove(layer)
        for base in list(self._viewer.layers):
            slide = slide_of(base)
            if slide and slide.mpp and slide.source.brightfield and loaded.key_of(slide) in loaded.lessons:
                show_strokes(self._viewer, slide, loaded).visible = base.visible
        self._adopt(loaded, path.name if path else "the starter")
        self.replaced.emit()

    def _adopt(self, segmenter: Segmenter, name: str) -> None:
        self._saved, self._name = segmenter, name
        self.use(segmenter)

    def _unsaved(self) -> bool:
        return self.segmenter.fingerprint != self._saved.fingerprint or not all(
            np.array_equal(layer.data, self._saved.strokes(slide).values)
            for slide, layer in stroke_layers(self._viewer)
        )

    def _ask_save(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save", "segmenter.safetensors", SEGMENTER_FILES)[0]:
            path = Path(name.removesuffix(".safetensors") + ".safetensors")
            self.save(path, overwrite=path == Path(name))  # the dialog asked only about the name as typed

    def _ask_load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load a segmenter", "", SEGMENTER_FILES)[0]:
            self.load(Path(name))
