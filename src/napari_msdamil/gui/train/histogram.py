"""A histogram of labels that are numbers."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_msdamil.gui.common.controls import tip

BINS = 20
Align = Qt.AlignmentFlag


class Histogram(QWidget):
    """It takes no room while it has no values."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(64)
        self.setToolTip(tip("How many slides have each value."))
        self.plot([])

    def plot(self, values: Sequence[float]) -> None:
        self.counts, self.edges = np.histogram(values, BINS)
        self.setHidden(not values)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        whole = QRectF(self.rect())
        floor = whole.height() - self.fontMetrics().height()
        width = whole.width() / BINS
        painter = QPainter(self)
        for index, height in enumerate(floor * self.counts / max(self.counts.max(), 1)):
            painter.fillRect(QRectF(index * width, floor - height, width - 1, height), QColor("#4aa3ff"))
        painter.drawText(whole, Align.AlignBottom | Align.AlignLeft, f"{self.edges[0]:g}")
        painter.drawText(whole, Align.AlignBottom | Align.AlignHCenter, f"{self.edges[BINS // 2]:.4g}")
        painter.drawText(whole, Align.AlignBottom | Align.AlignRight, f"{self.edges[-1]:g}")
        painter.end()
