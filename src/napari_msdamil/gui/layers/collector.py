"""Keeping Python's garbage collector from stalling the window."""

import gc
import sys
from functools import partial
from typing import Any

from napari import Viewer
from qtpy.QtCore import QObject, QTimer

from napari_msdamil.gui.common.job import JOBS

REST_MS = 20_000


class Collector(QObject):
    """Sets aside all that exists after an import, so that a full collection need not look at it.

    napari collects whenever a layer is removed, and with torch loaded that takes a third of a second. What
    was set aside may become garbage too, so after a removal all is collected once the user rests.
    """

    def __init__(self, viewer: Viewer, parent: QObject) -> None:
        super().__init__(parent)
        if sys.platform == "win32":  # there napari's collection keeps some graphics drivers from crashing
            return
        self._rest = QTimer(self, singleShot=True, interval=REST_MS, timeout=self._rested)
        viewer.layers.events.removed.connect(self._removed)
        viewer.cursor.events.position.connect(self._acted)
        viewer.scene.camera.events.connect(self._acted)
        gc.freeze()
        gc.callbacks.append(watcher := _ImportWatcher())
        self.destroyed.connect(partial(_stop, watcher))

    def collect(self) -> None:
        gc.unfreeze()
        gc.collect()
        gc.freeze()

    def _rested(self) -> None:
        if any(job.is_alive() for job in list(JOBS)):
            self._rest.start()
        else:
            self.collect()

    def _removed(self) -> None:
        self._rest.start()

    def _acted(self) -> None:
        if self._rest.isActive():
            self._rest.start()


class _ImportWatcher:
    def __init__(self) -> None:
        self._modules = len(sys.modules)

    def __call__(self, phase: str, facts: dict[str, Any]) -> None:
        if phase == "start" and facts["generation"] == 2 and len(sys.modules) > self._modules + 50:
            self._modules = len(sys.modules)
            gc.freeze()


def _stop(watcher: _ImportWatcher, *_: object) -> None:
    gc.callbacks.remove(watcher)
    gc.unfreeze()
