"""Small pictures of slides, read in a thread when a row first comes into view."""

from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtGui import QImage, QPixmap

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.job import POLL_MS, Job
from napari_msdamil.slides.slide import open_slide

SIDE = 36
PIXELS = 2 * SIDE
"""Enough for a screen of twice the density."""
MOST_KEPT, MOST_WAITING = 500, 50


class Thumbnails(QObject):
    """The latest request is read first, and those of rows that were scrolled past are dropped."""

    arrived = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._kept: dict[Path, QPixmap] = {}
        self._waiting: deque[Path] = deque(maxlen=MOST_WAITING)
        self._blank = _pixmap(np.zeros((0, 0, 3), np.uint8))
        self._job: Job | None = None
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)

    def get(self, slide: Path) -> QPixmap:
        """Return the slide's picture, or a blank until `arrived` fires."""
        if slide not in self._kept and slide not in self._waiting:
            self._waiting.append(slide)
            if not self._timer.isActive():
                self._timer.start()
        return self._kept.get(slide, self._blank)

    def _poll(self) -> None:
        if self._job and self._job.is_alive():
            self._take(self._job)
        elif self._job:
            self._take(self._job)
            self._job = None
        elif self._waiting:
            wanted = [each for each in reversed(self._waiting) if each not in self._kept]
            self._waiting.clear()
            self._job = Job(lambda progress: _read(wanted, progress), None)
            self._job.start()
        else:
            self._timer.stop()

    def _take(self, job: Job) -> None:
        if not job.events:
            return
        while job.events:
            slide, pixels = job.events.popleft()
            self._kept[slide] = _pixmap(pixels)
        for oldest in list(self._kept)[:-MOST_KEPT]:
            del self._kept[oldest]
        self.arrived.emit()


def _read(slides: list[Path], progress: Progress) -> None:
    for slide in slides:
        pixels = np.zeros((0, 0, 3), np.uint8)
        with suppress(InputError, OSError):  # opening the case says what is wrong
            pixels = open_slide(slide).thumbnail(PIXELS)[0]
        progress.emit((slide, pixels))


def _pixmap(pixels: np.ndarray) -> QPixmap:
    """Return the pixels in the middle of a clear square."""
    square, (height, width) = np.zeros((PIXELS, PIXELS, 4), np.uint8), pixels.shape[:2]
    inside = square[(PIXELS - height) // 2 :, (PIXELS - width) // 2 :][:height, :width]
    inside[..., :3], inside[..., 3] = pixels, 255
    made = QPixmap.fromImage(QImage(square.data, PIXELS, PIXELS, QImage.Format.Format_RGBA8888).copy())
    made.setDevicePixelRatio(PIXELS / SIDE)
    return made
