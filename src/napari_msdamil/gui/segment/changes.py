"""How the last strokes or labels changed the masks of a few other slides, and the way back."""

from itertools import islice
from typing import TYPE_CHECKING

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QToolButton, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.canvas.painting import image_of
from napari_msdamil.gui.common.controls import WARNING_STYLE, Text, button, row, stack, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.segment.files import SegmenterFiles
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.measures import LEAST_TUMOR
from napari_msdamil.segmentation.segmenter import Segmenter

if TYPE_CHECKING:
    from napari_msdamil.workflows.segment.changes import Change

SLIDES, SIDE, NAME_LETTERS = 3, 72, 14
LARGE = 0.1
HEADING = "Other slides, one field each. Changes are in colour."
WARNING = "The tumor changed by over 10% on other slides. Check them."


class ChangesPanel(QWidget):
    """Fires `grown` for each new picture, `opened` when one's slide is shown, and `undone` after Undo."""

    undone = Signal()
    opened = Signal()
    grown = Signal()

    def __init__(self, session: Session, files: SegmenterFiles) -> None:
        super().__init__()
        self._session = session
        self._files = files
        self._step: tuple[Segmenter, str] | None = None
        self._changes: list[Change] = []
        self.heading = Text()
        self.pictures = [QToolButton(toolTip=tip(HEADING)) for _ in range(SLIDES)]
        for index, picture in enumerate(self.pictures):
            picture.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            picture.setIconSize(QSize(SIDE, SIDE))
            picture.clicked.connect(lambda _=False, index=index: self._open(index))
        self.undo_button = button(
            "Undo", "Go back to the segmenter before it last learnt. Your strokes stay.", self._undo
        )
        self.jobs = QuietJobs(self, self.heading.setText)
        stack(self, self.heading, row(*self.pictures))
        files.changed.connect(self._follow)
        session.cohort_opened.connect(self._clear)
        self._clear()

    def show_step(self, before: Segmenter, after: Segmenter) -> None:
        if before.fingerprint == after.fingerprint:
            return
        self._clear()
        self._step = before, after.fingerprint
        self.undo_button.setEnabled(True)
        study = self._session.library
        shown = self._session.shown
        cases = [case for case in study.corrected_cases if not (shown and case.key == shown.case.key)]

        def work(progress: Progress) -> None:
            from napari_msdamil.workflows.segment.changes import changes

            for change in islice(changes(study, cases, before, after, progress), SLIDES):
                progress.emit(change)

        self.jobs.run(work, lambda _: None, self._add)

    def _add(self, change: "Change") -> None:
        picture = self.pictures[len(self._changes)]
        self._changes.append(change)
        name = change.case.slide.stem[:NAME_LETTERS].replace("&", "&&")
        picture.setText(f"{name}\ntumor {_difference(change)}")
        picture.setIcon(QIcon(QPixmap.fromImage(image_of(change.picture))))
        areas = f"Tumor in this field: {change.before:.3f} mm², now {change.after:.3f} mm². Click to open."
        picture.setToolTip(tip(f"{change.case.name}, {change.case.label or 'no label'}\n{areas}"))
        picture.show()
        is_large = any(map(self._is_worrying, self._changes))
        self.heading.setText(WARNING if is_large else HEADING)
        self.heading.setStyleSheet(WARNING_STYLE * is_large)
        self.grown.emit()

    def _is_worrying(self, change: "Change") -> bool:
        """Less tumor on a slide that is said to have none is what was wanted."""
        gain = change.after - change.before
        is_wanted = gain < 0 and change.case.label in self._files.segmenter.no_tumor
        return abs(gain) > max(LARGE * change.before, LEAST_TUMOR) and not is_wanted

    def _open(self, index: int) -> None:
        if self.jobs.attempt(self._session.show_case, self._changes[index].case):
            self.opened.emit()
        else:
            self.heading.setText(self.jobs.error.text())

    def _undo(self) -> None:
        self._follow()
        if self._step and self.jobs.attempt(self._files.keep, self._step[0]):
            self.undone.emit()

    def _follow(self) -> None:
        """Once the segmenter has changed again, here or elsewhere, Undo would lose that."""
        if self._step and self._step[1] != self._files.segmenter.fingerprint:
            self._clear()

    def _clear(self) -> None:
        self.jobs.cancel()
        self._step = None
        self._changes = []
        self.heading.setText("")
        self.heading.setStyleSheet("")
        self.undo_button.setEnabled(False)
        for picture in self.pictures:
            picture.hide()


def _difference(change: "Change") -> str:
    if change.before >= LEAST_TUMOR:
        percent = round(100 * (change.after / change.before - 1))
        return f"{percent:+}%" if percent else "the same"
    area = round(change.after - change.before, 3)
    return f"{area:+.3f} mm²" if area else "the same"
