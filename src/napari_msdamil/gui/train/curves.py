"""Live learning curves, painted by Qt so that a new point costs next to nothing."""

import math

from qtpy.QtCore import QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_msdamil.gui.common.controls import tip
from napari_msdamil.methods.training.events import Epoch

Align = Qt.AlignmentFlag
SERIES = {"loss": ("training", "#4aa3ff"), "validation_loss": ("validation", "#ff9f40")}
MOST_RUNS_DRAWN = 15
REDRAW_MS = 300


class Curves(QWidget):
    """The losses of the run in progress, over those of earlier runs in a fainter colour."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: dict[str, list[Epoch]] = {}
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self.update)
        self.setFixedHeight(120)
        self.setToolTip(tip("Loss by epoch. Earlier folds and stages are faint. Lower is better."))

    def clear(self) -> None:
        self.runs = {}
        self.hide()

    def add(self, epoch: Epoch) -> None:
        self.runs[epoch.run] = [*self.runs.pop(epoch.run, []), epoch]
        if epoch.epoch > 1:  # a fit that ends after one round has no curve
            self.show()
        if not self._redraw.isActive():
            self._redraw.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (runs := list(self.runs.values())[-MOST_RUNS_DRAWN:]):
            return
        top = max((loss for run in runs for name in SERIES for _, loss in _points(run, name)), default=0) or 1
        line = self.fontMetrics().height()
        frame = QRectF(self.rect()).adjusted(2 * line + 6, line + 2, -4, -line - 2)
        painter = QPainter(self)
        self._label(painter, frame, top, runs[-1][-1])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for run in runs:
            painter.setOpacity(1 if run is runs[-1] else 0.25)
            for name, (_, colour) in SERIES.items():
                painter.setPen(QPen(QColor(colour), 1.6))
                points = [
                    QPointF(frame.left() + done * frame.width(), frame.bottom() - loss / top * frame.height())
                    for done, loss in _points(run, name)
                ]
                painter.drawPolyline(QPolygonF(points))
                painter.drawPoints(QPolygonF(points))
        painter.end()

    def _label(self, painter: QPainter, frame: QRectF, top: float, last: Epoch) -> None:
        whole = QRectF(self.rect())
        margin = QRectF(0, frame.top(), frame.left() - 4, frame.height())
        painter.drawText(whole, Align.AlignTop | Align.AlignHCenter, f"Loss: {last.run}")
        painter.drawText(whole, Align.AlignBottom | Align.AlignRight, f"epoch {last.epoch} of {last.epochs}")
        painter.drawText(margin, Align.AlignTop | Align.AlignRight, f"{top:.2f}")
        painter.drawText(margin, Align.AlignBottom | Align.AlignRight, "0")
        painter.setPen(QColor("grey"))
        painter.drawRect(frame)
        whole.setLeft(frame.left())
        for title, colour in SERIES.values():
            painter.setPen(QColor(colour))
            painter.drawText(whole, Align.AlignBottom | Align.AlignLeft, title)
            whole.setLeft(whole.left() + self.fontMetrics().horizontalAdvance(title) + 12)


def _points(run: list[Epoch], name: str) -> list[tuple[float, float]]:
    """Return the share of the epochs that is done, and the loss then."""
    losses = (((each.epoch - 1) / max(each.epochs - 1, 1), getattr(each, name)) for each in run)
    return [(done, loss) for done, loss in losses if loss is not None and math.isfinite(loss)]
