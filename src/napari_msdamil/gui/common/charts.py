"""`ChartView`: charts that matplotlib draws in the background."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QEvent, QSize, QTimer
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.common.worker import QuietJobs

DPI = 72
PAUSE_MS = 30


class ChartView(QLabel):
    """The charts fill it. With a fixed `height`, it takes no room while it has none."""

    def __init__(self, tooltip: str, height: int = 0) -> None:
        super().__init__(toolTip=tip(tooltip), minimumHeight=height or 160)
        self.charts: Sequence[Chart] = []
        self._folds = bool(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._jobs = QuietJobs(self, self.setText)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._draw)
        if height:
            self.setFixedHeight(height)
            self.hide()

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self._jobs.busy

    def show_charts(self, charts: Sequence[Chart]) -> None:
        if charts != self.charts:
            self.charts = charts
            self.setHidden(self._folds and not charts)
            self._pause.start()

    def sizeHint(self) -> QSize:
        return self.minimumSize()  # and not that of the last picture

    def showEvent(self, event: QEvent) -> None:
        self._pause.start()

    def resizeEvent(self, event: QEvent) -> None:
        self._pause.start()

    def _draw(self) -> None:
        if self.charts and self.isVisible():
            size = self.width() / DPI, self.height() / DPI
            self._jobs.run(partial(_drawn, self.charts, size, DPI * self.devicePixelRatioF()), self._show)
        else:
            self._jobs.cancel()
            self.clear()

    def _show(self, png: bytes) -> None:
        pixels = QPixmap()
        pixels.loadFromData(png)
        pixels.setDevicePixelRatio(self.devicePixelRatioF())
        self.setPixmap(pixels)


def _drawn(charts: Sequence[Chart], size: tuple[float, float], dpi: float, progress: Progress) -> bytes:
    from napari_msdamil.evaluation.report.drawing import picture

    return picture(charts, "png", size, dpi)
