"""Fine maps for what is on screen, where a result from the cache has only interpolated ones."""

from functools import partial
from pathlib import Path
from weakref import WeakSet

import numpy as np
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QWidget

import napari_msdamil as msd
from napari_msdamil.core.maps import Box
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.overlay import FINE
from napari_msdamil.exports.drawing.views import View
from napari_msdamil.gui.common.worker import QuietJobs, is_working
from napari_msdamil.gui.predict.work import load
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.results.result import Result

PAUSE_MS = 700
MOST_IN_VIEW = 600
"""With more patches than this on screen, their squares are too small to see."""
AT_ONCE = 32


class Refiner(QObject):
    """It works from the middle of the view outwards, while the camera rests and no other work runs.

    The stored result stays as it is, so that nothing that is measured depends on where the user has looked.
    """

    def __init__(self, session: Session, workspace: QWidget) -> None:
        super().__init__(workspace)
        self._session = session
        self._workspace = workspace
        self._model: tuple[Path, msd.Model] | None = None
        self._tried: Result | None = None
        self._failed: WeakSet[Result] = WeakSet()
        self.jobs = QuietJobs(workspace, self._give_up)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._refine)
        self.jobs.finished.connect(self.soon)
        session.result_changed.connect(self.jobs.cancel)

    def soon(self) -> None:
        self._pause.start()

    def _refine(self) -> None:
        session = self._session
        display = session.display
        shown = session.shown
        if self.jobs.busy or not (shown and (stored := shown.result)) or stored in self._failed:
            return
        result = display.refined.get(stored, stored)
        views = [each for each in display.pane_views(stored, has_mask=bool(stored.mask)) if each.scale]
        if not (
            views
            and display.style.look == FINE
            and 0 < result.lacks_detail(session.screen.box()) <= MOST_IN_VIEW
        ):
            return
        if not (name := session.model) or name not in session.library.models:
            return
        if is_working(self._workspace):
            return self.soon()
        folder = session.library.model_folder(name)
        encoder = session.library.encoder_of(name)
        slide = shown.slide
        box = _middle(result, session.screen.box())

        def work(progress: Progress) -> Result:
            if self._model is None or self._model[0] != folder:
                self._model = folder, load(folder, encoder, {}, progress)
            from napari_msdamil.workflows.predict.explain import with_detail

            return _prepared(with_detail(self._model[1], slide, result, box, progress=progress), views)

        self._tried = stored
        self.jobs.run(work, partial(self._done, stored))

    def _done(self, stored: Result, refined: Result) -> None:
        self._session.display.refined[stored] = refined
        self._session.display.set()

    def _give_up(self, _: str) -> None:
        """Without its model or its encoder, a result keeps its interpolated maps."""
        if self._tried:
            self._failed.add(self._tried)


def _prepared(result: Result, views: list[View]) -> Result:
    """Work the maps out here, and not in the GUI's thread."""
    for view in views:
        view.maps(result, fine=True)
    return result


def _middle(result: Result, box: Box) -> Box:
    """Return as much of the middle of a box as holds a few seconds' work."""
    corners = np.reshape(box, (2, 2))
    middle = corners.mean(axis=0)
    for share in 0.85 ** np.arange(1, 30):
        top, left, bottom, right = (middle + share * (corners - middle)).ravel()
        if result.lacks_detail(box) <= AT_ONCE or not result.lacks_detail((top, left, bottom, right)):
            break
        box = top, left, bottom, right
    return box
