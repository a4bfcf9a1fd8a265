"""The study's segmenter, and saving it with its strokes or loading another."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Text, button, counted, row, stack
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.segment.store import painted, replace_strokes
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.identity import file_state
from napari_msdamil.storage.masks import keep_segmenter, study_segmenter

SEGMENTER_FILES = "Segmenters (*.safetensors)"
FOLLOW_MS = 1000


class SegmenterFiles(QWidget):
    """`changed` fires when any window or command changes the segmenter, and `replaced` when one is loaded."""

    changed = Signal()
    replaced = Signal()

    def __init__(self, session: Session, jobs: JobPanel, reset: QWidget) -> None:
        super().__init__()
        self._session = session
        self._jobs = jobs
        self._unkept: Segmenter | None = None
        self._file_state: str | None = None
        self._saved = load_segmenter().fingerprint
        self.state = Text()
        self.save_button = button(
            "Save…", "Save the segmenter with its strokes in one file, for another study.", self._ask_save
        )
        self.load_button = button(
            "Load…", "Make a saved segmenter the study's, and go on with its strokes.", self._ask_load
        )
        stack(self, self.state, row(self.save_button, self.load_button, reset))
        QTimer(self, interval=FOLLOW_MS, timeout=self._follow).start()
        session.cohort_opened.connect(self._restore)
        self._follow()

    @property
    def segmenter(self) -> Segmenter:
        return self._unkept or study_segmenter(self._session.library)

    def keep(self, segmenter: Segmenter) -> None:
        """Make a segmenter the study's. With a read-only study it serves this window alone."""
        if self._session.library.is_read_only:
            self._unkept = segmenter
        else:
            keep_segmenter(self._session.library, segmenter)
        self._file_state = None
        self._follow()

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Learn from any strokes since the last Update, then write the file."""
        strokes = painted(self._session)
        before = self.segmenter

        def work(progress: Progress) -> Segmenter:
            load_torch(progress)
            from napari_msdamil.workflows.segment.strokes import refine

            refined = refine(strokes, segmenter=before, progress=progress)
            if refined.fingerprint == load_segmenter().fingerprint:
                raise InputError("The segmenter has learnt nothing yet. Paint some strokes first.")
            refined.save(path, overwrite=overwrite)
            return refined

        def done(refined: Segmenter) -> None:
            self._saved = refined.fingerprint
            self.keep(refined)
            self._jobs.say(f"Saved {path}.")

        self._jobs.run(work, done)

    def load(self, path: Path | None) -> None:
        """Use a saved segmenter or the starter. Its strokes take the place of those on screen."""
        self._jobs.attempt(self._load, path)

    def _load(self, path: Path | None) -> None:
        loaded = load_segmenter(path)
        question = "Discard the strokes, and all that the study's segmenter has learnt?"
        if (
            self._would_lose_work()
            and QMessageBox.question(self, "Segment", question) != QMessageBox.StandardButton.Yes
        ):
            return
        self._jobs.cancel()
        self._jobs.say("")
        replace_strokes(self._session, loaded)
        self._saved = loaded.fingerprint
        self.keep(loaded)
        self.replaced.emit()

    def _restore(self) -> None:
        self._unkept = self._file_state = None
        self._follow()

    def _follow(self) -> None:
        if (state := file_state(self._session.library.segmenter_path)) != self._file_state:
            self._file_state = state
            self.state.setText("Segmenter: its file cannot be read. Load another, or press Reset.")
            if self._jobs.attempt(self._describe):
                self.changed.emit()

    def _describe(self) -> None:
        segmenter = self.segmenter
        learnt = [f"strokes on {counted(len(segmenter.painted), 'slide')}"] * bool(segmenter.painted)
        learnt += [f"the labels of {counted(len(segmenter.labelled), 'slide')}"] * bool(segmenter.labelled)
        is_starter = segmenter.fingerprint == load_segmenter().fingerprint
        name = "the starter" if is_starter else "not kept" if self._unkept else "the study's"
        self.state.setText(f"Segmenter: {name}{', with ' * bool(learnt)}{' and '.join(learnt)}.")

    def _would_lose_work(self) -> bool:
        """Whether anything was learnt or painted since the last Save or Load."""
        try:
            segmenter = self.segmenter
        except InputError:
            return True
        return segmenter.fingerprint not in (self._saved, load_segmenter().fingerprint) or not all(
            np.array_equal(strokes.values, segmenter.strokes(slide).values)
            for slide, strokes in painted(self._session)
        )

    def _ask_save(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save", "segmenter.safetensors", SEGMENTER_FILES)[0]:
            path = Path(name.removesuffix(".safetensors") + ".safetensors")
            self._jobs.attempt(
                partial(self.save, overwrite=path == Path(name)), path
            )  # it asked about `name`

    def _ask_load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load a segmenter", "", SEGMENTER_FILES)[0]:
            self.load(Path(name))
