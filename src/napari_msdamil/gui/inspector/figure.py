"""Save figure…: the maps that the user chooses, in the colours on screen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QCheckBox, QDialogButtonBox, QFileDialog, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import refuse_existing
from napari_msdamil.core.maps import Box
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View, main_kinds, views_of
from napari_msdamil.exports.drawing.window import scored_box
from napari_msdamil.gui.common.controls import Dialog, combo, row
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.layers.results import pane_of
from napari_msdamil.gui.layers.slides import find_map
from napari_msdamil.gui.session import Session

SUFFIXES = (".png", ".pdf", ".svg", ".tif")


class FigureDialog(Dialog):
    """What is on screen is ticked at first."""

    def __init__(self, session: Session, jobs: JobPanel, parent: QWidget) -> None:
        super().__init__(parent, "Save figure")
        if not ((shown := session.shown) and (result := shown.result)):
            raise InputError("Predict the slide first.")
        self._session = session
        self._jobs = jobs
        self._slide = shown.slide
        self._result = result
        display = session.display
        has_mask = find_map(session.viewer, shown.slide, MASK) is not None
        on_screen = [View(NOTHING), *display.pane_views(result, has_mask=has_mask)]
        wanted = display.view(result, has_mask=has_mask)
        kinds = [replace(each, member=wanted.member) for each in main_kinds(result, wanted.name)]
        views = [View(NOTHING), *(view for kind in kinds for view in views_of(result, kind))]
        self.views = {view: _box(view.title, view in on_screen) for view in views + [View(MASK)] * has_mask}
        self.sections = {marker: _box(marker, True) for marker in display.sections}
        self.area = combo("All the tissue that was scored, or what is on screen now.")
        self.area.addItems(["The whole slide", "The current view"])
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.add(*self.views.values(), *self.sections.values(), row("Show", self.area), buttons)
        self.accepted.connect(lambda: jobs.attempt(self._save))

    def _save(self) -> None:
        session = self._session
        slide = self._slide
        views = [view for view, box in self.views.items() if box.isChecked()]
        panes = [pane_of(session.viewer, session.display, self._result, slide, view) for view in views]
        panes += [
            pane for marker, pane in session.display.sections.items() if self.sections[marker].isChecked()
        ]
        if not panes:
            raise InputError("Tick at least one picture for the figure.")
        box = self._in_view() if self.area.currentIndex() else scored_box(slide, self._result)

        def write(path: Path) -> None:
            from napari_msdamil.exports.figure import save_figure

            save_figure(path, slide, panes, box)

        save_as(self.parentWidget(), self._jobs, "figure", slide.path.stem, SUFFIXES, write)

    def _in_view(self) -> Box:
        corners = np.reshape(self._session.screen.box(), (2, 2)).clip(0, self._slide.extent)
        if not (corners[1] > corners[0]).all():
            raise InputError("None of the slide is in view.")
        top, left, bottom, right = corners.ravel()
        return top, left, bottom, right


def save_as(
    parent: QWidget,
    jobs: JobPanel,
    kind: str,
    stem: str,
    suffixes: Sequence[str],
    write: Callable[[Path], None],
) -> None:
    """Ask for a file's name, and write it in a job."""
    kinds = ";;".join(f"{each[1:].upper()} (*{each})" for each in suffixes)
    chosen, picked = QFileDialog.getSaveFileName(parent, f"Save the {kind}", stem, kinds)

    def work(_: Progress) -> Path:
        path = Path(chosen)
        if path.suffix.lower() not in suffixes:
            path = Path(chosen + next((each for each in suffixes if each in picked), suffixes[0]))
            refuse_existing(path)  # the dialog asked about another name
        write(path)
        return path

    if chosen:
        jobs.run(work, lambda path: jobs.say(f"Saved {path}"))


def _box(title: str, ticked: bool) -> QCheckBox:
    return QCheckBox(title.replace("&", "&&"), checked=ticked)
