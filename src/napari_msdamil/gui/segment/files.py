"""The segmenter in use, and saving it with its strokes or loading another."""

from pathlib import Path

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import delete
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, row, stack
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.segment.store import painted, replace_strokes
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter

SEGMENTER_FILES = "Segmenters (*.safetensors)"


class SegmenterFiles(QWidget):
    """`segmenter` is the one in use. `replaced` fires when the user loads another."""

    replaced = Signal()

    def __init__(self, session: Session, jobs: JobPanel) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self.segmenter = self._saved = load_segmenter()
        self._name = "the starter"
        self.state = Text()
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
        self._restore()
        session.cohort_opened.connect(self._restore)

    def use(self, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        count = len(segmenter.lessons)
        strokes = f", with strokes on {count} slide{'s' * (count > 1)}" if count else ""
        unsaved = segmenter is not self._saved and segmenter.fingerprint != self._saved.fingerprint
        self.state.setText(f"Segmenter: {self._name}{strokes}{' (not saved)' * unsaved}.")

    def keep(self, segmenter: Segmenter) -> None:
        """Use a segmenter, and make it the study's."""
        study = self._session.library
        if segmenter.lessons and not study.is_read_only:
            segmenter.save(study.segmenter_path, overwrite=True)
            self._adopt(segmenter, "the study's")
        elif not study.is_read_only:
            delete(study.segmenter_path)
        self.use(segmenter)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Learn from any strokes since the last Update, then write the file."""
        strokes = painted(self._session)
        before = self.segmenter

        def work(progress: Progress) -> Segmenter:
            load_torch(progress)
            from napari_msdamil.workflows.segment.strokes import refine

            refined = refine(strokes, segmenter=before, progress=progress)
            if not refined.lessons:
                raise InputError("There are no strokes to save. Paint some first.")
            refined.save(path, overwrite=overwrite)
            return refined

        def done(refined: Segmenter) -> None:
            self.keep(refined)
            self._adopt(refined, path.name)
            self._jobs.say(f"Saved {path}. Choose it as the segmenter in Train, or pass it as --segmenter.")

        self._jobs.run(work, done)

    def load(self, path: Path | None) -> None:
        """Use a saved segmenter or the starter. Its strokes take the place of those on screen."""
        self._jobs.attempt(self._load, path)

    def _load(self, path: Path | None) -> None:
        loaded = load_segmenter(path)
        question = "Discard the strokes that are not saved in a file of their own?"
        if (
            self._would_lose_strokes()
            and QMessageBox.question(self, "Segment", question) != QMessageBox.StandardButton.Yes
        ):
            return
        self._jobs.cancel()
        self._jobs.say("")
        replace_strokes(self._session, loaded)
        self._adopt(loaded, path.name if path else "the starter")
        self.keep(loaded)
        self.replaced.emit()

    def _restore(self) -> None:
        """Go on with the study's segmenter, or else with the starter."""
        self._adopt(load_segmenter(), "the starter")
        if (path := self._session.library.segmenter_path).exists():
            self._jobs.attempt(lambda: self._adopt(load_segmenter(path), "the study's"))

    def _adopt(self, segmenter: Segmenter, name: str) -> None:
        self._saved = segmenter
        self._name = name
        self.use(segmenter)

    def _would_lose_strokes(self) -> bool:
        """A study has one segmenter, so the strokes that it keeps go too."""
        if self.segmenter.lessons and (self._name == "the study's" or self.segmenter is not self._saved):
            return True
        return not all(
            np.array_equal(strokes.values, self._saved.strokes(slide).values)
            for slide, strokes in painted(self._session)
        )

    def _ask_save(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save", "segmenter.safetensors", SEGMENTER_FILES)[0]:
            path = Path(name.removesuffix(".safetensors") + ".safetensors")
            self.save(path, overwrite=path == Path(name))  # the dialog asked only about the name as typed

    def _ask_load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load a segmenter", "", SEGMENTER_FILES)[0]:
            self.load(Path(name))
