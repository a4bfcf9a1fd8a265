"""What a table shows of each slide's file, read in a thread when its row first comes into view."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.job import POLL_MS, Job
from napari_msdamil.slides.slide import Slide, open_slide

MOST_KEPT, MOST_WAITING = 500, 50


class Previews(QObject):
    """The latest request is read first, and those of rows that were scrolled past are dropped."""

    arrived = Signal()

    def __init__(self, read: Callable[[Slide], Any], parent: QObject) -> None:
        super().__init__(parent)
        self._read = read
        self._kept: dict[Path, Any] = {}
        self._waiting: deque[Path] = deque(maxlen=MOST_WAITING)
        self._job: Job | None = None
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)

    def get(self, slide: Path) -> Any:
        """Return what `read` made of the slide: None until `arrived` fires, or if it cannot be read."""
        if slide not in self._kept and slide not in self._waiting:
            self._waiting.append(slide)
            if not self._timer.isActive():
                self._timer.start()
        return self._kept.get(slide)

    def _poll(self) -> None:
        if job := self._job:
            self._job = job if job.is_alive() else None
            self._take(job)
        elif self._waiting:
            wanted = [each for each in reversed(self._waiting) if each not in self._kept]
            self._waiting.clear()
            self._job = Job(partial(_read_all, wanted, self._read), None)
            self._job.start()
        else:
            self._timer.stop()

    def _take(self, job: Job) -> None:
        if job.events:
            self._kept.update(job.events.popleft() for _ in range(len(job.events)))
            for oldest in list(self._kept)[:-MOST_KEPT]:
                del self._kept[oldest]
            self.arrived.emit()


def _read_all(slides: list[Path], read: Callable[[Slide], Any], progress: Progress) -> None:
    for slide in slides:
        preview = None
        with suppress(InputError, OSError):  # opening the case says what is wrong
            preview = read(open_slide(slide))
        progress.emit((slide, preview))
